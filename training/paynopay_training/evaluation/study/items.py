"""The items with an outcome, each priced by the engine under both yardsticks."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core import (
    Bundle,
    Choice,
    PartitionState,
    RequestBatch,
    decide_historical,
)
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.model.columns import Columns
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.dataset.rows import Rows
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Vector

Yardstick = Literal["expected_value", "benefit_matrix"]
YARDSTICKS: tuple[Yardstick, ...] = get_args(Yardstick)

_OUTCOMES = (0.0, 1.0)  # as probabilities of cure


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

    def values(self, yardstick: Yardstick, probabilities: Vector) -> tuple[Vector, Vector]:
        """Give what paying and returning are each expected to bring."""
        payoffs, cure = self.payoffs[:, YARDSTICKS.index(yardstick)], probabilities[:, None]
        if_paid, if_returned = (cure * payoffs[:, 1] + (1 - cure) * payoffs[:, 0]).T
        return if_paid, if_returned

    def realised(self, yardstick: Yardstick, paid: BoolArray) -> Vector:
        """Give what each choice brought, given its outcome."""
        return np.where(paid, *self.values(yardstick, self.cured.astype(np.float64)))

    def gain_from_paying(self, yardstick: Yardstick) -> Vector:
        if_paid, if_returned = self.values(yardstick, self.cured.astype(np.float64))
        return if_paid - if_returned


def price_items(rows: Rows, columns: Columns, compiled: CompiledPolicy) -> Items:
    """Price the rows that have an outcome, by a policy that does not read the score.

    An item meets the balance, and the month's fees and caps, that the bank's real choices left.
    """
    rows = rows[rows.has_outcome]
    requests, choices = [item.request for item in rows.past_item], _decide(compiled, rows, 0.5)
    payoffs = np.empty((len(rows), len(YARDSTICKS), len(_OUTCOMES), 2))
    for yardstick, method in enumerate(YARDSTICKS):
        measured = compiled.altered(partial(_by_method, method))
        for outcome, probability in enumerate(_OUTCOMES):
            priced = _decide(measured, rows, probability)
            payoffs[:, yardstick, outcome] = [choice.values_minor for choice in priced]
    ruled = np.array([choice.decided_by != "model" and not choice.reviewed for choice in choices])
    return Items(
        line=rows.line,
        account=rows.account,
        inputs=rows.matrix(columns),
        cured=rows.cured,
        amount_minor=rows.amount_minor,
        shortfall_minor=rows.shortfall_minor,
        overdraft_minor=np.array([item.exposure.overdraft_minor for item in rows.past_item]),
        payoffs=payoffs,
        ruled=ruled,
        ruled_paid=ruled & [choice.action == "pay" for choice in choices],
        scored=rows.engine_features[:, COLUMN["history_days"]]
        >= compiled.definition.min_history_days,
        fallback_paid=np.array([r.effective_policy(compiled).fallback == "pay" for r in requests]),
    )


def _by_method(method: Yardstick, policy: EffectivePolicy) -> EffectivePolicy:
    return replace(policy, economics=policy.economics.model_copy(update={"method": method}))


def _decide(compiled: CompiledPolicy, rows: Rows, probability: float) -> list[Choice]:
    """Decide as if the model gave every item this probability, and all earlier ones were paid."""
    bundle, charged, choices = Bundle("", compiled, None), PartitionState(), []
    for items, features in rows.batches():
        some = RequestBatch.of([item.request for item in items], features)
        choices += decide_historical(bundle, some, charged, probability=probability, all_paid=True)
    return choices
