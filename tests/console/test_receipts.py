"""An officer hears of each answer that went astray, and the item's history shows it."""

import html
import re
import time

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.staff.sessions import IDLE_SECONDS, LONGEST_SECONDS
from paynopay_engine.console.staff.users import User
from paynopay_engine.console.web.site import item_url
from paynopay_engine.servers.halts import MAX_AGE_SECONDS
from tests.bank import closed, event, line
from tests.console.desk import cheque, hidden_fields, soon, words

RETURN = "Your decision to return EUR 300.00 on account A"
ELSEWHERE = ("/", "/search", "/today", "/account?id=B", "/item?account=B&item=b")


@pytest.fixture(autouse=True)
def two_reviews(desk):
    desk.happen(cheque("a"), cheque("b", account="B"))


def form_to_return(browser):
    """Open the item, and give a function that later sends the form as it was then."""
    fields = hidden_fields(browser.item("a")) | {"action": "return", "reason": "No salary"}
    return lambda **changes: browser.post(item_url(("A", "a", 1)), data=fields | changes)


def dismissal(browser):
    """Give a function that presses the Dismiss button that Today now shows."""
    page = browser.get("/today")
    address = html.unescape(re.search(r'action="(/dismiss[^"]+)"', page.text)[1])
    return lambda **changes: browser.post(address, data=hidden_fields(page) | changes)


def lose_answers(desk, patch):
    def fail(*_):
        raise PaynopayError("Kafka: publishing failed")

    patch.setattr(desk.topics, "send", fail)


@pytest.mark.parametrize("winner_applied", [True, False])
def test_the_loser_of_a_race_is_told_on_every_page_of_every_console(
    desk, officer, open_desk, winner_applied
):
    send = form_to_return(officer)
    desk.browser("officer-2").decide("a", "pay")
    if winner_applied:
        desk.happen()
    send()
    told = "was not applied" if winner_applied else "came second: officer-2 had already sent"
    assert f"{RETURN} {told}" in words(officer.get("/today"))
    desk.happen()
    assert [d.officer for d in desk.decisions() if d.officer] == ["officer-2"]
    for console in (desk, open_desk("another")):
        loser, viewer = console.browser("officer-1"), console.browser("viewer-1")
        for page in ELSEWHERE:
            assert re.search(f"{RETURN} was not applied.*Paid by officer-2", words(loser.get(page)))
        assert words(loser.item("a")).count(RETURN) == 1
        assert re.search("Not applied: officer-1 chose to return.*No sal", words(viewer.item("a")))
        assert RETURN not in words(viewer.get("/"))


def test_an_officer_who_changes_their_mind_too_late_is_told_at_once(desk, officer):
    officer.decide("a", "pay")
    assert f"{RETURN} came second" in words(officer.decide("a", "return"))


def test_a_warning_stays_for_days_until_it_is_dismissed(desk, officer):
    desk.happen(closed("a", soon()))
    officer.decide("a", "return")
    desk.happen()
    desk.seconds_on = 4 * 86_400
    officer = desk.browser("officer-1")
    dismiss = dismissal(officer)
    assert dismiss(token="").status_code == 403
    assert RETURN in words(officer.get("/"))
    after = dismiss()
    assert (after.url.path, RETURN in words(after)) == ("/today", False)
    assert RETURN in words(officer.item("a"))


@pytest.mark.parametrize("dismissed_before_the_end", [True, False])
def test_a_decision_lost_in_an_outage_is_said_to_be_though_its_first_warning_was_dismissed(
    desk, officer, monkeypatch, dismissed_before_the_end
):
    with monkeypatch.context() as patch:
        lose_answers(desk, patch)
        officer.decide("a", "return")
    dismiss = dismissal(officer)
    if dismissed_before_the_end:
        assert RETURN not in words(dismiss())
    desk.browser("officer-2").decide("a", "pay")
    desk.happen()
    told = f"{RETURN} was not applied: the console could not get it to the decision engine. Paid by"
    assert told in words(dismiss())
    history = "Not confirmed: officer-1 chose to return.*Paid by officer-2"
    assert re.search(history, words(desk.browser("viewer-1").item("a")))


