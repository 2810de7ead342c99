"""SciPy's optimizers. Each batch entry is run to completion and recorded, and the driver replays its iterates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypedDict

import numpy as np

from ..execution.progress import report_progress
from ..numerics.arrays import FloatArray, IndexArray
from ..problem.evaluation import Problem
from .base import NO_MOVE, InitialMemory, Optimizer, Shape, State, Status, build_step_arrow
from .gradient_methods import compute_natural_units

_MAX_DRAWN_POINTS = 200

# Takes an iterate and its population, which may be empty, in scaled coordinates.
IterationCallback = Callable[[FloatArray, FloatArray], None]


class _Iterate(NamedTuple):
    """One recorded iteration, with the evaluations used since the previous one."""

    point: FloatArray
    evaluations: int
    status: Status
    population: FloatArray


class ReplayMemory(TypedDict):
    """Each entry's list of recorded iterates, in an object array, and the index of the next one to replay."""

    iterates: np.ndarray
    next_index: IndexArray


class _ScaledObjective:
    """One batch entry as a function of scaled offsets from its start, which suit SciPy's absolute tolerances."""

    def __init__(self, problem: Problem, start: State[InitialMemory]) -> None:
        """Choose the scales for a single-entry `problem` at `start`, which has no batch axis."""
        self.problem = problem
        self.origin = start.point
        self.initial_loss = float(start.loss)
        self.loss_unit = float(problem.compute_loss_tolerance(start.loss[None], 1.0)[0])
        self.parameter_units = compute_natural_units(problem, start.point[None])[0] * np.sqrt(self.loss_unit)
        self.evaluations = 0

    def convert_to_points(self, offsets: FloatArray) -> FloatArray:
        """Return the points (points, parameters) at one or several `offsets`, clipped to the bounds."""
        points = self.origin + offsets * self.parameter_units
        return self.problem.clip_to_bounds(points.reshape(1, -1, len(self.origin)))[0]

    def convert_to_offsets(self, points: FloatArray) -> FloatArray:
        """Return the scaled offsets of `points` from the start."""
        return (points - self.origin) / self.parameter_units

    def compute_loss(self, offsets: FloatArray, ignore_constraints: bool = False) -> FloatArray:
        """Return the scaled change in loss from the start (points,) at one or several `offsets`."""
        points = self.convert_to_points(offsets)
        self.evaluations += len(points)
        problem = self.problem.remove_constraints() if ignore_constraints else self.problem
        return (problem.compute_loss(points[None])[0] - self.initial_loss) / self.loss_unit

    def compute_gradient(self, offsets: FloatArray) -> FloatArray:
        """Return the gradient of the scaled loss at `offsets`."""
        self.evaluations += len(self.origin)
        gradient = self.problem.linearize_loss(self.convert_to_points(offsets)).gradient[0]
        return np.nan_to_num(gradient * self.parameter_units / self.loss_unit)

    def compute_slack(self, offsets: FloatArray) -> FloatArray:
        """Return each constraint's slack at `offsets`, which is negative if the constraint is violated."""
        return -self.problem.compute_violations(self.convert_to_points(offsets)[None])[0, 0]

    def pop_evaluations(self) -> int:
        """Return the number of evaluations since the last call."""
        evaluations, self.evaluations = self.evaluations, 0
        return evaluations


