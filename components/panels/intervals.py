"""The Intervals tab: Wald, profile and bootstrap intervals side by side, with the profiles and the refits."""

import numpy as np
from dash import html
from dash.development.base_component import Component

from cogfit.diagnostics.optimum_summaries import has_better_fit_in_interval
from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_interval, format_list, format_number, format_to_se_precision
from cogfit.inference.bootstrap import Bootstrap
from cogfit.inference.fit import Fit
from cogfit.inference.intervals import Estimates, compute_wald_estimates, get_quantity_expressions
from cogfit.inference.profile import compute_profile_curve
from cogfit.search.solver import AUTO_OPTIMIZER

from ..controls.widgets import build_change_button, build_hint, build_term
from ..figures.intervals import (
    ProfileLine,
    build_bootstrap_histogram_figure,
    build_bootstrap_scatter_figure,
    build_correlation_figure,
    build_profiles_figure,
)
from ..figures.parts import Figure
from ..services.analysis import AnalysisContext
from ..services.previews import PreviewBudget
from .panel import (
    Content,
    Drawing,
    Panel,
    View,
    build_card,
    build_html_table,
    build_landscape,
    build_legend,
    build_plot_container,
    build_region_legend,
    build_slot,
)

# Beyond this many cells the bootstrap takes long enough that it runs only on request.
_MAX_AUTO_BOOTSTRAP_CELLS = 1000
_REFITS_HELP = "One estimate for each new data set."
_HELP_BY_METHOD = {
    "Wald": "Estimate ± z SE (or t; z = 1.96 for 95%), from the curvature at the optimum. Always symmetric.",
    "Profile": "Every value not rejected once the other parameters are refitted. It can be asymmetric.",
    "Bootstrap": "The central percentiles of refits to new data sets, corrected for bias.",
}


def build_layout() -> Component:
    """Build the tab's static layout."""
    profile_legend = build_legend(
        ("ink", "profile", "The best fit that is possible at each value."),
        ("fit dashed", "Wald's parabola", "What the SE assumes."),
        ("level", "cut-off", "The interval holds every value below this line."),
    )
    return html.Div(
        [
            build_card(
                "comparison", "Intervals, three ways", build_slot("interval-table", className="scroll", tabIndex=0)
            ),
            build_card(
                "profiles",
                "Profiles",
                build_plot_container("profiles", "Each quantity's profile"),
                tools=[html.Div(profile_legend, className="key")],
            ),
            build_card(
                "cloud",
                "Bootstrap refits",
                build_plot_container("cloud", "The bootstrap's refits under the ellipses"),
                build_slot("cloud-key", className="key"),
            ),
            build_card(
                "correlation",
                "Correlations of the estimates",
                build_plot_container("correlation", "The estimates' correlations"),
            ),
        ],
        className="intervals",
    )


def draw_tab(context: AnalysisContext, view: View) -> Drawing:
    """Draw the Intervals tab.

    Args:
        context: The settings and their cached results.
        view: Selects the axes of the bootstrap's scatter plot.

    Returns:
        The table of intervals, and the figures of the profiles, the bootstrap refits and the correlations. If the
        fit has no intervals, the reason and no figures.

    Raises:
        InputError: If the settings cannot be fitted.
    """
    if not context.fit.problem.names:
        return _draw_without_figures(build_hint("Every parameter is fixed."))
    if context.prepared.model.is_stochastic:
        return _draw_without_figures(build_hint("This model's objective is noisy, so it gives no intervals."))
    fit, level = context.result.fit, context.spec.level
    estimates_by_method = {"Wald": compute_wald_estimates(fit)}
    if not fit.has_reached_optimum[0]:
        reason = "The search did not end at the best optimum, so its estimates have no intervals."
        return _draw_without_figures([_build_intervals_table(estimates_by_method, (), level), build_hint(reason)])

    if has_profile_intervals(context):
        estimates_by_method["Profile"] = context.profile_estimates
    refits, notes = _run_bootstrap(context)
    if refits is not None:
        estimates_by_method["Bootstrap"] = context.bootstrap_estimates
    lines = _build_profile_lines(context, estimates_by_method["Wald"]) if "Profile" in estimates_by_method else []
    notes += _build_profile_notes(context, lines)
    refits_figure, refits_legend = _build_refits_figure(context, view, refits)
    plots = {
        "profiles": build_profiles_figure(lines, fit.problem.objective.symbol) if lines else None,
        "cloud": refits_figure,
        "correlation": _build_correlation_figure(fit),
    }
    table = _build_intervals_table(estimates_by_method, fit.problem.integers, level)
    return Drawing({"interval-table": [table, *notes], "cloud-key": refits_legend}, plots)


