"""Two-category classification by similarity to every exemplar (GCM) or to each category's prototype."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ...errors import InputError
from ...numerics.arrays import BoolArray, FloatArray
from ..definition import (
    Input,
    Model,
    ModelData,
    ModelDocumentation,
    ModelExample,
    Parameter,
    PlotHints,
    SearchHints,
    get_numbered_inputs,
)
from ..start_sampler import StartSampler
from .item_sums import ItemSet

_MAX_DIMENSIONS = 16
# Added to a summed similarity before its logarithm. It has an effect only where every similarity has underflowed.
_MIN_SIMILARITY = 1e-300
_INPUTS = (
    Input(
        "dimensions",
        "Dimensions",
        ("dimension", "dim", "d", "feature"),
        is_multi_column=True,
        description="The stimulus's coordinates, with a column for each dimension",
    ),
    Input(
        "member",
        "Trained category",
        ("member", "trained", "category"),
        lambda member, **_: np.isnan(member) | (member == 0) | (member == 1),
        "must be 1 for the category whose choices are counted, 0 for the other, and empty for a transfer item",
        allows_missing=True,
        description='1 if trained as the counted category, 0 as the other, and empty for a new item: category == "A"',
    ),
)
_SENSITIVITY = Parameter("c", "Sensitivity: how fast similarity falls with distance", 0)
_FIRST_WEIGHT = Parameter("w1", "Attention weight of the first dimension", 0, 1)
_BIAS = Parameter("bias", "Bias towards the counted category; 0.5 is unbiased", 0, 1)
_METRIC = Parameter("r", "Metric: 1 is city-block, for separable dimensions, and 2 is Euclidean", 1, 10, fixed=1.0)
_RESPONSE_SCALING = Parameter(
    "gamma", "Response scaling: 1 is probability matching, and larger values are more deterministic", 0, fixed=1.0
)
_DISTANCE_LATEX = r"d = \Big(\sum_k w_k\,|\Delta_k|^r\Big)^{1/r}"


def _get_attention_parameter_name(dimension: int) -> str:
    """Return the name of the stick-breaking fraction for the one-based `dimension`."""
    return "w1" if dimension == 1 else f"share{dimension}"


def _compute_minkowski_distance(first: list[FloatArray], second: list[FloatArray], parameters: dict[str, Any]) -> Any:
    """Compute the attention-weighted distance between two lists of coordinates.

    The weights use stick-breaking: each dimension takes a fraction of the remainder, so box bounds keep the sum at 1.
    """
    r = parameters["r"]
    fractions = [parameters[_get_attention_parameter_name(dimension)] for dimension in range(1, len(first))]
    remaining_weight = 1.0
    power_sum: Any = 0.0
    for fraction, first_coordinate, second_coordinate in zip([*fractions, 1.0], first, second, strict=True):
        power_sum = power_sum + remaining_weight * fraction * np.abs(first_coordinate - second_coordinate) ** r
        remaining_weight = remaining_weight * (1 - fraction)
    return power_sum if isinstance(r, float) and r == 1 else power_sum ** (1 / r)


def _apply_choice_rule(log_ratio: Any, bias: Any) -> Any:
    """Compute P(category 1) by the biased Luce choice rule, from the log ratio of the two categories' strengths."""
    biased_strength = bias * expit(log_ratio)
    return biased_strength / (biased_strength + (1 - bias) * expit(-log_ratio))


def _predict_gcm(member: FloatArray, valid_mask: BoolArray, *, c: Any, bias: Any, gamma: Any, **arguments: Any) -> Any:
    """Compute P(category 1) from the summed similarity to each category's exemplars."""
    coordinates = get_numbered_inputs(arguments, "dimensions")

    def compute_similarity(exemplars: ItemSet) -> Any:
        """Compute exp(−c·distance) between each cell and each of the `exemplars`."""
        exemplar_coordinates = [exemplars.get_values(column) for column in coordinates]
        distance = _compute_minkowski_distance(coordinates, exemplar_coordinates, arguments)
        return exemplars.valid_mask * np.exp(-c * distance)

    def compute_log_strength(category: int) -> Any:
        """Compute the log of the summed similarity to the exemplars of `category`."""
        exemplars = ItemSet.from_cells(valid_mask & (member == category), coordinates)
        return np.log(exemplars.sum_terms(compute_similarity, c, member) + _MIN_SIMILARITY)

    return _apply_choice_rule(gamma * (compute_log_strength(1) - compute_log_strength(0)), bias)


def _predict_prototype(member: FloatArray, valid_mask: BoolArray, *, c: Any, bias: Any, **arguments: Any) -> Any:
    """Compute P(category 1) from the distance to each category's mean exemplar."""
    coordinates = get_numbered_inputs(arguments, "dimensions")

    def compute_distance(category: int) -> Any:
        """Compute each cell's distance to the prototype of `category`."""
        exemplars = ItemSet.from_cells(valid_mask & (member == category), coordinates)
        exemplar_count = exemplars.valid_mask.sum(axis=0)
        prototype = [
            np.sum(exemplars.get_values(column) * exemplars.valid_mask, axis=0) / exemplar_count
            for column in coordinates
        ]
        return _compute_minkowski_distance(coordinates, prototype, arguments)

    return _apply_choice_rule(c * (compute_distance(0) - compute_distance(1)), bias)


