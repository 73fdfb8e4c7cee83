"""Drives both passes over one partition's batches. How the log is cut never shows in the result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Clock, Override
from paynopay_engine.core.account import item_key
from paynopay_engine.core.book import Book
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.feature_json import named_rows
from paynopay_engine.core.features import Matrix, compute_features
from paynopay_engine.core.history import EMPTY_HISTORY, ORDINARY, add_posting, add_return
from paynopay_engine.core.intake import Intake, is_repeat
from paynopay_engine.core.reviews import settle
from paynopay_engine.core.steps import Answer, Case, Entry, Refusal, Release, Step
from paynopay_engine.scoring import Model

FindBundle = Callable[[str], Bundle]
Published = Mapping[int, Decision | Reject]  # by the offset of the event that caused each


@dataclass(slots=True)
class Outcome:
    """Every entry of a batch is decided, rejected, a repeat or applied."""

    decisions: list[Decision] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    repeats: int = 0
    applied: int = 0
    # The model that scored, and the features and chances of the items that it was asked about.
    scored: list[tuple[Model, Matrix, list[float]]] = field(default_factory=list)


class Engine:
    def __init__(self, book: Book, bundle: Bundle, find_bundle: FindBundle) -> None:
        self.book = book
        self.bundle = bundle
        self._find_bundle = find_bundle
        self._use(bundle)

    def process(self, entries: Iterable[Entry]) -> Outcome:
        outcome = Outcome()
        steps: list[Step] = []
        for entry in entries:
            event = entry.event
            if isinstance(event, Refusal):
                outcome.rejects.append(entry.reject(event, self.book.partition))
            elif isinstance(event, Activate):
                self._second_pass(steps, outcome)
                steps = []
                self._activate(entry, event, outcome)
            elif (stop := self._intake.screen(event, entry.taken_at)) == "repeat":
                outcome.repeats += 1
            elif stop:
                outcome.rejects.append(entry.reject(stop, self.book.partition))
            elif isinstance(event, (Override, Clock)):
                steps.append(self._answer(entry, event))
            elif step := self._intake.apply(event, entry.offset):
                steps.append(step)
            else:
                outcome.applied += 1
        self._second_pass(steps, outcome)
        outcome.rejects.sort(key=attrgetter("source_offset"))
        return outcome

    def fold(self, entries: Iterable[Entry], published: Published) -> None:
        """Catch up with entries that were processed before. Nothing is judged or decided again."""
        for step, decision in self.retrace(entries, published):
            self.restore(step, decision)

    def retrace(
        self, entries: Iterable[Entry], published: Published
    ) -> Iterator[tuple[Step, Decision | None]]:
        """The first pass over entries that were processed before, each step with its decision."""
        for entry in entries:
            event, output = entry.event, published.get(entry.offset)
            if isinstance(output, Reject):
                continue
            if isinstance(event, Refusal):
                raise self._unpublished(entry.offset, "reject")
            if isinstance(event, Activate):
                self.book.activate(event)
            elif isinstance(event, (Override, Clock)):
                yield self._answer(entry, event), output
            elif is_repeat(self.book.accounts.get(event.account_id), event):
                continue
            elif step := self._intake.apply(event, entry.offset):
                yield step, output

    def restore(self, step: Step, decision: Decision | None) -> None:
        """The second pass, with a published decision in place of a new one."""
        if isinstance(step, Release):
            self.book.release(step.account_id, step.account, step.item, step.key)
        elif isinstance(step, Case):
            if decision is None:
                raise self._unpublished(step.offset, "decision")
            self.book.keep(step.account, step.item, decision, step.attributes)
        elif decision and step.account and step.item:
            self.book.keep(step.account, step.item, decision, {})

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

    def _second_pass(self, steps: list[Step], outcome: Outcome) -> None:
        cases = [step for step in steps if isinstance(step, Case)]
        book, bundle, row = self.book, self.bundle, 0
        rows, chances = [], []
        if cases:
            evidence = Evidence(cases, bundle.model, bundle.tariff.policy.min_history_days)
        for step in steps:
            if isinstance(step, Case):
                account = step.account
                decision = decide(
                    bundle, step, evidence, row, account.reserved_minor, account.charges
                )
                decision.source_partition = book.partition
                book.keep(account, step.item, decision, step.attributes)
                outcome.decisions.append(decision)
                if decision.probability is not None:
                    rows.append(row)
                    chances.append(decision.probability)
                row += 1
            elif isinstance(step, Release):
                book.release(step.account_id, step.account, step.item, step.key)
                outcome.applied += 1
            else:
                self._settle(step, outcome)
        if rows and bundle.model:
            outcome.scored.append((bundle.model, evidence.features[rows], chances))

    def _answer(self, entry: Entry, event: Override | Clock) -> Answer:
        account = self.book.accounts.get(event.account_id)
        item = account.items.get(item_key(event.item_id, event.presentment)) if account else None
        return Answer(entry, event, account, item)

    def _settle(self, answer: Answer, outcome: Outcome) -> None:
        result = settle(self.bundle, answer)
        if isinstance(result, Refusal):
            outcome.rejects.append(answer.entry.reject(result, self.book.partition))
        elif result and answer.account and answer.item:
            result.source_partition = self.book.partition
            self.book.keep(answer.account, answer.item, result, {})
            outcome.decisions.append(result)
        else:
            outcome.applied += 1

    def _activate(self, entry: Entry, event: Activate, outcome: Outcome) -> None:
        try:
            self._use(self._find_bundle(event.bundle_id))
        except PaynopayError as error:
            refusal = Refusal("bundle_unusable", str(error))
            outcome.rejects.append(entry.reject(refusal, self.book.partition))
        else:
            self.book.activate(event)
            outcome.applied += 1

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


def compile_kernels() -> None:
    """Compile now, or load from the cache, what would otherwise hold up the first events."""
    history = bytearray(EMPTY_HISTORY)
    add_posting(history, 1_000, 0.0, 1, 1, ORDINARY, True)
    add_return(history, 1_000)
    named_rows(("",), compute_features([])[:, :1].copy())
