"""The false positive rate of each finding in well-specified fits, and its detection rate in faulty ones.

python -m benchmarks.verdicts --sets 1000
python -m benchmarks.verdicts --examples --sets 200
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from .designs import (
    DESIGNS,
    PRACTICE_FORMULA,
    SimulationDesign,
    build_binomial_sampler,
    build_normal_sampler,
    predict_practice,
    predict_retention,
    sample_ex_gaussian,
)
from .example_verdicts import print_example_rates

FitDict = dict[str, Any]
_DELAYS, _LEVELS, _BLOCKS = np.arange(11), np.arange(1.0, 9), np.arange(12)
_SLOPE_FORM, _WIDTH_FORM = "1/(1 + exp(-(b0 + b1*x)))", "1/(1 + exp(-(x - m)/w))"
_HYPERBOLA = "top*x/(half + x)"


def _predict_logistic(x: np.ndarray) -> np.ndarray:
    """Return the true psychometric function at `x`."""
    return expit((x - 4.5) / 1.2)


WELL_SPECIFIED_DESIGNS = {
    **{name: design.with_options(derived=None) for name, design in DESIGNS.items()},
    "retention-20-trials": SimulationDesign(
        "retention", _DELAYS, build_binomial_sampler(predict_retention, 20), {"n": 20}
    ),
    "retention-by-trial": SimulationDesign(
        "retention", np.tile(_DELAYS, 60), build_binomial_sampler(predict_retention, 1)
    ),
    "retention-in-blocks": SimulationDesign(
        "retention", np.tile(_DELAYS, 6), build_binomial_sampler(predict_retention, 30), {"n": 30}
    ),
    "logistic-slope": SimulationDesign(_SLOPE_FORM, _LEVELS, build_binomial_sampler(_predict_logistic, 40), {"n": 40}),
    "logistic-width": SimulationDesign(_WIDTH_FORM, _LEVELS, build_binomial_sampler(_predict_logistic, 40), {"n": 40}),
    "logistic-single-trials": SimulationDesign(
        _WIDTH_FORM, np.linspace(0, 9, 200), build_binomial_sampler(_predict_logistic, 1)
    ),
    "probit-wide-range": SimulationDesign(
        "pnorm((x - m)/w)", np.arange(-12, 13), build_binomial_sampler(lambda x: ndtr(x / 1.5), 40), {"n": 40}
    ),
    "sparse-poisson": SimulationDesign(
        "exp(a + b*x)", np.linspace(0, 1, 80), lambda rng, x: rng.poisson(np.exp(1 - 2 * x)), {"noise": "poisson"}
    ),
    "repeated-rows": SimulationDesign(
        PRACTICE_FORMULA, np.tile(_BLOCKS, 5), build_normal_sampler(predict_practice, 30)
    ),
    "null-slope": SimulationDesign("a + b*x", np.arange(20), build_normal_sampler(np.ones_like, 1)),
    "cubic-in-years": SimulationDesign(
        "a + b*x + c*x^2 + d*x^3", np.arange(1990, 2020), build_normal_sampler(lambda x: (x - 2000) ** 2, 20)
    ),
    "growth-in-years": SimulationDesign(
        "a*exp(b*(x - 2000))", np.arange(2000, 2016), build_normal_sampler(lambda x: 1.1 ** (x - 2000), 0.1)
    ),
    "peak": SimulationDesign(
        "a*exp(-((x - m)/w)^2)", np.linspace(-4, 4, 30), build_normal_sampler(lambda x: np.exp(-(x**2)), 0.05)
    ),
    "broken-stick": SimulationDesign(
        "a + b*max(x - k, 0)", np.arange(30), build_normal_sampler(lambda x: np.maximum(x - 12.3, 0), 1)
    ),
}


@dataclass(frozen=True)
class FaultyDesign:
    """A design whose fits should have the serious finding `code`."""

    code: str
    design: SimulationDesign
    expected_parameters: set[str] | None = None
    """The parameters that the finding must name, or None for any."""
    parameters_with_se: tuple[str, ...] = ()
    """Parameters that must keep their SEs."""

    def is_detected(self, fit: FitDict) -> bool:
        """Return whether `fit` has the finding, with the expected parameters and standard errors."""
        findings = [finding for finding in fit["findings"] if finding["code"] == self.code and finding["serious"]]
        reported_parameters = {name for finding in findings for name in finding["parameters"]}
        has_standard_errors = all(fit["parameters"][name]["se"] is not None for name in self.parameters_with_se)
        return bool(findings) and self.expected_parameters in (None, reported_parameters) and has_standard_errors


def _build_separated_sampler(is_quasi_complete: bool) -> Callable[[np.random.Generator, np.ndarray], np.ndarray]:
    """Build a sampler with 0 of 20 successes below a random threshold, and 20 above it."""

    def sample_responses(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
        """Sample separated counts. In quasi-complete separation, the count at the threshold is from 1 to 19."""
        threshold = x[:, :1] + rng.integers(2, 6, (len(x), 1))
        return np.where((x == threshold) & is_quasi_complete, rng.integers(1, 20, x.shape), 20 * (x > threshold))

    return sample_responses


def _sample_autocorrelated(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Sample the practice curve with AR(1) errors."""
    return predict_practice(x) + lfilter([30], [1, -0.5], rng.standard_normal(x.shape))