def _sample_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts with roughly equal attention weights, and a sensitivity scaled to the coordinates' range."""
    coordinates = get_numbered_inputs(sampler.observations.inputs, "dimensions")
    mean_range = np.mean([np.ptp(column, axis=-1, keepdims=True) for column in coordinates], axis=0)
    fractions = {
        _get_attention_parameter_name(dimension): sampler.draw_uniform(0.1, 1.8) / (len(coordinates) - dimension + 1)
        for dimension in range(1, len(coordinates))
    }
    return fractions | {
        "c": sampler.draw_log_uniform(1, 20) / (mean_range + (mean_range == 0)),
        "bias": sampler.draw_uniform(0.35, 0.65),
        "r": sampler.draw_uniform(1, 2.5),
        "gamma": sampler.draw_log_uniform(0.5, 3),
    }


def _specialize_model(model: Model, data: ModelData) -> Model:
    """Return `model` with attention parameters for the number of dimensions in `data`."""
    dimension_count = len(get_numbered_inputs(data.values, "dimensions"))
    if dimension_count > _MAX_DIMENSIONS:
        raise InputError(
            f"There are {dimension_count} dimensions, and this model takes at most {_MAX_DIMENSIONS}.", "columns"
        )
    for category in (1, 0):
        if not np.any(data.values["member"] == category):
            raise InputError(
                f"No training item has member = {category}, but both categories need some. Give an expression that "
                'is 1 for one category and 0 for the other, such as category == "A".',
                "columns",
            )
    attention_parameters = [_FIRST_WEIGHT] if dimension_count > 1 else []
    weight_expressions, remainder = {}, "(1 - w1)"
    for dimension in range(2, dimension_count):
        name = _get_attention_parameter_name(dimension)
        description = f"Proportion of the remaining attention paid to dimension {dimension}"
        attention_parameters.append(Parameter(name, description, 0, 1))
        weight_expressions[f"w{dimension}"] = f"{remainder}*{name}"
        remainder += f"*(1 - {name})"
    if dimension_count > 1:
        weight_expressions[f"w{dimension_count}"] = remainder
    parameters = (_SENSITIVITY, *attention_parameters, *model.parameters[2:])
    return replace(model, parameters=parameters, derived_quantities=weight_expressions)


def _build_example_columns(rng: np.random.Generator) -> dict[str, Any]:
    """Build a 5 × 5 grid of stimuli, with five training items in each category."""
    size, angle = np.repeat(np.arange(1, 6), 5), np.tile(np.arange(1, 6), 5)
    member = np.full(25, np.nan)
    member[[0, 2, 6, 8, 15]] = 1
    member[[9, 16, 18, 22, 24]] = 0
    return {"size": size, "angle": angle, "trained_as_a": member, "trials": np.full(25, 80)}


def _build_categorization_model(
    name: str, title: str, predict: Callable[..., Any], extra_parameters: tuple[Parameter, ...], **documentation: Any
) -> Model:
    """Build a two-dimensional model that specializes to the data's number of dimensions."""
    example = ModelExample(
        f"Sorting shapes ({title.split(' (')[0].lower()})",
        "Simulated choices of category A for 25 shapes, of which ten were trained and the rest are new.",
        _build_example_columns,
        {"y": "chose_a", "n": "trials", "columns": {"dimensions": "size, angle", "member": "trained_as_a"}},
        {"c": 1.4, "w1": 0.7, "bias": 0.45},
    )
    model = Model(
        name=name,
        inputs=_INPUTS,
        parameters=(_SENSITIVITY, _FIRST_WEIGHT, _BIAS, *extra_parameters),
        predict=predict,
        predicts_probability=True,
        response=Input("y", "Choices", description="How often the counted category was chosen"),
        depends_on="design",
        documentation=ModelDocumentation(title=title, family="Categorisation", example=example, **documentation),
        search_hints=SearchHints(sample_starts=_sample_starts),
        plot_hints=PlotHints(plot_type="observed", is_continuous=False),
    )
    return replace(model, specialize=partial(_specialize_model, model))


GCM = _build_categorization_model(
    "gcm",
    "Generalised context model (GCM)",
    _predict_gcm,
    (_METRIC, _RESPONSE_SCALING),
    summary="A stimulus is assigned to the category whose remembered training items it most resembles.",
    equation=r"P(A) = \frac{\mathit{bias}\,S_A^\gamma}"
    r"{\mathit{bias}\,S_A^\gamma + (1 - \mathit{bias})\,S_B^\gamma},"
    r"\quad S_A = \sum_{j \in A} e^{-c\,d_j},\quad " + _DISTANCE_LATEX,
    source="Nosofsky (1986), Journal of Experimental Psychology: General, 115, 39–57",
)

PROTOTYPE = _build_categorization_model(
    "prototype",
    "Prototype model",
    _predict_prototype,
    (_METRIC,),
    summary="A stimulus is assigned to the category whose average training item it most resembles.",
    equation=r"P(A) = \frac{\mathit{bias}\,e^{-c\,d_A}}"
    r"{\mathit{bias}\,e^{-c\,d_A} + (1 - \mathit{bias})\,e^{-c\,d_B}},"
    r"\quad " + _DISTANCE_LATEX,
    source="Reed (1972), Cognitive Psychology, 3, 382–407",
)
