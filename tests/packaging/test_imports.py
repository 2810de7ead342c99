"""Each command imports only the modules that it needs. `make lint` checks the direction of imports."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from components.panels import PANELS

PROJECT_ROOT = Path(__file__).resolve().parents[2]
PAGE_PACKAGES = ("dash", "dash_mantine_components", "plotly", "flask", "components")
OPTIONAL_CORE_PACKAGES = ("cogfit.comparison", "cogfit.simulation", "cogfit.study", "cogfit.serialization")


def filter_by_package(module_names, packages):
    return {name for name in module_names for package in packages if f"{name}.".startswith(f"{package}.")}


def get_imported_modules(*arguments):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "from cogfit.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, check=True)
    return set(process.stderr.decode().split())


def test_independence_contract_lists_every_tab():
    configuration = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))
    (contract,) = (
        item for item in configuration["tool"]["importlinter"]["contracts"] if item["type"] == "independence"
    )
    assert set(contract["modules"]) == {f"components.panels.{name}" for name in PANELS}


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"]])
def test_help_does_not_import_numpy(arguments):
    module_names = get_imported_modules(*arguments)
    assert "cogfit.cli" in module_names
    assert not filter_by_package(module_names, ("numpy", "pandas", "scipy", *PAGE_PACKAGES))


@pytest.mark.parametrize(
    "arguments",
    [
        "sample_data/retention.csv --model retention --x delay_weeks --y proportion_correct --n trials",
        "sample_data/simulated_reaction_times.csv --model ex-gaussian --y rt_ms --intervals profile",
    ],
)
def test_fit_does_not_import_other_analyses_the_page_or_scipy_stats(arguments):
    module_names = get_imported_modules("fit", *arguments.split())
    assert "numpy" in module_names
    assert not filter_by_package(module_names, ("scipy.stats", *OPTIONAL_CORE_PACKAGES, *PAGE_PACKAGES))
