"""Brings each account's events together on disk, whichever process read them."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from paynopay_training.items.draws import DRAWS, draws_of, piece_of, within
from paynopay_training.items.unread import UNREAD
from paynopay_training.models.arrays import IntArray

PART_EVENTS = 250_000  # that are worked on at once

_BUFFER_EVENTS = 500_000
_MAX_BUCKETS = 512  # with more, each would get too few events at a time


class Cut(NamedTuple):
    """Some whole accounts of one bucket, about enough for a part."""

    files: Sequence[Path]
    draws: range

    def events(self) -> pl.DataFrame:
        """Give them by account, and then in the log's order."""
        tables = (within(table, self.draws) for path in self.files for table in _tables_in(path))
        events = pl.concat([pl.DataFrame(schema=UNREAD), *tables])
        in_order = pl.Enum(events["account_id"].unique().sort())  # quicker to compare than text
        return events.sort(pl.col("account_id").cast(in_order), "line")


def bucket_count(expected_events: int, processes: int) -> int:
    """Give each process as many. A wrong guess of the events costs only time."""
    return processes * min(
        expected_events // PART_EVENTS // processes + 1, max(1, _MAX_BUCKETS // processes)
    )


def fill(folder: Path, buckets: int, tables: Iterable[pl.DataFrame]) -> IntArray:
    """Write the events to a file for each bucket, and count each one's."""
    counts = np.zeros(buckets, np.int64)
    for table in _buffered(tables):
        by_bucket = table.with_columns(
            bucket=draws_of(table["account_id"]) * buckets // len(DRAWS)
        ).partition_by("bucket", as_dict=True, include_key=False)
        for (bucket,), own in by_bucket.items():
            counts[bucket] += len(own)
            own.write_ipc(
                packed := BytesIO(), compression="lz4", compat_level=pl.CompatLevel.oldest()
            )
            with (folder / str(bucket)).open("ab") as file:
                pickle.dump(packed.getvalue(), file)
    return counts


def cuts_of(filled: Sequence[tuple[Path, IntArray]], buckets: int) -> list[Cut]:
    """An empty log has one cut, so that a query of it still has its columns."""
    cuts = list[Cut]()
    for bucket in range(buckets):
        files = [folder / str(bucket) for folder, counts in filled if counts[bucket]]
        count = -(-sum(int(counts[bucket]) for _, counts in filled) // (PART_EVENTS * 5 // 4))
        draws = piece_of(DRAWS, bucket, buckets)
        cuts += (Cut(files, piece_of(draws, number, count)) for number in range(count))
    return cuts or [Cut([], DRAWS)]


def _buffered(tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting = list[pl.DataFrame]()
    for table in tables:
        waiting.append(table)
        if sum(map(len, waiting)) >= _BUFFER_EVENTS:
            yield pl.concat(waiting)
            waiting = []
    if waiting:
        yield pl.concat(waiting)


def _tables_in(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pl.read_ipc(pickle.load(file))
