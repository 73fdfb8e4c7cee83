"""Takes an officer's answer to a review, and records it whether or not it can be sent."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from paynopay_contracts.events import OfficerEvent, encode_event
from paynopay_engine.console.answers import Progress, dismiss, note_answer
from paynopay_engine.console.item_history import ItemHistory, history_in_index
from paynopay_engine.console.items import ItemKey
from paynopay_engine.console.receipts import receipt
from paynopay_engine.console.reviewing import (
    Choice,
    NotSentError,
    Power,
    attempt_of,
    event_for,
    has_arrived,
)
from paynopay_engine.console.staff.users import User
from paynopay_engine.console.web.auth import SignInNeededError
from paynopay_engine.console.web.item import Key, item_page
from paynopay_engine.console.web.site import Admitted, Site, TheSite, admit, back_to, item_url

logger = logging.getLogger(__name__)
router = APIRouter()

Field = Annotated[str, Form()]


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


@router.post("/item")
def answer(
    request: Request,
    site: TheSite,
    key: Key,
    choice: Annotated[Choice, Depends(_choice)],
    token: Field = "",
) -> Response:
    try:
        visitor = admit(request, site)
    except SignInNeededError:
        if user := site.auth.sender_on_ended_session(request, token):
            _record_unsent(site, choice, user, _history(site, key), "The session had ended.")
        raise SignInNeededError(unsent=True) from None
    site.auth.check_form(request, token, visitor.form_token)
    history = _history(site, key)
    if not history.decisions:
        raise HTTPException(
            409, "Nothing was sent: the console does not hold this item just now. Go back to it."
        )
    if not has_arrived(choice, visitor.user.name, history):
        try:
            _send(site, event_for(choice, visitor.user, history, site.now))
        except NotSentError as refusal:
            has_receipt = _record_unsent(site, choice, visitor.user, history, str(refusal))
            why = "" if has_receipt else str(refusal)
            return item_page(site, visitor, key, code=refusal.code, typed=choice, refusal=why)
    return RedirectResponse(item_url(key), 303)


@router.post("/dismiss")
def dismiss_warning(
    request: Request,
    site: TheSite,
    visitor: Admitted,
    key: Key,
    digest: Field = "",
    token: Field = "",
    then: Field = "/",
) -> Response:
    """Stop showing a receipt on other pages, unless it has changed since the officer read it."""
    site.auth.check_form(request, token, visitor.form_token)
    index, officer = site.follower.index, visitor.user.name
    with index.changing() as db:
        history = history_in_index(db, key)
        current = receipt(history, officer, index.zone)
        if current and current.digest == digest:
            dismiss(db, officer, key, history.status)
    return back_to(then)


def _history(site: Site, key: ItemKey) -> ItemHistory:
    with site.follower.index.snapshot() as db:
        return history_in_index(db, key)


def _record_unsent(site: Site, choice: Choice, user: User, history: ItemHistory, why: str) -> bool:
    """Record an answer that was not sent. Say whether the form held one to record."""
    site.counters.answers["not_sent"].inc()
    if event := attempt_of(choice, user, history, site.now):
        with site.follower.index.changing() as db:
            note_answer(db, event, Progress.NOT_SENT, site.clock(), why)
    return event is not None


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
