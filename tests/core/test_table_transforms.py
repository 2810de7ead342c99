"""Reshaping, edits, derived columns, filters, trimming, remedies and suggestions."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cogfit
from cogfit.cli import main
from cogfit.data.io.reading import read_bytes, read_table
from cogfit.data.table import Table
from cogfit.data.transforms import transform_table
from cogfit.detection.wide_columns import detect_wide_columns
from cogfit.errors import InputError
from cogfit.problem.builder import prepare_problem
from cogfit.spec import Spec
from cogfit.suggestions.generic_models import suggest_generic_models

WIDE_CSV = "id,day 1,day 7,day 30\n007,0.9,0.7,0.6\n008,0.8,0.7,0.5\n"


def build_table(text: str, **options: Any) -> Table:
    spec = Spec.from_options("", options)
    return transform_table(read_bytes(text.encode(), "a.csv", spec), spec)


def build_selection(text: str, model: str = "m", **options: Any) -> Any:
    return prepare_problem(build_table(text, **options), Spec.from_options(model, options)).dataset.selection


def test_transforms_apply_in_order_reshape_edit_compute() -> None:
    wide = detect_wide_columns(build_table(WIDE_CSV))
    table = build_table(
        WIDE_CSV, wide=wide, edit={"5:value": "0,75", "1:id": "009"}, compute={"a": "100*value", "b": "a + 1"}
    )
    assert table.column_names == ("id", "condition", "value", "a", "b")
    assert list(table.get_column("id").labels) == ["009", "007", "007", "008", "008", "008"]
    assert list(table.get_column("condition").numbers) == [1, 7, 30] * 2
    assert list(table.get_column("b").numbers) == pytest.approx([91, 71, 61, 81, 76, 51])
    assert table.format_row_location(4) == "In a.csv, row 3 (under day 7)"
    suggested_options = suggest_generic_models(build_table(WIDE_CSV, wide=wide))[0].options
    assert (suggested_options["y"], suggested_options["x"]) == ("value", "condition")


@pytest.mark.parametrize(
    ("names", "expected_labels"),
    [
        (["soa_-50", "soa_0.5"], ["-50", "0.5"]),
        (["lag-1", "lag-2"], ["1", "2"]),
        (["1 week", "2 weeks"], ["1", "2"]),
        (["20 min", "1 hour"], ["20 min", "1 hour"]),
        (["500 ms", "2 s"], ["500 ms", "2 s"]),
        (["now", "day 2"], ["now", "day 2"]),
    ],
)
def test_melted_conditions_are_numeric_only_with_common_unit(names: list[str], expected_labels: list[str]) -> None:
    table = transform_table(read_table(pd.DataFrame([[1, 2]], columns=names)), Spec.from_options("", {"wide": names}))
    assert list(table.get_column("condition").labels) == expected_labels


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("subject,congruent,incongruent\n1,510,580\n2,490,530\n", 2),
        ("subject,rt,correct\n1,510,1\n2,490,0\n", 0),
        ("delay,correct,trials\n1,9,10\n2,8,10\n", 0),
        ("1,9,10\n2,8,10\n", 0),
    ],
)
def test_wide_format_is_detected(text: str, expected_count: int) -> None:
    assert len(detect_wide_columns(build_table(text))) == expected_count


def test_point_in_edit_is_decimal_point() -> None:
    assert list(build_table("x;y\n1;0,5\n2;1,250\n", edit={"1:y": "1.125"}).get_column("y").numbers) == [1.125, 1.25]


def test_each_filter_reports_removed_row_count() -> None:
    text = "task,block,y\na,1,5\nb,1,500\na,0,500\na,1,50\na,1,9000\na,1,\nc,1,400\na,1,600\n"
    options = {
        "exclude": ["1"],
        "keep": {"task": ["a", "c"]},
        "where": "block > 0",
        "trim": {"low": "400", "high": 600},
    }
    selection = build_selection(text, **options)
    assert list(selection.values["y"]) == [400, 600]
    labels = ["left out", "keep task", "where block > 0", "y below 400", "y above 600", "missing values"]
    assert selection.removal_counts == [(label, 1) for label in labels]


def test_sd_trimming_is_within_groups() -> None:
    # In group 1 the mean is 12 and the SD 4.47, so 20 has z = 1.79. Over all rows, every |z| is below 1.2.
    text = "x,y\n" + "1,10\n" * 4 + "1,20\n" + "2,100\n" * 5
    for model, options in (("a + b*x", {}), ("m", {"by": "x"}), ("m", {"trim": {"sd": 1.7, "within": "x"}})):
        assert build_selection(text, model, **{"trim": {"sd": 1.7}} | options).removal_counts == [
            ("y beyond 1.7 SD", 1)
        ]
    assert build_selection(text, trim={"sd": 1.7}).removal_counts == [("y beyond 1.7 SD", 0)]
    assert build_selection(text, by="x", trim={"sd": 1.8}).removal_counts == [("y beyond 1.8 SD", 0)]
    assert list(build_selection("rt,y\n90,0\n500,1\n600,0\n", trim={"low": 200, "column": "rt"}).rows) == [1, 2]


@pytest.mark.parametrize(
    ("text", "options", "message", "expected_responses"),
    [
        ("x,y\n1,5\n2,17o\n3,7\n", {}, 'a.csv, row 3: the column "y" holds "17o"', [[5, 7], [5, 7]]),
        ("x,z\n1,5\n2,17o\n3,7\n", {"compute": {"y": "2*z"}}, 'row 3: the column "z" holds', [[10, 14], [10, 14]]),
        ("z\n1\n0\n4\n", {"compute": {"y": "4/z"}}, 'row 3: the derived column "y" is undefined', [[4, 1]]),
        ("y,n\n5,9\n12,9\n7,9\n", {"n": "n"}, "a.csv, row 3: y is 12, more than its 9", [[5, 7]]),
        ("x;y\n1;1.500\n2;2.500\n", {}, 'a.csv, row 2, column "y", "1.500"', [[1.5, 2.5], [1500, 2500]]),
        ("x,y\n1,50%\n2,25\n", {}, 'row 3, column "y", "25" has no percent', [[0.5, 0.25]]),
    ],
)
def test_each_remedy_resolves_its_error(
    text: str, options: dict[str, Any], message: str, expected_responses: list[list[float]]
) -> None:
    with pytest.raises(InputError, match=message) as exception_info:
        build_selection(text, **options)
    changes = json.loads(json.dumps([change for _, change in exception_info.value.remedies]))
    assert [list(build_selection(text, **options | change).values["y"]) for change in changes] == expected_responses


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": [3]},
        {"exclude": [1, 2]},
        {"keep": {"task": ["old", "nwe"]}},
        {"edit": {"0:y": "1"}},
        {"compute": {"Y": "1"}},
        {"trim": {"low": 0.2}},
        {"trim": {"lo": 1}},
        {"wide": ["z"]},
    ],
)
def test_invalid_transform_option_is_identified_in_error(options: dict[str, Any]) -> None:
    with pytest.raises(InputError) as exception_info:
        build_selection("task,y\nold,1\nnew,0\n", **options)
    assert [exception_info.value.option] == list(options)


def test_command_line_applies_transforms_and_filters(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    (tmp_path / "p.csv").write_text("task,rt\na,100\na,300\nb,-999\nc,700\n")
    (tmp_path / "q.csv").write_text("task;rt\nb;450,5\na;1\n")
    flags = "--model m --y s --compute s=rt/1000 --missing -999 --keep task=a task=b --edit 6:rt=449.5 --trim low=0.2"
    arguments = ["fit", str(tmp_path / "p.csv"), str(tmp_path / "q.csv"), *flags.split()]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["fits"][0]["parameters"]["m"]["estimate"] == pytest.approx(0.4)
    assert [entry["rows"] for entry in result["removed"]] == [1, 1, 1]
    main(arguments)
    assert "Rows removed, of 6: keep task: 1; s below 0.2: 1; missing values: 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "sample_data").glob("*.csv")), ids=lambda path: path.stem
)
def test_every_suggestion_can_be_fitted(path: Path) -> None:
    suggestions = suggest_generic_models(read_table(path))
    assert 1 <= len({suggestion.title for suggestion in suggestions}) == len(suggestions) <= 4
    for suggestion in suggestions:
        assert suggestion.reason.endswith(".")
        assert cogfit.fit(path, **suggestion.options, starts=1).to_dict()["fits"]


CELL_TEXTS = st.sampled_from(["", "0", "1", "2", "7", "0.5", "-1", "1.500", "2,500", "50%", "yes", "late", "inf", "NA"])
COLUMN_NAMES = st.sampled_from(["x", "y", "z", "value", "condition"])
OPTION_STRATEGIES = {
    "wide": st.lists(COLUMN_NAMES, max_size=2),
    "edit": st.dictionaries(st.sampled_from(["1:x", "2:y", "3:value"]), CELL_TEXTS, max_size=2),
    "compute": st.sampled_from([{"d": "log(x)"}, {"d": "z"}, {"d": 'z == "late"'}, {"d": "1/0"}]),
    "exclude": st.lists(st.integers(1, 4), max_size=2),
    "keep": st.dictionaries(COLUMN_NAMES, st.lists(CELL_TEXTS, max_size=3), max_size=1),
    "trim": st.sampled_from([{"sd": 1}, {"low": 0.5}, {"sd": 1, "within": "x,z"}]),
    "missing": st.lists(CELL_TEXTS, max_size=3),
    "by": COLUMN_NAMES,
    "y": st.sampled_from(["y", "value", "d"]),
}


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(st.tuples(CELL_TEXTS, CELL_TEXTS, CELL_TEXTS), min_size=3, max_size=6),
    st.fixed_dictionaries({}, optional=OPTION_STRATEGIES),
)
def test_arbitrary_options_account_for_every_row_or_raise_input_error(
    rows: list[tuple[str, ...]], options: dict[str, Any]
) -> None:
    text = "\n".join(map("\t".join, [("x", "y", "z"), *rows]))
    try:
        table = build_table(text, **options)
        assert suggest_generic_models(table) and detect_wide_columns(table) is not None
        selection = build_selection(text, **options)
    except InputError:
        return
    assert len(selection.rows) + sum(count for _, count in selection.removal_counts) == len(table)
