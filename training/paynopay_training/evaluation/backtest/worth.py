"""What a batch's choices were worth, item by item, in whole minor units."""

from collections.abc import Sequence

import numpy as np

from paynopay_contracts.policy import Economics
from paynopay_engine.core import Request, added_overdraft_minor, expected_values, interest_minor
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.evaluation.backtest.spool import PastItem
from paynopay_training.evaluation.backtest.ways import Choice
from paynopay_training.models.arrays import IntArray


def balance_used_minor(request: Request) -> int:
    return request.balance_minor - request.open_today_minor


def overdraft_minor(request: Request) -> int:
    return added_overdraft_minor(request.debit.amount_minor, balance_used_minor(request))


def _stakes(judge: CompiledPolicy, request: Request, choices: Sequence[Choice]) -> list[int]:
    """The overdraft, the loss if not cured, the cost of a wrong return, and each way's interest."""
    overdraft, economics = overdraft_minor(request), judge.effective_for(request).economics
    paid_and_not_cured, _ = expected_values(economics, 0.0, overdraft, 0.0)
    _, returned_and_cured = expected_values(economics, 1.0, overdraft, 0.0)
    interest = {
        rate: round(interest_minor(_charging(economics, rate), overdraft))
        for rate in {choice.interest_rate for choice in choices}
    }
    costs = round(-paid_and_not_cured), round(-returned_and_cured)
    return [overdraft, *costs, *(interest[choice.interest_rate] for choice in choices)]


def _charging(economics: Economics, interest_rate: float) -> Economics:
    """The rate is a candidate's own price. All else in the economics is the judge's assumption."""
    if interest_rate == economics.interest_rate:
        return economics
    return economics.model_copy(update={"interest_rate": interest_rate})


class Worth:
    """Arrays have a row for each item, and a column for each way or one for all."""

    def __init__(
        self, judge: CompiledPolicy, items: Sequence[PastItem], choices: Sequence[Sequence[Choice]]
    ) -> None:
        stakes = np.array(
            [_stakes(judge, item.request, row) for item, row in zip(items, choices, strict=True)]
        )
        self._overdraft, self._loss, self._wrong_return, self._interest = np.hsplit(
            stakes, [1, 2, 3]
        )
        self._fees = np.array([[choice.fees_minor for choice in row] for row in choices])
        self._reviewed = np.array([[choice.reviewed for choice in row] for row in choices])
        self._fell_back = np.array([[c.decided_by == "fallback" for c in row] for row in choices])
        self.paid = np.array([[choice.action == "pay" for choice in row] for row in choices])

        outcomes = np.array([[item.outcome] for item in items])
        self._covered = self._overdraft == 0
        self._cured = (outcomes == "cured") & ~self._covered
        self._not_cured = (outcomes == "not_cured") & ~self._covered
        self._unobserved = outcomes == "unobserved"

        self._if_cured = np.where(self.paid, self._fees + self._interest, -self._wrong_return)
        self._if_not = np.where(self.paid, -self._loss, 0)
        self.net_minor: IntArray = (
            self._if_cured * (self._cured | self._covered) + self._if_not * self._not_cured
        )

    @property
    def wrong_return_minor(self) -> IntArray:
        """What returning the item would have cost."""
        return np.asarray(self._wrong_return * self._cured)

    def measures(self) -> dict[str, IntArray]:
        """Everything that is added up for one way."""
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
        """Each way beside the one in this column. Both meet the same outcome on an item."""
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
        """With each item that the bank returned going the worst way, and the best."""
        return (
            np.where(self._unobserved, np.minimum(if_cured, if_not), known),
            np.where(self._unobserved, np.maximum(if_cured, if_not), known),
        )
