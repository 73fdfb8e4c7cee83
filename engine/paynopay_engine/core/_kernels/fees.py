"""Quotes an item's fees line by line, with their waivers and caps, and charges them."""

from decimal import Decimal

from paynopay_contracts.fees import FEE_HISTORY_DAYS, ROLLING_MONTH_DAYS, ROLLING_YEAR_DAYS
from paynopay_engine.core._kernels.account_tables import AccountTables, own_tallies, tally
from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.policy import (
    UNSET,
    Action,
    CapRow,
    FeeRow,
    Period,
    PolicyRow,
    PolicyTables,
    covers,
)
from paynopay_engine.core._kernels.work import (
    FeeLine,
    Figures,
    RuleResult,
    Waiver,
    Work,
    ask,
    own_lines,
)
from paynopay_engine.core.state.layout import OPEN_REQUESTS, Tally
from paynopay_engine.features.history import MONTH_OF
from paynopay_engine.layouts import Table

_BILLION = 10**9


@routine
def quote(
    tables: PolicyTables, work: Work, row: int, tallies: Table[Tally], waivers_match: bool
) -> None:
    """Fill the item's lines: the fees on paying it, and then those on returning it."""
    policy, lines = tables.policies[work.verdicts[row].policy], work.lines[own_lines(work, row)]
    paying, request = policy.returning_fees - policy.paying_fees, work.requests[row]
    all_wait = request.without_balance and tables.waits_for_postings
    for number in range(policy.end_of_fees - policy.paying_fees):
        fee, line = tables.fees[policy.paying_fees + number], lines[number]
        full_minor = fee.amount_minor
        if fee.price_question != UNSET:
            full_minor = max(0, ask(work, row, fee.price_question))
        line.waiver.kind, line.waiver.by = _exemption(tables, work, row, fee, waivers_match)
        line.name = fee.name
        line.amount_minor = full_minor if line.waiver.kind == Waiver.NONE else 0
        line.waived_minor = full_minor - line.amount_minor
        waits = all_wait or fee.grace_business_days > 0 or (request.hold and number < paying)
        line.waiver.pending = waits and not request.ended_waits
        if request.ended_waits and not (waits and request.ended_waits & wait_bit(fee)):
            line.amount_minor = 0
        so_far = lines[0 if number < paying else paying : number + 1]
        _cap_and_tax(tables, policy, tallies, request.day, so_far, fee)
        line.waiver.pending &= line.amount_minor > 0


@routine
def wait_bit(fee: FeeRow) -> int:
    return 1 << fee.grace_business_days


@kernel
def cap_and_tax_pending(
    accounts: AccountTables,
    slot: int,
    day: int,
    tables: PolicyTables,
    policy: int,
    fees: Table[FeeRow],
    lines: Table[FeeLine],
) -> None:
    """Hold the priced lines of fees that have waited to the caps, as those now stand."""
    tallies = accounts.tallies[own_tallies(accounts, slot)]
    for number, fee in enumerate(fees):
        _cap_and_tax(tables, tables.policies[policy], tallies, day, lines[: number + 1], fee)


@routine
def lines_on(action: Action, tables: PolicyTables, work: Work, row: int) -> slice:
    """Find the lines that an action charges: none for a review, or for a covered item."""
    verdict, first = work.verdicts[row], own_lines(work, row).start
    policy = tables.policies[verdict.policy]
    returning = first + policy.returning_fees - policy.paying_fees
    if verdict.overdraws and action == Action.PAY:
        return slice(first, returning)
    if verdict.overdraws and action == Action.RETURN:
        return slice(returning, first + policy.end_of_fees - policy.paying_fees)
    return slice(first, first)


@routine
def _exemption(
    tables: PolicyTables, work: Work, row: int, fee: FeeRow, waivers_match: bool
) -> tuple[Waiver, int]:
    figures = work.figures[row]
    if fee.opt_in_question != UNSET and ask(work, row, fee.opt_in_question) != RuleResult.YES:
        return Waiver.NOT_OPTED_IN, 0
    if fee.first_presentment_only and work.requests[row].presentment > 1:
        return Waiver.PRESENTED_BEFORE, 0
    if figures.overdraft_after_minor <= fee.de_minimis_minor:
        return Waiver.TOO_SMALL, 0
    if figures.overdraft_after_minor - figures.in_doubt_minor <= fee.de_minimis_minor:
        return Waiver.RESTS_ON_DOUBT, 0
    policy = tables.policies[work.verdicts[row].policy]
    for number in range(policy.waivers, policy.mandatory_rules):
        rule = tables.rules[number]
        matches = waivers_match and work.answers[row, rule.question] == RuleResult.YES
        if matches and covers(tables, rule, fee.name):
            return Waiver.BY_RULE, number - policy.waivers
    return Waiver.NONE, 0


