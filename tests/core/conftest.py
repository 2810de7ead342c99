"""Small datasets for the core tests."""

from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sample_directory() -> Path:
    """The directory of the sample datasets."""
    return Path(__file__).resolve().parents[2] / "sample_data"


@pytest.fixture
def retention_data(sample_directory: Path) -> pd.DataFrame:
    """The chapter's Table 3.1, with the default column names x, y and n."""
    return pd.read_csv(sample_directory / "retention.csv").set_axis(["x", "y", "n"], axis=1)


@pytest.fixture
def count_data() -> pd.DataFrame:
    """Binomial counts at six delays, with unequal numbers of trials."""
    return pd.DataFrame({"x": [0, 1, 2, 4, 7, 11], "y": [76, 55, 71, 96, 58, 42], "n": [80, 60, 80, 120, 80, 70]})


@pytest.fixture
def linear_data() -> pd.DataFrame:
    """Nine noisy points on a line, in groups of unequal size."""
    y = [1.3, 1.9, 3.4, 3.8, 5.5, 5.7, 7.4, 7.7, 9.6]
    return pd.DataFrame({"x": range(1, 10), "y": y, "group": ["young"] * 5 + ["old"] * 4})
