"""Runs the examples that a policy carries, through the same core as any other item."""

from collections.abc import Iterator
from datetime import datetime, time

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Example
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import date_of
from paynopay_engine.core.coherence import Mistake
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.features import COLUMN
from paynopay_engine.core.intake import Intake
from paynopay_engine.core.steps import Case, Refusal
from paynopay_engine.core.tariff import Tariff

_ANY_MONDAY = date_of(20_458)  # fixed, so that a policy that loads today loads for good
_LAST_TIME = 7e9  # the year 2191, short of where the core's calendar ends


def failed_examples(tariff: Tariff) -> Iterator[Mistake]:
    book, policy = Book(), tariff.policy
    intake = Intake(book, tariff.calendar, tariff.currencies)
    dated = any(t.from_ or t.until for t in (*policy.scope, *policy.fee, *policy.cap, *policy.rule))
    for number, example in enumerate(policy.example):
        place, request = ("example", number), _request(tariff, example, number)
        if unknown := sorted(example.features.keys() - COLUMN.keys()):
            yield (
                (*place, "features"),
                f"`{unknown[0]}` is not a feature.{did_you_mean(unknown[0], COLUMN)}",
            )
        elif dated and not example.time:
            yield place, "the policy has effective dates, so each example needs a `time`"
        elif isinstance(refusal := intake.screen(request, _LAST_TIME), Refusal):
            yield place, f"{example.name!r} would be rejected: {refusal.detail}"
        else:
            case = intake.apply(request, number)
            assert isinstance(case, Case)
            decision = _decide(tariff, book, case, example)
            for key, wanted in example.expect:
                if wanted is not None and (got := _result(decision, key)) != wanted:
                    words = f"{example.name!r} expects {wanted}, and gets {got}"
                    yield (*place, "expect", key), "\n    ".join([words, *decision.reasons])


def _request(tariff: Tariff, example: Example, number: int) -> DebitRequest:
    return DebitRequest(
        account_id=example.account or f"example {number + 1}",
        time=example.time or datetime.combine(_ANY_MONDAY, time(10), tariff.calendar.zone),
        item_id=str(number),
        amount_minor=example.amount_minor,
        currency=example.currency or tariff.policy.currency,
        item_type=example.item_type,
        available_minor=example.available_minor,
        presentment=example.presentment,
        force_pay=example.force_pay,
        attributes=dict(example.attributes),
    )


def _decide(tariff: Tariff, book: Book, case: Case, example: Example) -> Decision:
    evidence, account = Evidence([case], None, 0, [example.features]), case.account
    if example.probability is not None:
        evidence.chances[0] = float(example.probability)
    bundle = Bundle("", tariff, None)
    decision = decide(bundle, case, evidence, 0, account.reserved_minor, account.charges)
    book.keep(account, case.item, decision, case.attributes)
    return decision


def _result(decision: Decision, key: str) -> object:
    if key == "fees":
        return {fee.id: fee.amount_minor for fee in decision.fees if fee.amount_minor}
    if key == "deadline":
        return decision.review and decision.review.deadline
    return getattr(decision, key)
