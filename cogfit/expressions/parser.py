"""Tokenize expression text and parse it into a syntax tree by precedence climbing."""

import math
import re
from functools import reduce
from typing import NamedTuple

from ..errors import InputError, build_unknown_name_error
from ..limits import get_limit
from .tree import COMPARISONS, FUNCTIONS, Call, Name, Node, Number, Text

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
      | (?P<superscript>⁻?[⁰¹²³⁴-⁹]+)
      | (?P<name>[^\W\d](?:[^\W⁰¹²³⁴-⁹]|\.)*)
      | `(?P<column>[^`]+)`
      | ["“”„](?P<text>[^"“”]*)["“”] | ['‘’](?P<single_quoted>[^'‘’]*)['‘’]
      | (?P<symbol>\*\*|[=!<>]=|<>|&&|\|\||\S)
    )""",
    re.VERBOSE,
)
# The canonical form of each operator spelling from R, spreadsheets and word processors.
_OPERATOR_ALIASES = {
    **{"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "[": "(", "]": ")"},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "<>": "!="},
    **{"&": "and", "&&": "and", "AND": "and", "|": "or", "||": "or", "OR": "or", "!": "not", "NOT": "not"},
    **{word: word for word in ("and", "or", "not")},
}
_FUNCTION_ALIASES = {
    "ln": "log",
    "plogis": "logistic",
    "expit": "logistic",
    "arctan": "atan",
    "pmin": "min",
    "pmax": "max",
}
_SUPERSCRIPT_TO_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789", "⁻")
_COMPARISON_PRECEDENCE = 4
_UNARY_PRECEDENCE = 7
_BINARY_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys([*COMPARISONS, "="], _COMPARISON_PRECEDENCE),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "^": 8,
}


class _Token(NamedTuple):
    """A lexical token, with operators in canonical form."""

    kind: str  # "number", "name", "column", "text", "symbol" or "end"
    text: str
    position: int  # the character index in the expression


def parse_expression(text: str, option: str) -> Node:
    """Parse the expression `text` into a syntax tree.

    Raises:
        InputError: `text` has a syntax error, or exceeds the length or nesting limit. It is attributed to `option`.
    """
    return _Parser(text, option).parse_all()


def split_formula(text: str) -> tuple[str | None, str]:
    """Split `text` at its first top-level `~` or `=` into the response, None if absent, and the prediction."""
    depth = 0
    for token in _tokenize(text[: int(get_limit("formula_length")) + 1]):
        if token.kind != "symbol":
            continue
        if token.text == "(":
            depth += 1
        elif token.text == ")":
            depth -= 1
        elif token.text in ("~", "=") and depth == 0:
            return text[: token.position].strip() or None, text[token.position + 1 :].strip()
    return None, text.strip()


def _tokenize(text: str) -> list[_Token]:
    """Split `text` into tokens. A superscript such as ⁻² becomes the tokens of ^-2."""
    tokens = []
    for match in _TOKEN.finditer(text.rstrip()):
        kind = match.lastgroup or "symbol"
        lexeme, position = match[kind], match.start(kind)
        if kind in ("name", "symbol") and lexeme in _OPERATOR_ALIASES:
            tokens.append(_Token("symbol", _OPERATOR_ALIASES[lexeme], position))
        elif kind == "superscript":
            tokens.append(_Token("symbol", "^", position))
            if lexeme.startswith("⁻"):
                tokens.append(_Token("symbol", "-", position))
            tokens.append(_Token("number", lexeme.translate(_SUPERSCRIPT_TO_DIGITS), position))
        else:
            tokens.append(_Token("text" if kind == "single_quoted" else kind, lexeme, position))
    return tokens


class _Parser:
    """A single-use precedence-climbing parser, which limits both its recursion depth and the size of the tree."""

    def __init__(self, text: str, option: str) -> None:
        """Tokenize `text`. Errors are attributed to `option`."""
        self.max_length, self.max_depth = int(get_limit("formula_length")), int(get_limit("formula_nesting"))
        if len(text) > self.max_length:
            raise InputError(f"The expression has {len(text):,} characters; the limit is {self.max_length:,}.", option)
        self.text, self.option = text, option
        self.token_stack = [_Token("end", "", len(text)), *reversed(_tokenize(text))]
        self.subtree_sizes: dict[int, tuple[int, int]] = {}  # (height, node count), by id of the Call node

    @property
    def next_token(self) -> _Token:
        """The next unconsumed token."""
        return self.token_stack[-1]

    def parse_all(self) -> Node:
        """Parse the entire text as one expression."""
        if len(self.token_stack) == 1:
            raise InputError("The expression is empty. A formula looks like y ~ a*exp(-b*x).", self.option)
        node = self.parse_expression(0, 0)
        if self.next_token.kind != "end":
            raise self.build_unexpected_token_error()
        return node

    def parse_expression(self, outer_precedence: int, depth: int) -> Node:
        """Parse an operand and the following binary operators whose precedence exceeds `outer_precedence`."""
        self.validate_depth(depth)
        left = self.parse_operand(depth)
        chained_operand: Node | None = None  # the right operand of the preceding comparison
        while self.next_token.kind == "symbol":
            precedence = _BINARY_PRECEDENCE.get(self.next_token.text, 0)
            if precedence <= outer_precedence:
                break
            operation = self.token_stack.pop().text
            if operation == "=":
                operation = "=="
            # Exponentiation is right-associative.
            right = self.parse_expression(_UNARY_PRECEDENCE - 1 if operation == "^" else precedence, depth + 1)
            is_comparison = precedence == _COMPARISON_PRECEDENCE
            if is_comparison and chained_operand is not None:  # 0.2 < rt < 3
                left = self.build_call("and", left, self.build_call(operation, chained_operand, right))
            else:
                left = self.build_call(operation, left, right)
            chained_operand = right if is_comparison else None
        return left

    def parse_operand(self, depth: int) -> Node:
        """Parse a literal, a name, a function call, a parenthesized expression or a unary operation."""
        kind, text, _ = self.next_token
        if kind == "end" or (kind == "symbol" and text not in ("(", "-", "+", "not")):
            raise self.build_unexpected_token_error(expected="a number or a name")
        self.token_stack.pop()
        if kind == "number":
            value = float(text.replace("−", "-"))
            if math.isinf(value):
                raise self.build_syntax_error(f"{text} is too large a number")
            return Number(value)
        if kind == "text":
            return Text(text)
        if kind == "name" and self.accept_symbol("("):
            return self.parse_function_call(text, depth)
        if kind != "symbol":
            return Name(text, kind == "column")
        if text == "(":
            inner = self.parse_expression(0, depth + 1)
            self.expect_closing_parenthesis()
            return inner
        operand = self.parse_expression(_COMPARISON_PRECEDENCE - 1 if text == "not" else _UNARY_PRECEDENCE, depth + 1)
        if text == "+":
            return operand
        return self.build_call("negate" if text == "-" else text, operand)

    def parse_function_call(self, spelling: str, depth: int) -> Node:
        """Parse the arguments of the function written as `spelling`, after its opening parenthesis."""
        name = _FUNCTION_ALIASES.get(spelling.lower(), spelling.lower())
        if name not in FUNCTIONS:
            if indexed_name := re.search(rf"(?<![\w.`]){re.escape(spelling)}\[[^\[\]]*\]", self.text):
                raise self.build_syntax_error(f"a name with square brackets needs backticks: `{indexed_name[0]}`")
            error = build_unknown_name_error("function", spelling, FUNCTIONS, self.option)
            raise InputError(f"{error} To multiply, write {spelling}*(…).", self.option)
        arguments = [self.parse_expression(0, depth + 1)]
        while self.accept_symbol(","):
            arguments.append(self.parse_expression(0, depth + 1))
        self.expect_closing_parenthesis()
        _, arity = FUNCTIONS[name]
        if name in ("min", "max") and len(arguments) > arity:
            return reduce(lambda left, right: self.build_call(name, left, right), arguments)
        if len(arguments) != arity:
            noun = "values" if arity > 1 else "value"
            raise self.build_syntax_error(f"{name}() takes {arity} {noun}, not {len(arguments)}")
        return self.build_call(name, *arguments)

    def build_call(self, operation: str, *arguments: Node) -> Call:
        """Return a Call node, after validating the height and the node count of its subtree."""
        node = Call(operation, arguments)
        heights, node_counts = zip(*(self.subtree_sizes.get(id(child), (0, 1)) for child in arguments), strict=True)
        height = 1 + max(heights)
        self.subtree_sizes[id(node)] = height, 1 + sum(node_counts)
        # A chained comparison uses its middle operand twice, so nested chains could double in size at each level.
        if sum(node_counts) > self.max_length:
            raise self.build_nesting_error()
        self.validate_depth(height)
        return node

    def validate_depth(self, depth: int) -> None:
        """Raise InputError if `depth` exceeds the nesting limit."""
        if depth > self.max_depth:
            raise self.build_nesting_error()

    def accept_symbol(self, symbol: str) -> bool:
        """Consume the next token if it is `symbol`, and return whether it was."""
        is_match = self.next_token.kind == "symbol" and self.next_token.text == symbol
        if is_match:
            self.token_stack.pop()
        return is_match

    def expect_closing_parenthesis(self) -> None:
        """Consume a closing parenthesis, or raise InputError."""
        if self.accept_symbol(")"):
            return
        if self.next_token.kind == "end":
            raise self.build_syntax_error('a closing ")" is missing')
        raise self.build_unexpected_token_error()

    def build_unexpected_token_error(self, expected: str = "") -> InputError:
        """Return the error for the next token. `expected` describes what the grammar requires at this position."""
        kind, text, position = self.next_token
        # Quote a symbol in the user's spelling: "!", not "not".
        source_match = _TOKEN.match(self.text, position) if kind == "symbol" else None
        location = f'"{source_match[0] if source_match else text}" (character {position + 1})'
        if kind == "end":
            reason = f"it ends where {expected} should follow"
        elif kind == "symbol" and text in "\"'`“”‘’":
            reason = f"the quotation mark at character {position + 1} is not closed"
        elif expected:
            reason = f"{expected} is needed before {location}"
        elif re.match(r"%?in\b", self.text[position:]):
            reason = 'there is no "in". Join comparisons with or: group == "a" or group == "b"'
        elif kind != "symbol" or text == "(":
            reason = (
                f"an operator is missing before {location}. Write * to multiply, and put a column name "
                "that has spaces in `backticks`"
            )
        else:
            reason = f"{location} does not belong there"
            if text == ",":
                reason += ". Write decimals with a point"
        return self.build_syntax_error(reason)

    def build_nesting_error(self) -> InputError:
        """Return the error for an expression that exceeds the nesting limit."""
        message = f"The expression is nested too deeply (the limit is {self.max_depth}). Simplify it."
        return InputError(message, self.option)

    def build_syntax_error(self, reason: str) -> InputError:
        """Return an error that quotes the expression and states `reason`."""
        return InputError(f'Cannot read "{self.text}": {reason}.', self.option)
