"""The suggested analyses of a table, verified by the data checks and by a trial fit."""

from dataclasses import replace
from enum import Enum, auto
from weakref import WeakKeyDictionary

import numpy as np

from ..data.condition_levels import parse_condition_levels, split_condition_name
from ..data.table import RowOrigin, Table
from ..data.transforms import transform_table
from ..detection.vocabulary import PREDICTOR_WORDS, match_keywords
from ..detection.wide_columns import detect_wide_columns
from ..errors import AmbiguousDataError, InputError, apply_remedy
from ..problem.builder import prepare_problem
from ..problem.model_inputs import read_model_inputs
from ..spec import Spec
from ..suggestions.generic_models import MAX_SUGGESTIONS, suggest_generic_models
from ..suggestions.ranking import is_invalid_value_error, rank_candidates
from ..suggestions.study_options import convert_candidate, list_analyses
from ..suggestions.suggestion import Suggestion
from .stages import Pipeline

_MAX_SETTLED_QUESTIONS = 5
_MAX_PREPARED_ROWS = 100_000  # a larger table is verified on a sample only
_MAX_FITTED_ROWS = 3000
_MAX_FITTED_UNITS = 5
_FAILURE_CODES = frozenset({"not-converged", "not-identified", "no-finite-optimum"})
_SUGGESTION_CACHE: WeakKeyDictionary[Table, list[Suggestion]] = WeakKeyDictionary()


class _Verdict(Enum):
    """The result of verifying an analysis."""

    USABLE = auto()  # it fits, or would if a few invalid values were corrected
    UNDETERMINED = auto()  # it runs, but most units have no unique optimum
    REJECTED = auto()  # it raises InputError


def suggest_analyses(table: Table) -> list[Suggestion]:
    """Return at least one suggestion for `table`, best first. The result is cached, and must not be modified."""
    if table not in _SUGGESTION_CACHE:
        # An analysis of the table as it is remains, for a user who undoes the reshape.
        reshaped_analyses = _select_reshaped_analyses(table)[: MAX_SUGGESTIONS - 1]
        _SUGGESTION_CACHE[table] = (reshaped_analyses + _select_analyses(table))[:MAX_SUGGESTIONS]
    return _SUGGESTION_CACHE[table]


def _select_reshaped_analyses(table: Table) -> list[Suggestion]:
    """Return analyses with the option `wide` if the columns of `table` are levels of a predictor, else none."""
    names = detect_wide_columns(table)
    if not names or not _has_predictor_levels(names):
        return []
    try:
        # Numbered columns can also be a task's inputs, such as coordinates or lures.
        if any("columns" in candidate.options for candidate in rank_candidates(table)[:1]):
            return []
        reshaped_table = transform_table(table, Spec.from_options("", {"wide": names}))
    except InputError:
        return []
    sentence = f"The columns {names[0]} to {names[-1]} are gathered into condition and value."
    return [
        replace(analysis, options={"wide": names, **analysis.options}, reason=f"{sentence} {analysis.reason}")
        for analysis in _select_analyses(reshaped_table)
    ]


def _has_predictor_levels(names: list[str]) -> bool:
    """Return whether the numbers in the column `names` are levels of a predictor, and not indices as in V1, V2, V3."""
    levels = parse_condition_levels(names)
    if levels is None:
        return False
    parts = split_condition_name(names[-1])
    if parts is None or parts.unit or np.any(np.diff(levels.numbers) != 1):
        return True
    # A single letter, as in x1, x2, x3, denotes separate variables.
    return len(parts.measure) > 1 and bool(match_keywords(parts.measure, PREDICTOR_WORDS))


