import pytest

from paynopay_engine.console.account_view import account_view
from paynopay_engine.console.index import moment
from tests.bank import chance, closed, event, posting, request
from tests.console.desk import cheque, listed, soon, words

IBAN = "GB33BUKB20201555555555"


def found(browser, text, status=""):
    return listed(browser.get("/search", params={"q": text, "status": status}))


def test_search_finds_by_account_by_item_and_says_when_only_by_their_beginning(desk, officer):
    desk.happen(cheque("x1", account="GB1"), cheque("x2", account="GB1"))
    desk.happen(cheque("x1", account="GB12"))
    assert found(officer, "GB1") == ["x2", "x1"]
    assert found(officer, "X1") == ["x1", "x1"]
    assert found(officer, " gb ") == found(officer, "") == ["x1", "x2", "x1"]
    assert found(officer, "%") == []
    assert "only begin with it" in words(officer.get("/search?q=GB"))
    assert "only begin with it" not in words(officer.get("/search?q=gb1"))


@pytest.mark.parametrize(
    "typed",
    [
        f"{IBAN} ",
        f"\t{IBAN}\n",
        IBAN.lower(),
        "GB33 BUKB 2020 1555 5555 55",
        "GB33-BUKB-2020.1555.5555.55",
        "GB33\u2011BUKB\u20132020\uff0e1555\u22125555.55",
        "gb33\xa0bukb\u202f2020 1555 5555 55",
        f"\u200e{IBAN}\u200b",
    ],
)
def test_an_id_as_it_is_typed_or_pasted_finds_that_customer_alone(desk, officer, typed):
    desk.happen(cheque("own", account=IBAN), cheque("other", account=f"{IBAN}0"))
    assert found(officer, typed) == ["own"]


def test_hyphens_and_dots_count_only_where_they_tell_two_ids_apart(desk, officer):
    desk.happen(cheque("x-1.2", account="12-3"), cheque("y", account="1.23"), cheque("-"))
    assert found(officer, "x12") == found(officer, "12-3") == ["x-1.2"]
    assert set(found(officer, "123")) == {"x-1.2", "y"}
    assert "Several accounts have this id" in words(officer.get("/search?q=123"))
    assert found(officer, "-") == ["-"]


def test_a_search_for_a_dot_alone_does_not_find_everything(desk, officer):
    desk.happen(cheque("a"))
    assert found(officer, ".") == []


def test_ids_that_differ_only_in_capitals_are_told_apart(desk, officer):
    desk.happen(cheque("upper", account="AB"), cheque("lower", account="ab"))
    assert (found(officer, "AB "), found(officer, "ab")) == (["upper"], ["lower"])


@pytest.mark.parametrize("item", ["AB12", "ab12"])
def test_an_accounts_id_does_not_bring_up_anothers_item_of_that_number(desk, officer, item):
    desk.happen(cheque("own", account="AB12"), cheque(item, account="B"))
    assert found(officer, "ab12") == ["own"]
    assert "also the id of an item" in words(officer.get("/search?q=ab12"))
    assert listed(officer.get("/search?q=ab12&by=item")) == [item]


def test_an_item_cancelled_before_its_request_is_not_said_to_be_returned(desk, officer):
    desk.happen(closed("a", soon(), "cancelled"), cheque("a"))
    assert "Cancelled by the bank" in words(officer.item("a"))


def test_a_fee_keeps_what_the_bank_did_after_its_id_is_used_again(desk, officer):
    desk.happen(
        request("a", 900_00, 0, soon(days=-50), attributes=chance(0.01)),
        posting("p", -900_00, -900_00, soon(days=-50), item_id="a"),
        request("a", 1_00, 100_00, soon()),
    )
    assert "Paid by the bank returned-item: EUR 3.00 not known" in words(
        officer.get("/account?id=A")
    )


def test_neither_a_filter_nor_an_account_with_no_items_leads_to_another_customer(desk, officer):
    desk.happen(posting("p", 1, 1, soon(), account="1"), cheque("a", account="12"))
    desk.happen(request("b", 1, 100_00, soon(), account="123"))
    assert found(officer, "1") == found(officer, "12", "paid") == []
    assert 'href="/account?id=1"' in officer.get("/search?q=1").text


