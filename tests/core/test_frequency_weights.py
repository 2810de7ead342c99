"""A table with `weights` gives the results of the same table with its rows repeated."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import cogfit
from cogfit.problem import model_inputs


def build_frequency_table():
    rng = np.random.default_rng(5)
    index = pd.MultiIndex.from_product([range(1, 9), range(-2, 3), range(2)], names=["participant", "x", "correct"])
    frame = index.to_frame(index=False)
    offsets, row_count = rng.normal(0, 0.6, 9)[frame.participant], len(frame)
    probability = expit(0.8 * frame.x + offsets)
    return frame.assign(
        Freq=rng.poisson(9 * np.where(frame.correct, probability, 1 - probability)),
        score=3 + frame.x + offsets + rng.normal(0, 0.5, row_count),
        sem=rng.uniform(0.4, 0.9, row_count),
        trials=20,
        successes=rng.binomial(20, probability),
        events=rng.poisson(np.exp(1.5 + 0.3 * frame.x + offsets)),
        rt=rng.normal(0.4, 0.04, row_count) + rng.exponential(0.15, row_count),
        answer=rng.choice(["first", "second", "third"], row_count, p=[0.5, 0.3, 0.2]),
    )


TABLE = build_frequency_table()
REPEATED_TABLE = TABLE.loc[TABLE.index.repeat(TABLE.Freq)].drop(columns="Freq").reset_index(drop=True)
TREE = "tree first a\ntree second (1-a)*b\ntree third (1-a)*(1-b)"
LOGISTIC = "correct ~ logistic(a + b*x)"
COUNT_CASES = {
    "bernoulli": (LOGISTIC, {}),
    "binomial": ("successes ~ logistic(a + b*x)", {"n": "trials"}),
    "poisson": ("events ~ exp(a + b*x)", {"noise": "poisson"}),
    "multinomial-trials": (TREE, {"y": "1", "columns": {"category": "answer"}}),
    "multinomial-counts": (TREE, {"y": "events", "columns": {"category": "answer"}}),
}
CASES = COUNT_CASES | {
    "normal": ("score ~ a + b*x", {}),
    "student-t": ("score ~ a + b*x", {"noise": "student-t"}),
    "known-sd": ("score ~ a + b*x", {"sd": "sem"}),
    "density": ("ex-gaussian", {"y": "rt"}),
}


@pytest.fixture(params=["repeated", "pooled"])
def route(request, monkeypatch):
    if request.param == "pooled":
        monkeypatch.setattr(model_inputs, "MAX_REPEATED_COUNT_ROWS", 0)
    return request.param


def assert_same_values(actual, expected, path=""):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected.keys() - {"seconds", "search", "evaluations"}:
            assert_same_values(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        if path.endswith(".findings"):
            # Adjacent copies of a row are autocorrelated, but a frequency table has no order.
            expected = [finding for finding in expected if finding["code"] != "serial-dependence"]
        assert len(actual) == len(expected), path
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same_values(actual_item, expected_item, path + "[]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-6), path
    else:
        assert actual == expected, path


def run_on_both_tables(function, model, **options):
    return function(TABLE, model, weights="Freq", **options), function(REPEATED_TABLE, model, **options)


def assert_same_fits(model, **options):
    weighted, repeated = run_on_both_tables(cogfit.fit, model, **options)
    assert_same_values(weighted.to_dict()["fits"], repeated.to_dict()["fits"])


@pytest.mark.parametrize("options", [{}, {"cluster": "none"}, {"by": "participant"}], ids=["clustered", "plain", "by"])
@pytest.mark.parametrize("case", CASES)
def test_fit_matches_repeated_rows(case, options, route):
    assert_same_fits(CASES[case][0], **CASES[case][1], **options)


@pytest.mark.parametrize("case", ["bernoulli", "poisson", "multinomial-trials", "normal"])
@pytest.mark.parametrize(
    "options",
    [
        {"intervals": "profile", "cluster": "none"},
        {"intervals": "bootstrap", "resamples": 100, "cluster": "none"},
        {"intervals": "bootstrap", "resamples": 100, "bootstrap": "resampling"},
    ],
    ids=["profile", "parametric", "resampling"],
)
def test_intervals_match_repeated_rows(case, options, route):
    assert_same_fits(CASES[case][0], **CASES[case][1], **options)


@pytest.mark.parametrize("trim", [{"sd": 1.5}, {"sd": 1.2, "low": 0.42, "within": "participant"}])
def test_sd_trimming_matches_repeated_rows(trim):
    assert_same_fits("rt ~ a + b*x", trim=trim)


@pytest.mark.parametrize("case", ["bernoulli", "poisson", "normal"])
def test_hierarchical_fit_matches_repeated_rows(case, route):
    model, options = CASES[case]
    assert_same_fits(model, **options, by="participant", hierarchical=True, random=["a"])


@pytest.mark.parametrize("case", ["bernoulli", "poisson", "multinomial-trials", "normal"])
def test_cross_validated_comparison_matches_repeated_rows(case, route):
    model, options = CASES[case]
    models = {"full": model, "restricted": {"model": model, "fix": {"b": 0.5}}}
    weighted, repeated = run_on_both_tables(cogfit.compare, models, **options, criterion="cv")
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame(), rtol=1e-5)
    assert weighted.to_dict()["rows"] == len(REPEATED_TABLE)


@pytest.mark.parametrize("case", CASES)
def test_simulated_data_have_information_of_repeated_rows(case, route):
    model, options = CASES[case]
    fits = []
    for simulation in run_on_both_tables(cogfit.simulate, model, **options, trials_factor=3):
        assert "weights" not in simulation.options
        fits.append(cogfit.fit(simulation.data, model, **simulation.options).to_frame())
    assert_allclose(fits[0]["se"], fits[1]["se"], rtol=0.15)
    assert np.all(np.abs(fits[0]["estimate"] - fits[1]["estimate"]) < 5 * fits[1]["se"])


def test_parameter_recovery_matches_repeated_rows():
    weighted, repeated = run_on_both_tables(cogfit.recover, LOGISTIC, participants=20)
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())


@pytest.mark.parametrize("case", ["bernoulli", "binomial", "poisson", "multinomial-trials"])
def test_huge_frequencies_of_counts_scale_standard_errors(case):
    model, options = CASES[case]
    expected = cogfit.fit(REPEATED_TABLE, model, cluster="none", **options).to_frame()
    result = cogfit.fit(TABLE, model, weights="Freq * 1000000", cluster="none", **options)
    assert result.to_dict()["fits"][0]["stats"]["rows"] == 10**6 * len(REPEATED_TABLE)
    assert_allclose(result.to_frame()["estimate"], expected["estimate"], rtol=1e-5)
    assert_allclose(result.to_frame()["se"], expected["se"] / 1000, rtol=1e-4)


def test_continuous_data_above_row_limit_are_rejected():
    with pytest.raises(cogfit.InputError, match=r"add up to [\d,]+ observations.*limit is 5,000,000") as error:
        cogfit.fit(TABLE, "score ~ a + b*x", weights="Freq * 1e10")
    assert error.value.option == "weights"


@pytest.mark.parametrize(
    ("value", "message"),
    [("-2", "is -2.*negative"), ("2.5", "is 2.5.*whole number"), ("1e300", "exceed"), ("many", "many")],
)
def test_invalid_frequency_is_rejected_with_its_row(tmp_path, value, message):
    path = tmp_path / "table.csv"
    path.write_text(f"x,y,Freq\n1,1.2,3\n2,1.9,{value}\n3,3.3,4\n4,3.8,2\n")
    with pytest.raises(cogfit.InputError, match=f"row 3.*{message}") as error:
        cogfit.fit(path, "y ~ a + b*x", weights="Freq")
    assert error.value.option == "weights"
    assert cogfit.fit(path, "y ~ a + b*x", weights="Freq", where="x != 2").to_dict()["fits"][0]["stats"]["rows"] == 9


def test_rows_with_zero_or_missing_frequency_are_dropped():
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1.1, "none?", 3.2, 9.0, 4.8], "Freq": [2, 0, 3, None, 1]})
    result = cogfit.fit(frame, "y ~ a + b*x", weights="Freq").to_dict()
    assert result["removed"] == [{"step": "Freq is 0", "rows": 1}, {"step": "missing values", "rows": 1}]
    expected_slope = np.polyfit([1, 1, 3, 3, 3, 5], [1.1, 1.1, 3.2, 3.2, 3.2, 4.8], 1)[0]
    assert result["fits"][0]["parameters"]["b"]["estimate"] == pytest.approx(expected_slope)
    with pytest.raises(cogfit.InputError, match="0 in every selected row"):
        cogfit.fit(frame, "y ~ a + b*x", weights="0")


def test_learners_and_covariance_matrices_reject_weights():
    with pytest.raises(cogfit.InputError, match="trials in order"):
        cogfit.fit(TABLE, "q-learning", y="answer", columns={"reward": "correct"}, weights="Freq")
    with pytest.raises(cogfit.InputError, match="cannot be used with weights"):
        cogfit.fit(TABLE, "score ~ a + b*x", covariance=np.eye(len(TABLE)), weights="Freq")


def test_weights_are_reported_and_saved(tmp_path, route):
    result = cogfit.fit(TABLE, LOGISTIC, weights="Freq")
    assert result.to_dict()["columns"]["weights"] == "Freq"
    assert "Freq (frequencies)" in str(result)
    assert f"frequencies in Freq, which gave {len(REPEATED_TABLE)} observations" in result.methods()
    assert f"Of {len(TABLE)} rows, {np.count_nonzero(TABLE.Freq)} were used" in result.methods()
    result.save(tmp_path / "analysis.cogfit")
    analysis = cogfit.load(tmp_path / "analysis.cogfit")
    assert analysis.keywords["weights"] == "Freq"
    assert json.dumps(analysis.run().to_dict()["columns"]) == json.dumps(result.to_dict()["columns"])


@pytest.mark.filterwarnings("error::UserWarning")
def test_page_omits_autocorrelation_plot_of_frequency_table():
    figures = cogfit.fit(TABLE, "score ~ a + b*x", weights="Freq").figures("checks")
    assert "Frequency tables have no serial order" in str(figures["neighbours"])


@pytest.mark.parametrize("weights", ["Freq * 5", "Freq * 1000000"])
def test_data_checks_see_frequencies(weights):
    frame = TABLE[["participant", "x", "correct", "Freq"]].rename(columns={"participant": "V1"})
    with pytest.raises(cogfit.InputError, match="Does V1 identify the participants"):
        cogfit.fit(frame, LOGISTIC, weights=weights)
