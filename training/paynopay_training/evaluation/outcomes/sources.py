"""Where past decisions and the events around them are read from: two files, or the topics."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import LogRecord, read_record
from paynopay_engine.logfile import read_lines
from paynopay_engine.stream.adapters.file import read_log
from paynopay_engine.stream.join import Join, parse_output
from paynopay_engine.stream.log import Log, Topic, messages_of
from paynopay_engine.terminal import progress


def read_decisions(path: Path) -> Iterator[Decision]:
    for number, line in read_lines(path, "Reading the decisions"):
        try:
            yield parse_decision(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PaynopayError(
                f"{path}, line {number} is not a decision ({error}): give --decisions the output"
                " of `paynopay decide`, or a copy of the decisions topic"
            ) from None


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
        return read_decisions(self.decisions_file)

    def partitions(self) -> Iterator[Iterator[LogRecord]]:
        yield read_log(self.events_file, "Reading the events")


@dataclass(frozen=True)
class Topics:
    """Whatever the topics still hold, read outside any group."""

    name: str
    log: Log

    def decisions(self) -> Iterator[Decision]:
        with progress("Reading the decisions", self.log.partitions) as report:
            for partition, message in messages_of(self.log, "decisions"):
                report(partition)
                yield parse_output(parse_decision, "decisions", partition, message)

    def partitions(self) -> Iterator[Iterator[LogRecord]]:
        with progress("Reading the events", self.log.partitions) as report:
            for partition in range(self.log.partitions):
                yield self._accepted(partition)
                report(partition + 1)

    def _accepted(self, partition: int) -> Iterator[LogRecord]:
        """Leave out the rejected events: without the log's start, a replay cannot tell them."""
        spans = self.log.spans(partition)
        starts: dict[Topic, int] = {t: span.start for t, span in spans.items() if t != "decisions"}
        with closing(Join(self.log, partition, starts).up_to(spans["events"].stop, spans)) as join:
            yield from (read_record(*row.event) for row in join if row.event and not row.rejected)
