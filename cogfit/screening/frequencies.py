"""A frequency table whose column of counts the fit does not use.

In a frequency table the response is crossed with the conditions: each condition lists each possible response once. In
trial-level data a response recurs within a condition, and in a table of means each condition has only one.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from ..data.column_expressions import quote_column_name
from ..data.selection import INPUT_ROLE_PREFIX, compute_combination_codes
from ..data.table import Table
from ..detection.vocabulary import TIME_WORDS, match_keywords
from ..errors import AmbiguousDataError, Evidence
from ..expressions.tree import collect_names
from ..numerics.arrays import FloatArray, IndexArray
from .context import ScreeningContext

_FREQUENCY_WORDS = ("freq", "frequency", "count", "n", "weight")
_MIN_ROW_COUNT = 3
_MAX_ROW_COUNT = 200_000
_MAX_COLUMN_COUNT = 16
# The fraction of the possible condition × response combinations, beyond those that any table has, that must be listed.
# It is below 1 because many tables omit the combinations with a count of 0.
_MIN_CROSSING = 0.4
_MIN_CROSSING_WITH_NAME = 0.15
# The fraction of the points of a regular grid that the values of a one-way table must occupy.
_MIN_GRID_OCCUPANCY = 0.5
_GRID_TOLERANCE = 0.02  # in steps
# A column that correlates this well with the counts is taken for their proportions.
_MIN_PROPORTION_CORRELATION = 0.7
_MAX_EVIDENCE_BARS = 24


def check_unused_frequencies(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask whether an unused column holds frequencies, if the selected rows have the form of a frequency table."""
    table, spec, model, selection = context.table, context.spec, context.model, context.selection
    if spec.weights or spec.n or spec.sd or spec.covariance is not None or model.depends_on == "history":
        return
    response_role = "y"
    if model.categories:
        if collect_names(context.sources["y"].node):  # the response already is a column of counts
            return
        response_role = INPUT_ROLE_PREFIX + model.categories.outcome
    if not _has_inspectable_size(table, len(selection.rows)):
        return
    response_columns = collect_names(context.sources[response_role].node)
    used_columns = [name for source in context.sources.values() for name in collect_names(source.node)]
    condition_columns = [
        name for name in dict.fromkeys([*used_columns, *context.structure.unit_columns]) if name not in response_columns
    ]
    candidates = [name for name in table.column_names if name not in (*response_columns, *condition_columns)]
    if not candidates or not response_columns:
        return
    name = _find_crossed_counts(table, selection.rows, response_columns, condition_columns, candidates)
    if name:
        yield _build_question(table, selection.rows, name)


def find_frequency_column(table: Table, used_columns: Collection[str] = (), response_column: str = "") -> str:
    """Return the column of `table` that holds the frequency of each row, or "" if it is not a frequency table.

    Args:
        table: The transformed table.
        used_columns: Columns that have another role, and so cannot hold the frequencies.
        response_column: The response, if it is known. Otherwise the values cannot tell frequencies from an integer
            response in a factorial design, so the column must also be named like a count.
    """
    if not _has_inspectable_size(table, len(table)):
        return ""
    rows = np.arange(len(table))
    if response_column:
        conditions = [name for name in used_columns if name != response_column]
        candidates = [name for name in table.column_names if name not in (response_column, *conditions)]
        return _find_crossed_counts(table, rows, [response_column], conditions, candidates)
    for name in table.column_names:
        if name not in used_columns and _is_named_like_count(name) and _counts_other_columns(table, rows, name):
            return name
    return ""


def _has_inspectable_size(table: Table, row_count: int) -> bool:
    """Return whether `row_count` rows of `table` have a size that a frequency table can plausibly have."""
    return _MIN_ROW_COUNT <= row_count <= _MAX_ROW_COUNT and len(table.raw_columns) <= _MAX_COLUMN_COUNT


def _is_named_like_count(name: str) -> bool:
    """Return whether the column `name` contains a word for a frequency."""
    return bool(match_keywords(name, _FREQUENCY_WORDS))


