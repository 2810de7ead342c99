"""The fast JSON encoder of Dash components, against Plotly's encoder."""

import json

import pytest
from flask import Flask
from plotly.io.json import to_json_plotly

from components.controls.form import build_sidebar_sections
from components.panels.sections import build_form_json, build_tab_sections
from components.services.analysis import AnalysisContext, ServerContext
from components.state.reducer import build_sample_settings


@pytest.mark.parametrize("sample", ["two-groups", "flat-valley", "local-minima"])
def test_form_encoding_equals_plotly_encoding(sample):
    context = AnalysisContext(ServerContext(Flask(__name__)), build_sample_settings(sample))
    assert build_form_json(context) == json.loads(
        to_json_plotly(build_sidebar_sections(context) | build_tab_sections(context))
    )
