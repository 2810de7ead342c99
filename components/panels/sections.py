"""The complete form: the sections of the sidebar and of the tabs."""

from typing import Any

from cogfit.options.declaration import Stage

from ..controls.data_form import build_data_sections
from ..controls.form import build_sidebar_sections
from ..server.json_encoding import encode_json, to_json_compatible
from ..services.analysis import AnalysisContext
from ..state.settings import TRANSIENT_SETTINGS, select_settings
from . import PANELS

# No tab's controls depend on these, so they are left out of the cache key.
_SEARCH_SETTINGS = select_settings(lambda setting: setting.stage is Stage.OPTIMIZE)
_MEMORY_BYTES_PER_JSON_BYTE = 10


def build_form_json(context: AnalysisContext) -> dict[str, Any]:
    """Build every section of the form for `context` as JSON-compatible values, by name. Those of tabs are cached."""
    tab_context = AnalysisContext(
        context.server_context, context.settings.reset_values([*_SEARCH_SETTINGS, *TRANSIENT_SETTINGS])
    )
    tab_sections = context.server_context.get_or_compute_local(
        compute_form_key(tab_context, "tabs"),
        lambda: to_json_compatible(build_tab_sections(tab_context)),
        lambda sections: _MEMORY_BYTES_PER_JSON_BYTE * len(encode_json(sections)),
    )
    return to_json_compatible(build_sidebar_sections(context)) | tab_sections


def build_tab_sections(context: AnalysisContext) -> dict[str, Any]:
    """Build the sections inside the tabs for `context` as Dash components, by name."""
    sections: dict[str, Any] = build_data_sections(context)
    for panel in PANELS.values():
        sections |= panel.sections(context)
    return sections


def compute_form_key(context: AnalysisContext, purpose: str) -> str:
    """Return the cache key of the form's part `purpose`, from the settings and whether the files are readable."""
    return context.compute_key(purpose, context.table_if_readable is None, context.settings.to_dict(), setting_names=())
