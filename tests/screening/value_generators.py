"""Seeded generators of tables with one kind of faulty value, and of valid tables that resemble them.

`python -m tests.screening.value_generators` prints each generator's rate of questions over 300 seeds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from cogfit.data.io.reading import read_table
from cogfit.errors import AmbiguousDataError
from cogfit.problem.model_inputs import read_model_inputs
from cogfit.spec import Spec


class Case(NamedTuple):
    frame: pd.DataFrame
    model: str
    options: dict
    # For a faulty table: the table that the first remedy must be equivalent to.
    clean_frame: pd.DataFrame | None = None


def find_question(case):
    spec = Spec.from_options(case.model, case.options)
    try:
        read_model_inputs(read_table(case.frame, spec), spec, screens_data=True)
    except AmbiguousDataError as question:
        return question
    return None


def draw_size(rng, minimum=60, maximum=1500):
    return int(np.exp(rng.uniform(np.log(minimum), np.log(maximum))))


def draw_times(rng, size):
    if rng.random() < 0.5:
        times = rng.normal(rng.uniform(380, 600), rng.uniform(25, 60), size)
        return np.round(times + rng.exponential(rng.uniform(70, 250), size))
    return np.round(rng.uniform(150, 300) + rng.lognormal(rng.uniform(5.3, 6.2), rng.uniform(0.3, 0.6), size))


def draw_mask(rng, size, minimum=0.01, maximum=0.12):
    return rng.permutation(size) < max(round(size * rng.uniform(minimum, maximum)), 1)


def build_time_case(rng, times, faulty_mask=None, names=("rt", "latency", "RT_ms", "Reaktionszeit"), **columns):
    name = str(rng.choice(names))
    frame = pd.DataFrame({"load": rng.integers(1, 6, len(times)), name: times, **columns})
    clean_frame = None if faulty_mask is None else frame[~faulty_mask]
    if rng.random() < 0.5:
        return Case(frame, "ex-gaussian", {"y": name}, clean_frame)
    return Case(frame, f"{name} ~ a + b*load", {}, clean_frame)


def build_line_case(x, y, faulty_mask=None):
    frame = pd.DataFrame({"v1": x, "v2": y})
    return Case(frame, "v2 ~ a + b*v1", {}, None if faulty_mask is None else frame[~faulty_mask])


def generate_coded_times(rng):
    times = draw_times(rng, draw_size(rng))
    mask = draw_mask(rng, len(times))
    if rng.random() < 0.5:
        return build_time_case(rng, np.where(mask, rng.choice([999, 99, -1, 0, -999]), times / 1000), mask)
    return build_time_case(rng, np.where(mask, rng.choice([9999, 99999, -1, 0, -99]), times), mask)


def generate_interior_code(rng):
    times = np.r_[draw_times(rng, draw_size(rng, 150)), 1400]
    mask = draw_mask(rng, len(times), 0.06, 0.12)
    return build_time_case(rng, np.where(mask, 999, times), mask | (times == 999))


def generate_coded_ratings(rng):
    size = draw_size(rng)
    mask = draw_mask(rng, size, 0.04, 0.1)
    ratings = 1 + rng.binomial(rng.choice([4, 6]), rng.uniform(0.35, 0.65), size)
    return build_line_case(rng.normal(size=size), np.where(mask, rng.choice([99, -9, -99, 88, -1]), ratings), mask)


def generate_coded_predictor(rng):
    size = draw_size(rng, 30, 400)
    ages, mask = rng.integers(18, rng.choice([30, 60, 80]), size), draw_mask(rng, size)
    scores = 300 + 4 * ages + rng.normal(0, 30, size)
    return build_line_case(np.where(mask, rng.choice([999, -999, -99, 9999, -1, 888]), ages), scores, mask)


def generate_timeouts(rng):
    times = draw_times(rng, draw_size(rng))
    limit = 500 * np.ceil(times.max() * rng.uniform(1.15, 2) / 500)
    mask = draw_mask(rng, len(times), 0.04, 0.15)
    recorded = limit + rng.integers(0, rng.choice([1, 17]), len(times))
    return build_time_case(rng, np.where(mask, recorded, times) / rng.choice([1, 1000]), mask)


def generate_clipped_times(rng):
    times = draw_times(rng, draw_size(rng, 150))
    limit = np.round(np.quantile(times, rng.uniform(0.8, 0.92)), -1)
    return build_time_case(rng, np.minimum(times, limit), times >= limit)


def generate_blank_slow_trials(rng):
    times = draw_times(rng, draw_size(rng, 200))
    return build_time_case(rng, np.where(times > np.quantile(times, rng.uniform(0.75, 0.93)), np.nan, times))


def generate_absent_slow_trials(rng):
    times = draw_times(rng, draw_size(rng, 600))
    return Case(pd.DataFrame({"y": times[times < np.quantile(times, rng.uniform(0.7, 0.85))]}), "ex-gaussian", {})


def generate_third_code(rng):
    size = draw_size(rng)
    levels, mask = rng.integers(1, 6, size), draw_mask(rng, size, 0.01, 0.07)
    correct = rng.random(size) < 1 / (1 + np.exp(1.5 - 0.7 * levels))
    frame = pd.DataFrame({"level": levels, "hit": np.where(mask, rng.choice([2, 3, -1, 9, 99]), correct)})
    formula = rng.choice(["logistic(a + b*level)", "1/(1 + exp(-a - b*level))"])
    return Case(frame, f"hit ~ {formula}", {}, frame[~mask])


def generate_signed_times(rng):
    times = draw_times(rng, draw_size(rng, 60, 300)) / 1000
    is_lower = draw_mask(rng, len(times), 0.05, 0.5)
    frame = pd.DataFrame({"t": times, "side": 1 - is_lower})
    options = {"y": "t", "columns": {"upper": "side"}}
    return Case(frame.assign(t=np.where(is_lower, -times, times)), "diffusion", options, frame)


def generate_percentages(rng):
    delays, trials = np.arange(rng.integers(5, 12)), rng.choice([20, 40, 150, 200, 500])
    percentages = np.round(100 * rng.binomial(trials, 0.9 * np.exp(-0.05 * delays)) / trials)
    name = str(rng.choice(["score", "correct", "Acc"]))
    frame = pd.DataFrame({"delay": delays, name: percentages, "total": trials})
    return Case(frame, f"{name} ~ a*exp(-b*delay)", {"n": "total"}, frame.assign(**{name: percentages / 100}))


def draw_errors(rng, size, guess_rate):
    errors = rng.vonmises(0, rng.uniform(3, 25), size)
    return np.where(rng.random(size) < guess_rate, rng.uniform(-np.pi, np.pi, size), errors)


def generate_angles(rng, scale):
    frame = pd.DataFrame({"y": draw_errors(rng, draw_size(rng, 100), rng.uniform(0.12, 0.5))})
    return Case(frame * scale, "memory-mixture", {}, frame)


def generate_screens(rng):
    size = draw_size(rng, 30, 300)
    labels = rng.choice([["probe", "fixation"], ["Ziel", "Kreuz"], ["s2", "s1"], ["test", "feedback"]])
    is_screen = np.arange(2 * size) % 2 == 1
    screen_times = rng.choice([300, 500, 1000]) + rng.integers(0, 17, 2 * size)
    if rng.random() < 0.5:
        screen_times = draw_times(rng, 2 * size) * 1.5
    columns = {"part": labels[is_screen.astype(int)]}
    columns["key"] = np.where(is_screen, None, rng.choice(["f", "j"], 2 * size))
    columns["ok"] = np.where(is_screen, np.nan, rng.random(2 * size) < 0.8)
    return build_time_case(rng, np.where(is_screen, screen_times, draw_times(rng, 2 * size)), is_screen, **columns)


def generate_summary_row(rng):
    size = draw_size(rng, 6, 200)
    frame = pd.DataFrame({"dose": rng.integers(1, 20, size)})
    frame["score"] = np.round(200 + 9 * frame.dose + rng.normal(0, 20, size))
    summary = frame.sum() if rng.random() < 0.4 else frame.mean().round(rng.integers(1, 7))
    return Case(pd.concat([frame, summary.to_frame().T], ignore_index=True), "score ~ a + b*dose", {}, frame)


def generate_valid_times(rng):
    times = draw_times(rng, draw_size(rng, 20, 5000))
    resolution = rng.choice([1, 1, 1, 10, 16.67, 50])
    return build_time_case(rng, np.round(times / resolution) * resolution / rng.choice([1, 1000]))


def generate_true_999(rng):
    times = draw_times(rng, draw_size(rng))
    return build_time_case(rng, times - np.sort(times)[-rng.choice([1, 1, 20])] + 999, names=["score"])


def generate_random_blanks(rng):
    size = draw_size(rng)
    times = draw_times(rng, size) if rng.random() < 0.7 else np.round(rng.normal(700, 80, size))
    return build_time_case(rng, np.where(draw_mask(rng, size, 0.02, 0.25), np.nan, times))


def generate_differences(rng):
    differences = rng.normal(rng.uniform(0, 3), 1, draw_size(rng, 20)) * rng.choice([1, 3, 40])
    return build_time_case(rng, np.round(differences), names=["rt_difference"])


def generate_counts(rng):
    size = draw_size(rng, 10)
    return build_line_case(rng.integers(0, 10, size), rng.poisson(np.exp(rng.uniform(-2, 4.6)), size))


def generate_ratings(rng):
    size = draw_size(rng, 15)
    ratings = rng.binomial(rng.choice([2, 4, 6, 8, 9]), rng.uniform(0.25, 0.7), size) + rng.choice([0, 1, -2])
    return build_line_case(rng.integers(0, 5, size), ratings)


def generate_bounded_scores(rng):
    size = draw_size(rng, 10)
    scores = np.round(rng.normal(rng.uniform(10, 95), rng.uniform(5, 25), size))
    return build_line_case(rng.integers(18, 100, size), np.clip(scores, 0, rng.choice([99, 100])))


def generate_design_levels(rng):
    designs = [[1, 3, 9], [0, 100, 110, 120], [1, 9, 99, 999], [-1, 1], [-1, 0, 1, 2], [1, 5, 25, 99], [0, 30, 40, 50]]
    levels, size = designs[rng.integers(len(designs))], draw_size(rng, 8, 300)
    x = np.resize(levels, size) if rng.random() < 0.5 else rng.choice(levels, size)
    return build_line_case(x, np.round(50 + 10 * np.log(x + 2) + rng.normal(0, 3, size), 1))


def generate_small_curves(rng):
    x = np.arange(rng.integers(5, 14))
    y = 99 * np.exp(-rng.uniform(0.1, 1.5) * x) + np.r_[0, rng.normal(0, 2, len(x) - 1)]
    return build_line_case(x, np.round(y if rng.random() < 0.5 else 99 - y))


def generate_full_circle(rng):
    errors = draw_errors(rng, draw_size(rng, 20), rng.choice([0, 0, 0.02, 0.3]))
    transform = [np.positive, np.abs, lambda values: values % (2 * np.pi)][rng.integers(3)]
    return Case(pd.DataFrame({"y": transform(errors)}), "memory-mixture", {})


def generate_conditions(rng):
    size = draw_size(rng, 24)
    labels = rng.choice([["valid", "neutral"], ["no feedback", "feedback"], ["speed", "accuracy"]])
    codes = np.arange(size) % 2 if rng.random() < 0.5 else rng.integers(0, 2, size)
    columns = {"condition": labels[codes], "key": rng.choice(["f", "j"], size), "ok": rng.random(size) < 0.8}
    columns["cue_side"] = np.where(codes, None, rng.choice(["left", "right"], size))
    return build_time_case(rng, draw_times(rng, size) * (1 + rng.uniform(0, 1) * codes), **columns)


# The kind of question that each generator must raise.
FAULTY_GENERATORS = {
    "coded times": ("missing-code", generate_coded_times),
    "interior code": ("missing-code", generate_interior_code),
    "coded ratings": ("missing-code", generate_coded_ratings),
    "coded predictor": ("missing-code", generate_coded_predictor),
    "timeouts": ("timeout", generate_timeouts),
    "clipped times": ("timeout", generate_clipped_times),
    "blank slow trials": ("deadline", generate_blank_slow_trials),
    "absent slow trials": ("deadline", generate_absent_slow_trials),
    "third code": ("third-code", generate_third_code),
    "signed times": ("signed-times", generate_signed_times),
    "percentages": ("percentages", generate_percentages),
    "half circle": ("half-circle", partial(generate_angles, scale=0.5)),
    "degrees": ("degrees", partial(generate_angles, scale=180 / np.pi)),
    "orientation degrees": ("degrees", partial(generate_angles, scale=90 / np.pi)),
    "screens": ("non-trial-rows", generate_screens),
    "summary row": ("summary-row", generate_summary_row),
}
VALID_GENERATORS = {
    "times": generate_valid_times,
    "true 999": generate_true_999,
    "random blanks": generate_random_blanks,
    "differences": generate_differences,
    "counts": generate_counts,
    "ratings": generate_ratings,
    "bounded scores": generate_bounded_scores,
    "design levels": generate_design_levels,
    "small curves": generate_small_curves,
    "full circle": generate_full_circle,
    "conditions": generate_conditions,
}


def list_question_kinds(generate_case, seed_count):
    questions = (find_question(generate_case(np.random.default_rng(seed))) for seed in range(seed_count))
    return [question.key.partition(":")[0] if question else "none" for question in questions]


if __name__ == "__main__":
    generators = {name: generate for name, (_, generate) in FAULTY_GENERATORS.items()} | VALID_GENERATORS
    for generator_name, generate in generators.items():
        print(generator_name, pd.Series(list_question_kinds(generate, 300)).value_counts().to_dict())
