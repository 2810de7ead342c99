"""Read Excel and OpenDocument workbooks, and other grids of typed cells."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ...errors import InputError, NoRowsError, build_unknown_name_error
from ...spec import Spec
from ..table import RowOrigin, Table, build_raw_columns, fold_text, validate_table_size
from ..values import detect_decimal_marks, format_cell
from .body import detect_body
from .header import HEAD_ROW_COUNT, resolve_header
from .hidden_rows import find_hidden_rows
from .repeated_headers import align_sections
from .workbook_size import validate_workbook_size

_MAX_SHEET_REMEDIES = 6
_MAX_NOTE_SHEET_ROWS = 2  # an unreadable sheet with more rows is a malformed table, not a note
_MAX_SETTINGS_SHEET_ROWS = 20  # a sheet with no header and more rows is data, not a list of settings


def read_workbook(content: bytes, file_name: str, spec: Spec) -> Table:
    """Read the worksheet `spec.sheet` of the workbook `content`, or else the first visible one that contains data.

    Raises:
        InputError: The workbook or the sheet cannot be read. The remedies offer the other visible sheets.
    """
    workbook, sheet_names, visible_names = open_workbook(content, file_name)
    try:
        if spec.sheet:
            matches = [name for name in sheet_names if fold_text(name.strip()) == fold_text(spec.sheet)]
            if not matches:
                raise build_unknown_name_error(f"sheet in {file_name} called", spec.sheet, sheet_names, "sheet")
            table = _read_sheet(_load_sheet_rows(workbook, matches[0], file_name), matches[0], file_name, spec)
        else:
            table = _read_first_data_sheet(workbook, visible_names, file_name, spec)
    except InputError as error:
        if spec.sheet or len(visible_names) > 1:
            alternatives = [name for name in visible_names if name != spec.sheet][:_MAX_SHEET_REMEDIES]
            error.remedies += tuple((f'Read sheet "{name}"', {"sheet": name}) for name in alternatives)
        raise
    (origin,) = table.origins
    hidden_mask = find_hidden_rows(content, table.read_settings["sheet"], origin.row_numbers)
    return replace(table, sheets=sheet_names, origins=(origin._replace(hidden_mask=hidden_mask),))


def open_workbook(content: bytes, file_name: str) -> tuple[Any, tuple[str, ...], list[str]]:
    """Return the calamine workbook for `content`, the names of all its worksheets, and those of the visible ones.

    Raises:
        InputError: The workbook is damaged, encrypted or too large.
    """
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with _translate_reader_errors(file_name):
        if content.startswith(b"PK"):
            validate_workbook_size(content, file_name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return workbook, tuple(sheet.name for sheet in sheets), visible_names


def read_grid(rows: Sequence[Sequence[object]], file_name: str, spec: Spec) -> Table:
    """Read `rows` of typed cells as a table, with the `header` and `decimal` options of `spec`.

    Raises:
        InputError: The grid is too large, has no data rows, or has an ambiguous summary row.
    """
    validate_table_size(file_name, len(rows) - 1, max(map(len, rows)))
    head_rows = rows[: HEAD_ROW_COUNT + (spec.header or 0)]
    head_texts = [[format_cell(_normalize_cell(cell)) for cell in row] for row in head_rows]
    header = resolve_header(file_name, head_texts, spec.header)
    # Transposing with the header row retains the columns that have a name but no cells.
    transposed = zip_longest(header.names or [""], *rows[header.data_start :])
    columns = [np.array([_normalize_cell(cell) for cell in cells[1:]], dtype=object) for cells in transposed]
    header, columns = align_sections(file_name, header, columns, columns.__getitem__)
    body = detect_body(file_name, header, columns)
    values_by_name = {name: columns[index][body.row_indices] for name, index in body.column_indices.items()}
    head_cells = (cell for values in values_by_name.values() for cell in values[:HEAD_ROW_COUNT])
    raw_columns = build_raw_columns(values_by_name, frozenset(spec.decimal) or detect_decimal_marks(head_cells))
    origin = RowOrigin(file_name, body.row_indices + header.data_start + 1)
    return Table(file_name, raw_columns, (origin,), body.notes, {"header": str(header.row_number)})


def _read_first_data_sheet(workbook: Any, sheet_names: list[str], file_name: str, spec: Spec) -> Table:
    """Read the first of `sheet_names` that contains numeric data, falling back on a sheet of notes or settings."""
    fallback: Table | InputError | None = None
    for sheet_name in sheet_names:
        rows = _load_sheet_rows(workbook, sheet_name, file_name)
        if not rows:
            continue
        try:
            table = _read_sheet(rows, sheet_name, file_name, spec)
        except InputError as error:
            if len(rows) > _MAX_NOTE_SHEET_ROWS:
                raise  # the next sheet must not silently replace a malformed table
            fallback = fallback or error
            continue
        if _is_data_table(table):
            return table
        if not isinstance(fallback, Table):
            fallback = table
    if isinstance(fallback, Table):
        return fallback
    raise fallback or NoRowsError(f"Every visible sheet of {file_name} is empty. Put the table on the first sheet.")


def _is_data_table(table: Table) -> bool:
    """Return whether `table` has a non-empty numeric column, and either a header or many rows."""
    has_header = any(not re.fullmatch(r"column\d+", name) for name in table.column_names)
    if not has_header and len(table) <= _MAX_SETTINGS_SHEET_ROWS:
        return False
    columns = (table.get_column(name) for name in table.column_names)
    return any(column.kind == "number" and not column.missing_mask.all() for column in columns)


def _read_sheet(rows: Sequence[Sequence[object]], sheet_name: str, file_name: str, spec: Spec) -> Table:
    """Read the `rows` of a worksheet, and record `sheet_name` in the table's read settings."""
    if not rows:
        raise NoRowsError(f'The sheet "{sheet_name}" of {file_name} is empty. Choose another sheet.', "sheet")
    table = read_grid(rows, file_name, spec)
    return replace(table, read_settings={"sheet": sheet_name} | table.read_settings)


def _normalize_cell(cell: object) -> object:
    """Return `cell` as a number, as stripped text, or as NaN if it is empty."""
    if isinstance(cell, int | float):
        return cell
    if cell is None:
        return np.nan
    # Error cells, such as #DIV/0!, and dates become text, so that neither is read as a number.
    return str(getattr(cell, "value", cell)).strip() or np.nan


def _load_sheet_rows(workbook: Any, sheet_name: str, file_name: str) -> Sequence[Sequence[object]]:
    """Return the rows of the worksheet `sheet_name`, starting at cell A1."""
    with _translate_reader_errors(file_name):
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
        if sheet.end is None:
            return []
        validate_table_size(file_name, sheet.end[0], sheet.end[1] + 1)
        return sheet.to_python(skip_empty_area=False, preserve_errors=True)


@contextmanager
def _translate_reader_errors(file_name: str) -> Iterator[None]:
    """Convert any failure of the workbook reader to an InputError about `file_name`."""
    try:
        yield
    except (InputError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException:  # a Rust panic in calamine does not derive from Exception
        raise InputError(
            f"{file_name} is damaged, has a password, or is not a workbook. Open it and save the table as .xlsx or CSV."
        ) from None
