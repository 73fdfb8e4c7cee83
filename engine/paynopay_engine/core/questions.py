"""Events that only ask: dry runs and inquiries. Each meets its account as the log has left it."""

from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import UNSET
from msgspec.structs import replace

from paynopay_contracts.answers import Answer, parse_answer, refusal
from paynopay_contracts.decisions import RequestIds
from paynopay_contracts.events import DebitRequest, Inquiry, OperatorEvent
from paynopay_contracts.replies import ItemOutcome, Reply
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import Batch
from paynopay_engine.core.records import DryRun, LogRecord, Rejection
from paynopay_engine.core.result import BatchResult
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.layout import NEW_ACCOUNT, NOT_RECORDED, Outcome, StoredItem
from paynopay_engine.core.state.partition import PartitionState

Question = DryRun | Inquiry

_QUESTIONS = frozenset(get_args(Question))
_REQUESTED = Rejection("id_reused", "the item was already requested: give a dry run another id")


def in_turns(
    records: Sequence[LogRecord], kinds: set[type]
) -> Iterator[tuple[Sequence[LogRecord], list[LogRecord]]]:
    """Cut records of these kinds into events, and the questions that can wait until after those.

    No account asks twice in a turn, or has an event there after its question.
    """
    if kinds.isdisjoint(_QUESTIONS):
        yield records, []
        return
    events, questions = list[LogRecord](), dict[str, LogRecord]()
    for record in records:
        event = record.event
        if getattr(event, "account_id", "") in questions or isinstance(event, OperatorEvent):
            yield events, list(questions.values())
            events, questions = [], {}
        if isinstance(event, Question):
            questions[event.account_id] = record
        else:
            events.append(record)
    yield events, list(questions.values())


def dry_run_answers(
    records: Sequence[LogRecord], tried: BatchResult, partition: int
) -> Iterator[Answer]:
    """Answer dry runs, given what came of them as real requests on copies of their accounts."""
    answers = {
        one.source_offset: one for one in map(parse_answer, tried.answers) if one.revision == 1
    }
    rejects = {reject.source_offset: reject for reject in tried.rejects}
    for record in records:
        if answer := answers.get(record.offset):
            yield replace(answer, decision_id=None, dry_run=True)
            continue
        request = record.event
        assert isinstance(request, DebitRequest)
        ids = RequestIds(
            request.account_id, request.item_id, request.presentment, request.increment or UNSET
        )
        # With neither a decision nor a reject, it was a repeat.
        reject = rejects.get(record.offset) or record.reject(_REQUESTED, partition)
        yield refusal(reject, ids, dry_run=True)


def reply_to_inquiry(record: LogRecord, state: PartitionState) -> Reply:
    inquiry = record.event
    assert isinstance(inquiry, Inquiry)
    item = Account.read(state.accounts.get(inquiry.account_id, NEW_ACCOUNT)).item(inquiry)
    reply = Reply(source_partition=state.partition, source_offset=record.offset, decided=False)
    if item is not None:
        reply.decided, reply.decided_at = bool(item.request_day), _if_recorded(item.latest_offset)
        reply.outcome = _outcome(item)
    return reply


def replies_to_repeats(batch: Batch) -> Iterator[Reply]:
    for row in batch.rows_with(Status.REPEAT):
        if isinstance(batch.records[row].event, DebitRequest):
            item = batch.accounts.items[batch.rows[row].item_row]
            yield Reply(
                source_partition=batch.state.partition,
                source_offset=batch.records[row].offset,
                decided=True,
                decided_at=_if_recorded(item.first_offset),
            )


def _outcome(item: StoredItem) -> ItemOutcome | None:
    if item.outcome == Outcome.RETURNED:
        return "cancelled" if item.cancelled else "returned"
    return "posted" if item.outcome == Outcome.POSTED else None


def _if_recorded(offset: int) -> int | None:
    return None if offset == NOT_RECORDED else int(offset)
