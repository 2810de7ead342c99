"""Simulations keep the participants and groups of the study structure."""

import numpy as np
import pandas as pd
import pytest

import cogfit

PARTICIPANT_COUNT = 200
TRIAL_COUNT = 20
TRUE_VALUES = {"alpha": 0.5, "beta": 20}
COLUMNS = {"y": "choice", "columns": {"reward": "reward"}}


def build_pooled_choices(layout):
    """Return choices in which only "left" is rewarded, so that any history carried over favors it."""
    rng = np.random.default_rng(0)
    participant_indices = np.repeat(np.arange(PARTICIPANT_COUNT), TRIAL_COUNT)
    choices = rng.choice(["left", "right"], len(participant_indices))
    frame = pd.DataFrame({"participant": participant_indices + 1, "choice": choices, "reward": 1 * (choices == "left")})
    if layout == "nested":
        frame["participant"] = participant_indices // 2 + 1
        frame["group"] = np.array(["control", "patient"])[participant_indices % 2]
    if layout == "interleaved":
        frame = frame.iloc[np.argsort(np.arange(len(frame)) % TRIAL_COUNT, kind="stable")]
    return frame


@pytest.mark.parametrize("trials_factor", [0.5, 1, 2])
@pytest.mark.parametrize("layout", ["sorted", "interleaved", "nested"])
def test_simulated_history_restarts_for_each_pooled_participant(layout, trials_factor):
    result = cogfit.simulate(
        build_pooled_choices(layout), "q-learning", parameters=TRUE_VALUES, trials_factor=trials_factor, **COLUMNS
    )
    choices = result.data.groupby(["participant", "group"] if layout == "nested" else "participant").choice
    assert list(choices.size()) == [TRIAL_COUNT * trials_factor] * PARTICIPANT_COUNT
    # The initial values are equal, so the first choice has probability 1/2, with an SE of 0.035 here.
    assert np.mean(choices.first() == "left") == pytest.approx(0.5, abs=0.12)
    assert np.mean(choices.last() == "left") > 0.95
    assert result.data.groupby(result.options["cluster"]).ngroups == PARTICIPANT_COUNT


@pytest.mark.parametrize("models", ["q-learning", ["q-learning", "q-learning with alpha = 0.9"]])
def test_recovery_of_pooled_participants_matches_equivalent_blocks(models):
    pooled = build_pooled_choices("sorted").head(10 * TRIAL_COUNT)
    options = {"y": "choice", "parameters": {"alpha": 0.3, "beta": 3}, "participants": 4}
    actual = cogfit.recover(pooled, models, columns={"reward": "reward"}, **options)
    blocked = pooled.rename(columns={"participant": "block"})
    expected = cogfit.recover(blocked, models, columns={"reward": "reward", "block": "block"}, **options)
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())


@pytest.mark.parametrize("by", ["subject", ["subject", "site"]])
def test_simulation_keeps_the_column_in_which_participant_labels_are_nested(by):
    rows = [(subject, site, x, 40 - 3 * x) for site in ("north", "south") for subject in (1, 2) for x in range(5)]
    frame = pd.DataFrame(rows, columns=["subject", "site", "x", "y"])
    result = cogfit.simulate(frame, "retention", n=50, by=by)
    assert result.options["by"] == "subject"
    assert result.data.groupby("subject").site.agg(set).to_dict() == {
        f"{subject}, {site}": {site} for subject in (1, 2) for site in ("north", "south")
    }
