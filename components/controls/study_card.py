"""The card that shows what was understood about uploaded data, and the picker of the open participant."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from dash import html
from dash.development.base_component import Component

from cogfit.data.selection import apply_row_filters
from cogfit.detection.description import describe_study
from cogfit.detection.structure import find_participant_column
from cogfit.errors import InputError
from cogfit.formatting import format_count, format_list
from cogfit.models.library import response_times
from cogfit.options.declaration import Stage
from cogfit.problem.builder import PreparedProblem
from cogfit.spec import Spec
from cogfit.suggestions.suggestion import Suggestion

from ..services.analysis import AnalysisContext
from ..services.data_source import CachedDataSource
from ..services.participants import get_unit_columns, list_participants
from ..services.questions import prepare_whole_analysis
from ..services.study_choices import get_paired_choice
from ..state.answers import list_answers
from ..state.participant_focus import close_participant, get_participant_condition, is_participant_open
from ..state.samples import SAMPLES
from ..state.settings import get_formula_response
from ..state.suggestions import find_current_suggestion, list_suggestions
from .input_form import get_response_choices
from .model_form import build_model_picker
from .row_choices import MAX_OFFERED_COLUMNS
from .widgets import build_event_button, build_field, build_select, build_shortcut_id, build_term

# No mean of response times lies near this value in either unit.
_MIN_MEDIAN_MILLISECONDS = 50
_MAX_LISTED_WIDE_COLUMNS = 3
_MAX_LISTED_NOTES = 3


def build_study_sections(context: AnalysisContext) -> dict[str, list[Component]]:
    """Build the card's summary and details, which a sample does not have, and the participant picker."""
    sections: dict[str, list[Component]] = {"study-summary": [], "study-details": []}
    settings = context.settings
    if context.table_if_readable is None or settings.data[0] in SAMPLES:
        return sections | {"participant": _build_participant_picker(context, has_condition_units=False)}
    suggestions = list_suggestions(settings, CachedDataSource(context.server_context))
    has_condition_units = _has_condition_units(context, suggestions)
    sections["participant"] = _build_participant_picker(context, has_condition_units)
    prepared = None
    with suppress(InputError):
        prepared = prepare_whole_analysis(context)
    study_context = AnalysisContext(context.server_context, close_participant(settings))
    summary = _format_summary(study_context, prepared, has_condition_units)
    sections["study-summary"] = [html.Span(summary, title=summary), html.Span("Review", className="link")]
    sections["study-details"] = [
        html.H3("What was understood"),
        html.P(summary, className="study-line"),
        *_build_role_fields(context),
        html.H3("Suggested analyses"),
        *_build_suggestion_buttons(suggestions, find_current_suggestion(settings, suggestions)),
        html.H3("Steps taken"),
        html.Ul([html.Li(step) for step in _list_steps(context, study_context, prepared)]),
        build_event_button("Change these on the Data tab", {"tab": "data"}, class_name="link"),
    ]
    return sections


def _has_condition_units(context: AnalysisContext, suggestions: Sequence[Suggestion]) -> bool:
    """Return whether the separate fits are a suggestion's conditions, which the settings store as participants."""
    table, column = context.table_if_readable, context.structure.participant_column
    assert table is not None
    is_suggested = any(suggestion.options.get("by", [])[:1] == [column] for suggestion in suggestions)
    return is_suggested and not find_participant_column(table, Spec(""))


def _format_summary(context: AnalysisContext, prepared: PreparedProblem | None, has_condition_units: bool) -> str:
    """Return the design, the number of rows and the unit of time. `context` has no open participant."""
    table, settings, structure = context.table_if_readable, context.settings, context.structure
    assert table is not None
    row_noun = "row"
    if prepared is not None and not prepared.spec.n and _has_single_trials(prepared):
        row_noun = "trial"
    try:
        spec = replace(
            context.build_data_spec(Stage.FILTER),
            y=get_formula_response(settings) or settings.y,
            cluster=structure.participant_column,
            group=structure.group_column if structure.participant_column else "",
            paired=get_paired_choice(settings.study),
        )
        description = describe_study(table, spec)
    except InputError:
        return f"{len(table):,} rows"
    if has_condition_units:
        factors = dict.fromkeys([*get_unit_columns(context), *description.within_factors])
        description = replace(description, within_factors=tuple(factors))
    if has_condition_units or not structure.participant_column:  # the user may have rejected the detected column
        description = replace(description, participant_count=0, between_factors=())
    parts = [description.format_summary(row_noun)]
    if description.within_factors and not description.participant_count:
        parts[0] = f"Conditions: {parts[0]}"
    if prepared is not None and prepared.model.documentation.family == response_times.FAMILY_NAME:
        is_in_milliseconds = np.nanmedian(prepared.dataset.selection.values["y"]) > _MIN_MEDIAN_MILLISECONDS
        parts.append("time in milliseconds" if is_in_milliseconds else "time in seconds")
    return " · ".join(parts)


def _has_single_trials(prepared: PreparedProblem) -> bool:
    """Return whether each fitted row is one trial, as opposed to a count, a mean or another measurement."""
    if prepared.spec.weights:
        return False
    response = prepared.dataset.selection.values["y"]
    is_binary = bool(np.all((response == 0) | (response == 1)))
    return is_binary or prepared.observation_model.predicts_log_density


