"""The result of running optimizers on a batch."""

from dataclasses import dataclass, replace

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..problem.evaluation import Problem
from .base import Status
from .trace import START_MOVE, CoordinateTransform, Step, build_trace_steps


@dataclass(frozen=True)
class OptimizationResult:
    """The current point of each batch entry's search. It is also the start of any further search."""

    point: FloatArray
    """(batch, parameters)"""
    loss: FloatArray
    status: IndexArray
    evaluations: IndexArray
    """The cumulative number of loss evaluations."""
    trace_nodes: np.ndarray
    """Each entry's last `TraceNode`, or None if it is not traced."""

    @classmethod
    def evaluate_at(cls, problem: Problem, point: FloatArray, status: Status = Status.RUNNING) -> "OptimizationResult":
        """Evaluate the loss at `point` (batch, parameters). The entries whose loss is finite receive `status`."""
        loss = problem.compute_point_loss(point)
        statuses = np.where(np.isfinite(loss), status, Status.UNDEFINED)
        return cls(point, loss, statuses, np.ones(len(point), np.intp), np.full(len(point), None))

    @classmethod
    def concatenate(cls, *results: "OptimizationResult") -> "OptimizationResult":
        """Concatenate `results` along the batch axis."""
        arrays_by_field = zip(*(vars(result).values() for result in results), strict=True)
        return cls(*map(np.concatenate, arrays_by_field))

    @property
    def converged_mask(self) -> BoolArray:
        """A mask of the entries whose status is `Status.CONVERGED`."""
        return self.status == Status.CONVERGED

    def copy(self) -> "OptimizationResult":
        """Return a result whose arrays can be modified without affecting this one."""
        return OptimizationResult(*(values.copy() for values in vars(self).values()))

    def take(self, indices: IndexArray | BoolArray | slice) -> "OptimizationResult":
        """Return the batch entries that an index array, a mask or a slice selects."""
        return OptimizationResult(*(values[indices] for values in vars(self).values()))

    def replace_entries(self, indices: IndexArray, replacement: "OptimizationResult") -> "OptimizationResult":
        """Return a copy in which the entries at `indices` are those of `replacement`."""
        result = self.copy()
        for values, new_values in zip(vars(result).values(), vars(replacement).values(), strict=True):
            values[indices] = new_values
        return result

    def move_to(self, problem: Problem, point: FloatArray) -> "OptimizationResult":
        """Return a result at `point`, with the loss of `problem` there. The other fields are unchanged."""
        return replace(self, point=point, loss=problem.compute_point_loss(point))

    def transform_coordinates(self, transform: CoordinateTransform) -> "OptimizationResult":
        """Return the same searches with `transform` applied to their points and traces."""
        trace_nodes = self.trace_nodes.copy()
        for batch_index, node in enumerate(trace_nodes):
            if node is not None:
                trace_nodes[batch_index] = node._replace(to_parameters=transform)
        return replace(self, point=transform(self.point), trace_nodes=trace_nodes)

    def build_steps(self, batch_index: int, max_animated_steps: int = 0) -> list[Step]:
        """Return one entry's start and every iteration that moved. An untraced entry has a single step.

        Args:
            batch_index: The entry.
            max_animated_steps: If positive, the steps have shapes, and a longer trace is reduced to its early steps
                and a sample of the others.
        """
        last_node = self.trace_nodes[batch_index]
        if last_node is None:
            return [Step(0, self.point[batch_index], float(self.loss[batch_index]), START_MOVE, START_MOVE, 1, [])]
        steps = build_trace_steps(last_node, max_animated_steps)
        # The final convergence test is part of the search's cost.
        steps[-1] = replace(steps[-1], evaluations=int(self.evaluations[batch_index]))
        return steps
