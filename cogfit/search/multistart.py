"""Multistart search: rounds of descents from random starts, each larger, until the best optimum is found repeatedly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.linear_algebra import compute_row_norms
from ..optimizers.base import Status
from ..optimizers.driver import run_optimizer, run_optimizer_on_subset
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from .candidates import SAME_OPTIMUM_TOLERANCE, CandidatePool
from .policy import VARIABLE_PROJECTION, Round, SearchPolicy
from .schedule import Schedule, run_schedule
from .starts import complete_start, draw_perturbed_starts, draw_starts, select_diverse_starts, select_profile_minima

# A unit with more cells than this is first searched on a subsample of them.
MAX_SEARCH_CELLS = 1500
_DRAWS_PER_REQUESTED_START = 16

_MAX_RESTARTS = 3
_RESTART_ROUND = Round(draw_count=512, descent_count=24)
# An estimate whose SE exceeds this multiple of its magnitude has diverged.
_MAX_RELATIVE_SE = 10

_RESUMED_CANDIDATE_COUNT = 4
_RESUMING_OPTIMIZER = replace(VARIABLE_PROJECTION, most_steps=120)

# The stopping rule for a model with several optima. A "hit" is a descent from a random start that reaches the best
# loss, and a "stagnant" round is one that does not improve that loss.
_SUFFICIENT_HIT_FRACTION = 0.6
_SUFFICIENT_HIT_COUNT = 6
_MAX_STAGNANT_ROUNDS = 2
_MIN_HITS_WITHOUT_EXTRA_ROUND = 3

StartSelector = Callable[[FloatArray, FloatArray, int], FloatArray]


def run_multistart(
    problem: Problem,
    policy: SearchPolicy,
    start: Mapping[str, float],
    start_count: int | None,
    seed: int,
    trace: bool,
    after_lack_of_fit: bool,
) -> CandidatePool:
    """Descend from the user's start and from random starts, and return every descent's result.

    Args:
        problem: One batch entry for each unit.
        policy: The problem's search policy.
        start: The user's starting values, which may be empty.
        start_count: The total number of starts for each unit, or None for the policy's adaptive rounds.
        seed: The seed of the random starts.
        trace: Whether to record every iteration on the full data.
        after_lack_of_fit: Whether to use the policy's `rounds_after_lack_of_fit`.
    """
    multistart = policy.multistart
    pools = []
    if start:
        pools.append(descend_from_start(problem, policy, complete_start(problem, start, seed), trace))

    select_starts: StartSelector = select_diverse_starts
    if start_count is None:
        rounds = multistart.rounds_after_lack_of_fit if after_lack_of_fit else multistart.rounds
        if multistart.scans_profile:
            select_starts = select_profile_minima
    else:
        rounds = (Round(_DRAWS_PER_REQUESTED_START * start_count, start_count - len(pools)),)

    subsample = replace(problem, observations=problem.observations.subsample_cells(MAX_SEARCH_CELLS))
    is_subsampled = subsample.observations is not problem.observations
    drawn_pool = _run_rounds(subsample, policy, rounds, select_starts, seed, trace and not is_subsampled)
    if is_subsampled:
        optima = drawn_pool.select_distinct_best(subsample, multistart.subsample_optimum_count)
        if len(optima.unit_indices) == problem.batch_size and not start and not multistart.expects_multiple_optima:
            return optima.with_result(
                OptimizationResult.evaluate_at(problem, optima.result.point)
            )  # polishing completes the descent
        drawn_pool = _run_descents(
            problem, multistart.initial_schedule, optima.unit_indices, optima.result.point, trace
        )

    pool = CandidatePool.concatenate([*pools, drawn_pool])
    if multistart.expects_multiple_optima:
        return _resume_unfinished_descents(problem, pool, trace)
    return pool


def descend_from_start(problem: Problem, policy: SearchPolicy, start: FloatArray, trace: bool = False) -> CandidatePool:
    """Descend from `start` (batch, parameters) with each of the policy's single-start optimizers."""
    unit_indices = np.arange(problem.batch_size)
    pools = []
    # Negative keys let these descents win ties against descents from random starts.
    for tie_break_key, optimizer in enumerate(policy.multistart.single_start_optimizers, start=-2):
        result = run_optimizer(optimizer, problem, OptimizationResult.evaluate_at(problem, start), trace)
        pools.append(CandidatePool(result, unit_indices, np.full(problem.batch_size, float(tie_break_key))))
    return CandidatePool.concatenate(pools)


