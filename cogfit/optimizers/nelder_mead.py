"""The Nelder-Mead simplex method, with the standard coefficients (1, 2, ½, ½)."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..problem.evaluation import Problem
from .base import MAX_ITERATIONS_SETTING, InitialMemory, Optimizer, Setting, Shape, State, Status

_CAPTIONS = {
    "reflect": "reflect the worst vertex through the centroid of the others",
    "expand": "the reflected point is the best so far, so expand to twice the distance",
    "contract outside": "the reflected point is only slightly better, so contract halfway towards the centroid",
    "contract inside": "the reflected point is no better, so contract the worst vertex towards the centroid",
    "shrink": "contraction failed, so shrink the simplex towards the best vertex",
    "restart": "the simplex may be degenerate, so restart with a new one to confirm convergence",
}
_REFLECT, _EXPAND, _CONTRACT_OUTSIDE, _CONTRACT_INSIDE, _SHRINK, _RESTART = range(6)
# For the first four moves, the new vertex is centroid + coefficient · (centroid − worst vertex).
_MOVE_COEFFICIENTS = np.array([1.0, 2.0, 0.5, -0.5])[:, None]

# The simplex's extent, relative to the parameters, at convergence…
_MAX_CONVERGED_EXTENT = 1e-3
# …and at which it stops regardless, since the vertices' losses never agree on a noisy objective.
_MIN_EXTENT = 1e-11
# With more parameters than this, a simplex can become degenerate even away from the bounds.
_MAX_PARAMETERS_WITHOUT_RESTART = 3


class NelderMeadMemory(TypedDict):
    """The simplex, with its vertices in order of increasing loss."""

    simplex: FloatArray
    """(batch, parameters + 1, parameters)"""
    losses: FloatArray
    initial_edges: FloatArray
    """The first simplex's edge length along each parameter."""
    loss_at_restart: FloatArray
    """Infinite before the first restart."""


@dataclass(frozen=True)
class NelderMead(Optimizer[NelderMeadMemory]):
    """The Nelder-Mead method, restarted when its simplex may be degenerate."""

    name = "nelder-mead"
    title = "Nelder-Mead simplex"
    summary = (
        "Moves a simplex by replacing its worst vertex. It uses no derivatives, so the objective need not be smooth."
    )
    moves = tuple(_CAPTIONS)
    settings = (
        Setting(
            "size", "Initial size", "The initial simplex's edges, as a fraction of each starting value.", (1e-6, 10.0)
        ),
        MAX_ITERATIONS_SETTING,
    )
    uses_gradient = False

    most_steps: int = 3000
    tolerance: float = 1e-10
    size: float = 0.1

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[NelderMeadMemory]:
        """Build the initial simplex at the start."""
        edges = self.size * np.where(start.point == 0, 0.01, np.abs(start.point))
        simplex, losses = _build_simplex(problem, start.point, edges)
        memory = NelderMeadMemory(
            simplex=simplex, losses=losses, initial_edges=edges, loss_at_restart=np.full(len(edges), np.inf)
        )
        return start.with_memory(memory, evaluations=len(problem.names))

    def take_step(self, problem: Problem, state: State[NelderMeadMemory]) -> State[NelderMeadMemory]:
        """Move the simplex, then test for convergence and restart it if it may be degenerate."""
        memory, parameter_count = state.memory, len(problem.names)
        simplex, losses, move_index, evaluations = _move_simplex(problem, memory["simplex"], memory["losses"])

        best, edges, loss_at_restart = simplex[:, 0], memory["initial_edges"], memory["loss_at_restart"]
        tolerance = problem.compute_loss_tolerance(losses[:, 0], self.tolerance)
        extent = np.max(np.ptp(simplex, axis=1) / (np.abs(best) + edges), axis=-1)
        has_equal_losses = losses[:, -1] - losses[:, 0] <= tolerance
        converged_mask = (extent <= _MIN_EXTENT) | ((extent <= _MAX_CONVERGED_EXTENT) & has_equal_losses)
        # A simplex that has collapsed against a bound, or in many dimensions, converges prematurely.
        is_on_bound = np.any((best == problem.lower) | (best == problem.upper), axis=-1)
        may_be_degenerate = is_on_bound | (parameter_count > _MAX_PARAMETERS_WITHOUT_RESTART)
        restart_mask = converged_mask & may_be_degenerate & (loss_at_restart - losses[:, 0] > 100 * tolerance)
        if restart_mask.any():
            indices = np.flatnonzero(restart_mask)
            loss_at_restart = np.where(restart_mask, losses[:, 0], loss_at_restart)
            restart_edges = 0.1 * edges[indices]
            simplex[indices], losses[indices] = _build_simplex(
                problem.select_batch(indices), best[indices], restart_edges
            )
        return State.build(
            simplex[:, 0],
            losses[:, 0],
            status=np.where(converged_mask & ~restart_mask, Status.CONVERGED, Status.RUNNING),
            move_index=np.where(restart_mask, _RESTART, move_index),
            evaluations=evaluations + parameter_count * restart_mask,
            memory=memory | {"simplex": simplex, "losses": losses, "loss_at_restart": loss_at_restart},
        )

    def describe_step(self, state: State[NelderMeadMemory]) -> str:
        """Name the move and its reason."""
        return _CAPTIONS[self.moves[state.move_index]]

    def build_shapes(
        self, problem: Problem, previous: State[Any] | None, state: State[NelderMeadMemory]
    ) -> list[Shape]:
        """Draw the simplex."""
        return [Shape("polygon", state.memory["simplex"])]


