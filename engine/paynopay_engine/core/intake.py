"""The first pass: apply what the bank says to its account. None of it depends on a decision."""

from paynopay_engine.compiled import Bytes, Record, Table, kernel, put, routine
from paynopay_engine.core import history
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import (
    EXPIRED,
    NOT_RECORDED,
    OPEN,
    OPEN_REQUESTS,
    PAY,
    RETURN,
    is_recent,
    posting_day,
)
from paynopay_engine.core.balances import NO_SEQ, supersedes
from paynopay_engine.core.reversals import reverse
from paynopay_engine.core.screening import Screen, fate_of
from paynopay_engine.core.sheet import (
    NOWHERE,
    Sheet,
    item_place,
    own_items,
    own_postings,
    posting_place,
    tally,
)


@kernel
def take_in(
    sheet: Sheet, steps: Table, screen: Screen, cases: Table, histories: Bytes, name_at: int
) -> int:
    """Set each step's fate, and return the number of cases. The requests' ids follow `name_at`."""
    count = 0
    for step in steps:
        _look_up(sheet, step)
        step.fate = fate_of(sheet, step, screen)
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
                _settle(sheet, step, step.mark)
        name_at += step.name_bytes
    return count


@routine
def is_newer(step: Record, balance_minor: int, time: float, seq: int) -> bool:
    """Whether a request's or a posting's balance supersedes this one. A time of 0 is none."""
    posts = step.kind == st.POSTING
    follows_on = posts and step.available_minor - step.amount_minor == balance_minor
    return not time or supersedes(
        step.time - time, step.balance_seq, seq, follows_on, step.known_balance
    )


@routine
def _look_up(sheet: Sheet, step: Record) -> None:
    step.today = max(sheet.heads[step.slot].newest_day, step.day)
    row = sheet.item_index[item_place(sheet, step)] if step.presentment else NOWHERE
    remembered = row != NOWHERE and is_recent(step.today, sheet.items[row].seen_day)
    step.last_item, step.item = row, row if remembered or step.kind == st.ANSWER else NOWHERE
    if step.kind == st.ANSWER and row != NOWHERE:
        step.may_be_posted = sheet.items[row].outcome == PAY


@routine
def _note_time(sheet: Sheet, step: Record) -> None:
    """Move the account's own clock. Ids that leave the repeat window go when the sheet closes."""
    head = sheet.heads[step.slot]
    head.newest_time = max(head.newest_time, step.time)
    if step.day > head.newest_day:
        head.newest_day, head.recent_ids, step.new_day = step.day, 0, True
        for row in own_postings(sheet, step.slot):
            head.recent_ids += is_recent(step.day, sheet.postings[row].seen_day)
        for row in own_items(sheet, step.slot):
            if is_recent(step.day, sheet.items[row].seen_day):
                head.recent_ids += 1
            else:
                _end(sheet, step, sheet.items[row], EXPIRED)


@routine
def _touch_item(sheet: Sheet, step: Record) -> Record:
    head = sheet.heads[step.slot]
    if step.item == NOWHERE:
        # A forgotten item's row is left as it is: the second pass may have yet to release it.
        step.item = sheet.places[step.slot].first_item + head.items
        sheet.item_index[item_place(sheet, step)] = step.item
        sheet.places[step.slot].presented_again |= step.presentment > 1
        head.items, head.recent_ids = head.items + 1, head.recent_ids + 1
        new = sheet.items[step.item]
        new.key, new.check, new.presentment = step.item_key, step.item_check, step.presentment
        new.request_day = new.amount_minor = new.name_bytes = new.name_check = 0
        new.outcome, new.outcome_day, new.closed = OPEN, 0, False
        new.reservation = new.reserved_minor = new.reserved_until = 0
    item = sheet.items[step.item]
    item.seen_day = head.newest_day
    return item


@routine
def _count_open(sheet: Sheet, slot: int, item: Record, change: int) -> None:
    head, day = sheet.heads[slot], tally(sheet, slot, item.request_day, OPEN_REQUESTS)
    head.open_items += change
    head.open_minor += change * item.amount_minor
    day.count += change
    day.total_minor += change * item.amount_minor


@routine
def _end(sheet: Sheet, step: Record, item: Record, outcome: int) -> None:
    """If it is still open."""
    if item.outcome == OPEN:
        if item.request_day:
            _count_open(sheet, step.slot, item, -1)
        item.outcome, item.outcome_day = outcome, step.day


@routine
def _request(sheet: Sheet, step: Record, case: Record) -> None:
    head, place = sheet.heads[step.slot], sheet.places[step.slot]
    if step.item != NOWHERE and sheet.items[step.item].request_day:
        # Its published decision says that it is new, as it may be by another time zone's days.
        _end(sheet, step, sheet.items[step.item], EXPIRED)
        step.item = NOWHERE
    item = _touch_item(sheet, step)
    head.currency, step.fate = step.currency, st.CASE
    head.decided_by_0_1 = step.published == st.DECIDED_BY_0_1
    item.request_day, item.amount_minor = step.day, step.amount_minor
    item.name_bytes, item.name_check = step.name_bytes, step.name_check
    today = tally(sheet, step.slot, step.day, OPEN_REQUESTS)
    step.known_balance = NO_SEQ < step.balance_seq < head.balance_seq and _had_balance(sheet, step)
    newest = is_newer(step, head.available_minor, head.balance_time, head.balance_seq)
    step.may_be_posted = not newest and _has_unclaimed_posting(sheet, step)
    case.offset, case.day, case.currency = step.offset, step.day, step.currency
    case.amount_minor, case.presentment = step.amount_minor, step.presentment
    case.balance_minor = step.available_minor if newest else head.available_minor
    case.open_items_today, case.open_today_minor = today.count, today.total_minor
    case.others_open = head.open_items > 0 or head.reservations > 0 or place.asked
    case.settled, case.force_pay, place.asked = item.outcome, step.mark, True
    if item.outcome == OPEN:
        _count_open(sheet, step.slot, item, 1)


