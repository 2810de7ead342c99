"""A column that may or may not identify the participants."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..data.column_expressions import parse_column_expression
from ..data.selection import INPUT_ROLE_PREFIX, compute_combination_codes
from ..detection.participants import (
    MIN_ANONYMOUS_LABEL_COUNT,
    ParticipantCandidate,
    compute_value_codes,
    detect_participants,
)
from ..errors import AmbiguousDataError, Evidence
from ..expressions.tree import collect_names
from ..numerics.arrays import FloatArray, IndexArray
from .context import ScreeningContext

_MAX_OFFERED_COLUMNS = 3
_MAX_LISTED_LABELS = 3
_MAX_BAR_COUNT = 30
_MAX_TESTED_ROWS = 50_000
_MAX_PREDICTOR_COUNT = 8
_MIN_HISTORY_LENGTH = 10
_MIN_DESIGN_EFFECT = 1.5  # the ratio of a coefficient's cluster-robust variance to its variance for independent rows
_MIN_Z_SCORE = 3.1  # one-sided p = 0.001
_MAX_TREND_CORRELATION = 0.85
_MAX_CATEGORY_COUNT = 7
_MIN_MEAN_WORD_LENGTH = 3.2  # shorter labels may be initials


def check_participant_columns(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask whether a column identifies the participants, if that would change the SEs or a learner's histories."""
    if context.spec.cluster or context.spec.covariance is not None:
        return
    candidates = detect_participants(context.table).candidates
    if not candidates or any(item.name in context.structure.unit_columns for item in candidates):
        return
    used_names = {name for source in context.sources.values() for name in collect_names(source.node)}
    if context.spec.weights:
        used_names.update(collect_names(parse_column_expression(context.table, context.spec.weights, "weights")))
    material_candidates = []
    for candidate in candidates:
        if candidate.name in used_names:
            continue
        codes = compute_value_codes(context.table, candidate.name)[context.selection.rows] + 1
        if _splits_history(context, candidate, codes):
            material_candidates.append((candidate.name, codes, "the model would learn across them as one history"))
        elif _changes_standard_errors(context, codes) and not _has_category_labels(context, candidate, codes):
            material_candidates.append((candidate.name, codes, "their responses differ enough to change the SEs"))
    if not material_candidates:
        return
    name, codes, consequence = material_candidates[0]
    evidence = _build_evidence(context, name, codes)
    examples = ", ".join(evidence.labels[:_MAX_LISTED_LABELS])
    label_count = len(pd.unique(codes))
    if label_count > _MAX_LISTED_LABELS:
        examples += ", …"
    yield AmbiguousDataError(
        f"{name} has {label_count:,} values ({examples}), and {consequence}. Does {name} identify the participants?",
        f"participants:{name}",
        [
            (f"{offered_name} identifies the participants", {"cluster": offered_name})
            for offered_name, _, _ in material_candidates[:_MAX_OFFERED_COLUMNS]
        ],
        evidence,
        accept_label="No, use the rows as they are",
    )


def _splits_history(context: ScreeningContext, candidate: ParticipantCandidate, codes: IndexArray) -> bool:
    """Return whether a learner's history runs through several of the labels `codes`, which could be participants."""
    model, selection = context.model, context.selection
    if model.depends_on != "history" or model.is_stochastic:
        return False
    if candidate.label_count * _MIN_HISTORY_LENGTH > len(context.table):
        return False
    # Two labels, or labels that recur, are as likely to be the phases of a reversal task.
    min_label_count = 3 if candidate.runs_per_label == 1 else MIN_ANONYMOUS_LABEL_COUNT
    if not candidate.restarts_trials and candidate.label_count < min_label_count:
        return False
    crossing_mask = (np.diff(codes) != 0) & (np.diff(selection.unit_indices) == 0)
    restart_input = next((item for item in model.inputs if item.kind == "label" and item.compute_default), None)
    if restart_input and INPUT_ROLE_PREFIX + restart_input.name in selection.values:
        crossing_mask &= np.diff(selection.values[INPUT_ROLE_PREFIX + restart_input.name]) == 0
    return bool(crossing_mask.any())


def _has_category_labels(context: ScreeningContext, candidate: ParticipantCandidate, codes: IndexArray) -> bool:
    """Return whether the labels `codes` are a few words, which more probably name conditions than participants.

    Any sorted factor has consecutive rows and differing means. Capitalized words may be personal names, so they count
    as categories only if no trial counter restarts with them.
    """
    if candidate.label_count > _MAX_CATEGORY_COUNT:
        return False
    column = context.table.get_column(candidate.name)
    first_indices = np.unique(codes, return_index=True)[1]
    labels = [column.get_label(row) for row in context.selection.rows[first_indices]]
    are_words = all(label.replace(" ", "").isalpha() and not label.isupper() for label in labels)
    if not are_words or np.mean([len(label) for label in labels]) < _MIN_MEAN_WORD_LENGTH:
        return False
    return not candidate.restarts_trials or all(label.islower() for label in labels)


