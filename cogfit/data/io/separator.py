"""Detect the separator of delimited text, and split its first rows into cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from ...options.parsers import SEPARATORS
from ..values import is_number
from .header import HEAD_ROW_COUNT

_SINGLE_COLUMN, _MULTIPLE_SPACES = SEPARATORS["none"], SEPARATORS["spaces"]
WHITESPACE_SEPARATORS = (_MULTIPLE_SPACES, " ")
_MAX_SCORED_COLUMNS = 200

# Browser experiments store entire images in one cell.
csv.field_size_limit(2**31 - 1)


def detect_separator(text: str) -> str:
    """Return the separator that scores best on the first rows of `text`. Ties go to the earliest in `SEPARATORS`."""
    return max(SEPARATORS.values(), key=lambda separator: _score_separator(text, separator))


def normalize_whitespace(text: str, separator: str) -> tuple[str, str]:
    """Rewrite whitespace-aligned `text` with one character between cells, and return it with that character.

    If `separator` is not one of `WHITESPACE_SEPARATORS`, both arguments are returned unchanged.
    """
    if separator not in WHITESPACE_SEPARATORS:
        return text, separator
    text = "\n".join(line.strip() for line in text.split("\n"))
    if separator == _MULTIPLE_SPACES:
        return re.sub(r"[ \t]{2,}", "\t", text), "\t"
    return text.replace("\t", " "), " "


def split_head_rows(text: str, separator: str, row_count: int) -> tuple[list[list[str]], list[int]]:
    """Return the stripped cells of the first `row_count` rows of `text`, and the line number on which each ends."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, end_lines = [], []
    for row in islice(reader, row_count):
        rows.append([cell.strip() for cell in row])
        end_lines.append(reader.line_num)
    return rows, end_lines


def _score_separator(text: str, separator: str) -> tuple[int, ...]:
    """Return a sort key that is higher if `separator` yields numbers below a text row of the same width."""
    head_text = "\n".join(text.split("\n", HEAD_ROW_COUNT)[:HEAD_ROW_COUNT])
    rows, _ = split_head_rows(*normalize_whitespace(head_text, separator), HEAD_ROW_COUNT)
    rows = [row[:_MAX_SCORED_COLUMNS] for row in rows if any(row)]
    numbers_by_row = [[cell for cell in row if is_number(cell)] for row in rows]
    numeric_row_widths = [len(row) for row, numbers in zip(rows, numbers_by_row, strict=True) if numbers]
    width_counts = Counter(numeric_row_widths or map(len, rows))
    modal_width = max(width_counts, key=lambda width: (width_counts[width], width), default=1)
    if (modal_width == 1) != (separator == _SINGLE_COLUMN):
        return (-1,)
    text_row_widths = {len(row) for row, numbers in zip(rows, numbers_by_row, strict=True) if not numbers}
    if separator == _SINGLE_COLUMN and rows and any(map(is_number, rows[0][0].split(","))):
        text_row_widths.clear()  # "NA,5" above "2,6" is a data row, not the header of a decimal-comma column
    if separator in (*WHITESPACE_SEPARATORS, _SINGLE_COLUMN):
        header_score = int(modal_width in text_row_widths or (modal_width > 2 and modal_width - 1 in text_row_widths))
    elif modal_width in text_row_widths:
        header_score = 2
    else:
        header_score = int(max(text_row_widths, default=0) > 1)
    digit_count = sum(character.isdigit() for numbers in numbers_by_row for cell in numbers for character in cell)
    return digit_count > 0, header_score, digit_count
