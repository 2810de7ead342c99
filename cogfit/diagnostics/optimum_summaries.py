"""Summaries of optima across participants, across starts and along a profile."""

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray


def compute_median_estimates(points: FloatArray, included_mask: BoolArray) -> list[float | None]:
    """Return each parameter's median over its included units, or None. Both arrays are (units, parameters)."""
    return [
        float(np.median(values[mask])) if mask.any() else None
        for values, mask in zip(points.T, included_mask.T, strict=True)
    ]


def count_successful_starts(basin_indices: IndexArray) -> int:
    """Return the number of starts in the basin of the best optimum, whose index is 0."""
    return int(np.sum(basin_indices == 0))


def has_better_fit_in_interval(
    values: FloatArray, loss_increases: FloatArray, bounds: FloatArray, margin: float
) -> bool:
    """Return whether a profile falls more than `margin` below the optimum at any of `values` within `bounds`."""
    inside_mask = (values >= bounds[0]) & (values <= bounds[1])
    return bool(np.any(loss_increases[inside_mask] < -margin))
