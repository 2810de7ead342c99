"""Profile intervals against closed forms, and against profiles traced with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

import cogfit
from cogfit.search import solver
from tests.helpers import fit_single_unit

X = np.arange(11.0)
CORRECT = np.array([191, 182, 184, 181, 170, 184, 159, 165, 164, 146, 146])
LINEAR_DATA = pd.DataFrame({"x": X, "y": [1.2, 1.4, 2.3, 2.2, 3.4, 3.3, 6.9, 4.6, 4.8, 5.7, 5.9]})
CHI_SQUARE_CUTOFF = stats.chi2.ppf(0.95, 1)


def fit_with_profiles(data, model, **options):
    """Fit with profile intervals and return the entries of parameters and derived quantities by name."""
    fit = fit_single_unit(data, model, y="y", intervals="profile", **options)
    return fit["parameters"] | fit["derived"]


def get_limits(entry):
    """Return the [lower, upper] confidence limits of a result entry."""
    return [entry["lower"], entry["upper"]]


def find_profile_limits(profile_function, cutoff, low, estimate, high):
    """Return the values in [`low`, `high`], one on each side of `estimate`, where the profile rises by `cutoff`."""
    level = profile_function(estimate) + cutoff
    return [
        optimize.brentq(lambda value: profile_function(value) - level, estimate, bracket_end)
        for bracket_end in (low, high)
    ]


def compute_minimum(function, low, high):
    """Return the minimum value of a scalar `function` on [`low`, `high`]."""
    return optimize.minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-10}).fun


def test_likelihood_profile_matches_scipy_for_parameter_and_derived_quantity():
    def compute_profile(gamma):
        return compute_minimum(lambda r: -2 * stats.binom.logpmf(CORRECT, 200, expit(r * gamma**X)).sum(), 1, 6)

    entries = fit_with_profiles(
        pd.DataFrame({"x": X, "y": CORRECT}), "retention", n=200, derived={"half": "log(0.5)/log(gamma)"}
    )
    expected = find_profile_limits(compute_profile, CHI_SQUARE_CUTOFF, 0.8, entries["gamma"]["estimate"], 0.99)
    assert get_limits(entries["gamma"]) == pytest.approx(expected, rel=1e-6)
    assert get_limits(entries["half"]) == pytest.approx(np.log(0.5) / np.log(expected), rel=1e-5)


def test_linear_model_profile_gives_t_interval_and_fieller_interval():
    entries = fit_with_profiles(LINEAR_DATA, "a + b*x", derived={"root": "-a/b"})
    line = stats.linregress(LINEAR_DATA.x, LINEAR_DATA.y)
    assert get_limits(entries["b"]) == pytest.approx(stats.t.interval(0.95, 9, line.slope, line.stderr), rel=1e-5)

    def compute_squared_t(root):
        shifted = stats.linregress(LINEAR_DATA.x - root, LINEAR_DATA.y)
        return (shifted.intercept / shifted.intercept_stderr) ** 2

    expected = find_profile_limits(compute_squared_t, stats.f.ppf(0.95, 1, 9), -50, -line.intercept / line.slope, 5)
    assert get_limits(entries["root"]) == pytest.approx(expected, rel=1e-4)


def test_sse_profile_on_counts_is_scaled_to_sandwich_se():
    data = pd.DataFrame({"x": X, "y": CORRECT})
    options = {"n": 200, "objective": "sse"}
    slope = fit_with_profiles(data, "a + b*x", **options)["b"]
    assert get_limits(slope) == pytest.approx(stats.norm.interval(0.95, slope["estimate"], slope["se"]), rel=1e-5)


def test_student_t_profile_matches_scipy():
    def compute_profile(slope):
        residuals = LINEAR_DATA.y.to_numpy() - slope * X
        result = optimize.minimize(
            lambda point: -2 * stats.t.logpdf(residuals, 4, point[0], np.exp(point[1])).sum(),
            [np.median(residuals), -1],
        )
        return result.fun

    slope = fit_with_profiles(LINEAR_DATA, "a + b*x", noise="student-t")["b"]
    cutoff = 11 * np.log1p(stats.f.ppf(0.95, 1, 9) / 9)
    assert get_limits(slope) == pytest.approx(
        find_profile_limits(compute_profile, cutoff, 0.3, slope["estimate"], 0.7), rel=1e-5
    )


def test_profile_of_estimate_at_bound_matches_closed_form():
    entries = fit_with_profiles(pd.DataFrame({"y": [0]}), "p", n=30, noise="binomial", bounds={"p": [0, 1]})
    assert get_limits(entries["p"]) == pytest.approx([0, 1 - np.exp(-CHI_SQUARE_CUTOFF / 60)], rel=1e-5)


def test_profile_limit_is_clipped_to_bound():
    line = stats.linregress(LINEAR_DATA.x, LINEAR_DATA.y)
    entries = fit_with_profiles(LINEAR_DATA, "a + b*x", bounds={"b": [0.45, None]})
    assert get_limits(entries["b"]) == pytest.approx([0.45, line.slope + stats.t.ppf(0.975, 9) * line.stderr], rel=1e-5)


def test_unbounded_profile_reports_open_upper_limit():
    def compute_log_sse(half):
        return np.log(np.linalg.lstsq((X / (half + X))[:, None], data.y)[1][0])

    data = pd.DataFrame({"x": X, "y": [0.2, 1.3, 1.6, 3.4, 3.6, 5.3, 5.4, 7.1, 7.2, 8.9, 9.1]})
    half = fit_with_profiles(data, "top*x/(half + x)", bounds={"half": [0, None]})["half"]
    assert (half["upper"], half["open"]) == (None, ["upper"])
    assert compute_log_sse(half["lower"]) - compute_log_sse(half["estimate"]) == pytest.approx(
        np.log1p(stats.f.ppf(0.95, 1, 9) / 9), rel=1e-4
    )


def test_complete_separation_keeps_finite_lower_limit():
    def compute_profile(slope):
        def compute_deviance(midpoint):
            return -2 * stats.binom.logpmf(data.y, 10, expit(slope * (data.x - midpoint))).sum()

        return compute_minimum(compute_deviance, 2, 3)

    data = pd.DataFrame({"x": np.arange(6.0), "y": [0, 0, 0, 10, 10, 10]})
    slope = fit_with_profiles(data, "logistic(a + b*x)", n=10)["b"]
    assert slope["open"] == ["upper"]
    assert compute_profile(slope["lower"]) == pytest.approx(CHI_SQUARE_CUTOFF, rel=1e-4)


def test_profile_that_finds_better_optimum_triggers_refit(monkeypatch):
    x = np.linspace(-5, 5, 41)
    y = 0.9 * np.exp(-((x + 1.5) ** 2)) + np.exp(-((x - 1.5) ** 2))
    data = pd.DataFrame({"x": x, "y": y})
    options = {"sd": 0.9, "start": {"m": -1.5}}
    # The default search would find the best optimum, so it is limited to the user's start.
    find_best = solver.find_global_optimum
    monkeypatch.setattr(
        solver, "find_global_optimum", lambda problem, **kwargs: find_best(problem, **kwargs | {"start_count": 1})
    )
    assert cogfit.fit(data, "y ~ exp(-(x - m)^2)", **options).estimates.values[0, 0] < 0
    expected = optimize.minimize_scalar(lambda m: np.sum((y - np.exp(-((x - m) ** 2))) ** 2), (1, 2)).x
    assert fit_with_profiles(data, "exp(-(x - m)^2)", **options)["m"]["estimate"] == pytest.approx(expected, rel=1e-6)
