import random
from collections import Counter
from functools import partial

import pytest

from paynopay_contracts.answers import parse_answer
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, process_answered
from tests.bank import (
    POLICY,
    causes,
    closed,
    event,
    posting,
    published_in,
    records_of,
    request,
    rules_only,
    run,
    stored_and_loaded,
    untidy_events,
    update,
)

SECOND = 1 / 86_400
FEE = POLICY + '[[fee]]\nid = "paid"\non = "pay"\namount_minor = 10\n'
GRACE = FEE + "grace_business_days = 1\n"
ONE_A_DAY = '[[cap]]\nid = "daily"\nper = "day"\nmax_count = 1\n'
CHEQUES_WAIT = "[[rule]]\nid = 'look'\nwhen = 'item_type == \"cheque\"'\naction = 'review'\n"
OPENING = posting("opening", 0, 50, -1)
MUCH_LATER = update(60, seen=True)
hold = partial(request, item_type="card", hold=True)


def ends(*events, policy=FEE):
    """Give each charge's item, cause and total, which no way to cut the log may change."""
    first, second = (run([*events, MUCH_LATER], policy, size) for size in (1, 1_000))
    assert (first.charges, first.messages, causes(first)) == (second.charges, second.messages, [])
    return [(one.item_id, one.cause, one.total_fees_minor) for one in first.charges]


def clearing(item, amount, available, day=1, **fields):
    return posting(f"{item}{day}", -amount, available, day, item_id=item, **fields)


def test_a_pending_fee_is_outside_the_total_and_reserves_nothing():
    outcome = run([hold("a", 200, 100), request("b", 1, 100)], FEE + "tax_rate = 0.2\n")
    held, later = outcome.decisions
    assert (held.fees, held.total_fees_minor, later.balance_used_minor) == ([], 0, -100)
    (fee,) = held.pending_fees
    assert (fee.amount_minor, fee.tax_minor, fee.waits_for) == (10, 2, ["clearing"])
    assert held.customer_message.endswith("A charge of EUR 0.12 may follow.")
    assert parse_answer(outcome.answers[0]).pending_fees == held.pending_fees
    assert (later.total_fees_minor, bool(later.pending_fees)) == (12, False)


def test_a_declined_hold_has_no_clearing_to_wait_for():
    policy = FEE.replace('"pay"', '"return"')
    assert run([hold("a", 200, 100)], policy).decisions[0].total_fees_minor == 10


@pytest.mark.parametrize(
    ("then", "cause", "minor"),
    [
        ([clearing("a", 200, -100)], "overdrawn", 10),
        ([clearing("a", 100, 0)], "cleared_in_credit", 0),
        ([posting("pay", 500, 600, 0.5), clearing("a", 200, 400)], "cleared_in_credit", 0),
        ([clearing("a", 100, -70, held_minor=70)], "cleared_in_credit", 0),
        ([posting("unnamed", -200, -100, 1)], "overdrawn", 10),
        ([clearing("a", 150, -50, final=False)], "overdrawn", 10),
        ([clearing("a", 150, -50, final=False), closed("a", 2, "cancelled")], "overdrawn", 10),
        ([closed("a", 1, "cancelled")], "not_cleared", 0),
        ([], "not_cleared", 0),
        ([clearing("a", 200, -100, day=12)], "not_cleared", 0),
    ],
)
def test_a_hold_is_charged_only_if_it_clears_into_overdraft(then, cause, minor):
    assert ends(hold("a", 200, 100), *then) == [("a", cause, minor)]


def test_a_hold_that_is_released_whole_is_waived_at_once():
    release = partial(event, "hold_released", item_id="a", amount_minor=100)
    events = [hold("a", 200, 100), release(release_id="1"), release(release_id="2")]
    assert [(one.source_offset, one.cause) for one in run(events, FEE).charges] == [
        (2, "not_cleared")
    ]


@pytest.mark.parametrize(("of", "minor"), [("item", 115), ("overdraft", 65)])
def test_a_percentage_is_of_what_cleared(of, minor):
    policy = FEE.replace("amount_minor = 10", f'percentage = {{ rate = 0.5, of = "{of}" }}')
    parts = clearing("a", 130, -30, final=False), clearing("a", 100, -130, day=2)
    assert ends(hold("a", 200, 100), *parts, policy=policy) == [("a", "overdrawn", minor)]


