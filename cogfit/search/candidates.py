"""Collections of local search results, grouped by the unit (the separate fit) to which each belongs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem

# Two losses are one optimum if they differ by less than this fraction of the increase in loss at one SE.
SAME_OPTIMUM_TOLERANCE = 1e-3


@dataclass(frozen=True)
class CandidatePool:
    """The results of local searches. Every array has one entry for each candidate.

    The `problem` that the methods take has one batch entry for each unit.
    """

    result: OptimizationResult
    unit_indices: IndexArray
    """The index of each candidate's unit."""
    tie_break_key: FloatArray
    """Among candidates with equal losses, the lowest key wins. A negative key marks a descent from a chosen start."""

    @classmethod
    def build_empty(cls, template: OptimizationResult) -> "CandidatePool":
        """Return a pool with no candidates, whose points have as many parameters as those of `template`."""
        no_indices = np.arange(0)
        return cls(template.take(no_indices), no_indices, np.empty(0))

    @classmethod
    def concatenate(cls, pools: Sequence["CandidatePool"]) -> "CandidatePool":
        """Return the candidates of all `pools`, in order."""
        if len(pools) == 1:
            return pools[0]
        return cls(
            OptimizationResult.concatenate(*(pool.result for pool in pools)),
            np.concatenate([pool.unit_indices for pool in pools]),
            np.concatenate([pool.tie_break_key for pool in pools]),
        )

    @property
    def is_empty(self) -> bool:
        """Whether the pool has no candidates."""
        return not self.unit_indices.size

    def take(self, indices: IndexArray | BoolArray) -> "CandidatePool":
        """Return the candidates that an index array or a Boolean mask selects."""
        return CandidatePool(self.result.take(indices), self.unit_indices[indices], self.tie_break_key[indices])

    def with_result(self, result: OptimizationResult) -> "CandidatePool":
        """Return the same candidates with `result` in place of their current results."""
        return CandidatePool(result, self.unit_indices, self.tie_break_key)

    def remap_units(self, unit_indices: IndexArray) -> "CandidatePool":
        """Return the pool with each unit index `i` replaced by `unit_indices[i]`."""
        return CandidatePool(self.result, unit_indices[self.unit_indices], self.tie_break_key)

    def compute_min_losses(self, unit_count: int) -> FloatArray:
        """Return each unit's lowest loss, or infinity for a unit with no candidates."""
        min_losses = np.full(unit_count, np.inf)
        np.minimum.at(min_losses, self.unit_indices, self.result.loss)
        return min_losses

    def is_near_best(self, problem: Problem) -> BoolArray:
        """Return a mask of the candidates whose loss equals their unit's lowest, within tolerance."""
        min_losses = self.compute_min_losses(problem.batch_size)
        return (
            self.result.loss
            <= (min_losses + problem.compute_loss_tolerance(min_losses, SAME_OPTIMUM_TOLERANCE))[self.unit_indices]
        )

    def select_best(self, problem: Problem) -> "CandidatePool":
        """Return one candidate for each unit: by loss, then by convergence, then by `tie_break_key`."""
        order = np.lexsort(
            (self.tie_break_key, ~self.result.converged_mask, ~self.is_near_best(problem), self.unit_indices)
        )
        first_of_each_unit = np.unique(self.unit_indices[order], return_index=True)[1]
        return self.take(order[first_of_each_unit])

    def select_distinct_best(self, problem: Problem, count: int) -> "CandidatePool":
        """Return, for each unit, one candidate from each of its `count` lowest distinct losses."""
        pool = self.take(np.lexsort((self.result.loss, self.unit_indices)))
        loss_gaps = np.diff(pool.result.loss, prepend=-np.inf)
        is_new_loss = loss_gaps > problem.select_batch(pool.unit_indices).compute_loss_tolerance(
            pool.result.loss, SAME_OPTIMUM_TOLERANCE
        )
        is_new_unit = np.diff(pool.unit_indices, prepend=-1) > 0
        pool = pool.take(is_new_loss | is_new_unit)
        return pool.take(compute_rank_within_unit(pool.unit_indices) < count)


@dataclass(frozen=True)
class MultistartResult:
    """The result of a global search."""

    best: OptimizationResult
    """The best optimum of each unit."""
    local_optima: CandidatePool
    """The other local optima."""


def compute_rank_within_unit(sorted_units: IndexArray) -> IndexArray:
    """Return each element's zero-based position within its run of equal values in `sorted_units`."""
    return np.arange(len(sorted_units)) - np.searchsorted(sorted_units, sorted_units)
