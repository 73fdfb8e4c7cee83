"""Runs the examples that a policy carries, through the same core as any other item."""

from collections.abc import Iterator
from datetime import datetime, time

from msgspec import UNSET

from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Example
from paynopay_engine.core import (
    Bundle,
    Engine,
    PartitionState,
)
from paynopay_engine.diagnostics.mistakes import Mistake
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.policy.calendar import date_of
from paynopay_engine.policy.compiled import CompiledPolicy

_ANY_MONDAY = date_of(20_458)  # fixed, so that a policy that loads today loads for good


def failed_examples(compiled: CompiledPolicy) -> Iterator[Mistake]:
    bundle, policy = Bundle("", compiled, None), compiled.definition
    engine = Engine(PartitionState(), bundle, lambda _: bundle)
    dated = any(t.from_ or t.until for t in (*policy.scope, *policy.fee, *policy.cap, *policy.rule))
    for number, example in enumerate(policy.example):
        place, request = ("example", number), _request(compiled, example, number)
        if unknown := sorted(example.features.keys() - COLUMN.keys()):
            yield (
                (*place, "features"),
                f"`{unknown[0]}` is not a feature.{did_you_mean(unknown[0], COLUMN)}",
            )
        elif dated and not example.time:
            yield place, "the policy has effective dates, so each example needs a `time`"
        elif (result := engine.suppose(request, example.features, example.probability)).rejects:
            yield place, f"{example.name!r} would be rejected: {result.rejects[0].detail}"
        else:
            (decision,) = result.decisions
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
        hold=example.hold,
        linked_minor=example.linked_minor,
        attributes=dict(example.attributes),
    )


def _result(decision: Decision, key: str) -> object:
    if key in ("fees", "pending_fees"):
        fees = getattr(decision, key) or ()
        return {fee.id: fee.amount_minor for fee in fees if fee.amount_minor}
    if key == "deadline":
        return decision.review and decision.review.deadline
    return None if (value := getattr(decision, key)) is UNSET else value
