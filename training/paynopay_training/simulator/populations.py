"""All that differs between the synthetic banks: their customers, officers and write-offs."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from paynopay_training.simulator.card_customers import CardCustomer
from paynopay_training.simulator.customers import Customer, Item
from paynopay_training.simulator.monthly_customers import monthly_customer
from paynopay_training.simulator.weekly_customers import weekly_customer


class Referral(NamedTuple):
    """What an officer sees of an item that the balance does not cover."""

    item: Item
    overdraft_minor: int  # if it is paid
    income_minor: int  # in a usual month
    score: int
    days_overdrawn: int
    days_since_income: int


class Population(NamedTuple):
    new_customer: Callable[[Random], Customer]
    officer_pays: Callable[[Referral], bool]
    days_to_write_off: int


def _within_a_scored_limit(referral: Referral) -> bool:
    """Pay up to a limit from income and score, and nothing after 60 days overdrawn."""
    limit_minor = referral.income_minor * (referral.score - 250) / 450 * referral.item.leniency
    return referral.overdraft_minor <= limit_minor and referral.days_overdrawn < 60


def _while_pay_comes_in(referral: Referral) -> bool:
    """Pay up to one limit for all, doubled for rent, and nothing after 21 days with no income."""
    limit_minor = (600_00 if referral.item.category == "rent" else 300_00) * referral.item.leniency
    return referral.overdraft_minor <= limit_minor and referral.days_since_income < 21


POPULATIONS = {
    "monthly": Population(monthly_customer, _within_a_scored_limit, days_to_write_off=120),
    "weekly": Population(weekly_customer, _while_pay_comes_in, days_to_write_off=75),
    "cards": Population(CardCustomer, _within_a_scored_limit, days_to_write_off=120),
}
