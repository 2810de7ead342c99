"""The chapter's models, each against an independent implementation of its equation."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cogfit
from cogfit.models import MODELS

TRUE_PARAMETERS = {
    "retention": {"gamma": 0.85, "r": 2.5},
    "simulated-retention": {"gamma": 0.85, "r": 2.5},
    "power": {"a": 0.9, "b": 0.4},
    "exponential": {"a": 0.8, "b": 0.15},
    "ex-gaussian": {"mu": 450.0, "sigma": 40.0, "tau": 120.0},
    "simple-serial": {"c": 9.0},
}
EX_GAUSSIAN = MODELS["ex-gaussian"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("retention", 1 / (1 + math.exp(-2.5 * 0.85**3))),
        ("power", 0.9 * 4**-0.4),
        ("exponential", 0.8 * math.exp(-0.45)),
    ],
)
def test_forgetting_curve_matches_equation(name: str, expected: float) -> None:
    assert MODELS[name].predict(x=3.0, **TRUE_PARAMETERS[name]) == pytest.approx(expected, rel=1e-14)


def compute_log_density(y: np.ndarray, mu: float, sigma: float, tau: float) -> np.ndarray:
    """Return cogfit's ex-Gaussian log density, with floating-point warnings suppressed."""
    with np.errstate(all="ignore"):
        return EX_GAUSSIAN.predict(y=y, mu=np.float64(mu), sigma=np.float64(sigma), tau=np.float64(tau))


@pytest.mark.parametrize(("sigma", "tau"), [(40, 120), (40, 2), (40, 0.5), (0.5, 200), (0.04, 0.12)])
def test_ex_gaussian_density_matches_scipy_in_both_tails(sigma: float, tau: float) -> None:
    y = 450 + np.r_[sigma * np.linspace(-60, 60, 241), tau * np.array([10, 100, 1000])]
    expected = stats.exponnorm.logpdf(y, tau / sigma, 450, sigma)
    assert_allclose(compute_log_density(y, 450, sigma, tau), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("epsilon", [0, 1e-12, 1e-7])
def test_ex_gaussian_density_has_normal_and_exponential_limits(epsilon: float) -> None:
    y = np.array([100.0, 420, 451, 500, 900])
    assert_allclose(compute_log_density(y, 450, 40, epsilon), stats.norm.logpdf(y, 450, 40), rtol=1e-8)
    assert_allclose(np.exp(compute_log_density(y, 450, epsilon, 120)), stats.expon.pdf(y, 450, 120), rtol=1e-8)


def test_ex_gaussian_fit_matches_scipy(sample_directory) -> None:
    times = pd.read_csv(sample_directory / "simulated_reaction_times.csv")["rt_ms"]
    ratio, mu, sigma = stats.exponnorm.fit(times)
    fit = cogfit.fit(times.to_frame(), "ex-gaussian", y="rt_ms").to_dict()["fits"][0]
    assert_allclose([entry["estimate"] for entry in fit["parameters"].values()], [mu, sigma, ratio * sigma], rtol=1e-4)
    assert fit["stats"]["loglik"] == pytest.approx(stats.exponnorm.logpdf(times, ratio, mu, sigma).sum(), abs=1e-5)


def test_simple_serial_model_matches_scalar_implementation() -> None:
    def compute_recall_probability(position: int, length: int) -> float:
        retrieval_time = length * 0.6 + position * 1.7
        ages = [retrieval_time - item * 0.6 for item in range(1, length + 1)]
        return 1 / sum(math.exp(-8 * abs(math.log(ages[position - 1]) - math.log(age))) for age in ages)

    cases = [(1, 1), (1, 5), (5, 5), (2, 9), (7, 9)]  # lists of several lengths, with positions missing
    x, length = np.array(cases, float).T
    predicted = MODELS["simple-serial"].predict(x=x, list_length=length, c=8, presentation_time=0.6, recall_time=1.7)
    assert_allclose(predicted, [compute_recall_probability(*case) for case in cases], rtol=1e-12)


def test_model_object_and_model_name_give_same_fit(count_data: pd.DataFrame) -> None:
    object_result, name_result = (
        cogfit.fit(count_data, model, n="n") for model in (replace(MODELS["power"], name="mine"), "power")
    )
    assert object_result.to_dict()["fits"] == name_result.to_dict()["fits"]
