"""The marginal likelihood of a population, by adaptive quadrature over each participant's random effects.

Around a participant's posterior mode, their loss is a quadratic plus a remainder. The quadratic has a closed-form
integral under any normal population (the Laplace approximation), so only the remainder needs quadrature. The model is
therefore evaluated once for a population, and the derivatives in all hyperparameters follow without it.

Participants are the last axis, which makes NumPy fast on the many small matrices. In einsum subscripts, i and j are
parameters, a and c are random effects, b is the batch or the node, and n is the participant.
"""

from dataclasses import dataclass

import numpy as np

from ..execution.progress import report_progress
from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.linear_algebra import compute_eigendecomposition, compute_inverse_cholesky
from ..problem.evaluation import Problem
from .population import Population
from .quadrature import QuadratureRule

_LINE_SEARCH_FRACTIONS = np.array([1.0, 0.4, 0.12, 0.02, 0.001])
# A mode has converged when a Newton step predicts a smaller decrease in loss than this.
_MODE_TOLERANCE = 1e-3
_MAX_MODE_ITERATIONS = 40
# The most populations times participants in one block.
_MAX_BLOCK_SIZE = 20_000


@dataclass(frozen=True)
class GaussianPosterior:
    """Each participant's posterior under the quadratic approximation, for a batch of populations.

    Attributes:
        loss: −2 ln of the marginal likelihood, less the loss at the expansion point, (batch, participants).
        mode: The posterior mode, (parameters, batch, participants).
        covariance_root: A square root of the covariance, (parameters, random, batch, participants).
        standardized_mode: The mode as standard normal random effects, (random, batch, participants).
    """

    loss: FloatArray
    mode: FloatArray
    covariance_root: FloatArray
    standardized_mode: FloatArray


