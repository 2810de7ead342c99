"""Estimates and Wald SEs against closed forms, and against finite differences of SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from tests.helpers import fit_single_unit

DELAYS = np.arange(11.0)
CORRECT = np.array([191, 182, 184, 181, 170, 184, 159, 165, 164, 146, 146])
RETENTION_DATA = pd.DataFrame({"x": DELAYS, "y": CORRECT})
LINEAR_DATA = pd.DataFrame({"x": DELAYS, "y": [1.2, 1.4, 2.3, 2.2, 3.4, 3.3, 6.9, 4.6, 4.8, 5.7, 5.9]})
DESIGN_MATRIX = np.column_stack([np.ones(11), DELAYS])


def fit_response(data, model, **options):
    """Fit `model` to the column y of `data` and return the only fit."""
    return fit_single_unit(data, model, y="y", **options)


def get_field(fit, key, names):
    """Return the field `key` of each named parameter or derived quantity, with NaN for None."""
    return np.array([(fit["parameters"] | fit["derived"])[name][key] for name in names], float)


def minimize_deviance(compute_deviance, start):
    """Return the minimizer of a −2 ln L function, and SEs from twice the inverse of its finite-difference Hessian."""
    point = optimize.minimize(compute_deviance, start, method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12}).x
    steps = np.diag(1e-4 * point)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]

    def compute_second_difference(first_step, second_step):
        return sum(i * j * compute_deviance(point + i * first_step + j * second_step) for i, j in signs)

    differences = [[compute_second_difference(first, second) for first in steps] for second in steps]
    hessian = differences / np.outer(2e-4 * point, 2e-4 * point)
    return point, np.sqrt(np.diag(2 * np.linalg.inv(hessian)))


def assert_estimates_match(fit, names, estimates, se, tolerance=1e-5):
    """Assert the estimates to the relative `tolerance`, and the SEs to ten times that tolerance."""
    assert get_field(fit, "estimate", names) == pytest.approx(estimates, rel=tolerance)
    assert get_field(fit, "se", names) == pytest.approx(se, rel=10 * tolerance)


def predict_retention(point):
    """Return the retention model's probabilities at DELAYS for `point` = (gamma, r)."""
    return expit(point[1] * point[0] ** DELAYS)


def compute_binomial_deviance(point):
    """Return −2 ln L of the retention model for CORRECT."""
    return -2 * stats.binom.logpmf(CORRECT, 200, predict_retention(point)).sum()


def test_binomial_fit_matches_scipy():
    fit = fit_response(RETENTION_DATA, "retention", n=200)
    point, se = minimize_deviance(compute_binomial_deviance, [0.9, 3])
    assert_estimates_match(fit, ["gamma", "r"], point, se)
    assert fit["stats"]["loglik"] == pytest.approx(-compute_binomial_deviance(point) / 2)


def test_pearson_objective_uses_predicted_variances():
    def compute_pearson_statistic(point):
        return np.sum((CORRECT - 200 * predict_retention(point)) ** 2 / stats.binom.var(200, predict_retention(point)))

    fit = fit_response(RETENTION_DATA, "retention", n=200, objective="wsse")
    assert_estimates_match(fit, ["gamma", "r"], *minimize_deviance(compute_pearson_statistic, [0.9, 3]))


def test_sse_on_counts_has_sandwich_standard_errors():
    reference = optimize.least_squares(
        lambda point: predict_retention(point) - CORRECT / 200, [0.9, 3], "3-point", gtol=1e-14
    )
    pseudoinverse = np.linalg.pinv(reference.jac)
    variances = predict_retention(reference.x) * (1 - predict_retention(reference.x)) / 200
    fit = fit_response(RETENTION_DATA, "retention", n=200, objective="sse")
    assert_estimates_match(fit, ["gamma", "r"], reference.x, np.sqrt(pseudoinverse**2 @ variances))


def test_normal_noise_matches_ordinary_regression_with_t_intervals():
    fit = fit_response(LINEAR_DATA, "a + b*x")
    line = stats.linregress(LINEAR_DATA.x, LINEAR_DATA.y)
    assert_estimates_match(fit, "ab", [line.intercept, line.slope], [line.intercept_stderr, line.stderr], 1e-10)
    assert fit["parameters"]["b"]["upper"] == pytest.approx(line.slope + stats.t.ppf(0.975, 9) * line.stderr)


@pytest.mark.parametrize("objective", ["mle", "wsse", "sse"])
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_known_errors_follow_shuffled_rows(objective, correlation):
    sd = 0.3 + 0.1 * DELAYS
    order = np.random.default_rng(0).permutation(11)
    covariance = np.outer(sd, sd) * correlation ** np.abs(DELAYS[:, None] - DELAYS)
    error_options = {"covariance": covariance[np.ix_(order, order)]} if correlation else {"sd": "0.3 + 0.1*x"}
    fit = fit_response(LINEAR_DATA.iloc[order], "a + b*x", objective=objective, **error_options)
    weights = np.eye(11) if objective == "sse" else np.linalg.inv(covariance)
    estimator = np.linalg.solve(DESIGN_MATRIX.T @ weights @ DESIGN_MATRIX, DESIGN_MATRIX.T @ weights)
    assert_estimates_match(
        fit, "ab", estimator @ LINEAR_DATA.y, np.sqrt(np.diag(estimator @ covariance @ estimator.T)), 1e-9
    )
    density = stats.multivariate_normal(DESIGN_MATRIX @ estimator @ LINEAR_DATA.y, covariance)
    assert fit["stats"]["loglik"] == pytest.approx(density.logpdf(LINEAR_DATA.y))


