"""Drives both passes over one partition's batches. How the log is cut never shows in the result."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Clock, Override
from paynopay_engine.core import steps as st
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle, FindBundle
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import compute_features
from paynopay_engine.core.outcome import Outcome, Written
from paynopay_engine.core.promises import restore
from paynopay_engine.core.reviews import settle
from paynopay_engine.core.rulings import decide
from paynopay_engine.core.run import Intake, Run, in_runs
from paynopay_engine.core.steps import Entry, Refusal

Published = Mapping[int, Decision | Reject]  # by the offset of the event that caused each


class Engine:
    def __init__(self, book: Book, bundle: Bundle, find_bundle: FindBundle) -> None:
        self.book = book
        self.bundle = bundle
        self._find_bundle = find_bundle
        self._use(bundle)

    def process(self, entries: Sequence[Entry], *, trusting: bool = False) -> Outcome:
        """`trusting` is for events that were accepted once, and must not be screened again."""
        outcome, valid = Outcome(), [e for e in entries if type(e.event) is not Refusal]
        if len(valid) < len(entries):
            for entry in entries:
                if isinstance(entry.event, Refusal):
                    self._reject(entry, entry.event, outcome)
        for some in in_runs(valid):
            if isinstance(some[0].event, Activate):
                self._activate(some[0], some[0].event, outcome)
            else:
                self._run(
                    self._intake.take(some, self._most_fees(some), trusting=trusting), outcome
                )
        outcome.rejects.sort(key=attrgetter("source_offset"))
        answered = len(outcome.written) + len(outcome.rejects)
        outcome.applied = len(entries) - answered - outcome.repeats
        return outcome

    def fold(self, entries: Sequence[Entry], published: Published) -> None:
        """Catch up with entries that were processed before. Nothing is judged or decided again."""
        for entry in self.retrace(entries, published):
            raise self._unpublished(entry.offset, "decision")

    def retrace(self, entries: Sequence[Entry], published: Published) -> list[Entry]:
        """The same, but a request that has no decision is returned, and holds no reservation."""
        accepted = [e for e in entries if not isinstance(published.get(e.offset), Reject)]
        for entry in accepted:
            if isinstance(entry.event, Refusal):
                raise self._unpublished(entry.offset, "reject")
        undecided = []
        for some in in_runs(accepted):
            if isinstance(some[0].event, Activate):
                self.book.activate(some[0].event)
                continue
            outputs = enumerate(published.get(entry.offset) for entry in some)
            found = {row: one for row, one in outputs if isinstance(one, Decision)}
            fees = max((len(decision.fees) for decision in found.values()), default=0)
            run = self._intake.take(some, fees, trusting=True)
            cases, answers = run.rows(st.CASE), run.rows(st.ANSWERED)
            undecided += [some[row] for row in cases if row not in found]
            made = {row: found[row] for row in (*cases, *answers) if row in found}
            restore(run, range(len(some)), made)
            run.close()
        return undecided

    def resume(self) -> list[str]:
        """Take up the last activated bundle that loads, and say why any later one does not."""
        faults = []
        for activation in reversed(self.book.activations):
            try:
                self._use(self._find_bundle(activation.bundle_id))
                break
            except PaynopayError as error:
                faults.append(str(error))
        return faults

    def _most_fees(self, entries: Sequence[Entry]) -> int:
        """A review may have been quoted under a tariff with more."""
        most = len(self.bundle.tariff.policy.fee)
        for event in map(attrgetter("event"), entries) if self.book.reviews else ():
            if type(event) in (Override, Clock) and (waiting := self.book.waiting(event)):
                most = max(most, waiting.fees)
        return most

    def _run(self, run: Run, outcome: Outcome) -> None:
        fates = np.bincount(run.steps["fate"], minlength=st.FUTURE).tolist()
        outcome.repeats += fates[st.REPEAT]
        for entry, refusal in run.refusals() if len(fates) > st.FUTURE else ():
            self._reject(entry, refusal, outcome)
        if fates[st.CASE]:
            self._decide(run, outcome)
        elif fates[st.RELEASE]:
            restore(run, range(len(run.steps)), {})
        if fates[st.ANSWERED]:
            self._settle(run, outcome)
        run.close()

    def _decide(self, run: Run, outcome: Outcome) -> None:
        cases, model, policy = run.cases, self.bundle.model, self.bundle.tariff.policy
        evidence = Evidence(cases, compute_features(cases), model, policy.min_history_days)
        rulings = decide(self.bundle, run, evidence)
        outcome.written += map(
            Written,
            cases.table["offset"].tolist(),
            map(attrgetter("account_id"), cases.requests),
            rulings.messages,
            map(attrgetter("kind"), rulings.forms),
            rulings.figures["value_minor"].tolist(),
        )
        (rows,) = rulings.verdicts["scored"].nonzero()
        if model and len(rows):
            features = evidence.features.take(rows, axis=0)
            outcome.scored.append((model, features, evidence.chances[rows]))

    def _settle(self, run: Run, outcome: Outcome) -> None:
        for row in run.rows(st.ANSWERED):
            result = settle(self.bundle, run, row)
            if isinstance(result, Refusal):
                self._reject(run.entries[row], result, outcome)
            elif result:
                outcome.written.append(Written.of(result))
        outcome.written.sort(key=attrgetter("offset"))

    def _activate(self, entry: Entry, event: Activate, outcome: Outcome) -> None:
        try:
            self._use(self._find_bundle(event.bundle_id))
        except PaynopayError as error:
            self._reject(entry, Refusal("bundle_unusable", str(error)), outcome)
        else:
            self.book.activate(event)

    def _reject(self, entry: Entry, refusal: Refusal, outcome: Outcome) -> None:
        outcome.rejects.append(entry.reject(refusal, self.book.partition))

    def _use(self, bundle: Bundle) -> None:
        tariff, zone = bundle.tariff, self.bundle.tariff.calendar.zone.key
        if tariff.calendar.zone.key != zone:
            raise PaynopayError(
                f"bundle {bundle.id} counts days in {tariff.calendar.zone.key},"
                f" and the accounts' state in {zone}"
            )
        self.bundle = bundle
        self._intake = Intake(self.book, tariff.calendar, tariff.currencies)

    def _unpublished(self, offset: int, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.book.partition}: offset {offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )
