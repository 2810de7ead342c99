"""Infer from names and values which columns hold the participant, the response, the predictor and the trial count.

Most functions take `numbers`: the sampled values of each numeric column by name, from `get_numeric_samples`.
"""

from collections.abc import Collection
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from ..data.column_expressions import quote_column_name
from ..data.table import Table
from ..models.definition import Model
from ..numerics.arrays import FloatArray, IndexArray
from ..observation_models.registry import get_default_observation_model
from .vocabulary import (
    FAILURE_WORDS,
    METADATA_WORDS,
    OTHER_COUNT_WORDS,
    PARTICIPANT_WORDS,
    PERCENT_WORDS,
    POSITION_WORDS,
    PREDICTOR_WORDS,
    SCORE_WORDS,
    SPECIFIC_TRIAL_COUNT_WORDS,
    SUCCESS_WORDS,
    TIME_WORDS,
    TRIAL_COUNT_WORDS,
    find_best_name,
    is_answer_key,
    match_keywords,
    split_name_words,
)

_MAX_SAMPLED_ROWS = 20_000
_CONSECUTIVE_ROW_COUNT = 1000  # the sample starts with this many consecutive rows, so that row counters are detectable
_MAX_SAMPLED_COLUMNS = 200
_MAX_FRACTION_ABOVE_TRIALS = 0.3
_MAX_INVALID_FRACTION = 0.2  # more out-of-range values than this show another scale, not errors of entry
_MIN_RESPONSE_TIME_COUNT = 30
_MIN_MEDIAN_SECONDS, _MAX_MEDIAN_SECONDS = 0.2, 10
_MIN_TAIL_RATIO = 1.3  # of the right tail's length to the left tail's
_MAX_TIME_IN_MEDIANS = 10
_MAX_TIME_CODE_COUNT = 2
_MIN_BLOCK_LENGTH = 10
_MIN_IDENTIFIER_COUNT = 30
_MIN_CODE_GAP = 5  # between a missing-value code and the other values, as a multiple of their range
_MIN_CONTINUOUS_VALUE_COUNT = 20
_CONVENTIONAL_CODES = (99, 999, 9999, 99999)  # with either sign
_NUMERIC_SAMPLE_CACHE: WeakKeyDictionary[Table, dict[str, FloatArray]] = WeakKeyDictionary()


def find_named_participant_column(table: Table) -> str | None:
    """Return the first column of `table` whose entire name denotes a participant identifier, or None."""
    identifier_words = {*PARTICIPANT_WORDS, "nr", "no", "number", "code"}
    for name in table.column_names:
        if match_keywords(name, PARTICIPANT_WORDS) and set(split_name_words(name)[:-1]) <= identifier_words:
            return name
    return None


def find_position_column(table: Table) -> str:
    """Return the numeric column of `table` whose name denotes a serial position, or ""."""
    return find_best_name(list_measure_columns(get_numeric_samples(table)), POSITION_WORDS)


@np.errstate(all="ignore")
def detect_column_roles(table: Table, model: Model | None, excluded_names: Collection[str] = ()) -> dict[str, str]:
    """Infer the options `y`, `x` and `n`, each "" if no column is suitable.

    Args:
        table: The data.
        model: A library model, or None for a generic curve.
        excluded_names: Columns that already have another role.
    """
    numbers = {name: values for name, values in get_numeric_samples(table).items() if name not in excluded_names}
    if not numbers or get_default_observation_model(model).predicts_log_density:
        return {"y": find_time_column(numbers), "x": "", "n": ""}
    y, x = detect_response_and_predictor(numbers, model.inputs[0].column_keywords if model and model.inputs else ())
    return resolve_response_scale(numbers, y, x)[0]


