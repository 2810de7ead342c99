"""The coverage of 95% confidence intervals in simulated data sets.

python -m benchmarks.coverage --kinds wald profile --sets 4000
python -m benchmarks.coverage --kinds parametric resampling --sets 2000 --resamples 400
"""

import argparse

import numpy as np

from .designs import DESIGNS, SimulationDesign

OPTIONS_BY_INTERVAL_KIND = {
    "wald": {},
    "profile": {"intervals": "profile"},
    "parametric": {"intervals": "bootstrap", "bootstrap": "parametric"},
    "resampling": {"intervals": "bootstrap", "bootstrap": "resampling"},
}
# The fits of one call share their bootstrap's random numbers, so its Monte Carlo error is averaged over many calls.
_DATASETS_PER_BOOTSTRAP_SEED = 25


def compute_coverage(
    design: SimulationDesign, kind: str, dataset_count: int, seed: int, resamples: int = 400
) -> dict[str, float]:
    """Return each quantity's coverage in percent. A missing interval counts as not covering."""
    data = design.simulate_datasets(dataset_count, seed)
    coverage_masks = []
    datasets_per_call = _DATASETS_PER_BOOTSTRAP_SEED if "bootstrap" in OPTIONS_BY_INTERVAL_KIND[kind] else dataset_count
    for call_index, subset in data.groupby(data["set"] // datasets_per_call):
        estimates = design.fit_datasets(
            subset, **OPTIONS_BY_INTERVAL_KIND[kind], resamples=resamples, seed=call_index
        ).estimates
        truth = np.array([design.truth[name] for name in estimates.names])
        coverage_masks.append((estimates.limits[..., 0] <= truth) & (truth <= estimates.limits[..., 1]))
    return dict(zip(estimates.names, 100 * np.concatenate(coverage_masks).mean(axis=0), strict=True))


def main() -> None:
    """Print the coverage for each design and kind of interval, marking values outside 93.5% to 96.5%."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--designs", nargs="*", default=list(DESIGNS), choices=list(DESIGNS), metavar="NAME")
    kinds = list(OPTIONS_BY_INTERVAL_KIND)
    parser.add_argument("--kinds", nargs="*", default=kinds, choices=kinds)
    parser.add_argument("--sets", type=int, default=4000)
    parser.add_argument("--resamples", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    print(f"{options.sets:,} data sets: each figure has an SE of {100 * np.sqrt(0.95 * 0.05 / options.sets):.2f}")
    for name in options.designs:
        for kind in options.kinds:
            percentages = compute_coverage(DESIGNS[name], kind, options.sets, options.seed, options.resamples)
            cells = []
            for quantity, percentage in percentages.items():
                marker = "" if 93.5 <= percentage <= 96.5 else " (!)"
                cells.append(f"{quantity} {percentage:.1f}{marker}")
            print(f"{name:16}{kind:12}{', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
