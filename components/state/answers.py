"""The user's answers to questions about the data.

An answer changes ordinary settings. The setting `answers` also records those changes, so that the Data tab can list
and undo them, and so that they survive a new choice of columns by another model.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cogfit.formatting import join_conditions

from .codecs import CODECS
from .filter_conditions import split_conditions
from .participant_focus import close_participant, get_participant_condition, open_participant
from .settings import SETTINGS, Settings

_ACCEPTED_LABEL = "Use them as they are"


class EntryChange(NamedTuple):
    """A change of the entry `key` of the setting `name`. None stands for an absent entry."""

    name: str
    key: str
    old_text: str | None
    new_text: str | None


@dataclass(frozen=True)
class Answer:
    """The `question` as it was asked, the `label` of the chosen button, and the `changes` that the button made."""

    question: str
    label: str
    changes: tuple[EntryChange, ...]


def record_answer(previous: Settings, settings: Settings, key: str, question: str, label: str) -> Settings:
    """Return `settings` with its differences from `previous` recorded as the answer to the question `key`."""
    old_settings, new_settings = close_participant(previous), close_participant(settings)
    changes = []
    for name in sorted(old_settings.find_differences(new_settings)):
        if SETTINGS[name].is_transient or name == "answers":
            continue
        old_entries, new_entries = old_settings.get_entries(name), new_settings.get_entries(name)
        entry_changes = [
            EntryChange(name, entry_key, old_entries.get(entry_key), new_entries.get(entry_key))
            for entry_key in old_entries | new_entries
        ]
        changed_keys = {change.key for change in entry_changes if change.old_text != change.new_text}
        if name == "keep":  # a column's labels are one choice, so the retained ones show that the answer still holds
            get_column = CODECS["keep"].get_entry_key
            columns = set(map(get_column, changed_keys))
            changed_keys = {change.key for change in entry_changes if get_column(change.key) in columns}
        changes += [change for change in entry_changes if change.key in changed_keys]
    return settings.merge_values({"answers": {key: json.dumps([question, label, changes])}})


def list_answers(settings: Settings) -> dict[str, Answer]:
    """Return the answers that are in force, by their question's key, each with its changes that still hold.

    An entry of `accept` that has no record, as in an analysis that Python saved, is listed under its key.
    """
    settings = close_participant(settings)
    answers = {}
    for key, text in settings.answers.items():
        answer = _parse_answer(text)
        if answer is None:
            continue
        entries = {name: settings.get_entries(name) for name in {change.name for change in answer.changes}}
        rebased = [_rebase_filter_change(change, settings.where) for change in answer.changes]
        changes = tuple(change for change in rebased if entries[change.name].get(change.key) == change.new_text)
        only_removes = all(change.new_text is None for change in answer.changes)
        if any(only_removes or change.new_text is not None for change in changes):
            answers[key] = replace(answer, changes=changes)
    for key in settings.accept:
        answers.setdefault(key, Answer(key, _ACCEPTED_LABEL, (EntryChange("accept", key, None, key),)))
    return answers


def get_answered_filter(settings: Settings) -> str:
    """Return the conditions of the filter `where` that answers have added, or "" if there are none."""
    changes = [change for answer in list_answers(settings).values() for change in answer.changes]
    return join_conditions([condition for change in changes for condition in _list_added_conditions(change)])


def undo_answer(settings: Settings, key: str) -> Settings:
    """Revert the changes that the answer to the question `key` made and that still hold, and delete its record."""
    answer = list_answers(settings).get(key)
    changes = answer.changes if answer else ()
    reversed_changes = [EntryChange(change.name, change.key, change.new_text, change.old_text) for change in changes]
    remaining = {other_key: text for other_key, text in settings.answers.items() if other_key != key}
    return _apply_entry_changes(settings, reversed_changes).replace_values({"answers": remaining})


def reapply_answers(previous: Settings, settings: Settings) -> Settings:
    """Repeat the changes of the answers in `previous` wherever `settings` has the value that they replaced."""
    for answer in list_answers(previous).values():
        # Another model's parameter of the same name is another quantity, and its formula is another model.
        changes = [
            change
            for change in answer.changes
            if not SETTINGS[change.name].is_keyed_by_parameter and SETTINGS[change.name].option is not None
        ]
        settings = _apply_entry_changes(settings, changes)
    return settings


def remove_obsolete_answers(settings: Settings) -> Settings:
    """Delete the records of the answers that are no longer in force."""
    answers = list_answers(settings)
    return settings.replace_values({"answers": {key: text for key, text in settings.answers.items() if key in answers}})


def _list_added_conditions(change: EntryChange) -> list[str]:
    """Return the conditions that `change` adds to the filter `where`."""
    if change.name != "where":
        return []
    old_conditions = split_conditions(change.old_text or "")
    return [condition for condition in split_conditions(change.new_text or "") if condition not in old_conditions]


def _rebase_filter_change(change: EntryChange, where: str) -> EntryChange:
    """Return `change` as a change that results in `where`, if that filter still has the conditions that it added."""
    added_conditions = _list_added_conditions(change)
    if not added_conditions or change.new_text == where:
        return change
    conditions = split_conditions(where)
    if not set(added_conditions) <= set(conditions):
        return change
    other_conditions = [condition for condition in conditions if condition not in added_conditions]
    return change._replace(old_text=join_conditions(other_conditions) or None, new_text=where)


def _apply_entry_changes(settings: Settings, changes: Iterable[EntryChange]) -> Settings:
    """Make each of `changes` whose entry has its old text. The open participant stays open."""
    condition, settings = get_participant_condition(settings), close_participant(settings)
    entries_by_name: dict[str, dict[str, str]] = {}
    for name, key, old_text, new_text in changes:
        if name not in entries_by_name:
            entries_by_name[name] = settings.get_entries(name)
        entries = entries_by_name[name]
        if entries.get(key) != old_text:
            continue
        if new_text is None:
            entries.pop(key, None)
        else:
            entries[key] = new_text
    for name, entries in entries_by_name.items():
        settings = settings.replace_entries(name, entries)
    return open_participant(settings, condition)


def _parse_answer(text: str) -> Answer | None:
    """Parse one record. It passes through browsers and files, so invalid `text` gives None."""
    try:
        question, label, raw_changes = json.loads(text)
        changes = tuple(EntryChange(*change) for change in raw_changes)
        is_valid = all(
            name in SETTINGS and isinstance(key, str) and all(isinstance(item, str | None) for item in texts)
            for name, key, *texts in changes
        )
    except (TypeError, ValueError):
        return None
    return Answer(str(question), str(label), changes) if is_valid else None
