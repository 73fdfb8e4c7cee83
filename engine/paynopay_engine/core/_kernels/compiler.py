"""How kernels are compiled, and where the result is kept."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from numba import config, njit
from numba.core import caching, errors
from numba.extending import register_jitable

import paynopay_contracts
import paynopay_engine
from paynopay_engine.terminal import note

Function = TypeVar("Function", bound=Callable[..., object])
CompileError: type[Exception] = errors.NumbaError

# Compiled code allocates nothing, so it need not count references to the arrays that it is lent.
# Accounts lie side by side in its tables, so every index is checked.
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "boundscheck": True}

_ENGINE = Path(paynopay_engine.__file__).parent
_FOLDERS = [_ENGINE / name for name in ("core/_kernels", "core/state", "features")]
# All that compiled code can read. numba itself notices a change only to a kernel's own file.
SOURCES = [
    _ENGINE / "layouts.py",
    *(
        file
        for folder in (*_FOLDERS, Path(paynopay_contracts.__file__).parent)
        for file in sorted(folder.rglob("*.py"))
    ),
]
_VERSION = sha256(b"".join(map(Path.read_bytes, SOURCES))).hexdigest()[:12]


class _Folder(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Keeps each version's compiled code in a folder of its own."""

    def __init__(self, function: Callable[..., object], parent: str) -> None:
        super().__init__(function, function.__code__.co_filename)
        self._cache_path = str(Path(parent, f"paynopay-{_VERSION}"))

    @classmethod
    def from_function(cls, function: Callable[..., object], file: str) -> Self:
        """Choose a folder that holds the code, even if it is read-only, or else a writable one."""
        usual = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        places = [caching.UserProvidedCacheLocator, *usual] if config.CACHE_DIR else usual
        folders = [cls(function, place(function, file).get_cache_path()) for place in places]
        for folder in folders:
            with suppress(OSError):
                if any(Path(folder.get_cache_path()).glob(f"*.{function.__name__}-*.nbi")):
                    return folder
        for folder in folders:
            with suppress(OSError):
                folder.ensure_cache_path()
                return folder
        return folders[0]


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own refuses to start without a writable folder. This one then compiles each time."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Folder,)

    def load_overload(self, signature: object, context: object) -> object:
        with suppress(OSError):
            if compiled := super().load_overload(signature, context):
                return compiled
        _announce(kept=os.access(self.cache_path, os.W_OK))
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _announce(*, kept: bool) -> None:
    """Say once that the core is being compiled, or the command would seem to hang."""
    if not parent_process():
        advice = "No folder can keep the result: set NUMBA_CACHE_DIR to a writable one."
        note(
            f"Compiling the core, which can take a minute. {'It is done once.' if kept else advice}"
        )


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a function into the kernels that call it. For any other caller it stays Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