def find_time_column(numbers: dict[str, FloatArray]) -> str:
    """Return the most complete response-time column, else the measure with the most distinct values, else ""."""
    measures = list_measure_columns(numbers)
    time_names = [name for name in measures if match_keywords(name, TIME_WORDS)]
    # A program may also log a column such as "Stimulus.RTTime", which is a clock.
    trial_time_names = [name for name in time_names or measures if is_response_time(numbers[name])]
    if trial_time_names or time_names:
        return min(trial_time_names or time_names, key=lambda name: np.count_nonzero(~(numbers[name] > 0)))
    candidates = [name for name in measures if not is_row_counter(numbers[name])] or measures
    return max(candidates, key=lambda name: len(np.unique(numbers[name])), default="")


def detect_response_and_predictor(
    numbers: dict[str, FloatArray], predictor_keywords: tuple[str, ...]
) -> tuple[str, str]:
    """Return the names of the response and the predictor, each "" if there is none.

    Names are matched first, with `predictor_keywords` ahead of the generic keywords. Otherwise column order decides:
    a predictor is usually to the left of its response.
    """
    if list(numbers)[-2:] == ["condition", "value"]:  # the columns that reshaping creates
        return "value", "condition"
    measures = list_measure_columns(numbers)
    # "delayed_recall" is a score, but "seconds_to_recall" is not.
    score_names = [name for name in measures if not match_keywords(name, ("second", "incorrect", *TIME_WORDS))]
    y = find_best_name(score_names, SUCCESS_WORDS + SCORE_WORDS)
    if not y and find_best_name(measures, TIME_WORDS):
        y = find_time_column(numbers)
    candidates = [name for name in measures if _is_predictor_candidate(numbers, name, y)]
    multilevel_names = [name for name in candidates if len(np.unique(numbers[name])) > 2]
    keywords = predictor_keywords + PREDICTOR_WORDS
    x = find_best_name(multilevel_names, keywords) or find_best_name(candidates, keywords)
    if not y:
        y, x = _select_unnamed_response(numbers, measures, candidates, x)
    if not y:
        return "", ""
    trials_name = _find_trial_count_column(numbers, y, x)
    candidates = [
        name for name in candidates if name not in (y, trials_name) and not _is_complement(numbers[name], numbers[y])
    ]
    if x and x in candidates:
        return y, x
    count_words = SUCCESS_WORDS + FAILURE_WORDS + OTHER_COUNT_WORDS
    candidates = [name for name in candidates if not match_keywords(name, count_words)]
    preferred_names = [name for name in candidates if name in multilevel_names] or candidates
    return y, preferred_names[0] if preferred_names else ""


def resolve_response_scale(numbers: dict[str, FloatArray], y: str, x: str) -> tuple[dict[str, str], FloatArray]:
    """Return the options `y`, `x` and `n` for the response column `y` and predictor `x`, and the response values.

    The values are converted to proportions if they are percentages, or counts out of a number of trials. A few
    impossible proportions become NaN, so that they do not affect the choice of a model.
    """
    roles, response = _convert_to_proportions(numbers, y, x)
    is_named_proportion = match_keywords(y, SUCCESS_WORDS + SCORE_WORDS) and not match_keywords(y, TIME_WORDS)
    invalid_mask = (response < 0) | (response > 1)
    # Without a trial count, values just beyond 0 and 1 can belong to an unbounded measure.
    is_gross = np.all(np.abs(response[invalid_mask] - 0.5) > 1)
    if (roles["n"] or (is_named_proportion and is_gross)) and invalid_mask.mean() <= _MAX_INVALID_FRACTION:
        response = np.where(invalid_mask, np.nan, response)
    return roles, response


def _convert_to_proportions(numbers: dict[str, FloatArray], y: str, x: str) -> tuple[dict[str, str], FloatArray]:
    """Compute the result of `resolve_response_scale`, including impossible proportions."""
    response, n = numbers[y], _find_trial_count_column(numbers, y, x)
    if _is_percentage(y, response):
        return {"y": f"{quote_column_name(y)} / 100", "x": x, "n": n}, response / 100
    if n:
        if np.nanmax(response) > 1:
            response = response / np.maximum(numbers[n], 1)
        return {"y": y, "x": x, "n": n}, response
    failures_name = _find_failure_count_column(numbers, y, x)
    if failures_name and match_keywords(y, SUCCESS_WORDS) and np.nanmax(response) > 1:
        n = f"{quote_column_name(y)} + {quote_column_name(failures_name)}"
        return {"y": y, "x": x, "n": n}, response / (response + numbers[failures_name])
    return {"y": y, "x": x, "n": ""}, response


