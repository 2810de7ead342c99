"""Levenberg-Marquardt: δ = −(JᵀJ + λ diag JᵀJ)⁻¹Jᵀr. For a likelihood, JᵀJ is the Fisher information."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.linear_algebra import PrincipalAxes, compute_principal_axes, compute_row_norms
from ..problem.evaluation import Problem
from .base import (
    MAX_ITERATIONS_SETTING,
    NO_MOVE,
    InitialMemory,
    Optimizer,
    Setting,
    Shape,
    State,
    build_step_arrow,
    compute_status,
)
from .line_search import StepResult, run_backtracking_search
from .log_steps import select_lower_loss, try_log_steps

_STEP, _DAMPED_STEP = range(2)
# The multiples of the current damping that one iteration tries, in order.
_DAMPING_FACTORS = 10.0 ** np.array([0, 0.6, 1.3, 2, 3, 4, 6, 8, 11, 14, 18])
_MIN_DAMPING, _MAX_DAMPING = 1e-24, 1e6
# If no step reduces the loss and the decrement is below this tolerance, rounding error has ended the search.
_STALLED_TOLERANCE = 1e-7
# A step that needed more damping and achieved less than this fraction of the decrement ends the search.
_MIN_DECREMENT_FRACTION = 3e-6


class LevenbergMarquardtMemory(TypedDict):
    """The damping λ of the next step and of the last one, and the parameters' magnitudes at the start."""

    damping: FloatArray
    initial_magnitude: FloatArray
    last_damping: NotRequired[FloatArray]


