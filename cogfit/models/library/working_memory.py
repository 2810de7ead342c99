"""Von Mises mixture models of the error in reproducing a remembered color or orientation."""

from functools import reduce
from typing import Any

import numpy as np
from scipy.special import i0e

from ...numerics.arrays import FloatArray
from ...numerics.derivatives import get_primal_value
from ..definition import (
    Density,
    Input,
    Model,
    ModelDocumentation,
    ModelExample,
    Parameter,
    PlotHints,
    SearchHints,
    get_numbered_inputs,
)
from ..start_sampler import StartSampler

_FAMILY_NAME = "Working memory"
_TWO_PI = 2 * np.pi
_QUADRATURE_RULE = np.column_stack(np.polynomial.legendre.leggauss(24))
_RADIANS_REQUIREMENT = "must be in radians, within one turn; multiply degrees by pi/180, or by pi/90 for orientations"
_KAPPA = Parameter("kappa", "Precision of a remembered item: the von Mises concentration", 0)


def _build_components(p_memory: Any, p_swap: Any = 0.0, **inputs: Any) -> list[tuple[Any, Any]]:
    """Return the (mixture weight, mean) of each von Mises component: the target, then any lures."""
    lures = get_numbered_inputs(inputs, "lures")
    if not lures:
        return [(p_memory, 0.0)]
    presence_masks = [~np.isnan(lure) for lure in lures]
    lure_count = np.sum(presence_masks, axis=0)
    lure_weight = p_memory * p_swap / np.maximum(lure_count, 1)
    components = [(p_memory * (1 - p_swap * (lure_count > 0)), 0.0)]
    for is_present, lure in zip(presence_masks, lures, strict=True):
        components.append((lure_weight * is_present, np.nan_to_num(lure)))
    return components


def _compute_log_density(y: FloatArray, *, p_memory: Any, kappa: Any, **arguments: Any) -> Any:
    """Compute the log density of the von Mises components mixed with uniform guesses."""
    weights, means = zip(*_build_components(p_memory, **arguments), strict=True)
    # κ·(cos(y − mean) − 1), in a form that avoids cancellation.
    exponents = [kappa * (-2 * np.sin((y - mean) / 2) ** 2) for mean in means]
    density = 1 - p_memory
    log_scale: Any = 0.0
    has_no_guesses = get_primal_value(density) == 0
    if np.any(has_no_guesses):
        # Without the uniform component, a far tail would underflow unless it is rescaled.
        active_exponents = (
            np.where(get_primal_value(weight) > 0, get_primal_value(exponent), -np.inf)
            for weight, exponent in zip(weights, exponents, strict=True)
        )
        log_scale = np.where(has_no_guesses, np.minimum(reduce(np.maximum, active_exponents) + 200, 0.0), 0.0)
        exponents = [np.minimum(exponent - log_scale, 1.0) for exponent in exponents]
    normalizer = 1 / i0e(kappa)
    for weight, exponent in zip(weights, exponents, strict=True):
        density = density + weight * normalizer * np.exp(exponent)
    return np.log(density) + (log_scale - np.log(_TWO_PI))


def _wrap_angle(angle: FloatArray) -> FloatArray:
    """Wrap `angle` to [−π, π]."""
    return np.where(np.abs(angle) <= np.pi, angle, (angle + np.pi) % _TWO_PI - np.pi)


def _integrate_von_mises(angle: FloatArray, kappa: Any) -> FloatArray:
    """Integrate the von Mises density from 0 to `angle`, by quadrature over the part that exceeds rounding error."""
    period_count = np.round(angle / _TWO_PI)
    cutoff = 2 * np.arcsin(np.sqrt(18 / np.maximum(kappa, 18)))  # the density there is e^−36 of its peak
    limit = np.clip(angle - period_count * _TWO_PI, -cutoff, cutoff)
    terms = (weight * np.exp(-2 * kappa * np.sin(limit * (node + 1) / 4) ** 2) for node, weight in _QUADRATURE_RULE)
    return period_count + sum(terms) * limit / (2 * _TWO_PI * i0e(kappa))


def _compute_cdf(y: FloatArray, *, p_memory: Any, kappa: Any, **arguments: Any) -> FloatArray:
    """Compute the mixture's CDF, starting at −π."""
    y = _wrap_angle(y)
    return (1 - p_memory) * (y + np.pi) / _TWO_PI + sum(
        weight * (_integrate_von_mises(y - mean, kappa) - _integrate_von_mises(-np.pi - mean, kappa))
        for weight, mean in _build_components(p_memory, **arguments)
    )


def _sample_responses(rng: np.random.Generator, shape: tuple[int, ...], *, kappa: Any, **arguments: Any) -> FloatArray:
    """Sample errors, selecting each one's component by inverting the cumulative mixture weights."""
    errors = rng.uniform(-np.pi, np.pi, shape)
    noise = rng.vonmises(0.0, kappa, shape)
    selector = rng.random(shape)
    for weight, mean in _build_components(**arguments):
        errors = np.where((selector >= 0) & (selector < weight), mean + noise, errors)
        selector = selector - weight
    return _wrap_angle(errors)


