"""Drives both passes over one partition's batches. How the log is cut never shows in the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from traceback import extract_tb
from typing import get_args

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, BankEvent, Clock, Override
from paynopay_engine import VERSION
from paynopay_engine.core import steps as st
from paynopay_engine.core.book import Book
from paynopay_engine.core.bundle import Bundle, FindBundle
from paynopay_engine.core.finish import finish
from paynopay_engine.core.outcome import Outcome
from paynopay_engine.core.promises import restore
from paynopay_engine.core.published import Published, as_published, with_decisions
from paynopay_engine.core.rounds import next_round, overdue_before
from paynopay_engine.core.run import LONGEST_RUN, Intake, Part, in_runs, kinds_of
from paynopay_engine.core.steps import Entry, Refusal

_BANK_EVENTS = set(get_args(BankEvent))


class Engine:
    def __init__(self, book: Book, bundle: Bundle, find_bundle: FindBundle) -> None:
        self.book = book
        self.bundle = bundle
        self._find_bundle = find_bundle
        self._use(bundle)

    def process(self, entries: Sequence[Entry], *, trusting: bool = False) -> Outcome:
        """`trusting` is for events that were accepted once, perhaps under another policy."""
        outcome, valid = Outcome(events=len(entries)), entries
        if Refusal in kinds_of(entries):
            valid = [entry for entry in entries if not isinstance(entry.event, Refusal)]
            for entry in entries:
                if isinstance(entry.event, Refusal):
                    self._reject(entry, entry.event, outcome)
        for some in in_runs(valid):
            if isinstance(some[0].event, Activate):
                self._activate(some[0], some[0].event, outcome)
                continue
            while some:
                now, later = next_round(some, self.book, self.bundle.tariff)
                some = _without(self._take(now, outcome, trusting), later)
        outcome.sort()
        return outcome

    def fold(self, entries: Sequence[Entry], published: Published) -> None:
        """Catch up with entries that were processed before. Nothing is judged or decided again."""
        if undecided := self.retrace(entries, published):
            raise self._unpublished(undecided[0].offset, "decision")

    def retrace(self, entries: Sequence[Entry], published: Published) -> list[Entry]:
        """The same, but a request that has no decision is returned, and holds no reservation."""
        accepted = list(with_decisions(entries, published))
        for entry, _ in accepted:
            if isinstance(entry.event, Refusal):
                raise self._unpublished(entry.offset, "reject")
        undecided, remaining = [], (decision for _, decision in accepted)
        for some in in_runs([entry for entry, _ in accepted]):
            made = list(islice(remaining, len(some)))
            if isinstance(some[0].event, Activate):
                self.book.activate(some[0].event)
                continue
            fees = max(len(decision.fees) if decision else 0 for decision in made)
            run = self.intake.take(some, fees, list(map(as_published, made)))
            rows = [*run.rows(st.CASE), *run.rows(st.ANSWERED)]
            undecided += [some[row] for row in rows if not made[row]]
            restore(run, {row: decision for row in rows if (decision := made[row])})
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

    def _take(self, entries: Sequence[Entry], outcome: Outcome, trusting: bool) -> set[int]:
        """Make one run of them. Should it fail, find the events at fault by halving, reject them,
        and return their offsets."""
        if not entries:
            return set()
        done = self.try_run([Part(self.book, entries)], self._most_fees(entries), trusting)
        if isinstance(done, Outcome):
            outcome.add(done)
            return set()
        if len(entries) == 1:
            self._reject(entries[0], done, outcome)
            return {entries[0].offset}
        half = len(entries) // 2
        failed = self._take(entries[:half], outcome, trusting)
        return failed | self._take(_without(failed, entries[half:]), outcome, trusting)

    def try_run(self, parts: Sequence[Part], fees: int, trusting: bool) -> Outcome | Refusal:
        """A run that fails changes nothing."""
        try:
            return finish(self.bundle, self.intake.take_parts(parts, fees, (), trusting))
        except (MemoryError, OSError):  # no event is to blame for these
            raise
        except Exception as error:
            for book, _ in parts:
                book.undo_run()
            # Its message is left out, since it may hold a balance.
            place = extract_tb(error.__traceback__)[-1]
            fault = f"{type(error).__name__} in {place.name}, line {place.lineno}"
            return Refusal("internal_error", f"paynopay {VERSION} failed on it: {fault}")

    def _most_fees(self, entries: Sequence[Entry]) -> int:
        """A review may have been quoted under a tariff with more."""
        most = len(self.bundle.tariff.policy.fee)
        for event in map(attrgetter("event"), entries):
            if isinstance(event, (Override, Clock)) and (waiting := self.book.waiting(event)):
                most = max(most, waiting.fees)
        return most

    def _activate(self, entry: Entry, event: Activate, outcome: Outcome) -> None:
        ended = Outcome()
        for clocks in in_runs(overdue_before(entry, self.book)):
            self._take(clocks, ended, trusting=False)
        # A review that cannot be ended must not stop a rollback. Its own clock reports the fault.
        outcome.add(replace(ended, rejects=[]))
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
        self.intake = Intake(
            self.book, tariff.calendar, tariff.currencies, tariff.policy.reservation_days
        )

    def _unpublished(self, offset: int, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.book.partition}: offset {offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )


def _without(offsets: set[int], entries: Sequence[Entry]) -> Sequence[Entry]:
    return [entry for entry in entries if entry.offset not in offsets] if offsets else entries


def process_all(batches: Mapping[Engine, Sequence[Entry]]) -> Iterator[Outcome]:
    """The same as each partition's `process`, a run at a time.

    A run has a fixed cost of dozens of events, so small batches of the bank's own events share one.
    """
    sharing: dict[Engine, Part] = {}
    room = LONGEST_RUN
    for engine, entries in batches.items():
        alike = engine.bundle is next(iter(sharing), engine).bundle
        fits = alike and 0 < len(entries) <= room and kinds_of(entries) <= _BANK_EVENTS
        if fits and not next_round(entries, engine.book, engine.bundle.tariff)[1]:
            sharing[engine], room = Part(engine.book, entries), room - len(entries)
            continue
        for at in range(0, len(entries), LONGEST_RUN):
            yield engine.process(entries[at : at + LONGEST_RUN])
    if sharing:
        host = next(iter(sharing))
        done = host.try_run([*sharing.values()], len(host.bundle.tariff.policy.fee), False)
        if isinstance(done, Outcome):
            done.events = LONGEST_RUN - room
            yield done
        else:
            yield from (engine.process(part.entries) for engine, part in sharing.items())
