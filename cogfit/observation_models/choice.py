"""One choice among options on each trial, for a model whose `Density` gives each option's probability."""

from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.observations import ObservationBatch
from ..numerics.arrays import FloatArray
from .base import BaselineFit, Support
from .log_density import fit_base_rates
from .model_density import ModelDensity
from .prediction import Prediction


class Choice(ModelDensity):
    """The response is an option's code, 0, 1, 2…, and the cognitive model's output is its log probability."""

    support = Support(0.0, np.inf, is_discrete=True)
    is_choice = True

    def compute_choice_probabilities(self, prediction: Prediction) -> list[Any]:
        """Return the declared probability of each option."""
        assert self.density.compute_choice_probabilities is not None
        return self.density.compute_choice_probabilities(**prediction.arguments)

    def compute_cdf(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the total probability of the options up to and including the chosen one."""
        return self._interpolate_cdf(prediction, observations.response + 1)

    def compute_probability_transform(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the randomized transform: a uniform draw, with a fixed seed, within the chosen option's step."""
        jitter = np.random.default_rng(0).random(observations.padded_cell_count)
        return self._interpolate_cdf(prediction, observations.response + jitter)

    def _interpolate_cdf(self, prediction: Prediction, position: FloatArray) -> FloatArray:
        """Return the CDF at `position` when option k's probability is spread uniformly over [k, k + 1]."""
        options = enumerate(self.compute_choice_probabilities(prediction))
        return np.sum([probability * np.clip(position - code, 0, 1) for code, probability in options], axis=0)

    def validate_response_variation(self, observations: ObservationBatch) -> None:
        """Accept any choices: always choosing one option is informative."""

    def has_single_trial_rows(self, dataset: Dataset) -> bool:
        """Return True."""
        return True

    def fit_null_model(self, observations: ObservationBatch) -> BaselineFit:
        """Fit each option's base rate."""
        return fit_base_rates(observations.response, observations)
