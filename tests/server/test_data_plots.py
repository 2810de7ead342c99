"""The data-and-fit plot of each model family."""

import numpy as np
import pandas as pd
import pytest
from flask import Flask
from scipy import stats

from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from components.figures.pictures import create_fit_plot
from components.figures.playback import format_loss
from components.panels import PANELS
from components.panels.panel import View
from components.services.analysis import AnalysisContext, ServerContext
from components.state.reducer import build_sample_settings
from components.state.samples import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def server_context():
    """A server context without a running server."""
    return ServerContext(Flask(__name__))


def plot_example(server_context, name, frame=None, **changes):
    """Fit the example of the model `name`, or `frame`. Return its (x, y) traces by name, and its estimates."""
    settings = build_sample_settings(f"example-{name}").merge_values(changes)
    if frame is not None:
        settings = settings.replace_values(
            {"data": [server_context.datasets.add_file(frame.to_csv(index=False).encode(), "data.csv")]}
        )
    context = AnalysisContext(server_context, settings)
    traces = {}
    for trace in create_fit_plot(context).build_figure()["data"]:
        traces.setdefault(trace.get("name"), []).append(np.array([trace["x"], trace["y"]], dtype=float))
    return traces, {name: entry["estimate"] for name, entry in context.summary["parameters"].items()}


@pytest.mark.parametrize("name", MODELS)
def test_example_plot_supports_overlay_at_other_parameter_values(server_context, name):
    context = AnalysisContext(server_context, build_sample_settings(f"example-{name}"))
    plot = create_fit_plot(context)
    assert {"data", "fit"} <= {trace.get("name") for trace in plot.build_figure()["data"]}
    fitted_curve, perturbed_curve = plot.compute_overlay(context.fit.point * np.array([[1], [0.9]]))
    assert plot.overlay_layout["x"] is None or len(plot.overlay_layout["x"]) == len(fitted_curve)
    assert np.nanmax(np.abs(fitted_curve - perturbed_curve)) > 0


def test_roc_plot_shows_cumulative_rates_and_fitted_z_roc_line(server_context):
    traces, estimates = plot_example(server_context, "signal-detection")
    counts = simulate_example(MODELS["signal-detection"])["count"].to_numpy().reshape(2, 6)
    assert traces["data"][0] == pytest.approx(1 - counts.cumsum(axis=1)[:, :-1] / 300)
    false_alarm_z, hit_z = traces["fit"][1][:, 20:60]
    assert hit_z == pytest.approx((false_alarm_z + estimates["mu"]) / estimates["sigma"])


def test_each_level_has_separate_curve_and_threshold(server_context):
    model = MODELS["psychometric-normal"]
    frame = pd.concat([simulate_example(model, 1).assign(eye="left"), simulate_example(model, 2).assign(eye="right")])
    frame["contrast"] += 2 * (frame.eye == "right")
    traces, estimates = plot_example(server_context, model.name, frame, vary={"threshold": "eye"})
    assert [line[0, 0] for line in traces["threshold"]] == [estimates["threshold[left]"], estimates["threshold[right]"]]
    assert traces["data"][1][1] == pytest.approx((frame.correct / frame.trials)[frame.eye == "right"].to_numpy())
    assert np.all(traces["fit"][0][1] >= traces["fit"][1][1])


def test_response_densities_integrate_to_choice_probabilities_and_show_quantiles(server_context):
    traces, estimates = plot_example(server_context, "diffusion")
    frame = simulate_example(MODELS["diffusion"])
    upper_probability = stats.logistic.cdf(estimates["v"] * estimates["a"])
    assert [np.trapezoid(y, x) for x, y in traces["fit"]] == pytest.approx(
        [upper_probability, upper_probability - 1], abs=0.01
    )
    assert traces["quantiles"][1][0] == pytest.approx(frame.rt[frame.correct == 0].quantile([0.1, 0.3, 0.5, 0.7, 0.9]))


def test_learning_curve_is_softmax_of_plotted_values(server_context):
    traces, estimates = plot_example(server_context, "q-learning")
    left, right = (values for _, values in traces["values"])
    assert traces["fit"][0][1] == pytest.approx(stats.logistic.cdf(estimates["beta"] * (right - left)))


def test_histogram_axis_starts_at_zero_without_empty_bins(server_context):
    errors = np.append(np.random.default_rng(0).vonmises(0, 10, 1500), np.linspace(-3.14, 3.14, 500))
    key = server_context.datasets.add_file(
        pd.DataFrame({"error_radians": errors}).to_csv(index=False).encode(), "data.csv"
    )
    context = AnalysisContext(
        server_context, build_sample_settings("example-memory-mixture").replace_values({"data": [key]})
    )
    assert create_fit_plot(context).build_figure()["layout"]["yaxis"]["range"][0] == 0


def test_quantile_residuals_of_single_trials_lie_within_envelope(server_context):
    context = AnalysisContext(server_context, build_sample_settings("example-prospect-theory"))
    plots = PANELS["checks"].draw(context, View((None, None), False, {})).plots
    lower_envelope, upper_envelope, _, points = (np.array(trace["y"]) for trace in plots["quantiles"]["data"])
    assert np.mean((lower_envelope < points) & (points < upper_envelope)) > 0.7
    assert plots["solutions"]["data"][-1]["marker"]["symbol"] == "diamond"  # though WSSE does not apply


def test_large_loss_is_not_rounded_to_tens():
    assert format_loss(26958.2, scale=4493) == "26958"


@pytest.mark.parametrize("sample", SAMPLES)
def test_explore_tab_renders_every_sample(server_context, sample):
    drawing = PANELS["explore"].draw(
        AnalysisContext(server_context, build_sample_settings(sample)), View((None, None), False, {})
    )
    assert "fit" in [trace.get("name") for trace in drawing.plots["curve"]["data"]]
    assert drawing.plots["map"] or drawing.plots["line"]
