"""Schedules: sequences of optimizers, each of which continues from the previous one's result."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..optimizers.base import Optimizer
from ..optimizers.driver import run_optimizer, run_optimizer_on_subset
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from .candidates import compute_rank_within_unit


class Selection(Enum):
    """The batch entries on which a stage runs."""

    ALL = auto()
    UNCONVERGED = auto()
    BEST_THIRD = auto()
    """The unconverged entries among the third of each unit's starts that have the lowest losses."""


@dataclass(frozen=True)
class Stage:
    """One optimizer in a schedule, and the batch entries on which it runs."""

    optimizer: Optimizer[Any]
    selection: Selection = Selection.UNCONVERGED


Schedule = tuple[Stage, ...]


def run_schedule(
    schedule: Schedule,
    problem: Problem,
    start: OptimizationResult,
    trace: bool = False,
    unit_indices: IndexArray | None = None,
) -> OptimizationResult:
    """Run each stage of `schedule` in turn, from `start`.

    Args:
        schedule: The stages.
        problem: One batch entry for each entry of `start`.
        start: The initial points, with their losses and statuses.
        trace: Whether to record every iteration.
        unit_indices: The unit of each batch entry. Required by a `Selection.BEST_THIRD` stage.
    """
    result = start
    for stage in schedule:
        if stage.selection is Selection.ALL:
            result = run_optimizer(stage.optimizer, problem, result, trace)
            continue
        selected_mask = ~result.converged_mask
        if stage.selection is Selection.BEST_THIRD:
            assert unit_indices is not None
            selected_mask &= _select_best_third(result.loss, unit_indices)
        result = run_optimizer_on_subset(stage.optimizer, problem, result, selected_mask, trace)
    return result


def _select_best_third(loss: FloatArray, unit_indices: IndexArray) -> BoolArray:
    """Return a mask of the third of each unit's entries that have the lowest `loss`."""
    order = np.lexsort((loss, unit_indices))
    sorted_units = unit_indices[order]
    selected_mask = np.zeros(len(unit_indices), bool)
    selected_mask[order] = compute_rank_within_unit(sorted_units) < np.bincount(unit_indices)[sorted_units] / 3
    return selected_mask
