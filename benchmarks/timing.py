"""Timers and process isolation for the benchmarks."""

import multiprocessing
import sys
import time


def measure_seconds(function, repeat_count=1, clock=time.process_time):
    """Call `function` `repeat_count` times. Return the minimum time in seconds, and the last call's result."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        result = function()
        durations.append(clock() - start_time)
    return min(durations), result


def measure_milliseconds(function, *arguments, **keywords):
    """Return the CPU time of one call of `function`, in milliseconds."""
    return 1e3 * measure_seconds(lambda: function(*arguments, **keywords))[0]


def get_peak_memory_mb():
    """Return this process's peak resident memory in MB. Needs Linux or macOS."""
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_in_new_process(function, *arguments):
    """Call `function` in a freshly spawned process, and return its result."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)
