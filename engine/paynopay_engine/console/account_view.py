"""An account as the workers now hold it."""

from dataclasses import dataclass
from datetime import date, datetime
from sqlite3 import Connection
from typing import NamedTuple

from paynopay_engine.console.items import ItemKey
from paynopay_engine.core import Account, OpenItem


class Funds(NamedTuple):
    """What an account has for one item. Its parts are None where they are not known."""

    left_minor: int | None
    balance_minor: int | None
    reserved_minor: int | None
    unposted_minor: int | None = None  # savings and incoming entries, which only a request gives


@dataclass(frozen=True)
class AccountView:
    account_id: str
    currency: str
    balance_minor: int
    balance_time: datetime
    open_items: list[OpenItem]  # in review, or paid and not yet posted

    def key_of(self, item: OpenItem) -> ItemKey:
        return self.account_id, item.item_id, item.presentment

    def others_than(self, key: ItemKey) -> list[OpenItem]:
        return [item for item in self.open_items if self.key_of(item) != key]

    def funds(self, review: ItemKey | None = None) -> Funds:
        """Take reservations off the balance. A review yields to no later review, nor to itself."""
        reserved_minor, reached = 0, False
        for item in self.open_items:
            reached |= self.key_of(item) == review
            if not (reached and item.in_review):
                reserved_minor += item.reserved_minor
        return Funds(self.balance_minor - reserved_minor, self.balance_minor, reserved_minor)


def account_view(db: Connection, account_id: str, today: date) -> AccountView | None:
    row = db.execute("SELECT state FROM accounts WHERE account_id = ?", (account_id,)).fetchone()
    account = Account.read(row[0]) if row else None
    if not (account and account.currency and account.newest_balance):
        return None
    held = account.items_held_on(today)
    return AccountView(account_id, account.currency, *account.newest_balance, held)
