"""Assign columns to the response and the inputs of a library model, from their names and contents."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..data.column_expressions import factorize_column, parse_column_expression, quote_column_name
from ..data.condition_levels import split_numbered_name
from ..data.selection import compute_combination_codes
from ..data.table import Table
from ..detection.column_roles import (
    detect_column_roles,
    find_position_column,
    get_numeric_samples,
    is_binary,
)
from ..detection.description import describe_study
from ..detection.vocabulary import CONDITION_WORDS, is_answer_key, match_keywords, split_name_words
from ..expressions.tree import collect_names
from ..models.binding import encode_choices, find_category_columns
from ..models.definition import Input, Model
from ..observation_models.registry import get_default_observation_model
from .samples import DEFAULT_SPEC, get_measure_samples

_MAX_LEVELS = 60  # a column with more distinct values is not categorical
_MAX_INSPECTED_COLUMNS = 300
_LEVEL_SCREENING_ROW_COUNT = 5000
# In a two-level column, these labels are coded as 1.
_POSITIVE_LABELS = ("old", "studied", "target", "signal", "present", "correct", "yes", "upper", "sooner", "immediate")
# In a column name, these denote the measure. As a label, they denote an instruction or a task.
_MEASURE_WORDS = ("accuracy", "acc", "response", "resp", "choice", "category")
RESPONSE_WORDS = ("response", "resp", "choice", "answer")
_LIST_WORDS = ("list", "length", "rate", *CONDITION_WORDS)
_LEVEL_CACHE: WeakKeyDictionary[Table, dict[str, list[str]]] = WeakKeyDictionary()

# How a column matches a role, best first.
_CONTENT_MATCH, _FULL_NAME_MATCH, _PARTIAL_NAME_MATCH, _LABEL_MATCH = -1, 0, 1, 2


@dataclass(frozen=True)
class RoleAssignment:
    """The columns inferred for a model."""

    options: dict[str, Any]
    """`y`, `x`, `n` and `columns`; also `wide` if the table must be reshaped first."""
    matched_roles: frozenset[str]
    """The inputs, and "y", that were matched by a column's name or labels and not by a fallback."""


class _Candidate(NamedTuple):
    """An expression that could supply a role."""

    sort_key: tuple[float, ...]  # (match type, keyword rank, tie-breaker); lower is better
    role: str
    expression: str
    column_names: list[str]


def get_categorical_levels(table: Table) -> dict[str, list[str]]:
    """Return the sorted labels of each column of `table` with 2 to `_MAX_LEVELS` levels. The result is cached."""
    if table not in _LEVEL_CACHE:
        levels_by_column = {}
        for name in table.column_names[:_MAX_INSPECTED_COLUMNS]:
            column = table.get_column(name)
            # Screening the first rows avoids building labels for a continuous column.
            if len(np.unique(column.numbers[:_LEVEL_SCREENING_ROW_COUNT])) <= _MAX_LEVELS:
                levels = set(column.codes_and_labels[1].tolist()) - {""}
                if 1 < len(levels) <= _MAX_LEVELS:
                    levels_by_column[name] = sorted(levels)
        _LEVEL_CACHE[table] = levels_by_column
    return _LEVEL_CACHE[table]


def list_indicator_expressions(table: Table) -> dict[str, tuple[str, str]]:
    """Return the expressions `column == "label"` that convert a two-level column of `table` to 0 and 1.

    Each maps to its (column name, label). The label more likely to mean 1 comes first. Columns that are already
    0 and 1 are omitted.
    """
    indicators = {}
    for name, levels in get_categorical_levels(table).items():
        if len(levels) != 2 or '"' in "".join(levels):
            continue
        column = table.get_column(name)
        # Of "correct" and "error", only the first is parsed as a number.
        if column.kind == "text" or column.non_numeric_mask.any() or not is_binary(column.numbers):
            for label in sorted(levels, key=_score_positive_label, reverse=True):
                indicators[f'{quote_column_name(name)} == "{label}"'] = name, label
    return indicators


