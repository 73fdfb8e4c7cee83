"""What a synthetic bank really earns under a policy, from its own books alone."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, timedelta
from unittest.mock import patch

import numpy as np

from paynopay_contracts.events import ItemClosed, Posting
from paynopay_training.simulator.bank import EngineInCharge
from paynopay_training.simulator.lives import Life
from tests.bank import rules_only

FUNDING_RATE, WRONG_RETURN_MINOR = 0.03, 15_00
# The synthetic bank's own, so that its officers' decisions are priced alike in both worlds.
TARIFF = f"""
[economics]
interest_rate = 0.18
funding_rate = {FUNDING_RATE}
wrong_return_cost_minor = {WRONG_RETURN_MINOR}
[[fee]]
id = "paid"
on = "pay"
amount_minor = 8_00
[[fee]]
id = "returned"
on = "return"
amount_minor = 12_00
"""


def limited(limit):
    setting = "" if limit is None else f"[limits]\nmax_overdraft_minor = {limit!r}\n"
    return f'currency = "EUR"\nfallback = "pay"\n{setting}{TARIFF}'


def policies(unit_minor):
    """From tight to paying everything. The unit is a usual overdraft at that bank."""
    stop = "features.days_overdrawn_now < {}.0 ? {}.0 : 0.0".format
    limits = {f"{times:g} units": round(times * unit_minor) for times in (0.1, 0.5, 1, 2, 3.4, 6)}
    return {
        name: limited(limit)
        for name, limit in (
            limits
            | {
                "everything": None,
                "3.4 units for 20 days": stop(20, round(3.4 * unit_minor)),
                "1 unit for 10 days": stop(10, unit_minor),
                "half of income": "0.5 * features.monthly_income_minor",
            }
        ).items()
    }


def obeying(bank, candidate, first: date, last: date | None = None):
    bundle = rules_only(candidate) if isinstance(candidate, str) else candidate
    return replace(bank, engine=EngineInCharge(bundle, first, last))


def lived(bank, first: date, last: date, on_truth):
    """Yield the bank's events. On these days every twin repeats the real account's decisions.

    The engine's twins always do, and a wrong return must mean the same whoever made it.
    """
    afternoon = Life.afternoon

    def repeating(life, day, plan, verdicts, _):
        return afternoon(life, day, plan, verdicts, first <= day.midnight.date() <= last)

    with patch.object(Life, "afternoon", repeating):
        yield from bank.events(on_truth)


def books(bank, first: date, last: date, closed_on: date | None = None):
    """Add up each account's money by its kind, from a period's first day to the bank's last.

    Books that are closed on an earlier day provide for each open debt by what truly became of it.
    """
    closed_on = closed_on or bank.last_day
    money, returned, still_open = defaultdict(Counter), set(), Counter()
    balances, since, unpaid, good = Counter(), {}, Counter(), []

    def carry(account, until):
        start = max(first, since.get(account, first))
        days = max(0, (min(until, closed_on + timedelta(1)) - start).days)
        money[account]["funding"] += max(0, -balances[account]) * days * FUNDING_RATE / 365
        if balances[account] >= 0 and until > since.get(account, until):
            unpaid[account] = 0
        since[account] = until

    for event in lived(
        bank, first, last, lambda truth: good.append(truth) if truth.cured else None
    ):
        account, day = event.account_id, event.time.date()
        if (
            isinstance(event, ItemClosed)
            and event.outcome == "returned"
            and first <= day <= closed_on
        ):
            returned.add((account, event.item_id, event.presentment))
        if not isinstance(event, Posting):
            continue
        carry(account, day)
        event.available_minor += event.held_minor
        balances[account], own = event.available_minor, money[account]
        if day <= closed_on:
            own["open"] = max(0, -event.available_minor)
            still_open[account] = own["open"]
        if day < first:
            continue
        if day > closed_on:
            if event.category == "write_off":
                lost = min(still_open[account], event.amount_minor)
                own["provision"] += lost
                own["return_fees_lost"] += min(unpaid[account], lost)
            still_open[account] *= event.available_minor < 0
        elif event.category == "fee" and (account, event.item_id, event.presentment) in returned:
            unpaid[account] -= event.amount_minor
        elif event.category == "fee" and event.item_id:
            own["fees"] -= event.amount_minor
        elif event.category == "interest":
            own["interest"] -= event.amount_minor
        elif event.category == "write_off":
            own["written_off"] += event.amount_minor
            own["return_fees_lost"] += min(unpaid.pop(account, 0), event.amount_minor)
    for account in balances:
        carry(account, bank.last_day + timedelta(1))
    for truth in good:
        if (truth.account_id, truth.item_id, truth.presentment) in returned:
            money[truth.account_id]["wrong_returns"] += 1
    return money


def earned(own, wrong_return_minor=WRONG_RETURN_MINOR):
    income = own["fees"] + own["interest"] + own["return_fees_lost"]
    lost = own["written_off"] + own["provision"]
    return income - own["funding"] - lost - wrong_return_minor * own["wrong_returns"]


def true_gain(own, theirs, wrong_return_minor=WRONG_RETURN_MINOR):
    """Give the gain of one set of books over another, and its standard error by account."""
    gains = np.array(
        [
            earned(own[one], wrong_return_minor) - earned(theirs[one], wrong_return_minor)
            for one in theirs
        ]
    )
    return gains.sum(), gains.std() * len(gains) ** 0.5


def books_under(candidate, bank, first: date, last: date, closed_on: date | None = None):
    return books(obeying(bank, candidate, first, last), first, last, closed_on)
