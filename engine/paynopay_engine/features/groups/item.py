"""Features of the item itself."""

import numpy as np

from paynopay_engine.features import drivers
from paynopay_engine.features.definition import (
    LOWERS,
    RAISES,
    Earlier,
    Group,
    Item,
    largest,
    ratio,
    total,
)
from paynopay_engine.features.history import DAY_OF_MONTH, MONTH_OF, History

GROUP = Group("The item", drivers.SHORTFALL)


@GROUP.feature("The item's amount.", driver=drivers.ITEM)
def amount_minor(item: Item, h: History, f: Earlier) -> float:
    return float(item.amount_minor)


@GROUP.feature("The bank's newest balance, before the item and without reservations.", RAISES)
def balance_minor(item: Item, h: History, f: Earlier) -> float:
    return np.nan if item.balance_unknown else float(item.balance_minor)


@GROUP.feature("Earlier requests of the same day, not yet posted or closed.")
def open_items_today(item: Item, h: History, f: Earlier) -> float:
    return item.open_items_today


@GROUP.feature("The sum of the day's earlier requests, not yet posted or closed.", LOWERS)
def open_today_minor(item: Item, h: History, f: Earlier) -> float:
    return float(item.open_today_minor)


@GROUP.feature("The overdraft if this and today's open items are paid, or negative.", LOWERS)
def shortfall_minor(item: Item, h: History, f: Earlier) -> float:
    owed_minor = float(item.amount_minor) + float(item.open_today_minor)
    funds_minor = float(item.balance_minor + item.linked_minor + item.incoming_minor)
    return np.nan if item.balance_unknown else owed_minor - funds_minor


@GROUP.feature("The shortfall ÷ the amount.")
def shortfall_to_amount(item: Item, h: History, f: Earlier) -> float:
    return f.shortfall_minor / float(item.amount_minor)


@GROUP.feature("The amount ÷ the mean debit over 12 months.", driver=drivers.ITEM)
def amount_to_mean_debit(item: Item, h: History, f: Earlier) -> float:
    debits = total(h.debits, 0, 12) - total(h.fees, 0, 12)
    return ratio(float(item.amount_minor), ratio(debits, total(h.debit_count, 0, 12)))


@GROUP.feature("The amount ÷ the largest debit over 12 months.", driver=drivers.ITEM)
def amount_to_top_debit(item: Item, h: History, f: Earlier) -> float:
    return ratio(float(item.amount_minor), largest(h.top_debit))


@GROUP.feature("1, or more for an item that is presented again.", LOWERS, drivers.ITEM)
def presentment(item: Item, h: History, f: Earlier) -> float:
    return item.presentment


@GROUP.feature("1 to 31.", driver=drivers.PAYDAY)
def day_of_month(item: Item, h: History, f: Earlier) -> float:
    return float(DAY_OF_MONTH[h.day])


@GROUP.feature("1 to 12.", driver=drivers.CALENDAR)
def month(item: Item, h: History, f: Earlier) -> float:
    return float(MONTH_OF[h.day] % 12 + 1)


@GROUP.feature("0 for Monday to 6 for Sunday.", driver=drivers.CALENDAR)
def weekday(item: Item, h: History, f: Earlier) -> float:
    return (h.day + 3) % 7


@GROUP.feature("Days since the first posting, up to 365.", driver=drivers.HISTORY)
def history_days(item: Item, h: History, f: Earlier) -> float:
    return min(h.day - h.first_day, 365) if h.first_day else 0
