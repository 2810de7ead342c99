"""Chunked jobs on a real Dask cluster of two worker processes, on loopback."""

import os
import socket
import time
from dataclasses import replace

import pytest
from distributed import LocalCluster

import cogfit
from cogfit.errors import ServiceError
from cogfit.execution import map_chunks, parallel
from cogfit.execution.dask_cluster import DaskPool
from cogfit.search.policy import choose_search_policy

STUDY_PATH = "sample_data/simulated_two_groups.csv"
COLUMNS = {"x": "delay_weeks", "y": "correct", "n": "trials"}


@pytest.fixture(scope="module")
def scheduler_address():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def task_results(monkeypatch):
    """Make every job use the cluster, and collect the serialized results of its tasks."""
    results = []
    run_task = DaskPool.run_task

    def record_task(*arguments):
        result = run_task(*arguments)
        results.append(result)
        return result

    monkeypatch.setattr(DaskPool, "min_job_seconds", 0)
    monkeypatch.setattr("cogfit.execution.chunked_map._MIN_LOCAL_SECONDS", 0)
    monkeypatch.setattr("cogfit.execution.chunked_map._MIN_TASK_SECONDS", 0)
    monkeypatch.setattr(DaskPool, "run_task", record_task)
    return results


def test_chunks_run_on_both_workers_and_return_in_order(scheduler_address, task_results, monkeypatch):
    def get_chunk_and_pid(chunk):
        time.sleep(0.02)
        return chunk, os.getpid()

    monkeypatch.setenv("COGFIT_DASK_SCHEDULER", scheduler_address)
    with parallel():
        results = map_chunks("Testing", get_chunk_and_pid, range(40))
    chunks, pids = zip(*results, strict=True)
    assert chunks == tuple(range(40))
    assert len(set(pids) - {os.getpid()}) == 2


def choose_small_chunk_policy(problem):
    return replace(choose_search_policy(problem), cells_per_chunk=33)


JOBS = {
    "bootstrap": lambda: cogfit.fit(STUDY_PATH, "retention", intervals="bootstrap", resamples=200, **COLUMNS),
    "participants": lambda: cogfit.fit(STUDY_PATH, "retention", by="participant", **COLUMNS),
    "recovery": lambda: cogfit.recover(STUDY_PATH, "retention", participants=40, **COLUMNS),
}


@pytest.mark.parametrize("job", JOBS)
def test_cluster_results_equal_local_results(scheduler_address, task_results, monkeypatch, job):
    # Reduce the chunk sizes, so that a small job has several chunks.
    monkeypatch.setattr("cogfit.inference.bootstrap.MAX_BLOCK_ELEMENTS", 100)
    monkeypatch.setattr("cogfit.search.solver.choose_search_policy", choose_small_chunk_policy)
    monkeypatch.setattr("cogfit.simulation.parameter_recovery.compute_chunk_size", lambda *_: 10)
    expected = JOBS[job]().to_dict()
    with parallel(scheduler=scheduler_address):
        assert JOBS[job]().to_dict() == expected
    assert task_results


def test_unreachable_scheduler_error_names_the_address(task_results, monkeypatch):
    monkeypatch.setattr("cogfit.execution.dask_cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        with parallel(scheduler=address), pytest.raises(ServiceError, match=f"Cannot reach .* at {address}"):
            map_chunks("Testing", abs, range(5))
