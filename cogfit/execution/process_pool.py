"""A bounded pool of processes on this machine, started when a job first needs it."""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor, wait
from importlib import import_module
from threading import Event, Thread, get_ident
from typing import Any

from .serialization import run_serialized_task
from .worker_pool import POLL_INTERVAL_SECONDS, WorkerLostError, WorkerPool

_IDLE_TIMEOUT_SECONDS = 300
# Most tasks finish within this time of their cancellation, so waiting saves starting another process.
_GRACE_PERIOD_SECONDS = 1.0
# The pool is cold when its processes have yet to start, or have exited after the idle timeout.
_MIN_JOB_SECONDS_COLD = 2.0
_MIN_JOB_SECONDS_WARM = 0.4
_BACKGROUND_NICENESS = 5
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def count_available_cores() -> int:
    """Return the number of cores that this process may use, which in a container can be below the machine's."""
    from loky import cpu_count

    return cpu_count()


class ProcessPool(WorkerPool):
    """Up to `size` local processes. Each has a separate executor, so the death of one affects no other job."""

    def __init__(self, size: int, offloads_all: bool) -> None:
        """Create the dispatcher of a pool of `size` worker processes."""
        self.size = size
        self.offloads_all = offloads_all
        self.dispatcher = ThreadPoolExecutor(size, thread_name_prefix="cogfit-worker")
        self._executors_by_thread: dict[int, Any] = {}
        self._last_used_time = -float("inf")

    @property
    def min_job_seconds(self) -> float:
        """The remaining run time below which a job is faster locally. It is higher if processes must start."""
        is_warm = time.monotonic() - self._last_used_time < _IDLE_TIMEOUT_SECONDS
        return _MIN_JOB_SECONDS_WARM if is_warm else _MIN_JOB_SECONDS_COLD

    def open(self) -> None:
        """Mark the pool as warm. Each process starts when its dispatch thread first needs it."""
        self._last_used_time = time.monotonic()

    def wait_until_ready(self, stop_event: Event) -> None:
        """Start this dispatch thread's process if necessary, and wait until it has imported cogfit."""
        self._call_in_worker(_preload_modules, (), stop_event, grace_seconds=None)

    def run_task(self, serialized_function: bytes, serialized_chunks: bytes, stop_event: Event) -> bytes:
        """Run one task in this dispatch thread's process and return its serialized results."""
        self._last_used_time = time.monotonic()
        grace_seconds = _GRACE_PERIOD_SECONDS if self.offloads_all else 0.0
        arguments = (serialized_function, serialized_chunks)
        return self._call_in_worker(run_serialized_task, arguments, stop_event, grace_seconds)

    def close(self) -> None:
        """Cancel the queued tasks and kill every process."""
        self.dispatcher.shutdown(cancel_futures=True)
        for thread_id in list(self._executors_by_thread):
            self._kill_worker(thread_id)

    def _call_in_worker(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], stop_event: Event, grace_seconds: float | None
    ) -> Any:
        """Call `function` in this thread's process. On `stop_event`, kill it after `grace_seconds`, unless None."""
        try:
            future = self._get_executor().submit(function, *arguments)
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                if stop_event.is_set():
                    if grace_seconds is not None and not wait([future], grace_seconds).done:
                        self._kill_worker(get_ident())
                    raise CancelledError
            return future.result()
        except BrokenExecutor as error:
            self._kill_worker(get_ident())
            raise WorkerLostError from error

    def _get_executor(self) -> Any:
        """Return the current dispatch thread's single-process executor, creating it if necessary."""
        from loky import ProcessPoolExecutor

        thread_id = get_ident()
        if thread_id not in self._executors_by_thread:
            self._executors_by_thread[thread_id] = ProcessPoolExecutor(
                max_workers=1,
                timeout=_IDLE_TIMEOUT_SECONDS,
                initializer=_initialize_worker,
                initargs=(os.getpid(), self.offloads_all),
                env=_SINGLE_THREAD_ENVIRONMENT,
            )
        return self._executors_by_thread[thread_id]

    def _kill_worker(self, thread_id: int) -> None:
        """Kill the process of dispatch thread `thread_id`, if it has one."""
        executor = self._executors_by_thread.pop(thread_id, None)
        if executor is not None:
            executor.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int, is_low_priority: bool) -> None:
    """Set a new worker process's signal handling and priority, and make it exit with `parent_pid`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    if is_low_priority and os.name == "posix":
        os.nice(_BACKGROUND_NICENESS)
    exit_with_parent(parent_pid)


def _preload_modules() -> None:
    """Import the fitting code in a worker before it is assigned any chunk."""
    import_module("cogfit.pipeline.stages")


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that exits this process when `parent_pid` ends. A killed parent cannot stop its children."""
    import psutil

    def monitor_parent() -> None:
        """Poll the parent every second, and exit once it is a zombie or does not exist."""
        try:
            parent = psutil.Process(parent_pid)
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        finally:
            os._exit(1)

    Thread(target=monitor_parent, daemon=True).start()
