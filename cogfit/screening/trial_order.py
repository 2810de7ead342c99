"""A learner's rows that are not in trial order."""

from collections.abc import Iterator

import numpy as np

from ..data.selection import INPUT_ROLE_PREFIX, compute_combination_codes
from ..detection.trial_order import find_order_violation
from ..errors import AmbiguousDataError, Evidence, Remedy
from .context import ScreeningContext

_BAR_COUNT = 20


def check_trial_order(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask which order a model with a history should follow, if the trial numbers contradict the order of the rows."""
    model, table, selection = context.model, context.table, context.selection
    if model.depends_on != "history" or context.spec.order or INPUT_ROLE_PREFIX + "x" in selection.values:
        return
    participants = context.structure.compute_participant_codes(table, selection.rows)
    learner_codes = compute_combination_codes([selection.unit_indices, participants], len(selection.rows))
    label_roles = [INPUT_ROLE_PREFIX + item.name for item in model.inputs if item.kind == "label"]
    problem_labels = [selection.values[role] for role in label_roles if role in selection.values]
    violation = find_order_violation(table, selection.rows, learner_codes, problem_labels)
    if violation is None:
        return
    name = violation.trial_column
    remedies: list[Remedy] = []
    if violation.sort_columns:
        remedies.append((f"Sort by {', then '.join(violation.sort_columns)}", {"order": list(violation.sort_columns)}))
        question = "In which order were the trials run?"
    else:
        question = f"{name} repeats, so it cannot restore the order. Are the rows in the order of the trials?"
    first_index = max(violation.index - _BAR_COUNT // 2, 0)
    rows = selection.rows[first_index : first_index + _BAR_COUNT].tolist()
    evidence = Evidence(
        "row",
        tuple(table.format_row_label(row) if row in (rows[0], rows[-1]) else "" for row in rows),
        tuple(np.nan_to_num(table.get_column(name).numbers[rows]).tolist()),
        (violation.index - first_index,),
        name,
    )
    yield AmbiguousDataError(
        f"{name} is out of order at {table.format_row_label(int(selection.rows[violation.index]))}, and the model "
        f"learns from the rows in order. {question}",
        f"trial-order:{name}",
        remedies,
        evidence,
        accept_label="Keep the order of the rows",
    )
