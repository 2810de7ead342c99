"""Profile likelihood: the minimum loss with one quantity fixed, and the confidence intervals that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..expressions.tree import Name, Node
from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.linear_algebra import compute_row_norms
from ..parameters.priors import PRIOR_FAMILIES, Penalty
from ..search.descent import refit_from_best_start
from ..search.starts import estimate_parameter_magnitudes
from .covariance import evaluate_quantities
from .fit import Fit

_MAX_ITERATIONS = 120
# An interval is open if no limit lies within this multiple of |estimate| + Wald half-width.
_MAX_RELATIVE_DISTANCE = 1e7
# Near a local optimum, a long step could cross the barrier to a better one. Both are in Wald half-widths.
_LOCAL_MAX_STEP = 0.1
_LOCAL_RANGE = 3.0
# These three are values of the normalized likelihood root, √(increase in loss / threshold), which is 1 at a limit.
_TARGET_ROOT_STEP = 0.55
_ROOT_TOLERANCE = 2e-6
_MAX_INTERPOLATED_ROOT = 5
# An integer parameter's scan ends where the loss has increased by this multiple of the threshold.
_INTEGER_SCAN_FACTOR = 25
_CURVE_POINTS_PER_SIDE = 30

# Takes unit indices (batch,), targets (batch,) and starts (batch, points, parameters).
# Returns the optima (batch, parameters), the quantity's values there (batch,), and the losses (batch,).
ConstrainedRefit = Callable[[IndexArray, FloatArray, FloatArray], tuple[FloatArray, FloatArray, FloatArray]]


@dataclass(frozen=True)
class Profile:
    """One quantity's profile likelihood in each unit.

    Attributes:
        limits: The lower and upper confidence limits, (units, 2), infinite where the interval is open.
        loss_threshold: The increase in loss at the limits, (units,).
        points: The evaluated points, (units, evaluations, parameters), with NaN after a search has finished.
        losses: Their losses, (units, evaluations).
    """

    limits: FloatArray
    loss_threshold: FloatArray
    points: FloatArray
    losses: FloatArray


def _build_constrained_refit(fit: Fit, quantity: Node) -> ConstrainedRefit:
    """Return the refit with `quantity` at a target: fixed if it is a parameter, and otherwise penalized."""
    problem = fit.problem
    if isinstance(quantity, Name) and quantity.name in problem.names:
        fixed_mask = np.array(problem.names) == quantity.name

        def refit_fixed(
            units: IndexArray, targets: FloatArray, starts: FloatArray
        ) -> tuple[FloatArray, FloatArray, FloatArray]:
            """Refit with the parameter fixed at `targets`."""
            result = refit_from_best_start(
                problem.select_batch(units).fix_coefficients(fixed_mask, targets[:, None]), starts
            )
            return result.point, targets, result.loss

        return refit_fixed
    penalty_sd = (
        0.1
        * compute_row_norms(
            evaluate_quantities(problem, fit.point, [quantity])[1] @ fit.uncertainty.inverse_curvature_root
        )[:, 0]
    )

    def refit_penalized(
        units: IndexArray, targets: FloatArray, starts: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Refit with a quadratic penalty. The optimum misses its target, but lies on the profile for its own value."""
        batch = problem.select_batch(units)
        penalty = Penalty(quantity, PRIOR_FAMILIES["normal"], np.column_stack([targets, penalty_sd[units]]))
        point = refit_from_best_start(replace(batch, penalties=(*batch.penalties, penalty)), starts).point
        return point, evaluate_quantities(batch, point, [quantity])[0][:, 0], batch.compute_point_loss(point)

    return refit_penalized


