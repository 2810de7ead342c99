"""Detection of column roles and models, where an error would give plausible estimates of the wrong quantity."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.data.io.reading import read_table
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from cogfit.suggestions.model_roles import infer_model_roles
from cogfit.suggestions.ranking import rank_candidates

TRIAL = np.arange(120)
SIDE = np.where(TRIAL % 2, "left", "right")
ANSWER = np.where(TRIAL % 7, SIDE, SIDE[::-1])
EMPHASIS = np.where(TRIAL < 60, "speed", "accuracy")
HITS = np.array([12, 17, 9, 15, 19, 11])


def get_top_suggestion(**columns):
    """Return the options of the highest-ranked model suggestion for a table of `columns`."""
    return rank_candidates(read_table(pd.DataFrame(columns)))[0].options


@pytest.mark.parametrize(
    ("columns", "expected_upper"),
    [
        ({"condition": EMPHASIS, "response": ANSWER}, 'response == "right"'),
        ({"condition": EMPHASIS, "key_response": ANSWER}, 'key_response == "right"'),
        ({"condition": EMPHASIS}, None),
        ({"sat": EMPHASIS}, None),
        ({"accuracy_condition": TRIAL % 2}, None),
        ({"cue": np.where(TRIAL % 2, "upper", "lower")}, None),
        ({"correct_response": SIDE}, None),
        ({"result": np.where(TRIAL % 7, "correct", "wrong")}, 'result == "correct"'),
        ({"result": np.where(TRIAL % 7, "correct", "incorrect")}, "result"),
        ({"accuracy": np.where(TRIAL % 7, "correct", "error")}, 'accuracy == "correct"'),
        ({"task_accuracy": TRIAL % 2}, "task_accuracy"),
        ({"side": SIDE, "response": np.where(TRIAL == 5, "none", ANSWER)}, "response == side"),
        ({"correct_response": SIDE, "response": ANSWER}, "response == correct_response"),
        ({"side": SIDE, "response": ANSWER, "correct": (SIDE == ANSWER).astype(int)}, "correct"),
    ],
)
def test_upper_boundary_is_detected_only_from_response_columns(columns, expected_upper):
    table = read_table(pd.DataFrame(columns | {"rt": 0.3 + np.random.default_rng(0).wald(0.3, 1, 120)}))
    assert infer_model_roles(table, MODELS["diffusion"]).options["columns"].get("upper") == expected_upper


def test_condition_column_can_identify_old_items():
    suggestion = get_top_suggestion(condition=["new", "old"] * 30, confidence=np.arange(60) // 2 % 6 + 1)
    assert suggestion["columns"]["old"] == 'condition == "old"'


def test_complementary_count_is_not_used_as_predictor():
    suggestion = get_top_suggestion(hit=HITS, miss=20 - HITS, fa=[3, 1, 4, 1, 5, 2])
    assert suggestion == {"model": "p", "y": "hit", "x": "", "n": "hit + miss"}
    assert get_top_suggestion(hit=HITS, miss=HITS % 5, fa=HITS % 3) == suggestion
    assert get_top_suggestion(left=20 - HITS, right=HITS)["x"] == ""
    assert get_top_suggestion(x=[1, 2, 3, 4, 5], y=[5, 4, 3, 2, 1])["x"] == "x"


@pytest.mark.parametrize("is_free", [True, False])
def test_free_recall_is_detected_from_recency_and_lists_from_presentation_rate(is_free):
    position, seconds_per_item = np.tile(np.arange(1, 7), 2), np.repeat([1, 2], 6)
    recency_curve = [50, 40, 35, 45, 70, 90]
    recalled = np.tile(recency_curve if is_free else recency_curve[::-1], 2)
    lists = {"list_length": 6, "condition": np.where(seconds_per_item == 1, "fast", "slow")}
    suggestion = get_top_suggestion(
        **lists, position=position, seconds=(7 - position) * seconds_per_item + 5, recalled=recalled, trials=100
    )
    expected = ("simple-free", {"list": "condition"}) if is_free else ("simple-serial", None)
    assert (suggestion["model"], suggestion.get("columns")) == expected


@pytest.mark.parametrize("name", ["signal-detection", "q-learning", "memory-mixture"])
def test_recognized_task_gets_only_library_model_suggestions(name):
    assert all(item.options["model"] in MODELS for item in rank_candidates(read_table(simulate_example(MODELS[name]))))


@pytest.mark.parametrize("noise", ["normal", "student-t"])
@pytest.mark.parametrize("formula", ["y ~ a + b*x", "z ~ a*exp(-b*x)"])
def test_exact_fit_is_flagged_and_has_no_likelihood(formula, noise):
    frame = pd.DataFrame({"x": HITS, "y": 20 - HITS, "z": 7 * np.exp(-0.1 * HITS)})
    (fit,) = cogfit.fit(frame, formula, noise=noise).to_dict()["fits"]
    assert "exact-fit" in [finding["code"] for finding in fit["findings"]]
    assert [fit["stats"][name] for name in ("loglik", "aic", "bic")] == [None] * 3


def test_very_small_noise_keeps_finite_aic():
    frame = pd.DataFrame({"x": HITS, "y": 20 - HITS + np.random.default_rng(0).normal(0, 1e-7, 6)})
    assert cogfit.fit(frame, "y ~ a + b*x").to_dict()["fits"][0]["stats"]["aic"] < 0


def test_insufficient_rows_error_refers_to_each_unit():
    frame = pd.DataFrame({"person": range(6), "x": HITS, "y": HITS % 4})
    with pytest.raises(cogfit.InputError, match="Each person is fitted alone, and has at most 1 row"):
        cogfit.fit(frame, "y ~ a + b*x", by="person")
