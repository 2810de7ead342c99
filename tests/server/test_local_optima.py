"""A fit at a local optimum: the page and `cogfit.fit` report that one optimum, and mark it as the worse."""

import json

import numpy as np
import pandas as pd
import pytest
from flask import Flask
from plotly.io.json import to_json_plotly
from scipy import optimize, stats

import cogfit
from cogfit.search import solver
from components.panels import PANELS
from components.panels.panel import View
from components.services.analysis import AnalysisContext, ServerContext
from components.state.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.linspace(-5, 5, 41)
Y = 0.8 * np.exp(-((X + 1.5) ** 2)) + np.exp(-((X - 1.5) ** 2))
FORMULA = "a*exp(-(x - m)^2)"
DEFAULT_VIEW = View((None, None), False, {})
# With the smaller SD a high barrier separates the optima. With the larger, the profile of m reaches both.
NOISE_SDS = [0.1, 0.8]


def find_optimum(initial_m):
    return optimize.least_squares(lambda p: Y - p[0] * np.exp(-((X - p[1]) ** 2)), [1, initial_m], xtol=1e-14).x


WORSE_OPTIMUM, BEST_OPTIMUM = find_optimum(-1.5), find_optimum(1.5)


def build_context(noise_sd, **changes):
    server_context = ServerContext(Flask(__name__))
    key = server_context.datasets.add_file(pd.DataFrame({"x": X, "y": Y}).to_csv(index=False).encode(), "peaks.csv")
    settings = {"data": [key], "formula": FORMULA, "x": "x", "y": "y", "sd": str(noise_sd), "resamples": 200}
    single_start = {"start": {"a": 0.8, "m": -1.4}, "starts": 1}
    return AnalysisContext(server_context, Settings().replace_values(settings | single_start | changes))


def fit_from_single_start(noise_sd, **options):
    options = {"sd": noise_sd, "start": {"a": 0.8, "m": -1.4}, "starts": 1, "resamples": 200} | options
    return cogfit.fit(pd.DataFrame({"x": X, "y": Y}), FORMULA, y="y", **options).to_dict()["fits"][0]


def get_text(component):
    return json.dumps(json.loads(to_json_plotly(component)), ensure_ascii=False)


@pytest.mark.parametrize("noise_sd", NOISE_SDS)
@pytest.mark.parametrize("kind", ["wald", "profile", "bootstrap"])
def test_single_start_reports_its_optimum_with_a_warning(noise_sd, kind):
    fit = fit_from_single_start(noise_sd, intervals=kind)
    entries = list(fit["parameters"].values())
    assert [entry["estimate"] for entry in entries] == pytest.approx(WORSE_OPTIMUM, rel=1e-4)
    for entry in entries:
        assert entry["lower"] is None or entry["lower"] < entry["estimate"]
        assert entry["upper"] is None or entry["estimate"] < entry["upper"]
        assert entry["se"] > 0
    warning = fit["findings"][0]
    assert (warning["code"], warning["serious"]) == ("local-optima", True)
    assert f"m = {BEST_OPTIMUM[1]:.4g}" in warning["message"]
    assert build_context(noise_sd, intervals=kind).summary["parameters"] == fit["parameters"]


@pytest.mark.parametrize("noise_sd", [0.6, 0.62, 0.64])
def test_profile_interval_ends_at_the_barrier_to_the_better_optimum(noise_sd):
    def compute_profile_loss(m):
        basis = np.exp(-((X - m) ** 2))
        return (Y @ Y - (basis @ Y) ** 2 / (basis @ basis)) / noise_sd**2

    cutoff = compute_profile_loss(WORSE_OPTIMUM[1]) + stats.chi2.ppf(0.95, 1)
    expected = optimize.brentq(lambda m: compute_profile_loss(m) - cutoff, WORSE_OPTIMUM[1], -0.05)
    assert fit_from_single_start(noise_sd, intervals="profile")["parameters"]["m"]["upper"] == pytest.approx(
        expected, abs=1e-4
    )


