"""Rank models for a table: first task-specific models whose columns it has, then generic curves and distributions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..data.table import Table
from ..detection.column_roles import find_position_column, get_numeric_samples
from ..detection.vocabulary import DELAY_WORDS, POSITION_WORDS, match_keywords
from ..errors import InputError
from ..models import MODELS
from ..models.definition import Model
from ..problem.model_inputs import read_model_inputs
from ..spec import Spec
from .generic_models import MAX_SUGGESTIONS, Candidate, suggest_generic_models
from .model_roles import infer_model_roles
from .tasks.angles import find_angle_options
from .tasks.choice_times import find_diffusion_options, has_enough_choices
from .tasks.discounting import find_discounting_options
from .tasks.learning import find_learning_options
from .tasks.recognition import find_rating_options, find_threshold_tree_options, find_yes_no_options

_MAX_VALIDATED_ROWS = 200_000
_MIN_EX_GAUSSIAN_TIMES = 8
_MAX_INVALID_FRACTION = 0.2

_OptionFinder = Callable[[Table, Model], dict[str, Any] | None]


@dataclass(frozen=True)
class _Task:
    """An experimental task, and the library models for it."""

    model_names: tuple[str, ...]
    find_options: _OptionFinder
    """Returns a model's options for a table, or None if the table does not come from this task."""
    reason: str


def _find_named_options(required_roles: set[str], table: Table, model: Model) -> dict[str, Any] | None:
    """Return the options of `model` if each of `required_roles` matches a column's name or labels."""
    roles = infer_model_roles(table, model)
    return roles.options if roles.matched_roles >= required_roles else None


def _require_roles(*roles: str) -> _OptionFinder:
    """Return the finder of a task that is recognized by the columns of `roles`: inputs, or "y"."""
    return partial(_find_named_options, set(roles))


_TASKS = (
    _Task(
        ("two-high-threshold", "pair-clustering"),
        _require_roles("category"),
        "The categories match those of this tree.",
    ),
    _Task(("signal-detection", "dual-process"), find_rating_options, "There are ratings of old and new items."),
    _Task(("signal-detection-yes-no",), find_yes_no_options, "There are yes answers to old and new items."),
    _Task(
        ("simple-transpositions",),
        _require_roles("x", "item"),
        "There are output positions and the items recalled in them.",
    ),
    _Task(("q-learning", "win-stay-lose-shift"), find_learning_options, "There are choices and their rewards."),
    _Task(
        ("hyperbolic-discounting", "exponential-discounting"),
        find_discounting_options,
        "There are choices between a sooner and a later amount.",
    ),
    _Task(("prospect-theory",), _require_roles("y", "gain"), "There are choices of gambles."),
    _Task(
        ("gcm", "prototype"),
        _require_roles("dimensions", "member"),
        "The stimuli have coordinates and a trained category.",
    ),
    _Task(("memory-mixture",), find_angle_options, "The responses are angles, concentrated around the target."),
    _Task(("memory-swap",), find_angle_options, "There are reported angles, and the other items' angles."),
)


@np.errstate(all="ignore")
def rank_candidates(table: Table) -> list[Candidate]:
    """Return between one and `MAX_SUGGESTIONS` candidate models for `table`, best first."""
    task_candidates = []
    if tree_options := find_threshold_tree_options(table):
        reason = "There are hits, misses, false alarms and correct rejections in several conditions."
        task_candidates.append(Candidate("Two-high threshold for each condition", reason, tree_options))
    for task in _TASKS:
        for name in task.model_names:
            options = task.find_options(table, MODELS[name])
            if options and _is_model_applicable(table, name, options):
                task_candidates.append(_build_candidate(name, task.reason, options))
    diffusion = []
    options = find_diffusion_options(table, MODELS["diffusion"])
    if options and _is_model_applicable(table, "diffusion", options):
        diffusion.append(_build_candidate("diffusion", "There are reaction times of two responses.", options))
    if task_candidates:
        return [*task_candidates, *diffusion][:MAX_SUGGESTIONS]

    generic = _list_generic_candidates(table)
    if diffusion and _is_diffusion_preferred(table, diffusion[0], generic[0]):
        return [*diffusion, *generic][:MAX_SUGGESTIONS]
    return [*generic[:1], *diffusion, *generic[1:]][:MAX_SUGGESTIONS]


