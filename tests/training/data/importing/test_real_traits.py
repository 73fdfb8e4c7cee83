"""Traits of real banks' exports, each in a small invented file."""

import io
import json
import lzma
import re
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, ItemClosed, Posting, parse_event
from paynopay_training.cli.import_ import import_
from paynopay_training.data.importing.history import import_history
from paynopay_training.data.importing.mapping import load_mapping

EXTRACTS = sorted((Path(__file__).parents[3] / "extracts").iterdir())
HEADER = "account,date,text,amount,balance\n"
ROWS = ["A,2024-03-13,Pay,100.00,100.00\n", "A,2024-03-14,Rent,-150.00,-50.00\n"]
CLEAN = HEADER + "".join(ROWS)
SUMMED = {"settings": "opening_balance_minor = 0", "balance": None}


def money(result):
    return [(e.amount_minor, e.available_minor) for e in result.events if isinstance(e, Posting)]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize("folder", EXTRACTS, ids=lambda folder: folder.name)
def test_each_extract_gives_its_right_values(folder, tmp_path):
    mapping = next(map(str, folder.glob("mapping.toml")), None)
    import_(list(folder.glob("extract.*")), mapping, tmp_path / "log")
    events = list(map(parse_event, (tmp_path / "log").read_bytes().splitlines()))
    assert {"returned": 0} | json.loads((folder / "expected.json").read_text()) == {
        "postings": [
            [str(e.time.date()), e.amount_minor, e.available_minor] for e in only(Posting, events)
        ],
        "requests": len(only(DebitRequest, events)),
        "returned": sum(e.outcome == "returned" for e in only(ItemClosed, events)),
    }


BOUNCE = HEADER + (
    "A,2024-03-01,pay,20,20\nA,2024-03-04,rent,-800,-780\nA,2024-03-04,fee,-5,-785\n"
    "A,2024-03-05,shop,-10,-795\nA,2024-03-06,reversal,800,5\nA,2024-03-07,reversal,5,10\n"
    "A,2024-05-01,reversal,10,20\n"
)


def test_a_debit_and_its_reversal_are_one_returned_item_that_moved_no_money(imported):
    result = imported(BOUNCE, category="text")
    assert money(result) == [
        (20_00, 20_00),
        (-5_00, 15_00),
        (-10_00, 5_00),
        (5_00, 10_00),
        (10_00, 20_00),
    ]
    (request,), (closed,) = only(DebitRequest, result.events), only(ItemClosed, result.events)
    assert (request.amount_minor, request.available_minor, request.time.day) == (800_00, 20_00, 4)
    assert (closed.item_id, closed.outcome) == (request.item_id, "returned")
    assert (result.summary.bounced_pairs, result.summary.lone_reversals) == (1, 2)


def test_a_reversal_undoes_the_debit_that_shares_its_id_or_else_the_last(imported):
    rows = "A,2024-03-01,a,-50,-50,x\nA,2024-03-02,b,-50,-100,y\nA,2024-03-03,reversal,50,-50,x\n"
    for columns, day in (({}, 2), ({"posting_id": "id"}, 1)):
        events = imported(f"{HEADER[:-1]},id\n{rows}", category="text", **columns).events
        assert [closed.time.day for closed in only(ItemClosed, events)] == [day]


def test_a_reversal_undoes_a_debit_that_overdrew_and_never_cash(imported):
    rows = "A,2024-03-01,x,-50,-50\nA,2024-03-02,pay,200,150\nA,2024-03-03,y,-50,100\n"
    back = "A,2024-03-04,reversal,50,150\n"
    events = imported(HEADER + rows + back, category="text").events
    assert [closed.time.day for closed in only(ItemClosed, events)] == [1]
    cash = HEADER + rows.replace(",x,", ",cash withdrawal,") + back
    events = imported(cash, category="text", item_type="text").events
    assert [closed.time.day for closed in only(ItemClosed, events)] == [3]


