"""Inequality constraints, log and logit reparameterization, and integer parameters."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.stats import binom, chi2

import cogfit
from cogfit.optimizers import OPTIMIZERS

X = np.arange(10.0)
DECAY_DATA = pd.DataFrame({"x": X, "y": 0.3 + 0.8 * np.exp(-0.4 * X) + np.random.default_rng(2).normal(0, 0.02, 10)})
SIZES, CORRECT = np.arange(1, 11), np.array([56, 54, 55, 53, 47, 46, 41, 44, 38, 40])
CAPACITY_OPTIONS = {
    "data": pd.DataFrame({"size": SIZES, "correct": CORRECT}),
    "model": "correct ~ 0.5 + 0.5*a*min(1, k/size)",
    "n": 60,
    "bounds": {"a": [0, 1], "k": [1, 8]},
    "integer": ["k"],
}


def fit_single_unit(*arguments, **options):
    return cogfit.fit(*arguments, **options).to_dict()["fits"][0]


def get_estimates(fit):
    return [entry["estimate"] for entry in fit["parameters"].values()]


def fit_on_constraint_boundary(total):
    """Fit the decay model subject to a + c = `total`, by substituting for a."""
    return minimize(
        lambda p: np.sum((p[0] + (total - p[0]) * np.exp(-p[1] * X) - DECAY_DATA.y) ** 2), [0.3, 0.4], tol=1e-12
    )


@pytest.mark.parametrize(
    "optimizer", ["auto", "newton", "bfgs", "levenberg-marquardt", "nelder-mead", "slsqp", "l-bfgs-b"]
)
def test_inequality_is_satisfied_from_infeasible_start(optimizer):
    fit = fit_single_unit(
        DECAY_DATA,
        "y ~ c + a*exp(-b*x)",
        constraints="a + c <= 1",
        optimizer=optimizer,
        start={"a": 0.9, "b": 0.2, "c": 0.4},
    )
    c, b = fit_on_constraint_boundary(1).x
    assert get_estimates(fit) == pytest.approx([c, 1 - c, b], rel=2e-4)
    expected_multiplier = (fit_on_constraint_boundary(0.999).fun - fit_on_constraint_boundary(1.001).fun) / 0.002
    assert fit["active_limits"] == [
        {"constraint": "a + c <= 1", "multiplier": pytest.approx(expected_multiplier, rel=0.01)}
    ]
    assert [entry["se"] is None for entry in fit["parameters"].values()] == [True, True, False]
    assert [finding["parameters"] for finding in fit["findings"] if finding["code"] == "at-bound"] == [["c", "a"]]


def test_inactive_constraints_leave_estimates_and_intervals_unchanged():
    unconstrained = fit_single_unit(DECAY_DATA, "y ~ c + a*exp(-b*x)", intervals="profile")
    constrained = fit_single_unit(
        DECAY_DATA, "y ~ c + a*exp(-b*x)", intervals="profile", constraints=["0 < c < a", "a + c < 5"]
    )
    for name, entry in unconstrained["parameters"].items():
        assert constrained["parameters"][name] == pytest.approx(entry, rel=1e-4)
    assert constrained["findings"] == []


def test_nonlinear_constraint_matches_scipy_and_holds_in_bootstrap(retention_options, compute_g_squared):
    constraint = {"type": "ineq", "fun": lambda p: p[1] * p[0] ** 2 - 2.6}
    expected = minimize(
        compute_g_squared, [0.9, 3.5], method="SLSQP", constraints=constraint, bounds=[(0.5, 0.99), (1, 5)], tol=1e-12
    )
    result = cogfit.fit(**retention_options, constraints="r*γ^2 >= 2.6", intervals="bootstrap", resamples=200)
    assert get_estimates(result.to_dict()["fits"][0]) == pytest.approx(expected.x, rel=1e-5)
    gamma, r = result.estimates.bootstraps[0].points.T
    assert (r * gamma**2).min() == pytest.approx(2.6, abs=1e-9)
    assert 0.3 < np.mean(r * gamma**2 > 2.6001) < 0.7


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"constraints": "a + c == 1"}, "must be an inequality"),
        ({"constraints": "a + d <= 1"}, 'no parameter "d"'),
        ({"constraints": "a + c <= -1", "bounds": {"a": [0, 1], "c": [0, 1]}}, "satisfy a \\+ c <= -1"),
        ({"integer": ["b"]}, "both a lower and an upper bound"),
        ({"integer": ["b"], "bounds": {"b": [0.2, 0.8]}}, "no whole number"),
        ({"integer": ["b"], "bounds": {"b": [0, 5000]}, "optimizer": "newton"}, "genetic"),
        ({"optimizer": "grid", "settings": {"points": 101}}, "1,030,301 points"),
    ],
)
def test_invalid_search_options_raise_input_error(options, message_pattern):
    with pytest.raises(cogfit.InputError, match=message_pattern):
        cogfit.fit(DECAY_DATA, "y ~ c + a*exp(-b*x)", **options)


def test_reparameterization_changes_path_but_not_get_estimates(retention_options, compute_g_squared):
    settings = {"units": "raw", "rule": "fixed", "size": 1e-3}
    options = {"optimizer": "steepest-descent", "start": {"gamma": 0.8, "r": 4}, "starts": 1, "trace": True}
    fit = fit_single_unit(**retention_options, **options, settings=settings, reparameterise=True)

    def convert_to_parameters(point):
        return [1 / (1 + np.exp(-point[0])), np.exp(point[1])]

    start = np.log([4, 4])
    gradient = [
        (
            compute_g_squared(convert_to_parameters(start + step))
            - compute_g_squared(convert_to_parameters(start - step))
        )
        / 2e-6
        for step in 1e-6 * np.eye(2)
    ]
    assert list(fit["trace"][1]["parameters"].values()) == pytest.approx(
        convert_to_parameters(start - 1e-3 * np.array(gradient))
    )
    assert get_estimates(fit) == pytest.approx([0.904206, 2.915944], rel=1e-4)
    assert fit["parameters"]["r"]["se"] == pytest.approx(0.1816, rel=1e-3)


def compute_capacity_loss(a, k):
    return -2 * binom.logpmf(CORRECT, 60, 0.5 + 0.5 * a * np.minimum(1, k / SIZES)).sum()


@pytest.mark.parametrize("optimizer", ["auto", *OPTIMIZERS])
def test_integer_estimate_matches_enumeration(optimizer):
    fits_by_k = {k: minimize_scalar(compute_capacity_loss, bounds=(0, 0.999), args=(k,)) for k in range(1, 9)}
    k = min(fits_by_k, key=lambda k: fits_by_k[k].fun)
    fit = fit_single_unit(**CAPACITY_OPTIONS, optimizer=optimizer, starts=1 if optimizer != "auto" else None)
    assert get_estimates(fit) == [pytest.approx(fits_by_k[k].x, rel=1e-3), k]
    assert fit["findings"] == []


def test_profile_intervals_minimize_over_integer_parameter():
    fit = fit_single_unit(**CAPACITY_OPTIONS, intervals="profile")
    threshold = -2 * fit["stats"]["loglik"] + chi2.ppf(0.95, 1)
    k_in_interval = [
        k for k in range(1, 9) if minimize_scalar(compute_capacity_loss, bounds=(0, 0.999), args=(k,)).fun <= threshold
    ]
    assert len(k_in_interval) > 1
    assert [fit["parameters"]["k"][key] for key in ("lower", "upper")] == [min(k_in_interval), max(k_in_interval)]
    upper = brentq(
        lambda a: min(compute_capacity_loss(a, k) for k in range(1, 9)) - threshold, get_estimates(fit)[0], 0.999
    )
    assert fit["parameters"]["a"]["upper"] == pytest.approx(upper, rel=1e-4)


def test_large_integer_space_matches_enumeration():
    x = np.arange(30.0)
    y = 2.5 * ((x >= 7) + (x >= 19) + (x >= 24) * 2.0) + np.random.default_rng(0).normal(0, 0.4, 30)
    bounds = {"i": [1, 12], "j": [13, 21], "k": [22, 29]}
    model = "y ~ a*((x >= i) + (x >= j) + 2*(x >= k))"
    fit = fit_single_unit(pd.DataFrame({"x": x, "y": y}), model, integer=list(bounds), bounds=bounds)

    def compute_sse(change_points):
        design = (x[:, None] >= change_points) @ [1.0, 1, 2]
        return np.sum((y - design * (design @ y) / (design @ design)) ** 2)

    expected = min(product(*(range(low, high + 1) for low, high in bounds.values())), key=compute_sse)
    assert get_estimates(fit)[1:] == list(expected)
    assert fit["stats"]["sse"] == pytest.approx(compute_sse(expected))
