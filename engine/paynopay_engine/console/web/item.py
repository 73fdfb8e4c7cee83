"""One item's page."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from paynopay_contracts.events import MAX_REASON
from paynopay_engine.console import lookups
from paynopay_engine.console.account_view import account_view
from paynopay_engine.console.explanation import explanation_of, steps_of, why_none
from paynopay_engine.console.item_history import history_in_index
from paynopay_engine.console.items import ItemKey
from paynopay_engine.console.next_review import next_review
from paynopay_engine.console.receipts import receipt, steps_with_attempts
from paynopay_engine.console.reviewing import Choice, authority
from paynopay_engine.console.web.auth import Visitor
from paynopay_engine.console.web.chart import DAYS_AFTER, DAYS_BEFORE, balance_chart
from paynopay_engine.console.web.site import Admitted, Site, TheSite, item_url
from paynopay_engine.console.wording import capitalised

router = APIRouter()


def _key(
    account: str, item: str, presentment: Annotated[int, Query(ge=1, le=1_000_000)] = 1
) -> ItemKey:
    return account, item, presentment


Key = Annotated[ItemKey, Depends(_key)]
Skipped = Annotated[str, Query(pattern=r"^([0-9]{1,15}(\.[0-9]{1,15})*)?$")]


@router.get("/item")
def show(site: TheSite, visitor: Admitted, key: Key, skipped: Skipped = "") -> Response:
    return item_page(site, visitor, key, skipped=skipped)


@router.get("/next")
def go_on(site: TheSite, visitor: Admitted, key: Key, skipped: Skipped = "") -> Response:
    """Choose the next review when it is asked for, since a page's own choice would go stale."""
    numbers = [int(number) for number in skipped.split(".") if number]
    with site.follower.index.snapshot() as db:
        found = next_review(db, visitor.user, key, numbers, site.now)
    if not found:
        return RedirectResponse("/", 303)
    following, numbers = found
    return RedirectResponse(item_url(following, skipped=".".join(map(str, numbers))), 303)


def item_page(
    site: Site,
    visitor: Visitor,
    key: ItemKey,
    *,
    skipped: str = "",
    code: int = 200,
    typed: Choice | None = None,
    refusal: str = "",
) -> Response:
    """Draw an item. `typed` is a form that was not sent, and `refusal` why, if no receipt says."""
    index, user = site.follower.index, visitor.user
    with index.snapshot() as db:
        history = history_in_index(db, key)
        if not history.decisions:
            if site.follower.catching_up:  # the page fills in when it has
                return site.page("not_yet.html", visitor)
            if not history.rejected_request:
                raise HTTPException(404, f"{capitalised(why_none(history))}.")
            steps = steps_of(history, index.zone)
            return site.page("rejected.html", visitor, history=history, steps=steps)
        first, standing = history.decisions[0], history.decisions[-1]
        day = index.day(first.time)
        closes = lookups.closes(db, first.account_id, day - DAYS_BEFORE, day + DAYS_AFTER)
        own = history.answers_by(user.name)
        unsent = own[-1].event if own and not own[-1].is_in_the_log else None
        return site.page(
            "item.html",
            visitor,
            code,
            history=history,
            standing=standing,
            explanation=explanation_of(history, index.zone),
            steps=steps_with_attempts(history, index.zone),
            account=account_view(db, first.account_id, site.today),
            chart=balance_chart(closes, day, first),
            postings=lookups.latest_postings(db, first.account_id),
            has_next=lookups.count_open_reviews(db) > history.waiting,
            skipped=skipped,
            authority=authority(user, history),
            receipt=receipt(history, user.name, index.zone),
            refusal=refusal,
            typed=typed or unsent,
            arrived=sum(answer.is_in_the_log for answer in own),
            max_reason=MAX_REASON,
        )
