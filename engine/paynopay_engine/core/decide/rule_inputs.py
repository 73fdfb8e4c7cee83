"""What rules, limits and prices can see of items, read for many at once. None is unknown."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.fees import PricedItem
from paynopay_engine.core._kernels.pricing import added_overdraft_minor
from paynopay_engine.core._kernels.work import Figures, Verdict
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.score import Scores
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.layouts import Integers, Table
from paynopay_engine.policy.rules import Expression, RuleInput

_TEXTS, _REQUESTED = ("account_id", "item_type", "currency"), ("amount_minor", "presentment")
_IF_SCORED = ("probability", "expected_pay_minor", "expected_return_minor")
_FROM_THE_BALANCE = ("balance_used_minor", "added_overdraft_minor", "overdraft_after_minor")


def depends_on_turn(expression: Expression) -> bool:
    """Say whether it reads what the account's earlier decisions can change."""
    return any(not one.within and one.name not in _TEXTS + _REQUESTED for one in expression.inputs)


class RuleInputs(NamedTuple):
    requests: RequestBatch
    scores: Scores
    # An item's rows of these are known only in its turn.
    verdicts: Table[Verdict]
    figures: Table[Figures]

    def read(self, expression: Expression, wanted: RuleInput, rows: Integers) -> Iterable[object]:
        within, name = wanted
        if within == "attributes":
            held = map(self.scores.attributes.__getitem__, rows.tolist())
            return [own.get(name) if name else tuple(own.items()) for own in held]
        values: NDArray[Any]
        unknown: NDArray[np.bool_] | np.bool_
        if within == "features":
            values = self.scores.features[:, COLUMN[name]][rows]
            unknown = np.isnan(values)
        elif name in _TEXTS:
            return map(attrgetter(name), map(self.requests.debits.__getitem__, rows.tolist()))
        elif name == "scored":
            return list(self.verdicts["scored"][rows].tolist())
        else:
            table = self.requests.table if name in _REQUESTED else self.figures
            values = (self.scores.probabilities if name == "probability" else table[name])[rows]
            unknown = ~self.verdicts["scored"][rows] if name in _IF_SCORED else np.False_
            if name in _FROM_THE_BALANCE:
                unknown = self.requests.table["balance_unknown"][rows]
        values = expression.thresholds[wanted].stand_ins(values)
        known = np.where(unknown, np.array(None), values) if np.count_nonzero(unknown) else values
        return list(known.tolist())

    def priced_items(self, rows: Integers) -> Iterator[PricedItem]:
        """Describe items for their fees. What the balance leaves in doubt is not charged for."""
        amounts = self.figures["amount_minor"][rows].tolist()
        balances = self.figures["balance_used_minor"][rows] + self.figures["in_doubt_minor"][rows]
        return map(PricedItem, amounts, map(added_overdraft_minor, amounts, balances.tolist()))
