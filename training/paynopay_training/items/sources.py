"""Where the events come from: a file or a topic, cut into shards that share no account."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import starmap
from pathlib import Path
from typing import Protocol, Self

import msgspec

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import read_backup
from paynopay_engine.core import Account, LogRecord, PartitionState, Rejection, read_record
from paynopay_engine.logfile import can_be_read_twice, read_lines
from paynopay_engine.policy.calendar import date_of, day_number
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import partition_of, read_span
from paynopay_engine.servers.publishing import account_of
from paynopay_engine.servers.store import Checkpoint
from paynopay_engine.terminal import progress
from paynopay_engine.worker.partition import check_not_imported
from paynopay_training.items.erasures import Erasures, Terms, erasures_in_file, erasures_in_topic
from paynopay_training.items.shards import Shard

# With less than this to read, a process costs more to start than it saves.
_BYTES_A_SHARD = 8_000_000
_EVENTS_A_SHARD = 300_000


# Some accounts at the start, and their records: both less what was erased.
Stream = tuple[PartitionState, Iterable[LogRecord]]


class Source(Protocol):
    def read(self, shard: Shard, terms: Terms) -> Iterable[Stream]:
        """Give a shard's streams, which share no account."""


@dataclass(frozen=True)
class Streams:
    """Records that are at hand already, for one shard."""

    records: Iterable[Iterable[LogRecord]]

    def read(self, shard: Shard, terms: Terms) -> Iterable[Stream]:
        return ((PartitionState(), records) for records in self.records)


@dataclass(frozen=True)
class LogFile:
    path: Path
    started: float = field(default_factory=time.time)

    @property
    def name(self) -> str:
        return self.path.name

    def shards(self, cores: int, *, insist: bool) -> int:
        """How many to cut it into. Unless told to insist, no more than its size is worth."""
        worth = 1 + self.path.stat().st_size // _BYTES_A_SHARD
        if not can_be_read_twice(self.path):
            return 1
        return cores if insist else min(cores, worth)

    def read(self, shard: Shard, terms: Terms) -> Iterable[Stream]:
        yield PartitionState(), erasures_in_file(self.path, terms).kept(self._records(shard))

    def _records(self, shard: Shard) -> Iterator[LogRecord]:
        for number, line in read_lines(self.path, "Reading the log"):
            if shard.of == 1 or partition_of(account_of(line) or "", shard.of) == shard.number:
                yield read_record(number, self.started, line)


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
            held, start = log.spans(partition)["events"], 0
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
        return cls(connection, spans, backup)

    @property
    def name(self) -> str:
        return self.connection.topic("events")

    def shards(self, cores: int, *, insist: bool) -> int:
        worth = 1 + sum(map(len, self.spans)) // _EVENTS_A_SHARD
        return min(cores, len(self.spans), cores if insist else worth)

    def read(self, shard: Shard, terms: Terms) -> Iterable[Stream]:
        log, state = KafkaLog(self.connection), PartitionState()
        erasures = {
            partition: erasures_in_topic(log, partition, span, terms)
            for partition, span in list(enumerate(self.spans))[shard.number :: shard.of]
        }
        if self.backup:
            for partition, _, accounts in read_backup(self.backup, self.connection.name):
                if partition in erasures:
                    erased = erasures[partition].offsets
                    state.load(one for one in accounts.items() if one[0] not in erased)
        yield state, self._records(log, erasures)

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


def read_decisions(path: Path) -> Iterator[Decision]:
    for number, line in read_lines(path, "Reading the decisions"):
        try:
            yield parse_decision(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PaynopayError(
                f"{path}, line {number} is not a decision ({error}): give --decisions the output"
                " of `paynopay decide`, or a copy of the decisions topic"
            ) from None
