"""The `vary` option: a parameter with one value for each level of a column."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cogfit
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from tests.helpers import fit_all_units

RETENTION_COLUMNS = {"x": "delay", "y": "correct", "n": "trials"}


@pytest.fixture(scope="module")
def two_group_data(sample_directory):
    """The sample retention data of an amnesic group and a control group."""
    return pd.read_csv(sample_directory / "simulated_two_groups.csv").rename(columns={"delay_weeks": "delay"})


def fit_model(data, model="retention", **options):
    """Return every unit's fit. The retention model gets RETENTION_COLUMNS by default."""
    if model == "retention":
        options = RETENTION_COLUMNS | options
    return fit_all_units(data, model, **options)


def get_estimates(fit, section="parameters"):
    """Return the estimates in `section` ("parameters" or "derived") by name."""
    return {name: entry["estimate"] for name, entry in fit[section].items()}


def test_varying_parameter_fit_matches_explicit_likelihood(two_group_data):
    def compute_negative_loglik(point):
        gamma = np.where(two_group_data.group == "amnesic", point[0], point[1])
        probability = 1 / (1 + np.exp(-point[2] * gamma**two_group_data.delay))
        return -stats.binom.logpmf(two_group_data.correct, two_group_data.trials, probability).sum()

    reference = optimize.minimize(
        compute_negative_loglik, [0.8, 0.9, 3], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10}
    )
    (fit,) = fit_model(two_group_data, vary={"γ": "group"})
    assert get_estimates(fit) == pytest.approx(
        dict(zip(["gamma[amnesic]", "gamma[control]", "r"], reference.x, strict=True))
    )
    assert fit["stats"]["loglik"] == pytest.approx(-reference.fun)
    assert fit["stats"]["df"] == 22 - 3


def test_varying_intercept_matches_dummy_variable_regression(linear_data):
    design = np.column_stack([linear_data.group == "old", linear_data.group == "young", linear_data.x]).astype(float)
    coefficients, residual_sum = np.linalg.lstsq(design, linear_data.y)[:2]
    standard_errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * residual_sum / 6)
    (fit,) = fit_model(linear_data, "y ~ a + b*x", vary={"a": "group"})
    assert list(get_estimates(fit).values()) == pytest.approx(coefficients)
    assert [entry["se"] for entry in fit["parameters"].values()] == pytest.approx(standard_errors)


def test_base_name_applies_to_all_levels_and_level_name_overrides_it(two_group_data):
    bounds = {"gamma[control]": [0.95, 1], "gamma": [0, 0.7]}
    assert get_estimates(fit_model(two_group_data, vary={"gamma": "group"}, bounds=bounds)[0]) | {"r": 0} == {
        "gamma[amnesic]": 0.7,
        "gamma[control]": 0.95,
        "r": 0,
    }
    (fit,) = fit_model(
        two_group_data, vary={"gamma": "group"}, fix={"gamma[control]": 0.9}, priors={"gamma": "normal(0.5, 1e-5)"}
    )
    assert list(get_estimates(fit).values())[:2] == pytest.approx([0.5, 0.9], abs=1e-3)


def test_derived_quantities_and_constraints_accept_base_and_level_names(two_group_data):
    derived = {"gap": "`gamma[control]` - `gamma[amnesic]`", "half": "log(0.5)/log(gamma)"}
    (fit,) = fit_model(two_group_data, vary={"gamma": "group"}, derived=derived)
    amnesic, control, _ = get_estimates(fit).values()
    expected = [control - amnesic, np.log(0.5) / np.log(amnesic), np.log(0.5) / np.log(control)]
    assert get_estimates(fit, "derived") == pytest.approx(
        dict(zip(["gap", "half[amnesic]", "half[control]"], expected, strict=True))
    )
    (constrained_fit,) = fit_model(two_group_data, vary={"gamma": "group"}, constraints=["gamma <= 0.7"])
    assert list(get_estimates(constrained_fit).values())[:2] == pytest.approx([0.7, 0.7], abs=1e-6)


def test_missing_level_is_flagged_and_other_estimates_are_unaffected(linear_data):
    data = pd.concat([linear_data.assign(person=1), linear_data[linear_data.group == "young"].assign(person=2)])
    complete_fit, partial_fit = fit_model(data, "y ~ a + b*x", vary={"a": "group"}, by="person")
    (reference_fit,) = fit_model(linear_data[linear_data.group == "young"], "y ~ a + b*x")
    assert [finding["code"] for finding in complete_fit["findings"] + partial_fit["findings"]] == ["missing-level"]
    assert partial_fit["parameters"]["a[old]"]["estimate"] is None
    assert partial_fit["parameters"]["a[young]"] == pytest.approx(reference_fit["parameters"]["a"])
    assert partial_fit["stats"] == pytest.approx(reference_fit["stats"])


def test_numeric_levels_are_supported_and_vary_frees_fixed_parameter():
    data = simulate_example(MODELS["diffusion"]).assign(bias=lambda frame: np.where(frame.index % 2, 10, 2.5))
    (fit,) = fit_model(data, "diffusion", **MODELS["diffusion"].documentation.example.options, vary={"w": "bias"})
    assert [name for name, entry in fit["parameters"].items() if entry["se"]] == ["v", "a", "t0", "w[2.5]", "w[10]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"gama": "group"}}, 'Did you mean "gamma"'),
        ({"vary": {"gamma": "grop"}}, 'Did you mean "group"'),
        ({"vary": {"gamma": "group"}, "by": "group"}, "already fitted separately"),
        ({"vary": {"gamma": "group"}, "fix": {"gamma[controls]": 1}}, r'Did you mean "gamma\[control\]"'),
        ({"vary": {"gamma": "correct + delay/100"}}, "at most 60"),
    ],
)
def test_invalid_vary_options_are_rejected(two_group_data, options, message):
    with pytest.raises(cogfit.InputError, match=message):
        fit_model(two_group_data, **options)
