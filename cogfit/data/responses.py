"""Validate count responses, and distinguish counts from proportions and percentages."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from .column_expressions import build_exclusion_remedies
from .table import Table

_PERCENT_NAME = re.compile(r"percent|prozent|pourcent|%|(?<![a-z])(pct|perc)(?![a-z])", re.IGNORECASE)
_INTEGER_TOLERANCE = 1e-9
# A percentage rounded to one decimal place differs from the exact proportion by at most 1/2000.
_PERCENT_ROUNDING_DIVISOR = 1999


@dataclass(frozen=True)
class RowLocator:
    """Maps the elements of a value array to table rows, for error messages."""

    table: Table
    rows: IndexArray
    """The index in `table` of each element."""


def reject_rows(
    invalid_mask: BoolArray,
    row_locator: RowLocator,
    describe_row: Callable[[int], str],
    option: str,
    offer_exclusion: bool = True,
) -> None:
    """Raise InputError for the first row that `invalid_mask` selects, if there is one.

    Args:
        invalid_mask: True for the rejected rows, shape (rows,).
        row_locator: Maps indices of `invalid_mask` to table rows.
        describe_row: Returns the reason for rejecting the row at an index of `invalid_mask`.
        option: The option that the error is attributed to.
        offer_exclusion: Whether to offer to exclude the rows. Pass False for rows that are only ambiguous.
    """
    indices = np.flatnonzero(invalid_mask)
    if not indices.size:
        return
    location = row_locator.table.format_row_location(row_locator.rows[indices[0]])
    count_note = f" ({len(indices):,} rows are like that.)" if len(indices) > 1 else ""
    remedies = build_exclusion_remedies(row_locator.rows[indices], len(invalid_mask)) if offer_exclusion else []
    raise InputError(
        f"{location}: {describe_row(indices[0])}{count_note}", option, remedies, int(row_locator.rows[indices[0]])
    )


def compute_success_counts(
    response: FloatArray, trials: FloatArray, name: str, trials_name: str, row_locator: RowLocator
) -> FloatArray:
    """Convert a response of counts, proportions or percentages to binomial success counts, shape (rows,).

    The counts are not rounded, because published proportions are themselves rounded.

    Args:
        response: The response values, shape (rows,).
        trials: The number of trials, shape (rows,).
        name: The response expression. A name such as "percent" marks percentages, unless the expression rescales it.
        trials_name: The expression for the number of trials.
        row_locator: Identifies the rows in error messages.

    Raises:
        InputError: A value is out of range, or the scale of the response is ambiguous.
    """
    reject_rows(
        (trials < 1) | (np.abs(trials - np.round(trials)) > _INTEGER_TOLERANCE),
        row_locator,
        lambda row: f"the number of trials ({trials_name}) is {trials[row]:g}, but it must be a positive whole number.",
        "n",
    )
    reject_rows(
        response < 0, row_locator, lambda row: f"{name} is {response[row]:g}, but a count cannot be negative.", "y"
    )
    integer_mask = np.abs(response - np.round(response)) < _INTEGER_TOLERANCE
    if is_named_as_percentage(name) and 1 < response.max() <= 100 and not _is_rescaled(name):
        return response / 100 * trials
    if response.max() <= 1:
        may_be_counts = integer_mask.all() and response.any() and trials.max() > 1
        if not may_be_counts:
            return response * trials
        reject_rows(
            (response == 1) & (trials > 1),
            row_locator,
            lambda row: (
                f"{name} holds only 0 and 1, so its 1 could be one success or all {trials[row]:g}. For one row a "
                f'trial, leave the number of trials empty. Otherwise write the response as "{name} / trials" for '
                f'counts, or "{name} * trials" for proportions.'
            ),
            "y",
            offer_exclusion=False,
        )
    _validate_success_counts(response, trials, integer_mask, name, row_locator)
    return np.minimum(response, trials)


def validate_event_counts(response: FloatArray, exposure: FloatArray, name: str, row_locator: RowLocator) -> FloatArray:
    """Return `response`, named `name`, after validating it as Poisson counts. Arrays have shape (rows,).

    Raises:
        InputError: An `exposure` is negative, or a response is not a non-negative integer.
    """
    reject_rows(exposure < 0, row_locator, lambda row: f"n is {exposure[row]:g}, but it cannot be negative.", "n")
    reject_rows(
        (response < 0) | (np.abs(response - np.round(response)) > _INTEGER_TOLERANCE),
        row_locator,
        lambda row: f"{name} is {response[row]:g}, but Poisson noise needs counts: 0, 1, 2…",
        "y",
    )
    return response


def is_named_as_percentage(name: str) -> bool:
    """Return whether the response's `name` states that it holds percentages."""
    return bool(_PERCENT_NAME.search(name))


def _is_rescaled(expression: str) -> bool:
    """Return whether the response `expression` multiplies or divides, which makes its scale explicit."""
    return "*" in expression or "/" in expression


def _validate_success_counts(
    response: FloatArray, trials: FloatArray, integer_mask: BoolArray, name: str, row_locator: RowLocator
) -> None:
    """Raise InputError if `response` exceeds `trials`, or resembles proportions or percentages more than counts."""
    if np.mean(~integer_mask & (response < 1)) > 0.5:
        reject_rows(
            response > 1, row_locator, lambda row: f"{name} is {response[row]:g}, among proportions of at most 1.", "y"
        )
    may_be_percentages = response.max() <= 100
    percent_advice = f'If these are percentages, write the response as "{name} / 100".' if may_be_percentages else ""

    def describe_excess(row: int) -> str:
        """Return the message for a `row` whose count exceeds its number of trials."""
        noun = "trial" if trials[row] == 1 else "trials"
        return (
            f"{name} is {response[row]:g}, more than its {trials[row]:g} {noun}. "
            f"Check that row and the number of trials. {percent_advice}"
        ).strip()

    reject_rows(response > trials + _INTEGER_TOLERANCE, row_locator, describe_excess, "y")
    implied_counts = response * trials / 100
    rounding_errors = np.abs(implied_counts - np.round(implied_counts))
    fits_percentages = trials.min() > 100 or np.all(rounding_errors <= trials / _PERCENT_ROUNDING_DIVISOR)
    if may_be_percentages and fits_percentages and np.any(trials != 100) and not _is_rescaled(name):
        reject_rows(
            ~integer_mask,
            row_locator,
            lambda row: (
                f"{name} is {response[row]:g}, which is neither a whole count nor a proportion. {percent_advice} "
                f'If they are counts, write "{name} / trials".'
            ),
            "y",
            offer_exclusion=False,
        )
