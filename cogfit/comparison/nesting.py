"""Numerical detection of nested models, by fitting the general model to the restricted model's predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.observations import ObservationBatch
from ..inference.fit import Fit
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.derivatives import sum_last_axis
from ..numerics.linear_algebra import compute_principal_axes
from ..observation_models.objectives import Objective, WeightFunction
from ..optimizers.driver import run_optimizer
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem
from ..search.policy import COARSE_OPTIMIZER
from ..search.starts import draw_starts, estimate_parameter_magnitudes, select_diverse_starts

_TEST_POINT_COUNT = 3
_START_COUNT = 12
_DRAW_COUNT = 96
_MAX_ROWS = 300
# Limits on the mean squared error, relative to the variance of the target predictions.
_EXACT_MATCH_TOLERANCE = 1e-15
_NO_EFFECT_TOLERANCE = 1e-11
# Smaller singular values of the scaled Jacobian count as zero in the regularity check.
_REGULARITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Nesting:
    """How a restricted model is embedded in a general one."""

    degrees_of_freedom: int
    """The difference in the number of identified parameters."""
    restrictions: dict[str, float]
    """Parameters of the general model that take one value, whatever the restricted model's parameters are."""
    on_bound: tuple[str, ...]
    """Parameters and constraints that the restriction puts on the boundary of the general model's parameter space."""
    is_regular: bool
    """False if the restriction leaves another parameter unidentified, so that Wilks' theorem does not apply."""


@dataclass(frozen=True)
class _MatchingObjective(Objective):
    """The weighted mean squared error from another model's predictions. Both arrays have shape (1, 1, cells)."""

    target: FloatArray
    sqrt_weight: FloatArray
    symbol: str = "MSE"

    def compute_loss(self, prediction: Any, cells: ObservationBatch) -> Any:
        """Return the weighted squared error of `prediction`, summed over cells."""
        return sum_last_axis(np.square((prediction - self.target) * self.sqrt_weight))

    def compute_least_squares_form(
        self, prediction: FloatArray, cells: ObservationBatch
    ) -> tuple[FloatArray, WeightFunction]:
        """Return the weighted residuals, and the function that weights a Jacobian in the same way."""
        return (prediction - self.target) * self.sqrt_weight, lambda values: values * self.sqrt_weight

    def compute_loss_scale(self, loss: FloatArray, cells: ObservationBatch) -> FloatArray:
        """Return `loss` itself, so that convergence tolerances are relative."""
        return loss

    def compute_rounding_error(self, loss: FloatArray, cells: ObservationBatch) -> FloatArray:
        """Return a rounding error far below `_EXACT_MATCH_TOLERANCE`."""
        return np.full_like(loss, 1e-24)


@np.errstate(all="ignore")
def detect_nesting(restricted_fit: Fit, general_fit: Fit, seed: int) -> Nesting | None:
    """Test whether the general model reproduces the restricted model's predictions at several generic points.

    The test uses the unit with the most cells, and `seed` for its random points.

    Returns:
        The nesting, or None if a point is not reproduced or the general model has no more identified parameters.
        Also None for different observation models, stochastic models, or a general model with integer parameters.
    """
    restricted, general = restricted_fit.problem, general_fit.problem
    if not restricted_fit.prepared.observation_model.is_same_family(general_fit.prepared.observation_model):
        return None
    if (
        general.integers
        or restricted.model.is_stochastic
        or general.model.is_stochastic
        or len(restricted.names) >= len(general.names)
    ):
        return None
    unit = int(
        np.argmax(
            np.where(np.isfinite(restricted_fit.loss + general_fit.loss), general.observations.valid_cell_counts, 0)
        )
    )
    rows = _select_distinct_rows(restricted_fit, general_fit, unit, seed)
    restricted, restricted_cells = _restrict_to_rows(restricted_fit, unit, rows)
    general, general_cells = _restrict_to_rows(general_fit, unit, rows)
    restricted_points, general_points = _draw_generic_points(restricted, seed), _draw_generic_points(general, seed)
    if not len(restricted_points) or not len(general_points):
        return None
    random_starts = select_diverse_starts(*draw_starts(general, _DRAW_COUNT, [seed]), _START_COUNT)[0]
    starts = np.vstack([general_fit.point[unit], random_starts])
    embedded_points = []
    for restricted_point in restricted_points:
        target = restricted.compute_fitted_values(restricted_point[None, None])[0, 0, restricted_cells]
        matching_problem = _build_matching_problem(general, general_cells, target)
        if matching_problem is None:
            return None
        named_starts = _build_starts_by_name(restricted, restricted_point, general, starts[:3])
        point = _find_exact_match(matching_problem, np.vstack([named_starts, starts]))
        if point is None:
            return None
        embedded_points.append(point)
        starts = np.vstack([point, starts])
    assert matching_problem is not None
    df = _compute_jacobian_rank(general, general_points) - _compute_jacobian_rank(restricted, restricted_points)
    if df <= 0:
        return None
    return _characterize_nesting(matching_problem, np.array(embedded_points), general_points, df)


