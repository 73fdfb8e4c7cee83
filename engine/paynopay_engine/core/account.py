"""All that the engine holds about one account.

These are stored field by field, in order: changing them needs a new state format.
"""

from typing import Literal

from msgspec import Struct, field

from paynopay_engine.core.attributes import Timeline, Value
from paynopay_engine.core.history import EMPTY_HISTORY
from paynopay_engine.core.recent_ids import RecentIds

REPEAT_WINDOW_DAYS = 35

# The number and sum of the fees charged, by the day of their request and by id.
Charges = dict[int, dict[str, tuple[int, int]]]


class Balance(Struct, array_like=True, gc=False):
    available_minor: int
    time: float
    seq: int | None

    def yields_to(self, time: float, seq: int | None) -> bool:
        """Whether a balance that comes later in the log is the newer one."""
        if seq is not None and self.seq is not None:
            return seq >= self.seq
        return time >= self.time


class Item(Struct, array_like=True, gc=False):
    # What the bank said.
    seen_day: int  # the account's newest day when we last heard of the item
    request_day: int = 0
    amount_minor: int | None = None  # None until it is requested
    outcome: Literal["pay", "return"] | None = None  # None while it is open
    closed: bool = False
    # What we promised.
    reserved_minor: int = 0


class Waiting(Struct, array_like=True, gc=False):
    """An open review."""

    decision: bytes  # as published, less its features
    attributes: dict[str, Value]  # those that chose its terms


class Account(Struct, array_like=True, gc=False):
    # What the bank said.
    currency: str | None = None
    newest_time: float = 0.0
    newest_day: int = 0
    balance: Balance | None = None
    history: bytearray = field(default_factory=lambda: bytearray(EMPTY_HISTORY))
    attributes: Timeline = {}
    postings: RecentIds = field(default_factory=RecentIds)
    items: dict[str, Item] = {}
    open_items: int = 0
    open_minor: int = 0
    open_by_day: dict[int, tuple[int, int]] = {}  # the number and sum of a day's open requests
    # What we promised.
    reserved_minor: int = 0
    charges: Charges = {}
    reviews: dict[str, Waiting] = {}

    def note_time(self, time: float, day: int) -> None:
        """Move the account's own clock, and forget the ids that have left the repeat window."""
        if time > self.newest_time:
            self.newest_time = time
        if day > self.newest_day:
            oldest = day - REPEAT_WINDOW_DAYS - 1
            self.postings.close_day(self.newest_day, oldest)
            self.newest_day = day
            self.items = {
                key: item
                for key, item in self.items.items()
                if item.outcome is None or item.seen_day >= oldest
            }

    def count_open(self, day: int, items: int, amount_minor: int) -> None:
        self.open_items += items
        self.open_minor += amount_minor
        count, total = self.open_by_day.pop(day, (0, 0))
        if count + items:
            self.open_by_day[day] = (count + items, total + amount_minor)


def item_key(item_id: str, presentment: int) -> str:
    return f"{presentment}:{item_id}"


def split_item_key(key: str) -> tuple[str, int]:
    presentment, _, item_id = key.partition(":")
    return item_id, int(presentment)
