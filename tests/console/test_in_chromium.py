"""What an officer does and sees, on the real worker and a log in memory."""

import re

import pytest
from playwright.sync_api import expect

from tests.bank import chance, closed, posting, request
from tests.console.desk import PASSWORD, cheque, soon, words

STRAY = "no, regular pay / it is quite just ok"  # holds every letter that is a shortcut
# Enter and then Alt+N, with no time between them for the form to leave the browser.
SEND_AND_MOVE_ON = """() => {
  document.getElementById("answer").requestSubmit();
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "n", altKey: true }));
}"""


@pytest.fixture(autouse=True)
def three_reviews(desk):
    desk.happen(*(cheque(a.lower(), account=a, minutes=30 + n) for n, a in enumerate("ABC")))


def sent(desk):
    return [(one["account_id"], one["action"], one["reason"]) for one in desk.answers()]


@pytest.mark.parametrize(
    ("action", "reason"), [("return", "no salary paid in since October"), ("pay", "regular salary")]
)
def test_a_reason_typed_after_a_click_decides_this_item_as_clicked(desk, tab, action, reason):
    tab.item("a").choose(action)
    tab.keys.type(reason, delay=10)
    deed = f"{action} EUR 300.00 on account A"
    button = tab.main.get_by_role("button").inner_text()
    tab.press("Enter")
    assert sent(desk) == [("A", action, reason)]
    assert " ".join(button.split()).lower() == deed.lower()
    tab.shows(f"Your decision to {deed} was sent")
    desk.happen()
    tab.shows(f"Your decision to {deed} was applied")
    assert tab.errors == []


@pytest.mark.parametrize("focus", ["body", "#next", "[value=return]", "#reason"])
def test_typing_alone_never_leaves_an_item_or_chooses_an_action(desk, tab, focus):
    address = tab.item("a").page.url
    tab.page.focus(focus)
    tab.keys.type(f"{STRAY}\n {STRAY}", delay=2)
    tab.keys.press("Escape")
    tab.keys.type(f"{STRAY}\n", delay=2)
    assert (tab.page.url, tab.page.locator(":checked").count(), sent(desk)) == (address, 0, [])
    expect(tab.reason).to_have_value(f"{STRAY} {STRAY}{STRAY}")


def test_the_last_action_chosen_by_key_counts(desk, tab):
    tab.item("a").keys.press("Alt+p")
    tab.keys.press("Alt+r")
    expect(tab.page.locator("[value=return]")).to_be_checked()
    tab.keys.type("poor record")
    tab.press("Enter")
    assert sent(desk) == [("A", "return", "poor record")]


def test_when_a_colleague_ends_the_review_the_form_stays_and_says_so(desk, tab):
    address = tab.item("a").page.url
    tab.choose("return")
    tab.reason.fill("so far")
    desk.browser("officer-2").decide("a", "pay")
    desk.happen()
    tab.shows("Paid by officer-2")
    tab.keys.type(STRAY, delay=10)
    assert (tab.page.url, len(sent(desk))) == (address, 1)
    tab.shows(re.compile(r"This review has ended.*What you entered to return it is not used"))
    expect(tab.reason).to_have_value(f"so far{STRAY}")
    expect(tab.reason).to_be_visible()


@pytest.mark.parametrize("form_has_closed", [False, True])
def test_an_officer_who_loses_a_race_and_moves_on_at_once_is_told(desk, tab, form_has_closed):
    tab.item("a")
    if not form_has_closed:
        tab.page.evaluate("() => { fetch = () => new Promise(() => {}); }")
    desk.browser("officer-2").decide("a", "pay")
    desk.happen()
    if form_has_closed:
        tab.shows("Paid by officer-2")
    tab.keys.press("Alt+r")
    tab.keys.type("no salary")
    tab.page.evaluate(SEND_AND_MOVE_ON)
    expect(tab.page.locator("#account")).to_have_text("B")
    tab.shows(re.compile(r"to return EUR 300\.00 on account A was not applied.*Paid by officer-2"))
    tab.shows("On another item")
    tab.page.get_by_role("button", name="Dismiss").click()
    expect(tab.main).not_to_contain_text("was not applied")
    expect(tab.page.locator("#account")).to_have_text("B")
    desk.happen()
    tab.item("a").shows("Not applied: officer-1 chose to return")
    assert tab.errors == []


def test_an_officer_who_moves_on_from_an_ended_session_is_stopped_and_told(desk, tab):
    tab.item("a").page.evaluate("() => { fetch = () => new Promise(() => {}); }")
    tab.choose("return")
    tab.reason.fill("no salary")
    desk.users.set_password("officer-1", PASSWORD)
    tab.page.evaluate(SEND_AND_MOVE_ON)
    tab.shows("was not sent")
    tab.page.get_by_label("Name").fill("officer-1")
    tab.page.get_by_label("Password").fill(PASSWORD)
    expect(tab.press("Enter").reason).to_have_value("no salary")
    assert sent(desk) == []