def get_numeric_samples(table: Table) -> dict[str, FloatArray]:
    """Return the values of each non-empty numeric column of `table` in a fixed sample of rows. The result is cached."""
    if table not in _NUMERIC_SAMPLE_CACHE:
        _NUMERIC_SAMPLE_CACHE[table] = _sample_numeric_columns(table)
    return _NUMERIC_SAMPLE_CACHE[table]


@lru_cache(maxsize=8)
def select_sample_rows(row_count: int) -> IndexArray:
    """Return the sorted, read-only indices of the fixed sample of rows of a table with `row_count` rows."""
    # The sample is random, because a fixed stride could select only one of several alternating conditions.
    rows = np.sort(np.random.default_rng(0).choice(row_count, min(row_count, _MAX_SAMPLED_ROWS), replace=False))
    rows[:_CONSECUTIVE_ROW_COUNT] = np.arange(min(len(rows), _CONSECUTIVE_ROW_COUNT))
    rows.flags.writeable = False
    return rows


def is_response_time(values: FloatArray) -> bool:
    """Return whether `values` look like the times of single trials, in seconds or milliseconds.

    Such times have a positive shift and a long right tail, and unlike a clock or a curve they vary from row to row.
    """
    values = values[np.isfinite(values)]
    if len(values) < _MIN_RESPONSE_TIME_COUNT or len(np.unique(values)) < min(len(values) / 2, 100):
        return False
    # A missing-value code, such as 0 or 999, must not change the role of the column.
    code_mask = (values <= 0) | (values > _MAX_TIME_IN_MEDIANS * np.median(values))
    if code_mask.mean() <= _MAX_INVALID_FRACTION and len(np.unique(values[code_mask])) <= _MAX_TIME_CODE_COUNT:
        values = values[~code_mask]
    low, lower_quartile, median, upper_quartile, high = np.quantile(values, [0.02, 0.25, 0.5, 0.75, 0.98])
    if not any(_MIN_MEDIAN_SECONDS < median / unit < _MAX_MEDIAN_SECONDS for unit in (1, 1000)):
        return False
    typical_step = np.quantile(np.abs(np.diff(values[:_CONSECUTIVE_ROW_COUNT])), 0.75)
    is_irregular = typical_step > (upper_quartile - lower_quartile) / 2
    return bool(low > median / 5 and high - median > _MIN_TAIL_RATIO * (median - low) and is_irregular)


def is_signed(values: FloatArray) -> bool:
    """Return whether `values` have too many distinct negative values to be times with a missing-value code."""
    negative_values = values[values < 0]
    is_frequent = len(negative_values) > _MAX_INVALID_FRACTION * np.isfinite(values).sum()
    return bool(is_frequent and len(np.unique(negative_values)) > _MAX_TIME_CODE_COUNT)


def mask_missing_codes(values: FloatArray) -> FloatArray:
    """Return `values` with NaN for an isolated minimum or maximum, such as 999, so that it cannot decide a role.

    Among few distinct values, as in a geometric series of delays, only `_CONVENTIONAL_CODES` are masked.
    """
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    for index in (-1, 0):
        if len(levels) < 3 or counts[index] > _MAX_INVALID_FRACTION * counts.sum():
            continue
        code, other_levels = levels[index], np.delete(levels, index)
        is_isolated = np.abs(other_levels - code).min() > _MIN_CODE_GAP * np.ptp(other_levels)
        if is_isolated and (abs(code) in _CONVENTIONAL_CODES or len(other_levels) >= _MIN_CONTINUOUS_VALUE_COUNT):
            return np.where(values == code, np.nan, values)
    return values


