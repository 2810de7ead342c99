"""The optimizer interface: `init_state` and `take_step` on a batch, and the description of one entry's step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, ClassVar, Generic, Literal, Self, TypedDict, TypeVar

import numpy as np

from ..errors import InputError, build_unknown_name_error
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.keyed_random import RandomKeys
from ..options.parsers import parse_number
from ..problem.evaluation import Problem

# The `move_index` of an entry that stopped without moving. Such an iteration is omitted from the trace.
NO_MOVE = -1

# An optimizer's memory: a TypedDict of arrays whose first axis is the batch.
MemoryT = TypeVar("MemoryT", bound=Mapping[str, Any])
NewMemoryT = TypeVar("NewMemoryT", bound=Mapping[str, Any])


class Status(IntEnum):
    """Why a batch entry's search stopped, if it has."""

    RUNNING = 0
    CONVERGED = 1
    STALLED = 2
    """No step reduces the loss, although the convergence test fails."""
    ITERATION_LIMIT = 3
    """The iteration limit was reached."""
    UNDEFINED = 4
    """The loss is not finite."""
    DIVERGED = 5


class InitialMemory(TypedDict, total=False):
    """What the caller supplies to a global optimizer. It is empty for a local one."""

    region: FloatArray
    """The lower and upper corners of the initial search region: (batch, 2, parameters)."""
    random_key: RandomKeys
    """The key of each entry's random numbers: (batch,)."""


@dataclass(frozen=True)
class State(Generic[MemoryT]):
    """An optimizer's state after one iteration. The first axis of every array is the batch."""

    point: FloatArray
    loss: FloatArray
    status: IndexArray
    move_index: IndexArray
    """The index of the last step's type in the optimizer's `moves`, or `NO_MOVE`."""
    evaluations: IndexArray
    """The loss evaluations that an unbatched implementation would use for the last step, with finite differences."""
    memory: MemoryT

    @classmethod
    def build(
        cls,
        point: FloatArray,
        loss: FloatArray,
        *,
        status: IndexArray | int,
        move_index: IndexArray | BoolArray | int,
        evaluations: IndexArray | int,
        memory: MemoryT,
    ) -> "State[MemoryT]":
        """Build a state. A scalar `status`, `move_index` or `evaluations` applies to every batch entry."""
        zeros = np.zeros(len(loss), np.intp)
        return cls(point, loss, status + zeros, move_index + zeros, evaluations + zeros, memory)

    def with_memory(self, memory: NewMemoryT, evaluations: int = 0) -> "State[NewMemoryT]":
        """Return this state with a new `memory`, whose computation cost each entry `evaluations` more."""
        return State(self.point, self.loss, self.status, self.move_index, self.evaluations + evaluations, memory)

    def take(self, indices: IndexArray | BoolArray | int) -> "State[MemoryT]":
        """Return the state of the selected batch entries. An integer index removes the batch axis."""
        memory: Any = {key: values[indices] for key, values in self.memory.items()}
        return State(
            self.point[indices],
            self.loss[indices],
            self.status[indices],
            self.move_index[indices],
            self.evaluations[indices],
            memory,
        )


@dataclass(frozen=True)
class Shape:
    """A geometric element that illustrates a step in parameter space. One figure draws every optimizer from these.

    The `points` of an "ellipse" or a "bowl" (a quadratic model) are its center, followed by the end points of axes
    along which the loss increases by 1.
    """

    kind: Literal["points", "rejected", "polygon", "line", "arrow", "ellipse", "bowl"]
    points: FloatArray
    """(points, parameters)"""
    is_persistent: bool = False
    """Whether it remains visible during later steps."""
    levels: tuple[float, ...] = ()
    """A quadratic model's loss at its minimum and at the step's origin."""


