"""Which review an officer is taken to next."""

from collections.abc import Collection
from datetime import datetime
from sqlite3 import Connection

from paynopay_engine.console.item_history import ItemHistory, history_in_index
from paynopay_engine.console.items import ITEM, ItemKey
from paynopay_engine.console.reviewing import authority
from paynopay_engine.console.staff.users import User

_MAX_SKIPPED = 200  # they travel in the page's address


def next_review(
    db: Connection, user: User, leaving: ItemKey, skipped: list[int], now: datetime
) -> tuple[ItemKey, list[int]] | None:
    """Find the most urgent review that needs this user, with those that they have now skipped.

    `skipped` holds the reviews that they have left unanswered since their last answer, so that
    they do not go to and fro between the first two. When no other is left, they start again.
    """
    query = f"SELECT standing FROM items WHERE {ITEM} AND status = 'waiting'"
    current = [standing for (standing,) in db.execute(query, leaving)]
    for left_out in ([*skipped, *current][-_MAX_SKIPPED:], current):
        if key := _most_urgent(db, user, left_out, now):
            return key, left_out
    return None


def _most_urgent(
    db: Connection, user: User, left_out: Collection[int], now: datetime
) -> ItemKey | None:
    for account_id, item_id, presentment, standing in db.execute(
        """SELECT account_id, item_id, presentment, standing FROM items
        WHERE status = 'waiting' AND deadline > ? ORDER BY deadline, standing""",
        (now.timestamp(),),
    ):
        key = account_id, item_id, presentment
        if standing not in left_out and _needs(user, history_in_index(db, key), now):
            return key
    return None


def _needs(user: User, history: ItemHistory, now: datetime) -> bool:
    awaits_another = history.recommendations and authority(user, history).power == "recommend"
    return history.is_open_at(now) and not awaits_another
