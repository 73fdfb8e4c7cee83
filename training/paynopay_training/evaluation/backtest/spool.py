"""A shard's requests wait on disk, as the engine saw them, until their outcomes are known."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from paynopay_engine.batching import BATCH_SIZE
from paynopay_engine.core import Request
from paynopay_engine.terminal import progress
from paynopay_training.dataset.labels import Window
from paynopay_training.dataset.past_items import ItemOutcome, PastItem, outcome_of

_OUTCOMES: tuple[ItemOutcome, ...] = get_args(ItemOutcome)
_OUTCOMES_FILE = "outcomes"  # a byte for each request

_decode = msgspec.msgpack.Decoder(list[PastItem]).decode


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._outcomes = (folder / _OUTCOMES_FILE).open("wb", buffering=0)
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
        self._outcomes.seek(window.row)
        self._outcomes.write(bytes([_OUTCOMES.index(outcome_of(window, window.last_day))]))

    def close(self) -> None:
        with self._outcomes:
            if self._waiting:
                self._flush()

    def _flush(self) -> None:
        packed = zlib.compress(msgspec.msgpack.encode(self._waiting), 1)
        (self._folder / f"{self._batches}.items").write_bytes(packed)
        self._waiting, self._batches = [], self._batches + 1


def read_spool(folder: Path, last_day_of_data: int, task: str) -> Iterator[list[PastItem]]:
    """Yield a shard's items with their outcomes, in batches and in the log's order."""
    path = folder / _OUTCOMES_FILE
    batches = -(-path.stat().st_size // BATCH_SIZE)
    with path.open("rb") as outcomes, progress(task, batches) as report:
        for number in range(batches):
            items = _decode(zlib.decompress((folder / f"{number}.items").read_bytes()))
            for item, code in zip(items, outcomes.read(len(items)), strict=True):
                # A covered item overdraws nothing, so it has no window to wait for.
                if item.window_end <= last_day_of_data or not item.request.uncovered:
                    item.outcome = _OUTCOMES[code]
            yield items
            report(number + 1)
