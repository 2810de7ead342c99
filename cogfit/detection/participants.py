"""Detection of the column that identifies the participants, from the arrangement of its values."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..data.column_expressions import factorize_column
from ..data.file_names import FILE_PARTICIPANT_COLUMN
from ..data.table import Table
from ..numerics.arrays import BoolArray, IndexArray
from .column_roles import find_named_participant_column
from .identifiers import (
    BLOCK_WORDS,
    DEMOGRAPHIC_WORDS,
    TRIAL_WORDS,
    NameEvidence,
    classify_file_names,
    classify_labels,
    classify_name,
    get_name_words,
    is_identifier_label,
)
from .sequences import is_clock, is_counter
from .vocabulary import DELAY_WORDS, GROUP_WORDS, INTENSITY_WORDS

FILE_COLUMN = "file"
MIN_ANONYMOUS_LABEL_COUNT = 5  # fewer unexplained labels are usually conditions

_FILE_NAME_COLUMNS = (FILE_COLUMN, FILE_PARTICIPANT_COLUMN)
_SORT_KEY_WORDS = TRIAL_WORDS | {*DELAY_WORDS, *INTENSITY_WORDS, "x"}
_MAX_COLUMN_COUNT = 100
_MAX_PROFILED_COLUMNS = 8
_HEAD_ROW_COUNT = 400
_MAX_EVIDENCE_ROWS = 20_000
_MAX_CLASSIFIED_LABELS = 50
_MAX_RUNS_PER_LABEL = 4  # a label recurs in each group whose numbering restarts, or in each session
_MIN_MEAN_RUN_LENGTH = 3
_MIN_RESTART_FRACTION = 0.8
_MIN_SESSION_GAP_RATIO = 20  # of a clock's step between two participants to its median step
_DETECTIONS: WeakKeyDictionary[Table, "ParticipantDetection"] = WeakKeyDictionary()


@dataclass(frozen=True)
class ParticipantCandidate:
    """A column whose labels are arranged as participants' would be.

    Attributes:
        name: The column.
        label_count: The number of distinct labels.
        is_settled: Whether further evidence shows that the labels are participants.
        restarts_trials: Whether a trial counter restarts, or a new file begins, where the label changes.
        runs_per_label: The mean number of runs of consecutive rows that a label has.
    """

    name: str
    label_count: int
    is_settled: bool
    restarts_trials: bool = False
    runs_per_label: float = 1.0


@dataclass(frozen=True)
class ParticipantDetection:
    """The result of the search for the participants.

    Attributes:
        column: The participant column if the data settle it, and otherwise "".
        is_named: Whether the name of `column` denotes a participant identifier and nothing else.
        candidates: The columns that could be the participants instead, likeliest first.
    """

    column: str = ""
    is_named: bool = False
    candidates: tuple[ParticipantCandidate, ...] = ()


def detect_participants(table: Table) -> ParticipantDetection:
    """Return the participant column of `table`, or the columns that could be it. The result is cached."""
    detection = _DETECTIONS.get(table)
    if detection is None:
        detection = _DETECTIONS[table] = _detect_participants(table)
    return detection


def compute_value_codes(table: Table, name: str) -> IndexArray:
    """Return a code for each row's value in column `name`, or −1 if it is missing, without reading numbers as text."""
    column = table.get_column(name)
    if column.kind == "number" and not column.non_numeric_mask.any():
        return pd.factorize(column.numbers)[0]
    return np.where(column.missing_mask, -1, factorize_column(table, name)[0])


def sample_raw_values(table: Table, name: str, rows: IndexArray | slice) -> np.ndarray:
    """Return values of column `name` that are equal where `rows` are, if possible without parsing the column."""
    raw_column = table.raw_columns[name]
    if len(raw_column.segments) == 1:
        indices = rows if raw_column.value_indices is None else raw_column.value_indices[rows]
        return np.asarray(raw_column.segments[0].values[indices])
    column = table.get_column(name)
    if column.kind == "number":
        return column.numbers[rows]
    codes, texts = column.codes_and_labels
    return np.asarray(texts[codes[rows]])


