"""The Participants tab's figures: individual estimates, and their shrinkage in a hierarchical fit.

`x_name` and `y_name` each name a parameter, a derived quantity or a covariate. `x_name` may also be `GROUP_AXIS`.
"""

import numpy as np

from cogfit.expressions.typeset import format_symbol
from cogfit.inference.wald_regions import compute_normal_ellipse, compute_wald_ellipses
from cogfit.numerics.arrays import FloatArray
from cogfit.study.results import StudyRecord

from . import theme
from .parts import (
    NO_HOVER,
    Figure,
    Trace,
    build_axis,
    build_figure,
    build_line,
    build_markers,
    build_outline,
    escape_label,
)

GROUP_COLORS = ["#2288dd", "#dd4422", "#009988", "#8866dd", "#999933", "#33bbee", "#cc6677", "#228833", "#ccaa00"]
GROUP_COLORS += ["#778899", "#aa3377", "#886644"]
GROUP_AXIS = ""
_INDIVIDUAL_LEVEL = 0.68
_POPULATION_LEVEL = 0.95
_POPULATION_ELLIPSE_POINTS = 97
# From this many points, markers are smaller and lines fainter.
_MIN_DENSE_POINT_COUNT = 150
# A horizontal and a vertical bar, in SEs from the estimate.
_ERROR_BAR_OFFSETS = np.array([[-1, 0], [1, 0], [np.nan, np.nan], [0, -1], [0, 1]])


def build_estimates_figure(study: StudyRecord, x_name: str, y_name: str, unit_labels: list[str]) -> Figure:
    """Plot each unit's estimates with their 68% ellipse, or with ±1 SE bars unless both axes are parameters."""
    fit, design = study.individuals.result.fit, study.individuals.design
    values, names = _collect_axis_values(study), fit.problem.names
    points = np.column_stack([values[x_name], values[y_name]])
    is_dense = len(points) >= _MIN_DENSE_POINT_COUNT
    if x_name in names and y_name in names:
        indices = [names.index(x_name), names.index(y_name)]
        outlines = compute_wald_ellipses(fit, indices, _INDIVIDUAL_LEVEL, 13 if is_dense else 33)
    else:
        se_by_name = dict(zip(study.individuals.estimates.names, study.individuals.estimates.se.T, strict=True))
        ses = np.column_stack([se_by_name.get(name, np.zeros(len(points))) for name in (x_name, y_name)])
        outlines = points[:, None] + ses[:, None] * _ERROR_BAR_OFFSETS
    traces = [
        _build_paths_trace(
            outlines[design.group_indices == group_index], group_index, 0.1 if is_dense else 0.45, "ellipses"
        )
        for group_index in range(len(design.group_labels))
    ]
    # The window has room for an ellipse of median size around every point, but not for the largest.
    margins = []
    for half_widths in np.fmax.reduce(np.abs(outlines - points[:, None]), 1).T:
        finite_widths = half_widths[np.isfinite(half_widths)]
        margins.append(np.median(finite_widths) if finite_widths.size else 0)
    traces += _build_unit_markers(study, points, unit_labels)
    return _build_scatter_figure(study, traces, np.vstack([points - margins, points + margins]), x_name, y_name)


