"""The first step, or first pass: events change accounts in place, and requests become rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress
from operator import attrgetter
from typing import Literal, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.events import (
    MAX_ATTRIBUTES,
    REPEAT_WINDOW_DAYS,
    AccountEvent,
    AccountUpdate,
    DebitRequest,
)
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.core._kernels import validate
from paynopay_engine.core._kernels.account_tables import AccountTables, name_start
from paynopay_engine.core._kernels.apply_events import apply_events
from paynopay_engine.core._kernels.events import NOWHERE, EventKind, EventRow, Replayed, Status
from paynopay_engine.core._kernels.validate import Limits
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.core.event_rows import event_rows, rejection_of
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.layout import currency_number
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.features import attributes
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Table
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_engine.policy.compiled import CompiledPolicy

LARGEST_BATCH = 1_024  # so that no sum over a batch can overflow

_NO_ATTRIBUTES: dict[str, float] = {}
_TOO_LATE_SECONDS = REPEAT_WINDOW_DAYS * 86_400
_APPLIED, _TO_DECIDE, _REJECTED = Status.APPLIED.value, Status.TO_DECIDE.value, Status.FUTURE.value
_POSTING = EventKind.POSTING.value
_read_facts = EventRow.packer("taken_at", "time", "status", "new_day").unpack_from
_account_id, _own_attributes = attrgetter("account_id"), attrgetter("attributes")


class Admission(NamedTuple):
    """All that the first pass needs of a policy."""

    calendar: BusinessCalendar
    currencies: frozenset[str] = frozenset()
    reservation_days: int = RESERVATION_DAYS

    @classmethod
    def under(cls, policy: CompiledPolicy) -> Self:
        return cls(policy.calendar, policy.currencies, policy.definition.reservation_days)


class Batch(NamedTuple):
    """Events that have been applied. Their state must now keep the batch, or undo it."""

    state: PartitionState
    accounts: AccountTables
    # A row for each event.
    records: Sequence[LogRecord]
    rows: Table[EventRow]
    statuses: list[int]
    requests: RequestBatch  # those that are to be decided

    def rows_with(self, status: Status) -> list[int]:
        return list(compress(range(len(self.rows)), map(int(status).__eq__, self.statuses)))

    def rejections(self) -> Iterator[tuple[int, Rejection]]:
        """Give each rejected event's row, and why."""
        for row, status in enumerate(self.statuses if max(self.statuses) >= _REJECTED else ()):
            if status >= _REJECTED:
                currency = getattr(self.records[row].event, "currency", "")
                yield row, rejection_of(self.rows[row], currency)

    def settled_items(
        self, by: Literal["item_row", "settled_row"] = "item_row"
    ) -> dict[int, tuple[str, int]]:
        """Give the id and presentment of the item that each posting settled, by its row.

        The first pass matches a posting whatever we decided, and the second with what we paid.
        """
        rows = self.rows
        applied = (rows["kind"] == _POSTING) & (rows["status"] == _APPLIED)
        (postings,) = (applied & (rows[by] != NOWHERE)).nonzero()
        items = rows[by][postings]
        found = zip(
            postings.tolist(),
            items,
            self.accounts.items["presentment"][items].tolist(),
            strict=True,
        )
        return {row: (self.item_id(row, item), presentment) for row, item, presentment in found}

    def item_id(self, row: int, item_row: int) -> str:
        """Give the id of the item that an event names, or else of the one that it matched."""
        if named := getattr(self.records[row].event, "item_id", ""):
            return named
        start = name_start(self.accounts, self.rows["slot"][row], item_row)
        end = start + self.accounts.items["name_bytes"][item_row].item()
        return self.accounts.names[start:end].tobytes().decode()

    def reordered_balances(self) -> dict[int, int]:
        """Give the balance after each posting that was not the last of its instant, by its row."""
        (rows,) = self.rows["reordered"].nonzero()
        return dict(zip(rows.tolist(), self.rows["latest_minor"][rows].tolist(), strict=True))


