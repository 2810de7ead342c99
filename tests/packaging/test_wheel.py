"""The wheel, built from the source distribution and run outside the checkout."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from configparser import ConfigParser
from http.client import HTTPConnection
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("wheel")
    # With no --wheel, `build` builds the source distribution first, and the wheel from it.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, PROJECT_ROOT], check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


def start_command(site_directory: Path, directory: Path, *arguments: str) -> "subprocess.Popen[str]":
    """Run the wheel's `cogfit` command. -S ignores .pth files, so an editable install cannot supply modules."""
    entry_points = ConfigParser()
    entry_points.read(next(site_directory.glob("*.dist-info/entry_points.txt")))
    module, function = entry_points["console_scripts"]["cogfit"].split(":")
    return subprocess.Popen(
        [sys.executable, "-S", "-c", f"from {module} import {function}; raise SystemExit({function}())", *arguments],
        cwd=directory,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(site_directory), *map(sysconfig.get_path, ("purelib", "platlib"))])},
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )


@pytest.fixture(scope="module")
def port(site_directory: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    with start_command(site_directory, tmp_path_factory.mktemp("elsewhere"), "--port", "0", "--no-browser") as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline())
            assert address, "The server did not start."
            yield int(address[1])
        finally:
            server.terminate()


def fetch_path(port: int, path: str) -> bytes:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200, path
        return response.read()
    finally:
        connection.close()


def test_wheel_has_one_top_level_package(site_directory: Path) -> None:
    assert [path.name for path in site_directory.iterdir() if path.suffix != ".dist-info"] == ["cogfit"]


def test_wheel_contains_every_sample(site_directory: Path) -> None:
    shipped, expected = (
        {path.name: path.read_bytes() for path in (directory / "sample_data").glob("*.csv")}
        for directory in (site_directory / "cogfit", PROJECT_ROOT)
    )
    assert "retention.csv" in shipped
    assert shipped == expected


def test_fit_runs_outside_the_checkout(site_directory: Path, tmp_path: Path) -> None:
    (tmp_path / "line.csv").write_text("x,y\n0,1\n1,2\n2,6\n")
    with start_command(site_directory, tmp_path, "fit", "line.csv", "--model", "y ~ a + b*x", "--json") as process:
        output, _ = process.communicate(timeout=120)
    assert json.loads(output)["fits"][0]["parameters"]["b"]["estimate"] == pytest.approx(2.5)


def test_health_endpoint_returns_ok(port: int) -> None:
    assert fetch_path(port, "/healthz") == b"OK"


def test_page_references_only_local_resources(port: int) -> None:
    page = fetch_path(port, "/")
    links = re.findall(r'(?:src|href)="([^"]+)"', page.decode())
    assert any(".css" in link for link in links)
    assert any("plotly" in link for link in links)
    for link in links:
        assert re.match("/[^/]", link)
        assert not fetch_path(port, link).startswith(b"<!DOCTYPE"), (
            f"{link} returned the index page, which is the response for an unknown path"
        )


def test_every_asset_is_served(port: int) -> None:
    assets = [path for path in (PROJECT_ROOT / "assets").rglob("[!.]*") if path.is_file()]
    assert {".css", ".mjs", ".svg"} <= {path.suffix for path in assets}
    for path in assets:
        assert fetch_path(port, f"/{path.relative_to(PROJECT_ROOT).as_posix()}") == path.read_bytes(), path.name


def test_layout_lists_samples(port: int) -> None:
    assert b"Ebbinghaus" in fetch_path(port, "/_dash-layout")
