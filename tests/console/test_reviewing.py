import re

import pytest
from msgspec import UNSET

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.follower import PATIENCE_SECONDS
from paynopay_engine.console.staff.users import User
from tests.bank import chance, closed, event, posting, request
from tests.console.desk import cheque, soon, words

DECIDE = {"power": "decide"}


def test_the_queue_holds_open_reviews_by_deadline_and_nothing_else(desk, officer):
    desk.happen(
        cheque("late", minutes=90),
        cheque("soon", minutes=5, account="B"),
        cheque("middle", minutes=30, account="C"),
        request("covered", 1, 100_00, soon(), account="D"),
    )
    assert officer.queue() == ["soon", "middle", "late"]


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
        "Expected value to the bank EUR 4.28 Customer's fees EUR 10.40",
        "paid-item: EUR 10.00 and EUR 0.40 of tax",
        "Expected value to the bank EUR -4.75 Customer's fees EUR 3.00",
        "Paid in over the last 30 days EUR 1,500.00",
        "With it paid: EUR -200.00",
        "Reason given if returned Insufficient funds (AM04)",
    ):
        assert phrase in words(page)
    assert "each day, between EUR 100.00 and EUR 1,500.00" in page.text


@pytest.mark.parametrize(("action", "done"), [("pay", "Paid"), ("return", "Returned")])
def test_a_decision_stands_only_once_the_worker_has_published_it(desk, officer, action, done):
    desk.happen(cheque("a"))
    sent = officer.decide("a", action)
    desk.follow()
    assert "is waiting for the decision engine" in words(officer.get(sent.url))
    assert officer.queue() == ["a"]
    desk.happen()
    final = desk.decisions()[-1]
    assert (final.revision, final.action, final.officer) == (2, action, "officer-1")
    page = words(officer.get(sent.url))
    assert f"Your decision to {action} EUR 300.00 on account A was applied" in page
    assert re.search(f"Sent to review.*{done} by .*Salary is due", page)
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
    assert "on account A was applied" in words(first.get(won.url))
    told = "was not applied: the review ended before yours arrived. Paid by officer-1"
    assert told in words(second.get(lost.url))
    assert told in words(second.get("/"))
    assert "not applied" not in words(first.get("/"))
    assert f"Not applied: officer-2 chose to {second_action}" in words(first.item("a"))


@pytest.mark.parametrize("followed", [True, False])
def test_a_decision_sent_at_two_consoles_is_one_decision_and_no_alarm(open_desk, followed):
    here, there = open_desk("here"), open_desk("there")
    here.happen(cheque("a"))
    there.follow()
    here.browser("officer-1").decide("a")
    if followed:
        there.follow()
    officer = there.browser("officer-1")
    assert officer.decide("a").status_code == 200
    there.happen()
    assert (len(here.answers()), len(here.decisions())) == (1 if followed else 2, 2)
    assert "on account A was applied" in words(officer.item("a"))
    assert "not applied" not in (words(officer.get("/")) + words(officer.item("a"))).lower()


def test_a_decision_on_its_way_shows_on_every_console_and_no_later_one_stands(open_desk):
    here = open_desk("here")
    here.happen(cheque("a"))
    here.browser("officer-1").decide("a", "return")
    there = open_desk("there")
    assert "Your decision to return EUR 300.00" in words(there.browser("officer-1").item("a"))
    colleague = there.browser("officer-2")
    assert "officer-1 has sent a decision" in words(colleague.get("/"))
    assert "officer-1 had already sent a decision to return it" in words(colleague.decide("a"))
    here.happen()
    assert [(d.action, d.officer) for d in here.decisions()[1:]] == [("return", "officer-1")]


def test_workers_that_take_nothing_are_said_to_be_down_until_they_do(desk, officer):
    desk.happen(cheque("a"))
    desk.send(cheque("b"))
    desk.follow()
    assert "is not deciding" not in words(officer.get("/"))
    desk.seconds_on = PATIENCE_SECONDS + 1
    desk.follow()
    assert "no worker takes them" in words(officer.get("/today"))
    desk.happen()
    assert "is not deciding" not in words(officer.get("/"))


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        (posting("p", -300_00, -200_00, soon(), item_id="a"), "The bank paid the item"),
        (closed("a", soon(), "cancelled"), "The bank cancelled the item"),
        (event("clock", soon(31 * 12), item_id="a"), "Returned by the policy when the deadline"),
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
    assert f"ended before yours arrived. {told}" in words(officer.get(sent.url))


