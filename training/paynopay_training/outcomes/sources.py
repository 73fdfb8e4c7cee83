"""Where past decisions and the events around them are read from: two files, or the topics."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Protocol

from paynopay_contracts.charges import Charge, parse_charge
from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import FindBundle, LogRecord, read_record
from paynopay_engine.servers.join import Join, parse_output
from paynopay_engine.servers.log import Log, Topic, messages_of
from paynopay_engine.terminal import progress
from paynopay_training.items.erasures import Erasures, Terms, erasures_in_file, erasures_in_topic
from paynopay_training.items.sources import LogFile, Records, read_outputs
from paynopay_training.items.sources import Source as Events


class Source(Protocol):
    @property
    def name(self) -> str: ...

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Events]:
        """Give the decisions, each account's in order, and the events, less what was erased."""

    def charges(self) -> Iterator[Charge]:
        """Give the ends of pending fees. Called only if some decision has one."""


@dataclass(frozen=True)
class Files:
    events_file: Path
    decisions_file: Path
    charges_file: Path | None = None

    @property
    def name(self) -> str:
        return self.decisions_file.name

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Events]:
        ahead, decisions = tee(read_outputs(self.decisions_file, parse_decision, "decision"))
        erasures = Erasures()
        # With no uncovered item there is no report, and no bundle need have been given.
        if first := next((one for one in ahead if one.added_overdraft_minor), None):
            terms = Terms.of(find_bundle(first.bundle_id).policy)
            erasures = erasures_in_file(self.events_file, terms)
        return erasures.kept_decisions(decisions), LogFile(self.events_file, erasures)

    def charges(self) -> Iterator[Charge]:
        if not self.charges_file:
            raise PaynopayError(
                f"{self.name} has pending fees: give --charges the file that `paynopay decide"
                " --charges` wrote, or a copy of the charges topic"
            )
        return read_outputs(self.charges_file, parse_charge, "charge")


@dataclass(frozen=True)
class Topics:
    """Whatever the topics still hold, read outside any group."""

    name: str
    log: Log

    def read(self, find_bundle: FindBundle) -> tuple[Iterator[Decision], Events]:
        erasures = [
            erasures_in_topic(self.log, partition, self.log.span("events", partition))
            for partition in range(self.log.partitions)
        ]
        readers = [partial(self._accepted, *one) for one in enumerate(erasures)]
        events = sum(len(self.log.span("events", number)) for number in range(len(readers)))
        return self._decisions(erasures), Records("the events", events, readers)

    def charges(self) -> Iterator[Charge]:
        for partition, message in messages_of(self.log, "charges"):
            yield parse_output(parse_charge, "charges", partition, message)

    def _decisions(self, erasures: list[Erasures]) -> Iterator[Decision]:
        with progress("Reading the decisions", self.log.partitions) as report:
            for partition, message in messages_of(self.log, "decisions"):
                report(partition)
                decision = parse_output(parse_decision, "decisions", partition, message)
                if not erasures[partition].covers(decision.account_id, decision.source_offset):
                    yield decision

    def _accepted(self, partition: int, erasures: Erasures) -> Iterator[LogRecord]:
        """Leave out the rejected events: without the log's start, a replay cannot tell them."""
        spans = self.log.spans(partition)
        starts: dict[Topic, int] = {topic: spans[topic].start for topic in ("events", "rejects")}
        with closing(Join(self.log, partition, starts).up_to(spans["events"].stop, spans)) as join:
            accepted = (read_record(*row.event) for row in join if row.event and not row.rejected)
            yield from erasures.kept(accepted)
