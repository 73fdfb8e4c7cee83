"""What decided a strategy's items: its model, its limit, a rule or something else."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from paynopay_engine.console.wording import capitalised, decider

AFTER_THE_PERIOD = "(after the period)"  # a replay goes on until the debts have ended


@dataclass(frozen=True)
class Decided:
    by: str  # as in a decision's `decided_by`
    paid: int
    returned: int

    @property
    def name(self) -> str:
        is_the_bank = self.by == AFTER_THE_PERIOD
        return "The bank, after the period" if is_the_bank else capitalised(decider(self.by))


def deciders_of(choices: pl.LazyFrame) -> list[Decided]:
    """Count items by `decided_by` and `paid`. Whatever returned most comes first."""
    counts = choices.group_by("decided_by").agg(
        paid=pl.sum("paid"), returned=(~pl.col("paid")).sum()
    )
    return sorted(
        (Decided(*row) for row in counts.collect().iter_rows()),
        key=lambda one: (one.by == AFTER_THE_PERIOD, -one.returned, -one.paid, one.by),
    )


def who_returned(deciders: Sequence[Decided]) -> str:
    """Name what made most of the returns, in a sentence with at most one figure."""
    returns = sum(one.returned for one in deciders if one.by != AFTER_THE_PERIOD)
    if not returns:
        return "No item was returned."
    return (
        f"{deciders[0].name} decided {part_of(deciders[0].returned / returns)} the returned items."
    )


def part_of(share: float) -> str:
    """Say "all" or "87% of". A share that falls short of the whole never rounds up to it."""
    return "all" if share == 1 else f"{min(share, 0.99):.0%} of"
