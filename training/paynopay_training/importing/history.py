"""An extract's ledger as a log of events, in time order across accounts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, Posting
from paynopay_engine.logfile import write_log
from paynopay_engine.terminal import progress
from paynopay_training.importing.chaining import in_order
from paynopay_training.importing.ledger import Entry, read_ledger
from paynopay_training.importing.mapping import ExtractMapping

_BATCH_ROWS = 50_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SCHEMA = {
    name: pl.Int64 if kind is int else pl.String for name, kind in Entry.__annotations__.items()
}


@dataclass
class ImportSummary:
    rows: int = 0
    accounts: int = 0
    postings: int = 0
    requests: int = 0
    unchained_rows: int = 0
    first_unchained_line: int | None = None
    repeated_ids: int = 0
    first_day: date = date.max
    last_day: date = date.min


def import_extract(
    extract: Path, mapping: ExtractMapping, log: Path, floor_minor: int = 0
) -> ImportSummary:
    """Write the whole log or nothing. Between its two sorts the ledger waits on disk."""
    summary = ImportSummary()
    with TemporaryDirectory(prefix="paynopay-import-") as scratch:
        filed, chained = Path(scratch, "filed"), Path(scratch, "chained")
        summary.rows = _store(read_ledger(extract, mapping, floor_minor), filed)
        if not summary.rows:
            raise PaynopayError(f"{extract} has a header and no rows: there is nothing to import")
        by_account = _sorted(filed, ["account_id", "time_us"], "Chaining balances", summary.rows)
        _store(_batches(_chain_accounts(by_account, mapping, summary)), chained)
        by_time = _sorted(chained, ["time_us"], f"Writing {log.name}", summary.rows)
        write_log(log, _events(by_time, mapping, floor_minor, summary))
    return summary


def _store(batches: Iterable[pl.DataFrame], folder: Path) -> int:
    folder.mkdir()
    rows = 0
    for batch in batches:
        batch.write_parquet(folder / f"{rows:015}.parquet", compression="lz4")
        rows += len(batch)
    return rows


def _sorted(folder: Path, keys: list[str], task: str, rows: int) -> Iterator[Entry]:
    """Rows with equal keys stay in the order in which they were stored."""
    ledger = pl.scan_parquet(sorted(folder.iterdir()), glob=False).sort(keys, maintain_order=True)
    done = 0
    with progress(task, rows) as report:
        for batch in ledger.collect_batches(chunk_size=_BATCH_ROWS):
            yield from map(Entry._make, batch.iter_rows())
            report(done := done + len(batch))


def _batches(entries: Iterator[Entry]) -> Iterator[pl.DataFrame]:
    # The garbage collector stops watching plain tuples, but never named ones.
    while batch := list(map(tuple, islice(entries, _BATCH_ROWS))):
        yield pl.DataFrame(list(zip(*batch, strict=True)), _SCHEMA, orient="col")


def _chain_accounts(
    entries: Iterable[Entry], mapping: ExtractMapping, summary: ImportSummary
) -> Iterator[Entry]:
    tolerance_minor = mapping.balance_tolerance_minor
    for _, account in groupby(entries, attrgetter("account_id")):
        summary.accounts += 1
        last = None
        for entry in _with_own_ids(in_order(account, tolerance_minor), summary):
            if last and abs(entry.before_minor - last.balance_minor) > tolerance_minor:
                summary.unchained_rows += 1
                first = summary.first_unchained_line or entry.line
                summary.first_unchained_line = min(first, entry.line)
            yield (last := entry)


def _with_own_ids(account: Iterable[Entry], summary: ImportSummary) -> Iterator[Entry]:
    """The engine takes a known posting id for a repeat, so no two of an account's may share one."""
    uses: dict[str, int] = {}
    for entry in account:
        stem = posting_id = entry.posting_id or _id_from_content(entry)
        while posting_id in uses:
            uses[stem] += 1
            posting_id = f"{stem}#{uses[stem]}"
        uses[posting_id] = 1
        if posting_id == entry.posting_id:
            yield entry
        else:
            summary.repeated_ids += entry.posting_id is not None
            yield entry._replace(posting_id=posting_id)


def _id_from_content(entry: Entry) -> str:
    """The same in any extract that holds the row's whole day, and at any floor."""
    return f"{_EPOCH + timedelta(microseconds=entry.time_us):%Y%m%dT%H%M%S}{entry.amount_minor:+}"


def _events(
    entries: Iterable[Entry], mapping: ExtractMapping, floor_minor: int, summary: ImportSummary
) -> Iterator[DebitRequest | Posting]:
    zone, currency = ZoneInfo(mapping.time_zone), mapping.currency
    for time_us, together in groupby(entries, attrgetter("time_us")):
        time = (_EPOCH + timedelta(microseconds=time_us)).astimezone(zone)
        summary.first_day, summary.last_day = min(summary.first_day, time.date()), time.date()
        for entry in together:
            assert entry.posting_id is not None
            if requested := entry.is_requested:
                summary.requests += 1
                yield DebitRequest(
                    account_id=entry.account_id,
                    time=time,
                    item_id=entry.posting_id,
                    amount_minor=-entry.amount_minor,
                    currency=currency,
                    item_type=entry.item_type,
                    available_minor=entry.before_minor,
                    floor_minor=floor_minor,
                )
            summary.postings += 1
            yield Posting(
                account_id=entry.account_id,
                time=time,
                posting_id=entry.posting_id,
                amount_minor=entry.amount_minor,
                currency=currency,
                available_minor=entry.balance_minor,
                item_id=entry.posting_id if requested else None,
                category=entry.category,
            )
