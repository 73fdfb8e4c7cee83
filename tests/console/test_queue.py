"""Working down the queue: its pages, its filter, and the next review."""

import html
import re

import pytest

from paynopay_engine.console.lookups import PAGE_ROWS
from tests.bank import closed
from tests.console.desk import cheque, listed, soon, words


def follow(browser, page, label):
    address = re.search(f'href="([^"]+)"[^>]*>{label}', page.text)[1]
    return browser.get(html.unescape(address))


def walk(browser, page, steps):
    """Press Alt+N so many times, and name the items that come up."""
    items = []
    for _ in range(steps):
        page = follow(browser, page, "Next review")
        items.append(page.url.params.get("item", "the queue"))
    return items


def reviews(count, first=0):
    return [cheque(f"i{n}", minutes=30 + n) for n in range(first, first + count)]


def test_the_next_review_is_the_most_urgent_even_if_it_came_after_the_page(desk, officer):
    desk.happen(*reviews(3))
    page = officer.decide("i1")
    assert walk(officer, page, 1) == ["i0"]
    desk.happen(cheque("urgent", minutes=5))
    assert walk(officer, page, 1) == ["urgent"]


def test_skipping_goes_through_every_review_by_urgency_and_then_starts_again(desk, officer):
    desk.happen(*reviews(4))
    assert walk(officer, officer.item("i2"), 6) == ["i0", "i1", "i3", "i0", "i1", "i2"]


def test_the_next_review_is_one_that_this_officer_can_still_act_on(desk, officer, monkeypatch):
    monkeypatch.setattr(desk.embedded.worker, "_send_clocks", list)
    senior = desk.browser("officer-2")
    desk.happen(cheque("overdue", minutes=-1, day=soon(-5), account="B"), *reviews(2))
    desk.happen(cheque("large", 600_00, minutes=5))
    page = officer.decide("large")
    senior.decide("i0")
    assert walk(officer, page, 2) == ["i1", "the queue"]
    assert walk(senior, senior.item("i1"), 1) == ["large"]


def test_a_later_page_keeps_its_rows_while_earlier_ones_come_and_go(desk, officer):
    desk.happen(*reviews(2 * PAGE_ROWS + 1))
    second = follow(officer, officer.get("/"), "Next")
    assert listed(second) == [f"i{n}" for n in range(PAGE_ROWS, 2 * PAGE_ROWS)]
    third = follow(officer, second, "Next")
    assert listed(third) == [f"i{2 * PAGE_ROWS}"]
    assert listed(follow(officer, third, "Previous")) == listed(second)
    desk.happen(*(closed(f"i{n}", soon()) for n in (0, 1, 2, PAGE_ROWS - 1)))
    desk.happen(cheque("urgent", minutes=5))
    again = officer.get(second.url)
    assert listed(again) == listed(second)
    assert f"{PAGE_ROWS - 3} items on earlier pages are due first" in words(again)
    assert listed(follow(officer, again, "Previous"))[0] == "urgent"


def test_a_new_review_with_the_same_deadline_joins_the_end(desk, officer):
    cut_off = soon(30)
    desk.happen(*(cheque(f"i{n}", decide_by=cut_off) for n in range(PAGE_ROWS + 1)))
    second = follow(officer, officer.get("/"), "Next")
    desk.happen(cheque("a", decide_by=cut_off))
    assert listed(officer.get(second.url)) == [f"i{PAGE_ROWS}", "a"]


@pytest.mark.parametrize("path", ["/search", "/search?q=A", "/account?id=A"])
def test_a_later_page_of_items_keeps_its_rows_as_new_ones_come(desk, officer, path):
    desk.happen(*reviews(PAGE_ROWS + 2))
    second = follow(officer, officer.get(path), "Next")
    desk.happen(cheque("new"))
    assert listed(officer.get(second.url)) == ["i1", "i0"]


def test_the_queue_can_show_only_what_awaits_approval(desk, officer):
    senior = desk.browser("officer-2")
    desk.happen(*(cheque(item, 600_00) for item in ("untouched", "unsent", "recommended")))
    assert "Nothing awaits approval" in words(follow(senior, senior.get("/"), "Awaiting approval"))
    officer.decide("unsent", reason=" ")
    officer.decide("recommended")
    desk.happen()
    assert listed(follow(senior, senior.get("/"), r"Awaiting approval \(1\)")) == ["recommended"]


@pytest.mark.parametrize(
    "address", ["/?after=nan_1", f"/?after=1.0_{10**30}", "/next?account=A&item=a&skipped=x"]
)
def test_a_mistyped_place_is_refused(officer, address):
    assert officer.get(address).status_code == 422
