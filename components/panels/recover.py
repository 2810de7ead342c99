"""The Recover tab: simulated data, parameter and model recovery, and the predictive check."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dash_mantine_components as dmc
from dash import html
from dash.development.base_component import Component

from cogfit.comparison.scores import CRITERIA
from cogfit.errors import InputError
from cogfit.expressions.typeset import format_symbol
from cogfit.reporting import simulation_tables
from cogfit.simulation.design import build_design_spec, prepare_simulated_problem
from cogfit.simulation.experiment import Simulation
from cogfit.simulation.model_recovery import ModelRecovery
from cogfit.simulation.summaries import build_data_summary
from cogfit.simulation.typed_design import format_example_design

from ..controls.candidate_models import build_candidate_buttons, build_candidate_warnings
from ..controls.widgets import (
    EMPTY_CHOICE,
    build_control_id,
    build_error_slots,
    build_event_button,
    build_hint,
    build_section,
    build_segmented_control,
    build_term,
    build_text_box,
)
from ..figures import recovery as figures
from ..figures.parts import Figure
from ..services.analysis import AnalysisContext
from ..services.comparison import build_candidate_models, get_criterion
from ..services.simulation import (
    TRIAL_DOUBLING_STOPS,
    TRUE_VALUE_PREFIX,
    VIEWS,
    compute_model_recovery,
    compute_parameter_recovery,
    compute_predictive_check,
    compute_simulation,
    get_participant_stops,
    get_slider_stop,
    get_view,
)
from ..services.study import describe_ignored_filter
from .panel import (
    Content,
    Drawing,
    Panel,
    View,
    add_help_text,
    build_card,
    build_html_table,
    build_legend,
    build_plot_container,
    build_slot,
)

_CARD_NAMES = ("main", "side")
_MAX_PREVIEW_ROWS = 20
_SEED_COUNT = 2**32
_FRACTION_BY_EXPONENT = {-3: "⅛", -2: "¼", -1: "½"}
_DESIGN_HELP = 'Every combination of these values, as in "delay = 0:10; trials = 50". "repeats = 20" repeats each row.'
_TRUE_VALUES_HELP = (
    "A number, or a range such as 0.5:0.9 to draw each participant's from. Left empty, it comes from the fit."
)
_HELP_TEXTS = {
    "Bias": "The mean of recovered less true, with the simulation's own standard error.",
    "RMSE": "The root mean squared error: how far a typical estimate is from the truth.",
    "Correlation": "Pearson's r, of true and recovered values.",
    "coverage": "How often the Wald interval holds the true value, among fits that give one.",
    "No interval": "Fits that give no SE, as on a bound.",
    "Failed": "Fits that did not converge, have no finite optimum, or cannot determine this parameter.",
}


@dataclass(frozen=True)
class _Card:
    """The contents of one figure card. The default is an empty card."""

    title: Content | None = None
    figure: Figure | None = None
    legend: str | list[Component] | None = None


def build_layout() -> Component:
    """Build the tab's static layout."""
    controls = [
        build_section("recover", "contest-controls"),
        *build_error_slots("design", "parameters", "participants", "trials", "noise_sd"),
    ]
    return html.Div(
        [
            html.Div(controls, className="card contest-bar"),
            build_slot("recovery-notes", className="contest-notes"),
            *(
                build_card(
                    f"recovery-{card_name}",
                    build_slot(f"recovery-{card_name}-title"),
                    build_plot_container(f"recovery-{card_name}", f"The simulation's {card_name} picture"),
                    build_slot(f"recovery-{card_name}-key", className="key"),
                )
                for card_name in _CARD_NAMES
            ),
            build_card(
                "recovery-text",
                build_slot("recovery-title"),
                build_slot("recovery-text", className="scroll", tabIndex=0),
            ),
        ],
        className="recovery live",
    )


