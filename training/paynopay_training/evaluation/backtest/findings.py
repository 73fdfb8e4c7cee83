"""The test that a lead must pass to be called clear: in the headline, and in every breakdown.

Two candidates are tested alike whichever is named first, so the finding only turns round.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from paynopay_training.evaluation.backtest.evaluate import Evaluation, Groundwork
from paynopay_training.evaluation.backtest.plan import Candidate, Panel, Plan
from paynopay_training.evaluation.backtest.results import Column, Comparison, Span, Standing
from paynopay_training.evaluation.backtest.slices import Slice
from paynopay_training.evaluation.backtest.tally import BASES, Basis, View
from paynopay_training.evaluation.strategies import BANK, FIXED_LIMIT, MEASURED_LIMIT

Doubt = Literal["own_assumptions", "measured", "realised", "bank", "no_skill", "seen_in_training"]

_DOUBTS: dict[Basis, Doubt] = {"assumed": "own_assumptions", "measured": "measured"}


class Check(Struct):
    basis: Basis
    judge: str
    rival: str
    gain: Comparison


class Finding(Struct):
    candidate: str
    rival: str
    standing: Standing
    basis: Basis  # of the headline
    doubts: list[Doubt]  # why a lead that is clear in the headline's check is not called so
    checks: list[Check]  # by the first candidate's assumptions on each basis, then the other's

    @property
    def headline(self) -> Check:
        return next(check for check in self.checks if check.basis == self.basis)


def side_of(span: Span) -> Standing:
    low, high = span
    return "ahead" if low > 0 else "behind" if high < 0 else "unclear"


def clear_side(gain: Comparison) -> Standing:
    """A lead on the items that the bank paid is no lead if those that it returned could undo it."""
    sampled = side_of(gain.interval_minor)
    return sampled if side_of(gain.bounds_minor) == sampled else "unclear"


@dataclass(frozen=True)
class Examiner:
    plan: Plan
    panel: Panel
    groundwork: Groundwork
    evaluation: Evaluation

    def findings(self, part: Slice) -> list[Finding]:
        """Set each challenger against the first candidate, or a lone one against a baseline."""
        first, *challengers = self.panel.candidates
        if challengers:
            return [self._finding(part, one, first.key, [first, one]) for one in challengers]
        rival = FIXED_LIMIT if self.groundwork.limits.chosen_on_items else BANK
        return [self._finding(part, first, rival, [first])]

    def _finding(
        self, part: Slice, candidate: Candidate, rival: str, judges: list[Candidate]
    ) -> Finding:
        def check(basis: Basis, judge: Candidate, rival: str) -> Check:
            # A limit that was chosen by a wrong loss rate is too easy to beat at the right one.
            rival = MEASURED_LIMIT if rival == FIXED_LIMIT and basis != "assumed" else rival
            column = Column(self.evaluation, part, View(basis, judge.key), candidate.key)
            return Check(basis, judge.key, rival, column.against(rival))

        checks = [check(basis, judge, rival) for judge in judges for basis in BASES]
        disputed = self._the_log_settles_a_dispute(judges)
        tests = [one for one in checks if not (disputed and one.basis == "assumed")]
        side, doubts = clear_side(tests[0].gain), list[Doubt]()
        if not any(any((*one.gain.interval_minor, *one.gain.bounds_minor)) for one in tests):
            side = "tie"
        elif side != "unclear":
            doubts += _doubts_in(tests, side)
            if len(judges) > 1:
                doubts += self._doubts_about(candidate if side == "ahead" else judges[0])
            elif side == "ahead":
                of_the_bank = (check(basis, candidate, BANK).gain for basis in _DOUBTS)
                doubts += ["bank"] if any(gain.bounds_minor[1] < 0 for gain in of_the_bank) else []
                doubts += self._doubts_about(candidate)
        standing = "unclear" if doubts else side
        return Finding(
            candidate.key, rival, standing, tests[0].basis, list(dict.fromkeys(doubts)), checks
        )

    def _the_log_settles_a_dispute(self, judges: list[Candidate]) -> bool:
        """Say whether they assume different loss rates or days, which the log can measure."""
        economics = (judge.bundle.policy.definition.economics for judge in judges)
        assumed = {(one.loss_given_default, one.expected_days) for one in economics}
        return len(assumed) > 1 and self.groundwork.measured.figures.basis == "measured"

    def _doubts_about(self, leader: Candidate) -> Iterator[Doubt]:
        model = leader.bundle.model
        if leader.unproven:
            yield "no_skill"
        if model and model.manifest.training.last_day >= self.plan.first_date:
            yield "seen_in_training"


def _doubts_in(checks: list[Check], side: Standing) -> Iterator[Doubt]:
    for check in checks:
        sampled = side_of(check.gain.interval_minor)
        if check.basis in _DOUBTS and clear_side(check.gain) != side:
            yield _DOUBTS[check.basis]
        # Write-offs are too few to prove a lead, so they need only not disprove it.
        if check.basis == "realised" and sampled not in (side, "unclear"):
            yield "realised"
