"""Catching up with events that were decided before. What was published is binding."""

from collections.abc import Iterator, Mapping, Sequence

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.events import ReviewEvent
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.core._kernels.decide import Effect, redo
from paynopay_engine.core._kernels.events import Replayed, Status
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.work import FeeLine
from paynopay_engine.core.apply import Admission, Batch, apply
from paynopay_engine.core.questions import Question
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.reviews import note_reviews
from paynopay_engine.core.state.layout import fee_name
from paynopay_engine.core.state.partition import PartitionState

# By the offset of the event that caused them: the reviews that it ended, then its own answer.
Published = Mapping[int, Sequence[Decision | Reject]]

_NOT_REPLAYED = ReviewEvent | Question


def with_decisions(
    records: Sequence[LogRecord], published: Published
) -> Iterator[tuple[LogRecord, Decision | None]]:
    """Leave out rejected records and questions. A clock stands for whatever ended each review."""
    for record in records:
        own: Decision | Reject | None = None
        for output in published.get(record.offset, ()):
            if isinstance(output, Decision) and output.revision > 1:
                yield record.ending_review(output), output
            else:
                own = output
        if isinstance(own, Decision):
            yield record.as_before_0_11(), own
        elif own is None and not isinstance(record.event, _NOT_REPLAYED):
            is_unread = isinstance(record.event, Rejection)
            yield record.as_before_0_11() if is_unread else record, None


def replay_batch(
    state: PartitionState,
    records: Sequence[LogRecord],
    admission: Admission,
    decisions: Sequence[Decision | None],
) -> Batch:
    """Make both passes over records, given each one's decision. The caller keeps the batch."""
    most_fees = max(len(decision.fees) if decision else 0 for decision in decisions)
    replayed = list(map(_replayed, decisions))
    batch = apply(state, records, admission, most_fees=most_fees, replayed=replayed)
    rows = [*batch.rows_with(Status.TO_DECIDE), *batch.rows_with(Status.FOR_REVIEW)]
    redo_decisions(batch, {row: decision for row in rows if (decision := decisions[row])})
    return batch


def redo_decisions(batch: Batch, decisions: Mapping[int, Decision]) -> None:
    """Make the second pass with its decisions given by row: reservations, fees and reviews."""
    each = max((len(decision.fees) for decision in decisions.values()), default=0)
    effects, lines = Effect.zeros(len(batch.rows)), FeeLine.zeros(len(batch.rows) * each)
    for row, decision in decisions.items():
        if decision.decided_by != "settled":
            effects[row] = (
                Action[decision.action.upper()],
                decision.amount_minor + decision.total_fees_minor,
                decision.reservation_days or RESERVATION_DAYS,
            )
            for number, fee in enumerate(decision.fees, row * each):
                lines["name"][number], lines["amount_minor"][number] = (
                    fee_name(fee.id),
                    fee.amount_minor,
                )
    redo(batch.accounts, batch.rows, effects, lines)
    note_reviews(batch, {row: one for row, one in decisions.items() if one.review})


def _replayed(decision: Decision | None) -> Replayed:
    if decision is None:
        return Replayed.WITHOUT_DECISION
    return Replayed.DECIDED if decision.engine_version else Replayed.DECIDED_BY_0_1
