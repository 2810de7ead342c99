"""Every function and tab agrees on who the participants are, and on what varies within them."""

import numpy as np
import pandas as pd
import pytest
from flask import Flask
from scipy import stats

import cogfit
from components.services.analysis import AnalysisContext, ServerContext
from components.services.comparison import compute_comparison
from components.services.simulation import compute_simulation
from components.services.study import compute_study
from components.state.settings import Settings


def open_in_page(frame, server_context=None, **settings):
    server_context = server_context or ServerContext(Flask(__name__))
    key = server_context.datasets.add_file(frame.to_csv(index=False).encode(), "data.csv")
    return AnalysisContext(server_context, Settings(data=[key]).replace_values(settings))


@pytest.fixture(scope="module")
def restarted_labels():
    """Five novices and three experts, each group numbered from 1."""
    rng = np.random.default_rng(3)
    participants = [("novice", number) for number in range(1, 6)] + [("expert", number) for number in range(1, 4)]
    frames = [
        pd.DataFrame({"id": number, "group": group, "x": np.arange(8.0), "y": rng.normal(5 * rng.random(), 1, 8)})
        for group, number in participants
    ]
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def two_conditions():
    """Each participant in two conditions whose means and slopes differ."""
    rng = np.random.default_rng(4)
    index = pd.MultiIndex.from_product([range(1, 8), ["fast", "slow"], range(12)], names=["id", "condition", "x"])
    frame = index.to_frame(index=False)
    is_slow = frame.condition == "slow"
    frame["x"] += 4 * is_slow
    return frame.assign(y=rng.normal(0, 1, 8)[frame.id] + (2 + 0.3 * frame.x) * is_slow + rng.normal(0, 1, len(frame)))


def test_python_functions_separate_restarted_labels(restarted_labels):
    expected_means = restarted_labels.groupby(["id", "group"]).y.mean().to_dict()
    for function in (cogfit.fit, cogfit.participants):
        fits = function(restarted_labels, "y ~ m", by="id").to_dict()["fits"]
        means = {(fit["unit"]["id"], fit["unit"]["group"]): fit["parameters"]["m"]["estimate"] for fit in fits}
        assert means == pytest.approx(expected_means)
    assert cogfit.fit(restarted_labels, "y ~ m").to_dict()["fits"][0]["cluster"]["people"] == 8
    assert (
        cogfit.compare(
            restarted_labels, ["y ~ m", "y ~ a + b*x"], by="id"
        ).record.primary_scores.first_fit.problem.batch_size
        == 8
    )
    assert cogfit.simulate(restarted_labels, "y ~ m", by="id").data["id"].nunique() == 8


def test_paired_labels_are_one_participant(restarted_labels):
    assert len(cogfit.fit(restarted_labels, "y ~ m", by="id", paired=True).to_dict()["fits"]) == 5


def test_filter_to_one_group_leaves_the_unit_labels_alone(restarted_labels):
    fits = cogfit.fit(restarted_labels, "y ~ m", by="id", where='group == "expert"').to_dict()["fits"]
    assert [fit["unit"] for fit in fits] == [{"id": 1}, {"id": 2}, {"id": 3}]


@pytest.mark.parametrize(
    ("group_name", "choices", "participant_count"),
    [
        ("group", {}, 8),
        ("group", {"group": ""}, 8),
        ("group", {"paired": "yes"}, 5),
        ("level", {"group": "level", "paired": "no"}, 8),
    ],
)
def test_tabs_agree_on_the_participants(restarted_labels, group_name, choices, participant_count):
    frame = restarted_labels.rename(columns={"group": group_name})
    context = open_in_page(frame, formula="y ~ m", study=choices, rivals=["y ~ a + b*x"])
    assert compute_study(context).summary["people"] == participant_count
    assert context.summary["cluster"]["people"] == participant_count
    assert compute_comparison(context).individual.first_fit.problem.batch_size == participant_count
    assert compute_simulation(context).data.iloc[:, 0].nunique() == participant_count


