"""Past requests: what the engine saw of them, and what a bundle would have decided."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import DebitRequest
from paynopay_engine.core._kernels.events import EventKind, EventRow, Replayed, Status
from paynopay_engine.core._kernels.work import Mode
from paynopay_engine.core.apply import Admission, apply
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import Decided, decide
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.render import render
from paynopay_engine.core.render.templates import Template, templates_of
from paynopay_engine.core.requests import Request, RequestBatch
from paynopay_engine.core.score import Scores, given_scores, score
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.accounts import Accounts
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.features import attributes
from paynopay_engine.layouts import Floats
from paynopay_engine.policy.calendar import LAST_TIME, BusinessCalendar
from paynopay_engine.policy.compiled import Alteration

# What a bundle does with one past request.
CHOICE = np.dtype(
    [
        ("paid", "?"),  # a review ends in its default
        ("fees_minor", "i8"),  # before tax, which is not income
        ("tax_minor", "i8"),
        ("fees_charged", "i8"),
        ("pending_waits", "i8"),  # of the fees that those leave out: bit n for n days of grace
        ("interest_rate", "f8"),
        ("reservation_days", "i8"),
        # How it came about, which does not change what it earns.
        ("reviewed", "?"),
        ("probability", "f8"),  # NaN if it was not scored
        ("decided_by", "O"),
        ("expected_pay_minor", "f8"),  # unrounded
        ("expected_return_minor", "f8"),
    ]
)
Choices = NDArray[np.void]


def trial_request(
    debit: DebitRequest, calendar: BusinessCalendar, state: PartitionState
) -> Request:
    """Show what a request would meet, unchecked, and leave its account as it is."""
    records = [LogRecord(0, LAST_TIME, b"", debit)]
    (request,) = apply(state, records, Admission(calendar), replayed=[Replayed.DECIDED]).requests
    state.undo_batch()
    return request


def score_historical(bundle: Bundle, requests: RequestBatch) -> Floats:
    """Give each request's probability of cure, or NaN where the bundle's model would not speak."""
    return score(bundle, requests).probabilities


def decide_historical(
    bundle: Bundle,
    requests: RequestBatch,
    charged: PartitionState,
    *,
    keys: Sequence[str] | None = None,
    alterations: Sequence[Alteration | None] = (),
    probabilities: Floats | None = None,
    explore: bool = False,
    all_paid: bool = False,
    fees_wait: bool = False,
) -> Choices:
    """Decide requests on the balances that they carry, each under its own change to the policy.

    All that passes from one to the next is the fees, which `charged` keeps so that caps hold: by
    account, or by each request's key. With `all_paid`, they are those of paying every item.
    `probabilities` stand in for the model, and then chance turns no return unless `explore`.

    A pending fee counts as charged, unless `fees_wait`. The caller then follows the wait, and has
    the fee priced and charged by deciding its item again, with the wait's bit in `ended_waits`.
    """
    keys = keys or [debit.account_id for debit in requests.debits]
    mode = Mode.HISTORICAL_ALL_PAID if all_paid else Mode.HISTORICAL
    mode = Mode.HISTORICAL_WAITING if fees_wait else mode
    if probabilities is None:
        scores, explore = score(bundle, requests), True
    else:
        scores = given_scores(bundle, requests, probabilities)
    decided = decide_apart(
        bundle, requests, scores, charged.accounts, keys, mode, alterations, explore
    )
    templates = templates_of(bundle, decided)  # of which most rows share a few
    identities = np.fromiter(map(id, templates), np.int64, len(templates))
    _, firsts, kinds = np.unique(identities, return_index=True, return_inverse=True)
    choices = np.array([_choice(templates[row]) for row in firsts.tolist()], CHOICE).take(kinds)
    choices["fees_minor"] = decided.figures["fee_income_minor"]
    choices["tax_minor"] = decided.figures["fee_tax_minor"]
    choices["fees_charged"] = decided.figures["fees_charged"]
    choices["pending_waits"] = decided.figures["pending_waits"]
    choices["probability"] = np.where(decided.verdicts["scored"], scores.probabilities, np.nan)
    choices["expected_pay_minor"], choices["expected_return_minor"] = decided.values.T
    return choices


def _choice(template: Template) -> tuple[object, ...]:
    """Make a row of `CHOICE`, with its figures left at 0."""
    decision, review = template.decision, template.decision.review
    paid = (review.default if review else decision.action) == "pay"
    rate, days = template.policy.economics.interest_rate, template.policy.reservation_days
    return paid, 0, 0, 0, 0, rate, days, review is not None, 0, decision.decided_by, 0, 0


def decide_again(
    bundle: Bundle,
    decisions: Sequence[Decision],
    debits: Mapping[int, DebitRequest],
    state: PartitionState,
) -> list[tuple[Decision, Decision]]:
    """Pair each first decision with this bundle's, on the features, balance and fees that it met.

    `decisions` are the last that were made on the state's accounts, and `debits` are by offset.
    """
    accounts = {key: Account.read(stored) for key, stored in state.accounts.items()}
    met, found, charged = list[Decision](), list[Request](), Accounts()
    for decision in reversed(decisions):
        account = accounts[decision.account_id]
        item = account.item(decision)
        day = int(item.request_day if item else 0) or bundle.policy.calendar.day(decision.time)
        for fee in decision.fees:
            if fee.amount_minor:
                account = accounts[decision.account_id] = account.before_fee(day, fee)
        debit = debits.get(decision.source_offset) if decision.revision == 1 else None
        if debit and decision.decided_by != "settled":
            charged.load(str(len(met)), account.tallies_alone())  # an account for this item alone
            timeline = state.attributes.get(debit.account_id, {})
            held, since = attributes.at(timeline, debit.time.timestamp(), debit.attributes)
            offset, balance_minor = decision.source_offset, decision.balance_used_minor
            balance_minor -= debit.linked_minor + debit.incoming_minor
            # The history is read only for a covered item, which published no features.
            found.append(Request(debit, held, since, account.history, offset, day, balance_minor))
            met.append(decision)
    if not met:
        return []
    requests = RequestBatch.of(found)
    requests.table["in_doubt_minor"] = [decision.in_doubt_minor for decision in met]
    requests.table["balance_unknown"] = [bool(decision.balance_unknown) for decision in met]
    requests.assume_features(decision.feature_values() or {} for decision in met)
    scores = score(bundle, requests)
    decided = decide_apart(
        bundle, requests, scores, charged, list(charged), Mode.HISTORICAL, (), True
    )
    again = map(parse_decision, render(bundle, requests, scores, decided).decisions)
    return list(zip(met, again, strict=True))


def decide_apart(
    bundle: Bundle,
    requests: RequestBatch,
    scores: Scores,
    accounts: Accounts,
    keys: Sequence[str],
    mode: Mode,
    alterations: Sequence[Alteration | None],
    explore: bool,
) -> Decided:
    """Decide each request on the account that its key names."""
    rows = EventRow.zeros(len(keys))
    rows["slot"], rows["request_row"] = accounts.slots(keys), range(len(keys))
    rows["kind"], rows["status"] = EventKind.REQUEST, Status.TO_DECIDE
    tables = accounts.begin_batch(rows, len(bundle.policy.definition.fee))
    return decide(
        bundle, requests, scores, tables, rows, mode=mode, alterations=alterations, explore=explore
    )
