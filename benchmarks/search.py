"""The reliability of the `auto` optimizer, against SciPy started at the true parameters.

python -m benchmarks.search none --seeds 0 20      no starting values
python -m benchmarks.search far --seeds 0 20       one distant start, checked to six digits
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

import cogfit

from .curve_problems import CurveProblem, generate_problem
from .families import FAMILIES

# A distant start multiplies or divides each true value by up to this factor.
MAX_START_FACTOR = 100.0
# A fit passes if its loss is within this many squared SEs of the reference.
_MAX_EXCESS_LOSS = 1e-3


@dataclass(frozen=True)
class SearchResult:
    """The result of fitting one problem."""

    passed: bool
    seconds: float
    has_warning: bool
    """Whether the fit had a serious finding."""
    detail: str


def build_residual_function(problem: CurveProblem) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives residuals whose squares sum to SSE, or to G² for counts."""
    curve, y = problem.build_curve(), problem.data["y"].to_numpy()

    def compute_residuals(point: np.ndarray) -> np.ndarray:
        """Return the raw or deviance residuals at `point`. They are NaN where the mean is impossible."""
        mean = curve(point)
        if problem.family.noise == "normal":
            return mean - y
        if problem.family.noise == "poisson":
            half_deviance = xlogy(y, y / mean) + mean - y
        else:
            half_deviance = problem.data["trials"].to_numpy() * (xlogy(y, y) - xlogy(y, mean) + xlogy(1 - y, 1 - y))
            half_deviance -= problem.data["trials"].to_numpy() * xlogy(1 - y, 1 - mean)
        valid_mask = (mean >= 0) & ((mean <= 1 + 1e-15) | (problem.family.noise == "poisson"))
        return np.where(valid_mask, np.sign(mean - y) * np.sqrt(2 * np.abs(half_deviance)), np.nan)

    return compute_residuals


def fit_with_scipy(problem: CurveProblem) -> np.ndarray:
    """Return SciPy's estimates from the true values, with each parameter scaled by its true value."""
    truth = np.array(list(problem.truth.values()))
    compute_residuals = build_residual_function(problem)
    residual_norm = np.linalg.norm(compute_residuals(truth))
    bounds = np.array([problem.family.bounds.get(name, (-np.inf, np.inf)) for name in problem.truth]).T / np.abs(truth)

    def compute_scaled_residuals(scaled_point: np.ndarray) -> np.ndarray:
        """Return finite residuals, with a norm of 1 at the true values."""
        residuals = compute_residuals(scaled_point * np.abs(truth)) / residual_norm
        return np.nan_to_num(residuals, nan=1e6, posinf=1e6, neginf=-1e6)

    result = least_squares(
        compute_scaled_residuals,
        np.sign(truth),
        "cs" if problem.family.noise == "normal" else "3-point",
        bounds,
        x_scale="jac",
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
        max_nfev=2000,
    )
    return result.x * np.abs(truth)


