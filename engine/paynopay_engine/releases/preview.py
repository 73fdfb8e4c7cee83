"""Which recent decisions another bundle would have made differently.

Each item is decided again on the features, reservations and fee counts that it really met, so
nothing has to be replayed from the start of the log.
"""

from collections.abc import Iterator, Mapping

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import DebitRequest, parse_event
from paynopay_engine.core import attributes
from paynopay_engine.core.account import Account, Charges, Item, item_key
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.steps import Case
from paynopay_engine.stream.log import Log, read_span
from paynopay_engine.stream.store import Store, read_accounts


def _recent(log: Log, partition: int, count: int, end: int) -> list[Decision]:
    """Markers take offsets too, so it looks back twice as far as it needs."""
    span = log.spans(partition)["decisions"]
    tail = range(max(span.start, end - 2 * count), min(end, span.stop))
    return [parse_decision(data) for _, _, data in read_span(log, "decisions", partition, tail)][
        -count:
    ]


def _requests(log: Log, partition: int, decisions: list[Decision]) -> dict[int, DebitRequest]:
    offsets = {decision.source_offset for decision in decisions if decision.revision == 1}
    first = max(min(offsets, default=0), log.spans(partition)["events"].start)
    messages = read_span(log, "events", partition, range(first, max(offsets, default=-1) + 1))
    events = ((offset, parse_event(data)) for offset, _, data in messages if offset in offsets)
    return {offset: event for offset, event in events if isinstance(event, DebitRequest)}


def _before(charges: Charges, day: int, decision: Decision) -> Charges:
    """The charges as they were before this decision."""
    uses = dict(charges.get(day, {}))
    for fee in decision.fees:
        if fee.amount_minor and fee.id in uses:
            uses[fee.id] = (uses[fee.id][0] - 1, uses[fee.id][1] - fee.amount_minor)
    return {**charges, day: uses}


def _case(request: DebitRequest, day: int, decision: Decision, account: Account) -> Case:
    held = attributes.at(account.attributes, request.time.timestamp(), request.attributes)
    return Case(
        offset=decision.source_offset,
        request=request,
        day=day,
        balance_minor=decision.balance_used_minor,
        open_items_today=0,
        open_today_minor=0,
        others_open=False,
        settled=None,
        attributes=held,
        history=bytes(account.history),  # read only for a covered item, which published no features
        account=account,
        item=Item(day),
    )


def _decide_again(
    bundle: Bundle,
    decisions: list[Decision],
    requests: Mapping[int, DebitRequest],
    accounts: Mapping[str, Account],
) -> Iterator[tuple[Decision, Decision]]:
    met = []
    for decision in reversed(decisions):
        account = accounts[decision.account_id]
        item = account.items.get(item_key(decision.item_id, decision.presentment))
        day = item.request_day if item else bundle.tariff.calendar.day(decision.time)
        account.charges = _before(account.charges, day, decision)
        if (request := requests.get(decision.source_offset)) and decision.decided_by != "settled":
            met.append((decision, _case(request, day, decision, account), account.charges))
    known = [decision.feature_values() or {} for decision, _, _ in met]
    days = bundle.tariff.policy.min_history_days
    evidence = Evidence([case for _, case, _ in met], bundle.model, days, known)
    for row, (decision, case, charges) in enumerate(met):
        yield decision, decide(bundle, case, evidence, row, 0, charges)


def preview(log: Log, store: Store, bundle: Bundle, count: int) -> list[tuple[Decision, Decision]]:
    """About `count` recent first decisions, each beside the bundle's own, oldest first."""
    pairs: list[tuple[Decision, Decision]] = []
    each = -(-count // log.partitions)
    for partition in range(log.partitions if count else 0):
        if not (checkpoint := store.checkpoint(partition)):
            continue
        decisions = _recent(log, partition, each, checkpoint.offsets["decisions"])
        if found := read_accounts(store, partition, sorted({d.account_id for d in decisions})):
            # Fees are taken off the accounts as read, so the decisions must reach as far.
            start, end = checkpoint.offsets["decisions"], found[0].offsets["decisions"]
            newer = read_span(log, "decisions", partition, range(start, end))
            decisions += [parse_decision(data) for _, _, data in newer]
            decisions = [decision for decision in decisions if decision.account_id in found[1]]
            pairs += _decide_again(
                bundle, decisions, _requests(log, partition, decisions), found[1]
            )
    return sorted(pairs, key=lambda pair: pair[0].time)
