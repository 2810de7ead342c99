"""Cooperative scheduling of one process's threads, which keeps short requests responsive beside long ones.

A task starts as *light*. With enough CPU time it becomes *heavy*, and sleeps while light tasks run. With more it is
also *long*, and takes one of COGFIT_LONG_JOBS slots. A thread cannot be paused from outside, so each task
throttles itself at its checkpoints, the calls of `report_progress`.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Condition

from cogfit.errors import ServiceError
from cogfit.limits import get_limit

_HEAVY_AFTER_CPU_SECONDS = 0.3
_LONG_AFTER_CPU_SECONDS = 3.0
# A light task with no checkpoints, such as reading a huge file, blocks the queue for at most this long.
_LIGHT_TIMEOUT_SECONDS = 1.0
# The GIL runs one thread at a time, so more concurrent light tasks would only delay all of them.
_MAX_LIGHT_TASKS = 2
# While there are light tasks, all heavy tasks together get 1 / _HEAVY_SLOWDOWN_FACTOR of the time.
_HEAVY_SLOWDOWN_FACTOR = 5
_MAX_SLEEP_SECONDS = 2.0
_TIME_SLICE_SECONDS = 0.01
_QUEUE_POLL_SECONDS = 0.1

_current_task: ContextVar["ScheduledTask | None"] = ContextVar("current_task", default=None)


class CapacityExceededError(ServiceError):
    """A task has become long, and no slot for long tasks is free."""

    def __init__(self) -> None:
        """Set the message, and mark the error as transient."""
        super().__init__("The server is busy with other long jobs.", is_transient=True)


class CooperativeScheduler:
    """The running and queued tasks of one process.

    Attributes:
        condition: Guards the other attributes, and is notified when a task leaves a set or a queue.
        queues: The tasks that wait to start, keyed by `is_long`.
    """

    def __init__(self) -> None:
        """Create a scheduler with no tasks."""
        self.condition = Condition()
        self.light_tasks: set[ScheduledTask] = set()
        self.heavy_tasks: set[ScheduledTask] = set()
        self.long_tasks: set[ScheduledTask] = set()
        self.queues: dict[bool, deque[ScheduledTask]] = {False: deque(), True: deque()}

    def count_light_tasks(self) -> int:
        """Count the light tasks that started less than `_LIGHT_TIMEOUT_SECONDS` ago."""
        now = time.monotonic()
        return sum(now - task.start_time < _LIGHT_TIMEOUT_SECONDS for task in self.light_tasks)

    def has_capacity(self, is_long: bool) -> bool:
        """Return whether another long task, or another light task, may start."""
        if is_long:
            return len(self.long_tasks) < get_limit("long_jobs")
        return self.count_light_tasks() < _MAX_LIGHT_TASKS


class ScheduledTask:
    """One job or request, from `start` to `finish`. It must be created and used in the thread that runs it."""

    def __init__(self, scheduler: CooperativeScheduler) -> None:
        """Create a task of `scheduler`, and record its start time."""
        self._scheduler = scheduler
        self.start_time = self._resume_time = time.monotonic()
        self._initial_cpu_seconds = time.thread_time()
        self._timeout_seconds = 60 * get_limit("job_minutes")

    def wait_and_start(self, is_long: bool, on_wait: Callable[[int], None]) -> None:
        """Wait in the long or the light queue until there is capacity, then start.

        `on_wait` is called periodically with the number of tasks ahead, and can cancel the wait by raising.
        """
        scheduler = self._scheduler
        queue = scheduler.queues[is_long]
        with scheduler.condition:
            queue.append(self)
            try:
                while queue[0] is not self or not scheduler.has_capacity(is_long):
                    on_wait(queue.index(self))
                    scheduler.condition.wait(_QUEUE_POLL_SECONDS)
                self.start(is_long)
            finally:
                queue.remove(self)
                scheduler.condition.notify_all()

    def start(self, is_long: bool = False) -> None:
        """Register this task as running, whatever the scheduler's capacity."""
        self.start_time = self._resume_time = time.monotonic()
        _current_task.set(self)
        with self._scheduler.condition:
            if is_long:
                self._scheduler.heavy_tasks.add(self)
                self._scheduler.long_tasks.add(self)
            else:
                self._scheduler.light_tasks.add(self)

    def finish(self) -> None:
        """Unregister this task, and wake the tasks that wait for capacity."""
        _current_task.set(None)
        self._remove_from(self._scheduler.light_tasks, self._scheduler.heavy_tasks, self._scheduler.long_tasks)

    def throttle(self) -> None:
        """Reclassify this task by its CPU time, and sleep if it is heavy while light tasks run.

        Raises:
            ServiceError: If the task has run longer than COGFIT_JOB_MINUTES.
            CapacityExceededError: If the task has become long, and the slots are taken or have a queue.
        """
        slice_seconds = time.monotonic() - self._resume_time
        if slice_seconds < _TIME_SLICE_SECONDS:
            return
        scheduler = self._scheduler
        cpu_seconds = time.thread_time() - self._initial_cpu_seconds
        if time.monotonic() - self.start_time > self._timeout_seconds:
            raise ServiceError(
                f"This was stopped at the server's limit of {self._timeout_seconds / 60:g} minutes for one job. "
                "Try a smaller job, or run it from the command line, which has no limit."
            )
        if cpu_seconds > _HEAVY_AFTER_CPU_SECONDS:
            with scheduler.condition:
                if self in scheduler.light_tasks:
                    self._remove_from(scheduler.light_tasks)
                scheduler.heavy_tasks.add(self)
                if cpu_seconds > _LONG_AFTER_CPU_SECONDS and self not in scheduler.long_tasks:
                    if scheduler.queues[True] or not scheduler.has_capacity(is_long=True):
                        raise CapacityExceededError
                    scheduler.long_tasks.add(self)
                sleep_ratio = _HEAVY_SLOWDOWN_FACTOR * len(scheduler.heavy_tasks) - 1
                sleep_seconds = min(slice_seconds * sleep_ratio, _MAX_SLEEP_SECONDS)
                scheduler.condition.wait_for(lambda: scheduler.count_light_tasks() == 0, sleep_seconds)
        self._resume_time = time.monotonic()

    @contextmanager
    def release_priority(self) -> Iterator[None]:
        """Remove this task from the light tasks for the duration of the block."""
        was_light = self in self._scheduler.light_tasks
        self._remove_from(self._scheduler.light_tasks)
        yield
        with self._scheduler.condition:
            if was_light:
                self._scheduler.light_tasks.add(self)

    def _remove_from(self, *task_sets: set["ScheduledTask"]) -> None:
        """Remove this task from each of `task_sets`, and notify the waiting threads."""
        with self._scheduler.condition:
            for task_set in task_sets:
                task_set.discard(self)
            self._scheduler.condition.notify_all()


@contextmanager
def release_priority() -> Iterator[None]:
    """Mark a block in which the current task, if any, only waits for another thread, so no task need yield to it."""
    task = _current_task.get()
    if task is None:
        yield
        return
    with task.release_priority():
        yield