def _counts_other_columns(table: Table, rows: IndexArray, name: str) -> bool:
    """Return whether the column `name` counts the combinations of all the others, with any one as the response."""
    counts = table.get_column(name).numbers
    if not _can_be_counts(counts):
        return False
    numbers = {column: table.get_column(column).numbers for column in table.column_names if column != name}
    variables = [column for column, values in numbers.items() if not _is_rescaled_count(values, counts)]
    # The response of a one-way table may itself be consecutive integers.
    variables = [column for column in variables if not _is_row_number(numbers[column])] or variables[-1:]
    codes = {column: _encode_column(table, column, rows) for column in variables}
    for response in variables:
        # Codes follow the order of first appearance, so a recoding of the response has the same ones.
        conditions = [column for column in variables if not np.array_equal(codes[column], codes[response])]
        is_recoded_identifier = not conditions and len(variables) > 1
        if not is_recoded_identifier and _find_crossed_counts(table, rows, [response], conditions, [name]):
            return True
    return False


def _is_rescaled_count(values: FloatArray, counts: FloatArray) -> bool:
    """Return whether `values` appear to be `counts` as proportions or percentages."""
    if not np.ptp(values) > 0 or np.all(values % 1 == 0):
        return False
    return bool(np.corrcoef(values, counts)[0, 1] > _MIN_PROPORTION_CORRELATION)


def _is_factor(codes: IndexArray) -> bool:
    """Return whether the levels of the consecutive `codes` have at least two rows on average."""
    return bool(2 * (codes.max() + 1) <= len(codes))


def _find_crossed_counts(
    table: Table,
    rows: IndexArray,
    response_columns: Sequence[str],
    condition_columns: Sequence[str],
    candidates: Sequence[str],
) -> str:
    """Return the one of `candidates` that counts the combinations of the other columns in `rows`, or "".

    `condition_columns` always define the conditions. Other columns do so where they separate equal rows.
    """
    response_codes = _combine_columns(table, response_columns, rows)
    if not _can_be_crossed(response_codes, _MIN_CROSSING_WITH_NAME, bool(condition_columns)):
        return ""
    named_candidates = [name for name in candidates if _is_named_like_count(name)]
    if not named_candidates and not _can_be_crossed(response_codes, _MIN_CROSSING, bool(condition_columns)):
        return ""
    # Tabulation functions put the counts last.
    for name in dict.fromkeys([*named_candidates, *reversed(candidates)]):
        counts = table.get_column(name).numbers[rows]
        if not _can_be_counts(counts):
            continue
        if name not in named_candidates and match_keywords(name, (*TIME_WORDS, "ms")):
            continue
        excluded_columns = (name, *response_columns, *condition_columns)
        other_columns = [column for column in table.column_names if column not in excluded_columns]
        condition_codes = _find_conditions(table, rows, response_codes, condition_columns, other_columns)
        if condition_codes is None:
            continue
        is_named = name in named_candidates
        if not condition_codes.any():
            is_frequency_table = _is_one_way_table(table, response_columns, rows, is_named)
        else:
            min_crossing = _MIN_CROSSING_WITH_NAME if is_named else _MIN_CROSSING
            is_frequency_table = _compute_crossing(condition_codes, response_codes) >= min_crossing
        if is_frequency_table and not _is_design_variable(counts, condition_codes, is_named):
            return name
    return ""


def _encode_column(table: Table, name: str, rows: IndexArray) -> IndexArray:
    """Return consecutive codes for the values of the column `name` in `rows`."""
    column = table.get_column(name)
    values = column.numbers if column.kind == "number" else column.codes_and_labels[0]
    return pd.factorize(values[rows], use_na_sentinel=False)[0]


def _combine_columns(table: Table, names: Sequence[str], rows: IndexArray) -> IndexArray:
    """Return consecutive codes for the combinations of the columns `names` in `rows`."""
    codes = [_encode_column(table, name, rows) for name in names]
    return codes[0] if len(codes) == 1 else compute_combination_codes(codes, len(rows))


def _can_be_crossed(response_codes: IndexArray, min_crossing: float, has_conditions: bool) -> bool:
    """Return whether the response's marginal counts allow `min_crossing`. This cheap test excludes most data."""
    level_counts, row_count = np.bincount(response_codes), len(response_codes)
    if len(level_counts) == row_count:
        return not has_conditions
    # There are at least as many conditions as rows of the most frequent response.
    condition_count, level_count = level_counts.max(), len(level_counts)
    min_row_count = max(condition_count, level_count)
    required_row_count = min_row_count + min_crossing * (condition_count * level_count - min_row_count)
    return bool(level_count > 1 and row_count >= required_row_count)


def _can_be_counts(values: FloatArray) -> bool:
    """Return whether `values` are varying non-negative integers, other than an indicator or a row number."""
    if not (values.min() >= 0 and values.max() > max(values.min(), 1)):  # also False for NaN
        return False
    return bool(np.all(values % 1 == 0)) and not _is_row_number(values)


