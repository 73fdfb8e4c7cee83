"""The items with an outcome, each priced by the engine under both yardsticks."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.batching import in_batches
from paynopay_engine.core import (
    CHOICE,
    Bundle,
    Choices,
    PartitionState,
    decide_historical,
)
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.model.columns import Columns
from paynopay_engine.policy.compiled import Alteration, CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Vector

Yardstick = Literal["expected_value", "benefit_matrix"]
YARDSTICKS: tuple[Yardstick, ...] = get_args(Yardstick)

_OUTCOMES = (0.0, 1.0)  # as probabilities of cure


@dataclass(frozen=True)
class PricedItems:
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

    def __getitem__(self, kept: BoolArray) -> "PricedItems":
        return PricedItems(*(getattr(self, column.name)[kept] for column in fields(self)))

    def among(self, rows: Items) -> "PricedItems":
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


def price_items(rows: Items, columns: Columns, compiled: CompiledPolicy) -> PricedItems:
    """Price the rows that have an outcome, by a policy that does not read the score.

    An item meets the balance, and the month's fees and caps, that the bank's real choices left.
    """
    rows = rows[rows.has_outcome]
    requests, choices = rows.requests, _decide(compiled, rows, 0.5)
    payoffs = np.empty((len(rows), len(YARDSTICKS), len(_OUTCOMES), 2))
    for yardstick, method in enumerate(YARDSTICKS):
        for outcome, probability in enumerate(_OUTCOMES):
            priced = _decide(compiled, rows, probability, partial(_by_method, method))
            payoffs[:, yardstick, outcome, 0] = priced["expected_pay_minor"]
            payoffs[:, yardstick, outcome, 1] = priced["expected_return_minor"]
    ruled = (choices["decided_by"] != "model") & ~choices["reviewed"]
    return PricedItems(
        line=rows.line,
        account=rows.account,
        inputs=rows.matrix(columns),
        cured=rows.cured,
        amount_minor=rows.amount_minor,
        shortfall_minor=rows.shortfall_minor,
        overdraft_minor=rows.overdraft_minor,
        payoffs=payoffs,
        ruled=ruled,
        ruled_paid=ruled & choices["paid"],
        scored=rows.engine_features[:, COLUMN["history_days"]]
        >= compiled.definition.min_history_days,
        fallback_paid=np.array([r.effective_policy(compiled).fallback == "pay" for r in requests]),
    )


def _by_method(method: Yardstick, policy: EffectivePolicy) -> EffectivePolicy:
    return replace(policy, economics=policy.economics.model_copy(update={"method": method}))


def _decide(
    compiled: CompiledPolicy, rows: Items, probability: float, alteration: Alteration | None = None
) -> Choices:
    """Decide as if the model gave every item this probability, and all earlier ones were paid."""
    bundle, requests, charged = Bundle("", compiled, None), rows.batch(), PartitionState()
    choices = np.empty(len(rows), CHOICE)
    for some in in_batches(range(len(rows))):
        choices[some] = decide_historical(
            bundle,
            requests.take(np.array(some)),
            charged,
            alterations=[alteration] * len(some),
            probabilities=np.full(len(some), probability),
            all_paid=True,
        )
    return choices
