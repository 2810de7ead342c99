"""Newton-Raphson, δ = −H⁻¹∇ with the exact Hessian H, and Gauss-Newton, which replaces H by 2JᵀJ."""

from dataclasses import dataclass
from typing import Any, ClassVar, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.linear_algebra import PrincipalAxes, compute_eigendecomposition
from ..problem.evaluation import Problem
from .base import MAX_ITERATIONS_SETTING, NO_MOVE, InitialMemory, Optimizer, Setting, Shape, State, build_step_arrow
from .gradient_methods import compute_step_status
from .line_search import evaluate_along_direction, run_backtracking_search, run_exact_line_search, take_fixed_step
from .log_steps import apply_log_steps, is_log_scalable

_NEWTON_STEP, _MODIFIED_STEP = range(2)
_BACKTRACKING_STEP_SIZES = 2.0 ** -np.array([0, 1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 30])
# Relative to 2JᵀJ, an eigenvalue of the Hessian with a smaller magnitude than this is numerically zero.
_MIN_EIGENVALUE = 1e-10
_RULE_SETTING = Setting(
    "rule",
    "Step",
    "Minimize along the direction by a line search, halve the step until the objective falls, or take the full step.",
    ("line-search", "halving", "full"),
)


class NewtonMemory(TypedDict):
    """The loss at the start, and the last step's quadratic model for its caption and shapes."""

    initial_loss: FloatArray
    step_size: NotRequired[FloatArray]
    direction: NotRequired[FloatArray]
    """The full step, which reaches the quadratic model's stationary point."""
    semi_axes: NotRequired[FloatArray]
    """(batch, parameters, axes): the displacements at which the quadratic model increases by 1."""
    decrement: NotRequired[FloatArray]
    """The decrease in loss that the quadratic model predicts."""


