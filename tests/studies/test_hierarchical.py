"""Hierarchical fits against closed forms and brute-force integrals."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, logsumexp

import cogfit

RETENTION_OPTIONS = {"model": "retention", "n": "n", "by": "id", "hierarchical": True}


def fit_as_json(table, **options):
    """Fit `table` and return the first fit after a round trip through strict JSON."""
    return json.loads(json.dumps(cogfit.fit(table, **options).to_dict(), allow_nan=False))["fits"][0]


def simulate_one_way(participant_count, rows_per_participant, between_sd, seed):
    """Simulate a one-way random-effects design. Return the (participants, rows) responses and their long table."""
    rng = np.random.default_rng(seed)
    y = rng.normal(50, between_sd, (participant_count, 1)) + rng.normal(0, 4, (participant_count, rows_per_participant))
    return y, pd.DataFrame({"id": np.repeat(np.arange(participant_count), rows_per_participant), "y": y.ravel()})


@pytest.mark.parametrize("scale", [1, 1e-7, 1e6])
def test_one_way_normal_model_matches_closed_form(scale):
    y, table = simulate_one_way(14, 6, 5, 1)
    means = y.mean(axis=1) * scale
    y = y * scale
    result = fit_as_json(table.assign(y=y.ravel()), model="y ~ m", by="id", hierarchical=True)
    within_variance = y.var(axis=1, ddof=1).mean()
    between_variance = means.var() - within_variance / 6
    population = result["population"]["m"]
    assert population["mean"] == pytest.approx(y.mean(), rel=1e-5)
    assert population["sd"] == pytest.approx(np.sqrt(between_variance), rel=1e-3)
    assert result["stats"]["noise_scale"] == pytest.approx(np.sqrt(within_variance), rel=1e-3)
    interval = stats.ttest_1samp(means, 0).confidence_interval()
    assert [population["mean_lower"], population["mean_upper"]] == pytest.approx(interval, rel=1e-4)
    assert population["error_share"] == pytest.approx(within_variance / 6 / means.var(), abs=0.01)
    joint = stats.multivariate_normal(np.full(6, y.mean()), between_variance + within_variance * np.eye(6))
    assert result["stats"]["loglik"] == pytest.approx(joint.logpdf(y).sum(), abs=1e-4)
    shrunken_means = y.mean() + between_variance / means.var() * (means - y.mean())
    assert [participant["parameters"]["m"]["estimate"] for participant in result["people"]] == pytest.approx(
        shrunken_means, rel=1e-4
    )


def test_zero_between_participant_variance_gives_zero_sd():
    y, table = simulate_one_way(12, 5, 0, 2)
    y -= 0.5 * (y.mean(axis=1, keepdims=True) - y.mean())
    result = fit_as_json(table.assign(y=y.ravel()), model="y ~ m", by="id", hierarchical=True)
    population = result["population"]["m"]
    assert (population["sd"], population["sd_lower"], population["sd_se"]) == (0, 0, None)
    assert population["sd_upper"] > 0
    assert population["mean_se"] == pytest.approx(y.std() / np.sqrt(y.size), rel=1e-3)
    assert result["stats"]["loglik"] == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum(), abs=1e-4)
    assert [(finding["code"], finding["serious"]) for finding in result["findings"]] == [("no-spread", False)]


def test_retention_fit_maximizes_grid_integrated_likelihood(simulate_retention_study):
    table = simulate_retention_study(12, 25, population_sds=(0.6, 0.35)).drop(index=[3, 4, 30])
    result = fit_as_json(table, **RETENTION_OPTIONS)
    grid = np.stack(np.meshgrid(np.linspace(-3, 7, 141), np.linspace(-1.5, 3.7, 141)), axis=-1).reshape(-1, 2)
    probability = expit(np.exp(grid[:, 1:]) * expit(grid[:, :1]) ** np.arange(11)).clip(max=1 - 1e-16)
    participant_logliks = np.array(
        [stats.binom.logpmf(rows.y, 25, probability[:, rows.x]).sum(axis=1) for _, rows in table.groupby("id")]
    )

    def compute_marginal_loss(hyperparameters):
        """Return the negative marginal log-likelihood, integrated over `grid`."""
        *means, gamma_sd, r_sd, correlation = hyperparameters
        covariance = np.outer([gamma_sd, r_sd], [gamma_sd, r_sd]) * [[1, correlation], [correlation, 1]]
        log_weights = stats.multivariate_normal.logpdf(grid, means, covariance) + np.log(10 * 5.2 / 140**2)
        return -logsumexp(participant_logliks + log_weights, axis=1).sum()

    estimates = [result["population"][name][key] for key in ("mean", "sd") for name in ("gamma", "r")]
    estimates.append(result["population_correlations"][0]["estimate"])
    reference = optimize.minimize(compute_marginal_loss, estimates, method="SLSQP", tol=1e-10)
    assert result["stats"]["loglik"] == pytest.approx(-reference.fun, abs=2e-3)
    assert estimates == pytest.approx(reference.x, abs=3e-3)
    hessian = optimize.approx_fprime(
        reference.x, lambda point: optimize.approx_fprime(point, compute_marginal_loss, 1e-5), 1e-4
    )
    standard_errors = [result["population"][name][key] for key in ("mean_se", "sd_se") for name in ("gamma", "r")]
    assert standard_errors == pytest.approx(np.sqrt(np.diag(np.linalg.inv(hessian)))[:4], rel=0.02)


def test_group_test_in_balanced_normal_model_matches_student_t():
    y, table = simulate_one_way(20, 5, 4, 3)
    y[10:] += 4
    table = table.assign(y=y.ravel(), group=np.repeat(["a", "b"], 50), id=table.id % 10)
    result = fit_as_json(table, model="y ~ m", by="id", group="group", hierarchical=True)
    t_test = stats.ttest_ind(y[10:].mean(axis=1), y[:10].mean(axis=1))
    (group_test,) = result["group_tests"]
    assert group_test["statistic"] == pytest.approx(20 * np.log1p(t_test.statistic**2 / 18), abs=1e-3)
    assert group_test["p"] == pytest.approx(t_test.pvalue, rel=0.03)
    difference = result["population"]["m"]["differences"]["b − a"]
    assert [difference["lower"], difference["upper"]] == pytest.approx(t_test.confidence_interval(), abs=0.01)


def test_five_random_coefficients_match_linear_mixed_model():
    rng = np.random.default_rng(4)
    x = np.linspace(-1, 1, 12)
    basis = np.vander(x, 5, increasing=True)
    y = rng.normal(1, 2, (30, 5)) @ basis.T + rng.normal(0, 0.05, (30, 12))
    table = pd.DataFrame({"id": np.repeat(np.arange(30), 12), "x": np.tile(x, 30), "y": y.ravel()})
    result = fit_as_json(table, model="y ~ a + b*x + c*x^2 + d*x^3 + f*x^4", by="id", hierarchical=True)
    coefficients, residual_sums = np.linalg.lstsq(basis, y.T)[:2]
    between_covariance = np.cov(coefficients, ddof=0) - residual_sums.sum() / (30 * 7) * np.linalg.inv(basis.T @ basis)
    assert [entry["sd"] for entry in result["population"].values()] == pytest.approx(
        np.sqrt(np.diag(between_covariance)), rel=1e-3
    )


def test_shared_parameter_has_one_value_and_respects_bound(simulate_retention_study):
    result = fit_as_json(simulate_retention_study(), **RETENTION_OPTIONS, random="gamma", bounds={"r": [0, 2.5]})
    assert list(result["population"]) == ["gamma"]
    assert result["parameters"]["r"] == {"estimate": 2.5, "se": None, "lower": None, "upper": None}
    assert [finding["parameters"] for finding in result["findings"] if finding["code"] == "at-bound"] == [["r"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "sse"}, "needs the likelihood"),
        ({"where": "id < 2"}, "at least 3 participants"),
        ({"random": "q"}, 'no parameter "q"'),
        ({"random": "r", "fix": {"r": 3}}, "r is fixed"),
        ({"group": "late", "compute": {"late": "x > 4"}}, "several values of late"),
        ({"hierarchical": False, "random": "r"}, "goes with a hierarchical fit"),
    ],
)
def test_invalid_hierarchical_options_are_rejected(simulate_retention_study, options, message):
    with pytest.raises(cogfit.InputError, match=message):
        cogfit.fit(simulate_retention_study(), **RETENTION_OPTIONS | options)


def test_power_model_recovers_population_with_participants_at_ceiling():
    rng = np.random.default_rng(1)
    x = np.array([0, 1, 2, 4, 8, 16])
    probability = np.minimum(rng.normal(0.97, 0.06, (40, 1)) * (x + 1.0) ** -rng.normal(0.3, 0.05, (40, 1)), 1)
    table = pd.DataFrame(
        {"id": np.repeat(range(40), 6), "x": np.tile(x, 40), "y": rng.binomial(100, probability).ravel()}
    )
    population = fit_as_json(table, **RETENTION_OPTIONS | {"model": "power", "n": 100})["population"]
    assert population["a"]["mean_lower"] < 0.97 < population["a"]["mean_upper"]
    assert population["a"]["sd_lower"] < 0.06 < population["a"]["sd_upper"]
