"""The items with an outcome, each priced by the engine under both yardsticks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core.account import Account
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import COLUMN
from paynopay_engine.core.fees import quote, record_charges
from paynopay_engine.core.pricing import value_item
from paynopay_engine.core.rules import Facts
from paynopay_engine.core.steps import Case
from paynopay_engine.core.tariff import Tariff
from paynopay_engine.scoring import Columns
from paynopay_training.models.arrays import Flags, Matrix, Vector, Wholes
from paynopay_training.rows import Rows

Yardstick = Literal["expected_value", "benefit_matrix"]
YARDSTICKS: tuple[Yardstick, ...] = get_args(Yardstick)

_OUTCOMES = (0.0, 1.0)  # as chances of cure


@dataclass(frozen=True)
class Items:
    """One entry to an item, in the log's order."""

    line: Wholes
    account: Wholes
    inputs: Matrix
    cured: Flags
    amount_minor: Wholes
    shortfall_minor: Wholes
    overdraft_minor: Wholes  # that the item adds
    payoffs: NDArray[np.float64]  # [item, yardstick, not cured or cured, paid or returned]
    ruled: Flags  # force_pay, a rule or the limit decides, whatever the model says
    ruled_paid: Flags
    scored: Flags  # the account has history enough for a model to speak
    fallback_paid: Flags

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, kept: Flags) -> "Items":
        return Items(*(getattr(self, column.name)[kept] for column in fields(self)))

    def among(self, rows: Rows) -> "Items":
        return self[np.isin(self.line, rows.line)]

    @property
    def left_to_model(self) -> Flags:
        return self.scored & ~self.ruled

    def within_rules(self, paid: Flags) -> Flags:
        return np.where(self.ruled, self.ruled_paid, paid)

    def values(self, yardstick: Yardstick, chances: Vector) -> tuple[Vector, Vector]:
        """What paying and returning are each expected to bring."""
        payoffs, chance = self.payoffs[:, YARDSTICKS.index(yardstick)], chances[:, None]
        if_paid, if_returned = (chance * payoffs[:, 1] + (1 - chance) * payoffs[:, 0]).T
        return if_paid, if_returned

    def realised(self, yardstick: Yardstick, paid: Flags) -> Vector:
        """What each choice brought, given its outcome."""
        return np.where(paid, *self.values(yardstick, self.cured.astype(np.float64)))

    def gain_from_paying(self, yardstick: Yardstick) -> Vector:
        if_paid, if_returned = self.values(yardstick, self.cured.astype(np.float64))
        return if_paid - if_returned


def price_items(rows: Rows, cases: Sequence[Case], columns: Columns, tariff: Tariff) -> Items:
    """Each row has a case. The tariff must not read the score: see `policies.countable`.

    An item meets the balance, and the month's fees and caps, that the bank's real choices left.
    """
    known = rows.has_outcome
    cases, rows = [case for case, kept in zip(cases, known, strict=True) if kept], rows[known]
    evidence = Evidence([], None, 0)
    evidence.features, evidence.chances = rows.engine_features, [0.5] * len(rows)
    bundle = Bundle("", tariff, None)
    accounts: defaultdict[str, Account] = defaultdict(Account)
    overdrafts, payoffs, verdicts = [], [], []
    for row, case in enumerate(cases):
        request, account = case.request, accounts[case.request.account_id]
        terms = tariff.terms(request.currency, request.item_type, case.attributes, case.day)
        decision = decide(bundle, case, evidence, row, case.open_today_minor, account.charges)
        ruled = decision.decided_by != "model" and decision.action != "review"
        verdicts.append((ruled, decision.action == "pay", terms.fallback == "pay"))
        overdrafts.append(overdraft := decision.added_overdraft_minor)

        balance, short = decision.balance_used_minor, decision.deposit_to_cover_minor
        facts = Facts(case, evidence.features, row, balance, overdraft, short)
        waivers = [waiver.rule for waiver in terms.waivers if waiver.matches(facts, [])]
        if_paid = quote(terms, "pay", facts, account.charges, waivers)
        if_returned = quote(terms, "return", facts, account.charges, waivers)
        for method in YARDSTICKS:
            under = replace(terms, economics=terms.economics.model_copy(update={"method": method}))
            payoffs += [value_item(under, p, overdraft, if_paid, if_returned) for p in _OUTCOMES]
        record_charges(account, case.day, if_paid)

    is_ruled, ruled_paid, fallback_paid = np.array(verdicts).T
    return Items(
        line=rows.line,
        account=rows.account,
        inputs=rows.matrix(columns),
        cured=rows.cured,
        amount_minor=rows.amount_minor,
        shortfall_minor=rows.shortfall_minor,
        overdraft_minor=np.array(overdrafts),
        payoffs=np.array(payoffs).reshape(len(rows), len(YARDSTICKS), len(_OUTCOMES), 2),
        ruled=is_ruled,
        ruled_paid=ruled_paid,
        scored=rows.engine_features[:, COLUMN["history_days"]] >= tariff.policy.min_history_days,
        fallback_paid=fallback_paid,
    )
