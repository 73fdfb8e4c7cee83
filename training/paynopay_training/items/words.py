"""Results and limits in words, for reports and the terminal."""

import re
from itertools import pairwise

from paynopay_contracts.limits import Matrix
from paynopay_contracts.money import exponent, format_money
from paynopay_training.items import strategies
from paynopay_training.items.strategies import Limit, Limits


def whole_money(minor: int, currency: str) -> str:
    """Format a total, in which cents are noise unless they are all there is."""
    unit = 10 ** exponent(currency)
    is_small = 0 < abs(minor) < unit
    text = format_money(minor, currency) if is_small else f"{currency} {minor / unit:z,.0f}"
    return text.replace(" ", "\N{NO-BREAK SPACE}").replace("-", "−")


def plain(text: str) -> str:
    """Take the typography out of a sentence that goes to a terminal."""
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("−", "-")


def uncapitalised(text: str) -> str:
    return text[:1].lower() + text[1:]


def lead(gain_minor: int, currency: str) -> str:
    """Say "EUR 5 more than", "EUR 5 less than" or "the same as"."""
    more = "more" if gain_minor > 0 else "less"
    return f"{whole_money(abs(gain_minor), currency)} {more} than" if gain_minor else "the same as"


def limit_in_words(limit: Limit, currency: str) -> str:
    amount = f"{limit.income_percent}% of monthly income"
    if limit.minor is not None:
        amount = whole_money(limit.minor, currency)
    stop = f", until {limit.stop_after_days} days overdrawn"
    return amount + stop * (limit.stop_after_days is not None)


def stated_limit_in_words(setting: Matrix | int | str | None, currency: str) -> str:
    """Read out a policy's limit. An expression that the bank wrote stays as it is."""
    if isinstance(setting, Matrix):
        return f"A matrix of {len(setting.cells)} cells"
    if not isinstance(setting, str):
        return "No limit" if setting is None else exact_money(setting, currency)
    numbers = [int(number) for number in re.findall(r"(\d+)\.0", setting)]
    for stop, amount in [(None, one) for one in numbers[:1]] + list(pairwise(numbers[:2])):
        for limit in Limit(amount, None, stop), Limit(None, amount, stop):
            if limit.setting == setting:
                return limit_in_words(limit, currency)
    return setting


def exact_money(minor: int, currency: str) -> str:
    return format_money(minor, currency).replace(" ", "\N{NO-BREAK SPACE}")


def baseline_labels(limits: Limits, currency: str) -> dict[str, str]:
    best = "Best " * bool(limits.chosen_on_items)
    return {
        key: f"{best}{name}".capitalize() + f": {limit_in_words(limit, currency)}"
        for key, name, limit in (
            (strategies.FIXED_LIMIT, "fixed limit", Limit(limits.fixed_minor)),
            (strategies.INCOME_LIMIT, "income limit", Limit(None, limits.income_percent)),
            (strategies.MATRIX, "limit matrix", limits.matrix),
        )
    } | {
        strategies.BANK: "What the bank did",
        strategies.PAY_ALL: "Pay everything",
        strategies.RETURN_ALL: "Return everything",
        strategies.PERFECT: "Pay just what was really cured",
    }
