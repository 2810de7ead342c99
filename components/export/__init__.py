"""Links, saved analyses and exports. The browser builds their dialogs from the page's current state."""

from dash import dcc, html
from dash.development.base_component import Component

from cogfit.serialization.document import get_max_document_bytes

from ..panels import PANELS
from ..state.samples import SAMPLES
from ..state.settings import TRANSIENT_SETTINGS, Settings
from .snapshots import list_model_names


def build_export_buttons() -> list[Component]:
    """Build the Share and Export buttons."""
    return [
        html.Button("Share", id="share", className="tool icon-share", title="Copy a link, or save or open a file"),
        html.Button("Export", id="export", className="tool icon-export", title="A report, figures, tables or a script"),
    ]


def build_export_stores() -> list[Component]:
    """Build the store of defaults, valid names and limits that the Share and Export dialogs read."""
    browser_config = {
        "defaults": Settings().to_dict(),
        "transient": TRANSIENT_SETTINGS,
        "tabs": list(PANELS),
        "samples": list(SAMPLES),
        "models": list_model_names(),
        "mostBytes": get_max_document_bytes(),
    }
    return [dcc.Store("sharing", data=browser_config)]