@np.errstate(all="ignore")
def _select_analyses(table: Table) -> list[Suggestion]:
    """Return an analysis for each candidate model that can run, starting with the first whose trial fit succeeds."""
    try:
        analyses_by_model = [list_analyses(table, candidate) for candidate in rank_candidates(table)]
    except InputError:  # an expression cannot be evaluated, as when a column's name contains a backtick
        analyses_by_model = [[convert_candidate(candidate)] for candidate in suggest_generic_models(table)]
    usable: list[Suggestion] = []
    undetermined: list[Suggestion] = []
    for analyses in analyses_by_model:
        fallback = None
        for analysis in analyses:
            settled = _apply_settled_readings(table, analysis)
            verdict = _verify_analysis(table, settled, runs_fit=not usable)
            if verdict is _Verdict.USABLE:
                usable.append(settled)
                break
            if verdict is _Verdict.UNDETERMINED:
                fallback = fallback or settled
        else:
            undetermined += [fallback] if fallback else []
    # If nothing can run, the error from the preferred analysis explains why.
    return usable + undetermined or analyses_by_model[0][:1]


def _apply_settled_readings(table: Table, analysis: Suggestion) -> Suggestion:
    """Answer the data checks' questions about `analysis` that the data settle, and state each answer in its reason."""
    for _ in range(_MAX_SETTLED_QUESTIONS):
        try:
            spec = Spec.from_options(analysis.model, analysis.options)
            read_model_inputs(_build_input_table(table, spec), spec, screens_data=True)
        except AmbiguousDataError as question:
            label, changes = question.remedies[0]
            options = apply_remedy(analysis.options, changes)
            if not question.is_settled or options == analysis.options:
                break
            analysis = replace(analysis, options=options, reason=f"{analysis.reason} {label}.")
        except InputError:
            break
        else:
            break
    return analysis


def _verify_analysis(table: Table, analysis: Suggestion, runs_fit: bool) -> _Verdict:
    """Build the problem of `analysis` and, if `runs_fit`, fit a bounded sample of its units and rows."""
    try:
        spec = Spec.from_options(analysis.model, analysis.options)
        table = _build_input_table(table, spec)
        spec = spec.reset_options(["wide", "compute"])
        if len(table) <= _MAX_PREPARED_ROWS:
            prepare_problem(table, spec)
        elif not runs_fit:
            prepare_problem(_sample_table(table, spec), spec.reset_options(["exclude"]))
        if not runs_fit:
            return _Verdict.USABLE
        sample = _sample_table(table, spec)
        pipeline = Pipeline(lambda _: sample)
        findings = pipeline.infer(prepare_problem(sample, spec.reset_options(["exclude"]))).findings
    except InputError as error:
        is_usable = isinstance(error, AmbiguousDataError) or is_invalid_value_error(error, len(table))
        return _Verdict.USABLE if is_usable else _Verdict.REJECTED
    failure_count = sum(any(finding.code in _FAILURE_CODES for finding in unit) for unit in findings)
    return _Verdict.UNDETERMINED if 2 * failure_count > len(findings) else _Verdict.USABLE


def _build_input_table(table: Table, spec: Spec) -> Table:
    """Return `table` with the missing-value codes and the transforms that a suggestion's `spec` adds."""
    if spec.missing:
        table = replace(table, missing_codes=(*table.missing_codes, *spec.missing))
    return transform_table(table, spec)


def _sample_table(table: Table, spec: Spec) -> Table:
    """Return the rows that `spec` selects in a few evenly spaced units, with a bounded number from each."""
    inputs = read_model_inputs(table, spec)
    selection = inputs.selection
    units = np.unique(np.linspace(0, selection.unit_indices.max(), _MAX_FITTED_UNITS).round())
    unit_rows = []
    for unit in units:
        rows = selection.rows[selection.unit_indices == unit]
        row_count = min(len(rows), _MAX_FITTED_ROWS // len(units))
        if inputs.model.depends_on == "row":
            unit_rows.append(np.random.default_rng(0).choice(rows, row_count, replace=False))
        else:  # a history or a list needs consecutive rows
            unit_rows.append(rows[:row_count])
    rows = np.sort(np.concatenate(unit_rows))
    if len(rows) == len(table):
        return table
    raw_columns = {name: column.take_rows(rows) for name, column in table.raw_columns.items()}
    return replace(table, raw_columns=raw_columns, origins=(RowOrigin(table.name, rows + 1),), melted_columns=())
