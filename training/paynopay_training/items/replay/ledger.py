"""An account's ledger under one strategy. It begins as history's, and keeps only the gap from it.

So a strategy that decides as the bank did meets history's own balances, whatever the log lacks.
The rows and constants stay beside the kernels: numba compiles again only if this file changes, or
the core does.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core import PostingKind, add_return, kernel, record_posting, routine
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Floats, Int32, Integers, Row, Table

NONE = -1
OLDEST_DAYS = 365
# By days overdrawn: the debts that reach that age; those of them that are then repaid, written off
# or left open; and the number that are written off.
AT_RISK, REPAID, LOST, LEFT_OPEN, WRITE_OFFS = TALLIES = range(5)

_SURPLUS_DAYS = 14  # in which a customer spends what returns left in the account
_LONGEST_GRACE = 30  # more than a policy can give
_LEFT_OUT = -2  # in place of an item's line: it never came in this ledger


class Move(IntEnum):
    AS_IT_CAME = 0  # a credit, or a debit that the bank made whatever the balance
    SPENDING = 1  # an account that holds less than it really did spends that much less
    ASK = 2
    SETTLE = 3
    BANKS_FEE = 4  # for an item, so the strategy's own stands in its place
    WRITE_OFF = 5
    RETURN = 6  # of an item that is not decided again
    TOP_UP = 7  # a credit that comes only if the account is overdrawn
    LOWER = 8  # a hold's release, or a clearing that is not its last


class Step(Row):
    move: Int32
    day: Int32
    item: Int32
    kind: Int32  # of its posting
    amount_minor: int  # that history posted
    real_minor: int  # history's balance after it
    means_minor: int  # of a top-up: the most that the customer can find
    lowered_minor: int  # of its hold


class Item(Row):
    amount_minor: int
    day: int
    window_end: int
    first_presentment: int  # an item that comes again does so only if that one was returned
    real_debt_minor: int  # if it is paid on history's balance
    asked: bool  # the bank sent a request for it
    force_pay: bool
    bank_paid: bool
    cured: bool
    real_held_minor: int  # for other holds, when it was asked about
    old_held_minor: int  # of that, for those from before the period, which are not decided again
    # Of a hold or an increment of one.
    hold: int  # the item that is its hold's first part, or NONE
    next_part: int
    left_minor: int  # that it still holds when it ends
    cleared_minor: int  # of the whole hold, in history
    share_minor: int  # of that


class Line(Row):
    """A decision and what came of it. Each ledger has one more, for debts that no item made."""

    ledger: Int32
    item: Int32
    previous: Int32  # among the ledger's returns, or the paid items of one overdraft
    days_overdrawn: Int32  # of what is open
    paid: bool
    good: bool  # of a return: had it been paid, the account would have been in credit in time
    charged_minor: int  # fees with their tax
    pending_waits: int  # of its fees that are still pending: bit n for n days of grace
    previous_pending: Int32  # among the ledger's lines whose graces have begun
    lapse_day: Int32  # of a hold: a clearing from then on earns no fee
    grace_day: Int32  # from which those count
    short_minor: int  # what the pending fees rest on: for a hold, the most after a clearing
    overdraft_minor: int  # that it adds
    debt_minor: int  # that paying it leaves
    deepest_minor: int  # of those, among the paid items of its overdraft
    needs_minor: int  # of a return: the balance and spending that make it good
    minor_days: float  # its share of the overdraft's daily balances
    written_off_minor: int
    open_minor: int
    return_fees_unpaid_minor: int  # within those two


class Ledger(Row):
    account: int
    strategy: int
    history: int  # which ledgers share, until they decide differently
    keeps_history: bool  # one of those writes it
    step: int
    end: int
    day: int
    real_minor: int
    gap_minor: int
    unsettled: int  # items
    reserved_minor: int  # for those of today that were paid
    real_reserved_minor: int
    held_minor: int  # for the holds of any day
    old_held_minor: int  # within that
    open_items_today: int
    open_today_minor: int
    spent_minor: int  # so far, of money that an overdrawn account would not have spent
    surplus_days: int  # for which it has held more than an account that was really in credit
    interest_rate: float
    interest_due: float  # beyond what history was charged
    real_days_overdrawn: int
    last_return: int
    # Of the overdraft under way.
    days_overdrawn: int
    debt_minor: int  # at the last close
    minor_days: float
    written_off_minor: int
    return_fees_minor: int
    last_paid: int
    waiting: bool  # for a decision on the item of its step, or else for a price:
    ended_wait: int  # a bit of the `pending_waits` of
    charged_line: int
    due_minor: int  # that price, with tax
    last_pending: int
    debts_ended: bool  # after the period. From then on, only its returns are followed
    closed: bool


class Rules(NamedTuple):
    stop_day: int
    last_day: int  # of the period
    write_off_days: int
    write_off_closes: bool
    asks_if_covered: bool


class Books(NamedTuple):
    steps: Table[Step]
    items: Table[Item]
    ledgers: Table[Ledger]
    histories: Table[History]
    lines: Table[Line]
    line_of: NDArray[np.int32]  # [item, strategy]
    by_age: Integers  # [tally, days overdrawn]. AT_RISK holds the change from the last
    lent: Integers  # [strategy, day]: the change in the overdraft outstanding
    business_days: Integers  # by day: how many there have been


@kernel
def advance(books: Books, active: Integers, rules: Rules) -> None:
    """Take each of these ledgers on to its next decision, or else to the start of the stop day."""
    for number in active:
        ledger = books.ledgers[number]
        ledger.waiting = False
        if ledger.ended_wait:
            _post(books, ledger, -ledger.due_minor, PostingKind.FEE.value)
            ledger.return_fees_minor += ledger.due_minor * (
                not books.lines[ledger.charged_line].paid
            )
            ledger.ended_wait = 0
        while not (ledger.closed or ledger.waiting or _finds_fee_due(books, ledger)):
            day = books.steps[ledger.step].day if ledger.step < ledger.end else rules.stop_day
            if ledger.day < min(day, rules.stop_day):
                days = min(day, rules.stop_day) - ledger.day if ledger.last_pending == NONE else 1
                _close_days(books, number, days, rules)
            elif day >= rules.stop_day:
                break
            else:
                _take(books, number, books.steps[ledger.step], rules)
                ledger.step += not ledger.waiting


@kernel
def leave_open(books: Books) -> None:
    """Book what the log's end leaves: open debts, and returns whose windows it does not finish."""
    for number, ledger in enumerate(books.ledgers):
        if ledger.closed:
            continue
        line = ledger.last_return
        while _is_in_window(books, line, ledger.day):
            item = books.items[books.lines[line].item]
            # Most such items turn out good, but not where the overdraft has outlasted a window.
            books.lines[line].good |= ledger.days_overdrawn < item.window_end - item.day
            line = books.lines[line].previous
        if not ledger.debts_ended:
            books.by_age[LEFT_OPEN, _age(ledger.days_overdrawn)] += ledger.debt_minor
            _end_overdraft(books, number, max(0, -_balance(ledger)))


