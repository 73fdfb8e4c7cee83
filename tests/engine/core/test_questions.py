"""Dry runs and inquiries meet their accounts as the log has left them, and change nothing."""

from unittest.mock import patch

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from paynopay_contracts.answers import answer_of, parse_answer
from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.policy import Calendar
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account, Engine, PartitionState, observe, process_answered
from paynopay_engine.policy.calendar import BusinessCalendar
from tests.bank import (
    CHEQUES_WAIT,
    causes,
    closed,
    event,
    line,
    posting,
    records_of,
    request,
    rules_only,
    run,
    untidy_events,
)

IN_UTC = BusinessCalendar(Calendar())


def inquiry(item_id, **fields):
    return event("inquiry", item_id=item_id, **fields)


@pytest.mark.parametrize("batch_size", [1, 7, 1_000])
def test_a_dry_run_gets_the_answer_that_the_request_then_gets_and_leaves_no_trace(batch_size):
    events, offsets = [], []
    for one in untidy_events(3, 400, accounts=5):
        if isinstance(one, dict) and one["type"] == "debit_request":
            events.append(one | {"dry_run": True})
        offsets.append(len(events))
        events.append(one)
    states = PartitionState(), PartitionState()
    asked = run(events, CHEQUES_WAIT, batch_size, states[0])
    plain = run([events[at] for at in offsets], CHEQUES_WAIT, state=states[1], offsets=offsets)
    assert (asked.messages, asked.rejects, states[0]) == (plain.messages, plain.rejects, states[1])

    dry_runs = {one.source_offset + 1: one for one in asked.dry_runs}
    assert len(dry_runs) == asked.questions == len(events) - len(offsets)
    firsts = [one for one in map(parse_answer, plain.answers) if one.revision == 1]
    assert {one.action for one in firsts} == {"pay", "review"}
    for real in firsts:
        as_dry_run = {"decision_id": None, "dry_run": True, "source_offset": real.source_offset - 1}
        assert dry_runs[real.source_offset] == replace(real, **as_dry_run)


def test_dry_runs_do_not_meet_each_other_and_open_no_account():
    state = PartitionState()
    outcome = run(
        [request(item, 100, 100, dry_run=True) for item in "aab"], CHEQUES_WAIT, state=state
    )
    assert [(one.action, one.total_fees_minor) for one in outcome.dry_runs] == [("pay", 0)] * 3
    assert (outcome.decisions, state.take_changes(), state.exposure) == ([], {}, {})


def test_a_dry_run_that_cannot_be_decided_is_told_why_and_makes_no_dead_letter():
    known, foreign = request("a", 5, 0), request("b", 5, 0, currency="USD")
    outcome = run([known, known | {"dry_run": True}, foreign | {"dry_run": True}])
    said = [(one.action, one.cause, one.dry_run) for one in outcome.dry_runs]
    assert said == [("reject", "id_reused", True), ("reject", "currency", True)]
    assert outcome.rejects == []


def test_a_dry_run_is_answered_however_its_json_is_written():
    escaped = line(request("a", 5, 0, currency="USD", dry_run=True)).replace(
        b'"type"', b'"\\u0074ype"'
    )
    (answer,) = run([escaped]).dry_runs
    assert (answer.item_id, answer.cause) == ("a", "currency")


def test_the_answer_to_a_malformed_dry_run_says_that_it_was_one():
    rejects = run([request("a", 0, 0, dry_run=True), request("a", 0, 0)]).rejects
    assert [answer_of(reject).dry_run for reject in rejects] == [True, UNSET]


def test_a_question_on_which_the_core_fails_is_rejected_and_the_others_are_answered():
    engine = Engine(PartitionState(), rules_only(), BundleRegistry(None))
    with patch.object(Account, "item", side_effect=ZeroDivisionError):
        outcome = engine.process(
            records_of([inquiry("a"), request("a", 5, 0, account="B", dry_run=True)])
        )
    assert (causes(outcome), len(outcome.dry_runs)) == (["internal_error"], 1)


@pytest.mark.parametrize("value", ["true", "false", 1, 0, [], ""])
def test_a_dry_run_flag_that_is_no_boolean_is_rejected_and_not_guessed_at(value):
    outcome = run([request("a", 5, 0, dry_run=value)])
    assert (causes(outcome), outcome.decisions, outcome.dry_runs) == (["invalid"], [], [])
    ((_, seen),) = observe(records_of([request("a", 5, 0, dry_run=value)]), IN_UTC, ["EUR"])
    assert seen.cause == "invalid"


@pytest.mark.parametrize("value", [False, None])
def test_a_request_that_says_it_is_no_dry_run_is_decided(value):
    (answer,) = map(parse_answer, run([request("a", 5, 0) | {"dry_run": value}]).answers)
    assert (answer.action, answer.dry_run) == ("pay", UNSET)


def test_questions_are_no_part_of_history():
    records = records_of([request("a", 5, 0, dry_run=True), inquiry("a"), request("b", 5, 0)])
    seen = observe(records, IN_UTC, ["EUR"])
    assert [(offset, one.debit.item_id) for offset, one in seen] == [(2, "b")]


@pytest.mark.parametrize("value", [True, "yes"])
def test_a_dry_run_that_an_earlier_release_decided_replays_as_it_was_published(value):
    item, state = request("a", 200, 100), PartitionState()
    published = {0: [parse_decision(run([item], CHEQUES_WAIT).messages[0])]}
    engine = Engine(state, rules_only(CHEQUES_WAIT), BundleRegistry(None))
    engine.replay(records_of([item | {"dry_run": value}]), published)
    assert Account.read(state.accounts["A"]).reserved_minor == 210


def test_an_earlier_releases_answer_to_a_dry_run_binds_like_any_other():
    item, state = request("a", 200, 100), PartitionState()
    real, engine = (
        run([item], CHEQUES_WAIT),
        Engine(state, rules_only(CHEQUES_WAIT), BundleRegistry(None)),
    )
    answered = {0: [parse_answer(real.answers[0])]}
    outcome = process_answered(engine, records_of([item | {"dry_run": True}]), answered)
    assert (outcome.messages, outcome.dry_runs) == (real.messages, [])


@pytest.mark.parametrize("batch_size", [1, 1_000])
@pytest.mark.parametrize(
    ("ending", "decided_at", "outcome"),
    [
        (posting("p", -200, -100, item_id="a"), 1, "posted"),
        (closed("a"), 1, "returned"),
        (closed("a") | {"outcome": "cancelled"}, 1, "cancelled"),
        (event("override", item_id="a", revision=1, action="pay"), 3, None),
    ],
)
def test_an_inquiry_points_to_the_latest_decision_and_a_repeat_to_the_first(
    batch_size, ending, decided_at, outcome
):
    cheque = request("a", 200, 100, item_type="cheque")
    events = [inquiry("a"), cheque, inquiry("a"), ending, inquiry("a"), cheque, inquiry("b")]
    replies = run(events, CHEQUES_WAIT, batch_size).replies
    assert {one.source_offset: (one.decided, one.decided_at, one.outcome) for one in replies} == {
        0: (False, None, None),
        2: (True, 1, None),
        4: (True, decided_at, outcome),
        5: (True, 1, None),
        6: (False, None, None),
    }
