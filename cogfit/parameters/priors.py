"""Priors, as penalties of −2 ln density on an expression of the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError, build_unknown_name_error
from ..expressions.tree import Name, Node
from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.derivatives import Dual, get_partial_derivative, get_primal_value
from ..options.parsers import parse_number


def _compute_power_penalty(value: Any, shape: FloatArray) -> Any:
    """Return −2 ln(value^(shape − 1)), which is 0 for a `shape` of 1 even where `value` is 0."""
    return -2 * (shape - 1) * np.log(value + (shape == 1))


@dataclass(frozen=True)
class PenaltyFamily:
    """A family of prior distributions with two arguments.

    Attributes:
        argument_names: The arguments' names, for messages.
        compute_penalty: Given a value and the arguments, −2 ln density without its constant.
        compute_variance: Given the arguments, the distribution's variance.
        support: The lower and upper limits of the distribution.
        has_finite_mode: Given the arguments, whether they are valid and the density has a finite mode.
        requirement: What `has_finite_mode` requires, for messages.
    """

    argument_names: str
    compute_penalty: Callable[[Any, FloatArray, FloatArray], Any]
    compute_variance: Callable[[FloatArray, FloatArray], FloatArray]
    support: tuple[float, float]
    has_finite_mode: Callable[[float, float], bool]
    requirement: str


PRIOR_FAMILIES = {
    "normal": PenaltyFamily(
        "mean, sd",
        lambda value, mean, sd: np.square((value - mean) / sd),
        lambda mean, sd: sd**2,
        (-np.inf, np.inf),
        lambda mean, sd: sd > 0,
        "a positive SD",
    ),
    "lognormal": PenaltyFamily(
        "mean of the log, sd of the log",
        lambda value, mean, sd: np.square((np.log(value) - mean) / sd) + 2 * np.log(value),
        lambda mean, sd: np.expm1(sd**2) * np.exp(2 * mean + sd**2),
        (0, np.inf),
        lambda mean, sd: sd > 0,
        "a positive SD",
    ),
    "beta": PenaltyFamily(
        "a, b",
        lambda value, a, b: _compute_power_penalty(value, a) + _compute_power_penalty(1 - value, b),
        lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        (0, 1),
        lambda a, b: min(a, b) >= 1,
        "a and b of at least 1, or its density has no highest point",
    ),
    "gamma": PenaltyFamily(
        "shape, rate",
        lambda value, shape, rate: _compute_power_penalty(value, shape) + 2 * rate * value,
        lambda shape, rate: shape / rate**2,
        (0, np.inf),
        lambda shape, rate: shape >= 1 and rate > 0,
        "a shape of at least 1 and a positive rate",
    ),
}


@dataclass(frozen=True)
class Penalty:
    """A term of −2 ln density that is added to the loss.

    Attributes:
        quantity: The expression of coefficients that it applies to.
        family: The family of the density.
        arguments: The family's arguments, with shape (batch or 1, 2).
    """

    quantity: Node
    family: PenaltyFamily
    arguments: FloatArray

    def compute_value(self, value: Any) -> Any:
        """Return the penalty where `quantity` has `value`, of shape (batch, points, 1)."""
        return self.family.compute_penalty(value, *self.arguments.T[..., None, None])

    def compute_least_squares_form(self, value: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the penalty's residual in the least-squares form at `value`, and the square root of its weight."""
        slope = get_partial_derivative(self.compute_value(Dual(Dual(value, {0: 1.0}), {0: 1.0})), 0)
        min_weight = 1e-6 / self.family.compute_variance(*self.arguments.T[..., None, None])
        root_weight = np.sqrt(np.maximum(np.abs(get_partial_derivative(slope, 0)) / 2, min_weight))
        return get_primal_value(slope) / (2 * root_weight), root_weight

    def select_batch(self, batch_indices: IndexArray | slice) -> "Penalty":
        """Return the penalty of the batch entries `batch_indices`."""
        return self if len(self.arguments) == 1 else replace(self, arguments=self.arguments[batch_indices])


def parse_prior(parameter: str, text: str) -> Penalty:
    """Parse `text`, such as "beta(8, 2)", as the prior of the coefficient named `parameter`.

    Raises:
        InputError: The family is unknown, or its arguments are invalid.
    """
    name, _, argument_text = text.partition("(")
    family = PRIOR_FAMILIES.get(name.strip().lower().replace("-", ""))
    if family is None:
        raise build_unknown_name_error("prior", name.strip(), PRIOR_FAMILIES, "priors")
    values = argument_text.rstrip().removesuffix(")").split(",")
    if len(values) != 2:
        raise InputError(f"Write the prior of {parameter} as {name.strip()}({family.argument_names}).", "priors")
    first, second = (parse_number(value, "priors", f"Each value in the prior of {parameter}") for value in values)
    if not (math.isfinite(first + second) and family.has_finite_mode(first, second)):
        raise InputError(f"The prior {text} of {parameter} needs {family.requirement}.", "priors")
    return Penalty(Name(parameter), family, np.array([[first, second]]))
