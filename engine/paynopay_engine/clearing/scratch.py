"""A database on disk for one run, so that no file's size is bounded by memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from paynopay_contracts.errors import PaynopayError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """SQLite unlinks its file at once, so no balance is left behind even by a crash."""
    try:
        with closing(sqlite3.connect("")) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -100000")
            yield db
    except sqlite3.OperationalError as error:
        raise PaynopayError(
            f"a temporary file failed ({error}): set TMPDIR to a roomy folder"
        ) from None
