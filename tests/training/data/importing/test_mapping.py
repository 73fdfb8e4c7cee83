import re
from pathlib import Path

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.importing.history import import_history
from paynopay_training.data.importing.mapping import load_mapping


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('table.seperator = ";"', "line 2: table.seperator: there is no such setting.*`separator`"),
        ('[[category]]\nname = "fee"', "line 2: category.when: it is needed"),
        ('[[category]]\nname = "fee"\nwhen.code = "F"', r"line 4: category.when.code: .* \[list"),
        ('separator = ";"', r"line 2: separator: it does not belong here, but in \[table\]"),
        ("format_version = 2", "format_version: .* not 2: upgrade paynopay"),
        ('time_zone = "Paris"', 'time_zone: use an IANA .* not "Paris"'),
        ('table.encoding = "ansii"', 'table.encoding: use .* not "ansii"'),
        ('table.date_format = "DD/MM/YYYY"', 'table.date_format: use .* not "DD/MM/YYYY"'),
        ('table.date_format = "%Y-%m"', 'table.date_format: use .* not "%Y-%m"'),
        ('table.date_format = "%Y-%m-%d %H"', 'table.date_format: use .* not "%Y-%m-%d %H"'),
        ('table.date_format = "%Y-%m-%d %Q"', 'table.date_format: use .* not "%Y-%m-%d %Q"'),
        ('table = {thousands_mark = ".", decimal_mark = "."}', "different marks"),
        (
            "opening_balance_minor = 0",
            "(?<=toml): say where balances come from, with just one of columns.balance",
        ),
        ('accounts = [{file="a", account_id="a", attributes={s="s"}}]', "leak the future"),
        ('direction = {column="d", credit=["c"], debit=["C"]}', "both a credit and a debit"),
        ("time_zone = UTC", "line 2: it is not valid TOML"),
    ],
)
def test_a_mistake_in_a_mapping_is_named_with_its_place(write_mapping, settings, message):
    with pytest.raises(PaynopayError, match=rf"mapping\.toml.*{message}"):
        load_mapping(str(write_mapping(settings)))


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(PaynopayError, match=r"neither a file nor a preset \(berka"):
        load_mapping("berk")


@pytest.fixture
def manual(tmp_path):
    """The manual's example: its extract as text, and a function that imports one."""
    page = (Path(__file__).parents[4] / "docs/guides/import.md").read_text(encoding="utf-8")
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)))
    (tmp_path / "mapping.toml").write_text(blocks["toml"])

    def run(extract):
        (tmp_path / "extract.csv").write_text(extract)
        mapping = load_mapping(str(tmp_path / "mapping.toml"))
        return import_history(
            [tmp_path / "extract.csv"], mapping, tmp_path / "log", tmp_path / "bad"
        )

    return blocks["csv"], run


def test_the_manuals_example_imports_as_it_says(manual):
    extract, run = manual
    summary = run(extract)
    assert (summary.postings, summary.requests, summary.unchained_rows) == (3, 1, 0)


def test_a_row_in_another_currency_is_refused(manual):
    extract, run = manual
    with pytest.raises(PaynopayError, match=r"line 2.*'USD' is not the mapping's currency"):
        run(extract.replace("EUR", "USD", 1))
