"""Summaries of optima, on arrays whose answers are evident."""

import numpy as np

from cogfit.diagnostics.optimum_summaries import (
    compute_median_estimates,
    count_successful_starts,
    has_better_fit_in_interval,
)


def test_median_estimates_ignore_excluded_units():
    points, included_mask = np.array([[1.0, 5], [3, 6], [90, 7]]), np.array([[1, 0], [1, 0], [0, 0]], bool)
    assert compute_median_estimates(points, included_mask) == [2, None]


def test_successful_starts_are_those_in_basin_zero():
    assert count_successful_starts(np.array([[0, 1], [0, 7]])) == 2


def test_better_fit_must_be_inside_the_interval_and_beyond_the_margin():
    values, loss_increases = np.arange(4.0), np.array([2, 0, -0.01, -1])
    assert has_better_fit_in_interval(values, loss_increases, np.array([0, 3]), 0.1)
    assert not has_better_fit_in_interval(values, loss_increases, np.array([0, 2]), 0.1)
