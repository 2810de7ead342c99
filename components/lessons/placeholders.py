"""Placeholders in a lesson's text: expressions in braces, such as {2*r.se:3}, evaluated when the step is shown."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cogfit.errors import InputError
from cogfit.expressions.parser import parse_expression
from cogfit.expressions.tree import Node, Text, collect_names, evaluate_expression, walk_nodes
from cogfit.formatting import format_fixed, format_p_value

from ..demos.parts import format_lesson_number

# Matches an escaped brace, a placeholder, or an unmatched brace.
_BRACE_PATTERN = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")
_FORMAT_SPEC_PATTERN = re.compile(r"p|\d?%?")


class Placeholder(NamedTuple):
    """A parsed placeholder.

    Attributes:
        expression: The part before the colon.
        format_spec: "p" for a p-value, or an optional number of decimals with an optional "%".
        source: The original text, with its braces.
    """

    expression: Node
    format_spec: str
    source: str


def parse_numeric_expression(text: str) -> Node:
    """Parse `text` in the formula language. Raises `InputError` if it is invalid or has a string literal."""
    expression = parse_expression(text, "data")
    if any(isinstance(node, Text) for node in walk_nodes(expression)):
        raise InputError(f'"{text}" must be arithmetic on numbers, with no quoted text.')
    return expression


def parse_template(template: str) -> list[str | Placeholder]:
    """Split `template` into literal text and placeholders. A doubled brace is a literal brace.

    Raises:
        InputError: If a brace is unmatched, or a placeholder's expression or format is invalid.
    """
    segments: list[str | Placeholder] = []
    tokens = [*_BRACE_PATTERN.findall(template), ""]
    for literal, token in zip(_BRACE_PATTERN.split(template), tokens, strict=True):
        segments.append(literal)
        if token in ("{", "}"):
            raise InputError(f'There is an unmatched brace after "{literal[-25:]}". To show a brace, write two.')
        if token in ("{{", "}}", ""):
            segments.append(token[:1])
            continue
        expression_text, _, format_spec = token[1:-1].partition(":")
        format_spec = format_spec.strip()
        if not _FORMAT_SPEC_PATTERN.fullmatch(format_spec):
            raise InputError(f"In {token}, write after the colon a number of decimals, %, or p.")
        segments.append(Placeholder(parse_numeric_expression(expression_text), format_spec, token))
    return segments


@np.errstate(all="ignore")
def render_template(template: str, get_value: Callable[[str], float]) -> list[str]:
    """Evaluate the placeholders of `template`, calling `get_value` for each name in them.

    Returns:
        Literal text at the even indices, and formatted numbers at the odd indices.

    Raises:
        InputError: If `template` is invalid, or a placeholder evaluates to NaN.
    """
    parts = [""]
    for segment in parse_template(template):
        if isinstance(segment, str):
            parts[-1] += segment
            continue
        variables = {name: get_value(name) for name in collect_names(segment.expression)}
        value = float(evaluate_expression(segment.expression, variables))
        if math.isnan(value):
            raise InputError(f"{segment.source} has no value in this analysis.")
        parts += [_format_value(value, segment.format_spec), ""]
    return parts


def _format_value(value: float, format_spec: str) -> str:
    """Format `value` by a placeholder's `format_spec`."""
    if format_spec == "p":
        return format_p_value(value)
    if format_spec.endswith("%"):
        return format_fixed(100 * value, int(format_spec[:-1] or 0)) + "%"
    return format_fixed(value, int(format_spec)) if format_spec else format_lesson_number(value)
