"""Student's t errors with 4 degrees of freedom and an unknown scale, for robust fits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtr

from ..data.observations import ObservationBatch
from ..data.selection import ColumnSource
from ..numerics.arrays import FloatArray
from .objectives import Objective, StudentLikelihood
from .prediction import Prediction
from .unknown_scale import AdditiveErrorModel

_DEGREES_OF_FREEDOM = StudentLikelihood.DEGREES_OF_FREEDOM


class StudentT(AdditiveErrorModel):
    """Independent t₄ errors multiplied by the noise scale."""

    name = "student-t"
    title = "Student t (robust)"
    unsupported_objective_reason = (
        "Student-t noise is fitted by maximum likelihood: squared errors would restore the influence of outliers."
    )

    @property
    def objectives(self) -> Mapping[str, Objective]:
        """Maximum likelihood only."""
        return {"mle": self.likelihood_objective}

    @property
    def likelihood_objective(self) -> StudentLikelihood:
        """−2 ln L with σ profiled out."""
        return StudentLikelihood()

    def compute_log_likelihood(self, prediction: Prediction, observations: ObservationBatch) -> Any:
        """Return each cell's scaled t log density."""
        standardized = (observations.response - prediction.output) * (1 / prediction.scale)
        log_kernel = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(np.square(standardized) / _DEGREES_OF_FREEDOM)
        return StudentLikelihood.LOG_DENSITY_AT_ZERO - np.log(prediction.scale) - log_kernel

    def compute_cdf(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return each cell's scaled t CDF."""
        return stdtr(_DEGREES_OF_FREEDOM, (observations.response - prediction.output) / prediction.scale)

    def sample_responses(
        self, prediction: Prediction, observations: ObservationBatch, rng: np.random.Generator
    ) -> ObservationBatch:
        """Add scaled t errors to the predicted means."""
        errors = prediction.scale * rng.standard_t(_DEGREES_OF_FREEDOM, prediction.shape)
        return replace(observations, response=prediction.output + errors)

    def compute_expected_information(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return (ν + 1)/((ν + 3)σ²)."""
        return (
            observations.valid_mask
            * (_DEGREES_OF_FREEDOM + 1)
            / ((_DEGREES_OF_FREEDOM + 3) * np.square(prediction.scale))
        )

    def get_min_observation_count(self, parameter_count: int) -> int:
        """Require enough rows that the curve cannot interpolate 4/5 of them, which makes the likelihood infinite."""
        return parameter_count * 5 // 4 + 1

    def describe_distribution(self, sources: Mapping[str, ColumnSource]) -> str:
        """Name the distribution."""
        return "Errors were taken to follow Student's t with 4 degrees of freedom, whose scale was estimated."