def test_a_card_payment_that_is_reversed_has_not_bounced(imported):
    rows = "A,2024-03-01,card,-50,-50\nA,2024-03-04,reversal,50,0\n"
    events = imported(HEADER + rows, category="text", item_type="text").events
    assert not only(ItemClosed, events)
    assert [one.amount_minor for one in only(Posting, events)] == [-50_00, 50_00]


def test_a_bounce_that_a_table_of_returns_also_lists_is_returned_once(imported, tmp_path):
    (tmp_path / "returns.csv").write_text("account,date,amount\nA,2024-03-06,800\nEnd of report")
    returns = 'file = "returns.csv", account_id = "account", date = "date", amount = "amount"'
    result = imported(BOUNCE, f"decisions = [{{{returns}}}]", category="text")
    assert result.events == imported(BOUNCE, category="text").events


@pytest.mark.parametrize(
    ("currency", "cells"),
    [
        ("EUR", "100.00 Cr|150.00|100.00 Cr|50.00"),
        ("EUR", "100.00|150.00 dr|100.00 cr|50.00"),
        ("EUR", "100,00 H|150,00 S|100,00H|50,00S"),
        ("EUR", "100,00 EUR H|150,00 S EUR|100,00 €|-50,00 €"),
        ("BRL", "R$ 100,00 C|R$ 150,00 D|R$100,00|R$ -50,00"),
        ("NGN", "₦100.00|-₦150.00|₦100.00|(₦50.00)"),
        ("INR", "Rs. 100.00|-₹150.00|INR 100.00|50.00 Dr."),
        ("DKK", "100,00 kr.|-150,00 kr.|100,00+|50,00-"),
        ("USD", "US$100|-$150|$100.00|- $50"),
    ],
)
def test_marks_and_currency_signs_are_read(imported, currency, cells):
    pay, rent, first, last = cells.split("|")
    rows = f"A;2024-03-13;{pay};{first}\nA;2024-03-14;{rent};{last}"
    result = imported(f"account;date;amount;balance\n{rows}", currency=currency)
    assert money(result) == [(100_00, 100_00), (-150_00, -50_00)]


def test_an_amount_with_no_mark_is_never_guessed(imported):
    marked = HEADER + "A,2024-03-13,,100 Cr,\nA,2024-03-14,,10,\n"
    with pytest.raises(PaynopayError, match=r"line 3.*'10' is neither a credit nor a debit"):
        imported(marked + "A,2024-03-15,,5 Dr,\n", **SUMMED)
    files = [marked, HEADER + "A,2024-04-01,,20,\n"]
    with pytest.raises(PaynopayError, match=r'marks no amount.*unmarked_amounts = "debits"'):
        imported(files, **SUMMED)
    result = imported(files, 'opening_balance_minor = 0\nunmarked_amounts = "debits"', balance=None)
    assert money(result)[-1] == (-20_00, 70_00)


@pytest.mark.parametrize("options", [{}, SUMMED], ids=["running", "summed"])
@pytest.mark.parametrize(
    ("row", "place", "cause", "checks"),
    [
        ("*** END OF FILE ***", 2, "footer", 0),
        ("Page 1 of 2,,,,", 1, "footer", 0),
        ("Printed on:,2024-03-15", 2, "footer", 0),
        (",dd/mm/yyyy,,EUR,EUR", 0, "units", 0),
        ("Total,,,-50.00,", 2, "total", 1),
        (",,Total debits,150.00,", 2, "total", 1),
        ("Total,,,-50.00,", 0, "total", 1),
        (",,,-50.00,", 2, "total", 1),
        (",,Total fees,3.00,", 2, "note", 0),
        ("A,2024-03-13,Opening balance,0.00,0.00", 0, "opening balance", 1),
        ("A,2024-03-31,Closing balance,-50.00,-50.00", 2, "only a balance", 1),
        ("Closing balance,,,-50.00,-50.00", 2, "only a balance", 1),
        ("A,2024-03-13,Brought forward,0.00,0.00", 0, "opening balance", 1),
        ("A,2024-03-31,Closing balance as of 31/03/2024,-50.00,-50.00", 2, "only a balance", 1),
        ("A,2024-03-15,Pending,-9.00,", 2, "not booked", 0),
        ("A,vorgemerkt,Shop,-9.00,", 2, "not booked", 0),
    ],
)
def test_a_row_that_is_no_posting_is_set_aside_and_listed(
    imported, options, row, place, cause, checks
):
    result = imported(HEADER + "".join([*ROWS[:place], f"{row}\n", *ROWS[place:]]), **options)
    (aside,) = result.rejects
    assert (int(aside["line"]), result.summary.bad_rows) == (place + 2, 0)
    assert cause in aside["cause"]
    assert (result.summary.checks_passed, result.summary.unchained_rows) == (checks, 0)
    assert result.events == imported(CLEAN).events


