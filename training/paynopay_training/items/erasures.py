"""Keeps erased accounts out of everything that is made from a log or a topic.

An `erase` event comes after the events that it takes back, so a reader looks for erasures first,
and then leaves those events out. A later event for the id opens a new account, as it does live.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from time import time

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    Clock,
    DebitRequest,
    Erase,
    ItemClosed,
    Override,
    Posting,
)
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.batching import BATCH_SIZE
from paynopay_engine.core import (
    Bundle,
    LogRecord,
    PartitionState,
    Request,
    RequestBatch,
    decide_historical,
    is_dated_ahead,
    observe,
    read_record,
)
from paynopay_engine.logfile import can_be_read_twice, is_parquet, read_blocks, read_lines
from paynopay_engine.parquet.files import ParquetLog
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.servers.erasures import accepted_erasures, erase_events, may_hold_erasure
from paynopay_engine.servers.log import Log, Message, read_span
from paynopay_engine.servers.publishing import account_of

_TASK = "Looking for erasures"


@dataclass(frozen=True)
class Terms:
    """What is known of how the bank decided."""

    calendar: BusinessCalendar
    currencies: Collection[str]
    policy: CompiledPolicy | None = None

    @classmethod
    def of(cls, policy: CompiledPolicy) -> "Terms":
        return cls(policy.calendar, policy.currencies, policy)


@dataclass(frozen=True)
class Erasures:
    """Those that took effect, in one file or one partition."""

    offsets: dict[str, int] = field(default_factory=dict)  # by account: of its last erasure
    # Of a file, by account: the id, presentment and time of each request that was erased.
    requests: dict[str, set[tuple[str, int, datetime]]] = field(default_factory=dict)
    pipe: Path | None = None  # which could not be searched

    def covers(self, account_id: str, offset: int) -> bool:
        return offset <= self.offsets.get(account_id, -1)

    def kept(self, records: Iterable[LogRecord]) -> Iterator[LogRecord]:
        if self.pipe:
            return _refusing_erasures(self.pipe, records)
        if not self.offsets:
            return iter(records)
        return (r for r in records if not self.covers(getattr(r.event, "account_id", ""), r.offset))

    def kept_decisions(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """For a file of decisions, whose offsets may be a topic's and not the log's lines.

        A request that was sent again after the erasure has a second decision, which is kept.
        """
        waiting = {account_id: set(keys) for account_id, keys in self.requests.items()}
        reopened = set[tuple[str, str, int]]()  # the items of the new accounts
        for one in decisions:
            if one.account_id in self.offsets:
                item = one.account_id, one.item_id, one.presentment
                request = one.item_id, one.presentment, one.time
                if one.revision == 1 and request in waiting[one.account_id]:
                    waiting[one.account_id].remove(request)
                    reopened.discard(item)
                elif one.revision == 1:
                    reopened.add(item)
                if item not in reopened:
                    continue
            yield one


def erasures_in_file(log: Path, terms: Terms) -> Erasures:
    """A log with none is only searched for the word, which costs little beside parsing it."""
    if not can_be_read_twice(log):
        return Erasures(pipe=log)
    if is_parquet(log):
        parquet = ParquetLog.open(log)
        if not (accounts := parquet.erased_accounts()):
            return Erasures()
        lines = partial(parquet.lines, _TASK, accounts)
    elif any(may_hold_erasure(block) for _, block in read_blocks(log, _TASK)):
        lines = partial(read_lines, log, _TASK)
    else:
        return Erasures()
    now = time()
    return _judged(lambda: ((number, now, line) for number, line in lines()), terms)


def erasures_in_topic(
    log: Log, partition: int, span: range, terms: Terms | None = None
) -> Erasures:
    """An erasure took effect unless a worker rejected it.

    With `terms`, a partition on which no worker has decided anything is judged as a file is.
    """

    def read() -> Iterable[Message]:
        return read_span(log, "events", partition, span)

    if terms and not log.span("decisions", partition):
        return _judged(read, terms)
    accepted = accepted_erasures(log, partition, read())
    return Erasures({erasure.account_id: erasure.offset for erasure in accepted})


def _refusing_erasures(pipe: Path, records: Iterable[LogRecord]) -> Iterator[LogRecord]:
    for record in records:
        if isinstance(record.event, Erase):
            raise PaynopayError(
                f"{pipe}, line {record.offset} erases an account, whose earlier events can be left"
                " out only of a log that can be read twice. Save it to a file, and give that"
            )
        yield record


def _judged(read: Callable[[], Iterable[Message]], terms: Terms) -> Erasures:
    """Tell which erasures took effect from the events alone."""
    accounts = {erasure.account_id: _Account(terms) for erasure in erase_events(read())}
    if not accounts:
        return Erasures()
    state = PartitionState()
    records = (read_record(*message) for message in read() if account_of(message[2]) in accounts)
    for batch in _batches_ending_at_erasures(records):
        seen = dict(observe(batch, terms.calendar, terms.currencies, state))
        for record in batch:
            account_id = getattr(record.event, "account_id", "")
            if account_id and accounts[account_id].take(record, seen.get(record.offset)):
                state.erase(account_id)
    erased = {key: one for key, one in accounts.items() if one.erasures}
    return Erasures(
        {key: one.erasures[-1] for key, one in erased.items()},
        {key: one.erased_requests() for key, one in erased.items()},
    )


def _batches_ending_at_erasures(records: Iterable[LogRecord]) -> Iterator[list[LogRecord]]:
    batch: list[LogRecord] = []
    for record in records:
        batch.append(record)
        if len(batch) == BATCH_SIZE or isinstance(record.event, Erase):
            yield batch
            batch = []
    yield batch


class _Account:
    """Workers refuse to erase an account while an item is in review, or paid and not yet posted.

    A log holds no decisions. So an erasure counts as refused only where the events show such an
    item, whichever model was live: it was covered, or the bank later posts it or ends its review.
    """

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.erasures: list[int] = []  # the offsets of those that took effect
        self._requests: list[tuple[int, DebitRequest]] = []
        self._open: dict[tuple[str, int], Request] = {}  # by id and presentment
        # The items that the last erasure met, each with whether a reservation would still stand.
        self._met: dict[str, bool] = {}

    def take(self, record: LogRecord, seen: object) -> bool:
        """Take an event with what `observe` made of it, and say whether it erases the account."""
        event = record.event
        if isinstance(event, Erase):
            return self._erase(record, event)
        if isinstance(seen, Request):
            self._requests.append((record.offset, seen.debit))
            self._met.pop(seen.debit.item_id, None)  # the new account may use the id again
            if not seen.settled:
                self._open[seen.debit.item_id, seen.debit.presentment] = seen
        elif isinstance(seen, ItemClosed) or (isinstance(seen, Posting) and seen.outcome):
            self._open.pop((seen.item_id or "", seen.presentment or 1), None)
        if self._shows_last_erasure_refused(event):
            self.erasures.pop()
            self._met = {}
        return False

    def _shows_last_erasure_refused(self, event: object) -> bool:
        if isinstance(event, Posting):
            return event.outcome == "posted" and self._met.get(event.item_id or "", False)
        return isinstance(event, Override | Clock) and event.item_id in self._met

    def erased_requests(self) -> set[tuple[str, int, datetime]]:
        before = (debit for offset, debit in self._requests if offset < self.erasures[-1])
        return {(debit.item_id, debit.presentment, debit.time) for debit in before}

    def _erase(self, record: LogRecord, event: Erase) -> bool:
        if is_dated_ahead(event, record.taken_at):
            return False
        policy = self._terms.policy
        days = policy.max_reservation_days if policy else RESERVATION_DAYS
        since = self._terms.calendar.day(event.time) - days if record.is_timely else 0
        waiting = list(self._open.values())
        if self._any_paid([one for one in waiting if one.day >= since]):
            return False
        self.erasures.append(record.offset)
        self._met, self._open = {one.debit.item_id: one.day >= since for one in waiting}, {}
        return True

    def _any_paid(self, requests: list[Request]) -> bool:
        """Only a mandatory rule, such as for a blocked account, returns a covered item."""
        certain = [one for one in requests if one.covered or one.debit.force_pay]
        if not (certain and self._terms.policy):
            return bool(certain)
        rules = Bundle("", self._terms.policy, None)
        choices = decide_historical(rules, RequestBatch.of(certain), PartitionState())
        return bool((choices["paid"] | choices["reviewed"]).any())
