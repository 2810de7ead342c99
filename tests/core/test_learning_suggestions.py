"""A learning task is recognized from its values, under column names that say nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cogfit

TRIAL_COUNT = 300


def simulate_bandit(rng):
    values, rows = np.zeros(2), []
    for trial in range(TRIAL_COUNT):
        choice = int(rng.random() < expit(5 * (values[1] - values[0])))
        reward = int(rng.random() < (0.75 if choice == trial // 25 % 2 else 0.25))
        values[choice] += 0.5 * (reward - values[choice])
        rows.append((trial + 1, reward, "gd"[choice]))
    return pd.DataFrame(rows, columns=["kappa", "omega", "theta"])


def simulate_confidence(rng):
    skill = np.linspace(-1, 2, TRIAL_COUNT)
    is_correct = rng.random(TRIAL_COUNT) < expit(skill)
    return pd.DataFrame(
        {"omega": np.round(skill + 2 * is_correct + rng.normal(size=TRIAL_COUNT), 1), "theta": 1 * is_correct}
    )


def simulate_staircase(rng):
    level, rows = 3, []
    for _ in range(TRIAL_COUNT):
        is_correct = rng.random() < expit(level - 2)
        rows.append((int(is_correct), level))
        level = np.clip(level - (rng.random() < 0.3) if is_correct else level + 1, 1, 6)
    return pd.DataFrame(rows, columns=["omega", "theta"])


def simulate_sorted_design(rng):
    design = pd.MultiIndex.from_product([range(25), ["g", "d"], range(6, 0, -1)], names=["kappa", "theta", "omega"])
    return design.to_frame(index=False).assign(zeta=rng.normal(size=TRIAL_COUNT))


@pytest.mark.parametrize("seed", range(5))
def test_choices_that_follow_rewards_get_a_learning_model(seed):
    suggestion = cogfit.suggest_models(simulate_bandit(np.random.default_rng(seed)))[0]
    assert (suggestion.model, suggestion.options) == ("q-learning", {"y": "theta", "columns": {"reward": "omega"}})


@pytest.mark.parametrize("simulate", [simulate_confidence, simulate_staircase, simulate_sorted_design])
@pytest.mark.parametrize("seed", range(3))
def test_other_sequential_dependence_gets_no_learning_model(simulate, seed):
    suggestions = cogfit.suggest_models(simulate(np.random.default_rng(seed)))
    assert "q-learning" not in [suggestion.model for suggestion in suggestions]


def test_reshaped_table_gets_no_learning_model():
    frame = simulate_sorted_design(np.random.default_rng(0))
    suggestions = cogfit.suggest_models(frame, wide=["kappa", "omega", "zeta"])
    assert "q-learning" not in [suggestion.model for suggestion in suggestions]
