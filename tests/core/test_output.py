"""A result as JSON, a data frame, text and HTML."""

import html
import json
import math
import re
from typing import Any

import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.formatting import (
    format_fixed,
    format_interval,
    format_list,
    format_number,
    format_p_value,
    format_to_se_precision,
)


@pytest.mark.parametrize(
    ("model", "options"),
    [("y ~ a*b*x", {"trace": True}), ("2*x ~ a*x", {}), ("y ~ x", {}), ("y ~ a + b*x", {"by": "x", "fix": {"a": 0}})],
    ids=["not identified", "perfect", "no parameters", "no degrees of freedom"],
)
def test_degenerate_fits_give_strict_json_and_text_without_nan(
    linear_data: pd.DataFrame, model: str, options: Any
) -> None:
    result = cogfit.fit(linear_data, model, **options)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert not re.search(r"\b(nan|None|inf)\b", str(result) + result._repr_html_())


def test_to_frame_has_a_row_per_unit_and_parameter(linear_data: pd.DataFrame) -> None:
    frame = cogfit.fit(linear_data, "y ~ a + b*x", by="group", derived={"twice": "2*b"}).to_frame()
    assert list(frame.columns) == ["group", "parameter", "estimate", "se", "lower", "upper", "findings"]
    assert list(frame.group + " " + frame.parameter) == [
        f"{g} {p}" for g in ("old", "young") for p in ("a", "b", "twice")
    ]
    regression = stats.linregress(linear_data.x[:5], linear_data.y[:5])
    assert list(frame.loc[5, ["estimate", "se"]]) == pytest.approx([2 * regression.slope, 2 * regression.stderr])


def test_text_summary_matches_published_estimates(retention_data: pd.DataFrame) -> None:
    lines = [" ".join(line.split()) for line in str(cogfit.fit(retention_data, "retention", n="n")).splitlines()]
    for expected in (
        "Parameters: gamma, r",
        "gamma 0.9042 0.0106 0.884 to 0.925",
        "r 2.916 0.182 2.56 to 3.27",
        "r −0.821",
    ):
        assert expected in lines
    assert "Lack-of-fit test: G²(9) = 15.81, p = .071" in lines


def test_user_text_is_escaped_in_html_and_terminal_output(linear_data: pd.DataFrame) -> None:
    name, label = "<b>score</b>", "<i>a&b</i>\x1b[2J\nVerdict: fine"
    frame = linear_data.rename(columns={"y": name}).replace({"group": {"old": label}})
    result = cogfit.fit(frame, "a + b*x", y=name, by="group")
    result_html, text = result._repr_html_(), str(result)
    assert set(re.findall(r"</?(\w+)", result_html)) <= {"p", "br", "table", "tr", "th", "td"}
    assert html.escape(name) in result_html and html.escape("<i>a&b</i>") in result_html
    assert name in text and "<i>a&b</i>" in text
    assert "\x1b" not in text and "\nVerdict: fine" not in text


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (format_number, [123456.7], "123457"),
        (format_number, [-1.5e-7], "−1.5e−7"),
        (format_number, [None], "–"),
        (format_to_se_precision, [2.915944, 0.1816], "2.92"),
        (format_to_se_precision, [1.2345, 0.0996], "1.23"),
        (format_to_se_precision, [12347, 678], "12350"),
        (format_to_se_precision, [-0.001, 0.5], "0.00"),
        (format_to_se_precision, [3.14159e-9, 2.7e-11], "3.142e−9"),
        (format_interval, [0.0004, math.inf, 0.5], "0.0004 to ∞"),
        (format_interval, [math.nan, math.nan, math.nan], "–"),
        (format_fixed, [-10983.5609], "−10983.56"),
        (format_p_value, [0.0709], "p = .071"),
        (format_p_value, [0.0009], "p < .001"),
        (format_list, [["a", "b", "c"]], "a, b and c"),
    ],
)
def test_number_formatters_return_expected_text(function: Any, arguments: list[Any], expected: str) -> None:
    assert function(*arguments) == expected