def build_sections(context: AnalysisContext) -> dict[str, Any]:
    """Build the tab's controls for `context`, by section name. CSS hides those that the selected view does not use."""
    view_choices = {name or EMPTY_CHOICE: title for name, title in VIEWS.items()}
    view_control = build_segmented_control(
        build_control_id("recover", "view"), get_view(context) or EMPTY_CHOICE, view_choices, "What to simulate"
    )
    trial_marks = {stop: _FRACTION_BY_EXPONENT.get(stop, f"{2**stop}×") for stop in TRIAL_DOUBLING_STOPS}
    participant_marks = {
        stop: f"{count:,}" if count else "auto" for stop, count in enumerate(get_participant_stops(context))
    }
    sliders = [
        build_term("Trials", "Multiplies each participant's trials."),
        _build_slider(context, "trials", trial_marks, "Trials a participant"),
        build_term("Participants", "How many are simulated. Auto suits the size of the data."),
        _build_slider(context, "participants", participant_marks, "Simulated participants"),
    ]
    rows = [
        [view_control],
        sliders,
        [build_term("Design", _DESIGN_HELP), _build_design_box(context)],
        [build_term("True values", _TRUE_VALUES_HELP), *_build_true_value_boxes(context)],
    ]
    return {"recover": [html.Div(row) for row in rows]}


def _build_design_box(context: AnalysisContext) -> Component:
    """Build the text box of the design, with an example that suits the model as its placeholder."""
    example = "x = 0:10; trials = 50"
    with suppress(InputError):
        example = format_example_design(context.prepared)
    placeholder = f"The data's own, or e.g. {example}" if example else "The data's own"
    design = context.settings.recover.get("design", "")
    return build_text_box("recover", design, "Design", placeholder, "design", className="code")


def _build_true_value_boxes(context: AnalysisContext) -> list[Component]:
    """Build a text box for the true value of each free parameter, and of the noise SD if it is estimated."""
    try:
        prepared = context.prepared
    except InputError:
        return []

    def build_box(key: str, title: str, description: str, accessible_label: str) -> Component:
        """Build the labelled text box of `key` in the setting `recover`."""
        box = build_text_box("recover", context.settings.recover.get(key, ""), accessible_label, "from the fit", key)
        return html.Label([html.Span(title, title=description), box])

    descriptions = {parameter.name: parameter.meaning for parameter in prepared.parameters.free}
    boxes = [
        build_box(TRUE_VALUE_PREFIX + name, format_symbol(name), description, f"True {name}")
        for name, description in descriptions.items()
    ]
    if prepared.observation_model.estimates_scale:
        boxes.append(build_box("noise", "noise SD", "The size of the errors.", "Noise SD"))
    return boxes[: figures.MAX_PLOTTED_PARAMETERS]


def _build_slider(context: AnalysisContext, name: str, marks: dict[int, str], label: str) -> Component:
    """Build the slider of setting `name`, with a stop at each of `marks`."""
    stops = range(min(marks), max(marks) + 1)
    return dmc.Slider(
        id=build_control_id("recover", name),
        value=get_slider_stop(context, name, stops),
        min=stops[0],
        max=stops[-1],
        step=1,
        marks=[{"value": stop, "label": text} for stop, text in marks.items()],
        label=None,
        updatemode="drag",
        size="sm",
        thumbLabel=label,
        className="stops",
    )


def draw_tab(context: AnalysisContext, view: View) -> Drawing:
    """Draw the Recover tab.

    Args:
        context: The settings and their cached results. `context.settings.recover` selects the kind of simulation.
        view: Unused.

    Returns:
        Up to two figure cards and one text card.

    Raises:
        InputError: If the settings cannot be fitted or simulated.
    """
    draw_function_by_view = {
        "simulate": _draw_simulation,
        "": _draw_parameter_recovery,
        "models": _draw_model_recovery,
        "check": _draw_predictive_check,
    }
    drawing = draw_function_by_view[get_view(context)](context)
    drawing.slots["recovery-text"] += map(build_hint, describe_ignored_filter(context))
    return drawing


def _assemble_drawing(
    main_card: _Card, side_card: _Card, title: str, text: list[Component], warnings: list[Component] | None = None
) -> Drawing:
    """Combine the two figure cards, the text card (`title` and `text`) and the `warnings` above them."""
    slots: dict[str, Any] = {"recovery-title": title, "recovery-text": text, "recovery-notes": warnings}
    plots = {}
    for card_name, card in zip(_CARD_NAMES, (main_card, side_card), strict=True):
        slots[f"recovery-{card_name}-title"] = card.title
        slots[f"recovery-{card_name}-key"] = card.legend
        plots[f"recovery-{card_name}"] = card.figure
    return Drawing(slots, plots)


