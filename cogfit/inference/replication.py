"""Simulated replications of a binomial experiment, for the demonstrations of sampling variability and power."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ..numerics.arrays import BoolArray, FloatArray
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from ..search.descent import refit_from_start
from ..search.solver import solve_problem
from .fit import Fit, analyze_solution

_SIGNIFICANCE_LEVEL = 0.05


def _set_trial_count(problem: Problem, trial_count: float) -> Problem:
    """Return `problem` with `trial_count` trials in every cell."""
    return replace(
        problem,
        observations=replace(problem.observations, weight=np.full(problem.observations.response.shape, trial_count)),
    )


def refit_with_trial_count(fit: Fit, trial_count: float, proportions: FloatArray | None = None) -> Fit:
    """Refit `proportions` (1, 1, cells), by default the observed ones, as if each came from `trial_count` trials."""
    problem = _set_trial_count(fit.problem, trial_count)
    observations = problem.observations if proportions is None else replace(problem.observations, response=proportions)
    prepared = replace(fit.prepared, problem=replace(problem, observations=observations))
    return analyze_solution(prepared, solve_problem(prepared))


def simulate_replications(
    fit: Fit, probabilities: FloatArray, trial_count: float, replication_count: int, seed: int
) -> Problem:
    """Return a batch of `replication_count` binomial data sets with success `probabilities` (cells,)."""
    batch = _set_trial_count(fit.problem, trial_count).select_batch(np.zeros(replication_count, np.intp))
    rng = np.random.default_rng(seed)
    success_counts = rng.binomial(int(trial_count), probabilities, (replication_count, 1, len(probabilities)))
    return replace(batch, observations=replace(batch.observations, response=success_counts / trial_count))


@np.errstate(all="ignore")
def refit_replications(fit: Fit, batch: Problem, objective: str = "mle") -> OptimizationResult:
    """Fit each data set in `batch` under `objective`, starting from the estimates of `fit`."""
    problem = replace(batch, objective=batch.observation_model.objectives[objective])
    return refit_from_start(problem, np.tile(fit.point, (batch.batch_size, 1)))


def is_inside_ellipse(fit: Fit, points: FloatArray, level: float, variance_factor: float = 1.0) -> BoolArray:
    """Return which `points` (points, parameters) lie in the joint Wald region at confidence `level`.

    The covariance of `fit` is multiplied by `variance_factor` first.
    """
    standardized = np.linalg.solve(fit.uncertainty.covariance_root[0], (points - fit.point).T)
    return np.sum(standardized**2, axis=0) <= variance_factor * chdtri(points.shape[1], 1 - level)


def estimate_rejection_rate(
    fit: Fit, probabilities: FloatArray, trial_count: float, replication_count: int, seed: int
) -> float:
    """Return the fraction of replications in which the G² goodness-of-fit test rejects at the 5% level."""
    degrees_of_freedom = len(probabilities) - len(fit.problem.names)
    g_squared = refit_replications(
        fit, simulate_replications(fit, probabilities, trial_count, replication_count, seed)
    ).loss
    return float(np.mean(g_squared > chdtri(degrees_of_freedom, _SIGNIFICANCE_LEVEL)))