def test_a_hold_that_clears_within_the_de_minimis_is_free():
    policy = FEE + "de_minimis_minor = 20\n"
    assert ends(hold("a", 200, 100), clearing("a", 120, -20), policy=policy) == [
        ("a", "overdrawn", 0)
    ]


def test_a_hold_is_charged_once_however_often_it_is_raised():
    raised = [hold("a", 50, 100, increment=n) for n in (1, 2)]
    assert ends(hold("a", 200, 100), *raised, clearing("a", 300, -200)) == [
        ("a", "same_hold", 0),
        ("a", "same_hold", 0),
        ("a", "overdrawn", 10),
    ]


def test_a_hold_that_is_raised_after_a_part_has_cleared_is_still_charged_once():
    first = hold("a", 200, 100), clearing("a", 150, -50, final=False)
    release = event("hold_released", 2, item_id="a", release_id="r", amount_minor=50)
    for between in ([], [release]):
        more = hold("a", 100, -50, 9, increment=1), clearing("a", 100, -150, day=12)
        assert sum(minor for *_, minor in ends(*first, *between, *more)) == 10


def test_an_increment_that_outlasts_the_memory_of_its_hold_is_charged_when_it_clears():
    asks = hold("a", 50, 100), hold("a", 200, 100, 20, increment=1)
    later = posting("p", 0, 100, 37), clearing("a", 250, -150, day=40)
    assert ends(*asks, *later, policy="reservation_days = 30\n" + FEE) == [("a", "overdrawn", 10)]


@pytest.mark.parametrize(("closure", "cause"), [([], "not_returned"), ([1], "overdrawn")])
def test_a_declined_increments_fee_stands_only_if_the_bank_declined_it_too(closure, cause):
    asks = hold("a", 50, 100), hold("a", 100, 100, increment=1)
    then = *(closed("a", increment=n) for n in closure), clearing("a", 50, 50, day=0.5)
    assert [one[1] for one in ends(*asks, *then, policy=GRACE.replace('"pay"', '"return"'))] == [
        cause
    ]


def test_a_review_of_a_request_with_no_balance_waits_for_late_postings_too():
    answer = event("override", 5 * SECOND, item_id="a", revision=1, action="pay")
    events = OPENING, request("a", 200, None, item_type="cheque"), answer
    salary = posting("in", 500, 550, -SECOND)
    assert ends(*events, salary, policy=FEE + CHEQUES_WAIT) == [("a", "late_credit", 0)]


def test_closing_one_increment_waives_its_fee_alone():
    events = hold("a", 200, 100), hold("a", 50, 100, increment=1), closed("a", increment=1)
    assert ends(*events, clearing("a", 200, -100)) == [
        ("a", "not_cleared", 0),
        ("a", "overdrawn", 10),
    ]


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        ([posting("in", 100, 200, "2025-03-04T23:59:59Z")], "back_in_credit"),
        ([posting("in", 99, 199, 1)], "overdrawn"),  # the item has yet to be posted
        ([posting("in", 100, 200, "2025-03-05T00:00:00Z")], "overdrawn"),
        ([posting("in", 100, 200, 0.5), posting("out", -1, 199, 1)], "overdrawn"),
        (
            [
                posting("next day", -500, -300, "2025-03-05T00:00:01Z"),
                posting("late", 100, 200, "2025-03-04T23:59:58Z"),
            ],
            "back_in_credit",
        ),
        ([closed("a", 1)], "not_paid"),
    ],
)
def test_a_grace_goes_by_the_balance_at_the_end_of_its_last_day(then, cause):
    minor = 10 * (cause == "overdrawn")
    assert ends(request("a", 200, 100), *then, policy=GRACE) == [("a", cause, minor)]


def test_a_grace_counts_business_days_in_the_policys_zone():
    policy = GRACE + '[calendar]\ntime_zone = "America/New_York"\nextra_days = [2025-03-10]\n'
    (decision,) = run([request("a", 200, 100, "2025-03-08T03:00:00Z")], policy).decisions
    assert decision.pending_fees[0].until.isoformat() == "2025-03-12T04:00:00+00:00"


