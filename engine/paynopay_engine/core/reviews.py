"""How a review ends: by an officer or at its deadline, on the account as it then is."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from paynopay_contracts.decisions import (
    Decision,
    OpenReview,
    decision_id,
    item_digest,
    item_key,
    parse_decision,
)
from paynopay_contracts.events import (
    Clock,
    DebitRequest,
    ItemClosed,
    Override,
    Posting,
    ReviewEvent,
)
from paynopay_engine.core._kernels.account_tables import own_tallies
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.work import Ending
from paynopay_engine.core.apply import Batch
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import decide
from paynopay_engine.core.records import Rejection
from paynopay_engine.core.render import reasons, render
from paynopay_engine.core.render.templates import Labels
from paynopay_engine.core.requests import Request, RequestBatch
from paynopay_engine.core.score import given_scores
from paynopay_engine.core.state.layout import OPEN_REQUESTS, Outcome, StoredReview
from paynopay_engine.features import attributes


class ReviewEnd(NamedTuple):
    row: int
    first: Decision
    review: OpenReview
    stored: StoredReview
    override: Override | None

    @property
    def time(self) -> datetime:
        return self.override.time if self.override else self.review.deadline


def note_reviews(batch: Batch, decisions: Mapping[int, Decision]) -> dict[int, attributes.Changes]:
    """Open the reviews among these decisions, by row, and drop those that the second pass ended.

    Gives the attributes that each decision's request carried.
    """
    ended, own = batch.rows["ended_review"], dict[int, attributes.Changes]()
    for row in sorted({*decisions, *ended.nonzero()[0].tolist()}):
        event, state = batch.records[row].event, batch.state
        assert isinstance(event, DebitRequest | Posting | ItemClosed | ReviewEvent)
        own[row] = {}
        if ended[row]:
            review = state.end_review(event.account_id, item_key(event.item_id or "", ended[row]))
            own[row] = review.attributes if review else {}
        if isinstance(event, DebitRequest):
            own[row] = event.attributes or {}
            if row in decisions and decisions[row].review:
                state.open_review(decisions[row], event)
    return own


def take_endings(batch: Batch) -> tuple[list[ReviewEnd], list[tuple[int, Rejection]]]:
    """Take out of the state the reviews that the batch's overrides and clocks end.

    An officer's event that finds no review is rejected. A recommendation that finds one, and a
    clock that finds nothing due, do nothing.
    """
    endings, rejections = [], []
    for row in batch.rows_with(Status.FOR_REVIEW):
        event, state = batch.records[row].event, batch.state
        assert isinstance(event, ReviewEvent)
        override = event if isinstance(event, Override) else None
        if not (waiting := state.review_for(event)):
            late = Rejection("no_open_review", "the item is not waiting for review, or no longer")
            rejections += [] if isinstance(event, Clock) else [(row, late)]
            continue
        first = parse_decision(waiting.decision)
        assert first.review
        if not isinstance(event, Clock) and event.revision != first.revision:
            stale = Rejection("no_open_review", f"the open review is revision {first.revision}")
            rejections.append((row, stale))
        elif override or (isinstance(event, Clock) and event.time >= first.review.deadline):
            state.end_review(event.account_id, item_key(event.item_id, event.presentment))
            endings.append(ReviewEnd(row, first, first.review, waiting, override))
    return endings, rejections


def end_reviews(
    bundle: Bundle, batch: Batch, endings: list[ReviewEnd]
) -> Iterator[tuple[Decision, Labels]]:
    """Take each item through the second pass again, and give its next revision."""
    policy, rows = bundle.policy, batch.rows[[ending.row for ending in endings]]
    days = [policy.calendar.day(ending.time) for ending in endings]
    rows["today"] = batch.accounts.heads["newest_day"][rows["slot"]].clip(days)
    rows["status"], rows["request_row"] = Status.TO_DECIDE, range(len(rows))
    found = list(map(partial(_request, batch), endings, rows["today"].tolist()))
    # Features go by the day on which it ends, and the effective policy and caps by the request's.
    request_days = batch.accounts.items["request_day"][rows["item_row"]]
    requests = RequestBatch.of(found).with_column("day", request_days)

    mandatory, quotes = {rule.id for rule in policy.definition.rule if rule.mandatory}, {}
    for number, (_, first, review, _, override) in enumerate(endings):
        request = requests.table[number]
        request.ending = Ending.BY_OFFICER if override else Ending.BY_DEADLINE
        request.choice = Action[(override.action if override else review.default).upper()]
        request.mandatory = first.decided_by in mandatory
        request.first_balance_minor = first.balance_used_minor
        # Version 0.1.0 kept no request's attributes, on which a waiver in its quote may rest.
        if first.added_overdraft_minor and (
            first.bundle_id != bundle.id or first.bound_by_answer or not first.engine_version
        ):
            quotes[number] = review

    probabilities = [ending.first.probability for ending in endings]  # the model is not asked again
    scores, partition = given_scores(bundle, requests, probabilities), batch.state.partition
    decided = decide(bundle, requests, scores, batch.accounts, rows, partition, quotes=quotes)
    for name in ("followed", "funds_minor"):  # which pending fees go by
        batch.rows[name][[ending.row for ending in endings]] = rows[name]
    rendered = render(bundle, requests, scores, decided)
    for ending, again, labels in zip(endings, rendered.decisions, rendered.labels, strict=True):
        decision = _revision(bundle, ending, parse_decision(again))
        yield decision, replace(labels, decided_by=decision.decided_by)


def _request(batch: Batch, ending: ReviewEnd, today: int) -> Request:
    first, accounts, row = ending.first, batch.accounts, batch.rows[ending.row]
    slot, item = row.slot, accounts.items[row.item_row]
    balance_minor, tallies = (
        int(row.latest_minor),
        accounts.tallies[own_tallies(accounts, slot)],
    )
    todays = tallies[(tallies["day"] == today) & (tallies["name"] == OPEN_REQUESTS)]
    among_them = int(item.request_day == today and item.outcome == Outcome.OPEN)
    timeline = batch.state.attributes.get(first.account_id, {})
    held, since = attributes.at(timeline, ending.time.timestamp(), ending.stored.attributes)
    return Request(
        debit=DebitRequest(
            account_id=first.account_id,
            time=ending.time,
            item_id=first.item_id,
            amount_minor=first.amount_minor,
            currency=first.currency,
            item_type=first.item_type,
            presentment=first.presentment,
            available_minor=None if ending.stored.without_balance else balance_minor,
            linked_minor=ending.stored.linked_minor,
            incoming_minor=ending.stored.incoming_minor,
            hold=bool(first.hold),
        ),
        attributes=held,
        attributes_since=since,
        history=accounts.histories[slot : slot + 1].tobytes(),
        offset=int(row.offset),
        day=today,
        balance_minor=balance_minor,
        open_items_today=int(todays["count"].sum()) - among_them,
        open_today_minor=int(todays["total_minor"].sum()) - among_them * first.amount_minor,
        others_open=True,
        balance_unknown=bool(row.balance_unknown),
    )


def _revision(bundle: Bundle, ending: ReviewEnd, made: Decision) -> Decision:
    first, override = ending.first, ending.override
    item = item_digest(first.account_id, first.item_id, first.presentment)
    if override:
        why = reasons.override(override)
    else:
        local = ending.time.astimezone(bundle.policy.calendar.zone)
        why = reasons.deadline(local, made.action if made.decided_by == "deadline" else None)
    earlier = [reasons.at_request(one) for one in first.reasons if one not in made.reasons]
    # A line that is still as it was quoted keeps the quote's word on what was waived.
    quoted = ending.review.fees_if_paid if made.action == "pay" else ending.review.fees_if_returned
    alike = {(fee.id, fee.amount_minor, fee.tax_minor): fee for fee in quoted}
    # The rule that asked for the review may name the code, unless a rule or the limit overruled it.
    has_code = any(
        r.id == first.decided_by and r.return_code for r in bundle.policy.definition.rule
    )
    keeps_code = has_code and (made.action, made.decided_by) == ("return", "deadline")
    decided_by = "override" if override else "deadline"
    if made.halted and made.decided_by == "halt":
        decided_by, override = "halt", None
    return replace(
        made,
        return_code=ending.review.return_code if keeps_code else made.return_code,
        decision_id=decision_id(item, first.time.timestamp(), first.revision + 1),
        revision=first.revision + 1,
        decided_by=decided_by,
        fees=[
            fee if fee.waiver else alike.get((fee.id, fee.amount_minor, fee.tax_minor), fee)
            for fee in made.fees
        ],
        drivers=first.drivers if made.probability is not None else UNSET,
        officer=override.officer if override else None,
        recommended_by=(override.recommended_by if override else None) or UNSET,
        reasons=[why, *made.reasons, *earlier],
        traceparent=first.traceparent,
        reference=first.reference,
    )
