"""Row filters (`exclude`, `keep`, `where` and `trim`), with a count of the rows that each removes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, build_unknown_name_error
from ..expressions.tree import COMPARISONS, Call, collect_names
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..spec import Spec
from .column_expressions import (
    evaluate_column_expression,
    factorize_column,
    factorize_labels,
    list_numeric_operands,
    parse_column_expression,
    reject_non_numeric_cells,
    require_column,
)
from .table import Table
from .values import parse_with_each_decimal_mark

RemovalCounts = list[tuple[str, int]]  # the label of each filter step, and the number of rows that it removed

_MAX_DESCRIBED_COLUMNS = 3
_MAX_DESCRIBED_LEVELS = 8
_MAX_DESCRIBED_LABEL_LENGTH = 30


class RowFilter:
    """Tracks which rows of a table remain as filters are applied.

    Attributes:
        table: The table being filtered.
        keep_mask: True for the rows that remain, shape (rows,).
        indeterminate_mask: True for the rows that `where` removed only because it encountered a missing value.
        removal_counts: The steps applied so far.
        frequencies: The number of observations that each row stands for, or None if each row is one.
    """

    def __init__(self, table: Table, spec: Spec) -> None:
        """Apply the `exclude`, `keep` and `where` options of `spec` to `table`, in that order.

        Raises:
            InputError: An option is invalid for this table, or no row remains.
        """
        self.table = table
        self.keep_mask: BoolArray = np.ones(len(table), bool)
        self.indeterminate_mask: BoolArray = np.zeros(len(table), bool)
        self.removal_counts: RemovalCounts = []
        self.frequencies: FloatArray | None = None
        if spec.exclude:
            if max(spec.exclude) > len(table):
                raise InputError(f"There is no row {max(spec.exclude):,} to leave out, only {len(table):,}.", "exclude")
            excluded_mask = np.zeros(len(table), bool)
            excluded_mask[np.array(spec.exclude) - 1] = True
            self._remove_rows(excluded_mask, "left out", "exclude")
        for name, labels in spec.keep.items():
            if labels:
                column_name = require_column(table, name, "keep")
                self._remove_rows(~_match_labels(table, column_name, labels), f"keep {column_name}", "keep")
        if spec.where:
            self._apply_where(spec.where)

    def apply_frequencies(self, name: str, frequencies: FloatArray) -> None:
        """Remove the rows whose value in `frequencies`, the column `name`, is 0, and weight the rest in SD trimming.

        Raises:
            InputError: No row remains.
        """
        self.frequencies = frequencies
        zero_mask = self.keep_mask & (frequencies == 0)
        if np.array_equal(zero_mask, self.keep_mask):
            raise InputError(f"{name} is 0 in every selected row, so there are no observations.", "weights")
        if zero_mask.any():
            self._remove_rows(zero_mask, f"{name} is 0", "weights")

    def trim_outliers(
        self, name: str, values: FloatArray, trim: Mapping[str, Any], group_codes: IndexArray | None
    ) -> None:
        """Apply the absolute cutoffs, and then one pass of trimming by the mean and sample SD of the remaining rows.

        Args:
            name: The name of `values` in step labels.
            values: The values to trim, usually response times, shape (rows,).
            trim: The `trim` option, with any of the keys "low", "high" and "sd".
            group_codes: The group within which each row's mean and SD are computed, or None to skip SD trimming.

        Raises:
            InputError: No row remains.
        """
        if "low" in trim:
            self._remove_rows(values < trim["low"], f"{name} below {trim['low']:g}", "trim")
        if "high" in trim:
            self._remove_rows(values > trim["high"], f"{name} above {trim['high']:g}", "trim")
        if group_codes is not None:
            mean, sd = self._compute_group_moments(values, group_codes)
            deviation = np.abs(values - mean)
            self._remove_rows((deviation > trim["sd"] * sd) & (sd > 0), f"{name} beyond {trim['sd']:g} SD", "trim")

    def _compute_group_moments(self, values: FloatArray, group_codes: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Return, for each row, the mean and sample SD of the remaining `values` in its group."""
        included_mask = self.keep_mask & np.isfinite(values)
        if self.frequencies is None:
            groups = pd.Series(np.where(included_mask, values, np.nan)).groupby(group_codes)
            return groups.transform("mean").to_numpy(), groups.transform("std").to_numpy()
        included_mask &= np.isfinite(self.frequencies)
        frequencies = np.where(included_mask, self.frequencies, 0.0)
        # Centering on one of its values gives a constant group an SD of exactly 0.
        origins = np.zeros(group_codes.max() + 1)
        origins[group_codes[included_mask]] = values[included_mask]
        centered = np.where(included_mask, values - origins[group_codes], 0.0)
        counts = np.bincount(group_codes, frequencies)
        means = np.bincount(group_codes, frequencies * centered) / counts
        variances = np.bincount(group_codes, frequencies * (centered - means[group_codes]) ** 2) / (counts - 1)
        return (origins + means)[group_codes], np.sqrt(variances)[group_codes]

    def _remove_rows(self, row_mask: BoolArray, step_label: str, option: str) -> None:
        """Remove the rows in `row_mask` and record the step. Raise InputError if no row remains."""
        self.removal_counts.append((step_label, int(np.count_nonzero(self.keep_mask & row_mask))))
        self.keep_mask = self.keep_mask & ~row_mask
        if not self.keep_mask.any():
            raise InputError(f'No row of {self.table.name} is left after the step "{step_label}". Loosen it.', option)

    def _apply_where(self, where: str) -> None:
        """Remove the rows for which the expression `where` is false or missing."""
        table = self.table
        condition = parse_column_expression(table, where, "where")
        truth_values = evaluate_column_expression(table, condition, "where")
        self.indeterminate_mask = np.isnan(truth_values) & self.keep_mask
        reject_non_numeric_cells(table, condition, self.indeterminate_mask, "where", int(self.keep_mask.sum()))
        is_predicate = isinstance(condition, Call) and condition.operation in (*COMPARISONS, "and", "or", "not")
        if not is_predicate and not np.isin(truth_values[~np.isnan(truth_values)], (0, 1)).all():
            raise InputError(f'The filter "{where}" must be true or false for each row, such as {where} > 0.', "where")
        if not np.any(truth_values == 1):
            numeric_names = list_numeric_operands(table, condition)
            described_names = collect_names(condition)[:_MAX_DESCRIBED_COLUMNS]
            descriptions = [_describe_column(table, name, name in numeric_names) for name in described_names]
            raise InputError(f"No row satisfies {where}. {' '.join(descriptions)}".strip(), "where")
        self._remove_rows(truth_values != 1, f"where {where}", "where")