def _select_distinct_rows(restricted_fit: Fit, general_fit: Fit, unit: int, seed: int) -> IndexArray:
    """Return one row of `unit` for each distinct pair of the two models' cells, sampled down to `_MAX_ROWS`."""
    restricted_dataset, general_dataset = restricted_fit.prepared.dataset, general_fit.prepared.dataset
    rows = np.flatnonzero(general_dataset.selection.unit_indices == unit)
    pair_codes = restricted_dataset.cell_indices[rows] * 2**31 + general_dataset.cell_indices[rows]
    rows = rows[np.unique(pair_codes, return_index=True)[1]]
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(seed).choice(rows, _MAX_ROWS, replace=False)
    return rows


def _restrict_to_rows(fit: Fit, unit: int, rows: IndexArray) -> tuple[Problem, IndexArray]:
    """Return the problem of `unit`, reduced to `rows` if it is large and its model allows, and the rows' cells."""
    problem, cell_indices = fit.problem.select_batch(slice(unit, unit + 1)), fit.prepared.dataset.cell_indices[rows]
    if (
        problem.model.depends_on != "row"
        or problem.observations.valid_cell_counts[0] <= _MAX_ROWS
        or problem.observation_model.has_categories
    ):
        return problem, cell_indices
    retained_cells, cell_indices = np.unique(cell_indices, return_inverse=True)
    observations = replace(problem.observations.map_arrays(lambda values: values[..., retained_cells]), cholesky=None)
    return replace(problem, observations=observations), cell_indices


def _draw_generic_points(problem: Problem, seed: int) -> FloatArray:
    """Return up to `_TEST_POINT_COUNT` plausible interior points, jittered so that they share no coordinate."""
    if not problem.names:
        return np.empty((1, 0))
    rng = np.random.default_rng(seed)
    points = select_diverse_starts(*draw_starts(problem, _DRAW_COUNT, [seed, 1]), 2 * _START_COUNT)
    jitter = (
        0.05 * rng.standard_normal(points.shape) * (np.abs(points) + 0.1 * estimate_parameter_magnitudes(problem, seed))
    )
    points = np.where(problem.integer_mask, np.round(points), points + jitter)
    interior_mask = np.all(problem.integer_mask | ((problem.lower < points) & (points < problem.upper)), axis=-1)
    return points[interior_mask & np.isfinite(problem.compute_loss(points))][:_TEST_POINT_COUNT]


def _build_matching_problem(problem: Problem, cell_indices: IndexArray, target: FloatArray) -> Problem | None:
    """Return the problem of predicting `target` at `cell_indices`, or None if one cell has conflicting targets."""
    cell_target, weight = np.zeros((2, 1, 1, problem.observations.padded_cell_count))
    cell_target[..., cell_indices] = target
    weight[..., cell_indices] = 1.0
    scale = float(np.std(target) + 1e-6 * np.abs(target).max()) or 1.0
    conflict = np.mean(np.square((cell_target[0, 0, cell_indices] - target) / scale))
    if not conflict < _EXACT_MATCH_TOLERANCE:  # also rejects NaN
        return None
    return replace(problem, objective=_MatchingObjective(cell_target, weight / (scale * np.sqrt(weight.sum()))))


def _build_starts_by_name(
    restricted: Problem, restricted_point: FloatArray, general: Problem, defaults: FloatArray
) -> FloatArray:
    """Return starts that copy `restricted_point` where names agree. Other values are from `defaults`, 0 or 1."""
    values_by_name = {**restricted.fixed, **dict(zip(restricted.names, restricted_point, strict=True))}
    parameter_names = {coefficient.name: coefficient.parameter for coefficient in general.mapping.coefficients}
    copied = np.array(
        [values_by_name.get(name, values_by_name.get(parameter_names[name], np.nan)) for name in general.names]
    )
    return np.where(np.isnan(copied), np.vstack([defaults, np.zeros(len(copied)), np.ones(len(copied))]), copied)