def is_binary(values: FloatArray) -> bool:
    """Return whether all finite `values` are 0 or 1."""
    return bool(np.isin(values[np.isfinite(values)], (0, 1)).all())


def is_row_counter(values: FloatArray) -> bool:
    """Return whether `values` mostly increase by a constant step, as a trial number does."""
    steps = np.diff(values[np.isfinite(values)][:_CONSECUTIVE_ROW_COUNT])
    return len(steps) > 2 and np.median(steps) > 0 and np.mean(steps == np.median(steps)) > 0.8


def _sample_numeric_columns(table: Table) -> dict[str, FloatArray]:
    """Compute the result of `get_numeric_samples`."""
    rows = select_sample_rows(len(table))
    names = [
        name
        for index, name in enumerate(table.column_names)
        if index < _MAX_SAMPLED_COLUMNS or match_keywords(name, SUCCESS_WORDS + TIME_WORDS)
    ]
    numbers = {name: table.get_column(name).numbers[rows] for name in names if table.get_column(name).kind == "number"}
    if table.melted_columns:  # columns that reshaping repeats for each condition are not measurements
        numbers = {
            name: values
            for name, values in numbers.items()
            if name in ("condition", "value") or match_keywords(name, TRIAL_COUNT_WORDS)
        }
    return {name: mask_missing_codes(values) for name, values in numbers.items() if np.isfinite(values).any()}


def list_measure_columns(numbers: dict[str, FloatArray]) -> list[str]:
    """Return the candidates for response and predictor: if possible, varying columns that are not IDs or metadata."""
    varying_names = [name for name, values in numbers.items() if np.nanmin(values) < np.nanmax(values)]
    measures = [
        name
        for name in varying_names
        if not match_keywords(name, PARTICIPANT_WORDS + METADATA_WORDS) and not is_answer_key(name)
    ]
    return measures or varying_names or list(numbers)


def _list_integer_columns(numbers: dict[str, FloatArray]) -> list[str]:
    """Return the columns that contain no fractional values."""
    return [name for name, values in numbers.items() if not np.any(values % 1 > 0)]


def _is_predictor_candidate(numbers: dict[str, FloatArray], name: str, y: str) -> bool:
    """Return whether column `name` is neither the response `y`, its complement, a response time nor a trial count."""
    if name == y or match_keywords(name, TIME_WORDS):
        return False
    if set(split_name_words(name)) & set(SPECIFIC_TRIAL_COUNT_WORDS) and not is_row_counter(numbers[name]):
        return False
    return not (y and _is_complement(numbers[name], numbers[y]))


def _select_unnamed_response(
    numbers: dict[str, FloatArray], measures: list[str], candidates: list[str], x: str
) -> tuple[str, str]:
    """Return (response, predictor) when no name denotes a response: the last suitable candidate other than `x`."""
    remaining_names = [name for name in candidates if name != x]
    non_trial_names = [name for name in remaining_names if not match_keywords(name, TRIAL_COUNT_WORDS)]
    measured_names = [name for name in non_trial_names or remaining_names if not is_row_counter(numbers[name])]
    if x and not is_row_counter(numbers[x]) and all(is_row_counter(numbers[name]) for name in remaining_names):
        return x, ""  # a column such as "time" is the response if all the others are row counters
    unblocked_names = [name for name in measured_names if not _is_blocked(numbers[name])]
    if len(unblocked_names) >= (1 if x else 2):  # otherwise the table may be sorted by its response
        measured_names = unblocked_names
    measured_names = [name for name in measured_names if not _is_balanced_design(numbers[name])] or measured_names
    return (measured_names or remaining_names or measures or [""])[-1], x


