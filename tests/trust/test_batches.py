"""A batched fit with `by` equals separate fits, also when the units differ in size."""

import numpy as np
import pytest

from benchmarks.designs import DESIGNS

CASES = [(name, "wald") for name, design in DESIGNS.items() if design.covariance is None]
CASES += [(name, kind) for name in ("retention-mle", "known-sd", "student-t") for kind in ("profile", "bootstrap")]


def drop_none_values(entries):
    """Return `entries` without the keys whose value is None."""
    return {key: value for key, value in entries.items() if value is not None}


@pytest.mark.parametrize(("name", "intervals"), CASES)
def test_batched_fit_equals_separate_fits(name, intervals):
    design = DESIGNS[name].with_options(intervals=intervals, resamples=100)
    data = design.simulate_datasets(3, seed=5)
    data = data[data["x"] <= data["x"].max() * (1 - 0.15 * data["set"])]
    for unit, batched in enumerate(design.fit_datasets(data).to_dict()["fits"]):
        (separate,) = design.fit_datasets(data[data["set"] == unit]).to_dict()["fits"]
        for key in ("parameters", "derived"):
            for quantity, entry in separate[key].items():
                assert drop_none_values(batched[key][quantity]) == pytest.approx(drop_none_values(entry), rel=1e-5)
        assert drop_none_values(batched["stats"]) == pytest.approx(drop_none_values(separate["stats"]), rel=1e-6)
        assert [finding["code"] for finding in batched["findings"]] == [
            finding["code"] for finding in separate["findings"]
        ]


def test_row_order_does_not_change_estimates():
    design = DESIGNS["student-t"]
    data = design.simulate_datasets(2, seed=5)
    shuffled = design.fit_datasets(data.sample(frac=1, random_state=0)).estimates
    np.testing.assert_array_equal(shuffled.limits, design.fit_datasets(data).estimates.limits)
