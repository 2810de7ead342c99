"""The core's only access to the dashboard. The dashboard loads Dash, so it is imported on demand."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_dashboard_module(name: str) -> ModuleType:
    """Import the dashboard module `name`, such as "export.report"."""
    # A wheel installs the dashboard inside the package; a checkout has it beside the package.
    package = "cogfit.components" if find_spec("cogfit.components") else "components"
    return import_module(f"{package}.{name}")
