"""Central finite differences, accurate enough for SEs, for a function that does not accept dual numbers."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .arrays import FloatArray
from .derivatives import Dual, Jet, apply_custom_derivative

_INITIAL_RELATIVE_STEP = 1e-4
_MAX_STEP_ADJUSTMENTS = 12
# A step must change the result by this fraction of its magnitude, or rounding error dominates the second derivative…
_MIN_RELATIVE_CHANGE = 3e-6
# …and may change the first derivative by no more than this fraction.
_MAX_RELATIVE_SLOPE_CHANGE = 3e-3


class _Stencil(NamedTuple):
    """Two displaced values of one parameter, and the derivatives of the parabola through them and the base point."""

    name: str
    values: tuple[FloatArray, FloatArray]
    offsets: tuple[FloatArray, FloatArray]
    """`values` minus the base value."""
    differences: tuple[FloatArray, FloatArray]
    """The function at `values` minus the function at the base point."""
    first_derivative: FloatArray
    second_derivative: FloatArray


def call_with_central_differences(
    function: Callable[..., FloatArray], bounds: Mapping[str, tuple[float, float]], /, **arguments: Any
) -> Any:
    """Call `function`, differentiating it numerically with respect to the `arguments` that are dual numbers.

    Args:
        function: Takes `arguments` as arrays, by keyword.
        bounds: Each parameter's lower and upper bound. No step leaves them.
        **arguments: Arrays or dual numbers.

    Returns:
        A dual number if any argument is one, and otherwise the function's result.
    """
    dual_names = [name for name, value in arguments.items() if isinstance(value, Dual)]
    if not dual_names:
        return function(**arguments)

    def compute_jet(order: int, *values: FloatArray) -> Jet:
        """Return the value and the derivatives at `values`. The mixed partials are valid only if `order` is 2."""
        point = dict(zip(dual_names, values, strict=True))
        evaluate = partial(function, **arguments | point)
        base_result = evaluate()
        stencils = [_build_stencil(evaluate, base_result, name, point[name], bounds[name]) for name in dual_names]
        hessian = [[stencil.second_derivative] * len(stencils) for stencil in stencils]
        if order == 2:
            for row, column in combinations(range(len(stencils)), 2):
                mixed_partial = _compute_mixed_partial(evaluate, base_result, stencils[row], stencils[column])
                hessian[row][column] = hessian[column][row] = mixed_partial
        return base_result, [stencil.first_derivative for stencil in stencils], hessian

    return apply_custom_derivative(compute_jet, *(arguments[name] for name in dual_names))


def _build_stencil(
    evaluate: Callable[..., FloatArray],
    base_result: FloatArray,
    name: str,
    value: FloatArray,
    bounds: tuple[float, float],
) -> _Stencil:
    """Adapt the step in the parameter `name` to its effect on the result, and return the final stencil.

    The parameter's magnitude gives only the initial step, since it may be a calendar year or nearly zero.
    """
    width = bounds[1] - bounds[0]
    result_scale, value_scale = _compute_max_magnitude(base_result), _compute_max_magnitude(value)
    step = np.minimum(_INITIAL_RELATIVE_STEP * np.where(value_scale > 0, value_scale, 1.0), width / 4)
    may_grow = np.ones((1, 1, 1), bool)
    for _ in range(_MAX_STEP_ADJUSTMENTS):
        stencil = _evaluate_stencil(evaluate, base_result, name, value, bounds, step)
        linear_change = _compute_max_magnitude(stencil.first_derivative) * step
        quadratic_change = _compute_max_magnitude(stencil.second_derivative) * step**2
        is_undefined = np.any(
            np.isfinite(base_result) & ~np.isfinite(stencil.second_derivative), axis=-1, keepdims=True
        )
        max_quadratic_change = np.maximum(_MAX_RELATIVE_SLOPE_CHANGE * linear_change, 1e-7 * result_scale)
        shrink_mask = is_undefined | (quadratic_change > max_quadratic_change)
        may_grow = may_grow & ~shrink_mask & (quadratic_change < 1e-10 * result_scale) & (step < min(width / 40, 1e100))
        is_too_small = linear_change < _MIN_RELATIVE_CHANGE * result_scale
        grow_mask = may_grow & is_too_small & ((linear_change > 0) | (step < _INITIAL_RELATIVE_STEP))
        if not np.any(shrink_mask | grow_mask):
            break
        growth_factor = np.clip(3 * _MIN_RELATIVE_CHANGE * result_scale / linear_change, 3, 1e4)
        larger_step = np.minimum(np.where(linear_change > 0, growth_factor * step, _INITIAL_RELATIVE_STEP), width / 4)
        step = np.where(shrink_mask, step / 10, np.where(grow_mask, larger_step, step))
    return stencil


def _evaluate_stencil(
    evaluate: Callable[..., FloatArray],
    base_result: FloatArray,
    name: str,
    value: FloatArray,
    bounds: tuple[float, float],
    step: FloatArray,
) -> _Stencil:
    """Evaluate at `value` ± `step` or, near a bound, at one and two steps away from that bound."""
    lower, upper = bounds
    direction = np.where(value - step <= lower, 1.0, np.where(value + step >= upper, -1.0, 0.0))
    is_central = direction == 0
    near_value = value + np.where(is_central, step, direction * step)
    far_value = value + np.where(is_central, -step, 2 * direction * step)
    near_offset, far_offset = near_value - value, far_value - value
    near_difference = evaluate(**{name: near_value}) - base_result
    far_difference = evaluate(**{name: far_value}) - base_result
    second_derivative = 2 * (far_difference / far_offset - near_difference / near_offset) / (far_offset - near_offset)
    first_derivative = near_difference / near_offset - 0.5 * second_derivative * near_offset
    return _Stencil(
        name,
        values=(near_value, far_value),
        offsets=(near_offset, far_offset),
        differences=(near_difference, far_difference),
        first_derivative=first_derivative,
        second_derivative=second_derivative,
    )


def _compute_mixed_partial(
    evaluate: Callable[..., FloatArray], base_result: FloatArray, first: _Stencil, second: _Stencil
) -> FloatArray:
    """Average the estimates from two opposite corners, whose errors cancel. Near a bound, use only the nearer."""
    estimates = []
    for corner in (0, 1):
        corner_result = evaluate(**{first.name: first.values[corner], second.name: second.values[corner]})
        interaction = corner_result - base_result - first.differences[corner] - second.differences[corner]
        estimates.append(interaction / (first.offsets[corner] * second.offsets[corner]))
    near_estimate, far_estimate = estimates
    is_central = (first.offsets[0] * first.offsets[1] < 0) & (second.offsets[0] * second.offsets[1] < 0)
    return np.where(is_central, (near_estimate + far_estimate) / 2, near_estimate)


def _compute_max_magnitude(values: FloatArray) -> FloatArray:
    """Return the largest finite magnitude in `values` along the last axis, which is kept."""
    values = np.atleast_1d(values)
    return np.max(np.abs(values), axis=-1, keepdims=True, initial=0.0, where=np.isfinite(values))
