"""The reducer's `DataSource`, implemented on the server's cached pipeline."""

from dataclasses import dataclass

import numpy as np

from cogfit.data.table import Table

from ..state.settings import Settings, select_settings
from .analysis import METHOD_OPTIONS, AnalysisContext, ServerContext
from .participants import get_unit_columns, list_participants

_MAX_SCREENED_CELL_COUNT = 1000
_METHOD_SETTINGS = select_settings(lambda setting: setting.name in METHOD_OPTIONS)


@dataclass(frozen=True)
class CachedDataSource:
    """Evaluates settings with the files and caches of `server_context`, so that the next drawing reuses the results."""

    server_context: ServerContext

    def read_source_table(self, settings: Settings) -> Table:
        """Return the table as it is read from the files."""
        return AnalysisContext(self.server_context, settings).raw_table

    def read_table(self, settings: Settings) -> Table:
        """Return the table after reshaping, edits and derived columns."""
        return AnalysisContext(self.server_context, settings).table

    def validate_problem(self, settings: Settings) -> None:
        """Prepare the problem, which raises an `InputError` if it cannot be fitted."""
        _ = AnalysisContext(self.server_context, settings).prepared

    def list_participant_conditions(self, settings: Settings) -> list[str]:
        """Return the condition that selects each separate fit of a participant."""
        return list(list_participants(AnalysisContext(self.server_context, settings)))

    def list_unit_columns(self, settings: Settings) -> tuple[str, ...]:
        """Return the columns that those conditions name."""
        return get_unit_columns(AnalysisContext(self.server_context, settings))

    @np.errstate(all="ignore")
    def is_fit_degenerate(self, settings: Settings) -> bool:
        """Return whether a free parameter has no Wald standard error, as at a bound or on a flat objective.

        Above `_MAX_SCREENED_CELL_COUNT` cells, the result is False and nothing is fitted.
        """
        context = AnalysisContext(self.server_context, settings.reset_values(_METHOD_SETTINGS))
        problem = context.prepared.problem
        if problem.observations.valid_cell_counts.sum() > _MAX_SCREENED_CELL_COUNT:
            return False
        return any(
            entry["se"] is None for name, entry in context.summary["parameters"].items() if name in problem.names
        )

    @np.errstate(all="ignore")
    def convert_start(self, settings: Settings, start: dict[str, str]) -> dict[str, str]:
        """Convert `start` from log and logit axes, if the landscape has those, to values of the parameters."""
        coordinates = AnalysisContext(self.server_context, settings).coordinates
        values = coordinates.invert_points(np.array([float(start[name]) for name in coordinates.names]))
        if not coordinates.bounds:
            return start
        return {name: f"{value:.6g}" for name, value in zip(coordinates.names, values.tolist(), strict=True)}
