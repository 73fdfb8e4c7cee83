import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def locked():
    lines = [line.strip() for line in (ROOT / "requirements.lock").read_text().splitlines()]
    return [Requirement(line) for line in lines if line and not line.startswith("#")]


def test_the_lock_holds_exact_versions_and_no_addresses():
    for pin in locked():
        assert pin.url is None
        assert [each.operator for each in pin.specifier] == ["=="]


def test_every_declared_dependency_is_locked():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [
        settings["project"]["dependencies"],
        *settings["project"].get("optional-dependencies", {}).values(),
        *settings["dependency-groups"].values(),
    ]
    versions = [(pin.name, next(iter(pin.specifier)).version) for pin in locked()]
    for needed in (Requirement(line) for group in groups for line in group):
        assert any(
            name == canonicalize_name(needed.name) and version in needed.specifier
            for name, version in versions
        ), f"requirements.lock lacks {needed}: run ./run lock"
