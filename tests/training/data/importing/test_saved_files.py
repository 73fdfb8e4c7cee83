import gzip
import io
import lzma
from datetime import date
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from paynopay_contracts.errors import PaynopayError

HEADER = "account,date,amount,balance\n"
CLEAN = f"{HEADER}01,2024-01-01,1.50,1.50\n01,2024-01-02,-2.00,-0.50\n"
DIRECTION = '[direction]\ncolumn = "account"\ncredit = ["C"]\ndebit = ["D"]'


@pytest.mark.parametrize(
    ("saved", "table", "name"),
    [
        ("\ufeff" + CLEAN.replace("account", '"account"'), "", "a.csv"),
        (CLEAN.replace("\n", "\r\n"), "", "a.csv"),
        (CLEAN.replace("\n", "\n\n,,,\n"), "", "a.csv"),
        (CLEAN.replace("\n", ",\n"), "", "a.csv"),
        (CLEAN.replace("50\n", "50,\n"), "", "a.csv"),
        (CLEAN.replace(",", " , ").upper(), "", "a.csv"),
        ('The "March statement\n\n' + CLEAN, "header_line = 3", "a.csv"),
        ('The "March statement\nBranch:,12\n\n' + CLEAN, "", "a.csv"),
        (CLEAN.replace(",", "\t"), "", "a.csv"),
        (CLEAN.replace("\n01,2024-01-02", f"\n{HEADER}01,2024-01-02"), "", "a.csv"),
        (CLEAN.replace(",", ";").replace(".", ","), "", "a.csv"),
        (CLEAN.encode("utf-16"), 'encoding = "utf-16"', "a.csv"),
        (gzip.compress(CLEAN.encode(), mtime=0), "", "a.csv.gz"),
        (lzma.compress(CLEAN.encode()), "", "a.csv.xz"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_file_saved_another_way_gives_the_same_events(imported, saved, table, name):
    assert imported(saved, f"[table]\n{table}", name=name).events == imported(CLEAN).events


@pytest.mark.parametrize(
    ("amount", "table", "currency", "minor"),
    [
        ("0.29", "", "EUR", 29),
        ("(20.00)", "", "EUR", -20_00),
        ("20.00-", "", "EUR", -20_00),
        ("+.5", "", "EUR", 50),
        ("−0.05", "", "EUR", -5),
        ("9999999999999.99", "", "EUR", 999_999_999_999_999),
        ("12.3400", "", "EUR", 12_34),
        ("1.500", 'decimal_mark = "."', "EUR", 1_50),
        ("1.500", 'decimal_mark = ","\nthousands_mark = "."', "EUR", 1500_00),
        ("1\u00a0234,5", 'decimal_mark = ","\nthousands_mark = " "', "EUR", 1234_50),
        ("0.500", "", "KWD", 500),
        ("€1,234.50", "", "EUR", 1234_50),
        ("1.234,50 DR", "", "EUR", -1234_50),
        ("12,34,567.00", "", "INR", 1234567_00),
        ("1500", "", "JPY", 1500),
    ],
)
def test_amounts_are_exact(imported, amount, table, currency, minor):
    extract = f'{HEADER}1,2024-01-01,"{amount}",0'
    [event] = imported(extract, f"[table]\n{table}", currency=currency).events
    assert event.amount_minor == minor


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ('1,2024-01-01,"1,50",1.25', "", "'amount': '1,50' is not an amount.*decimal_mark"),
        ('1,2024-01-01,"1,234",1', "", "'1,234' may hold decimals or thousands.*decimal_mark"),
        ("1,2024-01-01,$5,1", "", "is not an amount in EUR"),
        ("1,2024-01-01,1.2E+3,1", "", "may have been rounded"),
        ('1,2024-01-01,"1,50",1', 'table.thousands_mark = ","', "'1,50' is not an amount"),
        ("1,2024-01-01,1.500,1", "", "'1.500' may hold decimals or thousands"),
        ("1,2024-01-01,-1-,1", "", "'-1-' is not an amount"),
        ("1,2024-01-01,0.005,1", "", "more decimals than EUR's 2"),
        (f"1,2024-01-01,1,{10**30}", "", "'balance'.*too large"),
        ("1,2024-01-01,1,", "", "the balance is empty on every row"),
        (",2024-01-01,1,1", "", "'account': '' is empty"),
        ("1.2E+11,2024-01-01,1,1", "", "a spreadsheet has rounded"),
        ("1,03/04/2024,1,1", "", "'03/04/2024' reads as more than one date.*date_format"),
        ("1,2024-02-30,1,1", "", "'2024-02-30' is not a date"),
        ("1,2999-01-01,1,1", "", "in the future"),
        ("1,03/04/24,1,1", 'table.date_format = "%d/%m/%Y"', "date_format"),
        ("1,2024-01-01,1,234.50,1", "", "found 5 cells"),
        ("1,2024", "", "found 2 cells, starting '1'"),
        ('1,"2024-01-01,1,1', "", "quotes do not pair up"),
        ("X,2024-01-01,1,1", DIRECTION, "'X' is none of C, D"),
        ("D,2024-01-01,-1,1", DIRECTION, "has a sign as well as a direction"),
    ],
)
def test_a_bad_row_is_named_with_its_cause_and_leaves_no_log(
    imported, tmp_path, row, settings, message
):
    with pytest.raises(PaynopayError, match=rf"extract\.csv, line 3\b.*{message}"):
        imported(f"{HEADER}\n{row}\n", settings)
    assert not list(tmp_path.glob("*log*"))


@pytest.mark.parametrize(
    ("extract", "message"),
    [
        ("", "has no header"),
        (HEADER, "no rows"),
        (CLEAN.replace("account", "iban"), "line 1: no column is named 'account'; found 'iban'"),
        (CLEAN.replace("balance", "balance,amount"), "2 columns are named 'amount'"),
        (CLEAN.encode() + b"caf\xe9", "line 4: this is not utf-8 text.*table.encoding"),
        (f'{HEADER}"1\n1",2024-01-01,1,1\n1,2024-01-01,x,1', "line 4, column 'amount'"),
        (f"{HEADER[:-1]},note\n1,2024-01-01,1,1,\n1,2024-01-02,1,000,1001,", "line 3, found 6"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_what_settles_it(imported, extract, message):
    with pytest.raises(PaynopayError, match=message):
        imported(extract)


def test_a_truncated_archive_is_refused(imported):
    with pytest.raises(PaynopayError, match=r"not a whole \.xz file"):
        imported(lzma.compress(CLEAN.encode())[:-20], name="extract.csv.xz")


def test_the_last_row_can_settle_how_the_first_is_read(imported, monkeypatch):
    monkeypatch.setattr("paynopay_training.data.tables.reader._BATCH_ROWS", 1)
    extract = "account;date;amount;balance\n1;03/04/2024;1.234;1.234\n1;04/13/2024;0,5;1.234,5"
    first = imported(extract).events[0]
    assert (first.time.date(), first.amount_minor) == (date(2024, 3, 4), 1234_00)


def test_a_file_that_mixes_day_first_and_month_first_is_refused(imported):
    rows = "1,13/01/2024,0,0\n1,14/01/2024,0,0\n1,01/15/2024,0,0\n1,02/03/2024,0,0"
    with pytest.raises(PaynopayError, match=r"line 5.*more than one date"):
        imported(HEADER + rows, allowed=100)


def test_a_workbook_gives_the_ids_and_amounts_that_it_shows(imported):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["Statement"], [], HEADER.strip().split(",")):
        book.active.append(row)
    book.active.append([1, date(2024, 1, 1), 1.5, 1024.1 - 1022.6])
    book.active.append(["01", date(2024, 1, 2), -2, -0.5])
    book.active["A4"].number_format = "00"
    book.create_sheet("Notes").append(["Prepared by", "Operations"])
    book.save(file)
    settings = 'table = {decimal_mark = ",", date_format = "%d/%m/%Y"}'
    assert imported(file.getvalue(), settings, name="a.xlsx").events == imported(CLEAN).events


def parquet(amount_type):
    columns = {
        "account": ["01", "01"],
        "date": [date(2024, 1, 1), date(2024, 1, 2)],
        "amount": pl.Series([1.5, -2.0], dtype=amount_type),
        "balance": [Decimal("1.500"), Decimal("-0.500")],
    }
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


def test_parquet_doubles_and_decimals_are_exact_and_narrow_floats_are_refused(imported):
    assert imported(parquet(pl.Float64), name="a.parquet").events == imported(CLEAN).events
    with pytest.raises(PaynopayError, match="'amount': 32-bit floats"):
        imported(parquet(pl.Float32), name="a.parquet")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_refused(imported, name):
    with pytest.raises(PaynopayError, match="is not a whole"):
        imported(CLEAN, name=name)
