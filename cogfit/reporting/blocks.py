"""Report blocks (paragraphs and tables), and their rendering as plain text and as HTML."""

import html
import textwrap
from collections.abc import Iterable
from typing import Any

Rows = list[list[str]]
"""A table of formatted cells. The first row is the header."""
Block = str | Rows
"""A paragraph or a table."""
Entry = dict[str, Any]
"""The dictionary that a result's `to_dict` returns, or a dictionary nested in it."""

MAX_LINE_LENGTH = 110
_TEXT_WRAPPER = textwrap.TextWrapper(
    MAX_LINE_LENGTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
)


def render_text(blocks: Iterable[Block]) -> str:
    """Render `blocks` for a terminal, with wrapped paragraphs and aligned table columns."""
    sections = []
    for block in blocks:
        if isinstance(block, str):
            sections.append("\n".join(map(_TEXT_WRAPPER.fill, block.split("\n"))))
        else:
            sections.append(_render_text_table(block))
    text = "\n\n".join(sections)
    # Labels come from data files, so control characters are replaced to prevent terminal escape sequences.
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def render_html(blocks: Iterable[Block]) -> str:
    """Render `blocks` as `<p>` and `<table>` elements, escaping all text."""
    elements = []
    for block in blocks:
        if isinstance(block, str):
            elements.append("<p>" + html.escape(block).replace("\n", "<br>") + "</p>")
        else:
            body = "".join(_render_html_row(row, "td") for row in block[1:])
            elements.append(f"<table>{_render_html_row(block[0], 'th')}{body}</table>")
    return "\n".join(elements)


def _render_text_table(rows: Rows) -> str:
    """Render `rows` with the first column left-aligned and the others right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded_rows = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    return "\n".join("  ".join(row).replace("\n", " ").rstrip() for row in padded_rows)


def _render_html_row(cells: list[str], tag: str) -> str:
    """Render one `<tr>` whose cells are `tag` elements."""
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
