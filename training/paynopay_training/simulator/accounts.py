"""One account at the synthetic bank: its postings, fees and officers' decisions. No chance here."""

from copy import copy
from datetime import datetime, timedelta
from typing import Self

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, ItemClosed, Posting
from paynopay_training.simulator.customers import Customer, Item, Plan
from paynopay_training.simulator.days import Day

CURRENCY = "EUR"

_PAID_ITEM_FEE_MINOR = 8_00
_RETURNED_ITEM_FEE_MINOR = 12_00
_OVERDRAFT_RATE_PERCENT = 18
# Clearing also asks about covered items, when the day's debits would leave less than this.
_THIN_BALANCE_MINOR = 150_00
_DAYS_TO_SECOND_PRESENTMENT = 5
_DAYS_TO_STOP_PAYING = 60
_DAYS_TO_WRITE_OFF = 120

_OPENING, _CLEARING, _SETTLEMENT, _SHOPPING, _CLOSE = (
    timedelta(hours=hours) for hours in (6, 8, 11, 14, 18)
)


class Account:
    def __init__(self, number: int, customer: Customer) -> None:
        self.account_id = f"SYN-{number:06}"
        self.balance_minor = 0
        self.written_off = False
        self._customer = customer
        self._place_in_queue = timedelta(seconds=number * 37 % 3600)
        self._postings = 0
        self._score = 0
        self._days_overdrawn = 0
        self._overdraft_days_minor = 0
        self._coming_back: tuple[tuple[int, Item], ...] = ()
        self._events: list[BankEvent] = []

    def twin(self) -> Self:
        """The account as it stands, to live on apart."""
        return copy(self)

    def has_items(self, day: Day, plan: Plan) -> bool:
        return day.is_business_day and bool(plan.items or self._coming_back)

    def live(self, day: Day, plan: Plan, pay_anyway: ItemClosed | None = None) -> list[BankEvent]:
        """The day's events in time order. `pay_anyway` undoes one of the day's returns."""
        self._events = []
        if self.written_off:
            return self._events
        start = day.midnight + self._place_in_queue
        if plan.score is not None:
            self._rescore(start, plan.score)
        if day.number == 0:
            self._post(start, self._customer.opening_minor, "opening_balance")
        for category, amount_minor in plan.credits:
            self._post(start + _OPENING, amount_minor, category)
        if self.has_items(day, plan):
            self._clear(day, start, plan.items + self._back_today(day), pay_anyway)
        if 0 < plan.card_minor <= self.balance_minor:
            self._post(start + _SHOPPING, -plan.card_minor, "card")
        if self.balance_minor < 0 or day.due:
            self._close(day, start + _CLOSE, plan)
        else:
            self._days_overdrawn = 0
        return self._events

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

    def _clear(
        self, day: Day, start: datetime, items: list[Item], pay_anyway: ItemClosed | None
    ) -> None:
        """The morning's requests all carry one balance. They are settled later, one by one."""
        asked = self.balance_minor - sum(item.amount_minor for item in items) < _THIN_BALANCE_MINOR
        if asked:
            self._events += (self._request(start + _CLEARING, item) for item in items)
        time = start + _SETTLEMENT
        favoured = pay_anyway and (pay_anyway.item_id, pay_anyway.presentment)
        for item in items:
            if item.amount_minor <= self.balance_minor:
                self._post(time, -item.amount_minor, item.category, item if asked else None)
            elif self._officer_pays(item) or favoured == (item.item_id, item.presentment):
                self._post(time, -item.amount_minor, item.category, item)
                self._post(time, -_PAID_ITEM_FEE_MINOR, "fee", item)
            else:
                self._return(day, time, item)

    def _officer_pays(self, item: Item) -> bool:
        """The manual policy: a limit from income and score, bent by who is at the desk."""
        limit_minor = self._customer.income_minor * (self._score - 250) / 450 * item.leniency
        within_limit = item.amount_minor - self.balance_minor <= limit_minor
        return within_limit and self._days_overdrawn < _DAYS_TO_STOP_PAYING

    def _return(self, day: Day, time: datetime, item: Item) -> None:
        self._events.append(
            ItemClosed(
                account_id=self.account_id,
                time=time,
                item_id=item.item_id,
                presentment=item.presentment,
                outcome="returned",
            )
        )
        self._post(time, -_RETURNED_ITEM_FEE_MINOR, "fee", item)
        if item.comes_back:
            again = item._replace(presentment=2, comes_back=False)
            self._coming_back += ((day.number + _DAYS_TO_SECOND_PRESENTMENT, again),)

    def _close(self, day: Day, time: datetime, plan: Plan) -> None:
        customer = self._customer
        if self.balance_minor < 0 and plan.rescue_minor:
            round_sum_minor = (-self.balance_minor // 50_00 + 2) * 50_00
            self._post(time, min(plan.rescue_minor, round_sum_minor), "transfer")
        if 20 in day.due and self.balance_minor > customer.cushion_minor:
            self._post(time, customer.cushion_minor - self.balance_minor, "savings")
        if 28 in day.due:
            self._post(time, -customer.monthly_fee_minor, "fee")
            if interest_minor := self._overdraft_days_minor * _OVERDRAFT_RATE_PERCENT // 36_500:
                self._post(time, -interest_minor, "interest")
            self._overdraft_days_minor = 0
        self._overdraft_days_minor += max(0, -self.balance_minor)
        self._days_overdrawn = self._days_overdrawn + 1 if self.balance_minor < 0 else 0
        if self._days_overdrawn >= _DAYS_TO_WRITE_OFF and day.is_business_day:
            self._post(time, -self.balance_minor, "write_off")
            self.written_off = True

    def _request(self, time: datetime, item: Item) -> DebitRequest:
        return DebitRequest(
            account_id=self.account_id,
            time=time,
            item_id=item.item_id,
            presentment=item.presentment,
            amount_minor=item.amount_minor,
            currency=CURRENCY,
            item_type=item.item_type,
            available_minor=self.balance_minor,
            balance_seq=self._postings,
            synthetic=True,
        )

    def _post(
        self, time: datetime, amount_minor: int, category: str, item: Item | None = None
    ) -> None:
        self.balance_minor += amount_minor
        self._postings += 1
        self._events.append(
            Posting(
                account_id=self.account_id,
                time=time,
                posting_id=f"P{self._postings}",
                amount_minor=amount_minor,
                currency=CURRENCY,
                available_minor=self.balance_minor,
                item_id=item.item_id if item else None,
                presentment=item.presentment if item else 1,
                balance_seq=self._postings,
                category=category,
            )
        )
