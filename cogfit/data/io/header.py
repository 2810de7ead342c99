"""Detect the header row and the first data row among the first rows of a file or worksheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import median_high

from ...errors import InputError
from ..table import fold_text
from ..values import NUMERIC_MISSING_CODES, is_number
from .numeric_header import is_numeric_header

HEAD_ROW_COUNT = 300  # the number of rows that layout detection inspects

_UNIT = re.compile(r"\(.*\)|\[.*\]|m?s|m?secs?|(milli)?seconds|min(utes)?|h|hours|days|deg|rad|hz|%|n|count|-|", re.I)
_QUALTRICS_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_MAX_QUALTRICS_HEADER_ROW = 10
_EPRIME_PREAMBLE_ROW_COUNT = 3  # E-Prime writes variable types and levels above the names


@dataclass(frozen=True)
class Header:
    """The column names of a table, and where its data begin."""

    names: list[str]
    """Empty if the file has no header."""
    data_start: int
    """The number of rows that precede the data."""
    numeric_columns: frozenset[int]
    """The indices of the columns that contain mostly numbers."""
    row_number: int = 0
    """The 1-based number of the header row, or 0 if there is none."""


def resolve_header(file_name: str, head_rows: Sequence[Sequence[str]], row_number: int | None) -> Header:
    """Return the header of a table.

    Args:
        file_name: The name to use in messages.
        head_rows: The stripped cells of the first rows.
        row_number: The 1-based header row, 0 for no header, or None to detect it.

    Raises:
        InputError: The row `row_number` is empty or does not exist.
    """
    survey_header = _detect_survey_header(head_rows)
    if survey_header and row_number in (None, survey_header.row_number):
        return survey_header
    if row_number is None:
        return _detect_first_header(head_rows)
    if row_number == 0:
        return Header([], 0, _detect_header(head_rows).numeric_columns)
    if row_number > len(head_rows) or not any(head_rows[row_number - 1]):
        raise InputError(
            f"Row {row_number} of {file_name} is empty, so it cannot be the header. Choose another row.", "header"
        )
    detected = _detect_first_header(head_rows[row_number - 1 :])
    has_units_row = (detected.row_number, detected.data_start) == (1, 2)
    return Header(list(head_rows[row_number - 1]), row_number + has_units_row, detected.numeric_columns, row_number)


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded and without whitespace."""
    return "".join(fold_text(name).split())


def is_repeated_header(row: Sequence[str], names: Sequence[str]) -> bool:
    """Return whether `row` is another header of the table with `names`: at least half of its names, in any order."""
    header_keys = [normalize_column_name(name) for name in names if name]
    row_keys = [normalize_column_name(cell) for cell in row if cell]
    shared_keys = set(row_keys) & set(header_keys)
    return (
        len(shared_keys) >= max(2, min(len(row_keys), len(header_keys)) / 2)
        and not any(map(is_number, set(row_keys) - shared_keys))
        and not all(map(is_number, shared_keys))
        and len(row_keys) - len(set(row_keys)) <= len(header_keys) - len(set(header_keys))
    )


def _detect_survey_header(rows: Sequence[Sequence[str]]) -> Header | None:
    """Return the header of a Qualtrics export: names, then question texts, then (except in workbooks) import IDs."""
    for index, row in enumerate(rows[:_MAX_QUALTRICS_HEADER_ROW]):
        if index and any(row) and all(_QUALTRICS_IMPORT_ID.match(cell) for cell in row if cell):
            header_row = index - 2 if index >= 2 and any(rows[index - 2]) else index - 1
            data_start = index + 1
            break
    else:
        if len(rows) < 2 or not _is_question_text_row(rows[1], rows[0]):
            return None
        header_row, data_start = 0, 2
    numeric_columns = _detect_header([rows[header_row], *rows[data_start:]]).numeric_columns
    return Header(list(rows[header_row]), data_start, numeric_columns, header_row + 1)


def _is_question_text_row(row: Sequence[str], names: Sequence[str]) -> bool:
    """Return whether `row` describes the columns `names`, repeating some, as "Start Date" does below "StartDate"."""
    pairs = zip(names, row, strict=False)
    repeats = [
        (name, cell) for name, cell in pairs if name and normalize_column_name(name) == normalize_column_name(cell)
    ]
    return len(repeats) >= 2 and any(" " in cell and " " not in name for name, cell in repeats)


def _detect_first_header(rows: Sequence[Sequence[str]]) -> Header:
    """Detect the header from the first section of `rows`, because a joined file's sections may differ in layout."""
    header = _detect_header(rows)
    if not header.names:
        first_row, *body_rows = rows[header.data_start :] or [[]]
        if is_numeric_header(first_row, body_rows):
            row_number = header.data_start + 1
            return replace(header, names=list(first_row), data_start=row_number, row_number=row_number)
        return header
    names = set(header.names) - {""}
    header_rows = [
        index for index, row in enumerate(rows) if not names.isdisjoint(row) and is_repeated_header(row, header.names)
    ]
    if len(header_rows) > 1:
        first_section = rows[: header_rows[1]]
        if any(is_number(cell) for row in first_section[header_rows[0] + 1 :] for cell in row):
            first_header = _detect_header(first_section)
            if first_header.row_number == header_rows[0] + 1:
                return first_header
    return header


