"""Suggest curves and distributions from the shape of the data, for tables that match no specific task."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..data.column_expressions import quote_column_name
from ..data.table import Table
from ..detection.column_roles import (
    detect_response_and_predictor,
    find_time_column,
    is_binary,
    is_response_time,
    is_row_counter,
    is_signed,
    resolve_response_scale,
)
from ..detection.vocabulary import (
    DELAY_WORDS,
    DURATION_WORDS,
    INTENSITY_WORDS,
    LEVEL_WORDS,
    POSITION_WORDS,
    PREDICTOR_WORDS,
    TIME_WORDS,
    match_keywords,
)
from ..models import MODELS
from ..numerics.arrays import FloatArray
from ..screening.frequencies import find_frequency_column
from .samples import get_measure_samples

MAX_SUGGESTIONS = 4

_CHANCE_LEVEL = 0.5  # of a two-alternative choice
_MIN_RETENTION_ASYMPTOTE = _CHANCE_LEVEL - 0.03
_MAX_SUMMARY_VALUE_COUNT = 20  # a column with more distinct times is taken to hold single trials
_MAX_EXPANDED_ROWS = 20_000
_MAX_SERIAL_POSITION = 98
_MIN_POWER_LAW_RANGE = 300  # the ratio of the largest to the smallest positive predictor value
_MIN_CURVATURE_F_RATIO = 4
_MIN_SLOPE_CHI_SQUARE = 20
_LINEAR_FORMULA = "a + b*x"
_LOGISTIC_FORMULA = "logistic((x - threshold)/spread)"
# The title ("" for a library model) and the reason, by model name or formula prefix.
_DESCRIPTIONS = {
    "ex-gaussian": ("", "{y} may hold single reaction times, which usually have a long right tail."),
    "simple-serial": ("", "{y} is the proportion recalled at each position {x}."),
    "retention": ("", "{y} falls with {x} and stays near or above one half, as in a two-alternative choice."),
    "power": ("", "{y} falls with {x}, and a power law slows its fall over a long range."),
    "exponential": ("", "{y} falls with {x}, and may lose a constant proportion at each step."),
    "0.5 + ": (
        "Logistic curve from one half",
        "{y} rises with {x} from near one half, as in a two-alternative choice.",
    ),
    "logistic": ("Logistic curve", "{y} is a proportion that changes with {x} between 0 and 1."),
    "c + a*exp": ("Exponential approach", "{y} may approach an asymptote as {x} grows."),
    "c + a*x^": ("Power approach", "{y} may approach an asymptote ever more slowly as {x} grows."),
    _LINEAR_FORMULA: ("Straight line", "A line is the simplest account of how {y} changes with {x}."),
    "p": ("Constant rate", "{y} counts successes, and no column looks like a predictor."),
    "a": ("Constant mean", "{y} has many negative values, and no column looks like a predictor."),
}


@dataclass(frozen=True)
class Candidate:
    """A model that may suit a table, before the study's options are added and the fit is verified."""

    title: str
    reason: str
    options: dict[str, Any]
    """`model` (a library name, a formula in x or equations), and options of `fit`. An empty one has its default."""


@np.errstate(all="ignore")
def suggest_generic_models(table: Table) -> list[Candidate]:
    """Return between one and `MAX_SUGGESTIONS` models that match the shape of the data in `table`, best first."""
    numbers = get_measure_samples(table)
    frequency_name = _find_frequencies(table, numbers)
    if frequency_name:
        numbers = _expand_frequencies(numbers, frequency_name)
    suggestions: dict[str, Candidate] = {}
    for options in (_select_best_model(numbers), *_list_alternative_models(numbers)):
        model = options["model"]
        key = model if model in _DESCRIPTIONS else next(key for key in _DESCRIPTIONS if model.startswith(key))
        title, reason = _DESCRIPTIONS[key]
        reason = reason.format(**options) if options["y"] else "No column holds numbers, so name the response."
        options = options | {"model": model if model in MODELS else _rename_shadowed_parameters(model, table)}
        if frequency_name:
            options["weights"] = frequency_name
            reason += f" {frequency_name} counts the observations in each row."
        suggestions.setdefault(key, Candidate(title or MODELS[model].documentation.title, reason, options))
    return list(suggestions.values())[:MAX_SUGGESTIONS]


