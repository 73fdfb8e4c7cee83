"""The items with an outcome, each priced by the engine under both yardsticks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core import (
    COLUMN,
    LONGEST_RUN,
    LOOKING_BACK_ALL_PAID,
    MODEL,
    PAY,
    REVIEW,
    Bundle,
    Evidence,
    PartitionState,
    Request,
    RequestBatch,
    Rulings,
    look_back,
)
from paynopay_engine.model.scoring import Columns
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.dataset.rows import Rows
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Vector

Yardstick = Literal["expected_value", "benefit_matrix"]
YARDSTICKS: tuple[Yardstick, ...] = get_args(Yardstick)

_OUTCOMES = (0.0, 1.0)  # as chances of cure


@dataclass(frozen=True)
class Items:
    """One entry to an item, in the log's order."""

    line: IntArray
    account: IntArray
    inputs: Matrix
    cured: BoolArray
    amount_minor: IntArray
    shortfall_minor: IntArray
    overdraft_minor: IntArray  # that the item adds
    payoffs: NDArray[np.float64]  # [item, yardstick, not cured or cured, paid or returned]
    ruled: BoolArray  # force_pay, a rule or the limit decides, whatever the model says
    ruled_paid: BoolArray
    scored: BoolArray  # the account has history enough for a model to speak
    fallback_paid: BoolArray

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, kept: BoolArray) -> "Items":
        return Items(*(getattr(self, column.name)[kept] for column in fields(self)))

    def among(self, rows: Rows) -> "Items":
        return self[np.isin(self.line, rows.line)]

    @property
    def left_to_model(self) -> BoolArray:
        return self.scored & ~self.ruled

    def within_rules(self, paid: BoolArray) -> BoolArray:
        return np.where(self.ruled, self.ruled_paid, paid)

    def values(self, yardstick: Yardstick, chances: Vector) -> tuple[Vector, Vector]:
        """What paying and returning are each expected to bring."""
        payoffs, chance = self.payoffs[:, YARDSTICKS.index(yardstick)], chances[:, None]
        if_paid, if_returned = (chance * payoffs[:, 1] + (1 - chance) * payoffs[:, 0]).T
        return if_paid, if_returned

    def realised(self, yardstick: Yardstick, paid: BoolArray) -> Vector:
        """What each choice brought, given its outcome."""
        return np.where(paid, *self.values(yardstick, self.cured.astype(np.float64)))

    def gain_from_paying(self, yardstick: Yardstick) -> Vector:
        if_paid, if_returned = self.values(yardstick, self.cured.astype(np.float64))
        return if_paid - if_returned


def price_items(
    rows: Rows, requests: Sequence[Request], columns: Columns, compiled: CompiledPolicy
) -> Items:
    """Each row has a case. The tariff must not read the score: see `policies.countable`.

    An item meets the balance, and the month's fees and caps, that the bank's real choices left.
    """
    known = rows.has_outcome
    requests, rows = (
        [request for request, kept in zip(requests, known, strict=True) if kept],
        rows[known],
    )
    judged = list(_judge(compiled, requests, rows.engine_features, 0.5))
    verdicts = np.concatenate([rulings.verdicts for rulings in judged])
    payoffs = np.empty((len(rows), len(YARDSTICKS), len(_OUTCOMES), 2))
    for yardstick, method in enumerate(YARDSTICKS):
        measured = CompiledPolicy(compiled.definition, partial(_by_method, method))
        for outcome, chance in enumerate(_OUTCOMES):
            priced = _judge(measured, requests, rows.engine_features, chance)
            payoffs[:, yardstick, outcome] = np.concatenate([one.values for one in priced])
    falls_to_pay = np.array([terms.fallback == "pay" for terms in compiled.schedule.terms])
    return Items(
        line=rows.line,
        account=rows.account,
        inputs=rows.matrix(columns),
        cured=rows.cured,
        amount_minor=rows.amount_minor,
        shortfall_minor=rows.shortfall_minor,
        overdraft_minor=np.concatenate([one.figures["added_overdraft_minor"] for one in judged]),
        payoffs=payoffs,
        ruled=(verdicts["decider"] != MODEL) & (verdicts["action"] != REVIEW),
        ruled_paid=verdicts["action"] == PAY,
        scored=rows.engine_features[:, COLUMN["history_days"]]
        >= compiled.definition.min_history_days,
        fallback_paid=falls_to_pay[verdicts["terms"]],
    )


def _by_method(method: Yardstick, terms: EffectivePolicy) -> EffectivePolicy:
    return replace(terms, economics=terms.economics.model_copy(update={"method": method}))


def _judge(
    compiled: CompiledPolicy, requests: Sequence[Request], features: Matrix, chance: float
) -> Iterator[Rulings]:
    """As if the model gave every item this chance, and every earlier item had been paid."""
    bundle, charged = Bundle("", compiled, None), PartitionState()
    for at in range(0, len(requests), LONGEST_RUN):
        some = RequestBatch.of(requests[at : at + LONGEST_RUN])
        evidence = Evidence(some, features[at : at + LONGEST_RUN], None, compiled.definition)
        evidence.suppose(chance)
        account_ids = [debit.account_id for debit in some.debits]
        yield look_back(bundle, evidence, charged, account_ids, LOOKING_BACK_ALL_PAID)
