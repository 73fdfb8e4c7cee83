"""Holds decisions to answers that were published and never committed: the bank may have acted.

The events are decided on a copy of their accounts. Where that gives another answer, as it may with
another bundle or release, the published one takes its place. The accounts then follow by replay.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import UNSET
from msgspec.structs import replace

from paynopay_contracts.answers import Answer, answer_of, parse_answer
from paynopay_contracts.decisions import NO_FEATURES, Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, DebitRequest
from paynopay_engine import VERSION
from paynopay_engine.core._kernels.pricing import added_overdraft_minor
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.engine import Engine
from paynopay_engine.core.lineup import Lineup
from paynopay_engine.core.records import LogRecord, Rejection, event_types
from paynopay_engine.core.render import reasons
from paynopay_engine.core.render.templates import Labels
from paynopay_engine.core.replay import Output
from paynopay_engine.core.result import BatchResult

Answered = Mapping[int, Sequence[Answer]]  # by the offset of the event that caused them

_DECIDER = "answer"


def process_answered(
    engine: Engine, records: Sequence[LogRecord], answered: Answered
) -> BatchResult:
    """Do what the engine's `process` does, but keep to these answers."""
    halts = {
        offset: bool(answer.halted)
        for offset, answers in answered.items()
        for answer in reversed(answers)
        if answer.decision_id
    }
    result = BatchResult()
    for some in as_halted(engine, records, halts):
        result.add(_keep_to_answers(engine, some, answered))
    return result


def as_halted(
    engine: Engine, records: Sequence[LogRecord], halts: Mapping[int, bool]
) -> Iterator[list[LogRecord]]:
    """Yield stretches of records, with the engine halted or not as it once was at their offsets."""
    now = engine.halted
    try:
        for halted, some in groupby(records, lambda record: halts.get(record.offset, now)):
            engine.halted = halted
            yield list(some)
    finally:
        engine.halted = now


