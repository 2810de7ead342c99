"""The finding for rows that are pooled over participants."""

import numpy as np
import pandas as pd
import pytest

import cogfit


@pytest.mark.parametrize(
    ("between_sd", "by", "is_flagged"), [(60, None, True), (0, None, False), (60, "Subject", False)]
)
def test_pooling_is_flagged_only_when_participants_differ(between_sd, by, is_flagged):
    rng = np.random.default_rng(5)
    participant, block = rng.integers(8, size=400), rng.integers(1, 11, 400)
    rt = 400 + rng.normal(0, between_sd, 8)[participant] + 300 * np.exp(-0.3 * block) + rng.normal(0, 50, 400)
    table = pd.DataFrame({"Subject": [f"s{number}" for number in participant], "block": block, "rt": rt})
    fits = cogfit.fit(table, "rt ~ c + a*exp(-b*block)", by=by).to_dict()["fits"]
    assert any(finding["code"] == "people-pooled" for fit in fits for finding in fit["findings"]) == is_flagged
