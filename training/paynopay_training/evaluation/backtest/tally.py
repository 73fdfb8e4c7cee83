"""Running totals for every strategy and slice, whose size does not grow with the items."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from paynopay_training.evaluation.backtest.bootstrap import resampled_sums, times_drawn
from paynopay_training.evaluation.backtest.slices import WHOLE, Slice
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.arrays import IntArray

CONFUSION = ("paid_cured", "paid_not_cured", "returned_cured", "returned_not_cured")

Basis = Literal["assumed", "measured", "realised"]
BASES: dict[Basis, Callable[[Valuation, Measured], Valuation]] = {
    "assumed": lambda valuation, _: valuation,
    "measured": Valuation.at_measured_rates,
    "realised": Valuation.realised,
}

Name = TypeVar("Name")
Sums = dict[Name, IntArray]


class View(NamedTuple):
    """One way to value the choices."""

    basis: Basis
    judge: str  # the candidate whose assumptions fill in the rest


# A slice, a view, a metric, and the rival that it is measured against, if any.
Key = tuple[Slice, View, str, str | None]


@dataclass
class Tally:
    totals: Sums[Key] = field(default_factory=dict)  # [strategies]
    resampled: Sums[Key] = field(default_factory=dict)  # [strategies, resamples]

    def add(
        self,
        views: Mapping[View, Valuation],
        account_ids: Sequence[str],
        slices: Sequence[Sequence[Slice]],
        rivals: Mapping[str, int],
    ) -> None:
        """Add a batch. `rivals` gives the columns that every strategy is compared with.

        Counts are the same in every view, and are kept under the first.
        """
        metrics: Sums[tuple[View, str, str | None]] = {}
        for view, valuation in views.items():
            own = valuation.money() if metrics else valuation.metrics()
            metrics |= {(view, name, None): values for name, values in own.items()}
            for rival, column in rivals.items():
                metrics |= {(view, name, rival): v for name, v in valuation.against(column).items()}
        members = defaultdict(list)
        for row, parts in enumerate(slices):
            for part in parts:
                members[part].append(row)
        all_drawn = times_drawn(account_ids)
        for part, listed in members.items():
            rows = np.array(listed)
            drawn = all_drawn[rows]
            for (view, name, against), values in metrics.items():
                key = part, view, name, against
                add_to(self.totals, key, values[rows].sum(axis=0))
                if name == "net_value_minor" or (name in CONFUSION and part == WHOLE):
                    add_to(self.resampled, key, resampled_sums(drawn, values[rows]))

    def merge(self, other: "Tally") -> None:
        merge_into(self.totals, other.totals)
        merge_into(self.resampled, other.resampled)

    def slices(self, breakdown: str) -> list[Slice]:
        return sorted({part for part, *_ in self.resampled if part[0] == breakdown})


def add_to(sums: Sums[Name], key: Name, more: IntArray) -> None:
    sums[key] = sums[key] + more if key in sums else more


def merge_into(sums: Sums[Name], others: Sums[Name]) -> None:
    for key, more in others.items():
        add_to(sums, key, more)