@dataclass(frozen=True)
class _ScipyOptimizer(Optimizer[ReplayMemory]):
    """An adapter for a method of `scipy.optimize.minimize`."""

    moves = ("iteration",)
    is_batched = False
    scipy_method: ClassVar[str]
    scipy_options: ClassVar[dict[str, float]]

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[ReplayMemory]:
        """Run SciPy's optimizer to completion on each entry, and record its iterates."""
        iterates = np.empty(problem.batch_size, object)
        for index in range(problem.batch_size):
            iterates[index] = self._record_iterates(problem.select_batch(slice(index, index + 1)), start.take(index))
        return start.with_memory({"iterates": iterates, "next_index": np.zeros(problem.batch_size, np.intp)})

    def take_step(self, problem: Problem, state: State[ReplayMemory]) -> State[ReplayMemory]:
        """Replay each entry's next iterate."""
        next_index = state.memory["next_index"]
        iterates = [recorded[index] for recorded, index in zip(state.memory["iterates"], next_index, strict=True)]
        point = np.array([iterate.point for iterate in iterates])
        status = np.array([iterate.status for iterate in iterates])
        is_running = status == Status.RUNNING
        is_repeated = ~is_running & np.all(point == state.point, axis=1)
        return State.build(
            point,
            # An intermediate iterate may be infeasible.
            np.where(
                is_running, problem.remove_constraints().compute_point_loss(point), problem.compute_point_loss(point)
            ),
            status=status,
            move_index=np.where(is_repeated, NO_MOVE, 0),
            evaluations=np.array([iterate.evaluations for iterate in iterates]),
            memory=state.memory | {"next_index": next_index + 1},
        )

    def describe_step(self, state: State[ReplayMemory]) -> str:
        """State the iteration's number and cost."""
        return f"SciPy's iteration {state.memory['next_index']}, which took {state.evaluations} evaluations"

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[ReplayMemory]) -> list[Shape]:
        """Draw the population if there is one, and otherwise the step."""
        if previous is None:
            return []
        iterate: Any = state.memory["iterates"][int(state.memory["next_index"]) - 1]
        population = iterate.population
        return [Shape("points", population) if len(population) else build_step_arrow(previous, state)]

    def _run_scipy(self, objective: _ScaledObjective, memory: InitialMemory, callback: IterationCallback) -> Any:
        """Minimize `objective`, calling `callback` after each iteration. Return SciPy's `OptimizeResult`."""
        from scipy.optimize import Bounds, minimize

        problem = objective.problem
        # SciPy's line searches can backtrack from a large loss, but not from an infinite one.
        max_loss = 1e3 * (1 + abs(objective.initial_loss / objective.loss_unit))
        return minimize(
            lambda offsets: min(objective.compute_loss(offsets, ignore_constraints=True)[0], max_loss),
            np.zeros(len(problem.names)),
            jac=objective.compute_gradient,
            method=self.scipy_method,
            bounds=Bounds(
                objective.convert_to_offsets(problem.lower[0]), objective.convert_to_offsets(problem.upper[0])
            ),
            constraints=[{"type": "ineq", "fun": objective.compute_slack}] if problem.constraints else (),
            callback=lambda offsets: callback(offsets, np.empty((0, len(offsets)))),
            options={"maxiter": self.most_steps - 1, **self.scipy_options},
        )

    def _record_iterates(self, problem: Problem, start: State[InitialMemory]) -> list[_Iterate]:
        """Minimize a single-entry `problem` from `start`. Return every iterate, followed by the final result."""
        objective = _ScaledObjective(problem, start)
        iterates = []

        def record_iterate(offsets: FloatArray, population_offsets: FloatArray) -> None:
            """Append one iterate, and allow cancellation."""
            report_progress()
            point = objective.convert_to_points(offsets)[0]
            population = objective.convert_to_points(population_offsets)[:_MAX_DRAWN_POINTS]
            iterates.append(_Iterate(point, objective.pop_evaluations(), Status.RUNNING, population))

        result = self._run_scipy(objective, start.memory, record_iterate)
        if result.success:
            status = Status.CONVERGED
        elif len(iterates) >= self.most_steps - 1:
            status = Status.ITERATION_LIMIT
        else:
            status = Status.STALLED
        final_point = problem.project_onto_constraints(objective.convert_to_points(result.x))[0]
        iterates.append(_Iterate(final_point, objective.pop_evaluations(), status, np.empty((0, len(final_point)))))
        return iterates


@dataclass(frozen=True)
class LimitedMemoryBfgs(_ScipyOptimizer):
    """SciPy's L-BFGS-B."""

    name = "l-bfgs-b"
    title = "L-BFGS-B (SciPy)"
    summary = "Limited-memory BFGS with bounds: it stores only its last few steps. Many published fits use it."
    scipy_method = "L-BFGS-B"
    scipy_options: ClassVar[dict[str, float]] = {"ftol": 1e-14, "gtol": 1e-7}


@dataclass(frozen=True)
class Slsqp(_ScipyOptimizer):
    """SciPy's sequential least-squares quadratic programming."""

    name = "slsqp"
    title = "SLSQP (SciPy)"
    summary = "Solves a constrained quadratic subproblem in each iteration, by the Kuhn-Tucker conditions."
    scipy_method = "SLSQP"
    scipy_options: ClassVar[dict[str, float]] = {"ftol": 1e-11}
    supports_constraints = True


@dataclass(frozen=True)
class DifferentialEvolution(_ScipyOptimizer):
    """SciPy's differential evolution."""

    name = "differential-evolution"
    title = "Differential evolution (SciPy)"
    summary = "Evolves a population by adding differences between its members, which adapt to correlated parameters."
    uses_gradient = False
    is_global = True

    most_steps: int = 300

    def _run_scipy(self, objective: _ScaledObjective, memory: InitialMemory, callback: IterationCallback) -> Any:
        """Run `differential_evolution` in a region of twice the usual width, because it cannot leave that region."""
        from scipy.optimize import differential_evolution

        lower, upper = memory["region"]
        region = objective.problem.clip_to_bounds(
            np.stack([1.5 * lower - 0.5 * upper, 1.5 * upper - 0.5 * lower])[None]
        )[0]
        return differential_evolution(
            lambda offsets: np.minimum(objective.compute_loss(offsets.T), 1e100),
            objective.convert_to_offsets(region).T + np.array([-1e-9, 1e-9]),
            x0=np.zeros(len(lower)),
            rng=int(memory["random_key"]),
            maxiter=self.most_steps - 1,
            tol=0,
            atol=1e-7,
            polish=False,
            vectorized=True,
            updating="deferred",
            callback=lambda intermediate_result: callback(intermediate_result.x, intermediate_result.population),
        )