@np.errstate(all="ignore")
def infer_model_roles(table: Table, model: Model) -> RoleAssignment:
    """Infer which columns of `table` supply the response and each input of the library `model`."""
    if wide_names := find_category_columns(table, model):
        options = {"wide": wide_names, "y": "value", "x": "", "n": "", "columns": {"category": "condition"}}
        return RoleAssignment(options, frozenset())
    expressions, used_names = _assign_candidates(table, model)
    matched_roles = frozenset(expressions)
    observation_model = get_default_observation_model(model)
    is_density = observation_model.predicts_log_density
    non_measure_names = get_numeric_samples(table).keys() - get_measure_samples(table).keys()
    is_curve = not (is_density or observation_model.has_categories) and model.depends_on == "row"
    if is_curve and [model_input.name for model_input in model.inputs if not model_input.compute_default] == ["x"]:
        return RoleAssignment(detect_column_roles(table, model, non_measure_names) | {"columns": {}}, matched_roles)

    if observation_model.has_categories:
        defaults = {"y": "value" if table.melted_columns else "1", "n": ""}
    else:
        defaults = detect_column_roles(table, model, non_measure_names | (used_names - {expressions.get("y")}))
        if expressions.get("y", defaults["y"]) != defaults["y"]:
            defaults["n"] = ""  # it is the trial count of a different response
    y, x = expressions.pop("y", defaults["y"]), expressions.pop("x", "")
    expressions = _align_indicators_with_response(table, expressions, y)
    if x and any(model_input.name == "list" for model_input in model.inputs):
        expressions["list"] = _find_list_column(table, x, y, expressions.get("list", ""))
        expressions = {role: expression for role, expression in expressions.items() if expression}
    if (
        "y" not in matched_roles
        and model.response.column_keywords
        and not is_density
        and match_keywords(y, ("rt", "latency"))
    ):
        y = ""  # a response time is neither a count nor a choice
    return RoleAssignment({"y": y, "x": x, "n": defaults["n"], "columns": expressions}, matched_roles)


def find_valid_response_labels(table: Table, expressions: Iterable[str]) -> dict[str, list[str]]:
    """Return the two stimulus labels, by response column, for each `response == stimulus` among `expressions`.

    Only response columns of `table` that also contain other labels, such as a timeout code, are included.
    """
    levels_by_column = get_categorical_levels(table)
    name_by_expression = {quote_column_name(name): name for name in levels_by_column}
    valid_labels = {}
    for expression in expressions:
        left, _, right = expression.partition(" == ")
        if left in name_by_expression and right in name_by_expression:
            response_name, stimuli = name_by_expression[left], levels_by_column[name_by_expression[right]]
            if len(stimuli) == 2 and set(stimuli) < set(levels_by_column[response_name]):
                valid_labels[response_name] = stimuli
    return valid_labels


def list_expression_columns(table: Table, expression: str) -> tuple[str, ...]:
    """Return the columns of `table` that `expression` reads."""
    return tuple(collect_names(parse_column_expression(table, expression, "columns")))


def _score_positive_label(label: str) -> tuple[bool, bool, str]:
    """Return a sort key that is higher the more likely `label` is to mean 1."""
    return label.casefold() in _POSITIVE_LABELS, not label.casefold().startswith(("no", "in", "un")), label


def _assign_candidates(table: Table, model: Model) -> tuple[dict[str, str], set[str]]:
    """Assign roles greedily, using each column at most once. Return each role's expression, and the columns used."""
    used_names = set(describe_study(table, DEFAULT_SPEC).participant_columns[:1])
    outcome_roles = {model.response.name}
    observation_model = get_default_observation_model(model)
    if observation_model.predicts_log_density and observation_model.outcome_input:
        outcome_roles.add(observation_model.outcome_input)
    candidates = []
    for model_input in (model.response, *model.inputs):
        # Only the values can show whether a response is an absolute angle or already an error.
        if not model_input.is_target:
            candidates += _list_candidates(table, model_input, model_input.name in outcome_roles)
    expressions: dict[str, str] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.sort_key):
        if candidate.role not in expressions and used_names.isdisjoint(candidate.column_names):
            expressions[candidate.role] = candidate.expression
            used_names.update(candidate.column_names)
    return expressions, used_names


