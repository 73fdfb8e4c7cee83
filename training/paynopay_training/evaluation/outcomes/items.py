"""The items that met an overdraft, each as its last revision left it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum

from paynopay_contracts.decisions import Action, Decision, item_key
from paynopay_contracts.policy import Economics
from paynopay_engine.features.attributes import Attributes
from paynopay_training.dataset.past_items import Exposure, ItemOutcome
from paynopay_training.dataset.run_off import RunOff
from paynopay_training.evaluation.exploration import Draw, draw_of


class ItemStatus(StrEnum):
    """Where a decided item stands."""

    CURED = "cured"
    NOT_CURED = "not_cured"
    IMMATURE = "immature"  # paid, and its window has not ended
    RETURNED = "returned"
    NEVER_POSTED = "never_posted"  # paid, and the bank did not post it
    IN_REVIEW = "in_review"


OUTCOMES: dict[ItemStatus, ItemOutcome] = {
    ItemStatus.CURED: "cured",
    ItemStatus.NOT_CURED: "not_cured",
}


@dataclass(slots=True)
class FinalDecision:
    """What is kept of an item's decisions until its request is found."""

    requested: datetime | None  # unknown when revision 1 is gone
    bundle_id: str  # of the bundle that scored it; another may have been live when its review ended
    probability: float | None
    draw: Draw | None
    overdraft_minor: int = 0
    revision: int = 0
    action: Action = "review"
    fees_minor: int = 0  # before tax, which is not income
    fees_with_tax_minor: int = 0
    fees_charged: int = 0

    def revise(self, decision: Decision) -> None:
        if decision.revision > self.revision:
            self.revision, self.action = decision.revision, decision.action
            self.overdraft_minor = decision.added_overdraft_minor
            self.fees_minor = sum(fee.amount_minor for fee in decision.fees)
            self.fees_with_tax_minor = decision.total_fees_minor
            self.fees_charged = sum(fee.amount_minor > 0 for fee in decision.fees)


@dataclass(frozen=True, slots=True)
class Item:
    account_id: str
    currency: str
    day: date  # of the request
    decision: FinalDecision
    economics: Economics
    status: ItemStatus
    run_off: RunOff | None  # if the bank posted it
    attributes: Attributes
    in_training: bool  # its model had learnt from its day

    @property
    def posted(self) -> bool:
        return self.run_off is not None

    @property
    def exposure(self) -> Exposure:
        outcome = OUTCOMES.get(self.status, "unobserved")
        return Exposure(self.decision.overdraft_minor, outcome, self.run_off)

    @property
    def weight(self) -> float:
        """The number of items that it stands for: more than 1 if chance chose to pay it."""
        return 1 / self.decision.draw.chance if self.decision.draw else 1


# By account and item. An id may be used again once the repeat window has passed, hence a list.
FinalDecisions = dict[str, dict[str, list[FinalDecision]]]


def final_decisions(decisions: Iterable[Decision]) -> FinalDecisions:
    decided: FinalDecisions = {}
    for decision in decisions:
        # The balance may move either way while an item waits for review.
        if not (decision.added_overdraft_minor or decision.review or decision.revision > 1):
            continue
        key = item_key(decision.item_id, decision.presentment)
        uses = decided.setdefault(decision.account_id, {}).setdefault(key, [])
        requested = decision.time if decision.revision == 1 else None
        if not uses or (requested and all(use.requested != requested for use in uses)):
            bundle_id = sys.intern(decision.bundle_id)
            uses.append(
                FinalDecision(requested, bundle_id, decision.probability, draw_of(decision))
            )
        uses[-1].revise(decision)
    for uses in (uses for own in decided.values() for uses in own.values()):
        uses[:] = [use for use in uses if use.overdraft_minor]
    return decided
