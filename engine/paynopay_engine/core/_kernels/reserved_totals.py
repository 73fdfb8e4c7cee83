"""Changes an item's reservation, and with it the totals of its account and its partition."""

from paynopay_engine.core._kernels.account_tables import AccountTables
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import EventRow
from paynopay_engine.core.state.layout import Reservation, StoredItem

COUNTED = (Reservation.HELD, Reservation.IN_DOUBT)  # paid, and taken off the balance used


@routine
def without_fees(item: StoredItem) -> int:
    """Give what is still reserved of the item's own amount."""
    return item.reserved_minor - item.reserved_fees_minor


@routine
def unposted_minor(item: StoredItem) -> int:
    """Give what is sure to come off the balance for an item. A hold may clear for any amount."""
    return without_fees(item) if item.reservation == Reservation.HELD and not item.hold else 0


@routine
def lower(accounts: AccountTables, event: EventRow, item: StoredItem, minor: int) -> None:
    _count(accounts, event, item, -1)
    item.reserved_minor -= minor
    _count(accounts, event, item, 1)


@routine
def change(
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
        item.reserved_minor = item.reserved_fees_minor = item.reserved_until = 0


@routine
def _count(accounts: AccountTables, event: EventRow, item: StoredItem, sign: int) -> None:
    """Add an item's reservation to the account's totals and the partition's, or take it away."""
    head, minor = accounts.heads[event.slot], sign * item.reserved_minor
    head.reservations += sign * (item.reservation != Reservation.RELEASED)
    head.reviews += sign * (item.reservation == Reservation.IN_REVIEW)
    head.taken_as_posted += sign * (item.reservation == Reservation.TAKEN_AS_POSTED)
    head.in_doubt_minor += minor * (item.reservation == Reservation.IN_DOUBT)
    accounts.places[event.slot].unposted_minor += sign * unposted_minor(item)
    if item.reservation in (Reservation.RELEASED, Reservation.TAKEN_AS_POSTED):
        return
    head.reserved_minor += minor
    totals = accounts.totals[0]
    for row in accounts.exposure[: totals.exposure_changes]:
        if row.currency == head.currency and row.day == item.request_day:
            row.count += sign
            row.total_minor += minor
            return
    row = accounts.exposure[totals.exposure_changes]
    row.currency, row.day = head.currency, item.request_day
    row.count, row.total_minor = sign, minor
    totals.exposure_changes += 1
