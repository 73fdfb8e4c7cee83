"""One account's ledger at the synthetic bank: its requests, postings and fees. No chance here."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, Self

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, ItemClosed, Posting
from paynopay_training.simulator.customers import Customer, Item, Plan
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.populations import Population, Referral

CURRENCY = "EUR"

_PAID_ITEM_FEE_MINOR = 8_00
_RETURNED_ITEM_FEE_MINOR = 12_00
_OVERDRAFT_RATE_PERCENT = 18
# Clearing also asks about covered items, when the day's debits would leave less than this.
_THIN_BALANCE_MINOR = 150_00
_DAYS_TO_SECOND_PRESENTMENT = 5
_CHARGING_DAY = 28

_OPENING, _CLEARING, _SETTLEMENT, _SHOPPING, _CLOSE = (
    timedelta(hours=hours) for hours in (6, 8, 11, 14, 18)
)


class Verdict(NamedTuple):
    """Whether an item is paid, and what is charged for it at once."""

    pay: bool
    fee_minor: int
    fee_if_overdrawn_minor: int = 0  # by a hold's clearing. The engine's come as charges


class _Hold(NamedTuple):
    item: Item
    last_day: int
    fee_if_overdrawn_minor: int


ItemKey = tuple[str, int]  # item_id and presentment
Verdicts = Mapping[ItemKey, Verdict]

_COVERED = Verdict(pay=True, fee_minor=0)
_PAID_INTO_OVERDRAFT = Verdict(pay=True, fee_minor=_PAID_ITEM_FEE_MINOR)
_HELD_IN_OVERDRAFT = Verdict(pay=True, fee_minor=0, fee_if_overdrawn_minor=_PAID_ITEM_FEE_MINOR)
_RETURNED = Verdict(pay=False, fee_minor=_RETURNED_ITEM_FEE_MINOR)


class Account:
    """A day is `morning` and then `afternoon`, so that an engine can decide between the two."""

    def __init__(self, number: int, customer: Customer, population: Population) -> None:
        self.account_id = f"SYN-{number:06}"
        self.balance_minor = 0
        self.written_off = False
        self.items_today: list[Item] = []
        self.verdicts_today: dict[ItemKey, Verdict] = {}
        self._customer = customer
        self._population = population
        self._place_in_queue = timedelta(seconds=number * 37 % 3600)
        self._postings = 0
        self._score = 0
        self._last_income_day = 0
        self._days_overdrawn = 0
        self._overdraft_days_minor = 0
        self._coming_back: tuple[tuple[int, Item], ...] = ()
        self._holds: tuple[_Hold, ...] = ()
        self._requested = False
        self._events: list[BankEvent] = []

    @property
    def held_minor(self) -> int:
        return sum(hold.item.amount_minor for hold in self._holds) if self._holds else 0

    def is_holding(self, key: ItemKey) -> bool:
        return any(hold.item.key == key for hold in self._holds)

    def twin(self) -> Self:
        """The account as it stands, to live on apart."""
        # A shallow copy will do: each half of a day makes new containers for what it changes.
        return copy(self)

    def morning(self, day: Day, plan: Plan, *, no_review: bool = False) -> list[BankEvent]:
        """Post the day's credits and clearings, and make its requests, all on one balance."""
        self._events, self.items_today = [], []
        if self.written_off:
            return self._events
        start = day.midnight + self._place_in_queue
        if plan.score is not None:
            self._rescore(start, plan.score)
        if day.number == 0:
            self._post(start, self._customer.opening_minor, "opening_balance")
        for category, amount_minor in plan.credits:
            self._post(start + _OPENING, amount_minor, category)
            self._last_income_day = day.number
        for hold in self._holds:
            if hold.last_day <= day.number:
                self._end_hold(start + _OPENING, hold)
        if day.is_business_day and (plan.items or self._coming_back):
            items = self.items_today = plan.items + self._back_today(day)
            left_minor = self._available_minor - sum(item.amount_minor for item in items)
            self._requested = left_minor < _THIN_BALANCE_MINOR or any(i.hold_days for i in items)
            if self._requested:
                time = start + _CLEARING
                self._events += (self._request(time, item, no_review) for item in items)
        return self._events

    def charge(self, day: Day, charges: Iterable[tuple[ItemKey, int]]) -> list[BankEvent]:
        """Post the engine's charges, between the two halves of the day."""
        self._events, time = [], day.midnight + self._place_in_queue + _SETTLEMENT
        for key, fee_minor in () if self.written_off else charges:
            self._post(time, -fee_minor, "fee", key)
        return self._events

    def afternoon(
        self, day: Day, plan: Plan, verdicts: Verdicts, pay_anyway: ItemKey | None = None
    ) -> list[BankEvent]:
        """Settle the morning's items one by one, and close the day.

        The officers decide each item that `verdicts` lacks. `pay_anyway` undoes one return.
        """
        self._events, self.verdicts_today = [], {}
        if self.written_off:
            return self._events
        start = day.midnight + self._place_in_queue
        for item in self.items_today:
            key = item.key
            if key == pay_anyway or key not in verdicts:
                verdict = self._own_verdict(day, item, must_pay=key == pay_anyway)
            else:
                verdict = verdicts[key]
            self.verdicts_today[key] = verdict
            self._settle(day, start + _SETTLEMENT, item, verdict)
        if 0 < plan.card_minor <= self._available_minor:
            self._post(start + _SHOPPING, -plan.card_minor, "card")
        if self.balance_minor < 0 or day.due or plan.withdrawal:
            self._close(day, start + _CLOSE, plan)
        else:
            self._days_overdrawn = 0
        return self._events

    @property
    def _available_minor(self) -> int:
        return self.balance_minor - self.held_minor

    def _end_hold(self, time: datetime, hold: _Hold) -> None:
        item, self._holds = hold.item, tuple(one for one in self._holds if one is not hold)
        if not item.cleared_minor:
            self._events.append(self._closure(time, item, "cancelled"))
            return
        self._post(time, -item.cleared_minor, item.category, item.key)
        if self.balance_minor < 0 and hold.fee_if_overdrawn_minor:
            self._post(time, -hold.fee_if_overdrawn_minor, "fee", item.key)

    def _rescore(self, time: datetime, score: int) -> None:
        customer = self._customer
        fixed = {} if self._score else {"segment": customer.segment, "product": customer.product}
        self._score = score
        self._events.append(
            AccountUpdate(
                account_id=self.account_id, time=time, attributes={**fixed, "bank_score": score}
            )
        )

    def _back_today(self, day: Day) -> list[Item]:
        waiting = self._coming_back
        self._coming_back = tuple((due, item) for due, item in waiting if due > day.number)
        return [item for due, item in waiting if due <= day.number]

    def _own_verdict(self, day: Day, item: Item, *, must_pay: bool) -> Verdict:
        if item.amount_minor <= self._available_minor:
            return _COVERED
        referral = Referral(
            item=item,
            overdraft_minor=item.amount_minor - self._available_minor,
            income_minor=self._customer.income_minor,
            score=self._score,
            days_overdrawn=self._days_overdrawn,
            days_since_income=day.number - self._last_income_day,
        )
        if not (must_pay or self._population.officer_pays(referral)):
            return _RETURNED
        return _HELD_IN_OVERDRAFT if item.hold_days else _PAID_INTO_OVERDRAFT

    def _settle(self, day: Day, time: datetime, item: Item, verdict: Verdict) -> None:
        if verdict.pay and item.hold_days:
            self._holds += (
                _Hold(item, day.number + item.hold_days, verdict.fee_if_overdrawn_minor),
            )
        elif verdict.pay:
            named = item.key if self._requested else None
            self._post(time, -item.amount_minor, item.category, named)
        else:
            self._return(day, time, item)
        if verdict.fee_minor:
            self._post(time, -verdict.fee_minor, "fee", item.key)

    def _return(self, day: Day, time: datetime, item: Item) -> None:
        self._events.append(self._closure(time, item, "returned"))
        if item.comes_back:
            again = item._replace(presentment=2, comes_back=False)
            self._coming_back += ((day.number + _DAYS_TO_SECOND_PRESENTMENT, again),)

    def _close(self, day: Day, time: datetime, plan: Plan) -> None:
        if self.balance_minor < 0 and plan.rescue_minor:
            round_sum_minor = (-self.balance_minor // 50_00 + 2) * 50_00
            self._post(time, min(plan.rescue_minor, round_sum_minor), "transfer")
        if plan.withdrawal:
            category, share, keep_minor = plan.withdrawal
            if (taken_minor := round(share * (self._available_minor - keep_minor))) > 0:
                self._post(time, -taken_minor, category)
        if _CHARGING_DAY in day.due:
            if fee_minor := self._customer.monthly_fee_minor:
                self._post(time, -fee_minor, "fee")
            if interest_minor := self._overdraft_days_minor * _OVERDRAFT_RATE_PERCENT // 36_500:
                self._post(time, -interest_minor, "interest")
            self._overdraft_days_minor = 0
        self._overdraft_days_minor += max(0, -self.balance_minor)
        self._days_overdrawn = self._days_overdrawn + 1 if self.balance_minor < 0 else 0
        if self._days_overdrawn >= self._population.days_to_write_off and day.is_business_day:
            self._post(time, -self.balance_minor, "write_off")
            self.written_off = True

    def _closure(
        self, time: datetime, item: Item, outcome: Literal["returned", "cancelled"]
    ) -> ItemClosed:
        return ItemClosed(
            account_id=self.account_id,
            time=time,
            item_id=item.item_id,
            presentment=item.presentment,
            outcome=outcome,
        )

    def _request(self, time: datetime, item: Item, no_review: bool) -> DebitRequest:
        return DebitRequest(
            account_id=self.account_id,
            time=time,
            item_id=item.item_id,
            presentment=item.presentment,
            amount_minor=item.amount_minor,
            currency=CURRENCY,
            item_type=item.item_type,
            available_minor=self._available_minor,
            held_minor=self.held_minor,
            hold=item.hold_days > 0,
            balance_seq=self._postings,
            no_review=no_review,
            synthetic=True,
        )

    def _post(
        self, time: datetime, amount_minor: int, category: str, item: ItemKey | None = None
    ) -> None:
        self.balance_minor += amount_minor
        self._postings += 1
        (item_id, presentment), held_minor = item or (None, 1), self.held_minor
        self._events.append(
            Posting(
                account_id=self.account_id,
                time=time,
                posting_id=f"P{self._postings}",
                amount_minor=amount_minor,
                currency=CURRENCY,
                available_minor=self.balance_minor - held_minor,
                held_minor=held_minor,
                item_id=item_id,
                presentment=presentment,
                balance_seq=self._postings,
                category=category,
            )
        )
