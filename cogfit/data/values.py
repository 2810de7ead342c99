"""Interpret the text of one cell as a number, a Boolean word or a missing value."""

import math
import re
from collections.abc import Iterable

BOOLEAN_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "correct": 1.0, "incorrect": 0.0}
MISSING_CODES = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "#null!", "undefined"}
# The additional codes apply only in numeric columns. In a text column, "none" may be the name of a condition.
NUMERIC_MISSING_CODES = MISSING_CODES | {"none", "missing", ".", "-", "--", "–", "—", "?", "[]"}
MIN_UNGROUPED_VALUE = 100  # a smaller integer beside 1.234 is no evidence that the point separates thousands

# Dashes become a minus sign, digit-group separators become a space, and currency symbols are deleted.
_TO_ASCII = str.maketrans(dict.fromkeys("−–‐‑", "-") | dict.fromkeys("\xa0\u2009\u202f'’", " ") | dict.fromkeys("$€£¥"))
_TO_ASCII |= str.maketrans("０１２３４５６７８９．，＋－％", "0123456789.,+-%")  # full-width forms
# Groups: sign, integer part, fraction, exponent, percent sign.
_NUMBER_TEMPLATE = (
    r"([+-]?)(?={decimal}?\d)(\d*|[1-9]\d{{0,2}}(?:[ {group}]\d{{3}})+)(?:{decimal}(\d*))?([eE][+-]?\d{{1,4}})? ?(%?)"
)
_DECIMAL_POINT_NUMBER = re.compile(_NUMBER_TEMPLATE.format(decimal=r"\.", group=","))
_DECIMAL_COMMA_NUMBER = re.compile(_NUMBER_TEMPLATE.format(decimal=",", group="."))
_POSSIBLY_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_ITEM_LIST = re.compile(r"""\[\s*(?:"([^"]*)"|'([^']*)'|([+-]?[\d.]+(?:[eE][+-]?\d+)?))\s*\]""")
_OPTION_PAIR = re.compile(r"([1-9]\d?),([1-9]\d?)")


def parse_with_each_decimal_mark(text: str) -> tuple[float, float]:
    """Return the value of `text` with a decimal point, and with a decimal comma. An invalid format gives NaN."""
    normalized = unwrap_one_item_list(text).translate(_TO_ASCII).strip()
    return (
        _convert_match(_DECIMAL_POINT_NUMBER.fullmatch(normalized)),
        _convert_match(_DECIMAL_COMMA_NUMBER.fullmatch(normalized)),
    )


def unwrap_one_item_list(text: str) -> str:
    """Return the item of a list such as "[0.52]" or "['left']", as PsychoPy writes them, and other `text` unchanged."""
    match = _ONE_ITEM_LIST.fullmatch(text) if text[:1] == "[" else None
    return "".join(match.groups("")) if match else text


def is_possibly_grouped(text: str) -> bool:
    """Return whether the one point or comma in the number `text` could be a thousands separator."""
    return bool(_POSSIBLY_GROUPED_NUMBER.fullmatch(text.translate(_TO_ASCII)))


def _convert_match(match: re.Match[str] | None) -> float:
    """Convert a match of `_NUMBER_TEMPLATE` to a float, and None to NaN."""
    if match is None:
        return math.nan
    sign, integer_part, fraction, exponent, percent_sign = match.groups("")
    # Shifting the exponent makes 94.5% exactly equal to 0.945, which division by 100 does not guarantee.
    power = int(exponent[1:] or 0) - (2 if percent_sign else 0)
    integer_digits = integer_part.replace(",", "").replace(".", "").replace(" ", "")
    return float(f"{sign}{integer_digits}.{fraction}e{power}")


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark."""
    return not all(map(math.isnan, parse_with_each_decimal_mark(text)))


def detect_decimal_marks(cells: Iterable[object]) -> frozenset[str]:
    """Return the decimal marks that occur unambiguously in `cells`.

    "0,5" implies a comma. "1,234" implies neither mark, nor does "1,3", which may list the options ticked in a survey.
    """
    marks = set()
    for cell in set(cells):
        if isinstance(cell, str):
            option_pair = _OPTION_PAIR.fullmatch(cell)
            if option_pair and int(option_pair[1]) < int(option_pair[2]):
                continue
            point_fails, comma_fails = map(math.isnan, parse_with_each_decimal_mark(cell))
            if point_fails != comma_fails:
                marks.add("," if point_fails else ".")
    return frozenset(marks)


def format_cell(cell: object) -> str:
    """Return `cell` as stripped text. NaN gives "", and an integer-valued float has no ".0"."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return str(cell).strip()
