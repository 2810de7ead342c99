"""Concatenate the tables of several files, matching their columns by name."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import InputError
from ..column import ColumnSegment, RawColumn
from ..file_names import FILE_PARTICIPANT_COLUMN, extract_participant_labels
from ..table import Table, deduplicate_names, validate_table_size
from .header import normalize_column_name

_MAX_NOTES = 10


def concatenate_tables(tables: Sequence[Table], notes: Sequence[str]) -> Table:
    """Concatenate the rows of `tables`, and prepend a `file` column with each row's file name.

    Each file remains a separate segment, with its own number format. A column that a file lacks is missing in its
    rows. `notes` precede the notes of the individual tables. If the file names show that participants have several
    files each, a last column holds their labels.

    Raises:
        InputError: A table shares no column with the others, or the result is too large.
    """
    name_maps = _match_column_names(tables)
    column_names: dict[str, str] = {}  # the first spelling of each key
    for name_by_key in name_maps:
        for key, name in name_by_key.items():
            column_names.setdefault(key, name)
    table_name = tables[0].name if len(tables) == 1 else f"{len(tables):,} files"
    validate_table_size(table_name, sum(map(len, tables)), len(column_names))
    file_names = [table.name for table in tables]
    names, columns = ["file", *column_names.values()], [_build_label_column(tables, file_names)]
    for key in column_names:
        segments = []
        for table, name_by_key in zip(tables, name_maps, strict=True):
            if key in name_by_key:
                segments.append(table.raw_columns[name_by_key[key]].segments[0])
            else:
                segments.append(ColumnSegment(np.broadcast_to(np.nan, len(table))))
        columns.append(RawColumn(tuple(segments)))
    if participant_labels := extract_participant_labels(file_names):
        names.append(FILE_PARTICIPANT_COLUMN)
        columns.append(_build_label_column(tables, participant_labels))
    return Table(
        table_name,
        dict(zip(deduplicate_names(names), columns, strict=True)),
        tuple(table.origins[0] for table in tables),
        _merge_notes(tables, notes),
        _merge_read_settings(tables),
        tuple(dict.fromkeys(sheet for table in tables for sheet in table.sheets)),
        sum(table.source_bytes for table in tables),
    )


def _match_column_names(tables: Sequence[Table]) -> list[dict[str, str]]:
    """Return each table's column names by matching key. Raise InputError if a table shares no key with the others."""
    # Names that differ only in case or spacing within one file must match exactly.
    colliding_keys: set[str] = set()
    for table in tables:
        colliding_keys.update(
            key for key, count in Counter(map(normalize_column_name, table.column_names)).items() if count > 1
        )

    def get_key(name: str) -> str:
        """Return the key under which the column `name` is matched."""
        key = normalize_column_name(name)
        return name if key in colliding_keys else key

    name_maps = [{get_key(name): name for name in table.column_names} for table in tables]
    key_counts = Counter(key for name_by_key in name_maps for key in name_by_key)
    for table, name_by_key in zip(tables, name_maps, strict=True):
        if len(tables) > 1 and all(key_counts[key] == 1 for key in name_by_key):
            raise InputError(
                f"{table.name} shares no column with the other files: it has "
                f"{', '.join(table.column_names[:6])[:200]}. "
                "Leave it out, or give its columns the same names."
            )
    return name_maps


def _build_label_column(tables: Sequence[Table], labels: Sequence[str]) -> RawColumn:
    """Return a column that repeats each of `labels` for every row of the corresponding table in `tables`."""
    segments = tuple(
        ColumnSegment(pd.Categorical.from_codes(np.zeros(len(table), np.int8), pd.Index([label])))
        for table, label in zip(tables, labels, strict=True)
    )
    return RawColumn(segments, is_generated=True)


def _merge_notes(tables: Sequence[Table], notes: Sequence[str]) -> tuple[str, ...]:
    """Return `notes` followed by those of `tables`, truncated to `_MAX_NOTES` and a count of the remainder."""
    merged = [*notes, *(f"{table.name}: {note}" for table in tables for note in table.notes)]
    if len(merged) > _MAX_NOTES:
        return (*merged[:_MAX_NOTES], f"There are {len(merged) - _MAX_NOTES:,} more such notes.")
    return tuple(merged)


def _merge_read_settings(tables: Sequence[Table]) -> dict[str, str]:
    """Return each read setting with its distinct values among `tables`, joined by " / "."""
    values_by_setting: dict[str, list[str]] = {}
    for table in tables:
        for setting, value in table.read_settings.items():
            values_by_setting.setdefault(setting, []).append(value)
    return {setting: " / ".join(dict.fromkeys(values)) for setting, values in values_by_setting.items()}
