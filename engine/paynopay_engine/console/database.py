"""SQLite files that only their owner can read."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal


def make_private(path: Path) -> None:
    """Let only its owner read the file. SQLite gives its journal files the same mode."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    path.chmod(0o600)


def connect(path: Path | None) -> sqlite3.Connection:
    """Open a database, in memory if there is no path.

    A missing file is an error, not a new one that others can read.
    """
    address = f"{path.absolute().as_uri()}?mode=rw" if path else ":memory:"
    db = sqlite3.connect(
        address, uri=True, timeout=30, isolation_level=None, check_same_thread=False
    )
    db.execute("PRAGMA foreign_keys = ON")
    return db


@contextmanager
def transaction(
    db: sqlite3.Connection, kind: Literal["IMMEDIATE", "DEFERRED"] = "IMMEDIATE"
) -> Iterator[sqlite3.Connection]:
    db.execute(f"BEGIN {kind}")
    with db:
        yield db
