"""The receiver operating characteristic (ROC), and the zROC beside it."""

from typing import Any

import numpy as np

from cogfit.diagnostics.roc import CRITERION_SHIFTS, RocAnalysis, build_roc_analysis, compute_z_rates
from cogfit.lazy import cached_property
from cogfit.numerics.arrays import FloatArray

from .. import theme
from ..parts import Figure, Trace, build_axis, build_figure, build_line, build_markers
from .picture import FIT_ENTRY, FitPlot, LegendEntry, add_series_legend, get_series_color

# More extreme z values do not widen the axes.
_MAX_ABS_Z = 4


class RocPlot(FitPlot):
    """Hit rates against false-alarm rates, on probability and probit axes."""

    @property
    def legend_entries(self) -> list[LegendEntry]:
        """The entries for the data and the fit."""
        return [("dot", "data", "The hit and false-alarm rates at each criterion."), FIT_ENTRY]

    @cached_property
    def _analysis(self) -> RocAnalysis:
        """The ROCs of the data and the model."""
        return build_roc_analysis(self.context.prepared)

    def compute_overlay(self, points: FloatArray) -> FloatArray:
        """Return the false-alarm and then the hit rates at `points`: NaN-terminated curves, then operating points."""
        curves, operating_points = self._analysis.predict_rates(points)
        curves = np.concatenate([curves, np.full_like(curves[..., :1], np.nan)], axis=-1)
        shape = (len(points), 2, -1)
        return np.concatenate([curves.reshape(shape), operating_points.reshape(shape)], -1).reshape(len(points), -1)

    @property
    def overlay_layout(self) -> dict[str, Any]:
        """The overlay's x values vary, and "breaks" are the indices of the NaNs that end its curves."""
        curve_stops = (len(CRITERION_SHIFTS) + 1) * np.arange(1, len(self._analysis.series) + 1)
        return {"x": None, "joined": int(curve_stops[-1]), "breaks": (curve_stops - 1).tolist()}

    def build_figure(self) -> Figure:
        """Build the ROC and the zROC side by side."""
        curves, predicted = (rates[0] for rates in self._analysis.predict_rates(self.fit.point))
        observed = self._analysis.observed_rates
        z_curves, z_predicted, z_observed = map(compute_z_rates, (curves, predicted, observed))
        abs_z = np.abs(np.concatenate([z_observed, z_predicted], axis=-1))
        z_limit = np.max(abs_z, where=abs_z < _MAX_ABS_Z, initial=1.0) + 0.4
        z_traces = self._build_traces(z_curves, z_predicted, z_observed, [-z_limit, z_limit])
        traces = self._build_traces(curves, predicted, observed, [0, 1])
        traces += [trace | {"xaxis": "x2", "yaxis": "y2"} for trace in z_traces]
        rate_scale = {"range": [-0.03, 1.03], "tickvals": [0, 0.5, 1]}
        z_scale = {"range": [-z_limit, z_limit], "nticks": 5}
        result = build_figure(
            traces,
            xaxis=build_axis("false-alarm rate", domain=[0, 0.44], **rate_scale),
            yaxis=build_axis("hit rate", **rate_scale),
            xaxis2=build_axis("z(false-alarm rate)", domain=[0.57, 1], anchor="y2", **z_scale),
            yaxis2=build_axis("z(hit rate)", anchor="x2", **z_scale),
        )
        return add_series_legend(result, self._analysis.series)

    def _build_traces(
        self, curves: FloatArray, predicted: FloatArray, observed: FloatArray, limits: list[float]
    ) -> list[Trace]:
        """Build the chance diagonal and each series' traces, from coordinates of shape (2, series, points)."""
        analysis = self._analysis
        traces = [build_line(limits, limits, theme.MUTED, 1, "dot")]
        for index, series in enumerate(analysis.series):
            fit_color, data_color = theme.FIT, theme.FOREGROUND
            if len(analysis.series) > 1:
                fit_color = data_color = get_series_color(series.color_index)
            curve_color = theme.FIT if analysis.has_shared_curve else fit_color
            open_style = {"symbol": "circle-open"}
            traces += [
                build_line(curves[0, index], curves[1, index], curve_color, 2.5, name="fit"),
                build_markers(predicted[0, index], predicted[1, index], fit_color, 11, open_style, name="criteria"),
                build_markers(observed[0, index], observed[1, index], data_color, 6.5, name="data"),
            ]
        return traces
