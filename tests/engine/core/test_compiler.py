"""Compiled code is never stale, and a worker starts wherever it is installed."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import paynopay_engine
from paynopay_engine.core._kernels import compiler

ENGINE = Path(paynopay_engine.__file__).parent
# One small kernel stands for them all.
CALL_A_KERNEL = "from paynopay_engine.core import RequestBatch; RequestBatch.of([]).daily_closes()"
COMPILING = "Compiling the core, which can take a minute.\n"
# Without this, root could write to a read-only folder.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def test_the_cache_s_version_covers_every_module_that_compiled_code_can_read():
    seen, waiting = set(), set((ENGINE / "core" / "_kernels").glob("*.py"))
    waiting.remove(Path(compiler.__file__))
    while waiting:
        seen.add(file := waiting.pop())
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("paynopay"):
                spec = find_spec(node.module)
                inner = node.names if spec.submodule_search_locations else []
                for one in [find_spec(f"{node.module}.{name.name}") for name in inner] or [spec]:
                    waiting |= {Path(one.origin)} - seen - {Path(compiler.__file__)}
    assert ENGINE / "features" / "groups" / "income.py" in seen
    assert seen <= set(compiler.SOURCES)


@pytest.fixture
def install(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    yield shutil.copytree(ENGINE, tmp_path / ENGINE.name, ignore=ignore)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def start(install, *, writable, **more):
    """What it prints, with no folder of its own but the install's."""
    subprocess.run(["chmod", "-R", "u+w" if writable else "a-w", install.parent], check=True)
    variables = {"PYTHONPATH": install.parent, "HOME": "/dev/null", "PATH": os.environ["PATH"]}
    command = [*UNPRIVILEGED, sys.executable, "-P", "-c", CALL_A_KERNEL]
    done = subprocess.run(command, env=variables | more, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
@pytest.mark.heavy
def test_a_read_only_install_starts_and_uses_only_code_that_was_compiled_for_it(
    install, tmp_path_factory
):
    assert "set NUMBA_CACHE_DIR" in start(install, writable=False)
    assert start(install, writable=True) == COMPILING
    assert start(install, writable=False) == ""

    elsewhere = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": tmp_path_factory.mktemp("cache")}
    assert start(install, writable=False, **elsewhere) == COMPILING
    assert start(install, writable=False, **elsewhere) == ""

    edited = install / "features" / "groups" / "income.py"
    edited.chmod(0o644)
    edited.write_text(edited.read_text() + "\n")
    assert start(install, writable=False).startswith(COMPILING)
