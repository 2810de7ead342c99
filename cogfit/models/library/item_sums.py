"""Sums over a unit's distinct items, for models in which each prediction depends on all the items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...numerics.arrays import BoolArray, FloatArray, IndexArray
from ...numerics.derivatives import apply_linear_operation, get_primal_value

# Items are summed in chunks, so that no intermediate array has more elements than this.
_MAX_CHUNK_ELEMENTS = 60_000


@dataclass(frozen=True)
class ItemSet:
    """The distinct items of each batch entry. Arrays have shape (items, batch, 1, 1), and broadcast against cells."""

    cell_indices: IndexArray
    """The index of one cell that represents each item."""
    valid_mask: BoolArray
    """False for padding, where a batch entry has fewer items than the largest."""

    @classmethod
    def from_cells(cls, cell_mask: BoolArray, keys: Sequence[FloatArray]) -> "ItemSet":
        """Select one cell for each distinct combination of `keys`, among the cells where `cell_mask` is True."""
        sort_keys = np.stack(np.broadcast_arrays(*keys, ~cell_mask))
        order = np.lexsort(sort_keys, axis=-1)
        sort_keys = np.take_along_axis(sort_keys, order[None], axis=-1)
        is_first = sort_keys[-1] == 0
        is_first[..., 1:] &= np.any(sort_keys[..., 1:] != sort_keys[..., :-1], axis=0)
        item_count = max(1, is_first.sum(axis=-1).max())
        first_indices = np.argsort(~is_first, axis=-1, kind="stable")[..., :item_count]
        cell_indices = np.take_along_axis(order, first_indices, axis=-1)
        valid_mask = np.take_along_axis(is_first, first_indices, axis=-1)
        return cls(np.moveaxis(cell_indices, -1, 0)[..., None], np.moveaxis(valid_mask, -1, 0)[..., None])

    def get_values(self, values: FloatArray) -> FloatArray:
        """Return each item's entry of `values`, an input of shape (batch, 1, cells)."""
        return np.take_along_axis(values[None], self.cell_indices, axis=-1)

    def sum_terms(self, compute_term: Callable[["ItemSet"], Any], *operands: Any) -> Any:
        """Sum a term over the items.

        Args:
            compute_term: Takes a chunk of the items and returns their terms, with the items on the first axis.
            *operands: The inputs and parameters of the term. Their broadcast size determines the chunk size.
        """
        chunk_size = max(1, _MAX_CHUNK_ELEMENTS // np.broadcast(*map(get_primal_value, operands)).size)
        result: Any = 0.0
        for start in range(0, len(self.cell_indices), chunk_size):
            chunk = ItemSet(self.cell_indices[start : start + chunk_size], self.valid_mask[start : start + chunk_size])
            result = result + apply_linear_operation(lambda terms: terms.sum(axis=0), compute_term(chunk))
        return result