def _move_simplex(
    problem: Problem, simplex: FloatArray, losses: FloatArray
) -> tuple[FloatArray, FloatArray, IndexArray, IndexArray]:
    """Apply one move. Return the new sorted simplex, its losses, the move's index and the evaluations used."""
    simplex, losses = simplex.copy(), losses.copy()
    centroid = simplex[:, :-1].mean(axis=1, keepdims=True)
    candidates = problem.clip_to_bounds(centroid + _MOVE_COEFFICIENTS * (centroid - simplex[:, -1:]))
    candidate_losses = problem.compute_loss(candidates)
    reflected, expanded, outside, inside = candidate_losses.T
    best, second_worst, worst = losses[:, 0], losses[:, -2], losses[:, -1]
    move_index = np.select(
        [reflected < best, reflected < second_worst, reflected < worst],
        [
            np.where(expanded < reflected, _EXPAND, _REFLECT),
            _REFLECT,
            np.where(outside <= reflected, _CONTRACT_OUTSIDE, _SHRINK),
        ],
        np.where(inside < worst, _CONTRACT_INSIDE, _SHRINK),
    )
    shrink_mask = move_index == _SHRINK
    evaluations = np.where((reflected >= best) & (move_index == _REFLECT), 1, 2) + len(problem.names) * shrink_mask

    replaced, shrunk = np.flatnonzero(~shrink_mask), np.flatnonzero(shrink_mask)
    simplex[replaced, -1] = candidates[replaced, move_index[replaced]]
    losses[replaced, -1] = candidate_losses[replaced, move_index[replaced]]
    if shrunk.size:
        simplex[shrunk] = (simplex[shrunk] + simplex[shrunk, :1]) / 2
        losses[shrunk] = problem.select_batch(shrunk).compute_loss(simplex[shrunk])
    simplex, losses = _sort_vertices(simplex, losses)
    return simplex, losses, move_index, evaluations


def _build_simplex(problem: Problem, point: FloatArray, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a sorted simplex with a vertex at `point`, and its losses. Its `edges` point away from a near bound."""
    distance_above, distance_below = problem.upper - point, point - problem.lower
    edges = np.where((edges <= distance_above) | (distance_above >= distance_below), edges, -edges)
    simplex = problem.clip_to_bounds(point[:, None] + np.eye(point.shape[1] + 1, point.shape[1], -1) * edges[:, None])
    return _sort_vertices(simplex, problem.compute_loss(simplex))


def _sort_vertices(simplex: FloatArray, losses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sort each entry's vertices by increasing loss."""
    batch_indices = np.arange(len(losses))[:, None]
    order = np.argsort(losses, axis=1, kind="stable")
    return simplex[batch_indices, order], losses[batch_indices, order]
