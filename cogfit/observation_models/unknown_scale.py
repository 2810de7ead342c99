"""Base classes for distributions whose noise scale σ is estimated with the parameters."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from ..data.observations import ObservationBatch
from ..data.selection import ColumnSource
from ..numerics.arrays import FloatArray
from .base import ObservationModel
from .cell_statistics import compute_cell_mean
from .explicit_scale import ExplicitScale
from .objectives import ConcentratedLikelihood, Objective
from .pointwise_objectives import ProfiledScaleLikelihood
from .prediction import Prediction


class UnknownScaleModel(ObservationModel):
    """A distribution with a mean or location and one positive scale, which its methods read as `prediction.scale`.

    A fit profiles the scale out. A hierarchical fit makes it a parameter, and then passes it as a `Dual`.
    """

    estimates_scale = True

    @property
    def objectives(self) -> Mapping[str, Objective]:
        """Maximum likelihood, with σ profiled out numerically."""
        return {"mle": ProfiledScaleLikelihood(self)}

    def estimate_squared_scale(self, fitted: FloatArray, observations: ObservationBatch) -> FloatArray:
        """Maximize the likelihood over σ numerically."""
        return np.exp(2 * ProfiledScaleLikelihood(self).estimate_log_scale(fitted, observations)[:, 0, 0])

    def with_explicit_scale(self) -> ObservationModel:
        """Wrap this model so that ln σ is the coefficient `NOISE_SCALE`."""
        return ExplicitScale(self)

    def compute_probability_transform(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the CDF at the estimated scale."""
        scale = np.sqrt(self.estimate_squared_scale(prediction.output, observations))[:, None, None]
        return self.compute_cdf(prediction.with_scale(scale), observations)

    def describe_distribution(self, sources: Mapping[str, ColumnSource]) -> str:
        """Name the distribution."""
        return f"Responses were taken to follow the {self.name} distribution, whose scale was estimated."


class AdditiveErrorModel(UnknownScaleModel):
    """Additive errors of unknown scale with a specialized concentrated likelihood."""

    @property
    @abstractmethod
    def likelihood_objective(self) -> ConcentratedLikelihood:
        """−2 ln L with σ profiled out."""

    def estimate_squared_scale(self, fitted: FloatArray, observations: ObservationBatch) -> FloatArray:
        """Return the σ² at which `likelihood_objective` is evaluated."""
        objective = self.likelihood_objective
        squared_errors = objective.compute_squared_errors(fitted, observations)
        return objective.estimate_squared_scale(squared_errors, observations)[:, 0, 0]

    def compute_residuals(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the errors divided by their root mean square, or zeros if they are only rounding error."""
        errors = (observations.response - prediction.output) * observations.valid_mask
        rms_error = np.sqrt(compute_cell_mean(errors**2, observations))
        rms_response = np.sqrt(compute_cell_mean(observations.response**2, observations))
        return np.where(rms_error > 1e-10 * rms_response, errors / rms_error, 0.0)
