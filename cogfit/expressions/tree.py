"""The syntax tree of an expression, its operations, and its evaluation and traversal."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..numerics.derivatives import get_primal_value


@dataclass(frozen=True)
class Number:
    """A numeric literal."""

    value: float


@dataclass(frozen=True)
class Text:
    """A quoted text literal."""

    value: str


@dataclass(frozen=True)
class Name:
    """A reference to a column, a parameter or a constant."""

    name: str
    is_quoted: bool = False
    """Whether the name was written in backticks, which marks it as a column."""


@dataclass(frozen=True)
class Call:
    """An operator or a function, identified by its key in `OPERATIONS`, applied to arguments."""

    operation: str
    arguments: tuple["Node", ...]


Node = Number | Text | Name | Call


def _build_comparison(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """Wrap `ufunc` to propagate NaN, so that `not (rt > 3)` does not select a row whose rt is missing."""

    def compare_operands(left: Any, right: Any) -> Any:
        """Return 1 or 0, or NaN where an operand is NaN."""
        left, right = get_primal_value(left), get_primal_value(right)
        return np.where(np.isnan(left) | np.isnan(right), np.nan, ufunc(left, right))

    return compare_operands


def _compute_truth_value(value: Any) -> Any:
    """Return 1 where `value` is nonzero, 0 where it is zero, and NaN where it is NaN."""
    return np.abs(np.sign(get_primal_value(value)))


def _compute_and(left: Any, right: Any) -> Any:
    """Return the three-valued (Kleene) AND: 0 if either operand is false, even if the other is NaN."""
    left, right = _compute_truth_value(left), _compute_truth_value(right)
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _compute_ifelse(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` or `if_false` elementwise, and NaN where `condition` is NaN."""
    condition = _compute_truth_value(condition)
    return np.where(condition == 1, if_true, np.where(condition == 0, if_false, np.nan))


COMPARISONS = {
    "==": _build_comparison(np.equal),
    "!=": _build_comparison(np.not_equal),
    "<": _build_comparison(np.less),
    "<=": _build_comparison(np.less_equal),
    ">": _build_comparison(np.greater),
    ">=": _build_comparison(np.greater_equal),
}

# The implementation and the arity of each function.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "exp": (np.exp, 1),
    "log": (np.log, 1),
    "log10": (np.log10, 1),
    "log2": (np.log2, 1),
    "sqrt": (np.sqrt, 1),
    "abs": (np.absolute, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "logistic": (special.expit, 1),
    "logit": (special.logit, 1),
    "pnorm": (special.ndtr, 1),
    "qnorm": (special.ndtri, 1),
    "ifelse": (_compute_ifelse, 3),
    "erf": (special.erf, 1),
    "sin": (np.sin, 1),
    "cos": (np.cos, 1),
    "tan": (np.tan, 1),
    "asin": (np.arcsin, 1),
    "acos": (np.arccos, 1),
    "atan": (np.arctan, 1),
    "sinh": (np.sinh, 1),
    "cosh": (np.cosh, 1),
    "tanh": (np.tanh, 1),
    "sign": (np.sign, 1),
    "floor": (np.floor, 1),
    "ceil": (np.ceil, 1),
    "round": (np.rint, 1),
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negate": np.negative,
    "and": _compute_and,
    "or": lambda left, right: 1.0 - _compute_and(1.0 - _compute_truth_value(left), 1.0 - _compute_truth_value(right)),
    "not": lambda operand: 1.0 - _compute_truth_value(operand),
    **COMPARISONS,
    **{name: function for name, (function, _) in FUNCTIONS.items()},
}

CONSTANTS = {"pi": np.pi, "π": np.pi, "TRUE": 1.0, "True": 1.0, "true": 1.0, "FALSE": 0.0, "False": 0.0, "false": 0.0}


def evaluate_expression(node: Node, values: Mapping[str, Any]) -> Any:
    """Evaluate the numeric expression `node`, given `values`: an array or a dual number for each of its names."""
    if isinstance(node, Call):
        return OPERATIONS[node.operation](*[evaluate_expression(argument, values) for argument in node.arguments])
    return values[node.name] if isinstance(node, Name) else node.value


def walk_nodes(node: Node) -> Iterator[Node]:
    """Yield `node` and all its descendants, in pre-order."""
    yield node
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from walk_nodes(argument)


def collect_names(node: Node) -> list[str]:
    """Return the distinct names in `node`, in order of first occurrence."""
    return list(dict.fromkeys(part.name for part in walk_nodes(node) if isinstance(part, Name)))


def rewrite_nodes(node: Node, get_replacement: Callable[[Node], Node | None]) -> Node:
    """Return a copy of `node`, replacing each outermost subtree for which `get_replacement` does not return None."""
    replacement = get_replacement(node)
    if replacement is not None:
        return replacement
    if isinstance(node, Call):
        return Call(node.operation, tuple(rewrite_nodes(argument, get_replacement) for argument in node.arguments))
    return node