def _sample_overdispersed(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Sample retention counts with normal noise on the logit."""
    return rng.binomial(30, expit(3 * 0.9**x + rng.normal(0, 0.8, x.shape)))


def _sample_contaminated(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Sample ex-Gaussian times, of which 10% are replaced by fast guesses."""
    return np.where(rng.random(x.shape) < 0.1, rng.uniform(100, 200, x.shape), sample_ex_gaussian(rng, x))


def _sample_decimal_slip(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Sample the practice curve, with one random response of each data set multiplied by 10."""
    is_faulty = np.arange(x.shape[1]) == rng.integers(x.shape[1], size=(len(x), 1))
    return (predict_practice(x) + rng.normal(0, 30, x.shape)) * np.where(is_faulty, 10, 1)


_RETENTION, _PRACTICE = (
    WELL_SPECIFIED_DESIGNS["retention-mle"],
    SimulationDesign(PRACTICE_FORMULA, _BLOCKS, build_normal_sampler(predict_practice, 15)),
)
_CHOICE_RULE = "exp(b*rC*gamma^x)/(exp(b*rC*gamma^x) + exp(b*rI*gamma^x))"
_CONVEX_SAMPLER = build_normal_sampler(lambda x: x + 0.03 * x**2, 0.1)

FAULTY_DESIGNS = {
    "stuck-on-a-plateau": FaultyDesign(
        "not-converged", _PRACTICE.with_options(optimizer="newton", start={"b": 1e3}, starts=1)
    ),
    "floor-above-the-data": FaultyDesign(
        "at-bound", _PRACTICE.with_options(bounds={"c": [480, None]}), {"c"}, ("a", "b")
    ),
    "no-forgetting": FaultyDesign(
        "at-bound",
        replace(_RETENTION, sample_responses=build_binomial_sampler(lambda x: 0.7 + 0.02 * x, 200)),
        {"gamma"},
        ("r",),
    ),
    "probability-pinned-at-1": FaultyDesign(
        "at-bound",
        SimulationDesign("exponential", _DELAYS, build_binomial_sampler(lambda x: np.exp(-0.02 * x**2), 50), {"n": 50}),
        {"a"},
        ("b",),
    ),
    "choice-rule": FaultyDesign(
        "not-identified", replace(_RETENTION, model=_CHOICE_RULE), {"b", "rC", "rI"}, ("gamma",)
    ),
    "scale-twice": FaultyDesign(
        "not-identified", replace(_PRACTICE, model="c + a*exp(d - b*x)"), {"a", "d"}, ("b", "c")
    ),
    "rate-twice": FaultyDesign("not-identified", replace(_PRACTICE, model="c + a*exp(-b*x/s)"), {"b", "s"}, ("a", "c")),
    "unused-level": FaultyDesign(
        "not-identified", replace(_PRACTICE, model=f"{PRACTICE_FORMULA} + d*(x > 50)"), {"d"}, ("a", "b", "c")
    ),
    **{
        f"{kind}-separation-{form}": FaultyDesign(
            "no-finite-optimum",
            SimulationDesign(model, _LEVELS + shift, _build_separated_sampler(kind == "quasi"), {"n": 20}),
        )
        for kind in ("complete", "quasi")
        for form, model, shift in (
            ("slope", _SLOPE_FORM, 0),
            ("slope-centred", _SLOPE_FORM, -4),
            ("width", _WIDTH_FORM, 0),
            ("probit", "pnorm((x - m)/w)", 100),
        )
    },
    "all-correct": FaultyDesign(
        "no-finite-optimum",
        SimulationDesign("logistic(a)", np.arange(20), build_binomial_sampler(np.ones_like, 1), {"x": "x"}),
        {"a"},
    ),
    "hyperbola-never-bends": FaultyDesign(
        "no-finite-optimum",
        SimulationDesign(_HYPERBOLA, _LEVELS, _CONVEX_SAMPLER, {"bounds": {"half": [0, None]}}),
        {"top", "half"},
    ),
    "exponential-never-bends": FaultyDesign(
        "no-finite-optimum",
        SimulationDesign("a*(1 - exp(-b*x))", _LEVELS, _CONVEX_SAMPLER, {"bounds": {"b": [0, None]}}),
    ),
    "time-constant-never-bends": FaultyDesign(
        "no-finite-optimum",
        SimulationDesign("c + a*exp(-x/tau)", _LEVELS, _CONVEX_SAMPLER, {"bounds": {"tau": [0, None]}}),
    ),
    "power-tends-to-exponential": FaultyDesign(
        "no-finite-optimum",
        SimulationDesign(
            "a*(1 + b*x)^-c",
            _DELAYS,
            build_normal_sampler(lambda x: np.exp(-0.2 * x - 0.01 * x**2), 0.005),
            {"bounds": {"b": [0, None]}},
        ),
    ),
    "two-equal-peaks": FaultyDesign(
        "local-optima",
        SimulationDesign(
            "a*exp(-(x - m)^2)",
            np.linspace(-6, 6, 40),
            build_normal_sampler(lambda x: np.exp(-((np.abs(x) - 3) ** 2)), 0.05),
        ),
    ),
    "wrong-curve-counts": FaultyDesign(
        "poor-fit",
        replace(_RETENTION, sample_responses=build_binomial_sampler(lambda x: 0.6 + 0.38 * expit(2 * (4 - x)), 200)),
    ),
    "wrong-curve-repeats": FaultyDesign("poor-fit", replace(WELL_SPECIFIED_DESIGNS["repeated-rows"], model="a + b*x")),
    "wrong-curve-no-repeats": FaultyDesign(
        "poor-fit", SimulationDesign("a + b*x", np.linspace(0, 12, 30), build_normal_sampler(predict_practice, 20))
    ),
    "fast-guesses": FaultyDesign(
        "poor-fit", replace(WELL_SPECIFIED_DESIGNS["ex-gaussian"], sample_responses=_sample_contaminated)
    ),
    "unsteady-blocks": FaultyDesign(
        "overdispersion", replace(WELL_SPECIFIED_DESIGNS["retention-in-blocks"], sample_responses=_sample_overdispersed)
    ),
    "clumped-counts": FaultyDesign(
        "overdispersion",
        SimulationDesign(
            "exponential",
            np.linspace(0, 10, 40),
            lambda rng, x: rng.poisson(40 * np.exp(-0.1 * x) * rng.gamma(8, 1 / 8, x.shape)),
            {"noise": "poisson"},
        ),
    ),
    "drifting-errors": FaultyDesign(
        "serial-dependence",
        SimulationDesign(
            PRACTICE_FORMULA, np.random.default_rng(0).permutation(np.tile(_BLOCKS, 10)), _sample_autocorrelated
        ),
    ),
    "guesser": FaultyDesign(
        "no-better-than-null",
        replace(_RETENTION, sample_responses=build_binomial_sampler(lambda x: np.full(x.shape, 0.5), 200)),
    ),
    "decimal-slip": FaultyDesign(
        "influential-rows", replace(WELL_SPECIFIED_DESIGNS["repeated-rows"], sample_responses=_sample_decimal_slip)
    ),
    "growth-from-year-0": FaultyDesign(
        "ellipse-unreliable", replace(WELL_SPECIFIED_DESIGNS["growth-in-years"], model="a*exp(b*x)"), {"a"}
    ),
    "power-law-at-delay-0": FaultyDesign(
        "at-bound",
        SimulationDesign("a*x^-b", _DELAYS, build_normal_sampler(lambda x: 0.9 * (x + 1) ** -0.4, 0.02)),
        {"b"},
    ),
}


def simulate_and_fit(design: SimulationDesign, dataset_count: int, seed: int) -> list[FitDict]:
    """Simulate `dataset_count` data sets of `design`, and return their fits as dictionaries."""
    return design.fit_datasets(design.simulate_datasets(dataset_count, seed)).to_dict()["fits"]


def compute_finding_rates(fits: list[FitDict]) -> dict[str, float]:
    """Return the percentage of `fits` with each serious finding."""
    counts = Counter()
    for fit in fits:
        counts.update({finding["code"] for finding in fit["findings"] if finding["serious"]})
    return {code: 100 * count / len(fits) for code, count in counts.most_common()}


def _format_rates(rates: dict[str, float]) -> str:
    """Format `rates` on one line."""
    return ", ".join(f"{code} {rate:.1f}" for code, rate in rates.items()) or "none"


def main() -> None:
    """Print the false positive rates, and then the detection rates."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*WELL_SPECIFIED_DESIGNS, *FAULTY_DESIGNS])
    parser.add_argument("--sets", type=int, default=1000, help="data sets per well-specified design; a fifth per fault")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--examples", action="store_true", help="use the library's examples in place of the designs")
    options = parser.parse_args()
    if options.examples:
        print_example_rates(options.sets, options.seed)
        return
    all_fits = []
    print("Serious findings on well-specified fits, %")
    for name in filter(WELL_SPECIFIED_DESIGNS.__contains__, options.names):
        fits = simulate_and_fit(WELL_SPECIFIED_DESIGNS[name], options.sets, options.seed)
        all_fits += fits
        print(f"{name:36}{_format_rates(compute_finding_rates(fits))}", flush=True)
    print(f"{'all':36}{_format_rates(compute_finding_rates(all_fits))}")
    print("\nExpected finding detected, % (and all serious findings)")
    for name in filter(FAULTY_DESIGNS.__contains__, options.names):
        fits = simulate_and_fit(FAULTY_DESIGNS[name].design, options.sets // 5, options.seed)
        detection_rate = 100 * np.mean([FAULTY_DESIGNS[name].is_detected(fit) for fit in fits])
        print(f"{name:36}{detection_rate:5.1f}  ({_format_rates(compute_finding_rates(fits))})", flush=True)


if __name__ == "__main__":
    main()
