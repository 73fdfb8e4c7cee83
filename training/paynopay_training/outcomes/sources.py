"""Where past decisions and the events around them are read from: two files, or the topics."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Protocol

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_engine.core import FindBundle, LogRecord, read_record
from paynopay_engine.servers.file import read_log
from paynopay_engine.servers.join import Join, parse_output
from paynopay_engine.servers.log import Log, Topic, messages_of
from paynopay_engine.terminal import progress
from paynopay_training.items.erasures import Erasures, Terms, erasures_in_file, erasures_in_topic
from paynopay_training.items.sources import read_decisions

Partitions = Iterator[Iterator[LogRecord]]  # the events, in parts that share no account


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Partitions]:
        """Give the decisions, each account's in order, and the events, less what was erased."""


@dataclass(frozen=True)
class Files:
    events_file: Path
    decisions_file: Path

    @property
    def name(self) -> str:
        return self.decisions_file.name

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Partitions]:
        ahead, decisions = tee(read_decisions(self.decisions_file))
        erasures = Erasures()
        # With no uncovered item there is no report, and no bundle need have been given.
        if first := next((one for one in ahead if one.added_overdraft_minor), None):
            terms = Terms.of(find_bundle(first.bundle_id).policy)
            erasures = erasures_in_file(self.events_file, terms)
        events = erasures.kept(read_log(self.events_file, "Reading the events"))
        return erasures.kept_decisions(decisions), iter([events])


@dataclass(frozen=True)
class Topics:
    """Whatever the topics still hold, read outside any group."""

    name: str
    log: Log

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Partitions]:
        erasures = [
            erasures_in_topic(self.log, partition, self.log.spans(partition)["events"])
            for partition in range(self.log.partitions)
        ]
        return self._decisions(erasures), self._partitions(erasures)

    def _decisions(self, erasures: list[Erasures]) -> Iterator[Decision]:
        with progress("Reading the decisions", self.log.partitions) as report:
            for partition, message in messages_of(self.log, "decisions"):
                report(partition)
                decision = parse_output(parse_decision, "decisions", partition, message)
                if not erasures[partition].covers(decision.account_id, decision.source_offset):
                    yield decision

    def _partitions(self, erasures: list[Erasures]) -> Partitions:
        with progress("Reading the events", self.log.partitions) as report:
            for partition in range(self.log.partitions):
                yield erasures[partition].kept(self._accepted(partition))
                report(partition + 1)

    def _accepted(self, partition: int) -> Iterator[LogRecord]:
        """Leave out the rejected events: without the log's start, a replay cannot tell them."""
        spans = self.log.spans(partition)
        starts: dict[Topic, int] = {t: span.start for t, span in spans.items() if t != "decisions"}
        with closing(Join(self.log, partition, starts).up_to(spans["events"].stop, spans)) as join:
            yield from (read_record(*row.event) for row in join if row.event and not row.rejected)
