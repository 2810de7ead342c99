"""A question about the data with the chart of its evidence, and the list of the answers given so far."""

import math
from typing import Any

from dash import html
from dash.development.base_component import Component

from cogfit.errors import AmbiguousDataError, Evidence
from cogfit.formatting import format_number

from ..state.answers import list_answers
from ..state.settings import Settings
from .widgets import build_event_button, build_hint, build_remedy_buttons

_MAX_BARS_WITH_HEIGHTS = 8  # in a longer chart, only a few highlighted bars show their height
_MAX_HIGHLIGHTS_WITH_HEIGHTS = 2


def build_question(question: AmbiguousDataError, is_data_visible: bool) -> Component:
    """Build the card of `question`, with a button for each reading, and a link to the data unless they are visible."""
    footer = [build_hint("Your answer is kept with the analysis. You can change it on the Data tab.")]
    if not is_data_visible:
        footer.append(build_event_button("See the data", {"tab": "data", "row": question.row_index}, class_name="link"))
    text = html.Div(
        [
            html.H2("A question about your data"),
            html.P(question.message, className="question-text", role="status"),
            html.Div(build_remedy_buttons(question, "button"), className="readings"),
            html.Div(footer, className="question-footer"),
        ],
        className="question-body",
    )
    chart = [build_evidence_chart(question.evidence)] if question.evidence else []
    return html.Section([text, *chart], className="card question-card")


def build_evidence_chart(evidence: Evidence) -> Component:
    """Build the bar chart of `evidence` from HTML elements, in which labels from the data stay plain text."""
    heights = [height if math.isfinite(height) else 0.0 for height in evidence.heights]
    max_height = max(map(abs, heights), default=0) or 1
    is_histogram = len(heights) > _MAX_BARS_WITH_HEIGHTS
    has_few_highlights = len(evidence.highlighted) <= _MAX_HIGHLIGHTS_WITH_HEIGHTS
    bars, descriptions = [], []
    for index, (label, height) in enumerate(zip(evidence.labels, heights, strict=False)):
        is_highlighted = index in evidence.highlighted
        height_text = f"{height:,.0f}" if height == round(height) else format_number(height, 3)
        shows_height = not is_histogram or (is_highlighted and has_few_highlights)
        style = {"height": f"{100 * abs(height) / max_height:.1f}%", "minHeight": "2px" if height else "0"}
        bar = html.Div(html.B(height_text) if shows_height else None, className="evidence-bar", style=style)
        bars.append(
            html.Div(
                [html.Div(bar, className="evidence-track"), html.Span(label)],
                className="highlighted" if is_highlighted else "",
                title=f"{label}: {height_text}" if label else height_text,
            )
        )
        if label:
            descriptions.append(f"{label}: {height_text}")
    attributes: dict[str, Any] = {
        "aria-label": f"{evidence.height_title} by {evidence.title}. {'; '.join(descriptions)}"
    }
    class_name = "evidence-bars histogram" if is_histogram else "evidence-bars"
    return html.Figure(
        [
            build_hint(evidence.height_title),
            html.Div(bars, className=class_name, role="img", **attributes),
            html.Figcaption(evidence.title),
        ],
        className="evidence",
    )


def build_answer_list(settings: Settings) -> list[Component]:
    """Build a line for each answer that is in force, with a button that undoes it."""
    return [
        html.Div(
            [
                html.P([html.Strong(f"{answer.label.rstrip('.')}."), f" {answer.question}"], title=answer.question),
                build_event_button("Undo answer", {"retract": key}, "Ask this question again", "link"),
            ],
            className="answer",
        )
        for key, answer in list_answers(settings).items()
    ]
