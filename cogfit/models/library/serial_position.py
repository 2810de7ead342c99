"""Serial position curves from the SIMPLE model of temporal distinctiveness."""

from typing import Any

import numpy as np
from scipy.special import expit

from ...numerics.arrays import BoolArray, FloatArray
from ..definition import (
    Input,
    Model,
    ModelDocumentation,
    ModelExample,
    Parameter,
    PlotHints,
    SearchHints,
)
from ..start_sampler import StartSampler
from .item_sums import ItemSet

_MAX_LIST_LENGTH = 200
_FAMILY_NAME = "Serial position"
_SOURCE = "Brown, Neath & Chater (2007), Psychological Review, 114, 539–576"
_DISTINCTIVENESS = Parameter("c", "Distinctiveness: how fast similarity falls with distance in log time", 0)


def _predict_serial_recall(x: Any, list_length: Any, *, c: Any, presentation_time: Any, recall_time: Any) -> Any:
    """Compute P(i) = 1 / Σⱼ exp(−c |ln Tᵢ − ln Tⱼ|), where Tⱼ is item j's age when position i = `x` is recalled.

    The sum runs over the whole list, whichever positions the data hold.
    """

    def compute_log_age(position: Any) -> Any:
        """Compute ln T for the item studied at `position`."""
        return np.log(np.maximum(list_length - position, 0) * presentation_time + x * recall_time)

    target_log_age = compute_log_age(x)
    summed_similarity: Any = 0.0
    for position in range(1, int(np.max(list_length)) + 1):
        similarity = np.exp(-c * np.abs(target_log_age - compute_log_age(position)))
        summed_similarity = summed_similarity + (position <= list_length) * similarity
    return 1 / summed_similarity


def compute_item_ages(
    list_length: int, output_position: int, presentation_time: float, recall_time: float
) -> FloatArray:
    """Return the time since each list item was presented, when serial recall reaches `output_position`."""
    return (list_length - np.arange(1.0, list_length + 1)) * presentation_time + output_position * recall_time


def compute_temporal_similarity(ages: FloatArray, target_age: float, c: float) -> FloatArray:
    """Return SIMPLE's similarity exp(−c |ln age − ln target_age|) for each of `ages`."""
    return np.exp(-c * np.abs(np.log(ages / target_age)))


def _predict_free_recall(x: FloatArray, list: FloatArray, valid_mask: BoolArray, *, c: Any, s: Any, t: Any) -> Any:
    """Sum each item's retrieval probabilities over all cues, up to 1. A list's items are its distinct ages `x`."""
    items, log_age = ItemSet.from_cells(valid_mask, [x, list]), np.log(x)

    def compute_similarity(cues: ItemSet) -> tuple[BoolArray, Any]:
        """Return whether each cue belongs to each cell's list, and their similarity."""
        is_same_list = cues.valid_mask & (cues.get_values(list) == list)
        return is_same_list, np.exp(-c * np.abs(log_age - cues.get_values(log_age)))

    def compute_retrieval_probability(cues: ItemSet) -> Any:
        """Apply the logistic threshold to each cue's discriminability."""
        is_same_list, similarity = compute_similarity(cues)
        return is_same_list * expit(similarity * normalized_slope - s * t)

    normalized_slope = s / items.sum_terms(lambda cues: np.multiply(*compute_similarity(cues)), x, c)
    return np.minimum(items.sum_terms(compute_retrieval_probability, x, c, s, t), 1.0)


def _sample_serial_recall_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts for the distinctiveness and the two intervals."""
    return {
        "c": sampler.draw_log_uniform(0.5, 200),
        "presentation_time": sampler.draw_log_uniform(0.2, 5),
        "recall_time": sampler.draw_log_uniform(0.2, 5),
    }


def _sample_free_recall_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts for the distinctiveness, and the threshold's slope and location."""
    return {
        "c": sampler.draw_log_uniform(2, 40),
        "s": sampler.draw_log_uniform(3, 16),
        "t": sampler.draw_uniform(0.4, 0.95),
    }


