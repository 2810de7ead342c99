"""Simulations of `no-better-than-null` and `influential-rows` on the library's examples, for `benchmarks.verdicts`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import cogfit
from cogfit.errors import AmbiguousDataError
from cogfit.models import MODELS
from cogfit.models.definition import Model
from cogfit.models.library.response_times import FAMILY_NAME
from cogfit.simulation.examples import simulate_example

NULL_CODE, INFLUENCE_CODE = "no-better-than-null", "influential-rows"
EXAMPLE_MODELS = {name: model for name, model in MODELS.items() if not model.is_stochastic}
_DATASET_COLUMN = "dataset"
# Changes the responses of one data set in place. Returns the index of the faulty row, if there is one.
Fault = Callable[[pd.DataFrame, dict[str, Any], np.random.Generator], int | None]


def _guess_counts(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> None:
    """Make each trial a success with probability 1/2."""
    frame[options["y"]] = rng.binomial(frame[options["n"]] if "n" in options else 1, 0.5, len(frame))


def _guess_options(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> None:
    """Choose uniformly among the options."""
    frame[options["y"]] = rng.choice(frame[options["y"]].unique(), len(frame))


def _guess_categories(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> None:
    """Give every category the same expected count."""
    frame[options["y"]] = rng.poisson(frame[options["y"]].mean(), len(frame))


def _guess_angles(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> None:
    """Draw angles uniformly, in the example's unit."""
    half_turn = 180 if frame[options["y"]].abs().max() > 2 * np.pi else np.pi
    frame[options["y"]] = rng.uniform(-half_turn, half_turn, len(frame))


def _shuffle_responses(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> None:
    """Make the responses independent of the inputs."""
    frame[options["y"]] = rng.permutation(frame[options["y"]])


def _build_scaling_fault(factor: float) -> Fault:
    """Build the fault that multiplies one random response by `factor`."""

    def scale_response(frame: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator) -> int:
        """Scale one response, and return its row index."""
        row = int(rng.integers(len(frame)))
        frame[options["y"]] = frame[options["y"]] * np.where(np.arange(len(frame)) == row, factor, 1)
        return row

    return scale_response


def _reverse_count(frame: pd.DataFrame, options: dict[str, Any], _rng: np.random.Generator) -> int:
    """Record failures for successes in the row whose proportion is furthest from 1/2, and return its index."""
    trials = np.broadcast_to(frame[options["n"]], len(frame))
    row = int(np.abs(frame[options["y"]] / trials - 0.5).argmax())
    frame.loc[row, options["y"]] = trials[row] - frame.loc[row, options["y"]]
    return row


def select_faults(model: Model) -> dict[str, Fault]:
    """Return the faults that apply to the example of `model`, by name."""
    options = dict(model.documentation.example.options)
    observation_model = cogfit.fit(simulate_example(model), model.name, **options).fit.prepared.observation_model
    if model.documentation.family == FAMILY_NAME:
        return {"fast time": _build_scaling_fault(0.05), "slow time": _build_scaling_fault(100)}
    if observation_model.has_categories:
        return {"guesser": _guess_categories}
    if observation_model.is_choice:
        return {"guesser": _guess_options}
    if observation_model.period:
        return {"guesser": _guess_angles}
    if observation_model.has_binary_trials:
        return {"guesser": _guess_counts} | ({"reversed count": _reverse_count} if "n" in options else {})
    return {"no effect": _shuffle_responses, "decimal slip": _build_scaling_fault(10)}


def _fit_as_given(table: pd.DataFrame, model: Model, options: dict[str, Any]) -> Any:
    """Fit each data set in `table`, answering any question about the faulty data with "use them as they are"."""
    accepted_keys: list[str] = []
    while True:
        try:
            return cogfit.fit(table, model.name, by=_DATASET_COLUMN, accept=accepted_keys, **options)
        except AmbiguousDataError as question:
            if question.key in accepted_keys:
                raise
            accepted_keys.append(question.key)


def simulate_finding_rates(model: Model, fault: Fault | None, dataset_count: int, seed: int) -> dict[str, float]:
    """Return the fraction of `dataset_count` simulated examples of `model`, with `fault` applied, with each finding.

    `NULL_CODE` counts warnings and notes, and "serious" only its warnings. If the fault is in one row,
    `INFLUENCE_CODE` counts only the findings that offer to exclude that row.
    """
    options, rng = dict(model.documentation.example.options), np.random.default_rng(seed)
    frames = [simulate_example(model, seed + index) for index in range(dataset_count)]
    faulty_rows = [fault(frame, options, rng) if fault else None for frame in frames]
    table = pd.concat([frame.assign(**{_DATASET_COLUMN: index}) for index, frame in enumerate(frames)])
    result = _fit_as_given(table.reset_index(drop=True), model, options)
    counts, first_position = dict.fromkeys((NULL_CODE, "serious", INFLUENCE_CODE), 0), 1
    for findings, frame, row in zip(result.findings, frames, faulty_rows, strict=True):
        for finding in findings:
            if finding.code == NULL_CODE:
                counts[NULL_CODE] += 1
                counts["serious"] += finding.serious
            elif finding.code == INFLUENCE_CODE:
                counts[INFLUENCE_CODE] += row is None or first_position + row in finding.changes["exclude"]
        first_position += len(frame)
    return {name: count / dataset_count for name, count in counts.items()}


def print_example_rates(dataset_count: int, seed: int) -> None:
    """Print both findings' rates for each example, as simulated and with each fault, and the mean for each fault."""
    print(f"{'Library examples, %':46}{'null':>8}{'serious':>8}{'rows':>8}")
    rates_by_fault: dict[str, list[list[float]]] = {}
    for name, model in EXAMPLE_MODELS.items():
        for fault_name, fault in {"none": None, **select_faults(model)}.items():
            count = dataset_count if fault is None else max(dataset_count // 5, 1)
            rates = list(simulate_finding_rates(model, fault, count, seed).values())
            rates_by_fault.setdefault(fault_name, []).append(rates)
            print(f"{name:30}{fault_name:16}{_format_percentages(rates)}", flush=True)
    for fault_name, rates in rates_by_fault.items():
        print(f"{f'mean of {len(rates)} examples':30}{fault_name:16}{_format_percentages(np.mean(rates, axis=0))}")


def _format_percentages(rates: list[float]) -> str:
    """Format `rates` as columns of percentages."""
    return "".join(f"{100 * rate:8.2f}" for rate in rates)
