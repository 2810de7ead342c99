"""Verification of the local optima that are reported beside the best one."""

import numpy as np

from ..numerics.arrays import BoolArray
from ..optimizers.log_steps import is_log_scalable
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from .candidates import SAME_OPTIMUM_TOLERANCE, CandidatePool
from .descent import refit_from_start
from .policy import SearchPolicy

_MAX_LOCAL_OPTIMA = 3
# A candidate is displaced by this fraction of its distance to the best optimum…
_DISPLACEMENT_FRACTION = 0.02
# …and must return to within this fraction of that distance plus its own magnitude.
_RETURN_TOLERANCE = 0.01
_RIDGE_RELATIVE_SE = 100


def find_local_optima(
    problem: Problem, policy: SearchPolicy, pool: CandidatePool, best: OptimizationResult
) -> CandidatePool:
    """Return the candidates in `pool` that are strict local optima with a higher loss than their unit's `best`.

    A candidate qualifies if it is on no plateau or ridge, and a refit from a displaced point returns to it.
    """
    min_distinct_loss = best.loss + problem.compute_loss_tolerance(best.loss, 10 * SAME_OPTIMUM_TOLERANCE)
    is_eligible = (pool.result.loss > min_distinct_loss[pool.unit_indices]) & pool.result.converged_mask
    if not policy.multistart.reports_optima_on_lower_bounds:
        is_eligible &= np.all(pool.result.point > problem.lower[pool.unit_indices], axis=1)
    pool = pool.take(is_eligible)
    if pool.is_empty:
        return pool
    pool = pool.select_distinct_best(problem, _MAX_LOCAL_OPTIMA)
    pool = pool.take(~_is_on_ridge(problem.select_batch(pool.unit_indices), pool.result))
    if pool.is_empty:
        return pool

    batch, point = problem.select_batch(pool.unit_indices), pool.result.point
    offset_to_best = best.point[pool.unit_indices] - point
    refitted = refit_from_start(batch, point + _DISPLACEMENT_FRACTION * offset_to_best)
    max_distance = _RETURN_TOLERANCE * (np.abs(point) + np.abs(offset_to_best))
    has_returned = np.all(np.abs(refitted.point - point) <= max_distance, axis=1)
    is_distinct = refitted.loss > min_distinct_loss[pool.unit_indices]
    is_identified = ~batch.compute_principal_axes(refitted.point).unidentified_mask.any(axis=1)
    verified = pool.with_result(refitted).take(refitted.converged_mask & has_returned & is_distinct & is_identified)
    return verified.select_distinct_best(problem, _MAX_LOCAL_OPTIMA)


def _is_on_ridge(problem: Problem, result: OptimizationResult) -> BoolArray:
    """Return a mask of the entries in which a positive parameter is far below its SE, as along α·β = constant."""
    standard_errors = problem.compute_approximate_ses(problem.compute_principal_axes(result.point), result.loss)
    is_imprecise = standard_errors > _RIDGE_RELATIVE_SE * result.point
    return np.any(is_log_scalable(problem, result.point) & is_imprecise, axis=1)
