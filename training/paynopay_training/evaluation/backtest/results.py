"""One strategy's figures on one slice of the items, as `summary.json` gives them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from paynopay_training.evaluation.backtest.evaluate import Evaluation
from paynopay_training.evaluation.backtest.slices import WHOLE, Slice
from paynopay_training.evaluation.backtest.tally import CONFUSION, Basis, View
from paynopay_training.evaluation.valuation import turning_loss_rate
from paynopay_training.models.arrays import IntArray

Span = tuple[int, int]
Standing = Literal["ahead", "behind", "unclear", "tie"]
Part = TypeVar("Part", bound=Struct)
_MIDDLE_95 = (0.025, 0.975)


class Observed(Struct):
    """The figures that follow from the log and the policy alone, on items that the bank paid."""

    paid_cured: int
    paid_not_cured: int
    returned_cured: int  # the good items returned
    returned_not_cured: int
    covered_returned: int
    exposure_minor: int  # the overdraft that the paid items add
    exposure_not_cured_minor: int
    paying_fees_minor: int
    return_fees_minor: int  # not in net value


class Assumed(Struct):
    """The money that rests on the first candidate's assumptions, on items that the bank paid."""

    interest_minor: int
    losses_minor: int
    wrong_returns_minor: int


class Unobserved(Struct):
    """The figures on items that the bank returned, whose outcome nobody knows."""

    paid_unobserved: int
    returned_unobserved: int
    exposure_unobserved_minor: int
    return_fees_unobserved_minor: int  # charged, and perhaps not collected


class Comparison(Struct):
    gain_minor: int
    interval_minor: Span
    bounds_minor: Span
    pays_instead: int
    returns_instead: int
    turning_loss_rate: float | None  # at which the gain is zero; null if none from 0 to 1 is


class Valued(Struct):
    """The net value on another basis than the assumed."""

    net_value_minor: int
    interval_minor: Span
    against: dict[str, Comparison]


class Realised(Valued):
    """By how each overdraft ended. The cost of a wrong return is still assumed."""

    fees_minor: int
    interest_minor: int
    written_off_minor: int
    open_minor: int
    provision_minor: int  # the part of that which is expected to be lost


class Result(Struct, omit_defaults=True):
    net_value_minor: int
    interval_minor: Span  # 95%, by bootstrap over accounts
    bounds_minor: Span  # with the items that the bank returned, at worst and at best
    items: int
    reviews: int
    covered_reviews: int
    fallbacks: int
    automatic_share: float | None
    observed: Observed
    assumed: Assumed
    unobserved: Unobserved
    rates: dict[str, float | None]  # null where there is nothing to divide by
    against: dict[str, Comparison]
    measured: Valued
    realised: Realised
    rate_intervals: dict[str, tuple[float, float] | None] | None = None  # for the whole period
    standing: Standing | None = None  # of a candidate that has a finding

    def gain_over(self, rival: str, basis: Basis) -> Comparison:
        against = {"measured": self.measured.against, "realised": self.realised.against}
        return against.get(basis, self.against)[rival]

    @property
    def by_basis(self) -> dict[str, int]:
        return {
            "assumed": self.net_value_minor,
            "measured": self.measured.net_value_minor,
            "realised": self.realised.net_value_minor,
        }


def results_of(evaluation: Evaluation, part: Slice) -> dict[str, Result]:
    first = View("assumed", evaluation.strategies[0])
    return {key: Column(evaluation, part, first, key).result() for key in evaluation.strategies}