def test_items_are_filtered_by_what_became_of_them_and_show_their_fee(desk, officer):
    desk.happen(
        cheque("waiting"),
        request("paid", 1, 0, soon(), force_pay=True),
        request("returned", 900_00, 0, soon(), attributes=chance(0.01)),
        request("bounced", 2, 0, soon(), force_pay=True),
        closed("bounced", soon()),
        cheque("cancelled"),
        closed("cancelled", soon(), "cancelled"),
        cheque("rejected", currency="USD"),
    )
    for status in ("waiting", "paid", "cancelled", "rejected"):
        assert found(officer, "A", status) == [status]
    assert found(officer, "", "returned") == ["bounced", "returned"]
    assert "EUR 0.01 EUR 10.40 Paid" in words(officer.get("/search?status=paid"))


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"currency": "USD"}, "The policy has no terms for USD"),
        ({"currency": "???"}, "no terms for ???"),
        ({"amount_minor": 10.5}, "write whole minor units"),
        ({"time": "0001-01-01T00:00:00+14:00"}, "1972"),
    ],
)
def test_a_rejected_request_is_found_and_says_why(desk, officer, changes, told):
    desk.happen(cheque("a") | changes)
    assert (
        found(officer, "A") == found(officer, "a") == listed(officer.get("/account?id=A")) == ["a"]
    )
    assert "Request rejected" in words(officer.item("a"))
    assert told in words(officer.item("a"))
    assert "check the ids" in words(officer.item("b"))


def test_a_request_rejected_for_an_earlier_items_id_is_not_taken_for_that_item(desk, officer):
    desk.happen(
        request("rent", 5_00, 100_00, soon(days=-30)),
        posting("p", -5_00, 95_00, soon(days=-30), item_id="rent"),
        request("rent", 5_00, 100_00, soon()),
    )
    assert found(officer, "rent", "rejected") == found(officer, "rent", "paid") == ["rent"]
    assert "A later request with this id was rejected" in words(officer.item("rent"))


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ({"amount": 50_00, "item_id": "a", "category": "reversal"}, "Returned by the bank"),
        ({"amount": 20_00, "item_id": "a", "category": "reversal"}, "Paid"),
        ({"amount": 50_00, "item_id": "a"}, "Paid"),
    ],
)
def test_a_reversal_returns_a_posted_item_and_a_refund_does_not(desk, officer, later, status):
    desk.happen(
        request("a", 50_00, 100_00, soon()),
        posting("p", -50_00, 50_00, soon()),
        posting("r", later.pop("amount"), 100_00, soon(), **later),
    )
    page = words(officer.item("a"))
    assert f"of EUR 50.00 {status} Account" in page
    assert "The bank posted a debit of this amount" in page


def test_the_funds_now_are_those_on_which_the_review_then_ends(desk, officer):
    desk.happen(
        request("posted unseen", 40_00, 100_00, soon(days=-12)),
        request("lapses", 7_00, 60_00, soon(days=-12)),
        request("forced", 90_00, 60_00, soon(days=-3), force_pay=True),
        cheque("earlier", 11_00, available_minor=60_00, day=soon(days=-3)),
        cheque("a", available_minor=60_00, day=soon(days=-3)),
        cheque("later", 13_00, available_minor=60_00, day=soon(days=-3)),
    )
    view = account_view(desk.index.db, "A", moment(desk.clock()).date())
    assert [item.item_id for item in view.open_items] == ["forced", "earlier", "a", "later"]
    now = view.funds(("A", "a", 1))
    assert "Reserved for other items EUR 118.40 EUR 111.40" in words(officer.item("a"))
    desk.happen(event("override", soon(), item_id="a", revision=1, action="pay"))
    assert now.left_minor == desk.decisions()[-1].balance_used_minor


def test_an_account_shows_its_balance_open_items_decisions_and_fees(desk):
    desk.happen(
        posting("old", -8_00, 4_00, soon(days=-31), category="fee"),
        posting("monthly", -4_00, 0, soon(days=-2), category="fee"),
        posting("wage", 100_00, 100_00, soon(days=-1), category="salary"),
        request("forced", 150_00, 100_00, soon(), force_pay=True),
        request("refused", 900_00, 100_00, soon(), attributes=chance(0.01)),
        request("overruled", 1_00, 100_00, soon(), force_pay=True),
        closed("overruled", soon()),
        cheque("waiting"),
        cheque("another's", account="B"),
    )
    viewer = desk.browser("viewer-1")
    page = viewer.get("/account?id=A")
    assert listed(page) == ["waiting", "overruled", "refused", "forced"]
    for phrase in (
        "Balance at the bank EUR 100.00",
        "Reserved EUR 460.40",
        "Left for a new item EUR -360.40",
        "Fees decided here EUR 13.40",
        "Fees that the bank posted EUR 4.00",
        "Paid, not yet posted EUR 150.00 EUR 160.40",
        "returned-item: EUR 3.00",
        "Salary EUR 100.00",
    ):
        assert phrase in words(page)
    assert viewer.get("/account?id=nobody").status_code == 404


