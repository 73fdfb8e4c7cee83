"""What the first pass hands to the second: first requests, with what the bank had said up to each.

None of it depends on a decision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from paynopay_contracts.decisions import decision_digest
from paynopay_contracts.events import DebitRequest
from paynopay_engine.compiled import Bytes, Table, joined
from paynopay_engine.core.account import ACTIONS, currency_number
from paynopay_engine.core.attributes import Attributes
from paynopay_engine.core.history import HISTORY

CASE = np.dtype(
    [
        ("offset", "<i8"),
        ("day", "<i8"),
        ("balance_minor", "<i8"),
        ("open_items_today", "<i4"),
        ("open_today_minor", "<i8"),
        ("others_open", "?"),
        ("settled", "u1"),
        ("amount_minor", "<i8"),
        ("presentment", "<i4"),
        ("currency", "<u4"),
        ("force_pay", "?"),
    ]
)


class Case(Struct, gc=False):
    """One of them, for the tools that keep or sort them."""

    offset: int
    day: int
    balance_minor: int  # the newest among the request and the postings; no reservations
    open_items_today: int
    open_today_minor: int
    others_open: bool  # whether any other item is open, and so may hold a reservation
    settled: Literal["pay", "return"] | None  # the bank had already posted or closed the item
    request: DebitRequest
    attributes: Attributes
    history: bytes

    @property
    def uncovered(self) -> bool:
        """By the bank's events alone: the balance, less the day's earlier open requests."""
        short = self.request.amount_minor > self.balance_minor - self.open_today_minor
        return short and self.settled is None


@dataclass(frozen=True, slots=True)
class Cases:
    """Many of them, a row each."""

    table: Table
    requests: Sequence[DebitRequest]
    attributes: Sequence[Attributes]
    histories: Bytes
    decision_digests: bytes

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Self:
        requests = [case.request for case in cases]
        return cls(
            np.array([_row(case) for case in cases], CASE),
            requests,
            [case.attributes for case in cases],
            joined(case.history for case in cases),
            b"".join(decision_digest(r.account_id, r.item_id, r.presentment, 1) for r in requests),
        )

    def __len__(self) -> int:
        return len(self.requests)

    def __iter__(self) -> Iterator[Case]:
        histories = map(bytes, self.histories.reshape(-1, HISTORY.itemsize))
        for row, *rest in zip(
            self.table.tolist(), self.requests, self.attributes, histories, strict=True
        ):
            yield Case(*row[:6], ACTIONS[row[6]], *rest)  # type: ignore[call-arg]


def _row(case: Case) -> tuple[int, ...]:
    request = case.request
    return (
        case.offset,
        case.day,
        case.balance_minor,
        case.open_items_today,
        case.open_today_minor,
        case.others_open,
        ACTIONS.index(case.settled),
        request.amount_minor,
        request.presentment,
        currency_number(request.currency),
        request.force_pay,
    )