def replace_chance_level(candidate: Candidate, alternative_count: int) -> Candidate:
    """Return the logistic `candidate` with a lower asymptote of 1 / `alternative_count`, or of 0 if that is 0."""
    options = candidate.options
    formula = options["model"][options["model"].index("logistic(") :]
    if not alternative_count:
        title, reason = _DESCRIPTIONS["logistic"]
        return Candidate(title, reason.format(**options), options | {"model": formula})
    chance = 1 / alternative_count
    if round(chance, 3) == chance:
        formula = f"{chance:g} + {1 - chance:g}*{formula}"
    else:
        formula = f"1/{alternative_count} + {alternative_count - 1}/{alternative_count}*{formula}"
    reason = (
        f"{options['y']} rises with {options['x']} from near 1/{alternative_count}, as in a choice among "
        f"{alternative_count} alternatives."
    )
    return Candidate(f"Logistic curve from 1/{alternative_count}", reason, options | {"model": formula})


def _find_frequencies(table: Table, numbers: dict[str, FloatArray]) -> str:
    """Return the column of `numbers` that counts the observations in each row, or ""."""
    name = find_frequency_column(table)
    other_numbers = {other: values for other, values in numbers.items() if other != name}
    if name not in numbers or not other_numbers:
        return ""
    # Beside a count of successes or a mean, the column is a number of trials instead.
    y = detect_response_and_predictor(other_numbers, ())[0]
    return name if y and find_frequency_column(table, response_column=y) == name else ""


def _expand_frequencies(numbers: dict[str, FloatArray], frequency_name: str) -> dict[str, FloatArray]:
    """Return the other columns of `numbers`, with each row repeated in proportion to the column `frequency_name`."""
    frequencies = np.maximum(np.nan_to_num(numbers[frequency_name], posinf=0), 0)
    repeats = np.ceil(frequencies * min(1, _MAX_EXPANDED_ROWS / frequencies.sum())).astype(np.intp)
    return {name: np.repeat(values, repeats) for name, values in numbers.items() if name != frequency_name}


def _select_best_model(numbers: dict[str, FloatArray]) -> dict[str, str]:
    """Return the options of the most plausible model: a curve, a constant rate or a response-time distribution."""
    y, x = detect_response_and_predictor(numbers, ())
    time_name = find_time_column(numbers)
    distribution = _build_distribution_options(time_name)
    if time_name and is_signed(numbers[time_name]):
        distribution["model"] = "a"
    if not y:
        return distribution
    roles, response = resolve_response_scale(numbers, y, x)
    is_proportion = _is_proportion(y, roles["n"], response)
    has_times = _has_response_times(numbers, time_name)
    if not x:
        is_rate = not has_times and (roles["n"] or is_binary(response))
        return {**roles, "model": "p"} if is_rate else distribution
    predictor, response = _drop_incomplete_pairs(numbers[x], response)
    if len(np.unique(predictor)) < 3:
        return distribution if has_times else {**roles, "model": _LINEAR_FORMULA}

    linear_r2, exponential_r2 = _compute_r_squared(predictor, response)
    best_r2 = max(linear_r2, exponential_r2)
    # Single-trial times are too variable to show a curve, but their distribution is informative.
    # The exception is a clear effect of a load, such as a set size, whose slope is the purpose of the experiment.
    has_load_effect = match_keywords(x, INTENSITY_WORDS) and linear_r2 * len(response) > _MIN_SLOPE_CHI_SQUARE
    if y == time_name and not is_proportion and best_r2 < 0.5 and not has_load_effect:
        is_single_trials = len(np.unique(response)) > _MAX_SUMMARY_VALUE_COUNT
        has_predictor_name = bool(match_keywords(x, PREDICTOR_WORDS))
        if has_times and (is_single_trials or not has_predictor_name):
            return distribution
        if is_single_trials and not has_predictor_name and is_row_counter(predictor) and response.min() > 0:
            return distribution
    is_manipulated = match_keywords(x, DELAY_WORDS + POSITION_WORDS + INTENSITY_WORDS)
    if has_times and y != time_name and not is_manipulated and best_r2 < min(0.5, 20 / len(response)):
        return distribution
    if is_proportion and _is_serial_position(x, predictor):
        return {**roles, "model": "simple-serial", "x": x if predictor.min() >= 1 else f"{quote_column_name(x)} + 1"}
    # The F test for the third parameter of the exponential curve, written without a division.
    r2_gain, residual_df = exponential_r2 - linear_r2, len(response) - 3
    is_curved = r2_gain * residual_df > _MIN_CURVATURE_F_RATIO * (1 - exponential_r2) and residual_df > 1
    return {**roles, "model": _select_curve(x, predictor, response, is_proportion, is_curved)}