def _draw_without_figures(contents: Component | list[Component]) -> Drawing:
    """Return a drawing with `contents` in the table's slot, and every figure cleared."""
    return Drawing({"interval-table": contents, "cloud-key": []}, dict.fromkeys(("profiles", "cloud", "correlation")))


def _run_bootstrap(context: AnalysisContext) -> tuple[Bootstrap | None, list[Component]]:
    """Return the bootstrap refits, or None if they are disabled or unfinished, and the notes on their status."""
    if context.prepared.problem.penalties:
        return None, [build_hint("With priors these are posterior intervals, and the bootstrap does not apply.")]
    if not is_bootstrap_enabled(context):
        return None, [build_change_button("Run the bootstrap", {"intervals": "bootstrap"})]
    # If the headline shows bootstrap intervals, it needs the refits in any case, so no preview timeout applies.
    budget = PreviewBudget() if context.spec.intervals == "bootstrap" else context.preview_budget
    refits = budget.compute_within_timeout(lambda: context.bootstrap_refits)
    if refits is None:
        return None, [build_hint("The bootstrap is still running.")] if budget.has_timed_out else []
    origin = "simulated from the fit" if context.spec.bootstrap == "parametric" else "resampled from the data"
    note = f"{len(refits.failed_mask):,} data sets were {origin}; {refits.failed_mask.sum():,} of the refits failed."
    return refits, [build_hint(note)]


def _build_refits_figure(
    context: AnalysisContext, view: View, refits: Bootstrap | None
) -> tuple[Figure | None, list[Component]]:
    """Return the scatter plot of `refits`, or a histogram if two identified axes are lacking, and its legend."""
    fit = context.result.fit
    unidentified_mask = fit.identification.unidentified_mask[0]
    legend = [] if refits is None else build_legend(("dot small", "refits", _REFITS_HELP))
    # The refits vary in every parameter, so they correspond to the profiled landscape and the marginal ellipse.
    plane = View(view.axes, is_profiled=True, zoom={}).select_plane(context.best_fit)
    if len(fit.problem.names) > 1 and not unidentified_mask[list(plane.axes)].any():
        landscape = build_landscape(context, plane)
        legend += build_region_legend(landscape)
        if refits is not None and refits.failed_mask.any():
            legend += build_legend(("cross", "failed", "Refits that found no optimum."))
        return build_bootstrap_scatter_figure(landscape, refits), legend
    if refits is None or unidentified_mask.all():
        return None, legend
    index = int(unidentified_mask.argmin())
    limits = context.bootstrap_estimates.limits[0, index]
    figure = build_bootstrap_histogram_figure(refits, index, format_symbol(fit.problem.names[index]), limits)
    interval_entry = ("fit", f"{100 * context.spec.level:g}% interval", _HELP_BY_METHOD["Bootstrap"])
    return figure, build_legend(("bar", "refits", _REFITS_HELP), interval_entry)


def _build_correlation_figure(fit: Fit) -> Figure | None:
    """Plot the correlations of the estimates that have a standard error, or return None if fewer than two have one."""
    indices = np.flatnonzero(fit.uncertainty.se[0] > 0)
    if len(indices) < 2:
        return None
    correlation = fit.uncertainty.correlation[0][np.ix_(indices, indices)]
    return build_correlation_figure(correlation, [format_symbol(fit.problem.names[index]) for index in indices])


