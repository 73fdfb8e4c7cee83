"""Catching up with events that were decided before. What was published is binding."""

from collections.abc import Iterator, Mapping, Sequence

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.events import ReviewEvent
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.core._kernels.decide import Effect, redo
from paynopay_engine.core._kernels.events import Replayed, Status
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.work import FeeLine
from paynopay_engine.core.apply import Admission, Batch, apply
from paynopay_engine.core.pending.charging import charge_id_of, count_fees
from paynopay_engine.core.pending.following import Opened, follow_pending_fees
from paynopay_engine.core.pending.waits import has_grace_from_clearing
from paynopay_engine.core.questions import Question
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.reviews import note_reviews
from paynopay_engine.core.state.layout import StoredQuote, fee_name
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.policy.calendar import BusinessCalendar

Output = Decision | Charge | Reject
# By the offset of the event that caused them. The reviews that it ended come before its own answer.
Published = Mapping[int, Sequence[Output]]

_NOT_REPLAYED = ReviewEvent | Question


def with_decisions(
    records: Sequence[LogRecord], published: Published
) -> Iterator[tuple[LogRecord, Decision | None]]:
    """Leave out rejected records and questions.

    A clock stands for whatever ended each review, and another follows whatever led to a charge.
    """
    for record in records:
        own: Decision | Reject | None = None
        charges = []
        for output in published.get(record.offset, ()):
            if isinstance(output, Charge):
                charges.append(output)
            elif isinstance(output, Decision) and output.revision > 1:
                yield record.ending_review(output), output
            else:
                own = output
        if isinstance(own, Decision):
            yield record.as_before_0_11(), own
        elif own is None and not isinstance(record.event, _NOT_REPLAYED):
            is_unread = isinstance(record.event, Rejection)
            yield record.as_before_0_11() if is_unread else record, None
        for charge in charges[:1]:
            yield record.ending_fees(charge.account_id, charge.time), None


def replay_batch(
    state: PartitionState,
    records: Sequence[LogRecord],
    admission: Admission,
    decisions: Sequence[Decision | None],
) -> tuple[Batch, Opened]:
    """Make both passes over records, given each one's decision. The caller keeps the batch."""
    most_fees = max(len(one.fees) + len(one.pending_fees or ()) if one else 0 for one in decisions)
    replayed = list(map(_replayed, decisions))
    batch = apply(state, records, admission, most_fees=most_fees, replayed=replayed)
    rows = [*batch.rows_with(Status.TO_DECIDE), *batch.rows_with(Status.FOR_REVIEW)]
    return batch, redo_decisions(batch, {row: one for row in rows if (one := decisions[row])})


def redo_charges(
    batch: Batch, opened: Opened, calendar: BusinessCalendar, published: Published
) -> list[LogRecord]:
    """End the pending fees as was published, and list the records whose charge is missing."""

    missing, found = list[LogRecord](), dict[str, Charge]()

    def ends(row: int, quote: StoredQuote, is_due: bool) -> bool:
        record, wanted = batch.records[row], charge_id_of(quote)
        for output in published.get(record.offset, ()) if is_due or record.implied else ():
            if isinstance(output, Charge) and output.charge_id == wanted:
                found[wanted] = output
                return True
        if is_due and not (record.implied or has_grace_from_clearing(quote)):
            missing.append(record)
        return False

    for ended in follow_pending_fees(batch, opened, calendar, ends):
        count_fees(batch, ended, found[charge_id_of(ended.quote)].fees)
    return missing


def redo_decisions(batch: Batch, decisions: Mapping[int, Decision]) -> Opened:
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
    left_open = {row: one for row, one in decisions.items() if one.review or one.pending_fees}
    return note_decisions(batch, left_open)


def note_decisions(batch: Batch, decisions: Mapping[int, Decision]) -> Opened:
    """Open and end the batch's reviews, and give those of its decisions that have pending fees."""
    own = note_reviews(batch, decisions)
    return {row: (one, own[row]) for row, one in decisions.items() if one.pending_fees}


def _replayed(decision: Decision | None) -> Replayed:
    if decision is None:
        return Replayed.WITHOUT_DECISION
    return Replayed.DECIDED if decision.engine_version else Replayed.DECIDED_BY_0_1
