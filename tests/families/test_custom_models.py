"""A custom model gives the same fit as the equivalent library model, whichever calling strategy it needs."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import cogfit
from cogfit import model
from cogfit.cli import main
from cogfit.models import MODELS
from cogfit.numerics.derivatives import compute_jet_with_duals, get_primal_value
from cogfit.numerics.finite_differences import call_with_central_differences
from cogfit.simulation.examples import simulate_example

BOUNDS = {"a": (0, 1), "b": (0, None)}
DECAY_COLUMNS = {"x": "delay_days", "y": "correct", "n": "trials"}
FORGETTING_DATA = pd.concat(
    [simulate_example(MODELS["exponential"], seed)[seed:].assign(participant=seed) for seed in range(2)],
    ignore_index=True,
)


def compute_fit_statistics(frame, custom_model, **options):
    fits = cogfit.fit(frame, custom_model, **options).to_dict()["fits"]
    entries = [entry for fit in fits for entry in fit["parameters"].values() if entry["se"]]
    return [*(entry[key] for entry in entries for key in ("estimate", "se")), *(fit["stats"]["loglik"] for fit in fits)]


def predict_with_numpy(x, a, b):
    return a * np.exp(-b * x)


def predict_with_scipy(x, a, b):
    return a * special.gammaincc(1, b * x)


def predict_with_math(x, a, b):
    return a * math.exp(-b * x)


def predict_with_branch(x, a, b):
    return a * np.exp(-b * x) if b > 0 else a + 0 * x


def predict_with_loop(x, a, b):
    return [a * math.exp(-b * delay) for delay in x]


def predict_with_unbatchable_sum(x, a, b):
    return a * np.exp(-np.sum(b) * x)


def predict_in_place(x, a, b):
    x *= -b
    return a * np.exp(x)


@pytest.mark.parametrize(
    "function",
    [
        predict_with_numpy,
        predict_with_scipy,
        predict_with_math,
        predict_with_branch,
        predict_with_loop,
        predict_with_unbatchable_sum,
        predict_in_place,
    ],
)
@pytest.mark.parametrize("options", [{"by": "participant"}, {"vary": {"b": "participant"}}])
def test_every_calling_strategy_matches_library_fit(function, options):
    expected = compute_fit_statistics(FORGETTING_DATA, "exponential", **DECAY_COLUMNS, **options)
    assert_allclose(
        compute_fit_statistics(FORGETTING_DATA, model(BOUNDS)(function), **DECAY_COLUMNS, **options, starts=3),
        expected,
        rtol=1e-5,
    )


def test_trial_loop_is_detected_as_history_dependent():
    @model({"alpha": (0, 1), "beta": (0, None)}, returns="log-likelihood", labels=["y"])
    def q_learning_model(y, reward, alpha, beta):
        values, result = [0.0, 0.0], []
        for choice, trial_reward in zip(y, reward, strict=True):
            result.append(-math.log1p(math.exp(beta * (values[1 - choice] - values[choice]))))
            values[choice] += alpha * (trial_reward - values[choice])
        return result

    frame = simulate_example(MODELS["q-learning"]).rename(columns={"block": "game"})[:95]
    options = {"y": "choice", "by": "game", "starts": 3}
    assert_allclose(
        compute_fit_statistics(frame, q_learning_model, **options),
        compute_fit_statistics(frame, "q-learning", **options),
        rtol=1e-5,
    )
    with pytest.raises(cogfit.InputError, match="none can vary"):
        cogfit.fit(frame, q_learning_model, y="choice", vary={"beta": "game"})
    with pytest.raises(cogfit.InputError, match="carry one subject's trials over"):
        cogfit.fit(frame.rename(columns={"game": "subject"}), q_learning_model, y="choice")


@pytest.mark.parametrize("option_count", [2, 3])
def test_choice_model_provides_option_probabilities(option_count):
    @model({"stay": (0, 1)}, returns="log-likelihood", labels=["y"])
    def perseveration_model(y, stay):
        return np.log(np.r_[1 / option_count, np.where(np.diff(y) == 0, stay, (1 - stay) / (option_count - 1))])

    y = np.random.default_rng(0).integers(option_count, size=20)
    fit = cogfit.fit(pd.DataFrame({"y": y}), perseveration_model, starts=2).fit
    stay = np.mean(np.diff(y) == 0)
    expected = np.where(y[:-1] == np.arange(option_count)[:, None], stay, (1 - stay) / (option_count - 1))
    probabilities = fit.problem.model.density.compute_choice_probabilities(
        **fit.problem.compute_model_arguments(fit.point[:, None])
    )
    assert_allclose(np.squeeze(probabilities)[:, 1:], expected, rtol=1e-5)


def test_cumulative_sum_preserves_row_order():
    x = np.random.default_rng(0).integers(1, 4, 30)
    y = 2 * np.cumsum(x) + np.random.default_rng(1).normal(size=30)
    actual = compute_fit_statistics(pd.DataFrame({"x": x, "y": y}), model({"b": None})(lambda x, b: b * np.cumsum(x)))
    assert actual[0] == pytest.approx(y @ np.cumsum(x) / np.sum(np.cumsum(x) ** 2))


def compute_normal_log_density(y, mean, sd):
    return stats.norm.logpdf(y, mean, sd)


def test_custom_density_has_analytic_standard_errors_and_bootstrap():
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(2000, 0.5, 80)})
    bounds, sample_sd = {"mean": None, "sd": (0, None)}, frame.y.std(ddof=0)
    custom_model = model(
        bounds, returns="log-likelihood", simulate=lambda random, size, mean, sd: random.normal(mean, sd, size)
    )
    expected = [frame.y.mean(), sample_sd / 80**0.5, sample_sd, sample_sd / 160**0.5]
    assert_allclose(compute_fit_statistics(frame, custom_model(compute_normal_log_density))[:4], expected, rtol=1e-5)
    mean = cogfit.fit(frame, custom_model(compute_normal_log_density), intervals="bootstrap").to_dict()["fits"][0][
        "parameters"
    ]["mean"]
    assert mean["upper"] - mean["lower"] == pytest.approx(2 * 1.96 * expected[1], rel=0.1)
    with pytest.raises(cogfit.InputError, match="declares no simulate"):
        cogfit.fit(frame, model(bounds, returns="log-likelihood")(compute_normal_log_density), intervals="bootstrap")


@pytest.mark.parametrize("point", [(2000.3, 1e-13), (2000.3, 0.0), (1999.0, 1.0), (2000.3, 0.4)])
def test_finite_differences_match_exact_derivatives_at_offsets_and_bounds(point):
    def function(center, fraction):
        assert np.all((get_primal_value(fraction) >= 0) & (get_primal_value(fraction) <= 1))
        return 3 + np.exp(fraction * np.arange(5.0)) / (1 + (np.arange(1998.0, 2003) - center) ** 2)

    bounds, values = {"center": (-np.inf, np.inf), "fraction": (0, 1)}, np.reshape(point, (2, 1, 1, 1))
    actual = compute_jet_with_duals(
        lambda center, fraction: call_with_central_differences(function, bounds, center=center, fraction=fraction),
        2,
        *values,
    )
    expected = compute_jet_with_duals(function, 2, *values)
    assert_allclose(actual[1], expected[1], atol=1e-5 * np.max(np.abs(expected[1])))
    assert_allclose(actual[2], expected[2], atol=2e-3 * np.max(np.abs(expected[2])))


def test_stochastic_function_has_no_standard_errors():
    rng = np.random.default_rng(0)
    stochastic_model = model(BOUNDS)(lambda x, a, b: a * np.exp(-b * x) * rng.uniform(0.999, 1, len(x)))
    fit = cogfit.fit(FORGETTING_DATA, stochastic_model, **DECAY_COLUMNS, starts=2).to_dict()["fits"][0]
    assert [entry["se"] for entry in fit["parameters"].values()] == [None, None]


def predict_with_undefined_name(x, a, b):
    return a * math.exp(-b * x) + offset  # noqa: F821


@pytest.mark.parametrize(
    ("bounds", "function", "message"),
    [
        (
            BOUNDS,
            predict_with_undefined_name,
            r"NameError: name 'offset' is not defined \(test_custom_models.py, line \d+\)",
        ),
        (BOUNDS, lambda x, a, b: None, "is its return missing"),
        (BOUNDS, lambda x, a, b: "high", "returned a str"),
        (BOUNDS, lambda x, a, b: a * np.diff(x), "returned 18 values for 19 rows"),
        (BOUNDS, lambda x, a, b: math.log(-a - x), "ValueError"),
        (BOUNDS, lambda x, y, a, b: a, 'returns="log-likelihood"'),
        (BOUNDS, lambda x, a, beta: a, 'no argument for the parameter "b"'),
        (BOUNDS, lambda x, **values: x, "an argument with a name"),
        ({"a": 0.5}, lambda x, a: a, r"Give \(lower, upper\)"),
        ({"a": (1, 0)}, lambda x, a: a, "is not below its upper bound"),
        ({"a": (0, 1)}, lambda x, a, b: a, r"which column holds the b \(b\)"),
    ],
)
def test_invalid_function_raises_descriptive_error(bounds, function, message):
    with pytest.raises(cogfit.InputError, match=message):
        cogfit.fit(FORGETTING_DATA, model(bounds)(function), **DECAY_COLUMNS)


MODEL_FILE_SOURCE = """import numpy as np
from cogfit import model

