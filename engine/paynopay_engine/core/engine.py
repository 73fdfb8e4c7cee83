"""Cuts one partition's records into batches for the core's steps. How never shows in the result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import groupby, islice
from math import inf
from operator import attrgetter
from traceback import extract_tb
from typing import get_args

from msgspec.structs import replace

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    Activate,
    Clock,
    DebitRequest,
    Inquiry,
    OperatorEvent,
    Override,
    Started,
)
from paynopay_contracts.replies import Reply
from paynopay_engine import VERSION
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.compiler import CompileError
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, apply
from paynopay_engine.core.bundle import Bundle, BundleMissingError, FindBundle
from paynopay_engine.core.limits import account_limits
from paynopay_engine.core.operating import apply_operator_event, objection
from paynopay_engine.core.questions import dry_run_answers, in_turns, reply_to_inquiry
from paynopay_engine.core.records import DryRun, LogRecord, Rejection, event_types
from paynopay_engine.core.replay import Published, redo_charges, replay_batch, with_decisions
from paynopay_engine.core.result import BatchResult
from paynopay_engine.core.rounds import next_round, overdue_before
from paynopay_engine.core.score import given_scores
from paynopay_engine.core.state.partition import PartitionState, latest_start
from paynopay_engine.core.steps import finish, take_batch
from paynopay_engine.policy.calendar import LAST_TIME

_OPERATOR_EVENTS = set(get_args(OperatorEvent))
_NO_EVENTS_FAULT = MemoryError, OSError, CompileError  # no event is to blame for these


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
        """Decide, apply, answer or reject each record. One on which the core fails is rejected.

        `replaying` is for events that were accepted once, perhaps under another policy. Raises
        BundleMissingError where the log makes a bundle live that this worker cannot load.
        """
        results, valid, kinds = list[BatchResult](), records, event_types(records)
        if Rejection in kinds:
            valid = [record for record in records if not isinstance(record.event, Rejection)]
            for record in records:
                if isinstance(record.event, Rejection):
                    results.append(self._rejected(record, record.event))
        for events, questions in in_turns(valid, kinds):
            for some in _in_batches(events, kinds):
                if type(some[0].event) in _OPERATOR_EVENTS:
                    self._operate(some[0], results, replaying)
                    continue
                while some:
                    now, later = next_round(some, self.state, self.bundle.policy)
                    some = _without(self._take(now, results, replaying), later)
            if questions:
                results += self._answer_or_reject(questions)
        result = results[0] if results else BatchResult()
        for other in results[1:]:
            result.add(other)
        result.events = len(records)
        result.sort()
        return result

    def replay(self, records: Sequence[LogRecord], published: Published) -> None:
        """Catch up with records that were processed before, deciding nothing again.

        Raises PaynopayError if a decision, a charge or a reject is missing from what was published.
        """
        for record, kind in self.replay_loosely(records, published):
            raise self._unpublished(record.offset, kind)

    def replay_loosely(
        self, records: Sequence[LogRecord], published: Published
    ) -> list[tuple[LogRecord, str]]:
        """Replay, but list each record that lacks its "decision" or a "charge".

        Such a request holds no reservation, and such a fee stays pending.
        """
        accepted = list(with_decisions(records, published))
        for record, _ in accepted:
            if isinstance(record.event, Rejection):
                raise self._unpublished(record.offset, "reject")
        lacking, remaining = list[tuple[LogRecord, str]](), (decision for _, decision in accepted)
        for some in _in_batches([record for record, _ in accepted], event_types(records)):
            decisions = list(islice(remaining, len(some)))
            if isinstance(some[0].event, OperatorEvent):
                if not self._objection(some[0], again=True):
                    apply_operator_event(some[0].event, self.state)
            else:
                admission = Admission.under(self.bundle.policy)
                batch, opened = replay_batch(self.state, some, admission, decisions)
                uncharged = redo_charges(batch, opened, admission.calendar, published)
                self.state.keep_batch()
                asked = batch.rows_with(Status.TO_DECIDE)
                lacking += ((some[row], "decision") for row in asked if not decisions[row])
                lacking += ((record, "charge") for record in uncharged)
        return lacking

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
        records, policy = [LogRecord(0, LAST_TIME, b"", debit)], self.bundle.policy
        most_fees = len(policy.definition.fee)
        batch = apply(self.state, records, Admission.under(policy), most_fees=most_fees)
        if not batch.requests.debits:
            return finish(self.bundle, batch, None)
        batch.requests.assume_features([features])
        scores = given_scores(self.bundle, batch.requests, [probability])
        return finish(self.bundle, batch, scores, explore=False)

    def on_copies(self, account_ids: Iterable[str]) -> "Engine":
        """Make an engine whose work leaves this one's state as it is."""
        trial = copy(self)
        trial.state = self.state.copy_of(account_ids)
        return trial

    def _answer_or_reject(self, questions: Sequence[LogRecord]) -> list[BatchResult]:
        try:
            return [self._answer(questions)]
        except _NO_EVENTS_FAULT:
            raise
        except Exception as error:
            if len(questions) == 1:
                return [self._rejected(questions[0], _internal_error(error))]
        return [result for one in questions for result in self._answer_or_reject([one])]

    def _answer(self, questions: Sequence[LogRecord]) -> BatchResult:
        """Answer questions, each of which is about another account."""
        result, requests = BatchResult(), dict[str, LogRecord]()
        for_limits = list[tuple[int, Inquiry]]()
        for record in questions:
            if isinstance(event := record.event, Inquiry) and not event.item_id:
                for_limits.append((record.offset, event))
            elif not isinstance(event, DryRun):
                result.replies.append(reply_to_inquiry(record, self.state))
            elif rejection := record.rejection:
                result.rejects.append(record.reject(rejection, self.state.partition))
            else:
                requests[event.account_id] = record.as_real()
        for some in in_batches(for_limits, LARGEST_BATCH):
            limits = account_limits(self.bundle, self.state, [one for _, one in some])
            reply = partial(Reply, source_partition=self.state.partition, decided=False)
            for (offset, _), limit in zip(some, limits, strict=True):
                result.replies.append(reply(source_offset=offset, limit=limit))
        if records := list(requests.values()):
            tried = self.on_copies(requests).process(records)
            result.dry_runs = list(dry_run_answers(records, tried, self.state.partition))
        result.questions = len(questions) - len(result.rejects)
        return result

    def _take(
        self, records: Sequence[LogRecord], results: list[BatchResult], replaying: bool
    ) -> set[int]:
        """Make one batch of them, and return the offsets of the events on which it failed.

        Those are found by undoing it and halving, and are rejected.
        """
        if not records:
            return set()
        try:
            most_fees = self._most_fees(records)
            results.append(take_batch(self.bundle, self.state, records, most_fees, replaying))
            return set()
        except _NO_EVENTS_FAULT:
            raise
        except Exception as error:
            self.state.undo_batch()
            if len(records) == 1:
                results.append(self._rejected(records[0], _internal_error(error)))
                return {records[0].offset}
        half = len(records) // 2
        failed = self._take(records[:half], results, replaying)
        return failed | self._take(_without(failed, records[half:]), results, replaying)

    def _most_fees(self, records: Sequence[LogRecord]) -> int:
        """Count the policy's fees, or more if a review was quoted under a policy with more."""
        most = len(self.bundle.policy.definition.fee)
        answers = self.state.reviews and event_types(records) & {Override, Clock}
        for event in map(attrgetter("event"), records if answers else ()):
            if isinstance(event, (Override, Clock)) and (review := self.state.review_for(event)):
                most = max(most, review.fees)
        return most

    def _operate(self, record: LogRecord, results: list[BatchResult], replaying: bool) -> None:
        event = record.event
        assert isinstance(event, OperatorEvent)
        rejection = None if replaying else self._objection(record)
        if isinstance(event, Activate):
            results += self._end_overdue_reviews(record)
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
            results.append(self._rejected(record, rejection))
        else:
            apply_operator_event(event, self.state)

    def _objection(self, record: LogRecord, *, again: bool = False) -> Rejection | None:
        calendar = self.bundle.policy.calendar
        return objection(record, self.state, calendar, shadow=self._shadow, again=again)

    def _end_overdue_reviews(self, activation: LogRecord) -> list[BatchResult]:
        ended = list[BatchResult]()
        for clocks in in_batches(overdue_before(activation, self.state), LARGEST_BATCH):
            self._take(clocks, ended, replaying=False)
        # A review that cannot be ended must not stop a rollback. Its own clock reports the fault.
        return [replace(result, rejects=[]) for result in ended]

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

    def _rejected(self, record: LogRecord, rejection: Rejection) -> BatchResult:
        return BatchResult(rejects=[record.reject(rejection, self.state.partition)])

    def _unpublished(self, offset: int, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.state.partition}: offset {offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )


def _internal_error(error: Exception) -> Rejection:
    """Leave its message out, since that may hold a balance."""
    place = extract_tb(error.__traceback__)[-1]
    fault = f"{type(error).__name__} in {place.name}, line {place.lineno}"
    return Rejection("internal_error", f"paynopay {VERSION} failed on it: {fault}")


def _in_batches(records: Sequence[LogRecord], kinds: set[type]) -> Iterator[Sequence[LogRecord]]:
    """Cut records with events of these kinds into batches, each operator's event in its own."""
    if kinds.isdisjoint(_OPERATOR_EVENTS):
        for first in range(0, len(records), LARGEST_BATCH):
            yield records[first : first + LARGEST_BATCH]
        return
    for alone, group in groupby(records, lambda record: type(record.event) in _OPERATOR_EVENTS):
        yield from in_batches(group, 1 if alone else LARGEST_BATCH)


def _without(offsets: set[int], records: Sequence[LogRecord]) -> Sequence[LogRecord]:
    return [record for record in records if record.offset not in offsets] if offsets else records
