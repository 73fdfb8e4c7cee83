"""What enters the core: the log's messages, parsed."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from math import inf
from operator import attrgetter

from msgspec import UNSET, Struct

from paynopay_contracts.answers import request_ids
from paynopay_contracts.decisions import Decision, Reject, RejectCause
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    NOT_A_FLAG,
    Clock,
    DebitRequest,
    Event,
    InvalidEventError,
    parse_event,
    parse_plain_events,
    without_later_fields,
)
from paynopay_engine.core._kernels.validate import is_timely


class Rejection(Struct, gc=False):
    cause: RejectCause
    detail: str


class DryRun(Struct, gc=False):
    """A request that only asks. It is no `DebitRequest`, so no reader of a log takes it for one."""

    request: DebitRequest

    @property
    def account_id(self) -> str:
        return self.request.account_id

    @property
    def time(self) -> datetime:
        return self.request.time


class LogRecord(Struct, gc=False):
    """One message of the log."""

    offset: int
    taken_at: float  # when the broker took it; for a file, when the run began
    data: bytes
    event: Event | DryRun | Rejection
    implied: bool = False  # a clock that the message stands for, by coming after a deadline

    @property
    def is_timely(self) -> bool:
        """Whether it holds an event whose time some account could take."""
        return self.moment() > -inf

    @property
    def rejection(self) -> Rejection | None:
        """Why it is rejected whatever its account holds, if it is."""
        if isinstance(self.event, DryRun) and self.event.request.dry_run is not True:
            return Rejection("invalid", NOT_A_FLAG)
        return self.event if isinstance(self.event, Rejection) else None

    def moment(self, leeway_seconds: float = 0) -> float:
        """Give the time that both the event and the broker have reached."""
        if isinstance(self.event, Rejection):
            return -inf
        time = self.event.time.timestamp()
        return min(time, self.taken_at + leeway_seconds) if is_timely(time, self.taken_at) else -inf

    def as_real(self) -> "LogRecord":
        """Give a dry run's record as that of the request itself. Any other stays as it is."""
        if isinstance(self.event, DryRun):
            return LogRecord(self.offset, self.taken_at, self.data, self.event.request)
        return self

    def as_before_0_11(self) -> "LogRecord":
        """Read an event that we would not take, as did the earlier release which has taken it."""
        if isinstance(self.event, Rejection):
            return read_record(
                self.offset, self.taken_at, without_later_fields(self.data)
            ).as_real()
        return self.as_real()

    def implying(self, clock: Clock) -> "LogRecord":
        return LogRecord(self.offset, self.taken_at, self.data, clock, implied=True)

    def ending_fees(self, account_id: str, time: datetime) -> "LogRecord":
        """Stand in for this record with a clock that ends pending fees, and finds no review."""
        return self.implying(Clock(account_id=account_id, time=time, item_id=""))

    def ending_review(self, revision: Decision) -> "LogRecord":
        """Stand in for this record with a clock that ends the review, as it once did."""
        clock = Clock(
            account_id=revision.account_id,
            time=revision.time,
            item_id=revision.item_id,
            presentment=revision.presentment,
        )
        return self.implying(clock)

    def reject(self, rejection: Rejection, partition: int) -> Reject:
        reject = Reject(
            cause=rejection.cause,
            detail=rejection.detail,
            source_partition=partition,
            source_offset=self.offset,
            truncated=len(self.data) > MAX_EVENT_BYTES,
        )
        if reject.truncated:
            reject.request = request_ids(self.data) or UNSET
        try:
            reject.event = self.data[:MAX_EVENT_BYTES].decode()
        except UnicodeDecodeError:
            reject.event_base64 = self.data[:MAX_EVENT_BYTES]
        return reject


def read_record(offset: int, taken_at: float, data: bytes) -> LogRecord:
    try:
        return LogRecord(offset, taken_at, data, _apart([parse_event(data)])[0])
    except InvalidEventError as error:
        return LogRecord(offset, taken_at, data, Rejection("invalid", str(error)))


def read_records(messages: Sequence[tuple[int, float, bytes]]) -> list[LogRecord]:
    """Do what `read_record` does on each, faster."""
    if messages:
        offsets, times, data = zip(*messages, strict=True)
        if events := parse_plain_events(data):
            return list(map(LogRecord, offsets, times, data, _apart(events)))
    return [read_record(*message) for message in messages]


def _apart(events: list[Event]) -> list[Event | DryRun]:
    """Set the dry runs apart from the real requests."""
    return [
        DryRun(event) if type(event) is DebitRequest and event.dry_run is not False else event
        for event in events
    ]


def event_types(records: Iterable[LogRecord]) -> set[type]:
    return set(map(type, map(attrgetter("event"), records)))