def test_a_refresh_never_changes_what_was_chosen_or_typed(desk, tab, monkeypatch):
    tab.item("a").choose("pay")
    with monkeypatch.context() as patch:
        patch.setattr(desk.topics, "send", None)
        desk.browser("officer-1").decide("a", "return", reason="from another tab")
    tab.shows("may not have arrived")
    tab.keys.type("salary is due")
    tab.press("Enter")
    assert sent(desk) == [("A", "pay", "salary is due")]


def test_a_form_outlasts_a_rebuild_of_the_index(desk, tab):
    tab.item("a").choose("return")
    tab.reason.fill("half a thought")
    desk.follower.catching_up = True
    desk.index.empty("")
    tab.shows("has not read this item yet")
    assert "Nothing was sent" in words(desk.browser("officer-2").decide("a"))
    desk.follower.start()
    desk.follow()
    expect(tab.reason).to_have_value("half a thought")
    expect(tab.page.locator("[value=return]")).to_be_checked()


def test_the_queue_opens_with_its_highlighted_row_in_view(desk, tab):
    desk.happen(*(cheque(f"i{n}", minutes=40 + n, account=f"D{n}") for n in range(30)))
    tab.go("/").page.get_by_role("link", name="D28").click()
    tab.shows("Waiting for review")
    tab.page.wait_for_load_state()
    expect(tab.press("Alt+q").page.locator("a.row:focus")).to_be_in_viewport()


def test_a_reason_outlasts_reload_and_back_and_belongs_to_one_review(desk, tab):
    tab.item("a").choose("return")
    tab.reason.fill("half a thought")
    tab.page.reload()
    expect(tab.reason).to_have_value("half a thought")
    expect(tab.item("b", "B").reason).to_have_value("")
    tab.page.go_back()
    expect(tab.reason).to_have_value("half a thought")
    tab.reason.focus()
    tab.press("Enter")
    assert sent(desk) == [("A", "return", "half a thought")]
    assert "not used" not in tab.text


def test_the_queue_keeps_its_highlighted_row_and_its_sideways_scroll(desk, open_tab, served):
    desk.happen(cheque("wide", 9_000_000_000_00, minutes=90, account="D"))
    tab = open_tab(served, viewport={"width": 720, "height": 900})
    table, row = tab.page.locator("section:has(table)"), tab.page.locator("a.row:focus")
    tab.keys.type("jj")
    table.evaluate("table => table.scrollLeft = 40")
    desk.happen(cheque("urgent", minutes=5, account="E"))
    tab.shows("urgent")
    assert (row.all_inner_texts(), table.evaluate("table => table.scrollLeft")) == (["B"], 40)
    tab.press("Enter").page.go_back()
    expect(row).to_have_text("B")
    assert table.evaluate("table => table.scrollLeft") == 40
    desk.happen(closed("b", soon(), account="B"))
    expect(row).to_have_text("C")


def test_after_a_decision_the_next_review_is_the_most_urgent(desk, tab):
    tab.item("b", "B").decide("pay")
    expect(tab.press("Alt+n").page.locator("#account")).to_have_text("A")
    expect(tab.press("Alt+n").page.locator("#account")).to_have_text("C")


def test_the_queue_is_where_it_was_left_on_a_later_page(desk, tab):
    desk.happen(*(cheque(f"i{n}", minutes=40 + n, account=f"D{n}") for n in range(55)))
    tab.go("/").page.get_by_role("link", name="Next").click()
    tab.shows("D51")
    tab.page.wait_for_load_state()  # or the link could be followed before the page's script runs
    tab.page.get_by_role("link", name="D51").click()
    tab.shows("Your decision")
    tab.page.wait_for_load_state()
    tab.decide("pay")
    desk.happen(*(closed(a.lower(), soon(), account=a) for a in "ABC"))
    expect(tab.press("Alt+q").page.locator("a.row:focus")).to_have_text("D52", timeout=10_000)
    expect(tab.page.locator("a.row").first).to_have_text("D47")
    expect(tab.press("q").page.locator("a.row").first).to_have_text("D0")


@pytest.mark.parametrize(
    ("action", "bank", "status"),
    [
        ("pay", closed("a", soon()), "Returned by the bank"),
        ("return", posting("p", -300_00, -200_00, soon(), item_id="a"), "Paid by the bank"),
    ],
)
def test_an_item_shows_what_the_bank_did_with_it(desk, tab, action, bank, status):
    tab.item("a").decide(action)
    desk.happen(bank)
    expect(tab.page.locator("h1")).to_contain_text(status)
    assert "Message for the customer" not in tab.text
    tab.go("/search?q=A").shows(status)