def _keep_to_answers(
    engine: Engine, records: Sequence[LogRecord], answered: Answered
) -> BatchResult:
    decided = {at for at, answers in answered.items() if any(one.decision_id for one in answers)}
    records = [one.as_before_0_11() if one.offset in decided else one for one in records]
    owners = {getattr(one.event, "account_id", "") for one in records}
    if Activate in event_types(records):  # it ends the overdue reviews of every account
        owners |= engine.state.reviews.keys()
    copy = engine.on_copies(owners)
    result = copy.process(records)

    made = [*map(parse_answer, result.answers), *filter(None, map(answer_of, result.rejects))]
    own = {answer.subject: answer for answer in made}
    differing = [
        (record, answer)
        for record in records
        for answer in answered.get(record.offset, ())
        if answer != own.get(answer.subject)
    ]
    astray = any(_effect(one) != _effect(own.get(one.subject)) for _, one in differing)
    if astray and len(records) > 1:  # later events must meet the accounts as the answer left them
        result = _keep_to_answers(engine, records[: len(records) // 2], answered)
        result.add(_keep_to_answers(engine, records[len(records) // 2 :], answered))
        return result
    if differing:
        result = _overruled(result, differing, copy.lineup)

    published = defaultdict[int, list[Output]](list)
    outputs: list[Output] = [*result.decisions, *result.charges, *result.rejects]
    for output in outputs:
        published[output.source_offset].append(output)
    engine.replay(records, published)
    engine.lineup = copy.lineup
    return result


def _effect(answer: Answer | None) -> object:
    """Give the part of an answer that bears on its account."""
    return answer and (answer.action, answer.fees, answer.pending_fees, answer.review)


def _overruled(
    tried: BatchResult, differing: Sequence[tuple[LogRecord, Answer]], lineup: Lineup
) -> BatchResult:
    subjects = (parse_answer(one).subject for one in tried.answers)
    decisions = dict(zip(subjects, zip(tried.decisions, tried.labels, strict=True), strict=True))
    rejects = {reject.source_offset: reject for reject in tried.rejects}
    for record, answer in differing:
        if answer.revision == 1:
            rejects.pop(record.offset, None)
        if answer.cause:
            decisions.pop(answer.subject, None)
            rejection = Rejection(answer.cause, answer.detail or "")
            rejects[record.offset] = record.reject(rejection, answer.source_partition)
        # Without a review to end, a later revision is that of a worker which had been replaced.
        elif (found := decisions.get(answer.subject)) or answer.revision == 1:
            bundle = lineup.bundle_of(answer.account_id or "")
            decision, labels = found or _undecided(record, answer, bundle)
            bound = _bound(decision, answer, bundle)
            labels = replace(labels, action=bound.action, decided_by=bound.decided_by)
            decisions[answer.subject] = bound, replace(labels, fallback_cause=bound.fallback_cause)
    result = BatchResult(
        rejects=list(rejects.values()),
        charges=tried.charges,
        dry_runs=tried.dry_runs,
        replies=tried.replies,
        events=tried.events,
        questions=tried.questions,
        repeats=tried.repeats,
        overdue=tried.overdue,
        lapsed=tried.lapsed,
        bound=len(differing),
    )
    for decision, labels in decisions.values():
        result.add_decision(decision, labels)
    result.sort()
    return result


def _bound(made: Decision, answer: Answer, bundle: Bundle) -> Decision:
    assert answer.action != "reject"
    bound = replace(
        made,
        decision_id=answer.decision_id,
        action=answer.action,
        return_code=answer.return_code,
        fees=answer.fees,
        total_fees_minor=answer.total_fees_minor,
        pending_fees=answer.pending_fees,
        sweep_minor=answer.sweep_minor,
        customer_message=answer.customer_message,
        review=answer.review or None,
        halted=answer.halted,
        bound_by_answer=True,
        reasons=[reasons.bound(answer.action), *map(reasons.overruled, made.reasons)],
    )
    if answer.action != made.action or made.decided_by == _DECIDER:
        days = bundle.policy.max_reservation_days  # its scope is not known here
        bound.reservation_days = days if answer.action == "pay" else None
        bound.fallback_cause, bound.explore_chance = None, UNSET
        bound.decided_by = _DECIDER if made.revision == 1 else made.decided_by
    return bound


def _undecided(record: LogRecord, answer: Answer, bundle: Bundle) -> tuple[Decision, Labels]:
    """Stand in for the decision on a request that we would reject, by the request's own balance."""
    if not isinstance(debit := record.event, DebitRequest):
        raise PaynopayError(
            f"partition {answer.source_partition}: offset {record.offset} has an answer, and this"
            " release cannot read it as a request. Run the earlier release until it has caught up."
        )
    balance_minor, unknown = debit.available_minor or 0, debit.available_minor is None
    short_minor = 0 if unknown else max(0, debit.amount_minor - balance_minor)
    overdraft_minor = 0 if unknown else added_overdraft_minor(debit.amount_minor, balance_minor)
    decision = Decision(
        decision_id="",
        account_id=debit.account_id,
        item_id=debit.item_id,
        presentment=debit.presentment,
        time=debit.time,
        item_type=debit.item_type,
        amount_minor=debit.amount_minor,
        currency=debit.currency,
        action="return",
        decided_by=_DECIDER,
        balance_used_minor=balance_minor,
        balance_unknown=unknown or UNSET,
        added_overdraft_minor=overdraft_minor,
        reasons=[reasons.NOT_ADMITTED],
        customer_message="",
        deposit_to_cover_minor=short_minor,
        bundle_id=bundle.id,
        arm=bundle.arm or UNSET,
        trial=bundle.trial or UNSET,
        halted=answer.halted,
        engine_version=VERSION,
        source_partition=answer.source_partition,
        source_offset=answer.source_offset,
        features=NO_FEATURES,
        traceparent=answer.traceparent,
        reference=answer.reference,
        hold=answer.hold,
        increment=answer.increment,
    )
    overdraws = overdraft_minor > 0
    return decision, Labels("return", _DECIDER, None, debit.currency, overdraws, False, False)
