"""A past request as the engine saw it, with what became of it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from paynopay_engine.core import Request, RequestBatch
from paynopay_training.dataset.labels import Window
from paynopay_training.models.arrays import Matrix

ItemOutcome = Literal["cured", "not_cured", "unobserved", "cancelled", "immature"]


class PastItem(Struct, gc=False):
    request: Request
    window_end: int
    outcome: ItemOutcome = "immature"

    @property
    def has_outcome(self) -> bool:
        return self.outcome in ("cured", "not_cured")

    @property
    def can_be_evaluated(self) -> bool:
        """Whether strategies decide it. The log does not show why a covered item was returned."""
        return self.has_outcome or (self.outcome == "unobserved" and self.request.uncovered)


def outcome_of(window: Window, last_day_of_data: int) -> ItemOutcome:
    label: ItemOutcome = window.label(last_day_of_data).value
    return "cancelled" if label == "unobserved" and window.closed == "cancelled" else label


def features_of(requests: Sequence[Request]) -> Matrix:
    return RequestBatch.of(requests).features
