import gzip
import lzma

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
        (CLEAN.replace(",", ";").replace(".", ","), 'separator=";"\ndecimal_mark=","', "a.csv"),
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
        ("1.500", "", "KWD", 1500),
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
        ('1,2024-01-01,"1,50",1', "", "'amount': '1,50' is not an amount.*decimal_mark"),
        ('1,2024-01-01,"1,50",1', 'table.thousands_mark = ","', "'1,50' is not an amount"),
        ("1,2024-01-01,1.500,1", "", "'1.500' may hold decimals or thousands"),
        ("1,2024-01-01,-1-,1", "", "'-1-' is not an amount"),
        ("1,2024-01-01,0.005,1", "", "more decimals than EUR's 2"),
        (f"1,2024-01-01,1,{10**30}", "", "'balance'.*too large"),
        ("1,2024-01-01,1,", "", "'balance': '' is empty"),
        (",2024-01-01,1,1", "", "'account': '' is empty"),
        ("1.2E+11,2024-01-01,1,1", "", "a spreadsheet has rounded"),
        ("1,03/04/2024,1,1", "", "'03/04/2024' is not a date.*date_format"),
        ("1,2024-02-30,1,1", "", "'2024-02-30' is not a date"),
        ("1,2999-01-01,1,1", "", "in the future"),
        ("1,03/04/24,1,1", 'table.date_format = "%d/%m/%Y"', "date_format"),
        ("1,2024-01-01,1,234.50,1", "", "found 5 cells"),
        ("Total,1", "", "found 2 cells, starting 'Total'"),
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
    assert {path.name for path in tmp_path.iterdir()} == {"extract.csv", "mapping.toml"}


@pytest.mark.parametrize(
    ("extract", "message"),
    [
        ("", "has no header"),
        (HEADER, "no rows"),
        (CLEAN.replace(",", ";"), "line 1: no column is named 'account'.*table.separator"),
        ("Statement\n" + CLEAN, "found 'Statement'.*table.header_line"),
        (CLEAN.replace("balance", "Amount"), "2 columns are named 'amount'"),
        (CLEAN.encode() + b"caf\xe9", "line 4: this is not utf-8 text.*table.encoding"),
        (f'{HEADER}"1\n1",2024-01-01,1,1\n1,2024-01-01,x,1', "line 4, column 'amount'"),
        (f"{HEADER[:-1]},note\n1,2024-01-01,1,1,\n1,2024-01-02,1,000,1001,", "line 3: found 6"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_what_settles_it(imported, extract, message):
    with pytest.raises(PaynopayError, match=message):
        imported(extract)


def test_a_truncated_archive_is_refused(imported):
    with pytest.raises(PaynopayError, match=r"not a whole \.xz file"):
        imported(lzma.compress(CLEAN.encode())[:-20], name="extract.csv.xz")
