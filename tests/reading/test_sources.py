"""Reading workbooks, JSON, DataFrames and paths, and rejecting non-tabular input."""

import io
import pickle
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cogfit.data.io.reading import read_bytes, read_table
from cogfit.errors import InputError


def serialize_workbook(workbook: openpyxl.Workbook) -> bytes:
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def test_first_sheet_with_data_is_read() -> None:
    workbook = openpyxl.Workbook()
    for line in ("About", "Collected in spring"):
        workbook.worksheets[0].append([line])
    sheet = workbook.create_sheet()
    for row in (["Study"], [], ["id", "y"], ["007", 1.234], [8, "0,5"], [9, "#DIV/0!"], ["Total", 1.734]):
        sheet.append([None, *row])
    table = read_bytes(serialize_workbook(workbook), "study.xlsx")
    assert (table.column_names, table.format_row_label(0)) == (("id", "y"), "row 4")
    assert list(table.get_column("id").labels) == ["007", "8", "9"]
    assert_array_equal(table.get_column("y").numbers, [1.234, 0.5, np.nan])
    assert table.get_column("y").non_numeric_mask[2]


def test_oversized_sheet_is_rejected() -> None:
    workbook = openpyxl.Workbook()
    workbook.worksheets[0]["A1"] = workbook.worksheets[0]["ZZ200000"] = 1
    with pytest.raises(InputError, match="ZZ200000"):
        read_bytes(serialize_workbook(workbook), "study.xlsx")


def test_opendocument_spreadsheet_is_read(tmp_path: Path) -> None:
    pd.DataFrame({"y": [0.5, 2]}).to_excel(tmp_path / "study.ods", index=False)
    assert_array_equal(read_table(tmp_path / "study.ods").get_column("y").numbers, [0.5, 2])


@pytest.mark.parametrize(
    "text",
    [
        '[{"y": 0.5, "keys": [1]}, {"y": "2"}]',
        '{"y": 0.5}\n{"y": 2}\n',
        '[{"y": 0.5}]\n[{"y": 2}]',
        '{"y": [0.5, 2]}',
        '{"y": {"0": 0.5, "1": 2}}',
        '{"study": "a", "trials": [{"y": 0.5}, {"y": 2}]}',
        '{"columns": ["y"], "data": [[0.5], [2]]}',
        '[["x", "y"], [1, 0.5], [2, 2]]',
    ],
)
def test_json_layouts_give_equal_values(text: str) -> None:
    assert_array_equal(read_bytes(text.encode(), "study.json").get_column("y").numbers, [0.5, 2])


def test_dataframe_is_copied_and_keeps_its_index() -> None:
    frame = pd.DataFrame({" y ": [1.0, np.inf], "n": pd.array([1, None]), "odd": [[1, 2], {}]}, index=[10, 20])
    original = frame.copy()
    table = read_table(frame)
    assert list(table.get_column("y").non_numeric_mask) == list(table.get_column("n").missing_mask) == [False, True]
    assert (table.get_column("odd").kind, table.format_row_label(1)) == ("text", "row 20")
    pd.testing.assert_frame_equal(frame, original)
    assert read_table(frame.set_index("n")).column_names == ("n", "y", "odd")


def test_table_is_picklable_after_column_access() -> None:
    for table in (read_bytes(b"id\n007\n", "study.csv"), read_table(pd.DataFrame({"id": ["007"]}))):
        table.get_column("id")
        assert list(pickle.loads(pickle.dumps(table)).get_column("id").labels) == ["007"]


def test_invalid_paths_raise_input_error(tmp_path: Path) -> None:
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(200_000_001)
    (tmp_path / "empty_directory").mkdir()
    for name, message in (
        ("empty_directory", "no data files"),
        ("*.tsv", "no file that matches"),
        ("absent.csv", "no file"),
        ("large.csv", "200 MB"),
    ):
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


INVALID_CONTENT_BY_MESSAGE = {
    "empty": b" \n",
    "PDF": b"%PDF-1.7",
    "binary": bytes(range(256)),
    "damaged": b"PK\x03\x04broken",
    "valid JSON": b'```json\n[{"y": 1}]\n```',
    "differ in length": b'{"x": [1], "y": [1, 2]}',
    "5,000 columns": b"1," * 5001,
    "5,000,000 rows": b"1\n" * 5_000_002,
}


@pytest.mark.parametrize("message", INVALID_CONTENT_BY_MESSAGE)
def test_invalid_content_raises_input_error(message: str) -> None:
    with pytest.raises(InputError, match=message):
        read_bytes(INVALID_CONTENT_BY_MESSAGE[message], "study")


TEXT_FRAGMENTS = [*'\n\n\n,,;\t "#[]{}:.%-x10', "1,234", "Total", "NA", "true", "1e999", "9" * 25, "\r", "é"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.binary()
    | st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=4).map(lambda fragments: "".join(fragments).encode())
)
def test_arbitrary_bytes_give_table_or_input_error(content: bytes) -> None:
    try:
        table = read_bytes(content, "study.csv")
    except InputError:
        return
    for column in map(table.get_column, table.column_names):
        assert len(column.labels) == len(table) > 0
        assert_array_equal(np.isnan(column.numbers), column.missing_mask ^ column.non_numeric_mask)
