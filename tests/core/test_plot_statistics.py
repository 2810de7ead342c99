"""The statistics behind the figures, against closed forms and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cogfit.data.io.reading import read_table
from cogfit.diagnostics.curve import build_curve
from cogfit.diagnostics.plot_statistics import (
    average_excluded_rows,
    compute_correlogram,
    compute_normal_quantiles,
    compute_response_quantiles,
)
from cogfit.diagnostics.roc import build_roc_analysis, compute_z_rates
from cogfit.inference.fit import analyze_solution
from cogfit.inference.wald_regions import (
    compute_confidence_rise,
    compute_normal_ellipse,
    compute_normal_margin,
    compute_quadratic_loss,
    compute_wald_ellipses,
    compute_wald_profile,
)
from cogfit.models import MODELS
from cogfit.problem.builder import prepare_problem
from cogfit.search.solver import solve_problem
from cogfit.simulation.examples import simulate_example
from cogfit.spec import Spec

LINE_DATA = pd.DataFrame({"x": [0.0, 1, 2, 3, 4, 5], "y": [1.2, 2.9, 5.4, 6.8, 9.3, 10.6], "error": 0.5})


def fit_frame(frame, model, **options):
    spec = Spec.from_options(model, options)
    prepared = prepare_problem(read_table(frame, spec), spec)
    return analyze_solution(prepared, solve_problem(prepared))


def fit_example(name):
    frame = simulate_example(MODELS[name])
    return frame, fit_frame(frame, name, **MODELS[name].documentation.example.options)


def compute_squared_distances(offsets, covariance):
    return np.sum(offsets * np.linalg.solve(covariance, offsets.T).T, axis=1)


def test_wald_ellipse_of_a_line_is_the_f_region():
    predictors = np.column_stack([np.ones(6), LINE_DATA.x])
    estimates, (sse,), *_ = np.linalg.lstsq(predictors, LINE_DATA.y)
    (ellipse,) = compute_wald_ellipses(fit_frame(LINE_DATA, "a + b*x"), [0, 1], 0.68, 33)
    distances = compute_squared_distances(ellipse - estimates, sse / 4 * np.linalg.inv(predictors.T @ predictors))
    assert distances == pytest.approx(2 * stats.f.ppf(0.68, 2, 4), rel=1e-6)


def test_normal_ellipse_is_at_the_chi_square_quantile():
    mean, root = np.array([1.0, -2.0]), np.array([[2.0, 0, 0.5], [-1, 0.7, 0]])
    distances = compute_squared_distances(compute_normal_ellipse(mean, root, 0.95, 25) - mean, root @ root.T)
    assert distances == pytest.approx(stats.chi2.ppf(0.95, 2))


@pytest.mark.parametrize("parameter_count", [1, 2])
def test_confidence_rise_with_known_sd_is_the_chi_square_quantile(parameter_count):
    fit = fit_frame(LINE_DATA, "a + b*x", sd="error")
    assert compute_confidence_rise(fit, 0.95, parameter_count) == pytest.approx(stats.chi2.ppf(0.95, parameter_count))


def test_quadratic_loss_is_exact_for_a_linear_model():
    slopes = np.array([1.0, 2.0, 3.5])
    expected = [np.sum((LINE_DATA.y - slope * LINE_DATA.x) ** 2) for slope in slopes]
    assert compute_quadratic_loss(fit_frame(LINE_DATA, "b*x", objective="sse"), slopes) == pytest.approx(expected)


def test_wald_profile_is_the_squared_z_score():
    values, se = np.array([0.0, 1.0, 2.5]), 0.4
    profile = compute_wald_profile(values, 1.0, compute_normal_margin(se), stats.chi2.ppf(0.95, 1))
    assert profile == pytest.approx(((values - 1) / se) ** 2, rel=1e-4)


@pytest.mark.parametrize("count", [7, 5000])
def test_normal_quantiles_follow_the_order_statistics(count):
    quantiles = compute_normal_quantiles(np.random.default_rng(0).permutation(count) + 1.0)
    ranks = quantiles.observed
    assert (ranks[0], ranks[-1]) == (1, count)
    assert len(ranks) <= 302
    for level, actual in ((0.025, quantiles.lower), (0.5, quantiles.expected), (0.975, quantiles.upper)):
        assert actual == pytest.approx(stats.norm.ppf(stats.beta.ppf(level, ranks, count + 1 - ranks)), abs=1e-9)


def test_correlogram_of_an_alternating_series():
    correlogram = compute_correlogram(np.tile([1.0, -1.0], 8))
    assert correlogram.lags == list(range(1, 9))
    assert correlogram.correlations == pytest.approx([(-1) ** lag * (16 - lag) / 16 for lag in range(1, 9)])
    assert correlogram.critical_value == pytest.approx(stats.norm.ppf(0.975) / 4, rel=1e-4)


def test_response_quantiles_match_the_exponentially_modified_normal():
    _, fit = fit_example("ex-gaussian")
    curve, levels = build_curve(fit.prepared), [0.1, 0.3, 0.5, 0.7, 0.9]
    estimates = dict(zip(fit.problem.names, fit.point[0], strict=True))
    distribution = stats.exponnorm(estimates["tau"] / estimates["sigma"], estimates["mu"], estimates["sigma"])
    observed, fitted = compute_response_quantiles(fit, curve, curve.series[0])
    assert observed == pytest.approx(np.quantile(fit.prepared.dataset.response, levels))
    assert fitted == pytest.approx(distribution.ppf(levels), rel=1e-3)


def test_excluded_rows_are_averaged_at_each_x():
    frame = pd.concat([LINE_DATA, pd.DataFrame({"x": [2.0, 4, 2], "y": [10.0, 7, 20]})], ignore_index=True)
    prepared = fit_frame(frame[["x", "y"]], "a + b*x", exclude=[7, 8, 9]).prepared
    x, means, rows = average_excluded_rows(prepared, build_curve(prepared), np.array([6, 7, 8]))
    assert (list(x), list(means), list(map(list, rows))) == ([2, 4], [15, 7], [[6, 8], [7]])


def test_roc_has_cumulative_rates_and_a_linear_z_transform():
    frame, fit = fit_example("signal-detection")
    analysis, estimates = build_roc_analysis(fit.prepared), dict(zip(fit.problem.names, fit.point[0], strict=True))
    counts = frame["count"].to_numpy().reshape(2, 6)
    expected = 1 - counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
    assert analysis.observed_rates[:, 0] == pytest.approx(expected)
    assert compute_z_rates(expected) == pytest.approx(stats.norm.ppf(expected))
    curves, operating_points = analysis.predict_rates(fit.point)
    for rates in (curves[0, :, 0, 20:60], operating_points[0, :, 0]):
        z_false_alarms, z_hits = stats.norm.ppf(rates)
        assert z_hits == pytest.approx((z_false_alarms + estimates["mu"]) / estimates["sigma"])