@routine
def _cap_and_tax(
    tables: PolicyTables,
    policy: PolicyRow,
    tallies: Table[Tally],
    day: int,
    lines: Table[FeeLine],
    fee: FeeRow,
) -> None:
    """Cap the last of these lines. Lines take what room is left in the order of the policy."""
    line = lines[len(lines) - 1]
    uncapped_minor = line.amount_minor
    if fee.monthly and line.amount_minor:
        for used in tallies:
            if (
                used.name == line.name
                and used.count
                and _in_one_period(Period.MONTH, used.day, day)
            ):
                line.amount_minor, line.waiver.kind = 0, Waiver.ONCE_A_MONTH
    for number in range(policy.caps, policy.end_of_caps):
        cap = tables.caps[number]
        if covers(tables, cap, line.name):
            count, total = _used(tables, cap, tallies, day, lines)
            room = line.amount_minor if cap.max_minor == UNSET else max(0, cap.max_minor - total)
            if cap.max_count != UNSET and count >= cap.max_count:
                room = 0
            if room < line.amount_minor:
                line.amount_minor = room
                line.waiver.kind, line.waiver.by = Waiver.BY_CAP, number - policy.caps
    line.waived_minor += uncapped_minor - line.amount_minor
    line.tax_minor = tax_minor(line.amount_minor, fee.tax_rate)


@routine
def _used(
    tables: PolicyTables, cap: CapRow, tallies: Table[Tally], day: int, lines: Table[FeeLine]
) -> tuple[int, int]:
    """Count and add up the cap's fees in its period, and on the item's earlier lines."""
    count = total = 0
    for used in tallies:
        in_period = used.name != OPEN_REQUESTS and _in_one_period(cap.period, used.day, day)
        if in_period and covers(tables, cap, used.name):
            count, total = count + used.count, total + used.total_minor
    for earlier in lines[: len(lines) - 1]:
        # A fee that may yet be waived takes no room from one that is charged now.
        counts = earlier.waiver.pending <= lines[len(lines) - 1].waiver.pending
        if counts and earlier.amount_minor and covers(tables, cap, earlier.name):
            count, total = count + 1, total + earlier.amount_minor
    return count, total


@routine
def _in_one_period(period: Period, day: int, other_day: int) -> bool:
    if period == Period.DAY:
        return day == other_day
    if period == Period.ROLLING_YEAR:  # on both sides, so that a late request overfills no year
        return abs(day - other_day) < ROLLING_YEAR_DAYS
    months = 12 if period == Period.YEAR else 1
    return bool(MONTH_OF[day] // months == MONTH_OF[other_day] // months)


def rate_digits(rate: float) -> tuple[int, int, int]:
    """Give a rate as it was written, to 27 decimals, in groups of nine."""
    scaled = int(Decimal(repr(rate)).scaleb(27))
    return scaled // _BILLION**2, scaled // _BILLION % _BILLION, scaled % _BILLION


@routine
def tax_minor(minor: int, rate: tuple[int, int, int]) -> int:
    """Work out a tax exactly, with halves rounded up. Long multiplication cannot overflow."""
    carry = (minor * rate[1] + minor * rate[2] // _BILLION) // _BILLION
    return (minor * rate[0] + carry + _BILLION // 2) // _BILLION


@routine
def count_recent_fees(tallies: Table[Tally], day: int, figures: Figures) -> None:
    """Fill in what rules can see of an account's fees. A late request sees the newer ones too."""
    figures.fees_30d = figures.fees_30d_minor = figures.fees_12m = figures.fees_12m_minor = 0
    for used in tallies:
        if used.name != OPEN_REQUESTS and used.day > day - ROLLING_YEAR_DAYS:
            figures.fees_12m += used.count
            figures.fees_12m_minor += used.total_minor
            if used.day > day - ROLLING_MONTH_DAYS:
                figures.fees_30d += used.count
                figures.fees_30d_minor += used.total_minor


@kernel
def charge_pending(accounts: AccountTables, slot: int, day: int, lines: Table[FeeLine]) -> None:
    charge(accounts, slot, day, lines, True)
    accounts.places[slot].changed = True


@routine
def charge(
    accounts: AccountTables, slot: int, day: int, lines: Table[FeeLine], pending_too: bool
) -> None:
    """Add these lines to the account's tallies, from which caps are counted."""
    for line in lines:
        if line.amount_minor and (pending_too or not line.waiver.pending):
            _forget_old_charges(accounts, slot, day)
            used = tally(accounts, slot, day, line.name)
            used.count += 1
            used.total_minor += line.amount_minor
            accounts.places[slot].changed = True


@routine
def _forget_old_charges(accounts: AccountTables, slot: int, day: int) -> None:
    """Forget them, unless an open review may yet be charged with them."""
    for used in accounts.tallies[own_tallies(accounts, slot)]:
        if used.day > day - FEE_HISTORY_DAYS or accounts.heads[slot].reviews:
            return
        if used.name != OPEN_REQUESTS:
            used.count = used.total_minor = 0
