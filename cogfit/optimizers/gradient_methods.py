"""Scaling and convergence tests that the gradient-based optimizers share."""

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.linear_algebra import compute_principal_axes, compute_row_norms
from ..problem.evaluation import Problem
from .base import Status, compute_status
from .line_search import StepResult

# If no step reduces the loss and the decrement is below this tolerance, rounding error has ended the search.
_STALLED_TOLERANCE = 1e-5
# A search has diverged if the loss has grown by this multiple of its increase at one SE.
_DIVERGENCE_FACTOR = 1e12


def compute_natural_units(problem: Problem, point: FloatArray) -> FloatArray:
    """Return the change in each parameter (batch, parameters) that moves the weighted predictions by a length of 1.

    The direction of steepest descent depends on the parameters' units. These units give each the same influence.
    """
    sensitivity = compute_row_norms(problem.linearize_loss(point).jacobian)
    return np.where((sensitivity > 1e-300) & np.isfinite(sensitivity), 1 / sensitivity, 1.0)


def compute_gradient_and_decrement(problem: Problem, point: FloatArray) -> tuple[FloatArray, BoolArray, FloatArray]:
    """Return the gradient at `point`, a mask of the parameters at active bounds, and the Gauss-Newton decrement.

    Convergence is tested on the decrement, because steps are also small in an ill-conditioned valley.
    """
    linearization = problem.linearize_loss(point)
    gradient = linearization.gradient
    blocked_mask = problem.compute_blocked_mask(point, gradient)
    axes = compute_principal_axes(linearization.jacobian, linearization.residual, blocked_mask)
    return gradient, blocked_mask, axes.decrement


def compute_step_status(
    problem: Problem,
    step: StepResult,
    decrement: FloatArray,
    tolerance: float,
    previous_loss: FloatArray,
    initial_loss: FloatArray,
) -> IndexArray:
    """Return each entry's status after `step`.

    Args:
        problem: The batch.
        step: The step that was taken.
        decrement: The decrease in loss that a quadratic model predicts to remain.
        tolerance: The largest decrement at convergence, as a fraction of the increase in loss at one SE.
        previous_loss: The loss before the step.
        initial_loss: The loss at the start of the search, from which divergence is measured.
    """
    tolerances = np.where(step.moved_mask, tolerance, _STALLED_TOLERANCE)
    converged_mask = decrement <= problem.compute_loss_tolerance(previous_loss, tolerances)
    diverged_mask = ~(step.loss < initial_loss + _DIVERGENCE_FACTOR * problem.compute_loss_tolerance(initial_loss, 1.0))
    return np.where(diverged_mask, Status.DIVERGED, compute_status(converged_mask, step.moved_mask))
