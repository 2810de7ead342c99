"""The augmented Lagrangian's penalty for an inequality constraint, expressed as a problem's `Penalty`."""

from dataclasses import replace

import numpy as np

from ..numerics.arrays import FloatArray
from ..parameters.constraints import Constraint
from ..parameters.priors import Penalty, PenaltyFamily
from ..problem.evaluation import Problem

_SHIFTED_QUADRATIC = PenaltyFamily(
    "shift, width",
    lambda violation, shift, width: np.square(np.maximum(violation + shift, 0.0) / width) - np.square(shift / width),
    lambda shift, width: 1e20 * width**2,  # an inactive constraint adds no curvature
    (-np.inf, np.inf),
    lambda shift, width: True,
    "",
)


def build_constraint_penalty(constraint: Constraint, shift: FloatArray, width: FloatArray) -> Penalty:
    """Return the penalty (max(violation + shift, 0)² − shift²) / width². `shift` and `width` have shape (batch,)."""
    return Penalty(constraint.excess, _SHIFTED_QUADRATIC, np.column_stack([shift, width]))


def remove_constraint_penalties(problem: Problem) -> Problem:
    """Return `problem` without the penalties from `build_constraint_penalty`. Its priors remain."""
    priors = tuple(penalty for penalty in problem.penalties if penalty.family is not _SHIFTED_QUADRATIC)
    return replace(problem, penalties=priors)
