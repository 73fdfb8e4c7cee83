"""One event's decision under the benchmark's policy, for the baselines that take events singly.

It is what a careful author would write, and is given every advantage: paynopay's own compiled
features, its parser and wording, and this one policy in plain Python instead of any policy in CEL.
A test holds its decisions equal to paynopay's.
"""

import math
from datetime import UTC
from functools import cache, partial
from pathlib import Path

import numpy as np
import orjson
from msgspec import UNSET, Raw

from ops.bench.baselines.single_account import Account, Item, parse_account, store_account
from paynopay_contracts.decisions import (
    NO_FEATURES,
    Decision,
    Fee,
    OpenReview,
    decision_id,
    encode_output,
    item_digest,
)
from paynopay_contracts.events import DebitRequest, Posting
from paynopay_contracts.manifest import MODEL_INPUT, MODEL_OUTPUT
from paynopay_contracts.money import format_money
from paynopay_engine import VERSION
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.core import added_overdraft_minor, expected_values, loss_rate
from paynopay_engine.core._kernels.features import FEATURE_ROW, fill_features
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.core.render import reasons
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.features.history import EMPTY_HISTORY, MONTH_OF, History
from paynopay_engine.model.scoring import Graph

_pack_request = RequestRow.packer(
    "day", "amount_minor", "presentment", "balance_minor", "open_items_today", "open_today_minor"
).pack_into


