"""Recognize a header whose names are numbers, as in a wide table headed "Participant, 0, 1, 2, 7, 14"."""

import re
from collections.abc import Sequence

import numpy as np

from ...numerics.arrays import FloatArray
from ..values import is_number, parse_with_each_decimal_mark

_MIN_NUMERIC_NAMES = 3
_MIN_ROWS_FOR_COLUMN_RANGE = 6
_MIN_FRACTIONAL_FRACTION = 0.7  # of a column's values, for an integer above them to be atypical
_IDENTIFIER_NAME = re.compile(r"(participant|subj(ect)?|person|name|id|group|condition)s?([ _.]?(id|nr|no))?", re.I)


def is_numeric_header(first_row: Sequence[str], body_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `first_row` names the columns of `body_rows`, although it has numbers above their numbers.

    Its numbers must be strictly monotonic, and its label or its numbers must be unlike those of the other rows.
    """
    number_indices = [index for index, cell in enumerate(first_row) if is_number(cell)]
    body_rows = [row for row in body_rows if any(map(is_number, row))]
    if len(number_indices) < _MIN_NUMERIC_NAMES or not body_rows:
        return False
    levels = _parse_cells(first_row, number_indices)
    step_signs = np.sign(np.diff(levels))
    if abs(step_signs.sum()) < len(step_signs):
        return False
    has_label = number_indices[0] > 0
    label, body_labels = first_row[0], [row[0] for row in body_rows]
    is_label_distinct = has_label and all(body_labels) and label not in body_labels
    if is_label_distinct and _IDENTIFIER_NAME.fullmatch(label):
        return True

    body = np.array([_parse_cells(row, number_indices) for row in body_rows])  # shape (rows, columns)
    present_mask = ~np.isnan(body)
    if not present_mask.any(axis=0).all():
        return False
    fractional_fractions = (body % 1 > 0).sum(axis=0) / present_mask.sum(axis=0)
    if not (levels % 1).any() and (fractional_fractions >= _MIN_FRACTIONAL_FRACTION).all():
        return True
    # Without a label, the first row of a table of (delay, correct, trials) would pass the remaining tests.
    if not is_label_distinct:
        return False
    is_outside_column = (levels < np.nanmin(body, axis=0)) | (levels > np.nanmax(body, axis=0))
    if len(body) >= 2 and is_outside_column.mean() >= 0.5:
        body_patterns = set(map(_build_label_pattern, body_labels))
        if not label or (len(body_patterns) == 1 and _build_label_pattern(label) not in body_patterns):
            return True
    # The range of a column with few values is too uncertain, so the range of the entire table replaces it.
    axis = 0 if len(body) >= _MIN_ROWS_FOR_COLUMN_RANGE else None
    low, high = np.nanmin(body, axis=axis), np.nanmax(body, axis=axis)
    is_far_outside = (high > low) & ((levels < low - (high - low)) | (levels > high + (high - low)))
    return len(body) >= 3 and bool(is_far_outside.mean() >= 0.5)


def _parse_cells(row: Sequence[str], indices: Sequence[int]) -> FloatArray:
    """Return the numbers in `row` at `indices`, with NaN for other cells."""
    pairs = [parse_with_each_decimal_mark(row[index] if index < len(row) else "") for index in indices]
    return np.fmin(*np.array(pairs).T)


def _build_label_pattern(label: str) -> str:
    """Reduce each run of letters in `label` to "a" and each run of digits to "9", so that "P01" gives "a9"."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", label))
