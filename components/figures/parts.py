"""Builders of the traces, axes and layout that all figures share. `settings` are further Plotly attributes."""

import base64
import html
from typing import Any

import numpy as np

from cogfit.numerics.arrays import FloatArray

from . import theme

Figure = dict[str, Any]
Trace = dict[str, Any]
NO_HOVER: dict[str, Any] = {"hoverinfo": "skip", "hovertemplate": ""}
_MAX_LABEL_LENGTH = 60
_MIN_POINTS_FOR_SMALL_MARKERS = 60


def escape_label(text: str) -> str:
    """Shorten the user's `text` and escape it, since Plotly would interpret its tags, links and templates."""
    return html.escape(text[:_MAX_LABEL_LENGTH].replace("_", " "), quote=False).replace("%", "&#37;")


def encode_float32(values: FloatArray) -> dict[str, str]:
    """Encode `values` as a Plotly typed array. Single precision suits normalized heights and other values near 1."""
    content = base64.b64encode(values.astype("<f4").tobytes()).decode()
    return {"dtype": "f4", "bdata": content, "shape": ", ".join(map(str, values.shape))}


def build_axis(title: str, **settings: Any) -> dict[str, Any]:
    """Build a Cartesian axis with `title`. By default it cannot be zoomed."""
    return {
        "title": {"text": escape_label(title), "standoff": 6, "font": {"color": theme.FOREGROUND, "size": 14}},
        "gridcolor": theme.GRID,
        "linecolor": theme.GRID,
        "zeroline": False,
        "zerolinecolor": theme.MUTED,
        "automargin": True,
        "fixedrange": True,
        "exponentformat": "power",
        "minexponent": 5,
        "ticks": "",
        "ticklabelstandoff": 4,
    } | settings


def build_figure(traces: list[Trace], **layout: Any) -> Figure:
    """Build a figure of `traces`, with `layout` overriding the page's defaults."""
    defaults = {
        "margin": {"l": 12, "r": 14, "t": 6, "b": 8},
        "paper_bgcolor": theme.TRANSPARENT,
        "plot_bgcolor": theme.TRANSPARENT,
        "font": {"family": theme.MANTINE_THEME["fontFamily"], "size": 12, "color": theme.MUTED},
        "hoverlabel": {"bgcolor": theme.CARD, "bordercolor": theme.GRID, "font": {"color": theme.FOREGROUND}},
        "hovermode": "closest",
        "showlegend": False,
    }
    return {"data": traces, "layout": defaults | layout}


def build_line(x: Any, y: Any, color: str, width: float = 2, dash: str = "solid", **settings: Any) -> Trace:
    """Build a line trace through `x` and `y`, with no hover label. NaN leaves a gap."""
    return {
        "type": "scatter",
        "mode": "lines",
        "x": _convert_to_floats(x),
        "y": _convert_to_floats(y),
        "line": {"color": color, "width": width, "dash": dash},
        "hoverinfo": "skip",
    } | settings


def build_markers(
    x: Any, y: Any, color: str, size: float = 7, style: dict[str, Any] | None = None, **settings: Any
) -> Trace:
    """Build a marker trace at `x` and `y`. `style` holds further attributes of the marker."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": _convert_to_floats(x),
        "y": _convert_to_floats(y),
        "marker": {"color": color, "size": size} | (style or {}),
        "hovertemplate": "%{x:.4~g}, %{y:.4~g}<extra></extra>",
    } | settings


def build_outline(points: FloatArray, color: str, width: float, dash: str, name: str) -> Trace:
    """Build a line trace through `points`, of shape (count, 2)."""
    return build_line(points[:, 0], points[:, 1], color, width, dash, name=name)


def build_error_bars(values: FloatArray, lower: FloatArray, upper: FloatArray, color: str) -> dict[str, Any]:
    """Build error bars from `lower` to `upper` around `values`, for markers of `color`."""
    return {
        "array": (upper - values).tolist(),
        "arrayminus": (values - lower).tolist(),
        "color": theme.MUTED if color == theme.FOREGROUND else color,
        "thickness": 1.2,
        "width": 0,
    }


def build_color_scale(colors: list[str]) -> list[list[Any]]:
    """Build a continuous color scale with evenly spaced `colors`."""
    return [[index / (len(colors) - 1), color] for index, color in enumerate(colors)]


def get_marker_size(point_count: int) -> int:
    """Return the marker size, in pixels, for a plot of `point_count` data points."""
    return 7 if point_count < _MIN_POINTS_FOR_SMALL_MARKERS else 4


def get_axis_suffix(subplot_index: int) -> str:
    """Return the suffix of Plotly's axis names for the subplot at `subplot_index`: "", "2", "3" and so on."""
    return str(subplot_index + 1) if subplot_index else ""


def _convert_to_floats(values: Any) -> list[float]:
    """Return `values` as a list of floats."""
    return np.asarray(values, dtype=float).tolist()
