"""Averaging artifacts: how the mean of several participants' curves differs from each participant's curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray

GUESSING_PROBABILITY = 0.5


class AveragedCurves(NamedTuple):
    """Two ways to average a model's curves over participants."""

    individual: FloatArray
    """Each participant's curve, with shape (participants, x)."""
    mean_curve: FloatArray
    curve_of_mean_parameters: FloatArray

    @property
    def max_difference(self) -> float:
        """The largest absolute difference between the two averages, without rounding error."""
        return float(np.round(np.max(np.abs(self.mean_curve - self.curve_of_mean_parameters)), 10))


def average_curves(predict: Callable[[FloatArray], FloatArray], points: FloatArray) -> AveragedCurves:
    """Average the curves of `points` (participants, parameters), and the points themselves.

    `predict` maps points to curves with shape (points, x). The averages agree if it is linear in the parameters.
    """
    curves = predict(np.vstack([points, points.mean(axis=0)]))
    return AveragedCurves(curves[:-1], curves[:-1].mean(axis=0), curves[-1])


@dataclass(frozen=True)
class AllOrNoneLearners:
    """Simulated learners who guess until they learn the item, and make no error afterwards."""

    accuracy: FloatArray
    """The true probability of a correct response, with shape (learners, trials)."""
    correct_mask: BoolArray
    """The responses, with shape (learners, trials)."""

    @property
    def trial_numbers(self) -> IndexArray:
        """The trials, counted from 1."""
        return np.arange(1, self.correct_mask.shape[1] + 1)

    @property
    def learning_curve(self) -> FloatArray:
        """The proportion of learners who are correct on each trial."""
        return self.correct_mask.mean(axis=0)

    @property
    def precriterion_accuracy(self) -> float:
        """The proportion correct on all trials before the last error, or NaN if there are none."""
        return _compute_proportion(self.correct_mask[self._lags < 0])

    @property
    def _lags(self) -> IndexArray:
        """Each trial's number relative to the learner's last error, with shape (learners, trials)."""
        last_errors = np.max(np.where(self.correct_mask, 0, self.trial_numbers), axis=1, keepdims=True)
        return self.trial_numbers - last_errors

    def compute_backward_curve(self, lags: IndexArray) -> FloatArray:
        """Return the backward learning curve: the proportion correct at `lags` from the last error, or NaN."""
        trial_lags = self._lags
        return np.array([_compute_proportion(self.correct_mask[trial_lags == lag]) for lag in lags])


def simulate_all_or_none(
    learner_count: int, trial_count: int, learning_probability: float, seed: int
) -> AllOrNoneLearners:
    """Simulate two-choice all-or-none learning, which occurs after each trial with `learning_probability`.

    For one `seed`, a learner's responses do not depend on `learner_count`.
    """
    uniforms = np.random.default_rng(seed).random((learner_count, 1 + trial_count))
    # The number of trials spent guessing is geometric, and is drawn by inverting its cdf.
    guess_counts = np.ceil(np.log(uniforms[:, :1]) / np.log1p(-learning_probability))
    accuracy = np.where(np.arange(1, trial_count + 1) > guess_counts, 1.0, GUESSING_PROBABILITY)
    return AllOrNoneLearners(accuracy, uniforms[:, 1:] < accuracy)


def _compute_proportion(responses: BoolArray) -> float:
    """Return the proportion of true `responses`, or NaN if the array is empty."""
    return float(responses.mean()) if responses.size else np.nan
