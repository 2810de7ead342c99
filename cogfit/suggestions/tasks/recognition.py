"""Recognition and detection: confidence ratings, and counts of hits and false alarms in several conditions."""

import re
from typing import Any

import numpy as np

from ...data.column_expressions import factorize_column, quote_column_name
from ...data.table import Table
from ...detection.column_roles import is_binary, select_sample_rows
from ...detection.vocabulary import SUCCESS_WORDS, is_answer_key, match_keywords
from ...models import MODELS
from ...models.binding import encode_choices
from ...models.definition import Model
from ...models.tree_equations import add_tree_title
from ..conditions import compute_level_means
from ..model_roles import (
    RESPONSE_WORDS,
    get_categorical_levels,
    infer_model_roles,
    list_expression_columns,
    list_indicator_expressions,
)
from ..samples import evaluate_sample, get_measure_samples

_CATEGORIES = ("hit", "miss", "false_alarm", "correct_rejection")
_ACCURACY_WORDS = tuple(word for word in SUCCESS_WORDS if word not in ("yes", "hit"))
_MIN_ANSWER_CORRELATION = 0.1
_MAX_CONDITION_COUNT = 15
_LABEL_PATTERN = re.compile(r"[\w.-]*\w")  # the category names that tree equations allow

_CategoryLabels = dict[str, list[str]]
"""By condition, the label of each of `_CATEGORIES`."""


def find_rating_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the item type and the rating. A yes/no answer and the confidence in it are combined into one scale."""
    roles = infer_model_roles(table, model)
    if not roles.matched_roles >= {"old", "rating"}:
        return None
    columns = roles.options["columns"]
    confidence, is_old = evaluate_sample(table, columns["rating"]), evaluate_sample(table, columns["old"])
    answer = _find_answer(table, columns)
    if not answer:
        return roles.options
    answers = evaluate_sample(table, answer)
    valid_mask = np.isfinite(confidence + answers + is_old)
    levels = np.unique(confidence[valid_mask], return_inverse=True)[1]
    yes_fractions = compute_level_means(levels, answers[valid_mask])
    # On a scale from "sure new" to "sure old", the rating determines the answer.
    if np.mean(np.minimum(yes_fractions, 1 - yes_fractions)[levels]) < 0.05:
        return roles.options
    rating = quote_column_name(columns["rating"])
    if np.nanmin(confidence) <= 0:
        rating = f"({rating} + {1 - np.nanmin(confidence):g})"
    return roles.options | {"columns": columns | {"rating": f"ifelse({answer}, {rating}, -{rating})"}}


def _find_answer(table: Table, columns: dict[str, str]) -> str:
    """Return the expression that is 1 for the answer "old", from a response or an accuracy column, or ""."""
    old = columns["old"]
    is_old = evaluate_sample(table, old)
    used_names = {name for text in columns.values() for name in list_expression_columns(table, text)}
    expressions = {quote_column_name(name): name for name, values in get_measure_samples(table).items()}
    expressions = {text: name for text, name in expressions.items() if is_binary(evaluate_sample(table, text))}
    expressions |= {text: name for text, (name, _) in list_indicator_expressions(table).items()}
    old_operand = quote_column_name(old) if old in table.column_names else f"({old})"
    correlations = {}
    for expression, name in expressions.items():
        if name in used_names or is_answer_key(name):
            continue
        answer = expression
        if match_keywords(name, _ACCURACY_WORDS):
            answer = f"({expression}) == {old_operand}"
        answers = evaluate_sample(table, answer)
        valid_mask = np.isfinite(answers + is_old)
        correlation = np.corrcoef(answers[valid_mask], is_old[valid_mask])[0, 1] if valid_mask.sum() > 2 else 0
        if max(_MIN_ANSWER_CORRELATION, 3 / np.sqrt(len(answers))) < correlation < 0.99:
            correlations[answer] = correlation
    return max(correlations, key=correlations.__getitem__, default="")


def find_yes_no_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the item type and the answer. With items labeled old and new, accuracy can stand in for the answer."""
    roles = infer_model_roles(table, model)
    is_accuracy = bool(match_keywords(roles.options["y"], _ACCURACY_WORDS))
    if roles.matched_roles >= {"old", "y"} and not is_accuracy:
        return roles.options
    numbers = get_measure_samples(table)
    accuracy_names = [
        name
        for name, values in numbers.items()
        if match_keywords(name, _ACCURACY_WORDS) and not is_answer_key(name) and is_binary(values)
    ]
    for name, levels in get_categorical_levels(table).items():
        labels = {label.casefold(): label for label in levels}
        if not (accuracy_names and labels.keys() >= {"old", "new"}) or match_keywords(name, RESPONSE_WORDS):
            continue
        old = f'{quote_column_name(name)} == "{labels["old"]}"'
        is_old = evaluate_sample(table, old) == 1
        # Another phase of the experiment may have its own accuracy column.
        accuracy = quote_column_name(min(accuracy_names, key=lambda other: np.isnan(numbers[other][is_old]).sum()))
        keep = {name: [labels["new"], labels["old"]]} if len(levels) > 2 else {}
        return {"y": f"ifelse({old}, {accuracy}, 1 - {accuracy})", "columns": {"old": old}, "keep": keep}
    return None


