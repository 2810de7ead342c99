"""Demonstrations of the model at parameter values that the student chooses, and at the true values."""

import numpy as np

from cogfit.diagnostics.point_evaluation import BinomialEvaluation
from cogfit.errors import InputError
from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_fixed, format_interval, format_number
from cogfit.inference.landscape import ParameterPlane, expand_window
from cogfit.numerics.arrays import FloatArray

from ..figures import theme
from ..figures.landscape import Landscape, build_contour_figure
from ..figures.parts import build_line, build_markers
from ..services.analysis import AnalysisContext
from .parts import (
    DemoFigure,
    Demonstration,
    Readout,
    Sliders,
    Trace,
    build_bar_trace,
    build_chart,
    build_data_trace,
    build_model_trace,
    build_proportion_chart,
    get_binomial_fit,
    get_predictor_values,
    map_parameter_values,
)

_OBJECTIVE_COLORS = {"sse": theme.ACCENT, "wsse": theme.SEARCH, "mle": theme.FIT}


def _build_residual_traces(context: AnalysisContext, evaluation: BinomialEvaluation) -> list[Trace]:
    """Build the model's curve, the data, and a line for each residual."""
    x = get_predictor_values(context)
    # NaN separates the segments of one trace.
    segments = np.column_stack([evaluation.predicted, evaluation.observed, np.full(len(x), np.nan)])
    return [
        build_line(np.repeat(x, 3), segments.ravel(), theme.SEARCH, 1.2, "dot"),
        build_model_trace(context, evaluation.point, theme.SEARCH),
        build_data_trace(context),
    ]


def build_manual_fit_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show G² and R² at the sliders' values, between those of the null and saturated models."""
    evaluation = BinomialEvaluation(get_binomial_fit(context).problem, sliders.add_parameters(context))
    null = context.summary["baselines"]["null"]
    g_squared, r_squared = evaluation.compute_total_loss("mle"), evaluation.compute_r_squared(null["sse"])
    x, mean = get_predictor_values(context), evaluation.null_proportion
    curves = [
        build_line(x[[0, -1]], [mean, mean], theme.ACCENT, 2, "dash"),
        build_line(x, evaluation.observed, theme.MUTED, 1),
        *_build_residual_traces(context, evaluation),
    ]
    legend = [("search", "your curve"), ("accent dashed", "null: the mean"), ("level", "saturated: every point")]

    max_height = 2.2 * null["g2"]
    bar_style = {
        "textposition": "outside",
        "textfont": {"size": 14, "color": theme.FOREGROUND},
        "cliponaxis": False,
        "hovertemplate": "",
        "hoverinfo": "skip",
    }
    models = [("saturated", 0.0, theme.MUTED), ("yours", g_squared, theme.SEARCH), ("null", null["g2"], theme.ACCENT)]
    bars = [
        build_bar_trace([name], [min(value, max_height)], color, text=[format_fixed(value, 1)], **bar_style)
        for name, value, color in models
    ]
    return Demonstration(
        [
            DemoFigure("Fit it by hand", build_proportion_chart(context, curves), legend),
            DemoFigure("Lack of fit: lower is better", build_chart(bars, "", "G²", y_range=[0, 1.1 * max_height])),
        ],
        [
            Readout("G²", format_fixed(g_squared), f"null {null['g2']:.2f} · saturated 0"),
            Readout("R²", format_fixed(r_squared, 3), "null 0 · saturated 1"),
        ],
        {"g2": g_squared, "r2": r_squared, "mean": mean} | map_parameter_values(context, evaluation.point),
    )


