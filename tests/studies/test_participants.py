"""Summaries and tests of individual estimates, against SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.cli import main

RETENTION_OPTIONS = {"model": "retention", "n": "n", "by": "id"}


def build_table_with_means(values, **columns):
    """Return two rows for each of `values`, so that a constant model estimates that value exactly."""
    table = pd.DataFrame({"y": np.ravel(values), **columns})
    return pd.concat([table.assign(y=table.y + offset) for offset in (-0.5, 0.5)])


def test_two_groups_give_welch_test_and_within_group_correlation(simulate_retention_study):
    table = simulate_retention_study(24, group_effect=0.5)
    study = cogfit.participants(table, **RETENTION_OPTIONS, group="group")
    result = study.to_dict()
    frame = study.to_frame().query("parameter == 'gamma'")
    a, b = (frame.estimate[frame.group == label] for label in "ab")
    expected = stats.ttest_ind(b, a, equal_var=False)
    test = result["tests"][0]
    assert [test["statistic"], *test["df"], test["p"]] == pytest.approx(
        [expected.statistic, expected.df, expected.pvalue]
    )
    assert [test["lower"], test["upper"]] == pytest.approx(expected.confidence_interval())
    assert test["effect"]["estimate"] == pytest.approx((b.mean() - a.mean()) / np.sqrt((a.var() + b.var()) / 2))
    assert [result["summary"][0][key] for key in ("n", "mean", "sd")] == pytest.approx([12, a.mean(), a.std()])
    age = table.groupby("id").age.first().to_numpy()
    centered = [
        values - values.groupby(frame.group).transform("mean") for values in (frame.estimate, frame.id * 0 + age)
    ]
    assert result["correlations"][0]["r"] == pytest.approx(stats.pearsonr(*centered).statistic)
    assert result["correlations"][0]["df"] == 21


def test_single_group_correlation_matches_pearson_interval(simulate_retention_study):
    table = simulate_retention_study()
    study = cogfit.participants(table, **RETENTION_OPTIONS, covariates="age")
    pair = study.to_frame().query("parameter == 'r'").estimate, table.groupby("id").age.first()
    correlation = study.to_dict()["correlations"][1]
    expected = stats.pearsonr(*pair)
    assert [correlation[key] for key in ("r", "p", "lower", "upper")] == pytest.approx(
        [*expected, *expected.confidence_interval()]
    )
    assert correlation["rho"] == pytest.approx(stats.spearmanr(*pair).statistic)


def test_three_groups_give_welch_anova_and_holm_adjusted_pairs():
    rng = np.random.default_rng(1)
    sizes = [8, 12, 15]
    samples = [rng.normal(mean, sd, size) for mean, sd, size in zip([0, 1, 3], [1, 2, 3], sizes, strict=True)]
    table = build_table_with_means(np.concatenate(samples), id=range(35), group=np.repeat(list("abc"), sizes))
    overall, *pairs = cogfit.participants(table, "y ~ m", group="group").to_dict()["tests"]
    assert [overall["statistic"], overall["p"]] == pytest.approx(stats.f_oneway(*samples, equal_var=False))
    f_statistic = stats.f_oneway(*samples).statistic
    upper = overall["effect"]["upper"]
    assert stats.ncf.cdf(f_statistic, 2, 32, 35 * upper / (1 - upper)) == pytest.approx(0.025)
    assert min(pair["p"] for pair in pairs) == pytest.approx(3 * min(pair["p_unadjusted"] for pair in pairs))


@pytest.mark.parametrize("options", [{"group": "load"}, {"vary": {"m": "load"}}])
def test_within_participant_conditions_use_paired_test_on_complete_pairs(options):
    rng = np.random.default_rng(2)
    values = rng.normal(0, 3, (10, 1)) + rng.normal([0, 1], 1, (10, 2))
    table = build_table_with_means(values, id=np.repeat(range(10), 2), load=["high", "low"] * 10).drop(index=19)
    (test,) = cogfit.participants(table, "y ~ m", **options).to_dict()["tests"]
    expected = stats.ttest_rel(values[:9, 1], values[:9, 0])
    assert (test["test"], test["n"], test["levels"]) == ("paired t", 9, ["low", "high"])
    assert [test["statistic"], test["p"]] == pytest.approx([expected.statistic, expected.pvalue])
    assert stats.nct.cdf(expected.statistic, 8, 3 * test["effect"]["lower"]) == pytest.approx(0.975)


def test_three_conditions_give_repeated_measures_anova():
    values = np.random.default_rng(3).normal([0, 0.5, 1], [1, 1, 3], (9, 3))
    table = build_table_with_means(values, id=np.repeat(range(9), 3), load=list("abc") * 9)
    overall = cogfit.participants(table, "y ~ m", group="load").to_dict()["tests"][0]
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    assert overall["statistic"] == pytest.approx(9 * values.mean(axis=0).var(ddof=1) / (np.sum(residuals**2) / 16))
    eigenvalues = np.linalg.eigvalsh(np.cov(residuals.T))
    assert overall["df"][0] == pytest.approx(eigenvalues.sum() ** 2 / np.sum(eigenvalues**2))


@pytest.mark.parametrize(("paired", "expected_test"), [(None, "Welch's t"), (True, "paired t")])
def test_ids_reused_across_groups_are_unpaired_by_default(simulate_retention_study, paired, expected_test):
    table = simulate_retention_study()
    result = cogfit.participants(
        table.assign(id=table.id // 2), **RETENTION_OPTIONS, group="group", paired=paired
    ).to_dict()
    assert result["tests"][0]["test"] == expected_test
    assert len(result["notes"]) == (1 if paired else 2)


def test_failed_fit_is_excluded_and_does_not_affect_other_fits(simulate_retention_study):
    table = simulate_retention_study()
    with_failures = pd.concat([table, table[table.id == 0].assign(id=99, y=60), table.head(1).assign(id=98)])
    baseline, result = (cogfit.participants(data, **RETENTION_OPTIONS).to_dict() for data in (table, with_failures))
    assert [fit["parameters"]["r"]["estimate"] for fit in result["fits"][:20]] == pytest.approx(
        [fit["parameters"]["r"]["estimate"] for fit in baseline["fits"]], rel=1e-6
    )
    assert all(any(finding["serious"] for finding in fit["findings"]) for fit in result["fits"][20:])
    assert result["summary"][1]["left_out"] >= 1
    assert result["summary"][1]["mean"] < 5


def test_participants_command_matches_python_api(simulate_retention_study, tmp_path, capsys):
    path = tmp_path / "study.csv"
    simulate_retention_study(8).to_csv(path, index=False)
    flags = ["participants", str(path), "--model", "retention", "--n", "n", "--group", "group", "--hierarchical"]
    expected = cogfit.participants(path, **RETENTION_OPTIONS, group="group", hierarchical=True)
    assert main([*flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    assert "Welch's t" in str(expected)
    assert "<table>" in expected._repr_html_()


def test_covariate_that_varies_within_participant_is_rejected(simulate_retention_study):
    with pytest.raises(cogfit.InputError, match="x differs within one participant"):
        cogfit.participants(simulate_retention_study(), **RETENTION_OPTIONS, covariates="x")


def test_participant_at_ceiling_is_excluded_from_forgetting_rate_summary(simulate_retention_study):
    table = simulate_retention_study()
    with_ceiling = pd.concat([table, table[table.id == 0].assign(id=99, y=60)])
    baseline, result = (
        cogfit.participants(data, **RETENTION_OPTIONS).to_dict()["summary"][0] for data in (table, with_ceiling)
    )
    assert (result["n"], result["mean"]) == (20, pytest.approx(baseline["mean"]))


def test_single_condition_participant_is_not_identified_even_at_bound(simulate_retention_study):
    single_row = pd.DataFrame({"id": [99], "x": 3, "y": 173, "n": 200})
    result = cogfit.participants(pd.concat([simulate_retention_study(), single_row]), **RETENTION_OPTIONS).to_dict()
    assert [summary["left_out"] for summary in result["summary"]] == [1, 1]
    assert [finding["code"] for finding in result["fits"][-1]["findings"]] == ["not-identified"]


@pytest.mark.parametrize("by", [["id", "session"], ["session", "id"]])
def test_sessions_of_one_participant_are_not_counted_as_participants(simulate_retention_study, by):
    table = pd.concat([simulate_retention_study(seed=session).assign(session=session) for session in (1, 2)])
    options = RETENTION_OPTIONS | {"by": by, "group": "group"}
    with pytest.raises(cogfit.InputError, match="One id has a fit for each session"):
        cogfit.participants(table, **options)
    assert cogfit.participants(table, **options, paired=False).to_dict()["people"] == 40
    assert cogfit.participants(table.assign(id=table.id + 100 * table.session), **options).to_dict()["people"] == 40


def test_interval_of_group_mean_is_clipped_to_bounds():
    table = build_table_with_means([0.0, 0.0, 0.0, 0.4], id=range(4))
    summary = cogfit.participants(table, "y ~ m", by="id", bounds={"m": [0, None]}).to_dict()["summary"][0]
    assert [summary["lower"], summary["upper"]] == pytest.approx([0, 0.1 + 0.1 * stats.t.ppf(0.975, 3)], abs=1e-6)
