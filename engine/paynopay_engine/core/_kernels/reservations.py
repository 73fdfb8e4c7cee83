"""What is held for the items that we paid or sent to review, until the bank's balance has them."""

from paynopay_engine.core._kernels.account_tables import (
    AccountTables,
    hold_key,
    next_alike,
    oldest_alike,
    own_items,
)
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import NOWHERE, EventKind, EventRow
from paynopay_engine.core._kernels.in_balance import follow_balance
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.reserved_totals import COUNTED, change, lower, without_fees
from paynopay_engine.core.state.layout import (
    NEVER,
    Head,
    Outcome,
    PostingKind,
    Reservation,
    StoredItem,
)

_ALL = 2**62


@routine
def reserve(
    accounts: AccountTables, event: EventRow, action: Action, minor: int, days: int
) -> None:
    """Hold this much for the event's item, in place of whatever was held, unless it is returned."""
    item, place = accounts.items[event.item_row], accounts.places[event.slot]
    item.latest_offset = event.offset  # a later one than the request's, if this ends a review
    in_review = item.reservation == Reservation.IN_REVIEW
    lowered_minor = item.amount_minor - without_fees(item) if in_review else 0
    change(accounts, event, item, Reservation.RELEASED)
    if action == Action.RETURN:
        return
    paid = action == Action.PAY
    item.reserved_minor, item.reserved_fees_minor = minor - lowered_minor, minor - item.amount_minor
    item.reserved_until = event.today + days if paid else NEVER
    place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)
    held = Reservation.IN_DOUBT if event.may_be_posted else Reservation.HELD
    change(accounts, event, item, held if paid else Reservation.IN_REVIEW)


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
    return minor + _held_beyond_ours(accounts, event, minor)


@routine
def _held_beyond_ours(accounts: AccountTables, event: EventRow, reserved_minor: int) -> int:
    """Give what the bank says it holds and we do not: ours has lapsed, or was never made."""
    head = accounts.heads[event.slot]
    beyond_minor = event.held_minor if event.uses_own_balance else head.held_minor
    if not (beyond_minor and head.marks_holds):
        return max(0, beyond_minor - reserved_minor)
    for row in own_items(accounts, event.slot):
        if accounts.items[row].hold and accounts.items[row].reservation in COUNTED:
            beyond_minor -= without_fees(accounts.items[row])
    return max(0, beyond_minor)


@routine
def follow(accounts: AccountTables, event: EventRow) -> None:
    """Apply an event to its account's reservations, before any decision that it leads to."""
    if event.followed or event.kind == EventKind.UPDATE:
        return
    event.followed = True
    settled = _settled(accounts, event) if event.outcome != Outcome.OPEN else NOWHERE
    event.settled_row, clears = settled, False
    if settled != NOWHERE:
        was_paid = accounts.items[settled].reservation >= Reservation.HELD
        clears = was_paid and event.outcome == Outcome.POSTED
        _free(accounts, event, accounts.items[settled], _ALL)
    place, named = accounts.places[event.slot], event.presentment > 0
    ends_hold = event.outcome != Outcome.OPEN and named and not event.increment
    if event.in_part:
        _free_hold(accounts, event, event.item_row, abs(event.amount_minor))
    elif ends_hold and place.has_increments:
        _free_hold(accounts, event, settled, _ALL)
    if event.kind in (EventKind.REQUEST, EventKind.POSTING):
        follow_balance(accounts, event, clears)
        _follow_incoming(accounts.heads[event.slot], event)
    if place.has_holds and event.outcome == Outcome.POSTED and not named and settled == NOWHERE:
        _doubt_holds(accounts, event)
    if event.kind == EventKind.REQUEST and event.last_item_row not in (NOWHERE, event.item_row):
        _lapse(accounts, event, accounts.items[event.last_item_row])  # its id is now the new item's
    if accounts.heads[event.slot].reservations and event.today > place.none_lapse_until:
        place.none_lapse_until = NEVER
        for row in own_items(accounts, event.slot):
            item = accounts.items[row]
            if item.reservation and event.today > item.reserved_until:
                _lapse(accounts, event, item)
            elif item.reservation:
                place.none_lapse_until = min(place.none_lapse_until, item.reserved_until)