@dataclass
class _Brackets:
    """The root searches for the confidence limits. Each array has one entry for each side of each unit.

    The searches solve root = 1, where the normalized likelihood root is √(increase in loss / threshold). It is linear
    in the quantity if the Wald interval is exact.

    Attributes:
        inner: The outermost target inside the interval.
        inner_root: The likelihood root there.
        inner_value: The quantity's value there, which differs from the target in a penalized refit.
        inner_point: The optimum there, (searches, parameters).
        outer: The innermost target outside the interval, or NaN until the limit is bracketed.
        outer_root: The likelihood root there.
        step: The next step outwards while there is no bracket.
        tangent: The change in the optimum per unit change in the target, (searches, parameters).
        run_length: The number of consecutive targets inside (positive) or outside (negative) the interval.
    """

    inner: FloatArray
    inner_root: FloatArray
    inner_value: FloatArray
    inner_point: FloatArray
    outer: FloatArray
    outer_root: FloatArray
    step: FloatArray
    tangent: FloatArray
    run_length: IndexArray

    def propose_targets(self) -> FloatArray:
        """Return the next targets: a step outwards or, within a bracket, the Illinois variant of regula falsi."""
        inner, outer, run_length = self.inner, self.outer, self.run_length
        inner_error = (1 - self.inner_root) * 0.5 ** np.maximum(-run_length - 1, 0)
        outer_error = (self.outer_root - 1) * 0.5 ** np.maximum(run_length - 1, 0)
        fraction = np.where(self.outer_root < _MAX_INTERPOLATED_ROOT, inner_error / (inner_error + outer_error), 0.5)
        targets = inner + fraction * (outer - inner)
        # A scale parameter's limit can be many orders of magnitude nearer to zero, so approach zero geometrically.
        contains_zero = (inner * outer <= 0) & (np.abs(inner) > 1e-250)
        is_slow = (self.outer_root >= _MAX_INTERPOLATED_ROOT) | (run_length >= 2)
        targets = np.where(
            contains_zero & is_slow & (run_length > 0), inner * 0.1 ** np.minimum(run_length, 3), targets
        )
        # The refit at the outer end may have failed from a distant start, so retry it periodically from a nearer one.
        targets = np.where((run_length > 0) & (run_length % 6 == 5), outer, targets)
        return np.where(np.isnan(outer), inner + self.step, targets)

    def record_refits(
        self, indices: IndexArray, targets: FloatArray, points: FloatArray, values: FloatArray, roots: FloatArray
    ) -> None:
        """Update the searches at `indices` with their refits at `targets`."""
        is_inside = roots < 1
        inside, outside = indices[is_inside], indices[~is_inside]
        distance = targets[is_inside] - self.inner[inside]
        growth = np.clip(_TARGET_ROOT_STEP / np.abs(roots[is_inside] - self.inner_root[inside]), 0.5, 6)
        self.step[inside] = distance * growth
        self.tangent[inside] = (points[is_inside] - self.inner_point[inside]) / distance[:, None]
        # A retried outer end that is now inside the interval no longer brackets the limit.
        self.outer[inside] = np.where(targets[is_inside] == self.outer[inside], np.nan, self.outer[inside])
        self.inner[inside], self.inner_root[inside] = targets[is_inside], roots[is_inside]
        self.inner_value[inside], self.inner_point[inside] = values[is_inside], points[is_inside]
        self.outer[outside], self.outer_root[outside] = targets[~is_inside], roots[~is_inside]
        self.run_length[inside] = np.maximum(self.run_length[inside], 0) + 1
        self.run_length[outside] = np.minimum(self.run_length[outside], 0) - 1


