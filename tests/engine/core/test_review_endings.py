"""A review ends on the account as it then is, and before whatever comes after its deadline."""

from dataclasses import replace
from datetime import datetime

import pytest

from paynopay_contracts.decisions import parse_decision
from paynopay_engine.admin.verify import verify_partition
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, read_record
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from paynopay_engine.worker.partition import Partition
from tests.bank import (
    by_account,
    causes,
    closed,
    event,
    line,
    posting,
    request,
    rules_only,
    run,
    update,
    verdicts,
)

POLICY = """
currency = "EUR"
[limits]
max_overdraft_minor = "500.0 + features.credits_7d_minor / 10.0"
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10
de_minimis_minor = 50
[[fee]]
id = "returned"
on = "return"
amount_minor = 25
[[rule]]
id = "suspect"
when = "has(attributes.suspect)"
action = "review"
mandatory = true
[[rule]]
id = "blocked"
when = "has(attributes.blocked)"
action = "return"
mandatory = true
return_code = "AC06"
[[rule]]
id = "look"
when = 'item_type == "cheque"'
action = "review"
[review]
default = "{default}"
"""
DEADLINE, LATER = "2025-03-03T16:00:00Z", "2025-03-03T16:05:00Z"
CLOCK = event("clock", DEADLINE, item_id="a")
SALARY, SPENDING = posting("p", 900, 1_000, 0.1), posting("p", -400, -300, 0.1)
SUSPECT = {"attributes": {"suspect": True}}


def cheque(item="a", amount=300, available=100, **fields):
    return request(item, amount, available, item_type="cheque", **fields)


def override(action, day=0.2):
    return event("override", day, item_id="a", revision=1, action=action)


@pytest.mark.parametrize(
    ("default", "own", "meanwhile", "expected"),
    [
        ("return", {}, [CLOCK], ("return", 100, 25, "AM04")),
        ("return", {}, [SALARY, CLOCK], ("pay", 1_000, 0, None)),
        ("return", {}, [request("b", 1, 1_000, 0.1), CLOCK], ("pay", 999, 0, None)),
        ("return", {}, [posting("p", 900, 1_000, -0.3), CLOCK], ("pay", 1_000, 0, None)),
        ("pay", {}, [CLOCK], ("pay", 100, 10, None)),
        ("pay", {}, [SPENDING, CLOCK], ("return", -300, 25, "AM04")),
        # The limit is worked out again too: the credit raises it to 600.
        ("pay", {}, [posting("q", 1_000, 1_100, 0.1), SPENDING, CLOCK], ("pay", -300, 10, None)),
        ("pay", {}, [SALARY, update(0.1, blocked=1), CLOCK], ("return", 1_000, 0, "AC06")),
        ("return", SUSPECT, [SALARY, CLOCK], ("return", 1_000, 0, "MS03")),
        ("return", {}, [SALARY, update(0.1, suspect=1), CLOCK], ("return", 1_000, 0, "MS03")),
        ("pay", SUSPECT, [SPENDING, CLOCK], ("return", -300, 25, "AM04")),
        ("pay", SUSPECT, [update(0.1, blocked=1), CLOCK], ("return", 100, 25, "AC06")),
        ("return", {}, [SALARY, override("pay")], ("pay", 1_000, 0, None)),
        ("return", {}, [SALARY, override("return")], ("return", 1_000, 0, "MS03")),
        ("return", {}, [SPENDING, override("pay")], ("pay", -300, 10, None)),
        ("return", {}, [posting("p", 160, 260, 0.1), override("pay")], ("pay", 260, 0, None)),
        (
            "return",
            SUSPECT | {"available": 300},
            [SPENDING, override("pay")],
            ("pay", -300, 10, None),
        ),
    ],
)
def test_a_review_ends_on_the_account_as_it_then_is(default, own, meanwhile, expected):
    last = run([cheque(**own), *meanwhile], POLICY.format(default=default)).decisions[-1]
    assert (
        last.action,
        last.balance_used_minor,
        last.total_fees_minor,
        last.return_code,
    ) == expected
    assert last.decided_by == ("deadline" if CLOCK in meanwhile else "override")
    assert last.deposit_to_cover_minor == max(0, 300 - last.balance_used_minor)


@pytest.mark.parametrize("batch_size", [1, 2, 1_000])
@pytest.mark.parametrize(
    "later",
    [
        request("b", 50, 100, LATER),
        posting("p", 900, 1_000, LATER),
        posting("p", -300, -200, LATER, item_id="a"),
        closed("a", LATER),
        update(LATER, blocked=True),
        override("pay", LATER),
        event("clock", LATER, item_id="another"),
    ],
    ids=lambda one: one["type"],
)
def test_a_clock_that_is_held_up_changes_no_decision(later, batch_size):
    policy = POLICY.format(default="return")
    on_time = run([cheque(), CLOCK, later], policy)
    held_up = run([cheque(), later, CLOCK], policy, batch_size)
    assert by_account(held_up.decisions) == by_account(on_time.decisions)
    assert causes(held_up) == causes(on_time)
    assert (held_up.decisions[1].decided_by, held_up.decisions[1].source_offset) == ("deadline", 1)


def test_reviews_that_are_overdue_together_end_in_the_order_of_their_deadlines():
    soon = {"decide_by": "2025-03-03T12:00:00Z"}
    asked = [cheque("a", 200, 0), cheque("b", 200, 0, **soon), cheque("c", 100, 0)]
    policy = POLICY.format(default="pay")
    for last in (update(LATER, x=1), event("clock", DEADLINE, item_id="c")):
        ended = run([*asked, last], policy).decisions[3:]
        # The fees of the first two take the third past the limit.
        assert [(d.item_id, d.action) for d in ended] == [
            ("b", "pay"),
            ("a", "pay"),
            ("c", "return"),
        ]


