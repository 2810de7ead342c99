"""Speed against iminuit, lmfit and SciPy: python -m benchmarks.speed

cogfit runs with its defaults, including findings. The peers get good starting values, and both must reach the same
optimum. Each time is the minimum wall-clock time of a few runs.
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
from iminuit import Minuit
from scipy.special import expit, xlogy
from scipy.stats import exponnorm

import cogfit
from cogfit.inference.landscape import compute_grid_loss

from . import timing

measure_wall_seconds = partial(timing.measure_seconds, clock=time.perf_counter)
RETENTION_PATH = Path(__file__).parents[1] / "sample_data" / "retention.csv"
COLUMNS = {"x": "delay_weeks", "y": "proportion_correct", "n": "trials"}
DELAYS, TRIAL_COUNT = np.arange(11.0), 200


def build_g_squared(proportions):
    """Return the retention model's G² for the observed `proportions`, as a function of gamma and r."""
    correct, incorrect = TRIAL_COUNT * proportions, TRIAL_COUNT * (1 - proportions)
    saturated = np.sum(xlogy(correct, proportions) + xlogy(incorrect, 1 - proportions))

    def compute_g_squared(gamma, r):
        """Return G² at `gamma` and `r`."""
        probability = expit(r * gamma**DELAYS)
        return 2 * (saturated - correct @ np.log(probability) - incorrect @ np.log1p(-probability))

    return compute_g_squared


def fit_with_iminuit(proportions, computes_errors=True):
    """Fit `proportions` with MIGRAD, and with HESSE if `computes_errors`. Return the Minuit object."""
    minuit = Minuit(build_g_squared(proportions), gamma=0.9, r=3)
    minuit.limits = [(0, 1), (0, 30)]
    minuit.strategy = 0
    minuit.migrad()
    return minuit.hesse() if computes_errors else minuit


def compute_lmfit_loss(proportions):
    """Fit `proportions` with lmfit, and return the minimum G²."""

    def compute_deviance_residuals(values):
        """Return the binomial deviance residuals at lmfit's parameter `values`."""
        probability = expit(values["r"].value * values["gamma"].value ** DELAYS)
        terms = xlogy(proportions, proportions / probability)
        terms += xlogy(1 - proportions, (1 - proportions) / (1 - probability))
        return np.sign(proportions - probability) * np.sqrt(np.maximum(2 * TRIAL_COUNT * terms, 0))

    start = lmfit.create_params(gamma={"value": 0.9, "min": 0, "max": 1}, r={"value": 3, "min": 0})
    return lmfit.minimize(compute_deviance_residuals, start, scale_covar=False).chisqr


def measure_fastest_peer(datasets, cogfit_losses, computes_errors=True):
    """Return the name and seconds of the faster peer, and assert that both reach `cogfit_losses`, if given."""
    loops = {
        "iminuit loop": lambda proportions: fit_with_iminuit(proportions, computes_errors).fval,
        "lmfit loop": compute_lmfit_loss,
    }
    times = {}
    for name, fit_dataset in loops.items():
        times[name], losses = measure_wall_seconds(
            lambda fit_dataset=fit_dataset: [fit_dataset(proportions) for proportions in datasets], 2
        )
        if cogfit_losses is not None:
            np.testing.assert_allclose(cogfit_losses, losses, atol=0.01)
    return min(times.items(), key=lambda item: item[1])


def benchmark_surface():
    """Time the loss on a 151 × 201 grid, against iminuit's contour."""
    fit = cogfit.fit(RETENTION_PATH, "retention", **COLUMNS).fit
    ticks = np.linspace(0.8, 0.95, 151), np.linspace(2, 4, 201)
    cogfit_seconds, loss = measure_wall_seconds(lambda: compute_grid_loss(fit.problem, fit.point[0], (0, 1), ticks), 10)
    peer = fit_with_iminuit(fit.problem.observations.response.ravel())
    peer_seconds, (_, _, peer_loss) = measure_wall_seconds(lambda: peer.contour("gamma", "r", grid=ticks), 3)
    np.testing.assert_allclose(loss.T, peer_loss, rtol=1e-9)
    return "The chapter's 151 × 201 surface", cogfit_seconds, "iminuit's contour", peer_seconds


def benchmark_single_fit():
    """Time one fit of the retention sample."""
    table = pd.read_csv(RETENTION_PATH)
    cogfit_seconds, result = measure_wall_seconds(lambda: cogfit.fit(table, "retention", **COLUMNS), 10)
    return (
        "One retention fit",
        cogfit_seconds,
        *measure_fastest_peer([table.proportion_correct.to_numpy()], result.fit.loss),
    )


def simulate_participants(participant_count):
    """Simulate retention data. Return proportions of shape (participants, delays), and the same as a table."""
    rng = np.random.default_rng(7)
    gamma = expit(rng.normal(2.1, 0.35, (participant_count, 1)))
    r = np.exp(rng.normal(1.1, 0.2, (participant_count, 1)))
    proportions = rng.binomial(TRIAL_COUNT, expit(r * gamma**DELAYS)) / TRIAL_COUNT
    table = pd.DataFrame(
        {
            "person": np.repeat(np.arange(participant_count), 11),
            "x": np.tile(DELAYS, participant_count),
            "y": proportions.ravel(),
        }
    )
    return proportions, table


