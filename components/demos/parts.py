"""The records, sliders and chart builders that demonstrations share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cogfit.diagnostics.curve import compute_axis_positions
from cogfit.diagnostics.observed import build_observed_points
from cogfit.errors import InputError
from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_number
from cogfit.inference.fit import Fit
from cogfit.numerics.arrays import FloatArray
from cogfit.options.parsers import parse_number

from ..figures import theme
from ..figures.parts import Figure, build_axis, build_figure, build_line, build_markers
from ..services.analysis import AnalysisContext

Trace = dict[str, Any]

_MAX_CONDITIONS = 60
_MAX_ABSOLUTE_VALUE = 1e12
_MIN_SLIDER_STEPS = 60


class DemoFigure(NamedTuple):
    """One titled figure of a demonstration."""

    title: str
    figure: Figure
    legend: Sequence[tuple[str, str]] = ()
    """The CSS class and the label of each mark."""


class Readout(NamedTuple):
    """One formatted number above the figures."""

    label: str
    value: str
    detail: str


@dataclass(frozen=True)
class Demonstration:
    """The output of a demonstration at the current slider values."""

    figures: list[DemoFigure]
    """At most three. The first is drawn large."""
    readouts: list[Readout]
    numbers: dict[str, float]
    """The values that a lesson may quote, by name."""


class Slider(NamedTuple):
    """One slider. The browser reads these fields by name."""

    name: str
    label: str
    notches: list[str]
    """The selectable values."""
    notch: int
    """The index of the selected value."""
    text: str


@dataclass
class Sliders:
    """Reads a demonstration's inputs from `values`, and records the slider that sets each one."""

    values: Mapping[str, str]
    controls: list[Slider] = field(default_factory=list)
    """The sliders, in the order in which they were read."""
    input_names: set[str] = field(default_factory=set)
    """The name of every input that was read, with or without a slider."""

    def read_number(self, name: str, default: float) -> float:
        """Return the input `name`, or `default` if it is not set, without adding a slider."""
        self.input_names.add(name)
        value = parse_number(self.values.get(name) or default, "data", f"The demonstration's {name}")
        if not abs(value) < _MAX_ABSOLUTE_VALUE:
            raise InputError(f"The demonstration's {name} must be below {_MAX_ABSOLUTE_VALUE:g} in absolute value.")
        return value

    def add_continuous(self, name: str, label: str, default: float, lower: float, upper: float) -> float:
        """Add a slider from `lower` to `upper`, and return the input `name` clipped to that range."""
        step = 10.0 ** math.floor(math.log10((upper - lower) / _MIN_SLIDER_STEPS))
        notches = step * np.arange(math.ceil(lower / step - 1e-9), math.floor(upper / step + 1e-9) + 1)
        value = min(max(self.read_number(name, default), lower), upper)
        self._append_slider(name, label, notches, value)
        return value

    def add_discrete(self, name: str, label: str, default: float, choices: Sequence[int]) -> int:
        """Add a slider over `choices`, and return the choice nearest to the input `name`."""
        requested = self.read_number(name, default)
        value = min(choices, key=lambda choice: abs(choice - requested))
        self._append_slider(name, label, np.array(choices), value)
        return value

    def add_parameters(self, context: AnalysisContext, prefix: str = "", label_template: str = "{}") -> FloatArray:
        """Add a slider named `prefix` + name for each free parameter, and return the point that they select."""
        names, ranges = context.prepared.problem.names, self.read_parameter_ranges(context)
        return np.array(
            [
                self.add_continuous(prefix + name, label_template.format(format_symbol(name)), start, *bounds)
                for name, start, bounds in zip(names, context.path_start, ranges, strict=True)
            ]
        )

    def read_parameter_ranges(self, context: AnalysisContext) -> FloatArray:
        """Return the slider ranges (parameters, 2): the inputs "from.NAME" and "to.NAME", or the default window."""
        problem = context.prepared.problem
        requested = [
            [self.read_number(f"from.{name}", lower), self.read_number(f"to.{name}", upper)]
            for name, (lower, upper) in zip(problem.names, context.default_window, strict=True)
        ]
        ranges = np.clip(requested, problem.lower.T, problem.upper.T)
        if np.any(np.diff(ranges) <= 1e-9 * np.abs(ranges[:, :1])):
            raise InputError("A slider's range must run from a lower value to a higher one, within the bounds.")
        return ranges

    def _append_slider(self, name: str, label: str, notches: FloatArray, value: float) -> None:
        """Record a slider whose handle is at the notch nearest to `value`."""
        nearest_index = int(np.argmin(np.abs(notches - value)))
        notch_texts = [f"{notch:.6g}" for notch in notches]
        self.controls.append(Slider(name, label, notch_texts, nearest_index, format_lesson_number(value, 4)))


