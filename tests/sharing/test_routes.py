"""Links to uploaded data, and the page's exports."""

import io
import time

import openpyxl
import pytest

from components.application import create_app
from components.state.reducer import build_sample_settings

CSV_CONTENT = b"x,y,who\n0,1,=A1\n1,3,b\n2,4,c\n3,8,d\n"


@pytest.fixture(scope="module")
def client():
    return create_app().server.test_client()


@pytest.fixture
def snapshot(client):
    key = client.post("/api/upload?name=mine.csv", data=CSV_CONTENT, content_type="application/octet-stream").json[
        "key"
    ]
    return {"settings": {"data": [key], "formula": "a + b*x", "y": "y", "x": "x"}, "view": {"tab": "data"}}


def post_json(client, path, **payload):
    return client.post(f"/api/{path}", json=payload)


def test_link_opens_until_withdrawn_with_its_secret(client, snapshot):
    link = post_json(client, "share/link", snapshot=snapshot, hours=1).json
    assert link["expires"] / 1000 == pytest.approx(time.time() + 3600, abs=60)
    assert post_json(client, "share/withdraw", token=link["token"], secret="a guess").json["error"]
    assert post_json(client, "share/follow", token=link["token"]).json["snapshot"]["settings"]["formula"] == "a + b*x"
    post_json(client, "share/withdraw", token=link["token"], secret=link["secret"])
    assert "expired or was withdrawn" in post_json(client, "share/follow", token=link["token"]).json["error"]


def test_link_expires_and_lifetime_is_limited(client, snapshot):
    link = post_json(client, "share/link", snapshot=snapshot, hours=1e-6).json
    time.sleep(0.02)
    assert "expired" in post_json(client, "share/follow", token=link["token"]).json["error"]
    assert "at most 7 days" in post_json(client, "share/link", snapshot=snapshot, hours=200).json["error"]
    assert "expired" in post_json(client, "share/follow", token=snapshot["settings"]["data"][0]).json["error"]


def test_report_does_not_contain_upload_key(client, snapshot):
    report = post_json(client, "export/report", snapshot=snapshot).text
    assert "mine.csv" in report
    assert snapshot["settings"]["data"][0] not in report


def test_invalid_settings_can_be_saved_and_reopened(client, snapshot):
    snapshot["settings"]["formula"] = "a + b*("
    saved = post_json(client, "share/save", snapshot=snapshot, pins=[]).data
    response = client.post("/api/share/open", data=saved, content_type="application/octet-stream").json
    assert response["snapshot"]["settings"]["formula"] == "a + b*("


def test_data_export_includes_edits_and_exclusions(client, snapshot):
    snapshot["settings"] |= {"edit": {"2:y": "3.5"}, "exclude": ["3"]}
    title = post_json(client, "export/contents", snapshot=snapshot).json["tables"][0]
    text = post_json(client, "export/table", snapshot=snapshot, title=title, extension="csv").data.decode("utf-8-sig")
    assert text.splitlines() == ["x,y,who,is fitted", "0,1,'=A1,True", "1,3.5,b,True", "2,4,c,False", "3,8,d,True"]


def test_displayed_table_export_parses_numeric_cells(client):
    rows = [["", "ln L", "n", "p"], ["007", "−35.07", "1,200", "–"], ["=A1", "1.5e−7", "0.9 ± 0.1"]]
    workbook = openpyxl.load_workbook(
        io.BytesIO(post_json(client, "export/table", rows=rows, title="t", extension="xlsx").data)
    )
    assert list(workbook.active.values)[1:] == [("007", -35.07, 1200, None), ("=A1", 1.5e-7, "0.9 ± 0.1", None)]


@pytest.mark.parametrize(
    ("tab", "function"), [("checks", "fit"), ("participants", "participants"), ("compare", "compare")]
)
def test_script_calls_function_of_active_tab(client, tab, function):
    snapshot = {"settings": build_sample_settings("two-groups").to_dict(), "view": {"tab": tab}}
    assert f"cogfit.{function}(" in post_json(client, "export/contents", snapshot=snapshot).json["script"]