def has_file_column(table: Table) -> bool:
    """Return whether `table` joins several files, whose names are then in `FILE_COLUMN`."""
    return len(table.origins) > 1 and FILE_COLUMN in table.raw_columns


def _detect_participants(table: Table) -> ParticipantDetection:
    """Compute the result of `detect_participants`."""
    named_column = find_named_participant_column(table) or ""
    has_files = has_file_column(table)
    if named_column and not _is_uninformative(table, named_column, has_files):
        return ParticipantDetection(named_column, True, _find_unlabeled_files(table, named_column) if has_files else ())

    candidates: list[ParticipantCandidate] = []
    profiled_count = 0
    names = [name for name in table.column_names[:_MAX_COLUMN_COUNT] if classify_name(name) != NameEvidence.OTHER_ROLE]
    for name in sorted(names, key=lambda name: classify_name(name).value):
        if name == named_column or name in table.formulas or (has_files and name in _FILE_NAME_COLUMNS):
            continue
        if classify_name(name) is NameEvidence.PARTICIPANT:
            if _holds_labels(table, name):
                return ParticipantDetection(name, is_named=True)
        elif profiled_count < _MAX_PROFILED_COLUMNS and _starts_like_labels(table, name):
            profiled_count += 1
            if candidate := _profile_column(table, name):
                candidates.append(candidate)
    candidates.sort(key=lambda item: (not item.is_settled, item.runs_per_label))
    if candidates and candidates[0].is_settled:
        return ParticipantDetection(candidates[0].name)
    if has_files and FILE_PARTICIPANT_COLUMN in table.raw_columns:
        return ParticipantDetection(FILE_PARTICIPANT_COLUMN)
    if has_files and (file_candidate := _profile_files(table, candidates)):
        if file_candidate.is_settled:
            return ParticipantDetection(FILE_COLUMN)
        candidates.append(file_candidate)
    return (
        ParticipantDetection(named_column, True) if named_column else ParticipantDetection(candidates=tuple(candidates))
    )


def _is_uninformative(table: Table, name: str, has_files: bool) -> bool:
    """Return whether column `name`, though named like participants, is blank, or an "id" of something else."""
    if has_files and table.get_column(name).missing_mask.all():
        return True
    if get_name_words(name) != {"id"}:
        return False
    if any(classify_name(other) is NameEvidence.PARTICIPANT for other in table.column_names[:_MAX_COLUMN_COUNT]):
        return True
    head = sample_raw_values(table, name, slice(_HEAD_ROW_COUNT))
    if head.dtype.kind == "O" or not is_counter(head.astype(float)):
        return False
    numbers = table.get_column(name).numbers
    return bool(np.all(np.diff(numbers) > 0))


def _find_unlabeled_files(table: Table, name: str) -> tuple[ParticipantCandidate, ...]:
    """Return the files as a candidate if they are named like participants, but column `name` has a single label.

    Experiment software writes a default label if none is entered.
    """
    if classify_file_names([origin.file_name for origin in table.origins]) is not NameEvidence.PARTICIPANT:
        return ()
    if compute_value_codes(table, name).max() > 0:
        return ()
    column = FILE_PARTICIPANT_COLUMN if FILE_PARTICIPANT_COLUMN in table.raw_columns else FILE_COLUMN
    return (ParticipantCandidate(column, len(factorize_column(table, column)[1]), False, restarts_trials=True),)


def _holds_labels(table: Table, name: str) -> bool:
    """Return whether column `name` has values, and they are text or integers."""
    column = table.get_column(name)
    return not column.missing_mask.all() and not np.any(column.numbers[:_MAX_EVIDENCE_ROWS] % 1 > 0)


