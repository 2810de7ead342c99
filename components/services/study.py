"""The Participants tab's spec, and the pipeline's study for it."""

import re
from dataclasses import replace
from typing import Any

from cogfit.data.column_expressions import quote_column_name
from cogfit.errors import InputError
from cogfit.pipeline.studies import run_study
from cogfit.spec import Spec
from cogfit.study.results import StudyRecord

from ..state.answers import get_answered_filter
from ..state.participant_focus import join_filters
from .analysis import METHOD_OPTIONS, AnalysisContext
from .participants import format_participant_condition, get_unit_columns
from .study_choices import get_paired_choice

# A hierarchical fit up to this size is quick, so it is shown without being requested.
_MAX_AUTOMATIC_CELLS = 1500
_MAX_AUTOMATIC_RANDOM_EFFECTS = 2


def get_participant_column(context: AnalysisContext) -> str:
    """Return the column of participant labels, or "" if there is none."""
    return context.structure.participant_column


def get_group_column(context: AnalysisContext) -> str:
    """Return the column of groups or conditions, or "" if there is none."""
    return context.structure.group_column


def remove_participant_filter(context: AnalysisContext) -> AnalysisContext:
    """Return `context` without a filter that only picks out one participant or group to explore."""
    settings, structure = context.settings, context.structure
    if not settings.where:
        return context
    if settings.where == settings.study.get("focus"):
        return context.replace_settings(where=settings.study.get("unfocused", ""))
    columns = "|".join(
        re.escape(quote_column_name(name)) for name in (*structure.participant_columns, structure.group_column) if name
    )
    condition = f'({columns}) == "[^"]*"'
    answered_filter = get_answered_filter(settings)
    picked_filter = settings.where.removeprefix(join_filters(answered_filter, ""))
    if columns and re.fullmatch(f"{condition}( and {condition})*", picked_filter):
        return context.replace_settings(where=answered_filter)
    return context


def describe_filter(where: str) -> str:
    """Describe the rows that the filter `where` keeps."""
    return "the rows where " + re.sub(r' == "([^"]*)"', r" is \1", where)


def describe_ignored_filter(context: AnalysisContext) -> list[str]:
    """Return a note for a tab that ignores the sidebar's choice of one participant, if there is such a choice."""
    where = context.settings.where
    if remove_participant_filter(context).settings.where == where:
        return []
    return [f"This tab uses all participants. Explore shows {describe_filter(where)}."]


def build_focus_changes(context: AnalysisContext, unit: dict[str, Any]) -> dict[str, Any]:
    """Return the changes of settings that open the fit of `unit` in the other tabs. `context` has all participants."""
    study_filter = context.settings.where
    # A between-participant group is redundant in the condition, and the participant picker omits it.
    labels = {name: unit[name] for name in get_unit_columns(context) if name in unit}
    where = join_filters(study_filter, format_participant_condition(labels or unit))
    return {"where": where, "study": {"focus": where, "unfocused": study_filter}}


def is_hierarchical(context: AnalysisContext) -> bool:
    """Return whether the user has chosen the hierarchical approach."""
    return context.settings.study.get("approach") == "hierarchical"


def build_participants_spec(context: AnalysisContext) -> Spec:
    """Return the spec for `cogfit.participants`, with the automatic search and Wald intervals."""
    return replace(
        context.spec.reset_options(METHOD_OPTIONS),
        by=context.structure.participant_columns,
        group=get_group_column(context),
        paired=get_paired_choice(context.settings.study),
    )


def compute_study(context: AnalysisContext) -> StudyRecord:
    """Return the study of all participants, with the hierarchical fit if that is requested or quick."""
    context = remove_participant_filter(context)
    spec = build_participants_spec(context)
    study = run_study(context.pipeline, spec)
    free_parameters = study.prepared.parameters.free
    choices = context.settings.study
    random_effects = tuple(item.name for item in free_parameters if choices.get(f"random.{item.parameter}") != "no")
    is_quick = (
        study.prepared.problem.observations.valid_cell_counts.sum() <= _MAX_AUTOMATIC_CELLS
        and len(random_effects) <= _MAX_AUTOMATIC_RANDOM_EFFECTS
    )
    if not (is_quick or is_hierarchical(context)):
        return study
    if free_parameters and not random_effects:
        return replace(study, hierarchical_error="Let at least one parameter differ among participants.")
    try:
        return run_study(context.pipeline, replace(spec, hierarchical=True, random=random_effects))
    except InputError as error:
        return replace(study, hierarchical_error=str(error))
