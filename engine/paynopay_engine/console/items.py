"""How the console knows an item, and what may have become of one."""

import unicodedata
from typing import Literal

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import HoldReleased, ItemClosed, OfficerEvent

ItemKey = tuple[str, str, int]  # account, item, presentment
ITEM = "account_id = ? AND item_id = ? AND presentment = ?"  # the SQL that matches a key

# The bank has the last word: its posting or closure replaces what a decision gave.
Status = Literal["waiting", "paid", "returned", "cancelled", "rejected", "unknown"]

STATUS_BY_ACTION: dict[str, Status] = {"review": "waiting", "pay": "paid", "return": "returned"}


def key_of(item: Decision | Charge | ItemClosed | HoldReleased | OfficerEvent) -> ItemKey:
    return item.account_id, item.item_id, item.presentment


def status_by(decision: Decision) -> Status:
    return STATUS_BY_ACTION[decision.action]


def is_the_banks_doing(status: Status, standing: Decision) -> bool:
    """Say whether the bank did otherwise than was decided, or acted before a review had ended."""
    return status not in (status_by(standing), "unknown")


def folded(an_id: str) -> str:
    """Drop what differs between ways to type or paste an id.

    That is capitals, spaces, hyphens and other dashes, dots, and marks that cannot be seen.
    """
    if an_id.isascii():
        return "".join(an_id.split()).replace("-", "").replace(".", "").lower()
    letters = unicodedata.normalize("NFKC", an_id).casefold()
    return "".join(c for c in letters if not _is_separator(c))


def _is_separator(letter: str) -> bool:
    is_dash_or_unseen = unicodedata.category(letter) in ("Pd", "Cf")
    return is_dash_or_unseen or letter.isspace() or letter in ".\N{MINUS SIGN}"
