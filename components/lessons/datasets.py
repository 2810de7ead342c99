"""A lesson's data tables, inline or simulated, and the hidden parameter values that a student's seed determines."""

import csv
import hashlib
import io
import math
import unicodedata
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from cogfit.errors import InputError, build_unknown_name_error
from cogfit.expressions.tree import collect_names, evaluate_expression

from .definition import Lesson
from .placeholders import parse_numeric_expression

_MAX_ROWS = 20_000
_MAX_COLUMNS = 20
_MAX_TRIALS = 1_000_000


def _create_rng(seed: str, *stream_names: str) -> np.random.Generator:
    """Create a generator from `seed`, ignoring its case and spacing. Different `stream_names` are independent."""
    normalized_seed = " ".join(unicodedata.normalize("NFKC", seed).casefold().split())
    digest = hashlib.sha256("\0".join([normalized_seed, *stream_names]).encode(errors="replace")).digest()
    return np.random.default_rng(list(digest))


def draw_hidden_values(lesson: Lesson, seed: str) -> dict[str, float]:
    """Draw each hidden value of `lesson` uniformly from its range, deterministically for `seed`.

    Values are rounded to three significant digits, so that the revealed values are exactly the generating ones.
    """
    values = {}
    for name, (lower, upper) in lesson.hidden_ranges.items():
        value = _create_rng(seed, lesson.title, name).uniform(lower, upper)
        values[name] = float(f"{value:.3g}")
    return values


def build_table_csv(lesson: Lesson, name: str, seed: str) -> bytes:
    """Build the CSV file of the table `name` of `lesson`.

    A `csv` entry is returned as it is. A `cross` entry gives a full factorial design. With a `chance` entry too, the
    design gains a column `correct`: binomial successes out of each row's `trials`, simulated from `seed`.

    Raises:
        InputError: If `cross` or `chance` is invalid.
    """
    entries = lesson.tables[name]
    if "csv" in entries:
        return entries["csv"].encode()
    columns = _build_factorial_design(entries["cross"])
    if "chance" in entries:
        hidden_values = draw_hidden_values(lesson, seed)
        rng = _create_rng(seed, lesson.title, name, "data")
        columns["correct"] = _simulate_successes(entries["chance"], columns, hidden_values, rng)
    buffer = io.StringIO()
    csv.writer(buffer).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return buffer.getvalue().encode()


def _build_factorial_design(levels_by_column: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return columns with one row for each combination of levels. A scalar counts as one level."""
    level_lists = [levels if isinstance(levels, list) else [levels] for levels in levels_by_column.values()]
    if not all(isinstance(level, int | float | str) for levels in level_lists for level in levels):
        raise InputError("Each column of cross must be a list of numbers or labels.")
    row_count = math.prod(map(len, level_lists))
    if not (0 < row_count <= _MAX_ROWS and 0 < len(level_lists) <= _MAX_COLUMNS):
        raise InputError(f"cross must make from 1 to {_MAX_ROWS:,} rows, in at most {_MAX_COLUMNS} columns.")
    columns = zip(*product(*level_lists), strict=True)
    return {name: list(column) for name, column in zip(levels_by_column, columns, strict=True)}


@np.errstate(all="ignore")
def _simulate_successes(
    formula: str, columns: Mapping[str, list[Any]], hidden_values: Mapping[str, float], rng: np.random.Generator
) -> list[int]:
    """Draw a binomial count for each row, with the success probability that `formula` gives."""
    numeric_columns = {
        name: values for name, values in columns.items() if not any(isinstance(value, str) for value in values)
    }
    variables = {name: np.array(values, dtype=float) for name, values in {**hidden_values, **numeric_columns}.items()}
    expression = parse_numeric_expression(formula)
    for name in collect_names(expression):
        if name not in variables:
            raise build_unknown_name_error("numeric column or hidden value", name, variables, "data")
    trial_counts = variables.get("trials", np.zeros(1))
    probabilities = evaluate_expression(expression, variables)
    valid_mask = (trial_counts >= 1) & (trial_counts <= _MAX_TRIALS) & (trial_counts % 1 == 0)
    if "trials" not in numeric_columns or not np.all(valid_mask):
        raise InputError(f"To simulate, cross needs a column trials, of integers from 1 to {_MAX_TRIALS:,}.")
    if not np.all((probabilities >= 0) & (probabilities <= 1)):
        raise InputError("chance must lie between 0 and 1 in every row.")
    return np.ravel(rng.binomial(trial_counts.astype(int), probabilities)).tolist()
