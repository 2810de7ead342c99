"""Traces and layout for the summary statistics of observed and simulated data."""

import numpy as np

from cogfit.numerics.arrays import FloatArray
from cogfit.simulation.summaries import DataSummary

from . import theme
from .parts import Figure, Trace, build_axis, build_figure, build_line, build_markers, escape_label

_FILLED_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star")
_SYMBOLS = (*_FILLED_SYMBOLS, *(f"{symbol}-open" for symbol in _FILLED_SYMBOLS))


def build_summary_figure(summary: DataSummary, traces: list[Trace]) -> Figure:
    """Build a figure of `traces` on the axes of `summary`, with a legend if it has several series."""
    x_axis = build_axis(summary.x_label)
    if summary.tick_labels:
        x_axis |= {"tickvals": summary.x.tolist(), "ticktext": list(map(escape_label, summary.tick_labels))}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False, "itemdoubleclick": False}
    has_legend = len(summary.series_names) > 1
    return build_figure(traces, showlegend=has_legend, legend=legend, xaxis=x_axis, yaxis=build_axis(summary.y_label))


def build_summary_line(
    summary: DataSummary, series_index: int, values: FloatArray, color: str, dash: str = "solid"
) -> Trace:
    """Build a model's line for one series. Among several series, it carries the marker symbol of its data."""
    finite_mask = np.isfinite(values)
    has_markers = summary.tick_labels or finite_mask.sum() < 3 or len(summary.series_names) > 1
    return build_line(
        summary.x[finite_mask],
        values[finite_mask],
        color,
        2,
        dash,
        mode="lines+markers" if has_markers else "lines",
        marker={"color": color, "size": 6, "symbol": _get_symbol(series_index)},
        showlegend=False,
        name="model",
    )


def build_summary_markers(summary: DataSummary, observed: FloatArray) -> list[Trace]:
    """Build a marker trace for each series of the `observed` statistics, of shape (series, x)."""
    return [
        build_markers(
            summary.x, values, theme.FOREGROUND, 7, {"symbol": _get_symbol(index)}, name=escape_label(name or "data")
        )
        for index, (name, values) in enumerate(zip(summary.series_names, observed, strict=True))
    ]


def _get_symbol(series_index: int) -> str:
    """Return the marker symbol of the series at `series_index`."""
    return _SYMBOLS[series_index % len(_SYMBOLS)]
