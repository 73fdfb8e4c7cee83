"""What rules, limits and prices can see of items, read for many at once. None is unknown."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.events import DebitRequest
from paynopay_contracts.fees import PricedItem
from paynopay_engine.core._kernels.pricing import added_overdraft_minor
from paynopay_engine.core._kernels.work import Figures, Verdict
from paynopay_engine.core.decisions.scores import Scores
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.layouts import Integers, Table
from paynopay_engine.policy.rules import Expression, RuleInput

_OF_THE_DEBIT = ("account_id", "item_type", "currency", "amount_minor", "presentment")
_IF_SCORED = ("expected_pay_minor", "expected_return_minor")


def depends_on_turn(expression: Expression) -> bool:
    """Say whether it reads what the account's earlier decisions can change."""
    return any(not within and name not in _OF_THE_DEBIT for within, name in expression.inputs)


class RuleInputs(NamedTuple):
    debits: Sequence[DebitRequest]
    scores: Scores
    # An item's rows of these are known only in its turn.
    verdicts: Table[Verdict]
    figures: Table[Figures]

    def read(self, wanted: RuleInput, rows: Integers) -> Iterable[object]:
        within, name = wanted
        if within == "features":
            values = self.scores.features[rows, COLUMN[name]]
            return _unless(np.isnan(values), values)
        if within == "attributes":
            held = map(self.scores.attributes.__getitem__, rows.tolist())
            return [own.get(name) if name else tuple(own.items()) for own in held]
        if name in _OF_THE_DEBIT:
            return map(attrgetter(name), map(self.debits.__getitem__, rows.tolist()))
        scored = self.verdicts["scored"][rows]
        if name == "probability":
            return _unless(~scored, self.scores.probabilities[rows])
        values = scored if name == "scored" else self.figures[name][rows]
        return _unless(~scored & (name in _IF_SCORED), values)

    def priced_items(self, rows: Integers) -> Iterator[PricedItem]:
        """Describe items for their fees. What the balance leaves in doubt is not charged for."""
        amounts = self.figures["amount_minor"][rows].tolist()
        balances = self.figures["balance_used_minor"][rows] + self.figures["in_doubt_minor"][rows]
        return map(PricedItem, amounts, map(added_overdraft_minor, amounts, balances.tolist()))


def _unless(unknown: NDArray[np.bool_], values: NDArray[np.generic]) -> list[object]:
    return list((np.where(unknown, np.array(None), values) if unknown.any() else values).tolist())
