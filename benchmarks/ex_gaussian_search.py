"""The automatic search's ex-Gaussian maximum, against a brute-force search with SciPy.

python -m benchmarks.ex_gaussian_search --sets 200
"""

import argparse

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_ndtr

import cogfit

SAMPLE_SIZES = (20, 40, 75, 150, 300)
LOG_LIKELIHOOD_TOLERANCE = 1e-3


def _compute_negative_log_likelihood(y: np.ndarray, mu: np.ndarray, sigma: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """Return −ln L of the sample `y`, summed over the last axis."""
    log_density = -np.log(tau) + (mu - y) / tau + (sigma / tau) ** 2 / 2 + log_ndtr((y - mu) / sigma - sigma / tau)
    return -log_density.sum(axis=-1)


def search_by_brute_force(times: np.ndarray) -> float:
    """Return the maximum ln L of `times`: over both limits, and L-BFGS-B from each minimum of a dense (σ, τ) grid."""
    z = (times - times.mean()) / times.std()
    losses = [len(z) * (np.log(-z.min()) + 1), len(z) * (np.log(2 * np.pi) + 1) / 2]
    sigma = np.concatenate([np.geomspace(0.003, 0.5, 24), np.linspace(0.55, 1.0, 12)])[:, None]
    edge_taus = np.maximum(-z.min() - sigma * np.linspace(-0.5, 3.5, 15), 0.03)
    tau = np.hstack([edge_taus, np.tile(np.linspace(0.05, 1.4, 28), (len(sigma), 1))])
    grid = _compute_negative_log_likelihood(z, -tau[..., None], sigma[..., None], tau[..., None])
    profile = np.pad(grid.min(axis=1), 1, constant_values=np.inf)
    for index in np.flatnonzero((profile[1:-1] <= profile[:-2]) & (profile[1:-1] <= profile[2:])):
        start_tau = tau[index, grid[index].argmin()]
        result = minimize(
            lambda point: _compute_negative_log_likelihood(z, point[0], *np.exp(point[1:])),
            [-start_tau, np.log(sigma[index, 0]), np.log(start_tau)],
            method="L-BFGS-B",
            jac="3-point",
            bounds=[(-9, 9), (-8, 1), (-4, 2)],
            options={"ftol": 1e-12},
        )
        losses.append(result.fun)
    return float(-min(losses) - len(z) * np.log(times.std()))


def simulate_times(rng: np.random.Generator, size: int) -> np.ndarray:
    """Sample times from an ex-Gaussian, the same cut off by a deadline, or a mixture of two, with equal probability."""
    kind = rng.integers(3)
    times = rng.normal(0.45, rng.uniform(0.01, 0.08), 3 * size) + rng.exponential(rng.uniform(0.03, 0.25), 3 * size)
    if kind == 1:
        times = times[times < np.quantile(times, rng.uniform(0.7, 0.98))]
    elif kind == 2:
        times += (rng.random(len(times)) < rng.uniform(0.4, 0.9)) * rng.uniform(0.1, 0.3)
    return times[:size].round(4)


def compute_shortfalls(samples: list[np.ndarray]) -> np.ndarray:
    """Return how far cogfit's ln L is below the brute-force maximum for each of `samples`."""
    sample_indices = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    table = pd.DataFrame({"sample": sample_indices, "rt": np.concatenate(samples)})
    loss = cogfit.fit(table, "ex-gaussian", y="rt", by="sample").fit.loss
    return np.array([search_by_brute_force(sample) for sample in samples]) + loss / 2


def main() -> None:
    """Print the number of samples of each size on which either search falls short of the other."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", type=int, default=200, help="samples of each size")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    for size in SAMPLE_SIZES:
        shortfalls = compute_shortfalls([simulate_times(rng, size) for _ in range(options.sets)])
        print(
            f"{size:4} times: cogfit is lower on {np.sum(shortfalls > LOG_LIKELIHOOD_TOLERANCE)} of {options.sets} "
            f"(by at most {shortfalls.max():.3f}), and SciPy on {np.sum(shortfalls < -LOG_LIKELIHOOD_TOLERANCE)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