def _starts_like_labels(table: Table, name: str) -> bool:
    """Return whether the first rows of column `name` hold runs, cycles or identifiers. Most columns fail here."""
    head = sample_raw_values(table, name, slice(_HEAD_ROW_COUNT))
    if len(head) < 2 * _MIN_MEAN_RUN_LENGTH or (head.dtype.kind == "f" and head[-1] % 1 > 0):
        return False
    if classify_name(name) is NameEvidence.IDENTIFIER or (isinstance(head[0], str) and is_identifier_label(head[0])):
        return True
    run_count = 1 + np.count_nonzero(head[1:] != head[:-1])
    if _MIN_MEAN_RUN_LENGTH * run_count > len(head):
        return _is_cyclic(head)
    return bool(run_count <= _MAX_RUNS_PER_LABEL * len(pd.unique(head)))


def _is_cyclic(values: np.ndarray) -> bool:
    """Return whether `values` repeat one sequence of many labels, as participants do in rows sorted by trial."""
    period = int(np.argmax(values[1:] == values[0])) + 1
    return period >= MIN_ANONYMOUS_LABEL_COUNT and bool(np.all(values[period:] == values[:-period]))


def _profile_column(table: Table, name: str) -> ParticipantCandidate | None:
    """Return column `name` as a candidate, or None if its values cannot be participants."""
    if not _holds_labels(table, name):
        return None
    column, codes = table.get_column(name), compute_value_codes(table, name)
    rows = np.flatnonzero(codes >= 0)
    codes = codes[rows]
    label_count = int(np.count_nonzero(np.bincount(codes)))
    if label_count < 2 or 2 * len(rows) < len(table) or _MIN_MEAN_RUN_LENGTH * label_count > len(rows):
        return None
    change_mask = np.diff(codes) != 0
    runs_per_label = (1 + np.count_nonzero(change_mask)) / label_count
    has_runs = runs_per_label <= _MAX_RUNS_PER_LABEL and change_mask.mean() <= 1 / _MIN_MEAN_RUN_LENGTH
    rows, codes, change_mask = (
        rows[:_MAX_EVIDENCE_ROWS],
        codes[:_MAX_EVIDENCE_ROWS],
        change_mask[: _MAX_EVIDENCE_ROWS - 1],
    )

    label_evidence = NameEvidence.UNKNOWN
    if column.kind == "text":
        first_rows = rows[np.unique(codes, return_index=True)[1][:_MAX_CLASSIFIED_LABELS]]
        label_evidence = classify_labels([column.get_label(row) for row in first_rows])
    elif np.nanmin(column.numbers) < 0 or np.nanmax(column.numbers) <= 1:  # a signed level or a flag
        return None
    name_evidence = classify_name(name)
    if label_evidence is NameEvidence.OTHER_ROLE:
        return None
    if label_evidence is NameEvidence.PARTICIPANT or (has_runs and name_evidence is NameEvidence.INDIVIDUAL):
        return ParticipantCandidate(name, label_count, True, runs_per_label=runs_per_label)
    has_many_labels = label_count >= MIN_ANONYMOUS_LABEL_COUNT
    if not has_runs:
        is_identifier = label_evidence is not NameEvidence.UNKNOWN or name_evidence is not NameEvidence.UNKNOWN
        if not has_many_labels or not (is_identifier or _is_cyclic_factor(table, codes, rows)):
            return None
        return ParticipantCandidate(name, label_count, False, runs_per_label=runs_per_label)
    if not change_mask.any():
        return ParticipantCandidate(name, label_count, False, runs_per_label=runs_per_label)

    relations = _collect_relations(table, name, rows, change_mask)
    if "continues" in relations:
        return None
    restarts_trials = "trials restart" in relations
    has_participant_evidence = (
        label_evidence is NameEvidence.INDIVIDUAL
        or "demographic" in relations
        or "blocks restart" in relations
        or ("group" in relations and restarts_trials)
    )
    # Recurring labels can be blocks within the participants, unless they recur in groups.
    is_outermost = runs_per_label == 1 or ("group" in relations and relations.isdisjoint({"nested"}))
    is_settled = has_many_labels and has_participant_evidence and is_outermost
    return ParticipantCandidate(name, label_count, is_settled, restarts_trials, runs_per_label)


