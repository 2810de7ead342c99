"""Simulating responses from a problem's model."""

from dataclasses import replace

import numpy as np

from ..data.observations import ObservationBatch
from ..numerics.arrays import FloatArray
from .evaluation import Problem


@np.errstate(all="ignore")
def simulate_observations(
    problem: Problem, points: FloatArray, rng: np.random.Generator, scale: FloatArray | float = 1.0
) -> ObservationBatch:
    """Simulate one data set for each of `points`, on the design of `problem`.

    Args:
        problem: The model and design, with one batch entry for each point or one for all.
        points: The true free coefficients, with shape (batch, coefficients).
        rng: The source of randomness.
        scale: The noise scale σ, a number or (batch, 1, 1), if the observation model has one.

    Returns:
        The cells of `problem` with simulated responses of shape (batch, 1, cells).
    """
    prediction = replace(problem.build_prediction(points[:, None]), scale=scale)
    return problem.observation_model.sample_responses(prediction, problem.observations, rng)
