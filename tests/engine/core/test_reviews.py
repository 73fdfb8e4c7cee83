import json
from datetime import datetime

import pytest

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account, PartitionState
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import (
    START,
    by_account,
    causes,
    chance,
    closed,
    event,
    line,
    posting,
    request,
    rules_only,
    run,
    told_the_chance,
    verdicts,
)

REVIEWED = """
currency = "EUR"
[calendar]
time_zone = "Europe/Berlin"
holidays = ["TARGET"]
extra_days = [2025-04-23]
[review]
cut_off = "15:00"
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10_00
[[cap]]
id = "daily"
per = "day"
max_minor = 15_00
[[rule]]
id = "look"
when = "true"
action = "review"
"""
DEADLINE = "2025-03-03T14:00:00Z"


def override(item="a", action="pay", revision=1, day=0.01, **fields):
    return event("override", day, item_id=item, action=action, revision=revision, **fields)


def recommendation(action="pay", **fields):
    return override(action=action, **{"officer": "junior"} | fields) | {"type": "recommendation"}


def clock(time=DEADLINE, item="a"):
    return event("clock", time, item_id=item)


@pytest.mark.parametrize(
    ("band", "actions"),
    [
        ("probability_from = 0.8\nprobability_below = 0.9", ["return", "review", "review", "pay"]),
        # Paying 50.00 less returning it is 3520.55 p − 3000: −187, −184, 165 and 168.
        ("values_within_minor = 166", ["return", "return", "review", "pay"]),
    ],
)
def test_a_band_sends_close_calls_to_review(tmp_path, band, actions):
    bundle = told_the_chance(tmp_path, f'currency = "EUR"\n[review]\ndefault = "model"\n{band}')
    chances = (0.799, 0.8, 0.899, 0.9)
    events = [request("a", 50_00, 0, account=str(p), attributes=chance(p)) for p in chances]
    decisions = run(events, bundle).decisions
    assert [decision.action for decision in decisions] == actions
    assert [d.review.default for d in decisions if d.review] == ["return", "pay"][
        -actions.count("review") :
    ]


@pytest.mark.parametrize(
    ("time", "fields", "deadline"),
    [
        ("2025-03-03T13:59:59Z", {}, DEADLINE),
        ("2025-03-03T14:00:00Z", {}, "2025-03-04T14:00:00Z"),
        ("2025-03-28T20:00:00Z", {}, "2025-03-31T13:00:00Z"),  # a weekend, and summer time
        ("2025-04-17T20:00:00Z", {}, "2025-04-22T13:00:00Z"),  # Good Friday and Easter Monday
        ("2025-04-22T20:00:00Z", {}, "2025-04-24T13:00:00Z"),  # the extra day
        (
            "2025-03-03T09:00:00Z",
            {"decide_by": "2025-03-08T01:00:00+01:00"},
            "2025-03-08T00:00:00Z",
        ),
        ("2025-03-03T09:00:00Z", {"decide_by": "0001-01-01T00:00:00+05:00"}, DEADLINE),
        ("2025-03-03T09:00:00Z", {"decide_by": "0001-01-01T00:00:00"}, DEADLINE),
        ("2025-03-03T09:00:00Z", {"decide_by": "1999-01-01T00:00:00Z"}, "2025-03-03T09:00:00Z"),
        (
            "2025-03-03T09:00:00Z",
            {"decide_by": "9999-12-31T23:00:00-05:00"},
            "2025-04-07T09:00:00Z",
        ),
    ],
)
def test_the_deadline_is_decide_by_or_the_next_cut_off_on_a_business_day(time, fields, deadline):
    (decision,) = run([request("a", 5, 0, time, **fields)], REVIEWED).decisions
    assert decision.review.deadline == datetime.fromisoformat(deadline)