def _is_cyclic_factor(table: Table, codes: IndexArray, rows: IndexArray) -> bool:
    """Return whether the labels `codes` of `rows` cycle while a trial number or a predictor stays constant.

    A cycle within the runs of anything else is more likely to number the trials or stimuli of each block.
    """
    codes, rows = codes[:_HEAD_ROW_COUNT], rows[:_HEAD_ROW_COUNT]
    if not _is_cyclic(codes):
        return False
    for name in table.column_names[:_MAX_COLUMN_COUNT]:
        if get_name_words(name) & _SORT_KEY_WORDS:
            values = sample_raw_values(table, name, rows)
            if np.array_equal(values[1:] != values[:-1], codes[1:] == codes[0]):
                return True
    return False


def _collect_relations(table: Table, name: str, rows: IndexArray, change_mask: BoolArray) -> set[str]:
    """Return how the other columns behave in `rows` where the label in column `name` changes.

    Args:
        table: The data.
        name: The candidate column.
        rows: Rows that have a label, in table order.
        change_mask: Whether the label differs between each of `rows` and the next, shape (rows − 1,).

    Returns:
        Any of "continues" (a trial counter or clock runs on, so the labels divide one session), "trials restart",
        "blocks restart", "demographic" and "group" (such a column changes only with the label), and "nested" (so does
        an unexplained column, which could be the participants).
    """
    relations = set()
    for other_name in table.column_names[:_MAX_COLUMN_COUNT]:
        if other_name == name:
            continue
        words, values = get_name_words(other_name), sample_raw_values(table, other_name, rows)
        other_change_mask = np.diff(pd.factorize(values)[0]) != 0
        if not other_change_mask.any():
            continue
        if not np.any(other_change_mask & ~change_mask):
            if words & DEMOGRAPHIC_WORDS:
                relations.add("demographic")
            elif not words.isdisjoint(GROUP_WORDS):
                relations.add("group")
            elif classify_name(other_name) is not NameEvidence.OTHER_ROLE:
                relations.add("nested")
            continue
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            continue
        numbers = values.astype(float)
        steps = np.diff(numbers)
        inner_steps, boundary_steps = steps[~change_mask], steps[change_mask]
        restarts = np.mean(boundary_steps < 0) >= _MIN_RESTART_FRACTION
        if restarts and words & BLOCK_WORDS and not words & TRIAL_WORDS and np.all(inner_steps >= 0):
            relations.add("blocks restart")
        elif restarts and (words & TRIAL_WORDS or is_counter(numbers)):
            relations.add("trials restart")
        elif np.all(steps >= 0) and (words & TRIAL_WORDS or is_clock(numbers)):
            # Other counters may be row numbers, which run on across participants too.
            has_gaps = np.median(boundary_steps) > _MIN_SESSION_GAP_RATIO * np.median(inner_steps)
            if not has_gaps:
                relations.add("continues")
    return relations


def _profile_files(table: Table, candidates: list[ParticipantCandidate]) -> ParticipantCandidate | None:
    """Return the file names as a candidate, or None if the files are parts of one participant's data."""
    file_names = [origin.file_name for origin in table.origins]
    evidence = classify_file_names(file_names)
    if evidence is NameEvidence.OTHER_ROLE or len(table) < _MIN_MEAN_RUN_LENGTH * len(file_names):
        return None
    if evidence is NameEvidence.PARTICIPANT:
        return ParticipantCandidate(FILE_COLUMN, len(file_names), True)
    codes = compute_value_codes(table, FILE_COLUMN)[:_MAX_EVIDENCE_ROWS]
    change_mask = np.diff(codes) != 0
    relations = _collect_relations(table, FILE_COLUMN, np.arange(len(codes)), change_mask) if change_mask.any() else ()
    if "continues" in relations:
        return None
    # A file can also hold a group of participants, whose labels then occur in no other file.
    has_finer_candidate = any(item.runs_per_label == 1 and item.label_count > len(file_names) for item in candidates)
    is_numerous = evidence is NameEvidence.IDENTIFIER or len(file_names) >= MIN_ANONYMOUS_LABEL_COUNT
    is_settled = is_numerous and not has_finer_candidate
    return ParticipantCandidate(FILE_COLUMN, len(file_names), is_settled, restarts_trials=True)