def test_single_start_at_the_best_optimum_has_no_warning():
    fit = fit_from_single_start(0.1, start={"a": 1, "m": 1.4})
    assert "local-optima" not in [finding["code"] for finding in fit["findings"]]


@pytest.mark.parametrize("noise_sd", NOISE_SDS)
def test_intervals_tab_describes_the_headline_optimum(noise_sd):
    context = build_context(noise_sd)
    for estimates in (context.profile_estimates, context.bootstrap_estimates):
        assert estimates.values[0] == pytest.approx(WORSE_OPTIMUM, rel=1e-4)
        assert np.all((estimates.limits[0, :, 0] < WORSE_OPTIMUM) & (estimates.limits[0, :, 1] > WORSE_OPTIMUM))
    text = get_text(PANELS["intervals"].draw(context, DEFAULT_VIEW).slots["interval-table"])
    assert ("also covers better fits" in text) == (noise_sd == 0.8)


@pytest.mark.parametrize("log_axes", [False, True])
def test_explore_marks_the_optimum_as_local(log_axes):
    context = build_context(0.1, reparameterise=log_axes, log_axes=log_axes, lower={"a": "0"})
    drawing = PANELS["explore"].draw(context, DEFAULT_VIEW)
    search = drawing.extras["search"]
    assert search["optimum"][1] == pytest.approx(WORSE_OPTIMUM[1], rel=1e-4)
    assert search["ending"].startswith("Local optimum")
    assert search["window"][1][0] < WORSE_OPTIMUM[1] < BEST_OPTIMUM[1] < search["window"][1][1]
    assert "local optimum" in get_text(drawing.slots["surface-key"])


def test_race_is_measured_from_the_best_optimum():
    drawing = PANELS["optimizers"].draw(build_context(0.1), View((None, None), False, {}, ("bfgs",)))
    assert drawing.extras["race"]["optimum"] == pytest.approx(BEST_OPTIMUM, rel=1e-4)
    assert '"Optimum"' not in get_text(drawing.slots["standings"])


def test_warning_action_returns_to_the_best_optimum():
    context = build_context(0.1)
    restored = AnalysisContext(
        context.server_context, context.settings.replace_values(context.result.findings[0][0].changes)
    )
    assert restored.result.fit.point[0] == pytest.approx(BEST_OPTIMUM, rel=1e-4)


def test_named_optimizer_at_a_local_optimum_has_no_interval_figures():
    context = build_context(0.1, optimizer="bfgs")
    assert context.result.findings[0][0].code == "not-converged"
    drawing = PANELS["intervals"].draw(context, DEFAULT_VIEW)
    assert not any(drawing.plots.values())
    assert "no intervals" in get_text(drawing.slots["interval-table"])


@pytest.fixture
def missed_optimum(monkeypatch):
    """Make the default search end at the worse optimum."""
    find_best = solver.find_global_optimum
    single_start = {"start": {"a": 0.8, "m": -1.4}, "start_count": 1}
    monkeypatch.setattr(
        solver, "find_global_optimum", lambda problem, **options: find_best(problem, **options | single_start)
    )


@pytest.mark.usefixtures("missed_optimum")
def test_intervals_tab_does_not_mix_in_an_optimum_found_by_profiling():
    context = build_context(0.8, start={}, starts="")
    assert context.result.fit.point[0] == pytest.approx(WORSE_OPTIMUM, rel=1e-4)
    drawing = PANELS["intervals"].draw(context, DEFAULT_VIEW)
    text = get_text(drawing.slots["interval-table"])
    assert drawing.plots["profiles"] is None
    assert '"Profile"' not in text
    assert "Show the best fit" in text
    profiled = context.replace_settings(intervals="profile")
    assert profiled.bootstrap_estimates.values[0] == pytest.approx(BEST_OPTIMUM, rel=1e-4)
    assert np.median(profiled.bootstrap_refits.points[:, 1]) > 0 > np.median(context.bootstrap_refits.points[:, 1])
