"""The first pass: check what the bank says, and apply it to its account."""

from typing import NamedTuple

from paynopay_contracts.events import MAX_ATTRIBUTES
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.compiled import Bytes, Record, Table, kernel, put, routine
from paynopay_engine.core import history
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import (
    OPEN,
    OPEN_REQUESTS,
    PAY,
    REPEAT_WINDOW_DAYS,
    RETURN,
    currency_code,
    is_recent,
    is_remembered,
    supersedes,
)
from paynopay_engine.core.sheet import NOWHERE, Sheet, find, tally
from paynopay_engine.core.steps import Refusal

MAX_OPEN_ITEMS = 100_000
MAX_OPEN_MINOR = 5 * MAX_MINOR  # keeps every sum exact as a double
MAX_RECENT_IDS = 1_000_000
_DAY_SECONDS = 86_400
_EARLIEST_TIME = 2 * 365 * _DAY_SECONDS  # 1972, so that a year's windows stay after day 0


class Screen(NamedTuple):
    currencies: Table
    most_open_items: int
    most_recent_ids: int
    trusting: bool  # the events were accepted once, perhaps under another policy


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


@kernel
def take_in(
    sheet: Sheet, steps: Table, screen: Screen, cases: Table, histories: Bytes, name_at: int
) -> int:
    """Set each step's fate, and return the number of cases. The requests' ids follow `name_at`."""
    count = 0
    for step in steps:
        step.item = _known_item(sheet, step)
        step.fate = _screen(sheet, step, screen)
        if step.fate == st.APPLIED:
            sheet.places[step.slot].changed = True
            # An update leaves the clock alone, so today's attributes may precede old postings.
            if step.kind != st.UPDATE:
                _note_time(sheet, step)
            if step.kind == st.REQUEST:
                _request(sheet, step, cases[count])
                put(histories, count * sheet.histories.itemsize, sheet.histories, step.slot, 1)
                sheet.names_at[step.item], step.case = name_at, count
                count += 1
            elif step.kind == st.POSTING:
                _post(sheet, step)
            elif step.kind == st.CLOSURE:
                _close(sheet, step)
        name_at += step.name_bytes
    return count


@routine
def untimely(time: float, taken_at: float) -> int:
    """The fate of an event that no account could take, or APPLIED."""
    if time > taken_at + _DAY_SECONDS:
        return st.FUTURE
    return st.ANCIENT if time < _EARLIEST_TIME else st.APPLIED


@routine
def _screen(sheet: Sheet, step: Record, screen: Screen) -> int:
    """Say why the event must not be applied, if it must not. This changes no account."""
    head = sheet.heads[step.slot]
    fate = st.APPLIED if screen.trusting else untimely(step.time, step.taken_at)
    if fate:
        return fate
    if step.kind == st.ANSWER:
        return st.ANSWERED
    if screen.trusting:
        return st.REPEAT if _is_repeat(sheet, step) else st.APPLIED
    if step.kind in (st.REQUEST, st.POSTING):
        has_terms = False
        for currency in screen.currencies:
            has_terms |= currency == step.currency
        step.known = head.currency
        if not has_terms:
            return st.NO_TERMS
        if head.currency and head.currency != step.currency:
            return st.OTHER_CURRENCY
    if _is_repeat(sheet, step):
        if step.kind != st.REQUEST:
            return st.REPEAT
        step.known = sheet.items[step.item].amount_minor
        return st.REPEAT if step.known == step.amount_minor else st.AMOUNT_CHANGED
    if step.time < head.newest_time - REPEAT_WINDOW_DAYS * _DAY_SECONDS:
        return st.TOO_LATE
    return st.APPLIED if step.kind == st.UPDATE else _over_capacity(head, step, screen)


@routine
def _over_capacity(head: Record, step: Record, screen: Screen) -> int:
    if step.kind == st.REQUEST and (
        head.open_items >= screen.most_open_items
        or head.open_minor + step.amount_minor > MAX_OPEN_MINOR
    ):
        return st.TOO_MUCH_OPEN
    # An event from a later day is let in, because that is what makes old ids expire.
    if head.recent_ids >= screen.most_recent_ids and step.time < head.newest_time + _DAY_SECONDS:
        return st.TOO_MANY_IDS
    return st.APPLIED


@routine
def _is_repeat(sheet: Sheet, step: Record) -> bool:
    if step.kind == st.POSTING:
        row = sheet.posting_index[_posting_place(sheet, step)]
        return row != NOWHERE and is_recent(sheet.heads[step.slot], sheet.postings[row].seen_day)
    if step.item == NOWHERE:
        return False
    item = sheet.items[step.item]
    return bool(item.closed if step.kind == st.CLOSURE else item.amount_minor > 0)


@routine
def _posting_place(sheet: Sheet, step: Record) -> int:
    place, key, check = sheet.places[step.slot], step.posting_key, step.posting_check
    return find(
        sheet.postings, sheet.posting_index, place.first_posting, place.posting_room, key, check
    )


