from datetime import date

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import AccountUpdate, DebitRequest, ItemClosed, Posting

HEADER = "account,date,amount,balance,id,debit,credit,unsigned,way,limit,opening\n"
ROWS = [
    "01,2024-01-01,100.00,110.00,a,,100.00,100.00,CR,50,10\n",
    "01,2024-01-02,-150.00,-40.00,b,150.00,,150.00,DR,50,\n",
    "01,2024-01-02,-20.00,-60.00,c,20.00,0.00,20.00,DR,50,\n",
    "01,2024-01-03,90.00,30.00,d,,90.00,90.00,CR,-500,\n",
]
EXTRACT = HEADER + "".join(ROWS)
DIRECTION = 'direction = {column = "way", credit = ["cr"], debit = ["dr"]}'
OPENING = "opening_balance_minor = 10_00"
ACCOUNTS = '[[accounts]]\nfile = "second.csv"\naccount_id = "account"\n'
DECISIONS = '[[decisions]]\nfile = "second.csv"\naccount_id = "account"\ndate = "date"\n'
DECISIONS += 'amount = "amount"\n'


@pytest.fixture
def second_table(tmp_path):
    return (tmp_path / "second.csv").write_text


def only(kind, result):
    return [event for event in result.events if isinstance(event, kind)]


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1]], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ("", {"amount": None, "debit": "debit", "credit": "credit"}),
        (DIRECTION, {"amount": "unsigned"}),
        (OPENING, {"balance": None}),
        ("", {"balance": None, "opening_balance": "opening"}),
        (ACCOUNTS + 'opening_balance = "opened"', {"balance": None}),
    ],
)
def test_every_shape_of_extract_gives_one_log(imported, second_table, rows, settings, columns):
    second_table("account,opened\n01,10.00")
    assert imported(HEADER + "".join(rows), settings, **columns).events == imported(EXTRACT).events


def test_an_order_that_the_dates_do_not_show_must_be_stated(imported):
    extract = HEADER + ROWS[2] + ROWS[1]
    with pytest.raises(PaynopayError, match="Set newest_first"):
        imported(extract, OPENING, balance=None)
    result = imported(extract, f"{OPENING}\nnewest_first = true", balance=None)
    assert [event.available_minor for event in only(Posting, result)] == [-140_00, -160_00]


def test_no_balance_is_summed_over_a_bad_row(imported):
    with pytest.raises(PaynopayError, match=r"line 3.*none can be spared"):
        imported(EXTRACT.replace("-150.00", "x"), OPENING, balance=None, allowed=100)


def test_debits_that_lack_their_sign_are_refused(imported):
    rows = "".join(f"1,2024-01-0{day},1,{-day}\n" for day in range(1, 9))
    with pytest.raises(PaynopayError, match="the balance moves against the amount"):
        imported(f"account,date,amount,balance\n{rows}")


def test_an_arranged_limit_counts_as_available_and_its_change_is_no_break(imported):
    result = imported(EXTRACT, limit="limit")
    assert [e.available_minor for e in only(Posting, result)] == [160_00, 10_00, -10_00, 530_00]
    assert [e.amount_minor for e in only(DebitRequest, result)] == [20_00]
    assert result.summary.unchained_rows == 0


def test_a_limit_from_a_second_table_holds_from_its_date(imported, second_table):
    second_table("account,from,limit\n01,2024-01-02,50")
    result = imported(EXTRACT, ACCOUNTS + 'as_of = "from"\nlimit = "limit"')
    assert [e.available_minor for e in only(Posting, result)] == [110_00, 10_00, -10_00, 80_00]


@pytest.mark.parametrize("ids", [None, "id"])
@pytest.mark.parametrize(("settings", "balance"), [("", "balance"), (OPENING, None)])
def test_overlapping_extracts_count_money_once(imported, ids, settings, balance):
    parts = [HEADER + "".join(ROWS[2:]), HEADER + "".join(ROWS[:3])]
    result = imported(parts, settings, posting_id=ids, balance=balance)
    assert result.events == imported(EXTRACT, posting_id=ids).events
    [copy] = result.rejects
    assert copy["cause"].endswith("1extract.csv, line 4")


def test_two_equal_payments_stay_two_even_where_extracts_overlap(imported):
    extract = HEADER + ROWS[0] + ROWS[2] * 2
    assert imported([extract] * 2, OPENING, balance=None).summary.postings == 3


def test_a_row_given_twice_under_the_banks_own_id_counts_once(imported):
    assert imported(EXTRACT + ROWS[1], posting_id="id").summary.postings == 4


def test_attributes_enter_at_the_end_of_their_own_day(imported, second_table):
    second_table(
        "account;on;segment;score;income;staff\n01;2024-01-02;Student;0,5;1.200,00;true\n"
        "01;2023-06-30;Retail;;;false\n1;2024-01-01;Other;1;1;false"
    )
    names = 'segment = "segment", score = "score", income_minor = "income", staff = "staff"'
    result = imported(EXTRACT, ACCOUNTS + f'as_of = "on"\nattributes = {{{names}}}')
    old, new = only(AccountUpdate, result)
    assert (old.time.date(), new.time.date()) == (date(2023, 6, 30), date(2024, 1, 2))
    assert new.attributes == {
        "segment": "Student",
        "score": 0.5,
        "income_minor": 1200_00,
        "staff": True,
    }
    assert result.events[-2] == new
    assert "no posting in the extract" in result.rejects[0]["cause"]


CONSTANT = ACCOUNTS + 'constant = true\nattributes = {segment = "segment"}'


def test_a_constant_attribute_comes_before_the_accounts_first_posting(imported, second_table):
    second_table("account,segment\n01,retail")
    update, posting = imported(EXTRACT, CONSTANT).events[:2]
    assert (update.attributes, update.time) == ({"segment": "retail"}, posting.time)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,retail", "none of its accounts"), ("01,retail\n01,student", "rows that disagree")],
)
def test_an_accounts_table_that_does_not_fit_is_refused(imported, second_table, rows, message):
    second_table(f"account,segment\n{rows}")
    with pytest.raises(PaynopayError, match=message):
        imported(EXTRACT, CONSTANT)


def test_a_returned_row_is_requested_and_closed_and_moves_no_money(imported):
    extract = (
        "account,date,amount,balance,status\n1,2024-01-01,10,10,ok\n"
        "1,2024-01-02,-70,,unpaid\n1,2024-01-03,5,15,ok"
    )
    result = imported(
        extract, 'outcome = {column = "status", paid = ["ok"], returned = ["unpaid"]}'
    )
    _, request, closed, _ = result.events
    assert (request.amount_minor, request.available_minor) == (70_00, 10_00)
    assert (closed.item_id, closed.outcome) == (request.item_id, "returned")
    assert result.summary.unchained_rows == 0


def test_past_decisions_meet_their_postings_or_are_closed(imported, second_table):
    second_table(
        "account,date,amount,choice,seen\n01,2024-01-02,150,P,\n01,2024-01-03,80,R,-60\n"
        "01,2024-01-02,7,P,"
    )
    settings = 'balance = "seen"\noutcome = {column = "choice", paid = ["P"], returned = ["R"]}'
    result = imported(EXTRACT, DECISIONS + settings, limit="limit", allowed=50)
    assert [(e.amount_minor, e.available_minor) for e in only(DebitRequest, result)] == [
        (150_00, 160_00),
        (20_00, 10_00),
        (80_00, 440_00),
    ]
    assert (len(only(Posting, result)), len(only(ItemClosed, result))) == (4, 1)
    assert "was paid, but no debit" in result.rejects[0]["cause"]