@pytest.mark.parametrize("row", ["A,,Shop,-9.00,-59.00", "A,2024-03-1", "A,2024-03-15,x,ten,1"])
def test_a_damaged_posting_is_not_taken_for_a_footer(imported, row):
    with pytest.raises(PaynopayError, match="line 4"):
        imported(CLEAN + row)


def test_a_row_with_no_amount_is_set_aside_only_where_a_running_balance_would_miss_it(imported):
    extract = f"{HEADER}{ROWS[0]}A,2024-03-13,Your rate has changed,,\n{ROWS[1]}"
    assert imported(extract).events == imported(CLEAN).events
    with pytest.raises(PaynopayError, match=r"line 3.*is empty"):
        imported(extract, **SUMMED)


def test_a_mapped_outcome_outranks_the_word_pending(imported):
    outcome = 'opening_balance_minor = 0\noutcome = {column = "text", paid = ["Pay", "Pending"]}'
    result = imported(CLEAN.replace("Rent", "Pending"), outcome, balance=None)
    assert result.events == imported(CLEAN).events


def test_a_total_may_leave_out_what_is_not_booked(imported):
    result = imported(f"{CLEAN}A,2024-03-15,Shop,-5.00,\nTotal,,,-50.00,")
    assert (result.events, result.summary.checks_passed) == (imported(CLEAN).events, 1)


def test_an_opening_balance_is_used_or_refused(imported):
    def opened(rows, settings=""):
        return money(
            imported(HEADER + rows, f"opening_balance_minor = 0\n{settings}", balance=None)
        )

    direction = 'direction = {column = "balance", credit = ["C"], debit = ["D"]}'
    assert opened("A,2024-03-01,Opening balance,5,D\nA,2024-03-02,x,1,C", direction) == [
        (100, -400)
    ]
    two = ",,Opening balance,5,\nA,2024-03-02,x,-1,\n,,Opening balance,9,\nB,2024-03-03,x,-1,"
    assert opened(two) == [(-100, 400), (-100, 800)]
    with pytest.raises(PaynopayError, match="line 4: this opening balance has no account"):
        opened(two, "newest_first = true")
    marked = "A,2024-03-01,Opening balance,5 Cr,\nA,2024-03-02,x,1,"
    with pytest.raises(PaynopayError, match="unmarked_amounts"):
        opened(marked)
    assert opened(marked, 'unmarked_amounts = "debits"') == [(-100, 400)]


def test_a_shop_called_total_is_a_posting_and_an_outcome_may_be_pending(imported):
    assert imported(CLEAN.replace("Rent", "Total")).events == imported(CLEAN).events
    first = "text,account,date,amount,balance\nx,A,2024-03-13,100,100\nTOTAL,A,2024-03-14,-150,-50"
    assert imported(first).events == imported(CLEAN).events
    outcome = 'outcome = {column = "text", paid = ["Pay", "Rent"], pending = ["P"]}'
    assert imported(CLEAN + "A,2024-03-15,P,-1,-51", outcome).events == imported(CLEAN).events


def test_a_total_or_a_closing_balance_shows_a_missing_row(imported):
    with pytest.raises(PaynopayError, match=r"line 4: the total is EUR -60.00.*150.00 of debits"):
        imported(CLEAN + "Total,,,-60.00,")
    closing = CLEAN + "A,2024-03-31,Closing balance,-60.00,-60.00"
    with pytest.raises(PaynopayError, match=r"line 4: the balance is EUR -60.00.*to EUR -50.00"):
        imported(closing, **SUMMED)
    assert imported(closing).summary.first_unchained[1] == 4


