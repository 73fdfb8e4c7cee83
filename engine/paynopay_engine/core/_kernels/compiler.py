"""How kernels are compiled, and where the result is kept."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from multiprocessing import parent_process
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Self, TypeVar, cast

from numba import config, njit
from numba.core import caching
from numba.extending import register_jitable

import paynopay_contracts
import paynopay_engine
from paynopay_engine.terminal import note

Function = TypeVar("Function", bound=Callable[..., object])

# Compiled code allocates nothing, so it need not count references to the arrays that it is lent.
# Accounts lie side by side in its tables, so every index is checked.
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "boundscheck": True}

_ENGINE = Path(paynopay_engine.__file__).parent
_FOLDERS = [_ENGINE / name for name in ("core/_kernels", "core/state", "features")]
# All that compiled code can read. numba itself notices a change only to a kernel's own file.
SOURCES = [
    _ENGINE / "layouts.py",
    _ENGINE / "model/calibration.py",
    *(
        file
        for folder in (*_FOLDERS, Path(paynopay_contracts.__file__).parent)
        for file in sorted(folder.rglob("*.py"))
    ),
]
_VERSION = sha256(b"".join(map(Path.read_bytes, SOURCES))).hexdigest()[:12]


# A cache that cannot be written, or was cut short, must not stop a worker.
_UNUSABLE = OSError, EOFError, UnpicklingError


class CompileError(Exception):
    """numba cannot compile a kernel. The error that caused this one says where."""


def _cache_in(place: type, function: Callable[..., object]) -> caching.FunctionCache:
    """Make a cache in one of numba's places, whether or not that can be written."""

    class Locator(place):  # type: ignore[misc]
        def get_cache_path(self) -> str:
            return str(Path(super().get_cache_path(), f"paynopay-{_VERSION}"))

        @classmethod
        def from_function(cls, function: Callable[..., object], file: str) -> Self:
            return cls(function, file)

    loader = type("Loader", (caching.CompileResultCacheImpl,), {"_locator_classes": [Locator]})
    return type("Cache", (caching.FunctionCache,), {"_impl_class": loader})(function)


class _Caches(caching.NullCache):  # type: ignore[misc]
    """Reads compiled code from any folder that has it, and writes to the first that allows it."""

    def __init__(self, function: Callable[..., object]) -> None:
        chosen = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
        places = [*chosen, caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        self._caches = [_cache_in(place, function) for place in places]

    def load_overload(self, signature: object, context: object) -> object:
        for one in self._caches:
            with suppress(*_UNUSABLE):
                if compiled := one.load_overload(signature, context):
                    return compiled
        _say_once("Compiling the core, which can take a minute.")
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        for one in self._caches:
            with suppress(*_UNUSABLE):
                one.save_overload(signature, compiled)
                return
        _say_once("No folder can keep the compiled core: set NUMBA_CACHE_DIR to a writable one.")


@cache
def _say_once(text: str) -> None:
    if not parent_process():
        note(text)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, at its first call."""
    dispatcher = njit(**_OPTIONS)(function)
    compile_for = dispatcher._compile_for_args

    def compile_or_say_so(*arguments: object) -> object:
        try:
            return compile_for(*arguments)
        except Exception as error:  # numba's share no base class
            raise CompileError(f"{function.__name__} does not compile: see above") from error

    dispatcher._cache, dispatcher._compile_for_args = _Caches(function), compile_or_say_so
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a function into the kernels that call it. For any other caller it stays Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