@kernel
def part_histories(
    books: Books, active: Integers, shared: Integers, effects: Floats, used: int
) -> int:
    """Give a history of their own to ledgers whose decisions part them from those that shared it.

    An account's ledgers are together in `active`, and `shared` is the history that each had. Takes
    and gives the number of histories in use.
    """
    for row, number in enumerate(active):
        ledger, is_taken = books.ledgers[number], False
        ledger.keeps_history = True
        for earlier in range(row - 1, -1, -1):
            other = books.ledgers[active[earlier]]
            if other.account != ledger.account:
                break
            is_taken |= shared[earlier] == shared[row]
            if shared[earlier] == shared[row] and _are_equal(effects[earlier], effects[row]):
                ledger.history, ledger.keeps_history = other.history, False
                break
        if is_taken and ledger.keeps_history:
            books.histories[used] = books.histories[ledger.history]
            ledger.history, used = used, used + 1
    return used


@routine
def _are_equal(first: Floats, second: Floats) -> bool:
    equal = True
    for place in range(len(first)):
        equal &= first[place] == second[place]
    return equal


@routine
def _balance(ledger: Ledger) -> int:
    return ledger.real_minor + ledger.gap_minor


@routine
def _post(books: Books, ledger: Ledger, amount_minor: int, kind: int) -> None:
    ledger.gap_minor += amount_minor
    if amount_minor and ledger.keeps_history:
        history = books.histories[ledger.history]
        record_posting(history, ledger.day, amount_minor, kind, _balance(ledger))  # type: ignore[arg-type]


