"""What a synthetic customer earns and tries to spend, whatever their bank decides.

All chance is drawn by the customer and none in the account, so a day can be lived again with one
decision changed and everything else the same.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from paynopay_training.simulator.days import Day


class Item(NamedTuple):
    item_id: str
    item_type: str
    category: str
    amount_minor: int
    # How far today's officer would stretch the usual limit for it.
    leniency: float
    comes_back: bool
    presentment: int = 1
    # Of a card hold: the days until it ends, and what then clears, which may be nothing.
    hold_days: int = 0
    cleared_minor: int = 0

    @property
    def key(self) -> tuple[str, int]:
        return self.item_id, self.presentment


class Bill(NamedTuple):
    item_type: str
    category: str
    share_of_income: float
    spread: float


class Withdrawal(NamedTuple):
    """A share of whatever the account holds above `keep_minor`, taken out in the evening."""

    category: str
    share: float
    keep_minor: int


@dataclass(slots=True)
class Plan:
    """One customer's day."""

    credits: list[tuple[str, int]] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    card_minor: int = 0
    withdrawal: Withdrawal | None = None
    # The most that the customer would bring in from elsewhere today, if overdrawn.
    rescue_minor: int = 0
    score: int | None = None


class Customer(ABC):
    """Makes a plan for each day, and never sees the account."""

    segment: str
    product: str
    monthly_fee_minor: int
    opening_minor: int

    def __init__(self, random: Random, income_minor: int) -> None:
        self._random = random
        self.income_minor = income_minor  # in a usual month
        self._items = 0
        self._next_score_day = 0

    @abstractmethod
    def plan(self, day: Day) -> Plan:
        """Draw the day's plan. Call it once for each day, in order."""

    def _score_if_due(self, day: Day, merit: float) -> int | None:
        """The bank's noisy reading of `merit`, every two to four months."""
        if day.number < self._next_score_day:
            return None
        self._next_score_day = day.number + self._random.randint(60, 120)
        return min(850, max(300, round(merit + self._random.gauss(0, 25))))

    def _amount(self, share_of_income: float, spread: float) -> int:
        """A skewed amount whose mean is this share of a usual month's income."""
        factor = self._random.lognormvariate(-(spread**2) / 2, spread) if spread else 1
        return max(1_00, round(self.income_minor * share_of_income * factor))

    def _item(self, bill: Bill) -> Item:
        self._items += 1
        return Item(
            item_id=f"I{self._items}",
            item_type=bill.item_type,
            category=bill.category,
            amount_minor=self._amount(bill.share_of_income, bill.spread),
            leniency=self._random.lognormvariate(0, 0.6),
            comes_back=self._random.random() < 0.3 and bill.item_type in ("cheque", "direct_debit"),
        )
