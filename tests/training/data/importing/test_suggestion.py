import tomllib

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_training.cli.import_ import import_

EXTRACT = """Account No.;Booking Date;Amount (EUR);D/C;Balance;Ccy
01;13.01.2024;1.000,00;C;1.000,00;EUR
01;01.02.2024;1.200,00;D;-200,00;EUR
"""


@pytest.fixture
def drafted(tmp_path):
    """Draft a mapping, giving its path and a function that imports with it."""

    def draft(text, table=None):
        extract, mapping = tmp_path / "extract.csv", tmp_path / "mapping.toml"
        extract.write_text(text)
        import_([extract], log=mapping, suggest=True, table=table)
        return mapping, lambda: import_([extract], str(mapping), tmp_path / "log.jsonl")

    return draft


def test_the_draft_for_a_usual_extract_imports_as_it_stands(drafted, capsys):
    _, run = drafted(EXTRACT)
    run()
    assert "postings: 2\nrequests: 1\n" in capsys.readouterr().out


def test_what_the_file_leaves_open_must_be_filled_in(drafted):
    mapping, run = drafted(EXTRACT.replace("13.01", "03.01").replace("EUR", "x"))
    assert "line 2, column 'Booking Date'" in mapping.read_text()
    with pytest.raises(PaynopayError, match=r'currency: .* not ""\n.*table.date_format: .* not ""'):
        run()


def test_the_draft_does_not_pin_how_the_file_was_saved_and_never_replaces_a_mapping(drafted):
    mapping, _ = drafted(EXTRACT, ["encoding=cp1252", "separator=;", "date_format=%d.%m.%Y"])
    assert tomllib.loads(mapping.read_text())["table"] == {"date_format": "%d.%m.%Y"}
    assert '# encoding = "cp1252"' in mapping.read_text()
    with pytest.raises(PaynopayError, match="a draft would replace it"):
        drafted(EXTRACT)


@pytest.mark.parametrize(("into", "out"), [("credit", "withdrawal"), ("PRIJEM", "VYDAJ")])
def test_the_direction_is_found_from_its_words_or_from_the_balances(drafted, into, out):
    rows = "01;02.02.2024;50,00;C;-150,00;EUR\n*** END ***"
    mapping, _ = drafted((EXTRACT + rows).replace(";C;", f";{into};").replace(";D;", f";{out};"))
    direction = tomllib.loads(mapping.read_text())["direction"]
    assert direction == {"column": "D/C", "credit": [into], "debit": [out]}


def test_amounts_that_mark_their_credits_need_no_direction(drafted):
    mapping, _ = drafted("Date,Amount\n2024-03-13,5.00 Cr\n2024-03-14,7.00")
    draft = tomllib.loads(mapping.read_text())
    assert ("direction" in draft, draft["account_id"]) == (False, "")
