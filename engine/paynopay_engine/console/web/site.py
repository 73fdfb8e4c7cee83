"""What every page shares."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from paynopay_contracts.decisions import Decision
from paynopay_contracts.money import EXPONENTS, format_money
from paynopay_engine.console import wording
from paynopay_engine.console.explanation import funds_facts
from paynopay_engine.console.follower import Follower
from paynopay_engine.console.index import moment
from paynopay_engine.console.items import ItemKey, is_the_banks_doing, key_of
from paynopay_engine.console.receipts import Receipt, warnings
from paynopay_engine.console.web.auth import Auth, Visitor
from paynopay_engine.console.web.counters import Counters

_OUR_PAGES = re.compile(r"/(account|item|next|search|today)?(\?[\w%&=+.~*-]*)?", re.ASCII)


@dataclass(frozen=True)
class Site:
    name: str
    follower: Follower
    auth: Auth
    synthetic: bool = False
    clock: Callable[[], float] = time.time
    counters: Counters = field(default_factory=Counters)

    @property
    def now(self) -> datetime:
        return moment(self.clock())

    @property
    def today(self) -> date:
        return self.now.astimezone(self.follower.index.zone).date()

    def page(
        self, template: str, visitor: Visitor | None, code: int = 200, **values: object
    ) -> HTMLResponse:
        zone = self.follower.index.zone
        shared = {"site": self, "visitor": visitor, "zone": zone, "now": self.now.astimezone(zone)}
        # The page for a failure must not need the index, which may be what failed.
        values["warnings"] = self._warnings(visitor) if visitor and code != 500 else {}
        return HTMLResponse(self._templates.get_template(template).render(shared | values), code)

    def _warnings(self, visitor: Visitor) -> dict[ItemKey, Receipt]:
        index = self.follower.index
        with index.snapshot() as db:
            return warnings(db, visitor.user.name, self.clock(), index.zone)

    @cached_property
    def _templates(self) -> Environment:
        templates = Environment(
            loader=PackageLoader("paynopay_engine.console.web"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: wording.visible(value) if type(value) is str else value,
        )
        helpers = account_url, funds_facts, is_the_banks_doing, item_url, moment
        templates.globals.update({helper.__name__: helper for helper in helpers})
        templates.globals.update(wording=wording, money=format_money, currencies=EXPONENTS)
        return templates


def item_url(item: ItemKey | Decision, path: str = "/item", skipped: str = "") -> str:
    """Return an item's URL. Ids go in the query, where a slash or a dot means nothing."""
    key = key_of(item) if isinstance(item, Decision) else item
    query = dict(zip(("account", "item", "presentment"), key, strict=True))
    return f"{path}?" + urlencode(query | ({"skipped": skipped} if skipped else {}))


def account_url(account_id: str) -> str:
    return "/account?" + urlencode({"id": account_id})


def back_to(address: str) -> RedirectResponse:
    """Go to the page that a form names, or to the queue if that is none of ours."""
    return RedirectResponse(address if _OUR_PAGES.fullmatch(address) else "/", 303)


def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]


def admit(request: Request, site: TheSite) -> Visitor:
    request.state.visitor = visitor = site.auth.admit(request)
    return visitor


Admitted = Annotated[Visitor, Depends(admit)]
