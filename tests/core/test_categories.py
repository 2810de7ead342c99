"""The multinomial observation model, and the recognition, tree and transposition models that use it."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cogfit
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from tests.helpers import fit_single_unit

COUNTS = np.array([[61, 48, 40, 27, 16, 8], [14, 18, 22, 29, 41, 76]])
RATINGS = pd.DataFrame({"old": np.repeat([0, 1], 6), "rating": np.tile(range(1, 7), 2), "y": COUNTS.ravel()})
TREE_EQUATIONS = "4\nold hit D\nold hit (1-D)*g\nold miss (1-D)*(1-g)\nnew fa (1-D)*g\nnew cr D + (1-D)*(1-g)\n"
CATEGORY_COUNTS = pd.DataFrame({"category": ["hit", "miss", "fa", "cr"], "y": [80, 20, 15, 45]})


def get_estimates(fit):
    """Return the estimates of the parameters and derived quantities by name."""
    return {name: entry["estimate"] for name, entry in (fit["parameters"] | fit["derived"]).items()}


def compute_rating_probabilities(name, first, second, *criteria):
    """Return the (new, old) × rating probabilities. `first` and `second` are the model's two memory parameters."""
    edges = np.array([-np.inf, *criteria, np.inf])
    if name == "signal-detection":
        return np.diff([stats.norm.cdf(edges), stats.norm.cdf(edges, first, second)])
    probabilities = np.diff([stats.norm.cdf(edges), stats.norm.cdf(edges, second)])
    return np.array([probabilities[0], (1 - first) * probabilities[1] + first * (np.arange(6) == 5)])


@pytest.mark.parametrize(("name", "start"), [("signal-detection", [1, 1.2]), ("dual-process", [0.2, 0.8])])
def test_roc_fit_matches_scipy(name, start):
    def compute_negative_loglik(point):
        return -stats.multinomial.logpmf(COUNTS, 200, compute_rating_probabilities(name, *point)).sum()

    reference = optimize.minimize(compute_negative_loglik, [*start, -0.5, 0.1, 0.6, 1.1, 1.7], tol=1e-7)
    fit = fit_single_unit(RATINGS, name)
    expected_counts = 200 * compute_rating_probabilities(name, *reference.x)
    estimate_by_name = get_estimates(fit)
    assert [*list(estimate_by_name.values())[:2], *(estimate_by_name[f"c{k}"] for k in range(1, 6))] == pytest.approx(
        reference.x, abs=1e-4
    )
    g2, pearson = (stats.power_divergence(COUNTS, expected_counts, axis=None, lambda_=power)[0] for power in (0, 1))
    expected_statistics = {"loglik": -reference.fun, "g2": g2, "wsse": pearson, "df": 3, "p": stats.chi2.sf(g2, 3)}
    expected_statistics |= {
        "sse": np.sum((COUNTS - expected_counts) ** 2) / 200**2,
        "bic": 2 * reference.fun + 7 * np.log(400),
    }
    assert {key: fit["stats"][key] for key in expected_statistics} == pytest.approx(expected_statistics, rel=1e-3)
    saturated = stats.multinomial.logpmf(COUNTS, 200, COUNTS / 200).sum()
    assert fit["baselines"]["saturated"]["loglik"] == pytest.approx(saturated)
    assert fit["baselines"]["null"]["loglik"] == pytest.approx(stats.multinomial.logpmf(COUNTS, 200, [1 / 6] * 6).sum())


def test_trial_rows_counts_and_proportions_agree_and_absent_category_counts_as_zero():
    counts = RATINGS.assign(y=lambda frame: frame.y.where(frame.index != 5, 0))
    trials = counts.loc[counts.index.repeat(counts.y)].drop(columns="y").sample(frac=1, random_state=0)
    proportions = counts.assign(n=np.repeat([192, 200], 6), y=lambda frame: frame.y / frame.n)
    recoded = counts[counts.y > 0].assign(rating=lambda frame: frame.rating - 4 + (frame.rating > 3))  # −3…3, no 0
    count_fit = fit_single_unit(counts, "signal-detection")
    for data, options in ((trials, {}), (proportions, {"n": "n"}), (recoded, {})):
        fit = fit_single_unit(data, "signal-detection", **options)
        assert get_estimates(fit) == pytest.approx(get_estimates(count_fit))
        assert [fit["stats"][key] for key in ("g2", "df")] == pytest.approx([count_fit["stats"]["g2"], 3])
    assert fit_single_unit(trials, "signal-detection")["stats"]["loglik"] == pytest.approx(
        count_fit["stats"]["loglik_kernel"]
    )


def test_unused_rating_has_zero_criterion_width():
    unused = RATINGS.assign(y=lambda frame: frame.y.where(frame.rating != 2, 0))
    fit = fit_single_unit(unused, "signal-detection")
    merged = fit_single_unit(unused[unused.rating != 2], "signal-detection")
    assert get_estimates(fit)["width2"] == 0
    assert fit["stats"]["g2"] == pytest.approx(merged["stats"]["g2"], abs=1e-6)
    assert fit["parameters"]["mu"]["se"] == pytest.approx(merged["parameters"]["mu"]["se"], rel=0.02)