def _draw_simulation(context: AnalysisContext) -> Drawing:
    """Draw one simulated data set, with its first rows and the buttons that download or fit it."""
    simulation = compute_simulation(context)
    main_card = _Card()
    with suppress(InputError):  # Data that the model cannot be fitted to have no figure, but can still be saved.
        main_card = _build_simulation_card(simulation)
    buttons = [
        _build_data_button("Download as CSV", "download"),
        _build_data_button("Fit these data", "fit"),
        _build_reseed_button(context),
    ]
    if context.settings.previous:
        buttons.append(build_event_button("Back to the previous data", {"back": True}))
    preview_table = build_html_table(simulation_tables.build_preview_table(simulation, _MAX_PREVIEW_ROWS))
    text = [
        html.Div(buttons, className="actions"),
        html.Div(id="simulated-error", className="error", role="alert"),
        build_hint(f"True values: {simulation_tables.format_true_value_sources(simulation.source)}."),
        html.Div(preview_table, className="excerpt"),
    ]
    participant_count, row_count = len(simulation.truth), len(simulation.data)
    if row_count > _MAX_PREVIEW_ROWS:
        text.append(build_hint(f"The first {_MAX_PREVIEW_ROWS} rows."))
    noun = "participants" if participant_count > 1 else "participant"
    return _assemble_drawing(main_card, _Card(), f"{participant_count:,} {noun}, {row_count:,} rows", text)


def _build_simulation_card(simulation: Simulation) -> _Card:
    """Build the card that plots the summary statistics of the simulated data and of the observed data."""
    assert simulation.origin is not None
    (observed,) = simulation.origin.problems.values()
    design_spec = build_design_spec(observed, simulation.options)
    simulated = prepare_simulated_problem(simulation.data, simulation.options.get("by", ""), design_spec)
    simulated_summary, observed_summary = build_data_summary(simulated), build_data_summary(observed)
    figure = figures.build_simulation_figure(
        simulated_summary,
        simulated_summary.compute_statistics(simulated.problem.observations)[0],
        (observed_summary, observed_summary.compute_statistics(observed.problem.observations)[0]),
    )
    legend = build_legend(
        ("search", "simulated", "Averaged over the participants."), ("dot", "real data", "For comparison.")
    )
    return _Card("The simulated data", figure, legend)


def _build_data_button(label: str, action: str) -> Component:
    """Build a button that applies `action` to the simulated data."""
    attributes: dict[str, Any] = {"data-simulated": action}
    return html.Button(label, className="button small", **attributes)


def _build_reseed_button(context: AnalysisContext) -> Component:
    """Build the button that increments the seed."""
    next_seed = (context.spec.seed + 1) % _SEED_COUNT
    return build_event_button("Simulate again", {"changes": {"seed": next_seed}}, "With the next seed.")


def _draw_parameter_recovery(context: AnalysisContext) -> Drawing:
    """Draw the true and recovered values, the efficiency of each objective, and the table of bias and coverage."""
    recovery = compute_parameter_recovery(context)
    summary = recovery.to_dict()
    figure = figures.build_recovery_figure(recovery)
    entries = [
        ("dot fitted", "a participant", "One simulated data set's estimate."),
        ("level", "truth", "Perfect recovery."),
    ]
    if any(trace.get("name") == "beyond" and trace["x"] for trace in figure["data"]):
        entries.append(("optimum beyond", "off the scale", "Drawn at the edge, so that the other points stay legible."))
    if summary["failures"]:
        entries.append(("cross", "failed", _HELP_TEXTS["Failed"]))
    main_card = _Card("True and recovered values", figure, build_legend(*entries))

    objective_entries = [
        (f"bar objective-{name}", title, simulation_tables.EFFICIENCY_NOTE)
        for name, title in simulation_tables.OBJECTIVE_LABELS.items()
        if name in recovery.recovered
    ]
    side_card = _Card(
        build_term("Efficiency of each objective", simulation_tables.EFFICIENCY_NOTE),
        figures.build_efficiency_figure(summary),
        build_legend(*objective_entries),
    )
    title = f"{len(recovery.true_values):,} simulated participants, with {recovery.trials:,.0f} trials each"
    text = [_build_recovery_table(summary), build_hint(simulation_tables.format_recovery_note(summary))]
    return _assemble_drawing(main_card, side_card, title, text)


