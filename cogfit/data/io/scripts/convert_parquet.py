"""A script that reads a Parquet file from standard input, and pickles its table for `read_binary_table`."""

import io
import pickle
import re
import sys
from typing import Any

import numpy as np

_BATCH_ROW_COUNT = 65_536
_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def convert_parquet_stream(max_rows: int, max_cells: int) -> None:
    """Pickle the table. Reading stops just beyond `max_rows` or `max_cells`, so that the caller rejects the file."""
    from arro3.io import read_parquet

    reader = read_parquet(io.BytesIO(sys.stdin.buffer.read()), batch_size=_BATCH_ROW_COUNT)
    names = reader.schema.names
    parts_by_index: dict[int, list[Any]] = {
        index: [] for index, name in enumerate(names) if not _UNNAMED_PANDAS_INDEX.fullmatch(name)
    }
    row_count = 0
    for batch in reader:
        for index, parts in parts_by_index.items():
            parts.append(_convert_array(batch.column(index)))
        row_count += batch.num_rows
        if row_count > max_rows or row_count * len(parts_by_index) > max_cells:
            break
    columns = [(names[index], np.concatenate(parts)) for index, parts in parts_by_index.items() if parts]
    pickle.dump({"": {"columns": columns}}, sys.stdout.buffer)


def _convert_array(array: Any) -> Any:
    """Convert the Arrow `array` to a numeric array if it has no nulls, and otherwise to Python objects."""
    from arro3.core import DataType

    if not array.null_count and (DataType.is_integer(array.type) or DataType.is_floating(array.type)):
        return np.array(array.to_numpy())
    if DataType.is_floating(array.type):
        return np.array(array.to_pylist(), dtype=float)
    if DataType.is_duration(array.type):
        return np.array([None if cell is None else f"{cell.total_seconds()}" for cell in array.to_pylist()], object)
    cells = [cell if cell is None or isinstance(cell, str | int) else str(cell) for cell in array.to_pylist()]
    return np.array(cells, dtype=object)


if __name__ == "__main__":
    convert_parquet_stream(int(sys.argv[2]), int(sys.argv[3]))
