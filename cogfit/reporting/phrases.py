"""Formatting of the counts, numbers, percentages and p values that several reports share."""

from ..formatting import format_number, format_p_value

MISSING_VALUE = "–"


def format_percentage(proportion: float | None, decimal_places: int = 0) -> str:
    """Format `proportion` as a percentage, or as a dash if it is None."""
    return MISSING_VALUE if proportion is None else f"{proportion:.{decimal_places}%}"


def format_p_cell(p: float | None) -> str:
    """Format `p` for a column that is already headed "p", as in ".032" or "< .001"."""
    if p is None:
        return MISSING_VALUE
    return format_p_value(p).removeprefix("p ").removeprefix("= ")


def format_input_number(value: float) -> str:
    """Format a number that the user supplied, such as a bound, with up to 10 significant digits."""
    return format_number(value, 10)