def test_an_open_review_shows_the_funds_then_and_now_and_the_other_open_items(desk, tab):
    tab.item("a").choose("pay")
    tab.reason.fill("typing")
    desk.happen(
        posting("wage", 900_00, 1_000_00, soon()), request("rent", 650_00, 1_000_00, soon())
    )
    for row in (
        "Balance at the bank EUR 100.00 EUR 1,000.00",
        "Reserved for other items EUR 0.00 EUR 650.00",
        "Left for this item EUR 100.00 EUR 350.00",
        "Overdraft that paying adds EUR 200.00 EUR 0.00",
        "The account now covers this item",
    ):
        tab.shows(row)
    expect(tab.reason).to_be_focused()
    expect(tab.reason).to_have_value("typing")
    tab.page.get_by_role("link", name="rent").click()
    expect(tab.page.locator("h1")).to_contain_text("EUR 650.00")


def test_a_link_tells_a_colleague_nothing_of_a_decision_of_theirs(desk, tab, open_tab, served):
    tab.item("a").decide("pay")
    desk.happen()
    colleague = open_tab(served, "officer-2").go(tab.page.url.removeprefix(served))
    colleague.shows("Paid by officer-1")
    assert "Your decision" not in colleague.text


@pytest.mark.parametrize("path", ["/search", "/account?id=A"])
def test_a_page_that_is_left_open_keeps_up_or_says_that_it_cannot(desk, tab, path):
    tab.go(path)
    desk.happen(cheque("later"))
    tab.shows("later")
    tab.page.context.set_offline(True)
    tab.shows("out of date")
    tab.page.context.set_offline(False)
    expect(tab.main).not_to_contain_text("out of date", use_inner_text=True)


def test_one_officer_recommends_and_another_approves(desk, tab, open_tab, served):
    desk.happen(cheque("large", 2_000_00))
    senior = open_tab(served, "officer-2").item("large")
    tab.item("large").choose("pay")
    tab.shows("Recommend: pay EUR 2,000.00 on account A")
    tab.decide("pay", "Salary is due")
    desk.happen()
    senior.shows("officer-1 recommends: pay. Salary is due")
    assert senior.page.locator(":checked").count() == 0
    senior.choose("pay")
    senior.shows("Approve: pay EUR 2,000.00 on account A")
    senior.decide("pay", "Agreed")
    desk.happen()
    tab.shows("officer-2 approved your recommendation to pay EUR 2,000.00 on account A")
    final = desk.decisions()[-1]
    assert (final.officer, final.recommended_by) == ("officer-2", "officer-1")


AMOUNTS_CUT_OFF = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), seen = [];
  while (texts.nextNode()) {
    for (const found of texts.currentNode.data.matchAll(/(?<=EUR )-?[\\d,.]+/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, found.index);
      range.setEnd(texts.currentNode, found.index + found[0].length);
      const [line, ...more] = range.getClientRects();
      const box = texts.currentNode.parentElement.closest(".choice, .card, .figures > div, main");
      const { left, right } = box.getBoundingClientRect();
      const outside = line && (line.left < left || line.right > Math.min(right, innerWidth));
      if (line) seen.push(more.length || outside ? found[0] : null);
    }
  }
  return seen;
}"""


def test_on_a_phone_no_amount_is_cut_off_or_broken(desk, open_tab, served):
    large, account = 123_456_789_00, "GB33BUKB20201555555555"
    desk.happen(
        posting("p", large, large, soon(days=-1), account=account, category="salary"),
        request("forced", 2 * large, large, soon(), account=account, force_pay=True),
        cheque("large", large, account=account, attributes=chance(0.9)),
    )
    tab = open_tab(served, viewport={"width": 390, "height": 844})
    item = f"/item?account={account}&item="
    for path in (
        "/",
        "/search",
        "/today",
        f"/account?id={account}",
        f"{item}large",
        f"{item}forced",
    ):
        amounts = tab.go(path).page.evaluate(AMOUNTS_CUT_OFF)
        assert set(amounts) == {None}, path
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 390, path


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_follow_the_systems_colours(open_tab, served, scheme):
    page = open_tab(served, color_scheme=scheme).page
    paper, ink = (
        sum(map(int, re.findall(r"\d+", page.evaluate(f"getComputedStyle(document.body).{name}"))))
        for name in ("backgroundColor", "color")
    )
    assert (paper < ink) == (scheme == "dark")
