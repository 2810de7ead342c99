"""Demonstrations of averaging artifacts in models that are nonlinear in their parameters."""

from typing import Any

import numpy as np

from cogfit.api.fitting import fit
from cogfit.errors import InputError
from cogfit.formatting import format_number
from cogfit.inference.fit import Fit
from cogfit.models import MODELS
from cogfit.numerics.arrays import FloatArray
from cogfit.simulation.averaging import GUESSING_PROBABILITY, average_curves, simulate_all_or_none

from ..figures import theme
from ..figures.parts import build_line, build_markers
from ..services.analysis import AnalysisContext
from .parts import DemoFigure, Demonstration, Readout, Sliders, build_chart

# Each participant's (gamma, r).
_DEFAULT_PARAMETERS = {"A": (0.8, 3.0), "B": (0.4, 3.2)}
_MODEL_COLORS = {"retention": theme.FIT, "power": theme.ACCENT}
_LEARNING_TRIAL_COUNT = 30
_MAX_PLOTTED_LEARNERS = 5
_MAX_BACKWARD_LAG = 8


def _fit_least_squares(columns: dict[str, Any], model: str, **options: Any) -> tuple[Fit, FloatArray]:
    """Fit `model` to the columns "x" and "y" by SSE, and return the fit and each unit's R²."""
    import pandas as pd

    result = fit(pd.DataFrame(columns), model, x="x", y="y", objective="sse", **options)
    return result.fit, result.statistics.model["r2"]


def build_parameter_averaging_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Compare the mean of two curves with the curve at their mean parameters."""
    if not (context.curve.is_connected and 0 < len(context.prepared.problem.names) <= 3):
        raise InputError("This demonstration needs one predictor, and one to three free parameters.", "model")
    points = [sliders.add_parameters(context, f"{name}.", f"{name.title()} {{}}") for name in ("first", "second")]
    curves, x = average_curves(context.curve.evaluate, np.array(points)), context.curve.x
    traces = [
        *(build_line(x, curve, theme.MUTED, 1.5) for curve in curves.individual),
        build_line(x, curves.mean_curve, theme.SEARCH, 5),
        build_line(x, curves.curve_of_mean_parameters, theme.FIT, 3, "dash"),
    ]
    chart = build_chart(traces, context.curve.label, "prediction")
    legend = [
        ("level", "two curves"),
        ("search", "their average"),
        ("fit dashed", "the curve of the average parameters"),
    ]
    return Demonstration(
        [DemoFigure("Average the curves, or the parameters?", chart, legend)],
        [Readout("Largest difference", format_number(curves.max_difference, 2), "between the two averages")],
        {"gap": curves.max_difference},
    )


def build_two_participants_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Fit the true model and a power function to two participants' noiseless retention curves and to their mean."""
    delays, curve_delays = np.arange(11.0), np.linspace(0, 10, 101)
    numbers: dict[str, float] = {}
    points = []
    for name, (default_gamma, default_r) in _DEFAULT_PARAMETERS.items():
        gamma = sliders.add_continuous(f"{name}.gamma", f"{name}'s γ", default_gamma, 0.1, 0.95)
        r = sliders.add_continuous(f"{name}.r", f"{name}'s r", default_r, 1, 5)
        numbers |= {f"{name}.gamma": gamma, f"{name}.r": r}
        points.append([gamma, r])
    averaged = average_curves(
        lambda values: MODELS["retention"].predict(x=delays, gamma=values[:, :1], r=values[:, 1:]), np.array(points)
    )
    data = dict(zip(_DEFAULT_PARAMETERS, averaged.individual, strict=True)) | {"average": averaged.mean_curve}

    traces = {name: [build_markers(delays, proportions, theme.FOREGROUND, 8)] for name, proportions in data.items()}
    for name in _DEFAULT_PARAMETERS:
        label = {
            "mode": "text",
            "text": [name],
            "textfont": {"size": 16, "color": theme.FOREGROUND},
            "hoverinfo": "skip",
        }
        traces[name].append(build_line([10.5], data[name][-1:], theme.FOREGROUND) | label)
    columns = {
        "series": np.repeat(range(len(data)), len(delays)),
        "x": np.tile(delays, len(data)),
        "y": np.concatenate(list(data.values())),
    }
    for model_name, color in _MODEL_COLORS.items():
        model_fit, r_squared = _fit_least_squares(columns, model_name, by="series")
        estimates = model_fit.problem.get_coefficient_values(model_fit.point[:, None])
        fitted_curves = model_fit.problem.model.predict(x=curve_delays, **estimates)[:, 0]
        for index, name in enumerate(data):
            traces[name].insert(0, build_line(curve_delays, fitted_curves[index], color, 2.5))
            numbers[f"{name}.{model_name}"] = r_squared[index]

    legend = [("fit", "retention (true)"), ("accent", "power (false)")]
    traces_by_title = {"Participants A and B": traces["A"] + traces["B"], "Their average": traces["average"]}
    figures = [
        DemoFigure(title, build_chart(figure_traces, "delay weeks", "proportion", y_range=[0.44, 1.05]), legend)
        for title, figure_traces in traces_by_title.items()
    ]
    readouts = []
    for name in data:
        true_r_squared, false_r_squared = numbers[f"{name}.retention"], numbers[f"{name}.power"]
        readouts.append(Readout(f"R², {name}", f"{true_r_squared:.4f} true", f"against {false_r_squared:.4f} false"))
    return Demonstration(figures, readouts, numbers)


