"""What is held for the items that we paid or sent to review, until the bank's balance has them."""

import numpy as np

from paynopay_engine.compiled import Record, routine
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import (
    HELD,
    IN_DOUBT,
    IN_REVIEW,
    NEVER,
    PAY,
    RELEASED,
    TAKEN_AS_POSTED,
)
from paynopay_engine.core.balances import NO_SEQ
from paynopay_engine.core.intake import is_newer
from paynopay_engine.core.sheet import NOWHERE, Sheet, own_items


@routine
def reserve(sheet: Sheet, step: Record, reservation: int, minor: int, days: int) -> None:
    """Hold this much for the step's item, in place of whatever was held."""
    item, place = sheet.items[step.item], sheet.places[step.slot]
    _change(sheet, step, item, RELEASED)
    if reservation:
        item.reserved_minor = minor
        item.reserved_until = step.today + days if reservation == HELD else NEVER
        place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)
        in_doubt = reservation == HELD and step.may_be_posted
        _change(sheet, step, item, IN_DOUBT if in_doubt else reservation)


@routine
def reserved_before(sheet: Sheet, step: Record) -> int:
    """What stands between the balance and the step's item: a review yields to earlier ones."""
    head, own = sheet.heads[step.slot], sheet.items[step.item]
    minor: int = head.reserved_minor
    if own.reservation == IN_REVIEW:
        end = own_items(sheet, step.slot).stop if head.reviews > 1 else step.item + 1
        for row in range(step.item, end):
            minor -= sheet.items[row].reserved_minor * (sheet.items[row].reservation == IN_REVIEW)
    return minor


@routine
def follow(sheet: Sheet, step: Record) -> None:
    """What an event does to its account's reservations, before any decision that it leads to."""
    if step.followed or step.kind == st.UPDATE:
        return
    step.followed = True
    settled = _settled(sheet, step) if step.outcome else NOWHERE
    if settled != NOWHERE:
        _change(sheet, step, sheet.items[settled], RELEASED)
    if step.kind in (st.REQUEST, st.POSTING):
        _follow_balance(sheet, step)
    if step.kind == st.REQUEST and step.last_item not in (NOWHERE, step.item):
        _lapse(sheet, step, sheet.items[step.last_item])  # its id now means the new item
    place = sheet.places[step.slot]
    if sheet.heads[step.slot].reservations and step.today > place.none_lapse_until:
        place.none_lapse_until = NEVER
        for row in own_items(sheet, step.slot):
            item = sheet.items[row]
            if item.reservation and step.today > item.reserved_until:
                _lapse(sheet, step, item)
            elif item.reservation:
                place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)


@routine
def _lapse(sheet: Sheet, step: Record, item: Record) -> None:
    sheet.places[step.slot].lapsed += item.reservation in (HELD, IN_DOUBT)
    _change(sheet, step, item, RELEASED)


@routine
def _settled(sheet: Sheet, step: Record) -> int:
    """The item that a posting or a closure names, or else the oldest paid one that it fits."""
    head, named = sheet.heads[step.slot], step.presentment > 0
    in_part = named and step.any_presentment and sheet.places[step.slot].presented_again
    if step.outcome == PAY and head.reservations and (in_part or not named):
        newest = is_newer(step, head.latest_minor, head.latest_time, head.latest_seq)
        for row in own_items(sheet, step.slot):
            item = sheet.items[row]
            if item.reservation < HELD or item.amount_minor != -step.amount_minor:
                continue
            # A late posting from before the item's day is in the balance that the item met.
            in_time = newest or item.request_day <= step.day
            if item.name_check == step.name_check if named else in_time:
                return row
    return int(step.last_item)


