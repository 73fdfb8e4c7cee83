import pytest

from ops.stack import Redis, Unavailable
from ops.stack.cache import cached
from ops.stack.programs import JAVA, REDIS

OUTCOMES = (pytest.skip.Exception, pytest.fail.Exception)


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """An empty PATH, and a cache into which nothing can be fetched."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PAYNOPAY_CACHE", "/dev/null")


def install(path, version_line):
    path.write_text(f"#!/bin/sh\necho '{version_line}'\n")
    path.chmod(0o755)


def test_a_broken_fetch_starts_afresh_and_a_finished_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("PAYNOPAY_CACHE", str(tmp_path))

    def break_off(folder):
        (folder / "half").touch()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        cached("server", break_off)
    folder = cached("server", lambda folder: (folder / "whole").touch())
    assert cached("server", break_off) == folder
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


@pytest.mark.usefixtures("bare_machine")
@pytest.mark.parametrize(
    ("program", "old", "recent"),
    [
        (JAVA, "openjdk 11.0.2 2019-01-15", "openjdk 21 2023-09-19"),
        (REDIS, "Redis server v=6.0.16 sha=00000000:0", "Redis server v=7.0.15 sha=00000000:0"),
    ],
)
def test_an_installed_program_is_used_unless_it_is_too_old(program, old, recent, tmp_path):
    install(tmp_path / program.name, recent)
    assert program.locate() == tmp_path / program.name
    install(tmp_path / program.name, old)
    with pytest.raises(Unavailable, match="or later is not on PATH"):
        program.locate()


@pytest.mark.usefixtures("bare_machine")
@pytest.mark.parametrize(("ci", "expected"), list(zip(["", "true"], OUTCOMES, strict=True)))
def test_a_missing_server_skips_its_tests_but_fails_them_in_ci(
    ci, expected, start_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(OUTCOMES, match="apt-get install redis-server") as outcome:
        start_server(Redis(tmp_path))
    assert outcome.type is expected
