"""Comparisons against closed forms, SciPy and simulation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import cogfit
from cogfit.cli import main
from cogfit.comparison.candidates import format_candidate_label, parse_candidate
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from cogfit.spec import Spec
from tests.helpers import get_finding_codes


def get_model_entries(result):
    """Return the entry of each model in a comparison result."""
    return result.to_dict()["models"]


def get_comparison_codes(result):
    """Return the finding codes of a comparison result."""
    return get_finding_codes(result.to_dict())


def simulate_participants(probability, trial_count, seed=0):
    """Simulate binomial counts from `probability`, of shape (participants, delays)."""
    participant_count, delay_count = probability.shape
    frame = pd.DataFrame(
        {
            "person": np.repeat(range(participant_count), delay_count),
            "x": np.tile(range(delay_count), participant_count),
            "n": trial_count,
        }
    )
    return frame.assign(y=np.random.default_rng(seed).binomial(trial_count, probability.ravel()))


@pytest.fixture
def two_factor_data(count_data):
    """Binomial counts at six values of x, crossed with a binary factor z."""
    return pd.concat(
        [count_data.assign(z=0), count_data.assign(z=1, y=count_data.y - [9, 4, 12, 3, 8, 6])], ignore_index=True
    )


def test_information_criteria_use_trial_count_and_give_model_weights(count_data):
    constant, curve = get_model_entries(cogfit.compare(count_data, ["p", "retention"], x="x", n="n"))
    trial_count = count_data.n.sum()
    proportion = count_data.y.sum() / count_data.n.sum()
    loglik = stats.binom.logpmf(count_data.y, count_data.n, proportion).sum()
    assert constant["loglik"] == pytest.approx(loglik)
    assert constant["aicc"] == pytest.approx(2 - 2 * loglik + 4 / (trial_count - 2))
    assert constant["bic"] == pytest.approx(np.log(trial_count) - 2 * loglik)
    assert curve["aic"] == pytest.approx(
        cogfit.fit(count_data, "retention", n="n").to_dict()["fits"][0]["stats"]["aic"]
    )
    assert np.log(curve["weights"]["bic"] / constant["weights"]["bic"]) == pytest.approx(
        (constant["bic"] - curve["bic"]) / 2
    )


def test_models_with_different_inputs_share_saturated_model(two_factor_data):
    frame = two_factor_data
    by_x, by_z = get_model_entries(cogfit.compare(frame, ["logistic(a + b*x)", "p + d*z"], n="n"))
    saturated_loglik = stats.binom.logpmf(frame.y, frame.n, frame.y / frame.n).sum()
    proportions = frame.groupby("z").y.transform("sum") / frame.groupby("z").n.transform("sum")
    assert by_z["g2"] == pytest.approx(2 * (saturated_loglik - stats.binom.logpmf(frame.y, frame.n, proportions).sum()))
    assert by_x["g2"] == pytest.approx(2 * (saturated_loglik - by_x["loglik"]))
    assert by_x["df"] == by_z["df"] == 10


def test_models_with_different_category_pooling_share_saturated_model():
    rows = [("a", 30, 10, 8, 32), ("b", 36, 0, 20, 20)]
    names = ["hit", "miss", "false_alarm", "correct_rejection"]
    frame = pd.DataFrame(
        [(bias, name, count) for bias, *values in rows for name, count in zip(names, values, strict=True) if count],
        columns=["bias", "category", "y"],
    )
    result = cogfit.compare(frame, ["two-high-threshold", "two-high-threshold with D by bias, g by bias"]).to_dict()
    tables = [[[30, 10], [36, 0]], [[8, 32], [20, 20]]]
    expected = sum(stats.chi2_contingency(table, correction=False, lambda_=0).statistic for table in tables)
    assert (result["models"][0]["g2"], result["models"][0]["df"]) == (pytest.approx(expected), 2)
    assert (result["tests"][0]["statistic"], result["tests"][0]["df"]) == (pytest.approx(expected), 2)


def test_row_layout_does_not_change_criterion_differences(count_data):
    trials = count_data.loc[count_data.index.repeat(count_data.n)]
    trials = trials.assign(y=(trials.groupby("x").cumcount() < trials.y).astype(int)).sample(frac=1, random_state=0)
    pairs = zip(
        get_model_entries(cogfit.compare(count_data, ["retention", "power"], n="n")),
        get_model_entries(cogfit.compare(trials, ["retention", "power"])),
        strict=True,
    )
    for by_counts, by_trials in pairs:
        assert by_trials["differences"] == pytest.approx(by_counts["differences"], abs=1e-5)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["y ~ a + b*x", "y ~ a + b*gappy"], {}, "fitted to 9 rows and .* to 8"),
        (["y ~ a + b*x", "log(y) ~ a + b*x"], {}, "predicts log\\(y\\)"),
        (["count ~ a + b*x", "count ~ a + b*x with poisson noise"], {}, "density .* poisson probability"),
        (["count ~ p", "retention"], {"y": "count", "n": 20, "objective": "sse"}, "Choose maximum likelihood"),
        (["y ~ a + b*x", "y ~ a"], {"priors": {"b": "normal(0, 1)"}}, "Remove the priors"),
        (["diffusion", "ex-gaussian"], {}, "joint density"),
        (["power", {"model": "power", "where": "x > 1"}], {}, "same for all"),
        (["power", "power"], {}, "listed twice"),
        (["power", "power with b"], {}, "cannot follow"),
        (["power", "exponential"], {"fix": {"q": 1}}, 'called "q"'),
        (["power", "exponential"], {"folds": 1}, "2 folds"),
    ],
)
def test_invalid_comparison_is_rejected(linear_data, models, options, message):
    frame = linear_data.assign(gappy=[*range(8), None], count=range(3, 12), upper=[0, 1, 1] * 3)
    with pytest.raises(cogfit.InputError, match=message):
        cogfit.compare(frame, models, **options)


def test_restriction_text_round_trips():
    text = 'ifelse(`made with` == "a, b", p, q) with p = 0.5, c free, q >= 0, q <= 1, q by group, student-t noise'
    model, options = parse_candidate(text)
    assert model == 'ifelse(`made with` == "a, b", p, q)'
    assert format_candidate_label(model, Spec.from_options(model, options)) == text


def test_nested_test_with_estimated_noise_is_f_test(linear_data):
    (test,) = cogfit.compare(linear_data, ["y ~ a + b*x", "y ~ m"]).to_dict()["tests"]
    assert (test["restricted"], test["restrictions"], test["reference"]) == ("y ~ m", {"b": 0}, "F")
    assert test["p"] == pytest.approx(stats.linregress(linear_data.x, linear_data.y).pvalue, rel=1e-6)


@pytest.mark.parametrize(
    ("restricted_model", "full_model", "expected"),
    [
        ("exponential", "top*keep^x + floor", ({"floor": 0}, [], "chi-square")),
        ("exponential", "exponential with c free, c >= 0", ({"c": 0}, ["c"], "chi-square mixture")),
        (
            "(1 - c)*exp(-b*(x + 1)) + c",
            {"model": "a*exp(-b*(x + 1)) + c", "constraints": "a + c <= 1"},
            ({}, ["a + c <= 1"], "chi-square mixture"),
        ),
        ("p", "exponential with c free", "withheld"),
        ("power", "exponential with c free", None),
        ("exponential", "exponential with c free, c >= 0.1", None),
    ],
)
def test_nesting_is_detected_only_when_present(count_data, restricted_model, full_model, expected):
    tests = cogfit.compare(count_data, [restricted_model, full_model], x="x", n="n", folds=0).to_dict()["tests"]
    if expected is None:
        assert tests == []
    elif expected == "withheld":
        assert [(test["df"], test["p"]) for test in tests] == [(2, None)]
    else:
        assert [(test["restrictions"], test["on_bound"], test["reference"]) for test in tests] == [expected]


def test_boundary_test_has_nominal_type_1_error_rate():
    frame = simulate_participants(np.tile(0.9 * np.exp(-0.3 * np.arange(10)), (1500, 1)), 400)
    result = cogfit.compare(frame, ["exponential", "exponential with c free, c >= 0"], n="n", by="person", folds=0)
    result = result.to_dict()
    p_values = np.array([participant["tests"][0]["p"] for participant in result["people"]])
    assert 0.035 < np.mean(p_values < 0.05) < 0.065  # a χ²(1) reference would give 0.025
    assert 0.01 < result["tests"][0]["p"] < 0.99  # a χ² reference for the sum on 1,500 df would give 1


def test_leave_one_out_score_matches_least_squares(linear_data):
    expected = 0.0
    for row in linear_data.index:
        training_rows = linear_data.drop(row)
        fit = np.polynomial.Polynomial.fit(training_rows.x, training_rows.y, 1)
        expected += stats.norm.logpdf(
            linear_data.y[row], fit(linear_data.x[row]), np.std(training_rows.y - fit(training_rows.x))
        )
    assert get_model_entries(cogfit.compare(linear_data, ["y ~ a + b*x"], folds=9))[0]["cv"] == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("options", [{"n": "n"}, {"noise": "poisson"}])
def test_cross_validation_penalty_is_about_one_per_parameter(options):
    """Stone's theorem. Holding out whole conditions would cost far more, and holding out nothing would cost 0."""
    frame = simulate_participants(np.tile([0.1, 0.08, 0.06], (600, 1)), 1000)
    (model,) = get_model_entries(cogfit.compare(frame, ["a + b*x + c*x^2"], by="person", **options))
    assert (model["loglik"] - model["cv"]) / 600 == pytest.approx(3 * (1 + 1 / 18), rel=0.07)


