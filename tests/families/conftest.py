"""Fixtures for the model family tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cogfit.numerics.derivatives import compute_jet_with_duals


@pytest.fixture(autouse=True)
def ignore_numpy_warnings():
    """Ignore floating-point errors, as a fit does: a branch that np.where discards may be undefined."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def check_derivatives():
    """Return a function that compares the gradient and Hessian at a point with central differences."""

    def assert_derivatives_match(function, point: dict[str, float], tolerance: float = 1e-5) -> None:
        def compute_jet(order, values):
            arguments = (np.full((1, 1, 1), value) for value in values)
            return compute_jet_with_duals(
                lambda *duals: function(**dict(zip(point, duals, strict=True))), order, *arguments
            )

        def assert_matches_difference(actual, forward, backward, step):
            actual, expected = np.broadcast_arrays(actual, (forward - backward) / (2 * step))
            assert np.isfinite(actual).all()
            assert_allclose(actual, expected, rtol=tolerance, atol=1e-8 * np.max(np.abs(forward)) / step * 1e-3)

        center = np.array(list(point.values()), float)
        _, gradient, hessian = compute_jet(2, center)
        for index, shift in enumerate(np.diag(1e-6 * np.abs(center))):
            forward, backward = compute_jet(1, center + shift), compute_jet(1, center - shift)
            assert_matches_difference(gradient[index], forward[0], backward[0], shift[index])
            for actual, *perturbed in zip(hessian[index], forward[1], backward[1], strict=True):
                assert_matches_difference(actual, *perturbed, shift[index])

    return assert_derivatives_match
