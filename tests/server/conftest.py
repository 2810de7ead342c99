"""A driver of the settings callback that needs no browser."""

import json

import pytest
from flask import Flask

from components.callbacks.edit_settings import process_request
from components.controls.form_values import list_control_values
from components.controls.widgets import EMPTY_CHOICE, SHORTCUT
from components.services.analysis import AnalysisContext, ServerContext
from components.state.reducer import build_sample_settings


class Page:
    """Drives the settings callback as a browser does: every request reports all controls as they were last drawn."""

    def __init__(self):
        self.server_context = ServerContext(Flask(__name__))
        self.settings = build_sample_settings("retention")
        self.reload()

    @property
    def context(self):
        return AnalysisContext(self.server_context, self.settings)

    def get_estimate(self, name):
        return self.context.summary["parameters"][name]["estimate"]

    def reload(self):
        self.sections = {}
        self.send_request([], [])

    def restart_server(self):
        self.server_context = ServerContext(Flask(__name__))
        self.reload()

    def send_request(self, controls, events):
        settings, redrawn = process_request(self.server_context, self.settings, controls, events)
        self.settings = settings or self.settings
        self.sections |= redrawn
        if redrawn.keys() - {"upload"}:  # Dash calls the callback again for newly drawn controls
            settings, redrawn = process_request(
                self.server_context, self.settings, list_control_values(self.sections), []
            )
            self.settings = settings or self.settings
            self.sections |= redrawn

    def send_event(self, **event):
        self.send_request(list_control_values(self.sections), [event])

    def set_control(self, option, value, name=""):
        def set_value(node):
            if isinstance(node, list):
                return sum(set_value(child) for child in node)  # a picker and its text box both match
            if not isinstance(node, dict):
                return False
            control_id = node["props"].get("id")
            if isinstance(control_id, dict) and (control_id.get("option"), control_id.get("name")) == (option, name):
                node["props"]["value"] = value
                return True
            return set_value(node["props"].get("children"))

        self.sections = json.loads(json.dumps(self.sections))  # the server's cache holds the originals
        assert set_value(list(self.sections.values()))
        self.send_request(list_control_values(self.sections), [])

    def set_shortcut(self, target, value):
        controls = list_control_values(self.sections)
        (shortcut,) = (item for item in controls if (item["id"]["control"], item["id"]["option"]) == (SHORTCUT, target))
        shortcut["value"] = value
        self.send_request(controls, [])

    def upload(self, data, name="data.csv", **csv_options):
        content = data if isinstance(data, bytes) else data.to_csv(index=False, **csv_options).encode()
        self.send_event(upload=[self.server_context.datasets.add_file(content, name)])

    def set_formula(self, formula):
        self.set_control("where", EMPTY_CHOICE)  # all participants, pooled
        self.set_control("model", "formula")
        self.set_control("formula", formula)


@pytest.fixture
def page():
    return Page()
