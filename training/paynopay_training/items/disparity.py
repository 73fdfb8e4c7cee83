"""The widest gap between two groups in how often their items were returned, and what made it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from paynopay_engine.console.wording import capitalised, decider
from paynopay_training.items.deciders import part_of
from paynopay_training.models.arrays import Vector

_SLIGHT = 1.05  # a smaller ratio would be written as 1.0
_MOST = 0.5
_TAIL = 0.025  # of a 95% interval


@dataclass(frozen=True)
class Disparity:
    of_good_items: bool  # or of all uncovered ones, where too few are known to be good
    worse: str  # the group whose items were returned more often
    better: str
    worse_rate: float
    better_rate: float
    is_clear: bool  # beyond chance, allowing for the number of pairs
    returned_by: str  # what made most of the worse group's returns, as in `decided_by`
    returned_by_share: float

    @property
    def cause(self) -> str:
        """Name what made the returns, in a clause with no figure."""
        how = "mostly" if self.returned_by_share > _MOST else "more than by anything else"
        return f"{how} by {decider(self.returned_by)}"

    def briefly(self, attribute: str) -> str:
        """Say it in a clause with at most one figure."""
        items = "good items" if self.of_good_items else "items"
        worse, better = f"where {attribute} is {self.worse}", f"where it is {self.better}"
        if not self.better_rate:
            return f"{items} were returned {worse}, and never {better}"
        times = self.worse_rate / self.better_rate
        often = (
            f"{times:.1f} times as often {worse} as"
            if times >= _SLIGHT
            else f"slightly more often {worse} than"
        )
        return f"{items} were returned {often} {better}"

    def in_words(self, attribute: str) -> str:
        return (
            f"{capitalised(self.briefly(attribute))}: {self.worse_rate:.1%} against"
            f" {self.better_rate:.1%}, which {'is unlikely to' if self.is_clear else 'may'} be"
            f" chance. {capitalised(decider(self.returned_by))} made"
            f" {part_of(self.returned_by_share)} those returns."
        )


def widest_gap(
    rates: Mapping[str, Vector], returns: Mapping[str, Mapping[str, float]], *, of_good_items: bool
) -> Disparity | None:
    """Find the widest gap that is clear, or else the widest. None if no two groups differ.

    Each group has its rate followed by the bootstrap's, and its returns by what decided them.
    """
    pairs = [pair for pair in permutations(rates, 2) if rates[pair[0]][0] > rates[pair[1]][0]]
    if not pairs:
        return None

    def strength(pair: tuple[str, str]) -> tuple[bool, float]:
        gaps = rates[pair[0]] - rates[pair[1]]
        return bool(np.nanquantile(gaps[1:], _TAIL / len(pairs)) > 0), gaps[0]

    worse, better = max(pairs, key=strength)
    returned_by, count = max(sorted(returns[worse].items()), key=lambda one: one[1])
    return Disparity(
        of_good_items=of_good_items,
        worse=worse,
        better=better,
        worse_rate=round(float(rates[worse][0]), 6),
        better_rate=round(float(rates[better][0]), 6),
        is_clear=strength((worse, better))[0],
        returned_by=returned_by,
        returned_by_share=round(count / sum(returns[worse].values()), 6),
    )
