"""Chunked jobs in the calling process and in a process pool."""

import io
import os
import signal
import threading
import time
from contextvars import Context

import numpy as np
import psutil
import pytest

import cogfit
from cogfit.cli import progress_bar
from cogfit.errors import ServiceError
from cogfit.execution import map_chunks, parallel
from cogfit.execution.chunked_map import worker_pool_provider
from cogfit.execution.process_pool import ProcessPool
from cogfit.execution.progress import progress_callback, report_progress
from cogfit.execution.serialization import deserialize, serialize
from cogfit.observation_models.binomial import BINOMIAL


@pytest.fixture(scope="module")
def pool():
    process_pool = ProcessPool(1, offloads_all=True)
    yield process_pool
    process_pool.close()


@pytest.fixture
def immediate_dispatch(monkeypatch):
    """Make every job use the pool, however short it is."""
    monkeypatch.setattr(ProcessPool, "min_job_seconds", 0)
    monkeypatch.setattr("cogfit.execution.chunked_map._MIN_LOCAL_SECONDS", 0)


def create_pool_context(pool):
    context = Context()
    context.run(worker_pool_provider.set, lambda: pool)
    return context


def run_in_worker(pool, function, on_progress=None):
    """Return `function()` as computed in a worker. Local chunks are slow, so that the last chunk is dispatched."""
    parent_pid = os.getpid()

    def run_chunk(chunk):
        if os.getpid() == parent_pid:
            time.sleep(0.1)
            return None
        return function() if chunk == 299 else None

    context = create_pool_context(pool)
    context.run(progress_callback.set, on_progress)
    return context.run(map_chunks, "Testing", run_chunk, range(300))[-1]


def test_no_process_starts_outside_parallel_or_for_a_short_job():
    def sleep_and_get_pid(_):
        time.sleep(0.02)
        return os.getpid()

    initial_children = psutil.Process().children()
    assert map_chunks("Testing", sleep_and_get_pid, range(12)) == [os.getpid()] * 12
    with parallel(2):
        assert map_chunks("Testing", lambda chunk: chunk**2, range(50)) == [chunk**2 for chunk in range(50)]
        assert psutil.Process().children() == initial_children


def test_progress_is_monotonic_with_nested_jobs():
    reports, context = [], Context()
    context.run(progress_callback.set, lambda description, fraction: reports.append((description, fraction)))
    context.run(map_chunks, "Outer", lambda _: map_chunks("Inner", abs, range(3)), range(4))
    assert list(dict.fromkeys(reports)) == [("Outer", 0), ("Outer", 0.25), ("Outer", 0.5), ("Outer", 0.75)]


def test_serialization_preserves_identity_of_constants():
    assert deserialize(serialize({"likelihood": BINOMIAL}))["likelihood"] is BINOMIAL


@pytest.mark.parametrize("kind", ["parametric", "resampling"])
def test_bootstrap_in_pool_equals_local_bootstrap(pool, immediate_dispatch, monkeypatch, kind):
    task_results, run_task = [], pool.run_task

    def record_task(*arguments):
        result = run_task(*arguments)
        task_results.append(result)
        return result

    monkeypatch.setattr("cogfit.inference.bootstrap.MAX_BLOCK_ELEMENTS", 55)
    options = {"x": "delay_weeks", "y": "proportion_correct", "n": "trials", "intervals": "bootstrap"}
    options |= {"bootstrap": kind, "resamples": 400}
    expected = cogfit.fit("sample_data/retention.csv", "retention", **options).to_dict()
    assert run_in_worker(pool, os.getpid) != os.getpid()
    monkeypatch.setattr(pool, "run_task", record_task)
    context = create_pool_context(pool)
    assert context.run(cogfit.fit, "sample_data/retention.csv", "retention", **options).to_dict() == expected
    assert task_results


def test_input_error_from_worker_keeps_message_and_option(pool, immediate_dispatch):
    def raise_input_error():
        raise cogfit.InputError("No such column.", "x")

    with pytest.raises(cogfit.InputError, match="No such column") as error_info:
        run_in_worker(pool, raise_input_error)
    assert error_info.value.option == "x"


def test_worker_inherits_numpy_error_settings(pool, immediate_dispatch):
    def get_pid_and_divide_setting(_):
        time.sleep(0.01)
        return os.getpid(), np.geterr()["divide"]

    run_in_worker(pool, os.getpid)
    map_ignoring_division = np.errstate(divide="ignore")(map_chunks)
    results = create_pool_context(pool).run(map_ignoring_division, "Testing", get_pid_and_divide_setting, range(60))
    pids, divide_settings = zip(*results, strict=True)
    assert len(set(pids)) == 2
    assert set(divide_settings) == {"ignore"}


def test_unserializable_function_runs_locally(pool, immediate_dispatch):
    lock, context = threading.Lock(), create_pool_context(pool)
    assert context.run(map_chunks, "Testing", lambda chunk: (chunk, lock.locked()), range(2)) == [
        (0, False),
        (1, False),
    ]


def test_task_of_killed_worker_is_retried(pool, immediate_dispatch, tmp_path):
    def kill_first_worker():
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    descriptions = set()
    assert run_in_worker(pool, kill_first_worker, lambda description, _: descriptions.add(description)) == "done"
    assert any("a worker was lost" in description for description in descriptions)


def test_repeated_worker_loss_raises_service_error(pool, immediate_dispatch, monkeypatch):
    monkeypatch.setattr("cogfit.execution.chunked_map._MAX_LOST_WORKERS", 1)
    with pytest.raises(ServiceError, match="keep stopping"):
        run_in_worker(pool, lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_cancellation_kills_a_blocked_worker(pool, immediate_dispatch, tmp_path):
    def block_worker():
        (tmp_path / "started").touch()
        time.sleep(3600)

    def interrupt_once_started(*_):
        if (tmp_path / "started").exists():
            raise KeyboardInterrupt

    worker_pid = run_in_worker(pool, os.getpid)
    with pytest.raises(KeyboardInterrupt):
        run_in_worker(pool, block_worker, interrupt_once_started)
    pool.dispatcher.submit(int).result(60)
    assert not psutil.pid_exists(worker_pid)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_needs_a_terminal_and_is_cleared_before_output(monkeypatch, is_terminal):
    output = io.StringIO()
    output.isatty = lambda: is_terminal
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(f"sys.{stream}", output)
    monkeypatch.setattr(progress_bar, "DISPLAY_DELAY_SECONDS", 0)
    with progress_bar.run_with_progress():
        report_progress("Bootstrapping", 0.5)
        print("results")
    assert ("Bootstrapping:  50%" in output.getvalue()) == is_terminal
    assert output.getvalue().rpartition("\r")[2] == "results\n"
