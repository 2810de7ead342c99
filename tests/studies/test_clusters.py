"""Cluster-robust standard errors and intervals for fits that pool participants."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cogfit
from tests.helpers import fit_single_unit

INTERVAL_KEYS = ("se", "lower", "upper")


def fit_parameter(table, model, name, **options):
    """Fit `model` and return the result entry of the parameter `name`."""
    return fit_single_unit(table, model, **options)["parameters"][name]


def compute_t_interval(means):
    """Return [SE, lower, upper] of the one-sample 95% t interval of `means`."""
    return [stats.sem(means), *stats.ttest_1samp(means, 0).confidence_interval()]


def test_pooled_mean_interval_matches_t_interval_of_participant_means():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 2, (9, 1)) + rng.normal(0, 1, (9, 7))
    table = pd.DataFrame({"subject": np.repeat(range(9), 7), "y": y.ravel()})
    for intervals in ("wald", "profile"):
        entry = fit_parameter(table, "y ~ m", "m", intervals=intervals)
        assert [entry[key] for key in INTERVAL_KEYS] == pytest.approx(compute_t_interval(y.mean(axis=1)), rel=1e-4)
    entry = fit_parameter(table, "y ~ m", "m", intervals="bootstrap")
    assert [entry["lower"], entry["upper"]] == pytest.approx(
        compute_t_interval(y.mean(axis=1))[1:], abs=0.3 * entry["se"]
    )
    assert fit_parameter(table, "y ~ m", "m", cluster="none")["se"] == pytest.approx(stats.sem(y.ravel()))


@pytest.mark.parametrize("objective", ["mle", "sse"])
def test_counts_and_trial_rows_give_same_robust_se(objective):
    correct = np.array([5, 9, 12, 14, 17, 19, 8])
    counts = pd.DataFrame({"who": list("abcdefg"), "y": correct, "n": 20})
    trials = pd.DataFrame({"who": np.repeat(list("abcdefg"), 20), "y": (np.arange(20) < correct[:, None]).ravel()})
    for table, options in ((counts, {"n": "n"}), (trials, {})):
        entry = fit_parameter(table, "y ~ p", "p", cluster="who", objective=objective, **options)
        assert [entry[key] for key in INTERVAL_KEYS] == pytest.approx(compute_t_interval(correct / 20))


def test_group_parameter_uses_degrees_of_freedom_of_its_clusters():
    rng = np.random.default_rng(1)
    y = rng.normal(0, 2, (15, 1)) + rng.normal(0, 1, (15, 4))
    table = pd.DataFrame({"id": np.repeat(range(15), 4), "group": np.repeat(["a", "b"], [20, 40]), "y": y.ravel()})
    entry = fit_parameter(table, "y ~ m", "m[a]", vary={"m": "group"})
    assert [entry[key] for key in INTERVAL_KEYS] == pytest.approx(compute_t_interval(y[:5].mean(axis=1)))


def test_robust_se_matches_participant_jackknife(simulate_retention_study):
    table = simulate_retention_study(30)
    jackknife_samples = pd.concat(
        [table[table.id != participant].assign(without=participant) for participant in range(30)]
    )
    frame = cogfit.fit(jackknife_samples, "retention", n="n", by="without").to_frame()
    for name, values in frame.groupby("parameter").estimate:
        entry = fit_parameter(table, "retention", name, n="n", intervals="bootstrap")
        assert entry["se"] == pytest.approx(np.sqrt(29 * values.var(ddof=0)), rel=0.05)
        assert entry["upper"] - entry["lower"] == pytest.approx(2 * stats.t.ppf(0.975, 29) * entry["se"], rel=0.1)
