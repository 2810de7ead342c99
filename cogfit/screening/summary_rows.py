"""An unlabeled row of means or totals at the end of a file."""

import math
from collections.abc import Iterator

import numpy as np

from ..data.table import Table
from ..errors import AmbiguousDataError, Evidence
from ..numerics.arrays import FloatArray
from .columns import format_exclusion_label, list_role_columns
from .context import ScreeningContext

_MIN_DATA_ROWS = 4
_MAX_SUMMARY_ROWS = 3
_MAX_FILE_ROWS = 100_000  # larger files are not finished by hand, and one row cannot move their mean
_MAX_INSPECTED_COLUMNS = 30
_MAX_DECIMALS = 9
_MAX_COINCIDENCE_PROBABILITY = 2e-4
_MAX_BAR_COUNT = 12


def check_summary_rows(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about the last rows of each file, if one of them equals the mean or the total of the rows above it."""
    table, selected_rows = context.table, context.selection.rows
    melted_count = max(len(table.melted_columns), 1)
    last_file_size = len(table.origins[-1].row_numbers)
    if not _MIN_DATA_ROWS < last_file_size <= _MAX_FILE_ROWS:
        return
    columns = list_role_columns(context, "y")
    if not columns:
        return
    name = columns[0].name
    responses = table.get_column(name).numbers[::melted_count]
    if not _find_candidates(responses[-last_file_size:]):
        return
    summary_rows: list[int] = []
    stop, statistic = 0, ""
    for origin in table.origins:
        start, stop = stop, stop + len(origin.row_numbers)
        for index, kind in _find_candidates(responses[start:stop]):
            if _compute_coincidence(table, start, start + index, kind) < _MAX_COINCIDENCE_PROBABILITY:
                summary_rows += range((start + index) * melted_count, stop * melted_count)
                statistic = statistic or kind
                break
    rows = np.intersect1d(summary_rows, selected_rows).astype(np.intp)
    if not rows.size:
        return
    heights = np.nan_to_num(responses[: rows[0] // melted_count + 1][-_MAX_BAR_COUNT:]).tolist()
    yield AmbiguousDataError(
        f"{table.format_row_location(rows[0])}: {name} is {table.get_column(name).numbers[rows[0]]:g}, and the row "
        f"holds the {statistic}s of the rows above it. Is it a summary?",
        f"summary-row:{name}",
        [(format_exclusion_label(len(rows)), {"exclude": (rows + 1).tolist()})],
        Evidence("the last rows", (*[""] * (len(heights) - 1), "last"), tuple(heights), (len(heights) - 1,), name),
        accept_label="It is an observation",
        is_settled=True,
    )


def _find_candidates(values: FloatArray) -> list[tuple[int, str]]:
    """Return the index, and "mean" or "total", of each of the last `values` that summarizes those before it."""
    first_index = max(len(values) - _MAX_SUMMARY_ROWS, _MIN_DATA_ROWS)
    total, count = float(values[:first_index].sum()), first_index
    if math.isnan(total):
        total, count = float(np.nansum(values[:first_index])), int(np.count_nonzero(~np.isnan(values[:first_index])))
    candidates = []
    for index, value in enumerate(values[first_index:].tolist(), first_index):
        if math.isnan(value):
            continue
        for kind, expected in (("mean", total / max(count, 1)), ("total", total)):
            error = abs(value - expected)
            # A binary response always equals its rounded mean.
            if error <= 0.5 and value not in (0, 1) and error <= _get_rounding_error(value):
                candidates.append((index, kind))
        total, count = total + value, count + 1
    return candidates


def _get_rounding_error(value: float) -> float:
    """Return half a unit in the last decimal place of `value`."""
    decimals = next((count for count in range(_MAX_DECIMALS) if round(value, count) == value), _MAX_DECIMALS)
    return 0.5001 * 10.0**-decimals


def _compute_coincidence(table: Table, start: int, index: int, kind: str) -> float:
    """Return the probability that an observation at `index` agrees so well with the `kind` of the rows from `start`.

    The indices count the rows before reshaping. It is 1 if a column shows that the row is an observation.
    """
    melted_count = max(len(table.melted_columns), 1)
    probability = 1.0
    for name in table.column_names[:_MAX_INSPECTED_COLUMNS]:
        if table.raw_columns[name].is_generated:
            continue
        column = table.get_column(name)
        for offset in range(melted_count if name == "value" else 1):
            rows = slice(start * melted_count + offset, index * melted_count + offset + 1, melted_count)
            missing_mask, numbers = column.missing_mask[rows], column.numbers[rows]
            if missing_mask[-1]:
                probability *= min(missing_mask.mean() * 2, 1.0)
            elif column.kind == "number" and not math.isnan(numbers[-1]):
                previous = numbers[:-1]
                probability *= _compute_match_probability(previous[~np.isnan(previous)], float(numbers[-1]), kind)
    return min(probability, 1.0)


def _compute_match_probability(previous: FloatArray, value: float, kind: str) -> float:
    """Return the chance that an observation matches the `kind` of `previous` as `value` does, or inf if it does not."""
    if not previous.size or (previous.min() == previous.max() == value):
        return 1.0
    tolerance, mean = _get_rounding_error(value), float(previous.mean())
    if kind == "total" and abs(value - previous.sum()) <= tolerance:
        if value > 2 * previous.max():
            return float(previous.max() / value) ** 3 / len(previous)
        return 0.5
    if abs(value - mean) > tolerance:
        return np.inf
    matching_fraction = float(np.mean(np.abs(previous - mean) <= tolerance))
    probability = max(matching_fraction, min(4 * tolerance / (float(np.ptp(previous)) or 1), 1.0))
    is_off_grid = value != round(value) and np.all(previous == np.round(previous))
    return float(probability / len(previous) if is_off_grid else probability)
