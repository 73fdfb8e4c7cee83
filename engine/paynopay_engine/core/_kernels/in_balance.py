"""Tells from the moves of the bank's balance which of the items that we paid it already includes.

It may include one as a posting that we have yet to see or, on a card ledger, as a hold.
"""

from paynopay_engine.core._kernels.account_tables import AccountTables, own_items
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import NOT_GIVEN, EventKind, EventRow
from paynopay_engine.core._kernels.reserved_totals import COUNTED, change, without_fees
from paynopay_engine.core.state.layout import Reservation, StoredItem

_OLDEST_FIRST, _NEWEST_FIRST = 1, -1


@routine
def follow_balance(accounts: AccountTables, event: EventRow, clears: bool) -> None:
    """Follow a request's or a posting's balance. `clears` says that it posted an item we paid."""
    head, posts = accounts.heads[event.slot], event.kind == EventKind.POSTING
    # What brings no news was already in the first balance that we saw.
    gap = 0 if event.no_news and not head.unexplained_minor else event.gap_minor
    head.unexplained_minor += gap
    head.marks_holds |= event.hold
    if not event.stale and event.available_minor != NOT_GIVEN:
        head.held_minor = event.held_minor
    head.counts_holds |= clears and not event.stale and gap == -event.amount_minor
    if gap and head.reservations:
        if posts and not head.unexplained_minor:  # the postings have caught up
            _change_paid(accounts, event, Reservation.TAKEN_AS_POSTED, Reservation.HELD)
        elif not event.stale:
            _explain_fall(accounts, event, head.freed_minor - gap)
    elif posts and not (gap or event.stale or head.in_doubt_minor or head.taken_as_posted):
        head.unexplained_minor = 0  # no posting will come for it, as for a change of limit
    if (gap or head.freed_minor) and head.reserved_minor and head.unexplained_minor < 0:
        _explain_whole_fall(accounts, event)
    if gap or posts:
        head.freed_minor = 0


@routine
def _explain_fall(accounts: AccountTables, event: EventRow, fall_minor: int) -> None:
    """Find the paid items that are just this fall. If none are, any may be part of it."""
    head = accounts.heads[event.slot]
    gone_back = not head.unexplained_minor
    if fall_minor:
        explained = _take(accounts, event, fall_minor, _OLDEST_FIRST, False)
        explained = explained or _take_holds(accounts, event, fall_minor)
    else:
        explained = not (gone_back and head.taken_as_posted)
    if not explained:
        up_to = Reservation.TAKEN_AS_POSTED if gone_back else Reservation.IN_DOUBT
        _change_paid(accounts, event, up_to, Reservation.IN_DOUBT)


@routine
def _explain_whole_fall(accounts: AccountTables, event: EventRow) -> None:
    """Look for holds in all that no posting explains: a late posting may have hidden one."""
    head = accounts.heads[event.slot]
    if head.counts_holds or accounts.places[event.slot].has_holds:
        fall_minor = -head.unexplained_minor
        for row in own_items(accounts, event.slot):
            if accounts.items[row].reservation == Reservation.TAKEN_AS_POSTED:
                fall_minor -= without_fees(accounts.items[row])
        _take_holds(accounts, event, fall_minor)


@routine
def _take_holds(accounts: AccountTables, event: EventRow, fall_minor: int) -> bool:
    """A ledger places a hold at once, so one that is not marked is among the newest items."""
    if accounts.places[event.slot].has_holds and _take(
        accounts, event, fall_minor, _OLDEST_FIRST, True
    ):
        return True
    return accounts.heads[event.slot].counts_holds and _take(
        accounts, event, fall_minor, _NEWEST_FIRST, False
    )


@routine
def _take(
    accounts: AccountTables, event: EventRow, fall_minor: int, step: int, holds_only: bool
) -> bool:
    """Take the first paid items as in the balance if they, with or without fees, are the fall."""
    rows = own_items(accounts, event.slot)
    first = rows.start if step == _OLDEST_FIRST else rows.stop - 1
    amounts_minor = with_fees_minor = 0
    for last in range(first, first + step * len(rows), step):
        if _may_be_taken(accounts.items[last], holds_only):
            amounts_minor += without_fees(accounts.items[last])
            with_fees_minor += accounts.items[last].reserved_minor
            if fall_minor in (amounts_minor, with_fees_minor):
                for row in range(first, last + step, step):
                    if _may_be_taken(accounts.items[row], holds_only):
                        change(accounts, event, accounts.items[row], Reservation.TAKEN_AS_POSTED)
                return True
            if amounts_minor > fall_minor:
                break
    return False


@routine
def _may_be_taken(item: StoredItem, holds_only: bool) -> bool:
    return item.reservation in COUNTED and (item.hold or not holds_only)


@routine
def _change_paid(
    accounts: AccountTables, event: EventRow, up_to: Reservation, reservation: Reservation
) -> None:
    """Change every reservation that is of a kind from held up to this one."""
    for row in own_items(accounts, event.slot):
        if Reservation.HELD <= accounts.items[row].reservation <= up_to:
            change(accounts, event, accounts.items[row], reservation)
