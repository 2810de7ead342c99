"""The speed of the library's models: python -m benchmarks.library

Each study is compared with a loop of SciPy's L-BFGS-B over the same likelihood, written directly in NumPy. cogfit runs
with its defaults, including SEs and findings. The loop gets one good starting point, and computes only the optimum.
Times are CPU time, the minimum of a few runs.
"""

from functools import partial
from math import exp, log1p

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit, ndtr, xlogy

import cogfit
from cogfit.execution.serialization import limit_blas_threads

from .timing import measure_seconds

POSITIVE_BOUNDS = (1e-6, None)


def compare_with_scipy(title, model, columns, objectives, start, bounds):
    """Time cogfit and the SciPy loop on one study, and assert that cogfit's optima are no worse.

    The arrays in `columns` broadcast to (participants, rows). `objectives` holds each participant's negative
    log-likelihood. Returns `title`, both times in seconds, and the number of optima that SciPy missed.
    """
    shape = (len(objectives), np.shape(columns["y"])[-1])
    columns = columns | {"person": np.arange(shape[0])[:, None]}
    table = pd.DataFrame({name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()})
    cogfit_seconds, result = measure_seconds(lambda: cogfit.fit(table, model, by="person"), 5)
    scipy_seconds, scipy_fits = measure_seconds(
        lambda: [minimize(objective, start, method="L-BFGS-B", bounds=bounds) for objective in objectives], 2
    )
    cogfit_losses = np.array([-fit["stats"]["loglik_kernel"] for fit in result.to_dict()["fits"]])
    gains = np.array([fit.fun for fit in scipy_fits]) - cogfit_losses
    assert gains.min() > -1e-5, f"{title}: a worse optimum for participant {gains.argmin()}, by {-gains.min():.2g}"
    return title, cogfit_seconds, scipy_seconds, int(np.sum(gains > 1e-3))


def benchmark_recognition(model, participant_count=459):
    """Benchmark "signal-detection" or "dual-process" on ROCs with six ratings of 120 to 600 items."""

    def compute_probabilities(mu, sigma_or_recollection, criterion, *widths):
        """Return the rating probabilities of new and old items, with shape (2, 6)."""
        edges = np.concatenate([[-np.inf], criterion - widths[0] - widths[1] + np.cumsum([0, *widths]), [np.inf]])
        if model == "signal-detection":
            return np.diff(ndtr([edges, (edges - mu) / sigma_or_recollection]))
        probabilities = np.diff(ndtr([edges, edges - mu]))
        probabilities[1] *= 1 - sigma_or_recollection
        probabilities[1, -1] += sigma_or_recollection
        return probabilities

    def build_objective(counts):
        """Return the negative log-likelihood function of one participant's `counts`."""
        return lambda point: -xlogy(counts, np.maximum(compute_probabilities(*point), 1e-300)).sum()

    if model == "signal-detection":
        start, bounds = [1.2, 1.25], [(None, None), POSITIVE_BOUNDS]
    else:
        start, bounds = [0.8, 0.25], [(0, None), (0, 1)]
    start += [0.6, *[0.5] * 4]
    bounds += [(None, None), *[POSITIVE_BOUNDS] * 4]
    rng = np.random.default_rng(7)
    true_points = start * np.exp(rng.normal(0, [0.35, 0.2, 0.3, *[0.4] * 4], (participant_count, 7)))
    counts = np.array([rng.multinomial(rng.integers(60, 301), compute_probabilities(*point)) for point in true_points])
    columns = {"old": np.repeat([0, 1], 6), "rating": np.tile(np.arange(1, 7), 2), "y": counts.reshape(-1, 12)}
    objectives = list(map(build_objective, counts))
    return compare_with_scipy(f"{participant_count} ROCs, {model}", model, columns, objectives, start, bounds)


