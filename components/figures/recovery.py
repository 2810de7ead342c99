"""The Recover tab's figures: parameter recovery, model recovery, predictive checks and simulated data."""

import math
import textwrap
from typing import Any

import numpy as np

from cogfit.expressions.typeset import format_symbol
from cogfit.inference.wald_regions import compute_normal_margin
from cogfit.numerics.arrays import BoolArray, FloatArray
from cogfit.reporting.simulation_tables import OBJECTIVE_LABELS
from cogfit.simulation.parameter_recovery import ParameterRecovery
from cogfit.simulation.predictive_checks import PredictiveCheck
from cogfit.simulation.summaries import DataSummary

from . import theme
from .parts import (
    NO_HOVER,
    Figure,
    Trace,
    build_axis,
    build_figure,
    build_line,
    build_markers,
    escape_label,
    get_axis_suffix,
)
from .summaries import build_summary_figure, build_summary_line, build_summary_markers

MAX_PLOTTED_PARAMETERS = 12
_OBJECTIVE_COLORS = {"sse": theme.ACCENT, "wsse": theme.SEARCH, "mle": theme.FIT}
_HISTOGRAM_BIN_COUNT = 24
_MAX_MODEL_LABEL_LENGTH = 34
_MAX_LARGE_MARKERS = 600


def build_recovery_figure(result: ParameterRecovery) -> Figure:
    """Plot each parameter's recovered against its true values, or a histogram if it has a single true value."""
    subplot_count = min(len(result.names), MAX_PLOTTED_PARAMETERS)
    column_count = subplot_count if subplot_count <= 4 else math.ceil(subplot_count / 2)
    traces: list[Trace] = []
    axes: dict[str, Any] = {}
    present_indices = [index for index in range(subplot_count) if not np.isnan(result.true_values[:, index]).all()]
    for position, index in enumerate(present_indices):
        subplot_traces, x_axis, y_axis = _build_parameter_subplot(result, index, subplot_count)
        if subplot_count > 3:
            x_axis["title"]["font"]["size"] = y_axis["title"]["font"]["size"] = 12
            if position % column_count:
                y_axis["title"]["text"] = ""
        suffix = get_axis_suffix(index)
        traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in subplot_traces]
        axes |= {f"xaxis{suffix}": x_axis, f"yaxis{suffix}": y_axis}
    grid = {
        "rows": math.ceil(subplot_count / column_count),
        "columns": column_count,
        "pattern": "independent",
        "xgap": 0.26,
        "ygap": 0.42,
    }
    return build_figure(traces, grid=grid, bargap=0.08, **axes)


def _build_parameter_subplot(
    result: ParameterRecovery, index: int, subplot_count: int
) -> tuple[list[Trace], dict[str, Any], dict[str, Any]]:
    """Build the traces and the x and y axes for the parameter at `index`."""
    label, present_mask = format_symbol(result.names[index]), ~np.isnan(result.true_values[:, index])
    true_values = result.true_values[present_mask, index]
    estimates, failed_mask = (
        result.requested_fits.estimates[present_mask, index],
        result.requested_fits.failed_mask[present_mask, index],
    )
    lower, upper = _compute_axis_limits(true_values, estimates[~failed_mask])
    if np.ptp(true_values) == 0:
        traces = _build_histogram(np.clip(estimates[~failed_mask], lower, upper), true_values[0], lower, upper)
        return traces, build_axis(f"recovered {label}", nticks=5), build_axis("participants", nticks=5)
    marker_size = 6 if len(true_values) * subplot_count <= _MAX_LARGE_MARKERS else 4
    traces = _build_scatter(true_values, estimates, failed_mask, (lower, upper), marker_size)
    axis_range = [lower - 0.04 * (upper - lower), upper + 0.04 * (upper - lower)]
    return (
        traces,
        build_axis(f"true {label}", range=axis_range, nticks=5),
        build_axis("recovered", range=axis_range, nticks=5),
    )


def _compute_axis_limits(true_values: FloatArray, estimates: FloatArray) -> tuple[float, float]:
    """Return limits that cover `true_values`, and the `estimates` within 4 interquartile ranges of their quartiles."""
    all_values = np.append(true_values, estimates)
    first_quartile, third_quartile = np.quantile(estimates if estimates.size else true_values, [0.25, 0.75])
    margin = 4 * (third_quartile - first_quartile)
    lower = min(true_values.min(), max(all_values.min(), first_quartile - margin))
    upper = max(true_values.max(), min(all_values.max(), third_quartile + margin))
    return (lower, upper) if upper > lower else (lower - 1, upper + 1)


