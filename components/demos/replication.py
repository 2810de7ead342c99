"""Demonstrations that replicate the experiment, with the estimates taken as the true parameters."""

import numpy as np

from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_number
from cogfit.inference.fit import Fit
from cogfit.inference.landscape import ParameterPlane, compute_confidence_regions, compute_default_window
from cogfit.inference.replication import refit_with_trial_count, simulate_replications
from cogfit.numerics.arrays import FloatArray
from cogfit.simulation.sampling_distribution import (
    PowerCurve,
    SamplingDistribution,
    add_misspecification,
    compute_normal_approximation,
    compute_profile_deviance,
    simulate_estimates,
    simulate_power_curve,
)

from ..figures import theme
from ..figures.parts import build_line, build_markers, build_outline
from ..services.analysis import AnalysisContext
from .parts import (
    DemoFigure,
    Demonstration,
    Readout,
    Sliders,
    build_bar_trace,
    build_chart,
    build_model_trace,
    build_proportion_chart,
    get_binomial_fit,
    get_predictor_values,
    map_parameter_values,
)

_TRIAL_COUNTS = (25, 50, 100, 200, 400, 800, 1600, 3200)
_POWER_TRIAL_COUNTS = (50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000)
_REPLICATION_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
_POWER_REPLICATION_COUNT = 1000
_MAX_PLOTTED_ESTIMATES = 2000
_TWO_PARAMETERS = range(2, 3)
_OBJECTIVE_STYLES = {"sse": ("SSE", theme.ACCENT), "wsse": ("WSSE", theme.SEARCH), "mle": ("ML", theme.FIT)}
# The level of the outer confidence ellipse, which does not follow the spec's `level`.
_ELLIPSE_LEVEL = 0.95


def _add_trials_slider(fit: Fit, sliders: Sliders, choices: tuple[int, ...] = _TRIAL_COUNTS) -> int:
    """Add the slider of trials per condition, which defaults to the data's mean, and return its value."""
    return sliders.add_discrete("trials", "Trials a condition", float(fit.problem.observations.weight.mean()), choices)


def _compute_ellipse(fit: Fit) -> FloatArray:
    """Return the points (count, 2) of the outer confidence ellipse of a two-parameter `fit`."""
    return compute_confidence_regions(ParameterPlane(fit, (0, 1), True))[-1][0]


def _get_simulated_estimates(context: AnalysisContext, trials: int, objective: str = "mle") -> FloatArray:
    """Return the cached estimates from the largest number of replications."""
    fit = context.best_fit
    return context.server_context.get_or_compute_shared(
        context.compute_key("repeats", trials, objective),
        lambda: simulate_estimates(fit, trials, _REPLICATION_COUNTS[-1], context.spec.seed, objective),
    )


