"""Brings one partition's events, with their outputs, into the index.

An event is taken only once a worker has judged it: until then it may yet be rejected.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from msgspec import Raw

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject, encode_output
from paynopay_contracts.events import (
    Erase,
    Event,
    HoldReleased,
    Imported,
    InvalidEventError,
    OfficerEvent,
    Posting,
    parse_event,
)
from paynopay_contracts.policy import Calendar
from paynopay_engine.console import projection
from paynopay_engine.console.index import Index
from paynopay_engine.core import LogRecord, Mirror, read_records
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_engine.servers.join import Join, Joined, UnreadableOutputError
from paynopay_engine.servers.log import OUTPUTS, Log

logger = logging.getLogger(__name__)


class PartitionIngest:
    """Follows a partition from the index's offsets. Given an account, it records only that one."""

    def __init__(self, log: Log, number: int, index: Index, account_id: str | None = None) -> None:
        self._log, self._number, self._index, self._account_id = log, number, index, account_id
        spans = log.spans(number)
        starts = {topic: span.start for topic, span in spans.items()} | index.offsets(number)
        self._join = Join(log, number, starts).up_to(0, spans)  # no event is yet known to be judged
        self._first_ends = {topic: spans[topic].stop for topic in OUTPUTS}
        # The console's own index drops idle accounts, and with them their history.
        self._sees_all = account_id is not None and not spans["events"].start
        self._first_judged: int | None = None
        self._calendar = BusinessCalendar(Calendar(time_zone=index.zone.key))
        self.unreadable = 0

    @property
    def judged(self) -> int | None:
        """The offset of the events that the workers have reached, once that is known."""
        return None if self._first_judged is None else self._join.end

    @property
    def behind(self) -> int:
        return max(0, self._join.end - self._join.offsets["events"])

    @property
    def caught_up(self) -> bool:
        """Whether all that was decided when this began has been recorded."""
        return (
            self._first_judged is not None
            and self._join.reached >= self._first_judged
            and all(self._join.offsets[topic] >= end for topic, end in self._first_ends.items())
        )

    def step(self) -> bool:
        """Record one batch. Say whether there was anything to do."""
        join, reached = self._join, self._join.reached
        self._look_ahead()
        moved, rows = join.read(self._pass_over), join.take()
        if not rows and join.reached == reached:
            return moved
        with self._index.advancing(self._number, join.offsets):
            has_erased = self._record(rows)
        if has_erased:
            self._index.empty_journal()
        return True

    def close(self) -> None:
        self._join.close()

    def _record(self, rows: Sequence[Joined]) -> bool:
        """Replay the rows on their accounts, record what each did, and say whether any erased."""
        events = {r.offset: r for r in read_records([row.event for row in rows if row.event])}
        if self._account_id is not None:
            rows = [row for row in rows if self._account_id in _owners(row, events.get(row.offset))]
        mirror, index, has_erased = self._mirror(rows, events), self._index, False
        for row in rows:
            for taken_at, output in row.outputs:
                if isinstance(output, Decision):
                    if self._sees_all and (features := mirror.features.get(output.decision_id)):
                        output.features = Raw(encode_output(features))
                    reserved_minor = mirror.reserved_minor.get(output.decision_id)
                    projection.record_decision(
                        index, taken_at, output, reserved_minor, not row.event
                    )
                    projection.count_decision(index, taken_at, output)
                elif isinstance(output, Charge):
                    projection.record_charge(index, taken_at, output)
                else:
                    projection.record_reject(index.db, taken_at, rejected_event(output), output)
            if not (record := events.get(row.offset)) or row.rejected:
                continue
            event, applied = record.event, mirror.applied.get(row.offset)
            if isinstance(event, OfficerEvent):
                projection.record_answer(index.db, record.taken_at, event)
            elif isinstance(event, Erase):
                projection.record_erasure(index.db, record.taken_at, event)
                has_erased = True
            elif isinstance(event, Imported) and event.review:
                projection.record_imported_review(index, record.taken_at, event.review)
            elif isinstance(applied, Posting):
                assert isinstance(event, Posting)
                projection.record_posting(index, record.taken_at, event, applied)
            elif isinstance(applied, HoldReleased):
                projection.record_release(index.db, record.taken_at, applied)
            elif applied:
                projection.record_closure(index.db, record.taken_at, applied)
        return has_erased

    def _mirror(self, rows: Sequence[Joined], events: dict[int, LogRecord]) -> Mirror:
        records = [events[row.offset] for row in rows if row.event]
        published = {row.offset: [output for _, output in row.outputs] for row in rows}
        subjects = chain((record.event for record in records), *published.values())
        account_ids = {getattr(one, "account_id", "") for one in subjects}
        mirror = Mirror(self._index.accounts(account_ids), records, published, self._calendar)
        if mirror.changed:
            self._index.keep_accounts(mirror.changed, records[-1].taken_at)
        return mirror

    def _look_ahead(self) -> None:
        """Extend the join to the events that have been judged since."""
        # In this order: the outputs of every event judged lie before the ends that follow.
        join, committed = self._join, self._log.committed(self._number)
        # An output also shows that its event was judged, should the group's offset have expired.
        judged = max(committed if isinstance(committed, int) else 0, join.published_before)
        if judged > join.end:
            spans = self._log.spans(self._number)
            join.up_to(max(join.end, min(judged, spans["events"].stop)), spans)
        if self._first_judged is None and committed != "pending":
            self._first_judged = join.end

    def _pass_over(self, error: UnreadableOutputError) -> None:
        logger.warning("%s", error)
        self.unreadable += 1


def rejected_event(reject: Reject) -> Event | None:
    with suppress(InvalidEventError):
        return parse_event((reject.event or "").encode())
    return None


def _owners(row: Joined, record: LogRecord | None) -> Iterator[str | None]:
    """Name the accounts that a row bears on."""
    yield getattr(record and record.event, "account_id", None)
    for _, output in row.outputs:
        if not isinstance(output, Reject):
            yield output.account_id
        elif key := projection.named_item(rejected_event(output), output):
            yield key[0]
