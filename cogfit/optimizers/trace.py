"""The record of a traced search: a linked list of states for each batch entry, converted to steps on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..problem.evaluation import Problem
from .base import NO_MOVE, Optimizer, Shape, State
from .constraint_penalty import remove_constraint_penalties

CoordinateTransform = Callable[[FloatArray], FloatArray]

START_MOVE = "start"


@dataclass(frozen=True)
class Step:
    """One iteration of one search, as it is reported and animated."""

    number: int
    """0 for the start."""
    point: FloatArray
    loss: float
    move: str
    caption: str
    evaluations: int
    """The cumulative number of loss evaluations."""
    shapes: list[Shape]


class TraceNode(NamedTuple):
    """One state of one batch entry, with a link to its predecessor."""

    previous: "TraceNode | None"
    optimizer: Optimizer[Any]
    problem: Problem
    state: State[Any]
    batch_index: int
    """The entry's index in `problem` and `state`, which the whole batch shares."""
    evaluations: int
    """The cumulative number of loss evaluations."""
    is_initial_state: bool
    """Whether `state` came from `init_state`. A trace has one such node for each optimizer that was run."""
    to_parameters: CoordinateTransform = np.asarray
    """Maps the search coordinates to the parameters. Only that of a trace's last node is used."""


def build_trace_steps(last_node: TraceNode, max_animated_steps: int) -> list[Step]:
    """Return the start and every iteration that moved, for the trace that ends at `last_node`.

    If `max_animated_steps` is positive the steps have shapes, and a longer trace is subsampled to that length.
    """
    nodes = []
    node: TraceNode | None = last_node
    while node is not None:
        has_moved = not node.is_initial_state and node.state.move_index[node.batch_index] != NO_MOVE
        if has_moved or node.previous is None:
            nodes.append(node)
        node = node.previous
    nodes.reverse()
    with_shapes = max_animated_steps > 0
    return [
        _build_step(nodes[number], number, with_shapes, last_node.to_parameters)
        for number in _select_step_numbers(len(nodes), max_animated_steps).tolist()
    ]


def _select_step_numbers(step_count: int, max_count: int) -> IndexArray:
    """Select every step, or if there are over `max_count`, the earliest and a geometric sample of the others."""
    numbers = np.arange(step_count)
    if not 0 < max_count < step_count:
        return numbers
    early_count = max_count // 2
    later_numbers = np.geomspace(early_count, numbers[-1], max_count - early_count).round().astype(int)
    return np.union1d(numbers[:early_count], later_numbers)


def _build_step(node: TraceNode, number: int, with_shapes: bool, to_parameters: CoordinateTransform) -> Step:
    """Describe the iteration that `node` records, in the coordinates of the parameters."""
    optimizer = node.optimizer
    state = node.state.take(node.batch_index)
    problem = node.problem.select_batch(slice(node.batch_index, node.batch_index + 1))
    move = optimizer.moves[state.move_index] if number else START_MOVE
    caption = optimizer.describe_step(state) if number else START_MOVE
    shapes = []
    if with_shapes:
        previous = node.previous.state.take(node.previous.batch_index) if node.previous else None
        for shape in optimizer.build_shapes(problem, previous, state):
            shapes.append(replace(shape, points=to_parameters(shape.points)))
    loss = (
        remove_constraint_penalties(problem).compute_point_loss(state.point[None])[0]
        if problem.penalties
        else state.loss
    )
    return Step(number, to_parameters(state.point), float(loss), move, caption, node.evaluations, shapes)