def benchmark_hierarchical():
    """Time a hierarchical fit of 100 participants, against the peers' individual fits of 1,000."""
    table = simulate_participants(100)[1]
    cogfit_seconds, _ = measure_wall_seconds(
        lambda: cogfit.fit(table, "retention", n=TRIAL_COUNT, by="person", hierarchical=True).to_dict(), 3
    )
    peer, peer_seconds = measure_fastest_peer(simulate_participants(1000)[0], None)
    return "A hierarchical fit of 100", cogfit_seconds, f"{peer} over 1,000", peer_seconds


def benchmark_participants(uses_formula=False, participant_count=1000):
    """Time individual fits of many participants, with the built-in model or the same model as a formula."""
    proportions, table = simulate_participants(participant_count)
    title, model, options = f"{participant_count:,} participants", "retention", {}
    if uses_formula:
        title += ", typed formula"
        model, options = "y ~ logistic(r*gamma^x)", {"start": {"gamma": 0.9, "r": 3}}
    cogfit_seconds, result = measure_wall_seconds(
        lambda: cogfit.fit(table, model, n=TRIAL_COUNT, by="person", **options), 10
    )
    return title, cogfit_seconds, *measure_fastest_peer(proportions, result.fit.loss)


def benchmark_bootstrap():
    """Time a parametric bootstrap with 2,000 resamples."""
    table = pd.read_csv(RETENTION_PATH)
    cogfit_seconds, result = measure_wall_seconds(
        lambda: cogfit.fit(table, "retention", **COLUMNS, intervals="bootstrap"), 10
    )
    rng = np.random.default_rng(0)
    proportions = rng.binomial(TRIAL_COUNT, result.fit.fitted_values.ravel(), (2000, 11)) / TRIAL_COUNT
    return (
        "2,000 bootstrap refits",
        cogfit_seconds,
        *measure_fastest_peer(proportions, result.estimates.bootstraps[0].losses, computes_errors=False),
    )


def benchmark_reaction_times(participant_count, trial_count):
    """Time ex-Gaussian fits, against `scipy.stats.exponnorm.fit`."""
    rng = np.random.default_rng(7)
    shape = (participant_count, trial_count)
    times = rng.normal(0.45, 0.05, shape) + rng.exponential(0.15, shape)
    table = pd.DataFrame({"person": np.repeat(np.arange(participant_count), trial_count), "y": times.ravel()})
    cogfit_seconds, result = measure_wall_seconds(lambda: cogfit.fit(table, "ex-gaussian", by="person"), 3)
    peer_seconds, fits = measure_wall_seconds(
        lambda: [exponnorm.fit(sample, 3, loc=0.45, scale=0.05) for sample in times], 3
    )
    losses = [2 * exponnorm.nnlf(fit, sample) for fit, sample in zip(fits, times, strict=True)]
    assert np.all(result.fit.loss <= np.array(losses) + 1e-6)
    return f"Ex-Gaussian, {participant_count:,} × {trial_count:,} times", cogfit_seconds, "exponnorm.fit", peer_seconds


def benchmark_command_line():
    """Time a whole `cogfit fit` command, against only importing the peer and reading the file."""
    flags = [argument for name, column in COLUMNS.items() for argument in (f"--{name}", column)]
    cogfit_command = [Path(sys.executable).with_name("cogfit"), "fit", RETENTION_PATH, "--model", "retention", *flags]
    peer_command = [
        sys.executable,
        "-c",
        f"import iminuit, pandas, scipy.special; pandas.read_csv({str(RETENTION_PATH)!r})",
    ]
    bytecode_environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as in an installed copy
    times = [
        measure_wall_seconds(
            lambda command=command: subprocess.run(command, check=True, capture_output=True, env=bytecode_environment),
            5,
        )[0]
        for command in (cogfit_command, peer_command)
    ]
    return "Command line, start to finish", times[0], "importing iminuit and reading the file", times[1]


def main():
    """Print a Markdown table. Each benchmark returns a title, cogfit's seconds, the peer's name and its seconds."""
    benchmarks = [
        benchmark_surface,
        benchmark_single_fit,
        benchmark_participants,
        lambda: benchmark_participants(uses_formula=True),
        benchmark_hierarchical,
        benchmark_bootstrap,
    ]
    benchmarks += [
        lambda: benchmark_reaction_times(200, 300),
        lambda: benchmark_reaction_times(1, 200_000),
        benchmark_command_line,
    ]
    print("| Job | cogfit | Peer | Its time | Ratio |\n| --- | --- | --- | --- | --- |")
    for run_benchmark in benchmarks:
        with np.errstate(all="ignore"):
            title, cogfit_seconds, peer, peer_seconds = run_benchmark()
        print(
            f"| {title} | {cogfit_seconds * 1e3:,.1f} ms | {peer} | {peer_seconds * 1e3:,.1f} ms "
            f"| {peer_seconds / cogfit_seconds:.3g}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
