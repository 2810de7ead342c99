"""Choices over trials with the model's choice probabilities, and its learned values below."""

import numpy as np

from cogfit.diagnostics.curve import Series
from cogfit.diagnostics.observed import build_observed_points

from .. import theme
from ..parts import NO_HOVER, Figure, Trace, build_axis, build_figure, build_line, build_markers
from .picture import FIT_ENTRY, FitPlot, LegendEntry, add_series_legend, build_residual_axis, get_series_color


class ChoicePlot(FitPlot):
    """Choice proportions and probabilities, above the options' values or, for a model with none, the residuals."""

    @property
    def legend_entries(self) -> list[LegendEntry]:
        """The entries for the data and the fit."""
        tooltip = "In each bin of trials. Ticks at the edges are single choices."
        return [("dot", "choice proportion", tooltip), FIT_ENTRY]

    def build_figure(self) -> Figure:
        """Build the plot of choices and the strip below it."""
        curve, prepared = self.curve, self.context.prepared
        data, option_labels = build_observed_points(self.fit, curve), prepared.labels.get("y", ())
        traces = [trace | {"line": trace["line"] | {"width": 1.6}} for trace in self.build_fit_traces()]
        value_traces = self._build_value_traces()
        for series_index, series in enumerate(curve.series):
            mask, color = data.series_indices == series_index, self.get_color(series, theme.FOREGROUND)
            traces.append(build_markers(data.x[mask], data.y[mask], color, 6, name="data"))
            if not value_traces:
                traces.append(build_markers(data.x[mask], data.residual[mask], color, 5, yaxis="y2", name="residuals"))
        if len(option_labels) == 2:
            y_label = f"chose {option_labels[1]}"
        else:
            y_label = f"{prepared.response_sources['y'].text} (proportion)"
        result = build_figure(
            [*traces, *self._build_rug_traces(), *value_traces],
            xaxis=build_axis(curve.label, anchor="y2", showgrid=False),
            yaxis=build_axis(
                y_label, domain=[0.36 if value_traces else 0.27, 1], range=[-0.14, 1.14], tickvals=[0, 0.5, 1]
            ),
            yaxis2=build_axis("value", domain=[0, 0.3], nticks=3)
            if value_traces
            else build_residual_axis(data.residual),
        )
        option_series = [Series(label, np.arange(0), option) for option, label in enumerate(option_labels)]
        return add_series_legend(result, option_series)

    def _build_rug_traces(self) -> list[Trace]:
        """Build a tick for each choice, if every trial has a distinct x value."""
        observations, option_count = self.curve.problem.observations, len(self.context.prepared.labels.get("y", ()))
        x = self.curve.cell_positions[: observations.padded_cell_count]
        if len(np.unique(x)) < len(x):
            return []
        traces = []
        for option in range(option_count):
            choice_x, color = x[observations.response[0, 0] == option], get_series_color(option)
            y = np.full(len(choice_x), -0.08 if option_count == 2 and option == 0 else 1.08)
            style = {"symbol": "line-ns", "line": {"color": color, "width": 1}}
            traces.append(build_markers(choice_x, y, color, 6, style, name="choices", **NO_HOVER))
        return traces

    def _build_value_traces(self) -> list[Trace]:
        """Build a line of each option's learned value, if the model reports values."""
        problem = self.curve.problem
        compute_option_values = problem.model.plot_hints.compute_option_values
        if compute_option_values is None:
            return []
        x = self.curve.cell_positions[: problem.observations.padded_cell_count]
        option_values = compute_option_values(**problem.compute_model_arguments(self.fit.point[None]))
        return [
            build_line(x, np.ravel(values), get_series_color(option), 1.4, yaxis="y2", name="values")
            for option, values in enumerate(option_values)
        ]
