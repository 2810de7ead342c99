"""Findings of a model comparison."""

from collections.abc import Iterator

import numpy as np

from ..diagnostics.findings import Finding, inputs
from ..formatting import format_list
from ..numerics.arrays import BoolArray
from .scores import CRITERIA, ModelScores

# A smaller difference between summed criteria is inconclusive.
MIN_DECISIVE_DIFFERENCE = 2.0
# A restricted model's ln L may exceed the general model's by this much before it is reported.
_LOG_LIKELIHOOD_TOLERANCE = 0.01
_MAX_LISTED_UNITS = 3


def collect_comparison_findings(
    individual: ModelScores | None, pooled: ModelScores | None, criterion: str, pooled_error: str
) -> list[Finding]:
    """Return the findings of a comparison.

    Args:
        individual: Scores of the participants' separate fits, if any.
        pooled: Scores of the fits to all rows, if any. At least one of the two is given.
        criterion: The key of `CRITERIA` that selects the best model.
        pooled_error: The error message, if the pooled fit failed.
    """
    scores = individual or pooled
    assert scores is not None
    findings: list[Finding] = []
    if individual and pooled:
        findings += _check_averaging_artifact(individual, pooled, criterion)
    if pooled_error:
        findings.append(
            Finding("not-pooled", "No pooled fit", f"There is no pooled fit. {pooled_error}", serious=False)
        )
    if individual:
        findings += _check_minority_winner(individual, criterion)
    else:
        findings += _check_pooled_participants(scores)
    findings += _check_excluded_units(scores)
    for label in scores.labels:
        findings += _check_model_fit(scores, label)
    findings += _check_missed_optima(scores)
    findings += _check_cross_validation(scores)
    # The models share their data, so they mostly repeat each other's input findings.
    input_findings = {
        finding.message: finding for fit in scores.fits.values() for finding in inputs.collect_input_findings(fit)
    }
    return [*findings, *input_findings.values()]


def format_unit_labels(scores: ModelScores) -> list[str]:
    """Return the label of each unit of `scores`: its values of the `by` columns, joined by commas."""
    return [", ".join(map(str, unit.values())) for unit in scores.first_fit.prepared.dataset.selection.units]


def _check_averaging_artifact(individual: ModelScores, pooled: ModelScores, criterion: str) -> Iterator[Finding]:
    """Report that the best model of the pooled data is not the best by the summed criterion or for most units."""
    pooled_winner, summed_winner = pooled.find_winner(criterion), individual.find_winner(criterion)
    if pooled_winner is None or summed_winner is None:
        return
    win_counts = individual.count_wins(criterion)
    if pooled_winner == summed_winner and win_counts[pooled_winner] == win_counts.max():
        return
    individual_winner = summed_winner if summed_winner != pooled_winner else int(win_counts.argmax())
    yield Finding(
        "averaging",
        "Averaging changes the best model",
        f"On the averaged data {CRITERIA[criterion]} favours {pooled.labels[pooled_winner]}, but among individuals it "
        f"favours {individual.labels[individual_winner]}, which is best for {win_counts[individual_winner]:g} of "
        f"{win_counts.sum():,.0f} participants.",
        "An average of individual curves need not have the same functional form as any of them (an averaging "
        "artifact). Prefer the individual fits, unless each participant has very few trials.",
    )


def _check_minority_winner(individual: ModelScores, criterion: str) -> Iterator[Finding]:
    """Report that the model with the best summed criterion is not the one that is best for most units."""
    summed_winner, win_counts = individual.find_winner(criterion), individual.count_wins(criterion)
    if summed_winner is not None and win_counts[summed_winner] < win_counts.max():
        yield Finding(
            "minority-winner",
            "The sum and the majority disagree",
            f"{individual.labels[summed_winner]} has the best summed {CRITERIA[criterion]}, but "
            f"{individual.labels[win_counts.argmax()]} is best for more participants: {win_counts.max():g} against "
            f"{win_counts[summed_winner]:g}.",
            "A few participants with large differences dominate the sum. The best model may differ among participants.",
        )


def _check_pooled_participants(pooled: ModelScores) -> Iterator[Finding]:
    """Report that the models are compared only on rows that pool several participants."""
    prepared = pooled.first_fit.prepared
    column = prepared.structure.participant_column
    if not column:
        return
    participant_codes = prepared.structure.compute_participant_codes(prepared.table, prepared.dataset.selection.rows)
    participant_count = participant_codes.max() + 1
    if participant_count > 1:
        yield Finding(
            "people-pooled",
            "Participants are pooled",
            f'The {participant_count:,} participants in column "{column}" are fitted as if they were one. Individual '
            "differences then favour more flexible models, and tests on the pooled rows do not generalize to the "
            "population.",
            f"Compare the models for each {column}.",
        )


def _check_excluded_units(scores: ModelScores) -> Iterator[Finding]:
    """Report the units for which some model has no valid likelihood."""
    if not scores.included_mask.all():
        yield Finding(
            "left-out",
            "Undefined likelihood",
            f"At least one model cannot be fitted{_format_unit_phrase(scores, ~scores.included_mask)}, or has as many "
            "parameters as rows.",
            "They are excluded from every model's sum." if len(scores.included_mask) > 1 else "Remove that model.",
        )


