"""The automatic search on ex-Gaussian samples whose likelihood has several maxima."""

import numpy as np
import pytest

from benchmarks.ex_gaussian_search import LOG_LIKELIHOOD_TOLERANCE, compute_shortfalls, simulate_times


# Random starts alone miss the maximum of these samples, by 0.2 to 3.5 in ln L.
@pytest.mark.parametrize(("size", "seeds"), [(40, [146]), (75, [22, 75, 162]), (150, [33, 75, 136, 237])])
def test_search_reaches_the_brute_force_maximum(size, seeds):
    samples = [simulate_times(np.random.default_rng(seed), size) for seed in seeds]
    assert np.abs(compute_shortfalls(samples)).max() < LOG_LIKELIHOOD_TOLERANCE
    assert abs(compute_shortfalls(samples[:1])[0]) < LOG_LIKELIHOOD_TOLERANCE