@routine
def _had_balance(sheet: Sheet, step: Record) -> bool:
    """Found by undoing the remembered postings, the last first."""
    balance_minor, rows = sheet.heads[step.slot].available_minor, own_postings(sheet, step.slot)
    for row in range(rows.stop - 1, rows.start - 1, -1):
        posting = sheet.postings[row]
        if posting.amount_minor == NOT_RECORDED:  # so it may well have
            return is_recent(step.today, posting.seen_day)
        balance_minor -= posting.amount_minor
        if balance_minor == step.available_minor and is_recent(step.today, posting.seen_day):
            return True
    return False


@routine
def _has_unclaimed_posting(sheet: Sheet, step: Record) -> bool:
    for row in own_postings(sheet, step.slot):
        posting = sheet.postings[row]
        fits = posting.amount_minor == -step.amount_minor and posting_day(posting) >= step.day
        if fits and posting.unclaimed and is_recent(step.today, posting.seen_day):
            return True
    return False


@routine
def _post(sheet: Sheet, step: Record) -> None:
    head = sheet.heads[step.slot]
    head.currency = step.currency
    newest = is_newer(step, head.available_minor, head.balance_time, head.balance_seq)
    if newest:
        head.available_minor, head.balance_seq = step.available_minor, step.balance_seq
        head.balance_time = max(head.balance_time, step.time)
    history.add_posting(
        sheet.histories[step.slot],
        step.day,
        step.time,
        step.amount_minor,
        step.available_minor,
        step.mark,
        newest,
    )
    if step.outcome == PAY and not step.presentment:
        step.item = _oldest_open(sheet, step)
    elif step.presentment and step.any_presentment and sheet.places[step.slot].presented_again:
        _choose_presentment(sheet, step)
    _remember_posting(sheet, step)
    if step.mark == history.REVERSAL:
        known = step.item != NOWHERE
        undone = reverse(sheet, step, sheet.items[step.item].outcome_day if known else 0)
        # A refund of an item's fee, or of a part of it, leaves the item paid.
        if undone == history.FEE or (
            known and sheet.items[step.item].amount_minor > step.amount_minor
        ):
            step.outcome, step.presentment, step.item = OPEN, 0, NOWHERE
    if step.presentment or step.item != NOWHERE:
        _settle(sheet, step, step.outcome == RETURN)


@routine
def _remember_posting(sheet: Sheet, step: Record) -> None:
    head = sheet.heads[step.slot]
    row = sheet.places[step.slot].first_posting + head.postings
    sheet.posting_index[posting_place(sheet, step)] = row
    head.postings, head.recent_ids = head.postings + 1, head.recent_ids + 1
    seen = sheet.postings[row]
    seen.key, seen.check, seen.seen_day = step.posting_key, step.posting_check, step.today
    seen.amount_minor, seen.days_late = step.amount_minor, step.today - step.day
    seen.kind, seen.overdrew = step.mark, step.available_minor < 0
    found = step.item != NOWHERE and sheet.items[step.item].outcome == OPEN
    seen.unclaimed = step.outcome == PAY and step.any_presentment and not found


@routine
def _oldest_open(sheet: Sheet, step: Record) -> int:
    """Of the posting's amount, whatever we decided: only its reservation is the second pass's."""
    for row in own_items(sheet, step.slot) if sheet.heads[step.slot].open_items else range(0):
        item = sheet.items[row]
        fits = item.amount_minor == -step.amount_minor and item.request_day <= step.day
        if fits and item.outcome == OPEN:
            return row
    return NOWHERE


@routine
def _choose_presentment(sheet: Sheet, step: Record) -> None:
    """The last that the posting fits, since those before it were returned."""
    for row in own_items(sheet, step.slot):
        item = sheet.items[row]
        fits = item.name_check == step.name_check and item.amount_minor == abs(step.amount_minor)
        unsettled = item.outcome == OPEN or (item.outcome == PAY and step.outcome == RETURN)
        if fits and unsettled and is_recent(step.today, item.seen_day):
            step.item = step.last_item = row


@routine
def _settle(sheet: Sheet, step: Record, returns: bool) -> None:
    item = _touch_item(sheet, step)
    if returns and not item.closed:
        history.add_return(sheet.histories[step.slot], step.day)
    if not item.request_day and step.kind == st.POSTING:
        item.amount_minor = abs(step.amount_minor)
    _end(sheet, step, item, step.outcome)
    item.outcome = step.outcome
    item.closed |= step.outcome == RETURN
