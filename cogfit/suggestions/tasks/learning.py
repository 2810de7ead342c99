"""Repeated choices with rewards."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from ...data.selection import compute_combination_codes
from ...data.table import Table
from ...detection.column_roles import get_numeric_samples
from ...detection.description import describe_study
from ...detection.vocabulary import SUCCESS_WORDS, is_answer_key, match_keywords
from ...models.definition import Model
from ...numerics.arrays import BoolArray, FloatArray, IndexArray
from ..model_roles import get_categorical_levels, infer_model_roles, list_expression_columns
from ..samples import DEFAULT_SPEC, encode_columns, evaluate_sample, get_participant_columns

_MAX_INSPECTED_ROWS = 20_000
_MIN_DECREASE_RATIO = 0.2  # of the decreases of a reward to its increases, from one trial to the next
_MAX_CUE_COUNT = 24
_MIN_CUE_CHANGE_FRACTION = 0.25  # cues are interleaved, unlike blocks
_MAX_CUE_IMBALANCE = 2.0  # the ratio of the most to the least frequent cue; outcomes are rarely this balanced
_MIN_LOG_LIKELIHOOD_GAIN = 5.0
_MAX_OPTION_COUNT = 6
_MAX_CANDIDATE_COLUMNS = 12
_MIN_WIN_STAY_Z = 4.0
_MIN_STAY_FRACTION_AFTER_LOSS = 0.05  # a staircase always moves after an error, and a learner does not
_MAX_DESIGN_PERIOD = 100


def find_learning_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the choice, the reward, and the cue whose levels have separate learning histories."""
    roles = infer_model_roles(table, model)
    if not roles.matched_roles >= {"y", "reward"}:
        return _find_options_from_values(table)
    columns = roles.options["columns"]
    # A program's count of its feedback screens, or a running score, is named like a reward but never falls.
    steps = np.diff(evaluate_sample(table, columns["reward"]))
    if np.count_nonzero(steps < 0) <= _MIN_DECREASE_RATIO * np.count_nonzero(steps > 0):
        return None
    if list_expression_columns(table, columns["reward"])[0] in describe_study(table, DEFAULT_SPEC).block_columns:
        return None
    if "cue" not in columns and (cue := _find_cue_column(table, roles.options["y"], columns)):
        return roles.options | {"columns": columns | {"cue": cue}}
    return roles.options


def _find_options_from_values(table: Table) -> dict[str, Any] | None:
    """Return the pair of columns in which a high value of one most clearly makes the other repeat on the next trial."""
    if table.melted_columns:  # its rows are not a sequence of trials
        return None
    rows = np.arange(min(len(table), _MAX_INSPECTED_ROWS))
    participant_columns = get_participant_columns(table)
    histories = encode_columns(table, participant_columns, rows)
    order = np.argsort(histories, kind="stable")
    has_next = np.diff(histories[order]) == 0
    choice_names = [
        name
        for name, levels in get_categorical_levels(table).items()
        if len(levels) <= _MAX_OPTION_COUNT and name not in participant_columns
    ]
    reward_masks = {}
    for name in list(get_numeric_samples(table))[:_MAX_CANDIDATE_COLUMNS]:
        rewards = table.get_column(name).numbers[order]
        if np.isfinite(rewards).any() and not _is_periodic(rewards):
            reward_masks[name] = rewards > np.nanmean(rewards)
    best_options, best_z = None, _MIN_WIN_STAY_Z
    for choice_name in choice_names[:_MAX_CANDIDATE_COLUMNS]:
        choices = encode_columns(table, (choice_name,), rows)[order]
        is_repeat = (np.diff(choices) == 0)[has_next]
        for reward_name, is_rewarded in reward_masks.items():
            z = _compute_win_stay_z(choices[:-1][has_next], is_rewarded[:-1][has_next], is_repeat)
            if reward_name != choice_name and z > best_z:
                best_options, best_z = {"y": choice_name, "columns": {"reward": reward_name}}, z
    return best_options