def is_invalid_value_error(error: InputError, row_count: int) -> bool:
    """Return whether `error` concerns so few of `row_count` rows that the values are at fault, not the model."""
    for _, changes in error.remedies:
        if "exclude" in changes:
            return len(changes["exclude"]) <= max(1, _MAX_INVALID_FRACTION * row_count)
    return bool(error.remedies)


def _build_candidate(model_name: str, reason: str, options: dict[str, Any]) -> Candidate:
    """Return the candidate for the library model `model_name`."""
    return Candidate(MODELS[model_name].documentation.title, reason, options | {"model": model_name})


def _list_generic_candidates(table: Table) -> list[Candidate]:
    """Return the generic curves and distributions for `table`, with the library models that refine the best one."""
    generic = suggest_generic_models(table)
    best_options = generic[0].options
    if best_options["model"] == "simple-serial":
        roles = infer_model_roles(table, MODELS["simple-free"])
        if "x" in roles.matched_roles:
            reason = "For free recall, from each item's age at the test."
            index = 0 if _is_free_recall(table, roles.options) else 1
            generic.insert(index, _build_candidate("simple-free", reason, roles.options))
    times = get_numeric_samples(table).get(best_options["y"], np.zeros(1))
    is_distribution = best_options["model"] == "ex-gaussian"
    if is_distribution and np.nanmin(times) >= 0 and 2 < np.count_nonzero(times > 0) < _MIN_EX_GAUSSIAN_TIMES:
        reason = f"{best_options['y']} has too few times for three parameters, so the shift is fixed at 0."
        generic.insert(0, _build_candidate("shifted-lognormal", reason, best_options | {"fix": {"t0": 0}}))
    if "logistic(" in best_options["model"]:
        reason = "It adds a guess rate and a lapse rate."
        generic.insert(1, _build_candidate("psychometric-logistic", reason, best_options))
    return generic


def _is_diffusion_preferred(table: Table, diffusion: Candidate, generic: Candidate) -> bool:
    """Return whether the `diffusion` model describes the experiment better than the best `generic` model."""
    if diffusion.options["y"] not in table.column_names:  # signed times suit no other model
        return True
    if not has_enough_choices(table, diffusion.options):
        return False
    predictor = generic.options["x"]
    if not predictor:
        return True
    # Studies of forgetting record times too, but are about accuracy.
    if match_keywords(predictor, DELAY_WORDS + POSITION_WORDS):
        return False
    # A stimulus with many levels, as in a staircase, suits a psychometric function and not a drift for each level.
    return "v" in diffusion.options["vary"] or "logistic(" not in generic.options["model"]


def _is_free_recall(table: Table, options: dict[str, str]) -> bool:
    """Return whether later items have a lower age at test and, unlike in serial recall, recency exceeds primacy."""
    numbers = get_numeric_samples(table)
    age, position = numbers.get(options["x"]), numbers.get(find_position_column(table))
    if age is None or position is None or options["y"] not in numbers:
        return False
    recall = numbers[options["y"]]
    if np.nanmax(recall) > 1:
        recall = recall / numbers.get(options["n"], 1)
    finite_mask = np.isfinite(age + position + recall)
    if not finite_mask.any():
        return False
    age, position, recall = age[finite_mask], position[finite_mask], recall[finite_mask]
    is_first, is_most_recent = position == position.min(), age == age.min()
    return bool(age[is_first].min() > age.min() and recall[is_most_recent].mean() > recall[is_first].mean())


def _is_model_applicable(table: Table, model_name: str, options: dict[str, Any]) -> bool:
    """Return whether nearly all the values of the columns in `options` are valid for the library model `model_name`."""
    if len(table) > _MAX_VALIDATED_ROWS:
        return True
    try:
        rows = read_model_inputs(table, Spec.from_options(model_name, options))
    except InputError as error:
        return is_invalid_value_error(error, len(table))
    # A yes/no response is not a rating scale.
    return "rating" not in rows.labels or len(rows.labels["rating"]) > 2
