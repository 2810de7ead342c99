"""Local identifiability: parameters that are at a bound, confounded with others, or without a finite optimum.

The rank of the column-scaled Jacobian and a test of the quadratic approximation screen every parameter. Only those
that fail are examined by refitting.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.linear_algebra import RANK_TOLERANCE, PrincipalAxes, compute_principal_axes, compute_row_norms
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Linearization, Problem
from ..search.descent import refit_against_thresholds, snap_to_bounds
from ..search.direct import compute_boundary_distance, has_large_sample
from ..search.starts import draw_starts, estimate_parameter_magnitudes
from .multipliers import build_constraint_rows

# A suspect parameter is refitted at its estimate multiplied and divided by this factor.
_RESCALING_FACTOR = 10.0
# Beyond this multiple of a parameter's typical magnitude, rounding error makes refits uninformative.
_MAX_RELATIVE_MAGNITUDE = 1e7
# This many SEs from every bound and from zero, a well-conditioned model needs no test of its quadratic approximation.
_MIN_BOUNDARY_DISTANCE_SES = 50
# An SE above this multiple of the estimate suggests a plateau.
_PLATEAU_RELATIVE_SE = 100
# No plateau matches the quadratic approximation this closely in every direction.
_MIN_PLATEAU_QUADRATIC_ERROR = 0.01
# The accepted range of the actual increase in loss at one SE, divided by the predicted increase.
_MIN_INCREASE_RATIO = 0.1
_MAX_INCREASE_RATIO = 10
# A count with less variance than this has a probability of 0 or 1, or a rate of 0.
_MIN_COUNT_VARIANCE = 1e-5
_STRUCTURAL_TEST_POINT_COUNT = 12


@dataclass(frozen=True)
class Identification:
    """Which parameters the data determine. Arrays have shape (units, parameters) unless stated.

    Attributes:
        linearization: The least-squares form of the loss at the estimates.
        axes: The SVD of the Jacobian, without the parameters at a bound.
        at_bound_mask: Whether the parameter is at a bound.
        constrained_mask: Whether it is limited by a constraint, a predicted probability of 0 or 1, or the model's
            domain.
        unidentified_mask: Whether it is not identified.
        divergence_limits: ±inf or 0 if the loss decreases monotonically as it approaches that limit, and otherwise NaN.
        rank: The number of parameters, or combinations of them, that the data determine, (units,).
        undetermined_mask: Whether it has no valid SE: for any reason above, or because it follows a diverging
            parameter.
        undefined_cell_indices: The index of a cell at which a small change in the parameter makes the model undefined,
            or −1.
        quadratic_error: The largest relative error of the quadratic approximation at one SE, (units,).
    """

    linearization: Linearization
    axes: PrincipalAxes
    at_bound_mask: BoolArray
    constrained_mask: BoolArray
    unidentified_mask: BoolArray
    divergence_limits: FloatArray
    rank: IndexArray
    undetermined_mask: BoolArray
    undefined_cell_indices: IndexArray
    quadratic_error: FloatArray


def analyze_identifiability(problem: Problem, result: OptimizationResult, seed: int) -> Identification:
    """Classify each parameter at the estimates in `result`. `seed` fixes the random points that some tests use."""
    point = result.point
    if problem.integers:  # they have no curvature, so they are fixed while the others are analyzed
        continuous = analyze_identifiability(
            replace(problem.fix_coefficients(problem.integer_mask, point), integers=()), result, seed
        )
        equals_bound = (point == problem.lower) | (point == problem.upper)
        return replace(continuous, at_bound_mask=continuous.at_bound_mask & (equals_bound | ~problem.integer_mask))
    parameter_count = point.shape[1]
    linearization = problem.linearize_loss(point)
    jacobian, residual = linearization.jacobian, linearization.residual
    at_bound = _find_active_bounds(problem, result, linearization)
    constraint_rows = build_constraint_rows(problem, point, jacobian)
    at_constraint = np.any(constraint_rows != 0, axis=-1)
    if at_constraint.any():
        jacobian = np.concatenate([jacobian, constraint_rows], axis=-1)
        residual = np.hstack([residual, 0 * constraint_rows[:, 0]])
    axes = compute_principal_axes(jacobian, residual, at_bound)
    if problem.model.is_stochastic:
        return _build_stochastic_identification(linearization, axes, at_bound)
    rank = np.sum(axes.singular_values > 0, axis=1) - axes.inert_mask.sum(axis=1)
    unidentified = axes.unidentified_mask
    non_quadratic, quadratic_error = _test_quadratic_approximation(problem, result, axes, seed)
    irregular = (unidentified | at_bound | non_quadratic) & np.isfinite(result.loss)[:, None]

    undefined_cells = np.full(point.shape, -1)
    units = np.flatnonzero(irregular.any(axis=1))
    # A density of zero marks the edge of the distribution's support, which is not a domain error.
    if units.size and not problem.observation_model.predicts_log_density:
        undefined_cells[units] = _find_undefined_cells(
            problem.select_batch(units), result.take(units), linearization.jacobian[units], seed
        )
    at_domain_edge = undefined_cells >= 0
    if at_domain_edge.any():  # treated as a bound while the other parameters are analyzed
        axes = compute_principal_axes(jacobian, residual, at_bound | at_domain_edge)
        unidentified = axes.unidentified_mask

    suspect_mask = irregular & ~at_bound & ~at_domain_edge.any(axis=1, keepdims=True)
    divergence_limits = np.full(point.shape, np.nan)
    units = np.flatnonzero(suspect_mask.any(axis=1))
    if units.size:
        unidentified[units], divergence_limits[units] = _classify_by_refitting(
            problem.select_batch(units), result.take(units), suspect_mask[units], unidentified[units], seed
        )
    is_diverging = ~np.isnan(divergence_limits).all(axis=1, keepdims=True)
    at_probability_limit = _find_probability_limits(problem, linearization, axes)
    constrained = (at_domain_edge | at_constraint | at_probability_limit) & ~is_diverging & ~at_bound & ~unidentified
    return Identification(
        linearization=linearization,
        axes=axes,
        at_bound_mask=at_bound,
        constrained_mask=constrained,
        unidentified_mask=unidentified,
        divergence_limits=divergence_limits,
        rank=np.where(unidentified.any(axis=1), np.minimum(rank, parameter_count - 1), parameter_count),
        undetermined_mask=at_bound | constrained | unidentified | (suspect_mask & is_diverging),
        undefined_cell_indices=undefined_cells,
        quadratic_error=quadratic_error,
    )


def compute_profile_directions(covariance_root: FloatArray) -> FloatArray:
    """Return the tangents of the profile paths for the covariance RRᵀ, where R is `covariance_root`.

    Row j moves parameter j by one SE, and the others to their conditional optimum. Both arrays have shape
    (units, parameters, parameters).
    """
    se = compute_row_norms(covariance_root)[..., None]
    return np.where(se > 0, covariance_root / se, 0.0) @ covariance_root.mT


def _find_active_bounds(problem: Problem, result: OptimizationResult, linearization: Linearization) -> BoolArray:
    """Return a mask of the parameters that are at a bound, or can move onto one without increasing the loss."""
    point, degrees_of_freedom = result.point, problem.observations.degrees_of_freedom
    if not problem.model.is_stochastic:
        point = snap_to_bounds(problem, point, result.loss, linearization.jacobian)
    at_bound = (point == problem.lower) | (point == problem.upper)
    # With fewer observations than parameters, a ridge of exact fits may end at a bound that is not active.
    if np.any(degrees_of_freedom < point.shape[1]):
        axes = compute_principal_axes(linearization.jacobian, linearization.residual, np.zeros_like(at_bound))
        is_underdetermined = degrees_of_freedom < np.sum(~axes.inert_mask, axis=1)
        at_bound &= ~(axes.unidentified_mask & is_underdetermined[:, None])
    return at_bound


def _build_stochastic_identification(
    linearization: Linearization, axes: PrincipalAxes, at_bound: BoolArray
) -> Identification:
    """Mark every parameter as undetermined, because a stochastic objective has no reliable derivatives."""
    unit_count, parameter_count = at_bound.shape
    return Identification(
        linearization=linearization,
        axes=axes,
        at_bound_mask=at_bound,
        constrained_mask=np.zeros_like(at_bound),
        unidentified_mask=np.zeros_like(at_bound),
        divergence_limits=np.full(at_bound.shape, np.nan),
        rank=np.full(unit_count, parameter_count),
        undetermined_mask=np.ones_like(at_bound),
        undefined_cell_indices=np.full(at_bound.shape, -1),
        quadratic_error=np.full(unit_count, np.nan),
    )


def _test_quadratic_approximation(
    problem: Problem, result: OptimizationResult, axes: PrincipalAxes, seed: int
) -> tuple[BoolArray, FloatArray]:
    """Return a mask of the parameters in which the loss is not quadratic, and each unit's largest relative error."""
    min_ratio, max_ratio = _compute_increase_ratios(problem, result, axes)
    is_quadratic = (
        (min_ratio > _MIN_INCREASE_RATIO) & (max_ratio < _MAX_INCREASE_RATIO) & result.converged_mask[:, None]
    )
    error = np.max(np.maximum(1 - min_ratio, max_ratio - 1), axis=1, initial=0)
    on_plateau = _find_plateaus(problem, result, axes, seed) & (error > _MIN_PLATEAU_QUADRATIC_ERROR)[:, None]
    return ~is_quadratic | on_plateau, error


