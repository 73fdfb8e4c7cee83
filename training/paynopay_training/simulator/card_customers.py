"""Customers of the monthly bank whose card payments are authorised first, and clear days later."""

from random import Random

from paynopay_training.simulator.customers import Customer, Item, Plan
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.monthly_customers import monthly_customer

_FUEL_HOLD_MINOR = 175_00


class CardCustomer(Customer):
    def __init__(self, random: Random) -> None:
        self._inner = inner = monthly_customer(random)
        super().__init__(random, inner.income_minor)
        self.segment, self.product = inner.segment, inner.product
        self.monthly_fee_minor, self.opening_minor = inner.monthly_fee_minor, inner.opening_minor

    def plan(self, day: Day) -> Plan:
        """Half of the card spending of business days is asked about. The rest is never short."""
        plan = self._inner.plan(day)
        if plan.card_minor and day.is_business_day and self._random.random() < 0.5:
            plan.items.append(self._hold(plan.card_minor))
            plan.card_minor = 0
        return plan

    def _hold(self, spent_minor: int) -> Item:
        asked_minor, cleared_minor = self._random.choices(
            [
                (spent_minor, spent_minor),
                (spent_minor, spent_minor * 115 // 100),  # with a tip
                (max(spent_minor, _FUEL_HOLD_MINOR), spent_minor),
                (spent_minor, 0),  # a deposit that is let go
            ],
            weights=[70, 12, 12, 6],
        )[0]
        self._items += 1
        return Item(
            item_id=f"H{self._items}",
            item_type="card",
            category="card_clearing",
            amount_minor=asked_minor,
            leniency=self._random.lognormvariate(0, 0.6),
            comes_back=False,
            hold_days=self._random.randint(1, 4),
            cleared_minor=cleared_minor,
        )
