"""Separate data rows from blank rows, comments, repeated headers, summary rows and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...errors import InputError, NoRowsError
from ...numerics.arrays import BoolArray, IndexArray
from ..column import RawValues, has_text_dtype
from ..table import deduplicate_names
from ..values import BOOLEAN_WORDS, NUMERIC_MISSING_CODES, format_cell, is_number
from .header import Header

_SUMMARY_LABEL = re.compile(
    r"((grand|overall|group|column) )?((sub)?totals?|sum|means?|average|avg|median|overall|summe|gesamt|mittelwert"
    r"|moyenne|totaal)( ?[:(].*)?|.+ (total|mean|average)",
    re.I,
)
_TOTAL_LABEL = re.compile("total|sum|gesamt|totaal", re.I)
# These may also be a participant's initials, so they mark a footer only together with other evidence.
_STATISTIC_LABEL = re.compile(r"(n|m|sd|se|sem|std|st\.? ?dev|variance|min|max|count|all)[:.]?", re.I)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/?A$).*", re.S)  # excludes spreadsheet errors such as #DIV/0!
_END_MARKER = "END OF FILE"  # Gorilla's last row, which also occurs in the middle of concatenated files
_LABEL_COLUMN_COUNT = 3  # summary labels are searched for in this many leading columns
_MAX_FOOTER_ROWS = 100
_MAX_NOTES = 5
_MAX_NOTE_TEXT_LENGTH = 40


@dataclass(frozen=True)
class Body:
    """The columns and the rows of a table that contain data."""

    column_indices: dict[str, int]
    """The index of each retained column, by its unique name."""
    row_indices: IndexArray
    """The indices of the data rows, counted from the first row below the header."""
    notes: tuple[str, ...]
    """Messages about the rows that were excluded as summaries or footnotes."""


class _Grid:
    """The rows below a header, stored by column, with the masks that row classification shares."""

    def __init__(self, header: Header, columns: list[RawValues]) -> None:
        """Index `columns`, and pad the names in `header` to their number."""
        self.header, self.columns = header, columns
        self.names = header.names + [""] * (len(columns) - len(header.names))
        self.empty_mask = np.array([pd.isna(values) for values in columns])  # shape (columns, rows)
        self.non_empty_columns = [index for index in range(len(columns)) if not self.empty_mask[index].all()]

    def get_cell_text(self, row: int, column: int) -> str:
        """Return the stripped text of the cell at `row` and `column`."""
        return format_cell(self.columns[column][row])

    def get_row_texts(self, row: int) -> dict[int, str]:
        """Return the texts of the non-empty cells of `row`, by column index."""
        texts = {column: self.get_cell_text(row, column) for column in self.non_empty_columns}
        return {column: text for column, text in texts.items() if text}

    def get_row_number(self, row: int) -> int:
        """Convert the index `row` to the 1-based row number in the file."""
        return self.header.data_start + row + 1


def detect_body(file_name: str, header: Header, columns: list[RawValues]) -> Body:
    """Identify the data rows and columns in `columns`, which contain every row below `header`.

    Raises:
        NoRowsError: There are no data rows.
        InputError: A row could be either data or a summary of other rows.
    """
    grid = _Grid(header, columns)
    blank_mask: BoolArray = np.asarray(grid.empty_mask.all(axis=0))
    keep_mask = ~blank_mask
    summary_rows = _scan_label_columns(grid, keep_mask)

    # Some programs write a blank row after every row. A blank row then does not indicate the end of the table.
    are_blanks_rare = 2 * (blank_mask[:-1] & keep_mask[1:]).sum() <= keep_mask.sum()
    follows_blank = np.r_[False, blank_mask[:-1]] & are_blanks_rare
    excluded_rows = _detect_footer_rows(grid, keep_mask, follows_blank)
    keep_mask[excluded_rows] = False
    if summary_rows:
        excluded_rows += _confirm_summary_rows(file_name, grid, summary_rows, keep_mask, follows_blank)
        keep_mask[excluded_rows] = False
    if not keep_mask.any():
        raise NoRowsError(
            f"There are no rows of data in {file_name}, so it holds no trials. Check that they were saved."
        )

    has_values = np.asarray((~grid.empty_mask & keep_mask).any(axis=1))
    unique_names = deduplicate_names(grid.names[: len(columns)])
    column_indices = {name: index for index, name in enumerate(unique_names) if grid.names[index] or has_values[index]}
    return Body(column_indices, np.flatnonzero(keep_mask), _describe_excluded_rows(grid, sorted(set(excluded_rows))))


def _scan_label_columns(grid: _Grid, keep_mask: BoolArray) -> dict[int, int]:
    """Clear `keep_mask` at end markers, repeated headers and comments. Return each summary label's column, by row."""
    summary_rows: dict[int, int] = {}
    for column in grid.non_empty_columns[:_LABEL_COLUMN_COUNT]:
        if not has_text_dtype(grid.columns[column]):
            continue
        for row in _find_marked_rows(grid.columns[column], grid.names[column]):
            text = grid.get_cell_text(row, column)
            if text == _END_MARKER:
                keep_mask[row] &= len(grid.get_row_texts(row)) > 1
            elif _SUMMARY_LABEL.fullmatch(text):
                summary_rows.setdefault(row, column)
            elif text == grid.names[column] and (
                len(grid.non_empty_columns) > 1 or text.casefold() not in BOOLEAN_WORDS
            ):
                texts = grid.get_row_texts(row)
                keep_mask[row] &= any(grid.names[index].casefold() != texts[index].casefold() for index in texts)
            elif column == 0 and _COMMENT.fullmatch(text):
                # A label such as "#12" in a text column is data if its row contains a number.
                may_be_label = 0 not in grid.header.numeric_columns and text[1:2] != " "
                keep_mask[row] &= may_be_label and any(map(is_number, grid.get_row_texts(row).values()))
    return summary_rows


