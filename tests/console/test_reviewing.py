import re

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.lookups import PAGE_ROWS
from tests.bank import chance, closed, event, posting, request
from tests.console.desk import cheque, listed, soon, words


def test_the_queue_holds_open_reviews_by_deadline_and_nothing_else(desk, officer):
    desk.happen(
        cheque("late", minutes=90),
        cheque("soon", minutes=5, account="B"),
        cheque("middle", minutes=30, account="C"),
        request("covered", 1, 100_00, soon(), account="D"),
    )
    assert officer.queue() == ["soon", "middle", "late"]
    following = re.search(r'id="next"[^>]*item=(\w+)', officer.item("middle", "C").text)
    assert following[1] == "late"


def test_a_long_queue_goes_on_over_pages(desk, officer):
    desk.happen(*(cheque(f"i{n}", minutes=10 + n) for n in range(PAGE_ROWS + 1)))
    assert f"{PAGE_ROWS + 1} items waiting" in words(officer.get("/"))
    assert listed(officer.get("/?page=2")) == [f"i{PAGE_ROWS}"]


def test_an_item_shows_its_chart_reasons_values_fees_and_features(desk, officer):
    desk.happen(
        posting("wage", 1_500_00, 1_500_00, soon(days=-20)),
        posting("rent", -1_400_00, 100_00, soon(days=-5)),
        cheque("a", attributes=chance(0.95)),
    )
    page = officer.item("a")
    for phrase in (
        "Cheque of EUR 300.00 Waiting for review",
        "Chance of cure 95.00%",
        *desk.decisions()[0].reasons,
        "Expected value EUR 4.28 Fees EUR 10.40 paid-item: EUR 10.00 and EUR 0.40 of tax",
        "Expected value EUR -4.75 Fees EUR 3.00",
        "Paid in over the last 30 days EUR 1,500.00",
        "With this item paid: EUR -200.00",
    ):
        assert phrase in words(page)
    assert "each day, between EUR 100.00 and EUR 1,500.00" in page.text


@pytest.mark.parametrize(("action", "done"), [("pay", "paid"), ("return", "returned")])
def test_a_decision_stands_only_once_the_worker_has_published_it(desk, officer, action, done):
    desk.happen(cheque("a"))
    sent = officer.decide("a", action)
    desk.follow()
    assert "waiting for a worker" in words(officer.get(sent.url))
    assert officer.queue() == ["a"]
    desk.happen()
    final = desk.decisions()[-1]
    assert (final.revision, final.action, final.officer) == (2, action, "officer-1")
    page = words(officer.get(sent.url))
    assert "Your decision stands" in page
    assert re.search(f"Revision 1: sent to review.*Revision 2: {done} by .*Salary is due", page)
    assert officer.queue() == []


@pytest.mark.parametrize("second_action", ["pay", "return"])
def test_two_officers_at_two_consoles_give_one_outcome_and_the_other_is_told(
    open_desk, second_action
):
    here, there = open_desk("here"), open_desk("there")
    here.happen(cheque("a"))
    there.follow()
    first, second = here.browser("officer-1"), there.browser("officer-2")
    won, lost = first.decide("a", "pay"), second.decide("a", second_action)
    here.happen()
    there.follow()
    assert [d.officer for d in here.decisions()] == [None, "officer-1"]
    assert "Your decision stands" in words(first.get(won.url))
    told = "was not applied: the review had already ended. Paid by officer-1"
    assert told in words(second.get(lost.url))
    assert told in words(second.get("/"))
    assert "not applied" not in words(first.get("/"))
    assert f"Not applied: officer-2 chose to {second_action}" in words(first.item("a"))


def test_a_form_sent_twice_is_one_decision_and_no_alarm(desk, officer):
    desk.happen(cheque("a"))
    officer.decide("a")
    again = officer.decide("a")
    desk.happen()
    assert len(desk.decisions()) == 2
    assert "Your decision stands" in words(officer.get(again.url))
    assert "not applied" not in words(officer.get("/"))


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        (posting("p", -300_00, -200_00, soon(), item_id="a"), "The bank posted the item"),
        (closed("a", soon(), "cancelled"), "The bank cancelled the item"),
        (event("clock", soon(31 * 12), item_id="a"), "Returned by the deadline"),
    ],
)
def test_a_review_that_ends_first_leaves_the_queue_and_the_officer_is_told(
    desk, officer, ending, told
):
    desk.happen(cheque("a"))
    desk.send(ending)
    sent = officer.decide("a")
    desk.happen()
    assert officer.queue() == []
    assert f"had already ended. {told}" in words(officer.get(sent.url))
    assert officer.decide("a").status_code == 409
    assert len(desk.overrides()) == 1