@dataclass(frozen=True)
class QuadraticApproximation:
    """The second-order Taylor expansion of each participant's loss.

    Attributes:
        center: The expansion point, (parameters, participants).
        loss: The loss there, (participants,).
        gradient: Its gradient, (parameters, participants).
        hessian: Its Hessian, (parameters, parameters, participants), positive semidefinite in the random parameters.
    """

    center: FloatArray
    loss: FloatArray
    gradient: FloatArray
    hessian: FloatArray

    @classmethod
    def expand_at(cls, problem: Problem, points: FloatArray, random_count: int) -> "QuadraticApproximation":
        """Expand the loss at `points` (participants, parameters), whose first `random_count` columns are random."""
        loss, gradient = problem.compute_loss_and_gradient(points[:, None])
        parameter_count = points.shape[1]
        identity = np.broadcast_to(np.eye(parameter_count), (*points.shape, parameter_count))
        hessian = np.nan_to_num(problem.compute_hessian(points, identity), posinf=0, neginf=0)
        # Negative curvature could make the integral diverge, so the scaled block's eigenvalues are clipped at zero.
        scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=1, axis2=2)[:, :random_count, None])) + 1e-150
        scale = np.maximum(scale, 1e-8 * scale.max(axis=0))
        eigenvalues, eigenvectors = compute_eigendecomposition(
            hessian[:, :random_count, :random_count] / scale / scale.mT
        )
        clipped_block = (eigenvectors * np.maximum(eigenvalues, 0)[:, None]) @ eigenvectors.mT
        hessian[:, :random_count, :random_count] = scale * clipped_block * scale.mT
        return cls(points.T.copy(), loss[:, 0], gradient[:, 0].T.copy(), np.moveaxis(hessian, 0, -1).copy())

    def assign_participants(self, indices: IndexArray, other: "QuadraticApproximation") -> None:
        """Overwrite the participants at `indices` with the expansions in `other`."""
        self.center[..., indices], self.loss[indices] = other.center, other.loss
        self.gradient[..., indices], self.hessian[..., indices] = other.gradient, other.hessian

    def compute_increase_and_gradient(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the increase from `center` to `points` (parameters, batch, participants), and the gradient there."""
        offset = points - self.center[:, None]
        gradient_change = np.einsum("ijn,jbn->ibn", self.hessian, offset)
        increase = np.einsum("ibn,ibn->bn", self.gradient[:, None] + gradient_change / 2, offset)
        return increase, self.gradient[:, None] + gradient_change

    def compute_posterior(self, means: FloatArray, cholesky: FloatArray) -> GaussianPosterior:
        """Return the conjugate posterior under a batch of normal populations.

        Args:
            means: Each participant's population mean, (parameters, batch, participants).
            cholesky: The Cholesky factor of the population covariance, (parameters, random, batch).
        """
        increase, gradient = self.compute_increase_and_gradient(means)
        # The standardized random effects have a prior precision of I, to which the data add LᵀHL/2.
        data_precision = np.einsum("iab,icbn->acbn", cholesky / 2, np.einsum("ijn,jcb->icbn", self.hessian, cholesky))
        inverse_root = compute_inverse_cholesky(data_precision + np.eye(cholesky.shape[1])[..., None, None])
        covariance_root = np.einsum("icb,acbn->iabn", cholesky, inverse_root)
        whitened_gradient = np.einsum("iabn,ibn->abn", covariance_root, gradient / 2)
        log_determinant = 2 * np.log(np.einsum("aabn->abn", inverse_root)).sum(axis=0)
        return GaussianPosterior(
            loss=increase - np.einsum("abn,abn->bn", whitened_gradient, whitened_gradient) - log_determinant,
            mode=means - np.einsum("iabn,abn->ibn", covariance_root, whitened_gradient),
            covariance_root=covariance_root,
            standardized_mode=-np.einsum("acbn,abn->cbn", inverse_root, whitened_gradient),
        )

    def compute_population_posterior(self, population: Population, hyperparameters: FloatArray) -> GaussianPosterior:
        """Return the conjugate posterior under each column of `hyperparameters` (hyperparameters, batch)."""
        means = population.compute_means(hyperparameters)[..., population.group_indices]
        return self.compute_posterior(means, population.compute_cholesky_factor(hyperparameters))


@dataclass(frozen=True)
class MarginalLikelihood:
    """The marginal likelihood at one hyperparameter vector, with a surrogate for its neighborhood.

    Attributes:
        population: The layout of `hyperparameters`.
        hyperparameters: The vector.
        quadratic: The expansions on which the quadrature is centered.
        loss: −2 ln L.
        mode_gradient: The gradient of each participant's remainder term in their posterior mode,
            (parameters, participants).
        root_gradient: Its gradient in their posterior covariance root, (parameters, random, participants).
        posterior_mean: The posterior means, (participants, parameters).
        posterior_sd: The posterior SDs, (participants, parameters).
    """

    population: Population
    hyperparameters: FloatArray
    quadratic: QuadraticApproximation
    loss: float
    mode_gradient: FloatArray
    root_gradient: FloatArray
    posterior_mean: FloatArray
    posterior_sd: FloatArray

    def compute_surrogate_loss(self, candidates: FloatArray) -> FloatArray:
        """Approximate the loss of `candidates` (hyperparameters, batch), up to a constant, without the model.

        The surrogate is the Laplace term plus the linearized remainder, so its gradient at `hyperparameters` is exact.
        """
        block_size, losses = max(1, _MAX_BLOCK_SIZE // len(self.posterior_mean)), []
        for start in range(0, candidates.shape[1], block_size):
            block = candidates[:, start : start + block_size]
            posterior = self.quadratic.compute_population_posterior(self.population, block)
            mode_term = np.einsum("in,ibn->b", self.mode_gradient, posterior.mode - self.quadratic.center[:, None])
            root_term = np.einsum("ian,iabn->b", self.root_gradient, posterior.covariance_root)
            losses.append(posterior.loss.sum(axis=1) + mode_term + root_term)
        return np.nan_to_num(np.concatenate(losses), nan=np.inf)


def compute_marginal_likelihood(
    problem: Problem,
    population: Population,
    hyperparameters: FloatArray,
    quadratic: QuadraticApproximation,
    rule: QuadratureRule,
) -> MarginalLikelihood:
    """Integrate over the random effects with `rule`, adapted to each participant's posterior under `quadratic`."""
    report_progress()
    posterior = quadratic.compute_population_posterior(population, hyperparameters[:, None])
    points = posterior.mode + np.einsum("ian,ba->ibn", posterior.covariance_root[:, :, 0], rule.nodes)
    quadratic_loss, quadratic_gradient = quadratic.compute_increase_and_gradient(points)
    loss, gradient = problem.compute_loss_and_gradient(points.T)
    remainder = np.where(np.isfinite(loss.T), loss.T - quadratic_loss, np.inf)  # (nodes, participants)

    # A log-sum-exp over the nodes. It is written out because its terms, normalized, are the posterior weights.
    min_remainder = remainder.min(axis=0)
    weights = rule.weights[:, None] * np.exp((min_remainder - remainder) / 2)
    weight_totals = weights.sum(axis=0)
    marginal_losses = posterior.loss[0] + min_remainder - 2 * np.log(weight_totals)
    weights = weights / weight_totals

    weighted_gradient = np.where(weights > 0, weights * (gradient.T - quadratic_gradient), 0.0)
    posterior_mean = np.einsum("bn,ibn->ni", weights, points)
    return MarginalLikelihood(
        population=population,
        hyperparameters=hyperparameters,
        quadratic=quadratic,
        loss=float(np.nan_to_num(marginal_losses.sum(), nan=np.inf)),
        mode_gradient=weighted_gradient.sum(axis=1),
        root_gradient=np.einsum("ibn,ba->ian", weighted_gradient, rule.nodes),
        posterior_mean=posterior_mean,
        posterior_sd=np.sqrt(np.einsum("bn,ibn->ni", weights, np.square(points - posterior_mean.T[:, None]))),
    )


def expand_at_posterior_modes(
    problem: Problem, population: Population, hyperparameters: FloatArray, starts: list[FloatArray]
) -> QuadraticApproximation:
    """Find each participant's posterior mode by Newton's method with a line search, and expand their loss there.

    Args:
        problem: The participants' likelihoods.
        population: The layout of `hyperparameters`.
        hyperparameters: The population that serves as the prior.
        starts: Standardized random effects, each (random, participants). The best of these and zero is used.
    """
    means = population.compute_means(hyperparameters)[:, population.group_indices]
    cholesky = population.compute_cholesky_factor(hyperparameters)

    def compute_posterior_loss(batch: Problem, batch_means: FloatArray, effects: FloatArray) -> FloatArray:
        """Return −2 ln posterior, up to a constant, at standardized `effects` (random, points, participants)."""
        points = batch_means[:, None] + np.einsum("ia,abn->ibn", cholesky, effects)
        return batch.compute_loss(points.T).T + np.sum(effects**2, axis=0)

    candidates = np.stack([*starts, np.zeros_like(starts[0])], axis=1)
    active = np.arange(problem.batch_size)
    effects = candidates[:, compute_posterior_loss(problem, means, candidates).argmin(axis=0), active]
    result = QuadraticApproximation.expand_at(problem, (means + cholesky @ effects).T, population.random_count)
    quadratic = result  # of the active participants only
    for _ in range(_MAX_MODE_ITERATIONS):
        current = effects[:, active]
        posterior = quadratic.compute_posterior(means[:, None, active], cholesky[..., None])
        newton_point = posterior.standardized_mode[:, 0]
        likelihood_increase = quadratic.compute_increase_and_gradient(posterior.mode)[0][0]
        needs_step = np.sum(current**2 - newton_point**2, axis=0) - likelihood_increase > _MODE_TOLERANCE
        if not needs_step.any():
            break
        current_loss = (quadratic.loss + np.sum(current**2, axis=0))[needs_step]
        active, current = active[needs_step], current[:, needs_step]
        newton_step = newton_point[:, needs_step] - current
        candidates = current[:, None] + _LINE_SEARCH_FRACTIONS[:, None] * newton_step[:, None]
        losses = compute_posterior_loss(problem.select_batch(active), means[:, active], candidates)
        has_improved = losses.min(axis=0) < current_loss
        if not has_improved.any():
            break
        active = active[has_improved]
        effects[:, active] = candidates[:, losses.argmin(axis=0), np.arange(len(has_improved))][:, has_improved]
        points = (means[:, active] + cholesky @ effects[:, active]).T
        quadratic = QuadraticApproximation.expand_at(problem.select_batch(active), points, population.random_count)
        result.assign_participants(active, quadratic)
    return result
