"""Compiles the kernels, or loads them from the cache, before real events have to wait for it."""

from datetime import UTC, datetime

from paynopay_contracts.events import DebitRequest, Override, Posting
from paynopay_contracts.policy import Policy, Rule
from paynopay_engine.core.batch import Admission, Batch, Part
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.engine import second_pass
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.policy.compiled import CompiledPolicy


def compile_kernels() -> None:
    """Send a posting, a review and its override through every kernel."""
    policy = Policy(currency="EUR", rule=[Rule(id="all", when="true", action="review")])
    bundle, time = Bundle("", CompiledPolicy(policy), None), datetime(2025, 1, 1, tzinfo=UTC)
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
    state = PartitionState()
    for event in (posting, request, override):
        part = Part(state, [LogRecord(0, time.timestamp(), b"", event)])
        second_pass(bundle, Batch([part], Admission.under(bundle.policy)))
    RequestBatch.of([]).daily_closes()
