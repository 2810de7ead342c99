"""The record of one suggested analysis."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Suggestion:
    """A suggested analysis: `cogfit.fit(data, suggestion.model, **suggestion.options)` runs it.

    Attributes:
        model: A library name, a formula or a processing tree's equations.
        options: The options of `fit` that differ from their defaults, as JSON values.
        reason: Why the model suits the data, and which rows the options leave out.
        title: A short name for the analysis.
    """

    model: str
    options: dict[str, Any]
    reason: str
    title: str

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the fields as JSON values."""
        return asdict(self)