def _is_row_number(values: FloatArray) -> bool:
    """Return whether `values` are consecutive integers in any order."""
    return bool(np.ptp(values) == len(values) - 1 and np.all(np.diff(np.sort(values)) == 1))


def _find_conditions(
    table: Table,
    rows: IndexArray,
    response_codes: IndexArray,
    condition_columns: Sequence[str],
    other_columns: Sequence[str],
) -> IndexArray | None:
    """Return codes of conditions within which no response recurs, or None if the columns define none.

    Factors among `other_columns` are added to `condition_columns`, coarsest first, where they separate equal rows. So
    a row number, a proportion or a recoded response does not make each row its own condition.
    """
    row_count = len(rows)

    def count_combinations(codes: IndexArray) -> int:
        """Return the number of distinct pairs of `codes` and responses."""
        return len(pd.unique(codes * row_count + response_codes))

    condition_codes = _combine_columns(table, condition_columns, rows)
    combination_count = count_combinations(condition_codes)
    for codes in sorted((_encode_column(table, name, rows) for name in other_columns), key=np.max):
        if combination_count == row_count or not _is_factor(codes):
            break
        refined_codes = pd.factorize(condition_codes * row_count + codes)[0]
        refined_count = count_combinations(refined_codes)
        if refined_count > combination_count:
            condition_codes, combination_count = refined_codes, refined_count
    return condition_codes if combination_count == row_count else None


def _compute_crossing(condition_codes: IndexArray, response_codes: IndexArray) -> float:
    """Return 1 if every condition lists every response, falling to 0 for the fewest rows that list each at all."""
    condition_count, level_count = int(condition_codes.max()) + 1, int(response_codes.max()) + 1
    min_row_count = max(condition_count, level_count)
    return (len(response_codes) - min_row_count) / (condition_count * level_count - min_row_count)


def _is_one_way_table(table: Table, response_columns: Sequence[str], rows: IndexArray, is_named: bool) -> bool:
    """Return whether the distinct responses in `rows` are categories, or the bins of a histogram.

    Bins lie on a regular grid. They must also be sorted, unless the counts' column `is_named` like a count.
    """
    column = table.get_column(response_columns[0])
    if column.kind == "text":
        return True
    values = column.numbers[rows]
    steps, gaps = np.diff(values), np.diff(np.sort(values))
    if not gaps.min() > 0 or not (is_named or np.all(steps > 0) or np.all(steps < 0)):
        return False
    step_counts = gaps / gaps.min()
    is_on_grid = np.all(np.abs(step_counts - np.round(step_counts)) <= _GRID_TOLERANCE * step_counts)
    return bool(is_on_grid and len(gaps) >= _MIN_GRID_OCCUPANCY * step_counts.sum())


def _is_design_variable(counts: FloatArray, condition_codes: IndexArray, is_named: bool) -> bool:
    """Return whether `counts` describe the conditions, or label each one's rows as trial or participant numbers do."""
    condition_sizes, count_codes = np.bincount(condition_codes), pd.factorize(counts)[0]
    pair_count = len(pd.unique(condition_codes * len(counts) + count_codes))
    if pair_count == len(condition_sizes):
        return True
    if len(condition_sizes) == 1:
        return False
    has_shared_labels = pair_count == len(counts) and count_codes.max() + 1 == condition_sizes.max()
    return bool(has_shared_labels and (not is_named or np.ptp(counts) == count_codes.max()))


def _build_question(table: Table, rows: IndexArray, name: str) -> AmbiguousDataError:
    """Build the question about the column `name`, with its values in the first of `rows` as the evidence."""
    counts = table.get_column(name).numbers[rows]
    plotted_rows = rows[:_MAX_EVIDENCE_BARS].tolist()
    labels = tuple(table.format_row_label(row) for row in plotted_rows)
    return AmbiguousDataError(
        f"Each row is a different combination of values, and {name} holds whole numbers from {counts.min():,.0f} to "
        f"{counts.max():,.0f}, as in a frequency table. Does {name} count the observations in each row "
        f"({counts.sum():,.0f} in all)?",
        f"frequencies:{name}",
        [(f"Weight the rows by {name}", {"weights": quote_column_name(name)})],
        Evidence("row", labels, tuple(counts[: len(labels)].tolist()), height_title=name),
        accept_label="Each row is one observation",
    )