def test_a_holds_grace_begins_when_it_clears():
    events = hold("a", 200, 100), clearing("a", 200, -100, day=2)
    assert ends(*events, posting("in", 100, 0, 3), policy=GRACE) == [("a", "back_in_credit", 0)]
    assert ends(*events, posting("in", 100, 0, 4), policy=GRACE) == [("a", "overdrawn", 10)]


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        ([closed("a")], "overdrawn"),
        ([closed("a"), posting("in", 100, 200, 1)], "back_in_credit"),
        ([closed("a", outcome="cancelled")], "not_returned"),
        ([clearing("a", 200, -100)], "not_returned"),
    ],
)
def test_a_return_fee_is_waived_if_the_item_would_be_covered_after_its_grace(then, cause):
    policy = GRACE.replace('"pay"', '"return"')
    assert [one[1] for one in ends(request("a", 200, 100), *then, policy=policy)] == [cause]


def test_fees_with_other_graces_end_apart_and_one_with_none_does_not_wait():
    more = '[[fee]]\nid = "{0}"\non = "pay"\namount_minor = {0}\ngrace_business_days = {0}\n'
    policy = FEE + more.format(3) + more.format(1)
    events = request("a", 200, 100), posting("in", 500, 600, 2)
    assert run(events, policy).decisions[0].total_fees_minor == 10
    assert ends(*events, policy=policy) == [("a", "overdrawn", 1), ("a", "back_in_credit", 0)]


@pytest.mark.parametrize(
    ("salary", "cause"),
    [
        (posting("in", 150, 200, -3 * SECOND), "late_credit"),
        (posting("in", 149, 199, -3 * SECOND), "overdrawn"),
        (posting("in", 150, 200, 3 * SECOND), "overdrawn"),
    ],
)
def test_a_salary_that_comes_late_costs_no_fee(salary, cause):
    assert [one[1] for one in ends(OPENING, request("a", 200, None), salary)] == [cause]


def test_late_postings_are_waited_for_as_long_as_the_policy_says():
    def waits(seconds):
        later, salary = update(100 * SECOND), posting("in", 150, 200, -SECOND)
        policy = f"late_posting_seconds = {seconds}\n{FEE}"
        return ends(OPENING, request("a", 200, None), later, salary, policy=policy)

    assert waits(101) == [("a", "late_credit", 0)]
    assert waits(100) == [("a", "overdrawn", 10)]
    assert waits(0) == []


def test_only_what_is_charged_counts_toward_a_cap():
    holds = [hold(item, 200, 0) for item in "abc"]
    cleared = closed("a", 1), clearing("b", 200, -200), clearing("c", 200, -400)
    outcome = run([*holds, *cleared, request("d", 1, -400)], FEE + ONE_A_DAY)
    assert [one.total_fees_minor for one in outcome.charges] == [0, 10, 0]
    assert outcome.charges[2].fees[0].waiver == "The cap daily is reached for the day."
    assert outcome.decisions[3].total_fees_minor == 0


def test_a_request_sees_the_fee_that_its_own_time_makes_due():
    rule = '[[rule]]\nid = "enough"\nwhen = "fees_30d >= 1"\naction = "return"\n'
    events = [request(item, 200, 0, day) for item, day in zip("abc", (0, 1, 2), strict=True)]
    assert [one.action for one in run(events, GRACE + rule).decisions] == ["pay", "pay", "return"]


def test_a_new_policy_cannot_raise_a_quoted_price():
    run([hold("a", 200, 100)], FEE, state=(state := PartitionState()))
    (charge,) = run([clearing("a", 200, -100)], FEE.replace("10", "99"), state=state).charges
    assert charge.total_fees_minor == 10


def test_a_review_that_ends_in_payment_leaves_its_fee_pending():
    answer = event("override", 0.1, item_id="a", revision=1, action="pay")
    events = hold("a", 200, 100, item_type="cheque"), answer, clearing("a", 200, -100)
    assert ends(*events, policy=FEE + CHEQUES_WAIT) == [("a", "overdrawn", 10)]


def test_a_dry_run_is_told_of_a_pending_fee_and_leaves_none():
    outcome = run([hold("a", 200, 100, dry_run=True), MUCH_LATER], FEE)
    assert (len(outcome.dry_runs[0].pending_fees), outcome.charges) == (1, [])


def test_an_account_with_a_pending_fee_is_not_erased():
    events = request("a", 200, 100), clearing("a", 200, -100, day=0), event("erase")
    assert causes(run(events, GRACE)) == ["items_open"]


