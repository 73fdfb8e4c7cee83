"""The first pass: apply what the bank says to its account. None of it depends on a decision."""

from paynopay_engine.core._kernels.account_tables import (
    ITEMS,
    NAMES,
    POSTINGS,
    AccountTables,
    chain_by_amount,
    enter,
    find_item,
    hold_key,
    is_recent,
    next_alike,
    oldest_alike,
    own_items,
    own_postings,
    posting_day,
    tally,
)
from paynopay_engine.core._kernels.balances import is_newer, note_posting, note_request
from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.events import (
    NOT_GIVEN,
    NOWHERE,
    EventKind,
    EventRow,
    Replayed,
    Status,
)
from paynopay_engine.core._kernels.history import add_posting, add_return
from paynopay_engine.core._kernels.memory import put
from paynopay_engine.core._kernels.reversals import reverse
from paynopay_engine.core._kernels.validate import Limits, validate
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.core.state.layout import (
    NO_SEQ,
    NOT_RECORDED,
    OPEN_REQUESTS,
    Outcome,
    PostingKind,
    Reservation,
    StoredItem,
)
from paynopay_engine.layouts import Bytes, Table


@kernel
def apply_events(
    accounts: AccountTables,
    events: Table[EventRow],
    limits: Limits,
    requests: Table[RequestRow],
    histories: Bytes,
    names: Bytes,
) -> int:
    """Set each event's status, and return how many are to be decided.

    Each of those gets a row of `requests`, and a copy of its account's history. `names` are the
    item ids of all the requests, one after another.
    """
    count, name_at, history_size = 0, 0, accounts.histories.itemsize
    for event in events:
        _look_up(accounts, event)
        event.status = validate(accounts, event, limits)
        if event.status == Status.APPLIED:
            accounts.places[event.slot].changed = True
            # An update leaves the clock alone, so today's attributes may precede old postings.
            if event.kind != EventKind.UPDATE:
                _note_time(accounts, event)
            if event.kind == EventKind.REQUEST:
                _request(accounts, event, requests[count])
                put(histories, count * history_size, accounts.histories, event.slot, 1)
                _keep_name(accounts, event, names, name_at)
                event.request_row, count = count, count + 1
            elif event.kind == EventKind.POSTING:
                _post(accounts, event)
            elif event.kind == EventKind.CLOSURE:
                _settle(accounts, event)
            elif event.kind == EventKind.RELEASE:
                _release(accounts, event)
        head = accounts.heads[event.slot]
        event.latest_minor, event.balance_unknown = head.latest_minor, not head.latest_time
        name_at += event.name_bytes
    return count


@routine
def _look_up(accounts: AccountTables, event: EventRow) -> None:
    event.today = max(accounts.heads[event.slot].newest_day, event.day)
    row = find_item(accounts, event) if event.presentment else NOWHERE
    remembered = row != NOWHERE and is_recent(event.today, accounts.items[row].seen_day)
    event.last_item_row = row
    event.item_row = row if remembered or event.kind == EventKind.REVIEW else NOWHERE
    if event.kind == EventKind.REVIEW and row != NOWHERE:
        event.may_be_posted = accounts.items[row].outcome == Outcome.POSTED
    event.ended_hold_row = NOWHERE
    for row in own_items(accounts, event.slot) if event.increment else range(0):
        item = accounts.items[row]
        is_its_hold = item.digest.key == event.item_digest.key and not item.increment
        has_ended = item.outcome in (Outcome.POSTED, Outcome.RETURNED)
        if is_its_hold and has_ended and is_recent(event.today, item.seen_day):
            event.ended_hold_row = row


@routine
def _note_time(accounts: AccountTables, event: EventRow) -> None:
    """Move the account's own clock. Ids that leave the repeat window go when it is stored."""
    head = accounts.heads[event.slot]
    head.newest_time = max(head.newest_time, event.time)
    if event.day > head.newest_day:
        head.newest_day, head.recent_ids, event.new_day = event.day, 0, True
        postings = own_postings(accounts, event.slot)
        for row in range(postings.stop - 1, postings.start - 1, -1):  # the newest first
            if not is_recent(event.day, accounts.postings[row].seen_day):
                break
            head.recent_ids += 1
        for row in own_items(accounts, event.slot):
            if is_recent(event.day, accounts.items[row].seen_day):
                head.recent_ids += 1
            else:
                _end(accounts, event, accounts.items[row], Outcome.EXPIRED)


