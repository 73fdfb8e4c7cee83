"""Where the events come from: a file or a topic, cut into portions that can be read apart."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from itertools import islice, starmap
from pathlib import Path
from typing import Protocol, Self

import msgspec
import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import read_backup
from paynopay_engine.batching import in_batches
from paynopay_engine.core import Account, LogRecord, Rejection, read_record, read_records
from paynopay_engine.logfile import can_be_read_twice, is_parquet, lines_in, read_blocks, read_lines
from paynopay_engine.object_storage import url_of
from paynopay_engine.parquet.files import ParquetLog, Slice
from paynopay_engine.policy.calendar import date_of, day_number
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.join import Parsed
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import partition_of, read_span
from paynopay_engine.servers.store import Checkpoint
from paynopay_engine.terminal import progress
from paynopay_engine.worker.partition import check_not_imported
from paynopay_training.items import unread
from paynopay_training.items.crew import Crew
from paynopay_training.items.erasures import Erasures, Terms, erasures_in_file, erasures_in_topic
from paynopay_training.items.unread import Rejects

# Gives tables of `UNREAD` events, less what was erased, and notes those that are invalid.
Portion = Callable[[Rejects], Iterable[pl.DataFrame]]

_RECORDS_AT_ONCE = 20_000
_SLICES_A_PORTION = 8
_BYTES_AN_EVENT, _GZIPPED_BYTES_AN_EVENT = 200, 20


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def expected_events(self) -> int: ...

    def portions(self, terms: Terms, crew: Crew) -> Sequence[Portion]: ...


@dataclass(frozen=True)
class Records:
    """Events that are read, with no erased one among them, by functions that the caller gives."""

    name: str
    expected_events: int
    readers: Sequence[Callable[[], Iterable[LogRecord]]]

    def portions(self, terms: Terms, crew: Crew) -> Sequence[Portion]:
        return [partial(_tables_of, read) for read in self.readers]


def _tables_of(read: Callable[[], Iterable[LogRecord]], rejects: Rejects) -> Iterator[pl.DataFrame]:
    return (unread.of_records(some, rejects) for some in in_batches(read(), _RECORDS_AT_ONCE))


@dataclass(frozen=True)
class LogFile:
    path: Path
    erasures: Erasures | None = None  # if the caller has found them already
    started: float = field(default_factory=time.time)

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def expected_events(self) -> int:
        if is_parquet(self.path):
            return len(self._parquet)
        gzipped = self.path.suffix.lower() == ".gz"
        return self.path.stat().st_size // (_GZIPPED_BYTES_AN_EVENT if gzipped else _BYTES_AN_EVENT)

    @cached_property
    def _parquet(self) -> ParquetLog:
        return ParquetLog.open(self.path)

    def portions(self, terms: Terms, crew: Crew) -> Sequence[Portion]:
        erasures = self.erasures or erasures_in_file(self.path, terms)
        # A cluster's workers are in other folders than ours.
        here = Path() if crew.takes_part or url_of(self.path) else Path.cwd()
        if is_parquet(self.path):
            slices = [replace(one, path=here / one.path) for one in self._parquet.slices()]
            each = max(1, min(_SLICES_A_PORTION, len(slices) // crew.size))
            return [
                partial(_parquet, some, erasures, self.started) for some in in_batches(slices, each)
            ]
        if not (can_be_read_twice(self.path) or crew.takes_part):
            raise PaynopayError(f"a cluster cannot read {self.path}: save the log to a file")
        # JSON Lines has no index, so each process reads all of it and parses its share of blocks.
        count = crew.size if can_be_read_twice(self.path) else 1
        read = partial(_json_lines, here / self.path, erasures, self.started)
        return [partial(_tables_of, partial(read, share, count)) for share in range(count)]


def _json_lines(
    path: Path, erasures: Erasures, started: float, share: int, of: int
) -> Iterator[LogRecord]:
    for block in islice(read_blocks(path, "Reading the log"), share, None, of):
        yield from erasures.kept(read_records([(n, started, line) for n, line in lines_in(*block)]))


def _parquet(
    slices: Sequence[Slice], erasures: Erasures, started: float, rejects: Rejects
) -> Iterator[pl.DataFrame]:
    for one in slices:
        table = unread.of_parquet(one.read(), started, rejects)
        if erasures.offsets:
            erased = pl.col("account_id").replace_strict(erasures.offsets, default=None)
            table = table.filter((pl.col("line") > erased).fill_null(True))
        yield table


@dataclass(frozen=True)
class EventsTopic:
    """The offsets that the topic held when it was opened. They are read outside any group."""

    connection: Connection
    spans: list[range]  # by partition
    backup: Path | None

    @classmethod
    def open(
        cls, connection: Connection, backup: Path | None, time_zone: str, first_date: date
    ) -> Self:
        log = KafkaLog(connection).open(create=False)
        saved = _checkpoints(backup, connection.name, first_date) if backup else {}
        spans = []
        for partition in range(log.partitions):
            held, start = log.span("events", partition), 0
            if checkpoint := saved.get(partition):
                checkpoint.check_log(log.identity())
                checkpoint.check_partitions(log.partitions, "Give a --backup of this topic.")
                checkpoint.check_time_zone(time_zone, "Set calendar.time_zone to match --backup.")
                start = checkpoint.offsets["events"]
            place = f"partition {partition} of {connection.topic('events')}"
            if backup and not held.start <= start <= held.stop:
                raise PaynopayError(
                    f"{backup} goes on from offset {start}, and {place} holds {held.start} to"
                    f" {held.stop}: give a backup made within those offsets"
                )
            if start < held.start:
                raise PaynopayError(
                    f"{place} starts at offset {held.start}, so its accounts' earlier history is"
                    " gone: give --backup a file from `paynopay state backup`, made before --from"
                )
            spans.append(range(start, held.stop))
        return cls(connection, spans, backup and backup.absolute())

    @property
    def name(self) -> str:
        return self.connection.topic("events")

    @property
    def expected_events(self) -> int:
        return sum(map(len, self.spans))

    def portions(self, terms: Terms, crew: Crew) -> Sequence[Portion]:
        numbers, count = range(len(self.spans)), min(crew.size, len(self.spans))
        return [partial(self._tables, terms, numbers[share::count]) for share in range(count)]

    def _tables(self, terms: Terms, partitions: range, rejects: Rejects) -> Iterator[pl.DataFrame]:
        log = KafkaLog(self.connection)
        erasures = {n: erasures_in_topic(log, n, self.spans[n], terms) for n in partitions}
        if self.backup:
            for partition, _, accounts in read_backup(self.backup, self.connection.name):
                if partition in erasures:
                    erased = erasures[partition].offsets
                    yield unread.of_openings(
                        {key: accounts[key] for key in accounts.keys() - erased}
                    )
        yield from _tables_of(partial(self._records, log, erasures), rejects)

    def _records(self, log: KafkaLog, erasures: dict[int, Erasures]) -> Iterator[LogRecord]:
        partitions, done = len(self.spans), 0
        own = [(partition, self.spans[partition]) for partition in erasures]
        with progress(f"Reading {self.name}", sum(len(span) for _, span in own)) as report:
            for partition, span in own:
                records = starmap(read_record, read_span(log, "events", partition, span))
                for record in erasures[partition].kept(records):
                    check_not_imported(record)
                    account_id = getattr(record.event, "account_id", None)
                    if account_id and partition_of(account_id, partitions) != partition:
                        record.event = Rejection(
                            "wrong_partition", "the account belongs in another"
                        )
                    yield record
                    done += 1
                    if done % 10_000 == 0:
                        report(done)


def _checkpoints(backup: Path, name: str, first_date: date) -> dict[int, Checkpoint]:
    checkpoints, newest_day = {}, 0
    for partition, checkpoint, accounts in read_backup(backup, name):
        checkpoints[partition] = checkpoint
        days = (Account.read(stored).newest_day for stored in accounts.values())
        newest_day = max([newest_day, *days])
    if newest_day >= day_number(first_date):
        raise PaynopayError(
            f"{backup} holds events up to {date_of(newest_day)}, which cannot be judged again:"
            f" use --from {date_of(newest_day + 1)} or later, or an older backup"
        )
    return checkpoints


def read_outputs(path: Path, parse: Callable[[bytes], Parsed], kind: str) -> Iterator[Parsed]:
    """Read a file of one kind of output: "decision" or "charge"."""
    for number, line in read_lines(path, f"Reading the {kind}s"):
        try:
            yield parse(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PaynopayError(
                f"{path}, line {number} is not a {kind} ({error}): give --{kind}s the output"
                f" of `paynopay decide`, or a copy of the {kind}s topic"
            ) from None
