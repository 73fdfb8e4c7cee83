"""Compares what workers left in Kafka and Redis with one undisturbed pass over the same events."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice

from paynopay_contracts.decisions import (
    Decision,
    Reject,
    encode_output,
    parse_decision,
    parse_reject,
)
from paynopay_contracts.events import Clock
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Bundle
from paynopay_engine.stream.log import Log, read_span, settled_offset
from paynopay_engine.stream.partition import Partition
from paynopay_engine.stream.store import Store

Print = tuple[str | int, bytes]  # which output it is, and a hash of all its bytes
_BATCH = 5_000


@dataclass
class Tally:
    expected: int = 0
    lost: int = 0
    doubled: int = 0
    different: int = 0  # altered, out of order, or not expected at all

    @property
    def wrong(self) -> int:
        return self.lost + self.doubled + self.different

    def compare(self, expected: list[Print], found: Iterable[Print]) -> None:
        wanted = {key: (rank, digest) for rank, (key, digest) in enumerate(expected)}
        seen, last = set(), -1
        for key, digest in found:
            if key in seen:
                self.doubled += 1
                continue
            seen.add(key)
            rank, wanted_digest = wanted.get(key, (last, None))
            self.different += digest != wanted_digest or rank < last
            last = rank
        self.expected += len(expected)
        self.lost += len(wanted.keys() - seen)


@dataclass
class Audit:
    events: int = 0
    decided_by: Counter[str] = field(default_factory=Counter)
    tallies: dict[str, Tally] = field(
        default_factory=lambda: {name: Tally() for name in ("decisions", "rejects", "accounts")}
    )

    @property
    def wrong(self) -> int:
        return sum(tally.wrong for tally in self.tallies.values())


def audit(log: Log, store: Store, bundle: Bundle) -> Audit:
    """Audit a log that workers have drained, and that they have since left cleanly.

    The reference is the events topic as it stands, since workers may write events too. A clock
    that one of them sent as it left still waits for the next worker, and is left out.
    """
    result = Audit()
    for number in range(log.partitions):
        spans, end = log.spans(number), settled_offset(log, number) or 0
        reference = Partition(number, log.partitions, None, bundle, BundleRegistry(None, bundle))
        decisions: list[Print] = []
        rejects: list[Print] = []
        events = read_span(log, "events", number, spans["events"])
        while batch := list(islice(events, _BATCH)):
            records = reference.read(batch)[0]
            taken = [e for e in records if e.offset < end or not isinstance(e.event, Clock)]
            outcome = reference.engine.process(taken)
            result.events += len(batch)
            result.decided_by.update(kind.decided_by for kind in outcome.labels)
            decisions += map(_print, outcome.decisions, outcome.messages)
            rejects += (_print(r, encode_output(r)) for r in outcome.rejects)
        found = (data for _, _, data in read_span(log, "decisions", number, spans["decisions"]))
        result.tallies["decisions"].compare(
            decisions, (_print(parse_decision(d), d) for d in found)
        )
        found = (data for _, _, data in read_span(log, "rejects", number, spans["rejects"]))
        result.tallies["rejects"].compare(rejects, (_print(parse_reject(d), d) for d in found))
        _compare_accounts(reference, store, result.tallies["accounts"])
    return result


def _print(output: Decision | Reject, data: bytes) -> Print:
    key = output.decision_id if isinstance(output, Decision) else output.source_offset
    return key, sha256(data).digest()


def _compare_accounts(reference: Partition, store: Store, tally: Tally) -> None:
    number, state = reference.number, reference.state
    tally.expected += len(state.accounts)
    checkpoint = store.checkpoint(number)
    if checkpoint is None:
        tally.lost += len(state.accounts)
        return
    stored = store.read({number: (checkpoint.offsets["events"], list(state.accounts))})[number]
    for account, data in zip(state.stored(state.accounts).values(), stored, strict=True):
        tally.lost += data is None
        tally.different += data is not None and data != account
    tally.different += checkpoint.exposure != state.exposure
