"""The parameterization of a multivariate normal population by one vector of hyperparameters."""

from dataclasses import dataclass

import numpy as np

from ..lazy import cached_property
from ..numerics.arrays import FloatArray, IndexArray


@dataclass(frozen=True)
class Population:
    """The layout of the hyperparameter vector, which holds in order:

    1. The first group's means of the random parameters, followed by the shared parameters.
    2. Each further group's differences from those means.
    3. The SDs of the random parameters.
    4. The angles of the spherical parameterization of their Cholesky factor, which give the correlations.

    The SDs are signed and the angles are unbounded, so an SD of 0 and a correlation of ±1 are interior points.
    Methods take hyperparameters along the first axis, and treat any further axes as a batch.

    Attributes:
        parameter_count: The number of parameters of each participant, random and shared.
        random_count: The number of parameters that vary between participants. They come first.
        group_indices: Each participant's group.
    """

    parameter_count: int
    random_count: int
    group_indices: IndexArray

    @cached_property
    def group_count(self) -> int:
        """The number of groups."""
        return int(self.group_indices.max()) + 1

    @property
    def difference_indices(self) -> IndexArray:
        """The indices of the group differences, (groups − 1, random)."""
        offsets = np.arange((self.group_count - 1) * self.random_count).reshape(-1, self.random_count)
        return self.parameter_count + offsets

    @property
    def sd_indices(self) -> IndexArray:
        """The indices of the SDs, (random,)."""
        return self.parameter_count + (self.group_count - 1) * self.random_count + np.arange(self.random_count)

    @property
    def hyperparameter_count(self) -> int:
        """The length of the vector."""
        return int(self.sd_indices[-1]) + 1 + self.random_count * (self.random_count - 1) // 2

    def pack_hyperparameters(self, means: FloatArray, sds: FloatArray) -> FloatArray:
        """Return the vector for `means` (groups, parameters) and `sds` (random,), with zero correlations."""
        differences = (means[1:] - means[0])[:, : self.random_count]
        values = np.concatenate([means[0], differences, sds], axis=None)
        return np.append(values, np.full(self.hyperparameter_count - len(values), np.pi / 2))

    def compute_means(self, hyperparameters: FloatArray) -> FloatArray:
        """Return the group means, (parameters, …, groups)."""
        means = np.repeat(hyperparameters[: self.parameter_count, ..., None], self.group_count, axis=-1)
        means[: self.random_count, ..., 1:] += np.moveaxis(hyperparameters[self.difference_indices], 0, -1)
        return means

    def compute_cholesky_factor(self, hyperparameters: FloatArray) -> FloatArray:
        """Return L (parameters, random, …), such that a participant is their group's mean + Lz, with z ~ N(0, I)."""
        factor = np.zeros((self.parameter_count, self.random_count, *hyperparameters.shape[1:]))
        angles = iter(hyperparameters[self.sd_indices[-1] + 1 :])
        for row, remaining_norm in enumerate(hyperparameters[self.sd_indices]):
            for column in range(row):
                angle = next(angles)
                factor[row, column] = remaining_norm * np.cos(angle)
                remaining_norm = remaining_norm * np.sin(angle)
            factor[row, row] = remaining_norm
        return factor

    def compute_covariance(self, hyperparameters: FloatArray) -> FloatArray:
        """Return the covariance of the random parameters, (random, random, …)."""
        factor = self.compute_cholesky_factor(hyperparameters)[: self.random_count]
        return np.einsum("ij...,kj...->ik...", factor, factor)