def _sample_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts for both models from typical ranges."""
    return {
        "p_memory": sampler.draw_uniform(0.2, 0.98),
        "kappa": sampler.draw_log_uniform(1.5, 40),
        "p_swap": sampler.draw_uniform(0.02, 0.4),
    }


def _is_valid_angle(values: FloatArray) -> Any:
    """Return the mask of `values` that are within one period of zero, allowing for rounding, or are NaN."""
    return ~(np.abs(values) > _TWO_PI + 0.01)


_DENSITY = Density(_compute_cdf, _sample_responses, period=_TWO_PI)
_ERROR = Input(
    "y",
    "Error",
    ("error", "err", "deviation", "dev"),
    lambda y, **_: _is_valid_angle(y),
    _RADIANS_REQUIREMENT,
    description="The response's angle from the target, in radians. With a target, its absolute angle",
)
_TARGET = Input(
    "target",
    "Target",
    is_valid=lambda target, **_: _is_valid_angle(target),
    requirement=_RADIANS_REQUIREMENT,
    compute_default=lambda **_: 0.0,
    description="The probed item's absolute angle. Name it only if the other angles are absolute too",
    is_target=True,
)
_VON_MISES_LATEX = r"\quad \phi(y) = \frac{e^{\kappa \cos y}}{2\pi I_0(\kappa)}"

MEMORY_MIXTURE = Model(
    name="memory-mixture",
    inputs=(_TARGET,),
    parameters=(Parameter("p_memory", "Probability that the item is in memory", 0, 1), _KAPPA),
    predict=_compute_log_density,
    density=_DENSITY,
    response=_ERROR,
    documentation=ModelDocumentation(
        title="Memory and guessing (Zhang-Luck)",
        summary="The item is either remembered, with some imprecision, or gone, and then the response is a pure guess.",
        equation=r"f(y) = p_\text{memory}\,\phi(y) + \frac{1 - p_\text{memory}}{2\pi}," + _VON_MISES_LATEX,
        source="Zhang & Luck (2008), Nature, 453, 233–235",
        family=_FAMILY_NAME,
        example=ModelExample(
            "Remembering a colour",
            "500 simulated errors on a colour wheel: a peak of remembered colours on a floor of guesses.",
            lambda rng: {"trial": np.arange(1, 501)},
            {"y": "error_radians"},
            {"p_memory": 0.7, "kappa": 9.0},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_starts),
    plot_hints=PlotHints(plot_type="circular"),
)

MEMORY_SWAP = Model(
    name="memory-swap",
    inputs=(
        Input(
            "lures",
            "Lures",
            ("lure", "nontarget", "distractor", "nt"),
            lambda lures, **_: _is_valid_angle(lures),
            _RADIANS_REQUIREMENT,
            is_multi_column=True,
            allows_missing=True,
            is_angle=True,
            description="Each other item's angle from the target, in radians; empty where fewer were shown. "
            "With a target, its absolute angle",
        ),
        _TARGET,
    ),
    parameters=(
        Parameter("p_memory", "Probability that the response comes from memory, of the right item or another", 0, 1),
        _KAPPA,
        Parameter("p_swap", "Proportion of the responses from memory that report another item", 0, 1),
    ),
    predict=_compute_log_density,
    density=_DENSITY,
    response=_ERROR,
    derived_quantities={"p_target": "p_memory*(1 - p_swap)", "p_nontarget": "p_memory*p_swap"},
    documentation=ModelDocumentation(
        title="Memory, swaps and guessing",
        summary="As the Zhang-Luck mixture, but the item reported from memory is sometimes one of the others "
        "on display.",
        equation=r"f(y) = p_\text{memory}\,g(y) + \frac{1 - p_\text{memory}}{2\pi},"
        r"\quad g(y) = (1 - p_\text{swap})\,\phi(y) + p_\text{swap}\,h(y),"
        r"\quad h(y) = \tfrac{1}{m}\textstyle\sum_j \phi(y - \text{lure}_j)," + _VON_MISES_LATEX,
        source="Bays, Catalao & Husain (2009), Journal of Vision, 9(10):7",
        family=_FAMILY_NAME,
        example=ModelExample(
            "Reporting the wrong colour",
            "600 simulated errors with three colours on display. Some apparent guesses are another item's colour.",
            lambda rng: {f"lure_{number}": np.round(rng.uniform(-np.pi, np.pi, 600), 3) for number in (1, 2)},
            {"y": "error_radians", "columns": {"lures": "lure_1, lure_2"}},
            {"p_memory": 0.85, "kappa": 9.0, "p_swap": 0.2},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_starts),
    plot_hints=PlotHints(plot_type="circular"),
)
