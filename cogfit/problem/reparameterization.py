"""Removing bounds by searching on ln(θ − lower), or on the logit of θ's position between two bounds."""

from dataclasses import dataclass, replace

import numpy as np

from ..expressions.tree import Name, Node, rewrite_nodes
from ..expressions.typeset import format_symbol
from ..formatting import format_number
from ..lazy import cached_property
from ..numerics.arrays import FloatArray
from ..parameters.links import Link
from .evaluation import Problem


@dataclass(frozen=True)
class Reparameterization:
    """A change of coordinates from bounded coefficients to the real line.

    Attributes:
        names: The free coefficients, in the order of a point's last axis.
        bounds: The lower and upper bounds of those that are transformed.
    """

    names: tuple[str, ...]
    bounds: dict[str, tuple[float, float]]

    @classmethod
    def from_problem(cls, problem: Problem) -> "Reparameterization":
        """Transform every continuous coefficient of `problem` that has a finite bound."""
        bounds = {}
        for name, lower, upper in zip(problem.names, problem.lower[0].tolist(), problem.upper[0].tolist(), strict=True):
            if np.isfinite([lower, upper]).any() and name not in problem.integers:
                bounds[name] = (lower, upper)
        return cls(problem.names, bounds)

    @cached_property
    def _links(self) -> dict[str, Link]:
        """Each coefficient's link, which is the identity for those that are not transformed."""
        return {name: Link(*self.bounds.get(name, ())) for name in self.names}

    def format_label(self, name: str) -> str:
        """Return the axis label of the coefficient `name` in the transformed coordinates."""
        name_symbol = format_symbol(name)
        if name not in self.bounds:
            return name_symbol
        lower, upper = self.bounds[name]
        if np.isfinite(upper - lower):
            return f"logit {name_symbol}" if (lower, upper) == (0, 1) else f"logit of scaled {name_symbol}"
        if np.isfinite(upper):
            return f"−ln({format_number(upper)} − {name_symbol})"
        if lower == 0:
            return f"ln {name_symbol}"
        sign = "+" if lower < 0 else "−"
        return f"ln({name_symbol} {sign} {format_number(abs(lower))})"

    def invert_points(self, points: FloatArray) -> FloatArray:
        """Convert `points` (…, coefficients) from the transformed coordinates to the natural ones."""
        return np.stack([link.invert(points[..., index]) for index, link in enumerate(self._links.values())], axis=-1)

    def transform_points(self, points: FloatArray) -> FloatArray:
        """Convert `points` (…, coefficients) from the natural coordinates to the transformed ones."""
        columns = [link.transform(points[..., index]) for index, link in enumerate(self._links.values())]
        return np.stack(columns, axis=-1)

    def transform_problem(self, natural: Problem) -> Problem:
        """Return the problem `natural` in the transformed coordinates. Priors get no Jacobian term."""
        is_transformed = np.isin(self.names, list(self.bounds))
        return replace(
            natural,
            mapping=natural.mapping.with_transforms({name: self._links[name] for name in self.bounds}),
            lower=np.where(is_transformed, -np.inf, natural.lower),
            upper=np.where(is_transformed, np.inf, natural.upper),
            penalties=tuple(
                replace(penalty, quantity=rewrite_nodes(penalty.quantity, self._substitute_inverse))
                for penalty in natural.penalties
            ),
            constraints=tuple(constraint.rewrite(self._substitute_inverse) for constraint in natural.constraints),
        )

    def _substitute_inverse(self, node: Node) -> Node | None:
        """Return the natural value of `node` as an expression if it names a transformed coefficient, else None."""
        if isinstance(node, Name) and node.name in self.bounds:
            return self._links[node.name].build_inverse_expression(node)
        return None
