"""Running totals for every strategy and slice, whose size does not grow with the items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paynopay_training.evaluation.backtest.bootstrap import resampled_sums, times_drawn
from paynopay_training.evaluation.backtest.slices import WHOLE, Slice
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.arrays import IntArray

CONFUSION = ("paid_cured", "paid_not_cured", "returned_cured", "returned_not_cured")

# A slice, a metric, and the rival that it is measured against, if any.
Key = tuple[Slice, str, str | None]


@dataclass
class Tally:
    totals: dict[Key, IntArray] = field(default_factory=dict)  # [strategies]
    resampled: dict[Key, IntArray] = field(default_factory=dict)  # [strategies, resamples]

    def add(
        self,
        valuation: Valuation,
        account_ids: Sequence[str],
        slices: Sequence[Sequence[Slice]],
        rivals: Mapping[str, int],
    ) -> None:
        """Add a batch. `rivals` gives the columns that every strategy is compared with."""
        metrics: dict[tuple[str, str | None], IntArray] = {
            (name, None): values for name, values in valuation.metrics().items()
        }
        for rival, column in rivals.items():
            metrics |= {(name, rival): values for name, values in valuation.against(column).items()}
        members = defaultdict(list)
        for row, parts in enumerate(slices):
            for part in parts:
                members[part].append(row)
        drawn = times_drawn(account_ids)
        for part, listed in members.items():
            rows = np.array(listed)
            for (name, against), values in metrics.items():
                _add(self.totals, (part, name, against), values[rows].sum(axis=0))
            for name in ("net_value_minor", *(CONFUSION if part == WHOLE else ())):
                sums = resampled_sums(drawn[rows], metrics[name, None][rows])
                _add(self.resampled, (part, name, None), sums)

    def merge(self, other: "Tally") -> None:
        for ours, theirs in (self.totals, other.totals), (self.resampled, other.resampled):
            for key, sums in theirs.items():
                _add(ours, key, sums)

    def slices(self, breakdown: str) -> list[Slice]:
        return sorted({part for part, _, _ in self.resampled if part[0] == breakdown})


def _add(sums: dict[Key, IntArray], key: Key, more: IntArray) -> None:
    sums[key] = sums[key] + more if key in sums else more
