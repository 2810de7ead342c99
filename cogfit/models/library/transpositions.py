"""Transposition gradients from SIMPLE: which item is recalled at each output position."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..definition import Categories, Input, ModelExample
from .serial_position import SIMPLE_SERIAL, is_valid_position

_POSITION, _LIST_LENGTH = SIMPLE_SERIAL.inputs[:2]


def _predict_transpositions(x: Any, item: Any, list_length: Any, **parameters: Any) -> Any:
    """Compute P(`item` is recalled at position `x`): P(correct) times the item's similarity to the correct one."""
    target_age, item_age = (
        (list_length - position) * parameters["presentation_time"] + x * parameters["recall_time"]
        for position in (x, item)
    )
    similarity = np.exp(-parameters["c"] * np.abs(np.log(target_age / item_age)))
    return similarity * SIMPLE_SERIAL.predict(x=x, list_length=list_length, **parameters)


def _is_valid_list_length(x: Any, item: Any, list_length: Any) -> Any:
    """Return the mask of rows whose `list_length` is a valid position no smaller than `x` and `item`."""
    return is_valid_position(list_length) & (list_length >= np.maximum(x, item))


SIMPLE_TRANSPOSITIONS = replace(
    SIMPLE_SERIAL,
    name="simple-transpositions",
    inputs=(
        replace(
            _POSITION,
            label="Output position",
            column_keywords=("output", "outpos"),
            is_valid=lambda x, **_: is_valid_position(x),
        ),
        Input(
            "item",
            "Study position",
            ("item", "input", "study", "serial"),
            lambda item, **_: is_valid_position(item),
            _POSITION.requirement,
        ),
        replace(
            _LIST_LENGTH,
            is_valid=_is_valid_list_length,
            compute_default=lambda x, item: float(max(x.max(), item.max())),
        ),
    ),
    predict=_predict_transpositions,
    categories=Categories("item", lambda list_length, **_: (1, list_length)),
    response=Input("y", "Count", ("count", "frequency", "freq", "n")),
    default_noise="",
    documentation=replace(
        SIMPLE_SERIAL.documentation,
        title="SIMPLE (transpositions)",
        summary="Each output position is filled by an item near the right one in log time, "
        "so most errors are neighbours.",
        equation=r"P(j \mid i) = \frac{e^{-c\,|\ln T_i - \ln T_j|}}{\sum_k e^{-c\,|\ln T_i - \ln T_k|}}",
        family="Serial position",
        example=ModelExample(
            "Transposition gradients",
            "240 lists of six items: how often each item was recalled at each position.",
            lambda rng: {"output_position": np.repeat(range(1, 7), 6), "item": np.tile(range(1, 7), 6), "count": 40},
            {"y": "count", "x": "output_position", "columns": {"item": "item"}, "fix": {"recall_time": 0.5}},
            {"c": 7.0},
        ),
    ),
    plot_hints=replace(SIMPLE_SERIAL.plot_hints, plot_type="transpositions"),
)
