"""Convert a pandas DataFrame to a table."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from ...errors import NoRowsError
from ..column import ColumnSegment, RawColumn, RawValues
from ..table import RowOrigin, Table, build_raw_columns, deduplicate_names, validate_table_size
from ..values import detect_decimal_marks, format_cell

_DECIMAL_DETECTION_ROW_COUNT = 100


def read_frame(frame: pd.DataFrame, name: str = "the data", row_noun: str = "row", decimal: str = "") -> Table:
    """Copy `frame` into a table. Named index levels become columns, and unnamed empty columns are dropped.

    Args:
        frame: The data. Its index labels identify rows in messages.
        name: The name of the table in messages.
        row_noun: The term for a row in messages.
        decimal: The decimal mark of numbers stored as text, or "" to detect it.

    Raises:
        InputError: `frame` is empty or too large.
    """
    validate_table_size(name, *frame.shape)
    if frame.empty:
        raise NoRowsError(f"There are no rows of data in {name}, so it holds no trials. Check that they were saved.")
    # groupby stores its keys in a named index.
    index_columns = [
        (key, pd.Series(frame.index.get_level_values(level)))
        for level, key in enumerate(frame.index.names)
        if key not in [None, *frame.columns]
    ]
    columns = [(_format_column_key(key), _copy_values(series)) for key, series in [*index_columns, *frame.items()]]
    unique_names = deduplicate_names([column_name for column_name, _ in columns])
    values_by_name = {
        unique_name: values
        for unique_name, (original_name, values) in zip(unique_names, columns, strict=True)
        if original_name or pd.notna(values).any()
    }
    text_arrays = [values for values in values_by_name.values() if values.dtype == object]
    detected_marks = detect_decimal_marks(
        cell for values in text_arrays for cell in values[:_DECIMAL_DETECTION_ROW_COUNT]
    )
    origin = RowOrigin(name, frame.index.to_flat_index().copy(), row_noun)
    return Table(name, build_raw_columns(values_by_name, frozenset(decimal) or detected_marks), (origin,))


def assign_value_labels(table: Table, labels_by_column: dict[str, dict[Any, str]]) -> Table:
    """Return a copy of `table` in which each column in `labels_by_column` has the given label for each code."""
    labeled_columns = {}
    for name, value_labels in labels_by_column.items():
        values = table.raw_columns[name].segments[0].values
        labeled_columns[name] = RawColumn((ColumnSegment(values, value_labels=_disambiguate_labels(value_labels)),))
    return table.assign_columns(labeled_columns)


def _disambiguate_labels(value_labels: dict[Any, str]) -> dict[Any, str]:
    """Append the code to each label that several codes share, so that they do not merge into one group."""
    label_counts = Counter(label.casefold() for label in value_labels.values())
    return {
        code: f"{label} ({format_cell(code)})" if label_counts[label.casefold()] > 1 else label
        for code, label in value_labels.items()
    }


def _format_column_key(key: object) -> str:
    """Return the column label `key` as text, joining the levels of a MultiIndex with underscores."""
    levels = key if isinstance(key, tuple) else [key]
    return "_".join(filter(None, map(format_cell, levels)))


def _copy_values(series: "pd.Series[Any]") -> RawValues:
    """Copy `series` to a numeric array, or else to an object array with NaN for missing values."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy(copy=True)
    values = series.astype(object).to_numpy(copy=True)
    values[pd.isna(values)] = np.nan
    if isinstance(series.dtype, pd.StringDtype):
        return values
    # Lists, dates and other objects become text, so that every cell can be hashed and pickled.
    return np.array([cell if isinstance(cell, str | int | float) else str(cell) for cell in values], dtype=object)