def _find_exact_match(matching_problem: Problem, starts: FloatArray) -> FloatArray | None:
    """Minimize from `starts`, shape (starts, parameters), and return the first point with zero error, if any."""
    starts = matching_problem.clip_to_bounds(starts[None])[0]
    batch = matching_problem.select_batch(np.zeros(len(starts), np.intp))
    result = OptimizationResult.evaluate_at(batch, starts)
    if result.loss.min() >= _EXACT_MATCH_TOLERANCE:
        result = run_optimizer(
            replace(COARSE_OPTIMIZER, most_steps=40, tolerance=1e-3, solves_linear=True), batch, result
        )
    matches = np.flatnonzero(result.loss < _EXACT_MATCH_TOLERANCE)
    return result.point[matches[0]] if matches.size else None


def _compute_jacobian_rank(
    problem: Problem, points: FloatArray, fixed_mask: BoolArray | None = None, tolerance: float = 0.0
) -> int:
    """Return the maximum over `points` of the rank of the predictions' Jacobian, without the `fixed_mask` columns."""
    if not problem.names:
        return 0
    jacobian = (
        problem.select_batch(np.zeros(len(points), np.intp)).compute_fitted_and_jacobian(points)[1]
        * problem.observations.valid_mask
    )
    fixed_mask = np.broadcast_to(False if fixed_mask is None else fixed_mask, points.shape)
    axes = compute_principal_axes(jacobian, np.zeros((len(points), jacobian.shape[-1])), fixed_mask)
    return int(np.max(np.sum(axes.singular_values > tolerance, axis=1) - np.sum(fixed_mask | axes.inert_mask, axis=1)))


def _characterize_nesting(
    matching_problem: Problem, embedded_points: FloatArray, general_points: FloatArray, df: int
) -> Nesting:
    """Determine the restrictions, the active bounds and the regularity of a nesting.

    Args:
        matching_problem: The problem that the last of `embedded_points` solves.
        embedded_points: Points of the general model that reproduce the restricted one, shape (points, parameters).
        general_points: Generic points of the general model, shape (points, parameters).
        df: The difference in the number of identified parameters.
    """
    point, names = embedded_points[-1], np.array(matching_problem.names)
    lower, upper = matching_problem.lower[0], matching_problem.upper[0]

    def is_match_preserved(values: FloatArray) -> BoolArray:
        """Return, for each parameter, whether the match survives moving it alone to its element of `values`."""
        moved_points = np.where(np.eye(len(point), dtype=bool), values, point)
        return matching_problem.remove_constraints().compute_loss(moved_points[None])[0] < _NO_EFFECT_TOLERANCE

    step = 0.3 * np.minimum(np.abs(point) + np.abs(general_points).max(axis=0), upper - lower)
    inert_mask = is_match_preserved(np.where(point + step <= upper, point + step, point - step))
    nearest_bound = np.where(point - lower < upper - point, lower, upper)
    bound_mask = is_match_preserved(nearest_bound) & ~inert_mask
    active_mask = np.all(matching_problem.compute_violations(embedded_points[None], -1e-6)[0] >= 0, axis=0)
    active_constraints = [matching_problem.constraints[index].text for index in np.flatnonzero(active_mask)]

    interior_rank = _compute_jacobian_rank(
        matching_problem, point[None], inert_mask | bound_mask, _REGULARITY_TOLERANCE
    )
    generic_rank = _compute_jacobian_rank(matching_problem, general_points, tolerance=_REGULARITY_TOLERANCE)

    values = np.select([bound_mask, is_match_preserved(np.zeros_like(point))], [nearest_bound, 0.0], point)
    # One embedded point shows that a value is constant only if every parameter is restricted.
    has_constancy_evidence = len(embedded_points) > 1 or len(names) == df
    constant_mask = (np.ptp(embedded_points, axis=0) < 1e-5 * np.abs(point)) & has_constancy_evidence
    restricted_mask = (bound_mask | (values == 0) | constant_mask) & ~inert_mask
    restrictions = zip(names[restricted_mask].tolist(), values[restricted_mask], strict=True)
    return Nesting(
        degrees_of_freedom=df,
        restrictions={name: float(f"{value:.6g}") for name, value in restrictions},
        on_bound=(*names[bound_mask].tolist(), *active_constraints),
        is_regular=bool(interior_rank + bound_mask.sum() >= generic_rank),
    )
