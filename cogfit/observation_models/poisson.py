"""Poisson counts of events."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln, pdtr

from ..data.observations import ObservationBatch
from ..data.responses import reject_rows, validate_event_counts
from ..data.selection import ColumnSource
from ..numerics.arrays import FloatArray
from .base import Support
from .cell_statistics import CellGroups
from .counts import CountModel, floor_counts, multiply_log
from .objectives import HETEROSCEDASTIC_SSE, Deviance, Objective, Pearson
from .prediction import Prediction
from .response_columns import ResponseColumns


class Poisson(CountModel):
    """The model predicts a rate, and a cell's response is its count divided by its exposure."""

    name = "poisson"
    title = "Poisson"
    support = Support(0.0, np.inf, is_discrete=True)
    trials_phrase = "with exposure"
    per_trial_noun = "rate"

    @property
    def objectives(self) -> Mapping[str, Objective]:
        """G², the SSE of the rates, and Pearson's χ²."""
        return {"mle": Deviance(np.inf), "sse": HETEROSCEDASTIC_SSE, "wsse": Pearson(np.inf)}

    def compute_kernel_terms(self, mean: Any, proportion: FloatArray) -> Any:
        """Return y ln μ − μ."""
        return multiply_log(proportion, mean) - mean

    def compute_constant_terms(self, counts: FloatArray, trials: FloatArray) -> FloatArray:
        """Return count · ln(exposure) − ln(count!)."""
        return counts * np.log(trials) - gammaln(counts + 1)

    def compute_cdf(self, prediction: Prediction, observations: ObservationBatch) -> FloatArray:
        """Return the probability of at most each cell's count."""
        return pdtr(floor_counts(observations), observations.weight * prediction.output)

    def sample_responses(
        self, prediction: Prediction, observations: ObservationBatch, rng: np.random.Generator
    ) -> ObservationBatch:
        """Draw each cell's count over its exposure."""
        counts = rng.poisson(observations.weight * np.maximum(prediction.broadcast_output, 0))
        return replace(observations, response=counts / (observations.weight + ~observations.valid_mask))

    def read_responses(self, columns: ResponseColumns) -> tuple[FloatArray, FloatArray]:
        """Return each row's rate and its exposure, which is 1 without `n`."""
        counts, name = columns.response, columns.response_name
        exposure = np.ones(len(counts)) if columns.trials is None else columns.trials
        reject_rows(exposure == 0, columns.locator, lambda row: f"{name} is {counts[row]:g}, but n is 0.", "n")
        return validate_event_counts(counts, exposure, name, columns.locator) / exposure, exposure

    def describe_distribution(self, sources: Mapping[str, ColumnSource]) -> str:
        """Name the distribution."""
        return "Responses were taken to be Poisson."

    def _get_resampled_trials(self, trials: FloatArray) -> FloatArray:
        """Return the exposure unchanged: the estimated rate already gives an unbiased variance."""
        return trials

    def _split_trials(self, groups: CellGroups, fold_events: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Divide the exposure equally among the folds."""
        return np.tile(groups.trials / len(fold_events), (len(fold_events), 1))