def build_efficiency_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Compare the sampling distributions of the SSE, WSSE and maximum-likelihood estimators."""
    fit = get_binomial_fit(context)
    trials, labels = _add_trials_slider(fit, sliders), [format_symbol(name) for name in fit.problem.names]
    distributions = {
        name: SamplingDistribution(_get_simulated_estimates(context, trials, name)) for name in _OBJECTIVE_STYLES
    }
    ml_distribution = distributions["mle"]
    replication_count = len(ml_distribution.estimates)
    # The histograms are of the parameter for which SSE is least efficient.
    index = int(np.argmax(distributions["sse"].compute_variance_ratios(ml_distribution)))
    bounds = distributions["sse"].compute_quantiles(index, [0.001, 0.997])

    numbers: dict[str, float] = {"trials": trials, "experiments": replication_count}
    densities, variance_bars, readouts = [], [], []
    for name, (title, color) in _OBJECTIVE_STYLES.items():
        distribution = distributions[name]
        numbers |= map_parameter_values(context, distribution.sds, f"{name}.sd.")
        numbers |= map_parameter_values(context, distribution.means, f"{name}.mean.")
        densities.append(build_line(*distribution.compute_histogram(index, bounds), color, 3))
        variance_bars.append(build_bar_trace(labels, distribution.compute_variance_ratios(ml_distribution), color))
        readouts.append(Readout(title, format_number(distribution.sds[index], 3), f"SD of {labels[index]}"))
    densities.append(
        build_line([fit.point[0, index]] * 2, [0, 1.05 * max(densities[-1]["y"])], theme.FOREGROUND, 1.5, "dot")
    )
    legend = [("accent", "SSE"), ("search", "WSSE"), ("fit", "ML")]
    figures = [
        DemoFigure(
            f"{replication_count:,} estimates of {labels[index]}",
            build_chart(densities, labels[index], "density"),
            [*legend, ("dashed", "true value")],
        ),
        DemoFigure("Variance of the estimates", build_chart(variance_bars, "parameter", "relative to ML"), legend),
    ]
    return Demonstration(figures, readouts, numbers)


def build_sample_size_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show the confidence ellipse and the profile likelihood if the same proportions came from more trials."""
    original_fit = get_binomial_fit(context, _TWO_PARAMETERS)
    trials = _add_trials_slider(original_fit, sliders)
    fit, window = refit_with_trial_count(original_fit, trials), compute_default_window(original_fit)
    labels, ses = [format_symbol(name) for name in fit.problem.names], fit.uncertainty.se[0]
    fill_style = {"fill": "toself", "fillcolor": theme.FIT_FAINT}
    ellipses = [
        build_outline(_compute_ellipse(original_fit), theme.MUTED, 1.5, "dash", "as run"),
        build_outline(_compute_ellipse(fit), theme.FIT, 3, "solid", "ellipse") | fill_style,
        build_markers(fit.point[:, 0], fit.point[:, 1], theme.FIT, 9, {"symbol": "diamond"}),
    ]
    cutoff, values = (
        fit.uncertainty.compute_critical_value(_ELLIPSE_LEVEL)[0] ** 2,
        np.linspace(window[1, 0], window[1, 1], 120),
    )
    profiles = [
        build_line(window[1], [cutoff, cutoff], theme.ACCENT, 1.5),
        build_line(values, compute_profile_deviance(original_fit, 1, values), theme.MUTED, 1.5, "dash"),
        build_line(values, compute_profile_deviance(fit, 1, values), theme.FIT, 3),
    ]
    legend = [("fit", f"{trials:,} trials"), ("level dashed", "as run")]
    return Demonstration(
        [
            DemoFigure(
                f"The {_ELLIPSE_LEVEL:.0%} ellipse", build_chart(ellipses, labels[0], labels[1], *window), legend
            ),
            DemoFigure(
                f"Profile likelihood of {labels[1]}",
                build_chart(profiles, labels[1], "ΔG²", window[1], [0, 16]),
                [*legend, ("accent", f"{_ELLIPSE_LEVEL:.0%}: ΔG² = {cutoff:.2f}")],
            ),
        ],
        [
            Readout(f"SE of {label}", format_number(se, 3), f"{format_number(original_se, 3)} as run")
            for label, se, original_se in zip(labels, ses, original_fit.uncertainty.se[0], strict=True)
        ],
        {"trials": trials} | map_parameter_values(context, ses, "se."),
    )


