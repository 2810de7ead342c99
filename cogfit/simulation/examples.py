"""Simulate the example data set of a library model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..data.io.reading import read_table
from ..models.definition import Model
from ..observation_models.registry import get_default_observation_model
from ..parameters.mapping import ParameterMapping
from ..problem.builder import build_dataset
from ..problem.evaluation import Problem
from ..problem.model_inputs import read_model_inputs
from ..problem.response_sampling import simulate_observations
from ..spec import Spec

_DECIMAL_PLACES = 4


@np.errstate(all="ignore")
def simulate_example(model: Model, seed: int | None = None) -> pd.DataFrame:
    """Return the design of `model`'s example, with responses sampled at its true parameters.

    `seed` defaults to the example's seed.
    """
    example = model.documentation.example
    assert example is not None
    rng = np.random.default_rng(example.seed if seed is None else seed)
    frame = pd.DataFrame(dict(example.build_columns(rng)))
    spec = Spec.from_options(model, example.options)
    if spec.y not in frame:
        frame[spec.y] = _get_placeholder_response(model, spec, bool(example.noise_sd))
    table = read_table(frame.copy(), spec)
    rows = read_model_inputs(table, spec)
    observation_model, dataset = build_dataset(table, spec, rows, pool_counts=False)
    no_free_values = np.empty((len(rows.selection.units), 0))
    problem = Problem(
        model=rows.model,
        mapping=rows.mapping,
        observation_model=observation_model,
        objective=observation_model.likelihood_objective,
        observations=dataset.observations,
        names=(),
        fixed=resolve_example_values(rows.mapping, spec.fix, example.true_parameters),
        lower=no_free_values,
        upper=no_free_values,
    )
    simulated = simulate_observations(problem, no_free_values, rng, example.noise_sd)
    samples = {"y": simulated.response * simulated.weight if observation_model.is_count_data else simulated.response}
    samples |= {
        name: values for name, values in simulated.inputs.items() if values is not dataset.observations.inputs[name]
    }
    for name, cell_values in samples.items():
        values = np.round(dataset.expand_to_rows(cell_values)[np.argsort(rows.selection.rows)], _DECIMAL_PLACES)
        if name in rows.labels:
            values = np.array(rows.labels[name])[values.astype(int)]
        elif np.all(values == np.round(values)):
            values = values.astype(int)
        source = rows.response_sources["y"] if name == "y" else rows.input_sources[name]
        frame[source.text] = values
    return frame


def resolve_example_values(
    mapping: ParameterMapping, fix: Mapping[str, float], truth: Mapping[str, float]
) -> dict[str, float]:
    """Return the value of each coefficient of `mapping` in an example: from `truth`, else `fix`, else its default."""
    specified = {**fix, **truth}
    values = {
        coefficient.name: specified.get(coefficient.name, specified.get(coefficient.parameter, coefficient.fixed))
        for coefficient in mapping.coefficients
    }
    return {name: value for name, value in values.items() if value is not None}


def _get_placeholder_response(model: Model, spec: Spec, has_noise_sd: bool) -> float:
    """Return a response that is valid for `model`, and that selects the example's observation model."""
    if spec.n or get_default_observation_model(model, spec.noise).has_binary_trials or model.response.kind == "flag":
        return 0.0
    return 0.5 if has_noise_sd else 1.0