def _check_model_fit(scores: ModelScores, label: str) -> Iterator[Finding]:
    """Report the properties of the fit of model `label` that affect its likelihood or parameter count."""
    fit = scores.fits[label]
    is_diverging = ~np.isnan(fit.identification.divergence_limits).all(axis=1)
    is_unidentified = (
        np.any(fit.identification.unidentified_mask & ~fit.prepared.absent_level_mask, axis=1) & ~is_diverging
    )

    unit_mask = ~fit.has_reached_optimum & scores.included_mask
    if unit_mask.any():
        message = f"{label} did not converge{_format_unit_phrase(scores, unit_mask)}."
        yield Finding("not-converged", "Not converged", message, "Its maximum likelihood may be underestimated.")
    unit_mask = fit.has_reached_optimum & fit.is_suboptimal & scores.included_mask
    if unit_mask.any():
        yield Finding(
            "local-optima",
            "Not the best fit",
            f"The search from one start ended at a local optimum of {label}{_format_unit_phrase(scores, unit_mask)}, "
            "although a better one exists. Its likelihood is underestimated, so the ranking may be wrong.",
            "Search from other starts too, by leaving the number of starts unset.",
        )
    unit_mask = is_diverging & scores.included_mask
    if unit_mask.any():
        message = f"{label} has no finite optimum{_format_unit_phrase(scores, unit_mask)}."
        explanation = "The reported likelihood is the limit that it approaches."
        yield Finding("no-finite-optimum", "No finite optimum", message, explanation, serious=False)
    unit_mask = is_unidentified & scores.included_mask
    if unit_mask.any():
        message = f"{label} has parameters that are not identified{_format_unit_phrase(scores, unit_mask)}."
        explanation = "The parameter count k includes only those that the data determine."
        yield Finding("not-identified", "Not identified", message, explanation, serious=False)
    unit_mask = scores.exact_masks[label] & scores.included_mask
    if unit_mask.any():
        message = f"{label} fits every data point exactly{_format_unit_phrase(scores, unit_mask)}."
        explanation = (
            "With zero residual variance its likelihood is unbounded, so its advantage reflects only rounding error."
        )
        yield Finding("exact-fit", "Exact fit", message, explanation, serious=False)
    if fit.problem.model.is_stochastic:
        message = f"{label} is computed by simulation, so the optimizer capitalizes on Monte Carlo error."
        yield Finding("noisy", "Simulated likelihood", message, "Its ln L is overestimated by about 1 or 2.")


def _check_missed_optima(scores: ModelScores) -> Iterator[Finding]:
    """Report each model whose likelihood is lower than that of a model nested in it."""
    log_likelihood = scores.measures["loglik"]
    for test in scores.tests:
        with np.errstate(invalid="ignore"):
            is_worse = (
                log_likelihood[test.restricted_index] > log_likelihood[test.general_index] + _LOG_LIKELIHOOD_TOLERANCE
            )
        unit_mask = scores.included_mask & is_worse
        if unit_mask.any():
            general, restricted = scores.labels[test.general_index], scores.labels[test.restricted_index]
            yield Finding(
                "missed-optimum",
                "A nested model fits better",
                f"{general} fits worse than {restricted}{_format_unit_phrase(scores, unit_mask)}, although that model "
                "is nested in it.",
                "Its search missed the global optimum, or its bounds exclude it. Give starting values or wider bounds.",
            )


def _check_cross_validation(scores: ModelScores) -> Iterator[Finding]:
    """Report why cross-validation was skipped, or why a model's score is undefined or −∞."""
    reasons = [scores.cross_validation_skip_reason] if scores.cross_validation_skip_reason else []
    if scores.fold_count:
        for label, values in zip(scores.labels, scores.measures["cv"][: len(scores.fits)], strict=True):
            undefined_mask, impossible_mask = (
                np.isnan(values) & scores.included_mask,
                np.isneginf(values) & scores.included_mask,
            )
            if undefined_mask.any():
                unit_phrase = _format_unit_phrase(scores, undefined_mask)
                reasons.append(f"With a fold held out, too few data remain to fit {label}{unit_phrase}.")
            if impossible_mask.any():
                unit_phrase = _format_unit_phrase(scores, impossible_mask)
                reasons.append(f"{label} gives a held-out response probability 0{unit_phrase}, so its score is −∞.")
    if reasons:
        yield Finding("cross-validation", "Cross-validation", " ".join(reasons), serious=False)


def _format_unit_phrase(scores: ModelScores, unit_mask: BoolArray) -> str:
    """Return a phrase such as " for s1 and s2" that names the units in `unit_mask`; empty if there is one unit."""
    if len(unit_mask) == 1:
        return ""
    names = [name for name, is_selected in zip(format_unit_labels(scores), unit_mask, strict=True) if is_selected]
    if len(names) <= _MAX_LISTED_UNITS:
        return f" for {format_list(names)}"
    return f" for {len(names):,} participants, such as {names[0]}"