def _build_recovery_table(summary: dict[str, Any]) -> Component:
    """Build the table of each parameter's recovery statistics, with help texts on its headings."""
    header, *body = simulation_tables.build_recovery_table(summary)
    header = ["Correlation" if cell == "r" else cell for cell in header]  # "r" is also a common parameter name.
    help_texts = _HELP_TEXTS | {f"{summary['level']:.0%} coverage": _HELP_TEXTS["coverage"]}
    headings = [add_help_text(cell, help_texts) for cell in header]
    return build_html_table([headings, *([format_symbol(name), *cells] for name, *cells in body)])


def _draw_model_recovery(context: AnalysisContext) -> Drawing:
    """Draw the confusion and inversion matrices, or a prompt to add a candidate if there is only one model."""
    recovery = compute_model_recovery(context)
    warnings = build_candidate_warnings(build_candidate_models(context))
    compare_button = build_event_button("Choose candidates in Compare", {"tab": "compare"})
    candidate_buttons = html.Div([*build_candidate_buttons(context), compare_button], className="actions")
    if recovery is None:
        title = "Could this experiment tell the models apart?"
        prompt = html.P("Each model simulates participants, and all the models are fitted to each. Add a candidate:")
        return _assemble_drawing(_Card(), _Card(), title, [prompt, candidate_buttons], warnings)
    criterion_buttons = [
        build_event_button(title, {"merge": {"compare": {"criterion": "" if name == "aic" else name}}})
        for name, title in CRITERIA.items()
        if name != get_criterion(context)
    ]
    source_rows = [
        [label, simulation_tables.format_true_value_sources(source)]
        for label, source in zip(recovery.labels, recovery.sources, strict=True)
    ]
    text = [
        build_html_table([["Simulated from", "True values"], *source_rows]),
        build_hint(_describe_simulation_size(recovery)),
        html.Div([build_hint("Judge instead by"), *criterion_buttons], className="actions"),
        candidate_buttons,
    ]
    confusion_card = _Card(
        "When a model is true, which wins?",
        figures.build_confusion_figure(recovery.labels, recovery.confusion_matrix),
        "Each row sums to 100%.",
    )
    inversion_card = _Card(
        "When a model wins, which was true?",
        figures.build_confusion_figure(recovery.labels, recovery.inversion_matrix),
        "Each column sums to 100%, if the models were equally likely.",
    )
    return _assemble_drawing(confusion_card, inversion_card, recovery.conclusion, text, warnings)


def _describe_simulation_size(recovery: ModelRecovery) -> str:
    """Return the participant and trial counts of `recovery`, and how many participants were excluded."""
    text = f"{recovery.participants:,} simulated participants a model, with {recovery.trials:,.0f} trials each."
    if any(recovery.failure_counts):
        text += f" {sum(recovery.failure_counts):,} had no winner, and are left out."
    return text


def _draw_predictive_check(context: AnalysisContext) -> Drawing:
    """Draw the data over the simulated bands, the distribution of the discrepancy, and the outlying points."""
    check = compute_predictive_check(context)
    title = "The data among the model's own"
    if check.summary.unit_count > 1:
        title += f", averaged over {check.summary.unit_count:,} participants"
    entries = [
        ("dot", "data", "The real data."),
        ("fit band", "simulated, with the middle 95%", f"Of {len(check.replicas):,} data sets drawn from the fit."),
    ]
    if check.outside_mask.any():
        entries.append(("ring search", "outside it", "By chance alone, one point in twenty is."))
    main_card = _Card(title, figures.build_predictive_check_figure(check), build_legend(*entries))
    side_card = _Card(
        "Distribution of the discrepancy",
        figures.build_discrepancy_figure(check),
        build_legend(("bar", "simulated", "Each simulated data set."), ("ink", "the data", "The real data set.")),
    )
    summary = check.to_dict()
    outlying_points = [point for point in summary["points"] if point["outside"]]
    text = []
    if outlying_points:
        text.append(build_html_table(simulation_tables.build_outlying_points_table(summary["x"], outlying_points)))
    text.append(build_hint(simulation_tables.PREDICTIVE_CHECK_NOTE))
    return _assemble_drawing(main_card, side_card, check.conclusion, text)


RECOVER = Panel("recover", "Recover", build_layout, draw_tab, build_sections, shows_fit=False)
