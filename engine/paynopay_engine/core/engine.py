"""Drives both passes over one partition's batches. How the log is cut never shows in the result."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import get_args

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, BankEvent, Clock, Override
from paynopay_engine.core import steps as st
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle, FindBundle
from paynopay_engine.core.finish import finish
from paynopay_engine.core.outcome import Outcome
from paynopay_engine.core.promises import restore
from paynopay_engine.core.run import LONGEST_RUN, Intake, Part, in_runs, kinds_of
from paynopay_engine.core.steps import Entry, Refusal

Published = Mapping[int, Decision | Reject]  # by the offset of the event that caused each
_BANK_EVENTS = set(get_args(BankEvent))


class Engine:
    def __init__(self, book: Book, bundle: Bundle, find_bundle: FindBundle) -> None:
        self.book = book
        self.bundle = bundle
        self._find_bundle = find_bundle
        self._use(bundle)

    def process(self, entries: Sequence[Entry], *, trusting: bool = False) -> Outcome:
        """`trusting` is for events that were accepted once, and must not be screened again."""
        outcome, valid = Outcome(events=len(entries)), entries
        if Refusal in kinds_of(entries):
            valid = [entry for entry in entries if not isinstance(entry.event, Refusal)]
            for entry in entries:
                if isinstance(entry.event, Refusal):
                    self._reject(entry, entry.event, outcome)
        for some in in_runs(valid):
            if isinstance(some[0].event, Activate):
                self._activate(some[0], some[0].event, outcome)
            else:
                run = self.intake.take(some, self._most_fees(some), trusting=trusting)
                finish(self.bundle, run, outcome)
        outcome.rejects.sort(key=attrgetter("source_offset"))
        return outcome

    def fold(self, entries: Sequence[Entry], published: Published) -> None:
        """Catch up with entries that were processed before. Nothing is judged or decided again."""
        if undecided := self.retrace(entries, published):
            raise self._unpublished(undecided[0].offset, "decision")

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
            run = self.intake.take(some, fees, trusting=True)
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
        for event in map(attrgetter("event"), entries):
            if isinstance(event, (Override, Clock)) and (waiting := self.book.waiting(event)):
                most = max(most, waiting.fees)
        return most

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
        self.intake = Intake(self.book, tariff.calendar, tariff.currencies)

    def _unpublished(self, offset: int, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.book.partition}: offset {offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )


def process_all(batches: Mapping[Engine, Sequence[Entry]]) -> Iterator[Outcome]:
    """The same as each partition's `process`, a run at a time.

    A run has a fixed cost of dozens of events, so small batches of the bank's own events share one.
    """
    sharing: dict[Engine, Part] = {}
    room = LONGEST_RUN
    for engine, entries in batches.items():
        alike = engine.bundle is next(iter(sharing), engine).bundle
        if alike and 0 < len(entries) <= room and kinds_of(entries) <= _BANK_EVENTS:
            sharing[engine], room = Part(engine.book, entries), room - len(entries)
            continue
        for at in range(0, len(entries), LONGEST_RUN):
            yield engine.process(entries[at : at + LONGEST_RUN])
    if sharing:
        host, outcome = next(iter(sharing)), Outcome(events=LONGEST_RUN - room)
        run = host.intake.take_parts([*sharing.values()], len(host.bundle.tariff.policy.fee))
        finish(host.bundle, run, outcome)
        yield outcome
