"""Inequality constraints between parameters, such as a + c <= 1."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from ..expressions.parser import parse_expression
from ..expressions.tree import Call, Node, rewrite_nodes

# A constraint holds if its violation is less than this fraction of the magnitude of its terms.
CONSTRAINT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Constraint:
    """One inequality.

    Attributes:
        text: The constraint as the user wrote it.
        excess: The violation, which is at most zero wherever the constraint holds.
        magnitude: The sum of the absolute values of its terms, which scales the tolerance.
    """

    text: str
    excess: Node
    magnitude: Node

    def rewrite(self, substitute: Callable[[Node], Node | None]) -> "Constraint":
        """Return the constraint with each node replaced for which `substitute` returns a replacement."""
        return Constraint(self.text, rewrite_nodes(self.excess, substitute), rewrite_nodes(self.magnitude, substitute))


def parse_constraints(text: str) -> list[Constraint]:
    """Return one constraint for each inequality in `text`. `<` means `<=`, since an optimum may lie on the boundary.

    Raises:
        InputError: `text` is not an inequality or a conjunction of inequalities.
    """

    def split_conjunction(node: Node) -> list[Constraint]:
        """Return one constraint for each inequality that `node` joins with "and"."""
        if isinstance(node, Call) and node.operation == "and":
            return [constraint for part in node.arguments for constraint in split_conjunction(part)]
        if not isinstance(node, Call) or node.operation not in ("<", "<=", ">", ">="):
            advice = "For an equality, put it into the formula, or fix the parameter."
            raise InputError(
                f'The constraint "{text}" must be an inequality, such as a + c <= 1. {advice}', "constraints"
            )
        sides = node.arguments if "<" in node.operation else node.arguments[::-1]
        return [Constraint(text, Call("-", sides), Call("+", tuple(map(_build_magnitude, sides))))]

    return split_conjunction(parse_expression(text, "constraints"))


def _build_magnitude(node: Node) -> Node:
    """Return the expression that sums the absolute values of the additive terms of `node`."""
    if isinstance(node, Call) and node.operation in ("+", "-"):
        return Call("+", tuple(map(_build_magnitude, node.arguments)))
    return Call("abs", (node,))
