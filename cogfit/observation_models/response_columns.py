"""The selected rows from which an observation model builds its dataset."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..data.responses import RowLocator, compute_success_counts
from ..data.selection import ColumnSource, Selection
from ..numerics.arrays import FloatArray


@dataclass(frozen=True)
class ResponseColumns:
    """The selected rows, before they are pooled into cells.

    Attributes:
        selection: The rows, with the values of the response ("y"), trials ("n") and known SDs ("sd").
        sources: The column expression of each of those roles.
        inputs: The factor codes and the model's inputs, one value for each row.
        factor_keys: The keys of `inputs` that only the parameter mapping reads.
        locator: Identifies rows in error messages.
        covariance: The known covariance matrix of the rows' errors, if one was given.
    """

    selection: Selection
    sources: Mapping[str, ColumnSource]
    inputs: dict[str, FloatArray]
    factor_keys: Collection[str]
    locator: RowLocator
    covariance: FloatArray | None = None

    @property
    def response(self) -> FloatArray:
        """The response column as it was read."""
        return self.selection.values["y"]

    @property
    def response_name(self) -> str:
        """The response's column name or expression."""
        return self.sources["y"].text

    @property
    def trials(self) -> FloatArray | None:
        """The `n` column, or None if none was given."""
        return self.selection.values.get("n")

    def read_success_counts(self, trials: FloatArray) -> FloatArray:
        """Return the response as counts out of `trials`, whether it holds counts, proportions or percentages."""
        return compute_success_counts(self.response, trials, self.response_name, self.sources["n"].text, self.locator)
