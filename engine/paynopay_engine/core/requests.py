"""What the first pass hands to the second: first requests, with what the bank had said up to each.

None of it depends on a decision.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
import orjson
from msgspec import Struct
from numpy.typing import ArrayLike

from paynopay_contracts.decisions import item_digest, part_digest
from paynopay_contracts.events import DebitRequest
from paynopay_engine.core._kernels.features import FEATURE_ROW, fill_features
from paynopay_engine.core._kernels.history import sum_up_all
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.core.state.layout import Outcome, currency_number
from paynopay_engine.features.attributes import Attributes, Since, fresh
from paynopay_engine.features.catalogue import COLUMN, Matrix
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Bytes, Integers, Table, join_bytes
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy

_SHARED = (
    *("offset", "day", "balance_minor", "open_items_today", "open_today_minor", "others_open"),
    "balance_unknown",
)
_ALL_UNKNOWN = np.full(len(COLUMN), np.nan, np.float32).tobytes()
_pack = RequestRow.packer(
    *("day", "amount_minor", "presentment", "balance_minor", "open_items_today"),
    *("open_today_minor", "balance_unknown", "linked_minor", "incoming_minor"),
    *("offset", "time", "currency", "item_digest"),
    *("force_pay", "no_review", "hold", "without_balance", "others_open", "outcome"),
).pack


class Request(Struct, gc=False):
    """One request, for the tools that keep or sort them."""

    debit: DebitRequest
    attributes: Attributes
    attributes_since: Since
    history: bytes
    offset: int
    day: int
    balance_minor: int  # the newest among the request and the postings; no reservations
    open_items_today: int = 0
    open_today_minor: int = 0
    others_open: bool = False  # whether any other item may hold a reservation
    balance_unknown: bool = False  # no event has given one
    outcome: Outcome = Outcome.OPEN

    @property
    def settled(self) -> bool:
        """Whether the bank had already posted or closed the item."""
        return self.outcome != Outcome.OPEN

    @property
    def balance_used_minor(self) -> int:
        """The balance with its savings and incoming credits, less the day's open requests."""
        unposted_minor = self.debit.linked_minor + self.debit.incoming_minor
        return self.balance_minor + unposted_minor - self.open_today_minor

    @property
    def uncovered(self) -> bool:
        short = self.debit.amount_minor > self.balance_used_minor
        return short and not (self.settled or self.balance_unknown)

    @property
    def covered(self) -> bool:
        return not (self.uncovered or self.settled or self.balance_unknown)

    def fresh_attributes(self, max_age_days: Mapping[str, int]) -> Attributes:
        time = self.debit.time.timestamp()
        return fresh(self.attributes, self.attributes_since, time, max_age_days)

    def effective_policy(self, policy: CompiledPolicy) -> EffectivePolicy:
        held = self.fresh_attributes(policy.definition.attribute_max_age_days)
        return policy.effective_for(self.debit.currency, self.debit.item_type, held, self.day)


@dataclass
class RequestBatch:
    """Many requests, a row each."""

    table: Table[RequestRow]
    debits: Sequence[DebitRequest]
    attributes: Sequence[Attributes]
    attributes_since: Sequence[Since]
    histories: Bytes

    @classmethod
    def of(cls, requests: Sequence[Request], features: Matrix | None = None) -> Self:
        """Gather requests. With their features already known, they need no histories."""
        debits = [request.debit for request in requests]
        batch = cls(
            RequestRow.join(map(_row, requests)),
            debits,
            [request.attributes for request in requests],
            [request.attributes_since for request in requests],
            join_bytes(request.history for request in requests),
        )
        if features is not None:
            batch.features = features
        return batch

    @classmethod
    def on_day(cls, day: int, histories: Table[History]) -> Self:
        """Make a request of no item for each history, for the features of the account alone."""
        table = RequestRow.zeros(len(histories))
        table["day"], table["amount_minor"] = day, 1
        return cls(table, (), (), (), histories.view(np.uint8))

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Request]:
        histories = map(bytes, self.histories.reshape(len(self), -1) if len(self) else ())
        shared = [self.table[name].tolist() for name in _SHARED]
        outcomes = map(Outcome, self.table["outcome"].tolist())
        own = self.debits, self.attributes, self.attributes_since, histories
        return map(Request, *own, *shared, outcomes)

    @cached_property
    def features(self) -> Matrix:
        """The catalogue's features, in its order. NaN stands for unknown."""
        cells = bytearray(_ALL_UNKNOWN) * len(self.table)
        fill_features(
            np.frombuffer(cells, FEATURE_ROW), self.table, self.histories, History.zeros(1)
        )
        return np.ndarray((len(self.table), len(COLUMN)), np.float32, cells)

    def named_features(self, row: int) -> dict[str, float | None]:
        """Give one request's features as a decision would show them."""
        values = orjson.loads(orjson.dumps(self.features[row], option=orjson.OPT_SERIALIZE_NUMPY))
        return dict(zip(COLUMN, values, strict=True))

    def assume_features(self, known: Iterable[Mapping[str, float | None]]) -> None:
        """Put these values, request by request, in place of those that the histories give."""
        for row, values in enumerate(known):
            for name in values.keys() & COLUMN.keys():
                self.features[row, COLUMN[name]] = values[name]

    def daily_closes(self) -> Matrix:
        """Give each account's closing balances, by the number of days before its request."""
        copies = History.read(bytearray(self.histories.data))
        sum_up_all(copies, self.table["day"].copy())
        return copies["daily_close"]

    def take(self, rows: Integers, histories: Table[History] | None = None) -> Self:
        """Copy these rows, any number of times each: on other histories, or with their features."""
        own: Iterable[Sequence[Any]] = self.debits, self.attributes, self.attributes_since
        wanted = rows.tolist()
        debits, attributes, since = (list(map(one.__getitem__, wanted)) for one in own)
        taken = type(self)(self.table.take(rows), debits, attributes, since, join_bytes([]))
        if histories is None:
            taken.features = self.features.take(rows, axis=0)
        else:
            taken.histories = histories.view(np.uint8)
        return taken

    def with_column(self, name: str, values: ArrayLike) -> Self:
        """Copy the batch with one column of its table changed, and its features as they were."""
        changed = copy(self)
        changed.table, changed.features = self.table.copy(), self.features
        changed.table[name] = values
        return changed

    def fresh_attributes(self, max_age_days: Mapping[str, int]) -> Sequence[Attributes]:
        if not max_age_days:
            return self.attributes
        times = self.table["time"].tolist()
        return list(map(fresh, self.attributes, self.attributes_since, times, repeat(max_age_days)))


def _row(request: Request) -> bytes:
    debit = request.debit
    return _pack(
        request.day,
        debit.amount_minor,
        debit.presentment,
        request.balance_minor,
        request.open_items_today,
        request.open_today_minor,
        request.balance_unknown,
        debit.linked_minor,
        debit.incoming_minor,
        request.offset,
        debit.time.timestamp(),
        currency_number(debit.currency),
        part_digest(
            item_digest(debit.account_id, debit.item_id, debit.presentment), debit.increment
        ),
        debit.force_pay,
        debit.no_review,
        debit.hold,
        debit.available_minor is None,
        request.others_open,
        request.outcome,
    )
