"""A reversal is no flow of its own: it takes the posting that it undoes out of the history."""

import numpy as np

from paynopay_engine.compiled import Record, routine
from paynopay_engine.core import history as hs
from paynopay_engine.core.account import is_recent, posting_day
from paynopay_engine.core.sheet import NOWHERE, Sheet, own_postings


@routine
def reverse(sheet: Sheet, step: Record, likely_day: int) -> int:
    """Return the kind of posting that was undone."""
    h, row = sheet.histories[step.slot], _undone(sheet, step, likely_day)
    if row == NOWHERE:
        _take_from_newest_flows(h, step.day, step.amount_minor)
        return hs.ORDINARY
    undone = sheet.postings[row]
    day, kind = posting_day(undone), int(undone.kind)
    undone.kind = hs.REVERSAL
    hs.count_flow(h, day, undone.amount_minor, kind, undone.overdrew, -1)
    _find_largest_again(sheet, step, day, undone.amount_minor)
    # Or a debit that bounced would pass for an overdraft that was quickly repaid.
    for between in range(day, step.day):
        h.days[hs.DAY_CLOSE, h.day - between] += step.amount_minor
    return kind


@routine
def _is_flow(step: Record, posting: Record) -> bool:
    return posting.kind in (hs.ORDINARY, hs.FEE) and is_recent(step.today, posting_day(posting))


@routine
def _undone(sheet: Sheet, step: Record, likely_day: int) -> int:
    """The last posting of the opposite amount, unless there is one on the likely day."""
    found = NOWHERE
    for row in own_postings(sheet, step.slot):
        posting = sheet.postings[row]
        if posting.amount_minor == -step.amount_minor and _is_flow(step, posting):
            if posting_day(posting) == likely_day:
                return row
            found = row
    return found


@routine
def _find_largest_again(sheet: Sheet, step: Record, day: int, undone_minor: int) -> None:
    h = sheet.histories[step.slot]
    month = hs.MONTH_OF[h.day] - hs.MONTH_OF[day]
    largest = hs.TOP_CREDIT if undone_minor > 0 else hs.TOP_DEBIT
    if h.amounts[largest, month] != np.float32(abs(undone_minor)):
        return
    h.amounts[largest, month] = 0
    if undone_minor > 0:
        h.counts[hs.TOP_CREDIT_DAY, month] = 0
    for row in own_postings(sheet, step.slot):
        posting = sheet.postings[row]
        if _is_flow(step, posting) and hs.MONTH_OF[posting_day(posting)] == hs.MONTH_OF[day]:
            hs.note_largest(h, posting_day(posting), posting.amount_minor, posting.kind)


@routine
def _take_from_newest_flows(h: Record, day: int, amount: int) -> None:
    """It undoes a part of a posting, or one that is forgotten: the newest that can have held it."""
    daily, monthly = (hs.DAY_DEBITS, hs.DEBITS) if amount > 0 else (hs.DAY_CREDITS, hs.CREDITS)
    first_month = hs.MONTH_OF[h.day] - hs.MONTH_OF[day]
    for age in range(h.day - day, hs.RECENT_DAYS):
        if h.days[daily, age] >= abs(amount):
            h.days[daily, age] -= abs(amount)
            first_month = hs.MONTH_OF[h.day] - hs.MONTH_OF[h.day - age]
            break
    for month in range(first_month, hs.MONTHS):
        if h.amounts[monthly, month] >= abs(amount):
            h.amounts[monthly, month] -= abs(amount)
            return
