"""Forgetting and practice curves."""

from functools import partial
from typing import Any

import numpy as np

from ...numerics.derivatives import compute_logistic, get_primal_value, sum_last_axis
from ..definition import Input, Model, ModelDocumentation, ModelExample, Parameter, SearchHints
from ..start_sampler import StartSampler

FAMILY_NAME = "Forgetting and practice"
_DELAY_KEYWORDS = ("delay", "lag", "interval", "retention", "time", "t", "day", "week", "hour", "minute", "second")
_DELAY = Input("x", "Delay", _DELAY_KEYWORDS)
_LOG_DELAY = Input("x", "Delay", _DELAY_KEYWORDS, lambda x: x > -1, "must be greater than −1")
_AMPLITUDE = Parameter("a", "Performance with no delay, above the asymptote")
_RATE = Parameter("b", "Rate of forgetting")
_ASYMPTOTE = Parameter("c", "Asymptote: the level that remains after a very long time", fixed=0.0)
_RUBIN_AND_WENZEL = "Rubin & Wenzel (1996), Psychological Review, 103, 734–760"


def _predict_retention(x: Any, *, r: Any, gamma: Any) -> Any:
    """Compute logistic(r·γ^x)."""
    # The exponential is three times faster than the power.
    decay = np.exp(x * np.log(gamma)) if np.all(get_primal_value(gamma) > 0) else gamma**x
    return compute_logistic(r * decay)


def _add_asymptote(curve: Any, c: Any) -> Any:
    """Return curve + c, skipping the addition if `c` is fixed at zero."""
    return curve if isinstance(c, float) and c == 0 else curve + c


def _predict_power(x: Any, *, a: Any, b: Any, c: Any = 0.0) -> Any:
    """Compute the power law a·(x + 1)^−b + c."""
    return _add_asymptote(a * (x + 1) ** -b, c)


def _predict_exponential(x: Any, *, a: Any, b: Any, c: Any = 0.0) -> Any:
    """Compute the exponential decay a·exp(−b·x) + c."""
    return _add_asymptote(a * np.exp(-b * x), c)


def _predict_hyperbolic(x: Any, *, a: Any, b: Any, c: Any = 0.0) -> Any:
    """Compute the hyperbolic decay a / (1 + b·x) + c."""
    return _add_asymptote(a / (1 + b * x), c)


def _predict_logarithmic(x: Any, *, a: Any, b: Any, c: Any = 0.0) -> Any:
    """Compute the logarithmic decay max(a − b·ln(x + 1), c)."""
    return np.maximum(a - b * np.log1p(x), c)


def _sample_decay_rate(sampler: StartSampler, time: Any) -> Any:
    """Draw a positive decay rate on the scale of 1 / `time`."""
    return sampler.draw_log_uniform(0.02, 5) / sampler.draw_scale(time)


def _sample_retention_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw random starts. The first is the weighted regression of ln(log odds) on the delay."""
    observations = sampler.observations
    x = observations.inputs["x"]
    proportion = np.clip((observations.response * observations.weight + 0.5) / (observations.weight + 1), 0.51, 0.999)
    log_odds = np.log(proportion / (1 - proportion))
    weight = observations.weight * proportion * (1 - proportion) * log_odds**2
    log_strength = np.log(log_odds)
    mean_x = sum_last_axis(weight * x) / sum_last_axis(weight)
    mean_log_strength = sum_last_axis(weight * log_strength) / sum_last_axis(weight)
    random_slope = -_sample_decay_rate(sampler, x)
    regression_slope = sum_last_axis(weight * (x - mean_x) * log_strength) / sum_last_axis(weight * (x - mean_x) ** 2)
    slope = np.fmin(regression_slope, random_slope / 1000)
    is_first_start = np.arange(sampler.start_count)[:, None] == 0
    return {
        "gamma": np.exp(np.where(is_first_start, slope, random_slope)),
        "r": np.where(is_first_start, np.exp(mean_log_strength - slope * mean_x), sampler.draw_log_uniform(0.2, 8)),
    }


def _sample_decay_starts(
    sampler: StartSampler, *, uses_log_time: bool = False, decay_probability: float = 0.8
) -> dict[str, Any]:
    """Draw starts for a, b and c, in which the rate b is positive with `decay_probability`."""
    x, response = sampler.observations.inputs["x"], sampler.observations.response
    time = np.log1p(x) if uses_log_time else x
    rate = sampler.draw_sign(decay_probability) * _sample_decay_rate(sampler, time)
    return {"a": sampler.draw_cell_value(response), "b": rate, "c": response.min(axis=-1, keepdims=True) / 2}


def _sample_logarithmic_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw a line through the first response that falls by about the response range, and a floor near the minimum."""
    log_time, response = np.log1p(sampler.observations.inputs["x"]), sampler.observations.response
    time_range = np.ptp(log_time, axis=-1, keepdims=True)
    response_range = np.ptp(response, axis=-1, keepdims=True)
    b = sampler.draw_sign(0.85) * sampler.draw_log_uniform(0.1, 2.5) * response_range / (time_range + (time_range == 0))
    floor = response.min(axis=-1, keepdims=True) + sampler.draw_uniform(0, 0.4) * response_range
    return {"a": response[..., :1] + b * log_time[..., :1], "b": b, "c": floor}