def test_each_account_has_its_own_subtotal_and_opening_balance(imported):
    second = "B,2024-03-01,Opening balance,7,\nB,2024-03-02,x,1,\nSubtotal,,,1,\n"
    result = imported(f"{CLEAN}Subtotal,,,-50,\n{second}Total,,,-49,", **SUMMED)
    assert (money(result)[0], result.summary.checks_passed) == ((1_00, 8_00), 4)


DAYS = [
    ("13", "400", "500"),
    ("14", "-300", "200"),
    ("14", "-250", "-50"),
    ("15", "20", "-30"),
    ("15", "5", "-25"),
]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("printed", ["500,,-50,,-25", "500,-50,,-25,", "500,200,,,-25", ",,,,-25"])
def test_balances_that_are_given_now_and_then_are_worked_out(imported, printed, newest_first):
    rows = [
        f"A,2024-03-{day},,{amount},{one}\n"
        for (day, amount, _), one in zip(DAYS, printed.split(","), strict=True)
    ]
    result = imported(HEADER + "".join(rows[:: -1 if newest_first else 1]))
    assert money(result) == [(int(amount) * 100, int(after) * 100) for _, amount, after in DAYS]


def test_files_that_overlap_may_each_end_a_day_on_another_row(imported):
    rest = "A,2024-03-14,Rent,-150,\nA,2024-03-14,x,-7,-57\nA,2024-03-15,y,1,-56"
    result = imported([CLEAN, HEADER + rest], "newest_first = false")
    assert [after for _, after in money(result)] == [100_00, -50_00, -57_00, -56_00]


def test_a_days_balance_may_be_a_row_of_its_own(imported):
    rows = "A,2024-03-13,Pay,100,\nA,2024-03-13,,,100\nA,2024-03-14,Rent,-150,\nA,2024-03-14,,,-50"
    assert imported(HEADER + rows).events == imported(CLEAN).events


@pytest.mark.parametrize("place", [1, 2])
def test_a_row_that_no_balance_includes_is_not_booked(imported, place):
    row = f"A,2024-03-{12 + place},Shop,-9.00,\n"
    # Without an earlier balance, the 13th's could be that day's close, from another opening.
    rows = ["A,2024-03-12,Shop,-1.00,0.00\n", *ROWS[:place], row, *ROWS[place:]]
    result = imported(HEADER + "".join(rows))
    assert "not booked" in result.rejects[0]["cause"]
    assert money(result)[1:] == [(100_00, 100_00), (-150_00, -50_00)]


@pytest.mark.parametrize("memo", ['"For "lunch" today"', '"5 inch', '"Joe\'s" bar', '12" pipe'])
def test_a_stray_quote_matters_only_in_a_column_that_is_read(imported, memo):
    assert imported(CLEAN.replace("Pay", memo)).events == imported(CLEAN).events
    with pytest.raises(PaynopayError, match="line 2, column 'text': its quotes do not pair up"):
        imported(CLEAN.replace("Pay", f'"{memo}"x'), category="text")


def test_two_stray_quotes_do_not_join_their_rows(imported):
    for pay, rent in (('"Big TV', 'screen 32"'), ('"Two, or\nthree, lines, of, a, memo"', "x")):
        extract = CLEAN.replace("Pay", pay).replace("Rent", rent)
        assert imported(extract).events == imported(CLEAN).events


def test_a_file_of_one_account_needs_no_such_column(imported, tmp_path, write_mapping):
    extract = CLEAN.replace("account,", "").replace("A,", "")
    assert imported(extract, 'account_id = "A"', account_id=None).events == imported(CLEAN).events
    (file := tmp_path / "one.csv").write_text(extract)
    arguments = [file], str(write_mapping(account_id=None)), tmp_path / "one.jsonl"
    with pytest.raises(PaynopayError, match="--account"):
        import_(*arguments)
    import_(*arguments, account="007")
    assert b'"account_id":"007"' in arguments[-1].read_bytes()


