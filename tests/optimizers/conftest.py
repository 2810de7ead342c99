"""Fixtures shared by the optimizer tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy

RETENTION_TABLE = pd.read_csv(Path(__file__).parents[2] / "sample_data" / "retention.csv")


@pytest.fixture(scope="session")
def retention_options():
    """The `cogfit.fit` arguments for the retention data of the chapter's Table 3.1."""
    return {"data": RETENTION_TABLE, "model": "retention", "x": "delay_weeks", "y": "proportion_correct", "n": "trials"}


@pytest.fixture(scope="session")
def compute_g_squared():
    """An independent implementation of G² for those data, as a function of (gamma, r)."""

    def compute_objective(point):
        observed, predicted = RETENTION_TABLE.proportion_correct.to_numpy(), expit(point[1] * point[0] ** np.arange(11))
        return 400 * np.sum(
            xlogy(observed, observed / predicted) + xlogy(1 - observed, (1 - observed) / (1 - predicted))
        )

    return compute_objective