@pytest.mark.parametrize(
    ("amount", "category", "kept", "refunded"),
    [
        (10_00, "reversal", "4.00", "10.00"),
        (10_00, "refund", "4.00", "10.00"),
        (10_00, "fee", "4.00", "10.00"),
        (6_00, "fee", "8.00", "6.00"),
        (8_00, "fee", "14.00", None),  # of the fee from before those days
        (4_00, "reversal", "14.00", None),  # of the later purchase
        (10_00, "salary", "14.00", None),
    ],
)
def test_the_fees_that_the_bank_posted_leave_out_those_it_gave_back(
    desk, officer, amount, category, kept, refunded
):
    desk.happen(
        posting("old", -8_00, 92_00, soon(days=-31), category="fee"),
        posting("overdraft", -10_00, 82_00, soon(days=-4), category="fee"),
        posting("monthly", -4_00, 78_00, soon(days=-3), category="fee"),
        posting("purchase", -4_00, 74_00, soon(days=-2)),
        posting("credit", amount, 74_00 + amount, soon(days=-1), category=category),
    )
    note = f", not counting EUR {refunded} that it refunded" if refunded else " Open items"
    told = f"Fees that the bank posted EUR {kept} of any kind, in those days{note}"
    assert told in words(officer.get("/account?id=A"))


def test_the_reversal_of_an_item_does_not_refund_a_fee_of_the_same_amount(desk, officer):
    desk.happen(
        request("a", 10_00, 100_00, soon(days=-3)),
        posting("p", -10_00, 90_00, soon(days=-3), item_id="a"),
        posting("f", -10_00, 80_00, soon(days=-2), category="fee"),
        posting("r", 10_00, 90_00, soon(days=-1), category="reversal", item_id="a"),
    )
    assert "Fees that the bank posted EUR 10.00" in words(officer.get("/account?id=A"))


def test_a_holds_page_shows_its_life_and_a_closed_increment_does_not_end_it(desk, officer):
    now = soon()
    desk.happen(
        request("h", 60_00, 500_00, now, item_type="card", hold=True),
        request("h", 20_00, 500_00, now, item_type="card", increment=1),
        closed("h", now, increment=1),
        event("hold_released", now, item_id="h", release_id="r", amount_minor=5_00),
        posting("p", -15_00, 485_00, now, item_id="h", final=False),
    )
    page = words(officer.item("h"))
    for text in (
        "Card hold of EUR 60.00",
        "Increment 1, of EUR 20.00: paid by",
        "The bank returned increment 1",
        "The bank lowered the hold by EUR 5.00",
        "The bank cleared EUR 15.00 of the item",
    ):
        assert text in page
    assert found(officer, "h", "paid") == ["h"]
    with desk.index.snapshot() as db:
        (held,) = account_view(db, "A", moment(desk.clock()).date()).open_items
    assert held.reserved_minor == 40_00


def test_a_pending_fee_shows_as_such_until_it_is_charged_or_waived(desk, officer):
    now, paid = soon(), {"item_type": "card", "hold": True, "force_pay": True}
    desk.happen(*(request(item, 60_00, 0, now, **paid) for item in ("charged", "waived")))
    assert "EUR 10.40 pending" in words(officer.item("charged"))
    assert "waits for the clearing" in words(officer.get("/account?id=A"))
    desk.happen(
        posting("p", -60_00, -60_00, now, item_id="charged"), closed("waived", now, "cancelled")
    )
    assert "The pending fees were charged: EUR 10.40" in words(officer.item("charged"))
    waived = words(officer.item("waived"))
    assert "The pending fees were waived" in waived
    assert "EUR 10.00 waived (The hold was released" in waived
    account = words(officer.get("/account?id=A"))
    assert ("Fees decided here EUR 10.40" in account, "pending" in account) == (True, False)
    assert "Fees today EUR 10.40" in words(officer.get("/today"))


def test_savings_are_not_shown_as_the_banks_balance(desk, officer):
    desk.happen(request("a", 300_00, 100_00, soon(), linked_minor=500_00))
    page = words(officer.item("a"))
    assert "Balance at the bank EUR 100.00" in page
    assert "Savings and entries not yet posted EUR 500.00 Left for this item EUR 600.00" in page