def _is_periodic(values: FloatArray) -> bool:
    """Return whether `values` begin by repeating a short cycle, as a factor of a sorted design does."""
    head = values[: 4 * _MAX_DESIGN_PERIOD]
    return any(np.array_equal(head[period:], head[:-period]) for period in range(1, len(head) // 4 + 1))


def _compute_win_stay_z(choices: IndexArray, is_rewarded: BoolArray, is_repeat: BoolArray) -> float:
    """Return the Cochran-Mantel-Haenszel z for repeating a choice more often after a reward, stratified by choice.

    It is 0 unless the effect is positive for at least two options and negative for none. A column that only goes with
    one response, as confidence goes with being correct, has opposite effects after the two responses.
    """
    stay_count_after_loss = np.count_nonzero(is_repeat & ~is_rewarded)
    if stay_count_after_loss <= _MIN_STAY_FRACTION_AFTER_LOSS * np.count_nonzero(~is_rewarded):
        return 0.0
    trial_counts = np.maximum(np.bincount(choices), 2)
    reward_counts, repeat_counts = np.bincount(choices, is_rewarded), np.bincount(choices, is_repeat)
    excesses = np.bincount(choices, is_rewarded & is_repeat) - reward_counts * repeat_counts / trial_counts
    variances = reward_counts * (trial_counts - reward_counts) * repeat_counts * (trial_counts - repeat_counts)
    variances = variances / (trial_counts**2.0 * (trial_counts - 1))
    stratum_sds = np.sqrt(variances)
    if np.count_nonzero(excesses > stratum_sds) < 2 or np.any(excesses < -stratum_sds):
        return 0.0
    return float(excesses.sum() / np.sqrt(variances.sum()))


def _find_cue_column(table: Table, choice: str, columns: dict[str, str]) -> str:
    """Return the column within whose levels the previous trial best predicts `choice`, or "" if none helps."""
    rows = np.arange(min(len(table), _MAX_INSPECTED_ROWS))
    choice_names, reward_names = (list_expression_columns(table, text) for text in (choice, columns["reward"]))
    history_names = (*get_participant_columns(table), *list_expression_columns(table, columns.get("block", "0")))
    choices, histories = encode_columns(table, choice_names, rows), encode_columns(table, history_names, rows)
    rewards = table.get_column(reward_names[0]).numbers[rows]
    if np.isfinite(rewards).any():
        is_rewarded = rewards > np.nanmean(rewards)
    else:
        is_rewarded = encode_columns(table, reward_names, rows) > 0
    best_name = ""
    best_score = _score_history(histories, choices, is_rewarded) + _MIN_LOG_LIKELIHOOD_GAIN
    for name, levels in get_categorical_levels(table).items():
        is_outcome = name in (*choice_names, *reward_names) or match_keywords(name, SUCCESS_WORDS)
        if is_outcome or is_answer_key(name) or len(levels) > _MAX_CUE_COUNT:
            continue
        cues = encode_columns(table, (name,), rows)
        cue_counts = np.bincount(cues[~table.get_column(name).missing_mask[rows]])
        cue_counts = cue_counts[cue_counts > 0]
        if np.mean(np.diff(cues) != 0) < _MIN_CUE_CHANGE_FRACTION or len(cue_counts) < 2:
            continue
        if cue_counts.max() > _MAX_CUE_IMBALANCE * cue_counts.min():
            continue
        cued_histories = compute_combination_codes([histories, cues], len(rows))
        # A column that determines the choice, such as the key that was pressed, recodes it.
        if compute_combination_codes([cued_histories, choices], len(rows)).max() == cued_histories.max():
            continue
        score = _score_history(cued_histories, choices, is_rewarded)
        if score > best_score:
            best_name, best_score = name, score
    return best_name


def _score_history(histories: IndexArray, choices: IndexArray, is_rewarded: BoolArray) -> float:
    """Return the log-likelihood of win-stay-lose-shift if each code in `histories` is a separate sequence of trials."""
    order = np.argsort(histories, kind="stable")
    has_previous = np.diff(histories[order]) == 0
    is_repeat, follows_reward = np.diff(choices[order]) == 0, is_rewarded[order][:-1]
    option_count = max(int(choices.max()) + 1, 2)
    log_likelihood = -(np.count_nonzero(~has_previous) + 1) * np.log(option_count)
    for mask in (has_previous & follows_reward, has_previous & ~follows_reward):
        repeat_count, switch_count = int(np.sum(mask & is_repeat)), int(np.sum(mask & ~is_repeat))
        total = max(repeat_count + switch_count, 1)
        log_likelihood += xlogy(repeat_count, repeat_count / total)
        log_likelihood += xlogy(switch_count, switch_count / total / (option_count - 1))
    return float(log_likelihood)
