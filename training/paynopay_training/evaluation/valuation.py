"""The one valuation of past items, which `train`, `backtest` and `monitor` share.

Fees are those that the engine charged. Interest, losses and the cost of a wrong return follow the
policy's economics, or else the run-off. All are rounded to whole minor units item by item.
"""

from collections.abc import Sequence
from copy import copy
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paynopay_contracts.policy import Economics
from paynopay_engine.core import Choice, expected_values, interest_minor
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.dataset.past_items import Exposure, PastItem
from paynopay_training.dataset.run_off import ending_of
from paynopay_training.evaluation.economics import Measured
from paynopay_training.models.arrays import IntArray, Vector

ASSUMPTIONS = ("funding_rate", "expected_days", "loss_given_default", "wrong_return_cost_minor")


def economics_of(compiled: CompiledPolicy, items: Sequence[PastItem]) -> list[Economics]:
    return [item.request.effective_policy(compiled).economics for item in items]


def _rounded(amounts: ArrayLike) -> IntArray:
    return np.asarray(np.rint(amounts), np.int64)


class Valuation:
    """What choices earned, as arrays with a row for each item and a column for each strategy."""

    def __init__(
        self,
        exposures: Sequence[Exposure],
        economics: Sequence[Economics],
        choices: Sequence[Sequence[Choice]],
    ) -> None:
        def of_choices(name: str) -> NDArray[Any]:
            return np.array([list(map(attrgetter(name), row)) for row in choices])

        self.paid, self.fees_minor = of_choices("action") == "pay", of_choices("fees_minor")
        self._reviewed, self._interest_rate = of_choices("reviewed"), of_choices("interest_rate")
        self._fell_back = of_choices("decided_by") == "fallback"

        self._exposures = exposures
        self._overdraft = np.array([[exposure.overdraft_minor] for exposure in exposures])
        outcomes = np.array([[exposure.outcome] for exposure in exposures])
        self._covered = self._overdraft == 0
        self._cured = (outcomes == "cured") & ~self._covered
        self._not_cured = (outcomes == "not_cured") & ~self._covered
        self._unobserved = outcomes == "unobserved"
        self._assume(_assumptions(economics))

    @classmethod
    def of(
        cls,
        compiled: CompiledPolicy,
        items: Sequence[PastItem],
        choices: Sequence[Sequence[Choice]],
    ) -> Self:
        """Value every strategy's choices by the economics that one policy gives each item."""
        return cls([item.exposure for item in items], economics_of(compiled, items), choices)

    def assuming(self, economics: Sequence[Economics]) -> Self:
        """Value the same choices by other assumptions. Fees and interest rates are prices."""
        return copy(self)._assume(_assumptions(economics))

    def at_measured_rates(self, measured: Measured) -> Self:
        """Value them with the loss given default and the days that the run-off shows."""
        return copy(self)._assume(self._assumed | measured.figures.economics.model_dump())

    def realised(self, measured: Measured) -> Self:
        """Value them by how each overdraft really ended, with a provision for what is open.

        Only one that was repaid in full earns its fees and interest.
        """
        other, rows = self.at_measured_rates(measured), []
        for exposure in self._exposures:
            flows = exposure.flows(measured.last_day)
            still_open = [flow for flow in flows if flow.ending == "open"]
            rows.append(
                [
                    bool(flows) and ending_of(flows) == "repaid",
                    sum(flow.days * flow.amount_minor / exposure.overdraft_minor for flow in flows),
                    sum(flow.amount_minor for flow in flows if flow.ending == "written_off"),
                    sum(flow.amount_minor for flow in still_open),
                    sum(map(measured.provision_minor, still_open)),
                ]
            )
        repaid, days, *lost = np.hsplit(np.array(rows, np.float64), 5)
        written_off, still_open_minor, provision = (_rounded(part) * self.paid for part in lost)
        earning = self.paid & (repaid > 0)
        interest = _rounded(interest_minor(self._terms(expected_days=days), self._overdraft))
        other._parts = {
            "fees_minor": self.fees_minor * earning,
            "interest_minor": interest * earning,
            "written_off_minor": written_off,
            "open_minor": still_open_minor,
            "provision_minor": provision,
        }
        income = (self.fees_minor + interest) * earning
        other.net_minor = np.where(self.paid, income - written_off - provision, self.net_minor)
        return other

    def _assume(self, assumed: dict[str, ArrayLike]) -> Self:
        self._assumed, overdraft = assumed, self._overdraft
        terms, nothing = self._terms(), np.zeros(1)
        paid_and_not_cured, _ = expected_values(terms, nothing, overdraft, nothing)
        _, returned_and_cured = expected_values(terms, np.ones(1), overdraft, nothing)
        self._loss = _rounded(-paid_and_not_cured)
        self._wrong_return = _rounded(-returned_and_cured)
        self._interest = _rounded(interest_minor(terms, overdraft))
        self._if_cured = np.where(self.paid, self.fees_minor + self._interest, -self._wrong_return)
        self._if_not = np.where(self.paid, -self._loss, 0)
        self.net_minor: IntArray = (
            self._if_cured * (self._cured | self._covered) + self._if_not * self._not_cured
        )
        self._parts: dict[str, IntArray] = {
            "interest_minor": self._interest * (self.paid & self._cured),
            "losses_minor": self._loss * (self.paid & self._not_cured),
        }
        return self

    def _terms(self, **changes: ArrayLike) -> Economics:
        """Make economics whose figures are arrays, so that the engine's formulas value all."""
        figures: dict[str, Any] = self._assumed | changes | {"interest_rate": self._interest_rate}
        return Economics.model_construct(**figures)

    def expected_minor(self, probabilities: Vector) -> Vector:
        """Return the net values to expect, given each item's probability of cure."""
        cure = probabilities[:, None]
        return cure * self._if_cured + (1 - cure) * self._if_not

    @property
    def wrong_return_minor(self) -> IntArray:
        """What returning the item would have cost."""
        return np.asarray(self._wrong_return * self._cured)

    def money(self) -> dict[str, IntArray]:
        """Return, by name, the amounts that depend on how the choices are valued."""
        low, high = self._bounds(self.net_minor, self._if_cured, self._if_not)
        wrong = self._wrong_return * (~self.paid & (self._cured | self._covered))
        return self._parts | {
            "net_value_minor": self.net_minor,
            "low_minor": low,
            "high_minor": high,
            "wrong_returns_minor": wrong,
        }

    def metrics(self) -> dict[str, IntArray]:
        """Return those, and every other amount and count that a report adds up."""
        paid, returned, cured = self.paid, ~self.paid, self._cured
        return self.money() | {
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
            "paying_fees_minor": self.fees_minor * (paid & cured),
            "return_fees_minor": self.fees_minor * (returned & cured),
            "return_fees_unobserved_minor": self.fees_minor * (returned & self._unobserved),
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


def _assumptions(economics: Sequence[Economics]) -> dict[str, ArrayLike]:
    table = np.array(list(map(attrgetter(*ASSUMPTIONS), economics)), np.float64)
    return dict(zip(ASSUMPTIONS, np.hsplit(table, len(ASSUMPTIONS)), strict=True))


def turning_loss_rate(net_minor: int, losses_minor: int, not_cured_minor: int) -> float | None:
    """Find the loss given default at which a net value, or a gain, is zero, if one from 0 to 1 is.

    The decisions stay as they were made.
    """
    rate = (net_minor + losses_minor) / not_cured_minor if not_cured_minor else -1
    return round(rate, 4) if 0 <= rate <= 1 else None
