"""One customer's days: the real account, and the twins that show what a return prevented."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from paynopay_contracts.events import BankEvent
from paynopay_training.simulator.accounts import Account, ItemKey, Verdicts
from paynopay_training.simulator.customers import Plan
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.populations import Population
from paynopay_training.simulator.truth import Truth

OnTruth = Callable[[Truth], object]


class _WhatIf(NamedTuple):
    """The account in a world where one returned item was paid."""

    item: ItemKey
    twin: Account
    last_cure_day: int
    returned_by_engine: bool


class Life:
    """A customer, their account, and its twins whose windows are still open."""

    def __init__(
        self,
        number: int,
        random: Random,
        population: Population,
        days: int,
        on_truth: OnTruth | None,
    ) -> None:
        self.customer = population.new_customer(random)
        self.account = Account(number, self.customer, population)
        self._days = days
        self._on_truth = on_truth
        self._what_ifs: list[_WhatIf] = []

    def charge(self, day: Day, charges: list[tuple[ItemKey, int]]) -> list[BankEvent]:
        for what_if in self._what_ifs:
            what_if.twin.charge(day, charges)
        return self.account.charge(day, charges)

    def afternoon(
        self, day: Day, plan: Plan, verdicts: Verdicts, engine_decides: bool
    ) -> list[BankEvent]:
        """End the real account's day, obeying the engine's `verdicts`, and live the twins'."""
        account = self.account
        at_noon = account.twin() if self._on_truth and account.items_today else None
        events = account.afternoon(day, plan, verdicts)
        if self._on_truth and (at_noon or self._what_ifs):
            self._follow_twins(day, plan, at_noon, engine_decides)
            self._what_ifs = [w for w in self._what_ifs if not self._told(w, day, self._on_truth)]
        return events

    def _follow_twins(
        self, day: Day, plan: Plan, at_noon: Account | None, engine_decides: bool
    ) -> None:
        """Live the day in each twin, and start one for each of the day's returns."""
        # A twin has no engine to ask, so it repeats the real account's verdicts in its place.
        real = self.account.verdicts_today
        todays = real if engine_decides else {}
        for what_if in self._what_ifs:
            what_if.twin.morning(day, plan)
            what_if.twin.afternoon(day, plan, real if what_if.returned_by_engine else todays)
        for item, verdict in real.items():
            if at_noon and not verdict.pay:
                twin = at_noon.twin()
                twin.afternoon(day, plan, todays, pay_anyway=item)
                self._what_ifs.append(_WhatIf(item, twin, day.last_cure_day, engine_decides))

    def _told(self, what_if: _WhatIf, day: Day, on_truth: OnTruth) -> bool:
        """Report the item's outcome if the end of this day settles it."""
        (item_id, presentment), twin, last_cure_day, _ = what_if
        if last_cure_day >= self._days:
            cured = None
        else:
            cured = twin.balance_minor >= 0 and not (
                twin.written_off or twin.is_holding(what_if.item)
            )
            if not cured and day.number < last_cure_day:
                return False
        on_truth(
            Truth(account_id=twin.account_id, item_id=item_id, presentment=presentment, cured=cured)
        )
        return True
