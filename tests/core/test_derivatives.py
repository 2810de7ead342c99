"""Dual numbers against finite differences and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cogfit.expressions.parser import parse_expression
from cogfit.expressions.tree import FUNCTIONS, evaluate_expression
from cogfit.numerics.derivatives import (
    Dual,
    compute_jet_with_duals,
    get_partial_derivative,
    get_primal_value,
    solve_linear_recurrence,
    sum_last_axis,
)

ARGUMENTS = {1: "a*b^2", 2: "a^2*b, a*b^2", 3: "a > b, a^3*b, a*b^3"}
OPERATORS = ["a + b*b", "a*a - b", "-a*b", "a/b", "a^b", "2^(a*b)", "(a - b)^3", "(a - b)^2", "a*a*(b > a or not a)"]


def compute_derivatives(text: str, a: float, b: float) -> tuple[float, np.ndarray, np.ndarray]:
    seeds = enumerate(map(np.float64, (a, b)))
    a, b = (Dual(Dual(value, {direction: 1.0}), {direction: 1.0}) for direction, value in seeds)
    result = evaluate_expression(parse_expression(text, "model"), {"a": a, "b": b})
    gradient = [get_partial_derivative(result, direction) for direction in (0, 1)]
    hessian = [
        [get_primal_value(get_partial_derivative(gradient[max(row, column)], min(row, column))) for column in (0, 1)]
        for row in (0, 1)
    ]
    return (
        get_primal_value(result),
        np.array([get_primal_value(derivative) for derivative in gradient]),
        np.array(hessian),
    )


@pytest.mark.parametrize("point", [(0.4, 0.7), (0.9, 0.6)])
@pytest.mark.parametrize(
    "text", [*(f"{name}({ARGUMENTS[count]})" for name, (_, count) in FUNCTIONS.items()), *OPERATORS]
)
def test_first_and_second_derivatives_match_finite_differences(text: str, point: tuple[float, float]) -> None:
    def evaluate_at(shift: np.ndarray) -> float:
        return evaluate_expression(parse_expression(text, "model"), dict(zip("ab", point + shift, strict=True)))

    step_size = 1e-4
    steps = step_size * np.eye(2)
    value, gradient, hessian = compute_derivatives(text, *point)
    assert value == pytest.approx(evaluate_at(np.zeros(2)), rel=1e-15)
    assert_allclose(
        gradient, [(evaluate_at(step) - evaluate_at(-step)) / (2 * step_size) for step in steps], rtol=1e-6, atol=1e-8
    )
    differences = [
        [evaluate_at(u + v) - evaluate_at(u - v) - evaluate_at(v - u) + evaluate_at(-u - v) for v in steps]
        for u in steps
    ]
    assert_allclose(hessian, np.array(differences) / (4 * step_size**2), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("a*0^b", (2, 0.5), (0, 0)),
        ("b*a^0", (0, 3), (0, 1)),
        ("b*a^1", (0, 3), (3, 0)),
        ("sqrt(a*0) + b", (2, 3), (0, 1)),
        ("abs(a)*b", (-2, 3), (-3, 2)),
        ("log(a) + b^3", (1e-100, 1e9), (1e100, 3e18)),
        ("ifelse(a > 0, log(a), b)", (-1, 3), (0, 1)),
    ],
)
@np.errstate(all="ignore")
def test_gradient_is_exact_at_zeros_and_extreme_scales(
    text: str, point: tuple[float, float], expected: tuple[float, float]
) -> None:
    assert_allclose(compute_derivatives(text, *point)[1], expected, rtol=1e-12, atol=1e-40)


@np.errstate(all="ignore")
def test_recurrence_matches_loop_and_isolates_overflowing_row() -> None:
    decay, increment = np.random.default_rng(0).random((2, 3, 6))
    decay[1] = 1e200
    expected = increment.copy()
    for trial in range(1, 6):
        expected[:, trial] += decay[:, trial] * expected[:, trial - 1]
    assert_allclose(solve_linear_recurrence(decay, increment), expected, rtol=1e-14)


def test_recurrence_derivatives_match_closed_form() -> None:
    """sₜ = a·sₜ₋₁ + b is b(1 + a + a²) at the third step."""
    _, gradient, hessian = compute_jet_with_duals(
        lambda a, b: solve_linear_recurrence(a, b * np.ones(3)), 2, np.float64(0.5), np.float64(3)
    )
    assert_allclose([derivative[-1] for derivative in gradient], [6, 1.75])
    assert_allclose([hessian[0][0][-1], hessian[0][1][-1], hessian[1][1]], [6, 2, 0])


def test_sum_propagates_nan_values_but_not_nan_derivatives() -> None:
    result = sum_last_axis(Dual(np.array([1.0, np.nan]), {0: np.array([2.0, np.nan])}))
    assert np.isnan(get_primal_value(result)).all()
    assert get_partial_derivative(result, 0) == 2