def _is_effectively_linear(problem: Problem, point: FloatArray, axes: PrincipalAxes) -> bool:
    """Return whether every unit has a large sample and SEs far smaller than the distance to any bound or to zero."""
    if not has_large_sample(problem).all() or axes.unidentified_mask.any():
        return False
    return bool(
        np.all(_MIN_BOUNDARY_DISTANCE_SES * compute_row_norms(axes.basis) < compute_boundary_distance(problem, point))
    )


def _compute_increase_ratios(
    problem: Problem, result: OptimizationResult, axes: PrincipalAxes
) -> tuple[FloatArray, FloatArray]:
    """Return the smaller and the larger increase in loss at ±1 SE, divided by the quadratic approximation's."""
    if _is_effectively_linear(problem, result.point, axes):
        return np.ones(result.point.shape), np.ones(result.point.shape)
    predicted_increase = problem.compute_loss_tolerance(result.loss, 1.0)[:, None]
    steps = compute_profile_directions(axes.basis) * np.sqrt(predicted_increase)[..., None]
    losses = problem.compute_loss(
        problem.clip_to_bounds(result.point[:, None] + np.concatenate([-steps, steps], axis=1))
    )
    backward, forward = np.split((losses - result.loss[:, None]) / predicted_increase, 2, axis=1)
    return np.minimum(backward, forward), np.maximum(backward, forward)


