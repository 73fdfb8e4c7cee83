"""What an item that the balance does not cover costs the customer, line by line."""

from collections.abc import Iterable

import numpy as np

from paynopay_contracts.decisions import Fee
from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core.account import OPEN_REQUESTS
from paynopay_engine.core.history import MONTH_OF
from paynopay_engine.core.schedule import UNSET, Tables, covers, rate_digits
from paynopay_engine.core.sheet import Sheet, own_tallies, tally
from paynopay_engine.core.terms import Terms

# One fee on one item. `by` is the rule or cap that waived it, among those of the item's terms.
LINE = np.dtype([("name", "i8"), ("amount_minor", "i4"), ("waiver", "i4"), ("by", "i4")])
IN_FULL, NOT_OPTED_IN, PRESENTED_BEFORE, TOO_SMALL, BY_RULE, ONCE_A_MONTH, BY_CAP = range(7)
RESTS_ON_DOUBT = 7

_DAYS_KEPT = 70  # the month of the latest request that can still come
_BILLION = 10**9


def itemised(
    terms: Terms, fee_id: str, full_minor: int, tax_rate: float, line: tuple[int, ...]
) -> Fee:
    _, minor, waiver, by = line
    tax = tax_minor(minor, rate_digits(tax_rate))
    return Fee(fee_id, minor, tax_rate, tax, full_minor - minor, _why(terms, fee_id, waiver, by))


def _why(terms: Terms, fee_id: str, waiver: int, by: int) -> str | None:
    if waiver == NOT_OPTED_IN:
        opt_in = next(fee.needs_opt_in for fee in terms.fees if fee.id == fee_id)
        return f"The customer has not opted in ({opt_in})."
    if waiver == BY_RULE:
        rule = terms.waivers[by].rule
        return f"Waived by rule {rule.id}: {rule.reason or rule.when}"
    if waiver == BY_CAP:
        return f"The cap {terms.caps[by].id} is reached for the {terms.caps[by].per}."
    return {
        PRESENTED_BEFORE: "The item was presented before.",
        TOO_SMALL: "The overdraft is too small to charge for.",
        RESTS_ON_DOUBT: "It would rest on items that may be counted twice.",
        ONCE_A_MONTH: "It is charged once a month, and already has been.",
    }.get(waiver)


def total_minor(lines: Iterable[Fee]) -> int:
    return sum(line.amount_minor + line.tax_minor for line in lines)


@routine
def tax_minor(minor: int, rate: tuple[int, int, int]) -> int:
    """Exact, with halves rounded up. It is long multiplication, so nothing overflows."""
    carry = (minor * rate[1] + minor * rate[2] // _BILLION) // _BILLION
    return (minor * rate[0] + carry + _BILLION // 2) // _BILLION


@routine
def apply_caps(
    tables: Tables, terms: Record, tallies: Table, day: int, lines: Table, monthly: bool
) -> None:
    """To the last of an item's lines: they take what room is left in the order of the policy."""
    line = lines[len(lines) - 1]
    if monthly and line.amount_minor:
        for used in tallies:
            if used.name == line.name and used.count and MONTH_OF[used.day] == MONTH_OF[day]:
                line.amount_minor, line.waiver = 0, ONCE_A_MONTH
    for row in range(terms.caps, terms.end_of_caps):
        cap = tables.caps[row]
        if covers(tables, cap, line.name):
            count, total = _used(tables, cap, tallies, day, lines)
            room = line.amount_minor if cap.max_minor == UNSET else max(0, cap.max_minor - total)
            if cap.max_count != UNSET and count >= cap.max_count:
                room = 0
            if room < line.amount_minor:
                line.amount_minor, line.waiver, line.by = room, BY_CAP, row - terms.caps


@routine
def _used(tables: Tables, cap: Record, tallies: Table, day: int, lines: Table) -> tuple[int, int]:
    """The number and sum of the cap's fees in its period, and on the item's earlier lines."""
    count = total = 0
    for used in tallies:
        in_period = MONTH_OF[used.day] == MONTH_OF[day] if cap.monthly else used.day == day
        if in_period and used.name != OPEN_REQUESTS and covers(tables, cap, used.name):
            count, total = count + used.count, total + used.total_minor
    for earlier in range(len(lines) - 1):
        if lines[earlier].amount_minor and covers(tables, cap, lines[earlier].name):
            count, total = count + 1, total + lines[earlier].amount_minor
    return count, total


@routine
def charge(sheet: Sheet, slot: int, day: int, lines: Table) -> None:
    for line in lines:
        if line.amount_minor:
            _forget_old_charges(sheet, slot, day)
            used = tally(sheet, slot, day, line.name)
            used.count += 1
            used.total_minor += line.amount_minor
            sheet.places[slot].changed = True


@routine
def _forget_old_charges(sheet: Sheet, slot: int, day: int) -> None:
    """At a day's first charge. An open review may yet be charged on an old day, and keeps them."""
    tallies = sheet.tallies[own_tallies(sheet, slot)]
    for used in tallies:
        if sheet.heads[slot].reviews or (used.day == day and used.name and used.count):
            return
    for used in tallies:
        if used.name != OPEN_REQUESTS and used.day <= day - _DAYS_KEPT:
            used.count = used.total_minor = 0