def _build_scatter(
    true_values: FloatArray,
    estimates: FloatArray,
    failed_mask: BoolArray,
    limits: tuple[float, float],
    marker_size: int,
) -> list[Trace]:
    """Build the identity line and the estimates' markers. Estimates beyond `limits` are drawn at the edge."""
    clipped = np.clip(estimates, *limits)
    outside_mask = (clipped != estimates) & ~failed_mask
    inside_mask = ~failed_mask & ~outside_mask

    def build_subset(mask: BoolArray, color: str, size: int, style: dict[str, Any], **settings: Any) -> Trace:
        """Build the markers of the participants in `mask`."""
        return build_markers(true_values[mask], clipped[mask], color, size, style, **settings)

    outside_hover, failed_hover = "Outside the axis range<extra></extra>", "Failed<extra></extra>"
    return [
        build_line(limits, limits, theme.MUTED, 1),
        build_subset(inside_mask, theme.FIT, marker_size, {"opacity": 0.6}, name="recovered"),
        build_subset(
            outside_mask, theme.FIT, 7, {"symbol": "diamond-open"}, name="beyond", hovertemplate=outside_hover
        ),
        build_subset(failed_mask, theme.SEARCH, 7, {"symbol": "x"}, name="failed", hovertemplate=failed_hover),
    ]


def _build_histogram(values: FloatArray, reference_value: float, lower: float, upper: float) -> list[Trace]:
    """Build a histogram of `values` from `lower` to `upper`, and a vertical line at `reference_value`."""
    counts, edges = np.histogram(values, _HISTOGRAM_BIN_COUNT, (lower, upper))
    bars = {
        "type": "bar",
        "x": ((edges[1:] + edges[:-1]) / 2).tolist(),
        "y": counts.tolist(),
        "hoverinfo": "skip",
        "marker": {"color": theme.BAR},
        "name": "simulated",
    }
    return [bars, build_line([reference_value] * 2, [0, 1.05 * counts.max()], theme.FOREGROUND, 2.5)]


def build_efficiency_figure(result: dict[str, Any]) -> Figure | None:
    """Plot each objective's relative efficiency from a recovery's `to_dict`, or return None for a single objective."""
    objectives, names = result["objectives"], list(result["parameters"])[:MAX_PLOTTED_PARAMETERS]
    if len(objectives) < 2:
        return None
    traces = []
    for objective, title in OBJECTIVE_LABELS.items():
        if objective not in objectives:
            continue
        entries = [objectives[objective][name] for name in names]
        margins = [compute_normal_margin(entry["efficiency_se"] or 0) for entry in entries]
        traces.append(
            {
                "type": "bar",
                "x": [escape_label(format_symbol(name)) for name in names],
                "y": [entry["efficiency"] for entry in entries],
                "name": title,
                "marker": {"color": _OBJECTIVE_COLORS[objective]},
                "error_y": {"array": margins, "color": theme.FOREGROUND, "thickness": 1.2, "width": 0},
                "texttemplate": "%{y:.0%}" if len(names) <= 2 else "",
                "textposition": "inside",
                "insidetextanchor": "start",
                "textangle": 0,
                "insidetextfont": {"color": theme.CARD, "weight": 600},
                "hovertemplate": f"{title}: %{{y:.0%}}<extra></extra>",
            }
        )
    font = {"size": 14 if len(names) <= 4 else 12, "color": theme.FOREGROUND}
    x_axis = build_axis("", type="category", showgrid=False, tickfont=font, autotickangles=[0, -90])
    return build_figure(traces, xaxis=x_axis, yaxis=build_axis("", tickformat=".0%", nticks=4))


