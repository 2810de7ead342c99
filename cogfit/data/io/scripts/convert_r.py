"""A script that reads an .rds or .rda file from standard input, and pickles its tables for `read_binary_table`.

rdata parses R's serialization format in Python. It represents functions as data, and evaluates nothing.
"""

import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

_MAX_LIST_DEPTH = 3
_MAX_RECURSION_DEPTH = 10_000  # rdata recurses for each variable of a workspace
_CODE_TYPES = ("CLO", "ENV", "PROM", "LANG", "BCODE", "EXPR", "S4", "EXTPTR", "WEAKREF")
_MODEL_CLASSES = ("lm", "nls", "htest")  # their components are not data


@dataclass
class _DataFrame:
    """The columns and the attributes of an R data frame."""

    columns: dict[str, Any]
    attributes: Mapping[str, Any]


@dataclass
class _LabeledVector:
    """The codes of a haven vector, and the label of each code."""

    codes: Any
    value_labels: dict[Any, str]


def convert_r_stream(encoding: str) -> None:
    """Pickle every data frame and matrix by name. `encoding` applies to the text for which the file declares none."""
    from rdata import conversion, parser

    constructors: dict[Any, Any] = {
        **conversion.DEFAULT_CLASS_MAP,
        **dict.fromkeys(_MODEL_CLASSES, lambda *_: None),
        "data.frame": _DataFrame,
        "haven_labelled": _convert_labeled_vector,
        "integer64": _convert_integer64,
        "Date": partial(_convert_times, "D"),
        "POSIXct": partial(_convert_times, "s"),
    }
    sys.setrecursionlimit(_MAX_RECURSION_DEPTH)
    parsed = parser.parse_data(sys.stdin.buffer.read())
    _remove_code_objects(parsed.object)
    default_encoding = encoding or parsed.extra.encoding or "utf-8"
    root = conversion.convert(parsed, constructor_dict=constructors, default_encoding=default_encoding)
    pickle.dump(dict(_find_tables(root, "", _MAX_LIST_DEPTH)), sys.stdout.buffer)


def _remove_code_objects(root: Any) -> None:
    """Replace the functions, formulas and environments in the parse tree `root` with NULL: rdata fails on some."""
    from rdata.parser import RObject, RObjectType

    pending_nodes = [root]
    while pending_nodes:
        node = pending_nodes.pop()
        if not isinstance(node, RObject):
            continue
        if (node.referenced_object or node).info.type.name in _CODE_TYPES:
            node.info.type, node.info.object = RObjectType.NILVALUE, False
            node.attributes = node.referenced_object = None
        elif node.info.type in (RObjectType.LIST, RObjectType.VEC):
            pending_nodes += node.value
            if _get_tag_name(node) == b"dimnames":
                node.value[0].attributes = None  # `table` gives its dimensions equal names, which rdata merges
        pending_nodes.append(node.attributes)


def _get_tag_name(node: Any) -> Any:
    """Return the name, as bytes, of the pairlist element `node`, or None if it has none."""
    if node.tag is None:
        return None
    symbol = node.tag.referenced_object or node.tag
    return getattr(symbol.value, "value", None)


def _find_tables(value: Any, name: str, max_depth: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the table of `value`, or of each table in the lists that it nests up to `max_depth`."""
    if isinstance(value, _DataFrame):
        yield name, _convert_data_frame(value)
    elif getattr(value, "ndim", 0) == 2:
        yield name, {"columns": _convert_matrix(value, "")}
    elif not name and isinstance(value, np.ndarray) and value.ndim == 1:
        yield name, {"columns": [("value", _convert_vector(value))]}
    elif isinstance(value, dict | list) and max_depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _find_tables(item, f"{name}${key}" if name else str(key), max_depth - 1)


def _convert_data_frame(frame: _DataFrame) -> dict[str, Any]:
    """Return the columns and the value labels of `frame`. Row names that are words become the first column."""
    if len(frame.columns) != len(frame.attributes.get("names", ())):
        return {"error": "has two columns with the same name. Rename one in R."}
    columns, value_labels = [], {}
    row_names = np.asarray(frame.attributes["row.names"])
    if row_names.dtype.kind == "U" and not np.char.isdigit(np.char.replace(row_names, ".", "")).all():
        columns.append(("row_name", _convert_vector(row_names)))
    for name, values in frame.columns.items():
        if isinstance(values, _LabeledVector):
            value_labels[str(name)] = values.value_labels
            columns.append((str(name), _convert_vector(values.codes)))
        elif isinstance(values, _DataFrame):
            columns += [(f"{name}.{key}", column) for key, column in _convert_data_frame(values)["columns"]]
        elif getattr(values, "ndim", 1) == 2:
            columns += _convert_matrix(values, str(name))
        else:
            columns.append((str(name), _convert_vector(values)))
    return {"columns": columns, "value_labels": value_labels}


def _convert_matrix(matrix: Any, prefix: str) -> list[tuple[str, Any]]:
    """Return the named columns of `matrix`, an array or a DataArray. `prefix` is its name in a data frame, or ""."""
    row_names = column_names = None
    if hasattr(matrix, "coords"):
        row_names, column_names = (matrix[key].values if key in matrix.coords else None for key in matrix.dims)
        matrix = matrix.values
    if prefix and matrix.shape[1] == 1:  # as `scale` returns
        return [(prefix, _convert_vector(matrix[:, 0]))]
    columns = [] if prefix or row_names is None else [("row_name", _convert_vector(row_names))]
    for index in range(matrix.shape[1]):
        name = f"column{index + 1}" if column_names is None else str(column_names[index])
        columns.append((f"{prefix}.{name}" if prefix else name, _convert_vector(matrix[:, index])))
    return columns


def _convert_vector(values: Any) -> Any:
    """Convert an R vector, factor or list to a numeric array, or to an object array with None for NA."""
    if isinstance(values, list):
        items = [item.tolist() if isinstance(item, np.ndarray) else item for item in values]
        return np.array([None if item is None else str(item) for item in items], dtype=object)
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "S" or any(isinstance(cell, bytes) for cell in array):
        raise UnicodeError("rdata returns the text that it cannot decode as bytes")
    return np.array([None if pd.isna(cell) else str(cell) for cell in array], dtype=object)


def _convert_labeled_vector(codes: Any, attributes: Mapping[str, Any]) -> Any:
    """Pair `codes` with the value labels in `attributes`, if rdata has retained their names."""
    labels: Any = attributes.get("labels")
    if not hasattr(labels, "coords"):
        return codes
    names = labels[labels.dims[0]].values
    return _LabeledVector(codes, dict(zip(labels.values.tolist(), map(str, names), strict=True)))


def _convert_integer64(values: Any, _: Mapping[str, Any]) -> Any:
    """Reinterpret `values`, in which bit64 stores 64-bit integers as doubles, and the smallest one as NA."""
    return np.ma.masked_equal(np.asarray(values, np.float64).view(np.int64), np.iinfo(np.int64).min)


def _convert_times(unit: Any, values: Any, _: Mapping[str, Any]) -> Any:
    """Convert `values`, counted in `unit` since 1970, to text, so that they are not mistaken for measurements."""
    numbers = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    times = pd.to_datetime(np.where(np.isfinite(numbers), numbers, np.nan), unit=unit, errors="coerce")
    return np.asarray(times.astype(str), dtype=object)


if __name__ == "__main__":
    convert_r_stream(sys.argv[1])