def _select_curve(x: str, predictor: FloatArray, response: FloatArray, is_proportion: bool, is_curved: bool) -> str:
    """Return the library name or the formula of the curve for `response` as a function of the column `x`."""
    is_decay = _has_negative_slope(predictor, response) and bool(predictor.min() >= 0)
    if is_decay and response.min() >= 0 and predictor.max() > _MIN_POWER_LAW_RANGE * predictor[predictor > 0].min():
        return "power"
    if is_proportion:
        return _select_proportion_curve(x, predictor, response, is_decay)
    if is_curved:
        shifted_x = f"(x - {predictor.min():g})" if predictor.min() > np.ptp(predictor) else "x"
        return f"c + a*exp(-b*{shifted_x})"
    is_forgetting = is_decay and response.min() > 0 and match_keywords(x, DELAY_WORDS + DURATION_WORDS)
    return "exponential" if is_forgetting else _LINEAR_FORMULA


def _select_proportion_curve(x: str, predictor: FloatArray, response: FloatArray, is_decay: bool) -> str:
    """Return a forgetting curve or a psychometric function, from the mean `response` at each end of `predictor`."""
    initial_mean = response[predictor <= np.quantile(predictor, 0.2)].mean()
    final_mean = response[predictor >= np.quantile(predictor, 0.8)].mean()
    if is_decay and final_mean > _MIN_RETENTION_ASYMPTOTE:
        return "retention"
    if is_decay and not match_keywords(x, LEVEL_WORDS):
        return "exponential"
    # Accuracy that starts near chance at the weakest stimulus indicates a two-alternative choice.
    starts_at_chance = abs(initial_mean - _CHANCE_LEVEL - 0.05) < 0.15
    if not is_decay and predictor.min() >= 0 and starts_at_chance and final_mean > initial_mean + 0.15:
        return f"0.5 + 0.5*{_LOGISTIC_FORMULA}"
    return _LOGISTIC_FORMULA


def _list_alternative_models(numbers: dict[str, FloatArray]) -> list[dict[str, str]]:
    """Return the options of every generic model that the columns permit, in order of preference."""
    y, x = detect_response_and_predictor(numbers, ())
    time_name = find_time_column(numbers)
    distributions = []
    if _has_response_times(numbers, time_name) and len(np.unique(numbers[time_name])) > _MAX_SUMMARY_VALUE_COUNT:
        distributions.append(_build_distribution_options(time_name))
    if not y or not x:
        return distributions
    roles, response = resolve_response_scale(numbers, y, x)
    predictor, response = _drop_incomplete_pairs(numbers[x], response)
    level_count = len(np.unique(predictor))
    if level_count < 2:
        return distributions
    is_proportion = _is_proportion(y, roles["n"], response)
    is_decay = _has_negative_slope(predictor, response) and min(predictor.min(), response.min()) >= 0
    allows_asymptote = not is_proportion and level_count > 3 and 0 <= predictor.min() <= np.ptp(predictor)
    is_retention = (
        is_proportion
        and is_decay
        and response[predictor >= np.quantile(predictor, 0.8)].mean() > _MIN_RETENTION_ASYMPTOTE
    )
    applicability = {
        "retention": is_retention,
        "c + a*exp(-b*x)": allows_asymptote,
        "c + a*x^-b": allows_asymptote and predictor.min() > 0,
        "power": is_decay,
        "exponential": is_decay,
        _LOGISTIC_FORMULA: is_proportion,
        _LINEAR_FORMULA: not roles["n"] and not is_binary(response),
    }
    curves = [roles | {"model": model} for model, is_applicable in applicability.items() if is_applicable]
    return [*curves[:2], *distributions, *curves[2:]]


