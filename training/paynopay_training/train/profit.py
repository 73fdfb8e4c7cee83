"""What paying or returning past items would have been worth, each on the balance that it met."""

from dataclasses import dataclass

import numpy as np

from paynopay_contracts.policy import Policy
from paynopay_engine.core import added_overdraft_minor, expected_values
from paynopay_training.dataset.rows import Rows
from paynopay_training.models.arrays import BoolArray, Vector


@dataclass(frozen=True)
class Result:
    """Of one way to choose, on rows whose outcome is known."""

    net_value_minor: int
    paid_share: float
    cured_returned: int
    not_cured_paid: int


def plain_limit_minor(policy: Policy) -> int | None:
    limit = policy.limits.max_overdraft_minor
    return limit if isinstance(limit, int) else None


def plain_fees_minor(policy: Policy) -> int:
    """The fees on every paid item: those with no selector or condition."""
    plain = {"id", "on", "amount_minor", "tax_rate"}
    return sum(f.amount_minor for f in policy.fee if f.on == "pay" and f.model_fields_set <= plain)


class Stakes:
    """The rows' values under a policy's plain terms. A backtest applies the whole policy."""

    def __init__(self, rows: Rows, policy: Policy) -> None:
        self._rows, self._policy = rows, policy
        money = rows.amount_minor.tolist(), rows.balance_minor.tolist()
        self.overdraft_minor = np.fromiter(map(added_overdraft_minor, *money), np.float64)
        self._if_paid, self._if_returned = self._values(rows.cured.astype(np.float64))

    def advantage(self, chances: Vector) -> Vector:
        """What paying is expected to bring beyond returning; -inf over the policy's limit."""
        pay, give_back = self._values(chances)
        limit = plain_limit_minor(self._policy)
        allowed = True if limit is None else self._rows.shortfall_minor <= limit
        return np.where(allowed, pay - give_back, -np.inf)

    def result(self, paid: BoolArray) -> Result:
        cured = self._rows.cured
        return Result(
            net_value_minor=round(np.where(paid, self._if_paid, self._if_returned).sum()),
            paid_share=float(paid.mean()),
            cured_returned=int((cured & ~paid).sum()),
            not_cured_paid=int((~cured & paid).sum()),
        )

    def curve(self, merit: Vector) -> tuple[Vector, Vector]:
        """The share paid and the net value as items are paid from the highest merit down."""
        _, rank, items = np.unique(-merit, return_inverse=True, return_counts=True)
        gains = np.bincount(rank, self._if_paid - self._if_returned)
        shares = np.cumsum([0, *items]) / len(merit)
        return shares, self._if_returned.sum() + np.cumsum([0, *gains])

    def best_limit_minor(self) -> int:
        """The fixed overdraft limit that would have been worth most on these rows."""
        shortfalls = self._rows.shortfall_minor
        _, values = self.curve(-shortfalls.astype(np.float64))
        return int([0, *np.unique(shortfalls)][np.argmax(values)])

    def _values(self, chances: Vector) -> tuple[Vector, Vector]:
        fees = np.full(len(chances), plain_fees_minor(self._policy))
        return expected_values(self._policy.economics, chances, self.overdraft_minor, fees)