@model({"a": (0, 1), "b": (0, None)})
def my_decay(x, a, b):
    return a * np.exp(-b * x)
"""


@pytest.fixture
def run_fit_command(tmp_path, capsys, monkeypatch):
    def run_with_model_file(text, *extra_arguments):
        (tmp_path / "mine.py").write_text(text)
        FORGETTING_DATA.to_csv(tmp_path / "data.csv")
        flags = [word for name, column in DECAY_COLUMNS.items() for word in (f"--{name}", column)]
        return main(
            ["--models", "mine.py", "fit", "data.csv", "--model", "my_decay", *flags, "--json", *extra_arguments]
        ), capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # restores sys.path after the test
    monkeypatch.setenv("COGFIT_MODELS", "")
    yield run_with_model_file
    MODELS.pop("my-decay", None)


def test_exported_script_loads_model_file(run_fit_command):
    run_fit_command(MODEL_FILE_SOURCE, "--script", "again.py")
    environment = os.environ | {"COGFIT_MODELS": ""}
    stdout = subprocess.run([sys.executable, "again.py"], capture_output=True, env=environment, check=True).stdout
    assert b"Model: my-decay" in stdout


def test_cli_fits_model_from_file(run_fit_command):
    status, output = run_fit_command(MODEL_FILE_SOURCE)
    assert status == 0
    assert json.loads(output.out)["fits"][0]["stats"]["loglik"] == pytest.approx(
        compute_fit_statistics(FORGETTING_DATA, "exponential", **DECAY_COLUMNS)[-1]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(x, a):\n    return a", "declares no model"),
        ("\nimport nowhere", "No module named 'nowhere' (mine.py, line 2)"),
        ("def f(:", "SyntaxError"),
        (MODEL_FILE_SOURCE.replace("my_decay", "power"), "already a model called power"),
    ],
)
def test_invalid_model_file_reports_descriptive_error(run_fit_command, text, message):
    status, output = run_fit_command(text)
    assert status == 2
    assert message in output.err


def test_model_name_is_never_executed_as_file(tmp_path):
    (file := tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(cogfit.InputError):
        cogfit.fit(FORGETTING_DATA, str(file), **DECAY_COLUMNS)
    assert not (tmp_path / "ran").exists()
