"""Drives both passes over one partition's records. How the log is cut never shows in the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from math import inf
from operator import attrgetter
from traceback import extract_tb
from typing import get_args

import numpy as np

from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    Activate,
    BankEvent,
    Clock,
    DebitRequest,
    OperatorEvent,
    Override,
    Started,
)
from paynopay_engine import VERSION
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.compiler import CompileError
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.batch import LARGEST_BATCH, Admission, Batch, Part
from paynopay_engine.core.bundle import Bundle, BundleMissingError, FindBundle
from paynopay_engine.core.decisions.batch import DecisionBatch
from paynopay_engine.core.decisions.reviews import end_reviews, note_reviews, take_endings
from paynopay_engine.core.decisions.rounds import next_round, overdue_before
from paynopay_engine.core.operating import apply_operator_event, objection
from paynopay_engine.core.records import LogRecord, Rejection, event_types
from paynopay_engine.core.replay import Published, redo_decisions, replay_batch, with_decisions
from paynopay_engine.core.result import BatchResult
from paynopay_engine.core.state.partition import PartitionState, latest_start
from paynopay_engine.policy.calendar import LAST_TIME

_BANK_EVENTS, _OPERATOR_EVENTS = set(get_args(BankEvent)), set(get_args(OperatorEvent))


class Engine:
    """Decides one partition's events, on accounts that the caller has loaded into its state."""

    def __init__(
        self, state: PartitionState, bundle: Bundle, find_bundle: FindBundle, shadow: bool = False
    ) -> None:
        self.state, self.bundle, self._find_bundle = state, bundle, find_bundle
        self._shadow = shadow
        self._own_start: Started | None = None
        self._since = -inf

    def process(self, records: Sequence[LogRecord], *, replaying: bool = False) -> BatchResult:
        """Decide, apply or reject each record. An event on which the core fails is rejected.

        `replaying` is for events that were accepted once, perhaps under another policy. Raises
        BundleMissingError where the log makes a bundle live that this worker cannot load.
        """
        result, valid = BatchResult(events=len(records)), records
        if Rejection in event_types(records):
            valid = [record for record in records if not isinstance(record.event, Rejection)]
            for record in records:
                if isinstance(record.event, Rejection):
                    self._reject(record, record.event, result)
        for some in _in_batches(valid):
            if isinstance(some[0].event, OperatorEvent):
                self._operate(some[0], result, replaying)
                continue
            while some:
                now, later = next_round(some, self.state, self.bundle.policy)
                some = _without(self._take(now, result, replaying), later)
        result.sort()
        return result

    def replay(self, records: Sequence[LogRecord], published: Published) -> None:
        """Catch up with records that were processed before, deciding nothing again.

        Raises PaynopayError if a decision or a reject is missing from what was published.
        """
        if undecided := self.replay_loosely(records, published):
            raise self._unpublished(undecided[0].offset, "decision")

    def replay_loosely(self, records: Sequence[LogRecord], published: Published) -> list[LogRecord]:
        """Replay, but return the requests that have no decision. They hold no reservation."""
        accepted = list(with_decisions(records, published))
        for record, _ in accepted:
            if isinstance(record.event, Rejection):
                raise self._unpublished(record.offset, "reject")
        undecided, remaining = list[LogRecord](), (decision for _, decision in accepted)
        for some in _in_batches([record for record, _ in accepted]):
            decisions = list(islice(remaining, len(some)))
            if isinstance(some[0].event, OperatorEvent):
                if not self._objection(some[0], again=True):
                    apply_operator_event(some[0].event, self.state)
            else:
                admission = Admission.under(self.bundle.policy)
                batch = replay_batch(Part(self.state, some), admission, decisions)
                batch.close()
                asked = batch.rows_with(Status.TO_DECIDE)
                undecided += (some[row] for row in asked if not decisions[row])
        return undecided

    def resume(self, own_start: Started | None = None, since: float = -inf) -> None:
        """Take up the bundle that the log makes live, or raise BundleMissingError.

        `own_start` is this worker's `started` event, which counts before the partition reaches it.
        `since` is when the worker started.
        """
        self._own_start, self._since = own_start, since
        if not self.state.activations:
            self._follow_start(self.state.started)
            return
        live_id = self.state.activations[-1].bundle_id
        self.bundle = self._fitting(live_id)
        if self.bundle.id != live_id:  # a stand-in, which no promotion has checked
            self.bundle.check_currencies(self.state.exposure)

    def suppose(
        self, debit: DebitRequest, features: Mapping[str, float], probability: float | None
    ) -> BatchResult:
        """Process a request as if it had these features and this score, for a policy's examples."""
        part, policy = Part(self.state, [LogRecord(0, LAST_TIME, b"", debit)]), self.bundle.policy
        batch = Batch([part], Admission.under(policy), most_fees=len(policy.definition.fee))
        batch.requests.assume_features([features] * len(batch.requests))
        return second_pass(self.bundle, batch, [probability])

    def _take(self, records: Sequence[LogRecord], result: BatchResult, replaying: bool) -> set[int]:
        """Make one batch of them, and return the offsets of the events on which it failed.

        Those are found by halving, and rejected.
        """
        if not records:
            return set()
        parts = [Part(self.state, records)]
        done = _try_batch(self.bundle, parts, self._most_fees(records), replaying)
        if isinstance(done, BatchResult):
            result.add(done)
            return set()
        if len(records) == 1:
            self._reject(records[0], done, result)
            return {records[0].offset}
        half = len(records) // 2
        failed = self._take(records[:half], result, replaying)
        return failed | self._take(_without(failed, records[half:]), result, replaying)

    def _most_fees(self, records: Sequence[LogRecord]) -> int:
        """Count the policy's fees, or more if a review was quoted under a policy with more."""
        most = len(self.bundle.policy.definition.fee)
        answers = event_types(records) & {Override, Clock}
        for event in map(attrgetter("event"), records if answers else ()):
            if isinstance(event, (Override, Clock)) and (review := self.state.review_for(event)):
                most = max(most, review.fees)
        return most

    def _operate(self, record: LogRecord, result: BatchResult, replaying: bool) -> None:
        event = record.event
        assert isinstance(event, OperatorEvent)
        rejection = None if replaying else self._objection(record)
        if isinstance(event, Activate):
            self._end_overdue_reviews(record, result)
        try:
            if isinstance(event, Activate):
                self.bundle = self._fitting(event.bundle_id)
            elif isinstance(event, Started) and not (rejection or self.state.activations):
                self._follow_start(event)
        except PaynopayError as error:
            # Refusing a promotion keeps items flowing while `promote` tells of it. One from before
            # we started is nobody's to hear of, and a worker that starts does have its bundle.
            binding = isinstance(event, Started) or record.taken_at < self._since
            if binding and isinstance(error, BundleMissingError):
                raise
            rejection = Rejection("bundle_unusable", str(error))
        if rejection:
            self._reject(record, rejection, result)
        else:
            apply_operator_event(event, self.state)

    def _objection(self, record: LogRecord, *, again: bool = False) -> Rejection | None:
        calendar = self.bundle.policy.calendar
        return objection(record, self.state, calendar, shadow=self._shadow, again=again)

    def _end_overdue_reviews(self, activation: LogRecord, result: BatchResult) -> None:
        ended = BatchResult()
        for clocks in _in_batches(overdue_before(activation, self.state)):
            self._take(clocks, ended, replaying=False)
        # A review that cannot be ended must not stop a rollback. Its own clock reports the fault.
        result.add(replace(ended, rejects=[]))

    def _follow_start(self, start: Started | None) -> None:
        latest = latest_start([start, self.state.started, self._own_start])
        bundle = self._fitting(latest.bundle_id) if latest else self.bundle
        if not self._shadow:
            bundle.check_currencies(self.state.exposure)
        self.bundle = bundle

    def _fitting(self, bundle_id: str) -> Bundle:
        bundle = self._find_bundle(bundle_id)
        own, zone = bundle.policy.calendar.zone.key, self.bundle.policy.calendar.zone.key
        if own != zone:
            raise PaynopayError(
                f"bundle {bundle.id} counts days in {own}, and the accounts' state in {zone}"
            )
        return bundle

    def _reject(self, record: LogRecord, rejection: Rejection, result: BatchResult) -> None:
        result.rejects.append(record.reject(rejection, self.state.partition))

    def _unpublished(self, offset: int, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.state.partition}: offset {offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )


def process_batches(batches: Mapping[Engine, Sequence[LogRecord]]) -> Iterator[BatchResult]:
    """Do what each partition's `process` does, giving the results a batch at a time.

    A batch has a fixed cost of dozens of events, so small ones of the bank's own events are joined.
    """
    joined: dict[Engine, Part] = {}
    room = LARGEST_BATCH
    for engine, records in batches.items():
        alike = engine.bundle is next(iter(joined), engine).bundle
        fits = alike and 0 < len(records) <= room and event_types(records) <= _BANK_EVENTS
        if fits and not next_round(records, engine.state, engine.bundle.policy)[1]:
            joined[engine], room = Part(engine.state, records), room - len(records)
        else:
            yield from map(engine.process, in_batches(records, LARGEST_BATCH))
    if joined:
        bundle = next(iter(joined)).bundle
        done = _try_batch(bundle, [*joined.values()], len(bundle.policy.definition.fee), False)
        if isinstance(done, BatchResult):
            done.events = LARGEST_BATCH - room
            yield done
        else:
            yield from (engine.process(part.records) for engine, part in joined.items())


def _try_batch(
    bundle: Bundle, parts: Sequence[Part], most_fees: int, replaying: bool
) -> BatchResult | Rejection:
    """Make both passes. A batch that fails changes nothing."""
    try:
        admission = Admission.under(bundle.policy)
        return second_pass(
            bundle, Batch(parts, admission, most_fees=most_fees, replaying=replaying)
        )
    except (MemoryError, OSError, CompileError):  # no event is to blame for these
        raise
    except Exception as error:
        for state, _ in parts:
            state.undo_batch()
        # Its message is left out, since it may hold a balance.
        place = extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__} in {place.name}, line {place.lineno}"
        return Rejection("internal_error", f"paynopay {VERSION} failed on it: {fault}")


