"""Grouping trials into separate sequences, such as each item's, for models that depend on preceding trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...numerics.arrays import BoolArray, FloatArray, IndexArray
from ...numerics.derivatives import apply_linear_operation, get_primal_value


@dataclass(frozen=True)
class TrialSequences:
    """A stable sort of the last axis that makes trials with the same label contiguous."""

    order: IndexArray | None
    """The sorting permutation, or None if the trials are already sorted."""
    is_start: BoolArray
    """In sorted order, True for the first trial with each label."""

    @classmethod
    def from_labels(cls, labels: FloatArray) -> "TrialSequences":
        """Group trials by `labels`, of shape (..., cells)."""
        if np.all(labels[..., 1:] >= labels[..., :-1]):
            return cls(None, find_run_starts(labels))
        return cls(np.argsort(labels, axis=-1, kind="stable"), find_run_starts(np.sort(labels, axis=-1)))

    def sort(self, values: Any) -> Any:
        """Permute `values`, an array or dual number, from file order to sorted order."""
        return values if self.order is None else _permute_trials(values, self.order)

    def unsort(self, values: Any) -> Any:
        """Permute `values`, an array or dual number, from sorted order back to file order."""
        return values if self.order is None else _permute_trials(values, np.argsort(self.order, axis=-1))


def find_run_starts(labels: FloatArray) -> BoolArray:
    """Return a mask that is True for the first trial and wherever `labels` differs from the preceding trial's."""
    is_start = np.ones(labels.shape, bool)
    is_start[..., 1:] = labels[..., 1:] != labels[..., :-1]
    return is_start


def _permute_trials(values: Any, order: IndexArray) -> Any:
    """Apply `order` to the last axis of `values`, unless they are constant along that axis."""
    value_shape = np.shape(get_primal_value(values))
    if value_shape[-1:] in ((), (1,)):
        return values
    shape = np.broadcast_shapes(value_shape, order.shape)
    return apply_linear_operation(
        lambda array: np.take_along_axis(array, np.broadcast_to(order, shape), axis=-1), values, shape
    )
