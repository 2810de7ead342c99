"""The study structure under the choices on the Participants tab."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from cogfit.data.table import Table
from cogfit.detection.structure import StudyStructure, find_participant_column, resolve_structure, suggest_group_column
from cogfit.spec import Spec

_PAIRED_CHOICES = {"yes": True, "no": False}
_STRUCTURES: WeakKeyDictionary[Table, dict[tuple[str, str, bool | None], StudyStructure]] = WeakKeyDictionary()


def resolve_chosen_structure(table: Table, choices: Mapping[str, str]) -> StudyStructure:
    """Resolve the structure of `table` from the `by`, `group` and `paired` entries of `choices`.

    An empty choice means none. One that is absent, or names no column, is detected.
    """
    valid_choices = ("", *table.column_names)
    participant_column = choices.get("by")
    if participant_column is None or participant_column not in valid_choices:
        participant_column = find_participant_column(table, Spec(""))
    group_column = choices.get("group")
    if group_column is None or group_column not in valid_choices or group_column == participant_column:
        group_column = suggest_group_column(table, participant_column)
    if not participant_column:
        return StudyStructure(group_column=group_column)
    paired = get_paired_choice(choices)
    structures = _STRUCTURES.setdefault(table, {})
    key = participant_column, group_column, paired
    if key not in structures:
        structures[key] = resolve_structure(
            table, Spec("", cluster=participant_column, group=group_column, paired=paired)
        )
    return structures[key]


def get_paired_choice(choices: Mapping[str, str]) -> bool | None:
    """Return the user's choice of whether the group's levels hold the same participants, or None if there is none."""
    return _PAIRED_CHOICES.get(choices.get("paired", ""))