def build_all_or_none_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show that all-or-none learners average to a gradual curve, and that the backward learning curve is flat."""
    learner_count = sliders.add_discrete("learners", "Learners", 100, (1, 2, 5, 10, 20, 50, 100, 300, 1000))
    learning_probability = sliders.add_continuous("insight", "Chance of insight", 0.12, 0.05, 0.4)
    learners = simulate_all_or_none(learner_count, _LEARNING_TRIAL_COUNT, learning_probability, context.spec.seed)
    trials, learning_curve = learners.trial_numbers, learners.learning_curve
    gradual_fit, r_squared = _fit_least_squares(
        {"x": trials, "y": learning_curve}, "1 - 0.5*exp(-rate*(x - 1))", bounds={"rate": (0, 10)}
    )
    numbers = {"learners": learner_count, "r2": r_squared[0], "before": learners.precriterion_accuracy}

    mean_chart = build_chart(
        [
            build_line(trials, gradual_fit.fitted_values[0, 0], theme.FIT, 3),
            build_markers(trials, learning_curve, theme.FOREGROUND, 8),
        ],
        "trial",
        "proportion correct",
        y_range=[-0.03 if learner_count < 20 else 0.3, 1.03],
    )
    learner_traces = []
    for index, accuracy in enumerate(learners.accuracy[:_MAX_PLOTTED_LEARNERS]):
        offset = 0.008 * (index - 2)  # keeps coinciding lines visible
        trace = build_line(trials, accuracy + offset, theme.OPTIMIZER_COLORS[index], 2.5)
        trace["line"]["shape"] = "hv"
        learner_traces.append(trace)
    lags = np.arange(-_MAX_BACKWARD_LAG, 0)
    backward_traces = [
        build_line(lags[[0, -1]], [GUESSING_PROBABILITY] * 2, theme.MUTED, 1.5, "dash"),
        build_markers(lags, learners.compute_backward_curve(lags), theme.FOREGROUND, 8),
    ]
    backward_chart = build_chart(backward_traces, "trials from the last error", "correct", y_range=[-0.05, 1.05])
    mean_legend = [("dot", "average"), ("fit", "gradual learning, fitted")]
    return Demonstration(
        [
            DemoFigure(f"The average of {learner_count:,}", mean_chart, mean_legend),
            DemoFigure("Individual learners", build_chart(learner_traces, "trial", "P(correct)", y_range=[0.4, 1.05])),
            DemoFigure("Backward learning curve", backward_chart),
        ],
        [
            Readout("R²", format_number(numbers["r2"], 3), "of the gradual model"),
            Readout("Correct", format_number(numbers["before"], 2), "before the last error"),
        ],
        numbers,
    )
