"""Finds items by an id as a person types or pastes it."""

from sqlite3 import Connection
from typing import NamedTuple

from paynopay_engine.console.items import Status, folded
from paynopay_engine.console.lookups import Page, newest_items

_MOST_ACCOUNTS = 5
# Conditions on an account's id or an item's, which the name of either completes.
_SAME = "i.folded_{0} = :folded AND i.{0}_id = :text"
_FOLDS_ALIKE = "i.folded_{0} = :folded"
_BEGINS = "i.folded_{0} BETWEEN :folded AND :folded || char(0x10ffff)"


class Found(NamedTuple):
    page: Page
    accounts: list[str]
    whole: bool  # whether the text is a whole id, and not just the beginning of some


def search(db: Connection, text: str, status: Status | None, page: int) -> Found:
    """Take the closest reading of the text that is any account's or item's id.

    The status then filters those items, and so can never lead on to another customer's.
    """
    if not (loose := folded(text)):
        return Found(newest_items(db, "TRUE", {}, status, page), [], whole=True)
    readings = (_SAME, text), (_SAME, text.strip()), (_FOLDS_ALIKE, text), (_BEGINS, text)
    for condition, reading in readings:
        values, by_account = {"text": reading, "folded": loose}, condition.format("account")
        query = f"SELECT account_id FROM accounts i WHERE {by_account} LIMIT {_MOST_ACCOUNTS}"
        accounts = [account_id for (account_id,) in db.execute(query, values)]
        items = f"{by_account} OR {condition.format('item')}"
        if accounts or db.execute(f"SELECT 1 FROM items i WHERE {items}", values).fetchone():
            break
    return Found(newest_items(db, items, values, status, page), accounts, condition != _BEGINS)
