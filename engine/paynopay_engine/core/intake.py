"""The first pass: check what the bank says, and apply it to its account."""

from collections.abc import Container
from typing import Literal

from paynopay_contracts.events import (
    MAX_ATTRIBUTES,
    AccountEvent,
    AccountUpdate,
    BankEvent,
    Clock,
    DebitRequest,
    ItemClosed,
    Override,
    Posting,
)
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.core import attributes, history
from paynopay_engine.core.account import REPEAT_WINDOW_DAYS, Account, Balance, Item, item_key
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar
from paynopay_engine.core.steps import Case, Refusal, Release

MAX_OPEN_ITEMS = 100_000
MAX_OPEN_MINOR = 5 * MAX_MINOR  # keeps every sum exact as a double
MAX_RECENT_IDS = 1_000_000
_DAY_SECONDS = 86_400
_EARLIEST_TIME = 2 * 365 * _DAY_SECONDS  # 1972, so that a year's windows stay after day 0


def is_repeat(account: Account | None, event: BankEvent) -> bool:
    if account is None or isinstance(event, AccountUpdate):
        return False
    if isinstance(event, Posting):
        return event.posting_id in account.postings
    item = account.items.get(item_key(event.item_id, event.presentment))
    if item is None:
        return False
    return item.closed if isinstance(event, ItemClosed) else item.amount_minor is not None


class Intake:
    def __init__(self, book: Book, calendar: BusinessCalendar, currencies: Container[str]) -> None:
        self._book = book
        self._day_of = calendar.day
        self._currencies = currencies

    def screen(self, event: AccountEvent, taken_at: float) -> Refusal | Literal["repeat"] | None:
        """Say why the event must not be applied, if it must not. This changes nothing."""
        time = event.time.timestamp()
        if time > taken_at + _DAY_SECONDS:
            return Refusal("future", "its time is more than a day after it reached the log")
        if time < _EARLIEST_TIME:
            return Refusal("invalid", "its time is before 1972")
        if isinstance(event, (Override, Clock)):
            return None
        account = self._book.accounts.get(event.account_id)
        if isinstance(event, (DebitRequest, Posting)):
            if event.currency not in self._currencies:
                return Refusal("currency", f"the policy has no terms for {event.currency}")
            if account and account.currency not in (event.currency, None):
                detail = f"it is in {event.currency}, and the account is in {account.currency}"
                return Refusal("currency", detail)
        if account is None:
            return None
        if is_repeat(account, event):
            return _changed_amount(account, event) or "repeat"
        if time < account.newest_time - REPEAT_WINDOW_DAYS * _DAY_SECONDS:
            detail = f"its time is over {REPEAT_WINDOW_DAYS} days before the account's newest"
            return Refusal("too_late", detail)
        return _over_capacity(account, event, time)

    def apply(self, event: BankEvent, offset: int) -> Case | Release | None:
        """Apply an event that passed `screen`, and return what the second pass must do for it."""
        account = self._book.accounts.get(event.account_id)
        if account is None:
            account = self._book.accounts[event.account_id] = Account()
        self._book.changed.add(event.account_id)
        time = event.time.timestamp()
        if isinstance(event, AccountUpdate):
            # It leaves the account's clock alone, so today's attributes may precede old postings.
            attributes.record(account.attributes, time, event.attributes)
            return None
        day = self._day_of(event.time)
        account.note_time(time, day)
        if isinstance(event, DebitRequest):
            return _request(account, event, time, day, offset)
        if isinstance(event, Posting):
            return _post(account, event, time, day)
        return _close(account, event, day)


def _changed_amount(account: Account, event: BankEvent) -> Refusal | None:
    if isinstance(event, DebitRequest):
        known = account.items[item_key(event.item_id, event.presentment)].amount_minor
        if known != event.amount_minor:
            return Refusal(
                "amount_changed", f"the item was first requested with the amount {known}"
            )
    return None


def _over_capacity(account: Account, event: BankEvent, time: float) -> Refusal | None:
    if isinstance(event, AccountUpdate):
        if len(account.attributes.keys() | event.attributes.keys()) > MAX_ATTRIBUTES:
            return Refusal("account_full", f"an account holds up to {MAX_ATTRIBUTES:,} attributes")
        return None
    if isinstance(event, DebitRequest) and (
        account.open_items >= MAX_OPEN_ITEMS
        or account.open_minor + event.amount_minor > MAX_OPEN_MINOR
    ):
        return Refusal(
            "account_full",
            f"an account holds up to {MAX_OPEN_ITEMS:,} open items, of {MAX_OPEN_MINOR:,} minor"
            " units in all: post or close some first",
        )
    # An event from a later day is let in, because that is what makes old ids expire.
    full = account.postings.count + len(account.items) >= MAX_RECENT_IDS
    if full and time < account.newest_time + _DAY_SECONDS:
        detail = (
            f"an account holds up to {MAX_RECENT_IDS:,} postings and items in the repeat window"
        )
        return Refusal("account_full", detail)
    return None


def _touch_item(account: Account, key: str) -> Item:
    item = account.items.get(key)
    if item is None:
        item = account.items[key] = Item(account.newest_day)
    item.seen_day = account.newest_day
    return item


def _request(account: Account, request: DebitRequest, time: float, day: int, offset: int) -> Case:
    account.currency = request.currency
    item = _touch_item(account, item_key(request.item_id, request.presentment))
    item.request_day, item.amount_minor = day, request.amount_minor
    balance_minor = request.available_minor
    if account.balance and not account.balance.yields_to(time, request.balance_seq):
        balance_minor = account.balance.available_minor
    open_items_today, open_today_minor = account.open_by_day.get(day, (0, 0))
    case = Case(
        offset,
        request,
        day,
        balance_minor,
        open_items_today,
        open_today_minor,
        account.open_items > 0,
        item.outcome,
        attributes.at(account.attributes, time, request.attributes),
        bytes(account.history),
        account,
        item,
    )
    if item.outcome is None:
        account.count_open(day, 1, request.amount_minor)
    return case


def _post(account: Account, posting: Posting, time: float, day: int) -> Release | None:
    account.currency = posting.currency
    account.postings.add(posting.posting_id)
    newest = account.balance is None or account.balance.yields_to(time, posting.balance_seq)
    if newest:
        account.balance = Balance(posting.available_minor, time, posting.balance_seq)
    kind = history.KIND_OF_CATEGORY.get(posting.category, history.ORDINARY)
    history.add_posting(
        account.history, day, time, posting.amount_minor, posting.available_minor, kind, newest
    )
    item_id = posting.settled_item_id
    if item_id is None:
        return None
    return _settle(posting.account_id, account, item_key(item_id, posting.presentment), "pay")


def _close(account: Account, closure: ItemClosed, day: int) -> Release | None:
    if closure.outcome == "returned":
        history.add_return(account.history, day)
    key = item_key(closure.item_id, closure.presentment)
    _touch_item(account, key).closed = True
    return _settle(closure.account_id, account, key, "return")


def _settle(
    account_id: str, account: Account, key: str, outcome: Literal["pay", "return"]
) -> Release | None:
    item = _touch_item(account, key)
    was_open = item.outcome is None
    item.outcome = outcome
    if was_open and item.amount_minor is not None:
        account.count_open(item.request_day, -1, -item.amount_minor)
        return Release(account_id, account, item, key)
    return None