@routine
def _touch_item(accounts: AccountTables, event: EventRow) -> StoredItem:
    head = accounts.heads[event.slot]
    if event.item_row == NOWHERE:
        # A forgotten item's row is left as it is: the second pass may have yet to release it.
        place = accounts.places[event.slot]
        event.item_row = place.first[ITEMS] + head.items
        place.presented_again |= event.presentment > 1
        head.items, head.recent_ids = head.items + 1, head.recent_ids + 1
        new = accounts.items[event.item_row]
        new.digest, new.presentment = event.item_digest, event.presentment
        new.request_day = new.amount_minor = new.name_bytes = new.name_check = 0
        new.outcome, new.outcome_day, new.closed = Outcome.OPEN, 0, False
        new.reservation, new.reserved_minor, new.reserved_until = Reservation.RELEASED, 0, 0
        new.cancelled, new.first_offset, new.latest_offset = False, NOT_RECORDED, NOT_RECORDED
        new.hold, new.increment = False, event.increment
        new.lowered_minor = new.reserved_fees_minor = 0
        place.has_increments |= event.increment > 0
        enter(accounts.items, accounts.item_index, place, ITEMS, event.item_row)
    item = accounts.items[event.item_row]
    item.seen_day = head.newest_day
    return item


@routine
def _count_open(accounts: AccountTables, slot: int, item: StoredItem, change: int) -> None:
    head, day = accounts.heads[slot], tally(accounts, slot, item.request_day, OPEN_REQUESTS)
    head.open_items += change
    head.open_minor += change * (item.amount_minor - item.lowered_minor)
    day.count += change
    day.total_minor += change * (item.amount_minor - item.lowered_minor)


@routine
def _end(accounts: AccountTables, event: EventRow, item: StoredItem, outcome: Outcome) -> None:
    """Give an item its outcome, if it is still open."""
    if item.outcome == Outcome.OPEN:
        if item.request_day:
            _count_open(accounts, event.slot, item, -1)
        item.outcome, item.outcome_day = outcome, event.day


@routine
def _request(accounts: AccountTables, event: EventRow, request: RequestRow) -> None:
    head, place = accounts.heads[event.slot], accounts.places[event.slot]
    if event.item_row != NOWHERE and accounts.items[event.item_row].request_day:
        # Its published decision says that it is new, as it may be by another time zone's days.
        _end(accounts, event, accounts.items[event.item_row], Outcome.EXPIRED)
        event.item_row = NOWHERE
    item = _touch_item(accounts, event)
    head.currency, event.status = event.currency, Status.TO_DECIDE
    head.decided_by_0_1 = event.replayed == Replayed.DECIDED_BY_0_1
    item.request_day, item.amount_minor = event.day, event.amount_minor
    item.first_offset = item.latest_offset = event.offset
    item.name_bytes, item.name_check = event.name_bytes, event.name_check
    item.hold = event.hold
    if event.ended_hold_row != NOWHERE and item.outcome == Outcome.OPEN:
        hold = accounts.items[event.ended_hold_row]
        item.outcome, item.outcome_day = hold.outcome, hold.outcome_day
    place.has_holds |= event.hold
    chain_by_amount(accounts, event.slot, event.item_row)
    today = tally(accounts, event.slot, event.day, OPEN_REQUESTS)
    lags = NO_SEQ < event.balance_seq < head.balance_seq
    event.known_balance = lags and _had_balance(accounts, event)
    newest = is_newer(event, head.available_minor, head.balance_time, head.balance_seq)
    may_be_in_it = not newest or event.available_minor == NOT_GIVEN  # the postings' balance
    event.may_be_posted = may_be_in_it and _has_unclaimed_posting(accounts, event)
    request.offset, request.day, request.currency = event.offset, event.day, event.currency
    request.amount_minor, request.presentment = event.amount_minor, event.presentment
    request.time, request.no_review = event.time, event.no_review
    request.item_digest, request.hold = event.item_digest, event.hold
    request.linked_minor, request.incoming_minor = event.linked_minor, event.incoming_minor
    request.without_balance = event.available_minor == NOT_GIVEN
    if event.available_minor == NOT_GIVEN:
        request.balance_minor, request.balance_unknown = head.latest_minor, not head.latest_time
    else:
        request.balance_minor = event.available_minor if newest else head.available_minor
        note_request(head, event)
    event.uses_own_balance = newest and event.available_minor != NOT_GIVEN
    # The bank's holds may be of earlier days, and may not yet include all of today's requests.
    request.open_items_today = today.count
    request.open_today_minor = max(today.total_minor, event.held_minor * event.uses_own_balance)
    request.others_open = head.open_items > 0 or head.reservations > 0 or place.asked
    request.outcome, request.force_pay, place.asked = item.outcome, event.force_pay, True
    if item.outcome == Outcome.OPEN:
        _count_open(accounts, event.slot, item, 1)


