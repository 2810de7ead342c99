"""The endpoint that downloads the Recover tab's simulated data, or opens them as a new data set."""

from typing import Any

from flask import Flask, Response, request

from cogfit.errors import InputError, ServiceError
from cogfit.options.declaration import Stage
from cogfit.simulation.experiment import Simulation
from cogfit.spec import select_options

from ..services.analysis import AnalysisContext, ServerContext
from ..services.simulation import compute_simulation
from ..state.settings import NOTICE_SETTINGS, Settings


def register_simulation_route(server: Flask, server_context: ServerContext) -> None:
    """Register `POST /api/simulated` with `server`. It uses the caches and the file store of `server_context`."""

    @server.post("/api/simulated")
    def get_simulated_data() -> Response | dict[str, Any]:
        """Return the simulated data as CSV, or with `fit` in the request, the changes of settings that open them."""
        body = request.get_json()
        context = AnalysisContext(server_context, Settings().replace_values(body["settings"]))
        try:
            simulation = compute_simulation(context)
            if not body.get("fit"):
                return Response(simulation.to_csv(), mimetype="text/csv")
            dataset_key = server_context.datasets.add_file(simulation.to_csv(), "simulated.csv")
        except (InputError, ServiceError) as error:
            return {"error": str(error)}
        return {"changes": _build_settings_changes(context.settings, simulation, dataset_key)}


def _build_settings_changes(settings: Settings, simulation: Simulation, dataset_key: str) -> dict[str, Any]:
    """Return the changes that fit the same model to the simulated file, whose rows are already filtered."""
    defaults, options = Settings(), simulation.options
    applied_options = select_options(lambda option: option.stage <= Stage.FILTER)
    changes = {name: getattr(defaults, name) for name in (*applied_options, "trim", "typed")}
    return changes | {
        "y": options.get("y", ""),
        "n": options.get("n", ""),
        "study": {"by": options.get("by", "")},
        "recover": settings.recover | {"trials": "", "design": ""},
        "data": [dataset_key],
        "previous": settings.reset_values(["previous", *NOTICE_SETTINGS]).to_json(),
    }
