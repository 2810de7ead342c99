"""Measures of fit of a one-unit binomial problem at given parameter values, which need not be the estimates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..inference.likelihood_slices import compute_binomial_pmf
from ..numerics.arrays import FloatArray
from ..observation_models.binomial import BINOMIAL
from ..problem.evaluation import Problem


@dataclass(frozen=True)
class BinomialEvaluation:
    """A binomial `problem` with one batch entry, evaluated at `point`. Arrays have one value for each condition."""

    problem: Problem
    point: FloatArray
    """The free parameters' values, with shape (parameters,)."""

    @property
    def trials(self) -> FloatArray:
        """The number of trials."""
        return self.problem.observations.weight[0, 0]

    @property
    def observed(self) -> FloatArray:
        """The observed proportions."""
        return self.problem.observations.response[0, 0]

    @property
    def null_proportion(self) -> float:
        """The null model's estimate: the proportion of successes over all conditions."""
        return float(np.average(self.observed, weights=self.trials))

    @cached_property
    def predicted(self) -> FloatArray:
        """The predicted probabilities."""
        return self.problem.compute_fitted_values(self.point[None, None])[0, 0]

    @property
    def sampling_sd(self) -> FloatArray:
        """The SD of an observed proportion if the prediction is true."""
        return np.sqrt(self.predicted * (1 - self.predicted) / self.trials)

    @property
    def data_probabilities(self) -> FloatArray:
        """The binomial probability of each observed count."""
        return compute_binomial_pmf(self.observed * self.trials, self.trials, self.predicted)

    def compute_loss_terms(self, objective: str) -> FloatArray:
        """Return each condition's contribution to `objective`: "sse", "wsse" or "mle" (G²)."""
        # Transposing makes each condition a batch entry, so that the objective does not sum over them.
        separate_cells = self.problem.observations.map_arrays(lambda values: values.T)
        return BINOMIAL.objectives[objective].compute_loss(self.predicted[:, None, None], separate_cells).ravel()

    def compute_total_loss(self, objective: str) -> float:
        """Return the value of `objective`, summed over the conditions."""
        return float(self.compute_loss_terms(objective).sum())

    def compute_loss_fractions(self, objective: str) -> FloatArray:
        """Return each condition's fraction of the total of `objective`."""
        return self.compute_loss_terms(objective) / self.compute_total_loss(objective)

    def compute_r_squared(self, null_sse: float) -> float:
        """Return the fraction of the null model's SSE, `null_sse`, that the prediction explains."""
        return 1 - self.compute_total_loss("sse") / null_sse

    def compute_log_likelihood_slice(self, index: int, values: FloatArray) -> FloatArray:
        """Return ln L with parameter `index` at each of `values` and the other parameters at `point`."""
        points = np.tile(self.point, (len(values), 1))
        points[:, index] = values
        predicted = self.problem.compute_fitted_values(points[None])[0]
        return np.log(compute_binomial_pmf(self.observed * self.trials, self.trials, predicted)).sum(axis=1)