def format_lesson_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, or from 1,000 to 1e9 as an integer with thousands separators."""
    return f"{value:,.0f}" if 1000 <= value < 1e9 else format_number(float(value), digits)


def map_parameter_values(context: AnalysisContext, values: FloatArray, prefix: str = "") -> dict[str, float]:
    """Return `values` (parameters,) by `prefix` + parameter name."""
    return {prefix + name: float(value) for name, value in zip(context.prepared.problem.names, values, strict=True)}


def get_binomial_fit(context: AnalysisContext, parameter_counts: range = range(1, 5)) -> Fit:
    """Return the unconstrained binomial maximum-likelihood fit that a demonstration varies or replicates.

    Raises:
        InputError: The fit is of another kind, its number of free parameters is not in `parameter_counts`, it has too
            few or too many conditions, or a parameter has no standard error.
    """
    prepared = context.prepared
    problem = prepared.problem
    is_supported = (
        prepared.is_maximum_likelihood
        and not (problem.penalties or problem.constraints or problem.integers)
        and prepared.observation_model.has_binary_trials
        and context.curve.is_connected
        and len(problem.names) in parameter_counts
    )
    if not is_supported:
        min_count, max_count = parameter_counts[0], parameter_counts[-1]
        count_text = f"{min_count} to {max_count}" if max_count > min_count else str(max_count)
        raise InputError(
            f"This demonstration needs counts out of trials, one predictor and {count_text} free parameters, fitted by "
            "maximum likelihood with no priors or constraints.",
            "model",
        )
    if not len(problem.names) < problem.observations.padded_cell_count <= _MAX_CONDITIONS:
        raise InputError(f"This demonstration needs more conditions than parameters, and at most {_MAX_CONDITIONS}.")
    if not np.all(context.best_fit.uncertainty.se > 0):
        raise InputError("This demonstration needs a fit in which every parameter has a standard error.", "model")
    return context.best_fit


def get_predictor_values(context: AnalysisContext) -> FloatArray:
    """Return the predictor's value in each condition."""
    return compute_axis_positions(context.prepared)[0]


def build_chart(
    traces: list[Trace], x_label: str, y_label: str, x_range: Any = None, y_range: Any = None, **layout: Any
) -> Figure:
    """Build a two-dimensional figure. `x_range` and `y_range` keep the axes still while a slider moves."""
    for name, label, bounds in (("xaxis", x_label, x_range), ("yaxis", y_label, y_range)):
        settings = {} if bounds is None else {"range": [float(bound) for bound in bounds]}
        layout[name] = build_axis(label, **settings) | layout.get(name, {})
    return build_figure(traces, **layout)


def build_proportion_chart(context: AnalysisContext, traces: list[Trace], y_margin: float = 0.25) -> Figure:
    """Build a figure of proportions against the predictor, with axis ranges that depend only on the data."""
    x, y = get_predictor_values(context), context.prepared.problem.observations.response
    x_range = [x.min() - 0.06 * np.ptp(x), x.max() + 0.06 * np.ptp(x)]
    y_range = [max(y.min() - y_margin, 0) - 0.02, min(y.max() + y_margin, 1) + 0.02]
    return build_chart(traces, context.curve.label, "proportion", x_range, y_range)


def build_bar_trace(x: Any, y: Any, color: str, **settings: Any) -> Trace:
    """Build a Plotly bar trace. `settings` override its attributes."""
    return {
        "type": "bar",
        "marker": {"color": color},
        "hovertemplate": "%{x}: %{y:.3~g}<extra></extra>",
        "x": np.asarray(x).tolist(),
        "y": np.asarray(y).tolist(),
    } | settings


def build_data_trace(context: AnalysisContext) -> Trace:
    """Build the markers of the observed data."""
    data = build_observed_points(context.best_fit, context.curve)
    return build_markers(data.x, data.y, theme.FOREGROUND, 9, name="data")


def build_model_trace(
    context: AnalysisContext, point: FloatArray, color: str, width: float = 3, dash: str = "solid"
) -> Trace:
    """Build the model's curve at `point`, which has shape (parameters,)."""
    return build_line(context.curve.x, context.curve.evaluate(point[None])[0], color, width, dash)