def test_a_decision_that_an_outage_kept_back_is_recorded_and_can_be_sent_later(desk, officer):
    desk.follower.fault = "Kafka is down"
    assert officer.decide("a", "return").status_code == 503
    desk.follow()
    assert f"{RETURN} was not sent. The console had lost its" in words(officer.get("/today"))
    assert 'value="Salary is due"' in officer.item("a").text
    officer.decide("a", "return")
    desk.happen()
    assert RETURN not in words(officer.get("/today"))
    assert re.search("Not sent: officer-1 chose to return.*Returned by", words(officer.item("a")))


@pytest.mark.parametrize("seconds", [IDLE_SECONDS, LONGEST_SECONDS])
def test_a_decision_on_an_ended_session_is_recorded_and_said_not_to_be_sent(desk, officer, seconds):
    send = form_to_return(officer)
    desk.seconds_on = seconds
    colleague = desk.browser("officer-2")
    send(token="not its own")
    assert "Not sent" not in words(colleague.item("a"))
    assert "session had ended, so your decision or recommendation was not sent" in words(send())
    assert desk.answers() == []
    assert "Not sent: officer-1 chose to return" in words(colleague.item("a"))
    assert f"{RETURN} was not sent. The session had ended" in words(officer.sign_in("officer-1"))


def test_a_decision_after_signing_out_in_another_tab_is_said_not_to_be_sent(desk, officer):
    send = form_to_return(officer)
    officer.post("/logout", data=hidden_fields(officer.get("/")))
    assert "was not sent" in words(send())


def test_an_overdue_review_says_so_before_and_after_a_decision_is_sent(desk, officer, monkeypatch):
    monkeypatch.setattr(desk.embedded.worker, "_send_clocks", list)
    desk.happen(cheque("late", minutes=-1, day=soon(-5), account="C"))
    assert "The deadline has passed. It is too late" in words(officer.item("late", "C"))
    assert "came after the deadline, too late" in words(officer.decide("late", account="C"))
    assert "has sent a decision" not in words(desk.browser("officer-2").get("/"))
    desk.happen()
    assert "was not applied: it came after the deadline. Returned by" in words(officer.get("/"))


def test_going_back_to_an_earlier_recommendation_counts(desk, officer, monkeypatch):
    desk.happen(cheque("large", 600_00))
    officer.decide("large", "pay")
    held_up = []
    with monkeypatch.context() as patch:
        patch.setattr(desk.topics, "send", lambda *message: held_up.append(message) or 1 / 0)
        officer.decide("large", "return")
    officer.decide("large", "pay")
    desk.topics.send(*held_up[0])
    desk.happen()
    assert "officer-1 recommends: pay" in words(desk.browser("officer-2").get("/"))
    assert "to pay EUR 600.00 on account A is waiting for another" in words(officer.item("large"))


def test_a_recommendation_that_was_never_sent_does_not_bar_its_officer(desk, officer):
    desk.happen(cheque("large", 600_00))
    officer.decide("large", reason=" ")
    desk.users.change(User("officer-1", "officer", {"EUR": 600_00}))
    officer.decide("large")
    assert [one["type"] for one in desk.answers()] == ["override"]


def test_no_late_answer_is_sent_under_an_id_that_may_be_another_items_by_now(desk, officer):
    old = {"day": soon(days=-50), "decide_by": soon(days=-49), "account": "C"}
    desk.happen(cheque("old", **old), event("clock", soon(days=-49), item_id="old", account="C"))
    desk.send(cheque("old", account="C"))
    assert "was not sent. The item was no longer" in words(officer.decide("old", account="C"))
    assert desk.answers() == []


def test_a_halt_shows_on_every_page_and_an_officer_whom_it_overruled_is_told_why(desk, officer):
    desk.embedded.log.write("halts", [line(event("halt"))])
    desk.seconds_on = 3
    desk.happen()
    assert "Payments into overdraft are halted" in words(officer.get("/today"))
    time.sleep(MAX_AGE_SECONDS)
    officer.decide("a", "pay")
    desk.happen()
    assert "was not applied: payments into overdraft were halted" in words(officer.get("/today"))