def _align_indicators_with_response(table: Table, expressions: dict[str, str], y: str) -> dict[str, str]:
    """Make each indicator in `expressions` test the label that the response `y` names, such as A in "chose_A"."""
    indicators = list_indicator_expressions(table)
    named_indicators = {
        name: expression for expression, (name, label) in indicators.items() if label.casefold() in split_name_words(y)
    }
    aligned = dict(expressions)
    for role, expression in expressions.items():
        if expression in indicators:
            aligned[role] = named_indicators.get(indicators[expression][0], expression)
    return aligned


def _find_list_column(table: Table, age_name: str, response_name: str, default_name: str) -> str:
    """Return `default_name`, or else the coarsest column, within whose levels each serial position has one age."""
    # List length alone may not suffice: lists of equal length can differ in presentation rate.
    position_name = find_position_column(table)
    if position_name in ("", age_name) or age_name not in table.column_names:
        return default_name

    def count_combinations(*names: str) -> int:
        """Return the number of distinct value combinations in the columns `names`, ignoring ""."""
        return (
            int(
                compute_combination_codes(
                    [factorize_column(table, name)[0] for name in names if name], len(table)
                ).max()
            )
            + 1
        )

    levels_by_column = get_categorical_levels(table)
    other_names = levels_by_column.keys() - {age_name, response_name, position_name}
    # A numeric column needs a suitable name, because a measurement can separate the lists by coincidence.
    candidates = [
        name for name in other_names if table.get_column(name).kind == "text" or match_keywords(name, _LIST_WORDS)
    ]
    candidates.sort(key=lambda name: (len(levels_by_column[name]), name))
    for name in (default_name, *candidates):
        if count_combinations(name, position_name) == count_combinations(name, position_name, age_name):
            return name
    return default_name


def _list_candidates(table: Table, model_input: Input, is_outcome: bool) -> list[_Candidate]:
    """Return the candidates for `model_input`. If `is_outcome`, columns set by the design are excluded."""
    if model_input.choices:
        return _list_choice_candidates(table, model_input)
    if model_input.is_multi_column:
        return _list_multicolumn_candidates(table, model_input)
    levels_by_column = get_categorical_levels(table)
    keywords = (model_input.name, *model_input.column_keywords)
    candidates = []
    for expression, (name, label) in _list_compatible_expressions(table, model_input).items():
        matched_keywords = match_keywords(name, keywords)
        if matched_keywords:
            match_type = _classify_name_match(name, matched_keywords)
        else:
            match_type = _LABEL_MATCH
            matched_keywords = [
                word for word in match_keywords(label, model_input.column_keywords) if word not in _MEASURE_WORDS
            ]
        if not matched_keywords or (is_outcome and _is_design_column(name, match_type == _LABEL_MATCH)):
            continue
        keyword_rank = min(map(keywords.index, matched_keywords))
        level_count = len(levels_by_column[name]) if name in levels_by_column else _MAX_LEVELS + 1
        if model_input.name == "y" and level_count == 2:
            keyword_rank -= 1  # a two-level column is more likely a choice than an amount with a similar name
        candidates.append(_Candidate((match_type, keyword_rank, -level_count), model_input.name, expression, [name]))
    if model_input.kind == "flag" and "correct" in keywords:
        candidates += _list_accuracy_candidates(table, model_input.name, keywords)
    return candidates


def _list_choice_candidates(table: Table, model_input: Input) -> list[_Candidate]:
    """Return a candidate for each column in which most labels are among the choices of `model_input`."""
    candidates = []
    for name, levels in get_categorical_levels(table).items():
        matched_fraction = float(np.mean(np.array(encode_choices(levels, model_input.choices)) >= 0))
        if matched_fraction > 0.5:
            candidates.append(_Candidate((_CONTENT_MATCH, -matched_fraction, 0), model_input.name, name, [name]))
    return candidates


def _list_multicolumn_candidates(table: Table, model_input: Input) -> list[_Candidate]:
    """Return one candidate with all the numeric columns named like `model_input`, or none if there are none."""
    names = [
        name
        for name in get_measure_samples(table)
        if match_keywords(name, model_input.column_keywords) and (split_numbered_name(name) or len(name) > 2)
    ]
    if not names:
        return []
    return [_Candidate((_CONTENT_MATCH, 0, 0), model_input.name, ", ".join(map(quote_column_name, names)), names)]