@pytest.mark.parametrize(
    ("answer", "verdict", "reserved"),
    [
        (override(officer="ops-7", reason="Salary is in."), ("pay", "override"), 110_00),
        (override(action="return"), ("return", "override"), 0),
        (clock(), ("return", "deadline"), 0),
    ],
)
def test_a_review_reserves_its_amount_until_the_next_revision_settles_it(answer, verdict, reserved):
    late = [override(action="pay"), override(revision=2), clock()]
    events = [
        request("a", 100_00, 0),
        request("b", 1, 0),
        closed("b"),
        answer,
        *late,
        request("c", 1, 0),
    ]
    outcome = run(events, REVIEWED)
    first, during, final, after = outcome.decisions
    assert (first.action, first.fees, during.balance_used_minor) == ("review", [], -100_00)
    assert (final.action, final.decided_by, final.revision, final.review) == (*verdict, 2, None)
    assert final.decision_id != first.decision_id
    assert final.officer == answer.get("officer")
    assert final.return_code == (None if reserved else "AM04")
    assert after.balance_used_minor == -reserved
    assert causes(outcome) == ["no_open_review"] * 2


@pytest.mark.parametrize(
    "early", [clock("2025-03-03T13:59:59Z"), clock("2099-01-01T00:00:00Z"), override(revision=2)]
)
def test_an_early_clock_or_a_stale_override_leaves_the_review_open(early):
    outcome = run([request("a", 5, 0), early, override()], REVIEWED)
    assert verdicts(outcome) == [("review", "look"), ("pay", "override")]


def test_a_recommendation_decides_nothing_and_its_approval_names_both_officers():
    approval = override(officer="senior", recommended_by="junior", reason="Agreed")
    events = [request("a", 5, 0), recommendation(), recommendation("return"), approval]
    outcome = run(events, REVIEWED)
    first, final = outcome.decisions
    assert (final.source_offset, final.officer, final.recommended_by) == (
        first.source_offset + 3,
        "senior",
        "junior",
    )
    assert final.reasons[0] == "senior approved junior's recommendation to pay this item: Agreed"
    assert (outcome.rejects, b"recommended_by" in outcome.messages[0]) == ([], False)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([recommendation(item="b")], "no_open_review"),
        ([recommendation(revision=2)], "no_open_review"),
        ([recommendation(day=1)], "no_open_review"),
        ([override(), recommendation()], "no_open_review"),
        ([override(officer="Junior", recommended_by="junior")], "invalid"),
        ([override(recommended_by="junior")], "invalid"),
    ],
)
def test_a_recommendation_needs_an_open_review_and_nobody_approves_their_own(events, cause):
    assert causes(run([request("a", 5, 0), *events], REVIEWED)) == [cause]


@pytest.mark.parametrize("end", [posting("p", -5, -5, item_id="a"), closed("a")])
def test_the_bank_s_own_posting_or_closure_ends_a_review(end):
    state = PartitionState()
    outcome = run([request("a", 5, 0), end, clock(), override()], REVIEWED, state=state)
    assert (len(outcome.decisions), causes(outcome)) == (1, ["no_open_review"])
    assert (state.deadlines, Account.read(state.accounts["A"]).head.reserved_minor) == ({}, 0)


def test_reviews_paid_one_after_another_still_keep_to_the_cap():
    events = [request(item, 5, 0, decide_by="2025-03-09T00:00:00Z") for item in "abc"]
    events += [override(item, day=3) for item in "cba"]
    decisions = run(events, REVIEWED).decisions
    assert [d.review.fees_if_paid[0].amount_minor for d in decisions[:3]] == [10_00] * 3
    assert [decision.total_fees_minor for decision in decisions[3:]] == [10_00, 5_00, 0]


def test_a_restarted_worker_sends_an_idle_account_s_clock_once_and_a_replay_agrees():
    now = START.timestamp()
    log, store, bundle = MemoryLog(2, lambda: now), MemoryStore(), rules_only(REVIEWED)
    publish_lines([line(request("a", 5, 0))], log)
    for seconds, revisions in ((0, 1), (5 * 3600 - 60, 1), (60, 2), (60, 2)):
        now += seconds
        parts = log, MemoryTransactionalConsumer(log), store
        worker = Worker(*parts, bundle, BundleRegistry(None), Metrics(), Tuning(), lambda: now)  # noqa: B023
        for _ in range(30):
            now += 0.5
            worker.step()
        worker.close()
        published = [data for _, (_, _, data) in messages_of(log, "decisions")]
        assert len(published) == revisions
    events = [data for _, (_, _, data) in messages_of(log, "events")]
    assert len(events) == 2
    assert by_account(run(events, bundle).decisions) == by_account(map(json.loads, published))
