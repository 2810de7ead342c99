"""The upload route and the dataset store."""

import pytest

from cogfit import InputError
from components.application import create_app
from components.server import stores
from components.services.datasets import DatasetStore
from components.state.reducer import build_sample_settings


@pytest.fixture
def clock(monkeypatch):
    """A fake monotonic clock: a list whose only element is the time in seconds."""
    now = [0.0]
    monkeypatch.setattr(stores.time, "monotonic", lambda: now[0])
    return now


def test_full_store_evicts_only_idle_files(monkeypatch, clock):
    monkeypatch.setenv("COGFIT_STORE_MB", "1")
    store = DatasetStore()
    active_key, idle_key = store.add_file(b"a" * 400_000, "active"), store.add_file(b"b" * 400_000, "idle")
    with pytest.raises(InputError, match="full"):
        store.add_file(b"c" * 400_000, "new")
    for _ in range(4):
        clock[0] += 300
        store.get_files([active_key])
    store.add_file(b"c" * 400_000, "new")
    assert store.get_files([active_key]) == [("active", b"a" * 400_000)]
    with pytest.raises(InputError, match="no longer holds"):
        store.get_files([idle_key])


def test_unused_file_expires(clock):
    store = DatasetStore()
    key = store.add_file(b"x\n1\n", "old")
    clock[0] += 3600 * 24 * 7
    with pytest.raises(InputError, match="no longer holds"):
        store.get_files([key])


def test_oversized_upload_error_names_the_limit(monkeypatch):
    monkeypatch.setenv("COGFIT_UPLOAD_MB", "1")
    client = create_app().server.test_client()
    response = client.post("/api/upload?name=big.csv", data=b"1" * 1_000_001, content_type="application/octet-stream")
    assert "limit of 1 MB" in response.json["error"]


def test_browser_settings_cannot_reference_a_server_path(tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("delay_weeks,proportion_correct,trials\n0,0.9,10\n1,0.8,10\n")
    client, settings = create_app().server.test_client(), build_sample_settings("retention").to_dict()

    def evaluate_point(**changes):
        payload = {"settings": settings | changes, "point": [0.8, 3], "profile": [], "scale": 1}
        return client.post("/api/probe", json=payload).json

    assert evaluate_point()["loss"] == "180.10"
    assert evaluate_point(data=[str(path)]) is None
    assert evaluate_point(covariance=str(path)) is None
