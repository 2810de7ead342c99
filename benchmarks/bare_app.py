"""The baseline of `benchmarks.drawing`: a minimal Dash app with one control and three precomputed figures."""

import json
import socket
import sys
from pathlib import Path

import waitress
from dash import Dash, Input, Output, dcc, html

figures_by_choice = json.loads(Path(sys.argv[1]).read_text())
plot_ids = list(next(iter(figures_by_choice.values())))
app = Dash()
graphs = [
    dcc.Graph(id=plot_id, config={"displayModeBar": False}, style={"display": "inline-block"}) for plot_id in plot_ids
]
app.layout = html.Div(
    [dcc.RadioItems(list(figures_by_choice), next(iter(figures_by_choice)), id="choice", inline=True), *graphs]
)
app.callback([Output(plot_id, "figure") for plot_id in plot_ids], Input("choice", "value"))(
    lambda choice: list(figures_by_choice[choice].values())
)
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
waitress.serve(app.server, sockets=[listener], threads=16, _quiet=True)
