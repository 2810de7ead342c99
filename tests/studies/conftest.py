"""Fixtures for the tests of multi-participant studies."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def simulate_retention_study():
    """A function that simulates retention counts for two groups of participants."""

    def simulate_study(participant_count=20, trial_count=60, seed=0, population_sds=(0.35, 0.2), group_effect=0.0):
        """`population_sds` are those of logit γ and log r; `group_effect` is added to logit γ in group b."""
        rng = np.random.default_rng(seed)
        delay = np.arange(11)
        group = np.arange(participant_count) % 2
        gamma = expit(rng.normal(2.0 + group_effect * group, population_sds[0]))[:, None]
        r = np.exp(rng.normal(1.1, population_sds[1], (participant_count, 1)))
        participant_columns = {
            "id": np.arange(participant_count),
            "group": np.array(["a", "b"])[group],
            "age": rng.integers(18, 80, participant_count),
        }
        table = pd.DataFrame({name: np.repeat(values, 11) for name, values in participant_columns.items()})
        correct = rng.binomial(trial_count, expit(r * gamma**delay)).ravel()
        return table.assign(x=np.tile(delay, participant_count), y=correct, n=trial_count)

    return simulate_study