def refine_solution(problem: CurveProblem, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares estimates near `point` and their SEs, by Gauss-Newton with complex-step derivatives."""
    compute_residuals = build_residual_function(problem)
    for _ in range(30):
        jacobian = np.column_stack([compute_residuals(point + 1e-30j * step).imag * 1e30 for step in np.diag(point)])
        column_norms = np.linalg.norm(jacobian, axis=0)
        inverse = np.linalg.pinv(jacobian / column_norms, 1e-15) * (point / column_norms)[:, None]
        step = inverse @ compute_residuals(point)
        if not np.sum(compute_residuals(point - step) ** 2) <= np.sum(compute_residuals(point) ** 2) * (1 + 1e-9):
            break
        point = point - step
    variance = np.sum(compute_residuals(point) ** 2) / (len(problem.data) - len(point))
    return point, np.sqrt(variance) * np.hypot.reduce(inverse, axis=1)


def _fit_with_cogfit(problem: CurveProblem, **options: object) -> tuple[np.ndarray, np.ndarray, list[str], float]:
    """Return the estimates, their SEs, the codes of serious findings, and the time in seconds."""
    start_time = time.perf_counter()
    (fit,) = cogfit.fit(problem.data, problem.family.formula, **problem.options, **options).to_dict()["fits"]
    seconds = time.perf_counter() - start_time
    point, se = (
        np.array([fit["parameters"][name][key] for name in problem.truth], float) for key in ("estimate", "se")
    )
    return point, se, [finding["code"] for finding in fit["findings"] if finding["serious"]], seconds


def _compute_excess_loss(problem: CurveProblem, point: np.ndarray, reference: np.ndarray) -> float:
    """Return how much worse `point` fits than `reference`, in squared SEs."""
    compute_residuals = build_residual_function(problem)
    loss = np.sum(compute_residuals(point) ** 2)
    reference_loss = np.sum(compute_residuals(reference) ** 2)
    dispersion = reference_loss / len(problem.data) if problem.family.noise == "normal" else 1
    return (loss - reference_loss) / dispersion


@np.errstate(all="ignore")
def fit_without_start(name: str, seed: int) -> SearchResult:
    """Fit a problem of the family `name` with no starting values. It passes if it fits as well as SciPy's reference."""
    problem = generate_problem(name, seed)
    point, _, codes, seconds = _fit_with_cogfit(problem)
    excess_loss = _compute_excess_loss(problem, point, fit_with_scipy(problem))
    return SearchResult(excess_loss < _MAX_EXCESS_LOSS, seconds, bool(codes), f"worse by {excess_loss:.3g} SE² {codes}")


def draw_distant_start(problem: CurveProblem, seed: int) -> dict[str, float]:
    """Draw starting values that are off by up to a factor of 100, while each sensitivity resembles the true one.

    So a rate can be far off, while a peak still overlaps the true peak and no pole has crossed the data.
    """
    truth, curve = np.array(list(problem.truth.values())), problem.build_curve()

    def compute_unit_sensitivities(point: np.ndarray) -> np.ndarray:
        """Return the curve's derivatives, normalized for each parameter, with shape (parameters, rows)."""
        jacobian = np.array([curve(point + 1e-30j * step).imag for step in np.diag(point)])
        return jacobian / np.hypot.reduce(jacobian, axis=1, keepdims=True)

    def find_max_fraction(exponents: np.ndarray) -> float:
        """Return the largest fraction of `exponents` up to which the curve stays similar to the true one."""
        max_fraction = 0.0
        for fraction in np.geomspace(1e-5, 1, 100):
            point = truth * MAX_START_FACTOR ** (fraction * exponents)
            is_similar = np.all(np.sum(compute_unit_sensitivities(point) * true_sensitivities, axis=1) > 0.01)
            if not (is_similar and 1e-4 < curve(point).std() / curve(truth).std() < 1e4):
                break
            max_fraction = fraction
        return max_fraction

    rng = np.random.default_rng([seed, *problem.family.formula.encode()])
    true_sensitivities = compute_unit_sensitivities(truth)
    directions = np.diag(rng.choice([-1, 1], len(truth)))
    exponents = sum(direction * find_max_fraction(direction) * rng.uniform(0.3, 1) for direction in directions)
    start = truth * MAX_START_FACTOR ** (exponents * find_max_fraction(exponents))
    return dict(zip(problem.truth, start.tolist(), strict=True))


@np.errstate(all="ignore")
def fit_from_distant_start(name: str, seed: int) -> SearchResult:
    """Fit from one distant start. It passes if it matches SciPy's loss, with six digits of estimates and SEs."""
    problem = generate_problem(name, seed)
    point, se, codes, seconds = _fit_with_cogfit(problem, start=draw_distant_start(problem, seed), starts=1)
    excess_loss = _compute_excess_loss(problem, point, fit_with_scipy(problem))
    if not excess_loss < _MAX_EXCESS_LOSS:
        return SearchResult(False, seconds, bool(codes), f"worse by {excess_loss:.3g} SE² {codes}")
    # Terms may be permuted (label switching), so compare with the exact optimum nearest to the estimate.
    exact, exact_se = refine_solution(problem, point)
    error = np.max(np.abs(np.concatenate([point / exact, se / exact_se]) - 1))
    return SearchResult(error < 1e-6, seconds, bool(codes), f"relative error {error:.2g} {codes}")


def is_smooth_least_squares(name: str) -> bool:
    """Return whether the family `name` has SEs defined to six digits. With min or max, the optimum can be at a kink."""
    family = FAMILIES[name]
    return family.noise == "normal" and "max(" not in family.formula and "min(" not in family.formula


def main() -> None:
    """Fit the selected families for each seed, and print the pass counts and failures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("start", choices=["none", "far"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[1000, 1020], metavar=("FIRST", "END"))
    parser.add_argument("--families", nargs="*", default=list(FAMILIES), choices=list(FAMILIES), metavar="NAME")
    options = parser.parse_args()
    run_search = fit_without_start if options.start == "none" else fit_from_distant_start
    names = [name for name in options.families if options.start == "none" or is_smooth_least_squares(name)]
    all_results = []
    for name in names:
        results = {seed: run_search(name, seed) for seed in range(*options.seeds)}
        all_results += results.values()
        print(f"{name:24}{_format_summary(list(results.values()))}", flush=True)
        for seed, result in results.items():
            if not result.passed:
                print(f"    seed {seed}: {result.detail}")
    label = f"all {len(names)} families"
    print(f"{label:24}{_format_summary(all_results)}")


def _format_summary(results: list[SearchResult]) -> str:
    """Format the pass count, the failures without a warning, and the times."""
    pass_count = sum(result.passed for result in results)
    silent_failure_count = sum(not result.passed and not result.has_warning for result in results)
    times_ms = [1000 * result.seconds for result in results]
    return (
        f"{pass_count}/{len(results)}, {silent_failure_count} silent failures, "
        f"median {np.median(times_ms):.0f} ms, maximum {max(times_ms):.0f} ms"
    )


if __name__ == "__main__":
    main()
