"""Text with several possible readings: encodings, thousands separators and headers of numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cogfit.data.io.reading import read_bytes, read_files
from cogfit.errors import InputError
from cogfit.spec import Spec


def read_text(text, **options):
    return read_bytes(text.encode(), "study.csv", Spec.from_options("", options))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp949", ["박서진", "박서준"]), ("shift-jis", ["アキ", "ヂキ"]), ("shift-jis", ["佐々木", "佐藤"])],
)
@pytest.mark.parametrize("is_one_file_each", [False, True])
def test_labels_in_undetected_encoding_never_merge(encoding, names, is_one_file_each):
    texts = [f"name,y\n{name},1\n{name},2\n" for name in names]
    if not is_one_file_each:
        texts = ["".join(texts)]
    files = [(f"p{index}.csv", text.encode(encoding)) for index, text in enumerate(texts)]
    with pytest.raises(InputError, match="`encoding`") as exception_info:
        read_files(files)
    assert exception_info.value.option == "encoding"
    table = read_files(files, Spec.from_options("", {"encoding": encoding}))
    assert list(table.get_column("name").labels[::2]) == names


def test_windows_1252_labels_need_confirmation_only_for_non_ascii_case():
    assert len(read_bytes("cue,y\nGrün,1\ngrün,2\n".encode("cp1252"), "a.csv")) == 2
    content = "cue,y\nÜbung,1\nübung,2\n".encode("cp1252")
    with pytest.raises(InputError) as exception_info:
        read_bytes(content, "a.csv")
    assert len(read_bytes(content, "a.csv", Spec.from_options("", exception_info.value.remedies[0][1]))) == 2


def test_invalid_byte_in_requested_encoding_is_rejected():
    with pytest.raises(InputError, match="not text in the encoding utf-8"):
        read_bytes("name,y\nZoé,1\nZoë,2\n".encode("cp1252"), "a.csv", Spec.from_options("", {"encoding": "utf-8"}))


@pytest.mark.parametrize("separator", [",", "\t"])
def test_list_column_does_not_decide_number_format(separator):
    column = read_text('aids|rt\n"1,3"|3.418\n"2,4"|2.220\n1|3.523\n'.replace("|", separator)).get_column("rt")
    assert (list(column.numbers), column.ambiguity_message) == ([3.418, 2.22, 3.523], None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\ty\n1\t795\n2\t1,005\n", [795, 1005]),
        ("x;y\n1;795\n2;1.005\n", [795, 1005]),
        ("x;y\n1;1,250\n2;2,500\n", [1.25, 2.5]),
        ("x,y\n1,1.250\n2,999\n3,0\n", [1.25, 999, 0]),
        ("x,y\n1,1\n2,3.162\n3,10\n4,31.623\n5,100\n", [1, 3.162, 10, 31.623, 100]),
        ("x,y\n1,795\n2,612.125\n3,640\n", [795, 612.125, 640]),
    ],
)
def test_column_that_agrees_with_its_separator_is_unambiguous(text, expected):
    column = read_text(text).get_column("y")
    assert (list(column.numbers), column.ambiguity_message) == (expected, None)


@pytest.mark.parametrize(
    ("text", "last_values"),
    [
        ("x\ty\n1\t795\n2\t1.005\n", [1.005, 1005]),
        ("x,y\n" + "1,795\n" * 5000 + "2,1.005\n", [1.005, 1005]),
        ("x\ty\n1\t5\n2\t500\n3\t5.000\n", [5, 5000]),
        ("x;y\n1;795\n2;1,005\n", [1005, 1.005]),
        ("x\ty\n0,5\t1.250\n", [1.25, 1250]),
        ("x\ty\n0,5\t1,250\n", [1250, 1.25]),
        ("x\ty\n0.5\t1,250\n", [1250, 1.25]),
        ("x;y\n0.5;1.250\n", [1.25, 1250]),
    ],
    ids=range(8),
)
def test_ambiguous_column_has_remedy_for_each_reading(text, last_values):
    remedies = read_text(text).get_column("y").remedies
    columns = [read_text(text, **changes).get_column("y") for _, changes in remedies]
    assert [(column.numbers[-1], column.ambiguity_message) for column in columns] == [
        (value, None) for value in last_values
    ]


def generate_wide_rows(rng):
    row_count, column_count = rng.integers(4, 30), rng.integers(3, 7)
    levels = np.cumsum(rng.integers(1, 9, column_count)) - 1
    proportions = np.clip(np.exp(-0.05 * levels) * 0.8 + rng.normal(0, 0.07, (row_count, column_count)), 0, 1)
    values = [proportions.round(2), (proportions * 100).astype(int), (900 - 400 * proportions).astype(int)]
    labels = [f"{rng.choice(['P', 'S'])}{index:02}" for index in range(row_count)]
    rows = [[label, *map(str, row)] for label, row in zip(labels, values[rng.integers(3)], strict=True)]
    return list(map(str, levels)), rows


@pytest.mark.parametrize("seed", range(60))
def test_header_of_numbers_is_distinguished_from_data(seed):
    levels, rows = generate_wide_rows(np.random.default_rng(seed))
    separator, corner = "\t,;"[seed % 3], ["Participant", "Versuchsperson", "", "rat"][seed % 4]
    body = "".join(separator.join(row) + "\n" for row in rows)
    table = read_text(separator.join([corner, *levels]) + "\n" + body)
    assert (list(table.column_names[1:]), len(table)) == (levels, len(rows))
    assert len(read_text(body)) == len(rows)


@pytest.mark.parametrize("text", ["1,9,10\n2,8,10\n4,5,10\n8,3,10\n", "a,1,9,10\nb,2,8,10\nc,4,5,10\nd,8,3,10\n"])
def test_increasing_first_row_of_long_table_is_data(text):
    assert len(read_text(text)) == 4


def test_header_of_numbers_without_label_is_detected():
    assert_array_equal(read_text("0\t1\t7\n0.9\t0.7\t0.4\n0.8\t0.6\t0.5\n").get_column("7").numbers, [0.4, 0.5])
