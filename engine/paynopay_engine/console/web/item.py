"""One item's page, and the officer's answer to it."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from paynopay_contracts.events import MAX_REASON, OfficerEvent, encode_event
from paynopay_engine.console import lookups
from paynopay_engine.console.account_view import account_view
from paynopay_engine.console.answers import Progress, note_answer
from paynopay_engine.console.explanation import explanation_of, steps_of, why_none
from paynopay_engine.console.item_history import history_in_index
from paynopay_engine.console.items import ItemKey
from paynopay_engine.console.receipts import receipt
from paynopay_engine.console.reviewing import (
    Choice,
    NotSentError,
    Power,
    authority,
    event_for,
    has_arrived,
)
from paynopay_engine.console.web.auth import Visitor
from paynopay_engine.console.web.chart import DAYS_AFTER, DAYS_BEFORE, balance_chart
from paynopay_engine.console.web.site import Admitted, Site, TheSite, item_url

logger = logging.getLogger(__name__)
router = APIRouter()

Field = Annotated[str, Form()]


def _key(
    account: str, item: str, presentment: Annotated[int, Query(ge=1, le=1_000_000)] = 1
) -> ItemKey:
    return account, item, presentment


def _choice(
    review: Field = "",
    power: Annotated[Power, Form()] = "decide",
    action: Annotated[Literal["pay", "return"] | None, Form()] = None,
    reason: Field = "",
    pay_recommended_by: Field = "",
    return_recommended_by: Field = "",
) -> Choice:
    recommended_by = pay_recommended_by if action == "pay" else return_recommended_by
    return Choice(review, power, action, reason.strip(), recommended_by)


Key = Annotated[ItemKey, Depends(_key)]


@router.get("/item")
def show(site: TheSite, visitor: Admitted, key: Key) -> Response:
    return _page(site, visitor, key)


@router.post("/item")
def answer(
    request: Request,
    site: TheSite,
    visitor: Admitted,
    key: Key,
    choice: Annotated[Choice, Depends(_choice)],
    token: Field = "",
) -> Response:
    site.auth.check_form(request, token, visitor.form_token)
    with site.follower.index.snapshot() as db:
        history = history_in_index(db, key)
    if not history.decisions:
        raise HTTPException(
            409, "Nothing was sent: the console does not hold this item just now. Go back to it."
        )
    if not has_arrived(choice, visitor.user.name, history):
        try:
            _send(site, event_for(choice, visitor.user, history, site.now))
        except NotSentError as refusal:
            site.counters.answers["not_sent"].inc()
            return _page(site, visitor, key, choice, refusal)
    return RedirectResponse(item_url(key), 303)


def _send(site: Site, event: OfficerEvent) -> None:
    """Send an answer. It is noted first, so that its receipt holds however the sending ends."""
    follower = site.follower
    if follower.fault:
        raise NotSentError(503, "The console had lost its connection to the decision engine.")
    with follower.index.changing() as db:
        note_answer(db, event, Progress.UNCONFIRMED, site.clock())
    try:
        follower.topics.send(event.account_id, encode_event(event))
    except Exception as error:  # whatever the cause, the broker may have it
        logger.error("an officer's answer was not confirmed: %r", error)
        site.counters.answers["unconfirmed"].inc()
        return
    site.counters.answers["sent"].inc()
    with follower.index.changing() as db:
        note_answer(db, event, Progress.SENT, site.clock())


def _page(
    site: Site,
    visitor: Visitor,
    key: ItemKey,
    choice: Choice | None = None,
    refusal: NotSentError | None = None,
) -> Response:
    index, user = site.follower.index, visitor.user
    with index.snapshot() as db:
        history = history_in_index(db, key)
        if not history.decisions:
            if site.follower.catching_up:  # the page fills in when it has
                return site.page("not_yet.html", visitor)
            if not history.rejected_request:
                text = why_none(history)
                raise HTTPException(404, f"{text[0].upper()}{text[1:]}.")
            steps = steps_of(history, index.zone)
            return site.page("rejected.html", visitor, history=history, steps=steps)
        first, standing = history.decisions[0], history.decisions[-1]
        day = index.day(first.time)
        closes = lookups.closes(db, first.account_id, day - DAYS_BEFORE, day + DAYS_AFTER)
        own = [answer for answer in history.answers if answer.event.officer == user.name]
        unconfirmed = own[-1].event if own and own[-1].progress == Progress.UNCONFIRMED else None
        return site.page(
            "item.html",
            visitor,
            refusal.code if refusal else 200,
            history=history,
            standing=standing,
            explanation=explanation_of(history, index.zone),
            account=account_view(db, first.account_id, site.today),
            chart=balance_chart(closes, day, first),
            postings=lookups.latest_postings(db, first.account_id),
            following=lookups.next_review(db, key),
            authority=authority(user, history),
            receipt=receipt(history, user.name, index.zone),
            refusal=refusal,
            typed=choice or unconfirmed,
            arrived=sum(answer.progress != Progress.UNCONFIRMED for answer in own),
            max_reason=MAX_REASON,
        )
