"""Recognition memory: signal detection models, and the dual-process model that adds recollection."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ...errors import InputError
from ...numerics.arrays import BoolArray, FloatArray
from ...numerics.derivatives import get_primal_value
from ..definition import (
    Categories,
    Input,
    Model,
    ModelData,
    ModelDocumentation,
    ModelExample,
    Parameter,
    PlotHints,
    SearchHints,
)
from ..start_sampler import StartSampler

_DEFAULT_RATING_COUNT = 6
_MAX_RATING_COUNT = 20
# The upper bound on a criterion interval when both SDs are 1. An extreme rating that familiarity never produces puts
# its criterion on this bound; otherwise the criterion would diverge and invalidate the other parameters' SEs.
_MAX_UNIT_VARIANCE_WIDTH = 10.0
_OLD = Input("old", "Old item", ("old", "isold", "studied", "target", "signal", "present"), kind="flag")
_MEAN = Parameter("mu", "Mean strength of old items, in SDs of the new ones")
_CRITERION = Parameter("criterion", "The strength that divides the middle two ratings")
_COUNT = Input("y", "Count", ("count", "frequency", "freq", "n", "responses"))
_GREEN_AND_SWETS = "Green & Swets (1966), Signal Detection Theory and Psychophysics"


def _is_valid_rating(rating: FloatArray, **_: Any) -> BoolArray:
    """Return False for a missing-value code such as 99, and for a rare value far off the scale or between its steps."""
    levels, level_indices, row_counts = np.unique(rating, return_inverse=True, return_counts=True)
    if not 3 < len(levels) <= _MAX_RATING_COUNT + 3:
        return np.ones(len(rating), bool)
    gaps = np.diff(levels)
    middle = len(gaps) // 2
    # The largest gap between each level and the middle level.
    largest_gap = np.zeros(len(levels))
    largest_gap[middle + 1 :] = np.maximum.accumulate(gaps[middle:])
    largest_gap[:middle] = np.maximum.accumulate(gaps[:middle][::-1])[::-1]
    relative_gap = largest_gap / np.median(gaps)
    is_rare = row_counts <= np.median(row_counts) / 2
    is_integer = levels == np.round(levels)
    is_between_steps = ~is_integer & (is_integer.mean() > 0.7)
    is_outlier = (relative_gap > 10) | (is_rare & ((relative_gap > 2.5) | is_between_steps))
    return ~is_outlier[level_indices]


_RATING = Input(
    "rating",
    "Rating",
    ("rating", "confidence", "conf", "response", "resp"),
    _is_valid_rating,
    "must be on the scale that the other rows use",
    kind="rank",
)


def _compute_width_coefficients(rating_count: int) -> dict[str, FloatArray]:
    """Return each width's coefficient (−1, 0 or 1) in each criterion's offset from the middle one, lowest first."""
    middle, criterion_numbers = rating_count // 2, np.arange(1, rating_count)
    coefficients = {}
    for rating in range(2, rating_count):
        if rating > middle:
            coefficients[f"width{rating}"] = 1.0 * (criterion_numbers >= rating)
        else:
            coefficients[f"width{rating}"] = -1.0 * (criterion_numbers < rating)
    return coefficients


def _compute_rating_probability(
    rating_count: int, rating: FloatArray, mean: Any, sd: Any, criteria: Mapping[str, Any]
) -> Any:
    """Compute the probability that a normal strength falls between the two criteria of the zero-based `rating`."""
    rating_index = rating.astype(np.intp)
    lower = upper = criteria["criterion"] - mean
    for name, coefficients in _compute_width_coefficients(rating_count).items():
        lower = lower + criteria[name] * coefficients[np.maximum(rating_index - 1, 0)]
        upper = upper + criteria[name] * coefficients[np.minimum(rating_index, rating_count - 2)]
    is_lowest, is_highest = rating_index == 0, rating_index == rating_count - 1
    # Reflect into the lower tail, where the difference of CDFs keeps its precision.
    sign = np.where(is_highest | (~is_lowest & (get_primal_value(lower) > 0)), -1.0, 1.0)
    scale = sign / sd
    return ndtr(upper * scale) * (sign * ~is_highest) - ndtr(lower * scale) * (sign * ~is_lowest)


def _predict_signal_detection(
    rating_count: int, old: FloatArray, rating: FloatArray, *, mu: Any, sigma: Any, **criteria: Any
) -> Any:
    """Compute P(rating) for strengths that are N(mu, sigma²) for old items and N(0, 1) for new ones."""
    return _compute_rating_probability(rating_count, rating, mu * old, sigma * old + (1 - old), criteria)


def _predict_dual_process(
    rating_count: int, old: FloatArray, rating: FloatArray, *, mu: Any, R: Any, **criteria: Any
) -> Any:
    """Mix equal-variance familiarity with recollection, which gives old items the top rating with probability `R`."""
    p_familiarity = _compute_rating_probability(rating_count, rating, mu * old, 1.0, criteria)
    return p_familiarity + R * old * (1.0 * (rating == rating_count - 1) - p_familiarity)


def _predict_yes_no(old: FloatArray, *, d: Any, c: Any, sigma: Any) -> Any:
    """Compute the hit rate for old items and the false-alarm rate for new ones."""
    return ndtr((d * (old - 0.5) - c) / (sigma * old + (1 - old)))


def _sample_rating_starts(rating_count: int, sampler: StartSampler) -> dict[str, Any]:
    """Draw starts with criteria from the z-scores of the cumulative rating proportions, as on a z-ROC."""
    observations = sampler.observations
    counts = observations.response * observations.weight
    old, rating = observations.inputs["old"], observations.inputs["rating"]

    def compute_z_scores(cell_counts: FloatArray) -> FloatArray:
        """Compute the probit of the smoothed cumulative proportion below each criterion."""
        totals = [np.sum(cell_counts * (rating == code), -1, keepdims=True) for code in range(rating_count)]
        cumulative_counts = np.cumsum(np.concatenate(totals, -1) + 0.2, axis=-1)
        return ndtri(cumulative_counts[..., :-1] / cumulative_counts[..., -1:])

    z_new, z_old = compute_z_scores(counts * (1 - old)), compute_z_scores(counts * old)
    d_prime = np.mean(z_new - z_old, axis=-1, keepdims=True)
    widths = np.diff((z_new + z_old + d_prime) / 2)
    starts = {
        "mu": d_prime * sampler.draw_uniform(0.5, 1.3),
        "sigma": sampler.draw_log_uniform(0.9, 1.6),
        "R": sampler.draw_uniform(0.02, 0.5),
        "criterion": z_new[..., rating_count // 2 - 1, None] + sampler.draw_uniform(-0.05, 0.05),
    }
    for index in range(rating_count - 2):
        starts[f"width{index + 2}"] = widths[..., index, None] * sampler.draw_uniform(0.95, 1.15)
    return starts


def _sample_yes_no_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts for the sensitivity, the bias and the old items' SD."""
    return {
        "d": sampler.draw_uniform(0, 2.5),
        "c": sampler.draw_uniform(-1, 1),
        "sigma": sampler.draw_log_uniform(0.8, 1.6),
    }


