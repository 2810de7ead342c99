"""Reading delimited text: layouts, encodings, number formats and summary rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cogfit.data.io.reading import read_bytes
from cogfit.data.table import Table
from cogfit.errors import InputError

NAN = np.nan


def read_text(text: str) -> Table:
    return read_bytes(text.encode(), "study.csv")


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,0.5\n2,0.25\n3,7\n",
        "x;y\r\n1;0,5\r\n2;0,25\r\n3;7",
        "x\ty\r1\t0.5\r2\t0.25\r3\t7\r",
        'x,y\n1,"0,5"\n2,"0,25"\n3,7\n',
        "x | y\n1 | 0.5\n2 | 0.25\n3 | 7\n",
        "  x     y\n  1   0,5\n  2  0,25\n  3     7\n",
        "x,y\n１,０．５\n２,0.25\n３,7\n",
        "sep=;\nx;y\n1;0.5\n2;0.25\n3;7\n",
        "x,y\n1,0.5,\n2,0.25,\n3,7,\n",
        "x,y\r\r\n1,0.5\r\r\n2,0.25\r\r\n3,7\r\r\n",
        "Study 2, pilot\nAge:,31\n\nx,y\n1,0.5\n\n2,0.25\n,\n3,7\n",
        "# saved by us, twice, today\nx,y\n1,0.5\n#9,9\n2,0.25\n3,7\n",
        "# x y\n1 0.5\n2 0.25\n3 7\n",
        "x,y\n(s),ms\n1,0.5\n2,0.25\n3,7\n",
        "x,y\n-,\n1,0.5\n2,0.25\n3,7\n",
        "x,y\n1,0.5\nx,y\n2,0.25\n3,7\n",
        "x,y\n1,0.5\n2,0.25\n3,7\nMean,2.58\nSD,3.8\n\nNote: first week, both rooms, all people\n",
        "id,x,y\na,1,0.5\nb,2,0.25\nc,3,7\nTotal,,7.75\n",
        '"x" "y"\n"1" 1 0.5\n"2" 2 0.25\n"3" 3 7\n',
        ",x,y\n0,1,0.5\n1,2,0.25\n2,3,7\n",
        'x,y,said\n1,0.5,"two\nlines"\n2,0.25,a;b\n3,7,\n',
        "STRING\tSTRING\nEXPNAME\tVARIABLE\n1\t2\nx\ty\n1\t0.5\n2\t0.25\n3\t7\n",
    ],
)
def test_text_layouts_give_equal_values(text: str) -> None:
    table = read_text(text)
    assert_array_equal(table.get_column("x").numbers, [1, 2, 3])
    assert_array_equal(table.get_column("y").numbers, [0.5, 0.25, 7])
    assert list(table.get_column("y").labels)[2] == "7"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encoding_of_short_file_is_detected(encoding: str) -> None:
    table = read_bytes("ort;güte\nGenève;0,5\n".encode(encoding), "study.csv")
    assert table.column_names == ("ort", "güte")
    assert list(table.get_column("ort").labels) == ["Genève"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["94.5%", "7 %"], [0.945, 0.07]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["−2", "1\xa0200"], [-2, 1200]),
        (["TRUE", "no", "Incorrect", "n/a"], [1, 0, 0, NAN]),
        (["3", "None", ".", "NA", ""], [3, NAN, NAN, NAN, NAN]),
        (["0.00000012345678901234567"], [0.00000012345678901234567]),
    ],
)
def test_number_formats_are_parsed(cells: list[str], expected: list[float]) -> None:
    column = read_text("id\ty\n" + "".join(f"{index}\t{cell}\n" for index, cell in enumerate(cells))).get_column("y")
    assert_array_equal(column.numbers, expected)
    assert (column.kind, column.ambiguity_message, column.non_numeric_mask.any()) == ("number", None, False)


@pytest.mark.parametrize("invalid_text", ["17o", "inf", "no", "#DIV/0!"])
def test_non_numeric_cell_in_first_row_is_flagged(invalid_text: str) -> None:
    column = read_text(f"y,x\n{invalid_text},1\n170,2\n160,3\n").get_column("y")
    assert list(column.non_numeric_mask) == [True, False, False]
    assert column.labels[0] == invalid_text


@pytest.mark.parametrize("text", ['x,y\n1,"1,234"\n', "x;y\n1;1.234\n", "x,y\n1,93\n2,94%\n"])
def test_ambiguous_number_format_is_reported(text: str) -> None:
    table = read_text(text)
    assert 'study.csv, row 2, column "y"' in str(table.get_column("y").ambiguity_message)
    assert table.get_column("x").ambiguity_message is None


def test_labels_keep_their_spelling() -> None:
    table = read_text("id,dose,cue\n007,1.0,none\n7,1.5,left\n08,,NA\n")
    labels = [list(table.get_column(name).labels) for name in table.column_names]
    assert labels == [["007", "7", "08"], ["1", "1.5", ""], ["none", "left", ""]]


def test_names_are_deduplicated_and_row_numbers_match_file() -> None:
    table = read_text("Title\n\n rt ,rt,rt_2,\n1,2,3,\n\n4,5,6,\nTotal,7,9,\n")
    assert table.column_names == ("rt", "rt_3", "rt_2")
    assert [table.format_row_label(index) for index in range(len(table))] == ["row 4", "row 6"]
    assert 'Row 7 ("Total")' in table.notes[0]


@pytest.mark.parametrize("text", ["1,5\n2,6\n", "a,5\nb,6\n", "NA,5\n2,6\n", "1 5\n2 6\n", "1,5,17o\n2,6,3\n3,,4\n"])
def test_headerless_file_keeps_first_row(text: str) -> None:
    assert_array_equal(read_text(text).get_column("column2").numbers[:2], [5, 6])


def test_single_column_with_decimal_commas_is_not_split() -> None:
    assert_array_equal(read_text("reaction time\n0,5\n1,25\n").get_column("reaction time").numbers, [0.5, 1.25])


def test_labels_resembling_summaries_are_retained() -> None:
    assert len(read_text("group,y\nlow,1\naverage,2\nlow,3\naverage,4\n")) == 4
    assert len(read_text("initials,y\nAB,1\nCD,2\nSD,3\n")) == 3


@pytest.mark.parametrize("block_separator", ["", "\n"])
@pytest.mark.parametrize("participants", [("A", "B", "average"), ("Mean", "A", "B"), ("low", "average", "high")])
def test_repeated_summary_label_is_factor_level(participants: tuple[str, ...], block_separator: str) -> None:
    blocks = ["".join(f"{participant},{delay},0.{9 - delay}\n" for delay in range(4)) for participant in participants]
    table = read_text("person,delay,p\n" + block_separator.join(blocks))
    assert list(table.get_column("person").labels) == [participant for participant in participants for _ in range(4)]
    assert not table.notes


@pytest.mark.parametrize(("label", "row_count"), [("Total", 6), ("Mean", 2)])
def test_totals_and_infrequent_means_are_rejected_as_summaries(label: str, row_count: int) -> None:
    sizes = {"A": 6, "B": 6, label: row_count}
    with pytest.raises(InputError, match=r"row 14 .* summary"):
        read_text(
            "person,delay,y\n" + "".join(f"{name},{index},5\n" for name, size in sizes.items() for index in range(size))
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "no rows"),
        ("x,y\n1,0,5\n2,0,25\n", "row 2 has more cells"),
        ("x,y\n" + "1,2\n" * 400 + "1,2,3\n", "row 402 has more cells"),
        ("x y z\n1 2 3\n4 6\n7 8 9\n", "row 3 has fewer cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "row 3 opens a quotation"),
        ('x,y\n1,a\n2,"\n3,"\n4,d\n', "row 3 opens a quotation"),
        ("id,y\na,1\nb,2\nTotal,3\n", "row 4 .* summary"),
    ],
    ids=range(7),
)
def test_malformed_text_raises_input_error(text: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        read_text(text)
