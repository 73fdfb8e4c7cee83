"""Features of the money that comes in and goes out."""

from paynopay_engine.features import drivers
from paynopay_engine.features.definition import (
    LOWERS,
    RAISES,
    Earlier,
    Group,
    Item,
    monthly_mean,
    ratio,
    total,
)
from paynopay_engine.features.history import History

GROUP = Group("Flows", drivers.SPENDING)


@GROUP.feature("Credits over 7 days.", driver=drivers.PAYDAY)
def credits_7d_minor(item: Item, h: History, f: Earlier) -> float:
    return total(h.daily_credits, 0, 6)


@GROUP.feature("Debits over 7 days.")
def debits_7d_minor(item: Item, h: History, f: Earlier) -> float:
    return total(h.daily_debits, 0, 6)


@GROUP.feature("Credits over 30 days.", RAISES, drivers.RECENT_INCOME)
def credits_30d_minor(item: Item, h: History, f: Earlier) -> float:
    return total(h.daily_credits, 0, 29)


@GROUP.feature("Debits over 30 days.")
def debits_30d_minor(item: Item, h: History, f: Earlier) -> float:
    return total(h.daily_debits, 0, 29)


@GROUP.feature("Credits a month, over the last 3 whole months.", RAISES, drivers.INCOME)
def monthly_income_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.credits, h, 3)


@GROUP.feature("Credits a month, over the last 12 whole months.", RAISES, drivers.INCOME)
def monthly_income_12m_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.credits, h, 12)


@GROUP.feature("Debits a month, over the last 3 whole months.")
def monthly_spending_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.debits, h, 3)


@GROUP.feature("Monthly spending ÷ monthly income.", LOWERS)
def spending_to_income(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.monthly_spending_minor, f.monthly_income_minor)


@GROUP.feature("Monthly income over 3 months ÷ that over 12.", RAISES, drivers.RECENT_INCOME)
def income_trend(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.monthly_income_minor, f.monthly_income_12m_minor)


@GROUP.feature(
    "Credits over 30 days ÷ monthly income over 12 months.", RAISES, drivers.RECENT_INCOME
)
def income_30d_to_usual(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.credits_30d_minor, f.monthly_income_12m_minor)


@GROUP.feature("Debits over 30 days ÷ monthly spending.")
def spending_30d_to_usual(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.debits_30d_minor, f.monthly_spending_minor)


@GROUP.feature(
    "The number of credits a month, over the last 3 whole months.", driver=drivers.INCOME
)
def monthly_credit_count(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.credit_count, h, 3)


@GROUP.feature("The number of debits a month, over 3 whole months, fees aside.")
def monthly_debit_count(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.debit_count, h, 3)


@GROUP.feature("The bank's charges over 3 months.", LOWERS)
def fees_3m_minor(item: Item, h: History, f: Earlier) -> float:
    return total(h.fees, 0, 3)


@GROUP.feature("The shortfall ÷ monthly income.", LOWERS, drivers.SHORTFALL_TO_INCOME)
def shortfall_to_income(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.shortfall_minor, f.monthly_income_minor)


@GROUP.feature("The amount ÷ monthly income.", driver=drivers.ITEM)
def amount_to_income(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.amount_minor, f.monthly_income_minor)
