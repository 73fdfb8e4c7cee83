"""A LOG sorted by account, so that accounts can be brought up to date a few at a time."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Id, Time
from paynopay_engine.batching import in_batches
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import (
    LARGEST_BATCH,
    BatchResult,
    Bundle,
    Engine,
    PartitionState,
    read_record,
    read_records,
)
from paynopay_engine.logfile import read_events
from paynopay_engine.terminal import escaped, note

ACCOUNTS_AT_ONCE = 500

_REJECTS_SHOWN = 5
_DAY_SECONDS = 86_400


class _Address(msgspec.Struct, gc=False):
    account_id: Id
    time: Time


_parse_address = msgspec.json.Decoder(_Address).decode


class SortedLog:
    def __init__(self, db: sqlite3.Connection, log: Path, bundle: Bundle) -> None:
        self._db, self._log, self._bundle = db, log, bundle
        self._began, self._last, self._rejects = time.time(), 0.0, 0
        db.execute("CREATE TABLE events (line INTEGER PRIMARY KEY, account_id, event)")
        db.executemany("INSERT INTO events VALUES (?, ?, ?)", self._rows())
        if not self._last:
            raise PaynopayError(f"{log} has no events: give a log, such as `paynopay import` makes")
        db.execute("CREATE INDEX events_by_account ON events (account_id)")

    @property
    def last_time(self) -> datetime:
        return datetime.fromtimestamp(self._last, UTC)

    def account_ids(self) -> Iterator[str]:
        rows = self._db.execute("SELECT DISTINCT account_id FROM events ORDER BY account_id")
        return (account_id for (account_id,) in rows)

    def engine_for(self, account_ids: Sequence[str]) -> tuple[Engine, Iterator[BatchResult]]:
        """Make an engine, which has these accounts' history once the results are all taken."""
        engine = Engine(PartitionState(), self._bundle, BundleRegistry(None, self._bundle))
        places = ", ".join("?" * len(account_ids))
        query = f"SELECT line, ?, event FROM events WHERE account_id IN ({places})"
        rows = self._db.execute(f"{query} ORDER BY account_id, line", [self._began, *account_ids])
        return engine, self._results(engine, rows)

    def tell_of_rejects(self) -> None:
        if self._rejects:
            note(f"warning: {self._rejects:,} of the log's events were rejected, and left out")

    def _results(
        self, engine: Engine, rows: Iterable[tuple[int, float, bytes]]
    ) -> Iterator[BatchResult]:
        for messages in in_batches(rows, LARGEST_BATCH):
            result = engine.process(read_records(messages))
            for reject in result.rejects:
                self._rejected(reject.source_offset, reject.detail)
            yield result

    def _rows(self) -> Iterator[tuple[int, str, bytes]]:
        for number, line in read_events(self._log, "Reading the log"):
            try:
                address = _parse_address(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                if rejection := read_record(number, self._began, line).rejection:
                    self._rejected(number, rejection.detail)
                continue  # or else it is about bundles, and the caller has named one
            if self._last < (moment := address.time.timestamp()) <= self._began + _DAY_SECONDS:
                self._last = moment
            yield number, address.account_id, line

    def _rejected(self, line: int, detail: str) -> None:
        self._rejects += 1
        if self._rejects <= _REJECTS_SHOWN:
            note(escaped(f"{self._log}, line {line}: rejected: {detail}"))
