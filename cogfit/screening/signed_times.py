"""Response times whose sign records the response, as negative times do for a diffusion model's lower boundary."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.selection import INPUT_ROLE_PREFIX
from ..errors import AmbiguousDataError
from ..numerics.arrays import FloatArray
from .columns import (
    build_filter_remedy,
    format_exclusion_label,
    get_role_column,
    is_declared_time,
    is_separated_by_input,
)
from .context import ScreeningContext
from .distributions import build_histogram, subsample_rows

_MIN_ROWS = 20
# Nearly all response times exceed this fraction of their median, whereas differences and residuals cluster at zero.
_MIN_TIME_TO_MEDIAN_RATIO = 0.3
_MAX_FAST_FRACTION = 0.03
_MAX_MEDIAN_RATIO = 3


def check_signed_times(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about negative response times that mirror the positive ones."""
    model, values = context.model, context.selection.values["y"]
    if len(values) < _MIN_ROWS or values.min() >= 0:
        return
    column = get_role_column(context, "y")
    if not is_declared_time(context, column.name) or not has_signed_times(values):
        return
    if not model.density and is_separated_by_input(context, values < 0):
        return
    negative_mask = values < 0
    negative_count = int(np.count_nonzero(negative_mask))
    absolute: dict[str, Any] = {"y": f"abs({column.expression})"}
    remedies = [("Fit the absolute times", absolute)]
    outcome = model.density.outcome if model.density else ""
    outcomes = context.selection.values.get(INPUT_ROLE_PREFIX + outcome)
    is_settled = outcomes is not None and len(np.unique(outcomes[negative_mask])) == 1
    if outcomes is not None:
        is_settled = is_settled and not np.any(outcomes[~negative_mask] == outcomes[negative_mask][0])
        if not is_settled:
            changes = absolute | {"columns": {outcome: f"{column.expression} > 0"}}
            remedies.append(("Take the response from the sign", changes))
    if not is_settled:
        label = format_exclusion_label(negative_count)
        remedies.append(build_filter_remedy(context, label, f"{column.expression} > 0"))
    yield AmbiguousDataError(
        f"{column.name} is negative in {negative_count:,} rows, which mirror the positive times. "
        "Does the sign record which response was made?",
        f"signed-times:{column.name}",
        remedies,
        build_histogram(column.name, values, (-np.inf, 0)),
        accept_label="" if model.response.is_valid else "Use them as they are",
        is_settled=is_settled,
    )


def has_signed_times(values: FloatArray) -> bool:
    """Return whether `values` have both signs, with similar magnitudes and a gap around zero."""
    sample = subsample_rows(values)
    negative, positive = -sample[sample < 0], sample[sample > 0]
    levels, counts = np.unique(negative, return_counts=True)
    if len(levels) < 2 or not positive.size or counts.max() > max(len(negative) / 2, 1):
        return False
    median = np.median(np.abs(sample))
    fast_fraction = np.mean(np.abs(sample) < _MIN_TIME_TO_MEDIAN_RATIO * median)
    median_ratio = np.median(negative) / np.median(positive)
    return bool(fast_fraction <= _MAX_FAST_FRACTION and 1 / _MAX_MEDIAN_RATIO < median_ratio < _MAX_MEDIAN_RATIO)
