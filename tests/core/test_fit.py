"""`cogfit.fit` against closed forms, SciPy and the chapter's example."""

from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit, xlogy

import cogfit
from tests.helpers import fit_single_unit, get_finding_codes

LINEAR_FORMULA = "y ~ a + b*x"


def get_parameter_field(fit: dict[str, Any], field: str = "estimate") -> list[float]:
    """Return `field` of every parameter of `fit`, in order."""
    return [entry[field] for entry in fit["parameters"].values()]


def compute_objectives(predicted: Any, count_data: pd.DataFrame) -> dict[str, float]:
    """Return SSE, WSSE and G² of the `predicted` probabilities."""
    proportion, n = (count_data.y / count_data.n).to_numpy(), count_data.n.to_numpy()
    log_ratios = xlogy(proportion, proportion / predicted) + xlogy(1 - proportion, (1 - proportion) / (1 - predicted))
    return {
        "sse": np.sum((proportion - predicted) ** 2),
        "wsse": np.sum(n * (proportion - predicted) ** 2 / (predicted * (1 - predicted))),
        "g2": 2 * np.sum(n * log_ratios),
    }


def predict_retention(point: Any, count_data: pd.DataFrame) -> np.ndarray:
    """Return the retention model's probabilities for `point` = (gamma, r)."""
    return expit(point[1] * point[0] ** count_data.x.to_numpy())


def test_retention_example_matches_reference_values(retention_data: pd.DataFrame) -> None:
    fit = fit_single_unit(retention_data, "retention", n="n")
    assert get_parameter_field(fit) == approx([0.904206, 2.915944], abs=1e-6)
    assert get_parameter_field(fit, "se") == approx([0.01056, 0.1816], rel=5e-4)
    assert fit["correlations"]["r"]["gamma"] == approx(-0.821, abs=5e-4)
    assert (fit["stats"]["g2"], fit["stats"]["df"], fit["stats"]["rows"]) == (approx(15.8119, abs=5e-5), 9, 11)
    assert not fit["findings"]


@pytest.mark.parametrize(("objective", "statistic"), [("mle", "g2"), ("sse", "sse"), ("wsse", "wsse")])
def test_each_objective_is_minimized_and_all_are_reported(
    count_data: pd.DataFrame, objective: str, statistic: str
) -> None:
    reference = optimize.minimize(
        lambda point: compute_objectives(predict_retention(point, count_data), count_data)[statistic],
        [0.85, 3],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-13},
    )
    fit = fit_single_unit(count_data, "retention", n="n", objective=objective)
    assert get_parameter_field(fit) == approx(reference.x, rel=1e-6)
    expected = compute_objectives(predict_retention(get_parameter_field(fit), count_data), count_data)
    assert {name: fit["stats"][name] for name in expected} == approx(expected)
    assert fit["stats"]["p"] == (None if objective == "sse" else approx(stats.chi2.sf(reference.fun, 4)))
    assert (fit["stats"]["aic"] is None) == (objective != "mle")


def test_null_fitted_and_saturated_statistics_match_closed_forms(count_data: pd.DataFrame) -> None:
    fit = fit_single_unit(count_data, "retention", n="n")
    proportions = count_data.y / count_data.n
    for statistics, predicted, parameter_count in [
        (fit["baselines"]["null"], count_data.y.sum() / count_data.n.sum(), 1),
        (fit["stats"], predict_retention(get_parameter_field(fit), count_data), 2),
        (fit["baselines"]["saturated"], proportions.to_numpy(), 6),
    ]:
        loglik = stats.binom.logpmf(count_data.y, count_data.n, predicted).sum()
        expected = {
            "loglik": loglik,
            "loglik_kernel": np.sum(
                count_data.y * np.log(predicted) + (count_data.n - count_data.y) * np.log(1 - predicted)
            ),
            "aic": 2 * parameter_count - 2 * loglik,
            "bic": np.log(count_data.n.sum()) * parameter_count - 2 * loglik,
            "g2": compute_objectives(predicted, count_data)["g2"],
            "df": 6 - parameter_count,
        }
        assert {name: statistics[name] for name in expected} == approx(expected, abs=1e-7)
    total_sum_of_squares = np.sum((proportions - proportions.mean()) ** 2)
    assert fit["baselines"]["null"]["sse"] == approx(total_sum_of_squares)
    assert fit["stats"]["r2"] == approx(
        1
        - compute_objectives(predict_retention(get_parameter_field(fit), count_data), count_data)["sse"]
        / total_sum_of_squares
    )


