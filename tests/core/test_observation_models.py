"""The contract of observation models, against scipy.stats, and the extension of the registry."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import cogfit
from cogfit.data.io.reading import read_table
from cogfit.data.observations import ObservationBatch
from cogfit.diagnostics.residuals import compute_cell_residuals
from cogfit.errors import InputError
from cogfit.models import MODELS
from cogfit.models.definition import Categories
from cogfit.observation_models.base import ObservationModel, Support
from cogfit.observation_models.explicit_scale import NOISE_SCALE
from cogfit.observation_models.known_normal import KnownNormal
from cogfit.observation_models.multinomial import Multinomial
from cogfit.observation_models.prediction import Prediction
from cogfit.observation_models.registry import OBSERVATION_MODELS
from cogfit.observation_models.unknown_scale import UnknownScaleModel
from cogfit.observation_models.wrapper import ObservationModelWrapper
from cogfit.problem.builder import prepare_problem
from cogfit.simulation.examples import simulate_example
from cogfit.spec import Spec

MEANS = np.array([0.2, 0.5, 0.9])
TRIALS = np.array([5.0, 12.0, 30.0])
SCALE = 0.3
SAMPLE_COUNT = 20_000


class Logistic(UnknownScaleModel):
    name = "logistic"
    title = "Logistic"

    def compute_log_likelihood(self, prediction, observations):
        standardized = (observations.response - prediction.output) / prediction.scale
        return special.log_expit(standardized) + special.log_expit(-standardized) - np.log(prediction.scale)

    def compute_cdf(self, prediction, observations):
        return special.expit((observations.response - prediction.output) / prediction.scale)

    def sample_responses(self, prediction, observations, rng):
        return replace(observations, response=rng.logistic(prediction.output, prediction.scale, prediction.shape))

    def compute_expected_information(self, prediction, observations):
        return observations.valid_mask / (3 * prediction.scale**2)


class Exponential(ObservationModel):
    name = "exponential"
    title = "Exponential"
    support = Support(0.0, np.inf)

    def compute_log_likelihood(self, prediction, observations):
        return -np.log(prediction.output) - observations.response / prediction.output

    def compute_cdf(self, prediction, observations):
        return -np.expm1(-observations.response / prediction.output)

    def sample_responses(self, prediction, observations, rng):
        return replace(observations, response=rng.exponential(prediction.output, prediction.shape))

    def compute_expected_information(self, prediction, observations):
        return observations.valid_mask / prediction.output**2


# By name: the SciPy distribution, given the mean, of the count or the measurement; and the cells' weights.
REFERENCES = {
    "binomial": (lambda mean: stats.binom(TRIALS.astype(int), mean), TRIALS),
    "poisson": (lambda mean: stats.poisson(TRIALS * mean), TRIALS),
    "normal": (lambda mean: stats.norm(mean, SCALE), np.ones(3)),
    "student-t": (lambda mean: stats.t(4, mean, SCALE), np.ones(3)),
    "known-normal": (lambda mean: stats.norm(mean, TRIALS**-0.5), TRIALS),
    "logistic": (lambda mean: stats.logistic(mean, SCALE), np.ones(3)),
    "exponential": (lambda mean: stats.expon(0, mean), np.ones(3)),
}
CONTRACT_MODELS = OBSERVATION_MODELS | {
    "known-normal": KnownNormal(),
    "logistic": Logistic(),
    "exponential": Exponential(),
}


def build_observations(response, weight, **fields):
    return ObservationBatch({}, np.reshape(response, (1, 1, -1)), np.reshape(weight, (1, 1, -1)), **fields)


def build_prediction(means, batch_size=1):
    return Prediction.from_output(np.tile(means, (batch_size, 1, 1)), SCALE)


def compute_reference_log_likelihood(distribution, values):
    return distribution.logpmf(values) if hasattr(distribution.dist, "pmf") else distribution.logpdf(values)


def prepare_example(name):
    model = MODELS[name]
    prepared = prepare_problem(
        read_table(simulate_example(model)), Spec.from_options(name, model.documentation.example.options)
    )
    return prepared, cogfit.fit(simulate_example(model), name, **model.documentation.example.options).fit.point[:, None]


@pytest.mark.parametrize("name", CONTRACT_MODELS)
class TestContract:
    @pytest.fixture(autouse=True)
    def configure(self, name):
        self.observation_model = CONTRACT_MODELS[name]
        self.build_reference, self.weight = REFERENCES[name]
        self.reference = self.build_reference(MEANS)
        self.divisor = self.weight if self.observation_model.is_count_data else 1.0

    @pytest.mark.parametrize("probability", [0.001, 0.3, 0.999])
    def test_log_likelihood_and_cdf_match_scipy(self, probability):
        values = self.reference.ppf(probability)
        arguments = build_prediction(MEANS), build_observations(values / self.divisor, self.weight)
        expected = compute_reference_log_likelihood(self.reference, values)
        assert_allclose(self.observation_model.compute_log_likelihood(*arguments).ravel(), expected, rtol=1e-10)
        assert_allclose(self.observation_model.compute_cdf(*arguments).ravel(), self.reference.cdf(values), rtol=1e-10)

    def test_samples_follow_the_scipy_distribution_within_the_support(self):
        prediction, observations = build_prediction(MEANS, SAMPLE_COUNT), build_observations(MEANS, self.weight)
        sample = self.observation_model.sample_responses(prediction, observations, np.random.default_rng(1)).response
        support = self.observation_model.support
        assert sample.shape == (SAMPLE_COUNT, 1, 3)
        assert support.lower <= sample.min() and sample.max() <= support.upper
        assert support.is_discrete == hasattr(self.reference.dist, "pmf")
        for quantiles in self.reference.ppf([[0.02], [0.3], [0.7], [0.98]]):
            frequency = np.mean(sample[:, 0] * self.divisor <= quantiles + 1e-9, axis=0)
            assert_allclose(frequency, self.reference.cdf(quantiles), atol=0.013)

    def test_expected_information_is_the_variance_of_the_scipy_score(self):
        values = self.reference.ppf((np.arange(SAMPLE_COUNT)[:, None] + 0.5) / SAMPLE_COUNT)
        below, above = (
            compute_reference_log_likelihood(self.build_reference(MEANS + step), values) for step in (-1e-6, 1e-6)
        )
        observations = build_observations(MEANS, self.weight)
        information = self.observation_model.compute_expected_information(build_prediction(MEANS), observations)
        assert_allclose(information.ravel(), np.mean(np.square((above - below) / 2e-6), axis=0), rtol=2e-3)

    def test_likelihood_objective_is_minus_twice_the_pointwise_sum_up_to_a_constant(self):
        observations = build_observations(self.reference.ppf([0.2, 0.6, 0.9]) / self.divisor, self.weight)
        constants = []
        for fitted in (MEANS[None, None], 0.8 * MEANS[None, None]):
            scale = np.sqrt(self.observation_model.estimate_squared_scale(fitted, observations))
            terms = self.observation_model.compute_log_likelihood(Prediction.from_output(fitted, scale), observations)
            constants.append(
                self.observation_model.likelihood_objective.compute_loss(fitted, observations) + 2 * terms.sum()
            )
        assert_allclose(*constants, atol=1e-9)


def test_multinomial_matches_scipy():
    multinomial, probabilities, counts = Multinomial(Categories("", None)), np.array([0.2, 0.3, 0.5]), [0, 4, 6]
    observations = build_observations(
        np.divide(counts, 10), [10.0] * 3, set_start_mask=np.array([[[True, False, False]]])
    )
    prediction, reference = build_prediction(probabilities), stats.multinomial(10, probabilities)
    assert multinomial.compute_log_likelihood(prediction, observations).sum() == pytest.approx(reference.logpmf(counts))
    assert_allclose(multinomial.compute_cdf(prediction, observations)[0, 0], stats.binom.cdf(counts, 10, probabilities))
    rng = np.random.default_rng(2)
    sample = multinomial.sample_responses(build_prediction(probabilities, SAMPLE_COUNT), observations, rng).response
    assert_allclose(np.cov(10 * sample[:, 0].T), reference.cov(), atol=0.08)
    jacobian = np.array([[1.0, 0, -1], [0, 1, -1]])  # the first two probabilities are free
    information = jacobian * multinomial.compute_expected_information(prediction, observations)[0] @ jacobian.T
    assert_allclose(np.linalg.inv(information), reference.cov()[:2, :2] / 10**2)


def test_correlated_normal_log_likelihood_sums_to_the_multivariate_density():
    covariance, response = np.array([[1.0, 0.5, 0.2], [0.5, 2.0, 0.3], [0.2, 0.3, 0.5]]), np.array([1.0, -1.0, 0.4])
    observations = build_observations(response, np.ones(3), cholesky=np.linalg.cholesky(covariance))
    terms = KnownNormal().compute_log_likelihood(build_prediction(MEANS), observations)
    assert terms.sum() == pytest.approx(stats.multivariate_normal(MEANS, covariance).logpdf(response))


def test_declared_density_matches_scipy():
    prepared, points = prepare_example("ex-gaussian")
    mu, sigma, tau = points[0, 0]
    reference, observations = stats.exponnorm(tau / sigma, mu, sigma), prepared.problem.observations
    observation_model, prediction = prepared.observation_model, prepared.problem.build_prediction(points)
    log_likelihood = observation_model.compute_log_likelihood(prediction, observations)
    assert_allclose(log_likelihood, reference.logpdf(observations.response), rtol=1e-9)
    assert_allclose(observation_model.compute_cdf(prediction, observations), reference.cdf(observations.response))
    sample = observation_model.sample_responses(prediction, observations, np.random.default_rng(3))
    assert stats.kstest(sample.response.ravel(), reference.cdf).pvalue > 0.001


def test_choice_cdf_and_log_likelihood_match_the_bernoulli_distribution():
    prepared, points = prepare_example("q-learning")
    observation_model, observations = prepared.observation_model, prepared.problem.observations
    prediction = prepared.problem.build_prediction(points)
    reference = stats.bernoulli(observation_model.compute_choice_probabilities(prediction)[1])
    log_likelihood = observation_model.compute_log_likelihood(prediction, observations)
    assert_allclose(log_likelihood, reference.logpmf(observations.response), rtol=1e-9)
    assert_allclose(observation_model.compute_cdf(prediction, observations), reference.cdf(observations.response))


def test_explicit_scale_reads_the_scale_from_its_coefficient():
    observation_model, observations = OBSERVATION_MODELS["normal"].with_explicit_scale(), build_observations(1, 1)
    prediction = replace(build_prediction([0.5]), coefficients={NOISE_SCALE: np.log(2)})
    assert_allclose(observation_model.compute_fitted_values(prediction, observations), stats.norm.logpdf(1, 0.5, 2))
    assert_allclose(observation_model.compute_cdf(prediction, observations), stats.norm.cdf(1, 0.5, 2))


class FlooredLikelihood(ObservationModelWrapper):
    """A wrapper of the form of a contaminant mixture, whose rate is its own coefficient."""

    def compute_log_likelihood(self, prediction, observations):
        rate = prediction.coefficients["rate"]
        return np.log((1 - rate) * np.exp(self.base.compute_log_likelihood(prediction, observations)) + rate * 0.01)


@pytest.mark.parametrize("name", ["retention", "ex-gaussian", "q-learning", "signal-detection"])
def test_wrapper_of_any_observation_model_sums_cells_once_and_has_exact_gradients(name):
    prepared, points = prepare_example(name)
    problem, wrapper = prepared.problem, FlooredLikelihood(prepared.observation_model)
    bounds = {"lower": np.append(problem.lower, [[0]], axis=1), "upper": np.append(problem.upper, [[1]], axis=1)}
    objective, names = wrapper.likelihood_objective, (*problem.names, "rate")
    problem = replace(problem, observation_model=wrapper, objective=objective, names=names, **bounds)
    unwrapped_log_likelihood = prepared.observation_model.compute_log_likelihood(
        prepared.problem.build_prediction(points), problem.observations
    )
    assert problem.compute_point_loss(np.append(points, 0)[None])[0] == pytest.approx(
        -2 * unwrapped_log_likelihood.sum()
    )
    point = np.append(points, 0.1)
    expected = optimize.approx_fprime(point, lambda values: problem.compute_point_loss(values[None])[0], 1e-8)
    assert_allclose(problem.compute_loss_and_gradient(point[None, None])[1].ravel(), expected, rtol=1e-3, atol=1e-3)


class TestNewObservationModel:
    FORMULA = "y ~ a*exp(-b*x)"

    @pytest.fixture(autouse=True)
    def register(self, monkeypatch):
        monkeypatch.setitem(OBSERVATION_MODELS, "logistic", Logistic())
        monkeypatch.setitem(OBSERVATION_MODELS, "exponential", Exponential())

    @pytest.fixture(params=["logistic", "exponential"])
    def case(self, request):
        self.noise, self.x = request.param, np.repeat(np.linspace(0, 4, 20), 6)
        true_values = [5.0, 0.6, 0.2] if self.noise == "logistic" else [5.0, 0.6]
        self.y = self.build_reference(true_values).rvs(random_state=4)
        self.frame = pd.DataFrame({"x": self.x, "y": self.y})
        options = {"xatol": 1e-9, "fatol": 1e-12}
        self.optimum = optimize.minimize(self.compute_loss, true_values, method="Nelder-Mead", options=options)

    def build_reference(self, values):
        mean = values[0] * np.exp(-values[1] * self.x)
        return stats.logistic(mean, values[2]) if self.noise == "logistic" else stats.expon(0, mean)

    def compute_loss(self, values):
        return -self.build_reference(values).logpdf(self.y).sum()

    def fit(self, **options):
        return cogfit.fit(self.frame, self.FORMULA, noise=self.noise, **options)

    def test_estimates_likelihood_and_ses_match_scipy(self, case):
        fit = self.fit().to_dict()["fits"][0]
        estimates, ses = ([fit["parameters"][name][key] for name in "ab"] for key in ("estimate", "se"))
        assert_allclose(estimates, self.optimum.x[:2], rtol=1e-5)
        assert fit["stats"]["loglik"] == pytest.approx(-self.optimum.fun, abs=1e-7)
        assert fit["stats"]["k"] == len(self.optimum.x)
        hessian = optimize.approx_fprime(
            self.optimum.x, lambda values: optimize.approx_fprime(values, self.compute_loss, 1e-5), 1e-5
        )
        # An estimated scale gets the same n/(n − k) correction as for normal errors.
        correction = 120 / 118 if self.noise == "logistic" else 1
        assert_allclose(ses, np.sqrt(correction * np.diag(np.linalg.inv(hessian))[:2]), rtol=1e-3)

    @pytest.mark.parametrize(
        "options",
        [{"intervals": "profile"}, {"intervals": "bootstrap", "bootstrap": "parametric", "resamples": 400}],
        ids=["profile", "bootstrap"],
    )
    def test_intervals_agree_with_wald_intervals(self, case, options):
        wald, other = (self.fit(**settings).to_dict()["fits"][0]["parameters"]["b"] for settings in ({}, options))
        assert_allclose([other["lower"], other["upper"]], [wald["lower"], wald["upper"]], atol=0.6 * wald["se"])

    def test_resampling_bootstrap_covers_the_estimate(self, case):
        entry = self.fit(intervals="bootstrap", bootstrap="resampling", resamples=200).to_dict()["fits"][0]
        assert entry["parameters"]["b"]["lower"] < self.optimum.x[1] < entry["parameters"]["b"]["upper"]

    def test_residuals_are_the_scipy_quantile_residuals(self, case):
        fit = self.fit().fit
        expected = stats.norm.ppf(np.maximum(self.build_reference(self.optimum.x).cdf(self.y), 0.1 / 120))
        assert_allclose(fit.prepared.dataset.expand_to_rows(compute_cell_residuals(fit)), expected, atol=1e-3)

    def test_comparison_prefers_the_generating_model(self, case):
        result = cogfit.compare(self.frame, [self.FORMULA, "y ~ a + 0*x"], noise=self.noise)
        measures = result.record.primary_scores.measures
        assert measures["loglik"][0, 0] == pytest.approx(-self.optimum.fun, abs=1e-6)
        assert measures["loglik"][0, 0] > measures["cv"][0, 0] > measures["cv"][1, 0]
        assert len(result.record.primary_scores.tests) == 1

    def test_simulated_responses_follow_the_distribution(self, case):
        options = {"noise_sd": self.optimum.x[2]} if self.noise == "logistic" else {}
        parameters = dict(zip("ab", self.optimum.x[:2], strict=True))
        simulation = cogfit.simulate(
            self.frame, self.FORMULA, noise=self.noise, parameters=parameters, participants=10, **options
        )
        responses = simulation.data["y"].to_numpy().reshape(10, -1)
        assert stats.kstest(self.build_reference(self.optimum.x).cdf(responses).ravel(), "uniform").pvalue > 0.001

    def test_hierarchical_fit_recovers_the_population(self, case):
        responses = self.build_reference(self.optimum.x).rvs((8, len(self.x)), random_state=5)
        frame = pd.DataFrame({"participant": np.repeat(range(8), 120), "x": np.tile(self.x, 8), "y": responses.ravel()})
        result = cogfit.fit(frame, self.FORMULA, noise=self.noise, by="participant", hierarchical=True, random="b")
        entry = result.to_dict()["fits"][0]["parameters"]["b"]
        assert entry["estimate"] == pytest.approx(self.optimum.x[1], abs=3 * entry["se"])

    def test_methods_paragraph_names_the_distribution(self, case):
        assert f"follow the {self.noise} distribution" in self.fit().methods()

    def test_unsupported_objective_and_response_are_input_errors(self):
        frame = pd.DataFrame({"x": [0, 1, 2, 3], "y": [3.0, 2.0, -1.0, 0.5]})
        with pytest.raises(InputError, match="Logistic noise is fitted by maximum likelihood"):
            cogfit.fit(frame, self.FORMULA, noise="logistic", objective="sse")
        with pytest.raises(InputError, match="y is -1, but Exponential noise needs values from 0 to inf"):
            cogfit.fit(frame, self.FORMULA, noise="exponential")
