"""Steepest descent: δ = −s·∇."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray
from ..numerics.linear_algebra import compute_row_norms
from ..problem.evaluation import Problem
from .base import MAX_ITERATIONS_SETTING, NO_MOVE, InitialMemory, Optimizer, Setting, Shape, State, build_step_arrow
from .gradient_methods import compute_gradient_and_decrement, compute_natural_units, compute_step_status
from .line_search import run_exact_line_search, take_fixed_step

_INITIAL_STEP_SIZE = 0.5
# The search line is drawn this many times as long as the step.
_DRAWN_LINE_LENGTH = 1.6


class SteepestDescentMemory(TypedDict):
    """The parameters' units, the loss at the start, and the last step's size and scaled gradient norm."""

    parameter_units: FloatArray
    initial_loss: FloatArray
    step_size: FloatArray
    gradient_norm: NotRequired[FloatArray]


@dataclass(frozen=True)
class SteepestDescent(Optimizer[SteepestDescentMemory]):
    """Gradient descent, with an exact line search or a fixed step size."""

    name = "steepest-descent"
    title = "Steepest descent"
    summary = "Steps along the negative gradient. It zigzags, and converges slowly, when the parameters are correlated."
    moves = ("downhill",)
    settings = (
        Setting(
            "rule",
            "Step",
            "Minimize along each direction by a line search, or use a fixed step size.",
            ("line-search", "fixed"),
        ),
        Setting(
            "size",
            "Fixed size",
            "A fixed step is this times the gradient. The search diverges if it is too large.",
            (1e-12, 1e6),
        ),
        Setting(
            "units",
            "Units",
            "Natural units give each parameter the same effect on the predictions. Raw units are the model's own.",
            ("natural", "raw"),
        ),
        MAX_ITERATIONS_SETTING,
    )

    most_steps: int = 1000
    tolerance: float = 1e-8
    rule: str = "line-search"
    size: float = 0.2
    units: str = "natural"

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[SteepestDescentMemory]:
        """Fix the parameters' units for the whole search."""
        units = compute_natural_units(problem, start.point) if self.units == "natural" else np.ones_like(start.point)
        step_size = np.full(len(units), _INITIAL_STEP_SIZE)
        return start.with_memory({"parameter_units": units, "initial_loss": start.loss, "step_size": step_size})

    def take_step(self, problem: Problem, state: State[SteepestDescentMemory]) -> State[SteepestDescentMemory]:
        """Step along the negative gradient in the parameters that no bound blocks."""
        memory = state.memory
        gradient, blocked_mask, decrement = compute_gradient_and_decrement(problem, state.point)
        scaled_gradient = np.where(blocked_mask, 0.0, gradient * memory["parameter_units"])
        direction = -scaled_gradient * memory["parameter_units"]
        if self.rule == "fixed":
            step = take_fixed_step(problem, state.point, direction, self.size)
        else:
            step = run_exact_line_search(problem, state.point, state.loss, direction, memory["step_size"])
        return State.build(
            step.point,
            step.loss,
            status=compute_step_status(problem, step, decrement, self.tolerance, state.loss, memory["initial_loss"]),
            move_index=np.where(step.moved_mask, 0, NO_MOVE),
            evaluations=len(problem.names) + step.evaluations,
            memory=memory | {"step_size": step.step_parameter, "gradient_norm": compute_row_norms(scaled_gradient)},
        )

    def describe_step(self, state: State[SteepestDescentMemory]) -> str:
        """State the gradient's norm and the step size."""
        step_size, gradient_norm = state.memory["step_size"], state.memory["gradient_norm"]
        caption = f"step along the negative gradient (norm {gradient_norm:.3g}), with step size {step_size:.2g}"
        return caption if self.rule == "fixed" else f"{caption} from a line search"

    def build_shapes(
        self, problem: Problem, previous: State[Any] | None, state: State[SteepestDescentMemory]
    ) -> list[Shape]:
        """Draw the step, and the line that was searched."""
        if previous is None:
            return []
        arrow = build_step_arrow(previous, state)
        if self.rule == "fixed":
            return [arrow]
        line_end = previous.point + _DRAWN_LINE_LENGTH * (state.point - previous.point)
        return [Shape("line", np.stack([previous.point, line_end])), arrow]
