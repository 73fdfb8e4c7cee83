"""What the output topics hold for each event. A replay takes it as binding."""

from collections.abc import Iterator, Mapping, Sequence

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.events import Clock, Override
from paynopay_engine.core import steps as st
from paynopay_engine.core.steps import Entry

# By the offset of the event that caused them: the reviews that it ended, then its own answer.
Published = Mapping[int, Sequence[Decision | Reject]]


def with_decisions(
    entries: Sequence[Entry], published: Published
) -> Iterator[tuple[Entry, Decision | None]]:
    """Without the rejected entries, and with a clock in place of whatever ended each review."""
    for entry in entries:
        own: Decision | Reject | None = None
        for output in published.get(entry.offset, ()):
            if isinstance(output, Decision) and output.revision > 1:
                yield entry.implying(clock_of(output)), output
            else:
                own = output
        if not isinstance(own, Reject) and not isinstance(entry.event, (Override, Clock)):
            yield entry, own


def clock_of(revision: Decision) -> Clock:
    return Clock(
        account_id=revision.account_id,
        time=revision.time,
        item_id=revision.item_id,
        presentment=revision.presentment,
    )


def as_published(decision: Decision | None) -> int:
    """For a step."""
    if decision is None:
        return st.NO_DECISION
    return st.DECIDED if decision.engine_version else st.DECIDED_BY_0_1