@routine
def _take(books: Books, number: int, step: Step, rules: Rules) -> None:
    ledger, amount_minor = books.ledgers[number], step.amount_minor
    ledger.real_minor = step.real_minor
    ledger.gap_minor -= amount_minor  # so the balance is the one before the step
    if step.move == Move.ASK:
        _ask(books, ledger, step, rules)
    elif step.move == Move.SETTLE:
        _settle(books, ledger, step)
    elif step.move == Move.LOWER:
        if _is_paid(books, ledger, step.item):
            ledger.held_minor -= step.lowered_minor
            _clear(books, ledger, step.item, amount_minor)
    elif step.move == Move.RETURN:
        _note_return(books, ledger)
    elif step.move == Move.SPENDING:
        share = min(1, max(0, _balance(ledger)) / (step.real_minor - amount_minor))
        amount_minor = round(share * amount_minor)
        ledger.spent_minor -= amount_minor
        _post(books, ledger, amount_minor, step.kind)
    elif step.move == Move.WRITE_OFF:
        if _balance(ledger) < 0:
            _meet_real_write_off(books, number, step, rules)
    elif step.move == Move.TOP_UP:
        _top_up(books, ledger, step)
    elif step.move == Move.AS_IT_CAME:
        _post(books, ledger, amount_minor, step.kind)


@routine
def _top_up(books: Books, ledger: Ledger, step: Step) -> None:
    """Clear the debt if the customer can, and leave as much over as the real top-up did."""
    over_minor = max(0, step.real_minor) if step.amount_minor else 0
    wanted_minor = over_minor - _balance(ledger) if _balance(ledger) < 0 else 0
    change_minor = min(wanted_minor, step.means_minor) - step.amount_minor
    _post(books, ledger, step.amount_minor, step.kind)
    # The change is not income, which stays as it was under every strategy.
    _post(books, ledger, change_minor, PostingKind.OWN_TRANSFER.value)


@routine
def _ask(books: Books, ledger: Ledger, step: Step, rules: Rules) -> None:
    item, line = books.items[step.item], books.line_of[step.item, ledger.strategy]
    ledger.held_minor += item.old_held_minor - ledger.old_held_minor
    ledger.old_held_minor, first = item.old_held_minor, item.first_presentment
    first_line = books.line_of[first, ledger.strategy] if first != NONE else NONE
    never_comes = first != NONE and (first_line < 0 or books.lines[first_line].paid)
    never_comes |= _is_increment(item, step) and not _is_paid(books, ledger, item.hold)
    # The log does not show why the bank returned an item that it could cover, so that stays so.
    real_funds_minor = step.real_minor - ledger.real_reserved_minor - item.real_held_minor
    refused = not item.bank_paid and item.amount_minor <= real_funds_minor
    if never_comes or refused or (ledger.debts_ended and not item.bank_paid):
        books.line_of[step.item, ledger.strategy] = _LEFT_OUT
        if refused and not never_comes:
            _note_return(books, ledger)
        return
    short = item.amount_minor > _balance(ledger) - ledger.reserved_minor - max(0, ledger.held_minor)
    is_asked = short or (rules.asks_if_covered and item.asked)
    if line == NONE and is_asked and not ledger.debts_ended:
        ledger.waiting = True
        return
    ledger.unsettled += 1
    _count_open(books, ledger, item, line, 1)
    if item.hold != NONE and _is_paid(books, ledger, step.item):
        ledger.held_minor += item.amount_minor
    if first_line >= 0 and (line == NONE or books.lines[line].paid):
        # Had the first been paid, this one would not have come.
        books.lines[first_line].needs_minor -= item.amount_minor