def test_learning_model_is_cross_validated_on_later_trials_only():
    frame = simulate_example(MODELS["win-stay-lose-shift"]).query("block == 1").head(40).reset_index()
    (model,) = get_model_entries(cogfit.compare(frame, ["win-stay-lose-shift"], y="choice", folds=2))
    won = frame.reward[:-1].to_numpy() > 0
    stayed = frame.choice[1:].to_numpy() == frame.choice[:-1].to_numpy()
    expected = 0.0
    for split_index in (19, 29):  # transitions into trials 21 to 30, and 31 to 40
        rates = [stayed[:split_index][won[:split_index] == outcome].mean() for outcome in (False, True)]
        expected += stats.bernoulli.logpmf(
            stayed[split_index : split_index + 10], np.take(rates, won[split_index : split_index + 10])
        ).sum()
    assert model["cv"] == pytest.approx(expected, abs=0.01)


def test_held_out_time_does_not_constrain_shift():
    times = np.append(0.5 + np.random.default_rng(0).lognormal(-1.5, 0.6, 80), 0.2)
    result = cogfit.compare(pd.DataFrame({"y": times}), ["shifted-lognormal", "ex-gaussian"])
    assert get_model_entries(result)[0]["impossible"]
    assert "cross-validation" in get_comparison_codes(result)


