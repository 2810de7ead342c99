"""The Compare tab: the sidebar's model and the candidate models, per participant and pooled."""

from typing import Any

from dash import html
from dash.development.base_component import Component

from cogfit.comparison.cross_validation import DEFAULT_FOLD_COUNT
from cogfit.comparison.result import ComparisonRecord, summarize_scores
from cogfit.comparison.scores import CRITERIA, ModelScores
from cogfit.diagnostics.optimum_summaries import compute_median_estimates
from cogfit.errors import InputError
from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_number
from cogfit.reporting import comparison_tables as tables

from ..controls.candidate_models import (
    build_candidate_buttons,
    build_candidate_warnings,
    build_candidates_box,
    build_model_label,
)
from ..controls.widgets import (
    EMPTY_CHOICE,
    build_control_id,
    build_error_slots,
    build_event_button,
    build_hint,
    build_section,
    build_segmented_control,
    build_term,
)
from ..figures.comparison import build_model_weights_figure, build_overlay_figure
from ..figures.parts import Figure
from ..services.analysis import AnalysisContext
from ..services.comparison import (
    CandidateModels,
    build_candidate_models,
    compute_comparison,
    get_criterion,
    select_displayed_level,
)
from ..services.study import describe_ignored_filter, get_participant_column
from .panel import (
    Content,
    Drawing,
    Panel,
    View,
    add_help_text,
    build_card,
    build_html_table,
    build_plot_container,
    build_slot,
)

_CANDIDATE_HELP = (
    'A library name or a formula, perhaps restricted: "exponential with a = 1", "power with c free, b by group".'
)
_HELP_TEXTS = {
    "Null": "No effect at all. The worst-case baseline.",
    "Saturated": "A free value for every condition that any of the models tells apart. The best-case baseline.",
    "k": "The parameters that the data determine, counting σ where it is estimated.",
    "ln L": "The log-likelihood: the log probability of the data. Higher is better.",
    "G²": "Twice the log-likelihood that is lost against the saturated model.",
    "df": "The saturated model's values, less k.",
    "p": "The probability of a G² at least this large if the model is true.",
    "AIC": "−2 ln L + 2k. It aims at the best prediction. Lower is better.",
    "AICc": "AIC corrected for a small number of trials.",
    "BIC": "−2 ln L + k ln N, for N trials. It aims at the true model, with a larger penalty for each parameter.",
    "weight": "This model's proportion of the evidence, by the criterion to its left.",
    "CV ln L": "The log-likelihood of held-out trials. Higher is better.",
    "ΔG²": "Twice the log-likelihood that the restriction costs.",
}


def build_layout() -> Component:
    """Build the tab's static layout."""
    return html.Div(
        [
            html.Div(
                [build_section("rivals", "contest-controls"), *build_error_slots("rivals", "folds")],
                className="card contest-bar",
            ),
            build_slot("contest-notes", className="contest-notes"),
            build_card("scores", build_slot("scores-title"), build_slot("scores", className="scroll", tabIndex=0)),
            build_card(
                "overlay",
                build_slot("overlay-title"),
                build_plot_container("models-overlaid", "Each model's fit over the data"),
                build_slot("overlay-key", className="key"),
            ),
            build_card(
                "votes",
                build_slot("votes-title"),
                build_plot_container("votes", "Each participant's weight for each model"),
                build_slot("wins", className="scroll", tabIndex=0),
            ),
            build_card("ratios", build_slot("ratios-title"), build_slot("ratios", className="scroll", tabIndex=0)),
        ],
        className="contest live",
    )


def build_sections(context: AnalysisContext) -> dict[str, Any]:
    """Build the tab's controls for the settings in `context`, by section name."""
    controls = [
        build_term("Candidates", _CANDIDATE_HELP),
        build_candidates_box(context),
        build_term("Judge by", "The criterion that selects the best model. CV is cross-validation."),
        _build_criterion_control(get_criterion(context)),
    ]
    if get_participant_column(context):
        controls.append(_build_level_control(context.settings.compare.get("level", "")))
    return {"rivals": [html.Div(controls), html.Div(build_candidate_buttons(context))]}


