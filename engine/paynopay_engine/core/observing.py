"""The first pass alone, over past events. It is all that features depend on."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from paynopay_contracts.events import BankEvent, DebitRequest, Posting
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import Admission, Batch, apply
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.requests import Request
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.policy.calendar import BusinessCalendar

Seen = Request | BankEvent | Rejection

_REPEAT = Status.REPEAT.value


def observe(
    records: Iterable[LogRecord],
    calendar: BusinessCalendar,
    currencies: Iterable[str],
    state: PartitionState | None = None,
) -> Iterator[tuple[int, Seen]]:
    """Yield what the engine makes of each of the bank's events, with its offset.

    That is a Request for each first request, a Rejection for each reject, and any other event once
    it is applied. Repeats yield nothing. A posting that is no fee names an item just when it
    settles one. One that came out of its order within an instant has the balance after all of that
    instant, so that the last in the log is the newest.
    """
    state, admission = state or PartitionState(), Admission(calendar, frozenset(currencies))
    for some in in_batches(records):
        seen = {}
        if taken := [record for record in some if isinstance(record.event, BankEvent)]:
            seen = _seen(apply(state, taken, admission))
            state.keep_batch()
        rows = iter(range(len(taken)))
        for record in some:
            own = seen.get(next(rows)) if isinstance(record.event, BankEvent) else record.rejection
            if own:
                yield record.offset, own


def _seen(batch: Batch) -> dict[int, Seen]:
    seen: dict[int, Seen] = dict(batch.rejections())
    requests = iter(batch.requests)
    settled, reordered = batch.settled_items(), batch.reordered_balances()
    for row, record in enumerate(batch.records):
        event = record.event
        assert isinstance(event, BankEvent)
        if row in seen or batch.statuses[row] == _REPEAT:
            continue
        if isinstance(event, Posting):
            if (event.item_id and event.category != "fee") or row in settled:
                item_id, presentment = settled.get(row, (None, None))
                event = replace(event, item_id=item_id, presentment=presentment)
            if row in reordered:
                event = replace(event, available_minor=reordered[row] - event.held_minor)
        seen[row] = next(requests) if isinstance(event, DebitRequest) else event
    return seen
