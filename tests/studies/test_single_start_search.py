"""The default search, which may use a single start, reaches the same optimum as a multistart search or SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import cogfit


@pytest.mark.parametrize("model", ["retention", "power", "y ~ c + (1 - c)*exp(-x/t)", "y ~ c + a*exp(-((x - m)/w)^2)"])
def test_default_search_matches_twenty_starts_for_each_participant(model):
    rng = np.random.default_rng(1)
    x = np.arange(1, 10)
    participant_count = 50
    trials = rng.choice([8, 40, 400], (participant_count, 1))
    if "m" in model:
        probability = 0.3 + 0.4 * np.exp(-(((x - rng.uniform(2, 8, (participant_count, 1))) / 1.5) ** 2))
    else:
        probability = 0.5 + 0.45 * np.exp(-x / rng.uniform(1, 9, (participant_count, 1)))
    columns = {"id": np.arange(participant_count)[:, None], "x": x, "n": trials, "y": rng.binomial(trials, probability)}
    table = pd.DataFrame({name: np.broadcast_to(values, probability.shape).ravel() for name, values in columns.items()})
    default_fit, multistart_fit = (cogfit.fit(table, model, n="n", by="id", starts=starts).fit for starts in (None, 20))
    diverged_mask = np.any(np.abs(multistart_fit.point) > 1e9, axis=1)
    comparable_mask = ~(default_fit.identification.undetermined_mask.any(axis=1) | diverged_mask)
    assert comparable_mask.sum() > participant_count / 2
    assert np.all(default_fit.loss[comparable_mask] < multistart_fit.loss[comparable_mask] + 1e-4)


def test_retention_fit_finds_global_optimum_of_bimodal_likelihood():
    """The likelihood of these counts has one mode for fast forgetting and one for slow forgetting."""
    x, y = np.array([0, 1, 3, 10, 30, 100]), np.array([19, 16, 13, 12, 15, 14])
    gamma, r = np.meshgrid(np.linspace(0.005, 1, 200), np.linspace(0.05, 5, 100))
    grid_maximum = stats.binom.logpmf(y, 20, special.expit(r[..., None] * gamma[..., None] ** x)).sum(axis=-1).max()
    fit = cogfit.fit(pd.DataFrame({"x": x, "y": y}), "retention", n=20).to_dict()["fits"][0]
    assert fit["stats"]["loglik"] >= grid_maximum


@pytest.mark.parametrize("row_count", [2_000, 60_000])
@pytest.mark.parametrize("outlier_time", [1.5, 60.0])
def test_large_sample_matches_scipy_estimates_and_standard_errors(row_count, outlier_time):
    rng = np.random.default_rng(row_count)
    times = np.append(rng.normal(0.45, 0.05, row_count) + rng.exponential(0.15, row_count), outlier_time)

    def compute_score(point):
        """Return the gradient of the ex-Gaussian log-likelihood, by complex-step differentiation."""
        mu, sigma, tau = (point + 1e-20j * np.eye(3)).T[..., None]
        z, ratio = (times - mu) / sigma, sigma / tau
        return (ratio**2 / 2 - z * ratio - np.log(tau) + special.log_ndtr(z - ratio)).imag.sum(axis=1) / 1e-20

    expected_estimates = optimize.root(compute_score, [0.45, 0.05, 0.15], tol=1e-12).x
    expected_ses = np.sqrt(np.diag(np.linalg.inv(-optimize.approx_fprime(expected_estimates, compute_score, 1e-8))))
    frame = cogfit.fit(pd.DataFrame({"y": times}), "ex-gaussian").to_frame()
    assert frame.estimate.to_numpy() == pytest.approx(expected_estimates, rel=2e-6)
    assert frame.se.to_numpy() == pytest.approx(expected_ses, rel=1e-4)