def _build_role_fields(context: AnalysisContext) -> list[Component]:
    """Build the pickers that correct the participants, the groups, the response and the model."""
    table, settings, structure = context.table_if_readable, context.settings, context.structure
    assert table is not None
    columns = {"": "None"} | {name: name for name in table.column_names[:MAX_OFFERED_COLUMNS]}
    group_columns = {name: title for name, title in columns.items() if not name or name != structure.participant_column}

    def build_shortcut(target: str, value: str, choices: dict[str, str], label: str) -> Component:
        """Build the card's picker for `target`."""
        return build_select(build_shortcut_id(target, value), value, choices, label, placeholder="Choose")

    participant_picker = build_shortcut("by", structure.participant_column, columns, "Participant column")
    group_picker = build_shortcut("group", structure.group_column, group_columns, "Group column")
    fields = [
        build_field("Participants", "The column that names each participant.", participant_picker),
        build_field("Groups", "The groups or conditions whose estimates are compared.", group_picker),
    ]
    if not get_formula_response(settings):
        response_picker = build_shortcut("y", settings.y, get_response_choices(settings, table), "Response column")
        fields.append(build_field("Response", "What was measured.", response_picker))
    model_picker = build_model_picker(settings, build_shortcut_id("model", settings.model), "Model to fit")
    return [*fields, build_field("Model", "The model that is fitted to the response.", model_picker)]


def _build_suggestion_buttons(suggestions: Sequence[Suggestion], current: Suggestion | None) -> list[Component]:
    """Build a button for each of `suggestions`, with its reason. That of `current` is marked."""
    buttons: list[Component] = []
    for suggestion in suggestions:
        event = {"suggestion": {"model": suggestion.model, **suggestion.options}}
        attributes: dict[str, Any] = {
            "data-event": json.dumps(event),
            "aria-label": suggestion.title,
            "aria-pressed": str(suggestion is current).lower(),
        }
        content = [html.Strong(suggestion.title), html.Span(suggestion.reason, className="hint")]
        buttons.append(html.Button(content, className="suggestion", **attributes))
    return buttons


def _list_steps(
    context: AnalysisContext, study_context: AnalysisContext, prepared: PreparedProblem | None
) -> list[str]:
    """Return a sentence for each step from the files to the fit. `study_context` has no open participant."""
    table, settings = context.table_if_readable, context.settings
    assert table is not None
    file_count = len(settings.data)
    steps = [f"Read {len(table):,} rows" + (f" from {file_count:,} files." if file_count > 1 else ".")]
    steps += table.notes[:_MAX_LISTED_NOTES]
    if gathered := table.melted_columns:
        is_short = len(gathered) <= _MAX_LISTED_WIDE_COLUMNS
        names = format_list(gathered) if is_short else f"{gathered[0]} to {gathered[-1]}"
        unit = table.read_settings.get("condition_unit")
        steps.append(f"Gathered {names} into rows" + (f", with each condition in {unit}." if unit else "."))
    steps += [f"Computed {line}." for line in settings.get_entries("compute")]
    steps += [f"You answered: {answer.label.rstrip('.')}." for answer in list_answers(settings).values()]
    removal_counts = []
    with suppress(InputError):
        if prepared is None:
            removal_counts = apply_row_filters(table, study_context.build_data_spec(Stage.FILTER))[1]
        else:
            removal_counts = prepared.dataset.selection.removal_counts
    steps += [_describe_removal(label, count) for label, count in removal_counts if count]
    if prepared is not None:
        rows = format_count(prepared.dataset.selection.table_row_count, "row")
        if is_participant_open(settings):
            units = " and ".join(prepared.dataset.selection.units[0])
            steps.append(f"Fitted {rows}, separately for each {units}. Explore shows one fit at a time.")
        else:
            steps.append(f"Fitted {rows} together.")
    return steps


def _describe_removal(label: str, count: int) -> str:
    """Return a sentence for the selection step `label`, which removed `count` rows."""
    rows = format_count(count, "row")
    if label.startswith("where "):  # this label describes the retained rows
        return f"Kept the rows {label}, which left out {rows}."
    if label.startswith("keep "):
        return f"Kept some values of {label.removeprefix('keep ')}, which left out {rows}."
    return f"Left out {rows} by position." if label == "left out" else f"Left out {rows} ({label})."


def _build_participant_picker(context: AnalysisContext, has_condition_units: bool) -> list[Component]:
    """Build the picker of the open participant and the link to all of them, if a participant is open."""
    settings = context.settings
    condition = get_participant_condition(settings)
    if not condition:
        return []
    participants: dict[str, dict[str, str]] = {}
    with suppress(InputError):
        participants = list_participants(AnalysisContext(context.server_context, close_participant(settings)))
    choices = {key: ", ".join(unit.values()) for key, unit in participants.items()}
    choices.setdefault(condition, ", ".join(re.findall(r'== "([^"]*)"', condition)) or condition)
    picker = build_select(
        build_shortcut_id("participant", condition), condition, choices | {"": "All, pooled"}, "Participant shown"
    )
    noun, link_label = ("Condition", "All conditions") if has_condition_units else ("Participant", "All participants")
    link = build_event_button(link_label, {"tab": "participants"}, "Every fit, and the group tests", "link")
    columns = " and ".join(get_unit_columns(context))
    return [build_term(noun, f"Each {columns} is fitted separately. This tab shows one."), picker, link]
