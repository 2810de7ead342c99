"""Estimate the number of alternatives in a forced choice from the lower asymptote of a psychometric function."""

import numpy as np
from scipy.special import expit, xlogy

from ..data.selection import compute_combination_codes
from ..numerics.arrays import FloatArray, IndexArray

_ALTERNATIVE_COUNTS = (2, 3, 4, 6, 8)
_MAX_UNIT_COUNT = 12
_MAX_POINT_COUNT = 40  # a unit's predictor values are binned to this many points
_LAPSE_RATE = 0.01
_GRID = np.linspace(-1, 1, 11)
_REFINEMENT_COUNT = 4
_MIN_LOG_LIKELIHOOD_GAIN = 4.0


def estimate_alternative_count(
    predictor: FloatArray, successes: FloatArray, trials: FloatArray, unit_codes: IndexArray, default_count: int
) -> int:
    """Return the number of alternatives m whose guess rate 1/m fits best, or 0 for a guess rate of zero.

    Args:
        predictor: The stimulus level of each row.
        successes: The number of correct responses in each row.
        trials: The number of trials in each row.
        unit_codes: The separately fitted curve that each row belongs to, from 0.
        default_count: The result unless another count has a clearly higher binomial likelihood.
    """
    counts = np.array([0, *_ALTERNATIVE_COUNTS])
    guess_rates = np.array([0, *(1 / counts[1:])])
    log_likelihoods = np.zeros((2, len(counts)))  # with a linear and a logarithmic stimulus scale
    valid_mask = np.isfinite(predictor) & (successes >= 0) & (successes <= trials) & (trials > 0)
    for unit in np.unique(unit_codes)[:_MAX_UNIT_COUNT]:
        mask = valid_mask & (unit_codes == unit)
        levels, ranks = np.unique(predictor[mask], return_inverse=True)
        if len(levels) < 4:
            continue
        bins = compute_combination_codes([ranks * _MAX_POINT_COUNT // len(levels)], len(ranks))
        x = np.bincount(bins, predictor[mask]) / np.bincount(bins)
        totals = np.bincount(bins, successes[mask]), np.bincount(bins, trials[mask])
        for scale_index, scaled in enumerate((x, np.log(x) if x.min() > 0 else x)):
            log_likelihoods[scale_index] += [_maximize_likelihood(scaled, *totals, rate) for rate in guess_rates]
    best = log_likelihoods.max(axis=0)
    is_clear = best.max() > best[counts == default_count][0] + _MIN_LOG_LIKELIHOOD_GAIN
    return int(counts[best.argmax()]) if is_clear else default_count


def _maximize_likelihood(x: FloatArray, successes: FloatArray, trials: FloatArray, guess_rate: float) -> float:
    """Return the maximum log-likelihood of a rising logistic curve from `guess_rate`, by a shrinking grid search."""
    x = (x - x.min()) / np.ptp(x)
    threshold, log_spread, radius = 0.5, -2.5, 1.0
    for _ in range(_REFINEMENT_COUNT):
        thresholds, log_spreads = threshold + radius * _GRID, log_spread + 3 * radius * _GRID
        sigmoid = expit((x - thresholds[:, None, None]) / np.exp(log_spreads)[:, None])
        probability = guess_rate + (1 - guess_rate - _LAPSE_RATE) * sigmoid + 1e-9
        surface = np.sum(xlogy(successes, probability) + xlogy(trials - successes, 1 - probability), axis=-1)
        threshold_index, spread_index = np.unravel_index(surface.argmax(), surface.shape)
        threshold, log_spread, radius = float(thresholds[threshold_index]), float(log_spreads[spread_index]), radius / 3
    return float(surface.max())
