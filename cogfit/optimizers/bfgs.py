"""BFGS: a quasi-Newton method that estimates the inverse Hessian from changes in the gradient."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray
from ..numerics.linear_algebra import compute_eigendecomposition
from ..problem.evaluation import Problem
from .base import NO_MOVE, InitialMemory, Optimizer, Shape, State, Status, build_step_arrow
from .gradient_methods import compute_gradient_and_decrement, compute_natural_units, compute_step_status
from .line_search import run_exact_line_search

_QUASI_NEWTON_STEP, _RESET = range(2)


class BfgsMemory(TypedDict):
    """The Hessian estimate, and the values at the current point from which it is updated."""

    parameter_units: FloatArray
    initial_loss: FloatArray
    gradient: FloatArray
    blocked_mask: BoolArray
    """The parameters at active bounds."""
    inverse_hessian: FloatArray
    """(batch, parameters, parameters), in natural units, and zero for blocked parameters."""
    is_reset: BoolArray
    """Whether `inverse_hessian` has its initial value."""
    step_size: NotRequired[FloatArray]


@dataclass(frozen=True)
class Bfgs(Optimizer[BfgsMemory]):
    """The Broyden-Fletcher-Goldfarb-Shanno method, with an exact line search."""

    name = "bfgs"
    title = "BFGS (quasi-Newton)"
    summary = "Estimates the inverse Hessian from changes in the gradient. Its ellipse converges to the true one."
    moves = ("quasi-newton step", "reset")

    most_steps: int = 300
    tolerance: float = 1e-10

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[BfgsMemory]:
        """Compute the gradient, and start from a diagonal inverse Hessian."""
        gradient, blocked_mask, _ = compute_gradient_and_decrement(problem, start.point)
        memory = BfgsMemory(
            parameter_units=compute_natural_units(problem, start.point),
            initial_loss=start.loss,
            gradient=gradient,
            blocked_mask=blocked_mask,
            inverse_hessian=_build_initial_inverse_hessian(blocked_mask),
            is_reset=np.ones(len(gradient), bool),
        )
        return start.with_memory(memory, evaluations=len(problem.names))

    def take_step(self, problem: Problem, state: State[BfgsMemory]) -> State[BfgsMemory]:
        """Search along the quasi-Newton direction, then update or reset the inverse Hessian."""
        memory = state.memory
        units = memory["parameter_units"]
        scaled_gradient = memory["gradient"] * units
        direction = -(memory["inverse_hessian"] @ scaled_gradient[..., None])[..., 0] * units
        step = run_exact_line_search(problem, state.point, state.loss, direction, np.ones(len(units)))
        gradient, blocked_mask, decrement = compute_gradient_and_decrement(problem, step.point)

        # H ← (I − syᵀ/sᵀy) H (I − syᵀ/sᵀy)ᵀ + ssᵀ/sᵀy, for the displacement s and the change in gradient y.
        displacement = (step.point - state.point) / units
        gradient_change = np.where(blocked_mask, 0.0, gradient * units - scaled_gradient)
        curvature = np.sum(displacement * gradient_change, axis=1)[:, None, None]
        projector = np.eye(units.shape[1]) - displacement[:, :, None] * gradient_change[:, None, :] / curvature
        rank_one_term = displacement[:, :, None] * displacement[:, None, :] / curvature
        inverse_hessian = projector @ memory["inverse_hessian"] @ projector.mT + rank_one_term

        status = compute_step_status(problem, step, decrement, self.tolerance, state.loss, memory["initial_loss"])
        retry_mask = (status == Status.STALLED) & ~memory["is_reset"]
        has_invalid_update = ~(curvature[:, 0, 0] > 0) | np.any(blocked_mask != memory["blocked_mask"], axis=1)
        reset_mask = retry_mask | (step.moved_mask & has_invalid_update)
        initial_inverse_hessian = _build_initial_inverse_hessian(blocked_mask)
        new_memory = memory | {
            "gradient": gradient,
            "blocked_mask": blocked_mask,
            "inverse_hessian": np.where(reset_mask[:, None, None], initial_inverse_hessian, inverse_hessian),
            "is_reset": reset_mask,
            "step_size": step.step_parameter,
        }
        return State.build(
            step.point,
            step.loss,
            status=np.where(retry_mask, Status.RUNNING, status),
            move_index=np.where(reset_mask, _RESET, np.where(step.moved_mask, _QUASI_NEWTON_STEP, NO_MOVE)),
            evaluations=len(problem.names) + step.evaluations,
            memory=new_memory,
        )

    def describe_step(self, state: State[BfgsMemory]) -> str:
        """State the step size, or that the estimate was reset."""
        if state.move_index == _RESET:
            return "reset the inverse Hessian estimate, which a bound or a change in curvature has invalidated"
        step_size = state.memory["step_size"]
        return f"quasi-Newton step with step size {step_size:.2f}, then update the inverse Hessian estimate"

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[BfgsMemory]) -> list[Shape]:
        """Draw the ellipse of the inverse Hessian estimate, and the step."""
        variances, vectors = compute_eigendecomposition(2 * state.memory["inverse_hessian"][None])
        semi_axes = state.memory["parameter_units"][:, None] * vectors[0] * np.sqrt(np.maximum(variances[0], 0))
        ellipse = Shape("ellipse", np.vstack([state.point, state.point + semi_axes.T]))
        return [ellipse] if previous is None else [ellipse, build_step_arrow(previous, state)]


def _build_initial_inverse_hessian(blocked_mask: BoolArray) -> FloatArray:
    """Return I/2 for the unblocked parameters, since in natural units the Hessian's diagonal is about 2."""
    return 0.5 * np.eye(blocked_mask.shape[1]) * ~blocked_mask[:, None]
