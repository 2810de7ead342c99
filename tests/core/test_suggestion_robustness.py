"""Missing-value codes, timed screens and design columns do not mislead the first suggestion."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.errors import AmbiguousDataError


def draw_seconds(rng, size=200):
    return np.round(rng.normal(0.45, 0.05, size) + rng.exponential(0.15, size), 4)


@pytest.mark.parametrize("code", [0, -1, 999])
def test_missing_code_keeps_response_time_model(code):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"v1": draw_seconds(rng), "v2": rng.integers(0, 2, 200)})
    expected_model = cogfit.suggest_models(frame)[0].model
    frame.loc[rng.choice(200, 10, replace=False), "v1"] = code
    assert cogfit.suggest_models(frame)[0].model == expected_model == "ex-gaussian"


def test_timed_screen_is_filtered_or_raises_question():
    rng = np.random.default_rng(0)
    times = np.column_stack([draw_seconds(rng), 0.5 + rng.uniform(0, 0.016, 200)]).ravel()
    frame = pd.DataFrame({"rt": times, "pantalla": ["estimulo", "cruz"] * 200})
    suggestion = cogfit.suggest_models(frame)[0]
    assert "vary" not in suggestion.options
    if suggestion.options.get("keep") != {"pantalla": ["estimulo"]}:
        with pytest.raises(AmbiguousDataError, match="cruz"):
            cogfit.fit(frame, suggestion.model, **suggestion.options)


def test_blocked_design_column_is_not_response():
    rng = np.random.default_rng(0)
    x = rng.normal(size=180)
    frame = pd.DataFrame({"v1": x, "v2": x + rng.normal(size=180), "v3": np.repeat([3, 1, 2, 6, 5, 4], 30)})
    assert cogfit.suggest_models(frame)[0].options["y"] == "v2"


@pytest.mark.parametrize(("column", "code"), [("rt", 999), ("rt", 0), ("correct", 999), ("correct", -99)])
def test_missing_code_keeps_diffusion_model(column, code):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"rt": draw_seconds(rng, 300), "correct": (rng.random(300) < 0.75).astype(int)})
    frame.loc[rng.choice(300, 12, replace=False), column] = code
    suggestion = cogfit.suggest_models(frame)[0]
    assert (suggestion.model, suggestion.options["columns"]) == ("diffusion", {"upper": "correct"})


def test_missing_code_keeps_curve_and_is_filtered():
    rng = np.random.default_rng(2)
    x = np.tile(np.arange(10.0), 8)
    frame = pd.DataFrame({"v1": x, "v2": 2 + 5 * np.exp(-0.6 * x) + rng.normal(0, 0.2, 80)})
    frame.loc[[7, 31, 54], "v2"] = 999
    suggestion = cogfit.suggest_models(frame)[0]
    assert suggestion.model == "c + a*exp(-b*x)"
    assert suggestion.options == {"y": "v2", "x": "v1", "where": "v2 != 999"}


@pytest.mark.parametrize(
    "design",
    [np.repeat([2019, 2020], 60), np.tile(np.repeat([1, 2, 3], 20), 2), np.cumsum(np.arange(120) % 7 + 1) + 5000],
)
def test_sorted_design_column_or_identifier_is_not_response(design):
    rng = np.random.default_rng(3)
    x = rng.normal(size=120)
    options = cogfit.suggest_models(pd.DataFrame({"v1": x, "v2": x + rng.normal(size=120), "v3": design}))[0].options
    assert (options["y"], options["x"]) == ("v2", "v1")


@pytest.mark.parametrize("name", ["v1", "rt_diff"])
@pytest.mark.parametrize("scale", [1, 60])
def test_signed_column_gets_constant_mean(name, scale):
    frame = pd.DataFrame({name: np.random.default_rng(4).normal(0, scale, 200)})
    assert [suggestion.model for suggestion in cogfit.suggest_models(frame)] == ["a"]


@pytest.mark.parametrize("half_period", [np.pi, 180])
def test_unnamed_angular_errors_get_mixture_model(half_period):
    rng = np.random.default_rng(5)
    errors = np.where(rng.random(300) < 0.7, rng.vonmises(0, 10, 300), rng.uniform(-np.pi, np.pi, 300))
    assert cogfit.suggest_models(pd.DataFrame({"v1": errors * half_period / np.pi}))[0].model == "memory-mixture"


def test_times_with_missing_code_are_not_treated_as_running_mean():
    rng = np.random.default_rng(6)
    frame = pd.DataFrame({"zeta": draw_seconds(rng), "kappa": rng.integers(0, 2, 200)})
    frame.loc[[2, 5, 9, 20], "zeta"] = 999
    suggestion = cogfit.suggest_models(frame)[0]
    assert (suggestion.model, suggestion.options["y"]) == ("ex-gaussian", "zeta")