def test_parameter_varying_by_the_compared_condition_shares_the_others(two_conditions):
    differences = []
    for _, rows in two_conditions.groupby("id"):
        design = np.column_stack([rows.condition == "fast", rows.condition == "slow", rows.x]).astype(float)
        fast, slow, _ = np.linalg.lstsq(design, rows.y, rcond=None)[0]
        differences.append(slow - fast)
    expected_t = stats.ttest_1samp(differences, 0).statistic
    settings = {"vary": {"a": "condition"}, "start": {"a[fast]": "1"}, "derived": "gap = `a[slow]` - `a[fast]`"}
    in_page = compute_study(open_in_page(two_conditions, formula="y ~ a + b*x", **settings)).summary
    in_python = cogfit.participants(two_conditions, "y ~ a + b*x", group="condition", vary={"a": "condition"}).to_dict()
    for study in (in_page, in_python):
        (test,) = study["tests"]
        assert (abs(test["statistic"]), test["df"]) == (pytest.approx(expected_t), [6])
        assert "shared" in study["notes"][0]
    assert next(row for row in in_page["summary"] if row["parameter"] == "gap")["mean"] == pytest.approx(
        np.mean(differences)
    )


def test_variation_by_a_between_participant_group_is_named(restarted_labels):
    options = {"group": "group", "vary": {"m": "group"}, "start": {"m[expert]": 1}, "bounds": {"m": [None, 3]}}
    derived = {"gap": "`m[expert]` - `m[novice]`"}
    study = cogfit.participants(restarted_labels, "y ~ m", **options, derived=derived).to_dict()
    expected_means = np.minimum(restarted_labels.groupby(["id", "group"]).y.mean(), 3)
    assert [fit["parameters"]["m"]["estimate"] for fit in study["fits"]] == pytest.approx(list(expected_means))
    assert '"m by group" is not applied' in study["notes"][0]
    assert "gap" in study["notes"][1]
    with pytest.raises(cogfit.InputError, match="fix differs between the levels of m"):
        cogfit.participants(restarted_labels, "y ~ m", **options, fix={"m[novice]": 1})


def test_trimming_by_sd_is_within_the_varied_conditions(two_conditions):
    scores = two_conditions.groupby("condition").y.transform(stats.zscore, ddof=1)
    expected_count = int((scores.abs() > 1.8).sum())
    assert expected_count != (np.abs(stats.zscore(two_conditions.y, ddof=1)) > 1.8).sum()
    options = {"y": "y", "trim": {"sd": 1.8}}
    result = cogfit.fit(two_conditions, "ex-gaussian", vary={"mu": "condition"}, **options).to_dict()
    assert [step["rows"] for step in result["removed"]] == [expected_count]
    comparison = cogfit.compare(two_conditions, ["ex-gaussian", "ex-gaussian with mu by condition"], folds=0, **options)
    row_counts = {len(fit.prepared.dataset.selection.rows) for fit in comparison.record.primary_scores.fits.values()}
    assert row_counts == {len(two_conditions) - expected_count}


def test_choosing_the_participants_restarts_learning_histories():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {"mouse": np.repeat([1, 2, 3], 40), "choice": rng.integers(1, 3, 120), "reward": rng.integers(0, 2, 120)}
    )
    fixed = {"alpha": 0.3, "beta": 2}
    server_context = ServerContext(Flask(__name__))
    settings = {"model": "q-learning", "y": "choice", "columns": {"reward": "reward"}, "fix": fixed}
    one_history, restarted = (
        open_in_page(frame, server_context, study={"by": column}, **settings).summary["stats"]["loglik"]
        for column in ("", "mouse")
    )
    separate_fits = [cogfit.fit(rows, "q-learning", y="choice", fix=fixed) for _, rows in frame.groupby("mouse")]
    assert restarted == pytest.approx(sum(fit.to_dict()["fits"][0]["stats"]["loglik"] for fit in separate_fits))
    assert one_history != pytest.approx(restarted)