@routine
def _count_open(books: Books, ledger: Ledger, item: Item, line: int, change: int) -> None:
    """Add an item to the day's open ones, or take it away. A later day's balance may have it."""
    ledger.open_items_today += change
    ledger.open_today_minor += change * item.amount_minor
    unheld_minor = item.amount_minor * (item.hold == NONE)
    ledger.real_reserved_minor += change * unheld_minor * item.bank_paid
    if line == NONE or books.lines[line].paid:
        ledger.reserved_minor += change * (unheld_minor + _charged_minor(books, line))


@routine
def _is_increment(item: Item, step: Step) -> bool:
    return NONE < item.hold < step.item


@routine
def _is_paid(books: Books, ledger: Ledger, item: int) -> bool:
    """Say so of an item that has been asked about. One that was covered has no line."""
    line = books.line_of[item, ledger.strategy]
    return bool(line == NONE or (line >= 0 and books.lines[line].paid))


@routine
def _settle(books: Books, ledger: Ledger, step: Step) -> None:
    item, line = books.items[step.item], books.line_of[step.item, ledger.strategy]
    if line == _LEFT_OUT:
        return
    ledger.unsettled -= 1
    if item.day == ledger.day:
        _count_open(books, ledger, item, line, -1)
    charged_minor = _charged_minor(books, line)
    if line == NONE or books.lines[line].paid:
        if item.hold == NONE:
            _post(
                books, ledger, step.amount_minor or -item.amount_minor, PostingKind.ORDINARY.value
            )
        else:
            _end_hold(books, ledger, step)
        if line != NONE:
            books.lines[line].previous, ledger.last_paid = ledger.last_paid, line
    else:
        _note_return(books, ledger)
        if item.bank_paid and _is_increment(item, step):  # so its hold clears for less
            _post(books, ledger, item.share_minor, PostingKind.REFUND.value)
        books.lines[line].needs_minor += ledger.spent_minor + item.amount_minor
        books.lines[line].previous, ledger.last_return = ledger.last_return, line
        ledger.return_fees_minor += charged_minor
    _post(books, ledger, -charged_minor, PostingKind.FEE.value)
    if line != NONE and not (item.hold != NONE and books.lines[line].paid):
        books.lines[line].short_minor = books.lines[line].debt_minor
        _begin_graces(books, ledger, line, item.day)


@routine
def _end_hold(books: Books, ledger: Ledger, step: Step) -> None:
    """Clear a paid part of a hold as history did, or at once and in full if that declined it."""
    item = books.items[step.item]
    ledger.held_minor -= item.left_minor
    _clear(books, ledger, item.hold, step.amount_minor if item.bank_paid else -item.amount_minor)
    part, is_charged = step.item if step.item == item.hold else NONE, False
    while part != NONE:  # a hold is charged for once, however often it was raised
        line = books.line_of[part, ledger.strategy]
        if (
            line >= 0
            and books.lines[line].paid
            and books.lines[line].short_minor
            and not is_charged
        ):
            is_charged = books.lines[line].pending_waits > 0
            _begin_graces(books, ledger, line, ledger.day)
        part = books.items[part].next_part


@routine
def _clear(books: Books, ledger: Ledger, part: int, amount_minor: int) -> None:
    """Post a clearing of the hold that begins with this part, and note any overdraft after it."""
    _post(books, ledger, amount_minor, PostingKind.ORDINARY.value)
    while amount_minor and part != NONE:
        line = books.line_of[part, ledger.strategy]
        if line >= 0 and books.lines[line].paid and ledger.day < books.lines[line].lapse_day:
            books.lines[line].short_minor = max(books.lines[line].short_minor, -_balance(ledger))
        part = books.items[part].next_part


@routine
def _begin_graces(books: Books, ledger: Ledger, number: int, day: int) -> None:
    line = books.lines[number]
    if line.pending_waits:
        line.grace_day, line.previous_pending, ledger.last_pending = (
            day,
            ledger.last_pending,
            number,
        )


