"""The queue, the search, an account, and today's totals."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from paynopay_engine.console import lookups
from paynopay_engine.console.account_view import account_view
from paynopay_engine.console.follower import DAY_SECONDS
from paynopay_engine.console.item_history import history_in_index
from paynopay_engine.console.items import Status
from paynopay_engine.console.posted_fees import posted_fees
from paynopay_engine.console.search import search
from paynopay_engine.console.web.site import Admitted, TheSite

router = APIRouter()

_FEE_DAYS, _POSTINGS = 30, 20
_CURSOR = r"^([0-9]{1,12}\.[0-9]{1,20}_[0-9]{1,15})?$"


def _after(after: Annotated[str, Query(pattern=_CURSOR)] = "") -> lookups.Cursor | None:
    return lookups.Cursor.parse(after) if after else None


After = Annotated[lookups.Cursor | None, Depends(_after)]


@router.get("/")
def queue(
    site: TheSite, visitor: Admitted, after: After, show: Literal["", "approval"] = ""
) -> Response:
    index = site.follower.index
    with index.snapshot() as db:
        reviews = lookups.open_reviews(db, after, for_approval=show == "approval")
        return site.page(
            "queue.html",
            visitor,
            page=reviews,
            show=show,
            histories=[history_in_index(db, row.key) for row in reviews.rows],
            waiting=lookups.count_open_reviews(db),
            for_approval=lookups.count_open_reviews(db, for_approval=True),
            sums=lookups.by_currency(lookups.totals(db, index.day(site.now))),
        )


@router.get("/search")
def items(
    site: TheSite,
    visitor: Admitted,
    after: After,
    q: str = "",
    status: Status | Literal[""] = "",
    by: Literal["", "item"] = "",
) -> Response:
    with site.follower.index.snapshot() as db:
        found = search(db, q, status or None, after, item_only=by == "item")
    return site.page("search.html", visitor, query=q, status=status, by=by, found=found)


@router.get("/account")
def account(
    site: TheSite,
    visitor: Admitted,
    account_id: Annotated[str, Query(alias="id")],
    after: After,
) -> Response:
    since = site.clock() - _FEE_DAYS * DAY_SECONDS
    with site.follower.index.snapshot() as db:
        view = account_view(db, account_id, site.today)
        decided = lookups.newest_items(db, "i.account_id = :id", {"id": account_id}, None, after)
        if not (view or decided.rows):
            raise HTTPException(404, "The console holds nothing on this account. Search for it.")
        return site.page(
            "account.html",
            visitor,
            account_id=account_id,
            account=view,
            page=decided,
            charges=lookups.charges(db, account_id, since),
            posted_fees=posted_fees(db, account_id, since),
            fee_days=_FEE_DAYS,
            postings=lookups.latest_postings(db, account_id, _POSTINGS),
        )


@router.get("/today")
def today(site: TheSite, visitor: Admitted) -> Response:
    index = site.follower.index
    with index.snapshot() as db:
        lines = lookups.totals(db, index.day(site.now))
    return site.page("today.html", visitor, lines=lines, sums=lookups.by_currency(lines))
