"""The open question about the data, if there is one."""

from cogfit.errors import AmbiguousDataError, InputError
from cogfit.problem.builder import PreparedProblem
from cogfit.problem.study_spec import build_study_spec

from ..state.participant_focus import is_participant_open
from .analysis import AnalysisContext
from .study import build_participants_spec, remove_participant_filter


def prepare_whole_analysis(context: AnalysisContext) -> PreparedProblem:
    """Return the problem of every participant's fit if one participant is open, and otherwise `context.prepared`."""
    if not is_participant_open(context.settings):
        return context.prepared
    context = remove_participant_filter(context)
    return context.pipeline.build_problem(build_study_spec(context.table, build_participants_spec(context)))


def find_question(context: AnalysisContext) -> AmbiguousDataError | None:
    """Return the first unanswered question about the data.

    It is asked about all participants, so that it is asked once, even if the open participant's rows do not raise it.
    """
    try:
        prepare_whole_analysis(context)
    except AmbiguousDataError as question:
        return question
    except InputError:  # the tab reports this error if it applies there
        pass
    return None
