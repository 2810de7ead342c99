"""The core functions behind the demonstrations, against SciPy or a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cogfit
from cogfit.diagnostics.point_evaluation import BinomialEvaluation
from cogfit.inference.likelihood_slices import (
    BetaDistribution,
    ExGaussianFamily,
    compute_binomial_pmf,
    compute_binomial_slices,
)
from cogfit.models.library.serial_position import compute_item_ages, compute_temporal_similarity
from cogfit.simulation.averaging import AllOrNoneLearners, average_curves, simulate_all_or_none
from cogfit.simulation.sampling_distribution import (
    SamplingDistribution,
    add_misspecification,
    compute_normal_approximation,
    compute_profile_deviance,
)

X, SUCCESSES, TRIALS = np.arange(5.0), np.array([45, 60, 22, 19, 6]), np.array([50, 80, 40, 50, 30])


def predict(a, b):
    return a * np.exp(-b * X)


def compute_log_likelihood(probabilities):
    return stats.binom.logpmf(SUCCESSES, TRIALS, probabilities).sum()


@pytest.fixture(scope="module")
def binomial_fit():
    frame = pd.DataFrame({"x": X, "y": SUCCESSES, "n": TRIALS})
    return cogfit.fit(frame, "a*exp(-b*x)", x="x", y="y", n="n").fit


def test_binomial_pmf_matches_scipy_including_the_boundaries():
    counts, probabilities = np.arange(8)[:, None], np.array([0, 0.2, 0.9, 1])
    assert compute_binomial_pmf(counts, 7, probabilities) == pytest.approx(stats.binom.pmf(counts, 7, probabilities))


def test_binomial_likelihood_integrates_to_reciprocal_of_trials_plus_one():
    slices = compute_binomial_slices(3, 9, 0.6, np.linspace(0, 1, 1001))
    assert (slices.pmf_sum, slices.likelihood_area, slices.ml_estimate) == pytest.approx((1, 0.1, 1 / 3))


def test_ex_gaussian_family_matches_scipy():
    family = ExGaussianFamily(0.4, 1.2)
    mode = optimize.minimize_scalar(lambda y: -stats.exponnorm.pdf(y, 3, 0, 0.4), bounds=(-1, 3))
    assert family.compute_density(X, 1.5) == pytest.approx(stats.exponnorm.pdf(X, 3, 1.5, 0.4))
    assert family.compute_max_density() == pytest.approx(-mode.fun, rel=1e-4)
    assert family.estimate_mu(4) == pytest.approx(4 - mode.x, abs=0.006)


def test_beta_posterior_is_proportional_to_prior_times_likelihood():
    grid = np.linspace(0.05, 0.95, 7)
    expected = stats.beta.pdf(grid, 3, 9) * stats.binom.pmf(16, 20, grid) / stats.betabinom.pmf(16, 20, 3, 9)
    assert BetaDistribution(3, 9).compute_posterior(16, 20).compute_density(grid) == pytest.approx(expected)


def test_evaluation_at_a_point_matches_scipy(binomial_fit):
    evaluation, predicted = BinomialEvaluation(binomial_fit.problem, np.array([0.8, 0.2])), predict(0.8, 0.2)
    observed, sds = SUCCESSES / TRIALS, stats.binom.std(TRIALS, predicted) / TRIALS
    deviances = 2 * (stats.binom.logpmf(SUCCESSES, TRIALS, observed) - stats.binom.logpmf(SUCCESSES, TRIALS, predicted))
    assert evaluation.sampling_sd == pytest.approx(sds)
    assert evaluation.null_proportion == pytest.approx(152 / 250)
    assert evaluation.compute_loss_terms("sse") == pytest.approx((observed - predicted) ** 2)
    assert evaluation.compute_loss_terms("wsse") == pytest.approx(((observed - predicted) / sds) ** 2)
    assert evaluation.compute_loss_fractions("mle") == pytest.approx(deviances / deviances.sum())
    assert evaluation.compute_log_likelihood_slice(1, np.array([0.1, 0.4])) == pytest.approx(
        [compute_log_likelihood(predict(0.8, b)) for b in (0.1, 0.4)]
    )


def test_profile_deviance_matches_scalar_minimization(binomial_fit):
    optimum = optimize.minimize_scalar(lambda a: -compute_log_likelihood(predict(a, 0.2)), bounds=(0.1, 0.999))
    expected = 2 * (optimum.fun + compute_log_likelihood(predict(*binomial_fit.point[0])))
    assert compute_profile_deviance(binomial_fit, 1, np.array([0.2])) == pytest.approx([expected], abs=1e-5)


def test_temporal_similarity_is_a_power_of_the_age_ratio():
    ages = compute_item_ages(3, 2, presentation_time=1, recall_time=0.5)
    assert ages == pytest.approx([3, 2, 1])
    assert compute_temporal_similarity(ages, 2, c=2) == pytest.approx([4 / 9, 1, 1 / 4])


def test_mean_of_squares_exceeds_square_of_mean_by_the_variance():
    assert average_curves(lambda points: points**2 * X, np.array([[1.0], [5.0]])).max_difference == 4 * X.max()


def test_all_or_none_learning_curve_matches_closed_form():
    learners = simulate_all_or_none(20_000, 10, 0.2, seed=1)
    assert learners.learning_curve == pytest.approx(1 - 0.5 * 0.8 ** np.arange(10), abs=0.012)


def test_backward_curve_aligns_learners_on_the_last_error():
    correct_mask = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [1, 1, 1, 1]], bool)
    learners = AllOrNoneLearners(np.ones((3, 4)), correct_mask)
    assert learners.compute_backward_curve(np.arange(-3, 0)) == pytest.approx([np.nan, 0, 1], nan_ok=True)
    assert learners.precriterion_accuracy == pytest.approx(2 / 3)


def test_histogram_of_normal_quantiles_matches_normal_density():
    distribution = SamplingDistribution(stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000, 2, 3)[:, None])
    centers, densities = distribution.compute_histogram(0, np.array([0.0, 3.0]))
    assert densities == pytest.approx(stats.norm.pdf(centers, 2, 3), rel=2e-3)
    assert compute_normal_approximation(centers, 2, 3) == pytest.approx(stats.norm.pdf(centers, 2, 3))
    assert (distribution.means[0], distribution.sds[0]) == pytest.approx((2, 3), rel=1e-4)


def test_misspecification_has_the_requested_amplitude_and_is_clipped():
    probabilities = add_misspecification(np.full(9, 0.95), np.arange(9.0), 0.1)
    assert probabilities[:5] == pytest.approx([0.95, 1, 0.95, 0.85, 0.95])
