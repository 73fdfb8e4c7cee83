"""Runs the examples that a policy carries, through the same core as any other item."""

from collections.abc import Iterator
from datetime import datetime, time

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Example
from paynopay_engine.core import (
    COLUMN,
    Bundle,
    Evidence,
    Intake,
    LogRecord,
    PartitionState,
    Run,
    decide,
    features_with,
)
from paynopay_engine.diagnostics.mistakes import Mistake
from paynopay_engine.policy.calendar import LAST_TIME, date_of
from paynopay_engine.policy.compiled import CompiledPolicy

_ANY_MONDAY = date_of(20_458)  # fixed, so that a policy that loads today loads for good


def failed_examples(compiled: CompiledPolicy) -> Iterator[Mistake]:
    bundle, policy = Bundle("", compiled, None), compiled.definition
    intake = Intake(
        PartitionState(), compiled.calendar, compiled.currencies, policy.reservation_days
    )
    dated = any(t.from_ or t.until for t in (*policy.scope, *policy.fee, *policy.cap, *policy.rule))
    for number, example in enumerate(policy.example):
        place, request = ("example", number), _request(compiled, example, number)
        record = LogRecord(number, LAST_TIME, b"", request)
        if unknown := sorted(example.features.keys() - COLUMN.keys()):
            yield (
                (*place, "features"),
                f"`{unknown[0]}` is not a feature.{did_you_mean(unknown[0], COLUMN)}",
            )
        elif dated and not example.time:
            yield place, "the policy has effective dates, so each example needs a `time`"
        elif not (run := intake.take([record], len(policy.fee))).cases:
            yield place, f"{example.name!r} would be rejected: {next(run.refusals())[1].detail}"
        else:
            decision = _decide(bundle, run, example)
            for key, wanted in example.expect:
                if wanted is not None and (got := _result(decision, key)) != wanted:
                    words = f"{example.name!r} expects {wanted}, and gets {got}"
                    yield (*place, "expect", key), "\n    ".join([words, *decision.reasons])


def _request(compiled: CompiledPolicy, example: Example, number: int) -> DebitRequest:
    return DebitRequest(
        account_id=example.account or f"example {number + 1}",
        time=example.time or datetime.combine(_ANY_MONDAY, time(10), compiled.calendar.zone),
        item_id=str(number),
        amount_minor=example.amount_minor,
        currency=example.currency or compiled.definition.currency,
        item_type=example.item_type,
        available_minor=example.available_minor,
        presentment=example.presentment,
        force_pay=example.force_pay,
        attributes=dict(example.attributes),
    )


def _decide(bundle: Bundle, run: Run, example: Example) -> Decision:
    evidence = Evidence(
        run.cases, features_with(run.cases, [example.features]), None, bundle.policy.definition
    )
    evidence.suppose(example.probability)
    (decision,) = decide(bundle, run, evidence).decisions()
    run.close()
    return decision


def _result(decision: Decision, key: str) -> object:
    if key == "fees":
        return {fee.id: fee.amount_minor for fee in decision.fees if fee.amount_minor}
    if key == "deadline":
        return decision.review and decision.review.deadline
    return getattr(decision, key)