def _changes_standard_errors(context: ScreeningContext, codes: IndexArray) -> bool:
    """Return whether clustering by `codes` inflates a variance in a linear model of the response's ranks.

    Labels whose means follow their order, as in a learning curve or a dose series, do not count.
    """
    selection, rows = context.selection, slice(_MAX_TESTED_ROWS)
    units = selection.unit_indices[rows]
    clusters = compute_combination_codes([units, codes[rows]], len(units))
    cluster_count, unit_count = int(clusters.max()) + 1, int(units.max()) + 1
    if cluster_count < MIN_ANONYMOUS_LABEL_COUNT * unit_count:
        return False
    predictors = [
        np.nan_to_num(values[rows]) for role, values in selection.values.items() if role not in ("y", "n", "sd")
    ][:_MAX_PREDICTOR_COUNT]
    for values in predictors:
        level_count = len(pd.unique(values))
        cell_count = compute_combination_codes([codes[rows], values], len(units)).max() + 1
        if level_count == cell_count == len(pd.unique(codes[rows])):  # the labels only rename this predictor's levels
            return False

    def center_ranks(values: FloatArray) -> FloatArray:
        """Return the ranks of `values`, minus their mean in each unit."""
        ranks = pd.Series(values).rank().to_numpy()
        return np.asarray(ranks - (np.bincount(units, ranks) / np.bincount(units))[units])

    design = np.column_stack([np.ones(len(units)), *map(center_ranks, predictors)])
    left_vectors, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    basis = left_vectors[:, singular_values > 1e-9 * singular_values[0]]
    response = center_ranks(_get_response(context)[rows])
    residuals = response - basis @ (basis.T @ response)

    cluster_means = np.bincount(clusters, residuals) / np.bincount(clusters)
    if np.ptp(cluster_means) < 1e-9 * len(units):
        return False
    mean_ranks = np.argsort(np.argsort(cluster_means))
    if abs(np.corrcoef(mean_ranks, np.arange(cluster_count))[0, 1]) > _MAX_TREND_CORRELATION:
        return False

    within_residuals = residuals - cluster_means[clusters]
    between_count, within_count = cluster_count - unit_count, max(len(units) - cluster_count, 1)  # degrees of freedom
    between_variance = np.sum(np.bincount(clusters) * cluster_means**2) / between_count
    design_effects = [between_variance / (np.sum(within_residuals**2) / within_count)]
    # A slope's variance changes if the slopes differ, which shows in the residuals about each cluster's own mean.
    for direction in design.T[1:]:
        scores = direction * within_residuals
        design_effects.append(np.sum(np.bincount(clusters, scores) ** 2) / np.sum(scores**2))
    # Paulson's approximation: the cube root of an F statistic is nearly normal.
    between_term, within_term = 2 / (9 * between_count), 2 / (9 * within_count)
    roots = np.cbrt(design_effects)
    z_scores = ((1 - within_term) * roots - (1 - between_term)) / np.sqrt(between_term + within_term * roots**2)
    return bool(np.any((np.array(design_effects) > _MIN_DESIGN_EFFECT) & (z_scores > _MIN_Z_SCORE)))


def _get_response(context: ScreeningContext) -> FloatArray:
    """Return the response of each selected row, as a proportion if it is a count out of a number of trials."""
    values = context.selection.values
    return values["y"] / np.maximum(values["n"], 1) if "n" in values and values["y"].max() > 1 else values["y"]


def _build_evidence(context: ScreeningContext, name: str, codes: IndexArray) -> Evidence:
    """Return a chart of the mean response for the first labels of column `name`, whose codes are `codes`."""
    first_indices = np.sort(np.unique(codes, return_index=True)[1])[:_MAX_BAR_COUNT]
    column, response = context.table.get_column(name), context.sources["y"]
    labels = tuple(column.get_label(row) for row in context.selection.rows[first_indices])
    row_counts = np.bincount(codes)[codes[first_indices]]
    if response.is_label:
        return Evidence(name, labels, tuple(row_counts.tolist()))
    means = np.bincount(codes, _get_response(context))[codes[first_indices]] / row_counts
    return Evidence(name, labels, tuple(means.tolist()), height_title=f"mean {response.text}")
