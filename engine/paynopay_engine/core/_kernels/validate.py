"""Why an event must not be applied: it is a repeat, or is rejected. This changes no account."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.core._kernels.account_tables import AccountTables, find_posting, is_recent
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import NOWHERE, EventKind, EventRow, Replayed, Status
from paynopay_engine.core.state.layout import NOT_RECORDED, Head, Outcome

MAX_OPEN_ITEMS = 100_000
MAX_OPEN_MINOR = 5 * MAX_MINOR  # keeps every sum exact as a double
MAX_RECENT_IDS = 1_000_000
_DAY_SECONDS = 86_400
_EARLIEST_TIME = 2 * 365 * _DAY_SECONDS  # 1972, so that a year's windows stay after day 0


class Limits(NamedTuple):
    currencies: NDArray[np.uint32]
    reservation_days: int
    most_open_items: int
    most_recent_ids: int
    replaying: bool  # the events were accepted once, perhaps under a policy with other currencies


@routine
def is_timely(time: float, taken_at: float) -> bool:
    """Say whether some account could take an event of this time."""
    return _EARLIEST_TIME <= time <= taken_at + _DAY_SECONDS


@routine
def validate(accounts: AccountTables, event: EventRow, limits: Limits) -> Status:
    """Give an event's status. A replay checks all but decided events, as rejects can be lost."""
    head = accounts.heads[event.slot]
    decided = event.replayed >= Replayed.DECIDED
    if not (decided or is_timely(event.time, event.taken_at)):
        return Status.FUTURE if event.time > event.taken_at + _DAY_SECONDS else Status.ANCIENT
    if event.kind == EventKind.REVIEW:
        return Status.FOR_REVIEW
    if decided:
        return Status.APPLIED
    undecided = event.kind == EventKind.REQUEST and event.replayed == Replayed.WITHOUT_DECISION
    if undecided and head.decided_by_0_1:
        return Status.REPEAT
    if event.kind in (EventKind.REQUEST, EventKind.POSTING):
        has_terms = limits.replaying
        for currency in limits.currencies:
            has_terms |= currency == event.currency
        event.contradicted = head.currency
        if not has_terms:
            return Status.NO_TERMS
        if head.currency and head.currency != event.currency:
            return Status.OTHER_CURRENCY
    status = _by_its_id(accounts, event, limits)
    if status != Status.APPLIED:
        return status
    if event.time < head.newest_time - REPEAT_WINDOW_DAYS * _DAY_SECONDS:
        return Status.TOO_LATE
    return Status.APPLIED if event.kind == EventKind.UPDATE else _over_capacity(head, event, limits)


@routine
def _by_its_id(accounts: AccountTables, event: EventRow, limits: Limits) -> Status:
    if event.kind == EventKind.POSTING:
        row = find_posting(accounts, event)
        if row == NOWHERE or not is_recent(event.today, accounts.postings[row].seen_day):
            return Status.APPLIED
        event.contradicted = accounts.postings[row].amount_minor
        same = event.contradicted in (event.amount_minor, NOT_RECORDED)
        return Status.REPEAT if same else Status.POSTING_CHANGED
    if event.item_row == NOWHERE:
        if event.kind == EventKind.REQUEST and event.ended_hold_row != NOWHERE:
            event.contradicted = accounts.items[event.ended_hold_row].outcome_day
            return Status.ID_SETTLED if event.day > event.contradicted else Status.APPLIED
        return Status.APPLIED
    item = accounts.items[event.item_row]
    if event.kind == EventKind.CLOSURE:
        return Status.REPEAT if item.closed else Status.APPLIED
    if event.kind == EventKind.RELEASE:
        event.contradicted = item.amount_minor
        return Status.REPEAT if item.amount_minor == event.amount_minor else Status.RELEASE_CHANGED
    event.contradicted = item.request_day if item.outcome == Outcome.OPEN else item.outcome_day
    if item.outcome == Outcome.OPEN and event.day > item.request_day + limits.reservation_days:
        return Status.ID_LAPSED
    if item.outcome != Outcome.OPEN and event.day > max(item.outcome_day, item.request_day):
        return Status.ID_SETTLED
    event.contradicted = item.amount_minor
    if item.request_day:
        return Status.REPEAT if event.contradicted == event.amount_minor else Status.AMOUNT_CHANGED
    fits = event.hold or item.amount_minor in (event.amount_minor, 0)
    return Status.APPLIED if fits else Status.OTHER_AMOUNT_POSTED


@routine
def _over_capacity(head: Head, event: EventRow, limits: Limits) -> Status:
    # An event from a later day is let in, because that is what makes old ids expire.
    if head.recent_ids >= limits.most_recent_ids and event.time < head.newest_time + _DAY_SECONDS:
        return Status.TOO_MANY_IDS
    if event.kind == EventKind.REQUEST and (
        head.open_items >= limits.most_open_items
        or head.open_minor + event.amount_minor > MAX_OPEN_MINOR
    ):
        return Status.TOO_MUCH_OPEN
    return Status.APPLIED
