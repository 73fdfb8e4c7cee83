"""Quix Streams pins an older Kafka client, so it gets an environment of its own."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from ops.stack.environments import new_environment
from paynopay_engine.terminal import note

QUIX = "quixstreams==3.28.1"
_CHECKOUT = Path(__file__).parents[2]
# What the core needs, in the versions that paynopay itself is running on.
_SHARED = "cel-expr-python hiredis holidays iso4217 msgspec numba numpy onnxruntime orjson redis"


@cache
def peer_python(folder: Path) -> Path:
    note(f"Installing {QUIX}")
    pins = [f"{name}=={version(name)}" for name in _SHARED.split()]
    return new_environment(folder, [QUIX, "rich", *pins], ["--no-deps", "--editable", _CHECKOUT])
