"""The groups of rows that every compared model pools, and their saturated model."""

from collections.abc import Sequence

import numpy as np

from ..data.selection import compute_combination_codes
from ..numerics.arrays import FloatArray
from ..observation_models.cell_statistics import CellGroups
from ..problem.builder import PreparedProblem


def build_cell_groups(problems: Sequence[PreparedProblem]) -> CellGroups:
    """Group the rows that share a cell in every one of `problems`. Rows without trials are left out."""
    reference = next((prepared for prepared in problems if prepared.observation_model.is_count_data), problems[0])
    dataset = reference.dataset
    events, trials = dataset.response * dataset.weight, reference.observation_model.get_row_trials(dataset)
    rows = np.flatnonzero(trials > 0)
    # The cells of a model that reads its history come first, so that the groups are in trial order.
    ordered_problems = sorted(problems, key=lambda prepared: prepared.model.depends_on != "history")
    keys = [dataset.selection.unit_indices, *(prepared.dataset.cell_indices for prepared in ordered_problems)]
    group_indices = compute_combination_codes([key[rows] for key in keys], len(rows))
    representative_rows = np.empty(group_indices.max() + 1, np.intp)
    representative_rows[group_indices] = rows
    return CellGroups(
        dataset.selection.unit_indices[representative_rows],
        [prepared.dataset.cell_indices[representative_rows] for prepared in problems],
        np.bincount(group_indices, dataset.selection.apply_frequencies(events)[rows]),
        np.bincount(group_indices, dataset.selection.apply_frequencies(trials)[rows]),
    )


def fit_common_saturated_model(
    problems: Sequence[PreparedProblem], groups: CellGroups
) -> tuple[FloatArray, FloatArray] | None:
    """Return each unit's saturated kernel and parameter count, or None if `problems` share no such model."""
    observation_model = problems[0].observation_model
    if not all(observation_model.is_same_family(prepared.observation_model) for prepared in problems):
        return None
    return observation_model.fit_common_saturated_model(
        groups, [prepared.problem.observations for prepared in problems]
    )