def build_confusion_figure(labels: list[str], proportions: FloatArray) -> Figure:
    """Plot a confusion or inversion matrix of `proportions`, of shape (true model, selected model)."""
    is_small = len(labels) <= 5
    heatmap = {
        "type": "heatmap",
        "z": np.where(np.isnan(proportions), np.array(None), proportions).tolist(),
        "zmin": 0,
        "zmax": 1,
        "colorscale": [
            [0, theme.CORRELATION_COLORS[2]],
            [0.5, theme.CORRELATION_COLORS[3]],
            [1, theme.CORRELATION_COLORS[4]],
        ],
        "texttemplate": "%{z:.0%}",
        "textfont": {"size": 18 if is_small else 11},
        "hoverinfo": "skip",
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
        "name": "shares",
    }
    ticks = {
        "tickvals": list(range(len(labels))),
        "ticktext": [_wrap_label(label, 13 if is_small else _MAX_MODEL_LABEL_LENGTH) for label in labels],
        "showgrid": False,
        "tickfont": {"size": 13},
    }
    y_axis = build_axis("true model", autorange="reversed", **ticks)
    return build_figure([heatmap], xaxis=build_axis("selected model", **ticks), yaxis=y_axis)


def _wrap_label(label: str, line_length: int) -> str:
    """Escape a model's `label` and wrap it at `line_length`. A long label loses its middle."""
    if len(label) > _MAX_MODEL_LABEL_LENGTH:
        label = f"{label[:15]}…{label[-18:]}"
    return "<br>".join(map(escape_label, textwrap.wrap(label, line_length)))


def build_predictive_check_figure(result: PredictiveCheck) -> Figure:
    """Plot the observed statistics over the simulated means and 95% intervals, and circle those outside."""
    summary, traces = result.summary, []
    for series_index, (lower, upper, expected) in enumerate(zip(*result.band, result.expected, strict=True)):
        finite_mask = np.isfinite(expected)
        interval = _build_interval_trace(summary, summary.x[finite_mask], lower[finite_mask], upper[finite_mask])
        traces.append(interval | {"showlegend": False, "name": "range"})
        traces.append(build_summary_line(summary, series_index, expected, theme.FIT))
    outside_x, outside_y = summary.x[np.nonzero(result.outside_mask)[1]], result.observed[result.outside_mask]
    style = {"symbol": "circle-open", "line": {"width": 2}}
    outliers = build_markers(outside_x, outside_y, theme.SEARCH, 15, style, name="outside", showlegend=False)
    return build_summary_figure(summary, [*traces, *build_summary_markers(summary, result.observed), outliers])


def _build_interval_trace(summary: DataSummary, x: FloatArray, lower: FloatArray, upper: FloatArray) -> Trace:
    """Build a band from `lower` to `upper`, or separate bars if `x` is categorical or has under three values."""
    if len(x) < 3 or summary.tick_labels:
        bars = {"array": ((upper - lower) / 2).tolist(), "color": theme.FIT_FAINT, "thickness": 16, "width": 0}
        return build_markers(x, (lower + upper) / 2, theme.TRANSPARENT, 1, error_y=bars, **NO_HOVER)
    return build_line(
        [*x, *x[::-1]], [*lower, *upper[::-1]], theme.TRANSPARENT, 0, fill="toself", fillcolor=theme.FIT_FAINT
    )


def build_discrepancy_figure(result: PredictiveCheck) -> Figure | None:
    """Plot the simulated discrepancies with the observed one, or return None if the check has no p value."""
    if np.isnan(result.p):
        return None
    observed, simulated = result.discrepancies[0], result.discrepancies[1:]
    # Larger values are counted in the last bin.
    axis_limit = max(observed, np.quantile(simulated, 0.99))
    traces = _build_histogram(np.minimum(simulated, axis_limit), observed, 0, axis_limit)
    return build_figure(traces, xaxis=build_axis("discrepancy (Σz²)"), yaxis=build_axis("data sets"), bargap=0.08)


def build_simulation_figure(
    summary: DataSummary, simulated: FloatArray, observed: tuple[DataSummary, FloatArray]
) -> Figure:
    """Plot the `simulated` statistics, with the `observed` summary and statistics if they have the same axes."""
    traces = [
        build_summary_line(summary, series_index, values, theme.SEARCH) | {"mode": "lines+markers"}
        for series_index, values in enumerate(simulated)
    ]
    observed_summary, observed_values = observed
    if summary.has_same_axes(observed_summary):
        traces += build_summary_markers(observed_summary, observed_values)
    return build_summary_figure(summary, traces)
