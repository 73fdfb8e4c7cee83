import re
from datetime import date

import openpyxl
import polars as pl
import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.tables.frame import read_frame
from paynopay_training.data.tables.options import table_layout

CLEAN = "id,opened,income,job\n007,2024-01-31,1234.5,clerk\n12,2024-02-01,NA,?\n13,,2,none\n"
EXPECTED = {
    "id": ["007", "12", "13"],
    "opened": [date(2024, 1, 31), date(2024, 2, 1), None],
    "income": [1234.5, None, 2.0],
    "job": ["clerk", None, "none"],
}
ARFF = "% about\n@relation r\n@attribute id string\n@attribute 'opened' date\n"
ARFF += "@ATTRIBUTE income numeric\n@attribute job {clerk}\n@data\n% note\n"


@pytest.fixture
def read(tmp_path):
    def run(text, *settings, name="table.csv", **options):
        (tmp_path / name).write_text(text)
        return read_frame(tmp_path / name, table_layout(settings), **options)

    return run


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (CLEAN, "a.csv"),
        ("Customers, all\nRun on,2024-03-01,,\n\n" + CLEAN, "a.csv"),
        (",X1,X2,Y\n" + CLEAN, "a.csv"),
        (CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("\n", ";\r\n"), "a.csv"),
        (CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"), "a.csv"),
        (ARFF + CLEAN.partition("\n")[2].replace("clerk", "'clerk'"), "a.arff"),
    ],
    ids=["clean", "titles", "two headers", "continental", "month first", "arff"],
)
def test_a_table_saved_another_way_gives_the_same_typed_columns(read, text, name):
    assert read(text, name=name).to_dict(as_series=False) == EXPECTED


def test_a_table_without_a_header_loses_no_row(read):
    frame = read("A11 6 1\nA12 48 2\n")
    assert frame.row(0, named=True) == {"column_1": "A11", "column_2": 6, "column_3": 1}


def test_named_columns_and_ids_too_long_for_a_float_stay_text(read):
    frame = read("Branch No,card,n\n12,12345678901234567,1\n", text_columns=["branch_no"])
    assert frame.row(0) == ("12", "12345678901234567", 1.0)


@pytest.mark.parametrize(
    ("cell", "setting", "value"),
    [("03/04/2025", "date_format=%m/%d/%Y", date(2025, 3, 4)), ("1,234", "decimal_mark=,", 1.234)],
)
def test_an_ambiguous_column_names_the_setting_that_settles_it(read, cell, setting, value):
    text = f"n;x\n1;{cell}\n"
    with pytest.raises(PaynopayError, match=f"line 2.*'{cell}'.*{setting.partition('=')[0]}"):
        read(text)
    assert read(text, setting)["x"].item() == value


def test_one_mistyped_number_does_not_turn_a_column_into_text(read):
    text = "n,x\n" + "".join(f"{n},{n}\n" for n in range(300)) + "1,1O0"
    with pytest.raises(PaynopayError, match="line 302, column 'x': '1O0' is not a number"):
        read(text)
    assert read(text, "text_columns=x")["x"].dtype == pl.String


def test_a_workbook_with_two_sheets_of_data_needs_one_named(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for sheet, rate in ((book.active, 9), (book.create_sheet("Rates"), 1.234)):
        sheet.append(["rate"])
        sheet.append([rate])
    book.save(path)
    with pytest.raises(PaynopayError, match=r"'Sheet', 'Rates'. Set table.sheet"):
        read_frame(path)
    assert read_frame(path, table_layout(["sheet=Rates"])).item() == 1.234


@pytest.mark.parametrize("setting", ["seperator=;", "separator", "header_line=top"])
def test_a_mistaken_table_option_is_named(setting):
    with pytest.raises(PaynopayError, match=f"--table '?{setting.partition('=')[0]}"):
        table_layout([setting])


@pytest.mark.parametrize(
    ("file", "shape", "last", "numbers"),
    [
        ("taiwan_default/default_of_credit_card_clients.csv.xz", (30_000, 25), "DEFAULT", 25),
        ("give_me_some_credit/cs-training.csv.xz", (150_000, 12), "NumberOfDependents", 12),
        ("polish_bankruptcy/5year.arff.xz", (5_910, 65), "class", 65),
        ("bank_marketing/bank-full.csv.xz", (45_211, 17), "y", 7),
        ("german_credit/german.data", (1_000, 21), "column_21", 8),
        ("berka/district.asc", (77, 16), "A16", 14),
    ],
)
def test_public_tables_load_as_they_are(shared_data, file, shape, last, numbers):
    frame = read_frame(shared_data / file)
    assert (frame.shape, frame.columns[-1], frame.dtypes.count(pl.Float64)) == (
        shape,
        last,
        numbers,
    )


def test_totals_units_and_footers_are_set_aside_and_named(read, capsys):
    rows = "a,1\nb,2\nc,3\nd,4\n"
    assert read(f"id,x\n,EUR\n{rows}Total,10\nEnd of report").equals(read(f"id,x\n{rows}"))
    assert re.findall(r"line (\d) is set aside", capsys.readouterr().err) == ["2", "7", "8"]
    assert len(read(f"id,x\n,-\n{rows}ee,")) == 5
    with pytest.raises(PaynopayError, match="line 2, column 'x': 'ten' is not a number"):
        read(f"id,x\n,ten\n{rows}")


def test_quoted_arff_values_stay_whole(read):
    rows = """1,?,2,"clerk, senior"\n2,?,3,'O\\'Neil, \\"boss\\"'\n"""
    assert read(ARFF + rows, name="a.arff")["job"].to_list() == ["clerk, senior", 'O\'Neil, "boss"']
    with pytest.raises(PaynopayError, match="line 11: this is not a row of 4 values"):
        read(f"{ARFF}{rows}3,?,4\n", name="a.arff")


def test_a_column_that_marks_credits_must_mark_debits_and_hours_are_no_credits(read):
    with pytest.raises(PaynopayError, match=r"line 3, column 'balance': '7.00' has no mark"):
        read("balance,shift\n10.00 Cr,24H\n7.00,12H\n")
    frame = read("balance,shift\n10.00 Cr,24H\n7.00 Dr,12H\n")
    assert frame.to_dict(as_series=False) == {"balance": [10, -7], "shift": ["24H", "12H"]}


def test_words_that_look_the_same_are_one_category(read):
    assert read("n,shop\n1,Le Caf\u00e9\n2,Le\u00a0Cafe\u0301\0")["shop"].n_unique() == 1


def test_a_lone_column_of_decimal_commas_is_not_split_in_two(read):
    with pytest.raises(PaynopayError, match=r"line 2.*table.separator"):
        read("x\n1,5\n2,5\n")
    assert read("x\n1,5\n2,5\n", "separator=;")["x"].to_list() == [1.5, 2.5]


def test_sort_codes_are_not_dates_and_a_last_column_needs_no_name(read):
    frame = read("n,code,\n1,12-03-45,7\n2,40-51-62,8\n")
    assert frame.row(0, named=True) == {"n": 1, "code": "12-03-45", "column_3": 7}