def test_poisson_fit_with_exposure_matches_scipy():
    data = pd.DataFrame({"x": DELAYS, "y": [31, 50, 16, 29, 11, 15, 3, 9, 0, 5, 2], "time": 1 + DELAYS % 2})

    def compute_deviance(point):
        return -2 * stats.poisson.logpmf(data.y, data.time * point[0] * np.exp(-point[1] * DELAYS)).sum()

    fit = fit_response(data, "exponential", noise="poisson", n="time")
    point, se = minimize_deviance(compute_deviance, [30, 0.3])
    assert_estimates_match(fit, "ab", point, se)
    assert fit["stats"]["loglik"] == pytest.approx(-compute_deviance(point) / 2)


def test_student_t_standard_errors_account_for_estimated_scale():
    def compute_deviance(point):
        return -2 * stats.t.logpdf(LINEAR_DATA.y, 4, DESIGN_MATRIX @ point[:2], point[2]).sum()

    fit = fit_response(LINEAR_DATA, "a + b*x", noise="student-t")
    point, se = minimize_deviance(compute_deviance, [1, 0.5, 0.3])
    assert_estimates_match(fit, "ab", point[:2], se[:2] * np.sqrt(11 / 9))
    assert fit["stats"]["loglik"] == pytest.approx(-compute_deviance(point) / 2)


@pytest.mark.parametrize(
    ("name", "prior_text", "density"),
    [
        ("r", "normal(2, 0.3)", stats.norm(2, 0.3)),
        ("r", "lognormal(0.5, 0.2)", stats.lognorm(0.2, scale=np.exp(0.5))),
        ("r", "gamma(20, 10)", stats.gamma(20, scale=0.1)),
        ("gamma", "beta(80, 20)", stats.beta(80, 20)),
    ],
)
def test_map_fit_matches_scipy_for_each_prior_family(name, prior_text, density):
    index = ["gamma", "r"].index(name)
    expected = minimize_deviance(
        lambda point: compute_binomial_deviance(point) - 2 * density.logpdf(point[index]), [0.9, 3]
    )
    assert_estimates_match(
        fit_response(RETENTION_DATA, "retention", n=200, priors={name: prior_text}), ["gamma", "r"], *expected
    )


def test_map_fit_with_estimated_noise_scale_matches_scipy():
    def compute_deviance(point):
        likelihood = stats.norm.logpdf(LINEAR_DATA.y, DESIGN_MATRIX @ point[:2], point[2]).sum()
        return -2 * (likelihood + stats.norm.logpdf(point[1], 0.3, 0.1))

    point, se = minimize_deviance(compute_deviance, [1, 0.5, 1])
    assert_estimates_match(
        fit_response(LINEAR_DATA, "a + b*x", priors={"b": "normal(0.3, 0.1)"}),
        "ab",
        point[:2],
        se[:2] * np.sqrt(11 / 9),
    )


def test_derived_quantity_has_delta_method_standard_error():
    fit = fit_response(LINEAR_DATA, "a + b*x", derived={"at_20": "a + 20*b"})
    line = stats.linregress(LINEAR_DATA.x - 20, LINEAR_DATA.y)
    assert_estimates_match(fit, ["at_20"], [line.intercept], [line.intercept_stderr], 1e-10)


def test_identified_function_of_non_identified_parameters_has_standard_error():
    fit = fit_response(LINEAR_DATA, "a + b*c*x", derived={"slope": "b*c", "ratio": "b/c"})
    line = stats.linregress(LINEAR_DATA.x, LINEAR_DATA.y)
    assert_estimates_match(
        fit, ["a", "slope"], [line.intercept, line.slope], [line.intercept_stderr, line.stderr], 1e-8
    )
    assert np.isnan(get_field(fit, "se", ["b", "c", "ratio"])).all()


def test_ex_gaussian_fit_matches_scipy():
    times = stats.exponnorm.rvs(2.4, 450, 50, 300, random_state=1)

    def compute_deviance(point):
        return -2 * stats.exponnorm.logpdf(times, point[2] / point[1], point[0], point[1]).sum()

    fit = fit_response(pd.DataFrame({"y": times}), "ex-gaussian")
    assert_estimates_match(fit, ["mu", "sigma", "tau"], *minimize_deviance(compute_deviance, [450, 50, 120]))


def test_ex_gaussian_fit_reaches_exponential_and_normal_limits():
    tail = stats.expon.ppf((np.arange(40) + 0.5) / 40, scale=100)
    exponential_fit, normal_fit = (
        fit_response(pd.DataFrame({"y": 600 + sign * tail}), "ex-gaussian") for sign in (1, -1)
    )
    names = ["mu", "sigma", "tau"]
    assert get_field(exponential_fit, "estimate", names) == pytest.approx(
        [600 + tail.min(), 0, tail.mean() - tail.min()]
    )
    assert get_field(normal_fit, "estimate", names) == pytest.approx([600 - tail.mean(), tail.std(), 0])
    assert normal_fit["stats"]["loglik"] == pytest.approx(stats.norm.logpdf(tail, tail.mean(), tail.std()).sum())
    assert exponential_fit["stats"]["loglik"] == pytest.approx(stats.expon.logpdf(tail, *stats.expon.fit(tail)).sum())
    assert exponential_fit["parameters"]["sigma"]["se"] is normal_fit["parameters"]["tau"]["se"] is None
    assert exponential_fit["parameters"]["mu"]["se"] is None
    assert not any("undefined" in finding["message"] for finding in exponential_fit["findings"])
