"""The one valuation of past items, which `train`, `backtest` and `monitor` share.

Fees are those that the engine charged. Interest, losses and the cost of a wrong return follow the
policy's economics, and are rounded to whole minor units item by item.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from paynopay_contracts.policy import Economics
from paynopay_engine.core import (
    Choice,
    Request,
    added_overdraft_minor,
    expected_values,
    interest_minor,
)
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.dataset.past_items import ItemOutcome, PastItem
from paynopay_training.models.arrays import IntArray, Vector


class Exposure(NamedTuple):
    """What paying an item puts at risk, the assumptions that value it, and how it ended."""

    overdraft_minor: int
    economics: Economics
    outcome: ItemOutcome


def overdraft_minor(request: Request) -> int:
    return added_overdraft_minor(request.debit.amount_minor, request.balance_used_minor)


def _amounts(exposure: Exposure, choices: Sequence[Choice]) -> list[int]:
    """Return the overdraft, its loss, the cost of a wrong return, and each choice's interest."""
    overdraft, economics, _ = exposure
    paid_and_not_cured, _ = expected_values(economics, 0.0, overdraft, 0.0)
    _, returned_and_cured = expected_values(economics, 1.0, overdraft, 0.0)
    interest = {
        rate: round(interest_minor(_charging(economics, rate), overdraft))
        for rate in {choice.interest_rate for choice in choices}
    }
    costs = round(-paid_and_not_cured), round(-returned_and_cured)
    return [overdraft, *costs, *(interest[choice.interest_rate] for choice in choices)]


def _charging(economics: Economics, interest_rate: float) -> Economics:
    """Put in a strategy's own interest rate, which is a price. The rest is assumed for all."""
    if interest_rate == economics.interest_rate:
        return economics
    return economics.model_copy(update={"interest_rate": interest_rate})


class Valuation:
    """What choices earned, as arrays with a row for each item and a column for each strategy."""

    def __init__(self, exposures: Sequence[Exposure], choices: Sequence[Sequence[Choice]]) -> None:
        amounts = np.array([_amounts(*item) for item in zip(exposures, choices, strict=True)])
        self._overdraft, self._loss, self._wrong_return, self._interest = np.hsplit(
            amounts, [1, 2, 3]
        )
        self._fees = np.array([[choice.fees_minor for choice in row] for row in choices])
        self._reviewed = np.array([[choice.reviewed for choice in row] for row in choices])
        self._fell_back = np.array([[c.decided_by == "fallback" for c in row] for row in choices])
        self.paid = np.array([[choice.action == "pay" for choice in row] for row in choices])

        outcomes = np.array([[exposure.outcome] for exposure in exposures])
        self._covered = self._overdraft == 0
        self._cured = (outcomes == "cured") & ~self._covered
        self._not_cured = (outcomes == "not_cured") & ~self._covered
        self._unobserved = outcomes == "unobserved"

        self._if_cured = np.where(self.paid, self._fees + self._interest, -self._wrong_return)
        self._if_not = np.where(self.paid, -self._loss, 0)
        self.net_minor: IntArray = (
            self._if_cured * (self._cured | self._covered) + self._if_not * self._not_cured
        )

    @classmethod
    def of(
        cls,
        compiled: CompiledPolicy,
        items: Sequence[PastItem],
        choices: Sequence[Sequence[Choice]],
    ) -> Self:
        """Value every strategy's choices by the economics that one policy gives each item."""
        exposures = [
            Exposure(
                overdraft_minor(i.request),
                i.request.effective_policy(compiled).economics,
                i.outcome,
            )
            for i in items
        ]
        return cls(exposures, choices)

    def expected_minor(self, probabilities: Vector) -> Vector:
        """Return the net values to expect, given each item's probability of cure."""
        cure = probabilities[:, None]
        return cure * self._if_cured + (1 - cure) * self._if_not

    @property
    def wrong_return_minor(self) -> IntArray:
        """What returning the item would have cost."""
        return np.asarray(self._wrong_return * self._cured)

    def metrics(self) -> dict[str, IntArray]:
        """Return, by name, every amount and count that a report adds up."""
        paid, returned, cured = self.paid, ~self.paid, self._cured
        low, high = self._bounds(self.net_minor, self._if_cured, self._if_not)
        return {
            "net_value_minor": self.net_minor,
            "low_minor": low,
            "high_minor": high,
            "paid_cured": paid & cured,
            "paid_not_cured": paid & self._not_cured,
            "returned_cured": returned & cured,
            "returned_not_cured": returned & self._not_cured,
            "paid_unobserved": paid & self._unobserved,
            "returned_unobserved": returned & self._unobserved,
            "covered_returned": returned & self._covered,
            "reviews": self._reviewed & ~self._covered,
            "covered_reviews": self._reviewed & self._covered,
            "fallbacks": self._fell_back,
            "exposure_minor": self._overdraft * (paid & ~self._unobserved),
            "exposure_not_cured_minor": self._overdraft * (paid & self._not_cured),
            "exposure_unobserved_minor": self._overdraft * (paid & self._unobserved),
            "paying_fees_minor": self._fees * (paid & cured),
            "return_fees_minor": self._fees * (returned & cured),
            "return_fees_unobserved_minor": self._fees * (returned & self._unobserved),
            "interest_minor": self._interest * (paid & cured),
            "losses_minor": self._loss * (paid & self._not_cured),
            "wrong_returns_minor": self._wrong_return * (returned & (cured | self._covered)),
        }

    def against(self, rival: int) -> dict[str, IntArray]:
        """Compare each strategy with the one in this column. Both meet an item's one outcome."""
        values = self.net_minor, self._if_cured, self._if_not
        low, high = self._bounds(*(value - value[:, [rival]] for value in values))
        return {
            "low_minor": low,
            "high_minor": high,
            "pays_instead": self.paid & ~self.paid[:, [rival]],
            "returns_instead": ~self.paid & self.paid[:, [rival]],
        }

    def _bounds(
        self, known: IntArray, if_cured: IntArray, if_not: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Return the values if each item that the bank returned ends at its worst, and its best."""
        return (
            np.where(self._unobserved, np.minimum(if_cured, if_not), known),
            np.where(self._unobserved, np.maximum(if_cured, if_not), known),
        )