def test_averaging_that_changes_best_model_is_flagged():
    """The chapter's persons A and B, who both follow the retention model."""
    delays = np.arange(11)
    frame = simulate_participants(expit([3 * 0.8**delays, 3.2 * 0.4**delays]), 20_000)
    result = cogfit.compare(frame, ["retention", "power"], n="n", by="person")
    summary = result.to_dict()
    assert (summary["winner"], summary["pooled"]["winner"]) == ("retention", "power")
    assert [model["shares"]["bic"] for model in summary["models"]] == [1, 0]
    assert get_comparison_codes(result) == ["averaging"]
    assert result.to_frame().groupby("model").aic.sum()["power"] == pytest.approx(summary["models"][1]["aic"])
    assert get_comparison_codes(cogfit.compare(frame, ["retention", "power"], n="n")) == ["people-pooled"]


def test_participant_with_saturated_fit_is_excluded_from_all_sums(linear_data):
    frame = linear_data.assign(group=["long"] * 7 + ["short"] * 2)
    result = cogfit.compare(frame, ["y ~ m", "y ~ a + b*x"], by="group")
    expected = cogfit.compare(frame.head(7), ["y ~ m", "y ~ a + b*x"])
    assert [model["aic"] for model in get_model_entries(result)] == pytest.approx(
        [model["aic"] for model in get_model_entries(expected)]
    )
    assert "left-out" in get_comparison_codes(result)


def test_cross_validation_selects_all_or_none_model_on_its_data():
    model = MODELS["all-or-none"]
    result = cogfit.compare(
        simulate_example(model), ["incremental", "all-or-none"], criterion="cv", **model.documentation.example.options
    )
    assert result.to_dict()["winner"] == "all-or-none"


def test_compare_command_matches_python_api_and_html_is_escaped(count_data, tmp_path, capsys):
    path = tmp_path / "counts.csv"
    count_data.to_csv(path, index=False)
    assert main(["compare", str(path), "--models", "power", "retention", "--n", "n", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == cogfit.compare(count_data, ["power", "retention"], n="n").to_dict()
    html = cogfit.compare(count_data, {"<b>mine</b>": "power", "theirs": "retention"}, n="n")._repr_html_()
    assert "&lt;b&gt;mine" in html
    assert "<b>" not in html