def _list_compatible_expressions(table: Table, model_input: Input) -> dict[str, tuple[str, str]]:
    """Return the expressions with valid values for `model_input`, each with its column and the label that means 1."""
    numbers, levels_by_column = get_measure_samples(table), get_categorical_levels(table)
    kind = model_input.kind
    if kind == "label":
        return {name: (name, "") for name in levels_by_column}
    if kind == "rank":
        columns = {name: (name, "") for name in levels_by_column if name in numbers}
    elif kind == "flag":
        # Labels such as "correct" and "incorrect" have already been parsed as 1 and 0.
        columns = {
            name: (name, max(levels_by_column.get(name, [""]), key=_score_positive_label))
            for name in numbers
            if is_binary(numbers[name])
        }
    else:
        columns = {name: (name, "") for name in numbers}
    if not (kind == "flag" or model_input.allows_missing or model_input.name == "y"):
        return columns
    indicators = list_indicator_expressions(table)
    partly_numeric_names = {name for name, _ in indicators.values() if table.get_column(name).non_numeric_mask.any()}
    columns = {name: source for name, source in columns.items() if name not in partly_numeric_names}
    if kind != "flag":
        indicators = {expression: source for expression, source in indicators.items() if source[0] not in columns}
    return indicators | columns


def _list_accuracy_candidates(table: Table, role: str, keywords: tuple[str, ...]) -> list[_Candidate]:
    """Return `response == stimulus` candidates: pooled over both stimuli, accuracy has a drift, but a response none."""
    candidates = []
    for name in get_categorical_levels(table):
        matched_keywords = match_keywords(name, RESPONSE_WORDS)
        if not matched_keywords or _is_design_column(name, is_label_match=False):
            continue
        # Ranked directly after a column named "acc".
        sort_key = (_classify_name_match(name, matched_keywords), keywords.index("acc") + 0.5, 0)
        stimulus_name = _find_stimulus_column(table, name)
        if stimulus_name is not None:
            expression = f"{quote_column_name(name)} == {quote_column_name(stimulus_name)}"
            candidates.append(_Candidate(sort_key, role, expression, [name, stimulus_name]))
    return candidates


def _find_stimulus_column(table: Table, response_name: str) -> str | None:
    """Return the only two-level column that `response_name` equals above chance but not always, or None."""

    def get_row_labels(name: str) -> np.ndarray:
        """Return each row's label in the column `name`, with case variants merged."""
        codes, labels = factorize_column(table, name)
        return np.array(labels)[codes]

    levels_by_column = get_categorical_levels(table)
    stimulus_names = []
    for name, levels in levels_by_column.items():
        if name == response_name or len(levels) != 2 or not set(levels) <= set(levels_by_column[response_name]):
            continue
        # Columns of 0 and 1 can agree by coincidence, so a numeric column also needs a suitable name.
        if table.get_column(name).kind == "text" or is_answer_key(name) or match_keywords(name, ("stimulus", "stim")):
            responses, stimuli = get_row_labels(response_name), get_row_labels(name)
            valid_fraction, accuracy = np.mean(np.isin(responses, [*levels, ""])), np.mean(responses == stimuli)
            if valid_fraction > 0.95 and 0.6 < accuracy < 1:
                stimulus_names.append(name)
    return stimulus_names[0] if len(stimulus_names) == 1 else None


def _classify_name_match(name: str, matched_keywords: list[str]) -> int:
    """Return whether one of `matched_keywords` is the entire column `name` or only part of it, as a match type."""
    return _FULL_NAME_MATCH if split_name_words(name)[-1] in matched_keywords else _PARTIAL_NAME_MATCH


def _is_design_column(name: str, is_label_match: bool) -> bool:
    """Return whether the column `name` denotes an answer key or a condition, and so is not an outcome."""
    # After a match by name, the last word decides: "accuracy_condition" is a condition, "task_accuracy" an outcome.
    tested_text = name if is_label_match else "".join(split_name_words(name)[-2:-1])
    return is_answer_key(name) or bool(match_keywords(tested_text, CONDITION_WORDS))
