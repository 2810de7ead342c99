"""Simulation, recovery and the predictive check against theoretical results."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import cogfit
from cogfit.cli import main
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example

RETENTION_OPTIONS = {"design": "x = 0:10", "n": 200, "parameters": {"gamma": 0.9, "r": 3}}


def test_text_design_is_crossed_and_responses_have_binomial_moments():
    design = "x = 0:1 by 0.5, 4; cue = short one, long; repeats = 2"
    values = {"gamma[long]": 0.5, "gamma": 0.9, "r": 2}
    data = cogfit.simulate(
        None, "retention with gamma by cue", design=design, n=50, parameters=values, participants=300
    ).data
    moments = data.groupby(["cue", "x"]).y.agg(["mean", "var", "size"])
    probability = expit(2 * np.array([[0.5], [0.9]]) ** np.array([0, 0.5, 1, 4])).ravel()
    assert list(moments["size"]) == [600] * 8
    assert list(moments["mean"]) == pytest.approx(50 * probability, abs=0.45)
    assert list(moments["var"]) == pytest.approx(50 * probability * (1 - probability), rel=0.2)


def test_simulation_is_reproducible_from_seed():
    first, same_seed, other_seed = (
        cogfit.simulate(None, "retention", seed=seed, **RETENTION_OPTIONS).data for seed in (1, 1, 2)
    )
    assert first.equals(same_seed)
    assert not first.equals(other_seed)


def test_simulation_preserves_participant_labels_groups_and_parameters(sample_directory):
    path = sample_directory / "simulated_two_groups.csv"
    options = {"x": "delay_weeks", "y": "correct", "n": "trials"}
    result = cogfit.simulate(path, "retention", by="participant", trials_factor=1000, **options)
    assert set(map(tuple, result.data[["participant", "group"]].values)) == set(
        map(tuple, pd.read_csv(path)[["participant", "group"]].values)
    )
    original_estimates, simulated_estimates = (
        cogfit.fit(data, "retention", by="participant", **options).to_frame() for data in (path, result.data)
    )
    assert list(simulated_estimates.estimate) == pytest.approx(list(original_estimates.estimate), rel=0.01)


@pytest.mark.parametrize(("column", "scale"), [("share", 1), ("percent_correct", 100)])
def test_simulated_responses_use_scale_of_original_column(retention_data, column, scale):
    frame = retention_data.assign(**{column: retention_data.y * scale})
    data = cogfit.simulate(frame, "retention", y=column, n="n", trials_factor=500).data
    assert list(data[column] / scale) == pytest.approx(expit(2.915944 * 0.904206**retention_data.x), abs=0.006)


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if not model.is_stochastic])
def test_simulated_data_of_every_model_can_be_refitted(name):
    model = MODELS[name]
    frame = simulate_example(model)
    options = dict(model.documentation.example.options)
    result = cogfit.simulate(frame, name, trials_factor=2, **options)
    (fit,) = cogfit.fit(result.data, name, **options | result.options).to_dict()["fits"]
    for parameter, true_value in result.truth.iloc[0, 1:].items():
        entry = fit["parameters"][parameter]
        assert entry["se"] is None or abs(entry["estimate"] - true_value) < 4.5 * entry["se"], parameter
    assert not np.isinf(cogfit.predictive_check(frame, name, data_sets=100, **options).replicas).any()


def test_linear_model_recovery_matches_sampling_theory():
    options = {"design": "x = 1:6", "parameters": {"a": 1, "b": [0, 2]}, "noise_sd": 0.5}
    result = cogfit.recover(None, "a + b*x", participants=1500, **options).to_dict()
    slope = result["parameters"]["b"]
    se = 0.5 / np.sqrt(17.5)
    assert slope["rmse"] == pytest.approx(se, rel=0.06)
    assert abs(slope["bias"]) < 3 * slope["bias_se"] < 0.011
    assert slope["correlation"] == pytest.approx(1 / np.sqrt(1 + 3 * se**2), abs=0.004)
    assert slope["coverage"] == pytest.approx(0.95, abs=0.017)
    assert (result["parameters"]["a"]["correlation"], list(result["objectives"])) == (None, ["mle"])


def test_relative_efficiency_matches_inverse_information_over_sandwich_variance():
    x, gamma, r = np.arange(11), 0.9, 3
    probability = expit(r * gamma**x)
    variance = probability * (1 - probability) / 2000
    jacobian = probability * (1 - probability) * np.array([r * x * gamma ** (x - 1.0), gamma**x])
    mle_covariance = np.linalg.inv(jacobian / variance @ jacobian.T)
    pseudoinverse = np.linalg.pinv(jacobian)
    result = cogfit.recover(None, "retention", participants=2000, trials_factor=10, **RETENTION_OPTIONS).to_dict()
    entries = {name: parameter_entries["r"] for name, parameter_entries in result["objectives"].items()}
    assert entries["mle"]["rmse"] == pytest.approx(np.sqrt(mle_covariance[1, 1]), rel=0.05)
    expected_efficiency = mle_covariance[1, 1] / (variance @ pseudoinverse[:, 1] ** 2)
    assert abs(entries["sse"]["efficiency"] - expected_efficiency) < 3 * entries["sse"]["efficiency_se"] < 0.08
    assert entries["wsse"]["efficiency"] == pytest.approx(1, abs=0.02)
    assert [entry["coverage"] for entry in entries.values()] == pytest.approx([0.95] * 3, abs=0.016)


def test_fits_without_finite_optimum_are_counted_as_failures():
    result = cogfit.recover(None, "logistic(a)", design="x = 1", n=5, parameters={"a": 1.5}, participants=400)
    assert result.to_dict()["failures"] / 400 == pytest.approx(expit(1.5) ** 5 + expit(-1.5) ** 5, abs=0.07)
    assert result.to_frame().query("objective == 'mle' and not failed").estimate.max() == pytest.approx(np.log(4))


def test_level_missing_for_participant_is_not_counted_as_failure(sample_directory):
    options = {"x": "delay_weeks", "y": "correct", "n": "trials", "by": "participant", "vary": {"gamma": "group"}}
    result = cogfit.recover(
        sample_directory / "simulated_two_groups.csv", "retention", participants=40, **options
    ).to_dict()
    assert result["failures"] == 0
    assert result["parameters"]["gamma[control]"]["rmse"] < 0.02


def test_redundant_parameter_selection_rate_matches_chi_square():
    models = ["logistic(a + b*x)", "logistic(a + b*x + c*z)"]
    values = {"a": 0.2, "b": 0.3, "c": 0.6}
    result = cogfit.recover(None, models, design="x = -1:1; z = 0, 1", n=500, parameters=values, participants=700)
    summary = result.to_dict()
    assert summary["confusion"][0][1] == pytest.approx(stats.chi2.sf(2, 1), abs=0.04)
    assert summary["wins"]["bic"][0][1] / 700 == pytest.approx(stats.chi2.sf(np.log(3000), 1), abs=0.01)
    assert summary["confusion"][1] == [0, 1]
    assert summary["inversion"][1][1] == pytest.approx(1 / (1 + summary["confusion"][0][1]))


def test_predictive_check_matches_pearson_test(retention_data):
    probability = expit(2.915944 * 0.904206**retention_data.x)
    pearson = np.sum(200 * (retention_data.y - probability) ** 2 / (probability * (1 - probability)))
    result = cogfit.predictive_check(retention_data, "retention", n="n", data_sets=4000).to_dict()
    assert result["p"] == pytest.approx(stats.chi2.sf(pearson, 9), abs=0.02)
    assert result["points"][5]["upper"] == pytest.approx(stats.binom.ppf(0.975, 200, probability[5]) / 200, abs=0.006)


def test_predictive_check_detects_misfit_and_omits_p_for_saturated_model(count_data):
    rng = np.random.default_rng(0)
    times = pd.DataFrame({"y": np.append(rng.normal(400, 30, 300), rng.normal(600, 30, 200))})
    assert cogfit.predictive_check(times, "ex-gaussian").to_dict()["p"] < 0.01
    assert cogfit.predictive_check(count_data.head(2), "p + d*x", n="n").to_dict()["p"] is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": {"gamma": 0.9}}, "give the true value of r"),
        ({"parameters": {"gamma": [0.5, 1.2], "r": 1}}, "within its bounds"),
        ({"parameters": {"gamma": 0.9, "r": 1, "q": 1}}, 'no parameter "q"'),
        ({"parameters": {"gamma": "high", "r": 1}}, "must be a number"),
        ({"design": "x 0:10"}, "cannot read"),
        ({"design": "x = 10:0"}, "from low to high"),
        ({"design": "x = 1:1000; z = 1:1000"}, "the limit is 200,000"),
        ({"design": "x = 1:100000", "participants": 10_000}, "the limit is 20,000,000"),
        ({"design": "delay = 0:10"}, "which column"),
        ({"design": None}, "Give data, or a design"),
        ({"participants": 0}, "whole number from 1"),
        ({"noise_sd": 1}, "itself sets the noise"),
    ],
)
def test_invalid_recovery_options_are_rejected(changes, message):
    with pytest.raises(cogfit.InputError, match=message):
        cogfit.recover(None, "retention", **RETENTION_OPTIONS | changes)


def test_probability_above_one_is_rejected_instead_of_clipped():
    with pytest.raises(cogfit.InputError, match="impossible probability"):
        cogfit.simulate(None, "power", design="x = 0:5", n=10, parameters={"a": 1.2, "b": 0.3})


def test_simulate_and_recover_commands_match_python_api(tmp_path, capsys):
    path = str(tmp_path / "new.csv")
    model_flags = ["--model", "retention", "--n", "trials"]
    design_flags = ["--design", "x = 0:10; trials = 200", "--parameters", "gamma=0.9", "r=2:4", "--participants", "4"]
    assert main(["simulate", *model_flags, *design_flags, "--output", path]) == 0
    assert list(pd.read_csv(path)) == ["participant", "x", "trials", "y"]
    capsys.readouterr()
    assert main(["recover", path, *model_flags, "--by", "participant", "--participants", "20", "--json"]) == 0
    expected = cogfit.recover(path, "retention", n="trials", by="participant", participants=20)
    assert json.loads(capsys.readouterr().out) == expected.to_dict()
    assert main(["recover", path, *model_flags, "--by", "participant", "--check"]) == 0
    assert "each of 4 participants" in capsys.readouterr().out
    assert main(["simulate", path, *model_flags, "--output", path]) == 2


@pytest.mark.parametrize(
    "options", [{"fix": {"r": 2}}, {"fix": {"r": 2}, "vary": {"gamma": "cue"}, "bounds": {"gamma": [0.1, 1]}}]
)
def test_text_design_accepts_parameter_options_and_detects_trial_column(options):
    design = "x = 1; cue = a, b; n = 1000000"
    data = cogfit.simulate(None, "retention", design=design, parameters={"gamma": 0.5}, **options).data
    assert list(data.y / 1e6) == pytest.approx([expit(1)] * 2, abs=0.002)