def _match_labels(table: Table, name: str, labels: Sequence[str]) -> BoolArray:
    """Return a mask of the rows with one of `labels` in column `name`. An absent label, a likely typo, is an error."""
    codes, spellings = factorize_column(table, name)
    merged_codes = factorize_labels(np.array([*spellings, *labels], dtype=object))[0]
    present_codes, requested_codes = merged_codes[: len(spellings)], merged_codes[len(spellings) :]
    row_mask: BoolArray = np.isin(present_codes, requested_codes)[codes]
    for label, is_present in zip(labels, np.isin(requested_codes, present_codes), strict=True):
        if label and not is_present:
            # Compare by value, so that "0.5" matches "0,50", and an SPSS code matches its labeled value.
            is_equal = table.get_column(name).numbers == parse_with_each_decimal_mark(label)[0]
            if not is_equal.any():
                raise build_unknown_name_error(f"label in {name} called", label, filter(None, spellings), "keep")
            row_mask |= is_equal
    return row_mask


def _describe_column(table: Table, name: str, is_numeric: bool) -> str:
    """Return a sentence with the range of the column `name` if `is_numeric`, and otherwise its first levels."""
    column = table.get_column(name)
    if is_numeric and np.isfinite(column.numbers).any():
        return f"{name} runs from {np.nanmin(column.numbers):g} to {np.nanmax(column.numbers):g}."
    levels = pd.unique(column.labels[~column.missing_mask])
    excerpts = [label[:_MAX_DESCRIBED_LABEL_LENGTH] for label in levels[:_MAX_DESCRIBED_LEVELS]]
    if len(levels) > _MAX_DESCRIBED_LEVELS:
        excerpts.append("…")
    return f"{name} holds {', '.join(excerpts) or 'nothing'}."
