"""The `influential-rows` finding: the rows that it names, its refit, its action and its false alarms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cogfit
from benchmarks.example_verdicts import EXAMPLE_MODELS, INFLUENCE_CODE, select_faults, simulate_finding_rates
from cogfit.formatting import format_number
from cogfit.simulation.examples import simulate_example


def get_influence_finding(result, unit=0):
    return next((finding for finding in result.findings[unit] if finding.code == INFLUENCE_CODE), None)


def simulate_line(row_count=30):
    x = np.linspace(0, 10, row_count)
    return pd.DataFrame({"x": x, "y": 2 + 0.5 * x + np.random.default_rng(0).normal(0, 0.3, row_count)})


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("retention", "reversed count"),
        ("ex-gaussian", "slow time"),
        ("shifted-wald", "fast time"),
        ("diffusion", "fast time"),
    ],
)
def test_faulty_rows_are_named_and_examples_have_none(name, fault):
    model = EXAMPLE_MODELS[name]
    assert simulate_finding_rates(model, None, 10, seed=1)[INFLUENCE_CODE] == 0
    assert simulate_finding_rates(model, select_faults(model)[fault], 10, seed=1)[INFLUENCE_CODE] >= 0.8


def test_finding_gives_the_file_row_its_values_and_the_refit(tmp_path):
    table = simulate_line()
    table.loc[27, "y"] = 66.5
    table.to_csv(tmp_path / "line.csv", index=False)
    finding = get_influence_finding(cogfit.fit(tmp_path / "line.csv", "a + b*x", y="y", exclude=[3]))
    expected_slope = np.polyfit(*table.drop([2, 27]).to_numpy().T, 1)[0]
    assert "row 29 (y is 66.5" in finding.message
    assert f"to {format_number(expected_slope)}" in finding.message
    assert finding.changes == {"exclude": [3, 28]}
    assert get_influence_finding(cogfit.fit(tmp_path / "line.csv", "a + b*x", y="y", **finding.changes)) is None


def test_outliers_that_mask_each_other_are_all_named():
    table = simulate_line(40)
    table.loc[[35, 36, 38], "y"] += 20
    assert get_influence_finding(cogfit.fit(table, "a + b*x", y="y")).changes == {"exclude": [36, 37, 39]}


def test_outlying_predictor_is_named_unless_it_lies_on_the_line():
    table = simulate_line()
    table.loc[4, "x"] = 138
    assert get_influence_finding(cogfit.fit(table, "a + b*x", y="y")).changes == {"exclude": [5]}
    table.loc[4, "y"] = 2 + 0.5 * 138
    assert get_influence_finding(cogfit.fit(table, "a + b*x", y="y")) is None


def test_outlier_that_does_not_move_the_estimates_is_not_named():
    table = simulate_line(2000)
    table.loc[1000, "y"] += 3
    assert get_influence_finding(cogfit.fit(table, "a + b*x", y="y")) is None


def test_units_of_unequal_size_report_their_own_rows():
    table = pd.concat([simulate_line(50).assign(id="b"), simulate_line(20).assign(id="a")], ignore_index=True)
    table.loc[68, "y"] *= 10
    result = cogfit.fit(table, "a + b*x", y="y", by="id")
    assert get_influence_finding(result, 0).changes == {"exclude": [69]}
    assert get_influence_finding(result, 1) is None


def test_row_with_a_frequency_is_named_once():
    table = simulate_line().assign(frequency=2)
    table.loc[27, "y"] = 66.5
    finding = get_influence_finding(cogfit.fit(table, "a + b*x", y="y", weights="frequency"))
    assert finding.changes == {"exclude": [28]}
    assert finding.message.count("y is 66.5") == 1


def test_one_row_of_a_pooled_cell_is_named():
    delays = np.tile(np.arange(8), 3)
    table = pd.DataFrame({"x": delays, "y": np.random.default_rng(0).binomial(100, expit(3 * 0.8**delays)), "n": 100})
    table.loc[8, "y"] = 100 - table.loc[8, "y"]
    assert get_influence_finding(cogfit.fit(table, "retention", x="x", y="y", n="n")).changes == {"exclude": [9]}


@pytest.mark.parametrize("row_count", [4, 6, 9, 15])
def test_small_designs_have_no_influential_rows(row_count):
    x = np.tile(np.geomspace(0.2, 20, row_count), 200)
    y = 300 + 500 * np.exp(-0.3 * x) + np.random.default_rng(row_count).normal(0, 10, len(x))
    table = pd.DataFrame({"id": np.repeat(np.arange(200), row_count), "x": x, "y": y})
    result = cogfit.fit(table, "exponential", x="x", y="y", by="id", free="c")
    assert sum(get_influence_finding(result, unit) is not None for unit in range(200)) <= 1


def test_fast_trial_that_pins_the_shift_is_named_without_advice_to_widen_the_bound():
    model = EXAMPLE_MODELS["diffusion"]
    options, table = model.documentation.example.options, simulate_example(model)
    table.loc[10, options["y"]] = 0.004
    result = cogfit.fit(table, "diffusion", **options)
    finding = get_influence_finding(result)
    assert finding.changes == {"exclude": [11]}
    assert "t0" in finding.parameters
    (bound_finding,) = [finding for finding in result.findings[0] if finding.code == "at-bound"]
    assert "widen" not in bound_finding.remedy.lower()
    t0 = cogfit.fit(table, "diffusion", **options, **finding.changes).to_dict()["fits"][0]["parameters"]["t0"]
    assert t0["estimate"] == pytest.approx(model.documentation.example.true_parameters["t0"], abs=4 * t0["se"])
