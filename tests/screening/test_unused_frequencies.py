"""The question about an unused frequency column, on seeded frequency tables and on valid tables that resemble them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cogfit
from cogfit.data.io.frames import read_frame
from cogfit.errors import AmbiguousDataError, apply_remedy
from cogfit.problem.model_inputs import read_model_inputs
from cogfit.screening import registry
from cogfit.screening.frequencies import check_unused_frequencies, find_frequency_column
from cogfit.spec import Spec

COUNT_NAMES = ["Freq", "n", "count", "Anzahl", "effectif", "V3", "how many"]
SEED_COUNT = 12


def build_trials(rng, max_repeats=40):
    sizes = [rng.integers(1, 9), rng.integers(3, 9), rng.integers(min(8, max_repeats), max_repeats + 1)]
    index = pd.MultiIndex.from_product(map(range, sizes), names=["subject", "x", "repeat"])
    frame = index.to_frame(index=False)
    latent = rng.uniform(0.2, 0.8) * (frame.x - frame.x.mean())
    return frame.assign(
        subject=frame.subject + 101,
        choice=rng.binomial(1, expit(latent)),
        rating=np.clip(np.round(4 + latent + rng.normal(0, 1.3, len(frame))), 1, 7),
        rt=np.round(400 + 20 * frame.x + rng.gamma(3, 60, len(frame))),
    )


def tabulate_trials(rng, trials, columns):
    counts = trials.groupby(columns).size()
    if rng.random() < 0.5 and len(columns) > 1:
        counts = counts.reindex(pd.MultiIndex.from_product(counts.index.levels), fill_value=0)
    name = str(rng.choice(COUNT_NAMES))
    frame = counts.rename(name).reset_index()
    if rng.random() < 0.3:
        frame.insert(0, "row", np.arange(1, len(frame) + 1))
    if rng.random() < 0.3:
        frame["proportion"] = frame[name] / frame[name].sum()
    return frame, name


def build_choice_table(rng):
    frame, name = tabulate_trials(rng, build_trials(rng), ["subject", "x", "choice"][rng.integers(2) :])
    if rng.random() < 0.3:
        frame["key"] = np.where(frame.choice, "j", "f")
    return frame.sample(frac=1, random_state=rng), "choice ~ logistic(a + b*x)", name


def build_rating_table(rng):
    frame, name = tabulate_trials(rng, build_trials(rng), ["rating", "x", "subject"][: rng.integers(2, 4)])
    return frame, "rating ~ a + b*x", name


def build_histogram(rng):
    width = rng.choice([20, 25, 50])
    times = rng.normal(450, 50, 600) + rng.exponential(100, 600)
    frame, name = tabulate_trials(rng, pd.DataFrame({"rt": width * np.round(times / width) / 1000}), ["rt"])
    return frame, "rt ~ mu", name


def build_counted_trials(rng):
    frame = build_trials(rng, rng.choice([1, 2, 3, 30]))
    frame[str(rng.choice(["trial", "n", "count"]))] = frame.groupby("subject").cumcount() + 1
    models = ["choice ~ logistic(a + b*x)", "rating ~ a + b*x", "rt ~ a + b*x"]
    return frame.drop(columns=["repeat"][: rng.integers(2)]), str(rng.choice(models)), ""


def build_word_list(rng):
    word_count, subject_count = rng.integers(10, 120), rng.integers(1, 4)
    words = pd.DataFrame({"length": rng.integers(3, 10, word_count), "Freq": rng.geometric(0.02, word_count)})
    frame = pd.concat([words.assign(subject=subject) for subject in range(subject_count)], ignore_index=True)
    frame = frame.assign(rt=np.round(rng.normal(700, 60, len(frame))), correct=rng.binomial(1, 0.7, len(frame)))
    if rng.random() < 0.5:
        frame = frame.sort_values("rt")
    if rng.random() < 0.3:
        return frame[["Freq", "rt"]], "rt ~ mu", ""
    return frame, str(rng.choice(["rt ~ a + b*length", "correct ~ logistic(a + b*length)", "rt ~ mu"])), ""


def build_condition_means(rng):
    frame = build_trials(rng).groupby(["subject", "x"], as_index=False).agg(rt=("rt", "mean"), hits=("choice", "sum"))
    frame = frame.assign(rt=frame.rt.round(), n=rng.integers(15, 21, len(frame)), age=frame.subject % 7 + 20)
    return frame, str(rng.choice(["rt ~ a + b*x", "hits ~ a + b*x"])), ""


FREQUENCY_TABLES = [build_choice_table, build_rating_table, build_histogram]
OTHER_TABLES = [build_counted_trials, build_word_list, build_condition_means]


@pytest.fixture(autouse=True)
def isolate_check(monkeypatch):
    monkeypatch.setattr(registry, "DATA_CHECKS", (check_unused_frequencies,))


def get_questioned_column(frame, model, **options):
    try:
        read_model_inputs(read_frame(frame), Spec.from_options(model, {"cluster": "none"} | options), screens_data=True)
    except AmbiguousDataError as question:
        return question.key.removeprefix("frequencies:")
    return ""


@pytest.mark.parametrize("build_case", FREQUENCY_TABLES + OTHER_TABLES)
def test_only_frequency_tables_raise_question(build_case):
    for seed in range(SEED_COUNT):
        frame, model, expected = build_case(np.random.default_rng(seed))
        assert get_questioned_column(frame, model) == expected, seed


@pytest.mark.parametrize("build_case", FREQUENCY_TABLES + OTHER_TABLES)
def test_detection_without_response_needs_name_of_count(build_case):
    for seed in range(SEED_COUNT):
        frame, _, name = build_case(np.random.default_rng(seed))
        assert find_frequency_column(read_frame(frame)) == (name if name in ("Freq", "n", "count") else ""), seed


def test_each_remedy_ends_question_and_gives_its_fit():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "how many": [30, 10, 5, 45]})
    assert find_frequency_column(read_frame(frame), response_column="y") == "how many"
    with pytest.raises(AmbiguousDataError, match=r"how many holds whole numbers from 5 to 45.*90 in all") as question:
        cogfit.fit(frame, "y ~ logistic(a + b*x)")
    assert question.value.evidence.heights == (30, 10, 5, 45)
    log_odds_ratios = [np.log(45 / 5 * 30 / 10), 0.0]
    for (_, changes), expected in zip(question.value.remedies, log_odds_ratios, strict=True):
        result = cogfit.fit(frame, "y ~ logistic(a + b*x)", **apply_remedy({}, changes))
        assert result.to_dict()["fits"][0]["parameters"]["b"]["estimate"] == pytest.approx(expected, abs=1e-5)


def test_category_table_is_questioned_only_if_counts_are_unused():
    frame = pd.DataFrame({"category": ["first", "second", "third"], "tally": [30, 12, 7]})
    tree = "tree first a\ntree second (1-a)*b\ntree third (1-a)*(1-b)"
    assert get_questioned_column(frame, tree, y="1") == "tally"
    assert get_questioned_column(frame, tree, y="tally") == ""
