"""The ex-Gaussian distribution of reaction times: the sum of a normal and an exponential variable."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import ndtr

from ...numerics.arrays import FloatArray
from ...numerics.derivatives import Jet, apply_custom_derivative, compute_jet_with_duals, get_primal_value
from ..definition import Density, Input, Model, ModelDocumentation, ModelExample, Parameter, SearchHints
from ..start_sampler import StartSampler
from .response_times import (
    FAMILY_NAME,
    LOG_SQRT_TWO_PI,
    REACTION_TIME_KEYWORDS,
    compute_mean_and_sd,
    compute_weighted_mean,
)

# Beyond this many SDs into the normal tail, the closed form suffers cancellation and the asymptotic series is exact.
_ASYMPTOTIC_THRESHOLD_SDS = 20.0
# The scan's values of σ, as fractions of the sample SD, and of μ, in σs above the minimum response.
_SCAN_SIGMA_FRACTIONS = np.concatenate([np.geomspace(0.01, 0.5, 14), [0.6, 0.7, 0.8, 0.9, 0.97]])
_SCAN_MU_OFFSETS = (0.4, 0.9, 1.4, 1.9, 2.5)


def _compute_asymptotic_log_density(y: FloatArray, mu: Any, sigma: Any, tau: Any) -> Any:
    """Use the series for Mills' ratio, Φ(−u) = φ(u)/u · (1 − 1/u² + 3/u⁴ − …), in a form that is regular at τ = 0."""
    z = (y - mu) / sigma
    u_times_tau = sigma - z * tau
    inverse_u_squared = np.square(tau / u_times_tau)
    series: Any = 1.0
    for coefficient in (13, 11, 9, 7, 5, 3, 1):
        series = 1 - coefficient * inverse_u_squared * series
    return np.log(series / u_times_tau) - 0.5 * z * z - LOG_SQRT_TWO_PI


def _compute_closed_form_log_density(
    order: int, z: FloatArray, rho: FloatArray, sigma: FloatArray, tau: FloatArray
) -> Jet:
    """Compute ln f = −ln τ − zρ + ρ²/2 + ln Φ(z − ρ), with derivatives to `order` in (μ, σ, τ).

    Here z = (y − μ)/σ and ρ = σ/τ. A name such as `d_z` is a partial derivative of ln f.
    """
    u = rho - z
    tail_probability = ndtr(-u)
    log_density = np.log(tail_probability) + rho * u - (0.5 * rho * rho + np.log(tau))
    if not order:
        return log_density, (), ()
    hazard = np.exp(-0.5 * u * u - LOG_SQRT_TWO_PI) / tail_probability
    d_z, d_rho = hazard - rho, u - hazard
    d_log_rho = rho * d_rho
    gradient = d_z * (-1 / sigma), (d_log_rho - z * d_z) * (1 / sigma), (1 + d_log_rho) * (-1 / tau)
    if order == 1:
        return log_density, gradient, ()
    d_z_z = hazard * d_rho
    d_rho_rho = 1 + d_z_z
    z_plus_rho = z + rho
    inverse_sigma_squared, inverse_tau_squared = sigma**-2.0, tau**-2.0
    # The derivatives of −d_z and of d_rho in ln σ.
    minus_d_z_log_sigma = d_z_z * z_plus_rho + rho
    d_rho_log_sigma = d_rho_rho * z_plus_rho
    d_mu_sigma = (d_z + minus_d_z_log_sigma) * inverse_sigma_squared
    d_mu_tau = d_rho_rho * -inverse_tau_squared
    d_sigma_tau = (d_rho + d_rho_log_sigma) * -inverse_tau_squared
    d_sigma_sigma = (z * (2 * d_z + minus_d_z_log_sigma) + rho * d_rho_log_sigma) * inverse_sigma_squared
    d_tau_tau = (1 + 2 * d_log_rho + rho * rho * d_rho_rho) * inverse_tau_squared
    hessian = (
        (d_z_z * inverse_sigma_squared, d_mu_sigma, d_mu_tau),
        (d_mu_sigma, d_sigma_sigma, d_sigma_tau),
        (d_mu_tau, d_sigma_tau, d_tau_tau),
    )
    return log_density, gradient, hessian


