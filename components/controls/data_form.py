"""The controls that say how to read, reshape, filter and trim the rows."""

import dash_mantine_components as dmc
from dash import html
from dash.development.base_component import Component

from cogfit.data.table import Table
from cogfit.detection.wide_columns import detect_wide_columns
from cogfit.formatting import format_list
from cogfit.options.parsers import SEPARATORS

from ..services.analysis import AnalysisContext
from ..state.codecs import LABEL_SEPARATOR
from ..state.settings import Settings
from .row_choices import MAX_OFFERED_COLUMNS, find_factor_levels
from .widgets import (
    build_aria_label,
    build_change_button,
    build_control_id,
    build_field,
    build_hint,
    build_multi_select,
    build_select,
    build_text_area,
    build_text_box,
)

_MAX_KEEP_CHOICES = 2000
_MAX_KEEP_TITLE_LENGTH = 70
_MAX_LISTED_WIDE_COLUMNS = 3
_ENCODING_TITLES = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Western",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "mac-roman": "Mac",
    "gb18030": "Chinese",
    "cp932": "Japanese",
}
# The label, explanation and choices of each picker that overrides a detected format.
_FORMAT_PICKERS = {
    "separator": ("Separator", "What stands between the cells.", {name: name.capitalize() for name in SEPARATORS}),
    "decimal": ("Decimals", "Whether a half is 0.5 or 0,5.", {".": "Point (0.5)", ",": "Comma (0,5)"}),
    "encoding": ("Encoding", "Change this if accented letters look wrong.", _ENCODING_TITLES),
}
# The label and placeholder of each limit in `trim`.
_TRIM_LIMITS = {"low": ("Trim below", "min"), "high": ("Trim above", "max"), "sd": ("Trim beyond SDs", "± SDs")}


def build_data_sections(context: AnalysisContext) -> dict[str, list[Component]]:
    """Build the sections of the Data tab, and the sidebar's offer to reshape, by name."""
    settings, table, source_table = context.settings, context.table_if_readable, context.raw_table_if_readable
    return {
        "reading": _build_reading_fields(settings, source_table, context.sheet_names),
        "shape": _build_transform_fields(settings, source_table),
        "picking": _build_keep_field(settings, table),
        "trimming": [*_build_trim_fields(settings, table), _build_row_reset_buttons(settings)],
        "reshape": _build_reshape_offer(settings, source_table),
    }


def _build_reading_fields(settings: Settings, table: Table | None, sheets: tuple[str, ...]) -> list[Component]:
    """Build the controls of the reading options. Each shows what was detected until it is overridden."""
    detected = table.read_settings if table else {}
    fields = []
    if sheets:
        choices = {"": f"Found: {detected.get('sheet', 'the first')}"} | {name: name for name in sheets}
        picker = build_select(build_control_id("sheet"), settings.sheet, choices, "Sheet")
        fields.append(build_field("Sheet", "The workbook's sheet to read.", picker))
    for option, (label, explanation, choices) in _FORMAT_PICKERS.items():
        if option in detected or table is None or option == "decimal":
            value = getattr(settings, option)
            detected_title = choices.get(detected.get(option, ""), detected.get(option))
            automatic = {"": f"Found: {detected_title}" if detected_title and not value else "Automatic"}
            fields.append(
                build_field(
                    label, explanation, build_select(build_control_id(option), value, automatic | choices, label)
                )
            )
    header_placeholder = f"Found: {detected['header']}" if "header" in detected else "Automatic"
    header_box = build_text_box("header", settings.header, "Header row", header_placeholder)
    missing_box = dmc.TagsInput(
        id=build_control_id("missing"),
        value=settings.missing,
        placeholder="e.g. -999",
        splitChars=[";"],
        size="xs",
        **build_aria_label("Missing values"),
    )
    return [
        *fields,
        build_field("Header row", "The row that holds the columns' names, or 0 if there is none.", header_box),
        build_field("Missing", "Further spellings or codes that stand for no value.", missing_box),
    ]


def _build_transform_fields(settings: Settings, table: Table | None) -> list[Component]:
    """Build the controls that gather columns and derive new ones."""
    names = table.column_names[:MAX_OFFERED_COLUMNS] if table else ()
    picker = build_multi_select("wide", settings.wide, {name: name for name in names}, "Columns to gather", "none")
    explanation = "For a wide table, with one column for each condition: these become rows of condition and value."
    return [
        build_field("Gather", explanation, picker),
        build_hint("New columns, one a line"),
        build_text_area("compute", settings.compute, "New columns", "rt_seconds = rt / 1000"),
    ]


def _build_reshape_offer(settings: Settings, table: Table | None) -> list[Component]:
    """Build the Reshape button, if the table looks wide and has not been reshaped."""
    if table is None or settings.wide:
        return []
    columns = detect_wide_columns(table)
    if not columns:
        return []
    names = format_list(columns) if len(columns) <= _MAX_LISTED_WIDE_COLUMNS else f"{columns[0]} to {columns[-1]}"
    text = build_hint(f"{names} look like one column a condition.")
    return [html.Div([text, build_change_button("Reshape", {"wide": columns})], className="offer")]


def _build_keep_field(settings: Settings, table: Table | None) -> list[Component]:
    """Build the picker of the labels to keep."""
    factors = find_factor_levels(table, settings) if table else {}
    entries = [f"{name}{LABEL_SEPARATOR}{label}" for name, labels in factors.items() for label in labels]
    choices = {
        entry: entry.replace(LABEL_SEPARATOR, ": ")[:_MAX_KEEP_TITLE_LENGTH]
        for entry in [*entries[:_MAX_KEEP_CHOICES], *settings.keep]
    }
    picker = build_multi_select("keep", settings.keep, choices, "Keep only", "all values")
    return [build_field("Keep only", "Rows with any of these values, in each column that you pick from.", picker)]


def _build_trim_fields(settings: Settings, table: Table | None) -> list[Component]:
    """Build the controls of the trimming rule."""
    column_choices, group_choices = {"": "The response"}, {"": "Each condition"}
    if table:
        names = table.column_names[:MAX_OFFERED_COLUMNS]
        column_choices |= {name: name for name in names if table.get_column(name).kind == "number"}
        group_choices |= {name: f"Each {name}" for name in find_factor_levels(table, settings)}
    trim = settings.trim
    column_picker = build_select(build_control_id("trim", "column"), trim.get("column", ""), column_choices, "Trim by")
    group_picker = build_select(
        build_control_id("trim", "within"), trim.get("within", ""), group_choices, "Trim within"
    )
    boxes = [build_text_box("trim", trim.get(key, ""), *texts, key) for key, texts in _TRIM_LIMITS.items()]
    column_explanation = "The column of times to trim on. In a fit of accuracy, it is not the response."
    limits_explanation = "Leave out rows below or above these limits, or this many SDs from their mean."
    return [
        build_field("Trim by", column_explanation, column_picker),
        build_field("Limits", limits_explanation, html.Div(boxes, className="side-by-side")),
        build_field("SDs within", "The rows whose mean and SD are used.", group_picker),
    ]


def _build_row_reset_buttons(settings: Settings) -> Component:
    """Build the buttons that restore all excluded rows and all edited cells."""
    buttons = []
    if settings.exclude:
        buttons.append(build_change_button(f"Put back {len(settings.exclude):,} left out", {"exclude": []}))
    if settings.edit:
        buttons.append(build_change_button(f"Undo {len(settings.edit):,} edited", {"edit": {}}))
    return html.Div(buttons, className="side-by-side")
