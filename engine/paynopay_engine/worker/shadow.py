"""A challenger that decides the live events on its own state and topics, and changes nothing."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing

import msgspec
from prometheus_client import CollectorRegistry, Counter

from paynopay_contracts.decisions import Action
from paynopay_engine.core import BatchResult
from paynopay_engine.servers.log import Log, Reader, read_span
from paynopay_engine.worker.loop import Worker
from paynopay_engine.worker.metrics import Served

_MOST_WAITING = 100_000  # for each partition, when the live workers are far behind


class _Brief(msgspec.Struct, gc=False):
    source_offset: int
    action: Action
    revision: int = 1
    halted: bool = False


_parse_brief = msgspec.json.Decoder(_Brief).decode


def first_decision_from(log: Log, partition: int, source_offset: int) -> int:
    """Find, by halving, where to start reading for the decisions on events from this one on."""
    span = log.spans(partition)["decisions"]
    low, high = span.start, span.stop
    while high - low > 2_000:
        middle = (low + high) // 2
        with closing(read_span(log, "decisions", partition, range(middle, high))) as messages:
            found = next(messages, None)
        if found and _parse_brief(found[2]).source_offset < source_offset:
            low = found[0] + 1
        else:
            high = middle
    return low


class _Pairing:
    """One partition's shadow decisions, waiting for the live ones on the same events."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.shadow: deque[_Brief] = deque(maxlen=_MOST_WAITING)
        self._live: deque[_Brief] = deque()

    def pairs(self) -> Iterator[tuple[Action, Action]]:
        while self.shadow:
            if not self._live:
                if not (messages := self.reader.read(2_000)):
                    return
                briefs = (_parse_brief(data) for _, _, data in messages)
                self._live.extend(brief for brief in briefs if brief.revision == 1)
                continue
            ours, theirs = self.shadow[0], self._live[0]
            if ours.source_offset <= theirs.source_offset:
                self.shadow.popleft()
            if ours.source_offset >= theirs.source_offset:
                self._live.popleft()
            if ours.source_offset == theirs.source_offset and not theirs.halted:
                yield theirs.action, ours.action


class Agreement:
    """Counts how the shadow's first decisions compare with the live ones."""

    def __init__(self, live: Log, registry: CollectorRegistry) -> None:
        self._live = live
        self._pairings: dict[int, _Pairing] = {}
        self._compared = Counter(
            "paynopay_shadow_comparisons",
            "Items that both the live bundle and this shadow decided.",
            ["live", "shadow", "agree"],
            registry=registry,
        )

    def add(self, partition: int, result: BatchResult) -> None:
        for offset, kind in zip(result.offsets, result.labels, strict=True):
            if partition not in self._pairings:
                start = first_decision_from(self._live, partition, offset)
                reader = self._live.reader("decisions", partition, start)
                self._pairings[partition] = _Pairing(reader)
            if kind.decided_by != "deadline":
                self._pairings[partition].shadow.append(_Brief(offset, kind.action))

    def compare(self) -> None:
        for pairing in self._pairings.values():
            for live, shadow in pairing.pairs():
                self._compared.labels(live, shadow, str(live == shadow).lower()).inc()

    def forget(self) -> None:
        for pairing in self._pairings.values():
            pairing.reader.close()
        self._pairings = {}


class ShadowWorker(Worker):
    agreement: Agreement

    def _committed(self, served: list[Served], committed_at: float) -> None:
        super()._committed(served, committed_at)
        for one in served:
            self.agreement.add(one.partition, one.result)

    def _observe(self) -> None:
        super()._observe()
        self.agreement.compare()

    def _send_clocks(self) -> None:
        """A shadow never writes to the events topic. The bank's own postings end its reviews."""

    def _drop(self) -> None:
        super()._drop()
        self.agreement.forget()