@pytest.mark.parametrize("objective", ["mle", "sse", "wsse"])
def test_counts_proportions_percentages_and_trial_rows_give_same_fit(count_data: pd.DataFrame, objective: str) -> None:
    trials = pd.DataFrame(
        [(x, trial < y) for x, y, n in count_data.to_numpy() for trial in range(n)], columns=["x", "y"]
    )
    expected = fit_single_unit(count_data, "retention", n="n", objective=objective)
    for frame, options in [
        (count_data.assign(y=count_data.y / count_data.n), {"n": "n"}),
        (count_data.assign(percent=100 * count_data.y / count_data.n), {"y": "percent", "n": "n"}),
        (trials.sample(frac=1, random_state=0), {}),
    ]:
        fit = fit_single_unit(frame, "retention", objective=objective, **options)
        assert get_parameter_field(fit) + get_parameter_field(fit, "se") == approx(
            get_parameter_field(expected) + get_parameter_field(expected, "se"), rel=1e-6
        )
        for name in ("sse", "wsse", "g2", "df", "p", "r2", "loglik_kernel"):
            assert fit["stats"][name] == approx(expected["stats"][name])
        assert fit["stats"]["rows"] == len(frame)


def test_normal_noise_matches_ordinary_regression(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data, LINEAR_FORMULA)
    regression = stats.linregress(linear_data.x, linear_data.y)
    assert get_parameter_field(fit) == approx([regression.intercept, regression.slope])
    assert get_parameter_field(fit, "se") == approx([regression.intercept_stderr, regression.stderr])
    slope = fit["parameters"]["b"]
    assert (slope["lower"], slope["upper"]) == approx(stats.t.interval(0.95, 7, regression.slope, regression.stderr))
    residuals = linear_data.y - regression.intercept - regression.slope * linear_data.x
    loglik = stats.norm.logpdf(residuals, scale=np.std(residuals)).sum()
    expected = {"r2": regression.rvalue**2, "loglik": loglik, "aic": 6 - 2 * loglik, "bic": 3 * np.log(9) - 2 * loglik}
    assert {name: fit["stats"][name] for name in expected} == approx(expected)
    assert fit["stats"]["p"] is None


def test_known_errors_match_generalized_least_squares(linear_data: pd.DataFrame) -> None:
    linear_data = linear_data.sample(frac=1, random_state=0).assign(spread=np.linspace(0.2, 0.6, 9))
    design = np.c_[np.ones(9), linear_data.x]
    lags = np.abs(np.arange(9) - np.arange(9)[:, None])
    correlated = np.outer(linear_data.spread, linear_data.spread) * 0.5**lags
    for options, covariance in [
        ({"sd": "spread"}, np.diag(linear_data.spread**2)),
        ({"covariance": correlated}, correlated),
    ]:
        estimate_covariance = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))
        estimates = estimate_covariance @ design.T @ np.linalg.solve(covariance, linear_data.y)
        fit = fit_single_unit(linear_data, LINEAR_FORMULA, **options)
        assert_allclose(
            [get_parameter_field(fit), get_parameter_field(fit, "se")],
            [estimates, np.sqrt(np.diag(estimate_covariance))],
            rtol=1e-7,
        )
        assert fit["stats"]["loglik"] == approx(
            stats.multivariate_normal.logpdf(linear_data.y, design @ estimates, covariance)
        )


def test_where_option_filters_rows(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data, LINEAR_FORMULA, where='x > 1 and group == "young"')
    assert get_parameter_field(fit) == approx(np.polyfit(linear_data.x[1:5], linear_data.y[1:5], 1)[::-1])
    assert fit["stats"]["rows"] == 4


