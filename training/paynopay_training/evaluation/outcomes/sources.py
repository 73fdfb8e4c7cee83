"""Where past decisions and the events around them are read from: two files, or the topics."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from paynopay_contracts.decisions import Decision, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import LogRecord, read_record
from paynopay_engine.logfile import read_lines, read_log
from paynopay_engine.stream.log import Log, messages_of, read_span
from paynopay_engine.terminal import progress


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def decisions(self) -> Iterator[Decision]:
        """Each account's, in the order in which they were published."""

    def partitions(self) -> Iterator[Iterator[LogRecord]]:
        """The events, in parts that share no account."""


@dataclass(frozen=True)
class Files:
    events_file: Path
    decisions_file: Path

    @property
    def name(self) -> str:
        return self.decisions_file.name

    def decisions(self) -> Iterator[Decision]:
        for number, line in read_lines(self.decisions_file, "Reading the decisions"):
            try:
                yield parse_decision(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise PaynopayError(
                    f"{self.decisions_file}, line {number} is not a decision ({error}): give"
                    " --decisions the output of `paynopay decide`, or a copy of the decisions topic"
                ) from None

    def partitions(self) -> Iterator[Iterator[LogRecord]]:
        yield read_log(self.events_file, "Reading the events")


@dataclass(frozen=True)
class Topics:
    """Whatever the topics still hold, read outside any group."""

    name: str
    log: Log

    def decisions(self) -> Iterator[Decision]:
        with progress("Reading the decisions", self.log.partitions) as report:
            for partition, (offset, _, data) in messages_of(self.log, "decisions"):
                report(partition)
                try:
                    yield parse_decision(data)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    raise PaynopayError(
                        f"{self.name}, partition {partition}, offset {offset} is not a decision"
                        f" ({error}). Only workers may write there; if a newer one did, upgrade."
                    ) from None

    def partitions(self) -> Iterator[Iterator[LogRecord]]:
        with progress("Reading the events", self.log.partitions) as report:
            for partition in range(self.log.partitions):
                yield self._accepted(partition)
                report(partition + 1)

    def _accepted(self, partition: int) -> Iterator[LogRecord]:
        """Without the start of the log, only the rejects can say what the workers refused."""
        spans = self.log.spans(partition)
        rejects = read_span(self.log, "rejects", partition, spans["rejects"])
        offsets = (parse_reject(data).source_offset for _, _, data in rejects)
        rejected = next(offsets, None)
        for message in read_span(self.log, "events", partition, spans["events"]):
            while rejected is not None and rejected < message[0]:
                rejected = next(offsets, None)
            if rejected != message[0]:
                yield read_record(*message)
