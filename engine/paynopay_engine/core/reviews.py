"""How a review ends: with an officer's override, or with its default at the deadline."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from paynopay_contracts.decisions import Decision, decision_id, parse_decision
from paynopay_contracts.events import Clock, Override
from paynopay_engine.core import reasons
from paynopay_engine.core.account import item_key, split_item_key
from paynopay_engine.core.book import Deadlines
from paynopay_engine.core.decider import Bundle
from paynopay_engine.core.fees import total_minor, within_caps
from paynopay_engine.core.steps import Answer, Refusal


def settle(bundle: Bundle, answer: Answer) -> Decision | Refusal | None:
    """The next revision. A clock that finds nothing due gives None."""
    event, account, item = answer.event, answer.account, answer.item
    waiting = account.reviews.get(item_key(event.item_id, event.presentment)) if account else None
    if not (account and item and waiting):
        late = Refusal("no_open_review", "the item is not waiting for review, or no longer")
        return late if isinstance(event, Override) else None
    first = parse_decision(waiting.decision)
    review = first.review
    assert review is not None
    if isinstance(event, Override):
        if event.revision != first.revision:
            return Refusal("no_open_review", f"the open review is revision {first.revision}")
        action, why, officer = event.action, reasons.override(event), event.officer
    elif event.time >= review.deadline:
        local = review.deadline.astimezone(bundle.tariff.calendar.zone)
        action, why, officer = review.default, reasons.deadline(local, review.default), None
    else:
        return None

    terms = bundle.tariff.terms(
        first.currency, first.item_type, waiting.attributes, item.request_day
    )
    quoted = review.fees_if_paid if action == "pay" else review.fees_if_returned
    fees = within_caps(terms, action, quoted, account.charges, item.request_day)
    revision = first.revision + 1
    decision = replace(
        first,
        decision_id=decision_id(first.account_id, first.item_id, first.presentment, revision),
        revision=revision,
        time=event.time,
        action=action,
        decided_by="override" if isinstance(event, Override) else "deadline",
        fees=fees,
        total_fees_minor=total_minor(fees),
        return_code=review.return_code if action == "return" else None,
        review=None,
        officer=officer,
        reasons=[why, *first.reasons],
        bundle_id=bundle.id,
        source_offset=answer.entry.offset,
    )
    decision.customer_message = reasons.for_customer(terms, decision)
    return decision


def clocks_due(deadlines: Deadlines, now: float) -> Iterator[Clock]:
    """Each is dated at its deadline, so the decision is the same whenever it is sent."""
    for account_id, reviews in deadlines.items():
        for key, deadline in reviews.items():
            if deadline <= now:
                item_id, presentment = split_item_key(key)
                time = datetime.fromtimestamp(deadline, UTC)
                yield Clock(
                    account_id=account_id, time=time, item_id=item_id, presentment=presentment
                )
