"""A comparison in which a search from one start ends at a local optimum."""

import numpy as np
import pandas as pd
import pytest

import cogfit

PEAK = "a*exp(-(x - m)^2)"


@pytest.mark.parametrize(("start_count", "expected_count"), [(1, 1), (None, 0)])
def test_suboptimal_fit_is_a_warning(start_count, expected_count):
    x = np.linspace(-5, 5, 41)
    table = pd.DataFrame({"x": x, "y": 0.8 * np.exp(-((x + 1.5) ** 2)) + np.exp(-((x - 1.5) ** 2))})
    result = cogfit.compare(table, [PEAK, "a + m*x"], y="y", start={"a": 0.8, "m": -1.4}, starts=start_count)
    findings = [finding for finding in result.findings if finding.code == "local-optima"]
    assert len(findings) == expected_count
    assert all(finding.serious and PEAK in finding.message for finding in findings)
