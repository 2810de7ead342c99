"""The page's noise picker follows the registry of observation models."""

import json

from cogfit.observation_models.registry import OBSERVATION_MODELS

from ..core.test_observation_models import Logistic
from .test_settings import line_page  # noqa: F401


def test_new_observation_model_is_offered_and_fitted(monkeypatch, request):
    monkeypatch.setitem(OBSERVATION_MODELS, "logistic", Logistic())
    dashboard = request.getfixturevalue("line_page")
    dashboard.set_control("noise", "logistic")
    assert '"label": "Logistic"' in json.dumps(dashboard.sections)
    assert dashboard.context.prepared.observation_model is OBSERVATION_MODELS["logistic"]
    assert dashboard.context.summary["stats"]["noise_scale"] > 0