@pytest.mark.parametrize(
    ("name", "item", "changes", "code", "told"),
    [
        ("viewer-1", {}, {}, 403, "You are a viewer"),
        ("viewer-1", {}, {"power": "recommend"}, 403, "You are a viewer"),
        ("officer-1", {"amount": 500_01}, DECIDE, 403, "above your limit of EUR 500.00"),
        ("officer-1", {"amount": 500_01}, DECIDE | {"action": "return"}, 403, "above your limit"),
        ("officer-1", {"currency": "JPY"}, DECIDE, 403, "no limit in JPY"),
        ("officer-1", {}, {"pay_recommended_by": "officer-2"}, 409, "has changed"),
        ("officer-1", {}, {"reason": "  "}, 422, "with a reason"),
        ("officer-1", {}, {"reason": "x" * 1_001}, 422, "with a reason"),
        ("officer-1", {}, {"reason": "x" * 40_000}, 413, "too long"),
        ("officer-1", {}, {"action": "review"}, 422, "Check the action"),
        ("officer-1", {}, {"review": "another"}, 409, "has changed"),
    ],
)
def test_the_server_sends_no_override_that_it_should_not(desk, name, item, changes, code, told):
    desk.happen(cheque("a", **item))
    answer = desk.browser(name).decide("a", **changes)
    assert (answer.status_code, desk.answers()) == (code, [])
    assert told in words(answer)


def test_an_item_of_exactly_the_limit_may_be_decided(desk, officer):
    desk.happen(cheque("a", 500_00))
    officer.decide("a")
    assert len(desk.answers()) == 1


@pytest.mark.parametrize("error", [PaynopayError("Kafka: publishing failed"), SystemError()])
def test_an_officer_hears_of_a_failed_send_and_keeps_their_reason(desk, officer, error):
    def fail(*_):
        raise error

    desk.happen(cheque("a"))
    desk.topics.send = fail
    assert 'value="Salary is due"' in officer.decide("a").text
    for page in (officer.item("a"), officer.get("/")):
        assert "to pay EUR 300.00 on account A may not have arrived" in words(page)


def test_an_unforeseen_failure_gets_a_page_that_says_what_to_do(desk, monkeypatch):
    officer = desk.browser("officer-1", raise_server_exceptions=False)
    monkeypatch.setattr(desk.index, "snapshot", None)
    page = officer.get("/")
    assert (page.status_code, page.headers["cache-control"]) == (500, "no-store")
    assert "see whether it arrived" in words(page)


@pytest.mark.parametrize(("action", "names"), [("pay", "officer-1"), ("return", UNSET)])
def test_an_approver_may_follow_a_recommendation_or_not_and_its_maker_is_told(
    open_desk, action, names
):
    here, there = open_desk("here"), open_desk("there")
    here.happen(cheque("a", 600_00))
    junior, senior = here.browser("officer-1"), there.browser("officer-2")
    junior.decide("a", "pay")
    junior.decide("a", "pay")
    there.happen()
    assert [one["type"] for one in here.answers()] == ["recommendation"]
    assert "officer-1 recommends: pay" in words(senior.get("/"))
    senior.decide("a", action)
    here.happen()
    final = here.decisions()[-1]
    assert (final.action, final.officer, final.recommended_by) == (action, "officer-2", names)
    assert ("was not approved. Returned by officer-2" in words(junior.get("/"))) == (not names)


def test_nobody_approves_their_own_recommendation_or_one_above_their_limit(desk, officer):
    desk.happen(cheque("a", 600_00))
    officer.decide("a")
    desk.happen()
    desk.users.change(User("officer-1", "officer", {"EUR": 9_000_00}))
    desk.users.change(User("officer-2", "officer", {"EUR": 599_99}))
    for name in ("officer-1", "Officer-1", "officer-2"):
        answer = desk.browser(name).decide("a", pay_recommended_by="officer-1", **DECIDE)
        assert answer.status_code == 403
    assert len(desk.answers()) == 1


@pytest.mark.parametrize("then", ["happen", "follow"])
def test_a_recommendation_that_has_been_changed_cannot_be_approved_as_it_was(desk, officer, then):
    desk.happen(cheque("a", 600_00))
    officer.decide("a", "pay")
    desk.happen()
    officer.decide("a", "return")
    getattr(desk, then)()
    senior = desk.browser("officer-2")
    assert "recommends: pay" not in words(senior.item("a"))
    assert senior.decide("a", "pay", pay_recommended_by="officer-1").status_code == 409


def test_a_form_for_an_earlier_item_under_the_same_id_decides_nothing(desk, officer):
    desk.happen(cheque("a", day=soon(days=-50), decide_by=soon(days=-49)))
    earlier = desk.decisions()[0].decision_id
    desk.happen(cheque("a", 400_00))
    assert (officer.queue(), officer.decide("a", review=earlier).status_code) == (["a"], 409)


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