def _detect_header(rows: Sequence[Sequence[str]]) -> Header:
    """Select, among the `rows` above the first data row, the one that best covers the data's columns."""
    filled, numbers, words = _classify_cells(rows)
    comment_rows = {index for index in filled if 0 in words[index] and rows[index][0].startswith("#")}
    rows_with_numbers = [index for index in filled if numbers[index]]
    data_rows = [index for index in rows_with_numbers if index not in comment_rows] or rows_with_numbers
    if not data_rows:
        if not filled:
            return Header([], 0, frozenset())
        widest_row = max(filled, key=lambda index: (index not in comment_rows, len(filled[index])))
        return Header(list(rows[widest_row]), widest_row + 1, frozenset(), widest_row + 1)

    # The last two thirds represent the table best, because settings listed above it also contain numbers.
    typical_rows = data_rows[len(data_rows) // 3 :]
    number_counts = Counter(column for index in typical_rows for column in numbers[index])
    word_counts = Counter(column for index in typical_rows for column in words[index])
    numeric_columns = frozenset(column for column, count in number_counts.items() if count >= word_counts[column])
    data_columns = {column for index in typical_rows for column in filled[index]}
    median_width = median_high(len(filled[index]) for index in typical_rows)
    first_data_row = next(
        (index for index in data_rows if len(filled[index]) >= median_width and not words[index] & numeric_columns),
        typical_rows[0],
    )

    def is_header_candidate(index: int) -> bool:
        """Return whether the row `index` is wide enough, and has a word above the first numeric column it covers."""
        # Later names may be numbers, as in "id,1,2,3". A header above row names omits one column.
        covered_numeric = (numbers[index] | words[index]) & numeric_columns
        named_count = len(filled[index]) + (not rows[index][0])
        is_wide = 2 * named_count > median_width or len(rows[index]) == median_width - 1
        return is_wide and bool(words[index]) and (not covered_numeric or min(covered_numeric) in words[index])

    def is_units_row(index: int) -> bool:
        """Return whether the row `index` contains only units of measurement, and follows a non-empty row."""
        return index in filled and index - 1 in filled and all(_UNIT.fullmatch(cell) for cell in rows[index])

    def score_header(index: int) -> tuple[int, ...]:
        """Return a sort key that is higher the more the row `index` resembles a header."""
        row = rows[index]
        covered_count = len(filled[index] & data_columns)
        is_prose_comment = index in comment_rows and not row[0][1:2].strip() and row[0] != "#"
        prose_score = sum(cell.count(" ") + cell.endswith(":") for cell in row)
        return (
            not is_prose_comment,
            covered_count,
            not is_units_row(index),
            len(words[index] & data_columns),
            covered_count - len(filled[index]),
            index + 1 in filled,
            -prose_score,
        )

    candidates = (index for index in filled if index < first_data_row and is_header_candidate(index))
    header_row = max(candidates, key=score_header, default=None)
    if header_row is not None:
        names = list(rows[header_row])
        is_comment, extra_count = header_row in comment_rows, len(filled[header_row]) - len(data_columns)
        if not is_comment or extra_count <= 1:
            if is_comment and (names[0] != "#" or extra_count > 0):
                # NumPy writes its header as a comment.
                names = names[1:] if names[0] == "#" else [names[0].removeprefix("# "), *names[1:]]
            has_units_row = is_units_row(header_row + 1) and not numbers[header_row + 1]
            return Header(names, header_row + 1 + has_units_row, numeric_columns, header_row + 1)
    data_start = min(
        index
        for index in data_rows
        if index >= first_data_row or min(filled[index]) not in words[index] or index in typical_rows
    )
    return Header([], data_start, numeric_columns)


def _classify_cells(rows: Sequence[Sequence[str]]) -> tuple[dict[int, set[int]], ...]:
    """Return, by index of non-empty row, the column indices of its non-empty cells, its numbers and its words."""
    is_numeric = cache(lambda cell: is_number(cell) or cell.casefold() in ("true", "false"))
    is_eprime = [row[:1] for row in rows[:2]] == [["STRING"], ["EXPNAME"]]
    filled, numbers, words = {}, {}, {}
    for index in range(_EPRIME_PREAMBLE_ROW_COUNT if is_eprime else 0, len(rows)):
        row = rows[index]
        if columns := {column for column, cell in enumerate(row) if cell}:
            filled[index] = columns
            numbers[index] = {column for column in columns if is_numeric(row[column])}
            words[index] = {
                column for column in columns - numbers[index] if row[column].casefold() not in NUMERIC_MISSING_CODES
            }
    return filled, numbers, words