def restart_failed_descents(
    problem: Problem, policy: SearchPolicy, start: FloatArray, pool: CandidatePool, seed: int, trace: bool
) -> CandidatePool:
    """Extend `pool` with descents from perturbations of `start`, for the units whose best candidate is no optimum.

    A candidate is no optimum if it has not converged, or if a parameter is inert, confounded or diverging.
    """
    for restart_index in range(_MAX_RESTARTS):
        best = pool.select_best(problem).result
        axes = problem.compute_principal_axes(best.point)
        is_diverging = problem.compute_approximate_ses(axes, best.loss) > _MAX_RELATIVE_SE * np.abs(best.point)
        has_failed = np.any(axes.unidentified_mask | is_diverging, axis=1) | ~best.converged_mask
        failed_units = np.flatnonzero(has_failed & np.isfinite(best.loss))
        if not failed_units.size:
            break
        points, losses = draw_perturbed_starts(
            problem.select_batch(failed_units), start[failed_units], _RESTART_ROUND.draw_count, [seed, restart_index]
        )
        points = select_diverse_starts(points, losses, _RESTART_ROUND.descent_count)
        unit_indices = np.repeat(failed_units, points.shape[1])
        restarts = _run_descents(
            problem, policy.multistart.pruning_schedule, unit_indices, np.concatenate(points), trace
        )
        pool = _resume_unfinished_descents(problem, CandidatePool.concatenate([pool, restarts]), trace)
    return pool


