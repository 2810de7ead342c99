"""Monte Carlo sampling distributions of a binomial fit, whose estimates are taken as the true parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..inference.fit import Fit
from ..inference.replication import (
    estimate_rejection_rate,
    is_inside_ellipse,
    refit_replications,
    simulate_replications,
)
from ..numerics.arrays import BoolArray, FloatArray
from ..search.descent import refit_from_start


class Coverage(NamedTuple):
    """Which simulated estimates lie in a confidence region around the true parameters."""

    inside_mask: BoolArray
    inside_count: int
    proportion: float


@dataclass(frozen=True)
class SamplingDistribution:
    """The estimates from simulated replications of one experiment."""

    estimates: FloatArray
    """Shape (replications, parameters)."""

    @property
    def means(self) -> FloatArray:
        """The mean estimate of each parameter."""
        return self.estimates.mean(axis=0)

    @property
    def sds(self) -> FloatArray:
        """The sample SD of each parameter's estimates, or NaN if there is one replication."""
        if len(self.estimates) < 2:
            return np.full(self.estimates.shape[1], np.nan)
        return self.estimates.std(axis=0, ddof=1)

    def compute_variance_ratios(self, reference: "SamplingDistribution") -> FloatArray:
        """Return each parameter's variance relative to `reference`: the inverse of the relative efficiency."""
        return (self.sds / reference.sds) ** 2

    def compute_quantiles(self, index: int, probabilities: Sequence[float]) -> FloatArray:
        """Return the quantiles of the estimates of parameter `index`."""
        return np.quantile(self.estimates[:, index], probabilities)

    def compute_histogram(self, index: int, bounds: FloatArray, bin_count: int = 30) -> tuple[FloatArray, FloatArray]:
        """Return the bin centers and densities of parameter `index` within `bounds`.

        Estimates outside `bounds` count in the denominator, so the densities are those of the full distribution.
        """
        edges = np.linspace(bounds[0], bounds[1], bin_count + 1)
        counts = np.histogram(self.estimates[:, index], edges)[0]
        return (edges[1:] + edges[:-1]) / 2, counts / (len(self.estimates) * (edges[1] - edges[0]))

    def compute_coverage(self, fit: Fit, level: float, variance_factor: float = 1.0) -> Coverage:
        """Return the coverage of the Wald region of `fit` at `level`, with its covariance times `variance_factor`."""
        inside_mask = is_inside_ellipse(fit, self.estimates, level, variance_factor)
        return Coverage(inside_mask, int(inside_mask.sum()), float(inside_mask.mean()))


def simulate_estimates(fit: Fit, trials: int, replication_count: int, seed: int, objective: str = "mle") -> FloatArray:
    """Return the estimates (replications, parameters) from data simulated at `fit`, with `trials` per condition.

    For one `seed`, every `objective` is fitted to the same data sets.
    """
    return refit_replications(
        fit, simulate_replications(fit, fit.fitted_values[0, 0], trials, replication_count, seed), objective
    ).point


def compute_normal_approximation(values: FloatArray, mean: float, se: float) -> FloatArray:
    """Return the asymptotic normal density of an estimator with `mean` and `se`, at `values`."""
    return np.exp(-0.5 * ((values - mean) / se) ** 2) / (se * np.sqrt(2 * np.pi))


def compute_profile_deviance(fit: Fit, index: int, values: FloatArray) -> FloatArray:
    """Return the loss increase of `fit` with parameter `index` fixed at each of `values` and the rest refitted."""
    starts = np.tile(fit.point[0], (len(values), 1))
    starts[:, index] = values
    fixed_mask = np.arange(starts.shape[1]) == index
    problem = fit.problem.select_batch(np.zeros(len(values), np.intp)).fix_coefficients(fixed_mask, starts)
    return refit_from_start(problem, starts).loss - fit.loss[0]


def add_misspecification(probabilities: FloatArray, x: FloatArray, amplitude: float) -> FloatArray:
    """Return `probabilities` plus two sine cycles over `x` with largest value `amplitude`, clipped to [0, 1]."""
    deviation = np.sin(4 * np.pi * (x - x.min()) / np.ptp(x))
    return np.clip(probabilities + amplitude * deviation / np.abs(deviation).max(), 0, 1)


class PowerCurve(NamedTuple):
    """The rejection rates of the G² test at the 5% level, one for each number of trials."""

    rates: list[float]
    mean_rate: float
    """Under the true model, the estimate of the Type I error rate."""


def simulate_power_curve(
    fit: Fit, probabilities: FloatArray, trial_counts: Sequence[int], replication_count: int, seed: int
) -> PowerCurve:
    """Return how often the model of `fit` is rejected on data drawn from `probabilities`, at each of `trial_counts`."""
    rates = [
        estimate_rejection_rate(fit, probabilities, trials, replication_count, seed + trials) for trials in trial_counts
    ]
    return PowerCurve(rates, float(np.mean(rates)))
