"""The test that a lead must pass to be called clear: in the headline, and in every breakdown.

Two candidates are tested alike whichever is named first, so the finding only turns round.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from paynopay_training.backtest.evaluate import RIVALS
from paynopay_training.backtest.plan import Candidate, Panel, Plan
from paynopay_training.backtest.results import Column, Gain, Span, Standing
from paynopay_training.backtest.sums import REALISED, WHOLE, Slice, Sums

Doubt = Literal["own_assumptions", "other_rival", "no_skill", "seen_in_training"]


class Finding(Struct):
    candidate: str
    rival: str
    standing: Standing
    gain: Gain  # by replay
    doubts: list[Doubt]  # why a gain whose interval leaves out zero is not called clear
    # A challenger's gain, valued by its own funding rate and cost of a wrong return.
    gain_by_own_costs: Gain | None


def side_of(span: Span) -> Standing:
    low, high = span
    return "ahead" if low > 0 else "behind" if high < 0 else "unclear"


@dataclass(frozen=True)
class Examiner:
    plan: Plan
    panel: Panel
    sums: Sums

    def findings(self, part: Slice) -> list[Finding]:
        """Set each challenger against the first candidate, or a lone one against the best rival."""
        first, *challengers = self.panel.candidates
        if challengers:
            return [self._between(part, one, first) for one in challengers]
        own = Column(self.sums, part, first.key)
        rival = max(RIVALS, key=lambda key: Column(self.sums, WHOLE, key).total(REALISED))
        gain, doubts = own.gain_over(rival, REALISED), list[Doubt]()
        if side_of(gain.interval_minor) == "ahead":
            others = (own.gain_over(key, REALISED).interval_minor for key in RIVALS)
            doubts += ["other_rival"] if any(side_of(one) != "ahead" for one in others) else []
            doubts += self._doubts_about(first)
        return [_finding(first.key, rival, [gain], doubts)]

    def _between(self, part: Slice, challenger: Candidate, first: Candidate) -> Finding:
        own, doubts = Column(self.sums, part, challenger.key), list[Doubt]()
        gains = [own.gain_over(first.key, n) for n in (REALISED, f"{REALISED} by {challenger.key}")]
        side, by_its_own = (side_of(gain.interval_minor) for gain in gains)
        if side != by_its_own:
            doubts.append("own_assumptions")
        elif side != "unclear":
            doubts += self._doubts_about(challenger if side == "ahead" else first)
        return _finding(challenger.key, first.key, gains, doubts)

    def _doubts_about(self, leader: Candidate) -> Iterator[Doubt]:
        model = leader.bundle.model
        if leader.unproven:
            yield "no_skill"
        if model and model.manifest.training.last_day >= self.plan.first_date:
            yield "seen_in_training"


def _finding(candidate: str, rival: str, gains: list[Gain], doubts: list[Doubt]) -> Finding:
    standing: Standing = "unclear" if doubts else side_of(gains[0].interval_minor)
    if not any(any((gain.gain_minor, *gain.interval_minor)) for gain in gains):
        standing = "tie"
    return Finding(candidate, rival, standing, gains[0], doubts, gains[1] if gains[1:] else None)