def has_profile_intervals(context: AnalysisContext) -> bool:
    """Return whether the profiles belong to the reported fit, and not to a better optimum that they found."""
    reported_fit, profiled_fit = context.result.fit, context.profiles[0]
    return bool(profiled_fit.has_reached_optimum[0]) and np.array_equal(profiled_fit.point, reported_fit.point)


def is_bootstrap_enabled(context: AnalysisContext) -> bool:
    """Return whether the bootstrap applies to the fit, and is either requested or fast enough to run by default."""
    problem = context.prepared.problem
    is_fast = problem.observations.padded_cell_count <= _MAX_AUTO_BOOTSTRAP_CELLS
    return not problem.penalties and (context.spec.intervals == "bootstrap" or is_fast)


def _build_profile_notes(context: AnalysisContext, lines: list[ProfileLine]) -> list[Component]:
    """Return the notes on profiles that pass below the loss of the reported fit."""
    fit = context.profiles[0]
    if not has_profile_intervals(context):
        best_loss = f"{fit.problem.objective.symbol} = {format_number(fit.solution.best.loss[0], 5)}"
        return [
            build_hint(f"The profiles found a better optimum, with {best_loss}, so these estimates are not the best."),
            build_change_button(
                "Show the best fit", {"optimizer": AUTO_OPTIMIZER, "starts": None, "intervals": "profile"}
            ),
        ]
    if not fit.is_suboptimal[0]:
        return []
    labels = [
        line.label
        for line in lines
        if has_better_fit_in_interval(line.values, line.loss_increases, line.limits, fit.solution.loss_margin[0])
    ]
    if not labels:
        return []
    note = f"The profile of {format_list(labels)} falls below this optimum, so its interval also covers better fits."
    return [build_hint(note)]


def _build_intervals_table(
    estimates_by_method: dict[str, Estimates], integer_names: tuple[str, ...], level: float
) -> Component:
    """Build the table of estimates, with one column of intervals at confidence `level` for each method."""
    wald_estimates = estimates_by_method["Wald"]
    headings = [build_term(f"{100 * level:g}% {method}", _HELP_BY_METHOD[method]) for method in estimates_by_method]
    rows: list[list[Content]] = [["", "Estimate", "SE", *headings]]
    for index, name in enumerate(wald_estimates.names):
        value, se = wald_estimates.values[0, index], wald_estimates.se[0, index]
        row: list[Content] = [format_symbol(name), format_to_se_precision(value, se), format_to_se_precision(se, se)]
        # Limits are rounded to the precision of the SE. An SE of 10 gives them no decimals.
        rounding_se = 10 if name in integer_names else se
        for estimates in estimates_by_method.values():
            lower, upper = estimates.limits[0, index]
            row.append(format_interval(lower, upper, rounding_se))
        rows.append(row)
    return build_html_table(rows)


def _build_profile_lines(context: AnalysisContext, estimates: Estimates) -> list[ProfileLine]:
    """Return the profile curve of each quantity that has an interval."""
    fit, profiles = context.profiles
    lines = []
    for index, (name, expression) in enumerate(get_quantity_expressions(fit).items()):
        profile = profiles[name]
        if np.isnan(profile.limits).all() or not (np.ptp(profile.limits) > 0 or name in fit.problem.integers):
            continue
        values, losses = compute_profile_curve(fit, expression, profile)
        wald_half_width = estimates.se[0, index] * fit.uncertainty.compute_critical_value(context.spec.level)[0]
        loss_increases = np.where(np.isfinite(losses), losses - fit.loss[0], np.nan)
        lines.append(
            ProfileLine(
                format_symbol(name),
                values,
                loss_increases,
                profile.loss_threshold[0],
                profile.limits[0],
                estimates.values[0, index],
                wald_half_width,
            )
        )
    return lines


INTERVALS = Panel("intervals", "Intervals", build_layout, draw_tab)
