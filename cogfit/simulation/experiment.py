"""Simulate one experiment, as a table to save or to fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..csv_writer import convert_frame_to_rows, encode_csv
from ..detection.structure import NO_CLUSTER
from ..execution import map_chunks
from ..json_values import to_strict_json
from ..problem.evaluation import MAX_BLOCK_ELEMENTS
from ..spec import Spec
from .design import validate_row_count
from .plan import SimulationPlan
from .provenance import SimulationCall
from .true_parameters import SimulatedParticipants

_COLUMN_OPTIONS = ("y", "x", "n", "columns", "sd", "noise")
_MAX_CHUNK_ROWS = 4 * MAX_BLOCK_ELEMENTS
_MAX_EXACT_INTEGER = 1e15


@dataclass(frozen=True, repr=False)
class Simulation:
    """A simulated data set.

    Attributes:
        model: The generating model's label.
        data: The simulated rows.
        truth: Each participant's true parameters.
        options: The options with which `cogfit.fit` reads `data`.
        source: The value, range or origin of each true parameter.
        origin: The call that gave this result.
    """

    model: str
    data: pd.DataFrame
    truth: pd.DataFrame
    options: dict[str, Any]
    source: dict[str, str]
    origin: SimulationCall | None = None

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of the simulated rows."""
        return self.data.copy()

    def to_csv(self) -> bytes:
        """Return the simulated rows as the content of a CSV file."""
        return encode_csv(convert_frame_to_rows(self.data))

    def to_dict(self) -> dict[str, Any]:
        """Return the options, the true values and the data as strict JSON."""
        tables = {"truth": self.truth.to_dict("records"), "data": self.data.to_dict("list")}
        return to_strict_json({"model": self.model, "options": self.options, "source": self.source} | tables)


def simulate_experiment(plan: SimulationPlan) -> Simulation:
    """Simulate a data set from the first model of `plan`. Raises `InputError` if it would have too many rows."""
    model, unit_column, seed = plan.models[0], plan.design.unit_column, plan.seed
    prepared, true_parameters, generator = model.prepared, model.true_parameters, model.generator
    unit_count = prepared.problem.batch_size
    default_count = max(len(true_parameters.lower), 1 if true_parameters.fitted_mask.any() else unit_count)
    participant_count = plan.settings.participants or default_count
    rows_per_participant = len(plan.design.frame) / unit_count
    validate_row_count(participant_count * rows_per_participant, "participants")
    participants = true_parameters.draw_participants(prepared, participant_count, [seed])
    chunk_size = max(1, int(_MAX_CHUNK_ROWS / rows_per_participant))

    def simulate_chunk(start: int) -> pd.DataFrame:
        """Simulate the rows of `chunk_size` participants from index `start`."""
        chunk = participants.select_range(start, start + chunk_size)
        frame = generator.simulate_frame(chunk, np.random.default_rng([seed, 1, start]))
        return frame.assign(**{unit_column: frame[unit_column] + start})

    data = pd.concat(
        map_chunks("Simulating", simulate_chunk, range(0, participant_count, chunk_size)), ignore_index=True
    )
    labels = _build_participant_labels(plan, participants)
    data[unit_column] = labels[data[unit_column].to_numpy()]
    for name in data.select_dtypes(float):
        if ((data[name] % 1 == 0) & (data[name].abs() < _MAX_EXACT_INTEGER)).all():
            data[name] = data[name].astype(np.int64)

    truth = pd.DataFrame(participants.points, columns=list(prepared.problem.names))
    if prepared.observation_model.estimates_scale:
        truth["noise_sd"] = participants.noise_scales
    truth.insert(0, unit_column, labels, allow_duplicates=True)

    options = _collect_fit_options(prepared.spec)
    if participant_count == 1:
        data = data.drop(columns=unit_column)
    else:
        options["by"] = unit_column
    return Simulation(model.label, data, truth, options, model.describe_sources())


def _build_participant_labels(plan: SimulationPlan, participants: SimulatedParticipants) -> np.ndarray:
    """Return the labels of the observed units if none is simulated twice, and otherwise numbers from 1."""
    model, participant_count = plan.models[0], len(participants.points)
    follows_fit = model.true_parameters.fitted_mask.any() or model.prepared.problem.batch_size == 1
    source_units = participants.fit_indices if follows_fit else participants.unit_indices
    if len(plan.unit_labels) == 1 or len(set(source_units.tolist())) < participant_count:
        return np.arange(1, participant_count + 1)
    return np.array([", ".join(map(str, plan.unit_labels[unit].values())) for unit in source_units], dtype=object)


def _collect_fit_options(spec: Spec) -> dict[str, Any]:
    """Return the options of `spec` that a fit needs in order to read the simulated rows."""
    options = {name: getattr(spec, name) for name in _COLUMN_OPTIONS if getattr(spec, name)}
    if spec.cluster != NO_CLUSTER:
        options["cluster"] = spec.cluster
    return options
