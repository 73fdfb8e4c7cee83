"""A file's bytes, unpacked, and the kind of file that they are."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import progress

_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {".gz": gzip.open, ".xz": lzma.open}


@dataclass(frozen=True)
class Opened:
    stream: BufferedReader
    show_progress: Callable[[], None]


def kind_of(path: Path) -> str:
    """The suffix under any packing: `.arff` for `a.arff.xz`."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _UNPACKERS else suffix


@contextmanager
def unpacked(path: Path) -> Iterator[Opened]:
    unpack = _UNPACKERS.get(path.suffix.lower(), nullcontext)
    with (
        path.open("rb") as file,
        unpack(file) as stream,
        progress(f"Reading {path.name}", path.stat().st_size) as report,
    ):
        try:
            yield Opened(stream, lambda: report(file.tell() if file.seekable() else 0))
        except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
            raise PaynopayError(f"{path} is not a whole {path.suffix} file: {error}") from None
