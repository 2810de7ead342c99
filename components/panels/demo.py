"""The tab of a lesson's demonstration. It has no entry in the tab list, because only a lesson opens it."""

from typing import Any

from dash import html
from dash.development.base_component import Component

from ..demos import build_demonstration
from ..figures.parts import Figure
from ..services.analysis import AnalysisContext
from .panel import Drawing, Panel, View, build_card, build_legend, build_plot_container, build_slot

_3D_PLOT = "demo-solid"
_2D_PLOTS = ("demo-large", "demo-upper", "demo-lower")


def build_layout() -> Component:
    """Build the tab's static layout."""
    cards = [
        build_card(
            name,
            build_slot(f"{name}-title"),
            build_plot_container(name, "A picture of the lesson"),
            build_slot(f"{name}-key", className="key"),
        )
        for name in (_3D_PLOT, *_2D_PLOTS)
    ]
    return html.Div(
        [
            build_slot("readouts", className="card headline"),
            html.Div(cards, className="pictures"),
            html.Div(id="demo-sliders", className="card demo-sliders"),
        ],
        className="demo",
    )


def draw_tab(context: AnalysisContext, view: View) -> Drawing:
    """Draw the demonstration that `context.settings.demo` names. `view` is unused.

    Returns:
        Its readouts and figures, and its sliders as the extra "sliders". All are empty if none is named.
    """
    plots: dict[str, Figure | None] = dict.fromkeys((_3D_PLOT, *_2D_PLOTS))
    if not context.settings.demo.get("name"):
        return Drawing({"readouts": None}, plots, {"sliders": []})
    demonstration, sliders = build_demonstration(context)
    slots: dict[str, Any] = {"readouts": [_build_readout(*readout) for readout in demonstration.readouts]}
    for default_plot_id, titled_figure in zip(_2D_PLOTS, demonstration.figures, strict=False):
        is_3d = "scene" in titled_figure.figure["layout"]
        plot_id = _3D_PLOT if is_3d else default_plot_id
        plots[plot_id] = titled_figure.figure
        slots[f"{plot_id}-title"] = titled_figure.title
        slots[f"{plot_id}-key"] = build_legend(*((mark, label, "") for mark, label in titled_figure.legend))
    return Drawing(slots, plots, {"sliders": [slider._asdict() for slider in sliders.controls]})


def _build_readout(label: str, value: str, detail: str) -> Component:
    """Build one labelled number."""
    first_line = html.Div([html.Span(label, className="label"), " ", html.Span(value, className="value")])
    return html.Div([first_line, html.Div(detail, className="detail")], className="figure")


DEMO = Panel("demo", "", build_layout, draw_tab, shows_fit=False)