def apply(
    state: PartitionState,
    records: Sequence[LogRecord],
    admission: Admission,
    *,
    most_fees: int = 0,
    replayed: Sequence[Replayed] = (),
    replaying: bool = False,
    packed: Table[EventRow] | None = None,
) -> Batch:
    """Apply records that each hold an account's event, and may go on to be charged `most_fees`.

    `replaying` is for events that were accepted once, perhaps under another policy, and
    `replayed` says what the topics hold for each. With the rows already `packed`, slots and days
    included, a posting's record may be that of any other of its kind.
    """
    events = cast("list[AccountEvent]", [record.event for record in records])
    if (rows := packed) is None:
        rows = event_rows(records)
        rows["slot"] = state.accounts.slots(list(map(_account_id, events)))
        rows["day"] = admission.calendar.days(rows["time"].tolist())
    if replayed:
        rows["replayed"] = replayed
    if state.pending:
        row_of = dict(zip(map(_account_id, events), range(len(events)), strict=True))
        for account_id in row_of.keys() & state.pending.keys():
            quotes = chain.from_iterable(state.pending[account_id].quotes.values())
            rows["pending_fees"][row_of[account_id]] = sum(len(one.fees) for one in quotes)
    accounts = state.accounts.begin_batch(rows, most_fees)

    debits = [event for event in events if type(event) is DebitRequest]
    names = np.frombuffer("".join([debit.item_id for debit in debits]).encode(), np.uint8)
    table, histories = RequestRow.zeros(len(debits)), np.empty(len(debits) * History.size, np.uint8)
    limits = Limits(
        _numbers_of(admission.currencies),
        admission.reservation_days,
        validate.MAX_OPEN_ITEMS,
        validate.MAX_RECENT_IDS,
        replaying or bool(replayed),
    )
    found = apply_events(accounts, rows, limits, table, histories, names)
    if found < len(debits):
        to_decide = (rows["status"] == _TO_DECIDE).tolist()
        debits = cast("list[DebitRequest]", list(compress(events, to_decide)))
        table, histories = table[:found], histories[: found * History.size]

    held: Sequence[attributes.Attributes]
    if state.attributes or AccountUpdate in map(type, events) or any(map(_own_attributes, debits)):
        own = (
            range(len(rows)) if packed is None else (rows["kind"] != _POSTING).nonzero()[0].tolist()
        )
        held, since = _apply_attributes(state, events, rows, own)
    else:
        held = since = [_NO_ATTRIBUTES] * found
    requests = RequestBatch(table, debits, held, since, histories)
    return Batch(state, accounts, records, rows, rows["status"].tolist(), requests)


@lru_cache(maxsize=16)
def _numbers_of(currencies: frozenset[str]) -> NDArray[np.uint32]:
    return np.array(list(map(currency_number, currencies)), np.uint32)


def _apply_attributes(
    state: PartitionState, events: list[AccountEvent], rows: Table[EventRow], wanted: Iterable[int]
) -> tuple[Sequence[attributes.Attributes], Sequence[attributes.Since]]:
    """Apply the updates, and give each request the attributes that held at its time."""
    found, data = [], rows.view(np.uint8).data
    for row in wanted:
        event, (taken_at, time, status, new_day) = (
            events[row],
            _read_facts(data, row * EventRow.size),
        )
        if not (new_day or status == _TO_DECIDE or type(event) is AccountUpdate):
            continue
        timeline = before = state.attributes.get(event.account_id, {})
        if isinstance(event, AccountUpdate) and status == _APPLIED:
            timeline = attributes.changed(timeline, time, event.attributes)
            timeline = attributes.without_removed(timeline, taken_at)
            if len(timeline) > MAX_ATTRIBUTES and attributes.count(timeline) > MAX_ATTRIBUTES:
                rows[row].status, timeline = Status.TOO_MANY_ATTRIBUTES, before
        elif new_day:
            timeline = attributes.without_removed(timeline, taken_at, time - _TOO_LATE_SECONDS)
        if timeline is not before:
            state.set_attributes(event.account_id, timeline)
        if isinstance(event, DebitRequest):
            found.append(attributes.at(timeline, time, event.attributes))
    return [held for held, _ in found], [since for _, since in found]
