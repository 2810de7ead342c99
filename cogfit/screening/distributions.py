"""Statistics of a sample's tails, and the charts that illustrate a question."""

import numpy as np
from scipy.special import ndtri

from ..errors import Evidence
from ..numerics.arrays import BoolArray, FloatArray, IndexArray

_BIN_COUNT = 16
_MAX_SAMPLE_SIZE = 20_000
_MAX_TAIL_SIZE = 20
_MAX_SPACING_COUNT = 100
# Excluding rows is material if it moves the mean by this many SEs, or the SD by this fraction.
_MATERIAL_MEAN_SHIFT = 0.5
_MATERIAL_SD_CHANGE = 0.03


def subsample_rows(values: FloatArray) -> FloatArray:
    """Return a bounded, evenly spaced sample of `values`. The stride is odd, so that alternating rows both occur."""
    return values[:: (len(values) // _MAX_SAMPLE_SIZE) | 1]


def compute_gap_probability(values: FloatArray, outlier: float, outlier_count: int) -> float:
    """Return the probability that an exponential upper tail leaves so wide a gap below its largest values.

    Args:
        values: The rest of the sample, all below `outlier`, with at least two distinct values.
        outlier: The value beyond the gap.
        outlier_count: The number of rows that hold it.
    """
    tail_size = min(max(len(values) // 4, 3), _MAX_TAIL_SIZE, len(values) - 1)
    tail = np.sort(np.partition(values, -tail_size - 1)[-tail_size - 1 :])
    resolution = float(np.diff(np.unique(subsample_rows(values))).min(initial=outlier - tail[-1]))
    scale = float(np.mean(tail[1:] - tail[0])) + resolution / 2
    gap = outlier - tail[-1] - resolution
    return float((1 + outlier_count * gap / (scale * tail_size)) ** -tail_size)


def compute_truncation_evidence(values: FloatArray, unobserved_count: float) -> float:
    """Return the log likelihood ratio for `unobserved_count` values above the maximum of `values`, against none.

    It compares the spacings of the largest order statistics, which are independent exponential variables whose
    means follow the quantile function (Rényi's representation). Each hypothesis takes the better of an exponential
    and a normal tail, with the scale profiled out.
    """
    spacing_count = min(len(values) // 3, _MAX_SPACING_COUNT)
    spacings = np.diff(np.sort(np.partition(values, -spacing_count - 1)[-spacing_count - 1 :]))[::-1]
    if not spacings.any():
        return 0.0

    def compute_log_likelihood(offset: float) -> float:
        """Return the profile log likelihood of the spacings, if `offset` larger values are unobserved."""
        survival = (np.arange(spacing_count + 1) + offset + 0.6) / (len(values) + offset + 0.2)
        means = -np.diff([-np.log(survival), -ndtri(survival)], axis=1)
        return float(np.max(-spacing_count * np.log(np.mean(spacings / means, axis=1)) - np.log(means).sum(axis=1)))

    return compute_log_likelihood(unobserved_count) - compute_log_likelihood(0)


def is_material(values: FloatArray, row_mask: BoolArray, unit_indices: IndexArray) -> bool:
    """Return whether excluding `row_mask` moves the mean or SD of `values`, in the unit that loses most rows."""
    unit_sizes = np.bincount(unit_indices)
    if len(unit_sizes) > 1:
        unit_mask = unit_indices == np.argmax(np.bincount(unit_indices, row_mask) / unit_sizes)
        values, row_mask = values[unit_mask], row_mask[unit_mask]
    remaining = values[~row_mask]
    if len(remaining) < 2:
        return True
    sd = remaining.std()
    moves_mean = abs(values.mean() - remaining.mean()) > _MATERIAL_MEAN_SHIFT * sd / np.sqrt(len(remaining))
    return bool(moves_mean or abs(values.std() - sd) > _MATERIAL_SD_CHANGE * sd)


def build_histogram(
    title: str,
    values: FloatArray,
    highlighted_range: tuple[float, float] | None = None,
    extra_bar: tuple[str, int] | None = None,
    is_extra_first: bool = False,
) -> Evidence:
    """Build a histogram of `values`, with one bar for each value if they are few.

    Args:
        title: The horizontal axis's title.
        values: Finite values, shape (rows,).
        highlighted_range: Bars whose centers lie in this closed interval are highlighted.
        extra_bar: The label and height of a highlighted bar that is not on the axis, such as a code.
        is_extra_first: Whether that bar precedes the others.
    """
    centers, counts = np.unique(values, return_counts=True)
    labels = [f"{center:.5g}" for center in centers[:_BIN_COUNT]]
    if len(centers) > _BIN_COUNT:
        counts, edges = np.histogram(values, _BIN_COUNT)
        centers = (edges[1:] + edges[:-1]) / 2
        labels = [f"{edges[0]:.5g}", *[""] * (_BIN_COUNT - 2), f"{edges[-1]:.5g}"]
    heights = counts.tolist()
    if extra_bar is None:
        lower, upper = highlighted_range or (np.inf, np.inf)
        highlighted = np.flatnonzero((centers >= lower) & (centers <= upper)).tolist()
        return Evidence(title, tuple(labels), tuple(heights), tuple(highlighted))
    label, height = extra_bar
    if is_extra_first:
        return Evidence(title, (label, "", *labels), (height, 0, *heights), (0,))
    return Evidence(title, (*labels, "", label), (*heights, 0, height), (len(heights) + 1,))
