"""Parse the data rows of delimited text with pandas, in blocks that bound its memory use."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.arrays import IndexArray
from ..column import RawValues

_BLOCK_BYTES = 2_000_000  # pandas allocates many times the size of the text that it parses in one call
# Before 3.1, pandas loses digits without this option. Later versions warn if it is given.
_NEEDS_PRECISION_OPTION = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_PRECISION_OPTIONS: dict[str, Any] = {"float_precision": "round_trip"} if _NEEDS_PRECISION_OPTION else {}


@dataclass(frozen=True)
class BlockParser:
    """The content and the layout of a delimited file, from which columns can be parsed repeatedly."""

    content: bytes
    data_offset: int
    """The byte offset of the first data row."""
    separator: str
    column_count: int
    block_bytes: int = _BLOCK_BYTES

    def parse_columns(
        self, decimal: str, missing_codes: list[str], text_columns: Collection[int] | None
    ) -> list[RawValues]:
        """Return every column, with one value for each row, including blank rows.

        Args:
            decimal: The decimal mark, or "" for a point.
            missing_codes: The texts that become NaN.
            text_columns: The indices of the columns to keep as text, or None to keep all as text.

        Raises:
            pandas.errors.ParserError: A row has more than `column_count` cells, or a block ends inside quotes.
        """
        dtypes: dict[int, Any]
        if text_columns is None:
            dtypes = dict.fromkeys(range(self.column_count), object)
        else:
            dtypes = dict.fromkeys(text_columns, "category")
        blocks = [
            self._parse_block(block, missing_codes, dtypes, decimal=decimal or ".") for block in self._iterate_blocks()
        ]
        # Popping releases each block's array as soon as its column is complete.
        columns = [_concatenate_blocks([block.pop(0) for block in blocks]) for _ in range(self.column_count)]
        # A column whose first text occurs below the inspected rows is parsed again, as text.
        if mixed_indices := [index for index, values in enumerate(columns) if values is None]:
            for index, values in zip(mixed_indices, self._parse_as_text(mixed_indices, missing_codes), strict=True):
                columns[index] = values
        return columns

    def load_source_text(self, column_index: int, rows: IndexArray | slice) -> RawValues:
        """Return the original text of the cells at `rows` in the column `column_index`."""
        return self._parse_as_text([column_index], [""])[0][rows]

    def _parse_as_text(self, column_indices: list[int], missing_codes: list[str]) -> list[RawValues]:
        """Return the columns at `column_indices` as Categoricals of text."""
        dtypes = dict.fromkeys(column_indices, object)
        blocks = [
            self._parse_block(block, missing_codes, dtypes, usecols=column_indices) for block in self._iterate_blocks()
        ]
        return [_concatenate_blocks(list(parts)) for parts in zip(*blocks, strict=True)]

    def _iterate_blocks(self) -> Iterator[bytes]:
        """Yield blocks of complete lines. A split inside quotes fails to parse; the caller then uses one block."""
        start = self.data_offset
        while True:
            end = self.content.find(b"\n", start + self.block_bytes) + 1
            if not 0 < end < len(self.content):
                break
            yield self.content[start:end]
            start = end
        yield self.content[start:]

    def _parse_block(
        self, block: bytes, missing_codes: list[str], dtypes: Mapping[int, Any], **options: Any
    ) -> list[RawValues]:
        """Return the columns of `block`. `options` are passed to `pandas.read_csv`."""
        # A synthetic header fixes the number of columns.
        header_line = self.separator.join(map(str, range(self.column_count))) + "\n"
        frame = pd.read_csv(
            io.BytesIO(header_line.encode() + block),
            sep=self.separator,
            engine="c",
            header=0,
            dtype={str(index): dtype for index, dtype in dtypes.items()},
            keep_default_na=False,
            na_values=missing_codes,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **options | _PRECISION_OPTIONS,
        )
        if self._is_first_row_too_wide(block):
            raise pd.errors.ParserError
        return [_convert_series(series, dtypes.get(int(str(key)))) for key, series in frame.items()]

    def _is_first_row_too_wide(self, block: bytes) -> bool:
        """Return whether the first row of `block` has extra cells, for which pandas silently shifts every column."""
        lines = (line.decode() for line in io.BytesIO(block))
        return len(next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True), [])) > self.column_count


def _convert_series(series: "pd.Series[Any]", requested_dtype: object) -> RawValues:
    """Return `series` as an array if no dtype was requested, and otherwise as a Categorical of text."""
    if requested_dtype is None:
        return series.to_numpy()
    if requested_dtype is object:
        codes, texts = pd.factorize(series.to_numpy())
        return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object))
    if all(isinstance(category, str) for category in series.cat.categories):
        return series.array
    # The "category" dtype is fastest, but if every category looks numeric, pandas converts "007" to 7.
    # An object array makes `_concatenate_blocks` return None, so that the column is parsed again.
    return np.empty(0, object)


def _concatenate_blocks(parts: list[RawValues]) -> RawValues:
    """Concatenate one column's `parts`. Return None unless all are text, all numeric or all Boolean."""
    if all(isinstance(part, pd.Categorical) for part in parts):
        if len(parts) == 1:
            return parts[0]
        merged_codes, texts = pd.factorize(np.concatenate([part.categories.to_numpy(object) for part in parts]))
        code_maps = np.split(merged_codes.astype(np.int32), np.cumsum([len(part.categories) for part in parts]))
        # The appended element maps the code of a missing value, -1, to itself.
        codes = [
            np.append(code_map, np.int32(-1))[part.codes] for code_map, part in zip(code_maps, parts, strict=False)
        ]
        return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(texts, dtype=object))
    dtype_kinds = {part.dtype.kind for part in parts}
    return np.concatenate(parts) if dtype_kinds <= set("iuf") or dtype_kinds == {"b"} else None
