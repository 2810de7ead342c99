"""Each participant's likelihood, in the coordinates in which the population is normal."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..observation_models.explicit_scale import NOISE_SCALE
from ..parameters.names import resolve_coefficient_names
from ..problem.builder import PreparedProblem
from ..problem.evaluation import Problem
from ..problem.reparameterization import Reparameterization


@dataclass(frozen=True)
class IndividualLikelihoods:
    """The participant level of a hierarchical model.

    Attributes:
        problem: One batch entry for each participant, with a loss of −2 ln L. The random parameters come first, and
            the log of any noise scale comes last.
        transform: The log and logit transforms from the natural parameters to those of `problem`.
        random_count: The number of parameters that vary between participants.
    """

    problem: Problem
    transform: Reparameterization
    random_count: int

    def get_scale_name(self, name: str) -> str:
        """Return the scale on which the parameter `name` is normal: "natural", "log" or "logit"."""
        if name not in self.transform.bounds:
            return "natural"
        return "logit" if np.isfinite(self.transform.bounds[name]).all() else "log"


def build_individual_likelihoods(prepared: PreparedProblem) -> IndividualLikelihoods:
    """Reorder and transform the parameters of `prepared` for a hierarchical fit.

    Raises:
        InputError: An option cannot be used in a hierarchical fit, or `random` names a fixed parameter.
    """
    _validate_options(prepared)
    problem, free = prepared.problem, {parameter.name: parameter for parameter in prepared.parameters.free}
    requested = list(free)
    if prepared.spec.random:
        requested = resolve_coefficient_names(prepared.mapping, prepared.spec.random, "random")
    for name in requested:
        if name not in free:
            raise InputError(f"{name} is fixed, so it cannot vary between participants.", "random")
    random_names = [name for name in free if name in requested]
    names = (*random_names, *(name for name in free if name not in requested))
    bounds = {name: (free[name].lower, free[name].upper) for name in random_names}
    transform = Reparameterization(names, {name: pair for name, pair in bounds.items() if np.isfinite(pair).any()})
    order = [problem.names.index(name) for name in names]
    reordered = replace(problem, names=names, lower=problem.lower[:, order], upper=problem.upper[:, order])
    # A normal population includes participants whose predicted mean would leave its range, so the mean is clipped.
    # One σ for all participants cannot be profiled out for each separately, so it becomes a coefficient.
    observation_model = prepared.observation_model.with_clipped_mean().with_explicit_scale()
    problem = replace(
        transform.transform_problem(reordered),
        observation_model=observation_model,
        objective=observation_model.likelihood_objective,
    )
    if prepared.observation_model.estimates_scale:
        problem = _add_unbounded_coefficient(problem, NOISE_SCALE)
        transform = Reparameterization(problem.names, transform.bounds | {NOISE_SCALE: (0.0, np.inf)})
    return IndividualLikelihoods(problem, transform, len(random_names))


def _add_unbounded_coefficient(problem: Problem, name: str) -> Problem:
    """Return `problem` with the free coefficient `name` appended."""
    infinities = np.full(problem.batch_size, np.inf)
    lower, upper = np.column_stack([problem.lower, -infinities]), np.column_stack([problem.upper, infinities])
    return replace(problem, names=(*problem.names, name), lower=lower, upper=upper)


def _validate_options(prepared: PreparedProblem) -> None:
    """Raise `InputError` for the first option that a hierarchical fit does not support."""
    spec, problem = prepared.spec, prepared.problem
    checks = [
        (not problem.names, "fix", "needs a free parameter"),
        (spec.objective != "mle", "objective", "needs the likelihood as its objective"),
        (problem.penalties, "priors", "takes no priors, because the population distribution is the prior"),
        (problem.constraints, "constraints", "cannot enforce constraints, because a normal population is unbounded"),
        (problem.integers, "integer", "cannot have integer parameters, because a normal population is continuous"),
        (prepared.model.is_stochastic, "model", "cannot use a noisy objective"),
        (spec.intervals != "wald", "intervals", "gives its own intervals, and no profile or bootstrap"),
        (spec.optimizer != "auto", "optimizer", "uses a trust-region Newton method, and takes no other optimizer"),
    ]
    for is_unsupported, option, reason in checks:
        if is_unsupported:
            raise InputError(f"A hierarchical fit {reason}.", option)
