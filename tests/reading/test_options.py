"""Reading options, multiple files, SPSS, exports of experiment software, and size limits."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cogfit
from cogfit.data.io.reading import list_sheet_names, read_files, read_table
from cogfit.data.selection import apply_row_filters
from cogfit.data.table import Table
from cogfit.data.transforms import transform_table
from cogfit.errors import InputError
from cogfit.limits import DEFAULT_LIMITS, get_limit
from cogfit.spec import Spec


def read_contents(*contents: str | bytes, **options: Any) -> Table:
    files = [
        (f"{name}.csv", content.encode() if isinstance(content, str) else content)
        for name, content in zip("abc", contents, strict=False)
    ]
    return read_files(files, Spec.from_options("", options))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;y\n1;1.234\n", {"decimal": "."}, [1.234]),
        ("x;y\n1;1.234\n", {"decimal": ","}, [1234]),
        ("x\ty\n0.5\t1,234\n", {"decimal": ","}, [1.234]),
        ("x;y\n1;0.5\n2;1.234\n", {"decimal": ","}, [0.5, 1.234]),
        ("x:y\n1:2\n", {"separator": ":"}, [2]),
        ("x\ty\n1\t2\n", {"separator": "\t"}, [2]),
        ("x\ty\n1\t2\n", {"separator": "tab"}, [2]),
        ("a,b\nx,y\n1,2\n", {"header": "2"}, [2]),
        ("title\nx,y\n(s),(ms)\n1,2\n", {"header": 2}, [2]),
        ("y\n-999\n-999.0\n3\n", {"missing": [-999]}, [np.nan, np.nan, 3]),
        ("x;y\n1;-999,0\n2;Late\n3;0,5\n", {"missing": ["-999", "late"]}, [np.nan, np.nan, 0.5]),
        ("x,y\n1,yes\n2,no\n3,9\n", {"missing": "9"}, [1, 0, np.nan]),
        ("x,y\n1,Inf\n2,3\n", {"missing": ["Inf"]}, [np.nan, 3]),
    ],
)
def test_reading_options_override_detection(text: str, options: dict[str, Any], expected: list[float]) -> None:
    column = read_contents(text, **options).get_column("y")
    assert_array_equal(column.numbers, expected)
    assert not column.ambiguity_message and not column.non_numeric_mask.any()


def test_header_encoding_and_types_options_are_applied() -> None:
    assert read_contents("1,2,4\n5,6,7\n", header=1).column_names == ("1", "2", "4")
    assert len(read_contents("x,y\n5,6\n", header=0)) == 2
    table = read_contents("miasto;y\nŁódź;0,5\n".encode("cp1250"), encoding="windows-1250")
    assert list(table.get_column("miasto").labels) == ["Łódź"]
    assert table.read_settings == {
        "format": "text",
        "encoding": "cp1250",
        "separator": "semicolon",
        "decimal": ",",
        "header": "1",
    }
    table = read_contents("id,y\n1.0,a\n1,b\n2,3\n", types={"ID": "text", "y": "number"})
    assert (list(table.get_column("id").labels), table.get_column("y").kind) == (["1.0", "1", "2"], "number")


@pytest.mark.parametrize(
    "options",
    [{"header": 9}, {"encoding": "rot13"}, {"separator": "ab"}, {"decimal": ";"}, {"types": {"z": "text"}}],
)
def test_invalid_reading_option_is_identified_in_error(options: dict[str, Any]) -> None:
    with pytest.raises(InputError) as exception_info:
        read_contents("x,y\n1,2\n", **options)
    assert [exception_info.value.option] == list(options)


def test_sheet_option_selects_worksheet_by_name() -> None:
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for title, value in (("Pilot", 1), ("Main", 2)):
        sheet = workbook.create_sheet(title)
        sheet["A1"], sheet["A2"] = "y", value
    workbook.save(file)
    assert read_contents(file.getvalue()).read_settings["sheet"] == "Pilot"
    table = read_contents(file.getvalue(), sheet="main")
    assert list(table.get_column("y").numbers) == [2]
    assert table.sheets == list_sheet_names([("a", file.getvalue())]) == ("Sheet", "Pilot", "Main")
    with pytest.raises(InputError, match="Did you mean") as exception_info:
        read_contents(file.getvalue(), sheet="Mian")
    assert ('Read sheet "Main"', {"sheet": "Main"}) in exception_info.value.remedies


def test_concatenation_matches_column_names_and_keeps_number_formats() -> None:
    table = read_contents(
        "id,Set size,rt\n007,1,1.250\n", "title\nRT;setsize;file\n0,5;2;x.png\n1,250;3;y.png\n", "id,rt\n"
    )
    table = pickle.loads(pickle.dumps(table))
    assert table.column_names == ("file", "id", "Set size", "rt", "file_2")
    assert list(table.get_column("rt").numbers) == [1.25, 0.5, 1.25]
    assert list(table.get_column("id").labels) == ["007", "", ""]
    assert list(table.get_column("file").labels) == ["a.csv", "b.csv", "b.csv"]
    assert (table.format_row_location(2), table.notes) == (
        "In b.csv, row 4",
        ("c.csv holds no trials, and was left out.",),
    )


def test_decimal_option_applies_only_to_ambiguous_file() -> None:
    files = ("x,y\n1,1.250\n", "x\ty\n1\t2,500\n")
    assert "In b.csv, row 2" in str(read_contents(*files).get_column("y").ambiguity_message)
    assert list(read_contents(*files, decimal=",").get_column("y").numbers) == [1.25, 2.5]


def test_directories_globs_and_lists_expand_to_distinct_files(tmp_path: Path) -> None:
    for name, value in (("one/p.csv", 1), ("one/q.csv", 3), ("one/p.log", 50), ("two/p.csv", 8)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"y\n{value}\n")
    assert list(read_table(tmp_path / "one").get_column("y").numbers) == [1, 3]
    assert list(read_table(tmp_path / "two").get_column("file").labels) == ["p.csv"]
    assert list(read_table(tmp_path / "*" / "p.csv").get_column("file").labels) == ["one/p.csv", "two/p.csv"]
    assert len(read_table([tmp_path / "one", tmp_path / "one" / "p.csv", tmp_path / "two" / "p.csv"])) == 3
    (tmp_path / "one" / "p.tsv").write_text("y\n1\n")
    with pytest.raises(InputError, match="count twice"):
        read_table(tmp_path / "one")
    with pytest.raises(InputError, match="shares no column"):
        read_contents("x,y\n1,2\n", "3,4\n")


def test_spss_value_labels_and_missing_ranges_are_read(tmp_path: Path) -> None:
    frame = pd.DataFrame({"id": ["007", "008", "009"], "group": [1.0, 2, 2], "rt": [0.5, -9, 0.7]})
    labels = {"group": {1: "control", 2: "patient"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"rt": [-9]})
    table = read_table(tmp_path / "a.sav")
    assert_array_equal(table.get_column("rt").numbers, [0.5, np.nan, 0.7])
    assert (table.get_column("id").labels[0], table.format_row_location(1)) == ("007", "In a.sav, case 2")
    for options in ({"where": 'group == "patient"'}, {"where": "group == 2"}, {"keep": {"group": ["patient"]}}):
        assert list(apply_row_filters(table, Spec.from_options("", options))[0]) == [False, True, True]
    edited = transform_table(table, Spec.from_options("", {"edit": {"1:group": "2", "2:group": "Control"}})).get_column(
        "group"
    )
    assert (list(edited.labels), list(edited.numbers)) == (["patient", "control", "patient"], [2, 1, 2])
    with pytest.raises(InputError, match="damaged"):
        read_contents((tmp_path / "a.sav").read_bytes()[:300])


def test_opensesame_placeholders_are_missing_values() -> None:
    table = read_contents(
        '"acc","correct","datetime","response","response_time","subject_nr"\n'
        '"undefined","undefined","Mon Mar  4 10:00:00 2024","None","None","3"\n'
        '"100.0","1","Mon Mar  4 10:00:00 2024","z","512.25","3"\n'
        '"50.0","0","Mon Mar  4 10:00:00 2024","None","2000.5","3"\n'
    )
    assert_array_equal(table.get_column("response_time").numbers, [np.nan, 512.25, 2000.5])
    assert list(table.get_column("correct").missing_mask) == [True, False, False]


@pytest.mark.parametrize("end", ["END OF FILE", "END OF FILE,,,,,\n"])
def test_gorilla_end_marker_is_dropped(tmp_path: Path, end: str) -> None:
    (tmp_path / "task.csv").write_text(
        "\ufeffEvent Index,Participant Private ID,Trial Number,Zone Type,Reaction Time,Correct\n"
        "1,4410,BEGIN TASK,,,\n2,4410,1,fixation,LOADING DELAY,0\n3,4410,1,response_keyboard,400.5,1\n"
        f"4,4410,2,response_keyboard,600.5,0\n5,4410,END TASK,,9000,\n{end}",
        "utf-8",
    )
    table = read_table(tmp_path / "task.csv")
    assert (len(table), table.notes) == (5, ())
    result = cogfit.fit(tmp_path / "task.csv", "m", y="Reaction Time", keep={"Zone Type": "response_keyboard"})
    assert result.to_frame().estimate[0] == pytest.approx(500.5)


def test_block_boundaries_do_not_affect_parsing() -> None:
    first_rows = "id,note,flag,y\n" + f"p1,{'n' * 200},TRUE,1.250\n" * 10_000
    table = read_contents(first_rows + "007,,,late\n" * 200_000)
    assert [table.get_column(name).labels[-1] for name in table.column_names] == ["007", "", "", "late"]
    assert (table.get_column("flag").numbers[0], table.get_column("y").numbers[0]) == (1, 1.25)
    # The rows around the first block boundary.
    rows = ["1," + "n" * 997 + "\n"] * 2003
    for row_index in (2000, 2001):
        with pytest.raises(InputError, match=f"row {row_index + 2} has more cells"):
            read_contents("".join(["y,note\n", *rows[:row_index], "1,2,3\n", *rows[row_index:]]))
    assert len(read_contents("".join(["y,note\n", *rows[:1999], '1,"' + "two\n" * 900 + '"\n', *rows[:5]]))) == 2005


def replace_in_archive(content: bytes, old: bytes, new: bytes) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


@pytest.mark.parametrize(
    ("engine", "old", "new"),
    [
        ("openpyxl", b'r="B2"', b'r="H900000"'),
        ("odf", b"<table:table-row>", b'<table:table-row table:number-rows-repeated="2000000">'),
    ],
)
def test_distant_cell_is_rejected_regardless_of_declared_size(engine: Any, old: bytes, new: bytes) -> None:
    file = io.BytesIO()
    pd.DataFrame({"x": [1], "y": [2]}).to_excel(file, engine=engine, index=False)
    with pytest.raises(InputError, match="too far"):
        read_contents(replace_in_archive(file.getvalue(), old, new))


@pytest.mark.parametrize(
    ("name", "value"),
    [("upload_mb", "0.00001"), ("rows", "3"), ("columns", "1"), ("cells", "5"), ("formula_length", "5"),
     ("formula_nesting", "1"), ("formula_parameters", "1"), ("rows", "many")],
)  # fmt: skip
def test_environment_variables_override_limits(
    name: str, value: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,3\n3,5\n4,6\n")
    assert get_limit(name) == DEFAULT_LIMITS[name]
    monkeypatch.setenv(f"COGFIT_{name.upper()}", value)
    with pytest.raises(InputError, match=r"larger than|more than|limit is|positive number"):
        cogfit.fit(tmp_path / "a.csv", "y ~ a + b*x")


def test_every_limit_is_documented() -> None:
    pages = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert [
        name for name, value in DEFAULT_LIMITS.items() if f"`COGFIT_{name.upper()}` | {value:,} |" not in pages
    ] == []


TEXT_FRAGMENTS = [*'\n\n\n,,,;\t "#.%-xy10', "x,y\n", "1,234", "Total", "NA", "true", "1e999", "END OF FILE", "é"]
OPTION_STRATEGIES = {
    "separator": st.sampled_from([",", "tab", "space", "spaces", "none", "#", "\\"]),
    "decimal": st.sampled_from(".,"),
    "header": st.integers(0, 3),
    "encoding": st.sampled_from(["utf-16", "cp1250", "idna"]),
    "missing": st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=2),
}


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=4).map("".join), min_size=1, max_size=2),
    st.fixed_dictionaries({}, optional=OPTION_STRATEGIES),
)
def test_arbitrary_files_and_options_give_table_or_input_error(texts: list[str], options: dict[str, Any]) -> None:
    try:
        table = read_contents(*texts, **options)
    except InputError:
        return
    assert table.format_row_location(len(table) - 1) and table.nbytes
    for column in map(table.get_column, table.column_names):
        assert len(column.labels) == len(table) > 0
        assert_array_equal(np.isnan(column.numbers), column.missing_mask ^ column.non_numeric_mask)