@routine
def _follow_incoming(head: Head, event: EventRow) -> None:
    """Any credit, or any rise that no posting explains, may be the money that was on its way."""
    if event.incoming_minor:
        head.incoming_minor = max(0, event.incoming_minor)
    elif head.incoming_minor:
        credit_minor = event.amount_minor if event.kind == EventKind.POSTING else 0
        risen_minor = max(0, credit_minor) + max(0, event.gap_minor)
        head.incoming_minor = max(0, head.incoming_minor - risen_minor) if head.reservations else 0


@routine
def note_funds(accounts: AccountTables, event: EventRow) -> None:
    """Say how the account stands after an event and its decision, for the fees that wait."""
    head, place = accounts.heads[event.slot], accounts.places[event.slot]
    event.holds_in_balance_minor = 0
    if place.has_holds and (head.taken_as_posted or (head.counts_holds and head.in_doubt_minor)):
        least = Reservation.IN_DOUBT if head.counts_holds else Reservation.TAKEN_AS_POSTED
        for row in own_items(accounts, event.slot):
            if accounts.items[row].hold and accounts.items[row].reservation >= least:
                event.holds_in_balance_minor += without_fees(accounts.items[row])
    event.funds_minor = event.latest_minor + event.holds_in_balance_minor - place.unposted_minor


@routine
def _free(accounts: AccountTables, event: EventRow, item: StoredItem, minor: int) -> int:
    """Lower a reservation by up to this much, or end it for `_ALL`. Give what that frees."""
    freed_minor = min(minor, without_fees(item))
    head, is_paid = accounts.heads[event.slot], item.reservation >= Reservation.HELD
    if item.reservation == Reservation.TAKEN_AS_POSTED:
        head.freed_minor += freed_minor
    if is_paid and item.hold and event.kind != EventKind.POSTING:  # which says what is still held
        head.held_minor = max(0, head.held_minor - freed_minor)
    if minor == _ALL or (is_paid and freed_minor == item.reserved_minor):
        change(accounts, event, item, Reservation.RELEASED)
    else:
        lower(accounts, event, item, freed_minor)
    return freed_minor


@routine
def _free_hold(accounts: AccountTables, event: EventRow, hold_row: int, minor: int) -> None:
    """Free this much of what is reserved for a hold and its increments, the oldest first."""
    key, event.empties_hold = hold_key(accounts, event, hold_row), True
    for row in own_items(accounts, event.slot):
        item = accounts.items[row]
        if item.digest.key == key and item.reservation:
            freed_minor = _free(accounts, event, item, minor)
            minor -= 0 if minor == _ALL else freed_minor
            event.empties_hold &= not without_fees(item)


@routine
def _doubt_holds(accounts: AccountTables, debit: EventRow) -> None:
    """A hold can clear for any amount, so a debit that matches no item may be any of them."""
    for row in own_items(accounts, debit.slot):
        item = accounts.items[row]
        fits = debit.posting_kind == PostingKind.ORDINARY and item.request_day <= debit.day
        if fits and item.hold and item.reservation == Reservation.HELD:
            change(accounts, debit, item, Reservation.IN_DOUBT)


@routine
def _lapse(accounts: AccountTables, event: EventRow, item: StoredItem) -> None:
    accounts.totals[0].lapsed += item.reservation in COUNTED
    change(accounts, event, item, Reservation.RELEASED)


@routine
def _settled(accounts: AccountTables, event: EventRow) -> int:
    """Find the item that a posting or a closure names, or else the oldest paid one that it fits."""
    head, named = accounts.heads[event.slot], event.presentment > 0
    of_any = named and event.any_presentment and accounts.places[event.slot].presented_again
    if event.outcome == Outcome.POSTED and head.reservations and (of_any or not named):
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