def _build_criterion_control(criterion: str) -> Component:
    """Build the selector of the criterion. AIC is the default, which is stored as an empty value."""
    titles = {EMPTY_CHOICE if name == "aic" else name: title for name, title in (CRITERIA | {"cv": "CV"}).items()}
    value = EMPTY_CHOICE if criterion == "aic" else criterion
    return build_segmented_control(build_control_id("compare", "criterion"), value, titles, "Criterion")


def _build_level_control(level: str) -> Component:
    """Build the selector between per-participant and pooled fits."""
    titles = {EMPTY_CHOICE: "Per participant", "pooled": "Pooled"}
    value = level if level in titles else EMPTY_CHOICE
    return build_segmented_control(build_control_id("compare", "level"), value, titles, "Level")


def draw_tab(context: AnalysisContext, view: View) -> Drawing:
    """Draw the Compare tab.

    Args:
        context: The settings and their cached results.
        view: Unused.

    Returns:
        The tables of scores, likelihood-ratio tests and estimates, the overlaid fits, and each participant's
        model weights.

    Raises:
        InputError: If the sidebar's model cannot be fitted, or the comparison's settings are invalid.
    """
    candidates = build_candidate_models(context)
    result = compute_comparison(context)
    criterion, participant_scores = result.criterion, result.individual
    scores = select_displayed_level(context, result).primary_scores
    summary = summarize_scores(scores, criterion)
    is_summed = scores is participant_scores
    is_pooled = participant_scores is not None and not is_summed
    if is_summed:
        title_prefix = f"Summed over {summary['units']:,} participants: "
        tests_title = "Nested models, summed over participants"
    elif is_pooled:
        title_prefix = "Pooled: "
        tests_title = "Nested models, pooled"
    else:
        title_prefix = ""
        tests_title = "Nested models"

    weights_figure = wins_table = None
    if participant_scores:
        weights_figure = build_model_weights_figure(participant_scores, criterion)
        if weights_figure:
            wins_table = _build_model_table(tables.build_wins_table(summarize_scores(participant_scores, criterion)))
    captions = _build_captions(context, candidates, result, scores, summary)
    slots = {
        "contest-notes": [*build_candidate_warnings(candidates), *_build_warnings(result)],
        "scores-title": title_prefix + tables.format_conclusion(summary, criterion),
        "scores": [_build_scores_table(summary, criterion), *captions],
        "overlay-title": "Fits to the averaged data" if participant_scores and result.pooled else "The fits",
        "overlay-key": [build_model_label(label, index) for index, label in enumerate(scores.labels)],
        "votes-title": build_term(f"Per participant, by {CRITERIA[criterion]}", "A bar is one participant's evidence."),
        "wins": wins_table,
        "ratios-title": tests_title,
        "ratios": [*_build_likelihood_ratio_tests(summary, is_pooled), *_build_estimates(scores)],
    }
    overlay_figure = _build_overlay(result.pooled or result.primary_scores, context.spec.seed)
    return Drawing(slots, {"models-overlaid": overlay_figure, "votes": weights_figure})


def _build_overlay(scores: ModelScores, seed: int) -> Figure | None:
    """Build the figure of every model's fit, or return None if it cannot be drawn."""
    try:
        return build_overlay_figure(list(scores.fits.values()), seed)
    except InputError:  # A custom density may have no simulator, which the figure needs.
        return None


def _build_warnings(result: ComparisonRecord) -> list[Component]:
    """Build a box for each serious finding."""
    return [
        html.Div(
            html.P([html.Strong(f"{finding.title}."), f" {finding.message} {finding.remedy}"]),
            className="finding warning",
        )
        for finding in result.findings
        if finding.serious
    ]


def _build_model_table(rows: list[list[str]]) -> Component:
    """Build a table whose first column holds colored model labels."""
    header, *body = rows
    labeled_rows: list[list[Content]] = [[build_model_label(row[0], index), *row[1:]] for index, row in enumerate(body)]
    return build_html_table([header, *labeled_rows])


