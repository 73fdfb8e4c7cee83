"""Turns the ledgers' lines into money: what each strategy realised."""

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import ArrayLike

from paynopay_engine.core import Choices
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.ledger import NONE, Books

# As everywhere, return fees are no income: counting them would reward bouncing good customers. So
# those that are written off are no loss either.
PARTS = {
    "fees_minor": 1,
    "interest_minor": 1,
    "written_off_minor": -1,
    "provision_minor": -1,
    "opening_provision_minor": 1,
    "return_fees_lost_minor": 1,
    "wrong_returns_minor": -1,
}


class Realised(Struct):
    """What a strategy's replay came to. The first seven are the `PARTS` of its result."""

    fees_minor: int  # on paid items
    interest_minor: int  # less the cost of funding
    written_off_minor: int
    provision_minor: int  # the part of what is open that is expected to be lost
    opening_provision_minor: int  # the same of the debts at the start, which no strategy made
    return_fees_lost_minor: int  # within the write-offs and the provision
    wrong_returns_minor: int
    open_minor: int
    return_fees_minor: int
    deep_debts_minor: int  # of the result: from overdrafts deeper than the bank ever allowed
    paid: int
    returned: int
    good_returned: int


def sums() -> dict[str, pl.Expr]:
    """Add lines up to `realised_minor`, and to each of `Realised`."""
    others = {
        "deep_debts_minor": pl.col("realised_minor") * pl.col("deep"),
        "returned": ~pl.col("paid") & (pl.col("item") != NONE),
        "good_returned": pl.col("good"),
    }
    names = "realised_minor", *Realised.__struct_fields__
    return {name: others.get(name, pl.col(name)).sum() for name in names}


def lines_of(books: Books, choices: Choices, start: Books, habits: Habits) -> pl.DataFrame:
    """Give a row for each line, with all its money that rests on no policy's economics."""
    lines, ledgers = books.lines, books.lines["ledger"]
    lost = np.where(lines["open_minor"] > 0, habits.loss_rate(lines["days_overdrawn"]), 1)
    opening = np.zeros(len(lines))
    provisions = start.ledgers["debt_minor"] * habits.loss_rate(start.ledgers["days_overdrawn"])
    opening[: len(books.ledgers)] = provisions.repeat(len(books.lent))
    names = "item", "paid", "overdraft_minor", "deepest_minor", "minor_days", "written_off_minor"
    # A covered item that a rule returns was good.
    is_good = (lines["good"] | (lines["debt_minor"] <= 0)) & (lines["item"] != NONE)
    amounts = {
        "fees_minor": choices["fees_minor"] * lines["paid"],
        "return_fees_minor": choices["fees_minor"] * ~lines["paid"],
        "open_minor": lines["open_minor"],
        "provision_minor": lines["open_minor"] * lost,
        "opening_provision_minor": opening,
        "return_fees_lost_minor": lines["return_fees_unpaid_minor"] * lost,
    }
    return pl.DataFrame(
        {name: books.ledgers[name][ledgers] for name in ("account", "strategy")}
        | {name: lines[name].copy() for name in names}
        | {name: np.rint(minor).astype(np.int64) for name, minor in amounts.items()}
        | {"good": is_good & ~lines["paid"], "interest_rate": choices["interest_rate"].copy()}
    )


def realised(lines: pl.DataFrame, funding_rate: ArrayLike, cost_minor: ArrayLike) -> pl.DataFrame:
    """Add the money that rests on these economics, and then `realised_minor`."""
    margin = (lines["interest_rate"].to_numpy() - np.asarray(funding_rate)) / 365
    return lines.with_columns(
        interest_minor=np.rint(lines["minor_days"].to_numpy() * margin).astype(np.int64),
        wrong_returns_minor=lines["good"].to_numpy() * np.asarray(cost_minor, np.int64),
    ).with_columns(
        realised_minor=pl.sum_horizontal(pl.col(name) * sign for name, sign in PARTS.items())
    )