def test_an_answer_binds_its_pending_fees():
    events, other = [hold("a", 200, 100), clearing("a", 200, -100)], rules_only(POLICY)
    answered = {0: list(map(parse_answer, run(events, FEE).answers))}
    engine = Engine(PartitionState(), other, BundleRegistry(None))
    (charge,) = process_answered(engine, records_of(events), answered).charges
    assert (charge.total_fees_minor, engine.state.pending) == (10, {})


def test_a_recovery_stops_rather_than_charge_a_fee_again():
    events = [hold("a", 200, 100), clearing("a", 200, -100)]
    (outcome := run(events, FEE)).charges.clear()
    engine = Engine(PartitionState(), rules_only(), BundleRegistry(None))
    with pytest.raises(PaynopayError, match="offset 1 was processed, but its charge is not on"):
        engine.replay(records_of(events), published_in(outcome))


def test_a_recovery_by_another_calendar_keeps_to_the_published_charge():
    events = [hold("a", 200, 100), clearing("a", 200, -100), update(3), update(9)]
    holiday = "[calendar]\nextra_days = [2025-03-05, 2025-03-06]\n"
    for live, replaying in ((GRACE, GRACE + holiday), (GRACE + holiday, GRACE)):
        outcome = run(events, live, state=(state := PartitionState()))
        engine = Engine(PartitionState(), rules_only(replaying), BundleRegistry(None))
        engine.replay(records_of(events), published_in(outcome))
        assert (dict(engine.state.accounts), engine.state.pending) == (dict(state.accounts), {})


EVERY_WAIT = (
    "late_posting_seconds = 40_000\nreservation_days = 3\nreview.default = 'pay'\n"
    + FEE
    + '[[fee]]\nid = "graced"\non = "pay"\namount_minor = 7\ngrace_business_days = 1\n'
    + '[[cap]]\nid = "month"\nper = "month"\nmax_minor = 65\nsegment = "capped"\n'
    + '[[cap]]\nid = "day"\nper = "day"\nmax_minor = 21\n'
    + CHEQUES_WAIT
    + '[[rule]]\nid = "enough"\nwhen = "fees_30d >= 12"\naction = "return"\n'
)


def with_every_wait(seed):
    rng, events = random.Random(seed), []
    for one in untidy_events(seed, 500, accounts=3, days=60):
        kind = None if isinstance(one, bytes) else one["type"]
        if kind == "debit_request":
            one = one | rng.choice([{}, {"hold": True}, {"available_minor": None}])
            named = {"account": one["account_id"], "item_id": one["item_id"]}
            answer = event("override", one["time"], revision=1, action="pay", **named)
            more = [one | {"increment": 1}, answer, event("clock", one["time"], **named)]
            events += [one, *rng.sample(more, rng.choice([0, 0, 1]))]
        elif kind == "account":
            events.append(one | {"attributes": {"segment": rng.choice(["capped", None])}})
        else:
            events.append(one | {"final": rng.random() < 0.9} if kind == "posting" else one)
    return [*events, *(update(99, f"A{n}") for n in range(3))]


@pytest.mark.parametrize("seed", range(25))
def test_each_pending_fee_ends_once_and_alike_through_batches_restarts_and_recovery(seed):
    events, bundle = with_every_wait(seed), rules_only(EVERY_WAIT)
    whole = run(events, bundle, state=(state := PartitionState()))
    quoted = Counter((d.decision_id, f.id) for d in whole.decisions for f in d.pending_fees or ())
    assert quoted == Counter((c.decision_id, f.id) for c in whole.charges for f in c.fees)
    assert len(quoted) > 20

    restarted, size = PartitionState(), 1 + seed % 4
    recovered, published = Engine(PartitionState(), bundle, None), published_in(whole)
    messages, charges, records = [], [], records_of(events)
    for first in range(0, len(events), size):
        some, restarted = records[first : first + size], stored_and_loaded(restarted)
        outcome = Engine(restarted, bundle, None).process(some)
        messages, charges = messages + outcome.messages, charges + outcome.charges
        recovered.replay(some, published)
        assert recovered.state.pending == restarted.pending
        assert recovered.state.fee_deadlines == restarted.fee_deadlines
    assert (messages, charges) == (whole.messages, whole.charges)

    at_once = Engine(PartitionState(), bundle, None)
    at_once.replay(records, published)
    for other in (restarted, recovered.state, at_once.state):
        assert other.stored(other.accounts) == state.stored(state.accounts)
