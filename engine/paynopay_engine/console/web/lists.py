"""The queue, the search and today's totals."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from paynopay_engine.console import lookups
from paynopay_engine.console.item_history import history_in_index
from paynopay_engine.console.overrides import last_refusal
from paynopay_engine.console.web.site import Admitted, TheSite

router = APIRouter()

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
_TELL_SECONDS = 3600  # for how long the queue tells an officer of a decision that was not applied


@router.get("/")
def queue(site: TheSite, visitor: Admitted, page: PageNumber = 1) -> Response:
    index, officer = site.follower.index, visitor.user.name
    with index.snapshot() as db:
        keys = lookups.refused_overrides(db, officer, site.clock() - _TELL_SECONDS)
        refusals = {
            key: last_refusal(history_in_index(db, key), officer, index.zone) for key in keys
        }
        return site.page(
            "queue.html",
            visitor,
            page=lookups.open_reviews(db, page),
            waiting=lookups.count_open_reviews(db),
            refusals={key: receipt for key, receipt in refusals.items() if receipt},
            sums=lookups.by_currency(lookups.totals(db, index.day(site.now))),
        )


@router.get("/search")
def search(site: TheSite, visitor: Admitted, q: str = "", page: PageNumber = 1) -> Response:
    with site.follower.index.snapshot() as db:
        return site.page("search.html", visitor, query=q, page=lookups.search(db, q, page))


@router.get("/today")
def today(site: TheSite, visitor: Admitted) -> Response:
    index = site.follower.index
    with index.snapshot() as db:
        lines = lookups.totals(db, index.day(site.now))
    return site.page("today.html", visitor, lines=lines, sums=lookups.by_currency(lines))
