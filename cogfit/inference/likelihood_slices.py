"""Probability, likelihood and posterior functions of one observation, for the lessons on likelihood."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from ..models import MODELS
from ..numerics.arrays import FloatArray
from ..observation_models.binomial import BINOMIAL

# Covers the ex-Gaussian density for the lesson's parameter ranges, in steps of 0.01.
_EX_GAUSSIAN_GRID = (-30, 40, 7001)


@np.errstate(divide="ignore", invalid="ignore")
def compute_binomial_pmf(successes: Any, trials: Any, probability: Any) -> FloatArray:
    """Return the binomial probability of `successes` in `trials`. The three arguments broadcast together.

    A non-integer count is interpolated by the gamma function.
    """
    successes, trials, probability = np.broadcast_arrays(successes, trials, probability)
    kernel = trials * BINOMIAL.compute_kernel_terms(probability, successes / trials)
    return np.exp(kernel + BINOMIAL.compute_constant_terms(successes, trials))


class BinomialSlices(NamedTuple):
    """The binomial probability as a function of the count, and as a function of the parameter."""

    pmf: FloatArray
    """The probability of each count from 0 to the number of trials."""
    likelihood: FloatArray
    """The likelihood of the observed count at each value of the parameter grid."""
    pmf_sum: float
    likelihood_area: float
    ml_estimate: float


def compute_binomial_slices(successes: int, trials: int, probability: float, grid: FloatArray) -> BinomialSlices:
    """Return the pmf at `probability`, and the likelihood of `successes` over `grid`, which spans 0 to 1."""
    pmf = compute_binomial_pmf(np.arange(trials + 1), trials, probability)
    likelihood = compute_binomial_pmf(successes, trials, grid)
    return BinomialSlices(pmf, likelihood, pmf.sum(), float(np.trapezoid(likelihood, x=grid)), successes / trials)


@dataclass(frozen=True)
class ExGaussianFamily:
    """Ex-Gaussian distributions with known `sigma` and `tau`, which differ in the location μ."""

    sigma: float
    tau: float

    @np.errstate(divide="ignore")  # the far tail underflows to 0
    def compute_density(self, response: Any, mu: Any) -> FloatArray:
        """Return the density of `response` at location `mu`. The arguments broadcast to at least one dimension."""
        model = MODELS["ex-gaussian"]
        return np.exp(model.predict(y=np.atleast_1d(response), mu=mu, sigma=self.sigma, tau=self.tau))

    def compute_max_density(self) -> float:
        """Return the density at the mode, which does not depend on μ."""
        return float(self.compute_density(np.linspace(*_EX_GAUSSIAN_GRID), 0.0).max())

    def integrate_density(self, mu: float) -> float:
        """Return the integral of the density at location `mu`, by the trapezoidal rule."""
        responses = np.linspace(*_EX_GAUSSIAN_GRID)
        return float(np.trapezoid(self.compute_density(responses, mu), x=responses))

    def estimate_mu(self, response: float) -> float:
        """Return the maximum-likelihood estimate of μ from one `response`, to two decimal places."""
        locations = np.linspace(*_EX_GAUSSIAN_GRID)
        return float(np.round(locations[np.argmax(self.compute_density(response, locations))], 2))


@dataclass(frozen=True)
class BetaDistribution:
    """The beta distribution with shapes `a` and `b`: the conjugate prior of a binomial probability."""

    a: float
    b: float

    @property
    def mode(self) -> float:
        """The mode, for `a` and `b` of at least 1 and not both 1. That of a posterior is the MAP estimate."""
        return (self.a - 1) / (self.a + self.b - 2)

    def compute_density(self, probabilities: FloatArray) -> FloatArray:
        """Return the density at `probabilities`."""
        return np.exp(xlogy(self.a - 1, probabilities) + xlog1py(self.b - 1, -probabilities) - betaln(self.a, self.b))

    def compute_posterior(self, successes: int, trials: int) -> "BetaDistribution":
        """Return the posterior of this prior after `successes` in `trials`."""
        return BetaDistribution(self.a + successes, self.b + trials - successes)
