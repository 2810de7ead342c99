"""Values in a table's fixed sample of rows, from which all suggestions are inferred."""

from weakref import WeakKeyDictionary

import numpy as np

from ..data.column_expressions import evaluate_column_expression, factorize_column, parse_column_expression
from ..data.selection import compute_combination_codes
from ..data.table import Table
from ..detection.column_roles import (
    get_numeric_samples,
    is_binary,
    is_response_time,
    mask_missing_codes,
    select_sample_rows,
)
from ..detection.description import describe_study
from ..detection.vocabulary import TIME_WORDS, match_keywords
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..spec import Spec

DEFAULT_SPEC = Spec("")
_EMPTY = np.zeros(0)
_MEASURE_CACHE: WeakKeyDictionary[Table, dict[str, FloatArray]] = WeakKeyDictionary()


def get_measure_samples(table: Table) -> dict[str, FloatArray]:
    """Return `get_numeric_samples(table)` without participant labels, and without a trial log's clocks and averages."""
    if table not in _MEASURE_CACHE:
        numbers, study = get_numeric_samples(table), describe_study(table, DEFAULT_SPEC)
        # Accuracy that improves early in a session changes by ever rarer steps, as a running mean does.
        running_mean_names = [name for name in study.running_mean_columns if not is_binary(numbers.get(name, _EMPTY))]
        # Beside a code such as 999, the steps between response times are as small as those of a running mean.
        running_mean_names = [name for name in running_mean_names if not is_response_time(numbers.get(name, _EMPTY))]
        sequence_names = {*study.counter_columns, *study.clock_columns, *running_mean_names}
        outcomes = [values for name, values in numbers.items() if name not in sequence_names]
        excluded_names = set(study.participant_columns[:1] if len(numbers) > 1 else ())
        # Outside a trial log, a sorted predictor or a smooth curve resembles a clock or a running mean.
        if any(map(is_response_time, outcomes)):
            excluded_names.update(study.clock_columns, running_mean_names)
            if not any(match_keywords(name, TIME_WORDS) for name in numbers.keys() - excluded_names):
                # A column that is called just "rt" or "latency" holds response times that were sorted by size.
                excluded_names -= {name for name in study.clock_columns if name.casefold() in TIME_WORDS}
        elif any(is_binary(values) and np.nanmin(values) < np.nanmax(values) for values in outcomes):
            excluded_names.update(running_mean_names)
        _MEASURE_CACHE[table] = {name: values for name, values in numbers.items() if name not in excluded_names}
    return _MEASURE_CACHE[table]


def evaluate_sample(table: Table, expression: str) -> FloatArray:
    """Return the values of `expression` in the sampled rows of `table`, with NaN for missing values and codes."""
    node = parse_column_expression(table, expression, "y")
    return mask_missing_codes(evaluate_column_expression(table, node, "y")[select_sample_rows(len(table))])


def encode_columns(table: Table, names: tuple[str, ...], rows: IndexArray) -> IndexArray:
    """Return a code from 0 for each of `rows`, equal where the labels in all the columns `names` are equal."""
    return compute_combination_codes([factorize_column(table, name)[0][rows] for name in names], len(rows))


def get_participant_columns(table: Table) -> tuple[str, ...]:
    """Return the columns that identify a participant, or an empty tuple unless `table` has several participants."""
    study = describe_study(table, DEFAULT_SPEC)
    return study.participant_columns if study.participant_count > 1 else ()


def count_rows_per_participant(table: Table, sample_mask: BoolArray) -> float:
    """Estimate the mean number of a participant's rows that have the property that `sample_mask` marks."""
    return float(np.mean(sample_mask)) * len(table) / max(describe_study(table, DEFAULT_SPEC).participant_count, 1)
