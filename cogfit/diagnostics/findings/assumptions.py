"""Findings about goodness of fit and the assumptions of the SEs, intervals and tests.

`collect_findings` calls each `report_*` function with the index of a unit that meets its condition.
"""

from collections.abc import Iterator

import numpy as np

from ...detection.participants import detect_participants
from ...formatting import format_number, format_p_value
from ..residuals import LACK_OF_FIT_ALPHA
from .finding import RESIDUAL_TEST_ALPHA, Finding, FitEvidence, build_profile_action, format_symbols

_MIN_OVERDISPERSION_DF = 10
_MAX_BOOTSTRAP_FAILURE_RATE = 0.01


def report_exact_fit(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that the residual variance of `unit` is zero."""
    yield Finding(
        "exact-fit",
        "Exact fit",
        "The residuals are all zero, so the noise variance cannot be estimated. The SEs are only rounding error, and "
        "the likelihood is unbounded, so ln L, AIC and BIC are not reported.",
        "Unless the data were simulated without noise, check that the response is not computed from a predictor.",
    )


def report_poor_fit(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report the first goodness-of-fit test that `unit` fails, and overdispersion if counts misfit without a trend."""
    tests, measures = evidence.tests, evidence.statistics.model
    observation_model = evidence.fit.prepared.observation_model
    remedy = "Check the residual plots to see where the model fails, and try another model."
    if evidence.density_misfit_mask[unit]:
        reason = (
            "The observed distribution differs from the fitted distribution "
            f"(Anderson-Darling A² = {tests.anderson_darling[unit]:.1f})."
        )
        remedy = "Check for outliers or mixed conditions, and filter them."
    elif tests.lack_of_fit_p[unit] < LACK_OF_FIT_ALPHA:
        test_name = "lack-of-fit F test" if observation_model.is_least_squares else "χ² goodness-of-fit test"
        reason = (
            f"The data deviate significantly from the model ({test_name}, {format_p_value(tests.lack_of_fit_p[unit])})."
        )
    elif tests.trend_p[unit] < RESIDUAL_TEST_ALPHA:
        reason = (
            "The residuals have a systematic trend, with long runs above and below the curve "
            f"(lag-1 autocorrelation along the predictor, {format_p_value(tests.trend_p[unit])})."
        )
    else:
        reason = f"The model fits worse than the mean of the data (R² = {format_number(measures['r2'][unit], 2)})."
    yield Finding("poor-fit", "Poor fit", f"{reason} The estimates and SEs assume that the model is correct.", remedy)

    has_unsystematic_misfit = (
        measures["df"][unit] >= _MIN_OVERDISPERSION_DF
        and tests.lack_of_fit_p[unit] < RESIDUAL_TEST_ALPHA
        and tests.trend_p[unit] > 0.05
        and np.isnan(tests.dispersion_p[unit])
    )
    if observation_model.is_count_data and has_unsystematic_misfit and not evidence.statistics.sparse_mask[unit]:
        dispersion = measures["wsse"][unit] / measures["df"][unit]
        yield _build_overdispersion_finding(evidence, "The residuals show no trend, but their variance", dispersion)


def report_overdispersion(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that replicate counts of `unit` vary more than the observation model predicts."""
    subject = "The variance among rows of the same condition"
    yield _build_overdispersion_finding(evidence, subject, evidence.tests.dispersion[unit])


def _build_overdispersion_finding(evidence: FitEvidence, subject: str, dispersion: float) -> Finding:
    """Build the finding that the variance named by `subject` is `dispersion` times its expected value."""
    distribution = evidence.fit.prepared.observation_model.title
    return Finding(
        "overdispersion",
        "Overdispersion",
        f"{subject} is {dispersion:.1f} times that expected of {distribution} counts (Pearson's χ²/df), so the SEs "
        "are too small.",
        "If the rows mix participants or groups, fit each separately. Otherwise use normal noise, which estimates "
        "the variance from the data.",
        action="Use normal noise",
        changes={"noise": "normal", "objective": "mle"},
    )


def report_pooled_participants(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that `unit` pools participants: a warning if they differ significantly, and otherwise a note."""
    fit, p = evidence.fit, evidence.tests.heterogeneity_p[unit]
    column = fit.prepared.structure.participant_column
    if cluster_count := fit.uncertainty.cluster_counts[unit]:
        se_note = (
            f"The SEs are cluster-robust: they treat the {cluster_count:,} participants, not the rows, as independent."
        )
    else:
        se_note = "The SEs assume independent rows, so they are too small for conclusions about the population."
    detection_note = ""
    if not fit.prepared.spec.cluster and not detect_participants(fit.prepared.table).is_named:
        detection_note = f'The participants were inferred. If "{column}" is something else, set cluster to none.'
    if p < RESIDUAL_TEST_ALPHA:
        test_name = (
            "χ² test of homogeneity" if fit.prepared.observation_model.has_categories else "ANOVA of the residuals"
        )
        yield Finding(
            "people-pooled",
            "Pooled participants differ",
            f'The participants in column "{column}" differ significantly ({test_name}, {format_p_value(p)}), '
            "so the pooled "
            f"fit may not describe any of them. {se_note}",
            f"Fit each participant separately, or use a hierarchical fit. {detection_note}".rstrip(),
        )
    else:
        message = f'The fit pools the participants in column "{column}". {se_note}'
        yield Finding("cluster-robust", "Participants are pooled", message, detection_note, serious=False)


def report_serial_dependence(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that the residuals of `unit` are autocorrelated in file order."""
    yield Finding(
        "serial-dependence",
        "Autocorrelated residuals",
        "The residuals of consecutive rows are correlated (lag-1 autocorrelation = "
        f"{evidence.tests.autocorrelation[unit]:.2f}), as happens with practice, fatigue or pooled participants. The "
        "SEs assume independent rows and are probably too small.",
        "Fit participants or blocks separately, or add the trial number to the model.",
    )


def report_unreliable_wald_intervals(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report the parameters of `unit` whose profile is not quadratic: a warning if Wald intervals are in use."""
    spec, names = evidence.fit.prepared.spec, evidence.select_names(evidence.unreliable_wald_mask[unit])
    uses_wald = spec.intervals == "wald"
    if evidence.fit.problem.penalties:
        function_name = "log posterior"
    elif spec.objective == "mle":
        function_name = "log-likelihood"
    else:
        function_name = spec.objective.upper()
    if uses_wald:
        remedy = "Use profile intervals, which do not assume a quadratic shape."
    else:
        remedy = f"Report the {spec.intervals} intervals, not the SEs."
    yield Finding(
        "ellipse-unreliable",
        "Wald interval unreliable",
        f"The {function_name} is not quadratic in {format_symbols(names)}, so the symmetric Wald interval, "
        "which is based on "
        "the SE, and the confidence ellipse are unreliable.",
        remedy,
        names,
        serious=uses_wald,
        **build_profile_action(evidence),
    )


def report_bootstrap_failures(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report the failed bootstrap refits of `unit`, if it has any."""
    failed_mask = evidence.estimates.bootstraps[unit].failed_mask
    if failed_mask.any():
        yield Finding(
            "bootstrap-failures",
            "Bootstrap refits failed",
            f"{failed_mask.sum():,} of {len(failed_mask):,} bootstrap refits found no optimum. They count as extreme "
            "values in the percentiles, and a confidence limit that falls among them is reported as open.",
            "Compare with the profile intervals.",
            serious=bool(failed_mask.mean() > _MAX_BOOTSTRAP_FAILURE_RATE),
        )


def report_sparse_cells(evidence: FitEvidence, unit: int) -> Iterator[Finding]:
    """Report that the χ² test is withheld, unless the fit has priors or the parametric bootstrap replaces it."""
    spec = evidence.fit.prepared.spec
    if not evidence.fit.problem.penalties and (spec.intervals, spec.bootstrap) != ("bootstrap", "parametric"):
        yield Finding(
            "sparse-cells",
            "No χ² test",
            "The expected counts are too small for the χ² approximation, so the goodness-of-fit test has no p value.",
            "Use the parametric bootstrap to test the fit.",
            serious=False,
            action="Run the bootstrap test",
            changes={"intervals": "bootstrap", "bootstrap": "parametric"},
        )