def second_pass(
    bundle: Bundle, batch: Batch, probabilities: Sequence[float | None] | None = None
) -> BatchResult:
    """Decide a batch's requests, end its reviews, and close it.

    A batch that holds an event about a review is of one partition.
    """
    counts = np.bincount(batch.rows["status"], minlength=Status.FUTURE.value).tolist()
    result = BatchResult(repeats=counts[Status.REPEAT])
    rejections = list(batch.rejections()) if len(counts) > Status.FUTURE else []
    if counts[Status.TO_DECIDE]:
        made = DecisionBatch(bundle, batch.requests, batch.accounts, batch.rows, probabilities)
        rows = batch.rows_with(Status.TO_DECIDE) if made.in_review else []
        note_reviews(
            batch, {rows[at]: parse_decision(made.published.decisions[at]) for at in made.in_review}
        )
        result.add_first_decisions(made)
    elif counts[Status.APPLIED]:
        redo_decisions(batch, {})
    if counts[Status.FOR_REVIEW]:
        endings, refused = take_endings(batch)
        rejections += refused
        result.overdue = sum(batch.records[ending.row].implied for ending in endings)
        for decision, labels in end_reviews(bundle, batch, endings) if endings else ():
            result.add_decision(decision, labels)
    for row, rejection in rejections:
        result.rejects.append(batch.records[row].reject(rejection, batch.state_of(row).partition))
    result.lapsed = int(batch.accounts.places["lapsed"].sum())
    batch.close()
    return result


def _in_batches(records: Sequence[LogRecord]) -> Iterator[Sequence[LogRecord]]:
    """Cut records into batches, with each operator's event alone in its own."""
    if event_types(records).isdisjoint(_OPERATOR_EVENTS):
        yield from in_batches(records, LARGEST_BATCH)
        return
    for alone, group in groupby(records, lambda record: type(record.event) in _OPERATOR_EVENTS):
        yield from in_batches(group, 1 if alone else LARGEST_BATCH)


def _without(offsets: set[int], records: Sequence[LogRecord]) -> Sequence[LogRecord]:
    return [record for record in records if record.offset not in offsets] if offsets else records
