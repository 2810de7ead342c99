"""A fit expressed in transformed coordinates."""

from dataclasses import replace

from ..problem.reparameterization import Reparameterization
from .fit import Fit, analyze_solution


def reparameterize_fit(fit: Fit, coordinates: Reparameterization) -> Fit:
    """Return `fit` with its optima mapped into `coordinates`, and its curvature computed there."""
    if not coordinates.bounds:
        return fit
    optimum = fit.solution.result.transform_coordinates(coordinates.transform_points)
    local_optima = replace(
        fit.solution.local_optima,
        result=fit.solution.local_optima.result.transform_coordinates(coordinates.transform_points),
    )
    best = fit.solution.best.transform_coordinates(coordinates.transform_points)
    solution = replace(fit.solution, result=optimum, best=best, local_optima=local_optima)
    return analyze_solution(replace(fit.prepared, problem=coordinates.transform_problem(fit.problem)), solution)