@routine
def _follow_balance(sheet: Sheet, step: Record) -> None:
    """A balance that moves with no posting to explain it may have moved by items that we paid."""
    head, posts = sheet.heads[step.slot], step.kind == st.POSTING
    moved = step.available_minor - head.latest_minor
    step.stale = not is_newer(step, head.latest_minor, head.latest_time, head.latest_seq)
    counted = step.balance_seq != NO_SEQ
    if posts and not counted and moved == step.amount_minor:
        step.stale = False  # one that is dated by the day alone looks older than the day's requests
    gap = (0 if step.stale else moved) - (step.amount_minor if posts else 0)
    tie = step.balance_seq == head.latest_seq if counted else step.time <= head.latest_time
    if not head.latest_time or (not head.unexplained_minor and (step.stale or (tie and not moved))):
        gap = 0  # it was already in the first balance that we saw
    if not step.stale:
        head.latest_minor, head.latest_seq = step.available_minor, step.balance_seq
        head.latest_time = max(head.latest_time, step.time)
    head.unexplained_minor += gap
    if gap and head.reservations:
        if posts and not head.unexplained_minor:  # the postings have caught up
            _change_paid(sheet, step, TAKEN_AS_POSTED, HELD)
        elif not step.stale and not _take_as_posted(sheet, step, -gap):
            gone_back = not head.unexplained_minor
            _change_paid(sheet, step, TAKEN_AS_POSTED if gone_back else IN_DOUBT, IN_DOUBT)
    elif posts and not (gap or step.stale or head.in_doubt_minor or head.taken_as_posted):
        head.unexplained_minor = 0  # no posting will come for it, as for a change of limit


@routine
def _take_as_posted(sheet: Sheet, step: Record, fall_minor: int) -> bool:
    """If the fall is just the oldest paid items, with or without their fees."""
    amounts_minor = with_fees_minor = 0
    for last in own_items(sheet, step.slot):
        if sheet.items[last].reservation in (HELD, IN_DOUBT):
            amounts_minor += sheet.items[last].amount_minor
            with_fees_minor += sheet.items[last].reserved_minor
            if fall_minor in (amounts_minor, with_fees_minor):
                for row in range(sheet.places[step.slot].first_item, last + 1):
                    if sheet.items[row].reservation in (HELD, IN_DOUBT):
                        _change(sheet, step, sheet.items[row], TAKEN_AS_POSTED)
                return True
            if amounts_minor > fall_minor:
                break
    return False


@routine
def _change_paid(sheet: Sheet, step: Record, up_to: int, reservation: int) -> None:
    """Every reservation from HELD up to this kind."""
    for row in own_items(sheet, step.slot):
        if HELD <= sheet.items[row].reservation <= up_to:
            _change(sheet, step, sheet.items[row], reservation)


@routine
def _change(sheet: Sheet, step: Record, item: Record, reservation: int) -> None:
    if item.reservation == reservation:
        return
    sheet.places[step.slot].changed = True
    if item.reservation == IN_REVIEW:
        step.ended_review = item.presentment
    _count(sheet, step, item, -1)
    item.reservation = reservation
    _count(sheet, step, item, 1)
    if reservation == RELEASED:
        item.reserved_minor = item.reserved_until = 0


@routine
def _count(sheet: Sheet, step: Record, item: Record, change: int) -> None:
    """Add an item's reservation to the account's totals and the partition's, or take it away."""
    head, minor = sheet.heads[step.slot], change * item.reserved_minor
    head.reservations += change * (item.reservation != RELEASED)
    head.reviews += change * (item.reservation == IN_REVIEW)
    head.taken_as_posted += change * (item.reservation == TAKEN_AS_POSTED)
    head.in_doubt_minor += minor * (item.reservation == IN_DOUBT)
    if item.reservation in (RELEASED, TAKEN_AS_POSTED):
        return
    head.reserved_minor += minor
    key = step.partition, np.int64(head.currency), np.int64(item.request_day)
    for row in sheet.exposure:
        if not row.currency or (row.partition, row.currency, row.day) == key:
            row.partition, row.currency, row.day = key
            row.count += change
            row.total_minor += minor
            return
