"""Cuts one partition's records into batches for the core's steps. How never shows in the result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import groupby, islice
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
    ReleaseEvent,
    Started,
)
from paynopay_contracts.replies import Reply
from paynopay_engine import VERSION
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.compiler import CompileError
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, apply
from paynopay_engine.core.bundle import Bundle, BundleUnusableError, FindBundle
from paynopay_engine.core.limits import account_limits
from paynopay_engine.core.lineup import Lineup
from paynopay_engine.core.operating import apply_operator_event, objection
from paynopay_engine.core.questions import dry_run_answers, in_turns, reply_to_inquiry
from paynopay_engine.core.records import DryRun, LogRecord, Rejection, event_types
from paynopay_engine.core.replay import Published, redo_charges, replay_batch, with_decisions
from paynopay_engine.core.result import BatchResult
from paynopay_engine.core.rounds import next_round, overdue_before
from paynopay_engine.core.score import given_scores
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.core.steps import finish, take_batch
from paynopay_engine.governance.releases import Releases
from paynopay_engine.policy.calendar import LAST_TIME

_OPERATOR_EVENTS = set(get_args(OperatorEvent))
_owner = attrgetter("event.account_id")
_NO_EVENTS_FAULT = MemoryError, OSError, CompileError  # no event is to blame for these


class Engine:
    """Decides one partition's events, on accounts that the caller has loaded into its state."""

    def __init__(
        self, state: PartitionState, bundle: Bundle, find_bundle: FindBundle, shadow: bool = False
    ) -> None:
        self.state, self.lineup, self._find_bundle = state, Lineup(bundle), find_bundle
        self.halted = False  # the one thing that the log's events do not say
        self._shadow = shadow
        self._own_start: Started | None = None

    @property
    def bundle(self) -> Bundle:
        """The live bundle. In a trial it is the champion."""
        return self.lineup.champion

    def process(self, records: Sequence[LogRecord], *, replaying: bool = False) -> BatchResult:
        """Decide, apply, answer or reject each record. One on which the core fails is rejected.

        `replaying` is for events that were accepted once, perhaps under another policy.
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
                for bundle, own in self._deciding.by_arm(some, _owner):
                    while own:
                        now, later = next_round(own, self.state, bundle.policy)
                        own = _without(self._take(bundle, now, results, replaying), later)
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

    def take_up_live_bundle(self, own_start: Started | None = None) -> None:
        """Call this after a replay. Raises BundleUnusableError.

        `own_start` is this worker's `started` event, which counts before the partition reaches it.
        """
        self._own_start = own_start
        self.lineup = self._lineup_under(self.state.releases)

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

    @property
    def _deciding(self) -> Lineup:
        return self.lineup.under_halt if self.halted else self.lineup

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
            limits = account_limits(self._deciding, self.state, [one for _, one in some])
            reply = partial(Reply, source_partition=self.state.partition, decided=False)
            for (offset, _), limit in zip(some, limits, strict=True):
                result.replies.append(reply(source_offset=offset, limit=limit))
        if records := list(requests.values()):
            tried = self.on_copies(requests).process(records)
            result.dry_runs = list(dry_run_answers(records, tried, self.state.partition))
        result.questions = len(questions) - len(result.rejects)
        return result

    def _take(
        self,
        bundle: Bundle,
        records: Sequence[LogRecord],
        results: list[BatchResult],
        replaying: bool,
    ) -> set[int]:
        """Make one batch of them, and return the offsets of the events on which it failed.

        Those are found by undoing it and halving, and are rejected.
        """
        if not records:
            return set()
        try:
            most_fees = self._most_fees(bundle, records)
            results.append(take_batch(bundle, self.state, records, most_fees, replaying))
            return set()
        except _NO_EVENTS_FAULT:
            raise
        except Exception as error:
            self.state.undo_batch()
            if len(records) == 1:
                results.append(self._rejected(records[0], _internal_error(error)))
                return {records[0].offset}
        half = len(records) // 2
        failed = self._take(bundle, records[:half], results, replaying)
        return failed | self._take(bundle, _without(failed, records[half:]), results, replaying)

    def _most_fees(self, bundle: Bundle, records: Sequence[LogRecord]) -> int:
        """Count the policy's fees, or more if a review was quoted under a policy with more."""
        most = len(bundle.policy.definition.fee)
        answers = self.state.reviews and event_types(records) & {Override, Clock}
        for event in map(attrgetter("event"), records if answers else ()):
            if isinstance(event, (Override, Clock)) and (review := self.state.review_for(event)):
                most = max(most, review.fees)
        return most

    def _operate(self, record: LogRecord, results: list[BatchResult], replaying: bool) -> None:
        event = record.event
        assert isinstance(event, OperatorEvent)
        rejection = None if replaying else self._objection(record)
        lineup = self.lineup
        try:
            if isinstance(event, ReleaseEvent) and not rejection:
                lineup = self._lineup_under(self.state.releases.after(event))
        except BundleUnusableError as error:
            rejection = Rejection("bundle_unusable", str(error))
        if rejection:
            results.append(self._rejected(record, rejection))
            return
        if isinstance(event, Activate):
            results += self._end_overdue_reviews(record)
        self.lineup = lineup
        apply_operator_event(event, self.state)

    def _objection(self, record: LogRecord, *, again: bool = False) -> Rejection | None:
        calendar = self.bundle.policy.calendar
        return objection(record, self.state, calendar, shadow=self._shadow, again=again)

    def _end_overdue_reviews(self, activation: LogRecord) -> list[BatchResult]:
        ended = list[BatchResult]()
        for clocks in in_batches(overdue_before(activation, self.state), LARGEST_BATCH):
            for bundle, own in self._deciding.by_arm(clocks, _owner):
                self._take(bundle, own, ended, replaying=False)
        # A review that cannot be ended must not stop a rollback. Its own clock reports the fault.
        return [replace(result, rejects=[]) for result in ended]

    def _lineup_under(self, releases: Releases) -> Lineup:
        standing = (releases.after(self._own_start) if self._own_start else releases).standing
        lineup = Lineup.of(standing, self._fitting) if standing else self.lineup
        # `promote` has checked its bundle on all partitions, and none must refuse it alone.
        is_promoted = isinstance(standing, Activate) and standing.bundle_id == lineup.champion.id
        if not (is_promoted or self._shadow):
            lineup.champion.check_currencies(self.state.exposure)
        return lineup

    def _fitting(self, bundle_id: str) -> Bundle:
        bundle = self._find_bundle(bundle_id)
        own, zone = bundle.policy.calendar.zone.key, self.bundle.policy.calendar.zone.key
        if own != zone:
            raise BundleUnusableError(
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
