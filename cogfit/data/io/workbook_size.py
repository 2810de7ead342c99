"""Reject workbooks that would exhaust memory: calamine allocates every cell up to the last one used, or aborts."""

import io
import re
import zipfile
from functools import lru_cache
from string import digits
from xml.parsers import expat

from ...errors import InputError
from ...limits import get_limit
from .paths import BYTES_PER_MB

# A sheet with more than `_MAX_SPARSE_CELLS` cells may have at most `_MAX_CELLS_PER_VALUE` cells for each value.
_MAX_SPARSE_CELLS = 5_000_000
_MAX_CELLS_PER_VALUE = 50
_XLSB_ROW_RECORD = 0
_XLSB_VALUE_RECORDS = range(2, 12)


def validate_workbook_size(content: bytes, file_name: str) -> None:
    """Raise InputError if the ZIP workbook `content` is too large when decompressed, or a sheet's extent is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > get_limit("workbook_mb") * BYTES_PER_MB:
            raise InputError(
                f"{file_name} unpacks to more than {get_limit('workbook_mb'):,} MB. Save the table as CSV."
            )
        for member in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml|content\.xml", member, re.I):
                scanner, parser = _ExtentScanner(file_name), expat.ParserCreate()
                is_ods = member == "content.xml"
                parser.StartElementHandler = scanner.handle_ods_element if is_ods else scanner.handle_xlsx_element
                with archive.open(member) as sheet:
                    parser.ParseFile(sheet)
                scanner.finish_sheet()
            elif re.fullmatch(r"xl/worksheets/(?!binaryIndex)[^/]+\.bin", member, re.I):
                _ExtentScanner(file_name).scan_xlsb_sheet(archive.read(member))


class _ExtentScanner:
    """Measures the extent of the cells with values. A sheet's declared size may be absent or inflated by formatting."""

    def __init__(self, file_name: str) -> None:
        """Start before the first cell. Row and column numbers are 1-based."""
        self.file_name = file_name
        self.row = self.column = self.max_row = self.max_column = self.value_count = 0

    def handle_xlsx_element(self, tag: str, attributes: dict[str, str]) -> None:
        """Process the start `tag` of an element in an .xlsx worksheet."""
        tag = tag.rpartition(":")[2]
        if tag == "c":
            if letters := attributes.get("r", "").rstrip(digits):
                self.row, self.column = int(attributes["r"][len(letters) :]), _parse_column_letters(letters)
            else:
                self.column += 1
        elif tag in ("v", "is"):
            self._record_value()
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0

    def handle_ods_element(self, tag: str, attributes: dict[str, str]) -> None:
        """Process the start `tag` of an element in an OpenDocument spreadsheet."""
        if tag == "table:table":
            self.finish_sheet()
        elif tag == "table:table-row":
            self.row, self.column = self.row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self.column += int(attributes.get("table:number-columns-repeated", 1))
            if any(key.startswith("office:") for key in attributes):
                self._record_value()

    def scan_xlsb_sheet(self, sheet: bytes) -> None:
        """Scan the (type, size, payload) records of `sheet`. A row's or cell's payload starts with its index."""
        offset = 0
        while offset < len(sheet):
            record_type, offset = _read_varint(sheet, offset, max_bytes=2)
            payload_size, offset = _read_varint(sheet, offset, max_bytes=4)
            if record_type == _XLSB_ROW_RECORD:
                self.row = int.from_bytes(sheet[offset : offset + 4], "little") + 1
            elif record_type in _XLSB_VALUE_RECORDS:
                self.column = int.from_bytes(sheet[offset : offset + 4], "little") + 1
                self._record_value()
            offset += payload_size
        self.finish_sheet()

    def finish_sheet(self) -> None:
        """Raise InputError if the scanned sheet's extent is too large, and otherwise reset for the next sheet."""
        max_cells = min(get_limit("cells"), max(_MAX_SPARSE_CELLS, _MAX_CELLS_PER_VALUE * self.value_count))
        if self.max_row * self.max_column > max_cells:
            raise InputError(
                f"A sheet of {self.file_name} reaches cell {_format_column_letters(self.max_column)}{self.max_row}, "
                "which is too far. Copy the table to a new workbook, or save it as CSV."
            )
        self.row = self.column = self.max_row = self.max_column = self.value_count = 0

    def _record_value(self) -> None:
        """Count a value at the current cell, and extend the extent to include it."""
        self.value_count += 1
        self.max_row, self.max_column = max(self.max_row, self.row), max(self.max_column, self.column)


def _read_varint(buffer: bytes, offset: int, max_bytes: int) -> tuple[int, int]:
    """Return the unsigned LEB128 integer at `offset`, and the offset after it."""
    value = 0
    for index, byte in enumerate(buffer[offset : offset + max_bytes]):
        value |= (byte & 0x7F) << (7 * index)
        offset += 1
        if byte < 0x80:  # no continuation bit
            break
    return value, offset


@lru_cache(maxsize=1024)
def _parse_column_letters(letters: str) -> int:
    """Convert column `letters` to a 1-based number: "AB" is 28."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters[:8].upper()[::-1]))


def _format_column_letters(column_number: int) -> str:
    """Convert the 1-based `column_number` to letters: 28 is "AB"."""
    letters = ""
    while column_number:
        column_number, letter_index = divmod(column_number - 1, 26)
        letters = chr(ord("A") + letter_index) + letters
    return letters