@dataclass(frozen=True)
class LevenbergMarquardt(Optimizer[LevenbergMarquardtMemory]):
    """The Levenberg-Marquardt method, with the damping adapted by the gain ratio."""

    name = "levenberg-marquardt"
    title = "Levenberg-Marquardt"
    summary = "Takes Gauss-Newton steps on the linearized model, with enough damping to reduce the objective."
    moves = ("step", "damped step")
    settings = (
        Setting(
            "damping",
            "Initial damping λ",
            "A large λ gives short gradient steps, and a small λ gives Gauss-Newton steps.",
            (1e-12, 1e6),
        ),
        MAX_ITERATIONS_SETTING,
    )

    most_steps: int = 500
    tolerance: float = 1e-12
    damping: float = 0.1
    solves_linear: bool = False
    """Whether to solve exactly for the linear parameters after each step (variable projection)."""
    tries_log_steps: bool = False
    """Whether to try each step on the log scale too."""

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[LevenbergMarquardtMemory]:
        """Set the initial damping."""
        damping = np.full(len(start.loss), self.damping)
        return start.with_memory({"damping": damping, "initial_magnitude": np.abs(start.point)})

    def take_step(self, problem: Problem, state: State[LevenbergMarquardtMemory]) -> State[LevenbergMarquardtMemory]:
        """Increase the damping until a step reduces the loss, then adapt it for the next iteration."""
        point, memory = state.point, state.memory
        linearization = problem.linearize_loss(point)
        # Without a minimum scale, the first step would send a parameter that has little effect so far to infinity.
        magnitude = np.maximum(np.abs(point), memory["initial_magnitude"])
        residual_norm = compute_row_norms(linearization.residual)[:, None]
        min_scale = np.where(memory["initial_magnitude"] > 0, 0.1 * residual_norm / magnitude, 0.0)
        if self.solves_linear:
            min_scale[:, problem.linear_indices] = 0.0
        blocked_mask = problem.compute_blocked_mask(point, linearization.gradient)
        axes = compute_principal_axes(linearization.jacobian, linearization.residual, blocked_mask, min_scale)
        decrement = axes.decrement
        converged_mask = decrement <= problem.compute_loss_tolerance(state.loss, self.tolerance)

        def propose_steps(indices: IndexArray, dampings: FloatArray) -> tuple[FloatArray, FloatArray]:
            """Return the points and losses that `dampings` give for the entries at `indices`."""
            subproblem = problem.select_batch(indices)
            steps = axes.take(indices).compute_damped_steps(dampings)
            points = subproblem.clip_to_bounds(point[indices, None] + steps)
            losses = subproblem.compute_loss(points)
            if self.tries_log_steps:
                points, losses = try_log_steps(subproblem, points, losses, point[indices], steps)
            if self.solves_linear and subproblem.linear_indices:
                prediction = linearization.fitted[indices]
                residual, apply_weights = subproblem.objective.compute_least_squares_form(
                    prediction, subproblem.observations
                )
                solved = subproblem.solve_linear_coefficients(
                    points, apply_weights(prediction) - residual, apply_weights
                )
                points, losses = select_lower_loss(points, losses, solved, subproblem.compute_loss(solved))
            return points, losses

        dampings = memory["damping"][:, None] * _DAMPING_FACTORS
        step = run_backtracking_search(propose_steps, dampings, point, state.loss, ~converged_mask)
        converged_mask |= ~step.moved_mask & (
            decrement <= problem.compute_loss_tolerance(state.loss, _STALLED_TOLERANCE)
        )
        # Increasing damping with negligible progress means that the search is approaching a boundary. To continue would
        # reach values at which the model has no significant digits, as 1 − exp(−b·x) has none at b = 1e-16.
        is_more_damped = step.step_parameter > memory["damping"]  # as an integer, _DAMPED_STEP or _STEP
        is_stagnating = is_more_damped & (state.loss - step.loss < _MIN_DECREMENT_FRACTION * decrement)
        next_damping = _adapt_damping(axes, step, state.loss)
        return State.build(
            step.point,
            step.loss,
            status=compute_status(converged_mask, step.moved_mask & ~is_stagnating),
            move_index=np.where(step.moved_mask, is_more_damped, NO_MOVE),
            evaluations=len(problem.names) + step.evaluations,
            memory=memory | {"damping": next_damping, "last_damping": step.step_parameter},
        )

    def describe_step(self, state: State[LevenbergMarquardtMemory]) -> str:
        """State the damping, and whether it had to be increased."""
        damping = f"λ = {state.memory['last_damping']:.2g}"
        if state.move_index == _DAMPED_STEP:
            return f"the less damped step did not reduce the objective, so increase the damping to {damping}"
        return f"step towards the best fit of the linearized model, with damping {damping}"

    def build_shapes(
        self, problem: Problem, previous: State[Any] | None, state: State[LevenbergMarquardtMemory]
    ) -> list[Shape]:
        """Draw the step, and the curve of steps from the Gauss-Newton point (λ = 0) to the origin (λ = ∞)."""
        if previous is None:
            return []
        dampings = np.append(0, np.geomspace(1e-5, 1e3, 40))[None]
        curve = problem.clip_to_bounds(
            previous.point + problem.compute_principal_axes(previous.point[None]).compute_damped_steps(dampings)
        )[0]
        return [
            Shape("line", np.vstack([curve, previous.point])),
            Shape("points", curve[:1]),
            build_step_arrow(previous, state),
        ]


def _adapt_damping(axes: PrincipalAxes, step: StepResult, previous_loss: FloatArray) -> FloatArray:
    """Return the next damping, from the gain ratio: the actual decrease in loss over the predicted decrease."""
    damping = step.step_parameter
    shrinkage = damping[:, None] / (axes.singular_values**2 + damping[:, None])
    predicted_decrease = np.sum(axes.residual_projection**2 * (1 - shrinkage**2), axis=-1)
    gain_ratio = (previous_loss - step.loss) / predicted_decrease
    factor = np.where(gain_ratio > 0.75, 0.1, np.where(gain_ratio > 0.3, 0.5, 2.0))
    return np.clip(damping * factor, _MIN_DAMPING, _MAX_DAMPING)