def find_threshold_tree_options(table: Table) -> dict[str, Any] | None:
    """Return a two-high-threshold tree, under "model", for categories such as "hit_25" that include a condition.

    The categories are column names, or the labels of one column.
    """
    options: dict[str, Any]
    if labels := _group_category_labels(table.column_names):
        names = [name for condition_labels in labels.values() for name in condition_labels]
        totals = {name: np.nansum(table.get_column(name).numbers) for name in names}
        options = {"wide": names, "y": "value", "columns": {"category": "condition"}}
        return options | {"model": _format_equations(labels, totals)}
    for name, levels in get_categorical_levels(table).items():
        if labels := _group_category_labels(tuple(levels)):
            response = infer_model_roles(table, MODELS["two-high-threshold"]).options["y"]
            codes, code_labels = factorize_column(table, name)
            counts = np.nan_to_num(evaluate_sample(table, response)) if response != "1" else None
            sums = np.bincount(codes[select_sample_rows(len(table))], counts, len(code_labels))
            equations = _format_equations(labels, dict(zip(code_labels, sums, strict=True)))
            return {"model": equations, "y": response, "columns": {"category": name}}
    return None


def _group_category_labels(labels: tuple[str, ...]) -> _CategoryLabels:
    """Return those of `labels` that join a category and a condition, if several conditions have all four."""
    grouped: dict[str, dict[int, str]] = {}
    for label in labels:
        if not _LABEL_PATTERN.fullmatch(label):
            continue
        words = re.findall(r"[^\W\d_]+|\d+", label)
        splits = [(words[:index], words[index:]) for index in range(1, len(words))]
        for category_words, condition_words in (*splits, *(split[::-1] for split in splits)):
            (code,) = encode_choices([" ".join(category_words)], _CATEGORIES)
            if code >= 0:
                grouped.setdefault("_".join(condition_words), {})[code] = label
                break
    is_complete = all(len(group) == len(_CATEGORIES) for group in grouped.values())
    if not is_complete or not 1 < len(grouped) <= _MAX_CONDITION_COUNT:
        return {}
    return {condition: [group[code] for code in sorted(group)] for condition, group in grouped.items()}


def _format_equations(labels: _CategoryLabels, totals: dict[str, Any]) -> str:
    """Return the tree's equations, with a guess rate for each condition.

    Detection is shared if the conditions look like a manipulation of bias, which raises hits and false alarms
    together. Otherwise each condition has one detection probability for both old and new items.
    """
    counts = np.array([[totals.get(label, 0) for label in group] for group in labels.values()], float)
    hit_rates, false_alarm_rates = (counts[:, index] / (counts[:, index] + counts[:, index + 1]) for index in (0, 2))
    is_bias_manipulation = np.cov(hit_rates, false_alarm_rates)[0, 1] > 0
    lines = []
    for condition, (hit, miss, false_alarm, correct_rejection) in labels.items():
        old, new = ("Do", "Dn") if is_bias_manipulation else (f"D_{condition}",) * 2
        guess = f"g_{condition}"
        lines += [
            f"old_{condition} {hit} {old}",
            f"old_{condition} {hit} (1-{old})*{guess}",
            f"old_{condition} {miss} (1-{old})*(1-{guess})",
            f"new_{condition} {correct_rejection} {new}",
            f"new_{condition} {correct_rejection} (1-{new})*(1-{guess})",
            f"new_{condition} {false_alarm} (1-{new})*{guess}",
        ]
    return add_tree_title("two-high-threshold tree", "\n".join(lines))