@pytest.mark.parametrize(
    ("meanwhile", "then"),
    [([], "the default is used: return"), ([SALARY], "the account as it then was decides")],
)
def test_the_reasons_say_whether_the_default_was_used(meanwhile, then):
    last = run([cheque(), *meanwhile, CLOCK], POLICY.format(default="return")).decisions[-1]
    assert last.reasons[0] == f"Nobody had decided by 2025-03-03 16:00 UTC, so {then}."


def test_an_earlier_review_has_first_call_on_a_deposit():
    events = [cheque("a"), cheque("b", 200), posting("p", 250, 350, 0.1), update(LATER, x=1)]
    ended = run(events, POLICY.format(default="return")).decisions[2:]
    assert [(d.action, d.balance_used_minor) for d in ended] == [("pay", 350), ("return", 50)]


def test_a_review_whose_item_may_have_been_posted_unnamed_costs_no_fee():
    events = [cheque(), posting("in", 250, 350, 0.1), posting("out", -300, 50, 0.1), CLOCK]
    last = run(events, POLICY.format(default="return")).decisions[-1]
    assert (last.in_doubt_minor, last.total_fees_minor) == (300, 0)


def test_a_default_does_not_pay_what_a_mandatory_rule_could_not_judge():
    policy = POLICY.format(default="pay").replace(
        '"has(attributes.blocked)"', '"has(attributes.blocked) && attributes.blocked"'
    )
    last = run([cheque(), update(0.1, blocked="FROZEN"), CLOCK], policy).decisions[-1]
    assert (last.action, last.decided_by) == ("return", "deadline")
    assert any("cannot be read as true or false" in reason for reason in last.reasons)


def test_a_release_in_an_outage_leaves_overdue_reviews_to_the_bundle_before():
    old = rules_only(POLICY.format(default="pay"))
    new = replace(rules_only('currency = "EUR"\nlimits.max_overdraft_minor = 0'), id="f" * 16)
    log, store = MemoryLog(1), MemoryStore()
    for events in ([cheque()], [event("activate", LATER, bundle_id=new.id)], None):
        if events is None:  # a recovery from the topics must come to the same state
            stored, store = store, MemoryStore()
        publish_lines(map(line, events or ()), log)
        parts = (
            log,
            MemoryTransactionalConsumer(log),
            store,
            old,
            BundleRegistry(None, new),
            Metrics(),
        )
        worker = Worker(*parts, Tuning(), lambda: 1.0)  # it sends no clock
        while worker.step() or not worker.ready:
            pass
        worker.close()
    last = [parse_decision(data) for _, (_, _, data) in messages_of(log, "decisions")][-1]
    assert (last.action, last.decided_by, last.bundle_id) == ("pay", "deadline", old.id)
    assert store.partitions[0].accounts == stored.partitions[0].accounts
    start = Partition(0, 1, None, old, BundleRegistry(None, new))
    findings = verify_partition(
        log, start, log.offsets[0], BundleRegistry(None, old), lambda _: True
    )
    assert [finding.difference for finding in findings] == [None, None]


@pytest.mark.parametrize(
    ("time", "taken_at"),
    [
        (LATER, "2025-03-03T15:59:00Z"),
        ("2025-03-03T15:59:00Z", LATER),
        ("2099-01-01T00:00:00Z", LATER),
    ],
)
def test_it_takes_both_the_event_s_time_and_the_broker_s_to_end_a_review(time, taken_at):
    bundle, at = rules_only(POLICY.format(default="return")), datetime.fromisoformat(taken_at)
    events = [cheque(), update(time, x=1)]
    records = [read_record(n, at.timestamp(), line(one)) for n, one in enumerate(events)]
    assert verdicts(Engine(PartitionState(), bundle, BundleRegistry(None)).process(records)) == [
        ("review", "look")
    ]


@pytest.mark.parametrize(("meanwhile", "fees"), [([], 10), ([SALARY], 0)])
@pytest.mark.parametrize(
    "change", [("amount_minor = 10", "amount_minor = 99"), ('"paid"', '"new"')]
)
def test_a_new_policy_does_not_change_the_price_that_was_quoted(change, meanwhile, fees):
    policy = POLICY.format(default="pay")
    new = replace(rules_only(policy.replace(*change)), id="f" * 16)
    events = [cheque(), event("activate", bundle_id=new.id), *meanwhile, CLOCK]
    last = run(events, policy, registry=BundleRegistry(None, new)).decisions[-1]
    assert (last.bundle_id, last.total_fees_minor) == (new.id, fees)


def test_a_salary_that_is_dated_by_the_day_counts_though_a_hold_is_unexplained():
    events = [posting("p", 1, 200, -2), cheque(), posting("q", 900, 1_000, -0.3), CLOCK]
    assert run(events, POLICY.format(default="return")).decisions[-1].action == "pay"


def test_a_reservation_s_days_count_from_the_end_of_a_long_review():
    events = [cheque(decide_by="2025-03-23T09:00:00Z"), override("pay", 15)]
    events += [request("b", 1, 100, 25), closed("b", 25), request("c", 1, 100, 26)]
    decisions = run(events, POLICY.format(default="return")).decisions
    assert [decision.balance_used_minor for decision in decisions[2:]] == [-210, 100]
