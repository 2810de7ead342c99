"""Validate frequency weights: the number of identical observations that each row stands for."""

import numpy as np

from ..errors import InputError
from ..limits import get_limit
from ..numerics.arrays import BoolArray, FloatArray
from .responses import RowLocator, reject_rows
from .table import Table

# The key of the `weights` option among the response's sources.
WEIGHTS_ROLE = "weights"

_INTEGER_TOLERANCE = 1e-9
_MAX_FREQUENCY = 1e12  # keeps the totals of thousands of rows exact in double precision


def read_frequencies(table: Table, values: FloatArray, name: str, keep_mask: BoolArray) -> FloatArray:
    """Return `values`, the weights `name` of the rows of `table`, as integer-valued floats. NaN is preserved.

    Raises:
        InputError: A weight in a row of `keep_mask` is negative, fractional or above `_MAX_FREQUENCY`.
    """
    frequencies = np.round(values)
    locator, checked_mask = RowLocator(table, np.arange(len(table))), keep_mask & np.isfinite(values)
    violations = {
        "cannot be negative": values < 0,
        "must be a whole number of observations. For precision weights, give sd instead": (
            np.abs(values - frequencies) > _INTEGER_TOLERANCE
        ),
        f"cannot exceed {_MAX_FREQUENCY:,.0f}": values > _MAX_FREQUENCY,
    }
    for requirement, invalid_mask in violations.items():
        reject_rows(
            checked_mask & invalid_mask,
            locator,
            lambda row: f"{name} is {values[row]:.15g}, but a frequency {requirement}.",  # noqa: B023
            "weights",
        )
    return frequencies


def validate_repeated_row_count(row_count: float) -> None:
    """Raise `InputError` if `row_count`, the total of the frequencies, exceeds the limit on a table's rows."""
    max_rows = get_limit("rows")
    if row_count > max_rows:
        raise InputError(
            f"The frequencies add up to {row_count:,.0f} observations. This analysis needs a row for each, "
            f"and the limit is {max_rows:,} rows.",
            "weights",
        )
