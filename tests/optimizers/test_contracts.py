"""Contract tests that every registered optimizer must pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares, minimize

import cogfit
from cogfit.data.io.reading import read_table
from cogfit.optimizers import OPTIMIZERS
from cogfit.optimizers.base import Status
from cogfit.problem.builder import prepare_problem
from cogfit.search.method import SearchMethod
from cogfit.spec import Spec

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_data"
parametrize_optimizers = pytest.mark.parametrize("name", OPTIMIZERS)
pytestmark = pytest.mark.usefixtures("ignore_floating_point_errors")


@pytest.fixture
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def build_problem(data, model, **options):
    return prepare_problem(read_table(data), Spec.from_options(model, options)).problem


def build_method(name, **settings):
    default_settings = {"most_steps": 150} if name == "annealing" else {}
    return SearchMethod(OPTIMIZERS[name].apply_settings(default_settings | settings))


@parametrize_optimizers
def test_likelihood_fit_matches_scipy(name, retention_options, compute_g_squared):
    expected = minimize(compute_g_squared, [0.9, 3], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    fit = cogfit.fit(**retention_options, optimizer=name, start={"gamma": 0.7, "r": 2}, starts=1).to_dict()["fits"][0]
    assert [entry["estimate"] for entry in fit["parameters"].values()] == pytest.approx(expected.x, rel=1e-3)
    assert fit["stats"]["g2"] == pytest.approx(expected.fun, abs=1e-3)
    assert fit["findings"] == []


@parametrize_optimizers
def test_badly_scaled_fit_matches_scipy(name):
    x = np.linspace(0, 9000, 13)
    y = 2e-7 + 5e-7 * np.exp(-x / 1500) + np.random.default_rng(3).normal(0, 1e-8, 13)
    expected = least_squares(lambda p: p[0] + p[1] * np.exp(-p[2] * x / 1e3) - y * 1e7, [2, 5, 0.7], xtol=1e-14).x
    start = {"c": 1.5e-7, "a": 4e-7, "b": 1e-3}
    result = cogfit.fit(pd.DataFrame({"x": x, "y": y}), "y ~ c + a*exp(-b*x)", optimizer=name, start=start, starts=1)
    assert list(result.to_frame().estimate) == pytest.approx(expected * [1e-7, 1e-7, 1e-3], rel=5e-3)


@parametrize_optimizers
def test_batch_entries_are_unaffected_by_tracing_and_nan_entries(name):
    table = (
        pd.read_csv(SAMPLE_DIRECTORY / "simulated_two_groups.csv").query("participant in ['a1', 'c1', 'c2']").iloc[:-3]
    )
    problem = build_problem(table, "retention", x="delay_weeks", y="correct", n="trials", by="participant")
    response = problem.observations.response.copy()
    response[1] = np.nan
    problem_with_nan = replace(problem, observations=replace(problem.observations, response=response))
    starts = np.array([[0.7, 2.0], [0.8, 4.0], [0.95, 1.5]])
    batched = build_method(name).run_from_starts(problem_with_nan, starts)
    assert batched.loss[1] == np.inf
    assert batched.status[1] != Status.CONVERGED
    for batch_index in (0, 2):
        unbatched = build_method(name).run_from_starts(
            problem.select_batch(np.array([batch_index])), starts[[batch_index]], trace=True
        )
        # Batching can change a loss's last digits, and the loss determines only half as many digits of the point.
        assert unbatched.point[0] == pytest.approx(batched.point[batch_index], rel=1e-7)
        assert unbatched.evaluations[0] == batched.evaluations[batch_index]
        steps = unbatched.build_steps(0, 40)
        assert steps[0].move == "start"
        assert steps[0].point == pytest.approx(starts[batch_index])
        assert steps[-1].point == pytest.approx(unbatched.point[0])
        assert np.all(np.diff([step.evaluations for step in steps]) >= 0)
        assert all(step.caption for step in steps)
        assert any(step.shapes for step in steps)


@parametrize_optimizers
def test_every_move_type_occurs(name, retention_options):
    options = {key: retention_options[key] for key in "xyn"}
    rhythm_options = {"y": "correct", "n": "trials", "x": "delay_seconds"}
    cases = [
        (
            build_problem(retention_options["data"], "retention", **options, bounds={"gamma": [0, 0.88]}),
            [[0.5, 9], [0.2, 0.5]],
        ),
        (build_problem(retention_options["data"], "simulated-retention", **options), [[0.8, 4], [0.9, 2]]),
        (
            build_problem(
                SAMPLE_DIRECTORY / "simulated_attention_rhythm.csv", "0.7 + a*sin(2*pi*f*x)", **rhythm_options
            ),
            [[0.1, 5], [0.2, 3.1]],
        ),
        (
            build_problem(SAMPLE_DIRECTORY / "simulated_vocabulary.csv", "words ~ top*hours/(half + hours)"),
            [[150, 22], [900, 1]],
        ),
    ]
    observed_moves = set()
    for problem, starts in cases:
        if observed_moves != {"start", *OPTIMIZERS[name].moves}:
            result = build_method(name).run_from_starts(
                problem.select_batch(np.zeros(2, np.intp)), np.array(starts, float), trace=True
            )
            observed_moves |= {step.move for batch_index in (0, 1) for step in result.build_steps(batch_index)}
    assert observed_moves == {"start", *OPTIMIZERS[name].moves}


@parametrize_optimizers
def test_bound_is_respected_and_multiplier_matches_gradient(name, retention_options, compute_g_squared):
    expected = minimize(lambda r: compute_g_squared([0.88, r[0]]), [3], tol=1e-10)
    result = cogfit.fit(
        **retention_options,
        optimizer=name,
        bounds={"gamma": [0, 0.88]},
        start={"gamma": 0.8, "r": 4},
        starts=1,
        trace=True,
    )
    fit = result.to_dict()["fits"][0]
    assert max(step["parameters"]["gamma"] for step in fit["trace"]) <= 0.88
    assert fit["parameters"]["r"]["estimate"] == pytest.approx(expected.x[0], rel=1e-3)
    expected_multiplier = (compute_g_squared([0.88 - 1e-6, expected.x[0]]) - expected.fun) / 1e-6
    assert fit["active_limits"] == [{"bound": "gamma", "multiplier": pytest.approx(expected_multiplier, rel=0.01)}]


@parametrize_optimizers
def test_settings_set_fields_and_reject_invalid_values(name, retention_options):
    optimizer = OPTIMIZERS[name]
    for setting in optimizer.settings:
        assert (
            getattr(optimizer.apply_settings({setting.name: str(setting.allowed[0])}), setting.name)
            == setting.allowed[0]
        )
        with pytest.raises(cogfit.InputError, match=setting.name):
            cogfit.fit(**retention_options, optimizer=name, settings={setting.name: -1})
