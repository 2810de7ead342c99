"""The error that is reported when a search finds no point with a finite loss."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..numerics.arrays import FloatArray
from ..problem.builder import PreparedProblem
from ..problem.evaluation import Problem
from .starts import draw_starts

_DIAGNOSTIC_POINT_COUNT = 64


def build_undefined_loss_error(prepared: PreparedProblem, at_user_start: bool) -> InputError:
    """Build an error that names the infeasible constraints, or the row at which the loss is most often undefined.

    Args:
        prepared: The problem. Only its first unit is examined.
        at_user_start: Whether the search failed at the user's starting values, rather than at every point tried.
    """
    problem, dataset = prepared.problem.select_batch(slice(0, 1)), prepared.dataset
    known_values = prepared.parameters.start if at_user_start else None
    points, _ = draw_starts(problem, _DIAGNOSTIC_POINT_COUNT, [prepared.spec.seed], known_values)
    if problem.constraints and np.isfinite(problem.remove_constraints().compute_loss(points)).any():
        texts = " and ".join(dict.fromkeys(constraint.text for constraint in problem.constraints))
        return InputError(f"No parameter values were found that satisfy {texts} within the bounds.", "constraints")

    cell_index = int(_count_undefined_losses(problem, points).argmax())
    row_index = np.abs(dataset.cell_indices[dataset.selection.unit_indices == 0] - cell_index).argmin()
    location = prepared.table.format_row_location(dataset.selection.rows[row_index])
    conditions = prepared.describe_cell_inputs(0, cell_index)
    if conditions:
        location += f", where {' and '.join(conditions)}"

    prediction = problem.compute_fitted_values(points[:, :1])[0, 0, cell_index]
    if np.isfinite(prediction):
        failure = (
            f"predicts {prediction:.4g}, under which the observed {prepared.response_sources['y'].text} is impossible"
        )
    else:
        failure = "is undefined"
    if problem.names:
        failure += " at the starting values" if at_user_start else ", and every parameter value tried also fails"
    remedy = "start" if at_user_start else "formula, bounds or fixed values"
    return InputError(
        f"{location}: the model {failure}. Change the {remedy}, or exclude that row with a filter.",
        "start" if at_user_start else "model",
    )


def _count_undefined_losses(problem: Problem, points: FloatArray) -> FloatArray:
    """Return, for each cell of a single-entry `problem`, the number of `points` at which its loss is not finite."""
    # Transposing makes each cell a batch entry, so that the objective returns one loss for each cell.
    separate_cells = replace(problem.observations.map_arrays(lambda values: values.T), cholesky=None)
    counts = np.zeros(problem.observations.padded_cell_count)
    for point_index in range(points.shape[1]):
        prediction = problem.compute_fitted_values(points[:, point_index : point_index + 1])
        counts += ~np.isfinite(
            problem.objective.compute_loss(np.ascontiguousarray(prediction.T), separate_cells)[:, 0, 0]
        )
    return counts
