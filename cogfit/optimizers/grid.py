"""Grid search: evaluate every combination of values, then refine the grid around the best point."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..problem.evaluation import Problem
from .base import InitialMemory, Optimizer, Setting, Shape, State, Status

_EVALUATE_ROW, _REFINE, _SHIFT = range(3)
_MAX_GRID_POINTS = 200_000
# A refined grid extends this many of the previous grid's spacings on each side of the best point.
_REFINEMENT_RADIUS = 2
_MAX_SHIFTS = 10


class GridMemory(TypedDict):
    """The current grid, and the progress through it."""

    region: FloatArray
    """The grid's lower and upper corners: (batch, 2, parameters)."""
    row_index: IndexArray
    """The next row to evaluate."""
    refinement_count: IndexArray
    shift_count: IndexArray
    previous_grid_loss: FloatArray
    """The best loss before the current grid."""


@dataclass(frozen=True)
class GridSearch(Optimizer[GridMemory]):
    """Grid search with refinement. One step evaluates a row: the points that share a value of the last parameter."""

    name = "grid"
    title = "Grid search"
    summary = (
        "Evaluates every point of a grid, then a finer grid around the best. Robust, but slow with many parameters."
    )
    moves = ("fill in", "zoom in", "shift")
    settings = (
        Setting("points", "Points per parameter", "The number of values of each parameter in one grid.", (7, 401)),
        Setting("passes", "Grids", "The number of successively finer grids. 1 is a standard grid search.", (1, 20)),
    )
    uses_gradient = False
    is_global = True

    most_steps: int = 20_000
    points: int = 15
    passes: int = 7

    def get_unsupported_reason(self, problem: Problem) -> str:
        """Reject a grid that has too many points."""
        point_count = self.points ** len(problem.names)
        if point_count <= _MAX_GRID_POINTS:
            return ""
        return (
            f"A grid of {self.points} values on {len(problem.names)} parameters has {point_count:,} points, and the "
            f"limit is {_MAX_GRID_POINTS:,}."
        )

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[GridMemory]:
        """Begin at the first row of a grid that spans the search region."""
        zeros = np.zeros(len(start.loss), np.intp)
        memory = GridMemory(
            region=start.memory["region"],
            row_index=zeros,
            refinement_count=zeros,
            shift_count=zeros,
            previous_grid_loss=start.loss,
        )
        return start.with_memory(memory)

    def take_step(self, problem: Problem, state: State[GridMemory]) -> State[GridMemory]:
        """Evaluate one row. After the last row, center a shifted or a finer grid on the best point."""
        memory = state.memory
        region, row_index = memory["region"], memory["row_index"]
        points = self._build_row(region, row_index)
        losses = problem.compute_loss(points)
        batch_indices, best_indices = np.arange(len(row_index)), losses.argmin(axis=1)
        row_loss = losses[batch_indices, best_indices]
        point = np.where((row_loss < state.loss)[:, None], points[batch_indices, best_indices], state.point)
        loss = np.minimum(row_loss, state.loss)

        # If the best point is on an edge of the grid that is not a bound, the minimum may lie beyond that edge.
        complete_mask = row_index == self.points - 1
        width = region[:, 1] - region[:, 0]
        is_near_edge = np.abs(point[:, None] - region) < 0.5 * width[:, None] / (self.points - 1)
        is_interior_edge = region != np.stack([problem.lower, problem.upper], axis=1)
        may_shift = (loss < memory["previous_grid_loss"]) & (memory["shift_count"] < _MAX_SHIFTS) & (self.passes > 1)
        shift_mask = complete_mask & may_shift & np.any(is_near_edge & is_interior_edge, axis=(1, 2))
        refine_mask = complete_mask & ~shift_mask
        finished_mask = refine_mask & (memory["refinement_count"] + 1 == self.passes)

        half_width = width * np.where(shift_mask, 0.5, _REFINEMENT_RADIUS / (self.points - 1))[:, None]
        next_region = problem.clip_to_bounds(point[:, None] + half_width[:, None] * np.array([[-1], [1]]))
        return State.build(
            point,
            loss,
            status=np.where(finished_mask, Status.CONVERGED, Status.RUNNING),
            move_index=np.where(shift_mask, _SHIFT, np.where(refine_mask & ~finished_mask, _REFINE, _EVALUATE_ROW)),
            evaluations=points.shape[1],
            memory=GridMemory(
                region=np.where(complete_mask[:, None, None], next_region, region),
                row_index=np.where(complete_mask, 0, row_index + 1),
                refinement_count=memory["refinement_count"] + refine_mask,
                shift_count=memory["shift_count"] + shift_mask,
                previous_grid_loss=np.where(complete_mask, loss, memory["previous_grid_loss"]),
            ),
        )

    def describe_step(self, state: State[GridMemory]) -> str:
        """Name the row that was evaluated, or describe the next grid."""
        if state.move_index == _EVALUATE_ROW:
            row_number = state.memory["row_index"] or self.points
            grid_number = min(state.memory["refinement_count"] + 1, self.passes)
            return f"evaluate row {row_number} of {self.points} in grid {grid_number}: {state.evaluations} points"
        if state.move_index == _SHIFT:
            return "the grid is complete and its best point is on the edge, so shift the next grid to that point"
        refinement_factor = (self.points - 1) / (2 * _REFINEMENT_RADIUS)
        return f"the grid is complete, so refine it by a factor of {refinement_factor:.2g} around its best point"

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[GridMemory]) -> list[Shape]:
        """Draw the row that was evaluated, and keep it visible."""
        if previous is None:
            return []
        row = self._build_row(previous.memory["region"][None], previous.memory["row_index"][None])[0]
        return [Shape("points", row, is_persistent=True)]

    def _build_row(self, region: FloatArray, row_index: IndexArray) -> FloatArray:
        """Return the grid points (batch, points, parameters) whose last parameter has the index `row_index`."""
        parameter_count = region.shape[-1]
        row_size = self.points ** (parameter_count - 1)
        leading_indices = np.indices((self.points,) * (parameter_count - 1)).reshape(parameter_count - 1, row_size).T
        grid_indices = np.empty((len(row_index), row_size, parameter_count))
        grid_indices[..., :-1] = leading_indices
        grid_indices[..., -1] = row_index[:, None]
        return region[:, :1] + (region[:, 1:] - region[:, :1]) * grid_indices / (self.points - 1)