@dataclass(frozen=True)
class Column:
    """One strategy's sums, on one slice and in one view."""

    evaluation: Evaluation
    part: Slice
    view: View
    strategy: str

    def result(self) -> Result:
        confusion = [self._total(name) for name in CONFUSION]
        items = sum(confusion) + self._total("paid_unobserved") + self._total("returned_unobserved")
        reviews = self._total("reviews")
        is_candidate = self._column < self.evaluation.strategies.index(self.evaluation.rivals[0])
        assumed, realised = self._valued(), self._on("realised")
        return Result(
            net_value_minor=assumed.net_value_minor,
            interval_minor=assumed.interval_minor,
            bounds_minor=(self._total("low_minor"), self._total("high_minor")),
            items=items,
            reviews=reviews,
            covered_reviews=self._total("covered_reviews"),
            fallbacks=self._total("fallbacks") if is_candidate else 0,
            automatic_share=_share(items - reviews, items),
            observed=self._fill(Observed),
            assumed=self._fill(Assumed),
            unobserved=self._fill(Unobserved),
            rates={name: _share(*terms) for name, terms in _rates(*confusion).items()},
            against=assumed.against,
            measured=self._on("measured")._valued(),
            realised=realised._fill(Realised, *astuple(realised._valued())),
            rate_intervals=self._rate_intervals() if self.part == WHOLE else None,
        )

    def against(self, rival: str) -> Comparison:
        other, net = replace(self, strategy=rival), "net_value_minor"
        gain_minor, turning = self._total(net) - other._total(net), None
        if self.view.basis != "realised":
            losses_minor = self._total("losses_minor") - other._total("losses_minor")
            at_risk_minor = self._not_cured_minor() - other._not_cured_minor()
            turning = turning_loss_rate(gain_minor, losses_minor, at_risk_minor)
        return Comparison(
            gain_minor=gain_minor,
            interval_minor=_interval(self._resampled(net) - other._resampled(net)),
            bounds_minor=(self._total("low_minor", rival), self._total("high_minor", rival)),
            pays_instead=self._total("pays_instead", rival),
            returns_instead=self._total("returns_instead", rival),
            turning_loss_rate=turning,
        )

    @property
    def _column(self) -> int:
        return self.evaluation.strategies.index(self.strategy)

    def _on(self, basis: Basis) -> "Column":
        return replace(self, view=View(basis, self.view.judge))

    def _valued(self) -> Valued:
        return Valued(
            self._total("net_value_minor"),
            _interval(self._resampled("net_value_minor")),
            {key: self.against(key) for key in self.evaluation.rivals if key != self.strategy},
        )

    def _not_cured_minor(self) -> int:
        counted = replace(self, view=View("assumed", self.evaluation.strategies[0]))
        return counted._total("exposure_not_cured_minor")

    def _rate_intervals(self) -> dict[str, tuple[float, float] | None]:
        rates = _rates(*map(self._resampled, CONFUSION))
        return {name: _share_interval(*terms) for name, terms in rates.items()}

    def _fill(self, kind: type[Part], *first: object) -> Part:
        return kind(*first, *map(self._total, kind.__struct_fields__[len(first) :]))

    def _total(self, metric: str, rival: str | None = None) -> int:
        return int(self.evaluation.tally.totals[self.part, self.view, metric, rival][self._column])

    def _resampled(self, metric: str) -> IntArray:
        sums = self.evaluation.tally.resampled[self.part, self.view, metric, None]
        return np.asarray(sums[self._column])


Count = TypeVar("Count", int, NDArray[Any])


def _rates(
    paid_good: Count, paid_bad: Count, returned_good: Count, returned_bad: Count
) -> dict[str, tuple[Count, Count]]:
    """Return each rate as its numerator and its denominator."""
    paid, returned = paid_good + paid_bad, returned_good + returned_bad
    return {
        "error": (paid_bad + returned_good, paid + returned),
        "pay_precision": (paid_good, paid),
        "pay_recall": (paid_good, paid_good + returned_good),
        "return_precision": (returned_bad, returned),
        "return_recall": (returned_bad, returned_bad + paid_bad),
    }


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None


def _share_interval(parts: IntArray, wholes: IntArray) -> tuple[float, float] | None:
    if not wholes.any():
        return None
    low, high = np.quantile(parts[wholes > 0] / wholes[wholes > 0], _MIDDLE_95).tolist()
    return round(low, 6), round(high, 6)


def _interval(sums_minor: IntArray) -> Span:
    low, high = np.quantile(sums_minor, _MIDDLE_95).tolist()
    return round(low), round(high)
