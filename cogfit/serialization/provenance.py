"""Reconstruction of the `Analysis` that produced a result record."""

from dataclasses import replace
from typing import Any

from ..comparison.candidates import PER_MODEL_OPTIONS
from ..comparison.cross_validation import DEFAULT_FOLD_COUNT
from ..comparison.result import ComparisonRecord
from ..errors import InputError
from ..problem.builder import PreparedProblem
from ..problem.study_design import read_covariates
from ..simulation.provenance import SimulationCall
from ..spec import Spec
from ..study.results import HierarchicalRecord, StudyRecord
from .analysis import Analysis, serialize_model, serialize_options, serialize_value


def get_prepared_problems(record: Any) -> dict[str, PreparedProblem]:
    """Return the prepared problem of each model in `record`, by label. An unlabeled model has the label ""."""
    if isinstance(record, ComparisonRecord):
        return {label: fit.prepared for label, fit in record.primary_scores.fits.items()}
    if hasattr(record, "origin"):
        return record.origin.problems
    return {"": record.prepared}


def build_analysis(record: Any) -> Analysis:
    """Build the analysis that reproduces the result `record`.

    Raises:
        InputError: The record is a simulation from a design alone, which has no data to embed.
    """
    if isinstance(record, ComparisonRecord):
        return _build_comparison_analysis(record)
    if isinstance(record, StudyRecord):
        return _build_study_analysis(record)
    if isinstance(record, HierarchicalRecord):
        return Analysis.from_spec(record.prepared.table, _build_hierarchical_spec(record.prepared, record))
    if hasattr(record, "origin"):
        return _build_simulation_analysis(record.origin)
    return Analysis.from_spec(record.prepared.table, record.prepared.spec)


def _build_comparison_analysis(comparison: ComparisonRecord) -> Analysis:
    """Build the call of `cogfit.compare`."""
    fold_count = max(scores.fold_count for scores in (comparison.individual, comparison.pooled) if scores)
    if not fold_count and comparison.primary_scores.cross_validation_skip_reason:
        # Cross-validation was requested but impossible. Requesting it again reproduces the finding that says so.
        fold_count = DEFAULT_FOLD_COUNT
    arguments = {"criterion": comparison.criterion, "folds": fold_count}
    return _build_labeled_analysis("compare", get_prepared_problems(comparison), arguments)


def _build_simulation_analysis(origin: SimulationCall) -> Analysis:
    """Build the call of `cogfit.simulate`, `cogfit.recover` or `cogfit.predictive_check`."""
    if not origin.has_responses:
        raise InputError(
            "A simulation from a design alone has no data to save or draw. The same call with the same seed repeats it."
        )
    arguments = {name: serialize_value(value) for name, value in origin.arguments.items() if value not in (None, {})}
    return _build_labeled_analysis(origin.function, origin.problems, arguments)


def _build_hierarchical_spec(prepared: PreparedProblem, hierarchical: HierarchicalRecord) -> Spec:
    """Add the options of the fit `hierarchical` to the spec of `prepared`."""
    random_effects = hierarchical.hierarchy.prepared.spec.random
    if random_effects == prepared.problem.names:
        random_effects = ()  # By default every parameter is a random effect.
    return replace(prepared.spec, hierarchical=True, random=random_effects)


def _build_study_analysis(study: StudyRecord) -> Analysis:
    """Build the call of `cogfit.participants`."""
    prepared = study.prepared
    spec = _build_hierarchical_spec(prepared, study.hierarchical) if study.hierarchical else prepared.spec
    # `participants` adds the group column to `by` itself.
    participant_columns = tuple(name for name in spec.by if name != spec.group)
    analysis = Analysis.from_spec(prepared.table, replace(spec, by=participant_columns))
    options = dict(analysis.options)
    if study.covariates.keys() != read_covariates(prepared, None).keys():
        options["covariates"] = list(study.covariates)
    return replace(analysis, function="participants", options=options)


def _build_labeled_analysis(
    function: str, prepared_problems: dict[str, PreparedProblem], arguments: dict[str, Any]
) -> Analysis:
    """Build a call that takes models by label, stating once the options that all the models share."""
    first_problem = next(iter(prepared_problems.values()))
    options_by_label = {label: serialize_options(prepared.spec) for label, prepared in prepared_problems.items()}
    shared_options = {}
    for name, value in next(iter(options_by_label.values())).items():
        is_common_column = name in ("x", "y") and all(
            options.get(name) == value for options in options_by_label.values()
        )
        if name not in PER_MODEL_OPTIONS or is_common_column:
            shared_options[name] = value
    models = {}
    for label, options in options_by_label.items():
        model_options = {name: value for name, value in options.items() if name not in shared_options}
        models[label] = {"model": serialize_model(prepared_problems[label].spec.model)} | model_options
    data = Analysis.from_spec(first_problem.table, first_problem.spec).data
    return Analysis(data, models, shared_options | arguments, function)
