"""Align the sections of a joined file, whose repeated headers may reorder, add or omit columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..column import RawValues, has_text_dtype
from ..table import deduplicate_names, validate_table_size
from ..values import format_cell, is_number
from .header import Header, is_repeated_header, normalize_column_name

_SEARCHED_COLUMN_COUNT = 5  # a repeated header must have a known name in one of this many leading columns


def align_sections(
    file_name: str, header: Header, columns: list[RawValues], load_cells: Callable[[int], RawValues]
) -> tuple[Header, list[RawValues]]:
    """Move the cells below each repeated header into the columns that it names.

    Args:
        file_name: The name to use in messages.
        header: The first header.
        columns: Every row below `header`, by column.
        load_cells: Returns the unconverted cells of the column at an index.

    Returns:
        The header with any new names appended, and the columns, in which every repeated header equals it. The
        arguments themselves are returned if no section needs a change.

    Raises:
        InputError: The aligned table is too large.
    """
    names_by_row = _find_repeated_headers(header, columns)
    header_keys = _build_keys(header.names)
    subheader_count = header.data_start - header.row_number  # rows of units or question texts
    if not names_by_row or (
        not subheader_count and all(_build_keys(names) == header_keys for names in names_by_row.values())
    ):
        return header, columns

    name_by_key = dict(zip(header_keys, header.names, strict=False))
    for names in names_by_row.values():
        for key, name in zip(_build_keys(names), names, strict=False):
            name_by_key.setdefault(key, name)
    index_by_key = {key: index for index, key in enumerate(name_by_key)}
    row_count, named_count = len(columns[0]), len(name_by_key)
    validate_table_size(file_name, row_count, named_count)
    sources = [np.asarray(load_cells(index), dtype=object) for index in range(len(columns))]
    # The last column collects the cells beyond a section's header, so that the caller can report them.
    aligned = np.full((named_count + 1, row_count), np.nan, dtype=object)
    section_starts = [0, *names_by_row]
    section_names = [header.names, *names_by_row.values()]
    for start, end, names in zip(section_starts, [*names_by_row, row_count], section_names, strict=True):
        keys = _build_keys(names)
        for source_index, source in enumerate(sources):
            target_index = index_by_key[keys[source_index]] if source_index < len(keys) else named_count
            np.copyto(aligned[target_index, start:end], source[start:end], where=pd.notna(source[start:end]))
    for header_row in names_by_row:
        for row in range(header_row, min(header_row + 1 + subheader_count, row_count)):
            if row == header_row or not any(is_number(format_cell(cell)) for cell in aligned[:, row]):
                aligned[:, row] = [*(name or np.nan for name in name_by_key.values()), np.nan]
    return replace(header, names=list(name_by_key.values())), list(aligned)


def _build_keys(names: Sequence[str]) -> list[str]:
    """Return a unique matching key for each of `names`, without the blank names at the end."""
    keys = [normalize_column_name(name) for name in names]
    while keys and not keys[-1]:
        keys.pop()
    return deduplicate_names(keys)


def _find_repeated_headers(header: Header, columns: list[RawValues]) -> dict[int, list[str]]:
    """Return the cells of each row of `columns` that repeats `header`, by ascending row index."""
    # A header puts text in the numeric columns, so an ordinary file is recognized by its dtypes.
    numeric_indices = [index for index in header.numeric_columns if index < len(columns)]
    text_indices = sorted(index for index in numeric_indices if has_text_dtype(columns[index]))
    if not header.names or not text_indices:
        return {}
    word_keys = {normalize_column_name(name) for name in header.names if name and not is_number(name)}
    candidate_mask = np.zeros(len(columns[0]), bool)
    for index in text_indices[:_SEARCHED_COLUMN_COUNT]:
        values = columns[index]
        levels = values.categories if isinstance(values, pd.Categorical) else pd.unique(values)
        words = [level for level in levels if isinstance(level, str) and not level[:1].isdigit()]
        name_levels = [word for word in words if normalize_column_name(word) in word_keys]
        if name_levels:
            candidate_mask |= pd.Series(values, dtype=object).isin(name_levels).to_numpy()
    rows = {row: [format_cell(values[row]) for values in columns] for row in np.flatnonzero(candidate_mask).tolist()}
    return {row: cells for row, cells in rows.items() if is_repeated_header(cells, header.names)}