def build_coverage_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Compare simulated estimates with the ellipse from the covariance 2H⁻¹, where H is the Hessian of G².

    With the input "textbook", the ellipse from H⁻¹ is drawn too.
    """
    original_fit = get_binomial_fit(context, _TWO_PARAMETERS)
    count = sliders.add_discrete("experiments", "Experiments", 2000, _REPLICATION_COUNTS)
    trials = _add_trials_slider(original_fit, sliders)
    # Refitting the predictions gives the expected information, without the noise of one data set.
    fit = refit_with_trial_count(original_fit, trials, original_fit.fitted_values)
    distribution = SamplingDistribution(_get_simulated_estimates(context, trials)[:count])
    coverage = distribution.compute_coverage(fit, _ELLIPSE_LEVEL)
    undoubled_coverage = distribution.compute_coverage(fit, _ELLIPSE_LEVEL, variance_factor=0.5)
    labels, ses, center = [format_symbol(name) for name in fit.problem.names], fit.uncertainty.se[0], fit.point[0]
    window, ellipse = center[:, None] + ses[:, None] * [-4.2, 4.6], _compute_ellipse(fit)

    x, y = distribution.estimates[:_MAX_PLOTTED_ESTIMATES].T
    inside_mask = coverage.inside_mask[:_MAX_PLOTTED_ESTIMATES]
    marker_size, opacity = 8 if count <= 100 else 4, 0.7 if count <= 200 else 0.25
    scatter_traces = [
        build_markers(x[inside_mask], y[inside_mask], theme.MUTED, marker_size, {"opacity": opacity}),
        build_markers(x[~inside_mask], y[~inside_mask], theme.SEARCH, marker_size + 1),
        build_outline(ellipse, theme.FIT, 3, "solid", "ellipse"),
    ]
    values = np.linspace(window[1, 0], window[1, 1], 150)
    density_traces = [
        build_bar_trace(*distribution.compute_histogram(1, window[1]), theme.BAR),
        build_line(values, compute_normal_approximation(values, center[1], ses[1]), theme.FIT, 3),
    ]
    legend, coverages = [("fit", "from 2H⁻¹")], {"2H⁻¹": coverage}
    if sliders.read_number("textbook", 0):
        undoubled_density = compute_normal_approximation(values, center[1], ses[1] / np.sqrt(2))
        scatter_traces.append(
            build_outline(center + (ellipse - center) / np.sqrt(2), theme.ACCENT, 3, "solid", "undoubled")
        )
        density_traces.append(build_line(values, undoubled_density, theme.ACCENT, 3))
        legend.append(("accent", "from H⁻¹"))
        coverages["H⁻¹"] = undoubled_coverage

    readouts = [
        Readout("Inside", f"{entry.proportion:.1%}", f"{entry.inside_count:,} of {count:,}, by {covariance_name}")
        for covariance_name, entry in coverages.items()
    ]
    sds = distribution.sds
    readouts.append(Readout(f"SD of {labels[1]}", format_number(sds[1], 3), f"the SE is {format_number(ses[1], 3)}"))
    title = "One dot for each experiment" if len(x) == count else f"The first {len(x):,} experiments"
    density_chart = build_chart(density_traces, labels[1], "density", window[1], bargap=0.08)
    numbers = {
        "experiments": count,
        "trials": trials,
        "inside": coverage.proportion,
        "inside_undoubled": undoubled_coverage.proportion,
    }
    return Demonstration(
        [
            DemoFigure(title, build_chart(scatter_traces, labels[0], labels[1], *window), legend),
            DemoFigure(f"The estimates of {labels[1]}", density_chart, legend),
        ],
        readouts,
        numbers | map_parameter_values(context, sds, "sd.") | map_parameter_values(context, ses, "se."),
    )


def build_power_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show the G² test's rejection rate against the number of trials, for a true and a misspecified model."""
    fit, seed, x = get_binomial_fit(context), context.spec.seed, get_predictor_values(context)
    trials = _add_trials_slider(fit, sliders, _POWER_TRIAL_COUNTS)
    amplitude = sliders.add_discrete("flaw", "Flaw, in thousandths", 10, (0, 2, 5, 10, 20, 40)) / 1000

    def get_power_curve(deviation: float) -> PowerCurve:
        """Return the cached rejection rates if the true probabilities differ from the model by up to `deviation`."""
        probabilities = add_misspecification(fit.fitted_values[0, 0], x, deviation)
        return context.server_context.get_or_compute_shared(
            context.compute_key("power", deviation),
            lambda: simulate_power_curve(fit, probabilities, _POWER_TRIAL_COUNTS, _POWER_REPLICATION_COUNT, seed),
        )

    power, type_one_error = get_power_curve(amplitude), get_power_curve(0.0)
    index = _POWER_TRIAL_COUNTS.index(trials)
    power_traces = [
        build_line(_POWER_TRIAL_COUNTS, type_one_error.rates, theme.FIT, 3),
        build_line(_POWER_TRIAL_COUNTS, power.rates, theme.SEARCH, 3),
        build_markers([trials], [power.rates[index]], theme.SEARCH, 13),
    ]
    axes = {"xaxis": {"type": "log", "dtick": 1, "tickformat": ","}, "yaxis": {"tickformat": ".0%"}}
    true_probabilities = add_misspecification(fit.fitted_values[0, 0], x, amplitude)
    replication = simulate_replications(fit, true_probabilities, trials, 1, seed)
    replication_traces = [
        build_model_trace(context, fit.point[0], theme.FIT),
        build_line(x, true_probabilities, theme.SEARCH, 2),
        build_markers(x, replication.observations.response[0, 0], theme.FOREGROUND, 8),
    ]
    return Demonstration(
        [
            DemoFigure(
                "Rejection rate of the G² test",
                build_chart(power_traces, "trials a condition", "rejected at p < .05", None, [0, 1.03], **axes),
                [("search", "misspecified model"), ("fit", "true model")],
            ),
            DemoFigure(
                "One experiment",
                build_proportion_chart(context, replication_traces, 0.08),
                [("fit", "model"), ("search", "truth"), ("dot", "data")],
            ),
        ],
        [
            Readout("Rejected", f"{power.rates[index]:.0%}", f"if wrong by up to {amplitude:g}"),
            Readout("Rejected", f"{type_one_error.rates[index]:.0%}", "if the model is true"),
        ],
        {
            "trials": trials,
            "flaw": amplitude,
            "rejected": power.rates[index],
            "experiments": _POWER_REPLICATION_COUNT,
            "false_alarms": type_one_error.mean_rate,
        },
    )