@routine
def _item_place(sheet: Sheet, step: Record) -> int:
    place, key, check = sheet.places[step.slot], step.item_key, step.item_check
    return find(sheet.items, sheet.item_index, place.first_item, place.item_room, key, check)


@routine
def _known_item(sheet: Sheet, step: Record) -> int:
    row: int = sheet.item_index[_item_place(sheet, step)] if step.presentment else NOWHERE
    if row != NOWHERE and is_remembered(sheet.heads[step.slot], sheet.items[row]):
        return row
    return NOWHERE


@routine
def _note_time(sheet: Sheet, step: Record) -> None:
    """Move the account's own clock. Ids that leave the repeat window go when the sheet closes."""
    head, place = sheet.heads[step.slot], sheet.places[step.slot]
    head.newest_time = max(head.newest_time, step.time)
    if step.day > head.newest_day:
        head.newest_day, head.recent_ids = step.day, 0
        for row in range(place.first_posting, place.first_posting + head.postings):
            head.recent_ids += is_recent(head, sheet.postings[row].seen_day)
        for row in range(place.first_item, place.first_item + head.items):
            head.recent_ids += is_remembered(head, sheet.items[row])
        step.item = _known_item(sheet, step)


@routine
def _touch_item(sheet: Sheet, step: Record) -> Record:
    head = sheet.heads[step.slot]
    if step.item == NOWHERE:
        # A forgotten item's row is left as it is: the second pass may have yet to release it.
        step.item = sheet.places[step.slot].first_item + head.items
        sheet.item_index[_item_place(sheet, step)] = step.item
        head.items, head.recent_ids = head.items + 1, head.recent_ids + 1
        new = sheet.items[step.item]
        new.key, new.check, new.presentment = step.item_key, step.item_check, step.presentment
        new.request_day = new.amount_minor = new.name_bytes = new.reserved_minor = 0
        new.outcome, new.closed, new.in_review = OPEN, False, False
    item = sheet.items[step.item]
    item.seen_day = head.newest_day
    return item


@routine
def _is_newest(head: Record, step: Record) -> bool:
    return not head.balance_time or supersedes(
        step.time, step.balance_seq, head.balance_time, head.balance_seq
    )


@routine
def _count_open(sheet: Sheet, slot: int, item: Record, change: int) -> None:
    head, day = sheet.heads[slot], tally(sheet, slot, item.request_day, OPEN_REQUESTS)
    head.open_items += change
    head.open_minor += change * item.amount_minor
    day.count += change
    day.total_minor += change * item.amount_minor


@routine
def _request(sheet: Sheet, step: Record, case: Record) -> None:
    head, item = sheet.heads[step.slot], _touch_item(sheet, step)
    head.currency, step.fate = step.currency, st.CASE
    item.request_day, item.amount_minor = step.day, step.amount_minor
    today = tally(sheet, step.slot, step.day, OPEN_REQUESTS)
    case.offset, case.day, case.currency = step.offset, step.day, step.currency
    case.amount_minor, case.presentment = step.amount_minor, step.presentment
    case.balance_minor = step.available_minor if _is_newest(head, step) else head.available_minor
    case.open_items_today, case.open_today_minor = today.count, today.total_minor
    case.others_open, case.settled, case.force_pay = head.open_items > 0, item.outcome, step.mark
    if item.outcome == OPEN:
        item.name_bytes = step.name_bytes
        _count_open(sheet, step.slot, item, 1)


@routine
def _post(sheet: Sheet, step: Record) -> None:
    head = sheet.heads[step.slot]
    head.currency = step.currency
    row = sheet.places[step.slot].first_posting + head.postings
    sheet.posting_index[_posting_place(sheet, step)] = row
    head.postings, head.recent_ids = head.postings + 1, head.recent_ids + 1
    seen = sheet.postings[row]
    seen.key, seen.check, seen.seen_day = step.posting_key, step.posting_check, head.newest_day
    newest = _is_newest(head, step)
    if newest:
        head.available_minor = step.available_minor
        head.balance_time, head.balance_seq = step.time, step.balance_seq
    history.add_posting(
        sheet.histories[step.slot],
        step.day,
        step.time,
        step.amount_minor,
        step.available_minor,
        step.mark,
        newest,
    )
    if step.presentment:
        _settle(sheet, step, PAY)


@routine
def _close(sheet: Sheet, step: Record) -> None:
    if step.mark:
        history.add_return(sheet.histories[step.slot], step.day)
    _settle(sheet, step, RETURN)
    sheet.items[step.item].closed = True


@routine
def _settle(sheet: Sheet, step: Record, outcome: int) -> None:
    item = _touch_item(sheet, step)
    if item.outcome == OPEN and item.amount_minor:
        _count_open(sheet, step.slot, item, -1)
        step.fate = st.RELEASE
    item.outcome, item.name_bytes = outcome, 0
