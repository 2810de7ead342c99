"""Batched linear algebra for least squares. It never raises: a batch entry with non-finite values has rank zero."""

from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray

# Scaled singular values below this are rounding error. A cubic polynomial in calendar years reaches about 1e-9.
RANK_TOLERANCE = 1e-11
# If JᵀJ has an eigenvalue below this, forming it has lost too many digits, and the SVD of J is computed instead.
_MIN_GRAM_EIGENVALUE = 1e-8
# A parameter with a larger component than this in the null space of J is not identified.
_NULL_SPACE_TOLERANCE = 1e-6
# With fewer columns than this, NumPy's general matrix product is faster than its symmetric one.
_MIN_SYMMETRIC_PRODUCT_SIZE = 100


@dataclass(frozen=True)
class PrincipalAxes:
    """The principal axes of JᵀJ for a Jacobian J, after scaling each parameter to have the same effect.

    The arrays have shape (batch, parameters), except `vectors`. There are as many axes as parameters.
    """

    scale: FloatArray
    """The norm by which each parameter's derivatives were divided."""
    vectors: FloatArray
    """(batch, parameters, axes): the right singular vectors. The rows of excluded parameters are zero."""
    singular_values: FloatArray
    """The singular values. They are zero for an axis along which the predictions do not change."""
    residual_projection: FloatArray
    """The residual's component along each left singular vector."""
    inert_mask: BoolArray
    """The parameters that are free but have no effect on any prediction."""

    @property
    def decrement(self) -> FloatArray:
        """The decrease in loss (batch,) that the linearization predicts for a full Gauss-Newton step."""
        return compute_row_sums(self.residual_projection**2)

    @property
    def basis(self) -> FloatArray:
        """T (batch, parameters, axes) with TTᵀ = (JᵀJ)⁺. The columns for zero singular values are zero."""
        reciprocals = np.where(self.singular_values > 0, 1 / self.singular_values, 0.0)
        return self.vectors * reciprocals[:, None, :] / self.scale[:, :, None]

    @property
    def unidentified_mask(self) -> BoolArray:
        """The parameters that can change, alone or with others, without changing the predictions."""
        null_space_components = np.linalg.norm(self.vectors * (self.singular_values == 0)[:, None, :], axis=-1)
        return self.inert_mask | (null_space_components > _NULL_SPACE_TOLERANCE)

    def compute_damped_steps(self, damping: FloatArray) -> FloatArray:
        """Return δ (batch, points, parameters) with (JᵀJ + λ diag JᵀJ)δ = −Jᵀr, for λ in `damping` (batch, points)."""
        singular = self.singular_values[:, None, :]
        lengths = np.where(
            singular > 0, singular * self.residual_projection[:, None, :] / (singular**2 + damping[..., None]), 0
        )
        return -(lengths @ self.vectors.mT) / self.scale[:, None, :]

    def take(self, indices: np.ndarray) -> "PrincipalAxes":
        """Return the axes of the batch entries that an index array or a mask selects."""
        return PrincipalAxes(*(values[indices] for values in vars(self).values()))


def compute_row_sums(values: FloatArray) -> FloatArray:
    """Sum `values` over the last axis. If that axis is short, this is several times faster than `np.sum`."""
    return np.einsum("...i->...", values)


def compute_row_norms(values: FloatArray) -> FloatArray:
    """Return the Euclidean norm of `values` over the last axis, even where the squares overflow or underflow."""
    norms = np.sqrt(np.einsum("...i,...i->...", values, values))
    extreme_mask = ~((norms > 1e-140) & (norms < 1e140))
    if np.any(extreme_mask):
        norms[extreme_mask] = np.hypot.reduce(values[extreme_mask], axis=-1)
    return norms


