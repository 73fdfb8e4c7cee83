import copy

import pytest

from paynopay_engine.core.account import Account
from paynopay_engine.core.book import Book
from tests.bank import POLICY, causes, closed, event, posting, request, run, update, verdicts


def balances(outcome):
    return [decision.balance_used_minor for decision in outcome.decisions]


def test_a_repeat_is_known_for_35_days_and_changes_nothing():
    first = [request("a", 10, 0), posting("p", -10, -10, item_id="a")]
    again = [request("a", 10, 0, day=35), posting("p", -10, -20, day=35, item_id="a")]
    outcome = run([*first, posting("q", 5, -5, day=35), *again, request("b", 1, 99, day=34)])
    assert outcome.repeats == 2
    assert balances(outcome) == [0, -5]


def test_a_copy_of_a_forgotten_request_is_too_late_rather_than_decided_again():
    old = [request("a", 10, 0), posting("p", -10, -10, item_id="a")]
    book = Book()
    outcome = run([*old, posting("q", 5, -5, day=40), *old], book=book)
    assert len(outcome.decisions) == 1
    assert causes(outcome) == ["too_late", "too_late"]
    assert len(Account.read(book.accounts["A"]).items) == 0


def test_an_open_item_keeps_its_reservation_and_is_a_repeat_however_old():
    outcome = run([request("a", 60, 100), request("b", 1, 100, 400), request("a", 60, 100, 400)])
    assert balances(outcome) == [100, 40]
    assert outcome.repeats == 1


@pytest.mark.parametrize(
    ("other", "balance"),
    [
        (posting("p", -60, 40, item_id="a"), 100),
        (closed("a", outcome="cancelled"), 100),
        (posting("p", 60, 160, item_id="a"), 40),
        (posting("p", -5, 95, item_id="a", category="fee"), 40),
        (posting("p", -60, 40, item_id="a", presentment=2), 40),
        (closed("a", account="B"), 40),
    ],
)
def test_only_the_item_s_own_debit_or_closure_releases_it(other, balance):
    assert balances(run([request("a", 60, 100), other, request("b", 1, 100)]))[1] == balance


def test_a_late_posting_does_not_replace_a_newer_balance():
    events = [posting("new", 1, 500, day=2), posting("old", 1, 7, day=1), request("a", 1, 9)]
    assert balances(run(events)) == [500]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (posting("x", 1, 1, "2099-01-01T00:00:00Z"), "future"),
        (posting("x", 1, 1, "0001-01-01T00:00:00+10:00"), "invalid"),
        (posting("x", 1, 1, day=-36), "too_late"),
        (request("x", 1, 1, currency="USD", account="new"), "currency"),
        (request("a", 11, 0), "amount_changed"),
        (event("override", item_id="a", revision=1, action="return"), "no_open_review"),
        (event("activate", bundle_id="f" * 16), "bundle_unusable"),
        (request("x", 1, 1) | {"format_version": 2}, "invalid"),
    ],
)
def test_a_reject_changes_no_state(bad, cause):
    book = Book()
    run([posting("p", 5, 5), request("a", 10, 5)], book=book)
    book.changed.clear()
    before = copy.deepcopy(book)
    assert causes(run([bad], book=book)) == [cause]
    assert book == before


def test_ids_are_compared_exactly():
    events = [request("a", 60, 100, account=account) for account in ("7", "07", "7 ")]
    outcome = run(events)
    assert balances(outcome) == [100, 100, 100]
    assert len({decision.decision_id for decision in outcome.decisions}) == 3


FROZEN = POLICY + '[[rule]]\nid = "frozen"\naction = "return"\nwhen = "has(attributes.frozen)"\n'


@pytest.mark.parametrize(
    ("before", "own", "frozen"),
    [
        ([update(-1, frozen=True), update(0, segment="firm")], None, True),
        ([update(0.5, frozen=True)], None, False),
        ([update(-2, frozen=True), update(-1, frozen=None)], None, False),
        ([update(-1, frozen=None), update(-2, frozen=True)], None, False),
        ([update(-1, frozen=True), update(0.5, frozen=None)], None, True),
        ([update(day, frozen=True) for day in range(-1, 6)], None, True),
        ([], {"frozen": True}, True),
        ([request("z", 1, 0, attributes={"frozen": True})], None, False),
    ],
)
def test_attributes_merge_and_hold_from_their_own_time(before, own, frozen):
    outcome = run([*before, request("a", 10, 0, attributes=own)], FROZEN)
    assert (verdicts(outcome)[-1] == ("return", "frozen")) == frozen


def test_today_s_attributes_may_be_sent_before_a_year_of_history():
    assert not run([update(segment="firm"), posting("p", 1, 1, day=-365)]).rejects
