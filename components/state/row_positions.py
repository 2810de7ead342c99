"""Carries edited cells and excluded rows, which are addressed by position, through a reshape.

Gathering k columns turns source row r (from 0) into rows r*k to r*k + k - 1, one for each gathered column.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from cogfit.data.table import Table

_VALUE_COLUMN = "value"


@dataclass(frozen=True)
class RowLayout:
    """How the rows and columns of a reshaped table derive from its source table.

    Attributes:
        gathered: The source columns that became rows, in order. Empty if the table is not reshaped.
        column_names: For each other source column, its name in the reshaped table.
    """

    gathered: tuple[str, ...]
    column_names: Mapping[str, str]

    @classmethod
    def from_tables(cls, source_table: Table, reshaped_table: Table) -> "RowLayout":
        """Describe `reshaped_table`, whose first columns are the ungathered columns of `source_table`."""
        remaining = [name for name in source_table.column_names if name not in reshaped_table.melted_columns]
        return cls(reshaped_table.melted_columns, dict(zip(remaining, reshaped_table.column_names, strict=False)))

    @property
    def parts(self) -> tuple[str, ...]:
        """A name for each of the rows that one source row becomes: its gathered column, or "" for the only row."""
        return self.gathered or ("",)

    def locate_row(self, position: int) -> tuple[int, str]:
        """Return the source row (from 0) and the part of the row at `position` (from 1)."""
        source_row, part_index = divmod(position - 1, len(self.parts))
        return source_row, self.parts[part_index]

    def get_position(self, source_row: int, part: str) -> int:
        """Return the position (from 1) of one part of `source_row`."""
        return source_row * len(self.parts) + self.parts.index(part) + 1


def map_excluded_rows(positions: list[str], old: RowLayout, new: RowLayout) -> tuple[list[str], list[str]]:
    """Return the positions in the `new` layout of the excluded rows, and the old positions that have none."""
    mapped, unmapped = [], [text for text in positions if not text.isdecimal()]
    parts_by_row: dict[int, dict[str, str]] = defaultdict(dict)
    for text in filter(str.isdecimal, positions):
        source_row, part = old.locate_row(int(text))
        parts_by_row[source_row][part] = text
    for source_row, excluded_parts in parts_by_row.items():
        if len(excluded_parts) == len(old.parts):
            new_parts = list(new.parts)
        else:
            new_parts = [part for part in excluded_parts if part in new.gathered]
            unmapped += [text for part, text in excluded_parts.items() if part not in new.gathered]
        mapped += [str(new.get_position(source_row, part)) for part in new_parts]
    return mapped, unmapped


def map_edited_cells(edits: Mapping[str, str], old: RowLayout, new: RowLayout) -> tuple[dict[str, str], dict[str, str]]:
    """Return `edits`, whose keys are "POSITION:COLUMN", in the `new` layout, and those that have no equivalent."""
    source_names = {name: source_name for source_name, name in old.column_names.items()}
    mapped: dict[str, str] = {}
    unmapped = {}
    for cell, text in edits.items():
        position, _, column = cell.partition(":")
        if not position.isdecimal():
            unmapped[cell] = text
            continue
        source_row, part = old.locate_row(int(position))
        copies = [edits.get(f"{old.get_position(source_row, other)}:{column}") for other in old.parts]
        if old.gathered and column == _VALUE_COLUMN:
            mapped |= _write_source_cell(new, source_row, part, text)
        elif column in source_names and set(copies) == {text}:
            mapped |= _write_source_cell(new, source_row, source_names[column], text)
        elif column in source_names and part in new.gathered and source_names[column] in new.column_names:
            mapped[f"{new.get_position(source_row, part)}:{new.column_names[source_names[column]]}"] = text
        else:
            unmapped[cell] = text
    return mapped, unmapped


def _write_source_cell(layout: RowLayout, source_row: int, source_column: str, text: str) -> dict[str, str]:
    """Return the edits that put `text` in every cell of `layout` that derives from one source cell."""
    if source_column in layout.gathered:
        return {f"{layout.get_position(source_row, source_column)}:{_VALUE_COLUMN}": text}
    column = layout.column_names[source_column]
    return {f"{layout.get_position(source_row, part)}:{column}": text for part in layout.parts}