def _build_criterion_expressions(rating_count: int) -> dict[str, str]:
    """Express the criteria c1, c2… in the middle criterion and the widths. Two ratings need none."""
    if rating_count == 2:
        return {}
    width_coefficients = _compute_width_coefficients(rating_count)
    expressions = {}
    for index in range(rating_count - 1):
        terms = ["criterion"]
        for name, coefficients in width_coefficients.items():
            if coefficients[index]:
                terms.append(f"+ {name}" if coefficients[index] > 0 else f"- {name}")
        expressions[f"c{index + 1}"] = " ".join(terms)
    return expressions


def _build_rating_model(model: Model, predict: Callable[..., Any], rating_count: int = _DEFAULT_RATING_COUNT) -> Model:
    """Add the criteria for `rating_count` ratings to `model`. Non-negative widths keep the criteria in order."""

    def specialize_model(data: ModelData) -> Model:
        """Rebuild the model for the number of ratings in `data`."""
        observed_count = len(data.labels["rating"])
        if not 2 <= observed_count <= _MAX_RATING_COUNT:
            noun = "values" if observed_count > 1 else "value"
            raise InputError(
                f"The rating takes {observed_count:,} different {noun}, and the model needs from 2 to "
                f"{_MAX_RATING_COUNT}. Choose another column, or group a fine scale, as in floor(rating / 10).",
                "columns",
            )
        return _build_rating_model(model, predict, observed_count)

    has_sigma = any(parameter.name == "sigma" for parameter in model.parameters)
    max_width = np.inf if has_sigma else _MAX_UNIT_VARIANCE_WIDTH
    widths = [
        Parameter(f"width{rating}", f"Distance between the criteria around rating {rating}", 0, max_width)
        for rating in range(2, rating_count)
    ]
    return replace(
        model,
        parameters=(*model.parameters, _CRITERION, *widths),
        predict=partial(predict, rating_count),
        categories=Categories("rating", lambda **_: (0, rating_count)),
        derived_quantities={**model.derived_quantities, **_build_criterion_expressions(rating_count)},
        specialize=specialize_model,
        search_hints=SearchHints(sample_starts=partial(_sample_rating_starts, rating_count)),
    )


def _build_rating_example(title: str, description: str, **true_parameters: float) -> ModelExample:
    """Build an example with 300 old and 300 new items on a six-point scale."""
    return ModelExample(
        title,
        description,
        lambda rng: {"old": np.repeat([0, 1], 6), "rating": np.tile(np.arange(1, 7), 2), "count": 50},
        {"y": "count", "columns": {"old": "old", "rating": "rating"}},
        true_parameters | {"criterion": 0.6, "width2": 0.6, "width3": 0.5, "width4": 0.4, "width5": 0.5},
        seed=1,
    )


