"""An answer that was published binds whoever decides its event again."""

import pytest

from paynopay_contracts.answers import answer_of, parse_answer
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, process_answered, read_record
from tests.bank import (
    NOW,
    POLICY,
    TWO_CURRENCIES,
    balances,
    event,
    line,
    request,
    rules_only,
    run,
    untidy_events,
    verdicts,
)

FEE = '[[fee]]\nid = "paid"\non = "pay"\namount_minor = {}\n'
PAYS, RETURNS = POLICY + FEE.format(10), 'currency = "EUR"\nfallback = "return"\n'
REVIEWS = PAYS + "[[rule]]\nid = 'all'\nwhen = 'true'\naction = 'review'\n"


def answers_in(result):
    outputs = sorted([*result.decisions, *result.rejects], key=lambda one: one.source_offset)
    return list(filter(None, map(answer_of, outputs)))


def taken_over(events, answered, before, after):
    """The first worker answered so many events, and committed none."""
    given = {}
    for answer in answers_in(run(events[:answered], before)):
        given.setdefault(answer.source_offset, []).append(answer)
    engine = Engine(PartitionState(), rules_only(after), BundleRegistry(None))
    records = [read_record(offset, NOW, line(one)) for offset, one in enumerate(events)]
    result = process_answered(engine, records, given)
    made = answers_in(result)
    assert made[: sum(map(len, given.values()))] == [a for some in given.values() for a in some]
    return result, engine.state


@pytest.mark.parametrize("policy", [PAYS, REVIEWS])
def test_each_answer_is_its_decision_in_short_and_one_that_agrees_changes_nothing(policy):
    events, state = untidy_events(1, 300), PartitionState()
    events.append(request("traced", 5, 0, 121, account="new", reference='a "b"'))
    usual = run(events, policy, state=state)
    assert usual.answers == [encode_output(answer_of(one)) for one in usual.decisions]
    assert parse_answer(usual.answers[-1]).reference == 'a "b"'
    again, after = taken_over(events, len(events), policy, policy)
    assert (again.messages, again.rejects, again.bound) == (usual.messages, usual.rejects, 0)
    assert after.stored(after.accounts) == state.stored(state.accounts)


def test_a_payment_that_was_promised_stays_reserved_with_its_fee():
    result, _ = taken_over([request("a", 200, 100), request("b", 50, 100)], 1, PAYS, RETURNS)
    assert verdicts(result) == [("pay", "answer"), ("return", "fallback")]
    assert (balances(result), result.bound) == ([100, -110], 1)
    bound = result.decisions[0]
    assert (bound.bound_by_answer, bound.reservation_days, bound.fallback_cause) == (True, 10, None)
    assert "its answer stands" in bound.reasons[0]


def test_a_return_that_was_answered_reserves_nothing():
    result, _ = taken_over([request("a", 200, 100), request("b", 50, 100)], 1, RETURNS, PAYS)
    assert (verdicts(result), balances(result)) == (
        [("return", "answer"), ("pay", "funds")],
        [100, 100],
    )


def test_the_fee_that_was_told_is_the_one_that_is_charged():
    events = [request("a", 200, 100), request("b", 50, 100)]
    result, _ = taken_over(events, 1, PAYS, POLICY + FEE.format(30))
    assert [one.total_fees_minor for one in result.decisions] == [10, 30]
    assert (verdicts(result)[0], balances(result)) == (("pay", "fallback"), [100, -110])


def test_a_review_that_was_announced_is_opened_and_ends_at_its_quoted_fee():
    override = event("override", item_id="a", revision=1, action="pay")
    result, _ = taken_over([request("a", 200, 100), override], 1, REVIEWS, POLICY + FEE.format(30))
    assert verdicts(result) == [("review", "answer"), ("pay", "override")]
    assert result.decisions[1].total_fees_minor == 10


def test_a_request_stays_rejected_or_decided_though_the_currencies_have_changed():
    events = [request("a", 200, 100, currency="USD")]
    result, state = taken_over(events, 1, POLICY, TWO_CURRENCIES)
    assert (result.decisions, result.rejects[0].cause, state.exposure) == ([], "currency", {})
    result, state = taken_over(events, 1, TWO_CURRENCIES, POLICY)
    assert (verdicts(result), result.rejects) == ([("pay", "answer")], [])
    assert list(state.exposure["USD"].values()) == [(1, 200)]


def test_a_worker_that_cannot_read_an_answered_request_stops():
    engine = Engine(PartitionState(), rules_only(), BundleRegistry(None))
    answered = {0: answers_in(run([request("a", 200, 100)]))}
    with pytest.raises(PaynopayError, match="Run the earlier release"):
        process_answered(engine, [read_record(0, NOW, b"?")], answered)


@pytest.mark.parametrize(
    ("rejected", "ids"),
    [
        (request("a", 0, 100, presentment=2), [("A", "a", 2)]),
        (request(7, 5, 100), [("A", None, 1)]),
        (event("posting"), []),
        (b"\xff", []),
    ],
)
def test_a_rejected_request_is_answered_with_what_can_be_read_of_its_ids(rejected, ids):
    answers = answers_in(run([rejected]))
    assert [(one.account_id, one.item_id, one.presentment) for one in answers] == ids
    assert all((one.action, one.cause) == ("reject", "invalid") for one in answers)
