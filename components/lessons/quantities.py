"""Computes the quantities that placeholders name, such as `r.se` or `path.steps`.

These dotted names are part of the lesson file format, which docs/teaching.md describes.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cogfit.errors import InputError, build_unknown_name_error
from cogfit.study.results import StudyRecord

from ..demos import build_demonstration
from ..services.analysis import AnalysisContext
from ..services.comparison import compute_comparison
from ..services.simulation import compute_parameter_recovery
from ..services.study import compute_study, get_participant_column


def compute_quantity(context: AnalysisContext, name: str) -> float:
    """Return the quantity `name`, running only the analysis that its prefix selects, by default the fit.

    Returns:
        The value, or NaN if it is undefined in this analysis.

    Raises:
        InputError: If there is no such quantity, or the analysis cannot run.
    """
    prefix, _, remainder = name.partition(".")
    if prefix in _COLLECTORS_BY_PREFIX and remainder:
        quantities = _flatten_numbers(_COLLECTORS_BY_PREFIX[prefix](context), f"{prefix}.")
    else:
        quantities = _flatten_numbers(_collect_fit_quantities(context))
    if name not in quantities:
        choices = [choice for choice in quantities if not choice.endswith(".estimate")]
        raise build_unknown_name_error("number", name, choices, "data")
    return quantities[name]


def _collect_fit_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect estimates and fit statistics. A parameter called p or k shadows that statistic, except under "stats"."""
    summary = context.summary
    estimates = summary["parameters"] | summary["derived"]
    sections = {"stats": summary["stats"], "correlation": summary["correlations"]} | summary["baselines"]
    return summary["stats"] | sections | estimates


def _collect_path_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect the final point, cost and losses of the selected optimizer's path."""
    steps = context.compute_search_path(context.spec.optimizer).steps
    last_step = steps[-1]
    first_step = steps[1] if len(steps) > 1 else steps[0]  # `steps[0]` is the starting point
    final_point = dict(zip(context.prepared.problem.names, last_step.point, strict=True))
    return final_point | {
        "steps": last_step.number,
        "evaluations": last_step.evaluations,
        "loss": last_step.loss,
        "start": steps[0].loss,
        "first": first_step.loss,
    }


def _fit_study(context: AnalysisContext) -> StudyRecord:
    """Fit every participant. Raises `InputError` if the data have no participant column."""
    if not get_participant_column(context):
        raise InputError('These data have no participant column. Name it: settings = { study = { by = "subject" } }.')
    return compute_study(context)


def _collect_participant_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect the group summaries and group tests of the individual fits."""
    summary = _fit_study(context).summary
    group_summaries = {f"{row['parameter']}.{row['group']}".rstrip("."): row for row in summary["summary"]}
    tests = {f"test.{row['parameter']}": row for row in summary["tests"]}
    return group_summaries | tests | {"count": summary["people"]}


def _collect_population_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect the results of the hierarchical fit. A name such as gamma[control] becomes gamma.control."""
    study = _fit_study(context.replace_settings(study=context.settings.study | {"approach": "hierarchical"}))
    if study.hierarchical is None:
        raise InputError(study.hierarchical_error)
    result = study.hierarchical.to_dict()["fits"][0]
    estimates = {name.replace("[", ".").rstrip("]"): entry for name, entry in result["parameters"].items()}
    tests = {
        f"test.{test['parameters'][0]}": test for test in result.get("group_tests", ()) if len(test["parameters"]) == 1
    }
    return estimates | tests | {"spread": result["population"]}


def _collect_comparison_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect each candidate model's scores, and those of the pooled comparison under "pooled"."""
    result = compute_comparison(context).to_dict()
    return _index_models(result) | {"pooled": _index_models(result.get("pooled") or result)}


def _index_models(comparison: dict[str, Any]) -> dict[str, Any]:
    """Key the models of `comparison` by name, and also by position as model1, model2 and so on."""
    models_by_position = {f"model{position}": entry for position, entry in enumerate(comparison["models"], 1)}
    return models_by_position | {entry["model"]: entry for entry in comparison["models"]}


def _collect_recovery_quantities(context: AnalysisContext) -> dict[str, Any]:
    """Collect the parameter recovery statistics, by objective and by parameter."""
    result = compute_parameter_recovery(context).to_dict()
    return result["objectives"] | result["parameters"] | {"count": result["participants"]}


def _collect_demo_quantities(context: AnalysisContext) -> Mapping[str, Any]:
    """Collect the numbers that the current demonstration reports."""
    return build_demonstration(context)[0].numbers


_COLLECTORS_BY_PREFIX: dict[str, Callable[[AnalysisContext], Mapping[str, Any]]] = {
    "path": _collect_path_quantities,
    "people": _collect_participant_quantities,
    "compare": _collect_comparison_quantities,
    "recover": _collect_recovery_quantities,
    "population": _collect_population_quantities,
    "demo": _collect_demo_quantities,
}


def _flatten_numbers(entries: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Flatten the numbers in `entries` to dotted keys. None becomes NaN, and `a.estimate` is also stored as `a`."""
    numbers: dict[str, float] = {}
    for name, value in entries.items():
        if isinstance(value, Mapping):
            numbers |= _flatten_numbers(value, f"{prefix}{name}.")
            if "estimate" in value:
                numbers |= _flatten_numbers({name: value["estimate"]}, prefix)
        elif value is None or isinstance(value, int | float | np.number):
            numbers[prefix + name] = np.float64(math.nan if value is None else value)
    return numbers
