"""Which recent decisions another bundle would have made differently.

Each item is decided again on the features, reservations and fee counts that it really met, so
nothing has to be replayed from the start of the log.
"""

from collections.abc import Iterator, Mapping

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import DebitRequest, parse_event
from paynopay_engine.core import (
    Account,
    Bundle,
    Evidence,
    PartitionState,
    Request,
    RequestBatch,
    attributes,
    features_with,
    look_back,
)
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


def _case(
    debit: DebitRequest, day: int, decision: Decision, state: PartitionState, history: bytes
) -> Request:
    timeline = state.attributes.get(debit.account_id, {})
    held, since = attributes.at(timeline, debit.time.timestamp(), debit.attributes)
    return Request(
        offset=decision.source_offset,
        debit=debit,
        day=day,
        balance_minor=decision.balance_used_minor,
        open_items_today=0,
        open_today_minor=0,
        others_open=False,
        settled=None,
        attributes=held,
        attributes_since=since,
        history=history,  # read only for a covered item, which published no features
    )


def _decide_again(
    bundle: Bundle,
    decisions: list[Decision],
    requests: Mapping[int, DebitRequest],
    state: PartitionState,
) -> Iterator[tuple[Decision, Decision]]:
    accounts = {key: Account.read(stored) for key, stored in state.accounts.items()}
    met, found = list[Decision](), list[Request]()
    charged = PartitionState()  # each item gets an account of its own, as it then was
    for decision in reversed(decisions):
        account = accounts[decision.account_id]
        day = account.request_day(decision) or bundle.policy.calendar.day(decision.time)
        for fee in decision.fees:
            if fee.amount_minor:
                account = accounts[decision.account_id] = account.uncharged(day, fee)
        debit = requests.get(decision.source_offset) if decision.revision == 1 else None
        if debit and decision.decided_by != "settled":
            charged.accounts[str(len(met))] = account.tallies_alone()
            met.append(decision)
            found.append(_case(debit, day, decision, state, account.history))
    if met:
        requests = RequestBatch.of(found)
        requests.table["in_doubt_minor"] = [decision.in_doubt_minor for decision in met]
        features = features_with(requests, [decision.feature_values() or {} for decision in met])
        evidence = Evidence(requests, features, bundle.model, bundle.policy.definition)
        rulings = look_back(bundle, evidence, charged, list(charged.accounts))
        yield from zip(met, rulings.decisions(), strict=True)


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
            decisions = [
                decision for decision in decisions if decision.account_id in found[1].accounts
            ]
            pairs += _decide_again(
                bundle, decisions, _requests(log, partition, decisions), found[1]
            )
    return sorted(pairs, key=lambda pair: pair[0].time)
