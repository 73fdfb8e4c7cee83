"""Finds items by an id as a person types or pastes it."""

from sqlite3 import Connection
from typing import Literal, NamedTuple

from paynopay_engine.console.items import Status, folded
from paynopay_engine.console.lookups import Cursor, Page, newest_items

_MOST_ACCOUNTS = 5
# Conditions on an account's id or an item's, which the name of either completes.
_SAME = "i.folded_{0} = :folded AND i.{0}_id = :text"
_SAME_TRIMMED = "i.folded_{0} = :folded AND i.{0}_id = :trimmed"
_FOLDS_ALIKE = "i.folded_{0} = :folded"
_BEGINS = "i.folded_{0} BETWEEN :folded AND :folded || char(0x10ffff)"


class Found(NamedTuple):
    page: Page
    taken_for: Literal["nothing", "account", "item", "beginning"]
    accounts: list[str]
    is_also_an_item: bool = False


def search(
    db: Connection, text: str, status: Status | None, after: Cursor | None, item_only: bool
) -> Found:
    """Take the text for an account's id, or else an item's, or else the beginning of either.

    So one customer's items are never mixed with another's whose cheque has that number. The status
    filters only what was found.
    """
    values = {"text": text, "trimmed": text.strip(), "folded": folded(text)}
    if not values["trimmed"]:
        return Found(newest_items(db, "TRUE", {}, status, after), "nothing", [])
    by_item = _closest(db, "item", values)
    if not item_only and (by_account := _closest(db, "account", values)):
        items = newest_items(db, by_account, values, status, after)
        return Found(items, "account", _accounts(db, by_account, values), by_item is not None)
    if by_item:
        return Found(newest_items(db, by_item, values, status, after), "item", [])
    if not values["folded"]:  # every id would begin with it
        return Found(newest_items(db, "FALSE", {}, status, after), "beginning", [])
    by_account = _BEGINS.format("account")
    items = newest_items(db, f"{by_account} OR {_BEGINS.format('item')}", values, status, after)
    return Found(items, "beginning", _accounts(db, by_account, values))


def _closest(db: Connection, kind: str, values: dict[str, str]) -> str | None:
    """Give the strictest condition that some id of this kind meets."""
    for template in (_SAME, _SAME_TRIMMED, _FOLDS_ALIKE):
        condition = template.format(kind)
        for table in ("items", "accounts") if kind == "account" else ("items",):
            if db.execute(f"SELECT 1 FROM {table} i WHERE {condition}", values).fetchone():
                return condition
    return None


def _accounts(db: Connection, condition: str, values: dict[str, str]) -> list[str]:
    query = f"SELECT account_id FROM accounts i WHERE {condition} LIMIT {_MOST_ACCOUNTS}"
    return [account_id for (account_id,) in db.execute(query, values)]