def _has_response_times(numbers: dict[str, FloatArray], name: str) -> bool:
    """Return whether the column `name` has several response times, judging by its name or by its values."""
    if name in numbers and is_signed(numbers[name]):  # such as differences or z scores of times
        return False
    if match_keywords(name, TIME_WORDS):
        return bool(np.isfinite(numbers[name]).sum() >= 5)
    return name in numbers and is_response_time(numbers[name])


def _build_distribution_options(time_name: str) -> dict[str, str]:
    """Return the options that fit an ex-Gaussian distribution to the column `time_name`."""
    return {"model": "ex-gaussian", "y": time_name, "x": "", "n": ""}


def _drop_incomplete_pairs(predictor: FloatArray, response: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `predictor` and `response` at the rows where both are finite."""
    finite_mask = np.isfinite(predictor + response)
    return predictor[finite_mask], response[finite_mask]


def _has_negative_slope(predictor: FloatArray, response: FloatArray) -> bool:
    """Return whether the covariance of `predictor` and `response` is negative."""
    return bool(np.mean((predictor - predictor.mean()) * response) < 0)


def _is_proportion(y: str, n: str, response: FloatArray) -> bool:
    """Return whether the column `y` has a trial count `n`, or lies in [0, 1] and is not named as a time."""
    return bool(n) or (not match_keywords(y, TIME_WORDS) and not np.any((response < 0) | (response > 1)))


def _is_serial_position(x: str, predictor: FloatArray) -> bool:
    """Return whether the column `x` is named as a position, and `predictor` holds small non-negative integers."""
    if not match_keywords(x, POSITION_WORDS) or not np.all(predictor % 1 == 0):
        return False
    return bool(0 <= predictor.min() < predictor.max() <= _MAX_SERIAL_POSITION)


def _rename_shadowed_parameters(formula: str, table: Table) -> str:
    """Append a number to each parameter of `formula` that would otherwise refer to a column of `table`."""
    column_names = {name.casefold() for name in table.column_names}

    def find_unused_name(match: re.Match[str]) -> str:
        """Return the first of "a", "a1", "a2" and so on that is not a column name."""
        candidates = (f"{match[0]}{suffix or ''}" for suffix in count())
        return next(name for name in candidates if name not in column_names)

    return re.sub(r"\b([abcp]|threshold|spread)\b", find_unused_name, formula)


def _compute_r_squared(predictor: FloatArray, response: FloatArray) -> tuple[float, float]:
    """Return R² of a line, and of the best exponential on a grid of rates; 0 if that degenerates to a line or step."""
    scaled = (predictor - predictor.min()) / np.ptp(predictor)
    rates = np.geomspace(0.3, min(3 / np.min(scaled, where=scaled > 0, initial=1), 300), 24)
    regressors = np.vstack([scaled, np.exp(-rates[:, None] * scaled)])  # row 0 is the line
    regressors -= regressors.mean(axis=1, keepdims=True)
    deviations = response - response.mean()
    r_squared = np.nan_to_num((regressors @ deviations) ** 2 / np.sum(regressors**2, axis=1) / np.sum(deviations**2))
    best_index = int(r_squared.argmax())
    is_interior_rate = 1 < best_index < len(rates)
    return float(r_squared[0]), float(r_squared[best_index]) if is_interior_rate else 0.0