@pytest.mark.parametrize(
    ("name", "item", "changes", "code", "told"),
    [
        ("viewer-1", {}, {}, 403, "You are a viewer"),
        ("officer-1", {"amount": 500_01}, {}, 403, "above your limit of EUR 500.00"),
        ("officer-1", {"amount": 500_01}, {"action": "return"}, 403, "above your limit"),
        ("officer-1", {"currency": "JPY"}, {}, 403, "no limit in JPY"),
        ("officer-1", {}, {"reason": "  "}, 422, "with a reason"),
        ("officer-1", {}, {"reason": "x" * 1_001}, 422, "with a reason"),
        ("officer-1", {}, {"reason": "x" * 40_000}, 413, "too long"),
        ("officer-1", {}, {"action": "review"}, 422, "Check the action"),
        ("officer-1", {}, {"revision": 2}, 409, "has changed"),
    ],
)
def test_the_server_sends_no_override_that_it_should_not(desk, name, item, changes, code, told):
    desk.happen(cheque("a", **item))
    answer = desk.browser(name).decide("a", **changes)
    assert (answer.status_code, desk.overrides()) == (code, [])
    assert told in words(answer)


def test_an_item_of_exactly_the_limit_may_be_decided(desk, officer):
    desk.happen(cheque("a", 500_00))
    officer.decide("a")
    assert len(desk.overrides()) == 1


def test_an_officer_hears_of_a_failed_send_and_keeps_their_reason(desk, officer):
    def fail(*_):
        raise PaynopayError("Kafka: publishing failed")

    desk.happen(cheque("a"))
    desk.topics.send = fail
    answer = officer.decide("a")
    assert answer.status_code == 503
    assert "may not have arrived" in words(answer)
    assert 'value="Salary is due"' in answer.text


@pytest.mark.parametrize(
    "odd",
    ["a/b/../c", " two  spaces ", "Größe 口座", "?x=1&y=%2F#+", "'\"><script>x</script>", "a\0\nb"],
)
def test_any_id_can_be_found_opened_and_decided_and_stays_text(desk, officer, odd):
    desk.happen(cheque(odd, account=odd, presentment=2))
    found = officer.get("/search", params={"q": odd})
    link = re.search(r'class="row id"[^>]*href="([^"]+)"', found.text)[1].replace("&amp;", "&")
    assert "Waiting for review" in words(officer.get(link))
    officer.decide(odd, account=odd, presentment=2, reason=odd)
    desk.happen(posting("p", 1, 1, soon(), account=odd, category=odd))
    assert desk.decisions()[-1].officer == "officer-1"
    assert "<script>x" not in found.text + officer.get(link).text


def test_search_finds_by_account_by_item_and_by_their_beginning(desk, officer):
    desk.happen(cheque("x1", account="GB1"), cheque("x2", account="GB1"))
    desk.happen(cheque("x1", account="GB12"))

    def found(text):
        return listed(officer.get("/search", params={"q": text}))

    assert found("GB1") == ["x2", "x1"]
    assert found("x1") == ["x1", "x1"]
    assert found(" GB ") == found("") == ["x1", "x2", "x1"]
    assert found("%") == []


def test_an_item_with_no_decision_says_why(desk, officer):
    desk.happen(cheque("a", currency="USD"))
    assert officer.item("a").status_code == 404
    assert "rejected, as the policy has no terms for USD" in words(officer.item("a"))
    assert "check the ids" in words(officer.item("b"))


def test_todays_totals_are_for_the_named_zone_and_keep_currencies_apart(open_desk):
    desk = open_desk(zone="Asia/Tokyo")
    desk.happen(
        request("yesterday", 7_00, 100_00, "2025-03-03T14:59:59Z"),
        request("today", 5_00, 100_00, "2025-03-03T15:00:00Z"),
        request("forced", 50_00, 20_00, "2025-03-04T14:59:59Z", account="B", force_pay=True),
        request("yen", 900, 0, "2025-03-04T01:00:00Z", account="C", currency="JPY"),
    )
    desk.seconds_on = 1_741_050_000 - desk.clock()  # 4 March 2025, 10:00 in Tokyo
    page = words(desk.browser("viewer-1").get("/today"))
    assert "Tuesday 4 March 2025, from midnight in Asia/Tokyo" in page
    assert "Paid today EUR 55.00 2 items Of that, into overdraft EUR 30.00" in page
    assert "Fees today EUR 10.40" in page
    assert "Returned today JPY 900 1 item" in page