def _find_marked_rows(values: RawValues, column_name: str) -> list[int]:
    """Return the rows in which `values` has `column_name`, a comment sign, an end marker or a summary label."""
    marked_levels = []
    for level in values.categories if isinstance(values, pd.Categorical) else pd.unique(values):
        if isinstance(level, str):
            text = level.strip()
            if text in (column_name, _END_MARKER) or text[:1] == "#" or _SUMMARY_LABEL.fullmatch(text):
                marked_levels.append(level)
    if not marked_levels:
        return []
    return np.flatnonzero(pd.Series(values, dtype=object).isin(marked_levels)).tolist()


def _confirm_summary_rows(
    file_name: str, grid: _Grid, summary_rows: dict[int, int], keep_mask: BoolArray, follows_blank: BoolArray
) -> list[int]:
    """Return those of `summary_rows` that are summaries and not data. Raise InputError if a row could be either."""
    data_mask = keep_mask.copy()
    data_mask[list(summary_rows)] = False
    complete_columns = ~grid.empty_mask[:, data_mask].any(axis=1) & data_mask.any()
    last_data_row = np.flatnonzero(data_mask)[-1] if data_mask.any() else len(data_mask)
    interior_labels = {grid.get_cell_text(row, column) for row, column in summary_rows.items() if row < last_data_row}
    complete_rows = {
        row: column
        for row, column in summary_rows.items()
        if keep_mask[row] and not grid.empty_mask[complete_columns, row].any()
    }
    factor_levels = _find_factor_levels(grid, complete_rows, data_mask)
    confirmed_rows = []
    for row, column in summary_rows.items():
        label = grid.get_cell_text(row, column)
        if keep_mask[row] and (column, label) in factor_levels:
            continue
        is_below_data = row > last_data_row
        if row not in complete_rows or column in grid.header.numeric_columns or (is_below_data and follows_blank[row]):
            confirmed_rows.append(row)
        elif (is_below_data and label not in interior_labels) or _TOTAL_LABEL.search(label):
            if row < last_data_row and len(summary_rows) >= data_mask.sum() / 2:
                continue  # the label is as frequent as any other
            raise InputError(
                f'In {file_name}, row {grid.get_row_number(row)} ("{label}") looks like a summary of other rows. '
                f'Delete the row, or if it is data, change its label, for example to "{label}_".'
            )
    return confirmed_rows


def _find_factor_levels(grid: _Grid, summary_rows: dict[int, int], data_mask: BoolArray) -> set[tuple[int, str]]:
    """Return the (column, label) pairs in `summary_rows` that repeat about as often as the column's other labels.

    Such a label, "mean" for example, names a condition. A total never qualifies: it would count every trial twice.
    """
    label_counts = Counter((column, grid.get_cell_text(row, column)) for row, column in summary_rows.items())
    median_counts = {
        column: pd.Series(grid.columns[column][data_mask], dtype=object).value_counts().median()
        for column in set(summary_rows.values())
    }
    return {
        (column, label)
        for (column, label), count in label_counts.items()
        if count > 1
        and column not in grid.header.numeric_columns
        and not 2 * count <= median_counts[column]  # the median is NaN if there are no other labels
        and not _TOTAL_LABEL.search(label)
    }


def _detect_footer_rows(grid: _Grid, keep_mask: BoolArray, follows_blank: BoolArray) -> list[int]:
    """Return the trailing rows of notes and statistics. An uncertain row is kept: its text raises an error later."""
    numeric_columns = grid.header.numeric_columns
    footer_rows: list[int] = []
    pending_rows: list[int] = []  # these belong to the footer only if a footer or summary row is above them
    for row in reversed(np.flatnonzero(keep_mask)[-_MAX_FOOTER_ROWS:].tolist()):
        texts = grid.get_row_texts(row)
        column, text = next(iter(texts.items()), (0, ""))
        if is_number(text) or text.casefold() in NUMERIC_MISSING_CODES | BOOLEAN_WORDS.keys() or text[0].isdigit():
            break
        in_numeric_column = column in numeric_columns
        is_text_only = not any(map(is_number, texts.values()))
        is_single_cell = len(texts) == 1 < len(grid.non_empty_columns)
        is_note = bool(numeric_columns) and (
            (is_text_only and follows_blank[row])
            or (is_single_cell and (in_numeric_column or " " in text or text == "```"))
            or (is_text_only and in_numeric_column and " " in text)
        )
        is_statistic = bool(_STATISTIC_LABEL.fullmatch(text)) or text.endswith(":")
        if is_note or (is_statistic and (in_numeric_column or follows_blank[row])):
            footer_rows += [*pending_rows, row]
            pending_rows = []
        elif _SUMMARY_LABEL.fullmatch(text):
            footer_rows += pending_rows
            pending_rows = []
        elif is_statistic or is_text_only:
            pending_rows.append(row)
        else:
            break
    return footer_rows


def _describe_excluded_rows(grid: _Grid, rows: list[int]) -> tuple[str, ...]:
    """Return a message for each of the first excluded `rows`, and their total if there are more."""
    notes = []
    for row in rows[:_MAX_NOTES]:
        text = next(iter(grid.get_row_texts(row).values()), "")[:_MAX_NOTE_TEXT_LENGTH]
        notes.append(f'Row {grid.get_row_number(row)} ("{text}") was left out as a summary or a note.')
    if len(rows) > _MAX_NOTES:
        notes.append(f"In all, {len(rows):,} such rows were left out.")
    return tuple(notes)