def test_likelihood_constant_is_independent_of_vary():
    data = pd.concat([RATINGS.assign(half=1), RATINGS.assign(half=2, y=RATINGS.y + 3)])
    shared, separate = (fit_single_unit(data, "signal-detection", vary=vary)["stats"] for vary in ({}, {"mu": "half"}))
    assert shared["loglik"] - shared["loglik_kernel"] == pytest.approx(separate["loglik"] - separate["loglik_kernel"])


def test_yes_no_model_matches_closed_form_sensitivity_and_bias():
    data = pd.DataFrame({"old": [1, 0], "y": [80, 15], "n": [100, 60]})
    hit_z, false_alarm_z = stats.norm.ppf([0.8, 0.25])
    fit = fit_single_unit(data, "signal-detection-yes-no", n="n")
    assert get_estimates(fit) == pytest.approx(
        {"d": hit_z - false_alarm_z, "c": -(hit_z + false_alarm_z) / 2, "sigma": 1}
    )


@pytest.mark.parametrize("objective", ["mle", "sse", "wsse"])
def test_saturated_tree_matches_closed_form_for_every_objective(objective):
    fit = fit_single_unit(CATEGORY_COUNTS, TREE_EQUATIONS, objective=objective)
    assert get_estimates(fit) == pytest.approx({"D": 0.55, "g": 0.25 / 0.45})
    assert fit["parameters"]["D"]["se"] == pytest.approx(np.sqrt(0.8 * 0.2 / 100 + 0.25 * 0.75 / 60))


@pytest.mark.parametrize("kind", ["parametric", "resampling"])
def test_bootstrap_interval_matches_binomial_standard_error(kind):
    fit = fit_single_unit(CATEGORY_COUNTS, TREE_EQUATIONS, intervals="bootstrap", bootstrap=kind)["parameters"]["D"]
    assert [fit["lower"], fit["upper"]] == pytest.approx(0.55 + 1.96 * fit["se"] * np.array([-1, 1]), abs=0.02)


def test_goodness_of_fit_p_values_are_uniform_under_true_model():
    model = MODELS["pair-clustering"]
    rng = np.random.default_rng(3)
    c, r, u = 0.45, 0.6, 0.4
    pair_probabilities = [c * r, (1 - c) * u**2, 2 * (1 - c) * u * (1 - u), c * (1 - r) + (1 - c) * (1 - u) ** 2]
    counts = np.hstack([rng.multinomial(400, pair_probabilities, 600), rng.multinomial(200, [u, 1 - u], 600)])
    data = pd.DataFrame({"who": np.repeat(range(600), 6), "category": ["E1", "E2", "E3", "E4", "F1", "F2"] * 600})
    result = cogfit.fit(data.assign(y=counts.ravel()), model, by="who")
    assert stats.kstest(result.statistics.model["p"], "uniform").pvalue > 0.01


def test_transposition_fit_matches_log_age_similarity_model():
    data = simulate_example(MODELS["simple-transpositions"])
    counts = data["count"].to_numpy().reshape(6, 6)

    def compute_negative_loglik(c):
        ages = np.log((6 - np.arange(1, 7)) + 0.5 * np.arange(1, 7)[:, None])
        similarities = np.exp(-c * np.abs(ages - np.diag(ages)[:, None]))
        return -stats.multinomial.logpmf(counts, 240, similarities / similarities.sum(axis=1, keepdims=True)).sum()

    reference = optimize.minimize_scalar(compute_negative_loglik, (5, 10))
    fit = fit_single_unit(
        data, "simple-transpositions", **MODELS["simple-transpositions"].documentation.example.options
    )
    assert [get_estimates(fit)["c"], fit["stats"]["loglik"], fit["stats"]["df"]] == pytest.approx(
        [reference.x, -reference.fun, 29]
    )


@pytest.mark.parametrize(
    "content",
    [
        TREE_EQUATIONS.encode(),
        TREE_EQUATIONS[2:].replace("\n", "\r\n").replace(" hit ", "\thit\t").encode("utf-16"),
        ("Two high thresholds\n\n# für Anfänger\n" + TREE_EQUATIONS[2:].replace("*", " * ")).encode("cp1252"),
        ("A model, by us\n" + TREE_EQUATIONS[2:].replace("old ", "old;").replace("hit ", "hit;")).encode("utf-8-sig"),
    ],
)
def test_eqn_file_is_read_in_any_encoding_and_delimiter(tmp_path, content):
    (tmp_path / "model.EQN").write_bytes(content)
    assert get_estimates(fit_single_unit(CATEGORY_COUNTS, tmp_path / "model.EQN"))["D"] == pytest.approx(0.55)


