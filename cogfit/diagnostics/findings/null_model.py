"""The finding that a fit is no better than a null model."""

from collections.abc import Iterator

from ...formatting import format_number, format_p_value
from ..null_comparison import MIN_FIXED_RESPONSE_RATE, NullKind, find_modal_response
from .finding import Finding, FitEvidence

NO_BETTER_THAN_NULL = "no-better-than-null"
_NULL_DESCRIPTIONS = {
    NullKind.CONSTANT: "a null model that predicts the same value for every row",
    NullKind.GUESSING: "random guessing",
    NullKind.BASE_RATES: "a null model that gives each response a fixed probability, whatever the trial",
    NullKind.NORMAL: "a null model with one normal distribution for all rows",
}


def report_no_better_than_null(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that `unit` does not improve on a null model: a warning, or a note if its estimates are interpretable."""
    fit, comparison = evidence.fit, evidence.null_comparison
    kind, statistic = NullKind(comparison.kinds[unit]), comparison.statistic[unit]
    if statistic < -0.01:
        test = f"its ln L is lower by {format_number(-statistic / 2, 3)}"
    else:
        test = (
            f"likelihood-ratio χ²({comparison.degrees_of_freedom[unit]:.0f}) = {max(statistic, 0):.2f}, "
            f"{format_p_value(comparison.compute_p_value(unit))}"
        )
    sentences = [f"The model fits no better than {_NULL_DESCRIPTIONS[kind]} ({test})."]
    if fit.prepared.observation_model.is_choice:
        code, rate = find_modal_response(fit, unit)
        if rate >= MIN_FIXED_RESPONSE_RATE:
            sentences.append(f'The response is "{fit.prepared.format_input_value("y", code)}" on {rate:.0%} of trials.')

    is_serious = bool(comparison.serious_mask[unit])
    if not is_serious:
        sentences.append("The data do not show that the response depends on the predictors.")
        remedy = "Report the intervals, which show how large an effect the data allow."
    elif kind is NullKind.NORMAL:
        sentences.append("Its estimates do not describe these data.")
        remedy = "Check for outliers and for the coding of the columns, or try another model."
    else:
        sentences.append("Its estimates should not be interpreted.")
        remedy = (
            "Check that the columns are coded as the model expects, and whether the participant guessed or kept to "
            "one response. Otherwise collect more data, or try another model."
        )
    yield Finding(NO_BETTER_THAN_NULL, "No better than the null model", " ".join(sentences), remedy, serious=is_serious)
