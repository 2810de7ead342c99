"""Integer parameters: a continuous search for each combination of integer values, which are fixed in turn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem

MAX_INTEGER_COMBINATIONS = 300
_MAX_HILL_CLIMB_ITERATIONS = 50
_NEIGHBOR_OFFSETS = np.array([-3, -2, -1, 1, 2, 3])

# Takes a problem whose integer parameters are fixed, and one start for each batch entry (batch, parameters).
ContinuousSearch = Callable[[Problem, FloatArray], OptimizationResult]


def count_integer_combinations(problem: Problem) -> float:
    """Return the number of combinations of integer values within the bounds of the first batch entry."""
    return float(np.prod((problem.upper - problem.lower)[0, problem.integer_mask] + 1))


def enumerate_integers(search: ContinuousSearch, problem: Problem, start: FloatArray) -> OptimizationResult:
    """Run `search` from `start` for every combination of integer values. Return the best, with the total cost."""
    lower = problem.lower[0, problem.integer_mask].astype(int)
    upper = problem.upper[0, problem.integer_mask].astype(int)
    combinations = lower + np.indices(upper - lower + 1).reshape(len(lower), -1).T
    starts = np.repeat(start[:, None], len(combinations), axis=1)
    starts[..., problem.integer_mask] = combinations
    return _search_with_fixed_integers(search, problem, starts)


def hill_climb_integers(search: ContinuousSearch, problem: Problem, start: FloatArray) -> OptimizationResult:
    """From a good `start`, run `search` at the neighboring values of each integer, and move while the loss falls."""
    parameter_count = len(problem.names)
    offsets_by_integer = np.eye(parameter_count)[problem.integer_mask][:, None] * _NEIGHBOR_OFFSETS[:, None]
    offsets = np.vstack([np.zeros(parameter_count), *offsets_by_integer])
    point = np.where(problem.integer_mask & (problem.lower < problem.upper), np.round(start), start)
    result = _search_with_fixed_integers(search, problem, problem.clip_to_bounds(point[:, None] + offsets))
    active_indices: IndexArray = np.arange(problem.batch_size)
    for _ in range(_MAX_HILL_CLIMB_ITERATIONS):
        has_moved = np.any((result.point != point)[active_indices][:, problem.integer_mask], axis=1)
        active_indices = active_indices[has_moved]
        if not active_indices.size:
            break
        point = result.point
        active_problem = problem.select_batch(active_indices)
        neighbors = active_problem.clip_to_bounds(point[active_indices, None] + offsets)
        result = result.replace_entries(active_indices, _search_with_fixed_integers(search, active_problem, neighbors))
    return result


def _search_with_fixed_integers(search: ContinuousSearch, problem: Problem, starts: FloatArray) -> OptimizationResult:
    """Search from each of `starts` (batch, points, parameters) with its integers fixed. Return each entry's best."""
    point_count = starts.shape[1]
    points = np.concatenate(starts)
    batch = problem.select_batch(np.repeat(np.arange(problem.batch_size), point_count)).fix_coefficients(
        problem.integer_mask, points
    )
    result = search(batch, points)
    best_offsets = result.loss.reshape(-1, point_count).argmin(axis=1)
    best = result.take(point_count * np.arange(problem.batch_size) + best_offsets)
    return replace(best, evaluations=result.evaluations.reshape(-1, point_count).sum(axis=1))
