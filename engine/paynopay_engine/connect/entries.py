"""One of the bank's messages once it is mapped, with its place in the order of all events."""

from math import inf

from msgspec import Struct

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, Posting
from paynopay_contracts.spellings import BARE_DATE_TIME
from paynopay_engine.connect.mapper import Mapped, Result
from paynopay_engine.features.attributes import SKEW_SECONDS
from paynopay_engine.servers.source_messages import Place

Order = tuple[float, int, Place]  # an event's time, its rank within that instant, and its partition
FIRST: Order = -inf, 0, ("", 0)
LAST: Order = inf, 0, ("", 0)
RECENT_SECONDS = 7 * 86_400  # an event that is older when it comes is of a snapshot or a backfill

_DAY_SECONDS, _FEED_DELAY_SECONDS = 86_400, 60
_EARLIEST_TIMESTAMP = 2 * 365 * _DAY_SECONDS
_ENTRY_BYTES = 500


class Entry(Struct, gc=False):
    """What is to be committed for one message, or for offsets that hold none."""

    place: Place
    next_offset: int
    result: Result | None = None
    own_order: Order = FIRST  # by its first event's time
    order: Order = FIRST  # in which it is taken
    events: list[tuple[str, bytes]] = []  # each with its account
    account_id: str = ""  # of the first
    dead_letter: bytes | None = None  # a record for the topic of unmapped messages
    size: int = _ENTRY_BYTES
    look: int = 0  # the number of the first look at the partitions' ends after it was read
    timestamp: float = 0  # Kafka's, by its producer's clock, for comparing messages of one topic
    written_at: float = 0  # the same, but never later than we read it, for comparing with our clock
    posted_at: float = 0  # a posting's time, if that shows how far its feed had come
    is_recent: bool = False  # when it was written, so it is not of a snapshot or a backfill
    is_posting: bool = False
    is_request: bool = False
    needs_balance: bool = False  # a request that carries none
    overdue: bool = False  # it went, after the longest wait, with a postings feed still behind it


def entry_for(place: Place, offset: int, mapped: Mapped, timestamp: float, now: float) -> Entry:
    written_at = timestamp if _EARLIEST_TIMESTAMP < timestamp < now else now
    entry = Entry(place, offset + 1, mapped.result, timestamp=timestamp, written_at=written_at)
    for event, data in mapped.events:
        entry.events.append((event.account_id, data))
        entry.size += len(data)
        if isinstance(event, DebitRequest):
            entry.is_request, entry.needs_balance = True, event.available_minor is None
    if not mapped.events:
        return entry
    event = mapped.events[0][0]
    entry.account_id = event.account_id
    time = latest = event.time.timestamp()
    if time > written_at + _DAY_SECONDS:  # it will be rejected, or came from a clock that is wrong
        return entry
    if event.time.time() == BARE_DATE_TIME:
        latest += _DAY_SECONDS / 2
    entry.is_recent = written_at - time < RECENT_SECONDS
    entry.is_posting = isinstance(event, Posting)
    if latest <= written_at:
        entry.posted_at = latest if entry.is_posting else 0
    else:
        # Its date does not say when it happened: it is ahead, or today's alone. The timestamp does,
        # but for the feed's delay, and what a request should see must not come after it.
        is_skew = latest <= written_at + SKEW_SECONDS
        time = written_at if entry.is_request or is_skew else written_at - _FEED_DELAY_SECONDS
    entry.order = entry.own_order = time, _rank(event), place
    return entry


def _rank(event: BankEvent) -> int:
    """Within an instant: what a decision should see, then requests, then what may settle them."""
    if isinstance(event, DebitRequest):
        return 1
    pays_in = isinstance(event, Posting) and event.amount_minor > 0 and not event.item_id
    return 0 if pays_in or isinstance(event, AccountUpdate) else 2