def _find_plateaus(problem: Problem, result: OptimizationResult, axes: PrincipalAxes, seed: int) -> BoolArray:
    """Return a mask of large estimates with far larger SEs, whose increase in loss can look quadratic by chance."""
    magnitudes = np.abs(result.point)
    on_plateau = problem.compute_approximate_ses(axes, result.loss) > _PLATEAU_RELATIVE_SE * magnitudes
    units = np.flatnonzero(on_plateau.any(axis=1))
    if units.size:
        on_plateau[units] &= magnitudes[units] > estimate_parameter_magnitudes(problem.select_batch(units), seed)
    return on_plateau


def _find_undefined_cells(problem: Problem, result: OptimizationResult, jacobian: FloatArray, seed: int) -> IndexArray:
    """Perturb each parameter both ways. If up to half of the cells become undefined, return the first, or else −1."""
    conditional_se = np.sqrt(problem.compute_loss_tolerance(result.loss, 1.0))[:, None] / compute_row_norms(jacobian)
    step_sizes = 1e-3 * np.fmin(conditional_se, estimate_parameter_magnitudes(problem, seed))
    steps = np.maximum(step_sizes, 1e-13 * np.abs(result.point))[:, None] * np.eye(jacobian.shape[1])
    cell_indices = np.full(result.point.shape, -1)
    for sign in (-1, 1):
        points = problem.clip_to_bounds(result.point[:, None] + sign * steps)
        undefined = ~np.isfinite(problem.compute_fitted_values(points)) & problem.observations.valid_mask
        is_partly_undefined = undefined.any(axis=-1) & (
            undefined.sum(axis=-1) <= problem.observations.valid_cell_counts[:, None] / 2
        )
        cell_indices = np.where(is_partly_undefined, undefined.argmax(axis=-1), cell_indices)
    return cell_indices


