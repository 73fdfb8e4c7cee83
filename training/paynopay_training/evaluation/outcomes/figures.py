"""Realised cure and profit against those predicted, for any group of items in one currency."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from paynopay_engine.core import Choice
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.outcomes.items import OUTCOMES, Item, ItemStatus
from paynopay_training.evaluation.valuation import Valuation, turning_loss_rate
from paynopay_training.models.metrics import Band, brier, calibration_bands, mean_interval


@dataclass(frozen=True)
class Observed:
    """Sums of decisions and postings. Fees are as decided, before tax."""

    overdraft_minor: int
    overdraft_not_cured_minor: int
    fees_cured_minor: int
    fees_not_cured_minor: int
    return_fees_minor: int


@dataclass(frozen=True)
class Assumed:
    """What the economics of each item's bundle make of its outcome."""

    interest_minor: int
    losses_minor: int


@dataclass(frozen=True)
class Realised:
    """What the run-off makes of the same items."""

    profit_minor: int
    fees_minor: int
    interest_minor: int
    written_off_minor: int
    open_minor: int
    provision_minor: int  # the part of that which is expected to be lost


@dataclass(frozen=True)
class Scored:
    """The figures of the items that have both a probability and an outcome.

    In all but the money, an item that chance chose to pay stands for those that it did not.
    """

    items: int
    predicted_cure: float
    realised_cure: float
    gap_interval: tuple[float, float] | None  # 95%, of realised less predicted
    brier: float
    predicted_profit_minor: int
    realised_profit_minor: int  # by their outcomes, and the assumed losses
    calibration: list[Band]


@dataclass(frozen=True)
class Figures:
    items: int
    fates: dict[str, int]  # items by status
    returned_but_posted: int
    observed: Observed
    assumed: Assumed
    profit_minor: int  # of all items with an outcome: fees of the cured, plus interest, less losses
    realised: Realised
    turning_loss_rate: float | None  # at which the profit is zero; null if none from 0 to 1 is
    in_training: int  # items from days that their model had learnt from
    scored: Scored | None


def figures_of(items: Sequence[Item], measured: Measured) -> Figures:
    valuation = _valuation(items)
    totals, realised = (
        {name: int(values.sum()) for name, values in metrics.items()}
        for metrics in (valuation.metrics(), valuation.realised(measured).money())
    )
    by_status = grouped(items, lambda item: item.status)
    not_cured = by_status[ItemStatus.NOT_CURED]
    known = [item for item in items if item.status in OUTCOMES]
    return Figures(
        items=len(items),
        fates={status.value: len(by_status[status]) for status in ItemStatus},
        returned_but_posted=sum(item.posted for item in by_status[ItemStatus.RETURNED]),
        observed=Observed(
            overdraft_minor=totals["exposure_minor"],
            overdraft_not_cured_minor=totals["exposure_not_cured_minor"],
            fees_cured_minor=totals["paying_fees_minor"],
            fees_not_cured_minor=sum(item.decision.fees_minor for item in not_cured),
            return_fees_minor=totals["return_fees_unobserved_minor"],
        ),
        assumed=Assumed(totals["interest_minor"], totals["losses_minor"]),
        profit_minor=totals["net_value_minor"],
        realised=Realised(
            realised["net_value_minor"], *(realised[part.name] for part in fields(Realised)[1:])
        ),
        turning_loss_rate=turning_loss_rate(
            totals["net_value_minor"], totals["losses_minor"], totals["exposure_not_cured_minor"]
        ),
        in_training=sum(item.in_training for item in items),
        scored=_scored([item for item in known if item.decision.probability is not None]),
    )


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> defaultdict[str, list[Item]]:
    """Group items by a key, in the order of each group's first item."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _valuation(items: Sequence[Item]) -> Valuation:
    """Value the choices that were really made, with the fees that were really decided."""
    choices = []
    for item in items:
        action: Literal["pay", "return"] = "return" if item.status == ItemStatus.RETURNED else "pay"
        choices.append([Choice(action, item.decision.fees_minor, item.economics.interest_rate)])
    return Valuation([i.exposure for i in items], [i.economics for i in items], choices)


def _scored(items: list[Item]) -> Scored | None:
    if not items:
        return None
    probabilities = np.array([item.decision.probability for item in items], np.float64)
    cured = np.array([item.status == ItemStatus.CURED for item in items])
    mixed, valuation = cured.any() and not cured.all(), _valuation(items)
    weights, accounts = (
        np.array([i.weight for i in items], np.float64),
        [i.account_id for i in items],
    )
    return Scored(
        items=len(items),
        predicted_cure=float(np.average(probabilities, weights=weights)),
        realised_cure=float(np.average(cured, weights=weights)),
        gap_interval=mean_interval(cured - probabilities, weights, accounts) if mixed else None,
        brier=brier(cured, probabilities, weights),
        predicted_profit_minor=round(valuation.expected_minor(probabilities).sum()),
        realised_profit_minor=int(valuation.net_minor.sum()),
        calibration=calibration_bands(cured, probabilities, weights=weights),
    )
