"""Models whose predictions come from simulation, so that their objective is stochastic."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...numerics.derivatives import wrap_with_forward_differences
from ...numerics.keyed_random import derive_random_key, draw_keyed_normal
from .forgetting import RETENTION, RETENTION_EXAMPLE

_SIMULATED_TRIAL_COUNT = 20_000


def _simulate_retention(x: Any, *, r: Any, gamma: Any) -> Any:
    """Simulate the proportion correct, with one draw from the normal approximation to the binomial count.

    The random key depends on every bit of the parameters: any change gives new noise, yet an analysis is reproducible.
    """
    probability = RETENTION.predict(x, r=r, gamma=gamma)
    count_sd = np.sqrt(_SIMULATED_TRIAL_COUNT * probability * (1 - probability))
    correct_count = np.round(
        _SIMULATED_TRIAL_COUNT * probability + count_sd * draw_keyed_normal(derive_random_key(x, r, gamma))
    )
    return np.clip(correct_count, 0.5, _SIMULATED_TRIAL_COUNT - 0.5) / _SIMULATED_TRIAL_COUNT


SIMULATED_RETENTION = replace(
    RETENTION,
    name="simulated-retention",
    predict=wrap_with_forward_differences(_simulate_retention),
    is_stochastic=True,
    documentation=replace(
        RETENTION.documentation,
        title="Retention, by simulation (noisy)",
        summary=f"The retention model with each prediction from {_SIMULATED_TRIAL_COUNT:,} simulated trials.",
        equation=r"P(x) \approx \frac{1}{1 + e^{-r\,\gamma^{x}}}",
        example=replace(RETENTION_EXAMPLE, title="Forgetting words (by simulation)"),
    ),
)
