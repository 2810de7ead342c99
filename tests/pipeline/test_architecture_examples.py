"""The examples in docs/architecture.md work as written."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.models import MODELS, definition
from cogfit.observation_models.base import ObservationModel, Support
from cogfit.observation_models.registry import OBSERVATION_MODELS

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "architecture.md"


def run_example(heading):
    """Execute the first code block under `heading`, and return its namespace."""
    code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", MANUAL_PATH.read_text("utf-8"), re.DOTALL)[1]
    namespace = vars(definition) | {"ObservationModel": ObservationModel, "Support": Support, "replace": replace}
    exec(code, namespace)
    return namespace


def test_likelihood_example_gives_the_closed_form(monkeypatch):
    monkeypatch.setitem(OBSERVATION_MODELS, "exponential", run_example("A likelihood")["Exponential"]())
    times = np.random.default_rng(0).exponential(3, 200)
    (fit,) = cogfit.fit(pd.DataFrame({"y": times}), "y ~ m", noise="exponential").to_dict()["fits"]
    assert fit["parameters"]["m"]["estimate"] == pytest.approx(times.mean())
    assert fit["parameters"]["m"]["se"] == pytest.approx(times.mean() / np.sqrt(len(times)))


def test_model_example_recovers_its_parameters(monkeypatch):
    monkeypatch.setitem(MODELS, "root-decay", run_example("A model")["ROOT_DECAY"])
    delays = np.arange(10.0)
    data = pd.DataFrame({"x": delays, "y": 0.9 * np.exp(-0.4 * np.sqrt(delays))})
    (fit,) = cogfit.fit(data, "root-decay", n=100).to_dict()["fits"]
    assert [fit["parameters"][name]["estimate"] for name in "ab"] == pytest.approx([0.9, 0.4])
