"""Detection of a learner's rows that are not in the order in which the trials were run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.selection import compute_combination_codes
from ..data.table import Table
from ..numerics.arrays import FloatArray, IndexArray
from .identifiers import BLOCK_WORDS, TRIAL_WORDS, get_name_words

_NUMBER_WORDS = frozenset({"n", "nr", "no", "num", "number", "index", "idx", "count", "counter"})
_TRIAL_NUMBER_NAMES = frozenset(trial + number for trial in TRIAL_WORDS for number in ("", *_NUMBER_WORDS))
_BLOCK_START_QUANTILE = 0.15  # a new block restarts at a trial number below this quantile


@dataclass(frozen=True)
class OrderViolation:
    """Evidence that rows are out of order.

    Attributes:
        trial_column: The column of trial numbers.
        index: The index, among the rows given, of the first that is out of order.
        sort_columns: The columns that give the right order, most significant first, or none if they are unknown.
    """

    trial_column: str
    index: int
    sort_columns: tuple[str, ...]


def find_order_violation(
    table: Table, rows: IndexArray, learner_codes: IndexArray, problem_labels: Sequence[np.ndarray]
) -> OrderViolation | None:
    """Return how `rows` contradict the trial numbers of `table`, or None if they agree with some column of them.

    Args:
        table: The data.
        rows: The table index of each row, in the order in which the model reads them.
        learner_codes: A code for each row's participant or unit.
        problem_labels: The values of the inputs, such as the block and the cue, that separate learning problems.
    """
    trial_columns = [name for name in table.column_names if _is_numbered(table, name, TRIAL_WORDS)]
    if not trial_columns:
        return None
    sequence_codes = compute_combination_codes([learner_codes, *problem_labels], len(rows))
    block_columns = [name for name in table.column_names if _is_numbered(table, name, BLOCK_WORDS)]
    violations = []
    for name in trial_columns:
        trial_numbers = table.get_column(name).numbers[rows]
        index = _find_decrease(trial_numbers, sequence_codes)
        if index is None:
            index = _find_interleaved_block(table, rows, trial_numbers, learner_codes, block_columns)
        if index is None:
            return None
        sort_columns: tuple[str, ...] = ()
        # The trial number alone serves if it does not restart; numbers that count each cue's trials repeat harmlessly.
        for codes, columns in (
            (learner_codes, (name,)),
            (sequence_codes, (*block_columns, name)),
        ):
            keys = [table.get_column(column).numbers[rows] for column in columns]
            if np.isfinite(keys).all() and _is_unique([codes, *keys]):
                sort_columns = columns
                break
        violations.append(OrderViolation(name, index, sort_columns))
    return min(violations, key=lambda item: not item.sort_columns)


def _is_numbered(table: Table, name: str, nouns: frozenset[str]) -> bool:
    """Return whether column `name` is numeric, and named as the number of one of `nouns`."""
    words = get_name_words(name) - _NUMBER_WORDS
    is_named = bool(words) and words <= nouns
    if nouns is TRIAL_WORDS:
        is_named |= name.casefold() in _TRIAL_NUMBER_NAMES
    return is_named and table.get_column(name).kind == "number"


def _is_unique(columns: Sequence[np.ndarray]) -> bool:
    """Return whether no two rows agree in all `columns`."""
    return bool(compute_combination_codes(columns, len(columns[0])).max() + 1 == len(columns[0]))


def _find_decrease(trial_numbers: FloatArray, sequence_codes: IndexArray) -> int | None:
    """Return the first index at which `trial_numbers` fall within a sequence, unless they only restart with blocks."""
    order = np.argsort(sequence_codes, kind="stable")
    numbers = trial_numbers[order]
    decrease_mask = (np.diff(numbers) < 0) & (np.diff(sequence_codes[order]) == 0)
    if not decrease_mask.any():
        return None
    # If the numbering restarts with each block, numbers repeat, and most decreases return to one of the lowest.
    is_mid_block = numbers[1:][decrease_mask] > np.nanquantile(numbers, _BLOCK_START_QUANTILE)
    if is_mid_block.mean() <= 0.5 and not _is_unique([sequence_codes, trial_numbers]):
        return None
    return int(order[decrease_mask.argmax() + 1])


def _find_interleaved_block(
    table: Table, rows: IndexArray, trial_numbers: FloatArray, learner_codes: IndexArray, block_columns: list[str]
) -> int | None:
    """Return the first index at which a block number falls, if the rows are sorted by trial number across blocks."""
    if not block_columns:
        return None
    order = np.argsort(learner_codes, kind="stable")
    is_same_learner = np.diff(learner_codes[order]) == 0
    is_same_trial = is_same_learner & (np.diff(trial_numbers[order]) == 0)
    for name in block_columns:
        block_steps = np.diff(table.get_column(name).numbers[rows[order]])
        decrease_mask = is_same_learner & (block_steps < 0)
        if decrease_mask.any() and np.mean(is_same_trial & (np.abs(block_steps) > 0)) > 1 / 3:
            return int(order[decrease_mask.argmax() + 1])
    return None
