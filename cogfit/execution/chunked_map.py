"""A map over chunks that starts in the calling thread, and uses a worker pool only if the job is long enough."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any, Generic, TypeVar

from ..errors import InputError, ServiceError
from ..limits import get_limit
from .dask_cluster import DaskPool
from .process_pool import ProcessPool, count_available_cores
from .progress import progress_callback, report_progress
from .serialization import SerializationError, deserialize, limit_blas_threads, serialize
from .worker_pool import POLL_INTERVAL_SECONDS, WorkerLostError, WorkerPool

Chunk = TypeVar("Chunk")
Value = TypeVar("Value")

# Returns the worker pool of the current context. It is called only when a job could use one, which may be never.
worker_pool_provider: ContextVar[Callable[[], WorkerPool | None] | None] = ContextVar(
    "worker_pool_provider", default=None
)

# A job runs locally at least this long before its duration is estimated, since the first chunk includes imports.
_MIN_LOCAL_SECONDS = 0.2
# A task is the chunks sent to a worker together. It must run long enough to justify the cost of its transfer.
_MIN_TASK_SECONDS = 0.25
_TRANSFER_BYTES_PER_SECOND = 2e7
# A job fails once it has lost more workers than both this and the size of its pool.
_MAX_LOST_WORKERS = 2


def map_chunks(description: str, function: Callable[[Chunk], Value], chunks: Sequence[Chunk]) -> list[Value]:
    """Apply `function` to each of `chunks`, in parallel if a worker pool is available and the job is long.

    Args:
        description: The text of progress reports, such as "Bootstrapping".
        function: Computes the result of one chunk. If it cannot be serialized, all chunks run locally.
        chunks: Independent inputs. Each must carry its own seed, so that results do not depend on where it runs.

    Returns:
        The results, in the order of `chunks`.

    Raises:
        ServiceError: If workers die repeatedly, or the Dask cluster cannot be used.
    """
    with limit_blas_threads():
        if len(chunks) == 1:
            report_progress(description, None)
            return [function(chunks[0])]
        return _ChunkedJob(description, function, chunks).run()


@contextmanager
def parallel(workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run the long jobs inside this block on several cores, or on a Dask cluster.

    Args:
        workers: The number of cores to use. The default is all of them, up to COGFIT_WORKERS.
        scheduler: The address of a Dask scheduler. If neither argument is given, COGFIT_DASK_SCHEDULER is read.

    Raises:
        InputError: If `workers` is not a positive integer.
    """
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be an integer, 1 or more, not {workers!r}.", "workers")
    if not scheduler:
        scheduler = "" if workers else None  # an explicit worker count overrides COGFIT_DASK_SCHEDULER
    pool: WorkerPool | None = None
    is_created = False

    def get_pool() -> WorkerPool | None:
        """Create the pool at the first call, and return it."""
        nonlocal pool, is_created
        if not is_created:
            pool = create_worker_pool(workers, offloads_all=False, scheduler=scheduler)
            is_created = True
        return pool

    token = worker_pool_provider.set(get_pool)
    try:
        yield
    finally:
        worker_pool_provider.reset(token)
        if pool is not None:
            pool.close()


def create_worker_pool(worker_count: int | None, offloads_all: bool, scheduler: str | None = None) -> WorkerPool | None:
    """Create a Dask pool or a process pool, without starting any process.

    Args:
        worker_count: The number of cores to use. None means all of them, up to COGFIT_WORKERS.
        offloads_all: Whether a job's thread leaves all chunks to the workers. If not, it counts as one worker.
        scheduler: The address of a Dask scheduler. "" selects a process pool, and None reads COGFIT_DASK_SCHEDULER.

    Returns:
        The pool, or None if it would have no processes.
    """
    if scheduler is None:
        scheduler = os.environ.get("COGFIT_DASK_SCHEDULER", "")
    if address := scheduler.strip():
        return DaskPool(address)
    process_count = worker_count or min(count_available_cores(), int(get_limit("workers")))
    if not offloads_all:
        process_count -= 1
    return ProcessPool(process_count, offloads_all) if process_count > 0 else None


