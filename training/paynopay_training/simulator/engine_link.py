"""The synthetic bank's link to the real engine: events go in, and verdicts come back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from time import time

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import BankEvent, Clock, DebitRequest
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import (
    BatchResult,
    Engine,
    Lineup,
    LogRecord,
    PartitionState,
    deadline_clock,
    overdue,
)
from paynopay_training.simulator.accounts import ItemKey, Verdict, Verdicts
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.in_charge import EngineInCharge, OnObeyed

_MAX_BACKLOG = 50  # events of one account
_CLOCKS = timedelta(hours=6)  # after midnight, by when a grace's late postings have come


class EngineLink:
    """Feeds one engine each account's events in order.

    The engine unpacks an account once for each batch that it is in, and no account's events bear
    on another's. So events wait in a backlog until their account needs a verdict, or has many.
    """

    def __init__(self, in_charge: EngineInCharge, on_obeyed: OnObeyed | None) -> None:
        self._in_charge, self._on_obeyed = in_charge, on_obeyed
        registry = BundleRegistry(None, *in_charge.bundles)
        self._engine = Engine(PartitionState(), in_charge.bundle, registry)
        if trial := in_charge.trial:
            self._engine.lineup = Lineup.of(trial, registry)
        self._backlogs = defaultdict[str, list[BankEvent | Clock]](list)
        self._charges = defaultdict[str, list[tuple[ItemKey, int]]](list)  # yet to be posted
        self._next_offset = 1
        self._obeyed = set[str]()  # the decisions whose pending fees the bank will post
        self._started_at = time()

    def morning(self, day: Day, events: Sequence[BankEvent]) -> Mapping[str, Verdicts]:
        """Take the day's events up to its requests, and give the verdicts to obey, by account."""
        self._queue(day, events)
        deciding = self._in_charge.decides_on(day)
        asking = [e.account_id for e in events if deciding and isinstance(e, DebitRequest)]
        state, verdicts = self._engine.state, defaultdict[str, dict[ItemKey, Verdict]](dict)
        for deadline in overdue(state.fee_deadlines, (day.midnight + _CLOCKS).timestamp()):
            self._backlogs[deadline[0]].append(deadline_clock(*deadline))
        decisions = self._send(dict.fromkeys([*asking, *state.pending])).decisions
        for decision in decisions if deciding else ():
            verdict = Verdict(decision.action == "pay", decision.total_fees_minor)
            verdicts[decision.account_id][decision.item_id, decision.presentment] = verdict
            if self._on_obeyed and decision.time >= day.midnight:
                self._on_obeyed(decision)
        return verdicts

    def awaits_charges(self, account_id: str) -> bool:
        return account_id in self._engine.state.pending or account_id in self._charges

    def take_charges(self, account_id: str) -> list[tuple[ItemKey, int]]:
        return self._charges.pop(account_id, [])

    def afternoon(self, day: Day, events: Sequence[BankEvent]) -> None:
        """Take the rest of the day's events."""
        self._queue(day, events)
        self._send([key for key, backlog in self._backlogs.items() if len(backlog) > _MAX_BACKLOG])

    def _queue(self, day: Day, events: Sequence[BankEvent]) -> None:
        # After its last day, the engine has only its pending fees to follow.
        is_over = day.midnight.date() > (self._in_charge.last_date or date.max)
        for event in events if self._engine.state.pending or not is_over else ():
            is_asked = isinstance(event, DebitRequest)
            if not is_over or (event.account_id in self._engine.state.pending and not is_asked):
                self._backlogs[event.account_id].append(event)

    def _send(self, account_ids: Iterable[str]) -> BatchResult:
        events = [
            event for account_id in account_ids for event in self._backlogs.pop(account_id, ())
        ]
        # The engine reads a record's bytes only to quote them in a reject.
        records = [
            LogRecord(offset, self._started_at, b"", event)
            for offset, event in enumerate(events, self._next_offset)
        ]
        result = self._engine.process(records)
        if result.rejects:
            reject = result.rejects[0]
            event = events[reject.source_offset - self._next_offset]
            raise PaynopayError(
                f"the engine rejected an event of {event.account_id} on {event.time.date()}:"
                f" {reject.detail}"
            )
        self._next_offset += len(records)
        # What it made of the officers' items, before its first day, is charged to nobody.
        for decision in result.decisions if self._engine.state.pending or result.charges else ():
            if decision.pending_fees and decision.time.date() >= self._in_charge.first_date:
                self._obeyed.add(decision.decision_id)
        for charge in result.charges:
            if self._on_obeyed and charge.decision_id in self._obeyed:
                self._on_obeyed(charge)
            if charge.total_fees_minor and charge.decision_id in self._obeyed:
                key = charge.item_id, charge.presentment
                self._charges[charge.account_id].append((key, charge.total_fees_minor))
        return result
