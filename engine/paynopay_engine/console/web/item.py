"""One item's page, and the officer's answer to it."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import AwareDatetime

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Override, encode_event
from paynopay_engine.console import lookups
from paynopay_engine.console.explanation import NoDecisionError, explanation_of
from paynopay_engine.console.item_history import history_in_index
from paynopay_engine.console.overrides import MAX_REASON, Receipt, objection, receipt, too_late
from paynopay_engine.console.projection import ItemKey
from paynopay_engine.console.web.auth import Visitor
from paynopay_engine.console.web.chart import DAYS_AFTER, DAYS_BEFORE, balance_chart
from paynopay_engine.console.web.site import Admitted, Site, TheSite, item_url

logger = logging.getLogger(__name__)
router = APIRouter()


def _key(
    account: str, item: str, presentment: Annotated[int, Query(ge=1, le=1_000_000)] = 1
) -> ItemKey:
    return account, item, presentment


Key = Annotated[ItemKey, Depends(_key)]


@router.get("/item")
def show(site: TheSite, visitor: Admitted, key: Key, sent: AwareDatetime | None = None) -> Response:
    return _page(site, visitor, key, sent=sent)


@router.post("/item")
def decide(
    request: Request,
    site: TheSite,
    visitor: Admitted,
    key: Key,
    action: Annotated[Literal["pay", "return"] | None, Form()] = None,
    revision: Annotated[int, Form()] = 0,
    reason: Annotated[str, Form()] = "",
    token: Annotated[str, Form()] = "",
) -> Response:
    site.auth.check_form(request, token, visitor.form_token)
    follower, reason = site.follower, reason.strip()

    def refuse(code: int, text: str) -> Response:
        problem = Receipt("refused", text)
        return _page(site, visitor, key, code, problem=problem, action=action, reason=reason)

    with follower.index.snapshot() as db:
        history = history_in_index(db, key)
    if not history.decisions:
        return _page(site, visitor, key)
    review = history.decisions[-1]
    if why_not := objection(visitor.user, review):
        return refuse(403, why_not)
    if not history.waiting:
        return refuse(409, too_late(history, follower.index.zone).text)
    if revision != review.revision:
        return refuse(409, "The review has changed since you opened it. Look at it again.")
    if action is None or not 0 < len(reason) <= MAX_REASON:
        return refuse(
            422, f"Choose pay or return, with a reason of 1 to {MAX_REASON:,} characters."
        )
    if follower.fault:
        return refuse(503, "Nothing was sent: the console cannot follow the topics just now.")
    override = Override(
        account_id=review.account_id,
        item_id=review.item_id,
        presentment=review.presentment,
        revision=revision,
        time=site.now,
        action=action,
        officer=visitor.user.name,
        reason=reason,
    )
    try:
        follower.topics.send(override.account_id, encode_event(override))
    except PaynopayError as error:
        logger.error("an override was not confirmed: %s", error)
        return refuse(503, f"Your decision may not have arrived. It is safe to resend. {error}")
    return RedirectResponse(item_url(key, sent=override.time.isoformat()), 303)


def _page(
    site: Site,
    visitor: Visitor,
    key: ItemKey,
    code: int = 200,
    *,
    sent: AwareDatetime | None = None,
    problem: Receipt | None = None,
    action: str | None = None,
    reason: str = "",
) -> Response:
    index = site.follower.index
    with index.snapshot() as db:
        history = history_in_index(db, key)
        try:
            explanation = explanation_of(history, index.zone)
        except NoDecisionError as error:
            text = str(error)
            raise HTTPException(404, f"{text[0].upper()}{text[1:]}.") from None
        first, standing = history.decisions[0], history.decisions[-1]
        day = index.day(first.time)
        closes = lookups.closes(db, first.account_id, day - DAYS_BEFORE, day + DAYS_AFTER)
        return site.page(
            "item.html",
            visitor,
            code,
            history=history,
            standing=standing,
            explanation=explanation,
            chart=balance_chart(closes, day, first),
            postings=lookups.latest_postings(db, first.account_id),
            following=lookups.next_review(db, key),
            objection=objection(visitor.user, standing),
            receipt=receipt(history, visitor.user.name, sent, index.zone) if sent else None,
            problem=problem,
            action=action,
            reason=reason,
            max_reason=MAX_REASON,
        )
