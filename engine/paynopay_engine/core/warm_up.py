"""Compiles the kernels, or loads them from the cache, before real events have to wait for it."""

from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from paynopay_contracts.events import DebitRequest, Override, Posting
from paynopay_contracts.fees import Fee
from paynopay_contracts.policy import Policy, Rule
from paynopay_engine.core._kernels.drivers import EffectRow, pick_drivers
from paynopay_engine.core._kernels.scores import Curve, note_scores, to_score
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.historical import trial_request
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.core.steps import take_batch
from paynopay_engine.policy.compiled import CompiledPolicy


def compile_kernels() -> None:
    """Send a posting, a review, its override and its fee's clearing through every kernel."""
    rule, fee = Rule(id="all", when="true", action="review"), Fee(id="f", on="pay", amount_minor=1)
    policy = Policy(currency="EUR", rule=[rule], fee=[fee])
    bundle, time = Bundle("", CompiledPolicy(policy), None), datetime(2025, 1, 1, tzinfo=UTC)
    request = DebitRequest(
        account_id="a",
        time=time,
        item_id="i",
        amount_minor=1,
        currency="EUR",
        item_type="cheque",
        available_minor=0,
        hold=True,
    )
    override = Override(account_id="a", time=time, item_id="i", revision=1, action="pay")
    posting = Posting(
        account_id="a", time=time, posting_id="p", amount_minor=0, currency="EUR", available_minor=0
    )
    clearing = replace(posting, posting_id="c", item_id="i", amount_minor=-1, available_minor=-1)
    state = PartitionState()
    for event in (posting, request, override, clearing):
        take_batch(bundle, state, [LogRecord(0, time.timestamp(), b"", event)], 1)
    state.take_changes()
    trial_request(request, bundle.policy.calendar, state)  # which is undone
    none, numbers = RequestBatch.of([]), np.empty(0, np.int64)
    none.daily_closes()
    # Only a bundle with a model reaches these.
    to_score(none.table, none.features, 0, 0, numbers, numbers)
    note_scores(numbers, np.empty(0), Curve(0.0, 0.0, 0.0, 0.0), np.empty(0), numbers)
    picked = np.empty((0, 0, 2), np.int64)
    pick_drivers(numbers, none.features, none.features, EffectRow.join([]), np.empty(0), picked)
