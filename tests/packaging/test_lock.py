"""requirements.txt pins the dependencies in pyproject.toml. If a test here fails, run `make lock`."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT_ROOT = Path(__file__).resolve().parents[2]
DEPENDENCIES = [
    *map(Requirement, tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"])
]
LOCK_TEXT = (PROJECT_ROOT / "requirements.txt").read_text("utf-8")


def get_pinned_versions(environment: dict[str, str]) -> dict[str, str]:
    lines = [line.partition("#")[0].strip() for line in LOCK_TEXT.splitlines()]
    pins = [Requirement(line) for line in lines if line]
    versions = {}
    for pin in pins:
        (specifier,) = pin.specifier
        assert specifier.operator == "=="
        if pin.marker is None or pin.marker.evaluate(environment):
            versions[canonicalize_name(pin.name)] = specifier.version
    return versions


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_lock_file_satisfies_dependencies(python: str, platform: str) -> None:
    versions = get_pinned_versions(
        {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": platform}
    )
    for requirement in DEPENDENCIES:
        version = versions.get(canonicalize_name(requirement.name))
        assert version is not None and version in requirement.specifier, f"{requirement} is locked at {version}"


def test_lock_file_equals_transitive_dependencies() -> None:
    required_names, pending = set(), list(DEPENDENCIES)
    while pending:
        requirement = pending.pop()
        required_names.add(canonicalize_name(requirement.name))
        for dependency in map(Requirement, metadata.requires(requirement.name) or ()):
            applies = not dependency.marker or any(
                dependency.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)
            )
            if applies and canonicalize_name(dependency.name) not in required_names:
                pending.append(dependency)
    assert required_names == set(get_pinned_versions({}))


def test_lock_file_contains_no_url_or_path() -> None:
    assert "/" not in LOCK_TEXT
    assert "\\" not in LOCK_TEXT
