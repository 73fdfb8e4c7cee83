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


def test_the_draft_keeps_the_table_settings_and_never_replaces_a_mapping(drafted):
    mapping, _ = drafted(EXTRACT, ["encoding=cp1252"])
    assert tomllib.loads(mapping.read_text())["table"] == {"encoding": "cp1252"}
    with pytest.raises(PaynopayError, match="a draft would replace it"):
        drafted(EXTRACT)
