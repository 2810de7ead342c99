"""Detect a table in wide format, which has one column for each condition."""

import numpy as np

from ..data.column_expressions import factorize_column
from ..data.condition_levels import parse_condition_levels, split_condition_name
from ..data.table import Table
from .column_roles import find_named_participant_column, get_numeric_samples, list_measure_columns
from .vocabulary import (
    PREDICTOR_WORDS,
    SCORE_WORDS,
    SUCCESS_WORDS,
    TIME_WORDS,
    TRIAL_COUNT_WORDS,
    match_keywords,
    split_name_words,
)

_MIN_NUMBERED_COLUMNS = 3
_MAX_ROWS_PER_PARTICIPANT = 20
_MAX_MAGNITUDE_RATIO = 5  # between the mean absolute values of columns that hold the same measure


@np.errstate(all="ignore")
def detect_wide_columns(table: Table) -> list[str]:
    """Return the columns of `table` that each hold one condition, or an empty list if it is not in wide format."""
    if table.melted_columns or table.read_settings.get("header") == "0":
        return []
    numbers = get_numeric_samples(table)
    numbered_names = _find_numbered_columns(table)
    participant = find_named_participant_column(table)
    rows_per_participant = len(table) / len(factorize_column(table, participant)[1]) if participant else np.nan
    # A trial log may also have a few numbered columns, but it has many rows for each participant.
    is_trial_log = rows_per_participant > _MAX_ROWS_PER_PARTICIPANT
    if len(numbered_names) >= _MIN_NUMBERED_COLUMNS and 2 * len(numbered_names) > len(numbers) and not is_trial_log:
        return numbered_names
    if len(table) < 2 or rows_per_participant != 1:
        return []
    names = [name for name in list_measure_columns(numbers) if name != participant]
    if len(names) < 2:
        return []
    role_words = SUCCESS_WORDS + SCORE_WORDS + TIME_WORDS + TRIAL_COUNT_WORDS + PREDICTOR_WORDS
    is_one_measure = _has_common_affix(names) or parse_condition_levels(names) is not None
    if not is_one_measure and any(match_keywords(name, role_words) for name in names):
        return []
    magnitudes = [np.nanmean(np.abs(numbers[name])) for name in names]
    return names if max(magnitudes) <= _MAX_MAGNITUDE_RATIO * min(magnitudes) else []


def _find_numbered_columns(table: Table) -> list[str]:
    """Return the largest set of numeric columns of `table` whose names differ only in a number and a time unit."""
    names_by_key: dict[tuple[str, bool], list[str]] = {}
    zero_measures = {}  # a level of 0 needs no unit, and "Immediate" needs no measure
    for name in table.column_names:
        parts = split_condition_name(name)
        if parts is None or table.get_column(name).kind != "number":
            continue
        if parts.number == 0 and not parts.unit:
            zero_measures[name] = parts.measure
        else:
            names_by_key.setdefault((parts.measure, bool(parts.unit)), []).append(name)
    if not names_by_key:
        return []
    (measure, _), names = max(names_by_key.items(), key=lambda item: len(item[1]))
    zero_names = [name for name in zero_measures if zero_measures[name] == measure]
    zero_names = zero_names or [name for name in zero_measures if not zero_measures[name]]
    selected_names = {*names, *zero_names}
    return [name for name in table.column_names if name in selected_names]


def _has_common_affix(names: list[str]) -> bool:
    """Return whether all `names` have the same first word or the same last word."""
    word_lists = [split_name_words(name)[:-1] for name in names]
    if not all(word_lists):
        return False
    return any(len({name_words[index] for name_words in word_lists}) == 1 for index in (0, -1))
