"""Brings one partition's events, with their outputs, into the index.

An event is taken only once a worker has judged it: until then it may yet be rejected.
"""

import logging

from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import Event, InvalidEventError, ItemClosed, Posting, parse_event
from paynopay_engine.console.index import Index
from paynopay_engine.console.projection import record
from paynopay_engine.stream.join import Join, Joined, Output, UnreadableOutputError
from paynopay_engine.stream.log import OUTPUTS, Log

logger = logging.getLogger(__name__)


class PartitionIngest:
    """Follows a partition from the index's offsets. Given an account, it records only that one."""

    def __init__(self, log: Log, number: int, index: Index, account_id: str | None = None) -> None:
        self._log, self._number, self._index, self._account_id = log, number, index, account_id
        spans = log.spans(number)
        starts = {topic: span.start for topic, span in spans.items()} | index.offsets(number)
        self._join = Join(log, number, starts).up_to(0, spans)  # no event is yet known to be judged
        self._first_ends = {topic: spans[topic].stop for topic in OUTPUTS}
        self._first_judged: int | None = None
        self.unreadable = 0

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
        if reached == join.end:
            self._look_ahead()
        moved, rows = join.read(self._pass_over), join.take()
        if not rows and join.reached == reached:
            return moved
        with self._index.advancing(self._number, join.offsets):
            for row in rows:
                self._record(row)
        return True

    def close(self) -> None:
        self._join.close()

    def _record(self, row: Joined) -> None:
        """Record the reviews that an event ended, and then its own answer, if it has one."""
        event = _event_or_none(row.event[2]) if row.event else None
        steps: list[tuple[float, Output | None]] = [*row.outputs]
        if row.event and isinstance(event, (Posting, ItemClosed)) and not row.rejected:
            steps.append((row.event[1], None))
        for taken_at, output in steps:
            subject = output if isinstance(output, Decision) else event
            if self._account_id in (None, getattr(subject, "account_id", None)):
                record(self._index, taken_at, event, output)

    def _look_ahead(self) -> None:
        """Extend the join to the events that have been judged since."""
        # In this order: the outputs of every event judged lie before the ends that follow.
        join, committed = self._join, self._log.committed(self._number)
        # An output also shows that its event was judged, should the group's offset have expired.
        judged = max(committed if isinstance(committed, int) else 0, join.answered_before)
        if judged > join.end:
            spans = self._log.spans(self._number)
            join.up_to(max(join.end, min(judged, spans["events"].stop)), spans)
        if self._first_judged is None and committed != "pending":
            self._first_judged = join.end

    def _pass_over(self, error: UnreadableOutputError) -> None:
        logger.warning("%s", error)
        self.unreadable += 1


def _event_or_none(data: bytes) -> Event | None:
    try:
        return parse_event(data)
    except InvalidEventError:
        return None
