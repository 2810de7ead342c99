"""Static HTML, styles and scripts of the page, which work without Dash or a server."""

import base64
import html
import json
import posixpath
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from dash.development.base_component import Component

from .. import directories
from ..figures import theme

_ATTRIBUTE_BY_PROPERTY = {
    "className": "class",
    "tabIndex": "tabindex",
    "colSpan": "colspan",
    "rowSpan": "rowspan",
    "id": "id",
    "title": "title",
    "role": "role",
    "aria-label": "aria-label",
}
_VOID_TAGS = ("br", "hr")
_IMPORT_PATTERN = re.compile(r'(from |import )"(\.[\w./-]+\.mjs)"')


def render_markup(node: object, slots: Mapping[str, Any]) -> str:
    """Render Dash children as HTML. Controls are omitted, since they need a server.

    Args:
        node: A component, a text or number, None, or a list of these.
        slots: The children to insert into each slot, by slot name.
    """
    if isinstance(node, list | tuple):
        return "".join(render_markup(child, slots) for child in node)
    if not isinstance(node, Component):
        return "" if node is None else html.escape(str(node))
    serialized = node.to_plotly_json()
    if serialized["namespace"] != "dash_html_components":
        return ""
    properties = dict(serialized["props"])
    tag = serialized["type"].lower()
    if "data-racer" in properties and properties["aria-pressed"] == "true":
        tag = "span"  # The toggles of the selected optimizers are also the figures' legend.
    if tag == "button":
        return ""
    children = properties.get("children")
    if isinstance(properties.get("id"), dict):
        slot_name = properties.pop("id").get("slot")
        children = slots.get(slot_name, children)
    start_tag = f"<{tag}{_render_attributes(properties)}>"
    if tag in _VOID_TAGS:
        return start_tag
    return f"{start_tag}{render_markup(children, slots)}</{tag}>"


def _render_attributes(properties: Mapping[str, Any]) -> str:
    """Return the HTML attributes of a component's `properties`, each with a leading space."""
    attributes = {
        _ATTRIBUTE_BY_PROPERTY[name]: value
        for name, value in properties.items()
        if name in _ATTRIBUTE_BY_PROPERTY and value is not None
    }
    style = properties.get("style")
    if style:
        attributes["style"] = ";".join(f"{_to_kebab_case(name)}:{value}" for name, value in style.items())
    return "".join(f' {name}="{html.escape(str(value))}"' for name, value in attributes.items())


def _to_kebab_case(name: str) -> str:
    """Convert a camelCase `name` to a CSS property name."""
    return re.sub("[A-Z]", lambda match: f"-{match[0].lower()}", name)


def build_data_url(content: bytes, mime_type: str) -> str:
    """Return `content` as a data URL of `mime_type`."""
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"


@cache
def build_inline_styles() -> str:
    """Return the page's style sheets, with icons inlined."""
    sheets = [path.read_text("utf-8") for path in sorted(directories.ASSETS_DIRECTORY.glob("*.css"))]

    def inline_icon(match: re.Match[str]) -> str:
        """Return the data URL of the icon whose path is in `match`."""
        return build_data_url((directories.ASSETS_DIRECTORY / match[1]).read_bytes(), "image/svg+xml")

    return theme.build_style_sheet() + re.sub(r"/assets/(icons/[\w-]+\.svg)", inline_icon, "\n".join(sheets))


@cache
def build_inline_modules(entry_path: str) -> str:
    """Return script elements that run `entry_path` of assets/scripts, with its imports inlined in an import map."""
    url_by_path: dict[str, str] = {}

    def add_module(path: str) -> None:
        """Add the data URLs of module `path` and of its imports to `url_by_path`."""
        if path in url_by_path:
            return
        url_by_path[path] = ""  # This placeholder ends the recursion at a circular import.

        def rewrite_import(match: re.Match[str]) -> str:
            """Add the imported module, and return the import with the module's key in the import map."""
            imported_path = posixpath.normpath(f"./{posixpath.dirname(path)}/{match[2]}")
            add_module(imported_path)
            return f'{match[1]}"{imported_path}"'

        source = (directories.ASSETS_DIRECTORY / "scripts" / path).read_text("utf-8")
        url_by_path[path] = build_data_url(_IMPORT_PATTERN.sub(rewrite_import, source).encode(), "text/javascript")

    add_module(entry_path)
    import_map = f'<script type="importmap">{json.dumps({"imports": url_by_path})}</script>'
    return f'{import_map}\n<script type="module">import "{entry_path}";</script>'
