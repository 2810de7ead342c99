"""The interface that the process pool and the Dask pool implement."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from threading import Event

# How often a thread that waits for a worker checks whether its job has been cancelled.
POLL_INTERVAL_SECONDS = 0.05


class WorkerLostError(Exception):
    """A worker died or disconnected before it returned the results of its task."""


class WorkerPool(ABC):
    """Workers that run tasks. A task is a serialized function with a list of chunks to apply it to.

    Attributes:
        size: The number of tasks that can be in flight at once.
        dispatcher: The dispatch threads, each of which drives one worker. Jobs queue here one task at a time,
            so concurrent jobs share the workers round-robin.
        offloads_all: Whether a job's calling thread stops computing chunks once the workers have started.
    """

    size: int
    dispatcher: Executor
    offloads_all: bool

    @property
    @abstractmethod
    def min_job_seconds(self) -> float:
        """The remaining run time below which a job is faster locally."""

    @abstractmethod
    def open(self) -> None:
        """Prepare the pool. Each job calls this before it dispatches its first task."""

    def wait_until_ready(self, stop_event: Event) -> None:
        """Block until this dispatch thread's worker can start a task immediately, or `stop_event` is set."""
        return

    @abstractmethod
    def run_task(self, serialized_function: bytes, serialized_chunks: bytes, stop_event: Event) -> bytes:
        """Run one task on a worker and return its serialized list of results.

        Raises:
            CancelledError: If `stop_event` is set before the task ends.
            WorkerLostError: If the worker dies.
        """

    @abstractmethod
    def close(self) -> None:
        """Cancel the queued tasks and release the workers."""
