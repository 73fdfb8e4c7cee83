"""Opens ledgers for a timeline's accounts, and takes them on in rounds of one decision each."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from paynopay_engine.core import CHOICE, Choices
from paynopay_engine.features.history import EMPTY_HISTORY, History
from paynopay_engine.layouts import Integers, Table
from paynopay_training.items.replay.ledger import (
    NONE,
    OLDEST_DAYS,
    TALLIES,
    Books,
    Item,
    Ledger,
    Line,
    Rules,
    Step,
    advance,
    leave_open,
)
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.timeline import Timeline

NEVER = 10**9

# From the books, the ledgers that are waiting, and the item of each. For one with an `ended_wait`,
# the choice gives what those pending fees come to.
Decide = Callable[[Books, Integers, Integers], Choices]
Nights = Callable[[Books, int], None]  # given the day that is about to begin


def opened(timeline: Timeline, setting: Setting) -> Books:
    """Give each account one ledger, at its first entry."""
    accounts = timeline.accounts
    ledgers = Ledger.zeros(len(accounts))
    ledgers["account"] = ledgers["history"] = range(len(accounts))
    ledgers["step"], ledgers["end"] = accounts["step"], accounts["end"]
    ledgers["day"] = timeline.steps["day"][ledgers["step"]]
    ledgers["keeps_history"], ledgers["last_return"], ledgers["last_paid"] = True, NONE, NONE
    ledgers["last_pending"] = NONE
    histories = History.join(accounts["history"].fill_null(EMPTY_HISTORY))
    return _books(timeline.steps, timeline.items, ledgers, histories, 1, setting.business_days)


def follow_history(books: Books, stop_day: int) -> Books:
    """Take ledgers on to the start of a day, before which their timeline has no item to decide."""
    advance(books, np.arange(len(books.ledgers)), Rules(stop_day, NEVER, NEVER, False, False))
    return books


def replay(
    start: Books, rates: Sequence[float], rules: Rules, decide: Decide, nights: Nights | None = None
) -> tuple[Books, Choices]:
    """Give each account a ledger for each strategy, by its interest rate, and run all to the end.

    With `nights`, all stop at the start of each day that has items, to be looked at.

    The choices are those of the books' lines.
    """
    count, width = len(start.ledgers), len(rates)
    ledgers = start.ledgers.repeat(width)
    ledgers["strategy"] = np.tile(np.arange(width), count)
    ledgers["keeps_history"] &= ledgers["strategy"] == 0
    ledgers["interest_rate"] = np.tile(rates, count)
    ledgers["minor_days"] = ledgers["written_off_minor"] = 0
    histories = History.empty(len(ledgers))
    histories[:count] = start.histories
    books = _books(start.steps, start.items, ledgers, histories, width, start.business_days)
    active = np.arange(len(ledgers))

    # A debt from before the period bears its share of how its overdraft ends.
    books.lines["overdraft_minor"] = ledgers["debt_minor"]
    ledgers["last_paid"] = np.where(ledgers["debt_minor"] > 0, active, NONE)
    own = np.zeros(len(ledgers), CHOICE)
    own["interest_rate"] = ledgers["interest_rate"]
    own["probability"], own["decided_by"] = np.nan, None
    choices, used, charges = [own], len(ledgers), []
    days = np.unique(books.items["day"]) if nights else np.empty(0, np.int64)
    stops = [rules.stop_day, *days[days <= rules.last_day].tolist()[::-1]]
    while stops:
        advance(books, active, rules._replace(stop_day=stops[-1]))
        if not len(active := active[ledgers["waiting"][active]]):
            day, active = stops.pop(), np.arange(len(ledgers))
            if nights and stops:
                nights(books, day)
            continue
        is_charge, lines = ledgers["ended_wait"][active] > 0, ledgers["charged_line"][active]
        asked = books.steps["item"].take(ledgers["step"][active], mode="clip")
        items = np.where(is_charge, books.lines["item"][lines], asked).astype(np.int64)
        made, asking = decide(books, active, items), active
        if is_charge.any():
            due = made[is_charge]
            ledgers["due_minor"][active[is_charge]] = due["fees_minor"] + due["tax_minor"]
            charges.append((lines[is_charge], due))
            made, asking, items = made[~is_charge], active[~is_charge], items[~is_charge]
        choices.append(made)
        if used + len(asking) > len(books.lines):
            books = books._replace(
                lines=Line.join([books.lines.tobytes(), bytes(books.lines.nbytes)])
            )
        _fill(books.lines[used : used + len(asking)], books, asking, items, made)
        books.line_of[items, ledgers["strategy"][asking]] = np.arange(used, used + len(asking))
        ledgers["interest_rate"][asking] = made["interest_rate"]
        used += len(asking)
    leave_open(books)
    made = np.concatenate(choices)
    for (lines, due), name in product(charges, ("fees_minor", "tax_minor", "fees_charged")):
        made[name][lines] += due[name]
    return books._replace(lines=books.lines[:used]), made


def compile_ledger() -> None:
    """Compile it, or load it from the cache, before a replay has to wait for that."""
    books = _books(
        Step.zeros(0), Item.zeros(0), Ledger.zeros(0), History.zeros(0), 1, np.zeros(2, np.int64)
    )
    leave_open(follow_history(books, 0))


def debts_after(ledgers: Table[Ledger], items: Table[Item]) -> Integers:
    """Give the overdraft that paying each item would leave: what a limit is compared with."""
    balances = ledgers["real_minor"] + ledgers["gap_minor"] - ledgers["reserved_minor"]
    return np.asarray(items["amount_minor"] - balances + ledgers["held_minor"].clip(0))


def _fill(
    lines: Table[Line], books: Books, active: Integers, items: Integers, choices: Choices
) -> None:
    own = books.items.take(items)
    lines["ledger"], lines["item"], lines["paid"] = active, items, choices["paid"]
    lines["charged_minor"] = choices["fees_minor"] + choices["tax_minor"]
    lines["debt_minor"] = debts_after(books.ledgers.take(active), own)
    lines["lapse_day"] = own["day"] + choices["reservation_days"] + 1
    lines["pending_waits"] = choices["pending_waits"]
    lines["overdraft_minor"] = lines["debt_minor"].clip(0, own["amount_minor"])


def _books(
    steps: Table[Step],
    items: Table[Item],
    ledgers: Table[Ledger],
    histories: Table[History],
    width: int,
    business_days: Integers,
) -> Books:
    lines = Line.zeros(len(ledgers))
    lines["ledger"], lines["item"], lines["previous"] = range(len(ledgers)), NONE, NONE
    return Books(
        *(steps, items, ledgers, histories, lines),
        line_of=np.full((len(items), width), NONE, np.int32),
        by_age=np.zeros((len(TALLIES), OLDEST_DAYS + 2), np.int64),
        lent=np.zeros((width, len(business_days)), np.int64),
        business_days=business_days,
    )
