"""Observed against predicted values, for conditions that have no order."""

from typing import Any

import numpy as np

from cogfit.diagnostics.observed import aggregate_cells
from cogfit.lazy import cached_property
from cogfit.numerics.arrays import FloatArray, IndexArray

from .. import theme
from ..parts import Figure, build_axis, build_error_bars, build_figure, build_line, build_markers, escape_label
from .picture import FitPlot, LegendEntry, add_series_legend

_MAX_POINTS = 300
_MAX_LABELED_POINTS = 8
_HOVER_TEMPLATE = "%{hovertext}<br>observed %{y:.3~g}, predicted %{x:.3~g}<extra></extra>"


class ObservedPredictedPlot(FitPlot):
    """A scatter plot of each cell's observed against its predicted value."""

    @property
    def legend_entries(self) -> list[LegendEntry]:
        """The entries for the data and the identity line."""
        return [
            ("dot", "data", "Error bars are 95% intervals. Hover for each point's condition."),
            ("fit", "perfect fit", "A point on this line is predicted exactly."),
        ]

    @cached_property
    def _plotted_cells(self) -> IndexArray:
        """Up to `_MAX_POINTS` evenly spaced cell indices."""
        return np.unique(
            np.linspace(0, self.context.prepared.problem.observations.padded_cell_count - 1, _MAX_POINTS).astype(
                np.intp
            )
        )

    def compute_overlay(self, points: FloatArray) -> FloatArray:
        """Return the predictions at each of `points`, followed by the observed values."""
        problem = self.context.prepared.problem
        predicted = problem.compute_fitted_values(points[None])[0][:, self._plotted_cells]
        observed = np.broadcast_to(problem.observations.response[0][:, self._plotted_cells], predicted.shape)
        return np.hstack([predicted, observed])

    @property
    def overlay_layout(self) -> dict[str, Any]:
        """The overlay is markers whose x values vary."""
        return {"x": None, "joined": 0}

    def build_figure(self) -> Figure:
        """Build the scatter plot with its identity line. A few categories are labeled."""
        prepared, predicted = self.context.prepared, self.fit.fitted_values[0, 0]
        all_cells = np.arange(len(predicted))
        data = aggregate_cells(self.fit, predicted, all_cells, np.zeros_like(all_cells), False)
        values = np.concatenate([predicted, data.y, data.lower, data.upper])
        limits = np.nanmin(values) + (np.nanmax(values) - np.nanmin(values) or 1.0) * np.array([-0.08, 1.08])
        traces = [build_line(limits, limits, theme.FIT, 2, name="fit")]
        for series in self.curve.series:
            cell_indices, color = (
                np.intersect1d(series.cell_indices, self._plotted_cells),
                self.get_color(series, theme.FOREGROUND),
            )
            trace = build_markers(
                predicted[cell_indices],
                data.y[cell_indices],
                color,
                error_y=build_error_bars(
                    data.y[cell_indices], data.lower[cell_indices], data.upper[cell_indices], color
                ),
                name="data",
                hovertext=[
                    "<br>".join(map(escape_label, prepared.describe_cell_inputs(0, cell))) for cell in cell_indices
                ],
                hovertemplate=_HOVER_TEMPLATE,
            )
            if prepared.observation_model.outcome_input and len(predicted) <= _MAX_LABELED_POINTS:
                trace |= self._build_category_labels(predicted, cell_indices)
            traces.append(trace)
        x_axis, y_axis = (
            build_axis("predicted", range=limits.tolist()),
            build_axis("observed", range=limits.tolist(), nticks=6),
        )
        return add_series_legend(build_figure(traces, xaxis=x_axis, yaxis=y_axis), self.curve.series)

    def _build_category_labels(self, predicted: FloatArray, cell_indices: IndexArray) -> dict[str, Any]:
        """Build the text attributes of the cells' markers, on alternate sides so that neighbors do not overlap."""
        prepared = self.context.prepared
        outcome_input = prepared.observation_model.outcome_input
        codes = prepared.problem.observations.inputs[outcome_input][0, 0, cell_indices]
        ranks = np.argsort(np.argsort(predicted))[cell_indices]
        return {
            "mode": "markers+text",
            "text": [f" {escape_label(prepared.format_input_value(outcome_input, code))} " for code in codes],
            "textposition": ["bottom right" if rank % 2 == 0 else "top left" for rank in ranks],
        }
