"""Skewed reaction-time distributions that are shifted by a non-decision time t0."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from ...numerics.arrays import FloatArray
from ..definition import Density, Model, ModelDocumentation, ModelExample, Parameter, SearchHints
from ..start_sampler import StartSampler
from .response_times import (
    FAMILY_NAME,
    LOG_SQRT_TWO_PI,
    NON_DECISION_TIME,
    REACTION_TIME,
    compute_decision_time,
    compute_mean_and_sd,
    compute_weighted_mean,
    restrict_to_support,
    sample_non_decision_time,
    sample_wald,
)


def _compute_wald_log_density(y: FloatArray, *, v: Any, a: Any, t0: Any) -> Any:
    """Compute the shifted Wald (inverse Gaussian) log density for drift `v` and boundary `a`."""
    time = compute_decision_time(y, t0)
    log_density = np.log(a) - LOG_SQRT_TWO_PI - 1.5 * np.log(time) - np.square(a - v * time) / (2 * time)
    return restrict_to_support(y, t0, log_density)


def _compute_wald_cdf(y: FloatArray, *, v: Any, a: Any, t0: Any) -> FloatArray:
    """Compute the shifted Wald CDF."""
    sqrt_time = np.sqrt(compute_decision_time(y, t0))
    cdf = ndtr(v * sqrt_time - a / sqrt_time) + np.exp(2 * a * v + log_ndtr(-v * sqrt_time - a / sqrt_time))
    return restrict_to_support(y, t0, cdf, 0.0)


def _sample_wald_responses(rng: np.random.Generator, shape: tuple[int, ...], *, v: Any, a: Any, t0: Any) -> FloatArray:
    """Sample shifted Wald times."""
    return t0 + sample_wald(rng, shape, a, v)


def _sample_wald_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw t0, and estimate v and a by the method of moments."""
    t0, time = sample_non_decision_time(sampler)
    mean, sd = compute_mean_and_sd(time, sampler.observations.weight)
    v = np.sqrt(mean) / sd
    return {"v": v, "a": v * mean, "t0": t0}


def _compute_lognormal_log_density(y: FloatArray, *, mu: Any, sigma: Any, t0: Any) -> Any:
    """Compute the shifted log-normal log density."""
    log_time = np.log(compute_decision_time(y, t0))
    log_density = -0.5 * np.square((log_time - mu) / sigma) - log_time - (np.log(sigma) + LOG_SQRT_TWO_PI)
    return restrict_to_support(y, t0, log_density)


def _compute_lognormal_cdf(y: FloatArray, *, mu: Any, sigma: Any, t0: Any) -> FloatArray:
    """Compute the shifted log-normal CDF."""
    return restrict_to_support(y, t0, ndtr((np.log(compute_decision_time(y, t0)) - mu) / sigma), 0.0)


def _sample_lognormal_responses(
    rng: np.random.Generator, shape: tuple[int, ...], *, mu: Any, sigma: Any, t0: Any
) -> FloatArray:
    """Sample shifted log-normal times."""
    return t0 + rng.lognormal(mu, sigma, shape)


def _sample_lognormal_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw t0, and estimate mu and sigma from the log decision times."""
    t0, time = sample_non_decision_time(sampler)
    mu, sigma = compute_mean_and_sd(np.log(time), sampler.observations.weight)
    return {"mu": mu, "sigma": sigma, "t0": t0}


def _compute_weibull_log_density(y: FloatArray, *, scale: Any, shape: Any, t0: Any) -> Any:
    """Compute the shifted Weibull log density."""
    log_time = np.log(compute_decision_time(y, t0) / scale)
    return restrict_to_support(y, t0, np.log(shape / scale) + (shape - 1) * log_time - np.exp(shape * log_time))


def _compute_weibull_cdf(y: FloatArray, *, scale: Any, shape: Any, t0: Any) -> FloatArray:
    """Compute the shifted Weibull CDF."""
    return restrict_to_support(y, t0, -np.expm1(-((compute_decision_time(y, t0) / scale) ** shape)), 0.0)


def _sample_weibull_responses(
    rng: np.random.Generator, output_shape: tuple[int, ...], /, *, scale: Any, shape: Any, t0: Any
) -> FloatArray:
    """Sample shifted Weibull times. `shape` is the distribution's shape parameter."""
    return t0 + scale * rng.standard_exponential(output_shape) ** (1 / shape)