def test_rows_with_missing_values_are_dropped_and_reported(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data.assign(y=linear_data.y.where(linear_data.x > 2), unused=np.nan), LINEAR_FORMULA)
    assert get_parameter_field(fit) == approx(np.polyfit(linear_data.x[2:], linear_data.y[2:], 1)[::-1])
    assert fit["stats"]["rows"] == 7
    assert "rows-dropped" in get_finding_codes(fit)


def test_fixed_parameter_has_no_se_and_adds_degree_of_freedom(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data, LINEAR_FORMULA, fix={"a": 1})
    assert get_parameter_field(fit) == approx(
        [1, linear_data.x @ (linear_data.y - 1) / (linear_data.x @ linear_data.x)]
    )
    assert (fit["parameters"]["a"]["se"], fit["stats"]["df"]) == (None, 8)


def test_estimate_at_bound_is_flagged_and_has_no_se(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data, LINEAR_FORMULA, bounds={"b": [None, 0.5]})
    assert get_parameter_field(fit) == approx([np.mean(linear_data.y - 0.5 * linear_data.x), 0.5])
    assert fit["parameters"]["b"]["se"] is None
    assert "at-bound" in get_finding_codes(fit)


def test_free_option_estimates_parameter_fixed_by_default(sample_directory) -> None:
    frame = pd.read_csv(sample_directory / "simulated_serial_recall.csv").set_axis(["x", "y", "n"], axis=1)
    default_fit, freed_fit = (
        fit_single_unit(frame, "simple-serial", n="n", free=names) for names in ([], ["recall_time"])
    )
    assert (
        default_fit["parameters"]["recall_time"]["estimate"],
        default_fit["stats"]["df"],
        freed_fit["stats"]["df"],
    ) == (1, 7, 6)
    entry = freed_fit["parameters"]["recall_time"]
    assert entry["lower"] < 0.25 < entry["upper"] < 1  # the value that the sample was simulated with


@pytest.mark.parametrize(
    ("second_label", "first_label"), [("old", "young"), (2, 10), (0.5, 2.0), ("007", "1"), (False, True), ("1", "inf")]
)
def test_by_option_fits_each_group_and_preserves_label_type(
    linear_data: pd.DataFrame, second_label: Any, first_label: Any
) -> None:
    fits = cogfit.fit(
        linear_data.assign(group=[first_label] * 5 + [second_label] * 4), LINEAR_FORMULA, by="group"
    ).to_dict()["fits"]
    assert [repr(fit["unit"]["group"]) for fit in fits] == [repr(second_label), repr(first_label)]
    for fit, rows in zip(fits, (linear_data[5:], linear_data[:5]), strict=True):
        regression = stats.linregress(rows.x, rows.y)
        assert get_parameter_field(fit) + get_parameter_field(fit, "se") == approx(
            [regression.intercept, regression.slope, regression.intercept_stderr, regression.stderr]
        )


def test_labels_are_unicode_normalized(linear_data: pd.DataFrame) -> None:
    frame = linear_data.assign(
        group=["caf\u00e9", "cafe\u0301", "CAF\u00c9", "ｃａｆé", "Caf\u00e9", "A", "A", "a", "a"]
    )
    fits = cogfit.fit(frame, "y ~ a", by="group").to_dict()["fits"]
    assert {fit["unit"]["group"]: fit["stats"]["rows"] for fit in fits} == {"café": 5, "A": 2, "a": 2}
    assert fit_single_unit(frame, "y ~ a", where='group == "cafe\u0301"')["stats"]["rows"] == 5


def test_formula_accepts_response_expression_and_label_comparison(linear_data: pd.DataFrame) -> None:
    fit = fit_single_unit(linear_data, 'log(y) ~ a + b*(group == "old")')
    young, old = np.log(linear_data.y[:5]).mean(), np.log(linear_data.y[5:]).mean()
    assert get_parameter_field(fit) == approx([young, old - young])