@routine
def _keep_name(accounts: AccountTables, event: EventRow, names: Bytes, at: int) -> None:
    head, place = accounts.heads[event.slot], accounts.places[event.slot]
    own = accounts.names[place.first[NAMES] : place.first[NAMES] + place.room[NAMES]]
    accounts.links[event.item_row].name_at = head.name_bytes
    head.name_bytes = put(own, head.name_bytes, names, at, event.name_bytes)


@routine
def _had_balance(accounts: AccountTables, event: EventRow) -> bool:
    """Look for a request's balance by undoing the remembered postings, the last first."""
    balance_minor = accounts.heads[event.slot].available_minor
    rows = own_postings(accounts, event.slot)
    for row in range(rows.stop - 1, rows.start - 1, -1):
        posting = accounts.postings[row]
        if posting.amount_minor == NOT_RECORDED:  # so it may well have
            return is_recent(event.today, posting.seen_day)
        balance_minor -= posting.amount_minor
        if balance_minor == event.available_minor and is_recent(event.today, posting.seen_day):
            return True
    return False


@routine
def _has_unclaimed_posting(accounts: AccountTables, event: EventRow) -> bool:
    for row in own_postings(accounts, event.slot):
        posting = accounts.postings[row]
        fits = posting.amount_minor == -event.amount_minor and posting_day(posting) >= event.day
        if fits and posting.unclaimed and is_recent(event.today, posting.seen_day):
            return True
    return False


@routine
def _post(accounts: AccountTables, event: EventRow) -> None:
    head, place = accounts.heads[event.slot], accounts.places[event.slot]
    head.currency = event.currency
    history, overdrew = accounts.histories[event.slot], event.available_minor < 0
    add_posting(history, event.day, event.amount_minor, event.posting_kind, overdrew)
    note_posting(accounts, event)
    if event.outcome == Outcome.POSTED and not event.presentment:
        event.item_row = _oldest_open(accounts, event)
    elif event.presentment and event.any_presentment and place.presented_again:
        _choose_presentment(accounts, event)
    _remember_posting(accounts, event)
    if event.posting_kind == PostingKind.REVERSAL:
        known = event.item_row != NOWHERE
        likely_day = accounts.items[event.item_row].outcome_day if known else 0
        was_fee = reverse(accounts, event, likely_day)
        if was_fee or (known and _is_refund(accounts.items[event.item_row], event)):
            event.outcome, event.presentment, event.item_row = Outcome.OPEN, 0, NOWHERE
        elif known and accounts.items[event.item_row].hold:
            event.bounced = False
    if event.in_part:
        _lower(accounts, event, event.item_row)
    elif event.presentment or event.item_row != NOWHERE:
        _settle(accounts, event)


@routine
def _is_refund(item: StoredItem, reversal: EventRow) -> bool:
    """Say whether it leaves the item paid. A card payment that has cleared cannot bounce."""
    cleared = item.hold and item.outcome == Outcome.POSTED
    return cleared or item.amount_minor > reversal.amount_minor


