"""Sorting more entries than fit in memory: sorted runs on disk, then one merge."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter
from pathlib import Path

import polars as pl

from paynopay_engine.terminal import progress
from paynopay_training.data.importing.entry import SCHEMA, Entry

RUN_ROWS = 200_000
_BATCH_ROWS = 20_000
_ROWS_IN_HAND = 1_000  # of each run, during the merge


def batched(entries: Iterable[Entry]) -> Iterator[pl.DataFrame]:
    # The garbage collector stops watching plain tuples, but never named ones.
    rows = map(tuple, entries)
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield pl.DataFrame(list(zip(*batch, strict=True)), SCHEMA, orient="col")


class Sorter:
    """Entries with equal keys stay in the order in which they were added."""

    def __init__(self, folder: Path, *keys: str) -> None:
        folder.mkdir()
        self._folder, self._keys = folder, keys
        self._held: list[pl.DataFrame] = []
        self._runs: list[list[Path]] = []
        self._rows = 0

    def add(self, batches: Iterable[pl.DataFrame]) -> None:
        for batch in batches:
            self._held.append(batch)
            self._rows += len(batch)
            if sum(map(len, self._held)) >= RUN_ROWS:
                self._spill()

    def entries(self, task: str) -> Iterator[Entry]:
        self._spill()
        merged = heapq.merge(*map(_drain, self._runs), key=attrgetter(*self._keys))
        with progress(task, self._rows) as report:
            for done in range(0, self._rows, _BATCH_ROWS):
                yield from islice(merged, _BATCH_ROWS)
                report(done)

    def _spill(self) -> None:
        if not self._held:
            return
        run = pl.concat(self._held).sort(self._keys, maintain_order=True)
        self._held.clear()
        files: list[Path] = []
        for piece in run.iter_slices(_ROWS_IN_HAND):
            files.append(self._folder / f"{len(self._runs)}-{len(files)}")
            piece.write_ipc_stream(
                files[-1], compression="lz4", compat_level=pl.CompatLevel.oldest()
            )
        self._runs.append(files)


def _drain(run: list[Path]) -> Iterator[Entry]:
    for file in run:
        piece = pl.read_ipc_stream(file.read_bytes())
        file.unlink()
        yield from map(Entry._make, piece.rows())