@np.errstate(all="ignore")
def compute_profile(fit: Fit, quantity: Node, level: float) -> Profile:
    """Return the profile-likelihood interval of `quantity` at confidence `level`, for every unit.

    On each side, the search steps outwards until the loss exceeds the likelihood-ratio threshold, and then solves for
    the crossing. All units and both sides are refitted in one batch.
    """
    problem, uncertainty, unit_count = fit.problem, fit.uncertainty, fit.problem.batch_size
    estimates, gradient = evaluate_quantities(problem, fit.point, [quantity])
    threshold = uncertainty.compute_loss_threshold(
        uncertainty.compute_critical_value(level)[:, None] ** 2, uncertainty.compute_directional_loss_scale(gradient)
    )[:, 0]
    if isinstance(quantity, Name) and quantity.name in problem.integers:
        return _compute_integer_profile(fit, quantity, threshold)
    half_widths, tangents, bounds = _approximate_profile(fit, quantity, estimates[:, 0], gradient, threshold)

    # From here on, each array has two entries for each unit: the lower side, then the upper side.
    units, sign = np.repeat(np.arange(unit_count), 2), np.tile([-1.0, 1.0], unit_count)
    estimate, half_width, bound = estimates[units, 0], half_widths[units], bounds.ravel()
    search_count, refit = len(units), _build_constrained_refit(fit, quantity)
    brackets = _Brackets(
        inner=estimate.copy(),
        inner_root=np.zeros(search_count),
        inner_value=estimate.copy(),
        inner_point=fit.point[units],
        outer=np.full(search_count, np.nan),
        outer_root=np.full(search_count, np.nan),
        step=sign * _TARGET_ROOT_STEP * half_width,
        tangent=np.nan_to_num(tangents[units]),
        run_length=np.zeros(search_count, int),
    )
    is_exact_fit = threshold <= 1e4 * problem.compute_loss_tolerance(
        fit.loss, 0
    )  # without noise, the interval is a point
    limits = np.where(is_exact_fit[units] | (estimate == bound), estimate, np.nan)
    is_active = (
        np.isnan(limits)
        & (fit.has_reached_optimum & (threshold > 0) & (half_widths > 0) & np.isfinite(half_widths))[units]
    )
    is_local_optimum = fit.is_suboptimal[units]
    point_history, loss_history = [], []
    for _ in range(_MAX_ITERATIONS):
        active = np.flatnonzero(is_active)
        if not active.size:
            break
        is_step_limited = is_local_optimum & (np.abs(brackets.inner - estimate) < _LOCAL_RANGE * half_width)
        limited_step = sign * np.minimum(np.abs(brackets.step), _LOCAL_MAX_STEP * half_width)
        brackets.step = np.where(is_step_limited, limited_step, brackets.step)
        targets = brackets.propose_targets()
        targets = np.where(sign * targets > sign * bound, bound, targets)[active]
        previous_points = brackets.inner_point[active]
        predicted_points = previous_points + brackets.tangent[active] * (targets - brackets.inner[active])[:, None]
        points, values, losses = refit(units[active], targets, np.stack([predicted_points, previous_points], axis=1))
        point_history.append(_scatter_rows(points, active, search_count))
        loss_history.append(_scatter_rows(losses, active, search_count))
        roots = np.sqrt(np.maximum(losses - fit.loss[units[active]], 0) / threshold[units[active]])
        brackets.record_refits(active, targets, points, values, roots)

        inner, outer = brackets.inner, brackets.outer
        is_out_of_range = np.abs(inner - estimate) > _MAX_RELATIVE_DISTANCE * (half_width + np.abs(estimate))
        # A derived quantity with a finite range stops following its target, and the end of that range is its limit.
        follows_target = np.abs(brackets.inner_value - estimate) > 1e-3 * np.abs(inner - estimate)
        has_collapsed = np.abs(outer - inner) <= 1e-10 * np.maximum(np.abs(inner), np.abs(outer))
        has_stopped = has_collapsed | is_out_of_range | (inner == bound)
        limits = np.where(is_active & has_stopped, brackets.inner_value, limits)
        limits = np.where(is_active & is_out_of_range & follows_target, sign * np.inf, limits)
        limits[active] = np.where(np.abs(roots - 1) < _ROOT_TOLERANCE, values, limits[active])
        is_active &= np.isnan(limits)
    limits = np.where(is_active & ~np.isnan(brackets.outer), brackets.inner_value, limits)
    return Profile(limits.reshape(unit_count, 2), threshold, *_stack_history(fit, point_history, loss_history))


