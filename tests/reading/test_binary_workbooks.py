"""Reading .xlsb workbooks, which the tests assemble from binary records."""

import struct
import zipfile

import pytest

from cogfit import InputError
from cogfit.data.io.reading import read_table

RELATIONSHIPS_XML = '<Relationships><Relationship Id="r1" Target="worksheets/sheet1.bin"/></Relationships>'
CELLS_BY_ROW = {0: {0: "delay", 1: "score"}, 1: {0: 1, 1: 0.9}, 2: {0: 2, 1: 0.7}, 3: {0: 4, 1: 0.6}}


def encode_varint(number):
    if number < 128:
        return bytes([number])
    return bytes([number % 128 + 128]) + encode_varint(number // 128)


def encode_record(record_type, payload=b""):
    return encode_varint(record_type) + encode_varint(len(payload)) + payload


def encode_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def encode_cell(column, value):
    cell_header = struct.pack("<II", column, 0)
    if value is None:
        return encode_record(1, cell_header)
    if isinstance(value, str):
        return encode_record(6, cell_header + encode_string(value))
    return encode_record(5, cell_header + struct.pack("<d", value))


def write_xlsb(directory, rows):
    sheet = encode_record(129) + encode_record(148, bytes(16)) + encode_record(145)
    for row, cells in rows.items():
        sheet += encode_record(0, struct.pack("<I", row) + bytes(13))
        sheet += b"".join(encode_cell(column, value) for column, value in cells.items())
    workbook = (
        encode_record(156, struct.pack("<II", 0, 1) + encode_string("r1") + encode_string("Data"))
        + encode_record(144)
        + encode_record(132)
    )
    path = directory / "data.xlsb"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/_rels/workbook.bin.rels", RELATIONSHIPS_XML)
        archive.writestr("xl/workbook.bin", workbook)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + encode_record(146) + encode_record(130))
    return path


def test_distant_cell_without_value_is_ignored(tmp_path):
    table = read_table(write_xlsb(tmp_path, CELLS_BY_ROW | {1_048_575: {16_383: None}}))
    assert list(table.get_column("score").numbers) == [0.9, 0.7, 0.6]


@pytest.mark.parametrize("cell_value", [1.0, "a long note " * 20])
def test_distant_value_is_rejected_with_its_address(tmp_path, cell_value):
    with pytest.raises(InputError, match="reaches cell XFD1048576"):
        read_table(write_xlsb(tmp_path, CELLS_BY_ROW | {4: {2: cell_value}, 1_048_575: {16_383: cell_value}}))
