"""The covariance of the estimates, the delta method, and the loss thresholds of confidence regions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..expressions.tree import Node, evaluate_expression
from ..numerics.arrays import BoolArray, FloatArray, IndexArray
from ..numerics.derivatives import get_primal_value
from ..numerics.linear_algebra import compute_eigendecomposition, compute_row_norms
from ..observation_models.objectives import Calibration
from ..optimizers.result import OptimizationResult
from ..problem.evaluation import Problem, extract_jacobian
from .identification import Identification

# The smallest eigenvalue of a positive definite Hessian, relative to the expected information.
_MIN_RELATIVE_CURVATURE = 1e-8


@dataclass(frozen=True)
class Uncertainty:
    """The sampling uncertainty of each unit's estimates.

    Matrices are stored as square roots, (units, parameters, parameters), which keep twice as many digits as their
    products. The other arrays have shape (units,) unless stated.

    Attributes:
        covariance_root: R, such that RRᵀ is the covariance.
        inverse_curvature_root: C, such that CCᵀ is twice the inverse Hessian. The loss increases by 1 at Cu for any
            unit vector u.
        calibration: How the curvature of the loss converts to a covariance.
        cell_counts: The number of cells.
        degrees_of_freedom: The degrees of freedom of t and F, which are infinite unless a variance is estimated.
        loss_scale: The increase in loss at one SE. For a sandwich estimator, the mean over directions.
        has_valid_covariance: Whether the unit is at a regular optimum, with enough data to estimate any noise scale.
        withheld_mask: A mask of the parameters that have no SE, (units, parameters).
        cluster_counts: The number of participants behind cluster-robust SEs, or 0 for other SEs.
    """

    covariance_root: FloatArray
    inverse_curvature_root: FloatArray
    calibration: Calibration
    cell_counts: IndexArray
    degrees_of_freedom: FloatArray
    loss_scale: FloatArray
    has_valid_covariance: BoolArray
    withheld_mask: BoolArray
    cluster_counts: IndexArray

    @property
    def se(self) -> FloatArray:
        """The standard errors, (units, parameters), with NaN where they are withheld."""
        return np.where(self.withheld_mask, np.nan, compute_row_norms(self.covariance_root))

    @property
    def correlation(self) -> FloatArray:
        """The correlations of the estimates, (units, parameters, parameters)."""
        directions = self.covariance_root / self.se[..., None]
        return np.clip(directions @ directions.mT, -1, 1)

    def compute_critical_value(self, level: float) -> FloatArray:
        """Return each unit's critical z or t for a two-sided interval at confidence `level`."""
        distinct_values, inverse_indices = np.unique(self.degrees_of_freedom, return_inverse=True)  # stdtrit is slow
        return stdtrit(distinct_values, (1 + level) / 2)[inverse_indices]

    def compute_joint_critical_value(self, level: float) -> FloatArray:
        """Return each unit's squared radius of a two-parameter region at `level`: χ²₂, or 2·F(2, n − k)."""
        chi_square = -2 * np.log1p(-level)
        return np.where(
            np.isinf(self.degrees_of_freedom),
            chi_square,
            self.degrees_of_freedom * np.expm1(chi_square / self.degrees_of_freedom),
        )

    def compute_squared_radius(self, level: float, parameter_count: int) -> FloatArray:
        """Return each unit's squared Mahalanobis radius of the region at `level`, for a `parameter_count` of 1 or 2."""
        if parameter_count == 2:
            return self.compute_joint_critical_value(level)
        return self.compute_critical_value(level) ** 2

    def compute_directional_loss_scale(self, gradient: FloatArray) -> FloatArray:
        """Return the increase in loss at one SE of each quantity with `gradient` (units, quantities, parameters)."""
        variance_ratios = np.square(
            compute_row_norms(gradient @ self.covariance_root)
            / compute_row_norms(gradient @ self.inverse_curvature_root)
        )
        is_directional = np.isfinite(variance_ratios) & (self.calibration == "sandwich")
        return np.where(is_directional, variance_ratios, self.loss_scale[:, None])

    def compute_loss_threshold(self, statistic: FloatArray, loss_scale: FloatArray) -> FloatArray:
        """Return the increase in loss at which a test reaches `statistic`.

        Args:
            statistic: z², t² or a squared joint radius, (units, quantities).
            loss_scale: The increase in loss at one SE, (units, quantities).
        """
        if self.calibration == "concentrated":
            return (
                self.cell_counts[:, None]
                * np.log1p(statistic / self.degrees_of_freedom[:, None])
                * np.ones_like(loss_scale)
            )
        return statistic * loss_scale


