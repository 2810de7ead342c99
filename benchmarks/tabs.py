"""Every library model on every tab, in Python and on the command line: python -m benchmarks.tabs [MODEL ...]

The usual size is the model's sample, and for Participants ten such participants. Tabs are opened in turn, and timed
on the server up to the finished drawing as JSON. Each model and size runs in a separate process, whose peak memory is
given. Times are CPU time. Naming models prints each one's figures.
"""

import contextlib
import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from flask import Flask

import cogfit
from cogfit.cli import main as run_command
from cogfit.execution.serialization import limit_blas_threads
from cogfit.models import MODELS
from cogfit.simulation.examples import simulate_example
from components.panels import PANELS
from components.panels.headline import build_headline
from components.panels.panel import View
from components.server.json_encoding import encode_json
from components.services.analysis import AnalysisContext, ServerContext
from components.state.reducer import build_sample_settings
from components.state.samples import get_example_key

from .timing import get_peak_memory_mb, measure_milliseconds, measure_seconds, run_in_new_process

TABS = [panel for panel in PANELS.values() if panel.title]


def render_tab(context, panel):
    """Draw `panel` and encode it as JSON, as the server does."""
    drawing = panel.draw(context, View((None, None), False, {}))
    summary = build_headline(context) if panel.shows_fit else None
    encode_json([drawing.plots, drawing.extras, drawing.slots, summary])


def measure_command_line(frame, model):
    """Return the CPU milliseconds of `cogfit fit` on `frame`, without the imports, which `benchmarks.speed` times."""
    with TemporaryDirectory() as data_directory, contextlib.redirect_stdout(io.StringIO()):
        path = Path(data_directory, "data.csv")
        frame.to_csv(path, index=False)
        arguments = ["fit", str(path), "--model", model.name]
        for option, value in model.documentation.example.options.items():
            items = [f"{name}={item}" for name, item in value.items()] if isinstance(value, dict) else np.ravel(value)
            arguments += [f"--{option}", *map(str, items)]
        seconds, exit_status = measure_seconds(lambda: run_command(arguments))
    if exit_status != 0:
        sys.exit(f"`cogfit fit` failed for {model.name}, with exit status {exit_status}.")
    return 1e3 * seconds


@np.errstate(all="ignore")
def measure_model(name, size_factor):
    """Return the times and peak memory of the model `name`, on data `size_factor` times the size of its sample."""
    model = MODELS[name]
    frames = [simulate_example(model, seed).assign(participant=seed) for seed in range(1, 10 * size_factor + 1)]
    pooled_frame = pd.concat(frames[:size_factor]).drop(columns="participant")
    study_frame = pd.concat(frames)
    with limit_blas_threads():
        for sample in ("two-groups", get_example_key(model)):  # so that no time includes an import
            render_tab(AnalysisContext(ServerContext(Flask("warm")), build_sample_settings(sample)), TABS[0])
        measure_command_line(frames[0], model)
        server_context, times = ServerContext(Flask("timed")), {}
        for panel in TABS:
            frame = study_frame if panel.title == "Participants" else pooled_frame
            key = server_context.datasets.add_file(frame.to_csv(index=False).encode(), "data.csv")
            context = AnalysisContext(
                server_context, build_sample_settings(get_example_key(model)).replace_values({"data": [key]})
            )
            times[f"{panel.title}, ms"] = measure_milliseconds(render_tab, context, panel)
        times["`cogfit.fit`, ms"] = measure_milliseconds(
            cogfit.fit, pooled_frame, model, **model.documentation.example.options
        )
        times["`cogfit fit`, ms"] = measure_command_line(pooled_frame, model)
    return times | {"Peak memory, MB": get_peak_memory_mb()}


def main():
    """Measure the selected models at both sizes, and print a Markdown table."""
    names = sys.argv[1:] or list(MODELS)
    tables = [
        pd.DataFrame({name: run_in_new_process(measure_model, name, size_factor) for name in names})
        for size_factor in (1, 10)
    ]
    if sys.argv[1:]:
        print(pd.concat(tables, keys=["usual", "ten times"]).T.round().to_string())
    print("| | Usual size: median | Most | Ten times: median | Most |\n" + "| --- " * 5 + "|")
    for row in tables[0].index:
        series_by_size = [table.loc[row] for table in tables]
        cells = [f"{values.median():,.0f} | {values.max():,.0f} ({values.idxmax()}) |" for values in series_by_size]
        print(f"| {row} |", *cells)


if __name__ == "__main__":
    main()
