"""What synthetic people and firms earn and try to spend, whatever their bank decides.

All chance is drawn here and none in the account, so a day can be lived again with one decision
changed and everything else the same.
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


class Bill(NamedTuple):
    item_type: str
    category: str
    share_of_income: float
    spread: float


@dataclass(slots=True)
class Plan:
    """One customer's day."""

    credits: list[tuple[str, int]] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    card_minor: int = 0
    # The most that the customer would bring in from elsewhere today, if overdrawn.
    rescue_minor: int = 0
    score: int | None = None


class Customer(ABC):
    """Hidden traits, and a fortune that sometimes sinks: slowly, or at a stroke."""

    segment: str
    product: str
    monthly_fee_minor: int
    _usual_income_minor: int
    _card_days: float

    def __init__(self, random: Random) -> None:
        self._random = random
        self.income_minor = round(self._usual_income_minor * random.lognormvariate(0, 0.45))
        self._fragility = random.betavariate(1.3, 2.2)
        # What the customer keeps in the account before moving the rest to savings.
        months = 0.75 + 1.6 * (1 - self._fragility) ** 2 * random.lognormvariate(0, 0.5)
        self.cushion_minor = round(self.income_minor * months)
        self.opening_minor = round(self.cushion_minor * random.uniform(0.5, 1))
        self._attention = 0.16 * random.random() ** 2
        self._commitments = 0.5 + 0.36 * self._fragility + random.gauss(0, 0.06)
        self._card_share = max(0.08, 0.27 + random.gauss(0, 0.05))
        self._score_bias = random.gauss(0, 45)
        self._fortune = 1.0
        self._sinking = False
        self._next_score_day = 0
        self._items = 0
        self._bills: dict[int, list[Bill]] = {}
        self._arrange()

    @abstractmethod
    def _arrange(self) -> None:
        """Choose the pay cycle and the monthly bills."""

    @abstractmethod
    def _do_business(self, day: Day, plan: Plan) -> None:
        """Add a business day's income and irregular payments."""

    def plan(self, day: Day) -> Plan:
        plan, chance = Plan(), self._random.random
        if chance() < self._card_days:
            plan.card_minor = self._amount(self._card_share / 30 / self._card_days, 0.7)
        if day.is_business_day:
            self._drift()
            self._do_business(day, plan)
            for day_of_month in day.due:
                for bill in self._bills.get(day_of_month, ()):
                    plan.items.append(self._item(bill))
            if chance() < 0.006:
                plan.items.append(self._item(Bill("transfer", "emergency", 0.45, 0.7)))
            if chance() < self._attention * self._fortune**2:
                plan.rescue_minor = self._amount(0.35, 0.7)
        if day.number >= self._next_score_day:
            self._next_score_day = day.number + self._random.randint(60, 120)
            plan.score = self._score()
        return plan

    def _drift(self) -> None:
        luck = self._random.random()
        if self._sinking:
            self._fortune *= 0.994
            self._sinking = luck > 0.011
        elif luck < 0.0002 + 0.0012 * self._fragility:
            self._sinking = True
            if self._random.random() < 0.25:  # a lost job, or a lost main client
                self._fortune *= self._random.uniform(0.1, 0.6)
        else:
            self._fortune += 0.04 * (1 - self._fortune)

    def _score(self) -> int:
        merit = 760 - 200 * self._fragility - 120 * (1 - self._fortune)
        return min(850, max(300, round(merit + self._score_bias + self._random.gauss(0, 25))))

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

    def _schedule(self, *bills: Bill) -> None:
        """Share the customer's commitments among `bills`, several to a day."""
        days = [1, 15, *(self._random.randint(2, 28) for _ in range(3))]
        for bill in bills:
            share = bill.share_of_income * self._commitments * self._random.uniform(0.85, 1.15)
            due = self._bills.setdefault(self._random.choice(days), [])
            due.append(bill._replace(share_of_income=share))


class Person(Customer):
    """Paid monthly or fortnightly, and now and then late."""

    segment = "consumer"
    monthly_fee_minor = 4_00
    _usual_income_minor = 2_200_00
    _card_days = 0.3

    def _arrange(self) -> None:
        random = self._random
        self.product = random.choice(("basic", "standard", "standard", "premium"))
        self._source = "pension" if random.random() < 0.15 else "salary"
        self._fortnightly = self._source == "salary" and random.random() < 0.2
        self._pay_day = random.choice((1, 10, 15, 25, 25, 28))
        self._pay_spread = 0 if self._source == "pension" else random.choice((0.02, 0.05, 0.25))
        self._pay_owed = 0.0
        self._schedule(
            Bill("standing_order", "rent", 0.48, 0),
            Bill("direct_debit", "loan", 0.18, 0),
            Bill("direct_debit", "household", 0.14, 0.25),
            Bill("direct_debit", "insurance", 0.05, 0),
        )

    def _do_business(self, day: Day, plan: Plan) -> None:
        chance = self._random.random
        if self._fortnightly:
            if day.midnight.toordinal() % 14 == (5 if self._pay_day % 2 else 12):  # Fridays
                self._pay_owed += 12 / 26
        elif self._pay_day in day.due:
            self._pay_owed += 1
        if self._pay_owed and chance() < (0.3 if self._sinking else 0.95):
            pay_minor = self._amount(self._pay_owed * self._fortune, self._pay_spread)
            plan.credits.append((self._source, pay_minor))
            self._pay_owed = 0
        if chance() < 0.06:
            item_type = self._random.choice(("cheque", "transfer"))
            plan.items.append(
                self._item(Bill(item_type, "purchase", 0.12 * self._commitments, 0.8))
            )


class Firm(Customer):
    """Takings come in lumps, while wages, rent and suppliers will not wait."""

    segment = "firm"
    product = "business"
    monthly_fee_minor = 15_00
    _usual_income_minor = 9_000_00
    _card_days = 0.15

    def _arrange(self) -> None:
        self._takings_a_month = self._random.choice((2, 4, 8, 14))
        self._card_share /= 2
        self._commitments += 0.1
        self._schedule(
            Bill("transfer", "payroll", 0.35, 0.05),
            Bill("standing_order", "rent", 0.12, 0),
            Bill("direct_debit", "tax", 0.1, 0.3),
            Bill("direct_debit", "loan", 0.08, 0),
        )

    def _do_business(self, day: Day, plan: Plan) -> None:
        chance = self._random.random
        if chance() < self._takings_a_month / 21.7:
            takings_minor = self._amount(self._fortune / self._takings_a_month, 0.5)
            plan.credits.append(("sales", takings_minor))
        if chance() < 0.2:
            share = 0.08 * self._commitments
            plan.items.append(self._item(Bill("cheque", "supplier", share, 0.7)))
