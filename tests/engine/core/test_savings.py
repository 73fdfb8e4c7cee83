"""Linked savings come before an overdraft, and are never promised twice."""

import random

import pytest

from tests.bank import CHEQUES_WAIT, balances, closed, event, posting, request, run

POLICY = 'currency = "EUR"\notherwise = "return"\n'


def sweeps(events, policy=POLICY):
    return [(one.action, one.sweep_minor) for one in run(events, policy).decisions]


def test_only_what_the_savings_leave_is_an_overdraft_and_bears_a_fee():
    events = [request("a", 150, 100, linked_minor=80), request("b", 50, 100, linked_minor=80)]
    found = run(events, CHEQUES_WAIT).decisions
    figures = [(one.sweep_minor, one.added_overdraft_minor, one.total_fees_minor) for one in found]
    assert figures == [(50, 0, 0), (30, 20, 10)]
    assert "with EUR 0.80 of linked savings" in found[0].reasons[0]


def test_a_closed_item_gives_its_savings_back():
    first, second = (request(item, 100, 0, linked_minor=100) for item in "ab")
    assert sweeps([first, second]) == [("pay", 100), ("return", 0)]
    assert sweeps([first, closed("a"), second]) == [("pay", 100)] * 2


def test_a_review_does_not_count_savings_that_have_since_been_swept():
    events = [
        request("a", 300, 100, linked_minor=250),
        request("b", 100, 100, linked_minor=250, item_type="cheque"),
        posting("sweep", 200, 300, 0.01),
        posting("p", -300, 0, 0.02, item_id="a"),
        event("override", 0.03, item_id="b", revision=1, action="pay"),
    ]
    last = run(events, CHEQUES_WAIT).decisions[-1]
    assert (last.revision, last.sweep_minor, last.added_overdraft_minor) == (2, 50, 50)


def test_a_review_sweeps_only_the_share_that_later_items_left_it():
    policy = CHEQUES_WAIT.replace('action = "review"', 'action = "review"\nmandatory = true')
    events = [
        request("a", 300, 100, linked_minor=500, item_type="cheque"),
        request("b", 250, 100, linked_minor=500),
        event("override", 0.03, item_id="a", revision=1, action="pay"),
    ]
    assert sweeps(events, policy) == [("review", 0), ("pay", 250), ("pay", 200)]


def test_incoming_credits_stand_against_what_was_paid_from_them_until_they_are_posted():
    events = [
        posting("first", 100, 100),
        request("rent", 600, None, 0.01, incoming_minor=1_000),
        request("before", 1_000_000, None, 0.02),
        posting("salary", 1_000, 1_100, 0.03),
        request("after", 1_000_000, None, 0.04),
    ]
    assert balances(run(events, POLICY)) == [1_100, 100, 500]


def test_a_review_does_not_count_an_incoming_credit_that_was_posted_and_spent():
    events = [
        request("a", 600, 0, incoming_minor=500, item_type="cheque"),
        posting("salary", 500, 500, 0.01),
        posting("cash", -500, 0, 0.02),
        event("override", 0.03, item_id="a", revision=1, action="pay"),
    ]
    assert balances(run(events, CHEQUES_WAIT)) == [500, 0]
    assert balances(run([events[0], events[3]], CHEQUES_WAIT)) == [500, 500]


@pytest.mark.parametrize("seed", range(10))
def test_against_a_ledger_that_sweeps_and_posts_in_any_order(seed):
    """An item is paid just when the two accounts together can bear all that is owed."""
    draw, events, due = random.Random(seed), [], []
    balance, savings, owed, promised = 300, 900, 0, 0
    for step in range(40):
        day = step / 100
        if due and draw.random() < 0.5:
            item, minor = due.pop(draw.randrange(len(due)))
            balance += minor
            if minor > 0:
                savings, promised = savings - minor, promised - minor
            else:
                owed += minor
            events.append(posting(f"p{step}", minor, balance, day, item_id=item))
            continue
        amount = draw.randrange(1, 250)
        events.append(request(f"i{step}", amount, balance, day, linked_minor=savings))
        decision = run(events, POLICY).decisions[-1]
        assert (decision.action == "pay") == (amount + owed <= balance + savings)
        if decision.action == "pay":
            sweep = decision.sweep_minor or 0
            owed, promised = owed + amount, promised + sweep
            due += [(f"i{step}", -amount), *[(None, sweep)] * bool(sweep)]
            assert promised <= savings
            assert promised == max(0, owed - balance)