@routine
def _finds_fee_due(books: Books, ledger: Ledger) -> bool:
    """Waive the pending fees whose graces have ended in credit, and stop for the oldest other."""
    number, ledger.charged_line, any_pending = ledger.last_pending, 0, False
    while number != NONE:
        line = books.lines[number]
        closed = books.business_days[ledger.day - 1] - books.business_days[line.grace_day]
        ended = line.pending_waits & (2 << min(max(0, closed), _LONGEST_GRACE)) - 1
        if _balance(ledger) >= (0 if line.paid else books.items[line.item].amount_minor):
            line.pending_waits &= ~ended | 1
        if ended := ended & line.pending_waits:
            ledger.charged_line, ledger.ended_wait = number, ended & -ended
        number, any_pending = line.previous_pending, any_pending or line.pending_waits > 0
    if ledger.ended_wait:
        books.lines[ledger.charged_line].pending_waits -= ledger.ended_wait
    ledger.last_pending = ledger.last_pending if any_pending else NONE
    ledger.waiting = ledger.ended_wait > 0
    return ledger.waiting


@routine
def _charged_minor(books: Books, line: int) -> int:
    return 0 if line == NONE else books.lines[line].charged_minor


@routine
def _note_return(books: Books, ledger: Ledger) -> None:
    if ledger.keeps_history:
        add_return(books.histories[ledger.history], ledger.day)


@routine
def _close_days(books: Books, number: int, days: int, rules: Rules) -> None:
    """Close the ledger's day and the idle ones after it, or as many as come before a write-off."""
    ledger = books.ledgers[number]
    _spend_surplus(books, ledger, days)
    any_return_open = _judge_returns(books, ledger)
    debt_minor, real_debt_minor = max(0, -_balance(ledger)), max(0, -ledger.real_minor)
    is_due = False
    if debt_minor and not ledger.debts_ended:
        days_left = max(0, rules.write_off_days - ledger.days_overdrawn)
        # What the bank really put up with on this account, it would have put up with again.
        tolerated = (
            real_debt_minor > 0 and ledger.real_days_overdrawn + days_left >= rules.write_off_days
        )
        is_due = days_left < days and not tolerated
        days = days_left if is_due else days
        _stay_overdrawn(books, ledger, debt_minor, days)
    elif not ledger.debts_ended:
        books.by_age[REPAID, _age(ledger.days_overdrawn)] += ledger.debt_minor
        _end_overdraft(books, number, 0)
        # While the real account is in debt, a loss may only have been put off.
        is_clear = not (ledger.unsettled or real_debt_minor) and ledger.last_pending == NONE
        ledger.debts_ended = is_clear and ledger.day + days > rules.last_day

    ledger.interest_due += (debt_minor - real_debt_minor) * ledger.interest_rate * days / 365
    ledger.gap_minor -= int(ledger.interest_due)
    ledger.interest_due -= int(ledger.interest_due)
    ledger.real_days_overdrawn = ledger.real_days_overdrawn + days if real_debt_minor else 0
    ledger.day += days
    ledger.open_items_today = ledger.open_today_minor = 0
    ledger.reserved_minor = ledger.real_reserved_minor = 0
    ledger.closed = ledger.debts_ended and not any_return_open
    if is_due:
        _write_off(books, number, -_balance(ledger))
        ledger.closed = rules.write_off_closes


@routine
def _spend_surplus(books: Books, ledger: Ledger, days: int) -> None:
    """Spend what returns left in the account, so that they make no customer richer for good."""
    if ledger.real_minor < 0 or ledger.gap_minor <= 0:
        ledger.surplus_days = 0
        return
    days_left = max(days, _SURPLUS_DAYS - ledger.surplus_days)
    amount_minor = ledger.gap_minor * days // days_left
    ledger.spent_minor += amount_minor
    ledger.surplus_days += days
    _post(books, ledger, -amount_minor, PostingKind.ORDINARY.value)


@routine
def _judge_returns(books: Books, ledger: Ledger) -> bool:
    """Mark the returns that this close shows to be good, and say whether any is still in doubt."""
    number, any_open = ledger.last_return, False
    while _is_in_window(books, number, ledger.day):
        line = books.lines[number]
        line.good |= _balance(ledger) + ledger.spent_minor >= line.needs_minor
        number, any_open = line.previous, any_open or not line.good
    return any_open


@routine
def _is_in_window(books: Books, line: int, day: int) -> bool:
    return line != NONE and books.items[books.lines[line].item].window_end >= day


