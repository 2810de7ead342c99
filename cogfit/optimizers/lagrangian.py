"""The augmented Lagrangian method, by which any gradient-based optimizer satisfies inequality constraints.

The optimizer minimizes the loss plus a quadratic penalty for each violated constraint. After each run the penalty is
shifted by the remaining violation, so that its gradient at the boundary converges to the Kuhn-Tucker multiplier.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..numerics.arrays import IndexArray
from ..numerics.linear_algebra import compute_row_norms
from ..problem.evaluation import Problem
from .base import Status
from .constraint_penalty import build_constraint_penalty
from .result import OptimizationResult

_MAX_OUTER_ITERATIONS = 15
# A penalty's initial width, as a fraction of the constraint's SE, and where that SE is undefined.
_INITIAL_WIDTH_FRACTION = 0.3
_FALLBACK_WIDTH = 1e-3
# Unless an outer iteration reduces a violation to this fraction, the penalty's width is multiplied by the factor.
_MAX_VIOLATION_RATIO = 0.25
_WIDTH_REDUCTION_FACTOR = 0.2


def run_augmented_lagrangian(
    minimize_subset: Callable[[IndexArray, Problem, OptimizationResult], OptimizationResult],
    problem: Problem,
    start: OptimizationResult,
    tolerance: float,
) -> OptimizationResult:
    """Minimize `problem` subject to its constraints.

    Args:
        minimize_subset: One unconstrained run. It takes batch indices, and the problem and start of those entries.
        problem: The constrained batch.
        start: Feasible starting points.
        tolerance: The convergence tolerance, as a fraction of the increase in loss at one SE.
    """
    unconstrained = problem.remove_constraints()
    result = start
    active_indices = np.arange(problem.batch_size)
    # These arrays have shape (batch, constraints).
    width = _INITIAL_WIDTH_FRACTION * compute_row_norms(
        problem.compute_violation_jacobian(start.point) @ unconstrained.compute_principal_axes(start.point).basis
    )
    width = np.where((width > 0) & np.isfinite(width), width, _FALLBACK_WIDTH)
    shift = np.zeros_like(width)
    previous_violation = np.full(width.shape, np.inf)
    for _ in range(_MAX_OUTER_ITERATIONS):
        penalties = [
            build_constraint_penalty(constraint, shift[active_indices, index], width[active_indices, index])
            for index, constraint in enumerate(problem.constraints)
        ]
        penalized = unconstrained.select_batch(active_indices)
        penalized = replace(penalized, penalties=(*penalized.penalties, *penalties))
        inner_start = result.take(active_indices)
        inner_result = minimize_subset(active_indices, penalized, inner_start.move_to(penalized, inner_start.point))
        result = result.replace_entries(active_indices, inner_result)

        violation = np.maximum(problem.compute_violations(inner_result.point[:, None])[:, 0], -shift[active_indices])
        squared_violation = np.sum(np.square(violation / width[active_indices]), axis=1)
        is_unconverged = squared_violation > penalized.compute_loss_tolerance(inner_result.loss, tolerance)
        is_slow = np.abs(violation) > _MAX_VIOLATION_RATIO * previous_violation[active_indices]
        width_factor = np.where(is_slow, _WIDTH_REDUCTION_FACTOR, 1.0)
        shift[active_indices] = (shift[active_indices] + violation) * width_factor**2
        width[active_indices] *= width_factor
        previous_violation[active_indices] = np.abs(violation)
        active_indices = active_indices[is_unconverged & np.isfinite(inner_result.loss)]
        if not active_indices.size:
            break
    result.status[active_indices] = Status.ITERATION_LIMIT
    return result.move_to(problem, problem.project_onto_constraints(result.point, shift > 0))
