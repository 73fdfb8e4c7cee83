"""A shard's requests wait on disk, as the engine saw them, until their outcomes are known."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from paynopay_engine.batching import BATCH_SIZE
from paynopay_engine.core import Request
from paynopay_engine.terminal import progress
from paynopay_training.dataset.labels import Window
from paynopay_training.dataset.past_items import ItemOutcome, PastItem, outcome_of
from paynopay_training.dataset.run_off import RunOff
from paynopay_training.evaluation.backtest.shards import scratch_table

_OUTCOMES_FILE = "outcomes.sqlite"

_decode = msgspec.msgpack.Decoder(list[PastItem]).decode
_decode_outcome = msgspec.msgpack.Decoder(tuple[ItemOutcome, RunOff | None]).decode


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._outcomes = scratch_table(
            folder / _OUTCOMES_FILE, "outcomes (row INTEGER PRIMARY KEY, outcome BLOB)"
        )
        self._waiting: list[PastItem] = []
        self._batches = 0

    def add(self, request: Request, window_end: int) -> None:
        # No deadline changes a backtest, and one in the year 9999 might not read back.
        debit = replace(request.debit, decide_by=None)
        self._waiting.append(PastItem(replace(request, debit=debit), window_end))
        if len(self._waiting) == BATCH_SIZE:
            self._flush()

    def note_outcome(self, window: Window) -> None:
        """Record an item's outcome. `read_spool` checks that the log runs to the window's end."""
        packed = msgspec.msgpack.encode((outcome_of(window, window.last_day), window.run_off))
        self._outcomes.execute(
            "INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (window.row, packed)
        )

    def close(self) -> None:
        with closing(self._outcomes):
            self._outcomes.commit()
            if self._waiting:
                self._flush()

    def _flush(self) -> None:
        packed = zlib.compress(msgspec.msgpack.encode(self._waiting), 1)
        (self._folder / f"{self._batches}.items").write_bytes(packed)
        self._waiting, self._batches = [], self._batches + 1


def read_spool(folder: Path, last_day_of_data: int, task: str) -> Iterator[list[PastItem]]:
    """Yield a shard's items with their outcomes, in batches and in the log's order."""
    batches = sum(1 for _ in folder.glob("*.items"))
    with (
        closing(sqlite3.connect(folder / _OUTCOMES_FILE)) as table,
        progress(task, batches) as report,
    ):
        outcomes = table.execute("SELECT outcome FROM outcomes ORDER BY row")
        for number in range(batches):
            items = _decode(zlib.decompress((folder / f"{number}.items").read_bytes()))
            for item, (packed,) in zip(items, outcomes.fetchmany(len(items)), strict=True):
                # A covered item overdraws nothing, so it has no window to wait for.
                if item.window_end <= last_day_of_data or not item.request.uncovered:
                    item.outcome, item.run_off = _decode_outcome(packed)
            yield items
            report(number + 1)
