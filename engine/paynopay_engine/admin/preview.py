"""Which recent decisions another bundle would have made differently.

Each item is decided again on the features, reservations and fee counts that it really met, so
nothing has to be replayed from the start of the log.
"""

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import DebitRequest, parse_event
from paynopay_engine.core import (
    Bundle,
    decide_again,
)
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Log, read_span
from paynopay_engine.servers.store import Store, read_accounts


def _recent(log: Log, partition: int, count: int, end: int) -> list[Decision]:
    """Markers take offsets too, so it looks back twice as far as it needs."""
    span = log.spans(partition)["decisions"]
    tail = range(max(span.start, end - 2 * count), min(end, span.stop))
    return _decisions(log, partition, tail)[-count:]


def _decisions(log: Log, partition: int, span: range) -> list[Decision]:
    messages = read_span(log, "decisions", partition, span)
    return [parse_output(parse_decision, "decisions", partition, one) for one in messages]


def _requests(log: Log, partition: int, decisions: list[Decision]) -> dict[int, DebitRequest]:
    offsets = {decision.source_offset for decision in decisions if decision.revision == 1}
    first = max(min(offsets, default=0), log.spans(partition)["events"].start)
    messages = read_span(log, "events", partition, range(first, max(offsets, default=-1) + 1))
    events = ((offset, parse_event(data)) for offset, _, data in messages if offset in offsets)
    return {offset: event for offset, event in events if isinstance(event, DebitRequest)}


def preview(log: Log, store: Store, bundle: Bundle, count: int) -> list[tuple[Decision, Decision]]:
    """About `count` recent first decisions, each beside the bundle's own, oldest first.

    Those of a halt are left out.
    """
    pairs: list[tuple[Decision, Decision]] = []
    each = -(-count // log.partitions)
    for partition in range(log.partitions if count else 0):
        if not (checkpoint := store.checkpoint(partition)):
            continue
        decisions = _recent(log, partition, each, checkpoint.offsets["decisions"])
        if found := read_accounts(store, partition, sorted({d.account_id for d in decisions})):
            # Fees are taken off the accounts as read, so the decisions must reach as far.
            start, end = checkpoint.offsets["decisions"], found[0].offsets["decisions"]
            decisions += _decisions(log, partition, range(start, end))
            decisions = [
                decision for decision in decisions if decision.account_id in found[1].accounts
            ]
            pairs += decide_again(bundle, decisions, _requests(log, partition, decisions), found[1])
    pairs = [(was, now) for was, now in pairs if not was.halted]
    return sorted(pairs, key=lambda pair: pair[0].time)
