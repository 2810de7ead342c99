"""The expression language: parsing, evaluation, error messages and typesetting."""

import math
import re
from contextlib import suppress
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cogfit import InputError
from cogfit.data.column_expressions import evaluate_column_expression, parse_column_expression
from cogfit.data.io.reading import read_table
from cogfit.expressions.parser import parse_expression, split_formula
from cogfit.expressions.tree import FUNCTIONS, Name, Text, evaluate_expression
from cogfit.expressions.typeset import format_latex, format_symbol
from cogfit.models.formula import build_formula_model

TABLE = read_table(
    pd.DataFrame(
        {
            "rt": [0.1, 0.5, np.nan, 4.0],
            "task": ["Lexical", "naming", "lexical", None],
            "set size": [1, 2, 3, 4],
            "Crave.RT": [5, 6, 7, 8],
            "Lag": [0, 1, 2, 3],
            "LAG": [9, 9, 9, 9],
        }
    )
)
HYPOTHESIS_SETTINGS = settings(max_examples=300, derandomize=True, deadline=None, database=None)
TOKENS = (
    "a b rt task `set size` 'naming' \" ` 1 0 .5 1e308 pi + - * / ^ ( ) ( ) , == < and not ~ exp( min( ifelse( ² ⁻ \\"
)
EXPRESSION_TEXTS = st.one_of(st.text(max_size=20), st.lists(st.sampled_from(TOKENS.split()), max_size=9).map(" ".join))


def evaluate_scalar(text: str) -> float:
    return float(evaluate_expression(parse_expression(text, "model"), {"x": 3.0}))


def evaluate_over_table(text: str) -> np.ndarray:
    return evaluate_column_expression(TABLE, parse_column_expression(TABLE, text, "y"), "y")


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        **{"1 + 2*3": 7, "(1 + 2)*3": 9, "8 - 3 - 2": 3, "8/4/2": 1, "8/4*2": 4, "1 - -2": 3, "+x": 3},
        **{"-x^2": -9, "-x**2": -9, "2^3^2": 512, "2^-1": 0.5, "2^-1*4": 2, "2^-x^2": 2**-9, "2*x^2": 18},
        **{"1 + 1 == 2": 1, "1 < x < 2": 0, "2 < x <= 3": 1, "x != 3": 0, "x >= 3": 1, "x > 3": 0},
        **{"1 or 0 and 0": 1, "not 0 and 0": 0, "not x == 4": 1, "!(x < 1) & x <> 2": 1, "x = 3": 1},
        **{"1e-3": 0.001, ".5": 0.5, "2.": 2, "6 ÷ 2 × 3 − 1": 8, "[1 + 1]*2": 4, "LN(1)": 0},
        **{"-x²": -9, "x⁴": 81, "2⁻¹*x": 1.5, "2¹⁰": 1024, "min(3, 1, 2)": 1, "round(2.5)": 2},
    }.items(),
)
def test_operators_follow_precedence_and_associativity(text: str, expected: float) -> None:
    assert evaluate_scalar(text) == expected


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_matches_reference_value(name: str) -> None:
    special_cases = {
        "abs": ("-0.3", 0.3),
        "min": ("2, -1", -1),
        "max": ("2, -1", 2),
        "logistic": ("log(3)", 0.75),
        "logit": ("0.75", math.log(3)),
        "pnorm": ("0.3", NormalDist().cdf(0.3)),
        "qnorm": ("0.3", NormalDist().inv_cdf(0.3)),
        "ifelse": ("x > 5, 1, 2", 2),
        "sign": ("-0.3", -1),
        "round": ("0.7", 1),
    }
    arguments, expected = special_cases[name] if name in special_cases else ("0.3", getattr(math, name)(0.3))
    assert evaluate_scalar(f"{name}({arguments})") == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("name", ["lambda", "gamma", "γ", "E", "I", "N", "del", "e", "self", "b_1", "floor", "größe"])
def test_keywords_and_unicode_names_are_valid_parameters(name: str) -> None:
    model, _ = build_formula_model(f"{name}*rt", TABLE, (), ())
    assert [parameter.name for parameter in model.parameters] == [name]
    assert model.predict(**{name: 2.0, "rt": 3.0}) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`set size` * 2", [2, 4, 6, 8]),
        ("set size", [1, 2, 3, 4]),
        (" crave.rt ", [5, 6, 7, 8]),
        ("LAG - Lag", [9, 8, 7, 6]),
        ("cos(pi * Lag)", [1, -1, 1, -1]),
        ('task == "LEXICAL"', [1, 0, 1, np.nan]),
        ("task != ‘naming’", [1, 0, 1, np.nan]),
        ('task == ""', [0, 0, 0, 1]),
        ("not (RT > 3)", [1, 1, np.nan, 0]),
        ("rt > 3 or Lag == 2", [0, 0, 1, 1]),
        ("rt > 3 and Lag < 2", [0, 0, 0, 0]),
        ("ifelse(rt > 3, 7, 8)", [8, 8, np.nan, 7]),
    ],
)
def test_column_expressions_compare_labels_and_propagate_missing_values(text: str, expected: list[float]) -> None:
    assert_array_equal(evaluate_over_table(text), expected)