def test_categories_can_be_columns_numbers_or_full_names():
    wide = pd.DataFrame([CATEGORY_COUNTS.y.tolist()], columns=CATEGORY_COUNTS.category.tolist())
    numbered = TREE_EQUATIONS.replace("hit", "1").replace("miss", "2").replace("fa", "3").replace("cr", "10")
    for fit in (
        fit_single_unit(wide, TREE_EQUATIONS, wide=list(wide)),
        fit_single_unit(CATEGORY_COUNTS.assign(category=[1, 2, 3, 10]), numbered),
        fit_single_unit(CATEGORY_COUNTS.assign(category=["Hit", "miss", "False alarm", "CR"]), "two-high-threshold"),
    ):
        assert get_estimates(fit)["D"] == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("data", "model", "message"),
    [
        (CATEGORY_COUNTS, TREE_EQUATIONS.replace("old hit D\n", ""), 'tree "old" do not sum to 1'),
        (CATEGORY_COUNTS, TREE_EQUATIONS.replace("fa", "hit"), '"hit" is in both'),
        (CATEGORY_COUNTS, TREE_EQUATIONS.replace("(1-D)*g", "(1-D*g", 1), "Line 3 of the equations"),
        (CATEGORY_COUNTS, TREE_EQUATIONS.replace("hit D", "hit exp(D)"), "may hold only"),
        (CATEGORY_COUNTS, "missing.eqn", "cannot be read"),
        (CATEGORY_COUNTS.replace("miss", "mis"), TREE_EQUATIONS, '(?i)row 1.*no category "mis". Did you mean "miss"'),
        (CATEGORY_COUNTS.replace(20, -1), TREE_EQUATIONS, "(?i)row 1.*y is -1"),
        (CATEGORY_COUNTS.assign(y=[0.8, 0.2, 0.25, 0.75]), TREE_EQUATIONS, "give the number of trials"),
        (CATEGORY_COUNTS.rename(columns={"y": "count"}), TREE_EQUATIONS, "which column holds the counts"),
        (pd.DataFrame({"hit": [8], "miss": [2], "fa": [1], "cr": [9]}), TREE_EQUATIONS, "Gather them"),
        (CATEGORY_COUNTS, "two-high-threshold-unequal", "2 independent proportions cannot determine 3"),
        (RATINGS.assign(rating=[*range(1, 7), 1, 2, 3, 4, 5, 99]), "dual-process", "(?i)row 11.*rating is 99"),
        (RATINGS.assign(rating=[*range(1, 7), 1, 2.5, 3, 4, 5, 6]), "dual-process", "(?i)row 7.*rating is 2.5"),
        (RATINGS.assign(old=RATINGS.old + 1), "dual-process", "(?i)row 6.*must be 0 or 1"),
    ],
)
def test_invalid_tree_or_category_data_is_rejected(data, model, message):
    with pytest.raises(cogfit.InputError, match=message):
        fit_single_unit(data, model)


def test_count_column_under_another_name_raises_a_question():
    data = CATEGORY_COUNTS.rename(columns={"y": "tally"})
    with pytest.raises(cogfit.InputError, match="Does tally count the observations") as raised:
        fit_single_unit(data, TREE_EQUATIONS)
    (_, as_counts), (_, as_trials) = raised.value.remedies
    assert get_estimates(fit_single_unit(data, TREE_EQUATIONS, **as_counts))["D"] == pytest.approx(0.55)
    with pytest.raises(cogfit.InputError, match="which column holds the counts"):
        fit_single_unit(data, TREE_EQUATIONS, **as_trials)


def test_pooling_is_flagged_only_for_heterogeneous_participants():
    def collect_finding_codes(odd_participant_counts):
        frames = [
            CATEGORY_COUNTS.assign(subject=number, y=odd_participant_counts if number % 2 else CATEGORY_COUNTS.y)
            for number in range(4)
        ]
        return {
            finding["code"]
            for finding in fit_single_unit(pd.concat(frames), TREE_EQUATIONS, cluster="none")["findings"]
        }

    assert "people-pooled" in collect_finding_codes([50, 50, 15, 45])
    assert "people-pooled" not in collect_finding_codes([77, 23, 17, 43])


def test_tree_accepts_quoted_cells_and_rejects_inconsistent_case():
    lines = [line.split(maxsplit=2) for line in TREE_EQUATIONS[2:].splitlines()]
    quoted_csv = "\n".join(",".join(f'"{cell}"' for cell in line) for line in [["Tree", "Category", "P"], *lines])
    assert get_estimates(fit_single_unit(CATEGORY_COUNTS, quoted_csv))["D"] == pytest.approx(0.55)
    with pytest.raises(cogfit.InputError, match='both "Hit" and "hit"'):
        fit_single_unit(CATEGORY_COUNTS, TREE_EQUATIONS.replace("hit", "Hit", 1))