def _approximate_profile(
    fit: Fit, quantity: Node, estimates: FloatArray, gradient: FloatArray, threshold: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the quadratic approximation's half-widths (units,) and tangents (units, parameters), and the bounds."""
    problem, curvature_root = fit.problem, fit.uncertainty.inverse_curvature_root
    unscaled_se = compute_row_norms(gradient @ curvature_root)
    tangents = ((gradient @ curvature_root / unscaled_se[..., None]) @ curvature_root.mT)[:, 0] / unscaled_se
    half_widths = unscaled_se[:, 0] * np.sqrt(threshold)
    if not (isinstance(quantity, Name) and quantity.name in problem.names):
        return half_widths, tangents, np.tile([-np.inf, np.inf], (problem.batch_size, 1))
    index = problem.names.index(quantity.name)
    lacks_se = fit.identification.undetermined_mask[:, index]
    if lacks_se.any():
        magnitudes = np.where(
            estimates == 0, estimate_parameter_magnitudes(problem, fit.prepared.spec.seed)[:, index], estimates
        )
        half_widths = np.where(lacks_se, 0.2 * np.abs(magnitudes), half_widths)
        tangents = np.where(lacks_se[:, None], 0.0, tangents)
    return half_widths, tangents, np.column_stack([problem.lower[:, index], problem.upper[:, index]])


def _compute_integer_profile(fit: Fit, quantity: Name, threshold: FloatArray) -> Profile:
    """Refit at each integer outwards from the estimate, until the loss is far above `threshold` on both sides."""
    problem, refit = fit.problem, _build_constrained_refit(fit, quantity)
    index = problem.names.index(quantity.name)
    units, sign = np.repeat(np.arange(problem.batch_size), 2), np.tile([-1.0, 1.0], problem.batch_size)
    point_history, loss_history, is_active = [fit.point[units]], [fit.loss[units]], fit.has_reached_optimum[units]
    for _ in range(_MAX_ITERATIONS):
        targets = point_history[-1][:, index] + sign
        is_active = is_active & (problem.lower[units, index] <= targets) & (targets <= problem.upper[units, index])
        active = np.flatnonzero(is_active)
        if not active.size:
            break
        points, _, losses = refit(units[active], targets[active], point_history[-1][active, None])
        point_history.append(_scatter_rows(points, active, len(units)))
        loss_history.append(_scatter_rows(losses, active, len(units)))
        is_active &= loss_history[-1] < (fit.loss + _INTEGER_SCAN_FACTOR * threshold)[units]
    points, losses = _stack_history(fit, point_history, loss_history)
    is_inside = (losses <= (fit.loss + threshold)[:, None]) & fit.has_reached_optimum[:, None]
    inside_values = np.where(is_inside, points[..., index], np.nan)
    limits = np.column_stack([np.fmin.reduce(inside_values, axis=1), np.fmax.reduce(inside_values, axis=1)])
    return Profile(limits, threshold, points, losses)


def _scatter_rows(values: FloatArray, indices: IndexArray, row_count: int) -> FloatArray:
    """Return an array of `row_count` rows that holds `values` at `indices`, and NaN elsewhere."""
    result = np.full((row_count, *values.shape[1:]), np.nan)
    result[indices] = values
    return result


def _stack_history(
    fit: Fit, point_history: list[FloatArray], loss_history: list[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Combine both sides' iterations into points (units, evaluations, parameters) and losses (units, evaluations)."""
    unit_count, parameter_count = fit.point.shape
    if not point_history:
        return np.empty((unit_count, 0, parameter_count)), np.empty((unit_count, 0))
    points = np.stack(point_history, axis=1).reshape(unit_count, -1, parameter_count)
    return points, np.stack(loss_history, axis=1).reshape(unit_count, -1)


@np.errstate(all="ignore")
def compute_profile_curve(fit: Fit, quantity: Node, profile: Profile) -> tuple[FloatArray, FloatArray]:
    """Return values of `quantity` and their losses along the first unit's `profile`, slightly past both limits."""
    problem = fit.problem.select_batch(slice(0, 1))
    if isinstance(quantity, Name) and quantity.name in problem.integers:
        values, indices = np.unique(profile.points[0, :, problem.names.index(quantity.name)], return_index=True)
        return values[~np.isnan(values)], profile.losses[0, indices[~np.isnan(values)]]
    # The starts are interpolated between the points that the interval's search evaluated.
    is_near_interval = profile.losses[0] <= fit.loss[0] + 9 * profile.loss_threshold[0]
    known_points = np.vstack([fit.point[:1], profile.points[0][is_near_interval]])
    values = evaluate_quantities(problem, known_points, [quantity])[0][:, 0]
    estimate, order = values[0], np.argsort(values)
    widths = np.abs(profile.limits[0] - estimate)
    finite_width = np.max(widths, where=np.isfinite(widths), initial=0.0)
    if finite_width == 0:
        finite_width = max(abs(estimate), 1e-3)
    lower, upper = estimate + np.array([-1.35, 1.35]) * np.where(np.isfinite(widths), widths, 6 * finite_width)
    if isinstance(quantity, Name):
        index = problem.names.index(quantity.name)
        lower, upper = max(lower, problem.lower[0, index]), min(upper, problem.upper[0, index])
    sides = [np.linspace(lower, estimate, _CURVE_POINTS_PER_SIDE), np.linspace(estimate, upper, _CURVE_POINTS_PER_SIDE)]
    targets = np.unique(np.concatenate(sides))
    starts = np.column_stack([np.interp(targets, values[order], column[order]) for column in known_points.T])
    refit = _build_constrained_refit(fit, quantity)
    _, curve_values, losses = refit(np.zeros(len(targets), np.intp), targets, starts[:, None])
    return curve_values, losses
