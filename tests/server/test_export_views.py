"""The Export dialog's tables hold the numbers of the view on screen, and their titles name that view."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from components.application import create_app

TRIAL_COUNT = 40
CORRECT_COUNTS = np.array([[38, 30, 24, 15], [30, 27, 25, 22], [36, 22, 12, 9], [33, 31, 20, 19], [25, 21, 12, 11]])
FRAME = pd.DataFrame(
    {
        "participant": np.repeat(list("ABCDE"), 4),
        "x": np.tile([0, 1, 2, 3], 5),
        "correct": CORRECT_COUNTS.ravel(),
        "trials": TRIAL_COUNT,
    }
)
CONSTANT_MODEL = "logistic(a + 0*x)"


@pytest.fixture(scope="module")
def client():
    return create_app().server.test_client()


@pytest.fixture
def request_export(client):
    content = FRAME.to_csv(index=False).encode()
    key = client.post("/api/upload?name=study.csv", data=content, content_type="application/octet-stream").json["key"]

    def post(path, tab, changes, **arguments):
        settings = {"data": [key], "formula": CONSTANT_MODEL, "x": "x", "y": "correct", "n": "trials"} | changes
        snapshot = {"settings": settings, "view": {"tab": tab}}
        return client.post(f"/api/export/{path}", json={"snapshot": snapshot, **arguments})

    return post


@pytest.fixture
def export_tables(request_export):
    def read_tables(tab, **changes):
        return {
            title: pd.read_csv(io.BytesIO(request_export("table", tab, changes, title=title, extension="csv").data))
            for title in request_export("contents", tab, changes).json["tables"]
        }

    return read_tables


def compute_log_likelihood(counts, trial_count, probabilities):
    return stats.binom.logpmf(counts, trial_count, probabilities).sum()


def test_per_participant_comparison_exports_each_participant_and_the_sums(export_tables):
    tables = export_tables("compare")
    expected = [compute_log_likelihood(row, TRIAL_COUNT, row.mean() / TRIAL_COUNT) for row in CORRECT_COUNTS]
    assert tables["Results, per participant"]["loglik"].tolist() == pytest.approx(expected)
    assert tables["Models, summed over participants"].loc[0, ["k", "loglik"]].tolist() == pytest.approx(
        [5, sum(expected)]
    )


def test_pooled_comparison_exports_only_pooled_results(export_tables, request_export):
    changes = {"compare": {"level": "pooled"}, "rivals": ["logistic(a + b*x)"]}
    tables = export_tables("compare", **changes)
    assert list(tables) == ["Results, pooled", "Models, pooled", "Tests, pooled"]
    expected = compute_log_likelihood(CORRECT_COUNTS, TRIAL_COUNT, CORRECT_COUNTS.mean() / TRIAL_COUNT)
    for title in ("Results, pooled", "Models, pooled"):
        assert tables[title]["k"].tolist() == [1, 2]
        assert tables[title]["loglik"][0] == pytest.approx(expected)
    assert tables["Tests, pooled"]["df"].tolist() == [1]
    assert "by=" not in request_export("contents", "compare", changes).json["script"]
    assert "by=" in request_export("contents", "compare", {}).json["script"]


def test_participants_exports_follow_the_approach(export_tables):
    individual_tables = export_tables("participants")
    assert all(title.endswith(", individual fits") for title in individual_tables)
    assert "Group summaries, individual fits" in individual_tables
    assert not any(title.startswith(("Population", "Shrunken")) for title in individual_tables)

    tables = export_tables("participants", study={"approach": "hierarchical"})
    assert next(iter(tables)) == "Population, hierarchical fit"
    assert "Group summaries, individual fits" not in tables
    individual_estimates = tables["Estimates, individual fits"]["estimate"]
    assert individual_estimates.tolist() == pytest.approx(stats.logistic.ppf(CORRECT_COUNTS.mean(axis=1) / TRIAL_COUNT))
    assert tables["Shrunken estimates, hierarchical fit"]["estimate"].std() < individual_estimates.std()


def test_intervals_tab_exports_each_kind_on_screen(export_tables):
    tables = export_tables("intervals", where='participant == "A"', resamples=200)
    wald, profile, bootstrap = (
        tables[f"Estimates, {kind} intervals"].loc[0] for kind in ("Wald", "profile", "bootstrap")
    )
    counts = CORRECT_COUNTS[0]
    probability = counts.mean() / TRIAL_COUNT
    standard_error = (4 * TRIAL_COUNT * probability * (1 - probability)) ** -0.5
    assert wald["upper"] - wald["estimate"] == pytest.approx(stats.norm.ppf(0.975) * standard_error, rel=1e-5)
    at_estimate, at_limit = (
        compute_log_likelihood(counts, TRIAL_COUNT, stats.logistic.cdf(profile[name])) for name in ("estimate", "upper")
    )
    assert 2 * (at_estimate - at_limit) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
    assert bootstrap["upper"] not in (wald["upper"], profile["upper"])


def test_other_tabs_name_intervals_that_are_not_wald(export_tables):
    assert next(iter(export_tables("explore"))) == "Estimates"
    assert next(iter(export_tables("explore", intervals="profile"))) == "Estimates, profile intervals"


@pytest.mark.parametrize(
    ("view", "label", "column"),
    [
        ("simulate", "simulated data", "correct"),
        ("", "parameter recovery", "true"),
        ("check", "predictive check", "observed"),
    ],
)
def test_recover_exports_name_the_view(export_tables, view, label, column):
    tables = export_tables("recover", recover={"view": view, "participants": "1"})
    assert all(title.endswith(label) for title in tables)
    assert column in tables[f"Results, {label}"]


@pytest.mark.parametrize(
    ("tab", "changes"), [("recover", {"recover": {"view": "models"}}), ("participants", {"study": {"by": ""}})]
)
def test_tab_without_a_result_offers_no_other_result(request_export, tab, changes):
    assert list(request_export("contents", tab, changes).json) == ["emptyReason"]
