"""Version 1 `.cogfit` files remain readable, and invalid files are rejected."""

import base64
import json
import zlib
from dataclasses import asdict
from pathlib import Path

import pytest
from flask import Flask
from hypothesis import given, settings
from hypothesis import strategies as st

import cogfit
from cogfit import InputError
from cogfit.cli import main
from cogfit.models import MODELS
from cogfit.serialization.analysis import serialize_value
from cogfit.serialization.decoder import decode_document
from cogfit.spec import Spec
from components.export.snapshots import build_snapshot_context, open_document
from components.panels import PANELS
from components.services.analysis import ServerContext
from components.state.samples import SAMPLES
from components.state.settings import Settings

# Never modify or regenerate these two files: they represent files that users have saved.
VERSION_1_PATH = Path(__file__).with_name("version_1.cogfit")
RELEASED_NAMES = json.loads(Path(__file__).with_name("version_1_names.json").read_text("utf-8"))


def build_modified_document(modify_document):
    root = json.loads(VERSION_1_PATH.read_bytes())
    modify_document(root)
    return json.dumps(root).encode()


def test_version_1_file_reproduces_published_estimates(run_command):
    fit = run_command("run", VERSION_1_PATH)["fits"][0]
    assert fit["parameters"]["gamma"]["estimate"] == pytest.approx(0.904206, abs=2e-6)
    assert fit["parameters"]["r"]["se"] == pytest.approx(0.1816, abs=1e-4)
    assert fit["stats"]["g2"] == pytest.approx(15.8119, abs=1e-4)


def test_version_1_file_opens_in_page_with_pins():
    server_context = ServerContext(Flask("page"))
    response = open_document(decode_document(VERSION_1_PATH.read_bytes(), "old"), "old", server_context)
    assert response["snapshot"]["view"]["step"] == 5
    assert build_snapshot_context(response["snapshot"], server_context).summary["stats"]["g2"] == pytest.approx(
        15.8119, abs=1e-4
    )
    (pin,) = response["pins"]
    line_parameters = build_snapshot_context(pin["snapshot"], server_context).summary[
        "parameters"
    ]  # through (0, 1), (1, 3), (2, 4) and (3, 8)
    assert (pin["name"], line_parameters["a"]["estimate"], line_parameters["b"]["estimate"]) == (
        "A line",
        *map(pytest.approx, (0.7, 2.2)),
    )


def test_released_names_and_defaults_are_unchanged():
    assert RELEASED_NAMES["options"].items() <= serialize_value(asdict(Spec(""))).items()
    assert RELEASED_NAMES["settings"].items() <= Settings().to_dict().items()
    for category, registry in (("samples", SAMPLES), ("models", MODELS), ("tabs", PANELS)):
        assert set(RELEASED_NAMES[category]) <= set(registry)
    assert not {"v", "view", "shared", "private"} & set(Settings().to_dict())


def insert_decompression_bomb(root):
    root["files"][0] = {"name": "a", "sha256": "", "zlib": base64.b64encode(zlib.compress(bytes(3_000_000))).decode()}


INVALID_DOCUMENTS = {
    "newer cogfit": build_modified_document(lambda root: root.update(version=2, files="another form")),
    "truncated": VERSION_1_PATH.read_bytes()[:600],
    "not a saved cogfit analysis": b"x,y\n1,2\n",
    "have changed": VERSION_1_PATH.read_bytes().replace(b"0.9538", b"0.9539"),
    '"magic", which is unknown': build_modified_document(lambda root: root["spec"]["options"].update(magic=1)),
    '"load", which is unknown': build_modified_document(lambda root: root["spec"].update(function="load")),
    '"secret", which is unknown': build_modified_document(lambda root: root["pins"][0]["settings"].update(secret="1")),
    '"fix", which is unknown': build_modified_document(lambda root: root["pins"][0]["settings"].update(fix="a=1")),
    '"data", which is unknown': build_modified_document(
        lambda root: root["pins"][0]["settings"].update(data=["retention"])
    ),
    '"mine", which is not in this library': build_modified_document(
        lambda root: root["spec"].update(models=[{"library": "mine"}])
    ),
    '"own", which is not in this library': build_modified_document(
        lambda root: root["pins"][0]["settings"].update(model="own")
    ),
    "path of a file": build_modified_document(lambda root: root["spec"].update(models=[{"formula": "tree.eqn"}])),
    '"covariance" is missing or has': build_modified_document(
        lambda root: root["spec"]["options"].update(covariance="errors.csv")
    ),
    '"data" is missing or has': build_modified_document(lambda root: root["spec"].update(data="retention.csv")),
    "does not hold": build_modified_document(lambda root: root["spec"]["data"].update(files=[-1])),
    '"covariates" has the wrong form': build_modified_document(
        lambda root: root["spec"].update(function="participants", options={"covariates": [[]]})
    ),
    "seed must be": build_modified_document(lambda root: root["spec"]["options"].update(seed=-1)),
    "NaN is not": build_modified_document(lambda root: root["page"]["view"].update(step=float("nan"))),
    "not valid JSON": b'{"format": "cogfit", "spec": ' + b"[" * 100_000,
    "more than 1,000,000 values": b'{"format": "cogfit", "spec": [' + b"0," * 1_000_001 + b"0]}",
    "larger than the limit of 2 MB": build_modified_document(insert_decompression_bomb),
}