class _ChunkedJob(Generic[Chunk, Value]):
    """One call of `map_chunks`. The calling thread and the pool's dispatch threads take chunks from one queue."""

    def __init__(self, description: str, function: Callable[[Chunk], Value], chunks: Sequence[Chunk]) -> None:
        """Queue all `chunks` for `function`. `description` is the progress text."""
        self._description = description
        self._function = function
        self._chunks = chunks
        self._pending_indices = deque(range(len(chunks)))
        self._results: dict[int, Value] = {}
        # Dispatch threads put None here after each task, or the exception that ends the job.
        self._notifications: SimpleQueue[BaseException | None] = SimpleQueue()
        self._get_pool = worker_pool_provider.get()
        self._progress_callback = progress_callback.get()
        self._start_time = time.perf_counter()
        self._stop_event = Event()
        self._is_offloaded = False
        self._can_dispatch = True
        self._lost_worker_count = 0
        self._chunks_per_task = 1
        self._serialized_function = b""

    def run(self) -> list[Value]:
        """Compute every chunk and return the results in order."""
        # A job nested in a chunk reports this job's progress, and gets no pool.
        chunk_context = copy_context()
        chunk_context.run(progress_callback.set, self._handle_checkpoint)
        chunk_context.run(worker_pool_provider.set, None)
        with closing(self):
            while len(self._results) < len(self._chunks):
                self._handle_checkpoint()
                indices = [] if self._is_offloaded and self._can_dispatch else self._take_indices(1)
                for index in indices:
                    self._results[index] = chunk_context.run(self._function, self._chunks[index])
                self._wait_for_notification(0 if indices else POLL_INTERVAL_SECONDS)
        return [self._results[index] for index in range(len(self._chunks))]

    def close(self) -> None:
        """Tell the dispatch threads to cancel this job's tasks."""
        self._stop_event.set()

    def _wait_for_notification(self, timeout_seconds: float) -> None:
        """Wait for a task to end, and raise any exception from its dispatch thread."""
        try:
            error = self._notifications.get(timeout=timeout_seconds)
        except Empty:
            return
        if error is not None:
            raise error

    def _handle_checkpoint(self, *_: Any) -> None:
        """Report this job's progress, and start dispatching if the job has proved long."""
        if self._progress_callback is not None:
            description = self._description
            if self._lost_worker_count:
                description += " (a worker was lost, so its part is being recomputed)"
            self._progress_callback(description, len(self._results) / len(self._chunks))
        self._start_dispatch_if_long()

    def _start_dispatch_if_long(self) -> None:
        """Start sending tasks to the pool, at most once, if the estimated remaining time reaches its minimum."""
        if self._get_pool is None:
            return
        elapsed_seconds = time.perf_counter() - self._start_time
        if elapsed_seconds < _MIN_LOCAL_SECONDS:
            return
        seconds_per_chunk = elapsed_seconds / max(len(self._chunks) - len(self._pending_indices), 1)
        pool = self._get_pool()
        if pool is None or seconds_per_chunk * len(self._pending_indices) < pool.min_job_seconds:
            return
        self._get_pool = None
        try:
            self._serialized_function = serialize(_bind_numpy_error_settings(self._function))
        except SerializationError as error:
            logging.getLogger(__name__).info("%s runs locally: serialization failed: %s", self._description, error)
            return
        pool.open()
        task_seconds = max(_MIN_TASK_SECONDS, len(self._serialized_function) / _TRANSFER_BYTES_PER_SECOND)
        self._chunks_per_task = max(1, int(task_seconds / seconds_per_chunk))
        for _ in range(min(pool.size, len(self._pending_indices))):
            pool.dispatcher.submit(self._dispatch_task, pool)

    def _take_indices(self, max_count: int) -> list[int]:
        """Remove and return up to `max_count` pending chunk indices. Thread-safe."""
        indices = []
        with suppress(IndexError):
            for _ in range(max_count):
                indices.append(self._pending_indices.popleft())
        return indices

    def _dispatch_task(self, pool: WorkerPool) -> None:
        """Run one task from a dispatch thread of `pool`, and then queue the next behind other jobs' tasks."""
        if self._stop_event.is_set() or not (self._pending_indices and self._can_dispatch):
            return
        indices: list[int] = []
        try:
            try:
                self._wait_for_worker(pool)
                chunks_per_worker = 1 + len(self._pending_indices) // (pool.size + 1)
                indices = self._take_indices(min(self._chunks_per_task, chunks_per_worker))
                if not indices:
                    return
                self._is_offloaded = pool.offloads_all
                serialized_chunks = serialize([self._chunks[index] for index in indices])
                serialized_results = pool.run_task(self._serialized_function, serialized_chunks, self._stop_event)
                self._results.update(zip(indices, deserialize(serialized_results), strict=True))
            except SerializationError:
                self._pending_indices.extend(indices)
                self._can_dispatch = False
            except WorkerLostError as error:
                self._pending_indices.extend(indices)
                self._lost_worker_count += 1
                if self._lost_worker_count > max(_MAX_LOST_WORKERS, pool.size):
                    raise ServiceError(
                        "The worker processes of this job keep stopping, and may be out of memory. "
                        "Try again, or try a smaller job."
                    ) from error
            self._notifications.put(None)
            pool.dispatcher.submit(self._dispatch_task, pool)
        except CancelledError:
            pass
        except BaseException as error:
            self._notifications.put(error)

    def _wait_for_worker(self, pool: WorkerPool) -> None:
        """Wait for this dispatch thread's worker. Raise `SerializationError`, to run locally, if it cannot start."""
        try:
            pool.wait_until_ready(self._stop_event)
        except OSError as error:  # a machine that is out of processes or disk space can still run the chunks locally
            raise SerializationError from error


def _bind_numpy_error_settings(function: Callable[[Chunk], Value]) -> Callable[[Chunk], Value]:
    """Wrap `function` to run under the caller's `np.errstate`, which is local to each thread."""
    import numpy as np

    error_settings = np.geterr()

    def run_with_error_settings(chunk: Chunk) -> Value:
        """Call `function` on `chunk` under the captured settings."""
        with np.errstate(**error_settings):
            return function(chunk)

    return run_with_error_settings