def _build_scores_table(summary: dict[str, Any], criterion: str) -> Component:
    """Build the table of scores. The best value of each criterion is in bold."""
    header, *body = tables.build_measures_table(summary)
    # The first row is the null model, the candidates follow, and any further row is the saturated model.
    rows: list[list[Content]] = [
        [add_help_text(row[0], _HELP_TEXTS), *(html.Span(cell, className="baseline") for cell in row[1:])]
        for row in body
    ]
    has_several_models = len(summary["models"]) > 1
    for index, model in enumerate(summary["models"]):
        best_headings = [
            tables.MEASURE_HEADINGS[name]
            for name, difference in model["differences"].items()
            if difference == 0 and has_several_models
        ]
        cells: list[Content] = [
            html.Strong(cell) if heading in best_headings else cell
            for heading, cell in zip(header, body[index + 1], strict=True)
        ]
        rows[index + 1] = [build_model_label(model["model"], index), *cells[1:]]
    criterion_heading = tables.MEASURE_HEADINGS[criterion]
    headings = [
        html.Span(add_help_text(heading, _HELP_TEXTS), className="used" if heading == criterion_heading else "")
        for heading in header
    ]
    return build_html_table([headings, *rows])


def _build_captions(
    context: AnalysisContext,
    candidates: CandidateModels,
    result: ComparisonRecord,
    scores: ModelScores,
    summary: dict[str, Any],
) -> list[Component]:
    """Build the notes and the cross-validation button below the scores."""
    notes = [f"{finding.message} {finding.remedy}" for finding in result.findings if not finding.serious]
    notes += describe_ignored_filter(context)
    if scores.fold_count:
        notes.insert(0, f"CV ln L: {tables.describe_cross_validation(summary)}")
    if result.individual and not (result.pooled or result.pooled_error):
        notes.append("Each trial depends on the participant's earlier ones, so there are no pooled data to fit.")
    captions = [build_hint(" ".join(notes))] if notes else []
    if not candidates.fold_count:
        event = {"merge": {"compare": {"folds": str(DEFAULT_FOLD_COUNT)}}}
        captions.append(build_event_button("Cross-validate", event, _HELP_TEXTS["CV ln L"]))
    return captions


def _build_likelihood_ratio_tests(summary: dict[str, Any], is_pooled: bool) -> list[Component]:
    """Build the table of likelihood-ratio tests, with its notes."""
    tests = summary["tests"]
    if len(summary["models"]) == 1 and not tests:
        hint = "Add a candidate above. Where one model is a special case of another, their test appears here."
        return [build_hint(hint)]
    if not tests:
        return [build_hint("None of these models is a special case of another, so no likelihood-ratio test applies.")]
    header, *body = tables.build_likelihood_ratio_table(summary)
    statistic_headings = [add_help_text(heading, _HELP_TEXTS) for heading in header[2:4]]
    rows: list[list[Content | list[Content]]] = [["Restriction", *statistic_headings, *header[4:]]]
    for test, (restricted_label, full_label, *cells) in zip(tests, body, strict=True):
        restriction = tables.format_restrictions(test) or "Special case"
        rows.append([[restriction, html.Small(f"{restricted_label} within {full_label}")], *cells])
    notes = [note for note in map(tables.describe_reference_distribution, tests) if note]
    if is_pooled:
        notes.insert(
            0, "These rows are pooled over participants, so p is not a population-level test, and is often too small."
        )
    elif "significant" in tests[0]:
        notes.append("The summed test asks whether the restriction holds for every one of these participants.")
    return [build_html_table(rows), *map(build_hint, notes)]


def _build_estimates(scores: ModelScores) -> list[Component]:
    """Build the list of each model's median estimates."""
    rows = []
    for index, (label, fit) in enumerate(scores.fits.items()):
        medians = compute_median_estimates(fit.point, ~fit.prepared.absent_level_mask & scores.included_mask[:, None])
        values = [
            f"{format_symbol(name)}\u00a0{format_number(value, 3)}"
            for name, value in zip(fit.problem.names, medians, strict=True)
        ]
        rows.append(html.Div([build_model_label(label, index), html.Span(", ".join(values))]))
    return [
        html.H3("Estimates" if len(scores.included_mask) == 1 else "Median estimates"),
        html.Div(rows, className="each-model"),
    ]


COMPARE = Panel("compare", "Compare", build_layout, draw_tab, build_sections, shows_fit=False)
