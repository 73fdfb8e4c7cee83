"""Quix Streams pins an older Kafka client, so it gets an environment of its own."""

import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from paynopay_engine.terminal import note

QUIX = "quixstreams==3.28.1"
_CHECKOUT = Path(__file__).parents[2]
# What the core needs, in the versions that paynopay itself is running on.
_SHARED = "cel-expr-python hiredis holidays iso4217 msgspec numba numpy onnxruntime orjson redis"


@cache
def peer_python(folder: Path) -> Path:
    note(f"Installing {QUIX}")
    (uv,) = sorted(Path(sys.prefix).glob("uv-*/bin/uv"))[-1:]  # the one that ./run fetched
    python = folder / "bin" / "python"
    pins = [f"{name}=={version(name)}" for name in _SHARED.split()]
    install: list[str | Path] = [
        uv,
        "pip",
        "install",
        "--quiet",
        "--compile-bytecode",
        "--python",
        python,
    ]
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run([*install, QUIX, "rich", *pins], check=True)
    subprocess.run([*install, "--no-deps", "--editable", _CHECKOUT], check=True)
    return python
