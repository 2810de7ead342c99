"""Karush-Kuhn-Tucker (KKT) multipliers of the active bounds and constraints."""

from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray
from ..numerics.linear_algebra import compute_row_norms
from ..problem.evaluation import Problem

# A constraint is active if its slack is at most this fraction of its magnitude.
_ACTIVE_TOLERANCE = 1e-8
# The norm of an active constraint's row, relative to the Jacobian's columns.
_CONSTRAINT_ROW_WEIGHT = 1e6


@dataclass(frozen=True)
class KKTMultipliers:
    """The decrease in loss per unit by which a bound or constraint is relaxed, or NaN where it is inactive.

    Attributes:
        bounds: The multipliers of the bounds, (units, parameters).
        constraints: The multipliers of the constraints, (units, constraints).
    """

    bounds: FloatArray
    constraints: FloatArray


def _find_active_constraints(problem: Problem, point: FloatArray) -> BoolArray:
    """Return a mask (units, constraints) of the constraints that are active at `point`."""
    return problem.compute_violations(point[:, None], -_ACTIVE_TOLERANCE)[:, 0] >= 0


def build_constraint_rows(problem: Problem, point: FloatArray, jacobian: FloatArray) -> FloatArray:
    """Return rows to append to `jacobian` that confine its least-squares problem to the active constraints.

    This is the method of weighting: each row is a heavily weighted constraint normal, or zero if the constraint is
    inactive at `point`. The rows are transposed like `jacobian`, to (units, parameters, constraints).
    """
    normals = problem.compute_violation_jacobian(point) * _find_active_constraints(problem, point)[..., None]
    relative_norms = compute_row_norms(
        np.nan_to_num(normals / compute_row_norms(jacobian)[:, None], posinf=0, neginf=0)
    )[..., None]
    return np.where(relative_norms > 0, _CONSTRAINT_ROW_WEIGHT * normals / relative_norms, 0.0).mT


def compute_kkt_multipliers(
    problem: Problem, point: FloatArray, gradient: FloatArray, active_bounds: BoolArray
) -> KKTMultipliers:
    """Solve the stationarity condition ∇F + Σ λ·∇g = 0 for λ by least squares, and clip λ at zero.

    `point`, the loss `gradient` and the mask `active_bounds` all have shape (units, parameters).
    """
    parameter_count = point.shape[1]
    active_mask = np.hstack([active_bounds, _find_active_constraints(problem, point)])
    outward_signs = np.where(point - problem.lower < problem.upper - point, -1.0, 1.0)
    bound_normals = outward_signs[:, None] * np.eye(parameter_count)
    normals = (
        np.concatenate([bound_normals, problem.compute_violation_jacobian(point)], axis=1) * active_mask[..., None]
    )
    values = np.full(active_mask.shape, np.nan)
    unit_mask = active_mask.any(axis=1) & np.isfinite(gradient).all(axis=1)
    if unit_mask.any():
        values[unit_mask] = np.maximum(-(gradient[unit_mask, None] @ np.linalg.pinv(normals[unit_mask]))[:, 0], 0)
    return KKTMultipliers(*np.hsplit(np.where(active_mask, values, np.nan), [parameter_count]))
