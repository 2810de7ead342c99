"""Binomial counts of successes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from ..data.dataset import Dataset
from ..data.observations import ObservationBatch
from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray
from .base import Support
from .cell_statistics import CellGroups
from .counts import CountModel, floor_counts, multiply_log, split_counts
from .objectives import HETEROSCEDASTIC_SSE, Deviance, Objective, Pearson
from .prediction import Prediction
from .resampling import FittedSample, Resampler
from .response_columns import ResponseColumns


class Binomial(CountModel):
    """The model predicts the probability of success, and a cell's response is its proportion of successes."""

    name = "binomial"
    title = "Binomial"
    support = Support(0.0, 1.0, is_discrete=True)
    has_binary_trials = True

    @property
    def objectives(self) -> Mapping[str, Objective]:
        """G², the SSE of the proportions, and Pearson's χ²."""
        return {"mle": Deviance(1), "sse": HETEROSCEDASTIC_SSE, "wsse": Pearson(1)}

    def compute_kernel_terms(self, mean: Any, proportion: FloatArray) -> Any:
        """Return y ln p + (1 − y) ln(1 − p)."""
        return multiply_log(proportion, mean) + multiply_log(1 - proportion, 1 - mean)

    def compute_constant_terms(self, counts: FloatArray, trials: FloatArray) -> FloatArray:
        """Return the log of the binomial coefficient."""
        return gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)

    def compute_cdf(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the probability of at most each cell's count."""
        return compute_binomial_cdf(prediction.output, observations)

    def sample_responses(
        self, prediction: Prediction, observations: ObservationBatch, rng: np.random.Generator
    ) -> ObservationBatch:
        """Draw each cell's successes out of its trials."""
        counts = rng.binomial(observations.weight.astype(np.int64), np.clip(prediction.broadcast_output, 0, 1))
        return replace(observations, response=counts / (observations.weight + ~observations.valid_mask))

    def read_responses(self, columns: ResponseColumns) -> tuple[FloatArray, FloatArray]:
        """Return each row's proportion of successes and its trials. Without `n`, each row is one trial."""
        trials = columns.trials
        if trials is not None:
            return columns.read_success_counts(trials) / trials, np.round(trials)
        if not is_binary(columns.response):
            raise InputError("Binomial noise needs the number of trials, unless each row is one trial of 0 or 1.", "n")
        return columns.response, np.ones(len(columns.response))

    def count_observations(self, dataset: Dataset) -> FloatArray:
        """Return each unit's number of trials."""
        return dataset.compute_unit_totals(dataset.weight)

    def has_single_trial_rows(self, dataset: Dataset) -> bool:
        """Return whether no row has more than one trial."""
        return bool(dataset.weight.max() == 1)

    def is_too_sparse(
        self, fitted: FloatArray, observations: ObservationBatch, degrees_of_freedom: FloatArray
    ) -> BoolArray:
        """Judge each cell by its rarer outcome. A unit whose cells are mostly single trials is always too sparse."""
        is_mostly_single = np.sum(observations.weight == 1, axis=(1, 2)) > observations.valid_cell_counts / 2
        included_mask = observations.valid_mask & ~is_mostly_single[:, None, None]
        rarer_mean = np.minimum(fitted, 1 - fitted)
        return is_mostly_single | self._has_biased_deviance(rarer_mean, observations, included_mask, degrees_of_freedom)

    def build_resampler(self, sample: FittedSample) -> Resampler:
        """Resample trials within cells, or across cells if any cell has a single trial, which could not vary."""
        observations = sample.observations
        proportion, trials, cell_count = (
            observations.response[0, 0],
            observations.weight[0, 0],
            observations.padded_cell_count,
        )
        if trials.min() >= 2 or not sample.has_independent_rows:
            return super().build_resampler(sample)
        outcome_counts = np.concatenate([trials * proportion, trials * (1 - proportion)])

        def resample(rng: np.random.Generator, sample_count: int) -> ObservationBatch:
            """Draw `sample_count` data sets by resampling the trials with replacement."""
            counts = rng.multinomial(round(trials.sum()), outcome_counts / outcome_counts.sum(), (sample_count, 1))
            weight = (counts[..., :cell_count] + counts[..., cell_count:]).astype(float)
            return replace(observations, response=counts[..., :cell_count] / np.maximum(weight, 1), weight=weight)

        return resample

    def _get_cell_sizes(self, observations: ObservationBatch) -> FloatArray:
        """Return each cell's trials."""
        return observations.weight

    def _compute_expected_deviance(self, counts: FloatArray, trials: FloatArray, mean: FloatArray) -> FloatArray:
        """Return each cell's expected contribution to G², summed over the possible `counts`."""
        failures = np.maximum(trials - counts, 0)
        log_permutations = np.where(counts <= trials, gammaln(trials + 1) - gammaln(failures + 1), -np.inf)
        log_probabilities = log_permutations - gammaln(counts + 1) + counts * np.log(mean) + failures * np.log1p(-mean)
        deviances = 2 * (xlogy(counts, counts / (trials * mean)) + xlogy(failures, failures / (trials * (1 - mean))))
        return np.sum(np.exp(log_probabilities) * deviances, axis=0)

    def _split_trials(self, groups: CellGroups, fold_events: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Assign the failures to folds at random too."""
        return fold_events + split_counts(groups.trials - groups.events, len(fold_events), rng)


def is_binary(response: FloatArray) -> bool:
    """Return whether every value of `response` is 0 or 1."""
    return bool(np.all((response == 0) | (response == 1)))


def compute_binomial_cdf(probability: FloatArray, observations: ObservationBatch) -> FloatArray:
    """Return the binomial probability of at most each cell's count, as a regularized incomplete beta function."""
    counts = floor_counts(observations)
    failures = observations.weight - counts
    return np.where(failures > 0, betainc(np.maximum(failures, 1e-9), counts + 1, 1 - probability), 1.0)


BINOMIAL = Binomial()
