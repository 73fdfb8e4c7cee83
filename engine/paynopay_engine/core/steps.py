"""A batch's way through the core: apply, score, decide and render."""

from collections.abc import Sequence

from paynopay_contracts.decisions import parse_decision
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import Admission, Batch, apply
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import decide
from paynopay_engine.core.pending.charging import make_charge
from paynopay_engine.core.pending.following import Opened, follow_pending_fees
from paynopay_engine.core.questions import replies_to_repeats
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.render import render
from paynopay_engine.core.replay import note_decisions, redo_decisions
from paynopay_engine.core.result import BatchResult, Scored
from paynopay_engine.core.reviews import end_reviews, take_endings
from paynopay_engine.core.score import Scores, score
from paynopay_engine.core.state.partition import PartitionState

_REPEAT, _FOR_REVIEW = Status.REPEAT.value, Status.FOR_REVIEW.value


def take_batch(
    bundle: Bundle,
    state: PartitionState,
    records: Sequence[LogRecord],
    most_fees: int,
    replaying: bool = False,
) -> BatchResult:
    """If this raises, the state must undo the batch."""
    admission = Admission.under(bundle.policy)
    batch = apply(state, records, admission, most_fees=most_fees, replaying=replaying)
    return finish(bundle, batch, score(bundle, batch.requests) if batch.requests.debits else None)


def finish(
    bundle: Bundle, batch: Batch, scores: Scores | None, explore: bool = True
) -> BatchResult:
    """Decide the batch's requests, if it has any, end its reviews and pending fees, and keep it."""
    if scores:
        result, opened = _first_decisions(bundle, batch, scores, explore)
    else:
        result, opened = BatchResult(), {}
        redo_decisions(batch, {})  # its postings and closures still release reservations
    rejections = list(batch.rejections())
    if _FOR_REVIEW in batch.statuses:
        endings, refused = take_endings(batch)
        rejections += refused
        result.overdue = sum(batch.records[ending.row].implied for ending in endings)
        revisions = end_reviews(bundle, batch, endings) if endings else ()
        for ending, (decision, labels) in zip(endings, revisions, strict=True):
            result.add_decision(decision, labels)
            if decision.pending_fees:
                opened[ending.row] = decision, ending.stored.attributes
    for ended in follow_pending_fees(batch, opened, bundle.policy.calendar):
        result.charges.append(make_charge(bundle, batch, ended))
    for row, rejection in rejections:
        result.rejects.append(batch.records[row].reject(rejection, batch.state.partition))
    if repeats := batch.statuses.count(_REPEAT):
        result.repeats, result.replies = repeats, list(replies_to_repeats(batch))
    result.lapsed = batch.accounts.totals["lapsed"].item()
    batch.state.keep_batch()
    return result


def _first_decisions(
    bundle: Bundle, batch: Batch, scores: Scores, explore: bool
) -> tuple[BatchResult, Opened]:
    requests, partition = batch.requests, batch.state.partition
    decided = decide(
        bundle, requests, scores, batch.accounts, batch.rows, partition, explore=explore
    )
    decisions, answers, labels = render(bundle, requests, scores, decided)

    left_open = [
        at for at, kind in enumerate(labels) if kind.has_pending_fees or kind.action == "review"
    ]
    rows = batch.rows_with(Status.TO_DECIDE) if left_open else []
    opened = note_decisions(batch, {rows[at]: parse_decision(decisions[at]) for at in left_open})
    scored = decided.verdicts["scored"]
    result = BatchResult(
        offsets=decided.figures["source_offset"].tolist(),
        account_ids=[debit.account_id for debit in requests.debits],
        messages=decisions,
        answers=answers,
        labels=labels,
        values_minor=decided.figures["value_minor"].tolist(),
        fees_minor=decided.figures["total_fees_minor"].tolist(),
        scored=[Scored(bundle.model, scores.features, scores.probabilities, scored)]
        if bundle.model and len(scores.scored)
        else [],
    )
    return result, opened