def _is_blocked(values: FloatArray) -> bool:
    """Return whether `values` form long runs or are increasing integers, as a session number or an identifier does."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    if len(values) >= _MIN_IDENTIFIER_COUNT and np.all(steps > 0) and not np.any(values % 1):
        return True
    run_count = 1 + np.count_nonzero(steps)
    # Accuracy near its ceiling also has long runs, but then its two values recur.
    is_recurring_pair = len(np.unique(values)) == 2 < run_count
    return bool(run_count <= len(values) / _MIN_BLOCK_LENGTH and not is_recurring_pair)


def _is_balanced_design(values: FloatArray) -> bool:
    """Return whether `values` form at least three runs of exactly equal length, which a response rarely does."""
    run_lengths = np.diff(np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan)))
    return bool(len(run_lengths) >= 3 and run_lengths.min() == run_lengths.max() > 2)


def _find_trial_count_column(numbers: dict[str, FloatArray], y: str, x: str) -> str:
    """Return the column with the number of trials behind the response `y`, other than the predictor `x`, or ""."""
    response = numbers[y]
    if is_binary(response) or match_keywords(y, TIME_WORDS) or np.mean(response < 0) > _MAX_INVALID_FRACTION:
        return ""
    if _is_percentage(y, response):
        response = response / 100
    elif np.any(response % 1 > 0) and np.nanmedian(response) > 1 and not match_keywords(y, SUCCESS_WORDS):
        return ""  # the response is a mean, so a count beside it is a sample size
    excluded_words = SUCCESS_WORDS + FAILURE_WORDS + PARTICIPANT_WORDS + METADATA_WORDS
    # Some rows may exceed the trial count: an invalid row should raise an error, not silently change the likelihood.
    candidates = [
        name
        for name in _list_integer_columns(numbers)
        if name not in (x, y)
        and not is_row_counter(numbers[name])
        and np.mean(numbers[name] < response) < _MAX_FRACTION_ABOVE_TRIALS
        and not match_keywords(name, excluded_words)
    ]
    named_candidates = [name for name in candidates if set(split_name_words(name)) & set(TRIAL_COUNT_WORDS)]
    if named_candidates or len(numbers) != 3 or candidates != list(numbers)[2:]:
        return find_best_name(sorted(named_candidates, key=lambda name: -np.nansum(numbers[name])), TRIAL_COUNT_WORDS)
    # Regardless of its name, a constant third column is the trial count if the response counts approach it.
    third_column = numbers[candidates[0]]
    total = np.nanmax(third_column)
    counts = response * total if np.nanmax(response) <= 1 else response
    is_total = np.nanmin(third_column) == total >= 5 and total / 2 <= np.nanmax(counts) <= total
    return candidates[0] if is_total and not np.any(np.abs(counts - np.round(counts)) > 0.1) else ""


def _find_failure_count_column(numbers: dict[str, FloatArray], y: str, x: str) -> str:
    """Return the count column that complements the response `y`, else one named as failures, else ""."""
    count_names = [
        name for name in _list_integer_columns(numbers) if name not in (x, y) and np.nanmin(numbers[name]) >= 0
    ]
    for name in count_names:
        if _is_complement(numbers[name], numbers[y]):
            return name
    # Unless the response is hits, a "miss" may be a trial with no response.
    return find_best_name(count_names, ("miss", *FAILURE_WORDS) if match_keywords(y, ("hit",)) else FAILURE_WORDS)


def _is_percentage(name: str, values: FloatArray) -> bool:
    """Return whether both the column's `name` and the range of its `values` indicate percentages."""
    return bool(match_keywords(name, PERCENT_WORDS) and np.nanmin(values) >= 0 and 1 < np.nanmax(values) <= 100)


def _is_complement(values: FloatArray, response: FloatArray) -> bool:
    """Return whether `values` and `response` have a constant sum, as hits and misses do, making one redundant."""
    sums = values + response
    finite_mask = np.isfinite(sums)
    if finite_mask.sum() < 3 or np.ptp(sums[finite_mask]) >= 1e-9 * np.ptp(response[finite_mask]):
        return False
    return not is_row_counter(values)