@dataclass(frozen=True)
class Newton(Optimizer[NewtonMemory]):
    """Newton's method. Unless `rule` is "full", the Hessian's eigenvalues are replaced by their magnitudes."""

    name = "newton"
    title = "Newton-Raphson"
    summary = "Builds a local quadratic model from the gradient and the Hessian, and steps towards its minimum."
    moves: ClassVar[tuple[str, ...]] = ("newton step", "mirrored step")
    settings = (_RULE_SETTING, MAX_ITERATIONS_SETTING)

    most_steps: int = 200
    tolerance: float = 1e-9
    rule: str = "halving"

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[NewtonMemory]:
        """Record the initial loss, from which divergence is measured."""
        return start.with_memory({"initial_loss": start.loss})

    def take_step(self, problem: Problem, state: State[NewtonMemory]) -> State[NewtonMemory]:
        """Step along the Newton direction, by the step size that `rule` selects."""
        point, memory = state.point, state.memory
        axes = problem.compute_principal_axes(point)
        eigenvalues, eigenvectors, hessian_cost = self._decompose_hessian(problem, point, axes)
        # With the eigenvalues' magnitudes, the step is a descent direction even if the Hessian is indefinite.
        magnitudes = np.where(np.isnan(eigenvalues), 1.0, np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE))
        is_negative = eigenvalues < -_MIN_EIGENVALUE
        curvatures = np.where(is_negative & (self.rule == "full"), -magnitudes, magnitudes)
        gradient_components = (axes.residual_projection[:, None] @ eigenvectors)[:, 0]
        eigenbasis = axes.basis @ eigenvectors
        decrement = np.sum(gradient_components**2 / magnitudes, axis=-1)
        direction = -(eigenbasis @ (gradient_components / curvatures)[..., None])[..., 0]

        def propose_steps(indices: IndexArray, step_sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
            """Return the points and losses at `step_sizes` for the entries at `indices`."""
            return self._evaluate_steps(problem.select_batch(indices), point[indices], direction[indices], step_sizes)

        if self.rule == "full":
            step = take_fixed_step(problem, point, direction, 1.0)
        elif self.rule == "line-search":
            step = run_exact_line_search(problem, point, state.loss, direction, np.ones(len(point)))
        else:
            # The final step doubles the number of correct digits, but changes the loss by less than rounding error.
            converged_mask = decrement <= problem.compute_loss_tolerance(state.loss, self.tolerance)
            allowed_increase = np.where(converged_mask, problem.compute_loss_tolerance(state.loss, 0), 0.0)
            step_sizes = np.broadcast_to(_BACKTRACKING_STEP_SIZES, (len(point), len(_BACKTRACKING_STEP_SIZES)))
            step = run_backtracking_search(
                propose_steps, step_sizes, point, state.loss, decrement > 0, allowed_increase
            )
        new_memory = memory | {
            "step_size": step.step_parameter,
            "direction": direction,
            "semi_axes": eigenbasis / np.sqrt(magnitudes)[:, None],
            "decrement": decrement,
        }
        is_modified = is_negative.any(axis=1)  # as an integer, _MODIFIED_STEP or _NEWTON_STEP
        return State.build(
            step.point,
            step.loss,
            status=compute_step_status(problem, step, decrement, self.tolerance, state.loss, memory["initial_loss"]),
            move_index=np.where(step.moved_mask, is_modified, NO_MOVE),
            evaluations=len(problem.names) + hessian_cost + step.evaluations,
            memory=new_memory,
        )

    def describe_step(self, state: State[NewtonMemory]) -> str:
        """Name the step's target, and say if the Hessian is not positive definite."""
        if state.move_index == _NEWTON_STEP:
            return _format_caption(state, "Newton step", "the minimum of the local quadratic model")
        if self.rule == "full":
            return "the Hessian is not positive definite, so the Newton step goes to a saddle point or a maximum"
        step = "the Hessian is not positive definite: modified Newton step"
        return _format_caption(state, step, "the minimum of a convex quadratic model")

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[NewtonMemory]) -> list[Shape]:
        """Draw the step, and the quadratic model if it has a minimum."""
        if previous is None:
            return []
        arrow = build_step_arrow(previous, state)
        if state.move_index == _MODIFIED_STEP and self.rule == "full":
            return [arrow]
        minimum = previous.point + state.memory["direction"]
        points = np.vstack([minimum, minimum + state.memory["semi_axes"].T])
        levels = (float(previous.loss - state.memory["decrement"]), float(previous.loss))
        return [Shape("bowl", points, levels=levels), arrow]

    def _decompose_hessian(
        self, problem: Problem, point: FloatArray, axes: PrincipalAxes
    ) -> tuple[FloatArray, FloatArray, int]:
        """Return the Hessian's eigenvalues and eigenvectors relative to 2JᵀJ, and its cost in evaluations."""
        eigenvalues, eigenvectors = compute_eigendecomposition(problem.compute_hessian(point, axes.basis) / 2)
        return eigenvalues, eigenvectors, _count_hessian_evaluations(problem)

    def _evaluate_steps(
        self, problem: Problem, point: FloatArray, direction: FloatArray, step_sizes: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the points and losses that backtracking tries."""
        return evaluate_along_direction(problem, point, direction, step_sizes)


@dataclass(frozen=True)
class GaussNewton(Newton):
    """The Gauss-Newton method, which for a likelihood is Fisher scoring."""

    name = "gauss-newton"
    title = "Gauss-Newton"
    summary = (
        "Linearizes the model and steps towards that least-squares solution. For a likelihood it is Fisher scoring."
    )
    moves = ("gauss-newton step",)

    most_steps: int = 500

    def describe_step(self, state: State[NewtonMemory]) -> str:
        """Name the step's target."""
        return _format_caption(state, "Gauss-Newton step", "the best fit of the linearized model")

    def _decompose_hessian(
        self, problem: Problem, point: FloatArray, axes: PrincipalAxes
    ) -> tuple[FloatArray, FloatArray, int]:
        """Return the identity, which is 2JᵀJ relative to itself, at no cost."""
        return np.ones_like(point), np.broadcast_to(np.eye(point.shape[1]), axes.vectors.shape), 0


@dataclass(frozen=True)
class LogScaleNewton(Newton):
    """Newton's method in the logarithms of the positive parameters, which `auto` uses in a curved valley."""

    def describe_step(self, state: State[NewtonMemory]) -> str:
        """Name the step's target."""
        return _format_caption(state, "Newton step", "the minimum of a quadratic model in the log parameters")

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[NewtonMemory]) -> list[Shape]:
        """Draw only the step, since the model is not quadratic in the parameters."""
        return [] if previous is None else [build_step_arrow(previous, state)]

    def _decompose_hessian(
        self, problem: Problem, point: FloatArray, axes: PrincipalAxes
    ) -> tuple[FloatArray, FloatArray, int]:
        """Decompose the Hessian plus diag(gradient / point), the chain-rule term of the log transform."""
        half_gradient = (
            axes.scale * (axes.vectors @ (axes.singular_values * axes.residual_projection)[..., None])[..., 0]
        )
        chain_rule_term = np.where(is_log_scalable(problem, point), half_gradient / point, 0.0)
        basis = axes.basis
        half_hessian = problem.compute_hessian(point, basis) / 2 + basis.mT @ (chain_rule_term[..., None] * basis)
        eigenvalues, eigenvectors = compute_eigendecomposition(half_hessian)
        return eigenvalues, eigenvectors, _count_hessian_evaluations(problem)

    def _evaluate_steps(
        self, problem: Problem, point: FloatArray, direction: FloatArray, step_sizes: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the points and losses of steps on the log scale."""
        points = apply_log_steps(problem, point, step_sizes[..., None] * direction[:, None])
        return points, problem.compute_loss(points)


def _count_hessian_evaluations(problem: Problem) -> int:
    """Return the loss evaluations that a finite-difference Hessian needs in addition to the gradient's."""
    parameter_count = len(problem.names)
    return parameter_count * (parameter_count + 1) // 2


def _format_caption(state: State[NewtonMemory], step_name: str, target: str) -> str:
    """Describe a step to `target`, giving the step size unless it rounds to 1."""
    step_size = state.memory["step_size"]
    if abs(step_size - 1) < 0.005:
        return f"{step_name} to {target}"
    return f"{step_name} towards {target}, with step size {step_size:.2f}"
