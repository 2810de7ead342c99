"""Seeded curve-fitting problems with known parameters, drawn from the formula families on random scales."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from cogfit.expressions.parser import parse_expression
from cogfit.expressions.tree import CONSTANTS, evaluate_expression

from .families import FAMILIES, CurveFamily, ScaledSampler


@dataclass(frozen=True)
class CurveProblem:
    """One simulated data set of a family, with its true parameter values."""

    family: CurveFamily
    data: pd.DataFrame
    truth: dict[str, float]

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of `cogfit.fit` for this problem."""
        trials = {"n": "trials"} if self.family.noise == "binomial" else {}
        return {"y": "y", "noise": self.family.noise, "bounds": self.family.bounds, **trials}

    def build_curve(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from a parameter vector to the predicted mean of each row."""
        tree = parse_expression(self.family.formula, "model")
        columns = {name: self.data[name].to_numpy() for name in "xz"}
        return lambda point: evaluate_expression(tree, CONSTANTS | columns | dict(zip(self.truth, point, strict=True)))


def generate_problem(name: str, seed: int) -> CurveProblem:
    """Simulate a problem of the family `name` from `seed`.

    Each axis gets a scale from 10^−4.5 to 10^4.5. Rows are shuffled, and evenly or unevenly spaced.
    """
    family = FAMILIES[name]
    rng = np.random.default_rng([crc32(name.encode()), seed])
    span, height = 10 ** rng.uniform(-4.5, 4.5, 2)
    relative_origin = rng.choice([0, rng.uniform(-1, 3), rng.uniform(20, 100)])
    origin = span * relative_origin if family.allows_offset else 0.0
    row_count = rng.integers(*family.row_count_range)
    positions = (np.arange(1, row_count + 1) - rng.choice([0, 0.9]) * rng.random(row_count)) / row_count
    data = pd.DataFrame({"x": origin + span * rng.permutation(positions), "z": rng.choice([1, 2, 4, 8, 16], row_count)})
    values = family.draw_true_values(ScaledSampler(rng, span, height, origin))
    parameter_names = "abcdfghkm"[: len(values)]
    problem = CurveProblem(family, data, dict(zip(parameter_names, map(float, values), strict=True)))
    mean = problem.build_curve()(np.array(values))
    if family.noise == "binomial":
        data["trials"] = rng.integers(30, 200)
        data["y"] = rng.binomial(data["trials"], mean) / data["trials"]
    elif family.noise == "poisson":
        data["y"] = rng.poisson(mean)
    else:
        noise_sd = mean.std() * np.exp(rng.uniform(*np.log(family.relative_noise_range)))
        data["y"] = mean + noise_sd * rng.standard_normal(row_count)
    return problem