def is_valid_position(values: Any) -> Any:
    """Return the mask of `values` that are integers from 1 to the maximum list length."""
    return (values >= 1) & (values <= _MAX_LIST_LENGTH) & (values == np.round(values))


SIMPLE_SERIAL = Model(
    name="simple-serial",
    inputs=(
        Input(
            "x",
            "Serial position",
            ("position", "pos", "serial", "serialpos", "sp", "item"),
            lambda x, list_length: is_valid_position(x),
            f"must be a whole number from 1 to {_MAX_LIST_LENGTH}; if positions start at 0, add 1",
        ),
        Input(
            "list_length",
            "List length",
            ("length", "listlength"),
            lambda x, list_length: is_valid_position(list_length) & (list_length >= x),
            f"must be a whole number, from the serial position up to {_MAX_LIST_LENGTH}",
            compute_default=lambda x: float(np.max(x)),
        ),
    ),
    parameters=(
        _DISTINCTIVENESS,
        Parameter("presentation_time", "Time between items at study", 0, fixed=1.0),
        Parameter("recall_time", "Time between items at recall", 0, fixed=1.0),
    ),
    predict=_predict_serial_recall,
    predicts_probability=True,
    documentation=ModelDocumentation(
        title="SIMPLE (serial recall)",
        summary="An item is recalled as well as it stands out from its neighbours on a logarithmic time line.",
        equation=r"P(i) = \frac{1}{\sum_j e^{-c\,|\ln T_i - \ln T_j|}}",
        source=_SOURCE,
        family=_FAMILY_NAME,
        example=ModelExample(
            "Recalling in order",
            "Simulated serial recall of 300 lists of eight items.",
            lambda rng: {"position": np.arange(1, 9), "trials": np.full(8, 300)},
            {"y": "correct", "x": "position", "n": "trials", "fix": {"recall_time": 0.25}},
            {"c": 5.0},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_serial_recall_starts),
    plot_hints=PlotHints(is_continuous=False),
)

SIMPLE_FREE = Model(
    name="simple-free",
    inputs=(
        Input(
            "x",
            "Age at recall",
            ("age", "lag", "delay", "time", "seconds"),
            lambda x, **_: x > 0,
            "must be positive",
            description="Time from an item's presentation to the start of recall",
        ),
        Input(
            "list",
            "Kind of list",
            compute_default=lambda **_: 0.0,
            kind="label",
            description="Identifies lists of different lengths or rates, where they are fitted together",
        ),
    ),
    parameters=(
        _DISTINCTIVENESS,
        Parameter("s", "Sharpness of the threshold", 0),
        Parameter("t", "Threshold: the discriminability at which a cue succeeds half of the time", 0, 1),
    ),
    predict=_predict_free_recall,
    predicts_probability=True,
    depends_on="design",
    documentation=ModelDocumentation(
        title="SIMPLE (free recall)",
        summary="Items that stand out on a logarithmic time line pass a threshold for recall. "
        "Every item of the list needs a row.",
        equation=r"P(i) = \min\Big(1, \sum_j \frac{1}{1 + e^{-s\,(d_{ij} - t)}}\Big),\quad"
        r" d_{ij} = \frac{e^{-c\,|\ln T_i - \ln T_j|}}{\sum_k e^{-c\,|\ln T_i - \ln T_k|}}",
        source=_SOURCE,
        family=_FAMILY_NAME,
        example=ModelExample(
            "Recalling in any order",
            "Simulated free recall of 600 lists of 15 words, one every two seconds, with 12 seconds before recall.",
            lambda rng: {
                "position": np.arange(1, 16),
                "age_seconds": np.arange(40, 11, -2),
                "lists": np.full(15, 600),
            },
            {"y": "recalled", "x": "age_seconds", "n": "lists"},
            {"c": 13.0, "s": 8.0, "t": 0.58},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_free_recall_starts),
    plot_hints=PlotHints(is_continuous=False),
)