@routine
def _release(accounts: AccountTables, event: EventRow) -> None:
    remembered = _touch_item(accounts, event)
    remembered.amount_minor, remembered.outcome = event.amount_minor, Outcome.EXPIRED
    _lower(accounts, event, NOWHERE)


@routine
def _lower(accounts: AccountTables, event: EventRow, hold_row: int) -> None:
    """Take the event's amount off what is open of a hold and its increments, the oldest first."""
    key, left_minor = hold_key(accounts, event, hold_row), abs(event.amount_minor)
    for row in own_items(accounts, event.slot):
        item = accounts.items[row]
        if item.digest.key == key and item.outcome == Outcome.OPEN:
            part_minor = min(left_minor, item.amount_minor - item.lowered_minor)
            _count_open(accounts, event.slot, item, -1)
            item.lowered_minor += part_minor
            _count_open(accounts, event.slot, item, 1)
            left_minor -= part_minor


@routine
def _remember_posting(accounts: AccountTables, event: EventRow) -> None:
    head, place = accounts.heads[event.slot], accounts.places[event.slot]
    row = place.first[POSTINGS] + head.postings
    head.postings, head.recent_ids = head.postings + 1, head.recent_ids + 1
    seen = accounts.postings[row]
    seen.digest, seen.seen_day = event.posting_digest, event.today
    enter(accounts.postings, accounts.posting_index, place, POSTINGS, row)
    seen.amount_minor, seen.days_late = event.amount_minor, event.today - event.day
    seen.time, seen.available_minor = event.time, event.chained_minor
    seen.kind, seen.overdrew = event.posting_kind, event.available_minor < 0
    found = event.item_row != NOWHERE and accounts.items[event.item_row].outcome == Outcome.OPEN
    seen.unclaimed = event.outcome == Outcome.POSTED and event.any_presentment and not found


@routine
def _oldest_open(accounts: AccountTables, event: EventRow) -> int:
    """Find the oldest open item of the posting's amount, whatever we decided on it."""
    if not accounts.heads[event.slot].open_items:
        return NOWHERE
    row = oldest_alike(accounts, event.slot, -event.amount_minor)
    while row != NOWHERE:
        item = accounts.items[row]
        fits = item.amount_minor == -event.amount_minor and item.request_day <= event.day
        if fits and item.outcome == Outcome.OPEN:
            break
        row = next_alike(accounts, event.slot, row)
    return row


@routine
def _choose_presentment(accounts: AccountTables, event: EventRow) -> None:
    """Take the last presentment that the posting fits, since those before it were returned."""
    for row in own_items(accounts, event.slot):
        item = accounts.items[row]
        same_id = item.name_check == event.name_check and not item.increment
        fits = same_id and (item.hold or item.amount_minor == abs(event.amount_minor))
        undone = item.outcome == Outcome.POSTED and event.outcome == Outcome.RETURNED
        if (
            fits
            and (item.outcome == Outcome.OPEN or undone)
            and is_recent(event.today, item.seen_day)
        ):
            event.item_row = event.last_item_row = row


@routine
def _settle(accounts: AccountTables, event: EventRow) -> None:
    item = _touch_item(accounts, event)
    if event.bounced and not item.closed:
        add_return(accounts.histories[event.slot], event.day)
    if not item.request_day and event.kind == EventKind.POSTING:
        item.amount_minor = abs(event.amount_minor)
    _end(accounts, event, item, event.outcome)
    item.outcome = event.outcome
    item.closed |= event.outcome == Outcome.RETURNED
    item.cancelled = event.outcome == Outcome.RETURNED and not event.bounced
    if event.presentment and not event.increment and accounts.places[event.slot].has_increments:
        for row in own_items(accounts, event.slot):
            increment = accounts.items[row]
            if increment.digest.key == item.digest.key and increment.outcome == Outcome.OPEN:
                _end(accounts, event, increment, event.outcome)
                increment.cancelled = item.cancelled
