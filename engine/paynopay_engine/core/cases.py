"""What the first pass hands to the second: first requests, with what the bank had said up to each.

None of it depends on a decision.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from paynopay_contracts.decisions import item_digest
from paynopay_contracts.events import DebitRequest
from paynopay_engine.compiled import Bytes, Table, joined
from paynopay_engine.core.account import ACTIONS, currency_number
from paynopay_engine.core.attributes import Attributes, Since, fresh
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
        ("in_doubt_minor", "<i8"),  # for a look back at a published decision
        # For an item that is decided again, because its review ends.
        ("ending", "u1"),
        ("choice", "u1"),  # the officer's, or the default
        ("mandatory", "?"),  # a mandatory rule asked for the review
    ]
)
BY_OFFICER, BY_DEADLINE = 1, 2


class Case(Struct, gc=False):
    """One of them, for the tools that keep or sort them."""

    offset: int
    day: int
    balance_minor: int  # the newest among the request and the postings; no reservations
    open_items_today: int
    open_today_minor: int
    others_open: bool  # whether any other item may hold a reservation
    settled: Literal["pay", "return"] | None  # the bank had already posted or closed the item
    request: DebitRequest
    attributes: Attributes
    attributes_since: Since
    history: bytes

    def fresh_attributes(self, max_age_days: Mapping[str, int]) -> Attributes:
        time = self.request.time.timestamp()
        return fresh(self.attributes, self.attributes_since, time, max_age_days)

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
    attributes_since: Sequence[Since]
    histories: Bytes
    item_digests: Sequence[bytes]

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Self:
        requests = [case.request for case in cases]
        return cls(
            np.array([_row(case) for case in cases], CASE),
            requests,
            [case.attributes for case in cases],
            [case.attributes_since for case in cases],
            joined(case.history for case in cases),
            [item_digest(r.account_id, r.item_id, r.presentment) for r in requests],
        )

    def with_fresh_attributes(self, max_age_days: Mapping[str, int]) -> Self:
        if not max_age_days:
            return self
        held = zip(self.attributes, self.attributes_since, self.requests, strict=True)
        kept = [fresh(all_, since, r.time.timestamp(), max_age_days) for all_, since, r in held]
        return replace(self, attributes=kept)

    def __len__(self) -> int:
        return len(self.requests)

    def __iter__(self) -> Iterator[Case]:
        histories = map(bytes, self.histories.reshape(-1, HISTORY.itemsize))
        columns = self.requests, self.attributes, self.attributes_since, histories
        for row, *rest in zip(self.table.tolist(), *columns, strict=True):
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
        *(0, 0, 0, False),
    )
