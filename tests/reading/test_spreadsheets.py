"""Hidden rows and wide tables, in workbooks and tab-separated text that LibreOffice Calc wrote from invented data."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cogfit
from cogfit.data.io.reading import read_bytes, read_table
from cogfit.data.transforms import transform_table
from cogfit.detection.wide_columns import detect_wide_columns
from cogfit.errors import AmbiguousDataError, InputError
from cogfit.spec import Spec

FIXTURES = Path(__file__).with_name("fixtures")
TIMES = np.array([795, 855, 1005, 693, 2400, 2350, 910, 1154, 688, 742, 1068, 820])
HIDDEN_INDICES = [4, 5]


@pytest.mark.parametrize(
    ("file_name", "decimal"),
    [
        ("libreoffice.xlsx", ""),
        ("libreoffice.ods", ""),
        ("libreoffice.xls", ""),
        ("libreoffice_trials_en.tsv", ""),
        ("libreoffice_trials_de.tsv", ","),
    ],
)
def test_formatted_numbers_give_equal_values(file_name, decimal):
    table = read_table(FIXTURES / file_name, Spec.from_options("", {"decimal": decimal}))
    assert not any(table.get_column(name).ambiguity_message for name in table.column_names)
    assert_array_equal(table.get_column("rt").numbers, TIMES)
    assert_allclose(table.get_column("rt_seconds").numbers, TIMES / 1000)
    assert_allclose(table.get_column("accuracy").numbers, 0.5 + np.arange(12) / 40)


def test_german_thousands_point_raises_question():
    with pytest.raises(InputError, match=r'"1\.005" could have a decimal mark or a thousands separator'):
        cogfit.fit(FIXTURES / "libreoffice_trials_de.tsv", "rt ~ m")


@pytest.mark.parametrize("file_name", ["libreoffice.xlsx", "libreoffice.ods"])
def test_hidden_rows_raise_question_with_remedy_for_each_reading(file_name):
    with pytest.raises(AmbiguousDataError, match="row 8 is hidden") as exception_info:
        cogfit.fit(FIXTURES / file_name, "rt ~ m")
    results = [cogfit.fit(FIXTURES / file_name, "rt ~ m", **changes) for _, changes in exception_info.value.remedies]
    assert_allclose(
        [result.to_frame().estimate[0] for result in results], [np.delete(TIMES, HIDDEN_INDICES).mean(), TIMES.mean()]
    )


def test_hidden_rows_outside_selection_raise_no_question():
    result = cogfit.fit(FIXTURES / "libreoffice.xlsx", "rt ~ m", keep={"id": "P2"})
    assert result.to_frame().estimate[0] == pytest.approx(TIMES[6:].mean())


@pytest.mark.parametrize(
    "file_name", ["libreoffice.xlsx", "libreoffice.ods", "libreoffice_wide_en.tsv", "libreoffice_wide_de.tsv"]
)
def test_wide_table_headed_by_numbers_is_reshaped(file_name):
    table = read_table(FIXTURES / file_name, Spec.from_options("", {"sheet": "Wide"}))
    assert table.origins[0].hidden_mask is None
    table = transform_table(table, Spec.from_options("", {"wide": detect_wide_columns(table)}))
    assert list(table.get_column("condition").numbers) == [0, 1, 2, 7, 14] * 3
    assert list(table.get_column("value").numbers[:5]) == [0.95, 0.81, 0.74, 0.52, 0.41]


def test_gathered_column_name_is_not_a_constant():
    with pytest.raises(InputError, match='"14" was gathered'):
        cogfit.fit(FIXTURES / "libreoffice_wide_en.tsv", "m", y="14", wide=["0", "1", "2", "7", "14"])


@pytest.mark.parametrize(
    ("names", "expected_levels", "expected_unit"),
    [
        (["Immediate", "1 day", "14 days"], [0, 1, 14], None),
        (["20 min", "1 hour", "1 week"], [20, 60, 10_080], "minutes"),
        (["recall_immediate", "recall_12h", "recall_2d"], [0, 12, 48], "hours"),
        (["0", "500 ms", "1.5 s"], [0, 500, 1500], "milliseconds"),
        (["Now", "Week 1", "Day 10", "1 year"], [0, 7, 10, 365.25], "days"),
        (["Immediate", "3", "18"], [0, 3, 18], None),
    ],
)
def test_delays_are_converted_to_smallest_unit(names, expected_levels, expected_unit):
    values = ",".join(["0.5"] * len(names))
    table = read_bytes(f"name,age,{','.join(names)}\nAna,23,{values}\nBen,31,{values}\n".encode(), "a.csv")
    assert detect_wide_columns(table) == names
    table = transform_table(table, Spec.from_options("", {"wide": names}))
    assert list(table.get_column("condition").numbers) == expected_levels * 2
    assert table.read_settings.get("condition_unit") == expected_unit


@pytest.mark.parametrize(
    "names", [["s1", "d1", "h2"], ["1 m", "1 day"], ["60 min", "1 hour"], ["rt 1 day", "score 2 weeks"]]
)
def test_names_without_common_scale_remain_labels(names):
    table = read_bytes(f"{','.join(names)}\n{','.join('5' for _ in names)}\n".encode(), "a.csv")
    assert transform_table(table, Spec.from_options("", {"wide": names})).get_column("condition").kind == "text"


def test_converted_time_unit_is_reported(tmp_path):
    (tmp_path / "a.csv").write_text("name,20 min,1 hour,2 hours\nAna,41,119,241\nBen,39,121,239\n")
    result = cogfit.fit(tmp_path / "a.csv", "value ~ b*condition", wide=["20 min", "1 hour", "2 hours"])
    assert result.to_frame().estimate[0] == pytest.approx(2)
    assert '"condition" is in minutes' in str(result)
