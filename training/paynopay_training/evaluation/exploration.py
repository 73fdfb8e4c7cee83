"""What the returns that chance paid say of the model's other returns, and what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paynopay_contracts.decisions import Decision
from paynopay_contracts.money import format_money
from paynopay_contracts.policy import Economics
from paynopay_engine.core import Choice
from paynopay_training.dataset.past_items import KNOWN_OUTCOMES, Exposure
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.metrics import mean_interval


class Draw(NamedTuple):
    """An item that the model would have returned, and that `[explore]` might have paid."""

    chance: float
    paid: bool
    probability: float


def draw_of(decision: Decision) -> Draw | None:
    if not decision.explore_chance or decision.probability is None:
        return None
    return Draw(decision.explore_chance, decision.action == "pay", decision.probability)


class Drawn(NamedTuple):
    account_id: str
    draw: Draw
    exposure: Exposure
    economics: Economics


@dataclass(frozen=True)
class Exploration:
    returns: int  # of the model's, that took part in the draw
    paid: int
    with_outcome: int
    # Estimates for all those returns, each paid one standing for 1 ÷ its chance.
    predicted_cure: float | None = None
    cure_rate: float | None = None
    cure_interval: tuple[float, float] | None = None  # 95%
    # Of those with an outcome: losses less interest.
    cost_minor: int = 0
    realised_cost_minor: int = 0

    def in_words(self, currency: str) -> str:
        said = (
            f"Exploring paid {self.paid:,} of {self.returns:,} items that the model would return."
        )
        if self.cure_rate is None:
            return f"{said} None has an outcome yet."
        span = " ({:.0%} to {:.0%})".format(*self.cure_interval) if self.cure_interval else ""
        return (
            f"{said} By the {self.with_outcome:,} with an outcome, {self.cure_rate:.0%}{span} of"
            f" such items are cured, against {self.predicted_cure:.0%} predicted. They cost"
            f" {format_money(self.realised_cost_minor, currency)} in losses less interest, or"
            f" {format_money(self.cost_minor, currency)} by the policy's assumptions."
        )


def exploration_of(items: Sequence[Drawn], measured: Measured) -> Exploration | None:
    paid = [item for item in items if item.draw.paid]
    known = [item for item in paid if item.exposure.outcome in KNOWN_OUTCOMES]
    if not known:
        return Exploration(len(items), len(paid), 0) if items else None
    accounts, draws, exposures, economics = zip(*known, strict=True)
    weights = np.array([1 / draw.chance for draw in draws])
    cured = np.array([exposure.outcome == "cured" for exposure in exposures], np.float64)
    free = [[Choice("pay", 0, terms.interest_rate)] for terms in economics]
    valuation = Valuation(exposures, economics, free)
    return Exploration(
        returns=len(items),
        paid=len(paid),
        with_outcome=len(known),
        predicted_cure=float(np.average([draw.probability for draw in draws], weights=weights)),
        cure_rate=float(np.average(cured, weights=weights)),
        cure_interval=mean_interval(cured, weights, accounts),
        cost_minor=-int(valuation.net_minor.sum()),
        realised_cost_minor=-int(valuation.realised(measured).net_minor.sum()),
    )