def _run_rounds(
    problem: Problem,
    policy: SearchPolicy,
    rounds: Sequence[Round],
    select_starts: StartSelector,
    seed: int,
    trace: bool,
) -> CandidatePool:
    """Run `rounds` in order, each on the units that have not yet met the stopping rule."""
    multistart = policy.multistart
    active_units = np.arange(problem.batch_size)
    pool: CandidatePool | None = None
    min_losses = np.full(problem.batch_size, np.inf)
    # Both counts restart when a unit's best loss improves.
    stagnant_rounds = np.zeros(problem.batch_size, int)
    total_hits = np.zeros(problem.batch_size, int)
    for round_index, (draw_count, descent_count) in enumerate(rounds):
        active_problem = problem.select_batch(active_units)
        round_seed = [seed, round_index]
        points = select_starts(*draw_starts(active_problem, draw_count, round_seed), descent_count)
        if pool is not None and multistart.expects_multiple_optima:
            best_points = pool.select_best(problem).result.point[active_units]
            hops = _draw_basin_hops(active_problem, best_points, draw_count, descent_count // 2, round_seed)
            points = np.concatenate([points, hops], axis=1)
        schedule = multistart.pruning_schedule if round_index else multistart.initial_schedule
        unit_indices = np.repeat(active_units, points.shape[1])
        round_pool = _run_descents(problem, schedule, unit_indices, np.concatenate(points), trace)
        pool = round_pool if pool is None else CandidatePool.concatenate([pool, round_pool])

        previous_min_losses, min_losses = min_losses, pool.compute_min_losses(problem.batch_size)
        has_improved = (
            min_losses + problem.compute_loss_tolerance(min_losses, SAME_OPTIMUM_TOLERANCE) < previous_min_losses
        )[active_units]
        hit_mask = pool.is_near_best(problem)[-len(unit_indices) :].reshape(len(active_units), -1)
        round_hits = hit_mask[:, :descent_count].sum(axis=1)  # basin hops are not independent evidence
        stagnant_rounds[active_units] = np.where(has_improved, 0, stagnant_rounds[active_units] + 1)
        total_hits[active_units] = np.where(has_improved, 0, total_hits[active_units]) + round_hits

        best = pool.select_best(problem).result.take(active_units)
        if multistart.expects_multiple_optima:
            hits, stagnant = total_hits[active_units], stagnant_rounds[active_units]
            is_strict_optimum = best.converged_mask & ~active_problem.compute_principal_axes(
                best.point
            ).unidentified_mask.any(axis=1)
            is_frequent = round_hits >= _SUFFICIENT_HIT_FRACTION * descent_count
            is_frequent |= (hits >= _SUFFICIENT_HIT_COUNT) & (stagnant >= 1)
            has_stagnated = stagnant >= _MAX_STAGNANT_ROUNDS + (hits < _MIN_HITS_WITHOUT_EXTRA_ROUND)
            is_finished = (is_strict_optimum & is_frequent) | has_stagnated
        else:
            is_finished = (round_hits == descent_count) & ~_has_inert_parameter_at_bound(active_problem, best.point)
        active_units = active_units[~is_finished]
        if not active_units.size:
            break
    assert pool is not None
    return pool


def _has_inert_parameter_at_bound(problem: Problem, point: FloatArray) -> BoolArray:
    """Return a mask of the entries in which one parameter is on a bound and another has no effect.

    Descents accumulate at such a bound, for example β = 0, so their agreement is no evidence of a global optimum.
    """
    on_bound_mask = (point == problem.lower) | (point == problem.upper)
    result_mask = on_bound_mask.any(axis=1)
    batch_indices = np.flatnonzero(result_mask)
    if batch_indices.size:
        inert_mask = (
            compute_row_norms(problem.select_batch(batch_indices).linearize_loss(point[batch_indices]).jacobian) == 0
        )
        is_other_on_bound = on_bound_mask.sum(axis=1, keepdims=True) > on_bound_mask
        result_mask[batch_indices] = np.any(inert_mask & is_other_on_bound[batch_indices], axis=1)
    return result_mask


def _draw_basin_hops(
    problem: Problem, best_points: FloatArray, draw_count: int, descent_count: int, seed: list[int]
) -> FloatArray:
    """Return starts (batch, points, parameters) that redraw one or two adjacent nonlinear parameters of `best_points`.

    Such a start relocates one component of a model that has several, such as one peak or one sinusoid.
    """
    nonlinear = [index for index in range(len(problem.names)) if index not in problem.linear_indices]
    if len(nonlinear) < 2:
        return best_points[:, None][:, :0]
    groups = [nonlinear[first : first + size] for size in (1, 2) for first in range(len(nonlinear) - size + 1)]
    draws_per_group = max(32, draw_count // len(groups))
    descents_per_group = max(2, descent_count // len(groups))
    starts = []
    for group_index, group in enumerate(groups):
        retained = {problem.names[index]: best_points[:, index] for index in nonlinear if index not in group}
        points, losses = draw_starts(problem, draws_per_group, [*seed, group_index], retained)
        starts.append(select_diverse_starts(points, losses, descents_per_group))
    return np.concatenate(starts, axis=1)


def _run_descents(
    problem: Problem, schedule: Schedule, unit_indices: IndexArray, points: FloatArray, trace: bool
) -> CandidatePool:
    """Run `schedule` from each row of `points`, on the unit that `unit_indices` gives for that row."""
    batch = problem.select_batch(unit_indices)
    result = run_schedule(schedule, batch, OptimizationResult.evaluate_at(batch, points), trace, unit_indices)
    # The shortest descent wins a tie: a long one may have reached an alias of the optimum, such as a higher frequency.
    log_distance = np.abs(np.log(np.abs(result.point / points)))
    return CandidatePool(result, unit_indices, np.nan_to_num(log_distance, posinf=0).sum(axis=1))


def _resume_unfinished_descents(problem: Problem, pool: CandidatePool, trace: bool) -> CandidatePool:
    """Continue the best candidates that reached their iteration limit, since they may still become the best."""
    candidates = pool.select_distinct_best(problem, _RESUMED_CANDIDATE_COUNT)
    unfinished_mask = candidates.result.status == Status.ITERATION_LIMIT
    result = run_optimizer_on_subset(
        _RESUMING_OPTIMIZER, problem.select_batch(candidates.unit_indices), candidates.result, unfinished_mask, trace
    )
    return CandidatePool.concatenate([pool, candidates.with_result(result).take(unfinished_mask)])
