"""A script that reads a MAT-file from standard input, and pickles its tables for `read_binary_table`."""

import io
import pickle
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

_MAX_STRUCT_DEPTH = 3
_WORKSPACE_NAME = "workspace"  # the table of the vectors that are saved as separate variables
_OBJECT_ERROR = (
    "is a MATLAB object, such as a table, which only MATLAB can read. "
    "Export it with writetable(T, 'data.csv'), or save table2struct(T)."
)

_NamedTables = Iterator[tuple[str, dict[str, Any]]]


def convert_matlab_stream() -> None:
    """Pickle, by name, every matrix, cell array, struct array and set of equally long vectors."""
    from scipy.io import loadmat

    variables = loadmat(io.BytesIO(sys.stdin.buffer.read()), squeeze_me=True, struct_as_record=False)
    fields = {name: value for name, value in variables.items() if not name.startswith("__")}
    pickle.dump(dict(_find_tables(fields, "", _MAX_STRUCT_DEPTH)), sys.stdout.buffer)


def _find_tables(fields: dict[str, Any], struct_name: str, max_depth: int) -> _NamedTables:
    """Yield the tables in `fields`, of the struct `struct_name` or of the workspace, and of structs to `max_depth`."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    vectors, scalars = {}, {}
    for field_name, value in fields.items():
        name = f"{struct_name}.{field_name}" if struct_name else field_name
        if isinstance(value, MatlabOpaque):
            yield name, {"error": _OBJECT_ERROR}
        elif isinstance(value, str | int | float):
            scalars[field_name] = value
        elif _is_struct(value) and max_depth:
            yield from _find_tables(_get_fields(value), name, max_depth - 1)
        elif isinstance(value, MatlabFunction) or not isinstance(value, np.ndarray) or not value.size:
            continue
        elif all(map(_is_struct, value.flat)):
            yield name, {"columns": _convert_struct_array(value.ravel(order="F"))}
        elif value.ndim == 1:
            vectors[field_name] = _convert_vector(value)
        elif value.ndim == 2 and value.dtype == object:
            yield name, {"rows": [_convert_vector(row).tolist() for row in value]}
        elif value.ndim == 2:
            columns = [(f"column{number}", _convert_vector(column)) for number, column in enumerate(value.T, 1)]
            yield name, {"columns": columns}
    if vectors:
        yield struct_name or _WORKSPACE_NAME, _combine_vectors(vectors, scalars)


def _combine_vectors(vectors: dict[str, Any], scalars: dict[str, Any]) -> dict[str, Any]:
    """Return the table of those `vectors` whose common length accounts for the most cells, with `scalars` repeated."""
    vector_counts = Counter(map(len, vectors.values()))
    row_count = max(vector_counts, key=lambda length: length * vector_counts[length])
    columns = [(name, vector) for name, vector in vectors.items() if len(vector) == row_count]
    for name, scalar in scalars.items():
        columns.append((name, np.array([scalar] * row_count, dtype=object if isinstance(scalar, str) else None)))
    return {"columns": columns, "omitted_names": [name for name in vectors if len(vectors[name]) != row_count]}


def _convert_struct_array(structs: Any) -> list[tuple[str, Any]]:
    """Return a column for each field of `structs`, in which an element is one trial or holds vectors of trials."""
    records = [_get_fields(struct) for struct in structs]
    names = list(dict.fromkeys(name for record in records for name in record))
    vector_lengths = [
        {len(value) for value in record.values() if isinstance(value, np.ndarray) and value.ndim == 1 and value.size}
        for record in records
    ]
    vector_count = sum(isinstance(value, np.ndarray) and value.size > 1 for value in records[0].values())
    # A trial may also have a vector, such as a position, but most of its fields are scalars.
    holds_trials = 2 * vector_count >= len(names) and all(len(lengths) == 1 for lengths in vector_lengths)
    if not holds_trials:
        return [(name, _convert_cells([record.get(name) for record in records])) for name in names]
    row_counts = [max(lengths) for lengths in vector_lengths]
    columns = [("element", np.repeat(np.arange(1, len(records) + 1), row_counts))]
    for name in names:
        cells: list[Any] = []
        for record, row_count in zip(records, row_counts, strict=True):
            value = record.get(name)
            is_vector = isinstance(value, np.ndarray) and value.shape == (row_count,)
            cells += list(record[name]) if is_vector else [_convert_cell(value)] * row_count
        columns.append((name, _convert_cells(cells)))
    return columns


def _convert_vector(vector: Any) -> Any:
    """Return `vector` unchanged if it is real, and otherwise as an object array of numbers, text and None."""
    return vector if vector.dtype.kind in "biuf" else _convert_cells(list(vector))


def _convert_cells(cells: list[Any]) -> Any:
    """Return `cells` as an object array of numbers, text and None."""
    return np.array([_convert_cell(cell) for cell in cells], dtype=object)


def _convert_cell(cell: Any) -> Any:
    """Return `cell` as a number or text, or None if it is empty. Anything else is described, as MATLAB displays it."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or isinstance(cell, str | int | float):
        return cell
    if isinstance(cell, np.ndarray):
        return f"[array of {cell.size}]" if cell.size else None
    return "[struct]" if _is_struct(cell) else str(cell)


def _is_struct(value: Any) -> bool:
    """Return whether `value` is SciPy's representation of one struct."""
    return hasattr(value, "_fieldnames")


def _get_fields(struct: Any) -> dict[str, Any]:
    """Return the fields of `struct`, by name."""
    return {name: getattr(struct, name) for name in struct._fieldnames}


if __name__ == "__main__":
    convert_matlab_stream()
