"""Regions and curves of the normal approximation: confidence ellipses and the quadratic model of the loss."""

import numpy as np

from ..numerics.arrays import FloatArray
from .fit import Fit
from .landscape import compute_plot_loss_scale

NORMAL_CRITICAL_VALUE_95 = 1.96


def compute_normal_margin(se: float) -> float:
    """Return the half-width of the 95% normal interval of an estimate with standard error `se`."""
    return NORMAL_CRITICAL_VALUE_95 * se


@np.errstate(all="ignore")
def compute_wald_ellipses(fit: Fit, indices: list[int], level: float, point_count: int) -> FloatArray:
    """Return each unit's joint Wald confidence ellipse at `level` for the two parameters at `indices`.

    Returns:
        Closed outlines of shape (units, point_count, 2), NaN for a unit that lacks either SE.
    """
    uncertainty = fit.uncertainty
    radii = np.sqrt(uncertainty.compute_joint_critical_value(level))[:, None, None]
    has_ses = np.isfinite(uncertainty.se[:, indices].sum(axis=1))
    roots = np.where(has_ses[:, None, None], uncertainty.covariance_root[:, indices] * radii, np.nan)
    return _trace_ellipses(fit.point[:, indices], roots, point_count)


def compute_normal_ellipse(mean: FloatArray, covariance_root: FloatArray, level: float, point_count: int) -> FloatArray:
    """Return the ellipse (point_count, 2) that holds probability `level` of a bivariate normal distribution.

    `mean` has shape (2,), and the covariance is R·Rᵀ for `covariance_root` R of shape (2, any).
    """
    radius = np.sqrt(-2 * np.log1p(-level))
    return _trace_ellipses(mean[None], (covariance_root * radius)[None], point_count)[0]


@np.errstate(all="ignore")
def compute_confidence_rise(fit: Fit, level: float, parameter_count: int) -> float:
    """Return the increase in loss that bounds a single `fit`'s region at `level`, for 1 or 2 parameters."""
    squared_radius = fit.uncertainty.compute_squared_radius(level, parameter_count)
    return float(squared_radius[0] * compute_plot_loss_scale(fit))


def compute_quadratic_loss(fit: Fit, values: FloatArray) -> FloatArray:
    """Return the second-order approximation of the loss at `values`, for a single `fit` with one free parameter."""
    return fit.loss[0] + np.square((values - fit.point[0, 0]) / fit.uncertainty.inverse_curvature_root[0, 0, 0])


def compute_wald_profile(values: FloatArray, estimate: float, half_width: float, threshold: float) -> FloatArray:
    """Return the profile that a Wald interval implies: the parabola that is `threshold` at `estimate ± half_width`."""
    return threshold * np.square((values - estimate) / half_width)


def _trace_ellipses(centers: FloatArray, roots: FloatArray, point_count: int) -> FloatArray:
    """Return outlines (ellipses, point_count, 2) of unit Mahalanobis distance, from `roots` (ellipses, 2, any)."""
    half_widths = np.linalg.norm(roots, axis=-1)
    correlations = np.nan_to_num(np.sum(roots[:, 0] * roots[:, 1], axis=-1) / half_widths.prod(axis=1))
    phases = np.arccos(np.clip(correlations, -1, 1))[:, None, None] * [0, 1]
    return centers[:, None] + half_widths[:, None] * np.cos(np.linspace(0, 2 * np.pi, point_count)[:, None] + phases)