def _classify_by_refitting(
    problem: Problem, result: OptimizationResult, suspect_mask: BoolArray, unidentified: BoolArray, seed: int
) -> tuple[BoolArray, FloatArray]:
    """Fix each suspect parameter at a larger, a smaller and a typical magnitude, and refit the others.

    A parameter is unidentified if the loss increases in neither direction. It has no finite optimum if the loss
    increases in one direction only.

    Returns:
        The updated `unidentified` mask, and the divergence limits. Both have shape (units, parameters).
    """
    structural = unidentified & _find_structurally_unidentified(problem, seed) if unidentified.any() else unidentified
    # From here on, a batch entry is one suspect parameter of one unit.
    units, parameters = np.nonzero(suspect_mask & ~structural)
    divergence_limits = np.full(unidentified.shape, np.nan)
    if not units.size:
        return unidentified, divergence_limits
    batch, point = problem.select_batch(units), result.point[units]
    fixed_mask = np.eye(unidentified.shape[1], dtype=bool)[parameters]
    estimate, lower, upper = point[fixed_mask], batch.lower[fixed_mask], batch.upper[fixed_mask]
    typical_magnitude = estimate_parameter_magnitudes(problem, seed)[units, parameters]
    max_loss = (result.loss + problem.compute_loss_tolerance(result.loss, 1e-4))[units]
    axes = problem.compute_principal_axes(result.point)
    tangents = _compute_profile_tangents(axes)[units, parameters]

    def test_equal_fit(targets: list[FloatArray], requested_mask: BoolArray) -> BoolArray:
        """Return a mask (targets, batch) of the requested, feasible `targets` whose refit reaches `max_loss`."""
        passed = requested_mask & (lower <= targets) & (targets <= upper)
        entries, target = np.nonzero(passed)[1], np.array(targets)[passed][:, None]
        if not entries.size:
            return passed
        # The other parameters start along the profile's tangent, scaled in proportion, scaled inversely, or unchanged.
        ratio = np.where(estimate[entries, None] == 0, 1.0, target / estimate[entries, None])
        starts = [point[entries] + tangents[entries] * (target - estimate[entries, None])]
        starts += [point[entries] * ratio ** (power * suspect_mask[units[entries]]) for power in (1, -1, 0)]
        starts = [np.where(fixed_mask[entries], target, start) for start in starts]
        restricted = batch.select_batch(entries).fix_coefficients(fixed_mask[entries], starts[0])
        losses = refit_against_thresholds(restricted, np.stack(starts, axis=1), max_loss[entries, None])
        passed[passed.copy()] = losses <= max_loss[entries]
        return passed

    # The typical value is tested only where it is more extreme than a rescaled estimate. Row 0 says that it is the
    # smallest of the targets, and row 1 that it is the largest.
    typical_value = np.clip(np.copysign(typical_magnitude, estimate), lower, upper)
    is_typical_extreme = np.array(
        [
            np.abs(typical_value) < np.abs(estimate) / _RESCALING_FACTOR,
            np.abs(typical_value) > np.abs(estimate) * _RESCALING_FACTOR,
        ]
    )
    fits_larger, fits_smaller, fits_typical = test_equal_fit(
        [estimate * _RESCALING_FACTOR, estimate / _RESCALING_FACTOR, typical_value],
        np.vstack([np.ones_like(is_typical_extreme), is_typical_extreme.any(axis=0)]),
    )
    # Where rounding error dominates the refits, a remaining gradient is the evidence of divergence.
    has_gradient = (axes.decrement > problem.compute_loss_tolerance(result.loss, 1e-2))[units]
    has_lost_precision = has_gradient & (np.abs(estimate) > _MAX_RELATIVE_MAGNITUDE * typical_magnitude)
    if not np.any(fits_larger | fits_smaller | has_lost_precision):
        return unidentified, divergence_limits
    fits_smallest, fits_largest = np.where(is_typical_extreme, fits_typical, [fits_smaller, fits_larger])
    # An estimate that is near zero by chance can change sign. A scale that converges to zero cannot.
    mirrored_loss = batch.compute_point_loss(np.where(fixed_mask, -point, point))
    can_change_sign = mirrored_loss <= max_loss + problem.compute_loss_tolerance(result.loss, 1.0)[units]
    tends_to_infinity = has_lost_precision | (fits_larger & ~fits_smallest)
    tends_to_zero = fits_smaller & ~fits_largest & ~can_change_sign
    divergence_limits[units, parameters] = np.select(
        [tends_to_infinity, tends_to_zero], [np.copysign(np.inf, estimate), 0.0], np.nan
    )
    unidentified = unidentified.copy()
    unidentified[units, parameters] |= fits_smallest & fits_largest
    has_finite_optimum = np.isnan(divergence_limits).all(axis=1, keepdims=True)
    return np.where(has_finite_optimum, unidentified, structural), divergence_limits