def _build_example(curve_name: str, true_parameters: dict[str, float]) -> ModelExample:
    """Build the word-recall example for one forgetting curve."""
    return ModelExample(
        f"Forgetting words ({curve_name})",
        "Simulated recall of 200 words at each of ten delays.",
        lambda rng: {"delay_days": [0, 1, 2, 3, 5, 7, 10, 14, 21, 28], "trials": np.full(10, 200)},
        {"y": "correct", "x": "delay_days", "n": "trials"},
        true_parameters,
    )


RETENTION_EXAMPLE = _build_example("decaying strength", {"gamma": 0.85, "r": 2.5})

RETENTION = Model(
    name="retention",
    inputs=(_DELAY,),
    parameters=(
        Parameter("gamma", "Proportion of the strength retained over one unit of delay", 0, 1),
        Parameter("r", "Memory strength with no delay", 0),
    ),
    predict=_predict_retention,
    predicts_probability=True,
    documentation=ModelDocumentation(
        title="Retention (decaying strength)",
        summary="A memory strength decays by a constant factor, and accuracy falls with it towards guessing "
        "at one half.",
        equation=r"P(x) = \frac{1}{1 + e^{-r\,\gamma^{x}}}",
        source="Busemeyer & Diederich (2010), Cognitive Modeling, chapter 3",
        family=FAMILY_NAME,
        example=RETENTION_EXAMPLE,
    ),
    search_hints=SearchHints(sample_starts=_sample_retention_starts),
)

POWER = Model(
    name="power",
    inputs=(_LOG_DELAY,),
    parameters=(_AMPLITUDE, _RATE, _ASYMPTOTE),
    predict=_predict_power,
    documentation=ModelDocumentation(
        title="Power law",
        summary="The relative rate of forgetting is high at first and decreases with the delay.",
        equation=r"f(x) = a\,(x + 1)^{-b} + c",
        source="Wixted & Ebbesen (1991), Psychological Science, 2, 409–415",
        family=FAMILY_NAME,
        example=_build_example("power law", {"a": 0.9, "b": 0.4}),
    ),
    search_hints=SearchHints(
        sample_starts=partial(_sample_decay_starts, uses_log_time=True), linear_parameters=("a", "c")
    ),
)

EXPONENTIAL = Model(
    name="exponential",
    inputs=(_DELAY,),
    parameters=(_AMPLITUDE, _RATE, _ASYMPTOTE),
    predict=_predict_exponential,
    documentation=ModelDocumentation(
        title="Exponential",
        summary="A constant proportion of what remains is lost in each unit of time.",
        equation=r"f(x) = a\,e^{-b\,x} + c",
        source=_RUBIN_AND_WENZEL,
        family=FAMILY_NAME,
        example=_build_example("exponential", {"a": 0.85, "b": 0.1}),
    ),
    search_hints=SearchHints(sample_starts=_sample_decay_starts, linear_parameters=("a", "c")),
)

HYPERBOLIC = Model(
    name="hyperbolic",
    inputs=(Input("x", "Delay", _DELAY_KEYWORDS, lambda x: x >= 0, "cannot be negative"),),
    parameters=(_AMPLITUDE, Parameter("b", _RATE.description, 0), _ASYMPTOTE),
    predict=_predict_hyperbolic,
    documentation=ModelDocumentation(
        title="Hyperbolic",
        summary="Retention falls as interference accumulates, and is halved at a delay of 1/b.",
        equation=r"f(x) = \frac{a}{1 + b\,x} + c",
        source=_RUBIN_AND_WENZEL,
        family=FAMILY_NAME,
        example=_build_example("hyperbolic", {"a": 0.9, "b": 0.2}),
    ),
    search_hints=SearchHints(
        sample_starts=partial(_sample_decay_starts, decay_probability=1.0), linear_parameters=("a", "c")
    ),
)

LOGARITHMIC = Model(
    name="logarithmic",
    inputs=(_LOG_DELAY,),
    parameters=(
        Parameter("a", "Performance with no delay"),
        _RATE,
        Parameter("c", "Asymptote: the floor at which forgetting stops", fixed=0.0),
    ),
    predict=_predict_logarithmic,
    documentation=ModelDocumentation(
        title="Logarithmic",
        summary="The same amount is lost each time the delay doubles, until a floor is reached.",
        equation=r"f(x) = \max\big(a - b\,\ln(x + 1),\ c\big)",
        source=_RUBIN_AND_WENZEL,
        family=FAMILY_NAME,
        example=_build_example("logarithmic", {"a": 0.9, "b": 0.18}),
    ),
    search_hints=SearchHints(sample_starts=_sample_logarithmic_starts),
)
