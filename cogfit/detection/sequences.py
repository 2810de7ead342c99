"""Recognition of columns that record the progress of a session: counters, clocks and running means.

Each function takes the values of one column in consecutive rows, without missing values.
"""

import numpy as np

from ..numerics.arrays import FloatArray

MIN_SEQUENCE_LENGTH = 8
_MIN_REGULAR_STEP_FRACTION = 0.6  # below 1, because excluded trials leave gaps
_MAX_RESTART_FRACTION = 1 / MIN_SEQUENCE_LENGTH
_MIN_CLOCK_LENGTH = 20
_MAX_CLOCK_RESTART_FRACTION = 0.05
_MIN_RUNNING_MEAN_LENGTH = 30
_MAX_RUNNING_MEAN_STEP_RATIO = 0.35  # of the mean absolute step to the standard deviation; 1.13 for independent values
_MIN_RUNNING_MEAN_STEP_DECAY = 3.0


def is_counter(values: FloatArray) -> bool:
    """Return whether `values` are integers that mostly increase by 1, apart from gaps and occasional restarts."""
    if len(values) < MIN_SEQUENCE_LENGTH:
        return False
    steps = np.diff(values)
    if np.mean(steps <= 0) > _MAX_RESTART_FRACTION or np.any(values % 1):
        return False
    increments = steps[steps > 0]
    # A log with several rows for each trial, of which one is kept, counts in a larger constant step.
    return bool(np.mean(increments == increments.min()) >= _MIN_REGULAR_STEP_FRACTION)


def is_block_counter(values: FloatArray) -> bool:
    """Return whether `values` are integers that stay constant over runs of rows, and mostly increase by 1 between."""
    steps = np.diff(values)
    changes = steps[steps != 0]
    if not 0 < 2 * len(changes) <= len(values) or np.any(values % 1):
        return False
    return bool(np.mean(changes == 1) >= 0.5 and np.mean(changes > 1) <= 0.2)


def is_clock(values: FloatArray) -> bool:
    """Return whether `values` increase by irregular steps in nearly every row, as timestamps and totals do."""
    if len(values) < _MIN_CLOCK_LENGTH:
        return False
    steps = np.diff(values)
    if np.mean(steps < 0) > _MAX_CLOCK_RESTART_FRACTION or np.mean(steps > 0) < 0.5:
        return False
    # The levels of a sorted predictor recur after a restart, whereas timestamps do not.
    return 2 * len(np.unique(values)) > len(values) and not is_counter(values)


def is_running_mean(values: FloatArray) -> bool:
    """Return whether the values of one session change in both directions, by steps that shrink as 1 / row number."""
    if len(values) < _MIN_RUNNING_MEAN_LENGTH or len(np.unique(values)) < MIN_SEQUENCE_LENGTH:
        return False
    steps = np.diff(values)
    if not (np.any(steps > 0) and np.any(steps < 0)):
        return False
    step_sizes = np.abs(steps)
    late_step_size = step_sizes[len(steps) // 2 :].mean()
    early_step_size = step_sizes[: len(steps) // 4].mean()
    if np.median(step_sizes[len(steps) // 2 :]) > np.quantile(step_sizes[: len(steps) // 4], 0.9) / 2:
        return False  # an early outlier is not a decay
    if late_step_size > _MAX_RUNNING_MEAN_STEP_RATIO * values.std():
        return False
    # The observations that a running mean implies have a constant spread.
    implied_deviations = step_sizes * np.arange(2, len(values) + 1)
    early_spread, late_spread = (part.mean() for part in np.array_split(implied_deviations, 2))
    has_constant_spread = late_spread < 3 * early_spread and early_spread < 3 * late_spread
    return bool(has_constant_spread and early_step_size > _MIN_RUNNING_MEAN_STEP_DECAY * late_step_size)
