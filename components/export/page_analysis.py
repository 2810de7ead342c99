"""Loading of a Python or command-line analysis into the page, with a check that the page fits the same specs."""

from dataclasses import replace
from typing import Any

from cogfit.data.io.reading import read_table
from cogfit.data.table import SourceFiles, Table
from cogfit.data.transforms import transform_table
from cogfit.detection.structure import find_participant_column, resolve_structure
from cogfit.errors import InputError
from cogfit.formatting import format_list
from cogfit.models.binding import parse_column_list
from cogfit.problem.study_spec import build_study_spec
from cogfit.serialization.analysis import SINGLE_MODEL_FUNCTIONS, Analysis, serialize_options
from cogfit.spec import OPTIONS, Spec

from ..controls.form_values import list_control_values, read_form
from ..panels.sections import build_form_json
from ..services.analysis import AnalysisContext, ServerContext
from ..services.comparison import build_candidate_models, build_participant_problem
from ..services.study import build_participants_spec, remove_participant_filter
from ..state.codecs import format_value
from ..state.settings import Settings, encode_spec
from .from_spec import encode_simulation, format_candidate, normalize_spec

# The page always records the search path, and the Participants tab sets the other two after it has built its spec.
_IGNORED_OPTIONS = ("trace", "hierarchical", "random")


def load_analysis(analysis: Analysis, server_context: ServerContext) -> tuple[AnalysisContext, str, list[str]]:
    """Convert `analysis` to page settings, and report what the page cannot reproduce.

    Args:
        analysis: The data, models and options.
        server_context: The server whose store receives the analysis's files.

    Returns:
        The context of the settings, the tab that shows the result, and the caveats: sentences that name each
        difference between the page's analysis and `analysis`.

    Raises:
        InputError: If the data cannot be read, or a spec does not apply to them.
    """
    first_spec, *candidate_specs = analysis.specs
    table = transform_table(read_table(analysis.data, first_spec), first_spec)
    tab = _select_tab(analysis.function, first_spec)
    spec = normalize_spec(build_study_spec(table, first_spec) if tab == "participants" else first_spec, table)
    file_keys = _store_files(analysis, server_context)
    values = encode_spec(spec, table) | file_keys
    if analysis.function not in SINGLE_MODEL_FUNCTIONS:
        values["rivals"] = [format_candidate(candidate, first_spec) for candidate in candidate_specs]
        values["compare"] = {name: format_value(analysis.options.get(name)) for name in ("criterion", "folds")}
        if not spec.by and (spec.cluster or find_participant_column(table, spec)):
            # Without an explicit empty `by`, the page would fit each participant separately.
            values["study"] = {"by": "", "cluster": spec.cluster}
    unsupported_values = {}
    if tab == "recover":
        values["recover"], unsupported_names = encode_simulation(analysis)
        for name in unsupported_names:
            unsupported_values[name] = format_value(analysis.options.get(name, "its default"))
    context = _read_back_form(AnalysisContext(server_context, Settings().replace_values(values)))

    try:
        page_specs = _list_page_specs(context, tab, bool(candidate_specs))
    except InputError as error:
        return context, tab, [f"The page cannot show this analysis. {error}"]
    saved_specs = [spec, *(normalize_spec(candidate, table) for candidate in candidate_specs)]
    for saved_spec, page_spec in zip(saved_specs, page_specs, strict=False):
        for name in _list_differences(saved_spec, normalize_spec(page_spec, table), table):
            unsupported_values[name] = format_value(getattr(saved_spec, name))
    return context, tab, _format_caveats(unsupported_values, omits_models=len(page_specs) < len(saved_specs))


def _store_files(analysis: Analysis, server_context: ServerContext) -> dict[str, str | list[str]]:
    """Store the files of `analysis`, and return their keys by setting: a list for "data", else a single key."""
    keys_by_setting: dict[str, str | list[str]] = {}
    for name, value in {"data": analysis.data, **analysis.options}.items():
        if type(value) is SourceFiles:
            keys = [server_context.datasets.add_file(content, file_name) for file_name, content in value.contents]
            keys_by_setting[name] = keys if name == "data" else keys[0]
    return keys_by_setting


def _format_caveats(unsupported_values: dict[str, str], omits_models: bool) -> list[str]:
    """Return a sentence that lists what the page cannot show, or no sentence if it shows everything."""
    descriptions = [f"{name} = {text or 'none'}" for name, text in unsupported_values.items()]
    if omits_models:
        descriptions.append("all of the models")
    if not descriptions:
        return []
    return [f"The page cannot show {format_list(descriptions)}, so its numbers may differ from those saved."]


def _read_back_form(context: AnalysisContext) -> AnalysisContext:
    """Return the context of the settings that the page reads back from its controls, some of which coerce values."""
    control_values = list_control_values(build_form_json(context))
    return AnalysisContext(context.server_context, read_form(context.settings, control_values))


def _select_tab(function: str, spec: Spec) -> str:
    """Return the tab that shows the result of API `function`."""
    if function == "fit":
        return "participants" if spec.by or spec.hierarchical else "explore"
    return function if function in ("participants", "compare") else "recover"


def _list_page_specs(context: AnalysisContext, tab: str, has_candidates: bool) -> list[Spec]:
    """Return the specs that the page fits on `tab`."""
    if has_candidates:
        candidates = build_candidate_models(context)
        if candidates.errors:
            raise next(iter(candidates.errors.values()))
        return [prepared.spec for prepared in candidates.problems.values()]
    if tab == "participants":
        return [build_study_spec(context.table, build_participants_spec(remove_participant_filter(context)))]
    if tab == "explore":
        return [context.spec]
    return [build_participant_problem(remove_participant_filter(context)).spec]


def _list_differences(saved_spec: Spec, page_spec: Spec, table: Table) -> list[str]:
    """Return the names of the options that differ between `saved_spec` and `page_spec`."""

    def normalize_options(spec: Spec) -> dict[str, Any]:
        """Return the options of `spec` in a canonical form."""
        where = saved_spec.where if spec.where == f"({saved_spec.where})" else spec.where
        options = serialize_options(replace(spec, where=where))
        options["columns"] = {name: parse_column_list(table, text) for name, text in spec.columns.items() if text}
        unordered = {"by": resolve_structure(table, spec).unit_columns, "free": spec.free, "integer": spec.integer}
        return options | {name: sorted(map(str.casefold, items)) for name, items in unordered.items()}

    expected, actual = normalize_options(saved_spec), normalize_options(page_spec)
    # The page names the participant and group columns even where Python leaves them to detection, or to `by`.
    ignored_names = [*_IGNORED_OPTIONS, *(name for name in ("cluster", "group") if name not in expected)]
    return [name for name in OPTIONS if expected.get(name) != actual.get(name) and name not in ignored_names]
