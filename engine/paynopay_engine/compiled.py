"""How the core's loops are compiled, and the few things that compiled code needs of memory."""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event
from numba.core.unsafe import bytes as raw
from numba.extending import register_jitable
from numpy.typing import NDArray

import paynopay_contracts
from paynopay_engine.terminal import note

Record = Any  # one row of a table, whose fields compiled code reads as attributes
Table = NDArray[Any]
Bytes = NDArray[np.uint8]
Function = TypeVar("Function", bound=Callable[..., Any])

_copy: Any = raw.memcpy_region

# numba notices a change only to a kernel's own file, and would run stale code from the others.
_FOLDERS = Path(__file__).with_name("core"), Path(paynopay_contracts.__file__).parent
_SOURCES = [Path(__file__), *(file for one in _FOLDERS for file in sorted(one.glob("*.py")))]
_VERSION = sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]
# Compiled code allocates nothing, so it need not count references to the arrays that it is lent.
# Accounts lie side by side in its tables, so every index is checked.
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "boundscheck": True}


class _Notice(event.Listener):
    """The first command after an install would otherwise seem to hang."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__qualname__.endswith(_VERSION)
        if ours and not self.given and not parent_process():
            self.given = True
            note("Compiling the core. This is done once, and can take half a minute.")

    def on_end(self, ended: Any) -> None:
        """There is nothing more to say."""


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]


def kernel(function: Function) -> Function:
    """Python calls it, and it always runs compiled."""
    function.__qualname__ += f"_{_VERSION}"
    return cast(Function, njit(cache=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """It is compiled into the kernels that call it, and is plain Python for any other caller."""
    return register_jitable(**_OPTIONS)(function)


@routine
def put(out: Bytes, at: int, table: Table, first: int, count: int) -> int:
    """Copy rows of a table to `out[at:]`, and return where they end."""
    start, size = first * table.itemsize, count * table.itemsize
    if min(at, first, count) < 0 or at + size > len(out) or first + count > len(table):
        raise IndexError("a copy does not fit")
    _copy(out.ctypes.data, at, table.ctypes.data, start, size, 1)
    return at + size


@routine
def get(table: Table, first: int, count: int, data: Bytes, at: int) -> int:
    """Fill rows of a table from `data[at:]`, and return where they end."""
    start, size = first * table.itemsize, count * table.itemsize
    if min(at, first, count) < 0 or at + size > len(data) or first + count > len(table):
        raise IndexError("a copy does not fit")
    _copy(table.ctypes.data, start, data.ctypes.data, at, size, 1)
    return at + size


def joined(parts: Iterable[bytes], kind: Any = np.uint8) -> Table:
    return np.frombuffer(bytearray().join(parts), kind)


def cut(data: Bytes, ends: list[int]) -> Iterator[bytes]:
    return map(memoryview.tobytes, map(data.data.__getitem__, map(slice, [0, *ends], ends)))
