"""MATLAB, R and Parquet files. R wrote the R fixtures, with fixtures/write_r_files.R."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet
from numpy.testing import assert_array_equal
from scipy.io import savemat

from cogfit.data.io.reading import read_bytes, read_table
from cogfit.errors import InputError
from cogfit.spec import Spec

FIXTURES = Path(__file__).with_name("fixtures")
TIMES = [0.512, np.nan, 1.005, 0.75]
CUES = np.array(["left", "right", "left", "right"], dtype=object)


def serialize_matlab(variables):
    file = io.BytesIO()
    savemat(file, variables, do_compression=True)
    return file.getvalue()


def serialize_parquet(columns):
    file = io.BytesIO()
    write_parquet(Table.from_pydict(columns), file, compression="snappy")
    return file.getvalue()


@pytest.mark.parametrize("file_name", ["trials.rds", "tibble_xz_version2.rds", "one_table.rda"])
def test_r_data_frame_keeps_types_and_missing_values(file_name):
    table = read_table(FIXTURES / file_name)
    expected_numbers = {
        "trial": [1, 2, 3, 4],
        "dose": [20, 5, np.nan, 20],
        "rt": TIMES,
        "correct": [1, 0, np.nan, 1],
        "count": [3, np.nan, 5, 6],
        "group": [1, 2, 2, 1],
    }
    for name, expected in expected_numbers.items():
        assert_array_equal(table.get_column(name).numbers, expected)
    assert list(table.get_column("id").labels) == ["007", "007", "Zoë", ""]
    assert list(table.get_column("group").labels) == ["control", "patient", "patient", "control"]
    assert (table.get_column("day").labels[1], table.get_column("start").labels[1]) == (
        "2026-03-02",
        "2026-03-01 10:00:01",
    )


def test_r_workspace_with_several_tables_has_remedy_for_each():
    with pytest.raises(InputError, match="2 tables") as exception_info:
        read_table(FIXTURES / "two_tables.RData")
    assert [changes for _, changes in exception_info.value.remedies] == [{"sheet": "trials"}, {"sheet": "recall"}]
    table = read_table(FIXTURES / "two_tables.RData", Spec.from_options("", {"sheet": "recall"}))
    assert (list(table.get_column("row_name").labels), list(table.get_column("day7").numbers)) == (
        ["Ana", "Ben"],
        [0.6, 0.5],
    )


def test_r_file_without_table_is_rejected():
    with pytest.raises(InputError, match="no table"):
        read_table(FIXTURES / "function.rds")


def test_reader_is_stopped_at_memory_limit(monkeypatch):
    monkeypatch.setenv("COGFIT_WORKBOOK_MB", "75")
    with pytest.raises(InputError, match="more than 300 MB"):
        read_table(FIXTURES / "long_sequence.rds")


@pytest.mark.parametrize(
    "variables",
    [
        {"rt": TIMES, "cue": CUES, "subject": 7, "screen": [1920, 1080]},
        {"results": {"data": {"rt": np.array(TIMES)[:, None], "cue": CUES, "subject": 7}}},
        {
            "trials": np.rec.fromarrays(
                [np.array([0.512, [], 1.005, 0.75], object), CUES, [7] * 4], names="rt,cue,subject"
            )
        },
        {
            "blocks": np.array(
                [(TIMES[:2], CUES[:2], 7), (TIMES[2:], CUES[2:], 7)],
                [(name, object) for name in ("rt", "cue", "subject")],
            )
        },
        {"cells": np.array([["rt", "cue", "subject"], *zip(TIMES, CUES, [7] * 4, strict=True)], dtype=object)},
    ],
    ids=["vectors", "nested-struct", "struct-array", "struct-array-of-vectors", "cell-array"],
)
def test_matlab_layouts_give_equal_values(variables):
    table = read_bytes(serialize_matlab(variables), "study.mat")
    assert_array_equal(table.get_column("rt").numbers, TIMES)
    assert list(table.get_column("cue").labels) == list(CUES)
    assert list(table.get_column("subject").labels) == ["7"] * 4
    assert bool(table.notes) == ("screen" in variables)


def test_directory_uses_matlab_files_only_without_text_files(tmp_path):
    (tmp_path / "README.txt").write_text("Pilot data\n")
    for participant in (1, 2):
        (tmp_path / f"p{participant}.mat").write_bytes(serialize_matlab({"data": [[1, participant], [2, 0.5]]}))
    assert list(read_table(tmp_path).get_column("column2").numbers) == [1, 0.5, 2, 0.5]
    (tmp_path / "p1.csv").write_text("rt\n0.5\n")
    assert len(read_table(tmp_path)) == 1


def test_parquet_batches_keep_types_and_nulls():
    times = np.random.default_rng(0).random(70_000)
    columns = {
        "rt": Array.from_numpy(times),
        "id": Array(["007"] * 69_999 + [None], DataType.string()),
        "cue": Array(["left", "right"] * 35_000, DataType.string()).cast(
            DataType.dictionary(DataType.int8(), DataType.string())
        ),
        "count": Array([3] * 69_999 + [None], DataType.int32()),
        "correct": Array([True, None] * 35_000, DataType.bool()),
        "__index_level_0__": Array.from_numpy(np.arange(70_000)),
    }
    table = read_bytes(serialize_parquet(columns), "study.parquet")
    assert table.column_names == ("rt", "id", "cue", "count", "correct")
    assert_array_equal(table.get_column("rt").numbers, times)
    assert [list(table.get_column(name).labels[-2:]) for name in ("id", "cue")] == [["007", ""], ["left", "right"]]
    assert_array_equal(
        [table.get_column(name).numbers[-2:] for name in ("count", "correct")], [[3, np.nan], [1, np.nan]]
    )


def test_parquet_row_limit_is_enforced(monkeypatch):
    monkeypatch.setenv("COGFIT_ROWS", "1000")
    with pytest.raises(InputError, match="more than 1,000 rows"):
        read_bytes(serialize_parquet({"rt": Array.from_numpy(np.zeros(200_000))}), "study.parquet")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(512), "-v7"),
        (serialize_matlab({"rt": np.arange(500.0)})[:300], "damaged MATLAB"),
        (b"PAR1\x15\x04 truncated", "damaged Parquet"),
        (gzip.compress(b"X\n\0\0\0\3 truncated"), "damaged R"),
        (gzip.compress(b"x,y\n1,2\n"), "compressed file"),
    ],
    ids=range(5),
)
def test_unreadable_binary_file_raises_input_error(content, message):
    with pytest.raises(InputError, match=message):
        read_bytes(content, "study")


@pytest.mark.parametrize("text", ["PAR1,PAR2\n1,2\n", "X\n2\n", "A\n2\n", "BZh,y\n1,2\n"])
def test_text_resembling_signature_is_read(text):
    assert len(read_bytes(text.encode(), "study.csv")) == 1
