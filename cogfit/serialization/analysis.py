"""The description of an analysis: the data, models and options that reproduce a result. It contains no paths."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..data.dataset import read_covariance_matrix
from ..data.io.frames import read_frame
from ..data.io.reading import read_table
from ..data.io.stored_files import serialize_frame
from ..data.table import SourceFiles, Table
from ..errors import InputError
from ..models import MODELS
from ..models.binding import resolve_model
from ..models.definition import Model
from ..spec import OPTIONS, Spec, select_options

_SIMULATION_ARGUMENT_TYPES: dict[str, tuple[type, ...]] = {
    "design": (str, dict),
    "parameters": (dict, list),
    "participants": (int,),
    "trials_factor": (int, float),
    "noise_sd": (int, float),
}
FUNCTION_ARGUMENT_TYPES: dict[str, Mapping[str, tuple[type, ...]]] = {
    "fit": {},
    "participants": {"covariates": (list,)},
    "compare": {"criterion": (str,), "folds": (int,)},
    "simulate": _SIMULATION_ARGUMENT_TYPES,
    "recover": _SIMULATION_ARGUMENT_TYPES | {"criterion": (str,)},
    "predictive_check": {"data_sets": (int,)},
}
"""For each public function that can be saved, the JSON types of its arguments that are not spec options."""
SINGLE_MODEL_FUNCTIONS = ("fit", "participants")
"""The functions that take one unlabeled model. The others take models by label, each with its own options."""
FILE_OPTIONS = select_options(lambda option: option.is_file)


@dataclass(frozen=True)
class Analysis:
    """The call `cogfit.<function>(data, model, **options)`.

    Attributes:
        data: The contents of the data files.
        model: The model's text, or a mapping from each label to `{"model": text, **model_options}`. A model that
            exists only as Python code is a `Model` instead of text.
        options: The keyword arguments that are not at their defaults, as JSON values or `SourceFiles`.
        function: A key of `FUNCTION_ARGUMENT_TYPES`.
    """

    data: SourceFiles
    model: Any
    options: dict[str, Any] = field(default_factory=dict)
    function: str = "fit"

    @classmethod
    def from_spec(cls, table: Table, spec: Spec) -> "Analysis":
        """Describe the call of `cogfit.fit` that fits `spec` to `table`."""
        assert table.load_source_files is not None
        return cls(table.load_source_files(), serialize_model(spec.model), serialize_options(spec))

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of the call, with embedded files read as tables. Exported scripts use this name."""
        return {
            name: read_table(value) if isinstance(value, SourceFiles) else value for name, value in self.options.items()
        }

    @property
    def model_entries(self) -> dict[str, dict[str, Any]]:
        """Each model's `{"model": text, **model_options}` by label. An unlabeled model has the label ""."""
        return self.model if isinstance(self.model, dict) else {"": {"model": self.model}}

    @property
    def specs(self) -> list[Spec]:
        """The validated spec of each model. Raises `InputError` if an option is invalid."""
        shared_options = {name: value for name, value in self.keywords.items() if name in OPTIONS}
        specs = []
        for entry in self.model_entries.values():
            options = shared_options | entry
            model = options.pop("model")
            specs.append(Spec.from_options(model, options))
        return specs

    def reject_python_models(self, destination: str) -> None:
        """Raise `InputError` if a model is Python code, which `destination` (such as "a .cogfit file") cannot hold."""
        for entry in self.model_entries.values():
            model = entry["model"]
            if isinstance(model, Model):
                raise InputError(
                    f'The model "{model.name}" is Python code, and {destination} holds no code. Keep the script that '
                    "defines it, write it as a formula, or add it to the library with `cogfit --models`.",
                    "model",
                )


def serialize_model(model: str | Model) -> str | Model:
    """Return the canonical name of a registered model. Return any other `model` unchanged."""
    registered_model = resolve_model(model)
    if registered_model and MODELS.get(registered_model.name) is registered_model:
        return registered_model.name
    return model


def serialize_options(spec: Spec) -> dict[str, Any]:
    """Convert the options of `spec` that are not at their defaults to JSON values, or to `SourceFiles` for a matrix."""
    return {
        name: _embed_matrix(value) if name in FILE_OPTIONS else serialize_value(value)
        for name, value in spec.changed_options.items()
    }


def serialize_value(value: Any) -> Any:
    """Convert an option's `value` recursively to JSON values. An infinite float becomes "inf" or "-inf"."""
    if isinstance(value, Mapping):
        return {key: serialize_value(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [serialize_value(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return value


def _embed_matrix(source: Any) -> SourceFiles:
    """Read the covariance matrix from `source`, a path or an array, and store it as an in-memory file."""
    matrix = pd.DataFrame(read_covariance_matrix(source)).rename(columns=lambda index: f"row{index + 1}")
    return serialize_frame(read_frame(matrix, "covariance"))
