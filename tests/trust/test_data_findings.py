"""Data that would give plausible but wrong estimates produce a finding or an InputError."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import cogfit
from tests.helpers import fit_all_units, get_finding_codes


def collect_finding_codes(*arguments, **options):
    """Run `cogfit.fit` and return the finding codes of the first unit."""
    return get_finding_codes(fit_all_units(*arguments, **options)[0])


@pytest.fixture
def bandit_data():
    """120 trials of random choices and rewards in a two-armed bandit task."""
    rng = np.random.default_rng(0)
    return pd.DataFrame({"trial": range(120), "y": rng.integers(1, 3, 120), "reward": rng.integers(2, size=120)})


@pytest.mark.parametrize("trials_per_block", [120, 30, 4])
def test_learning_model_flags_rows_out_of_trial_order(bandit_data, trials_per_block):
    table = bandit_data.assign(trial=bandit_data.trial % trials_per_block)
    assert "rows-out-of-order" not in collect_finding_codes(table, "q-learning")
    if trials_per_block > 4:
        shuffled = table.sample(frac=1, random_state=0)
        assert "rows-out-of-order" in collect_finding_codes(shuffled, "q-learning", accept=["trial-order:trial"])
    if trials_per_block == 120:
        by_choice = table.sort_values("y", kind="stable")
        assert "rows-out-of-order" in collect_finding_codes(by_choice, "q-learning", accept=["trial-order:trial"])


@pytest.mark.parametrize(("label", "is_flagged"), [(0, True), (-1, True), ("timeout", True), (3, False)])
def test_missed_response_code_is_flagged_when_read_as_choice(bandit_data, label, is_flagged):
    table = bandit_data.assign(y=[label, *bandit_data.y[1:]])
    codes = collect_finding_codes(table, "win-stay-lose-shift", accept=f"third-code:y:{label}")
    assert ("doubtful-response" in codes) == is_flagged


def test_ex_gaussian_flags_negative_time_but_accepts_centered_times():
    rng = np.random.default_rng(0)
    times = rng.normal(0.4, 0.04, 200) + rng.exponential(0.1, 200)
    result = cogfit.fit(pd.DataFrame({"y": [*times, -1]}), "ex-gaussian", accept="missing-code:y:-1")
    assert "is -1 at row 200" in str(result)
    assert "doubtful-response" not in collect_finding_codes(pd.DataFrame({"y": times - times.mean()}), "ex-gaussian")


@pytest.mark.parametrize("response", [[94, 77, 60, 55], [2, 2, 1, 2], [1, 1, -1, 1]])
def test_probability_model_rejects_non_binary_responses_without_trial_counts(response):
    with pytest.raises(cogfit.InputError, match="predicts a probability"):
        cogfit.fit(pd.DataFrame({"x": range(4), "y": response}), "retention")


def test_comparison_reports_dropped_rows_and_misspelled_names():
    table = pd.DataFrame({"delay": range(8), "session": [1, 2] * 4, "y": [9, 7, 6, None, 4, 4.5, 3, 3.2]})
    result = cogfit.compare(
        table, ["y ~ a + b*delay", "y ~ a + b*delay + c*sesion"], accept="misspelled-name:sesion"
    ).to_dict()
    assert {"rows-dropped", "doubtful-name"} <= {finding["code"] for finding in result["findings"]}


def test_near_random_choices_reach_limiting_likelihood_and_flag_unbounded_discount_rate():
    rng = np.random.default_rng(0)
    participant_count, trial_count = 40, 70
    later = rng.uniform(150, 220, trial_count)
    offers = {
        "x": rng.choice([7, 30, 180, 1000], trial_count),
        "later": later,
        "sooner": later * rng.random(trial_count),
    }
    table = pd.concat(
        [pd.DataFrame(offers).assign(id=index, y=rng.random(trial_count) < 0.56) for index in range(participant_count)]
    )
    fits = cogfit.fit(table, "hyperbolic-discounting", by="id").to_dict()["fits"]
    for fit, (_, rows) in zip(fits, table.groupby("id"), strict=True):
        signed_amounts = (rows.sooner * (2 * rows.y - 1)).to_numpy()  # as k grows, the later amount is worth nothing
        limiting_fit = optimize.minimize_scalar(
            lambda beta, signed_amounts: -special.log_expit(beta * signed_amounts).sum(),
            bounds=(0, 0.1),
            args=(signed_amounts,),
        )
        assert fit["stats"]["loglik"] > -limiting_fit.fun - 0.01
        if fit["parameters"]["k"]["estimate"] > 1e4:
            assert "no-finite-optimum" in get_finding_codes(fit)


@pytest.mark.parametrize(
    ("groups", "unit_count", "expected_codes"),
    [
        ("aabbaabb", 4, {"labels-restart"}),
        ("abababab", 2, {"people-merged"}),
        ("aaaabbbb", 2, set()),
        ("a aab bb", 2, set()),
    ],
)
def test_ids_reused_across_groups_are_flagged(groups, unit_count, expected_codes):
    table = pd.DataFrame({"id": [1] * 4 + [2] * 4, "group": [label.strip() or None for label in groups], "y": range(8)})
    assert len(cogfit.fit(table, "y ~ m", by="id").to_dict()["fits"]) == unit_count
    assert {"labels-restart", "people-merged"} & set(collect_finding_codes(table, "y ~ m", by="id")) == expected_codes


def test_participant_with_zero_likelihood_is_excluded_from_comparison():
    table = pd.DataFrame({"id": np.repeat([1, 2], 3), "x": [0, 1, 2] * 2, "y": [20, 10, 5, 19, 10, 5]})
    result = cogfit.compare(table, ["retention", "exponential with a = 1"], n=20, by="id", folds=0).to_dict()
    assert result["models"][1]["loglik"] == pytest.approx(stats.binom.logpmf([10, 5], 20, [0.5, 0.25]).sum())
    assert "left-out" in get_finding_codes(result)


def test_participant_with_two_times_is_excluded_from_summary_and_comparison():
    rng = np.random.default_rng(0)
    times = rng.normal(0.4, 0.04, 202) + rng.exponential(0.1, 202)
    table = pd.DataFrame({"id": np.arange(202) // 100, "y": times})
    assert cogfit.participants(table, "ex-gaussian").to_dict()["summary"][0]["n"] == 2
    actual, expected = (
        cogfit.compare(rows, ["ex-gaussian", "shifted-wald"], by="id", folds=0).to_dict()["models"][1]["loglik"]
        for rows in (table, table[:200])
    )
    assert actual == pytest.approx(expected)
