"""Choices between a sooner and a later amount."""

from itertools import permutations
from typing import Any

import numpy as np

from ...data.column_expressions import quote_column_name
from ...data.table import Table
from ...detection.column_roles import is_binary
from ...detection.description import describe_study
from ...detection.vocabulary import TIME_WORDS, match_keywords
from ...models.definition import Model
from ...numerics.arrays import FloatArray
from ..model_roles import infer_model_roles, list_expression_columns
from ..samples import DEFAULT_SPEC, evaluate_sample, get_measure_samples

_ROLES = ("x", "sooner", "later")
_MAX_COLUMN_COUNT = 8
_MAX_INSPECTED_ROWS = 3000
_MIN_ORDERED_FRACTION = 0.9  # of trials whose later amount is at least the sooner one; the rest are catch trials
_MIN_CORRELATION = 0.3
_NAME_BONUS = 0.08  # added to the correlation for each role whose column is named accordingly
_RELATIVE_RATES = np.geomspace(0.01, 100, 17)[:, None]  # k times the mean delay


def find_discounting_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the assignment of delays and amounts, and the coding of the choice, that best predicts the choices."""
    roles = infer_model_roles(table, model)
    if "y" not in roles.matched_roles:
        return None
    named_options = roles.options if roles.matched_roles >= set(_ROLES) else None
    choice = roles.options["y"]
    choices = evaluate_sample(table, choice)
    keywords = {item.name: item.column_keywords for item in model.inputs}
    excluded_names = (*describe_study(table, DEFAULT_SPEC).counter_columns, *list_expression_columns(table, choice))
    rows = np.flatnonzero(np.isfinite(choices))
    rows = rows[:: len(rows) // _MAX_INSPECTED_ROWS + 1]
    numbers = {
        name: values[rows]
        for name, values in get_measure_samples(table).items()
        if name not in excluded_names and not match_keywords(name, TIME_WORDS) and np.mean(values[rows] >= 0) > 0.9
    }
    delay_names = [name for name in numbers if match_keywords(name, keywords["x"])]
    if not delay_names or not is_binary(choices):
        return named_options
    all_keywords = [word for role in _ROLES for word in keywords[role]]
    names = sorted(numbers, key=lambda name: not match_keywords(name, all_keywords))[:_MAX_COLUMN_COUNT]

    best_score, best_options = _MIN_CORRELATION, named_options
    for assignment in permutations(names, len(_ROLES)):
        delay, sooner, later = (numbers[name] for name in assignment)
        is_ordered = np.mean((later >= sooner) & (sooner > 0)) >= _MIN_ORDERED_FRACTION
        if assignment[0] not in delay_names or not is_ordered or not np.nanmax(delay) > 0:
            continue
        columns = {"sooner": assignment[1], "later": assignment[2]}
        sooner_delay = np.zeros(len(rows))
        for name in delay_names:
            is_earlier = name not in assignment and np.mean(numbers[name] < delay) >= _MIN_ORDERED_FRACTION
            if is_earlier and match_keywords(name, keywords["sooner"]) and np.nanmax(numbers[name]) > 0:
                columns["sooner_delay"], sooner_delay = name, numbers[name]
        correlation = _correlate_with_preference(choices[rows], delay, sooner, later, sooner_delay)
        name_count = sum(
            bool(match_keywords(name, keywords[role])) for role, name in zip(_ROLES, assignment, strict=True)
        )
        score = abs(correlation) + _NAME_BONUS * name_count
        if score > best_score and name_count > 1:
            response = choice if correlation > 0 else _negate_choice(table, choice)
            best_score, best_options = score, {"y": response, "x": assignment[0], "columns": columns}
    return best_options


def _correlate_with_preference(
    choices: FloatArray, delay: FloatArray, sooner: FloatArray, later: FloatArray, sooner_delay: FloatArray
) -> float:
    """Return the strongest correlation, over discount rates, of `choices` with a predicted sooner choice."""
    rates = _RELATIVE_RATES / np.nanmean(delay)
    prefers_sooner = (sooner / (1 + rates * sooner_delay) > later / (1 + rates * delay)).astype(float)
    covariances = prefers_sooner @ (choices - choices.mean()) / len(choices)
    correlations = np.nan_to_num(covariances / (prefers_sooner.std(axis=1) * choices.std()), posinf=0, neginf=0)
    return float(correlations[np.abs(correlations).argmax()])


def _negate_choice(table: Table, choice: str) -> str:
    """Return the expression that is 1 where the binary expression `choice` is 0."""
    return f"1 - {quote_column_name(choice)}" if choice in table.column_names else f"1 - ({choice})"