def benchmark_discounting(participant_count=421, trial_count=70):
    """Benchmark hyperbolic discounting on simulated choices between a sooner and a later reward."""
    rng = np.random.default_rng(7)
    later = rng.integers(180, 221, (participant_count, trial_count))
    sooner = np.round(later * rng.uniform(0.06, 0.94, later.shape))
    delay = rng.choice([7, 30.4, 182.5, 730.5, 3652.5], later.shape)
    k = np.exp(rng.normal(-6, 1.5, (participant_count, 1)))
    beta = np.exp(rng.normal(-3, 0.5, (participant_count, 1)))
    chose_sooner = rng.random(later.shape) < expit(beta * (sooner - later / (1 + k * delay)))

    def build_objective(sign, sooner, later, delay):
        """Return the negative log-likelihood in (log k, log beta). On the raw scale L-BFGS-B stops far too early."""
        return lambda point: -log_expit(sign * exp(point[1]) * (sooner - later / (1 + exp(point[0]) * delay))).sum()

    objectives = list(map(build_objective, 2.0 * chose_sooner - 1, sooner, later, delay))
    columns = {"y": chose_sooner, "x": delay, "sooner": sooner, "later": later}
    title = f"{participant_count} discounters"
    return compare_with_scipy(title, "hyperbolic-discounting", columns, objectives, [-6, -3], [(-30, 30)] * 2)


def benchmark_q_learning(implementation):
    """Average ten studies, since in so small a study one participant with two optima can add half to the time."""
    rows = [benchmark_q_learning_study(implementation, seed) for seed in range(100, 110)]
    titles, cogfit_seconds, scipy_seconds, miss_counts = zip(*rows, strict=True)
    return titles[0], np.mean(cogfit_seconds), np.mean(scipy_seconds), f"{np.mean(miss_counts):.1f}"


def benchmark_q_learning_study(implementation, seed, participant_count=20, trial_count=100):
    """Benchmark one study. SciPy's trial loop has the `implementation` "NumPy" or, much faster, "plain floats"."""
    rng = np.random.default_rng(seed)
    alpha = rng.uniform(0.15, 0.6, participant_count)
    beta = rng.uniform(0.6, 2, participant_count)
    values = np.zeros((participant_count, 2))
    choices = np.empty((participant_count, trial_count), int)
    rewards = np.empty((participant_count, trial_count))
    participant_indices = np.arange(participant_count)
    for trial in range(trial_count):
        choice = (rng.random(participant_count) < expit(beta * (values[:, 1] - values[:, 0]))).astype(int)
        reward = np.where(rng.random(participant_count) < 0.4 + 0.2 * choice, 1, -1)
        values[participant_indices, choice] += alpha * (reward - values[participant_indices, choice])
        choices[:, trial], rewards[:, trial] = choice, reward

    def build_objective(choices, rewards):
        """Return one participant's negative log-likelihood function of (alpha, beta)."""

        def compute_loss_with_numpy(point):
            """Compute each trial's softmax with NumPy."""
            values, loss = np.zeros(2), 0.0
            for choice, reward in zip(choices, rewards, strict=True):
                odds = np.exp(point[1] * values)
                loss -= np.log(odds[choice] / odds.sum())
                values[choice] += point[0] * (reward - values[choice])
            return loss

        def compute_loss_with_floats(point):
            """Compute each trial's softmax with Python floats."""
            (alpha, beta), values, loss = point.tolist(), [0.0, 0.0], 0.0
            for choice, reward in zip(choices, rewards, strict=True):
                loss += log1p(exp(beta * (values[1 - choice] - values[choice])))
                values[choice] += alpha * (reward - values[choice])
            return loss

        return compute_loss_with_numpy if implementation == "NumPy" else compute_loss_with_floats

    objectives = list(map(build_objective, choices.tolist(), rewards.tolist()))
    columns = {"y": choices, "reward": rewards}
    title = f"{participant_count} learners, loop in {implementation}"
    return compare_with_scipy(title, "q-learning", columns, objectives, [0.3, 1], [(0, 1), (0, 300)])


@np.errstate(all="ignore")
@limit_blas_threads()  # idle BLAS threads spin, which would double the loop's CPU time
def main():
    """Run every benchmark, and print a Markdown table."""
    print("| Study | cogfit | L-BFGS-B loop | Ratio | People for whom the loop fell short |\n" + "| --- " * 5 + "|")
    benchmarks = [
        partial(benchmark_recognition, "signal-detection"),
        partial(benchmark_recognition, "dual-process"),
        benchmark_discounting,
        partial(benchmark_q_learning, "NumPy"),
        partial(benchmark_q_learning, "plain floats"),
    ]
    for run_benchmark in benchmarks:
        title, cogfit_seconds, scipy_seconds, miss_count = run_benchmark()
        print(
            f"| {title} | {cogfit_seconds * 1e3:,.1f} ms | {scipy_seconds * 1e3:,.0f} ms "
            f"| {scipy_seconds / cogfit_seconds:.3g}× | {miss_count} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
