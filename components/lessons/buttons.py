"""The header's buttons for lessons, history and presenting. The scripts identify each by its `data-*` attribute."""

from typing import Any

from dash import html
from dash.development.base_component import Component


def _build_icon_button(icon: str, label: str, action: str, tooltip: str) -> Component:
    """Build a button that shows only `icon`, with `label` for screen readers."""
    attributes: dict[str, Any] = {"data-action": action, "aria-label": label}
    return html.Button(className=f"icon-button icon-{icon}", title=tooltip, **attributes)


def build_lessons_button() -> Component:
    """Build the button that opens the list of lessons."""
    attributes: dict[str, Any] = {"data-open": "lessons"}
    return html.Button("Lessons", className="tool icon-lessons", title="Guided lessons, and an exercise", **attributes)


def build_history_buttons() -> list[Component]:
    """Build the Undo, Redo and Pin buttons."""
    return [
        _build_icon_button("undo", "Undo", "undo", tooltip="Undo (Ctrl+Z)"),
        _build_icon_button("redo", "Redo", "redo", tooltip="Redo (Ctrl+Shift+Z)"),
        _build_icon_button("pin", "Pin this state", "pin", tooltip="Pin this state, to come back to it (B)"),
    ]


def build_present_button() -> Component:
    """Build the button that enters presentation mode."""
    attributes: dict[str, Any] = {"data-action": "present"}
    return html.Button("Present", className="tool icon-present", title="Large type and no controls (P)", **attributes)