def build_objectives_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show each condition's contribution to SSE, WSSE and G² at the sliders' values."""
    evaluation = BinomialEvaluation(get_binomial_fit(context).problem, sliders.add_parameters(context))
    x, predicted, sd = get_predictor_values(context), evaluation.predicted, evaluation.sampling_sd
    curves = [
        build_line(x, predicted - sd, theme.TRANSPARENT, 0),
        build_line(x, predicted + sd, theme.TRANSPARENT, 0, fill="tonexty", fillcolor=theme.FIT_FAINT),
        *_build_residual_traces(context, evaluation),
    ]
    bars = [
        build_bar_trace(x, evaluation.compute_loss_fractions(name), color) for name, color in _OBJECTIVE_COLORS.items()
    ]
    sse, wsse, g_squared = (evaluation.compute_total_loss(name) for name in ("sse", "wsse", "mle"))
    numbers = {"sse": sse, "wsse": wsse, "g2": g_squared, "least_sd": sd.min(), "most_sd": sd.max()}
    return Demonstration(
        [
            DemoFigure(
                "Residuals",
                build_proportion_chart(context, curves),
                [("search", "curve"), ("band-only", "± 1 SD of sampling error")],
            ),
            DemoFigure(
                "Each point's contribution",
                build_chart(bars, context.curve.label, "share of the total", yaxis={"tickformat": ".0%"}),
                [("accent", "SSE"), ("search", "WSSE"), ("fit", "G²")],
            ),
        ],
        [
            Readout("SSE", format_number(sse), "squared residuals"),
            Readout("WSSE", format_fixed(wsse), "each over its variance"),
            Readout("G²", format_fixed(g_squared), "the deviance"),
        ],
        numbers | map_parameter_values(context, evaluation.point),
    )


def build_true_values_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Mark the true values, given as "true.NAME", on the fit. The "by-hand" sliders' values are marked too, if set."""
    fit = get_binomial_fit(context, range(2, 5))
    names = fit.problem.names
    for name in names:
        if not sliders.values.get(f"true.{name}"):
            raise InputError(f"To reveal {name}, give it a range under [hidden], and the step reveal = true.")

    def read_point(prefix: str) -> FloatArray:
        """Return the inputs `prefix` + name, which default to the estimates."""
        estimates = zip(names, fit.point[0], strict=True)
        return np.array([sliders.read_number(prefix + name, estimate) for name, estimate in estimates])

    true_point, manual_point = read_point("true."), read_point("")
    # Each is (label, point, color, marker symbol, marker size, CSS class).
    marks = [("true values", true_point, theme.ACCENT, "star", 18, "accent")]
    if any(name in sliders.values for name in names):
        marks.append(("your fit by hand", manual_point, theme.SEARCH, "circle", 12, "search"))
    window = expand_window(context.default_window, np.array([point for _, point, *_ in marks]), fit.problem)
    plane = ParameterPlane(fit, (0, 1), True)
    linear_coordinates = context.replace_settings(log_axes="").coordinates
    contour_map = build_contour_figure(Landscape(plane, context.compute_surface(plane, window[:2]), linear_coordinates))
    curves = [build_model_trace(context, fit.point[0], theme.FIT), build_data_trace(context)]
    map_legend, curve_legend = [], []
    for label, point, color, marker_symbol, size, css_class in marks:
        style = {"symbol": marker_symbol, "line": {"color": "#ffffff", "width": 1.5}}
        contour_map["data"].append(build_markers(point[:1], point[1:2], color, size, style, name=label))
        curves.insert(0, build_model_trace(context, point, color, 2.5, "dash"))
        map_legend.append((f"{css_class} dot", label))
        curve_legend.append((f"{css_class} dashed", label))

    readouts = []
    for name, value in zip(names, true_point, strict=True):
        entry = context.summary["parameters"][name]
        relation = "inside" if entry["lower"] <= value <= entry["upper"] else "outside"
        interval = format_interval(entry["lower"], entry["upper"], entry["se"])
        detail = f"{relation} your {100 * context.spec.level:g}%: {interval}"
        readouts.append(Readout(f"True {format_symbol(name)}", format_number(value, 3), detail))
    return Demonstration(
        [
            DemoFigure("True values", contour_map, [*map_legend, ("fit", "best fit, 68% and 95% ellipses")]),
            DemoFigure("Your data", build_proportion_chart(context, curves, 0.1), [*curve_legend, ("fit", "best fit")]),
        ],
        readouts,
        {"g2_at_truth": float(fit.problem.compute_point_loss(true_point[None])[0])},
    )
