"""Undamped Fisher scoring: several times faster than Levenberg-Marquardt from a start near the optimum.

An entry is abandoned as soon as it leaves the bounds or converges slowly. A point to which the iteration converges is
a minimum, because every other stationary point is a repelling fixed point.
"""

import numpy as np

from ..numerics.arrays import FloatArray
from ..numerics.linear_algebra import compute_inverse_cholesky
from ..optimizers.base import Status
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from .policy import SearchPolicy

_MAX_ITERATIONS = 14
# Each iteration must reduce the Newton decrement to this fraction of its previous value.
_MAX_DECREMENT_RATIO = 0.5
# While at least this fraction of a batch is active, evaluating the stopped entries is cheaper than removing them.
_MIN_ACTIVE_FRACTION = 0.8


def supports_fisher_scoring(problem: Problem, policy: SearchPolicy) -> bool:
    """Return whether `policy` allows Fisher scoring, and `problem` has no constraints and no equal bounds."""
    return policy.allows_fisher_scoring and not (problem.constraints or np.any(problem.lower == problem.upper))


def run_fisher_scoring(problem: Problem, start: FloatArray, tolerance: float) -> tuple[OptimizationResult, FloatArray]:
    """Run Fisher scoring on every batch entry.

    Args:
        problem: A problem for which `supports_fisher_scoring` holds.
        start: The initial points (batch, parameters).
        tolerance: The convergence tolerance, as a fraction of the increase in loss at one SE.

    Returns:
        The result, and the SEs (batch, parameters) for an increase in loss of 1. An abandoned entry stays at its
        start, with NaN SEs.
    """
    estimates = start.copy()
    standard_errors = np.full(start.shape, np.nan)
    evaluations = np.ones(len(start), np.intp)
    for batch_slice, batch in problem.iterate_batch_slices():
        batch_indices = np.arange(problem.batch_size)[batch_slice]
        point = start[batch_slice]
        previous_decrement = np.full(len(batch_indices), np.inf)
        active_mask = np.ones(len(batch_indices), bool)
        for _ in range(_MAX_ITERATIONS):
            linearization = batch.linearize_loss(point)
            # NumPy is fastest on many small matrices with the batch axis last.
            # Subscripts: l is the batch entry, r the residual, and i and j are parameters.
            jacobian = linearization.jacobian.transpose(1, 2, 0).copy()
            residual = linearization.residual.T.copy()
            inverse_factor = compute_inverse_cholesky(np.einsum("irl,jrl->ijl", jacobian, jacobian))
            whitened_score = np.einsum("ijl,jl->il", inverse_factor, np.einsum("irl,rl->il", jacobian, residual))
            decrement = np.einsum("il,il->l", whitened_score, whitened_score)
            point = point - np.einsum("ijl,il->lj", inverse_factor, whitened_score)

            evaluations[batch_indices] += active_mask * start.shape[1]
            violation_count = np.einsum("li->l", 1.0 * ~((batch.lower < point) & (point < batch.upper)))
            active_mask &= (decrement < _MAX_DECREMENT_RATIO * previous_decrement) & (violation_count == 0)
            loss_scale = batch.objective.compute_loss_scale(
                np.einsum("rl,rl->l", residual, residual), batch.observations
            )
            converged_mask = active_mask & (decrement <= tolerance * loss_scale)
            if converged_mask.any():
                variances = np.einsum("ijl,ijl->lj", inverse_factor, inverse_factor)
                estimates[batch_indices[converged_mask]] = point[converged_mask]
                standard_errors[batch_indices[converged_mask]] = np.sqrt(variances[converged_mask])
            previous_decrement = decrement
            active_mask = active_mask & ~converged_mask

            active = np.flatnonzero(active_mask)
            if not active.size:
                break
            if len(active) < _MIN_ACTIVE_FRACTION * len(active_mask):
                batch, batch_indices, point = batch.select_batch(active), batch_indices[active], point[active]
                previous_decrement, active_mask = previous_decrement[active], active_mask[active]
            else:
                point = np.where(active_mask[:, None], point, start[batch_indices])
    result = OptimizationResult.evaluate_at(problem, estimates)
    result.status[np.isfinite(result.loss + standard_errors[:, 0])] = Status.CONVERGED
    result.evaluations[:] = evaluations
    return result, standard_errors
