import json
from pathlib import Path

import pytest

import cogfit
from cogfit.cli import main

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_data"


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command line in an empty directory and parses its JSON output."""
    monkeypatch.chdir(tmp_path)

    def run_main(*arguments):
        status, output = main([*map(str, arguments), "--json"]), capsys.readouterr()
        assert (status, output.err) == (0, "")
        return json.loads(output.out)

    return run_main


@pytest.fixture(scope="session")
def retention_result():
    return cogfit.fit(
        SAMPLE_DIRECTORY / "retention.csv", "retention", x="delay_weeks", y="proportion_correct", n="trials"
    )
