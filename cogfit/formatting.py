"""Format numbers and lists for display, with a precision that matches the uncertainty."""

import math
from collections.abc import Sequence

_NEGLIGIBLE_RELATIVE_SE = 1e-9
_MAX_FIXED_NOTATION = 1e9


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, or a dash for None or NaN.

    A magnitude between 10**digits and 10⁹ is written as an integer, without an exponent.
    """
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    # Adding 0.0 converts negative zero to zero.
    text = f"{value:.0f}" if 10**digits <= abs(value) < _MAX_FIXED_NOTATION else f"{value + 0.0:.{digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def format_to_se_precision(value: float | None, se: float | None, digits: int = 2) -> str:
    """Format `value`, rounded to the decimal place at which its standard error `se` has `digits` significant digits.

    The value has 6 significant digits if `se` is negligible, and 4 if `se` is unavailable.
    """
    if se is not None and se < _NEGLIGIBLE_RELATIVE_SE * abs(value or 0):
        return format_number(value, 6)
    if value is None or se is None or not (math.isfinite(value) and 0 < se < math.inf):
        return format_number(value)
    decimals = digits - 1 - math.floor(math.log10(float(f"{se:.{digits}g}")))
    magnitude = max(abs(value), se)
    if 1e-4 <= magnitude < 1e7:
        return f"{round(value, decimals) + 0.0:.{max(decimals, 0)}f}".replace("-", "−")
    exponent = math.floor(math.log10(magnitude))
    return f"{value / 10.0**exponent:.{max(decimals + exponent, 0)}f}e{exponent}".replace("-", "−")


def format_interval(lower: float, upper: float, se: float) -> str:
    """Format "`lower` to `upper`" at the precision of `se`. A NaN bound is a dash, and an infinite bound is ∞."""
    if math.isnan(lower) and math.isnan(upper):
        return "–"
    scale = se if se > 0 else (upper - lower) / 4

    def format_bound(bound: float) -> str:
        """Format `bound`, with two significant digits if it is much closer to zero than `scale`."""
        return format_number(bound, 2) if abs(bound) < scale / 10 < math.inf else format_to_se_precision(bound, scale)

    return f"{format_bound(lower)} to {format_bound(upper)}"


def format_fixed(value: float | None, decimals: int = 2) -> str:
    """Format `value` with `decimals` decimal places, for quantities compared by difference, such as log-likelihoods."""
    if value is None or not abs(value) < _MAX_FIXED_NOTATION:
        return format_number(value)
    return f"{round(value, decimals) + 0.0:.{decimals}f}".replace("-", "−")


def format_p_value(value: float) -> str:
    """Format the p-value `value` in APA style, such as "p = .032" or "p < .001"."""
    if value < 0.001:
        return "p < .001"
    if value > 0.999:
        return "p > .999"
    return f"p = {value:.3f}".replace("0.", ".")


def format_list(names: Sequence[str]) -> str:
    """Join `names` as "a, b and c"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun` in the singular or the regular plural, as in "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def join_conditions(conditions: Sequence[str]) -> str:
    """Return the filter expression that requires all of `conditions`, or "" if there are none."""
    if len(conditions) == 1:
        return conditions[0]
    return " and ".join(f"({condition})" for condition in conditions)
