"""Outputs appear whole or not at all, and the text in them stays text."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.object_storage import refuse_writing_to_a_url

STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run. Numbers are left alone."""
    if isinstance(value, str) and (
        value.lstrip().startswith(STARTS_A_FORMULA) or value.startswith(("\t", "\r", "\n"))
    ):
        return f"'{value}"
    return value


def _beside(path: Path) -> Path:
    refuse_writing_to_a_url(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    refuse_writing_to_a_url(output)
    if output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs):
        raise PaynopayError(f"{output} is both an input and the output: choose another output")


@contextmanager
def whole_file(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only on success."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be swapped
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    partial = _beside(path)
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path, *, marker: str) -> Iterator[Path]:
    """Fill a folder beside `path`, and move its entries in only on success.

    A folder in use is written to only if it holds `marker`, the mark of an earlier run of the
    same command. The marker goes first and comes back last, so a mixture never looks whole.
    """
    path = path.resolve()
    if path.exists() and any(path.iterdir()) and not (path / marker).exists():
        raise PaynopayError(f"{path} holds other files: choose a new or empty folder")
    partial = _beside(path)
    partial.mkdir()
    try:
        yield partial
        path.mkdir(exist_ok=True)
        (path / marker).unlink(missing_ok=True)
        for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == marker):
            if (path / entry.name).is_dir():
                shutil.rmtree(path / entry.name)
            entry.replace(path / entry.name)
    finally:
        shutil.rmtree(partial)
