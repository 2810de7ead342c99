"""The loop that runs every optimizer. It keeps each batch entry's last state or, when tracing, all its states."""

from typing import Any

import numpy as np

from ..execution.progress import report_progress
from ..numerics.arrays import BoolArray, IndexArray
from ..problem.evaluation import Problem
from .base import InitialMemory, Optimizer, State, Status
from .lagrangian import run_augmented_lagrangian
from .result import OptimizationResult
from .trace import TraceNode

# The augmented Lagrangian's tolerance, for an optimizer that has none of its own.
_DEFAULT_CONSTRAINT_TOLERANCE = 1e-10


def run_optimizer(
    optimizer: Optimizer[Any],
    problem: Problem,
    start: OptimizationResult,
    trace: bool = False,
    initial_memory: InitialMemory | None = None,
) -> OptimizationResult:
    """Run `optimizer` until every batch entry has stopped.

    Args:
        optimizer: The algorithm, with its settings.
        problem: The batch to minimize.
        start: The starting points. Their evaluation counts and traces are continued.
        trace: Whether to record every iteration.
        initial_memory: Each entry's search region and random key, for a global optimizer.
    """

    def minimize_subset(
        batch_indices: IndexArray, subproblem: Problem, subset_start: OptimizationResult
    ) -> OptimizationResult:
        """Minimize `subproblem`, which holds the entries at `batch_indices`, in cache-sized batches."""
        results = []
        for batch_slice, batch in subproblem.iterate_batch_slices():
            memory = _take_memory(initial_memory or {}, batch_indices[batch_slice])
            results.append(_run_batch(optimizer, batch, subset_start.take(batch_slice), trace, memory))
        return OptimizationResult.concatenate(*results) if results else subset_start

    if problem.constraints and problem.names:
        start = start.move_to(problem, problem.project_onto_constraints(start.point))
        if optimizer.uses_gradient and not optimizer.supports_constraints:
            tolerance = getattr(optimizer, "tolerance", _DEFAULT_CONSTRAINT_TOLERANCE)
            return run_augmented_lagrangian(minimize_subset, problem, start, tolerance)
    return minimize_subset(np.arange(problem.batch_size), problem, start)


def run_optimizer_on_subset(
    optimizer: Optimizer[Any],
    problem: Problem,
    start: OptimizationResult,
    selected_mask: BoolArray,
    trace: bool = False,
) -> OptimizationResult:
    """Run a local `optimizer` on the entries in `selected_mask`. The other entries of `start` are unchanged."""
    batch_indices = np.flatnonzero(selected_mask)
    if not batch_indices.size:
        return start
    return start.replace_entries(
        batch_indices, run_optimizer(optimizer, problem.select_batch(batch_indices), start.take(batch_indices), trace)
    )


def _take_memory(memory: Any, batch_indices: IndexArray) -> Any:
    """Return the entries at `batch_indices` of every array in an `InitialMemory`."""
    return {key: values[batch_indices] for key, values in memory.items()}


def _run_batch(
    optimizer: Optimizer[Any], problem: Problem, start: OptimizationResult, trace: bool, initial_memory: InitialMemory
) -> OptimizationResult:
    """Iterate on one cache-sized batch, removing each entry when it stops."""
    result = start.copy()
    active_indices = np.flatnonzero(np.isfinite(start.loss) | optimizer.is_global)
    if not active_indices.size:
        return result
    if not problem.names:
        result.status[active_indices] = Status.CONVERGED
        return result

    problem = problem.select_batch(active_indices)
    zeros = np.zeros(len(active_indices), np.intp)
    memory = _take_memory(initial_memory, active_indices)
    state = State(start.point[active_indices], start.loss[active_indices], zeros, zeros, zeros, memory)
    state = optimizer.init_state(problem, state)
    for iteration in range(optimizer.most_steps + 1):
        if iteration:
            report_progress()
            state = optimizer.take_step(problem, state)
        result.point[active_indices] = state.point
        result.loss[active_indices] = state.loss
        result.status[active_indices] = state.status
        result.evaluations[active_indices] += state.evaluations
        if trace:
            for state_index, batch_index in enumerate(active_indices):
                previous_node, evaluations = result.trace_nodes[batch_index], int(result.evaluations[batch_index])
                result.trace_nodes[batch_index] = TraceNode(
                    previous_node, optimizer, problem, state, state_index, evaluations, is_initial_state=iteration == 0
                )
        running = np.flatnonzero(state.status == Status.RUNNING)
        if not running.size:
            break
        if len(running) < len(active_indices):
            active_indices, state, problem = active_indices[running], state.take(running), problem.select_batch(running)
    result.status[result.status == Status.RUNNING] = Status.ITERATION_LIMIT
    result.status[np.isinf(result.loss) & (result.status != Status.DIVERGED)] = Status.UNDEFINED
    return result
