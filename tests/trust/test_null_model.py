"""The `no-better-than-null` finding, for each kind of observation model and in studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import cogfit
from benchmarks.example_verdicts import EXAMPLE_MODELS, NULL_CODE, select_faults, simulate_finding_rates
from cogfit.simulation.examples import simulate_example

DELAYS = np.arange(11)
COUNT_COLUMNS = {"x": "delay", "y": "correct", "n": "trials"}
CHANCE_COUNTS = [20, 21, 19, 20, 22, 18, 20, 21, 19, 20, 20]


def get_null_finding(result):
    return next((finding for finding in result.findings[0] if finding.code == NULL_CODE), None)


def fit_counts(counts, model="retention", **options):
    table = pd.DataFrame({"delay": DELAYS, "correct": counts, "trials": 40})
    return cogfit.fit(table, model, **COUNT_COLUMNS, **options)


@pytest.mark.parametrize(
    "name", ["retention", "signal-detection", "two-high-threshold", "q-learning", "all-or-none", "memory-mixture"]
)
def test_guessers_are_flagged_and_examples_are_not(name):
    model = EXAMPLE_MODELS[name]
    assert simulate_finding_rates(model, None, 10, seed=1)[NULL_CODE] == 0
    assert simulate_finding_rates(model, select_faults(model)["guesser"], 20, seed=1)["serious"] >= 0.8


@pytest.mark.parametrize("objective", ["mle", "sse", "wsse"])
def test_chance_counts_are_a_warning_under_every_objective(objective):
    assert get_null_finding(fit_counts(CHANCE_COUNTS, objective=objective)).serious


def test_accurate_memory_without_forgetting_is_a_note():
    assert not get_null_finding(fit_counts(np.add(CHANCE_COUNTS, 12))).serious


@pytest.mark.parametrize("other_key_count", [0, 3])
def test_fixed_response_is_a_warning(other_key_count):
    rng = np.random.default_rng(0)
    choices = rng.permutation(["left"] * (100 - other_key_count) + ["right"] * other_key_count)
    table = pd.DataFrame(
        {
            "participant": np.repeat([1, 2], 100),
            "choice": [*choices, *rng.choice(["left", "right"], 100)],
            "reward": rng.integers(2, size=200),
        }
    )
    finding = get_null_finding(cogfit.fit(table, "q-learning", y="choice", by="participant"))
    assert finding.serious
    assert f'"left" on {100 - other_key_count}% of trials' in finding.message


def test_ratings_that_ignore_the_stimulus_are_a_warning():
    counts = [10, 20, 80, 60, 20, 10, 12, 19, 77, 62, 21, 9]
    table = pd.DataFrame({"old": np.repeat([0, 1], 6), "rating": np.tile(np.arange(1, 7), 2), "count": counts})
    assert get_null_finding(cogfit.fit(table, "signal-detection", y="count")).serious


def test_nonsignificant_slope_is_a_note_with_the_likelihood_ratio():
    table = pd.DataFrame({"x": np.arange(30), "y": np.random.default_rng(1).normal(5, 1, 30)})
    finding = get_null_finding(cogfit.fit(table, "a + b*x", y="y"))
    expected_statistic = -30 * np.log(1 - stats.linregress(table.x, table.y).rvalue ** 2)
    assert not finding.serious
    assert f"χ²(1) = {expected_statistic:.2f}" in finding.message


def test_nonsignificant_logistic_regression_is_a_note():
    assert not get_null_finding(fit_counts(CHANCE_COUNTS, "logistic(a + b*x)")).serious


@pytest.mark.parametrize(("model", "options"), [("m", {}), ("a + b*x", {"fix": {"b": 0}}), ("ex-gaussian", {})])
def test_null_models_and_plain_distributions_are_not_flagged(model, options):
    table = pd.DataFrame({"x": np.arange(80), "y": np.random.default_rng(2).normal(5, 1, 80)})
    assert get_null_finding(cogfit.fit(table, model, y="y", **options)) is None


def test_diffusion_model_without_drift_is_not_flagged():
    model = EXAMPLE_MODELS["diffusion"]
    options, table = model.documentation.example.options, simulate_example(model)
    outcome = cogfit.fit(table, "diffusion", **options).fit.prepared.input_sources["upper"].text
    table[outcome] = np.random.default_rng(0).integers(2, size=len(table))
    assert get_null_finding(cogfit.fit(table, "diffusion", **options)) is None


def test_study_names_the_guesser_in_its_notes_and_tests():
    counts = np.random.default_rng(3).binomial(40, expit(3 * 0.8**DELAYS), (8, 11))
    counts[5] = np.add(CHANCE_COUNTS, 1)
    table = pd.DataFrame(
        {
            "id": np.repeat([f"s{index}" for index in range(8)], 11),
            "group": np.repeat(["young", "old"], 44),
            "delay": np.tile(DELAYS, 8),
            "correct": counts.ravel(),
            "trials": 40,
        }
    )
    study = cogfit.participants(table, "retention", by="id", group="group", **COUNT_COLUMNS)
    summary = study.to_dict()
    assert any("null model for 1 of 8 fits: s5" in note for note in summary["notes"])
    (test,) = [test for test in summary["tests"] if test["parameter"] == "r"]
    assert [label.split()[0] for label in test["no_better_than_null"]] == ["s5"]
    assert "No better than null" in str(study)
