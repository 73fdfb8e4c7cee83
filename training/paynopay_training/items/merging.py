"""Brings the parts' tables into one order, with only a stretch of the rows in memory at once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

_ROWS_AT_ONCE = 250_000


def merged(files: Sequence[Path], order: Sequence[str], scratch: Path) -> Iterator[pl.DataFrame]:
    """Yield the rows of Parquet files as one or more tables, the same however they were cut."""
    rows, first = pl.scan_parquet(list(files), glob=False), pl.col(order[0])
    starts = rows.select(first.sort().gather_every(_ROWS_AT_ONCE)).collect().to_series().unique()
    if len(starts) < 2:
        yield rows.sort(order).collect()
        return
    stretch = pl.lit(starts.sort()).search_sorted(first, side="right").alias("stretch")
    rows.with_columns(stretch).sink_parquet(
        pl.PartitionBy(scratch, key="stretch", include_key=False),
        compression="lz4",
        row_group_size=_ROWS_AT_ONCE // len(starts) + 1_000,  # each stretch holds one in memory
    )
    for number in range(1, len(starts) + 1):
        own = sorted((scratch / f"stretch={number}").iterdir())
        yield pl.scan_parquet(own, glob=False, hive_partitioning=False).sort(order).collect()