def test_column_name_case_is_ignored_only_if_unambiguous() -> None:
    with pytest.raises(InputError, match='no column "lag"'):
        evaluate_over_table("lag")
    model, _ = build_formula_model("RT*rt", TABLE, (), ())
    assert ([item.name for item in model.inputs], [item.name for item in model.parameters]) == (["rt"], ["RT"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("rt ~ a*x", ("rt", "a*x")), ("log(rt) = a", ("log(rt)", "a")), ("a*(x = 1)", (None, "a*(x = 1)"))],
)
def test_formula_splits_into_response_and_prediction(text: str, expected: tuple[str | None, str]) -> None:
    assert split_formula(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a*(rt", 'closing ")" is missing'),
        ("a*", "it ends where"),
        ("2rt", 'operator is missing before "rt"'),
        ("rt²a", 'operator is missing before "a"'),
        ("a*rt!", '"!" (character 5)'),
        ("1,5*a", "decimals with a point"),
        ("1e999*a", "too large"),
        ("expp(a)", 'Did you mean "exp"'),
        ("log(a, 10)", "takes 1 value, not 2"),
        ("exp*a", "exp is a function"),
        ("a*`no such`", 'no column "no such"'),
        ("a*'text", "not closed"),
        ("a*'text'", "can only be compared"),
        ("task in ('a', 'b')", "Join comparisons with or"),
        ("__import__('os').getcwd()", 'no function "__import__"'),
        ("rt.__class__", "no column"),
        ("a+" * 1000 + "a", "the limit is 2,000"),
        ("(" * 900 + "a" + ")" * 900, "nested too deeply"),
        ("-" * 1500 + "a", "nested too deeply"),
        ("a+" * 900 + "a", "nested too deeply"),
        ("(0<" * 30 + "a" + "<1)" * 30, "nested too deeply"),
        ("+".join(f"b{index}" for index in range(31)), "31 parameters; the limit is 30"),
    ],
    ids=lambda text: text[:16],
)
def test_invalid_formula_raises_input_error(text: str, message: str) -> None:
    with pytest.raises(InputError, match=re.escape(message)) as exception_info:
        build_formula_model(text, TABLE, (), ())
    assert exception_info.value.option == "model"


@HYPOTHESIS_SETTINGS
@given(EXPRESSION_TEXTS)
@np.errstate(all="ignore")
def test_arbitrary_text_gives_result_or_input_error(text: str) -> None:
    with suppress(InputError):
        assert evaluate_over_table(text).shape == (4,)
    with suppress(InputError):
        model, _ = build_formula_model(text, TABLE, (), ())
        values = {item.name: np.float64(0.5) for item in (*model.inputs, *model.parameters)}
        assert np.shape(model.predict(**values)) == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a/(1 + x)", r"\frac{a}{1 + x}"),
        ("a - (b - c)", r"a - \left(b - c\right)"),
        ("(-x)^2", r"{\left(-x\right)}^{2}"),
        ("γ1*(a + b)", r"{\gamma}_{1} \cdot \left(a + b\right)"),
        ("2e-9^x", r"{\left({2\times10^{-9}}\right)}^{x}"),
    ],
)
def test_latex_has_required_parentheses(text: str, expected: str) -> None:
    assert format_latex(parse_expression(text, "model")) == expected


@settings(HYPOTHESIS_SETTINGS, max_examples=150)
@given(st.lists(st.sampled_from([r"\input", r"\href", "gamma", "é", *"\\{}$%&#^_~<>a1 \n"]), max_size=6).map("".join))
def test_latex_prevents_command_injection(text: str) -> None:
    for node in (Name(text, is_quoted=True), Text(text)):
        assert re.fullmatch(r"\\text\{[^\W_]*( [^\W_]+)*\}|(\{\\gamma\}|[^\W_])(_\{\d+\})?", format_latex(node))


def test_symbols_use_greek_letters_and_subscripts() -> None:
    assert [format_symbol(name) for name in ("gamma", "b1", "tau_2", "half_life")] == ["γ", "b₁", "τ₂", "half life"]