def test_a_zip_is_read_as_its_files(imported):
    files = {"./a/1.csv": HEADER + ROWS[0], "a/2.CSV": HEADER + ROWS[1], "README.txt": "Hello"}
    archive = zipped(files | {"__MACOSX/a/._1.csv": b"\0\5", "a/": ""})
    assert imported(archive, name="a.zip").events == imported(CLEAN).events
    with pytest.raises(PaynopayError, match=r"a\.zip is not a whole \.zip file"):
        imported(archive[:-30], name="a.zip")


def workbook(limit):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["account", "date", "amount", "balance", "limit", "memo"])
    book.active.append(["A", date(2024, 3, 13), -5, -5, limit, "=A2"])
    book.save(file)
    return file.getvalue()


def test_the_zero_of_a_writer_that_cannot_calculate_is_no_value(imported):
    """XlsxWriter, which pandas prefers, stores 0 and asks the spreadsheet to calculate."""

    def storing_zero(limit, flag):
        with zipfile.ZipFile(io.BytesIO(workbook(limit))) as book:
            files = {
                name: re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", book.read(name))
                for name in book.namelist()
            }
        return zipped({n: data.replace(b'fullCalcOnLoad="1"', flag) for n, data in files.items()})

    with pytest.raises(PaynopayError, match="column 'limit': its formula has no stored"):
        imported(storing_zero("=250*2", b'fullCalcOnLoad="1"'), name="a.xlsx", limit="limit")
    for book in storing_zero("=250*0", b""), storing_zero(0, b'fullCalcOnLoad="1"'):
        assert money(imported(book, name="a.xlsx", limit="limit")) == [(-5_00, -5_00)]


def test_a_formula_with_no_stored_value_is_not_empty(imported):
    with pytest.raises(PaynopayError, match="line 2, column 'limit': its formula has no stored"):
        imported(workbook("=250*2"), name="a.xlsx", limit="limit")
    inside = zipped({"a.xlsx": workbook(500)})
    assert money(imported(inside, name="a.zip", limit="limit")) == [(-5_00, 495_00)]


@pytest.mark.parametrize(
    ("extract", "name", "said"),
    [
        (CLEAN.replace("-150.00", "R$150.00"), "a.csv", "by its sign. Check `currency`"),
        (CLEAN.replace("-150.00", "see note"), "a.csv", "Correct it. Bad rows"),
        (CLEAN.replace("-150.00", "0.0051"), "a.csv", "Round it. Bad rows"),
        (b"\xd0\xcf\x11\xe0\0\0", "a.xls", "Save it as CSV or .xlsx"),
    ],
    ids=range(4),
)
def test_a_refusal_advises_only_what_would_help(imported, extract, name, said):
    with pytest.raises(PaynopayError, match=said) as refusal:
        imported(extract, name=name)
    assert not {"decimal_mark", "encoding"} & set(str(refusal.value).replace(".", " ").split())


def test_breaks_that_are_all_rounding_name_the_tolerance(tmp_path, write_mapping, capsys):
    (file := tmp_path / "a.csv").write_text(CLEAN.replace(",-50.00", ",-50.10"))
    import_([file], str(write_mapping()), tmp_path / "log")
    assert "more than EUR 0.10" in (said := capsys.readouterr().err)
    assert "balance_tolerance_minor = 10 " in said


def test_a_stated_separator_yields_to_the_one_that_gives_the_columns(imported):
    assert imported(CLEAN, 'table.separator = ";"').events == imported(CLEAN).events


@pytest.mark.parametrize("separator", ["\t", ","])
def test_the_berka_preset_reads_the_file_however_it_was_saved(shared_data, tmp_path, separator):
    with lzma.open(shared_data / "berka/trans_to_940330.asc.xz", "rt") as file:
        text, logs = "".join(file.readlines()[:2_000]), [tmp_path / "first", tmp_path / "again"]
    for log, saved in zip(logs, (text, text.replace(";", separator)), strict=True):
        (tmp_path / "trans.csv").write_text(saved)
        import_history([tmp_path / "trans.csv"], load_mapping("berka"), log, tmp_path / "bad")
    assert logs[0].read_bytes() == logs[1].read_bytes()
