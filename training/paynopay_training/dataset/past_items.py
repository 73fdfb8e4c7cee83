"""A past request as the engine saw it, with what became of it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from paynopay_engine.core import Request, RequestBatch, added_overdraft_minor
from paynopay_training.dataset.labels import Window
from paynopay_training.dataset.run_off import Flow, RunOff
from paynopay_training.models.arrays import Matrix

ItemOutcome = Literal["cured", "not_cured", "unobserved", "cancelled", "immature"]
KNOWN_OUTCOMES: tuple[ItemOutcome, ...] = ("cured", "not_cured")


class Exposure(NamedTuple):
    """The overdraft that paying an item adds, and how it ended."""

    overdraft_minor: int
    outcome: ItemOutcome
    run_off: RunOff | None

    def flows(self, last_day: int) -> list[Flow]:
        """Say what had become of it by this day. An item with no outcome has no flows."""
        if not self.run_off or self.outcome not in KNOWN_OUTCOMES:
            return []
        return self.run_off.flows(self.overdraft_minor, last_day, cured=self.outcome == "cured")


class PastItem(Struct, gc=False):
    request: Request
    window_end: int
    outcome: ItemOutcome = "immature"
    run_off: RunOff | None = None  # if the bank posted it

    @property
    def has_outcome(self) -> bool:
        return self.outcome in KNOWN_OUTCOMES

    @property
    def exposure(self) -> Exposure:
        amount_minor, balance_minor = (
            self.request.debit.amount_minor,
            self.request.balance_used_minor,
        )
        return Exposure(
            added_overdraft_minor(amount_minor, balance_minor), self.outcome, self.run_off
        )

    @property
    def can_be_evaluated(self) -> bool:
        """Whether strategies decide it. The log does not show why a covered item was returned."""
        return self.has_outcome or (self.outcome == "unobserved" and self.request.uncovered)


def outcome_of(window: Window, last_day_of_data: int) -> ItemOutcome:
    label: ItemOutcome = window.label(last_day_of_data).value
    return "cancelled" if label == "unobserved" and window.closed == "cancelled" else label


def features_of(requests: Sequence[Request]) -> Matrix:
    return RequestBatch.of(requests).features
