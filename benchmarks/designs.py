"""Simulated experiments with known parameters. Many data sets go into one frame, to be fitted with `by`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import cogfit
from cogfit.data.io.reading import read_table
from cogfit.diagnostics.fit_result import FitRecord
from cogfit.pipeline.stages import Pipeline
from cogfit.problem.builder import prepare_problem
from cogfit.spec import Spec

ResponseSampler = Callable[[np.random.Generator, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SimulationDesign:
    """A model, its options and true parameter values, and a way to simulate data from them."""

    model: str
    x: np.ndarray
    sample_responses: ResponseSampler
    """Maps a generator and a predictor of shape (data sets, rows) to responses of the same shape."""
    options: Mapping[str, Any] = field(default_factory=dict)
    truth: Mapping[str, float] = field(default_factory=dict)
    covariance: np.ndarray | None = None
    """The covariance of the errors, with rows in ascending order of the predictor."""

    def simulate_datasets(self, dataset_count: int, seed: int) -> pd.DataFrame:
        """Simulate `dataset_count` data sets in one frame, with the columns "set", "x" and "y"."""
        x = np.tile(np.asarray(self.x, float), (dataset_count, 1))
        y = self.sample_responses(np.random.default_rng(seed), x)
        return pd.DataFrame({"set": np.repeat(np.arange(dataset_count), x.shape[1]), "x": x.ravel(), "y": y.ravel()})

    def fit_datasets(self, data: pd.DataFrame, **options: Any) -> FitRecord:
        """Fit each data set in `data` separately. `options` override those of the design."""
        options = {"y": "y", "by": "set", **self.options, **options}
        if self.covariance is None:
            return cogfit.fit(data, self.model, **options)
        # `covariance` describes one fit. These data sets all share it, so it is set on the batch directly.
        prepared = prepare_problem(read_table(data), Spec.from_options(self.model, options | {"sd": 1}))
        observations = replace(prepared.problem.observations, cholesky=np.linalg.cholesky(self.covariance))
        prepared = replace(prepared, problem=replace(prepared.problem, observations=observations))
        return Pipeline(lambda _: prepared.table).infer(prepared)

    def with_options(self, **options: Any) -> "SimulationDesign":
        """Return a copy with `options` added."""
        return replace(self, options={**self.options, **options})


def build_binomial_sampler(
    predict_probability: Callable[[np.ndarray], np.ndarray], trial_count: int
) -> ResponseSampler:
    """Build a sampler of successes out of `trial_count`."""
    return lambda rng, x: rng.binomial(trial_count, predict_probability(x))


def build_normal_sampler(predict_mean: Callable[[np.ndarray], np.ndarray], sd: float | np.ndarray) -> ResponseSampler:
    """Build a sampler with normal errors of standard deviation `sd`."""
    return lambda rng, x: predict_mean(x) + sd * rng.standard_normal(x.shape)


def predict_retention(x: np.ndarray) -> np.ndarray:
    """Return the true probability of a correct response at delay `x`."""
    return expit(3 * 0.9**x)


def predict_practice(x: np.ndarray) -> np.ndarray:
    """Return the true mean reaction time in block `x`."""
    return 400 + 600 * np.exp(-0.3 * x)


def sample_ex_gaussian(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Sample ex-Gaussian times with the shape of `x`."""
    return rng.normal(450, 50, x.shape) + rng.exponential(120, x.shape)


PRACTICE_FORMULA = "c + a*exp(-b*x)"
_PRACTICE_TRUTH, _BLOCKS = {"a": 600, "b": 0.3, "c": 400}, np.arange(12.0)
_COVARIANCE = 20**2 * 0.6 ** np.abs(_BLOCKS[:, None] - _BLOCKS)
_RETENTION = SimulationDesign(
    "retention",
    np.arange(11),
    build_binomial_sampler(predict_retention, 200),
    {"n": 200, "derived": {"half-life": "log(0.5)/log(gamma)"}},
    {"gamma": 0.9, "r": 3, "half-life": np.log(0.5) / np.log(0.9)},
)

DESIGNS = {
    "retention-mle": _RETENTION,
    "retention-sse": _RETENTION.with_options(objective="sse"),
    "retention-wsse": _RETENTION.with_options(objective="wsse"),
    "normal-7-rows": SimulationDesign(
        PRACTICE_FORMULA,
        np.array([0, 1, 2, 4, 6, 9, 14]),
        build_normal_sampler(predict_practice, 15),
        {},
        _PRACTICE_TRUTH,
    ),
    "known-sd": SimulationDesign(
        PRACTICE_FORMULA,
        _BLOCKS,
        build_normal_sampler(predict_practice, 30 - 2 * _BLOCKS),
        {"sd": "30 - 2*x"},
        _PRACTICE_TRUTH,
    ),
    "gls": SimulationDesign(
        PRACTICE_FORMULA,
        _BLOCKS,
        lambda rng, x: (
            predict_practice(x) + rng.multivariate_normal(0 * _BLOCKS, _COVARIANCE, len(x), method="cholesky")
        ),
        {},
        _PRACTICE_TRUTH,
        _COVARIANCE,
    ),
    "poisson": SimulationDesign(
        "exponential",
        _BLOCKS,
        lambda rng, x: rng.poisson(40 * np.exp(-0.2 * x)),
        {"noise": "poisson"},
        {"a": 40, "b": 0.2},
    ),
    "student-t": SimulationDesign(
        PRACTICE_FORMULA,
        np.linspace(0, 14, 30),
        lambda rng, x: predict_practice(x) + 15 * rng.standard_t(4, x.shape),
        {"noise": "student-t"},
        _PRACTICE_TRUTH,
    ),
    "ex-gaussian": SimulationDesign(
        "ex-gaussian", np.arange(200), sample_ex_gaussian, {}, {"mu": 450, "sigma": 50, "tau": 120}
    ),
}
