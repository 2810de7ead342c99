"""Compare the working-memory mixtures with SciPy's von Mises distribution."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from flask import Flask
from numpy.testing import assert_allclose
from scipy import integrate, stats

import cogfit
from cogfit.models import MODELS
from components.export.page_analysis import load_analysis
from components.services.analysis import ServerContext

MIXTURE, SWAP = MODELS["memory-mixture"], MODELS["memory-swap"]
ANGLES = np.linspace(-np.pi, np.pi, 4001)
PARAMETERS = {"p_memory": 0.8, "kappa": 7.0, "p_swap": 0.3}


@pytest.mark.parametrize("kappa", [1e-9, 0.5, 9.0, 300.0, 5000.0])
def test_mixture_density_matches_scipy_and_integrates_to_cdf(kappa):
    density = np.exp(MIXTURE.predict(y=ANGLES, p_memory=0.7, kappa=kappa))
    assert_allclose(density, 0.7 * stats.vonmises.pdf(ANGLES, kappa) + 0.3 / (2 * np.pi), rtol=1e-11)
    expected_cdf = integrate.cumulative_simpson(density, x=ANGLES, initial=0)
    assert_allclose(MIXTURE.density.compute_cdf(y=ANGLES, p_memory=0.7, kappa=kappa), expected_cdf, atol=1e-5)
    assert_allclose(MIXTURE.predict(y=ANGLES, p_memory=1.0, kappa=kappa), stats.vonmises.logpdf(ANGLES, kappa), 1e-10)


@pytest.mark.parametrize("lures", [(3.0, -1.0), (np.nan, 3.0), (np.nan, np.nan)])
def test_swap_probability_is_split_equally_among_present_lures(lures):
    arguments = PARAMETERS | {"lures1": lures[0], "lures2": lures[1]}
    present_lures = [lure for lure in lures if not np.isnan(lure)] or [0.0]
    swap_density = np.mean([stats.vonmises.pdf(ANGLES - lure, 7) for lure in present_lures], axis=0)
    density = 0.8 * (0.7 * stats.vonmises.pdf(ANGLES, 7) + 0.3 * swap_density) + 0.2 / (2 * np.pi)
    assert_allclose(np.exp(SWAP.predict(y=ANGLES, **arguments)), density, rtol=1e-12)
    expected_cdf = integrate.cumulative_simpson(density, x=ANGLES, initial=0)
    assert_allclose(SWAP.density.compute_cdf(y=ANGLES, **arguments), expected_cdf, atol=1e-9)
    sample = SWAP.density.sample_responses(np.random.default_rng(0), (20_000,), **arguments)
    assert stats.kstest(sample, lambda y: np.interp(y, ANGLES, expected_cdf)).pvalue > 0.01


def test_swap_derivatives_match_finite_differences(check_derivatives):
    check_derivatives(partial(SWAP.predict, y=ANGLES[::400], lures1=2.0), PARAMETERS)


def test_errors_in_degrees_are_rejected():
    with pytest.raises(cogfit.InputError, match=r"y is 40.*radians"):
        cogfit.fit(pd.DataFrame({"y": [1, 40, -3, 120]}), "memory-mixture")


def compute_angle_difference(angles, targets):
    return np.angle(np.exp(1j * (angles - targets)))


@pytest.fixture(scope="module")
def angle_frame():
    """Absolute angles on [0, 2π), with their differences from the target."""
    rng = np.random.default_rng(3)
    target, item1, item2, guess = rng.uniform(0, 2 * np.pi, (4, 400))
    item2[::3] = np.nan
    reported = np.choose(rng.choice(3, 400, p=[0.7, 0.15, 0.15]), [target, item1, guess])
    response = (reported + rng.vonmises(0, 8, 400)) % (2 * np.pi)
    frame = pd.DataFrame({"response": response, "target": target, "item1": item1, "item2": item2})
    differences = {"error": response, "lure1": item1, "lure2": item2}
    return frame.assign(**{name: compute_angle_difference(angles, target) for name, angles in differences.items()})


ABSOLUTE_OPTIONS = {"y": "response", "columns": {"target": "target", "lures": "item*"}}
RELATIVE_OPTIONS = {"y": "error", "columns": {"lures": "lure*"}}


def assert_same_fit(actual, expected):
    actual, expected = actual.to_dict()["fits"][0], expected.to_dict()["fits"][0]
    assert actual["stats"]["loglik"] == pytest.approx(expected["stats"]["loglik"])
    for name, parameter in expected["parameters"].items():
        for key in ("estimate", "se", "lower", "upper"):
            assert actual["parameters"][name][key] == pytest.approx(parameter[key], rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"intervals": "bootstrap", "resamples": 100}])
def test_absolute_angles_match_differences_from_target(angle_frame, options):
    assert_same_fit(
        cogfit.fit(angle_frame, "memory-swap", **ABSOLUTE_OPTIONS, **options),
        cogfit.fit(angle_frame, "memory-swap", **RELATIVE_OPTIONS, **options),
    )


def test_unwrapped_differences_and_mixed_ranges_match_wrapped_errors(angle_frame):
    expected = cogfit.fit(angle_frame.drop(columns="target"), "memory-mixture", y="error")
    assert_same_fit(cogfit.fit(angle_frame, "memory-mixture", y="response - target"), expected)
    centered = angle_frame.assign(response=compute_angle_difference(angle_frame.response, 0))
    assert_same_fit(cogfit.fit(centered, "memory-mixture", y="response", columns={"target": "target"}), expected)


def test_column_named_target_is_not_subtracted_by_default(angle_frame):
    assert_same_fit(
        cogfit.fit(angle_frame, "memory-mixture", y="error"),
        cogfit.fit(angle_frame.drop(columns="target"), "memory-mixture", y="error"),
    )


def test_targets_in_degrees_are_rejected(angle_frame):
    with pytest.raises(cogfit.InputError, match=r"target is \d+.*radians"):
        cogfit.fit(angle_frame.assign(target=np.degrees(angle_frame.target)), "memory-swap", **ABSOLUTE_OPTIONS)


def test_simulation_writes_absolute_angles(angle_frame):
    parameters = {"p_memory": 1.0, "kappa": 20.0, "p_swap": 0.0}
    simulation = cogfit.simulate(angle_frame, "memory-swap", parameters=parameters, **ABSOLUTE_OPTIONS)
    simulated = simulation.to_frame()
    assert_allclose(simulated[["target", "item1", "item2"]], angle_frame[["target", "item1", "item2"]])
    assert simulated.response.between(0, 2 * np.pi).all()
    errors = compute_angle_difference(simulated.response, simulated.target)
    assert stats.kstest(errors, stats.vonmises(20).cdf).pvalue > 0.01
    assert simulation.options["columns"]["target"] == "target"


def test_comparison_shares_target_between_models(angle_frame):
    scores = [
        cogfit.compare(angle_frame, ["memory-mixture", "memory-swap"], **options).to_frame()["aic"]
        for options in (ABSOLUTE_OPTIONS, RELATIVE_OPTIONS)
    ]
    assert_allclose(*scores)


def test_reports_name_target(angle_frame):
    result = cogfit.fit(angle_frame, "memory-swap", **ABSOLUTE_OPTIONS)
    assert "target (target)" in str(result)
    assert "fitted to response − target" in result.methods()


def test_page_shows_a_column_pattern_without_a_caveat(angle_frame):
    result = cogfit.fit(angle_frame, "memory-swap", **ABSOLUTE_OPTIONS)
    _, _, caveats = load_analysis(result.analysis, ServerContext(Flask(__name__)))
    assert caveats == []
