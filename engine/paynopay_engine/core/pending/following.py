"""Takes the accounts' pending fees through a batch's events, once its decisions are made."""

from collections.abc import Callable
from itertools import chain, compress
from math import inf
from operator import attrgetter
from typing import NamedTuple

from paynopay_contracts.decisions import Decision, item_key
from paynopay_contracts.events import Clock, HoldReleased, ItemClosed, Posting
from paynopay_engine.core._kernels.events import NOWHERE, EventRow
from paynopay_engine.core.apply import Batch
from paynopay_engine.core.operating import MOST_CLOCK_SKEW_SECONDS
from paynopay_engine.core.pending.waits import (
    Settlement,
    is_in_grace,
    joined,
    quotes_in,
    settled,
    with_closing_funds,
    with_credit,
)
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.state.layout import Outcome, Pending, StoredQuote
from paynopay_engine.features.attributes import Changes
from paynopay_engine.policy.calendar import BusinessCalendar

# By row: each decision that has pending fees, and its request's own attributes.
Opened = dict[int, tuple[Decision, Changes]]
# Whether a quote ends at this row, given whether it is due. It is asked at least at each clock.
Ends = Callable[[int, StoredQuote, bool], bool]

_owner, _due = attrgetter("event.account_id"), attrgetter("due")


class Ended(NamedTuple):
    """A quote whose wait is over."""

    row: int
    account_id: str
    key: str  # its item's
    quote: StoredQuote
    funds_minor: int  # the account's


def fee_moment(record: LogRecord) -> float:
    """Give the time up to which a record shows that pending fees are due."""
    if record.implied and isinstance(record.event, Clock):
        return record.event.time.timestamp()
    # A worker sends its clock once, and may be ahead of the broker.
    return record.moment(MOST_CLOCK_SKEW_SECONDS if isinstance(record.event, Clock) else 0)


def follow_pending_fees(
    batch: Batch,
    opened: Opened,
    calendar: BusinessCalendar,
    ends: Ends = lambda _row, _quote, is_due: is_due,
) -> list[Ended]:
    """Open and follow the quotes, and take those that end out of the state, in order."""
    state, ended = batch.state, list[Ended]()
    if not (opened or state.pending):
        return ended
    owners = list(map(_owner, batch.records))
    watched = (state.pending.keys() & owners) | {owners[row] for row in opened}
    accounts = {key: _Quotes(key, state.pending.get(key), ended) for key in watched}
    for row in compress(range(len(owners)), map(watched.__contains__, owners)):
        quotes, record = accounts[owners[row]], batch.records[row]
        if not (quotes.by_item or row in opened):
            continue
        moment, facts = fee_moment(record), batch.rows[row]
        if moment >= quotes.next_due or isinstance(record.event, Clock):
            quotes.end(row, moment, ends)
        if facts.followed:
            quotes.follow(record, facts)
            if found := _settlement(batch, row, facts):
                quotes.settle(*found, calendar)
        if row in opened:
            decision, own_attributes = opened[row]
            day = int(batch.accounts.items[facts.item_row].request_day)
            quotes.open(decision, day, own_attributes)
        if moment >= quotes.next_due:
            quotes.end(row, moment, ends)
    for account_id, quotes in accounts.items():
        state.set_pending(account_id, Pending(quotes.by_item, quotes.funds_minor))
    return ended


class _Quotes:
    """One account's. An event that bears on none of them costs the same however many there are."""

    def __init__(self, account_id: str, pending: Pending | None, ended: list[Ended]) -> None:
        self._account_id, self._ended = account_id, ended
        self.by_item = {**pending.quotes} if pending else {}
        self.funds_minor = pending.funds_minor if pending else 0
        self.next_due = self._next_until = inf  # none is sooner
        self._note(*self.by_item.values())

    def open(self, decision: Decision, day: int, own_attributes: Changes) -> None:
        key = item_key(decision.item_id, decision.presentment)
        self.by_item[key] = joined(
            self.by_item.get(key, ()), *quotes_in(decision, day, own_attributes)
        )
        self._note(self.by_item[key])

    def follow(self, record: LogRecord, facts: EventRow) -> None:
        """Keep the funds as each wait ends, and count a credit where it belongs by its date."""
        time, funds_minor, event = float(facts.time), self.funds_minor, record.event
        if time >= self._next_until:
            self._change(lambda one: with_closing_funds(one, time, funds_minor))
        if isinstance(event, Posting) and (credit_minor := event.amount_minor) > 0:
            self._change(lambda one: with_credit(one, time, credit_minor))
        self.funds_minor = int(facts.funds_minor)

    def settle(self, key: str, settlement: Settlement, calendar: BusinessCalendar) -> None:
        if key in self.by_item:
            self.by_item[key] = settled(self.by_item[key], settlement, calendar)
            self._note(self.by_item[key])

    def end(self, row: int, moment: float, ends: Ends) -> None:
        quotes = ((key, one) for key, own in self.by_item.items() for one in own)
        found = [(key, one) for key, one in quotes if ends(row, one, moment >= one.due)]
        for key, quote in sorted(found, key=lambda pair: pair[1].due):
            self._ended.append(Ended(row, self._account_id, key, quote, self.funds_minor))
            self.by_item[key] = tuple(one for one in self.by_item[key] if one is not quote)
            if not self.by_item[key]:
                del self.by_item[key]
        self.next_due = min(map(_due, chain.from_iterable(self.by_item.values())), default=inf)

    def _change(self, changed: Callable[[StoredQuote], StoredQuote]) -> None:
        self.by_item = {key: tuple(map(changed, own)) for key, own in self.by_item.items()}
        self._next_until = inf
        self._note(*self.by_item.values())

    def _note(self, *items: tuple[StoredQuote, ...]) -> None:
        for quote in chain.from_iterable(items):
            self.next_due = min(self.next_due, quote.due)
            if is_in_grace(quote):
                self._next_until = min(self._next_until, quote.until)


def _settlement(batch: Batch, row: int, facts: EventRow) -> tuple[str, Settlement] | None:
    """Give the key of the item that an event clears, ends or empties, and what it does."""
    event, time = batch.records[row].event, float(facts.time)
    if isinstance(event, ItemClosed):
        closure = Settlement(time, event.increment, 0, 0, event.outcome == "returned", True)
        return item_key(event.item_id, event.presentment), closure
    if isinstance(event, HoldReleased) and facts.empties_hold:
        return item_key(event.item_id, event.presentment), Settlement(time, 0, 0, 0, False, False)
    if not isinstance(event, Posting) or not (facts.in_part or facts.outcome != Outcome.OPEN):
        return None
    item_row = facts.item_row if facts.in_part else facts.settled_row
    if item_row != NOWHERE:
        key = item_key(batch.item_id(row, item_row), batch.accounts.items[item_row].presentment)
    elif event.item_id:  # an increment may outlast the account's memory of its hold
        key = item_key(event.item_id, facts.presentment)
    else:
        return None
    balance_minor = int(facts.available_minor + facts.holds_in_balance_minor)
    posted_minor, final = max(0, -event.amount_minor), not facts.in_part
    return key, Settlement(time, 0, posted_minor, balance_minor, not posted_minor, final)
