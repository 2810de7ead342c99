"""One optimizer, run from given starts, with the integer parameters and the coordinates that the user requested."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..numerics.arrays import FloatArray
from ..numerics.keyed_random import derive_random_key
from ..optimizers.base import InitialMemory, Optimizer
from ..optimizers.driver import run_optimizer
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from ..problem.reparameterization import Reparameterization
from .descent import polish_optimum
from .integer_search import (
    MAX_INTEGER_COMBINATIONS,
    count_integer_combinations,
    enumerate_integers,
    hill_climb_integers,
)
from .multistart import descend_from_start
from .policy import choose_search_policy
from .starts import draw_starts

# An unbounded parameter's search region spans these quantiles of its random starts, plus a relative margin.
_REGION_DRAW_COUNT = 64
_REGION_QUANTILES = (0.1, 0.9)
_REGION_MARGIN = 0.15


@dataclass(frozen=True)
class SearchMethod:
    """An optimizer with the options that determine how it is run."""

    optimizer: Optimizer[Any] | None
    """None selects the local descent of `auto`."""
    seed: int = 0
    is_reparameterized: bool = False
    """Whether to search in log and logit coordinates, in which the bounds are at infinity."""

    def get_unsupported_reason(self, problem: Problem) -> str:
        """Return why this method cannot solve `problem`, or an empty string if it can."""
        if self.optimizer is None:
            return ""
        count = count_integer_combinations(problem)
        if count > MAX_INTEGER_COMBINATIONS and not self.optimizer.supports_integers:
            return (
                f"The integer parameters have {count:,.0f} combinations, and at most {MAX_INTEGER_COMBINATIONS} can "
                "be enumerated. Use the genetic algorithm."
            )
        return self.optimizer.get_unsupported_reason(problem)

    def run_from_starts(self, problem: Problem, start: FloatArray, trace: bool = False) -> OptimizationResult:
        """Run one search for each batch entry from `start` (batch, parameters). `trace` records every iteration."""
        if self.is_reparameterized:
            transform = Reparameterization.from_problem(problem)
            method = replace(self, is_reparameterized=False)
            result = method.run_from_starts(
                transform.transform_problem(problem), transform.transform_points(start), trace
            )
            return result.transform_coordinates(transform.invert_points)
        if not problem.integers or (self.optimizer and self.optimizer.supports_integers):
            return self._run_optimizer(problem, np.where(problem.integer_mask, np.round(start), start), trace)
        search = partial(self._run_optimizer, trace=trace)
        if count_integer_combinations(problem) <= MAX_INTEGER_COMBINATIONS:
            return enumerate_integers(search, problem, start)
        return hill_climb_integers(search, problem, start)

    def _run_optimizer(self, problem: Problem, start: FloatArray, trace: bool) -> OptimizationResult:
        """Run the optimizer in the problem's coordinates, with no outer search over integers."""
        if self.optimizer is None:
            pool = descend_from_start(problem, choose_search_policy(problem), start, trace)
            return polish_optimum(problem, pool.select_best(problem).result, trace)
        memory = InitialMemory()
        if self.optimizer.is_global:
            memory["region"] = _compute_search_region(problem, start, self.seed)
            memory["random_key"] = derive_random_key(self.seed, *start.T)
        return run_optimizer(self.optimizer, problem, OptimizationResult.evaluate_at(problem, start), trace, memory)


def _compute_search_region(problem: Problem, start: FloatArray, seed: int) -> FloatArray:
    """Return a box (batch, 2, parameters): the bounds if both are finite, or else around `start` and random starts."""
    points, _ = draw_starts(problem, _REGION_DRAW_COUNT, [seed])
    lower, upper = np.quantile(np.where(np.isfinite(points), points, start[:, None]), _REGION_QUANTILES, axis=1)
    lower, upper = np.minimum(lower, start), np.maximum(upper, start)
    padding = _REGION_MARGIN * np.where(upper > lower, upper - lower, np.abs(start) + (start == 0))
    is_bounded = np.isfinite(problem.upper - problem.lower)
    lower = np.where(is_bounded, -np.inf, lower - padding)
    upper = np.where(is_bounded, np.inf, upper + padding)
    return problem.clip_to_bounds(np.stack([lower, upper], axis=1))
