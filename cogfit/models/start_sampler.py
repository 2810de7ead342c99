"""Random numbers on the data's scales, from which models build starting values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..data.observations import ObservationBatch
from ..numerics.arrays import FloatArray

_MAX_SCALE = 1e300


@dataclass(frozen=True)
class StartSampler:
    """Draws one value for each start, with shape (batch or 1, starts, 1).

    All batch entries share the same random numbers, so batching changes no result.
    """

    observations: ObservationBatch
    start_count: int
    rng: np.random.Generator
    known_values: Mapping[str, FloatArray | float]
    """The parameters that already have values, by name."""
    bounds: Mapping[str, tuple[float, float]]
    """The (lower, upper) bounds of the free parameters, by name."""

    @property
    def min_response(self) -> FloatArray:
        """Each batch entry's minimum response, which thinning keeps for a model with a shift parameter."""
        return self.observations.response.min(axis=-1, keepdims=True)

    def draw_uniform(self, low: float = 0.0, high: float = 1.0) -> FloatArray:
        """Draw uniformly between `low` and `high`."""
        return self.rng.uniform(low, high, (1, self.start_count, 1))

    def draw_log_uniform(self, low: float, high: float) -> FloatArray:
        """Draw log-uniformly between the positive limits `low` and `high`."""
        return np.exp(self.draw_uniform(np.log(low), np.log(high)))

    def draw_mixture(self, probability: float, first: FloatArray | float, second: FloatArray | float) -> FloatArray:
        """Select `first` with the given `probability`, and `second` otherwise."""
        return np.where(self.draw_uniform() < probability, first, second)

    def draw_sign(self, positive_probability: float = 0.5) -> FloatArray:
        """Draw +1 with `positive_probability`, and −1 otherwise."""
        return self.draw_mixture(positive_probability, 1.0, -1.0)

    def draw_cell_value(self, values: FloatArray | float) -> FloatArray:
        """Select the entry of `values`, which broadcast against the observations, at a random cell."""
        cell_indices = (self.draw_uniform() * self.observations.valid_cell_counts[:, None, None]).astype(np.intp)
        shape = np.broadcast_shapes(np.shape(values), cell_indices.shape, self.observations.response.shape)
        return np.take_along_axis(np.broadcast_to(values, shape), cell_indices, axis=-1)

    def draw_scale(self, values: FloatArray | float) -> FloatArray:
        """Draw a typical positive, finite magnitude of `values`.

        It is the absolute value of either a random cell or the difference between two. The difference is the relevant
        scale for values with a large offset, such as years.
        """
        cell_value = self.draw_cell_value(values)
        scale = np.abs(cell_value - self.draw_mixture(0.5, self.draw_cell_value(values), 0.0))
        max_magnitude = np.max(np.abs(np.nan_to_num(np.atleast_3d(values))), axis=-1, keepdims=True)
        for fallback in (np.abs(cell_value), max_magnitude, 1.0):
            scale = np.where((scale > 0) & (scale < _MAX_SCALE), scale, fallback)
        return scale
