"""Confirm that published decisions are what their own bundles give on the log.

Each is decided again on the state that the published decisions before it left, so one difference
does not spread to the rest of its account.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import chain
from operator import attrgetter

import msgspec

from paynopay_contracts.decisions import (
    Decision,
    Reject,
    encode_output,
    parse_decision,
    parse_reject,
)
from paynopay_contracts.events import AccountEvent, DebitRequest
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle, FindBundle
from paynopay_engine.core.engine import Engine, Published
from paynopay_engine.core.steps import Entry
from paynopay_engine.replay import in_batches
from paynopay_engine.stream.log import Log, Topic, read_span
from paynopay_engine.stream.partition import Partition

_PROBABILITY_TOLERANCE = 1.5e-6  # another processor may round the sixth decimal the other way


@dataclass(frozen=True)
class Finding:
    offset: int
    difference: str | None  # None when the decision was reproduced


def _difference(published: Decision, replayed: Decision | None) -> str | None:
    if replayed is None:
        return "a decision was published, and the replay makes none"
    was, now = (msgspec.json.decode(encode_output(one)) for one in (published, replayed))
    if None not in (was["probability"], now["probability"]):
        close = abs(was["probability"] - now["probability"]) <= _PROBABILITY_TOLERANCE
        now["probability"] = was["probability"] if close else now["probability"]
    for fields in (was, now):
        fields |= {f"features.{k}": v for k, v in (fields.pop("features") or {}).items()}
    differing = [key for key in was | now if was.get(key) != now.get(key)]
    said = [f"{key} was {was.get(key)!r}, and replays as {now.get(key)!r}" for key in differing[:3]]
    return (
        f"{published.account_id!r}, item {published.item_id!r}: {'; '.join(said)}" if said else None
    )


def _outputs(log: Log, partition: Partition) -> Iterator[Decision | Reject]:
    spans, number = log.spans(partition.number), partition.number

    def values(topic: Topic) -> Iterator[bytes]:
        span = range(partition.offsets[topic], spans[topic].stop)
        return (data for _, _, data in read_span(log, topic, number, span))

    decisions: Iterator[Decision | Reject] = map(parse_decision, values("decisions"))
    rejects: Iterator[Decision | Reject] = map(parse_reject, values("rejects"))
    return iter(merge(decisions, rejects, key=attrgetter("source_offset")))


def verify_partition(
    log: Log,
    partition: Partition,
    end: int,
    find_bundle: FindBundle,
    wanted: Callable[[Decision], bool],
) -> Iterator[Finding]:
    """From the partition's offsets to `end`. Reads the topics, and writes nothing."""
    events = read_span(log, "events", partition.number, range(partition.offsets["events"], end))
    outputs = _outputs(log, partition)
    ahead = next(outputs, None)
    for messages in in_batches(events):
        published: dict[int, Decision | Reject] = {}
        while ahead and ahead.source_offset <= messages[-1][0]:
            if (
                ahead.source_offset in published
                or ahead.source_offset < partition.offsets["events"]
            ):
                yield Finding(ahead.source_offset, "it was answered more than once")
            else:
                published[ahead.source_offset] = ahead
            ahead = next(outputs, None)
        entries, checked = partition.read(messages)[0], set()
        partition.offsets["events"] = messages[-1][0] + 1
        for bundle_id, some in _by_bundle(entries, published, wanted):
            bundle = None if bundle_id is None else find_bundle(bundle_id)
            for finding in _replay(partition.engine, some, published, bundle):
                checked.add(finding.offset)
                yield finding
        for offset, output in published.items():
            if isinstance(output, Decision) and wanted(output) and offset not in checked:
                yield Finding(offset, _difference(output, None))
    # A second run over the same events would have left its outputs after the first run's.
    for output in chain([ahead] if ahead else [], outputs):
        if output.source_offset < end:
            yield Finding(output.source_offset, "it was answered more than once")


def _by_bundle(
    entries: list[Entry], published: Published, wanted: Callable[[Decision], bool]
) -> Iterator[tuple[str | None, list[Entry]]]:
    """Stretches whose decisions all name one bundle, or are all unwanted."""
    start, named = 0, None
    for at, entry in enumerate(entries):
        if isinstance(decision := published.get(entry.offset), Decision):
            bundle_id = decision.bundle_id if wanted(decision) else None
            if bundle_id != named:
                yield named, entries[start:at]
                start, named = at, bundle_id
    yield named, entries[start:]


def _replay(
    engine: Engine, entries: Sequence[Entry], published: Published, bundle: Bundle | None
) -> Iterator[Finding]:
    """Decide the entries on a copy of their accounts, then move on as was published."""
    outputs = [published.get(entry.offset) for entry in entries]
    decisions = {one.source_offset: one for one in outputs if isinstance(one, Decision)}
    if bundle and decisions:
        accepted = [e for e, one in zip(entries, outputs, strict=True) if type(one) is not Reject]
        again = _decide_again(engine.book, accepted, bundle)
        findings = [Finding(at, _difference(one, again.get(at))) for at, one in decisions.items()]
        # After a difference the copy is astray, so each half is taken on its own.
        astray = again.keys() != decisions.keys() or any(one.difference for one in findings)
        if astray and len(entries) > 1:
            for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
                yield from _replay(engine, half, published, bundle)
            return
        yield from findings
    for entry in engine.retrace(entries, published):
        assert isinstance(entry.event, DebitRequest)
        item = f"{entry.event.account_id!r}, item {entry.event.item_id!r}"
        yield Finding(entry.offset, f"{item}: it has no decision")


def _decide_again(book: Book, entries: list[Entry], bundle: Bundle) -> dict[int, Decision]:
    entries = [entry for entry in entries if isinstance(entry.event, AccountEvent)]
    named = {getattr(entry.event, "account_id", "") for entry in entries}
    copy = Book(book.partition)
    copy.load(book.stored({k: book.accounts[k] for k in named if k in book.accounts}).items())
    outcome = Engine(copy, bundle, lambda _: bundle).process(entries, trusting=True)
    return {decision.source_offset: decision for decision in outcome.decisions}