class Single:
    def __init__(self, folder: Path) -> None:
        bundle = load_bundle(folder)
        assert bundle.model
        self._id, self._manifest = bundle.id, bundle.model.manifest
        self._policy, self._calendar = bundle.policy.definition, bundle.policy.calendar
        self._terms = bundle.policy.effective_for(self._policy.currency, "cheque", {}, 0)
        self._names = bundle.model.columns.names
        if self._names != bundle.model.columns.selected:
            raise ValueError("the benchmark's model must take every feature, in their own order")
        item_types = [feature.equals for feature in self._manifest.features[len(COLUMN) :]]
        self._type_row = cache(lambda own: np.array([own == t for t in item_types], np.float32))
        # Buffers for the compiled features, made once.
        self._history, self._request = bytearray(EMPTY_HISTORY), RequestRow.zeros(1)
        self._features = np.empty((1, len(self._names)), np.float32)
        row, history = (
            self._features[0, : len(COLUMN)].view(FEATURE_ROW),
            np.frombuffer(self._history, "u1"),
        )
        self._fill = partial(fill_features, row, self._request, history, History.empty(1))
        self._request["day"], self._request["amount_minor"] = 20_000, 1
        self._fill()
        self._score = np.empty((1, 1), np.float32)
        self._session = Graph(bundle.model.onnx)._session
        self._bound = bound = self._session.io_binding()
        bound.bind_cpu_input(MODEL_INPUT, self._features)
        bound.bind_output(MODEL_OUTPUT, "cpu", 0, np.float32, (1, 1), self._score.ctypes.data)
        Account().warm_up()

    def take(self, event: DebitRequest | Posting, stored: bytes) -> tuple[bytes, bytes | None]:
        """The account's new state, and the decision if there is one."""
        account, day = parse_account(stored), self._calendar.day(event.time)
        if event.currency != self._policy.currency or not account.admits(event, day):
            return stored, None
        if isinstance(event, Posting):
            account.post(event, day)
            return store_account(account), None
        decision = self._decide(account, event, day)
        return store_account(account), encode_output(decision)

    def _chance(self, account: Account, request: DebitRequest, day: int, balance: int) -> float:
        today = [item.amount_minor for item in account.items.values() if item.is_open_on(day)]
        own = request.amount_minor, request.presentment
        self._history[:] = account.history
        _pack_request(self._request.data, 0, day, *own, balance, len(today), sum(today))
        self._fill()
        self._features[0, len(COLUMN) :] = self._type_row(request.item_type)
        self._session.run_with_iobinding(self._bound)
        fit, score = self._manifest.calibration, self._score.item()
        score = min(max(score, fit.score_margin), 1 - fit.score_margin)
        chance = 1 / (1 + math.exp(-fit.slope * math.log(score / (1 - score)) - fit.intercept))
        return round(min(max(chance, fit.margin), 1 - fit.margin), 6)

    def _fee(self, account: Account, month: int) -> Fee:
        (fee,), (cap,) = self._policy.fee, self._policy.cap
        assert fee.amount_minor is not None
        minor = min(fee.amount_minor, (cap.max_minor or 0) - account.charged.get(month, 0))
        waiver = f"The cap {cap.id} is reached for the month." if minor < fee.amount_minor else None
        tax = int(minor * fee.tax_rate + 0.5)
        return Fee(fee.id, minor, fee.tax_rate, tax, fee.amount_minor - minor, waiver)

    def _decide(self, account: Account, request: DebitRequest, day: int) -> Decision:
        amount, currency, month = request.amount_minor, request.currency, int(MONTH_OF[day])
        posted, reserved = account.balance_for(request), account.reserved_minor
        overdraft = added_overdraft_minor(amount, posted - reserved)
        short = amount - posted + reserved if overdraft else 0
        chance, fee = self._chance(account, request, day, posted), self._fee(account, month)
        economics, row = self._policy.economics, self._features[0].tolist()
        days = economics.total_loss_days or math.inf, row[COLUMN["days_overdrawn_now"]]
        lost = float(loss_rate(economics.loss_given_default, *days))
        values = expected_values(economics, chance, overdraft, fee.amount_minor, lost)
        item = item_digest(request.account_id, request.item_id, request.presentment)
        decision = Decision(
            decision_id=decision_id(item, request.time.timestamp(), 1),
            account_id=request.account_id,
            item_id=request.item_id,
            presentment=request.presentment,
            time=request.time,
            item_type=request.item_type,
            amount_minor=amount,
            currency=currency,
            action="pay",
            decided_by="funds",
            balance_used_minor=posted - reserved,
            added_overdraft_minor=overdraft,
            reasons=[],
            customer_message="",
            deposit_to_cover_minor=short,
            bundle_id=self._id,
            engine_version=VERSION,
            source_partition=0,
            source_offset=0,
            features=NO_FEATURES,
            traceparent=request.traceparent or UNSET,
            reference=request.reference or UNSET,
        )
        if overdraft:
            decision.probability = chance
            decision.expected_pay_minor, decision.expected_return_minor = map(round, values)
        self._rank(decision, row, *values)
        if decision.decided_by != "funds":
            decision.features = Raw(orjson.dumps(dict(zip(self._names, row, strict=True))))
        self._act(decision, fee)
        deposit = format_money(short, currency)
        held = format_money(reserved, currency) if reserved else None
        balance = format_money(posted - reserved, currency)
        decision.reasons.append(reasons.funds(balance, held, deposit if short else None))
        decision.customer_message = reasons.for_customer(
            self._terms,
            decision.action,
            charged=decision.total_fees_minor > 0,
            for_funds=True,
            overdraws=overdraft > 0,
            amount=format_money(amount, currency),
            deposit=deposit,
            fees=format_money(decision.total_fees_minor, currency),
        )
        promised = 0 if decision.action == "return" else amount + decision.total_fees_minor
        account.keep(request, Item(day, amount, promised))
        if decision.fees:
            account.charged = {month: account.charged.get(month, 0) + fee.amount_minor}
        return decision

    def _rank(self, decision: Decision, row: list[float], paying: float, returning: float) -> None:
        policy, currency, why = self._policy, decision.currency, decision.reasons
        (small_cheque, serial_returns), limit = policy.rule, policy.limits.max_overdraft_minor
        assert isinstance(limit, int)
        if decision.item_type == "cheque" and decision.amount_minor <= 5000:
            decision.decided_by = small_cheque.id
            why.append(reasons.rule(small_cheque))
        elif not decision.added_overdraft_minor:
            return
        elif decision.deposit_to_cover_minor > limit:
            decision.action, decision.decided_by = "return", "limit"
            why.append(reasons.limit(format_money(limit, currency)))
        elif row[COLUMN["returns_3m"]] >= 6:
            decision.action, decision.decided_by = "return", serial_returns.id
            why.append(reasons.rule(serial_returns))
        else:
            decision.action = "pay" if paying >= returning else "return"
            decision.decided_by, chance = "model", f"{decision.probability:.2%}"
            values = format_money(round(paying), currency), format_money(round(returning), currency)
            why.append(reasons.model(chance, self._manifest.horizon_business_days, *values))
            if abs(paying - returning) <= (within := policy.review.values_within_minor or 0):
                decision.action = "review"
                why.append(reasons.too_close(within, currency))

    def _act(self, decision: Decision, fee: Fee) -> None:
        code = self._policy.return_codes.insufficient_funds
        if decision.action == "return":
            decision.return_code = code
        elif decision.action == "review":
            deadline = self._calendar.next_cut_off(decision.time, self._policy.review.cut_off, 0)
            decision.review = OpenReview(deadline.astimezone(UTC), "return", [fee], [], code)
        else:
            decision.reservation_days = self._policy.reservation_days
            if decision.added_overdraft_minor:
                decision.fees, decision.total_fees_minor = [fee], fee.amount_minor + fee.tax_minor
