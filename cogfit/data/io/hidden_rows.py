"""Find the rows of an .xlsx or .ods worksheet that are hidden or filtered out, which calamine does not report."""

import io
import posixpath
import re
import zipfile
from xml.parsers import expat

import numpy as np

from ...numerics.arrays import BoolArray, IndexArray

_HIDDEN_ROW_ATTRIBUTE = re.compile(rb"""hidden=["'][1t]|visibility=["'][cf]""")


def find_hidden_rows(content: bytes, sheet_name: str, row_numbers: IndexArray) -> BoolArray | None:
    """Return which of the ascending, 1-based `row_numbers` are hidden in a worksheet of the workbook `content`.

    The result is None if none is hidden, and for the binary formats .xls and .xlsb.
    """
    if not content.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        is_ods = "content.xml" in archive.namelist()
        member = "content.xml" if is_ods else _find_xlsx_member(archive, sheet_name)
        if member is None:
            return None
        document = archive.read(member)
    if not _HIDDEN_ROW_ATTRIBUTE.search(document):
        return None
    hidden_mask = np.zeros(row_numbers[-1] + 1, bool)
    if is_ods:
        _mark_ods_rows(document, sheet_name, hidden_mask)
    else:
        _mark_xlsx_rows(document, hidden_mask)
    return hidden_mask[row_numbers] if hidden_mask[row_numbers].any() else None


def _find_xlsx_member(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    """Return the name of the member of `archive` that holds the worksheet `sheet_name`, or None."""
    member_by_key = {member.lower(): member for member in archive.namelist()}
    elements: list[dict[str, str]] = []
    for key in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"):
        if key not in member_by_key:
            return None
        parser = expat.ParserCreate()
        parser.StartElementHandler = lambda _, attributes: elements.append(attributes)
        parser.Parse(archive.read(member_by_key[key]), True)
    sheets = (element for element in elements if element.get("name") == sheet_name)
    relationship_ids = {value for sheet in sheets for key, value in sheet.items() if key.endswith(":id")}
    for element in elements:
        if element.get("Id") in relationship_ids:
            return member_by_key.get(posixpath.normpath(posixpath.join("/xl", element["Target"]))[1:].lower())
    return None


def _mark_xlsx_rows(document: bytes, hidden_mask: BoolArray) -> None:
    """Set `hidden_mask` at the number of each hidden row in the worksheet XML `document`."""
    row_number = 0

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        """Process the start `tag` of an element."""
        nonlocal row_number
        if tag == "row" or tag.endswith(":row"):
            row_number = int(attributes.get("r", row_number + 1))
            hidden_mask[row_number : row_number + 1] = attributes.get("hidden") in ("1", "true")

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.Parse(document, True)


def _mark_ods_rows(document: bytes, sheet_name: str, hidden_mask: BoolArray) -> None:
    """Set `hidden_mask` at the number of each hidden row of `sheet_name` in the OpenDocument XML `document`."""
    row_number, is_requested_sheet = 1, False

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        """Process the start `tag` of an element."""
        nonlocal row_number, is_requested_sheet
        if tag == "table:table":
            is_requested_sheet = attributes.get("table:name") == sheet_name
        elif tag == "table:table-row" and is_requested_sheet:
            end = row_number + int(attributes.get("table:number-rows-repeated", 1))
            hidden_mask[row_number:end] = attributes.get("table:visibility") in ("collapse", "filter")
            row_number = end

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.Parse(document, True)
