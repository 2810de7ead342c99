"""Residual plots: against the predictor, against normal quantiles, and the autocorrelation function."""

from typing import Any

from cogfit.diagnostics.curve import Curve
from cogfit.diagnostics.observed import ObservedPoints
from cogfit.diagnostics.plot_statistics import compute_correlogram, compute_normal_quantiles
from cogfit.inference.wald_regions import NORMAL_CRITICAL_VALUE_95
from cogfit.numerics.arrays import FloatArray

from . import theme
from .parts import Figure, Trace, build_axis, build_figure, build_line, build_markers, get_marker_size

_RESIDUAL_LABEL = "standardized residual"


def build_residual_figure(data: ObservedPoints, curve: Curve) -> Figure:
    """Plot the standardized residuals of `data` along the axis of `curve`, with their 95% band."""
    band = _build_band([data.x.min(), data.x.max()], [-NORMAL_CRITICAL_VALUE_95] * 2, [NORMAL_CRITICAL_VALUE_95] * 2)
    traces = [*band, build_markers(data.x, data.residual, theme.FOREGROUND, name="residuals")]
    x_scale = {"type": "log", "dtick": 1} if curve.is_logarithmic else {}
    return build_figure(
        traces, xaxis=build_axis(curve.label, **x_scale), yaxis=build_axis(_RESIDUAL_LABEL, zeroline=True)
    )


def build_qq_figure(residuals: FloatArray) -> Figure:
    """Build a normal Q–Q plot of standardized `residuals`, with a pointwise 95% band."""
    quantiles = compute_normal_quantiles(residuals)
    traces = [
        *_build_band(quantiles.expected, quantiles.lower, quantiles.upper),
        build_line(quantiles.expected, quantiles.expected, theme.MUTED, 1),
        build_markers(
            quantiles.expected, quantiles.observed, theme.FOREGROUND, get_marker_size(len(residuals)), name="residuals"
        ),
    ]
    return build_figure(traces, xaxis=build_axis("normal quantile"), yaxis=build_axis(_RESIDUAL_LABEL))


def build_autocorrelation_figure(residuals: FloatArray) -> Figure:
    """Plot the autocorrelation of `residuals` in row order, with the 95% band under independence."""
    correlogram = compute_correlogram(residuals)
    lag_count, limit = len(correlogram.lags), correlogram.critical_value
    bars = {
        "type": "bar",
        "x": correlogram.lags,
        "y": correlogram.correlations,
        "width": 0.3,
        "marker": {"color": theme.FOREGROUND},
        "name": "autocorrelation",
        "hovertemplate": "%{y:.2f}<extra></extra>",
    }
    traces = [*_build_band([0.5, lag_count + 0.5], [-limit] * 2, [limit] * 2), bars]
    x_axis = build_axis("lag (rows)", dtick=1 if lag_count <= 10 else 5, showgrid=False)
    return build_figure(traces, xaxis=x_axis, yaxis=build_axis("autocorrelation", zeroline=True))


def build_autocorrelation_placeholder(subject: str) -> Figure:
    """Build the empty figure that replaces the autocorrelation plot for unordered data, named by `subject`."""
    note = {"text": f"{subject} have no serial order.", "showarrow": False, "xref": "paper", "yref": "paper"}
    return build_figure([], xaxis={"visible": False}, yaxis={"visible": False}, annotations=[note])


def _build_band(x: Any, lower: Any, upper: Any) -> list[Trace]:
    """Build the two traces that shade the area between `lower` and `upper`."""
    return [
        build_line(x, lower, theme.TRANSPARENT, 0),
        build_line(x, upper, theme.TRANSPARENT, 0, fill="tonexty", fillcolor=theme.FIT_FAINT),
    ]
