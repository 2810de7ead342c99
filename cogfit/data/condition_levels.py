"""Parse the names of wide-format columns, such as "day 7" or "20 min", as numeric levels of one condition."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .values import parse_with_each_decimal_mark

# A hyphen directly after a word is a separator, as in "delay-5". Elsewhere it is a minus sign.
_NUMBER_IN_NAME = re.compile(r"(?:(?<![^\W_])[-−])?(?:\d+(?:[.,]\d+)?|(?<![^\W_])\.\d+)")
_ZERO_DELAY = re.compile(r"(?<![^\W_])(imm|immed|immediate(ly)?|now|no[ _-]delay)(?![^\W_])", re.I)
_DAY_MILLISECONDS = 86_400_000
# The duration in milliseconds and the spellings of each unit. "m" could mean minutes or months, so it is neither.
_TIME_UNITS = {
    "milliseconds": (1, ("ms", "msec", "millisecond")),
    "seconds": (1000, ("s", "sec", "second")),
    "minutes": (60_000, ("min", "minute")),
    "hours": (3_600_000, ("h", "hr", "hrs", "hour")),
    "days": (_DAY_MILLISECONDS, ("d", "day")),
    "weeks": (7 * _DAY_MILLISECONDS, ("w", "wk", "wks", "week")),
    "months": (365.25 / 12 * _DAY_MILLISECONDS, ("mo", "mos", "month")),
    "years": (365.25 * _DAY_MILLISECONDS, ("y", "yr", "yrs", "year")),
}
_UNIT_BY_SPELLING = {spelling: unit for unit, (_, spellings) in _TIME_UNITS.items() for spelling in spellings}


class NameParts(NamedTuple):
    """A column name such as "recall_20min", split into the measure ("recall"), 20 and the unit ("minutes")."""

    measure: str
    number: float
    unit: str
    """A key of `_TIME_UNITS`, or "" if the name has none."""


class ConditionLevels(NamedTuple):
    """The numeric level of each wide-format column."""

    numbers: list[float]
    converted_unit: str = ""
    """The time unit of `numbers`, if the names have several."""
    is_derived: bool = False
    """Whether any number differs from the one written in its name, because of a unit or a word for zero."""


def split_numbered_name(name: str) -> tuple[str, float] | None:
    """Split a column `name` such as "delay_5" into ("delay", 5.0). Return None without one unambiguous number."""
    number_texts = _NUMBER_IN_NAME.findall(name)
    if len(number_texts) != 1:
        return None
    point_value, comma_value = parse_with_each_decimal_mark(number_texts[0])
    if "," in number_texts[0] and not np.isnan(point_value):  # "1,000" is ambiguous
        return None
    words = re.findall(r"[^\W_]+", _NUMBER_IN_NAME.sub(" ", name).casefold())
    # "1 week" and "2 weeks" have the same unit, but a short word such as "ms" is not a plural.
    stem = " ".join(word.removesuffix("s") if len(word) > 3 else word for word in words)
    return stem, comma_value if np.isnan(point_value) else point_value


def split_condition_name(name: str) -> NameParts | None:
    """Split the column `name` into its measure, number and time unit. Return None if it has no single number.

    A word such as "immediate" counts as the number 0.
    """
    numbered_name = _ZERO_DELAY.sub(" 0 ", name)
    parsed_name = split_numbered_name(numbered_name)
    if parsed_name is None:
        return None
    words, number = parsed_name[0].split(), parsed_name[1]
    # A single letter is a unit only after the number: "s1", "d1" and "h1" are usually unrelated measures.
    suffix = _NUMBER_IN_NAME.split(numbered_name)[-1].casefold()
    unit_words = [word for word in words if word in _UNIT_BY_SPELLING and (len(word) > 1 or word in suffix)]
    if len(unit_words) != 1:
        return NameParts(" ".join(words), number, "")
    words.remove(unit_words[0])
    return NameParts(" ".join(words), number, _UNIT_BY_SPELLING[unit_words[0]])


def parse_condition_levels(names: Sequence[str]) -> ConditionLevels | None:
    """Return the level of each of `names`, with mixed time units converted to the smallest among them.

    The result is None unless the names differ only in their number and time unit.
    """
    numbered_names = [parsed for parsed in map(split_numbered_name, names) if parsed]
    if len(numbered_names) == len(names) and len({stem for stem, _ in numbered_names}) == 1:
        return ConditionLevels([number for _, number in numbered_names])
    all_parts = [parts for parts in map(split_condition_name, names) if parts]
    # A bare "Immediate" or "0" belongs with any measure and any unit.
    measures = {parts.measure for parts in all_parts if parts.measure or parts.number}
    units = {parts.unit for parts in all_parts if parts.number}
    if len(all_parts) < len(names) or len(measures) != 1:
        return None
    numbers, common_unit = [parts.number for parts in all_parts], ""
    if len(units) > 1:
        if "" in units:
            return None
        common_unit = min(units, key=lambda unit: _TIME_UNITS[unit][0])
        durations = [parts.number * _TIME_UNITS[parts.unit or common_unit][0] for parts in all_parts]
        numbers = [duration / _TIME_UNITS[common_unit][0] for duration in durations]
    # Equal numbers would merge two conditions.
    return ConditionLevels(numbers, common_unit, True) if len(set(numbers)) == len(numbers) else None