# The rating models' common declarations, without the criteria.
_BASE_RATING_MODEL = Model(
    name="signal-detection",
    inputs=(_OLD, _RATING),
    parameters=(_MEAN, Parameter("sigma", "SD of the old items' strength, that of new ones being 1", 0)),
    predict=_predict_signal_detection,
    response=_COUNT,
    derived_quantities={"da": "mu * sqrt(2 / (1 + sigma^2))"},
    documentation=ModelDocumentation(
        title="Signal detection (unequal variance)",
        summary="Each item has a normal strength, higher and more varied if it is old, "
        "and criteria cut it into ratings.",
        equation=r"P(\text{rating} > k \mid \text{old}) = \Phi\!\left(\frac{\mu - c_k}{\sigma}\right)",
        source=_GREEN_AND_SWETS,
        family="Recognition",
        example=_build_rating_example(
            "Confidence ratings",
            "300 old and 300 new words, rated from 1 (sure new) to 6. The z-ROC's slope is 1/σ.",
            mu=1.4,
            sigma=1.3,
        ),
    ),
    search_hints=SearchHints(sample_starts=partial(_sample_rating_starts, _DEFAULT_RATING_COUNT)),
    plot_hints=PlotHints(plot_type="roc", is_continuous=False),
)

SIGNAL_DETECTION = _build_rating_model(_BASE_RATING_MODEL, _predict_signal_detection)

EQUAL_VARIANCE = _build_rating_model(
    replace(
        _BASE_RATING_MODEL,
        name="signal-detection-equal",
        parameters=(replace(_MEAN, description="d′: the distance between old and new items, in SDs"),),
        derived_quantities={},
        documentation=replace(
            _BASE_RATING_MODEL.documentation,
            title="Signal detection (equal variance)",
            summary="Old items are stronger than new ones by d′ and vary as much, so the ROC is symmetric.",
            equation=r"P(\text{rating} > k \mid \text{old}) = \Phi(\mu - c_k)",
            example=_build_rating_example("A symmetric ROC", "Ratings of 300 signal and 300 noise trials.", mu=1.2),
        ),
    ),
    partial(_predict_signal_detection, sigma=1.0),
)

DUAL_PROCESS = _build_rating_model(
    replace(
        _BASE_RATING_MODEL,
        name="dual-process",
        parameters=(
            Parameter("R", "Probability that an old item is recollected", 0, 1),
            Parameter("mu", "Familiarity of old items, in SDs", 0),
        ),
        derived_quantities={},
        documentation=replace(
            _BASE_RATING_MODEL.documentation,
            title="Dual process",
            summary="Some old items are recollected and get the top rating. The rest are judged by their familiarity.",
            equation=r"P(\text{rating} > k \mid \text{old}) = R + (1 - R)\,\Phi(\mu - c_k)",
            source="Yonelinas (1994), Journal of Experimental Psychology: Learning, Memory, and Cognition, 20, "
            "1341–1354",
            example=_build_rating_example(
                "Recollection and familiarity",
                "Recollection lifts the ROC's left end and bends the z-ROC.",
                R=0.3,
                mu=0.9,
            ),
        ),
    ),
    _predict_dual_process,
)

YES_NO = Model(
    name="signal-detection-yes-no",
    inputs=(_OLD,),
    parameters=(
        Parameter("d", "d′: the distance between old and new items, in SDs of the new ones"),
        Parameter("c", "Bias towards no: the criterion's distance from the midpoint"),
        replace(_BASE_RATING_MODEL.parameters[1], fixed=1.0),
    ),
    predict=_predict_yes_no,
    predicts_probability=True,
    response=Input("y", "Said yes", ("yes", "saidold", "said", "response", "resp", "detected")),
    default_noise="binomial",
    documentation=ModelDocumentation(
        title="Signal detection (yes or no)",
        summary="Hits and false alarms give a sensitivity and a bias. σ can be freed if the bias varies by condition.",
        equation=r"H = \Phi\!\left(\frac{d/2 - c}{\sigma}\right),\; F = \Phi(-d/2 - c)",
        source=_GREEN_AND_SWETS,
        family="Recognition",
        example=ModelExample(
            "Yes or no, under three payoffs",
            "Payoffs move the criterion along one ROC, so c is separate for each while d′ is shared.",
            lambda rng: {"payoff": np.repeat(["lax", "neutral", "strict"], 2), "old": [0, 1] * 3, "trials": 150},
            {"y": "yes", "n": "trials", "columns": {"old": "old"}, "vary": {"c": "payoff"}},
            {"d": 1.3, "c[lax]": -0.6, "c[neutral]": 0.0, "c[strict]": 0.6},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_yes_no_starts),
    plot_hints=PlotHints(plot_type="roc", is_continuous=False),
)
