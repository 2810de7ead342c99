"""Compare curves and choice rules with scalar implementations of their equations."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cogfit
from cogfit.models import MODELS


def compute_logistic(value):
    return 1 / (1 + math.exp(-value))


def compute_predictions(frame, name, values, **options):
    """Return the prediction for each row from a complete fit with every parameter fixed."""
    fit = cogfit.fit(frame.assign(y=10), name, n=10, fix=values, **options).fit
    dataset = fit.prepared.dataset
    return dataset.expand_to_rows(fit.fitted_values)[np.argsort(dataset.selection.rows)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("power", 0.7 * 4**-0.4 + 0.1),
        ("exponential", 0.7 * math.exp(-1.2) + 0.1),
        ("hyperbolic", 0.7 / 2.2 + 0.1),
        ("logarithmic", 0.7 - 0.4 * math.log(4)),
    ],
)
def test_forgetting_curves_match_equations_with_asymptote(name, expected):
    actual = MODELS[name].predict(x=np.array([3.0, 1e40]), a=0.7, b=0.4, c=0.1)
    assert_allclose(actual, [expected, 0.1], rtol=1e-14)


@pytest.mark.parametrize("name", ["power", "exponential", "hyperbolic", "logarithmic"])
def test_fit_recovers_free_asymptote(name):
    x, true_parameters = np.arange(60.0), {"a": 900.0, "b": 140.0 if name == "logarithmic" else 0.4, "c": 450.0}
    y = MODELS[name].predict(x=x, **true_parameters) + np.random.default_rng(0).normal(0, 1, 60)
    actual = cogfit.fit(pd.DataFrame({"x": x, "y": y}), name, free="c").to_dict()["fits"][0]["parameters"]
    assert_allclose([actual[key]["estimate"] for key in true_parameters], list(true_parameters.values()), rtol=0.02)


@pytest.mark.parametrize(
    ("shape", "reference"),
    [
        ("logistic", stats.logistic(2, 1 / 3)),
        ("normal", stats.norm(2, 1 / 3)),
        ("weibull", stats.weibull_min(3, scale=2)),
        ("gumbel", stats.gumbel_l(2, 1 / (3 * math.log(10)))),
    ],
)
def test_psychometric_functions_match_scipy(shape, reference, check_derivatives):
    predict = partial(MODELS[f"psychometric-{shape}"].predict, x=(x := np.array([0, 0.5, 1.9, 2, 2.2, 4, 1e6])))
    values = {"threshold": 2.0, "slope": 3.0, "guess": 0.25, "lapse": 0.02}
    assert_allclose(predict(**values), 0.25 + 0.73 * reference.cdf(x), rtol=1e-13)
    check_derivatives(predict, values)


def test_fit_recovers_decreasing_psychometric_function():
    x = np.arange(400.0, 1700, 200)
    frame = pd.DataFrame({"x": x, "y": 0.02 + 0.95 * stats.norm.sf(x, 900, 200)})
    actual = cogfit.fit(frame, "psychometric-normal", n=1000).to_dict()["fits"][0]["parameters"]
    assert_allclose([entry["estimate"] for entry in actual.values()], [900, -1 / 200, 0.02, 0.03], rtol=1e-6)


def test_free_recall_matches_reference_loop_for_each_list_grouping():
    def compute_recall_probability(age, ages):
        similarities = [math.exp(-12 * abs(math.log(age / other))) for other in ages]
        return min(1, sum(compute_logistic(8 * (similarity / sum(similarities) - 0.55)) for similarity in similarities))

    lists = {"short": [3.0, 5, 7], "long": [5.0, 6, 7, 8, 9, 10, 11]}
    frame = pd.DataFrame([(kind, age) for kind, ages in lists.items() for age in ages] * 2, columns=["kind", "x"])
    expected = [compute_recall_probability(age, lists[kind]) for kind, age in frame.to_numpy()]
    for options in ({"by": "kind"}, {"columns": {"list": "kind"}}, {"by": "kind", "noise": "normal"}):
        assert_allclose(compute_predictions(frame, "simple-free", {"c": 12, "s": 8, "t": 0.55}, **options), expected)


@pytest.mark.parametrize("r", [1, 2])
def test_categorization_matches_reference_loop(r):
    coordinates = np.random.default_rng(0).normal(size=(9, 3))
    frame = pd.DataFrame(coordinates, columns=["d1", "d2", "d3"]).assign(trained=[*"AAABB", *[None] * 4])
    groups, weights = (coordinates[:3], coordinates[3:5]), np.array([0.5, 0.1, 0.4])

    def compute_similarity(stimulus, other):
        return math.exp(-1.5 * (weights @ np.abs(stimulus - other) ** r) ** (1 / r))

    exemplar_strengths = (
        np.array(
            [
                [sum(compute_similarity(stimulus, other) for other in group) for group in groups]
                for stimulus in coordinates
            ]
        )
        ** 2
    )
    prototype_strengths = np.array(
        [[compute_similarity(stimulus, group.mean(axis=0)) for group in groups] for stimulus in coordinates]
    )
    values = {"c": 1.5, "w1": 0.5, "share2": 0.2, "bias": 0.4, "r": r}
    for name, strengths, extra in (("gcm", exemplar_strengths, {"gamma": 2}), ("prototype", prototype_strengths, {})):
        actual = compute_predictions(
            frame, name, values | extra, columns={"dimensions": "d*", "member": 'trained == "A"'}
        )
        assert_allclose(actual, 0.4 * strengths[:, 0] / (strengths @ [0.4, 0.6]), rtol=1e-12)


def test_category_without_training_items_is_rejected():
    frame = pd.DataFrame({"d": [1, 2, 3], "member": [1, 1, None]})
    with pytest.raises(cogfit.InputError, match="No training item has member = 0"):
        compute_predictions(frame, "gcm", {}, columns={"dimensions": "d"})


def test_discounting_applies_to_delayed_sooner_amount():
    frame = pd.DataFrame({"x": [30, 30], "sooner": [50, 50], "later": [80, 80], "sooner_delay": [0, 10]})
    values = {"k": 0.02, "beta": 0.1}
    assert_allclose(
        compute_predictions(frame, "hyperbolic-discounting", values), [0.5, compute_logistic(0.1 * (50 / 1.2 - 50))]
    )
    expected = [
        compute_logistic(0.1 * (50 * math.exp(-scaled_delay) - 80 * math.exp(-0.6))) for scaled_delay in (0, 0.2)
    ]
    assert_allclose(compute_predictions(frame, "exponential-discounting", values), expected)


def test_prospect_theory_matches_equations(check_derivatives):
    def compute_decision_weight(p):
        return p**0.61 / (p**0.61 + (1 - p) ** 0.61) ** (1 / 0.61)

    frame = pd.DataFrame({"gain": [9, 9, 0, 5], "loss": [-4, 0, 9, 0], "probability": [0.1, 0.5, 0.7, 1]})
    frame["sure"] = [0, 3, -2, 4]
    value_differences = [
        compute_decision_weight(0.1) * 9**0.88 - 2.25 * compute_decision_weight(0.9) * 4**0.88,
        compute_decision_weight(0.5) * 9**0.88 - 3**0.88,
        2.25 * (2**0.88 - compute_decision_weight(0.3) * 9**0.88),
        5**0.88 - 4**0.88,
    ]
    values = {"alpha": 0.88, "lambda": 2.25, "beta": 0.5, "gamma": 0.61}
    assert_allclose(
        compute_predictions(frame, "prospect-theory", values),
        [compute_logistic(0.5 * difference) for difference in value_differences],
    )
    inputs = {name: column.to_numpy(float) for name, column in frame.items()}
    check_derivatives(partial(MODELS["prospect-theory"].predict, **inputs), values)