def estimate_uncertainty(
    problem: Problem, result: OptimizationResult, identification: Identification, optimum_mask: BoolArray
) -> Uncertainty:
    """Estimate the covariance by the method that the objective's calibration names.

    - "hessian": the inverse observed information, which is twice the inverse Hessian of −2 ln L.
    - "concentrated": the same, times n/(n − k), because the noise scale is profiled out.
    - "residual": s²(JᵀJ)⁻¹, with s² = SSE/(n − k).
    - "sandwich": (JᵀJ)⁻¹JᵀVJ(JᵀJ)⁻¹, where V is the covariance of the responses.

    Args:
        problem: The problem, with one batch entry for each unit.
        result: The estimates and their losses.
        identification: The linearization and principal axes at the estimates.
        optimum_mask: The units that have reached an optimum, (units,). The others get no SEs.
    """
    calibration, cell_counts = problem.objective.calibration, problem.observations.valid_cell_counts
    unit_count = len(cell_counts)
    curvature_root, is_usable = identification.axes.basis, optimum_mask
    degrees_of_freedom, loss_scale = np.full(unit_count, np.inf), np.ones(unit_count)
    if calibration in ("hessian", "concentrated"):
        curvature_root, is_valid = _compute_inverse_hessian_root(problem, result.point, identification)
        is_usable = is_usable & is_valid
    if calibration in ("residual", "concentrated"):
        degrees_of_freedom = cell_counts - identification.rank.astype(float)
        loss_scale = (result.loss if calibration == "residual" else cell_counts) / degrees_of_freedom
        is_usable = is_usable & (degrees_of_freedom > 0)
    covariance_root = curvature_root * np.sqrt(loss_scale)[:, None, None]
    if calibration == "sandwich":
        jacobian, fitted = (
            curvature_root.mT @ identification.linearization.jacobian,
            identification.linearization.fitted,
        )
        meat_root = problem.observation_model.scale_by_response_sd(jacobian, fitted, problem.observations)
        eigenvalues, eigenvectors = compute_eigendecomposition(meat_root @ meat_root.mT)
        covariance_root = curvature_root @ (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None])
        loss_scale = eigenvalues.sum(axis=1) / np.maximum(
            identification.rank - identification.at_bound_mask.sum(axis=1), 1
        )
    return Uncertainty(
        covariance_root=covariance_root,
        inverse_curvature_root=curvature_root,
        calibration=calibration,
        cell_counts=cell_counts,
        degrees_of_freedom=degrees_of_freedom,
        loss_scale=loss_scale,
        has_valid_covariance=is_usable,
        withheld_mask=identification.undetermined_mask | ~is_usable[:, None],
        cluster_counts=np.zeros(unit_count, np.intp),
    )


def _compute_inverse_hessian_root(
    problem: Problem, point: FloatArray, identification: Identification
) -> tuple[FloatArray, BoolArray]:
    """Return a square root of twice the inverse Hessian, and a mask of the units for which it is valid."""
    basis = identification.axes.basis
    whitened_jacobian = basis.mT @ identification.linearization.jacobian
    # In this basis the expected information is the identity, except for zeros along excluded directions. The
    # difference between the two fills those directions with ones.
    expected_information = whitened_jacobian @ whitened_jacobian.mT
    curvatures, eigenvectors = compute_eigendecomposition(
        problem.compute_hessian(point, basis) / 2 + np.eye(point.shape[1]) - expected_information
    )
    # At a boundary the gradient is not zero, so the other parameters use the expected information.
    is_at_boundary = identification.constrained_mask.any(axis=1) | ~np.isnan(identification.divergence_limits).all(
        axis=1
    )
    uses_observed = np.all(curvatures > _MIN_RELATIVE_CURVATURE, axis=1) & ~is_at_boundary
    observed_root = basis @ (eigenvectors / np.sqrt(curvatures)[:, None])
    return np.where(uses_observed[:, None, None], observed_root, basis), uses_observed | is_at_boundary


def evaluate_quantities(problem: Problem, point: FloatArray, quantities: list[Node]) -> tuple[FloatArray, FloatArray]:
    """Evaluate expressions of the parameters at `point` (batch, parameters).

    Returns:
        The values (batch, quantities) and the gradients (batch, quantities, parameters).
    """
    batch_size, parameter_count = point.shape
    directions = range(parameter_count)
    values = np.empty((batch_size, len(quantities)))
    gradients = np.empty((batch_size, len(quantities), parameter_count))
    for index, quantity in enumerate(quantities):
        dual_value = evaluate_expression(quantity, problem.build_dual_values(point[:, None], directions))
        values[:, index] = np.ravel(get_primal_value(dual_value))
        gradients[:, index] = extract_jacobian(dual_value, directions, (batch_size, 1, 1))[..., 0]
    return values, gradients


def compute_delta_method_se(
    gradient: FloatArray, identification: Identification, uncertainty: Uncertainty
) -> FloatArray:
    """Return the delta-method SEs (units, quantities) for `gradient` (units, quantities, parameters).

    A quantity that depends on a parameter without an SE gets NaN. The exception is an estimable function of
    unidentified parameters, which is constant along the null space of the Jacobian.
    """
    axes, is_usable = identification.axes, uncertainty.has_valid_covariance[:, None]
    scaled_gradient = gradient / axes.scale[:, None]
    null_space = axes.vectors * (axes.singular_values == 0)[:, None]
    varies_in_null_space = compute_row_norms(scaled_gradient @ null_space) > 1e-6 * compute_row_norms(scaled_gradient)
    confounded_mask = identification.unidentified_mask & axes.unidentified_mask & ~axes.inert_mask & is_usable
    uses_withheld = np.any((gradient != 0) & (uncertainty.withheld_mask & ~confounded_mask)[:, None], axis=-1)
    return np.where(
        varies_in_null_space | uses_withheld | ~is_usable,
        np.nan,
        compute_row_norms(gradient @ uncertainty.covariance_root),
    )
