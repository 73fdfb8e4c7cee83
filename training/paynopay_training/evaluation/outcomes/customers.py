"""The customers who overdraw again and again."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from paynopay_training.evaluation.outcomes.figures import grouped
from paynopay_training.evaluation.outcomes.items import Item, ItemStatus

_YEAR_DAYS = 365


class Customer(NamedTuple):
    """One account's overdrafts in the last year."""

    account_id: str
    currency: str
    days_short: int  # days with an item that the balance did not cover
    items: int
    posted: int
    returned: int  # by decision, as everywhere in the report, even if the bank then posted it
    not_cured: int
    overdraft_minor: int  # added by the posted items
    fees_with_tax_minor: int
    first_day: date
    last_day: date


def repeat_customers(items: Iterable[Item], last_day: date, fewest_days: int) -> list[Customer]:
    """List the customers who were short on enough days, the most often short first.

    Days are counted, as one empty account can bounce ten items.
    """
    recent = (item for item in items if (last_day - item.day).days < _YEAR_DAYS)
    customers = map(_customer, grouped(recent, lambda item: item.account_id).values())
    return sorted(
        (customer for customer in customers if customer.days_short >= fewest_days),
        key=lambda one: (-one.days_short, -one.fees_with_tax_minor, one.account_id),
    )


def _customer(items: list[Item]) -> Customer:
    days = {item.day for item in items}
    return Customer(
        account_id=items[0].account_id,
        currency=items[0].currency,
        days_short=len(days),
        items=len(items),
        posted=sum(item.posted for item in items),
        returned=sum(item.status == ItemStatus.RETURNED for item in items),
        not_cured=sum(item.status == ItemStatus.NOT_CURED for item in items),
        overdraft_minor=sum(item.decision.overdraft_minor for item in items if item.posted),
        fees_with_tax_minor=sum(item.decision.fees_with_tax_minor for item in items),
        first_day=min(days),
        last_day=max(days),
    )
