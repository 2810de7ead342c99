"""The unit and the period of a circular response: degrees or radians, on a full circle or a half circle."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import i0e

from ..data.selection import INPUT_ROLE_PREFIX
from ..errors import AmbiguousDataError
from ..models.definition import TARGET_ROLE
from ..numerics.arrays import FloatArray
from .columns import get_role_column
from .context import ScreeningContext
from .distributions import build_histogram, subsample_rows

_ROUNDING_TOLERANCE = 0.01
_MIN_ROWS = 20
_MIN_DEGREE_FRACTION = 0.1
_MIN_LOG_RATIO = 5.0
_MIN_SETTLED_LOG_RATIO = 10.0
_BIN_COUNT = 60
_CONCENTRATIONS = np.geomspace(0.5, 500, 40)[:, None, None]
_GUESS_RATES = np.array([0, 0.005, 0.01, 0.02, 0.04, 0.07, *np.linspace(0.1, 1, 19)])[:, None]


def check_angles(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about angles in degrees, and about orientations, whose period is half a turn."""
    density = context.model.density
    if density is None or density.period != 2 * np.pi:
        return
    column = get_role_column(context, "y")
    sample = subsample_rows(column.values)
    is_degrees = np.mean(np.abs(sample) > 2 * np.pi + _ROUNDING_TOLERANCE) > _MIN_DEGREE_FRACTION
    if is_degrees and np.abs(column.values).max() > 360:
        return
    scale = np.pi / 180 if is_degrees else 1.0
    targets = context.selection.values.get(TARGET_ROLE)
    if targets is None:
        log_ratio = _compute_half_circle_evidence(column.values * scale)
    else:
        log_ratio = _compute_target_evidence(column.values * scale, targets * scale)
    is_half_circle = log_ratio > _MIN_LOG_RATIO
    if not (is_degrees or is_half_circle):
        return
    extent = f"runs from {column.values.min():.3g} to {column.values.max():.3g}"
    if is_degrees:
        remedies = [("Degrees on a full circle", _rescale_angles(context, "pi/180"))]
        if log_ratio > -np.inf:
            remedies.insert(0 if is_half_circle else 1, ("Degrees of orientation", _rescale_angles(context, "pi/90")))
        index = np.argmax(np.abs(column.values) > 2 * np.pi + _ROUNDING_TOLERANCE)
        example = f"{column.values[index]:g} in {context.table.format_row_label(int(context.selection.rows[index]))}"
        message = f"{column.name} is {example} and {extent}, but the model takes radians. Are these degrees"
        message += ", of a full circle or of orientation (a half circle)?" if len(remedies) > 1 else "?"
    else:
        remedies = [("They are orientations: double them", _rescale_angles(context, "2"))]
        message = f"{column.name} {extent}, only half of the circle. Are these orientations, which repeat every 180°?"
    yield AmbiguousDataError(
        message,
        f"{'degrees' if is_degrees else 'half-circle'}:{column.name}",
        remedies,
        build_histogram(column.name, column.values),
        accept_label="" if is_degrees else "They are on a full circle",
        is_settled=log_ratio == -np.inf or log_ratio > _MIN_SETTLED_LOG_RATIO,
    )


def _compute_half_circle_evidence(errors: FloatArray) -> float:
    """Return the log likelihood ratio of a half to a full circle for `errors` in radians: −inf beyond a half."""
    minimum, maximum = errors.min(), errors.max()
    is_centered = max(-minimum, maximum) <= np.pi / 2 + _ROUNDING_TOLERANCE
    if not is_centered and not (minimum >= 0 and maximum <= np.pi + _ROUNDING_TOLERANCE):
        return -np.inf
    if len(errors) < _MIN_ROWS:
        return 0.0
    counts, edges = np.histogram(np.abs(subsample_rows(errors)), _BIN_COUNT)
    centers = (edges[1:] + edges[:-1]) / 2
    # Errors from 0 to π are either wrapped orientations, or absolute errors whose density is doubled too.
    log_jacobian = counts.sum() * np.log(2) if is_centered else 0.0
    return float(_maximize_mixture(2 * centers, counts) + log_jacobian - _maximize_mixture(centers, counts))


def _maximize_mixture(angles: FloatArray, counts: FloatArray) -> float:
    """Return the largest log likelihood, on a grid, of a von Mises and uniform mixture for binned `angles`."""
    von_mises = np.exp(_CONCENTRATIONS * (np.cos(angles) - 1)) / i0e(_CONCENTRATIONS)
    densities = (1 - _GUESS_RATES) * von_mises + _GUESS_RATES
    return float(np.max(np.log(np.maximum(densities, 1e-300)) @ counts))


def _compute_target_evidence(responses: FloatArray, targets: FloatArray) -> float:
    """Return inf if absolute `responses` and `targets` fill one half circle, −inf if they exceed it, and else 0."""
    if max(responses.max(), targets.max()) - min(responses.min(), targets.min()) > np.pi + 2 * _ROUNDING_TOLERANCE:
        return -np.inf
    return np.inf if len(targets) >= _MIN_ROWS and np.ptp(targets) > 0.7 * np.pi else 0.0


def _rescale_angles(context: ScreeningContext, factor: str) -> dict[str, Any]:
    """Return the option changes that multiply the response, and each input in the same unit, by `factor`."""
    roles = {TARGET_ROLE: TARGET_ROLE}
    roles |= {
        INPUT_ROLE_PREFIX + item.name: item.group_name or item.name for item in context.model.inputs if item.is_angle
    }
    expressions: dict[str, list[str]] = {}
    for role, name in roles.items():
        if role not in context.sources:
            continue
        column = get_role_column(context, role)
        is_in_radians = not np.any(np.abs(column.values) > 2 * np.pi + _ROUNDING_TOLERANCE)
        is_converted = is_in_radians and factor != "2"
        expressions.setdefault(name, []).append(
            column.expression if is_converted else f"{column.expression} * {factor}"
        )
    changes: dict[str, Any] = {"y": f"{get_role_column(context, 'y').expression} * {factor}"}
    if expressions:
        changes["columns"] = {name: ", ".join(texts) for name, texts in expressions.items()}
    return changes