def compute_principal_axes(
    jacobian: FloatArray, residual: FloatArray, fixed_mask: BoolArray, min_scale: FloatArray | float = 0.0
) -> PrincipalAxes:
    """Compute the singular value decomposition of the scaled Jacobian.

    Args:
        jacobian: (batch, parameters, residuals).
        residual: (batch, residuals).
        fixed_mask: The parameters to exclude (batch, parameters).
        min_scale: A lower limit on each parameter's scale, which increases the damping of an insensitive parameter.
    """
    norms = compute_row_norms(jacobian)
    effective_mask = (norms > 1e-300) & (norms < np.inf) & np.isfinite(compute_row_sums(residual))[:, None]
    included_mask = effective_mask & ~fixed_mask
    scale = np.where(included_mask, np.maximum(norms, min_scale), 1.0)
    scaled_jacobian = jacobian / scale[..., None]
    if not included_mask.all():
        scaled_jacobian[~included_mask] = 0.0
        residual = np.where(np.isfinite(residual), residual, 0.0)
    # A unit diagonal entry for each excluded parameter keeps the matrix nonsingular.
    padding = np.eye(jacobian.shape[1]) * ~included_mask[..., None]
    eigenvalues, vectors = _decompose_symmetric(_compute_gram_matrix(scaled_jacobian) + padding)
    singular_values = np.sqrt(np.maximum(eigenvalues, _MIN_GRAM_EIGENVALUE))
    projection = (np.einsum("lkr,lr->lk", scaled_jacobian, residual)[:, None] @ vectors)[:, 0] / singular_values

    is_small = eigenvalues < _MIN_GRAM_EIGENVALUE
    if np.any(is_small):
        svd_mask = is_small.any(axis=-1)
        padded_jacobian = np.concatenate([scaled_jacobian[svd_mask], padding[svd_mask]], -1)
        left_vectors, values, right_vectors = np.linalg.svd(padded_jacobian.mT, full_matrices=False)
        is_nonzero = values > RANK_TOLERANCE
        singular_values[svd_mask] = values * is_nonzero
        vectors[svd_mask] = right_vectors.mT
        left_vectors = left_vectors[:, : residual.shape[-1]]
        projection[svd_mask] = (residual[svd_mask][:, None, :] @ left_vectors)[:, 0] * is_nonzero
    return PrincipalAxes(
        scale, vectors * included_mask[..., None], singular_values, projection, ~effective_mask & ~fixed_mask
    )


def compute_eigendecomposition(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the unsorted eigenvalues and the eigenvectors (as columns) of symmetric `matrices` (batch, k, k).

    The eigenvalues of a matrix with a non-finite element are NaN.
    """
    finite_mask = np.isfinite(np.einsum("lij->l", 0 * matrices))
    values, vectors = _decompose_symmetric(np.where(finite_mask[:, None, None], matrices, 0.0))
    return np.where(finite_mask[:, None], values, np.nan), vectors


def compute_inverse_cholesky(matrices: FloatArray) -> FloatArray:
    """Return C⁻¹, where CCᵀ = A, for `matrices` A of shape (k, k, *batch). It is NaN unless A is positive definite.

    For small k this is many times faster than LAPACK, which is called once for each matrix.
    """
    factor, inverse = np.zeros(matrices.shape), np.zeros(matrices.shape)
    for row in range(len(matrices)):
        column = matrices[row:, row] - np.einsum("ij...,j...->i...", factor[row:, :row], factor[row, :row])
        inverse[row, row] = reciprocal = 1 / np.sqrt(column[0])
        factor[row:, row] = column * reciprocal
        inverse[row, :row] = -reciprocal * np.einsum("j...,jk...->k...", factor[row, :row], inverse[:row, :row])
    return inverse


def _compute_gram_matrix(rows: FloatArray) -> FloatArray:
    """Return the inner products of `rows`. The copy stops NumPy from selecting its symmetric routine."""
    return rows @ (rows.mT.copy() if rows.shape[-1] < _MIN_SYMMETRIC_PRODUCT_SIZE else rows.mT)


def _decompose_symmetric(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return eigenvalues and eigenvectors. In the common 2 × 2 case one Jacobi rotation is much faster than LAPACK."""
    if matrices.shape[-1] != 2:
        return np.linalg.eigh(matrices)
    first, off_diagonal, second = matrices[:, 0, 0], matrices[:, 1, 0], matrices[:, 1, 1]
    half_difference = (second - first) / 2
    radius = np.hypot(half_difference, off_diagonal)
    tangent = off_diagonal / (half_difference + np.copysign(radius + 1e-300, half_difference))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    sine = tangent * cosine
    values, vectors = np.empty((len(first), 2)), np.empty(matrices.shape)
    values[:, 0] = first - tangent * off_diagonal
    values[:, 1] = second + tangent * off_diagonal
    vectors[:, 0, 0] = vectors[:, 1, 1] = cosine
    vectors[:, 0, 1] = sine
    vectors[:, 1, 0] = -sine
    return values, vectors
