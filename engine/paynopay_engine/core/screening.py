"""Why an event must not be applied: it is a repeat, or is refused. This changes no account."""

from typing import NamedTuple

from paynopay_contracts.events import MAX_ATTRIBUTES
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import (
    NOT_RECORDED,
    OPEN,
    REPEAT_WINDOW_DAYS,
    currency_code,
    is_recent,
)
from paynopay_engine.core.calendar import date_of
from paynopay_engine.core.sheet import NOWHERE, Sheet, posting_place
from paynopay_engine.core.steps import Refusal

MAX_OPEN_ITEMS = 100_000
MAX_OPEN_MINOR = 5 * MAX_MINOR  # keeps every sum exact as a double
MAX_RECENT_IDS = 1_000_000
_DAY_SECONDS = 86_400
_EARLIEST_TIME = 2 * 365 * _DAY_SECONDS  # 1972, so that a year's windows stay after day 0
_OWN_ID = "give each item an id of its own, or a higher presentment"


class Screen(NamedTuple):
    currencies: Table
    reservation_days: int
    most_open_items: int
    most_recent_ids: int
    trusting: bool  # the events were accepted once, perhaps under a policy with other currencies


def refusal(fate: int, known: int, currency: str) -> Refusal:
    match fate:
        case st.FUTURE:
            return Refusal("future", "its time is more than a day after it reached the log")
        case st.ANCIENT:
            return Refusal("invalid", "its time is before 1972")
        case st.NO_TERMS:
            return Refusal("currency", f"the policy has no terms for {currency}")
        case st.OTHER_CURRENCY:
            detail = f"it is in {currency}, and the account is in {currency_code(known)}"
            return Refusal("currency", detail)
        case st.AMOUNT_CHANGED:
            detail = f"the item was first requested with the amount {known}"
            return Refusal("amount_changed", detail)
        case st.OTHER_AMOUNT_POSTED:
            return Refusal("amount_changed", f"the item was posted with the amount {known}")
        case st.POSTING_CHANGED:
            return Refusal("amount_changed", f"its posting_id first came with the amount {known}")
        case st.ID_SETTLED:
            detail = f"an item with its id was posted or closed on {date_of(known)}: {_OWN_ID}"
            return Refusal("id_reused", detail)
        case st.ID_LAPSED:
            detail = f"an item with its id was decided on {date_of(known)}: {_OWN_ID}"
            return Refusal("id_reused", detail)
        case st.TOO_LATE:
            detail = f"its time is over {REPEAT_WINDOW_DAYS} days before the account's newest"
            return Refusal("too_late", detail)
    most = {
        st.TOO_MUCH_OPEN: f"{MAX_OPEN_ITEMS:,} open items, of {MAX_OPEN_MINOR:,} minor units in"
        " all: post or close some first",
        st.TOO_MANY_IDS: f"{MAX_RECENT_IDS:,} postings and items in the repeat window",
        st.TOO_MANY_ATTRIBUTES: f"{MAX_ATTRIBUTES:,} attributes",
    }
    return Refusal("account_full", f"an account holds up to {most[fate]}")


@routine
def untimely(time: float, taken_at: float) -> int:
    """The fate of an event that no account could take, or APPLIED."""
    if time > taken_at + _DAY_SECONDS:
        return st.FUTURE
    return st.ANCIENT if time < _EARLIEST_TIME else st.APPLIED


@routine
def fate_of(sheet: Sheet, step: Record, screen: Screen) -> int:
    """A published decision binds. All else is checked in a replay too, as rejects can be lost."""
    head = sheet.heads[step.slot]
    decided = step.published >= st.DECIDED
    fate = st.APPLIED if decided else untimely(step.time, step.taken_at)
    if step.kind == st.ANSWER:
        return fate if fate else st.ANSWERED
    if fate or decided:
        return fate
    if step.kind == st.REQUEST and step.published == st.NO_DECISION and head.decided_by_0_1:
        return st.REPEAT
    if step.kind in (st.REQUEST, st.POSTING):
        has_terms = screen.trusting
        for currency in screen.currencies:
            has_terms |= currency == step.currency
        step.known = head.currency
        if not has_terms:
            return st.NO_TERMS
        if head.currency and head.currency != step.currency:
            return st.OTHER_CURRENCY
    fate = _by_its_id(sheet, step, screen)
    if fate:
        return fate
    if step.time < head.newest_time - REPEAT_WINDOW_DAYS * _DAY_SECONDS:
        return st.TOO_LATE
    return st.APPLIED if step.kind == st.UPDATE else _over_capacity(head, step, screen)


@routine
def _by_its_id(sheet: Sheet, step: Record, screen: Screen) -> int:
    if step.kind == st.POSTING:
        row = sheet.posting_index[posting_place(sheet, step)]
        if row == NOWHERE or not is_recent(step.today, sheet.postings[row].seen_day):
            return st.APPLIED
        step.known = sheet.postings[row].amount_minor
        return st.REPEAT if step.known in (step.amount_minor, NOT_RECORDED) else st.POSTING_CHANGED
    if step.item == NOWHERE:
        return st.APPLIED
    item = sheet.items[step.item]
    if step.kind == st.CLOSURE:
        return st.REPEAT if item.closed else st.APPLIED
    step.known = item.request_day if item.outcome == OPEN else item.outcome_day
    if item.outcome == OPEN and step.day > item.request_day + screen.reservation_days:
        return st.ID_LAPSED
    if item.outcome != OPEN and step.day > max(item.outcome_day, item.request_day):
        return st.ID_SETTLED
    step.known = item.amount_minor
    if item.request_day:
        return st.REPEAT if step.known == step.amount_minor else st.AMOUNT_CHANGED
    return st.APPLIED if step.known in (step.amount_minor, 0) else st.OTHER_AMOUNT_POSTED


@routine
def _over_capacity(head: Record, step: Record, screen: Screen) -> int:
    # An event from a later day is let in, because that is what makes old ids expire.
    if head.recent_ids >= screen.most_recent_ids and step.time < head.newest_time + _DAY_SECONDS:
        return st.TOO_MANY_IDS
    if step.kind == st.REQUEST and (
        head.open_items >= screen.most_open_items
        or head.open_minor + step.amount_minor > MAX_OPEN_MINOR
    ):
        return st.TOO_MUCH_OPEN
    return st.APPLIED
