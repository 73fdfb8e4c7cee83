"""The largest item that an account could be paid now, found by trying amounts on the engine."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.events import DebitRequest, Inquiry
from paynopay_contracts.limits import AccountLimit
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.core._kernels.events import Replayed
from paynopay_engine.core._kernels.policy import NO_LIMIT, Action
from paynopay_engine.core._kernels.work import Decider, Mode
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, apply
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import decide
from paynopay_engine.core.historical import decide_apart
from paynopay_engine.core.lineup import Lineup
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.score import given_scores, score
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Integers
from paynopay_engine.policy.calendar import LAST_TIME

# For pairs of a row and an amount: whether it is paid, and the overdraft limit if that
# returned it, or else NO_LIMIT.
Trial = Callable[[Integers, Integers], tuple[NDArray[np.bool_], Integers]]

# A policy may pay an item and return a smaller one, whose fee is waived. So amounts are tried all
# the way up, each overdraft twice the last, before the search narrows.
_RUNGS = np.array([0, *(2**power for power in range(MAX_MINOR.bit_length() + 2))])


def account_limits(
    lineup: Lineup, state: PartitionState, inquiries: Sequence[Inquiry]
) -> list[AccountLimit | None]:
    """Answer a batch of inquiries, each about another account, and leave the state as it is.

    An account has no limit if no event has given its balance, or the policy lacks its currency.
    """
    state, limits = state.copy_of(one.account_id for one in inquiries), dict[str, AccountLimit]()
    for bundle, own in lineup.by_arm(inquiries, attrgetter("account_id")):
        debits = list[DebitRequest]()
        for inquiry in own:
            stored = state.accounts.get(inquiry.account_id)
            account = Account.read(stored) if stored else None
            if account and account.newest_balance and account.currency in bundle.policy.currencies:
                debits.append(_smallest_item(inquiry, account))
        limits |= {limit.account_id: limit for limit in _limits(bundle, state, debits)}
    return [limits.get(one.account_id) for one in inquiries]


def what_is_paid(
    bundle: Bundle,
    requests: RequestBatch,
    funds_minor: Integers,
    charged: PartitionState,
    keys: Sequence[str],
) -> tuple[Integers, Integers]:
    """Give the largest amount that each request could have, and the overdraft that it would leave.

    `funds_minor` are the balances used. `charged` has the earlier fees, under each request's key.
    """
    trial = partial(_try, bundle, requests, funds_minor, charged, keys)
    most_minor = _largest_paid(trial, funds_minor)
    return most_minor, np.where(most_minor > funds_minor.clip(0), most_minor - funds_minor, 0)


def _largest_paid(trial: Trial, funds_minor: Integers) -> Integers:
    """Give for each row the largest amount that is paid, or 0."""
    rows = np.arange(len(funds_minor))
    paid, limits_minor = trial(rows, np.full(len(rows), MAX_MINOR))
    low, high = np.where(paid, MAX_MINOR, 0), np.full(len(rows), MAX_MINOR + 1)
    covered_minor = funds_minor.clip(0)

    def narrow(tried: Integers, amounts_minor: Integers, *, by_limit: bool = False) -> None:
        is_open = (low[tried] < amounts_minor) & (amounts_minor < high[tried])
        tried, amounts_minor = tried[is_open], amounts_minor[is_open]
        paid, met_minor = trial(tried, amounts_minor)
        np.maximum.at(low, tried[paid], amounts_minor[paid])
        too_much = met_minor < NO_LIMIT if by_limit else amounts_minor > low[tried]
        np.minimum.at(high, tried[too_much], amounts_minor[too_much])

    # Nothing is paid past the limit, and most often all is up to it.
    at_limit_minor = np.maximum(covered_minor, funds_minor + limits_minor)
    narrow(rows.repeat(2), (at_limit_minor[:, None] + [0, 1]).ravel(), by_limit=True)
    narrow(rows.repeat(len(_RUNGS)), (covered_minor[:, None] + _RUNGS).ravel())
    while (high - low > 1).any():
        narrow(rows, (low + high) // 2)
    return low


def _limits(
    bundle: Bundle, state: PartitionState, debits: Sequence[DebitRequest]
) -> list[AccountLimit]:
    if not debits:
        return []
    # One real request each lets reservations lapse, and shows the funds that are left.
    records = [LogRecord(0, LAST_TIME, b"", debit) for debit in debits]
    admission, fees = Admission.under(bundle.policy), len(bundle.policy.definition.fee)
    replayed = [Replayed.DECIDED] * len(records)
    batch = apply(state, records, admission, most_fees=fees, replayed=replayed)
    unscored = given_scores(bundle, batch.requests, [None] * len(debits))
    figures = decide(bundle, batch.requests, unscored, batch.accounts, batch.rows).figures
    state.undo_batch()

    funds_minor, requests = figures["balance_used_minor"].copy(), batch.requests
    requests.table["in_doubt_minor"] = figures["in_doubt_minor"]
    keys = [debit.account_id for debit in debits]
    spendable_minor, limits_minor = what_is_paid(bundle, requests, funds_minor, state, keys)
    return [
        AccountLimit(
            account_id=debit.account_id,
            currency=debit.currency,
            time=debit.time,
            item_type=debit.item_type,
            balance_used_minor=funds,
            spendable_minor=most,
            overdraft_limit_minor=limit,
            bundle_id=bundle.id,
        )
        for debit, funds, most, limit in zip(
            debits,
            funds_minor.tolist(),
            spendable_minor.tolist(),
            limits_minor.tolist(),
            strict=True,
        )
    ]


def _smallest_item(inquiry: Inquiry, account: Account) -> DebitRequest:
    return DebitRequest(
        account_id=inquiry.account_id,
        time=max(inquiry.time, account.newest_time),
        item_id="",  # no real item has it
        amount_minor=1,
        currency=account.currency or "",
        item_type=inquiry.item_type,
    )


def _try(
    bundle: Bundle,
    requests: RequestBatch,
    funds_minor: Integers,
    charged: PartitionState,
    keys: Sequence[str],
    rows: Integers,
    amounts_minor: Integers,
) -> tuple[NDArray[np.bool_], Integers]:
    paid, limits_minor = np.empty(len(rows), np.bool_), np.empty(len(rows), np.int64)
    histories = History.read(requests.histories.tobytes())
    for start in range(0, len(rows), LARGEST_BATCH):
        some = slice(start, start + LARGEST_BATCH)
        tried = requests.take(rows[some], histories.take(rows[some]))
        tried.table["amount_minor"] = amounts_minor[some]
        # Features see all the day's open requests. The balance is less just what is reserved.
        reserved_minor = tried.table["balance_minor"] - funds_minor[rows[some]]
        tried = tried.with_column("open_today_minor", reserved_minor)
        tried.table["others_open"] |= reserved_minor != 0
        own, scores = list(map(keys.__getitem__, rows[some].tolist())), score(bundle, tried)
        decided = decide_apart(bundle, tried, scores, charged.accounts, own, Mode.TRIAL, (), False)
        paid[some] = decided.verdicts["action"] == Action.PAY
        by_limit = decided.verdicts["decider"] == Decider.LIMIT
        limits_minor[some] = np.where(by_limit, decided.figures["limit_minor"], NO_LIMIT)
    return paid, limits_minor
