"""The result that each tab displays, and the analysis that reproduces it in Python."""

from collections.abc import Callable

from cogfit.reporting.records import ResultRecord
from cogfit.serialization.analysis import Analysis
from cogfit.serialization.provenance import build_analysis

from ..services.analysis import AnalysisContext
from ..services.comparison import compute_comparison, select_displayed_level
from ..services.simulation import compute_view_result
from ..services.study import compute_study, get_participant_column

# Every other tab shows the single fit. A saved file also holds the single fit if one of these tabs has no result.
_RESULT_GETTERS: dict[str, Callable[[AnalysisContext], ResultRecord | None]] = {
    "participants": lambda context: compute_study(context) if get_participant_column(context) else None,
    "compare": lambda context: select_displayed_level(context, compute_comparison(context)),
    "recover": compute_view_result,
}


_MISSING_RESULT_MESSAGES = {
    "participants": "This tab has no results until you choose the column that names the participants.",
    "recover": "Model recovery has no results until you add a second model.",
}


def get_missing_result_message(context: AnalysisContext, tab: str) -> str:
    """Return why `tab` shows no result, or an empty string if it shows one."""
    if tab in _MISSING_RESULT_MESSAGES and compute_tab_specific_result(context, tab) is None:
        return _MISSING_RESULT_MESSAGES[tab]
    return ""


def compute_tab_specific_result(context: AnalysisContext, tab: str) -> ResultRecord | None:
    """Return the result of `tab`, or None if it has none besides the single fit."""
    return _RESULT_GETTERS[tab](context) if tab in _RESULT_GETTERS else None


def compute_tab_result(context: AnalysisContext, tab: str) -> ResultRecord:
    """Return the result that `tab` shows for `context`, which is the single fit unless the tab has its own."""
    return compute_tab_specific_result(context, tab) or context.result


def build_tab_analysis(context: AnalysisContext, tab: str) -> Analysis:
    """Return the analysis that reproduces the result of `tab`."""
    result = compute_tab_specific_result(context, tab)
    return build_analysis(result) if result else Analysis.from_spec(context.table, context.spec)
