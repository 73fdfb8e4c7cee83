"""What is held for the items that we paid or sent to review, until the bank's balance has them."""

from paynopay_engine.core._kernels.account_tables import (
    ITEMS,
    AccountTables,
    next_alike,
    oldest_alike,
    own_items,
)
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import NOWHERE, EventKind, EventRow
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core.state.layout import NEVER, Outcome, Reservation, StoredItem

_COUNTED = (Reservation.HELD, Reservation.IN_DOUBT)  # paid, and taken off the balance used


@routine
def reserve(
    accounts: AccountTables, event: EventRow, action: Action, minor: int, days: int
) -> None:
    """Hold this much for the event's item, in place of whatever was held, unless it is returned."""
    item, place = accounts.items[event.item_row], accounts.places[event.slot]
    item.latest_offset = event.offset  # a later one than the request's, if this ends a review
    _change(accounts, event, item, Reservation.RELEASED)
    if action == Action.RETURN:
        return
    paid = action == Action.PAY
    item.reserved_minor, item.reserved_until = minor, event.today + days if paid else NEVER
    place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)
    held = Reservation.IN_DOUBT if event.may_be_posted else Reservation.HELD
    _change(accounts, event, item, held if paid else Reservation.IN_REVIEW)


@routine
def reserved_before(accounts: AccountTables, event: EventRow) -> int:
    """Add up what stands between the balance and the item. A review yields only to earlier ones."""
    head, own = accounts.heads[event.slot], accounts.items[event.item_row]
    minor = head.reserved_minor
    if own.reservation == Reservation.IN_REVIEW:
        end = own_items(accounts, event.slot).stop if head.reviews > 1 else event.item_row + 1
        for row in range(event.item_row, end):
            if accounts.items[row].reservation == Reservation.IN_REVIEW:
                minor -= accounts.items[row].reserved_minor
    return minor


@routine
def follow(accounts: AccountTables, event: EventRow) -> None:
    """Apply an event to its account's reservations, before any decision that it leads to."""
    if event.followed or event.kind == EventKind.UPDATE:
        return
    event.followed = True
    settled = _settled(accounts, event) if event.outcome != Outcome.OPEN else NOWHERE
    event.settled_row = settled
    if settled != NOWHERE:
        _change(accounts, event, accounts.items[settled], Reservation.RELEASED)
    if event.kind in (EventKind.REQUEST, EventKind.POSTING):
        _follow_balance(accounts, event)
    if event.kind == EventKind.REQUEST and event.last_item_row not in (NOWHERE, event.item_row):
        _lapse(accounts, event, accounts.items[event.last_item_row])  # its id is now the new item's
    place = accounts.places[event.slot]
    if accounts.heads[event.slot].reservations and event.today > place.none_lapse_until:
        place.none_lapse_until = NEVER
        for row in own_items(accounts, event.slot):
            item = accounts.items[row]
            if item.reservation and event.today > item.reserved_until:
                _lapse(accounts, event, item)
            elif item.reservation:
                place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)


@routine
def _lapse(accounts: AccountTables, event: EventRow, item: StoredItem) -> None:
    accounts.totals[0].lapsed += item.reservation in _COUNTED
    _change(accounts, event, item, Reservation.RELEASED)


@routine
def _settled(accounts: AccountTables, event: EventRow) -> int:
    """Find the item that a posting or a closure names, or else the oldest paid one that it fits."""
    head, named = accounts.heads[event.slot], event.presentment > 0
    in_part = named and event.any_presentment and accounts.places[event.slot].presented_again
    if event.outcome == Outcome.POSTED and head.reservations and (in_part or not named):
        row = oldest_alike(accounts, event.slot, -event.amount_minor)
        while row != NOWHERE:
            item = accounts.items[row]
            fits = item.reservation >= Reservation.HELD and item.amount_minor == -event.amount_minor
            # A late posting from before the item's day is in the balance that the item met.
            in_time = event.newest or item.request_day <= event.day
            if fits and (item.name_check == event.name_check if named else in_time):
                return row
            row = next_alike(accounts, event.slot, row)
    return event.last_item_row


