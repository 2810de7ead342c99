"""Common mistakes in formulas, and a formula that is a constant."""

import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import cogfit

TABLE = pd.DataFrame({"delay": [0, 1, 2, 3, 4], "correct": [47, 44, 38, 35, 27], "group": list("aabbb")})
COUNT_OPTIONS = {"x": "delay", "y": "correct", "n": 50}


def test_constant_model_g2_is_computed_over_predictor_conditions():
    stats = cogfit.fit(TABLE, "a", **COUNT_OPTIONS).to_dict()["fits"][0]["stats"]
    expected = chi2_contingency([TABLE.correct, 50 - TABLE.correct], lambda_="log-likelihood")
    assert (stats["g2"], stats["df"], stats["p"]) == pytest.approx((expected.statistic, 4, expected.pvalue))


def test_formula_without_columns_is_flagged():
    findings = cogfit.fit(TABLE, "a*exp(-b*t)", **COUNT_OPTIONS).to_dict()["fits"][0]["findings"]
    assert [finding["parameters"] for finding in findings if finding["code"] == "doubtful-name"] == [["a", "b", "t"]]


def test_comparison_with_absent_label_is_rejected():
    with pytest.raises(cogfit.InputError, match="No row has group == 'c'"):
        cogfit.fit(TABLE, 'a + d*(group == "c")', **COUNT_OPTIONS)
