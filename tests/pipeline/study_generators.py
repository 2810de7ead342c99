"""Seeded studies with varied column names, labels and sizes, and valid tables that resemble them."""

import numpy as np
import pandas as pd

IDENTIFIER_NAMES = ("subj_idx", "SubjNum", "VPNr", "workerId", "participant_code", "prolific_pid", "monkey", "sbj")
UNKNOWN_NAMES = ("Tier", "koehenkilo", "uczestnik", "被験者", "denek", "V1", "kod", "Testperson")
DESIGN_NAMES = ("block", "Block_Nr", "session", "item", "stimulus", "condition", "word", "list", "run", "image_id")


def build_labels(rng, count):
    style = rng.integers(4)
    if style == 0:
        return np.arange(1, count + 1)
    if style == 1:
        return rng.choice(np.arange(100, 999), count, replace=False)
    if style == 2:
        return np.array([f"{rng.choice(list('TKM'))[0]}{index}" for index in range(count)])
    return np.array(["".join(rng.choice(list("abcdefghiklmnor"), 6)) for _ in range(count)])


def generate_study(rng, name, label_sd=1.0, trial_numbers=None):
    """Return rows of x and y under the labels in column `name`. `trial_numbers` is "restart", "continue" or None."""
    label_count, trial_count = rng.integers(8, 30), rng.integers(16, 60)
    codes = np.repeat(np.arange(label_count), trial_count)
    x = rng.integers(1, 7, len(codes))
    y = 5 + 0.3 * x + rng.normal(0, label_sd, label_count)[codes] + rng.normal(size=len(codes))
    frame = pd.DataFrame({name: build_labels(rng, label_count)[codes], "x": x, "y": y * rng.choice([0.1, 1, 100])})
    if trial_numbers:
        frame["trial"] = 1 + np.arange(len(frame)) % (trial_count if trial_numbers == "restart" else len(frame))
    return frame


def generate_identified_study(rng):
    return generate_study(rng, rng.choice(IDENTIFIER_NAMES), trial_numbers=rng.choice([None, "restart"]))


def generate_anonymous_study(rng):
    return generate_study(rng, rng.choice(UNKNOWN_NAMES), trial_numbers=rng.choice([None, "restart"]))


def generate_study_without_participants(rng):
    kind, name = rng.integers(5), rng.choice(UNKNOWN_NAMES)
    if kind == 0:  # a design column, whose levels differ
        return generate_study(rng, rng.choice(DESIGN_NAMES), trial_numbers=rng.choice([None, "restart"]))
    if kind == 1:  # parts of one session
        return generate_study(rng, name, trial_numbers="continue")
    if kind == 2:  # labels that do not affect the response
        return generate_study(rng, name, label_sd=0)
    frame = generate_study(rng, name, label_sd=0)
    codes = pd.factorize(frame[name])[0]
    frame = frame.assign(**{name: codes + 1, "y": frame.y / frame.y.std() + 3 * np.exp(-codes / codes.max())})
    return frame if kind == 3 else frame.sample(frac=1, random_state=0)  # a learning curve, or a shuffled factor


def generate_files(rng, has_copy):
    """Return frames by file name, from one design. With `has_copy`, the last repeats the first, perhaps edited."""
    file_count, row_count = rng.integers(2, 25), rng.integers(60, 200)
    x, is_binary = rng.integers(1, 5, row_count), rng.random() < 0.5
    frames = {}
    for index in range(file_count):
        accuracy = rng.uniform(0.6, 0.8) if index == 0 else rng.uniform(0.7, 1.1)
        y = 1 * (rng.random(row_count) < accuracy) if is_binary else np.round(rng.normal(500 + 20 * x, 80))
        frames[f"p{index + 1}.csv"] = pd.DataFrame({"x": x, "y": y})
    if has_copy:
        copy, edit = frames["p1.csv"].copy(), rng.integers(4)
        if edit == 1:
            copy = copy[: row_count * 3 // 4]
        elif edit == 2:
            copy = copy.drop(index=rng.integers(row_count))
        elif edit == 3:
            copy.loc[rng.integers(row_count), "y"] = 1
        frames[str(rng.choice(["p1 (1).csv", "p1 - Kopie.csv", "p99.csv"]))] = copy
    return frames
