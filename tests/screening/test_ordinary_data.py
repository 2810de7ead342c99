"""Valid tables that resemble faulty ones raise no question, while their faulty counterparts still do."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.errors import apply_remedy

from .value_generators import Case, build_line_case, find_question, list_question_kinds

ROW_COUNT = 180
BLOCK_INDICES = np.repeat(np.arange(6), 30)
LEARNER_OPTIONS = {"y": "pick", "columns": {"reward": "payoff"}}


def generate_ceiling_scores(rng):
    scores = np.clip(np.round(rng.normal(85, 14, 100)), 1, 99)
    return build_line_case(rng.normal(size=100), np.where(scores == 96, 95, scores))


def generate_zero_inflated_counts(rng):
    counts = rng.poisson(14, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.6)
    return build_line_case(rng.normal(size=ROW_COUNT), counts)


def generate_zero_inflated_amounts(rng):
    amounts = rng.lognormal(4, 0.4, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.8)
    return build_line_case(rng.normal(size=ROW_COUNT), amounts)


def generate_chance_level_counts(rng):
    frame = pd.DataFrame({"x": np.arange(8), "y": rng.binomial(120, 0.53, 8), "total": 120})
    return Case(frame, "retention", {"n": "total"})


def generate_large_losses(rng):
    frame = pd.DataFrame({"pick": rng.choice(list("ABCD"), 100), "payoff": rng.choice([5, 5, 10, 10, -100], 100)})
    return Case(frame, "q-learning", LEARNER_OPTIONS)


def generate_unused_times(rng):
    frame = pd.DataFrame({"x": np.repeat(np.arange(6), 2), "y": [0, 1] * 6, "rt": rng.integers(400, 900, 12)})
    return Case(frame, "y ~ logistic(a + b*x)", {})


def build_blocked_case(rng, labels, **columns):
    x = rng.normal(size=ROW_COUNT)
    y = x + np.array([0, 2, -2, 1, -1, 0])[BLOCK_INDICES] + rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame({"v1": np.array(labels)[BLOCK_INDICES], "x": x, "y": y, **columns})
    return Case(frame, "y ~ a + b*x", {})


def generate_blocked_conditions(rng):
    labels = ["happy", "sad", "angry", "fear", "neutral", "disgust"]
    return build_blocked_case(rng, labels, trial=np.tile(np.arange(30), 6))


def generate_sorted_categories(rng):
    return build_blocked_case(rng, ["France", "Spain", "Italy", "Chile", "Japan", "Kenya"])


def generate_sorted_weights(rng):
    return build_blocked_case(rng, [1, 2, 3, 4, 5, 6])._replace(options={"weights": "v1"})


@pytest.mark.parametrize(
    "generate_case",
    [
        generate_ceiling_scores,
        generate_zero_inflated_counts,
        generate_zero_inflated_amounts,
        generate_chance_level_counts,
        generate_large_losses,
        generate_unused_times,
        generate_blocked_conditions,
        generate_sorted_categories,
        generate_sorted_weights,
    ],
)
def test_valid_table_raises_no_question(generate_case):
    assert set(list_question_kinds(generate_case, 10)) == {"none"}


def test_frequent_zeros_far_below_measurements_raise_question():
    rng = np.random.default_rng(0)
    heights = np.round(rng.normal(172, 9, ROW_COUNT)) * (rng.random(ROW_COUNT) < 0.8)
    assert find_question(build_line_case(rng.normal(size=ROW_COUNT), heights)).key == "missing-code:v2:0"


@pytest.mark.parametrize("labels", [["Aino", "Eero", "Liisa", "Matti", "Oona", "Pekka"], [1, 2, 3, 4, 5, 6]])
def test_possible_participants_with_restarting_trials_raise_question(labels):
    case = build_blocked_case(np.random.default_rng(0), labels, trial=np.tile(np.arange(30), 6))
    assert find_question(case).key == "participants:v1"


def build_learner_case(option_labels, rare_label, rare_payoff):
    rng = np.random.default_rng(0)
    choices = rng.integers(0, 2, ROW_COUNT)
    frame = pd.DataFrame({"pick": np.array(option_labels)[choices].astype(object), "payoff": choices})
    rare_rows = rng.choice(ROW_COUNT, 5, replace=False)
    frame.loc[rare_rows, "pick"], frame.loc[rare_rows, "payoff"] = rare_label, rare_payoff
    return Case(frame, "q-learning", LEARNER_OPTIONS, frame.drop(index=rare_rows))


@pytest.mark.parametrize(
    ("option_labels", "missed_label"), [([1, 2], 9), (["f", "j"], "zu langsam"), (["gauche", "droite"], "aucune")]
)
def test_missed_choice_label_remedy_gives_fit_without_those_rows(option_labels, missed_label):
    case = build_learner_case(option_labels, missed_label, 0)
    question = find_question(case)
    assert question.key == f"third-code:pick:{missed_label}"
    result = cogfit.fit(case.frame, case.model, **apply_remedy(case.options, question.remedies[0][1]))
    expected = cogfit.fit(case.clean_frame, case.model, **case.options)
    assert result.to_dict()["fits"][0]["stats"]["loglik"] == pytest.approx(
        expected.to_dict()["fits"][0]["stats"]["loglik"]
    )


@pytest.mark.parametrize(
    ("option_labels", "rare_label", "rare_payoff"),
    [([1, 2], 3, 0), (["A", "B"], "C", 0), (["left", "right"], "up top", 1)],
)
def test_rarely_chosen_option_raises_no_question(option_labels, rare_label, rare_payoff):
    assert find_question(build_learner_case(option_labels, rare_label, rare_payoff)) is None