def _compute_profile_tangents(axes: PrincipalAxes) -> FloatArray:
    """Return profile directions whose row j moves parameter j by 1, within the Jacobian's null space if possible."""
    covariance_root = axes.vectors / np.maximum(axes.singular_values, RANK_TOLERANCE)[:, None] / axes.scale[..., None]
    directions = compute_profile_directions(covariance_root)
    return np.nan_to_num(directions / np.diagonal(directions, axis1=1, axis2=2)[..., None])


def _find_structurally_unidentified(problem: Problem, seed: int) -> BoolArray:
    """Return a mask of the parameters that are unidentified at random points too, whatever the responses.

    Only the best-fitting third of the points is used: where a probability is nearly 1, derivatives are rounding error.
    """
    point_count = _STRUCTURAL_TEST_POINT_COUNT
    points, losses = draw_starts(problem, 3 * point_count, [seed])
    points = np.take_along_axis(points, np.argsort(losses, axis=1)[:, :point_count, None], axis=1)
    linearization = problem.select_batch(np.repeat(np.arange(problem.batch_size), point_count)).linearize_loss(
        np.concatenate(points)
    )
    fixed_mask = np.zeros(linearization.jacobian.shape[:2], bool)
    unidentified = compute_principal_axes(linearization.jacobian, linearization.residual, fixed_mask).unidentified_mask
    return np.all(unidentified.reshape(problem.batch_size, point_count, -1), axis=1)


def _find_probability_limits(problem: Problem, linearization: Linearization, axes: PrincipalAxes) -> BoolArray:
    """Return a mask of the parameters that move a cell with zero variance and leverage near 1, which bounds them."""
    if not problem.objective.is_count_objective:
        return np.zeros_like(axes.inert_mask)
    count_variance = problem.objective.compute_variance(linearization.fitted) * problem.observations.weight
    has_zero_variance = count_variance < _MIN_COUNT_VARIANCE
    if not has_zero_variance.any():
        return np.zeros_like(axes.inert_mask)
    jacobian = linearization.jacobian[..., : problem.observations.padded_cell_count]
    leverage = np.sum((axes.basis.mT @ jacobian) ** 2, axis=1, keepdims=True)
    is_limiting_cell = has_zero_variance & (leverage > 0.99)
    return np.any(is_limiting_cell & (np.abs(jacobian) > 0.5 * axes.scale[..., None]), axis=-1)