def _compute_weibull_boundary_optima(
    y: FloatArray, weight: FloatArray, fixed: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Return the maximum-likelihood shifted exponential (shape = 1), whose t0 is the minimum response."""
    if fixed.get("shape", 1) != 1:
        return []
    t0 = fixed.get("t0", np.nextafter(y.min(axis=-1, keepdims=True), 0))
    return [{"scale": compute_weighted_mean(y - t0, weight), "shape": 1.0, "t0": t0}]


def _sample_weibull_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw t0, and match the log decision times' mean, ln(scale) − 0.577/shape, and roughly their SD, 1.283/shape."""
    t0, time = sample_non_decision_time(sampler)
    mean, sd = compute_mean_and_sd(np.log(time), sampler.observations.weight)
    shape = np.maximum(sampler.draw_uniform(0.8, 1.3) / sd, 1.05)
    return {"scale": np.exp(mean + np.euler_gamma / shape), "shape": shape, "t0": t0}


def _build_example(distribution_name: str, true_parameters: dict[str, float]) -> ModelExample:
    """Build the simple-reaction-time example for one distribution."""
    return ModelExample(
        f"Simple reaction times ({distribution_name})",
        "500 simulated times, in seconds, to press a key when a light comes on.",
        lambda rng: {"trial": np.arange(1, 501)},
        {"y": "rt"},
        true_parameters,
    )


SHIFTED_WALD = Model(
    name="shifted-wald",
    inputs=(),
    parameters=(
        Parameter("v", "Drift rate: evidence gained in a unit of time, against noise of SD 1", 0),
        Parameter("a", "Boundary: the evidence needed to respond", 0),
        NON_DECISION_TIME,
    ),
    predict=_compute_wald_log_density,
    density=Density(_compute_wald_cdf, _sample_wald_responses),
    response=REACTION_TIME,
    documentation=ModelDocumentation(
        title="Shifted Wald",
        summary="Noisy evidence drifts towards a single boundary. It suits tasks with one response, "
        "or almost no errors.",
        equation=r"f(y) = \frac{a}{\sqrt{2\pi t^3}}\,e^{-\frac{(a - v t)^2}{2t}},\quad t = y - t_0",
        source="Anders, Alario & van Maanen (2016), Psychological Methods, 21, 309–327",
        family=FAMILY_NAME,
        example=_build_example("Wald", {"v": 3.5, "a": 0.9, "t0": 0.18}),
    ),
    search_hints=SearchHints(sample_starts=_sample_wald_starts),
)

SHIFTED_LOGNORMAL = Model(
    name="shifted-lognormal",
    inputs=(),
    parameters=(
        Parameter("mu", "Mean of the log decision time"),
        Parameter("sigma", "SD of the log decision time", 0),
        NON_DECISION_TIME,
    ),
    predict=_compute_lognormal_log_density,
    density=Density(_compute_lognormal_cdf, _sample_lognormal_responses),
    response=REACTION_TIME,
    documentation=ModelDocumentation(
        title="Shifted log-normal",
        summary="After a fixed delay, the logarithm of the remaining time is normal.",
        equation=r"f(y) = \frac{1}{t\,\sigma\sqrt{2\pi}}\,e^{-\frac{(\ln t - \mu)^2}{2\sigma^2}},\quad t = y - t_0",
        source="Ulrich & Miller (1993), Journal of Mathematical Psychology, 37, 513–525",
        family=FAMILY_NAME,
        example=_build_example("log-normal", {"mu": -1.5, "sigma": 0.5, "t0": 0.18}),
    ),
    search_hints=SearchHints(sample_starts=_sample_lognormal_starts),
)

SHIFTED_WEIBULL = Model(
    name="shifted-weibull",
    inputs=(),
    parameters=(
        Parameter("scale", "Decision time within which 63.2% of responses are made", 0),
        # Below 1 the likelihood grows without limit as t0 nears the fastest response.
        Parameter("shape", "Shape: 1 is exponential, and about 3.6 is symmetric", 1),
        NON_DECISION_TIME,
    ),
    predict=_compute_weibull_log_density,
    density=Density(
        _compute_weibull_cdf,
        _sample_weibull_responses,
        _compute_weibull_boundary_optima,
    ),
    response=REACTION_TIME,
    documentation=ModelDocumentation(
        title="Shifted Weibull",
        summary="The response is the fastest of many racing processes, after a fixed delay.",
        equation=r"F(y) = 1 - e^{-(t/\mathit{scale})^{\mathit{shape}}},\quad t = y - t_0",
        source="Rouder, Lu, Speckman, Sun & Jiang (2005), Psychonomic Bulletin & Review, 12, 195–223",
        family=FAMILY_NAME,
        example=_build_example("Weibull", {"scale": 0.28, "shape": 2.2, "t0": 0.18}),
    ),
    search_hints=SearchHints(sample_starts=_sample_weibull_starts),
)