def _compute_log_density(y: Any, *, mu: Any, sigma: Any, tau: Any) -> Any:
    """Compute the ex-Gaussian log density, including the limits σ = 0 (exponential) and τ = 0 (normal)."""

    def compute_jet(order: int, mu: FloatArray, sigma: FloatArray, tau: FloatArray) -> Jet:
        """Evaluate the closed form, then overwrite the far left tail with the asymptotic series."""
        z, rho = np.atleast_1d((y - mu) / sigma), sigma / tau
        value, gradient, hessian = _compute_closed_form_log_density(order, z, rho, sigma, tau)
        is_tail = z < rho - _ASYMPTOTIC_THRESHOLD_SDS
        if np.any(is_tail):
            tail_y, *parameters = (np.broadcast_to(array, is_tail.shape)[is_tail] for array in (y, mu, sigma, tau))
            compute_tail = partial(_compute_asymptotic_log_density, tail_y)
            value[is_tail], tail_gradient, tail_hessian = compute_jet_with_duals(compute_tail, order, *parameters)
            tail_derivatives = chain(tail_gradient, *tail_hessian)
            for derivative, tail_derivative in zip(chain(gradient, *hessian), tail_derivatives, strict=True):
                derivative[is_tail] = tail_derivative
        return value, gradient, hessian

    is_exponential = get_primal_value(sigma) == 0
    log_density = 0.0 if np.all(is_exponential) else apply_custom_derivative(compute_jet, mu, sigma, tau)
    if np.any(is_exponential):
        exponential_log_density = np.where(y >= get_primal_value(mu), (mu - y) / tau - np.log(tau), -np.inf)
        log_density = np.where(is_exponential, exponential_log_density, log_density)
    return log_density


def _compute_cdf(y: FloatArray, *, mu: Any, sigma: Any, tau: Any) -> FloatArray:
    """Compute F(y) = Φ((y − μ)/σ) − τ·f(y)."""
    normal_cdf = np.where(sigma > 0, ndtr((y - mu) / sigma), y >= mu)
    return normal_cdf - tau * np.exp(_compute_log_density(y, mu=mu, sigma=sigma, tau=tau))


def _sample_responses(rng: np.random.Generator, shape: tuple[int, ...], *, mu: Any, sigma: Any, tau: Any) -> FloatArray:
    """Sample ex-Gaussian times."""
    return mu + sigma * rng.standard_normal(shape) + tau * rng.standard_exponential(shape)


def _compute_boundary_optima(y: FloatArray, weight: FloatArray, fixed: Mapping[str, float]) -> list[dict[str, Any]]:
    """Return the maximum-likelihood shifted exponential (σ = 0) and normal (τ = 0) distributions."""
    shift = fixed.get("mu", y.min(axis=-1, keepdims=True))
    mean = fixed.get("mu", compute_weighted_mean(y, weight))
    return [
        {"mu": shift, "sigma": 0.0, "tau": compute_weighted_mean(y - shift, weight)},
        {"mu": mean, "sigma": np.sqrt(compute_weighted_mean((y - mean) ** 2, weight)), "tau": 0.0},
    ]


def _compute_scan_points(y: FloatArray, weight: FloatArray) -> list[dict[str, Any]]:
    """Return paths from σ ≈ 0 to τ ≈ 0 that match the mean, and either the variance or the minimum response."""
    mean, sd = compute_mean_and_sd(y, weight)
    sigma = _SCAN_SIGMA_FRACTIONS * sd
    max_tau = mean - y.min(axis=-1, keepdims=True)
    taus = [np.sqrt(sd**2 - sigma**2), *(np.maximum(max_tau - offset * sigma, 0.1 * sd) for offset in _SCAN_MU_OFFSETS)]
    return [{"mu": mean - tau, "sigma": sigma, "tau": tau} for tau in taus]


def _sample_starts(sampler: StartSampler) -> dict[str, Any]:
    """Match the mean, and split the variance at random, because the sample skewness is too sensitive to outliers."""
    mean, sd = compute_mean_and_sd(sampler.observations.response, sampler.observations.weight)
    tau = sampler.draw_uniform(0.3, 0.98) * sd
    return {"mu": mean - tau, "sigma": np.sqrt(sd**2 - tau**2), "tau": tau}


EX_GAUSSIAN = Model(
    name="ex-gaussian",
    inputs=(),
    parameters=(
        Parameter("mu", "Mean of the normal part"),
        Parameter("sigma", "SD of the normal part", 0),
        Parameter("tau", "Mean of the exponential tail", 0),
    ),
    predict=_compute_log_density,
    density=Density(_compute_cdf, _sample_responses, _compute_boundary_optima),
    response=Input("y", "Reaction time", REACTION_TIME_KEYWORDS),
    documentation=ModelDocumentation(
        title="Ex-Gaussian (reaction times)",
        summary="Each time is a normal part plus an exponential part, which makes the long right tail.",
        equation=r"f(y) = \frac{1}{\tau}\,e^{\frac{\mu - y}{\tau} + \frac{\sigma^2}{2\tau^2}}"
        r"\,\Phi\!\left(\frac{y - \mu}{\sigma} - \frac{\sigma}{\tau}\right)",
        source="Hohle (1965), Journal of Experimental Psychology, 69, 382–386",
        family=FAMILY_NAME,
        example=ModelExample(
            "Simple reaction times (ex-Gaussian)",
            "500 simulated times, in milliseconds, to press a key when a light comes on.",
            lambda rng: {"trial": np.arange(1, 501)},
            {"y": "rt_ms"},
            {"mu": 450.0, "sigma": 40.0, "tau": 120.0},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_starts, compute_scan_points=_compute_scan_points),
)