def build_shrinkage_figure(study: StudyRecord, x_name: str, y_name: str, unit_labels: list[str]) -> Figure:
    """Plot a line from each unit's individual to its hierarchical estimate, and each group's 95% population ellipse."""
    assert study.hierarchical is not None
    hierarchy, design = study.hierarchical.hierarchy, study.individuals.design
    transform, population = hierarchy.likelihoods.transform, hierarchy.population
    values = _collect_axis_values(study)
    shrunken_values = values | dict(
        zip(transform.names, transform.invert_points(hierarchy.optimizer.likelihood.posterior_mean).T, strict=True)
    )
    individual_points = np.column_stack([values[x_name], values[y_name]])
    shrunken_points = np.column_stack([shrunken_values[x_name], shrunken_values[y_name]])
    paths = np.stack([individual_points, shrunken_points], axis=1)
    opacity = 0.6 if len(paths) < _MIN_DENSE_POINT_COUNT else 0.15
    traces, visible_points = [], [individual_points, shrunken_points]
    for group_index in range(len(design.group_labels)):
        member_mask, color = design.group_indices == group_index, GROUP_COLORS[group_index]
        traces.append(_build_paths_trace(paths[member_mask], group_index, opacity, "shrinkage"))
        x, y = individual_points[member_mask].T
        traces.append(build_markers(x, y, color, 6, {"symbol": "circle-open", "opacity": opacity + 0.1}, **NO_HOVER))
        if x_name in transform.names and y_name in transform.names:
            indices = [transform.names.index(x_name), transform.names.index(y_name)]
            mean, root = (
                population.compute_means(hierarchy.hyperparameters)[:, group_index],
                population.compute_cholesky_factor(hierarchy.hyperparameters),
            )
            # The population is normal on the transformed scale, so its ellipse is mapped back to the parameters.
            boundary = np.tile(mean, (_POPULATION_ELLIPSE_POINTS, 1))
            boundary[:, indices] = compute_normal_ellipse(
                mean[indices], root[indices], _POPULATION_LEVEL, len(boundary)
            )
            ellipse = transform.invert_points(boundary)[:, indices]
            visible_points.append(ellipse)
            traces.append(build_outline(ellipse, color, 2, "dash", "population"))
    traces += _build_unit_markers(study, shrunken_points, unit_labels)
    return _build_scatter_figure(study, traces, np.vstack(visible_points), x_name, y_name)


def _collect_axis_values(study: StudyRecord) -> dict[str, FloatArray]:
    """Return each unit's value on every axis. On `GROUP_AXIS`, a participant has the same jitter in every condition."""
    design = study.individuals.design
    jitter = 0.5 * ((design.participant_indices * (np.sqrt(5) - 1) / 2) % 1 - 0.5)
    return {GROUP_AXIS: design.group_indices + jitter, **study.covariates, **study.individuals.values}


def _build_paths_trace(paths: FloatArray, group_index: int, opacity: float, name: str) -> Trace:
    """Build one line trace from `paths`, of shape (paths, points, 2), in the group's color."""
    points = np.concatenate([paths, np.full((len(paths), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    return build_line(points[:, 0], points[:, 1], GROUP_COLORS[group_index], 1, opacity=opacity, name=name)


def _build_unit_markers(study: StudyRecord, points: FloatArray, unit_labels: list[str]) -> list[Trace]:
    """Build each group's markers at `points`. Each marker carries its unit's index, for a click."""
    design, traces = study.individuals.design, []
    for group_index in range(len(design.group_labels)):
        units = np.flatnonzero(design.group_indices == group_index).tolist()
        traces.append(
            build_markers(
                points[units, 0],
                points[units, 1],
                GROUP_COLORS[group_index],
                8 if len(points) < _MIN_DENSE_POINT_COUNT else 4,
                name="people",
                customdata=units,
                text=[escape_label(unit_labels[unit]) for unit in units],
                hovertemplate="%{text}. Click to explore<extra></extra>",
            )
        )
    return traces


def _build_scatter_figure(
    study: StudyRecord, traces: list[Trace], visible_points: FloatArray, x_name: str, y_name: str
) -> Figure:
    """Build a figure of `traces` whose axes cover `visible_points`."""
    if x_name == GROUP_AXIS:
        groups = study.individuals.design.group_labels
        x_axis = build_axis(
            "",
            range=[-0.6, len(groups) - 0.4],
            tickfont={"size": 14, "color": theme.FOREGROUND},
            tickvals=list(range(len(groups))),
            ticktext=[escape_label(name) for name in groups],
        )
    else:
        x_axis = build_axis(format_symbol(x_name), range=_compute_axis_range(visible_points[:, 0]))
    return build_figure(
        traces, xaxis=x_axis, yaxis=build_axis(format_symbol(y_name), range=_compute_axis_range(visible_points[:, 1]))
    )


def _compute_axis_range(values: FloatArray) -> list[float]:
    """Return a padded range of `values`, without extreme outliers that would compress the other points."""
    values = values[np.isfinite(values)]
    if not values.size:
        return [0, 1]
    first_decile, last_decile = np.quantile(values, [0.1, 0.9])
    if last_decile > first_decile:
        values = values[np.abs(values - (first_decile + last_decile) / 2) <= 5 * (last_decile - first_decile)]
    margin = 0.06 * (np.ptp(values) or abs(values[0]) or 1)
    return [float(values.min() - margin), float(values.max() + margin)]
