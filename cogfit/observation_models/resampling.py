"""Schemes of the nonparametric bootstrap, from which each observation model selects one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from ..data.observations import ObservationBatch
from ..data.selection import compute_combination_codes
from ..numerics.arrays import FloatArray, IndexArray

# resample(rng, sample_count) returns that many data sets as one batch.
Resampler = Callable[[np.random.Generator, int], ObservationBatch]


@dataclass(frozen=True)
class FittedSample:
    """One unit's data and fit, to be resampled.

    Attributes:
        observations: The unit's cells, without padding.
        fitted: The fitted values, with shape (1, 1, cells).
        degrees_of_freedom: The number of cells less the number of identified parameters.
        factor_keys: The inputs that hold the levels by which parameters vary.
        has_independent_rows: Whether each prediction depends only on its own row.
    """

    observations: ObservationBatch
    fitted: FloatArray
    degrees_of_freedom: int
    factor_keys: Collection[str]
    has_independent_rows: bool

    def compute_strata(self, input_keys: Collection[str]) -> IndexArray:
        """Return each cell's stratum: a code for its combination of the inputs in `input_keys`."""
        inputs = self.observations.inputs
        return compute_combination_codes([inputs[key][0, 0] for key in input_keys], self.observations.padded_cell_count)


def build_row_resampler(observations: ObservationBatch, strata: IndexArray, *, resamples_inputs: bool) -> Resampler:
    """Draw responses with replacement within `strata`, together with their inputs if `resamples_inputs`."""
    sizes, members = np.bincount(strata), np.argsort(strata, kind="stable")
    first_member = (np.cumsum(sizes) - sizes)[strata]

    def resample(rng: np.random.Generator, sample_count: int) -> ObservationBatch:
        """Draw `sample_count` data sets by resampling rows with replacement within each stratum."""
        rows = members[
            first_member + rng.integers(sizes[strata], size=(sample_count, 1, observations.padded_cell_count))
        ]
        inputs = observations.inputs
        if resamples_inputs:
            inputs = {name: values[0, 0][rows] for name, values in inputs.items()}
        return replace(observations, response=observations.response[0, 0][rows], inputs=inputs)

    return resample


def build_residual_resampler(
    sample: FittedSample, unstandardize: Callable[[FloatArray], FloatArray] = np.asarray
) -> Resampler:
    """Add resampled centered residuals to the fitted values. `unstandardize` restores the errors' covariance."""
    observations = sample.observations
    residuals = observations.whiten_errors(observations.response - sample.fitted)[0, 0]

    def resample(rng: np.random.Generator, sample_count: int) -> ObservationBatch:
        """Draw `sample_count` data sets by adding resampled, centered residuals to the fitted values."""
        shape = (sample_count, 1, observations.padded_cell_count)
        errors = rng.choice(residuals - residuals.mean(), shape)
        errors = errors * draw_scale_inflation(rng, shape, sample.degrees_of_freedom)
        return replace(observations, response=sample.fitted + unstandardize(errors))

    return resample


def draw_scale_inflation(rng: np.random.Generator, shape: tuple[int, int, int], degrees_of_freedom: int) -> FloatArray:
    """Draw a factor (batch, 1, 1) on σ that allows for its estimation. For a linear model it gives the t interval."""
    return np.sqrt(shape[-1] / rng.chisquare(max(degrees_of_freedom, 1), (shape[0], 1, 1)))
