"""Continuous reports of an angle, such as a color or an orientation."""

from itertools import permutations
from typing import Any

import numpy as np

from ...data.column_expressions import quote_column_name
from ...data.table import Table
from ...detection.column_roles import is_row_counter, is_signed
from ...detection.vocabulary import match_keywords
from ...models.definition import Model
from ...numerics.arrays import FloatArray
from ..conditions import find_strongest_factor, list_factors
from ..model_roles import RESPONSE_WORDS, infer_model_roles
from ..samples import get_measure_samples

_TWO_PI = 2 * np.pi
_PERIODS = {_TWO_PI: "", 180.0: " * pi/90", 360.0: " * pi/180"}  # the conversion of each period to radians
_ROUNDING_MARGIN = 1.02
_MIN_DISTINCT_ANGLES = 30
_MIN_RESULTANT_LENGTH = 0.2  # of errors around zero
_MAX_UNIFORM_RESULTANT_LENGTH = 0.25
_MAX_ANGLE_COLUMNS = 12
_MIN_EDGE_ERROR_COUNT = 4


def find_angle_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the error, or the response and its target, in radians, with any lures and the factor that affects it."""
    numbers = get_measure_samples(table)
    roles = infer_model_roles(table, model)
    lure_names = [name for name in numbers if _is_lure(name, model)]
    columns = {}
    error_name = roles.options["y"] if "y" in roles.matched_roles else ""
    period = _find_error_period(numbers[error_name]) if error_name in numbers else 0
    if period:
        response_name, errors = error_name, numbers[error_name]
    elif match := _find_response_and_target(numbers):
        response_name, target_name, period = match
        errors = numbers[response_name] - numbers[target_name]
        columns["target"] = _convert_to_radians(target_name, period)
    elif unnamed_match := _find_unnamed_errors(numbers):
        response_name, period = unnamed_match
        errors = numbers[response_name]
    else:
        return None
    if any(item.name == "lures" for item in model.inputs):
        if not lure_names or period != _TWO_PI:
            return None
        columns["lures"] = ", ".join(map(quote_column_name, lure_names))
    options: dict[str, Any] = {"y": _convert_to_radians(response_name, period), "columns": columns}
    factor = find_strongest_factor(table, list_factors(table), np.cos(errors * _TWO_PI / period))
    return options | {"vary": {"p_memory": factor, "kappa": factor}} if factor else options


def _is_lure(name: str, model: Model) -> bool:
    """Return whether the column `name` is named like the input "lures" of `model`."""
    words = [word for item in model.inputs if item.name == "lures" for word in item.column_keywords]
    return bool(match_keywords(name, words))


def _find_error_period(errors: FloatArray) -> float:
    """Return the period of the circle on which `errors` are concentrated at zero, or 0 if they are not angles.

    Guesses must reach the edge of the range. Errors may be wrapped to half a period on either side of zero, or
    to one period above it, or be unwrapped differences of two angles.
    """
    errors = errors[np.isfinite(errors)]
    if len(np.unique(errors)) < _MIN_DISTINCT_ANGLES:
        return 0
    low, high = np.sort(errors)[[1, -2]]  # one invalid value does not change the result
    extent = max(-low, high)
    if extent < np.pi * _ROUNDING_MARGIN:
        return _TWO_PI if low < -1 and high > 1 else 0
    for period in _PERIODS:
        is_centered = low < 0 and 0.45 * period < extent <= period / 2 * _ROUNDING_MARGIN
        is_full_turn = 0.8 * period < extent <= period * _ROUNDING_MARGIN
        if period == 180 and low < 0 and not is_centered:
            continue  # this is the range of wrapped errors on a full circle
        # Near a full turn, errors are small again. Unbounded errors, and absolute ones, only become rarer there.
        quarter_counts = np.histogram(np.abs(errors), np.arange(5) * period / 4 * _ROUNDING_MARGIN)[0]
        has_second_peak = quarter_counts[3] >= max(3, quarter_counts[2 if low < 0 else 0] / 3)
        is_concentrated = np.mean(np.cos(errors * _TWO_PI / period)) > _MIN_RESULTANT_LENGTH
        if is_concentrated and (is_centered or (is_full_turn and has_second_peak)):
            return period
    return 0


def _find_unnamed_errors(numbers: dict[str, FloatArray]) -> tuple[str, float] | None:
    """Return the only continuous column of `numbers` and its period, if it holds wrapped errors in radians or degrees.

    Without a name as evidence, the errors need a peak at zero and uniform tails that end at half a period.
    """
    names = [
        name
        for name, values in numbers.items()
        if len(np.unique(values)) >= _MIN_DISTINCT_ANGLES and not is_row_counter(values)
    ]
    if len(names) != 1 or not is_signed(numbers[names[0]]):
        return None
    errors = numbers[names[0]][np.isfinite(numbers[names[0]])]
    for period in (_TWO_PI, 360.0):
        magnitudes = np.abs(errors) / (period / 2)
        quarter_counts = np.histogram(magnitudes, [0, 0.25, 0.5, 0.75, np.inf])[0]
        has_uniform_tails = quarter_counts[3] >= max(_MIN_EDGE_ERROR_COUNT, quarter_counts[2] / 2)
        has_peak = quarter_counts[0] > 2 * quarter_counts[1] and quarter_counts[0] > len(errors) / 2
        if 0.9 < magnitudes.max() < 1.001 and has_uniform_tails and has_peak:
            return names[0], period
    return None


def _find_response_and_target(numbers: dict[str, FloatArray]) -> tuple[str, str, float] | None:
    """Return two columns that each cover a circle and have a difference concentrated at zero, and the period."""
    for period in _PERIODS:
        phasors = {}
        for name, values in numbers.items():
            finite_values = values[np.isfinite(values)]
            if 0.9 < np.ptp(finite_values) / period <= _ROUNDING_MARGIN and np.abs(finite_values).max() < 1.01 * period:
                phasor = np.exp(1j * values * _TWO_PI / period)
                if abs(np.nanmean(phasor)) < _MAX_UNIFORM_RESULTANT_LENGTH:
                    phasors[name] = phasor
        scores = {}
        for response_name, target_name in permutations(list(phasors)[:_MAX_ANGLE_COLUMNS], 2):
            differences = numbers[response_name] - numbers[target_name]
            differences = differences[np.isfinite(differences)]
            # Unlike two correlated linear measures, angles have differences of almost a whole period.
            if len(np.unique(differences)) < _MIN_DISTINCT_ANGLES or np.abs(differences).max() < 0.85 * period:
                continue
            resultant_length = np.mean(np.cos(differences * _TWO_PI / period))
            if resultant_length > max(_MIN_RESULTANT_LENGTH, 4 / np.sqrt(len(differences))):
                # The difference is symmetric, so names and then column order tell the response from the target.
                is_named = match_keywords(response_name, RESPONSE_WORDS) or match_keywords(target_name, ("target",))
                is_later = list(phasors).index(response_name) > list(phasors).index(target_name)
                scores[response_name, target_name] = (round(resultant_length, 6), bool(is_named), is_later)
        if scores:
            return *max(scores, key=scores.__getitem__), period
    return None


def _convert_to_radians(name: str, period: float) -> str:
    """Return the expression that converts the column `name`, whose circle has `period`, to radians."""
    return quote_column_name(name) + _PERIODS[period] if _PERIODS[period] else name