@routine
def _follow_balance(accounts: AccountTables, event: EventRow) -> None:
    """Follow the bank's balance. A move that no posting explains may be items that we paid."""
    head, posts = accounts.heads[event.slot], event.kind == EventKind.POSTING
    # What brings no news was already in the first balance that we saw.
    gap = 0 if event.no_news and not head.unexplained_minor else event.gap_minor
    head.unexplained_minor += gap
    if gap and head.reservations:
        if posts and not head.unexplained_minor:  # the postings have caught up
            _change_paid(accounts, event, Reservation.TAKEN_AS_POSTED, Reservation.HELD)
        elif not event.stale and not _take_as_posted(accounts, event, -gap):
            gone_back = not head.unexplained_minor
            up_to = Reservation.TAKEN_AS_POSTED if gone_back else Reservation.IN_DOUBT
            _change_paid(accounts, event, up_to, Reservation.IN_DOUBT)
    elif posts and not (gap or event.stale or head.in_doubt_minor or head.taken_as_posted):
        head.unexplained_minor = 0  # no posting will come for it, as for a change of limit


@routine
def _take_as_posted(accounts: AccountTables, event: EventRow, fall_minor: int) -> bool:
    """Take the oldest paid items as posted if they, with or without fees, are just the fall."""
    amounts_minor = with_fees_minor = 0
    for last in own_items(accounts, event.slot):
        if accounts.items[last].reservation in _COUNTED:
            amounts_minor += accounts.items[last].amount_minor
            with_fees_minor += accounts.items[last].reserved_minor
            if fall_minor in (amounts_minor, with_fees_minor):
                for row in range(accounts.places[event.slot].first[ITEMS], last + 1):
                    if accounts.items[row].reservation in _COUNTED:
                        _change(accounts, event, accounts.items[row], Reservation.TAKEN_AS_POSTED)
                return True
            if amounts_minor > fall_minor:
                break
    return False


@routine
def _change_paid(
    accounts: AccountTables, event: EventRow, up_to: Reservation, reservation: Reservation
) -> None:
    """Change every reservation that is of a kind from held up to this one."""
    for row in own_items(accounts, event.slot):
        if Reservation.HELD <= accounts.items[row].reservation <= up_to:
            _change(accounts, event, accounts.items[row], reservation)


@routine
def _change(
    accounts: AccountTables, event: EventRow, item: StoredItem, reservation: Reservation
) -> None:
    if item.reservation == reservation:
        return
    accounts.places[event.slot].changed = True
    if item.reservation == Reservation.IN_REVIEW:
        event.ended_review = item.presentment
    _count(accounts, event, item, -1)
    item.reservation = reservation
    _count(accounts, event, item, 1)
    if reservation == Reservation.RELEASED:
        item.reserved_minor = item.reserved_until = 0


@routine
def _count(accounts: AccountTables, event: EventRow, item: StoredItem, change: int) -> None:
    """Add an item's reservation to the account's totals and the partition's, or take it away."""
    head, minor = accounts.heads[event.slot], change * item.reserved_minor
    head.reservations += change * (item.reservation != Reservation.RELEASED)
    head.reviews += change * (item.reservation == Reservation.IN_REVIEW)
    head.taken_as_posted += change * (item.reservation == Reservation.TAKEN_AS_POSTED)
    head.in_doubt_minor += minor * (item.reservation == Reservation.IN_DOUBT)
    if item.reservation in (Reservation.RELEASED, Reservation.TAKEN_AS_POSTED):
        return
    head.reserved_minor += minor
    totals = accounts.totals[0]
    for row in accounts.exposure[: totals.exposure_changes]:
        if row.currency == head.currency and row.day == item.request_day:
            row.count += change
            row.total_minor += minor
            return
    row = accounts.exposure[totals.exposure_changes]
    row.currency, row.day = head.currency, item.request_day
    row.count, row.total_minor = change, minor
    totals.exposure_changes += 1
