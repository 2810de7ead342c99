"""Regenerate the simulated sample files: python sample_data/simulate.py"""

from pathlib import Path

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).parent


def simulate_two_groups(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the retention model for five control and five amnesic participants, with 200 trials at each delay."""
    parameters_by_group = {"control": (0.90, 3.0), "amnesic": (0.80, 3.2)}
    rows = []
    for group, (gamma, r) in parameters_by_group.items():
        for participant_number in range(1, 6):
            for delay in range(11):
                probability = 1 / (1 + np.exp(-r * gamma**delay))
                rows.append((f"{group[0]}{participant_number}", group, delay, rng.binomial(200, probability), 200))
    return pd.DataFrame(rows, columns=["participant", "group", "delay_weeks", "correct", "trials"])


def simulate_reaction_times(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate 400 ex-Gaussian reaction times, with mu = 450, sigma = 45 and tau = 130 ms."""
    times_ms = rng.normal(450, 45, 400) + rng.exponential(130, 400)
    return pd.DataFrame({"trial": np.arange(1, 401), "rt_ms": times_ms.round().astype(int)})


def simulate_serial_recall(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate SIMPLE with c = 9 for eight serial positions, with 150 trials at each."""
    positions = np.arange(1, 9)
    # The log age of each item (columns) at each output position (rows).
    log_ages = np.log((8 - positions) * 1.0 + positions[:, None] * 0.25)
    probabilities = 1 / np.exp(-9 * np.abs(log_ages - np.diag(log_ages)[:, None])).sum(axis=1)
    return pd.DataFrame({"position": positions, "correct": rng.binomial(150, probabilities), "trials": 150})


def simulate_vocabulary(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate a hyperbolic learning curve that ends far below its asymptote of 300, so the fit is ill-conditioned."""
    hours = np.arange(1, 13)
    word_counts = rng.normal(300 * hours / (30 + hours), 3)
    return pd.DataFrame({"hours": hours, "words": word_counts.round().astype(int)})


def simulate_attention_rhythm(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate accuracy that oscillates at 6 Hz, so the fit has local minima in the frequency."""
    delays = np.arange(1, 25) * 0.025
    probabilities = 0.7 + 0.12 * np.sin(2 * np.pi * 6 * delays)
    return pd.DataFrame({"delay_seconds": delays.round(3), "correct": rng.binomial(40, probabilities), "trials": 40})


def simulate_counting(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate enumeration times that rise by 280 ms for each dot beyond four, with a dip of 90 ms at four."""
    dot_counts = np.arange(1, 9)
    times_ms = rng.normal(500 + 280 * np.maximum(0, dot_counts - 4) - 90 * (dot_counts == 4), 45)
    return pd.DataFrame({"dots": dot_counts, "rt_ms": times_ms.round().astype(int)})


def simulate_capacity(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate change detection under a slot model with a capacity of 3 items, with 60 trials at each set size."""
    set_sizes = np.arange(1, 11)
    probabilities = 0.5 + 0.5 * 0.85 * np.minimum(1, 3 / set_sizes)
    return pd.DataFrame({"set_size": set_sizes, "correct": rng.binomial(60, probabilities), "trials": 60})


SIMULATORS_BY_FILE_NAME = {
    "simulated_two_groups.csv": simulate_two_groups,
    "simulated_reaction_times.csv": simulate_reaction_times,
    "simulated_serial_recall.csv": simulate_serial_recall,
    "simulated_vocabulary.csv": simulate_vocabulary,
    "simulated_attention_rhythm.csv": simulate_attention_rhythm,
    "simulated_counting.csv": simulate_counting,
    "simulated_capacity.csv": simulate_capacity,
}

if __name__ == "__main__":
    for file_name, simulate_table in SIMULATORS_BY_FILE_NAME.items():
        table = simulate_table(np.random.default_rng(1))
        table.to_csv(OUTPUT_DIRECTORY / file_name, index=False, lineterminator="\n")