@pytest.mark.parametrize("message", INVALID_DOCUMENTS)
def test_invalid_file_is_rejected_before_data_are_stored(message, monkeypatch):
    monkeypatch.setenv("COGFIT_UPLOAD_MB", "2")
    server_context = ServerContext(Flask("page"))
    monkeypatch.setattr(server_context.datasets, "add_file", lambda *_: pytest.fail("stored"))
    with pytest.raises(InputError, match=message):
        open_document(decode_document(INVALID_DOCUMENTS[message], "a.cogfit"), "a.cogfit", server_context)


def list_json_paths(value, path=()):
    if not isinstance(value, dict | list):
        return []
    paths = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        paths += [(*path, key), *list_json_paths(item, (*path, key))]
    return paths


ARBITRARY_VALUES = st.sampled_from(
    [None, True, -1, 10**400, 0.5, "", "\ud800", [], {}, [[]], [None], {"a": {}}, {"files": [0]}]
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list_json_paths(json.loads(VERSION_1_PATH.read_bytes()))), ARBITRARY_VALUES)
def test_arbitrary_value_is_accepted_or_raises_input_error(path, value):
    def modify_document(root):
        for key in path[:-1]:
            root = root[key]
        root[path[-1]] = value

    try:
        assert open_document(
            decode_document(build_modified_document(modify_document), "a"), "a", ServerContext(Flask("page"))
        )["snapshot"]["settings"]["data"]
    except InputError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_decodes_with_crlf_and_byte_order_mark(encoding):
    resaved = VERSION_1_PATH.read_text("utf-8").replace("\n", "\r\n").encode(encoding)
    assert decode_document(resaved, "a") == decode_document(VERSION_1_PATH.read_bytes(), "a")


def test_edited_spec_overrides_saved_page_state():
    server_context = ServerContext(Flask("page"))
    content = build_modified_document(lambda root: root["spec"]["options"].update(objective="sse"))
    assert (
        open_document(decode_document(content, "a"), "a", server_context)["snapshot"]["settings"]["objective"] == "sse"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--table", "data.csv"], "would overwrite"),
        (["--save", "a", "--report", "./a"], "would overwrite"),
        (["--save", "nowhere/a.cogfit"], "directory that exists"),
        (["--table", "a.doc"], "must end in"),
    ],
)
def test_invalid_output_path_is_rejected_before_fitting(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = "x,y\n0,1\n1,3\n2,4\n"
    Path("data.csv").write_text(text)
    assert main(["fit", "data.csv", "--model", "y ~ a + b*x", *flags]) == 2
    output = capsys.readouterr()
    assert (message in output.err, output.out) == (True, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_newer_or_missing_file_is_rejected(tmp_path, capsys):
    (tmp_path / "a.cogfit").write_bytes(INVALID_DOCUMENTS["newer cogfit"])
    assert main(["run", str(tmp_path / "a.cogfit")]) == 2
    assert "Update cogfit" in capsys.readouterr().err
    with pytest.raises(InputError, match="no file"):
        cogfit.load(tmp_path / "b.cogfit")