@routine
def _age(days: int) -> int:
    return min(days, OLDEST_DAYS + 1)


@routine
def _stay_overdrawn(books: Books, ledger: Ledger, debt_minor: int, days: int) -> None:
    books.by_age[AT_RISK, _age(ledger.days_overdrawn + 1)] += debt_minor
    books.by_age[AT_RISK, _age(ledger.days_overdrawn + 1 + days)] -= debt_minor
    books.lent[ledger.strategy, ledger.day] += debt_minor
    books.lent[ledger.strategy, ledger.day + days] -= debt_minor
    ledger.days_overdrawn, ledger.debt_minor = ledger.days_overdrawn + days, debt_minor
    ledger.minor_days += debt_minor * days


@routine
def _meet_real_write_off(books: Books, number: int, step: Step, rules: Rules) -> None:
    """Lose the same share of the debt as history did, and leave as much in credit.

    But an overdraft that began later than the real one has as many days in hand. If the write-off
    ends the account's log, nothing shows how they went, so the debt is left open.
    """
    ledger = books.ledgers[number]
    debt_minor, days_in_hand = -_balance(ledger), ledger.real_days_overdrawn - ledger.days_overdrawn
    ends_log = rules.write_off_closes and step.real_minor >= 0
    if ends_log and days_in_hand > 0 and not ledger.debts_ended:
        _post(books, ledger, debt_minor, PostingKind.WRITE_OFF.value)
        ledger.days_overdrawn = max(ledger.days_overdrawn, rules.write_off_days - days_in_hand)
        _end_overdraft(books, number, debt_minor)
    else:
        share = min(1, step.amount_minor / (step.amount_minor - step.real_minor))
        _write_off(books, number, round(share * debt_minor) + max(0, step.real_minor))


@routine
def _write_off(books: Books, number: int, amount_minor: int) -> None:
    ledger = books.ledgers[number]
    _post(books, ledger, amount_minor, PostingKind.WRITE_OFF.value)
    if amount_minor and not ledger.debts_ended:
        ledger.written_off_minor += amount_minor
        if _balance(ledger) >= 0:
            books.by_age[WRITE_OFFS, _age(ledger.days_overdrawn)] += 1
            books.by_age[LOST, _age(ledger.days_overdrawn)] += ledger.debt_minor
            _end_overdraft(books, number, 0)


@routine
def _end_overdraft(books: Books, number: int, open_minor: int) -> None:
    """Share what an overdraft came to among its items, by the overdraft that each added."""
    ledger = books.ledgers[number]
    if ledger.minor_days or ledger.written_off_minor:
        first = ledger.last_paid
        if first == NONE:
            first, books.lines[number].previous = number, NONE
        total, deepest_minor, place = 0.0, 0, first
        while place != NONE:
            line = books.lines[place]
            total, deepest_minor = total + _weight(line), max(deepest_minor, line.debt_minor)
            place = line.previous
        unpaid_minor = min(ledger.return_fees_minor, ledger.written_off_minor + open_minor)
        so_far, place = 0.0, first
        while place != NONE:
            line = books.lines[place]
            shares = so_far / total, (so_far + _weight(line)) / total
            so_far += _weight(line)
            line.minor_days += ledger.minor_days * _weight(line) / total
            line.written_off_minor += _part(ledger.written_off_minor, shares)
            line.open_minor += _part(open_minor, shares)
            line.return_fees_unpaid_minor += _part(unpaid_minor, shares)
            line.days_overdrawn = ledger.days_overdrawn if open_minor else 0
            line.deepest_minor, place = deepest_minor, line.previous
    ledger.days_overdrawn = ledger.debt_minor = ledger.written_off_minor = 0
    ledger.minor_days, ledger.return_fees_minor, ledger.last_paid = 0, 0, NONE


@routine
def _weight(line: Line) -> int:
    return max(1, line.overdraft_minor)


@routine
def _part(minor: int, shares: tuple[float, float]) -> int:
    """Give what lies between two shares of an amount, so that its parts add up exactly."""
    return round(minor * shares[1]) - round(minor * shares[0])
