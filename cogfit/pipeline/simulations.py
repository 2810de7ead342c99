"""Pipeline stages that simulate: new data, parameter recovery, model recovery and predictive checks.

Each function takes the `problems` of `build_candidate_problems`, and returns a record with the call that gave it.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TypeVar

from ..problem.builder import PreparedProblem
from ..simulation import experiment, model_recovery, parameter_recovery
from ..simulation.plan import SimulationPlan, SimulationSettings, build_simulation_plan
from ..simulation.predictive_checks import PredictiveCheck, check_predictions
from ..simulation.provenance import SimulationCall
from .stages import Pipeline

Record = TypeVar("Record", parameter_recovery.ParameterRecovery, model_recovery.ModelRecovery, PredictiveCheck)

_BYTES_PER_SIMULATED_CELL = 16


def run_simulation(
    pipeline: Pipeline, problems: dict[str, PreparedProblem], settings: SimulationSettings, has_responses: bool = True
) -> experiment.Simulation:
    """Simulate a data set from one model. Without `has_responses` the table is a design, and nothing is fitted."""
    origin = SimulationCall("simulate", problems, asdict(settings), has_responses)
    simulation = pipeline.cache.get_or_compute_local(
        _compute_key(pipeline, origin),
        lambda: experiment.simulate_experiment(_build_plan(pipeline, origin, settings, uses_ranges=False)),
        lambda result: _BYTES_PER_SIMULATED_CELL * result.data.size,
    )
    return replace(simulation, origin=origin)


def run_parameter_recovery(
    pipeline: Pipeline, problems: dict[str, PreparedProblem], settings: SimulationSettings, has_responses: bool = True
) -> parameter_recovery.ParameterRecovery:
    """Simulate participants from one model with known parameters, and refit each."""
    origin = SimulationCall("recover", problems, asdict(settings), has_responses)
    return _run_cached(
        pipeline,
        origin,
        lambda: parameter_recovery.recover_parameters(_build_plan(pipeline, origin, settings, uses_ranges=True)),
    )


def run_model_recovery(
    pipeline: Pipeline,
    problems: dict[str, PreparedProblem],
    settings: SimulationSettings,
    criterion: str,
    has_responses: bool = True,
) -> model_recovery.ModelRecovery:
    """Simulate from each model, fit them all, and count the wins by `criterion`."""
    # One run counts the wins by every criterion but cross-validation, so those criteria share a cache entry.
    run_criterion = criterion if criterion == "cv" else "aic"
    origin = SimulationCall("recover", problems, asdict(settings) | {"criterion": run_criterion}, has_responses)

    def compute_confusion() -> model_recovery.ModelRecovery:
        """Simulate from each model, and fit all the models to each data set."""
        return model_recovery.recover_models(_build_plan(pipeline, origin, settings, uses_ranges=False), run_criterion)

    confusion = _run_cached(pipeline, origin, compute_confusion)
    requested_origin = replace(origin, arguments=origin.arguments | {"criterion": criterion})
    return replace(confusion, criterion=criterion, origin=requested_origin)


def run_predictive_check(
    pipeline: Pipeline, problems: dict[str, PreparedProblem], data_set_count: int
) -> PredictiveCheck:
    """Fit one model, and compare the data with `data_set_count` data sets simulated from the fit."""
    (prepared,) = problems.values()
    origin = SimulationCall("predictive_check", problems, {"data_sets": data_set_count})
    return _run_cached(
        pipeline, origin, lambda: check_predictions(pipeline.optimize(prepared), prepared.spec.seed, data_set_count)
    )


def _build_plan(
    pipeline: Pipeline, origin: SimulationCall, settings: SimulationSettings, uses_ranges: bool
) -> SimulationPlan:
    """Resolve the design and the true values, fitting the data where they have responses."""
    return build_simulation_plan(
        origin.problems, pipeline.optimize if origin.has_responses else None, settings, uses_ranges
    )


def _run_cached(pipeline: Pipeline, origin: SimulationCall, compute: Callable[[], Record]) -> Record:
    """Return the record that `compute` gives for `origin`, which is attached afterwards as it holds the table."""
    return replace(pipeline.cache.get_or_compute_shared(_compute_key(pipeline, origin), compute), origin=origin)


def _compute_key(pipeline: Pipeline, origin: SimulationCall) -> str:
    """Return the cache key of the call that `origin` describes."""
    keys = [pipeline.compute_problem_key(label, prepared) for label, prepared in origin.problems.items()]
    first = next(iter(origin.problems.values()))
    return pipeline.compute_key(origin.function, first.spec, keys, origin.arguments)
