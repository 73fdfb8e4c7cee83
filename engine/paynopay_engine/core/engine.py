"""Drives both passes over one partition's batches. How the log is cut never shows in the result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Clock, Override
from paynopay_engine.core.book import Book
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import compute_features
from paynopay_engine.core.history import EMPTY_HISTORY, ORDINARY, add_posting, add_return
from paynopay_engine.core.intake import Intake, is_repeat
from paynopay_engine.core.steps import Case, Entry, Refusal, Step

FindBundle = Callable[[str], Bundle]


@dataclass(slots=True)
class Outcome:
    """Every entry of a batch is decided, rejected, a repeat or applied."""

    decisions: list[Decision] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    repeats: int = 0
    applied: int = 0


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
                stop: Refusal | str | None = event
            elif isinstance(event, Activate):
                self._decide(steps, outcome)
                steps = []
                stop = self._activate(event.bundle_id)
            elif (stop := self._intake.screen(event, entry.taken_at)) is None:
                if isinstance(event, Override):
                    stop = Refusal("no_open_review", "the item is not waiting for review")
                elif not isinstance(event, Clock):
                    step = self._intake.apply(event, entry.offset)
                    if step:
                        steps.append(step)
                    if isinstance(step, Case):
                        continue
            if isinstance(stop, Refusal):
                outcome.rejects.append(entry.reject(stop, self.book.partition))
            elif stop:
                outcome.repeats += 1
            else:
                outcome.applied += 1
        self._decide(steps, outcome)
        return outcome

    def fold(self, entries: Iterable[Entry], published: Mapping[int, Decision | Reject]) -> None:
        """Catch up with entries that were processed before. Nothing is judged or decided again."""
        for entry in entries:
            event, output = entry.event, published.get(entry.offset)
            if isinstance(output, Reject) or isinstance(event, (Override, Clock)):
                continue
            if isinstance(event, Refusal):
                raise self._unpublished(entry, "reject")
            if isinstance(event, Activate):
                self.book.activated_bundle_id = event.bundle_id
                continue
            account = self.book.accounts.get(event.account_id)
            if account and is_repeat(account, event):
                continue
            step = self._intake.apply(event, entry.offset)
            if isinstance(step, Case):
                if output is None:
                    raise self._unpublished(entry, "decision")
                self._keep(step, output)
            elif step:
                self.book.reserve(step.account, step.item, 0)

    def resume(self) -> None:
        """Take up the bundle that the log last activated, which outranks the one we began with."""
        if self.book.activated_bundle_id:
            self._use(self._find_bundle(self.book.activated_bundle_id))

    def _decide(self, steps: list[Step], outcome: Outcome) -> None:
        cases = [step for step in steps if isinstance(step, Case)]
        bundle, row = self.bundle, 0
        if cases:
            evidence = Evidence(cases, bundle.model, bundle.tariff.policy.min_history_days)
        for step in steps:
            if isinstance(step, Case):
                decision = decide(bundle, step, evidence, row, self.book.partition)
                self._keep(step, decision)
                outcome.decisions.append(decision)
                row += 1
            else:
                self.book.reserve(step.account, step.item, 0)

    def _keep(self, case: Case, decision: Decision) -> None:
        """All that a decision does to state. Recovery comes here too, with published decisions."""
        if decision.action == "pay" and not case.settled:
            fees = sum(fee.amount_minor for fee in decision.fees)
            self.book.reserve(case.account, case.item, decision.amount_minor + fees)

    def _activate(self, bundle_id: str) -> Refusal | None:
        try:
            self._use(self._find_bundle(bundle_id))
        except PaynopayError as error:
            return Refusal("bundle_unusable", str(error))
        self.book.activated_bundle_id = bundle_id
        return None

    def _use(self, bundle: Bundle) -> None:
        tariff, zone = bundle.tariff, self.bundle.tariff.calendar.zone.key
        if tariff.calendar.zone.key != zone:
            raise PaynopayError(
                f"bundle {bundle.id} counts days in {tariff.calendar.zone.key},"
                f" and the accounts' state in {zone}"
            )
        self.bundle = bundle
        self._intake = Intake(self.book, tariff.calendar, tariff.currencies)

    def _unpublished(self, entry: Entry, kind: str) -> PaynopayError:
        return PaynopayError(
            f"partition {self.book.partition}: offset {entry.offset} was processed, but its {kind}"
            " is not on its topic. Was the topic emptied, or the group's offset moved forward?"
        )


def compile_kernels() -> None:
    """Compile now, or load from the cache, what would otherwise hold up the first events."""
    history = bytearray(EMPTY_HISTORY)
    add_posting(history, 1_000, 0.0, 1, 1, ORDINARY, True)
    add_return(history, 1_000)
    compute_features([])
