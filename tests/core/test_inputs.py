"""How data columns are bound to the library models' inputs, and how they are detected."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.data.io.reading import read_table
from cogfit.data.selection import compute_combination_codes
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from cogfit.suggestions.ranking import rank_candidates
from tests.helpers import fit_all_units


def fit_with_example_options(data, name, **options):
    """Fit the model `name` with its example's options, overridden by `options`, and return every unit's fit."""
    return fit_all_units(data, name, **{**MODELS[name].documentation.example.options, **options})


def test_pooled_learning_model_resets_state_for_each_interleaved_participant():
    frames = [simulate_example(MODELS["q-learning"], seed)[:50].assign(subject=seed) for seed in (1, 2)]
    interleaved = pd.concat(frames).sort_index(kind="stable")
    fixed_values = {"alpha": 0.3, "beta": 2}
    separate_loglik = sum(
        fit["stats"]["loglik"]
        for fit in fit_with_example_options(interleaved, "q-learning", fix=fixed_values, by="subject")
    )
    assert fit_with_example_options(interleaved, "q-learning", fix=fixed_values)[0]["stats"]["loglik"] == pytest.approx(
        separate_loglik
    )


def test_learning_model_rejects_resampling_bootstrap():
    with pytest.raises(cogfit.InputError, match="cannot be resampled"):
        fit_with_example_options(
            simulate_example(MODELS["q-learning"]), "q-learning", intervals="bootstrap", bootstrap="resampling"
        )


def test_negative_time_and_shift_at_minimum_time_errors_name_row():
    data = simulate_example(MODELS["shifted-wald"])
    with pytest.raises(cogfit.InputError, match=r"(?i)row 3\b.*rt is -0.3"):
        fit_with_example_options(data.assign(rt=data.rt.where(data.index != 3, -0.3)), "shifted-wald")
    with pytest.raises(cogfit.InputError, match=rf"(?i)row {data.rt.argmin()}\b.*t0 is fixed at"):
        fit_with_example_options(data, "shifted-wald", fix={"t0": data.rt.min()})


def test_subsampled_search_keeps_shift_below_minimum_time():
    times = 0.3 + np.random.default_rng(0).wald(0.3, 2, 6000)
    times[4321] = 0.12
    (fit,) = fit_with_example_options(pd.DataFrame({"rt": times}), "shifted-wald")
    assert 0 <= fit["parameters"]["t0"]["estimate"] < 0.12
    assert "not-converged" not in [finding["code"] for finding in fit["findings"]]


def test_glob_pattern_selects_multiple_columns():
    data = simulate_example(MODELS["memory-swap"])[:150]
    assert fit_with_example_options(data, "memory-swap", columns={"lures": "LURE*"}) == fit_with_example_options(
        data, "memory-swap"
    )


@pytest.mark.parametrize(
    "name",
    [
        *("signal-detection", "signal-detection-yes-no", "two-high-threshold", "pair-clustering", "q-learning"),
        *("simple-transpositions", "hyperbolic-discounting", "prospect-theory", "memory-mixture"),
    ],
)
def test_task_is_detected_from_column_names(name):
    options = rank_candidates(read_table(simulate_example(MODELS[name])))[0].options
    expected = {
        key: value for key, value in MODELS[name].documentation.example.options.items() if key not in ("vary", "fix")
    }
    assert {key: value for key, value in options.items() if value} == expected | {"model": name}


def test_old_new_labels_map_to_correct_condition():
    ratings = pd.DataFrame({"studied": ["new", "old"] * 30, "confidence": np.arange(60) // 2 % 6 + 1})
    assert rank_candidates(read_table(ratings))[0].options["columns"] == {
        "old": 'studied == "old"',
        "rating": "confidence",
    }


def test_combination_codes_stay_distinct_and_ordered_beyond_integer_range():
    rows = np.random.default_rng(0).integers(300, size=(2000, 12))
    rows[1000:, :11] = rows[:1000, :11]
    expected = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    assert np.array_equal(compute_combination_codes(list(1.0 * rows.T), len(rows)), expected)
