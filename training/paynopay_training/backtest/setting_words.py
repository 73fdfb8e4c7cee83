"""A policy's settings and their values as a committee would say them."""

from collections.abc import Sequence

from paynopay_contracts.policy import Policy
from paynopay_engine.console.wording import capitalised
from paynopay_training.items.words import exact_money, stated_limit_in_words

Place = tuple[str, ...]  # the keys that lead to a setting. In a list of tables, a key is an id
ORDER = "(in order)"  # in place of an id: the setting is the list's order

_LISTS = ("fee", "cap", "rule", "scope")
# Any other setting is named by its keys, spelt as words.
_NAMES = {
    "fallback": "action on an unscored item",
    "min_history_days": "days of history before the model decides",
    "limits.max_overdraft_minor": "overdraft limit",
    "limits.if_unknown_minor": "overdraft limit, when it cannot be worked out",
    "economics.method": "way to weigh the chance of cure",
    "economics.interest_rate": "interest rate on overdrafts",
    "economics.funding_rate": "assumed cost of funding",
    "economics.expected_days": "assumed days that an overdraft lasts",
    "economics.loss_given_default": "assumed loss on an item that is not cured",
    "economics.total_loss_days": "days overdrawn at which the assumed loss is total",
    "economics.wrong_return_cost_minor": "assumed cost of returning a good item",
    "economics.cutoff": "chance of cure from which to pay",
    "review.probability_from": "chance of cure from which to review",
    "review.probability_below": "chance of cure below which to review",
    "on": "charged on",
    "when": "condition",
    "de_minimis_minor": "no fee on an overdraft up to",
    "max_minor": "greatest amount",
    "max_count": "greatest number",
}
_SHARES = (
    *("rate", "share", "cutoff", "loss_given_default", "uncollected_fee_cost"),
    *("probability_from", "probability_below"),
)


def setting_name(place: Place, policies: Sequence[Policy]) -> str:
    if place[0] not in _LISTS:
        return capitalised(_spelt(place))
    kind, table_id, *keys = place
    if (table_id, keys) == (ORDER, []):
        return f"{kind.title()}s, in order"
    table = _fee_name(table_id, policies) if kind == "fee" else f"{kind.title()} {table_id}"
    return table if keys == ["amount_minor"] else f"{table}: {_spelt(keys)}"


def value_in_words(place: Place, value: object, policy: Policy) -> str:
    key = place[-1]
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if key == "max_overdraft_minor" and isinstance(value, int | str):
        return stated_limit_in_words(value, _currency(place, policy))
    if key.endswith("_minor") and isinstance(value, int):
        return exact_money(value, _currency(place, policy))
    if key.endswith(_SHARES) and isinstance(value, int | float):
        return f"{100 * value:g}%"
    return str(value).replace("_", " ") if key == "method" else str(value)


def _spelt(keys: Sequence[str]) -> str:
    words = (key.removesuffix("_minor").replace("_", " ") for key in keys)
    return _NAMES.get(".".join(keys)) or ", ".join(words)


def _fee_name(fee_id: str, policies: Sequence[Policy]) -> str:
    """Name a fee by what it is charged on, and by its id too if that does not tell it apart."""
    fees = {(fee.id, fee.on) for policy in policies for fee in policy.fee}
    on, *others = {on for one, on in fees if one == fee_id}
    if others:
        return f"Fee {fee_id}"
    name = f"Fee on a {'paid' if on == 'pay' else 'returned'} item"
    return name if sum(other == on for _, other in fees) == 1 else f"{name} ({fee_id})"


def _currency(place: Place, policy: Policy) -> str:
    tables = getattr(policy, place[0]) if place[0] in _LISTS else []
    return next((one.currency for one in tables if one.id == place[1]), None) or policy.currency
