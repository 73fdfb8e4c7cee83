"""Compiles the kernels, or loads them from the cache, before real events have to wait for it."""

from datetime import UTC, datetime

from paynopay_contracts.events import DebitRequest, Override, Posting
from paynopay_contracts.policy import Policy, Rule
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.engine import Engine
from paynopay_engine.core.finish import finish
from paynopay_engine.core.steps import Entry
from paynopay_engine.core.tariff import Tariff


def compile_kernels() -> None:
    """A posting, then a review and its override, pass through all of them."""
    policy = Policy(currency="EUR", rule=[Rule(id="all", when="true", action="review")])
    bundle, time = Bundle("", Tariff(policy), None), datetime(2025, 1, 1, tzinfo=UTC)
    request = DebitRequest(
        account_id="a",
        time=time,
        item_id="i",
        amount_minor=1,
        currency="EUR",
        item_type="cheque",
        available_minor=0,
    )
    override = Override(account_id="a", time=time, item_id="i", revision=1, action="pay")
    posting = Posting(
        account_id="a", time=time, posting_id="p", amount_minor=0, currency="EUR", available_minor=0
    )
    engine = Engine(Book(), bundle, lambda _: bundle)
    for event in (posting, request, override):
        finish(bundle, engine.intake.take([Entry(0, time.timestamp(), b"", event)]))
