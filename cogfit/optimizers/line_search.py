"""Step-size selection: fixed steps, backtracking and exact line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..problem.evaluation import Problem

# An exact line search brackets the minimum on a grid of step sizes from 2⁻⁶ to 2⁶ times the initial one.
_GRID_RADIUS = 6
_GRID_FACTORS = 2.0 ** np.arange(-_GRID_RADIUS, _GRID_RADIUS + 1)
_MAX_GRID_SHIFTS = 8
_INTERPOLATION_COUNT = 2


class StepResult(NamedTuple):
    """The step that each batch entry took. An entry that found no acceptable step keeps its point."""

    point: FloatArray
    loss: FloatArray
    step_parameter: FloatArray
    """The step size, or the damping."""
    moved_mask: BoolArray
    evaluations: IndexArray


def evaluate_along_direction(
    problem: Problem, point: FloatArray, direction: FloatArray, step_sizes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the points at `step_sizes` (batch, points) along `direction`, clipped to the bounds, and their losses."""
    points = problem.clip_to_bounds(point[:, None] + step_sizes[..., None] * direction[:, None])
    return points, problem.compute_loss(points)


def take_fixed_step(problem: Problem, point: FloatArray, direction: FloatArray, step_size: float) -> StepResult:
    """Move by `step_size` times `direction`, whether or not the loss decreases."""
    step_sizes = np.full(len(direction), step_size)
    points, losses = evaluate_along_direction(problem, point, direction, step_sizes[:, None])
    moved_mask = np.any(points[:, 0] != point, axis=1)
    return StepResult(points[:, 0], losses[:, 0], step_sizes, moved_mask, np.ones(len(point), np.intp))


def run_backtracking_search(
    propose_steps: Callable[[IndexArray, FloatArray], tuple[FloatArray, FloatArray]],
    step_parameters: FloatArray,
    point: FloatArray,
    loss: FloatArray,
    active_mask: BoolArray,
    allowed_increase: FloatArray | float = 0,
) -> StepResult:
    """Try each entry's step parameters in order, and accept the first that reduces the loss.

    Args:
        propose_steps: Maps batch indices and their step parameters to points and losses.
        step_parameters: Step sizes or dampings (batch, points), from the longest step to the shortest.
        point: The current points (batch, parameters).
        loss: The current losses (batch,).
        active_mask: The entries that try a step.
        allowed_increase: How much a step may increase the loss and still be accepted.
    """
    max_loss = loss + allowed_increase
    point, loss, accepted_parameter = point.copy(), loss.copy(), step_parameters[:, 0].copy()
    moved_mask = np.zeros_like(active_mask)
    evaluations = np.zeros(len(loss), np.intp)
    pending_indices = np.flatnonzero(active_mask)
    # Most entries accept the first step, so it is evaluated alone.
    for group in (step_parameters[:, :1], step_parameters[:, 1:3], step_parameters[:, 3:]):
        if not pending_indices.size or not group.size:
            break
        points, losses = propose_steps(pending_indices, group[pending_indices])
        is_acceptable = losses < max_loss[pending_indices, None]
        success_mask, first_acceptable = is_acceptable.any(axis=1), is_acceptable.argmax(axis=1)
        evaluations[pending_indices] += np.where(success_mask, first_acceptable + 1, group.shape[1])
        batch_indices, point_indices = pending_indices[success_mask], first_acceptable[success_mask]
        point[batch_indices] = points[success_mask, point_indices]
        loss[batch_indices] = losses[success_mask, point_indices]
        accepted_parameter[batch_indices] = group[batch_indices, point_indices]
        moved_mask[batch_indices] = True
        pending_indices = pending_indices[~success_mask]
    return StepResult(point, loss, accepted_parameter, moved_mask, evaluations)


def run_exact_line_search(
    problem: Problem, point: FloatArray, loss: FloatArray, direction: FloatArray, initial_step_size: FloatArray
) -> StepResult:
    """Minimize the loss along `direction` (batch, parameters) from `point`, whose loss is `loss`.

    The minimum is bracketed by doubling or halving `initial_step_size` (batch,), then refined by successive parabolic
    interpolation.
    """
    sizes, losses, evaluations = _bracket_minimum(problem, point, loss, direction, initial_step_size)
    for _ in range(_INTERPOLATION_COUNT):
        vertex = _compute_parabola_vertex(sizes, losses)[:, None]
        _, vertex_loss = evaluate_along_direction(problem, point, direction, vertex)
        sizes, losses = np.hstack([sizes, vertex]), np.hstack([losses, vertex_loss])
        best_three = np.argsort(losses, axis=1, kind="stable")[:, :3]
        sizes, losses = np.take_along_axis(sizes, best_three, axis=1), np.take_along_axis(losses, best_three, axis=1)
    moved_mask = losses[:, 0] < loss
    best_point = problem.clip_to_bounds((point + sizes[:, :1] * direction)[:, None])[:, 0]
    new_point = np.where(moved_mask[:, None], best_point, point)
    new_loss = np.minimum(losses[:, 0], loss)
    return StepResult(new_point, new_loss, sizes[:, 0], moved_mask, evaluations + _INTERPOLATION_COUNT)


def _bracket_minimum(
    problem: Problem, point: FloatArray, loss: FloatArray, direction: FloatArray, initial_step_size: FloatArray
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """Return three step sizes (batch, 3) around the minimum, their losses, and the cost of an unbatched search."""
    batch_indices = np.arange(len(loss))
    evaluations = np.zeros(len(loss), np.intp)
    sizes = initial_step_size[:, None] * _GRID_FACTORS
    _, losses = evaluate_along_direction(problem, point, direction, sizes)
    for _ in range(_MAX_GRID_SHIFTS):
        best = losses.argmin(axis=1)
        needs_shorter_steps = (losses[batch_indices, best] >= loss) | (best == 0)
        shift = np.where(needs_shorter_steps, -1, np.where(best == 2 * _GRID_RADIUS, 1, 0))
        shifted = np.flatnonzero(shift)
        if not shifted.size:
            break
        sizes[shifted] *= 2.0 ** (_GRID_RADIUS * shift[shifted, None])
        subproblem = problem.select_batch(shifted)
        _, losses[shifted] = evaluate_along_direction(subproblem, point[shifted], direction[shifted], sizes[shifted])
        evaluations[shifted] += _GRID_RADIUS
    best = np.clip(losses.argmin(axis=1), 1, 2 * _GRID_RADIUS - 1)
    evaluations += np.abs(best - _GRID_RADIUS) + 3
    bracket = best[:, None] + [-1, 0, 1]
    return np.take_along_axis(sizes, bracket, axis=1), np.take_along_axis(losses, bracket, axis=1), evaluations


def _compute_parabola_vertex(sizes: FloatArray, losses: FloatArray) -> FloatArray:
    """Return the vertex of the parabola through three points, or a midpoint if that is not finite and positive."""
    a, b, c = sizes.T
    loss_a, loss_b, loss_c = losses.T
    left_term = (b - a) * (loss_b - loss_c)
    right_term = (b - c) * (loss_b - loss_a)
    vertex = b - 0.5 * ((b - a) * left_term - (b - c) * right_term) / (left_term - right_term)
    return np.where(np.isfinite(vertex) & (vertex > 0), vertex, (b + c) / 2)
