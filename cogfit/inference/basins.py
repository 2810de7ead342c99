"""Basins of attraction: the optimum that a search method reaches from each start on a grid."""

from dataclasses import dataclass

import numpy as np

from ..execution import map_chunks
from ..numerics.arrays import FloatArray, IndexArray
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from ..search.integer_search import count_integer_combinations
from ..search.method import SearchMethod
from ..search.reference import compute_loss_margin
from .landscape import ParameterPlane

MAX_BASIN_COUNT = 6
# Labels of starts that reach an optimum beyond the first MAX_BASIN_COUNT, do not converge, or have no finite loss.
OTHER_OPTIMUM = MAX_BASIN_COUNT
NO_OPTIMUM = MAX_BASIN_COUNT + 1
UNDEFINED_BASIN = MAX_BASIN_COUNT + 2
# The cell count times the start count of one map.
_MAX_MAP_COST = 20_000
# A global optimizer runs a full search from each start, and SciPy's methods take the starts one at a time.
_GLOBAL_COST_FACTOR = 4
_UNBATCHED_COST_FACTOR = 8


@dataclass(frozen=True)
class Basins:
    """The result of a search from each start on a grid.

    Attributes:
        ticks: The grid's coordinates along each axis.
        labels: An index into `optima`, or one of this module's labels, indexed [y, x] or [x]. 0 is the best optimum.
        losses: The final loss of each search, indexed like `labels`.
        optima: The distinct optima, (optima, parameters).
        optimum_losses: Their losses, (optima,).
    """

    ticks: tuple[FloatArray, ...]
    labels: IndexArray
    losses: FloatArray
    optima: FloatArray
    optimum_losses: FloatArray


@np.errstate(all="ignore")
def compute_basins(plane: ParameterPlane, method: SearchMethod, window: FloatArray, start: FloatArray) -> Basins:
    """Run `method` from a grid of starts, and group the searches by their final loss.

    Args:
        plane: The fit, and the one or two parameters that the grid spans.
        method: The search method.
        window: The grid's lower and upper limits, (axes, 2).
        start: The starting values of the other parameters, (parameters,).
    """
    fit, problem, dimension_count = plane.fit, plane.fit.problem, len(plane.axes)
    tick_count = _choose_tick_count(problem, method, dimension_count)
    ticks = tuple(lower + (upper - lower) * (np.arange(tick_count) + 0.5) / tick_count for lower, upper in window)
    starts = np.tile(start, (tick_count**dimension_count, 1))
    starts[:, list(plane.axes)] = np.column_stack([values.ravel() for values in np.meshgrid(*ticks)])
    is_batched = method.optimizer is None or method.optimizer.is_batched
    chunks = np.array_split(starts, 2 if is_batched else tick_count)

    def search_chunk(chunk: FloatArray) -> OptimizationResult:
        """Run the method from each start in `chunk`."""
        return method.run_from_starts(problem.select_batch(np.zeros(len(chunk), np.intp)), chunk)

    result = OptimizationResult.concatenate(*map_chunks("Searching from every start", search_chunk, chunks))

    loss_tolerance = max(
        compute_loss_margin(problem, fit.solution.result)[0], problem.compute_loss_tolerance(fit.loss, 0.05)[0]
    )
    labels = np.where(result.loss <= fit.loss[0] + loss_tolerance, 0, NO_OPTIMUM)
    labels[~np.isfinite(problem.remove_constraints().compute_loss(starts[None])[0]) & ~np.isfinite(result.loss)] = (
        UNDEFINED_BASIN
    )
    optima, optimum_losses = [fit.point[0]], [fit.loss[0]]
    # A stochastic objective has spurious local optima everywhere, so none is labelled.
    unassigned = (
        result.converged_mask & (labels == NO_OPTIMUM) & np.isfinite(result.loss) & (not problem.model.is_stochastic)
    )
    while unassigned.any() and len(optima) < MAX_BASIN_COUNT:
        best_index = np.argmin(np.where(unassigned, result.loss, np.inf))
        member_mask = unassigned & (result.loss <= result.loss[best_index] + loss_tolerance)
        labels[member_mask] = len(optima)
        unassigned = unassigned & ~member_mask
        optima.append(result.point[best_index])
        optimum_losses.append(result.loss[best_index])
    labels[unassigned] = OTHER_OPTIMUM
    shape = (tick_count,) * dimension_count
    return Basins(ticks, labels.reshape(shape), result.loss.reshape(shape), np.array(optima), np.array(optimum_losses))


def _choose_tick_count(problem: Problem, method: SearchMethod, dimension_count: int) -> int:
    """Return the number of starts along each axis that `_MAX_MAP_COST` allows."""
    cost_per_start = max(problem.observations.padded_cell_count, 20) * min(count_integer_combinations(problem), 30)
    if method.optimizer is not None:
        if method.optimizer.is_global:
            cost_per_start *= _GLOBAL_COST_FACTOR
        if not method.optimizer.is_batched:
            cost_per_start *= _UNBATCHED_COST_FACTOR
    max_tick_count = 30 if dimension_count == 2 else 120
    return int(np.clip((_MAX_MAP_COST / cost_per_start) ** (1 / dimension_count), 5, max_tick_count))
