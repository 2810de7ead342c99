"""Read MATLAB, R and Parquet files. The `sheet` option selects one of a file's several tables.

A format's script returns its tables by name. Each is a dictionary with one of "columns" (pairs of a name and an
array), "rows" (a grid whose header must be detected) and "error" (why it cannot be read), and optionally with
"value_labels" (by column name) and "omitted_names" (vectors of another length).
"""

import bz2
import lzma
import re
import zlib
from dataclasses import replace
from typing import Any

import pandas as pd

from ...errors import InputError, NoRowsError, build_unknown_name_error
from ...spec import Spec
from ..table import Table, fold_text, validate_table_size
from .frames import assign_value_labels, read_frame
from .subprocess_reader import run_reader_script
from .workbook import read_grid

_SCRIPT_BY_FORMAT = {"MATLAB": "convert_matlab.py", "R": "convert_r.py", "Parquet": "convert_parquet.py"}
_R_SIGNATURE = re.compile(rb"RD[ABX][23]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n")
_R_SIGNATURE_BYTES = 32
_MATLAB_HDF5_VERSIONS = (b"\0\2IM", b"\2\0MI")  # the header's last four bytes, in either byte order
_MAX_LISTED_TABLES = 6


def detect_binary_format(content: bytes) -> str | None:
    """Return "MATLAB", "R" or "Parquet" if `content` has the signature of that format, and otherwise None."""
    if re.match(rb"MATLAB \d\.\d MAT-file", content):
        return "MATLAB"
    if content.startswith(b"PAR1\x15") or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        return "Parquet"
    return "R" if _R_SIGNATURE.match(_decompress_prefix(content)) else None


def read_binary_table(content: bytes, file_name: str, format_name: str, spec: Spec) -> Table:
    """Read the table `spec.sheet`, or else the only table, of the file `content` in the format `format_name`.

    Raises:
        InputError: The file is damaged, too large or of an unsupported version, or has no table or several.
    """
    if format_name == "MATLAB" and (content.startswith(b"MATLAB 7.3") or content[124:128] in _MATLAB_HDF5_VERSIONS):
        raise InputError(
            f"{file_name} is a MATLAB file of version 7.3, which cannot be read. In MATLAB, load it and save it again "
            "with save('data.mat', '-v7'), or export the table with writetable or writematrix."
        )
    tables = run_reader_script(_SCRIPT_BY_FORMAT[format_name], content, file_name, format_name, spec.encoding)
    table_name = _select_table_name(tables, file_name, spec.sheet)
    entry = tables[table_name]
    if "error" in entry:
        raise InputError(f"In {file_name}, a variable {entry['error']}")
    table = read_grid(entry["rows"], file_name, spec) if "rows" in entry else _read_columns(entry, file_name, spec)
    if not table_name:
        return table
    return replace(table, sheets=tuple(tables), read_settings={"sheet": table_name} | table.read_settings)


def _decompress_prefix(content: bytes) -> bytes:
    """Return the first bytes of `content`, decompressed if it is compressed in one of the three ways that R uses."""
    try:
        if content.startswith(b"\x1f\x8b"):
            return zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(content, _R_SIGNATURE_BYTES)
        if content.startswith(b"BZh"):
            return bz2.BZ2Decompressor().decompress(content, _R_SIGNATURE_BYTES)
        if content.startswith(b"\xfd7zXZ"):
            return lzma.LZMADecompressor(memlimit=2**28).decompress(content, _R_SIGNATURE_BYTES)
    except (OSError, zlib.error, lzma.LZMAError):
        return b""
    return content[:_R_SIGNATURE_BYTES]


def _select_table_name(tables: dict[str, Any], file_name: str, requested_name: str) -> str:
    """Return the name in `tables` that matches `requested_name`, or the only one. Otherwise raise InputError."""
    if not tables:
        raise NoRowsError(f"{file_name} holds no table, matrix or vectors of trials. Save the table by itself.")
    if list(tables) == [""] or (len(tables) == 1 and not requested_name):
        return next(iter(tables))
    if requested_name in tables:
        return requested_name
    matches = [name for name in tables if fold_text(name) == fold_text(requested_name)]
    if matches:
        return matches[0]
    row_counts = {name: _count_rows(entry) for name, entry in tables.items() if "error" not in entry}
    if not row_counts:
        return next(iter(tables))  # its error says what to do
    names = sorted(row_counts, key=lambda name: -row_counts[name])[:_MAX_LISTED_TABLES]
    remedies = [(f'Read "{name}" ({row_counts[name]:,} rows)', {"sheet": name}) for name in names]
    if requested_name:
        message = str(build_unknown_name_error(f"table in {file_name} called", requested_name, tables, "sheet"))
    else:
        message = (
            f"{file_name} holds {len(tables):,} tables. Which has the data? Set `sheet` to one: {', '.join(names)}."
        )
        if len(row_counts) < len(tables):
            message += " Another " + next(entry["error"] for entry in tables.values() if "error" in entry)
    raise InputError(message, "sheet", remedies)


def _count_rows(entry: dict[str, Any]) -> int:
    """Return the number of rows of the table `entry`."""
    if "rows" in entry:
        return len(entry["rows"])
    return max((len(values) for _, values in entry["columns"]), default=0)


def _read_columns(entry: dict[str, Any], file_name: str, spec: Spec) -> Table:
    """Read the "columns" of the table `entry`, with rows numbered from 1."""
    validate_table_size(file_name, _count_rows(entry), len(entry["columns"]))
    series = [pd.Series(values, dtype=values.dtype.newbyteorder("=")) for _, values in entry["columns"]]
    frame = pd.DataFrame(dict(enumerate(series)))
    frame.columns = pd.Index([name for name, _ in entry["columns"]])
    frame.index += 1
    table = assign_value_labels(read_frame(frame, file_name, decimal=spec.decimal), entry.get("value_labels", {}))
    if entry.get("omitted_names"):
        omitted_names = ", ".join(entry["omitted_names"])[:200]
        return replace(table, notes=(f"Vectors whose length is not {len(table):,} were left out: {omitted_names}.",))
    return table
