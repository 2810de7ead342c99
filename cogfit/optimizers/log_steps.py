"""Steps in the logarithms of the positive parameters, in which a valley such as a·b = constant is straight."""

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray
from ..problem.evaluation import Problem

# The largest change in any parameter's natural logarithm in one step.
_MAX_LOG_STEP = 2.0
_LONG_STEP_FACTOR = 4.0


def select_lower_loss(
    points: FloatArray, losses: FloatArray, other_points: FloatArray, other_losses: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the better of each pair of `points` and `other_points`, and its loss. `points` wins a tie."""
    return np.where((other_losses < losses)[..., None], other_points, points), np.minimum(other_losses, losses)


def is_log_scalable(problem: Problem, point: FloatArray) -> BoolArray:
    """Return a mask (batch, parameters) of the parameters that are positive at `point` and bounded below by 0."""
    return (problem.lower == 0) & (point > 0)


def apply_log_steps(problem: Problem, origin: FloatArray, steps: FloatArray) -> FloatArray:
    """Return the points reached from `origin` by `steps` (batch, points, parameters), taken on the log scale.

    Each path starts in the direction of its step. Parameters that are not log-scalable move linearly.
    """
    log_mask = is_log_scalable(problem, origin)[:, None]
    origin = origin[:, None]
    log_steps = np.where(log_mask, steps / origin, 0.0)
    scale = np.minimum(1, _MAX_LOG_STEP / np.max(np.abs(log_steps), axis=-1, keepdims=True))
    return problem.clip_to_bounds(np.where(log_mask, origin * np.exp(scale * log_steps), origin + scale * steps))


def try_log_steps(
    problem: Problem, points: FloatArray, losses: FloatArray, origin: FloatArray, steps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Replace each of `points`, which `steps` reach from `origin`, by a log-scale step if that has a lower loss."""
    if not is_log_scalable(problem, origin).any():
        return points, losses
    # The longer step is for a loss that falls by a constant fraction in each iteration, as under complete separation.
    candidates = apply_log_steps(problem, origin, np.concatenate([steps, _LONG_STEP_FACTOR * steps], axis=1))
    short_points, long_points = np.split(candidates, 2, axis=1)
    short_losses, long_losses = np.split(problem.compute_loss(candidates), 2, axis=1)
    points, losses = select_lower_loss(points, losses, short_points, short_losses)
    return select_lower_loss(points, losses, long_points, long_losses)