@dataclass(frozen=True)
class Setting:
    """A field of an optimizer that the user may set."""

    name: str
    label: str
    description: str
    """The help text."""
    allowed: tuple[str, ...] | tuple[float, float]
    """The choices, or an inclusive range. A range of integers accepts only integers."""

    def parse_value(self, value: Any) -> Any:
        """Convert the user's `value` to the setting's type.

        Raises:
            InputError: `value` is not one of the choices, or is outside the range.
        """
        minimum = self.allowed[0]
        if isinstance(minimum, str):
            choice = str(value).strip().lower()
            if choice not in self.allowed:
                raise build_unknown_name_error(f"{self.name} setting", value, map(str, self.allowed), "settings")
            return choice
        parsed = parse_number(value, "settings", self.name)
        maximum = float(self.allowed[1])
        is_integer = isinstance(minimum, int)
        if not minimum <= parsed <= maximum or (is_integer and parsed % 1):
            kind = "an integer" if is_integer else "a number"
            raise InputError(f"{self.name} must be {kind} from {minimum:g} to {maximum:g}, not {value}.", "settings")
        return type(minimum)(parsed)


MAX_ITERATIONS_SETTING = Setting(
    "most_steps", "Maximum iterations", "The search stops after this many iterations.", (1, 20_000)
)


@dataclass(frozen=True)
class Optimizer(ABC, Generic[MemoryT]):
    """An iterative minimizer for a batch of independent problems.

    Class variables declare its capabilities, and fields hold its settings. The driver calls `init_state` once and then
    `take_step` on the entries that are still running.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    moves: ClassVar[tuple[str, ...]]
    """The types of step, which appear as `move` in a trace."""
    settings: ClassVar[tuple[Setting, ...]] = (MAX_ITERATIONS_SETTING,)
    uses_gradient: ClassVar[bool] = True
    """If so, constraints are enforced by the augmented Lagrangian. Otherwise infeasible points are rejected."""
    is_global: ClassVar[bool] = False
    """If so, its `InitialMemory` holds a region and a random key, and it may start where the loss is undefined."""
    is_batched: ClassVar[bool] = True
    """False if it solves the batch entries one at a time."""
    supports_integers: ClassVar[bool] = False
    supports_constraints: ClassVar[bool] = False
    """Whether it enforces inequality constraints by a method of its own."""

    most_steps: int = 500
    """The maximum number of iterations."""

    def apply_settings(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with the user's settings, given as `values` by name.

        Raises:
            InputError: A name is not one of `settings`, or a value is not allowed.
        """
        settings_by_name = {setting.name: setting for setting in self.settings}
        for name in values:
            if name not in settings_by_name:
                raise build_unknown_name_error(f"setting of {self.name} called", name, settings_by_name, "settings")
        return replace(self, **{name: settings_by_name[name].parse_value(value) for name, value in values.items()})

    def get_unsupported_reason(self, problem: Problem) -> str:
        """Return why this optimizer cannot solve `problem`, or an empty string if it can."""
        return ""

    @abstractmethod
    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[MemoryT]:
        """Build the state before the first iteration.

        Args:
            problem: The batch to minimize.
            start: The starting points and their losses, with the memory that the caller supplied.

        Returns:
            `start` with this optimizer's memory, and the evaluations used to compute that.
        """

    @abstractmethod
    def take_step(self, problem: Problem, state: State[MemoryT]) -> State[MemoryT]:
        """Perform one iteration on every batch entry.

        Args:
            problem: The entries that are still running.
            state: Their current state. It must not be modified, because a trace retains it.

        Returns:
            The next state. An entry stops when its status is not `Status.RUNNING`.
        """

    @abstractmethod
    def describe_step(self, state: State[MemoryT]) -> str:
        """Return a caption for the step that produced `state`, which is one entry's and has no batch axis."""

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[MemoryT]) -> list[Shape]:
        """Return the shapes that illustrate one entry's step.

        Args:
            problem: That entry alone.
            previous: Its state before the step, with no batch axis, or None at the start.
            state: Its state after the step, with no batch axis.
        """
        return []


def compute_status(converged_mask: BoolArray, moved_mask: BoolArray) -> IndexArray:
    """Return each entry's status. One that has neither converged nor moved has stalled."""
    return np.where(converged_mask, Status.CONVERGED, np.where(moved_mask, Status.RUNNING, Status.STALLED))


def build_step_arrow(previous: State[Any], state: State[Any]) -> Shape:
    """Return an arrow from the point of `previous` to that of `state`."""
    return Shape("arrow", np.stack([previous.point, state.point]))
