"""The participant who is open in the tabs that show one fit.

Opening a participant adds their condition to the filter `where`. The entry `focus` of the setting `study` records the
resulting filter, and `unfocused` the study filter: the one that applies to all participants.
"""

from contextlib import suppress

from cogfit.errors import InputError

from .data_source import DataSource
from .settings import Settings

_MAX_CANDIDATE_COUNT = 5


def is_participant_open(settings: Settings) -> bool:
    """Return whether the filter `where` is the one that opening a participant set."""
    return bool(settings.where) and settings.where == settings.study.get("focus")


def get_study_filter(settings: Settings) -> str:
    """Return the filter `where` without the condition of the open participant."""
    return settings.study.get("unfocused", "") if is_participant_open(settings) else settings.where


def get_participant_condition(settings: Settings) -> str:
    """Return the condition that selects the open participant, or "" if none is open."""
    if not is_participant_open(settings):
        return ""
    return settings.where.removeprefix(join_filters(get_study_filter(settings), ""))


def join_filters(study_filter: str, condition: str) -> str:
    """Return the filter for the rows that pass `study_filter`, which may be empty, and a participant's `condition`."""
    return f"({study_filter}) and {condition}" if study_filter else condition


def close_participant(settings: Settings) -> Settings:
    """Return `settings` with the study filter in `where`."""
    study = {key: text for key, text in settings.study.items() if key not in ("focus", "unfocused")}
    return settings.replace_values({"study": study, "where": get_study_filter(settings)})


def open_participant(settings: Settings, condition: str) -> Settings:
    """Return `settings` with the participant whom `condition` selects open. An empty `condition` opens nobody."""
    settings = close_participant(settings)
    if not condition:
        return settings
    where = join_filters(settings.where, condition)
    return settings.merge_values({"where": where, "study": {"focus": where, "unfocused": settings.where}})


def open_available_participant(settings: Settings, source: DataSource, preferred_condition: str = "") -> Settings:
    """Open the participant of `preferred_condition` if they have rows, else the first one, or nobody if under two."""
    try:
        conditions = source.list_participant_conditions(close_participant(settings))
    except InputError:  # the page shows the error, and the choice applies again when that is corrected
        return open_participant(settings, preferred_condition)
    if preferred_condition in conditions:
        return open_participant(settings, preferred_condition)
    return open_participant(settings, conditions[0] if len(conditions) > 1 else "")


def open_regular_participant(settings: Settings, source: DataSource) -> Settings:
    """Replace the open participant, if any, by the first of `_MAX_CANDIDATE_COUNT` whose fit is not degenerate.

    `settings` is returned unchanged if there is no such participant, or if the data cannot be fitted.
    """
    if not is_participant_open(settings):
        return settings
    with suppress(InputError):
        for condition in source.list_participant_conditions(close_participant(settings))[:_MAX_CANDIDATE_COUNT]:
            candidate = open_participant(settings, condition)
            if not source.is_fit_degenerate(candidate):
                return candidate
    return settings


def reconcile_participant(previous: Settings, settings: Settings, source: DataSource) -> Settings:
    """Keep a participant open after a change of rows or structure, and open one whom the Rows picker has selected."""
    if is_participant_open(settings):
        if settings.where != previous.where or settings.data != previous.data:
            return settings
        if settings.wide != previous.wide and "group" not in settings.study:
            # The gathered columns would be detected as conditions, and would split each participant's fit.
            settings = settings.merge_values({"study": {"group": ""}})
        return open_available_participant(settings, source, get_participant_condition(settings))
    if not settings.where or settings.where == previous.where:
        return settings
    # After the choice of a group, the picker joins a participant's condition to a part of the previous filter.
    leading_filter = settings.where.rpartition(") and ")[0].removeprefix("(")
    for study_filter in dict.fromkeys([get_study_filter(previous), "", leading_filter]):
        prefix = join_filters(study_filter, "")
        if not settings.where.startswith(prefix):
            continue
        unfocused, condition = settings.replace_values({"where": study_filter}), settings.where.removeprefix(prefix)
        try:
            if condition in source.list_participant_conditions(unfocused):
                return open_participant(unfocused, condition)
        except InputError:
            break
    return settings
