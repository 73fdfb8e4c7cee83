"""What we write, judged by others' code: moov-io/ach, and ISO 20022's schemas."""

import shutil
import subprocess
from pathlib import Path

import pytest
import xmlschema

from paynopay_engine.clearing.entries import BadFileError
from paynopay_engine.clearing.nacha import NachaFile
from tests.engine.clearing.files import EUROS, balances, batch, cleared, nacha, pacs_003

IBAN = "DE89370400440532013000"
REFUSED_BY_MOOV = {
    "ppd-debit-invalid-entryDetail-checkDigit.ach": "check digit",
    "nonascii-utf8.ach": "gives 1 as the count of entries and addenda, and the entries give 13",
}


@pytest.fixture(scope="module")
def moov(tmp_path_factory):
    """Gives a valid file's returns, each as its original trace, its code and its cents."""
    if not (go := shutil.which("go")):
        pytest.skip("There is no go on PATH, to build moov-io/ach with.")
    program = tmp_path_factory.mktemp("moov") / "validate"
    subprocess.run([go, "build", "-o", program], cwd=Path(__file__).with_name("moov"), check=True)

    def validate(path):
        done = subprocess.run([program, path], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return [tuple(line.split()) for line in done.stdout.splitlines()]

    return validate


@pytest.mark.slow
def test_moov_reads_the_returns_of_several_batches(tmp_path, moov):
    file = nacha(batch((27, "A", 5), (37, "A", 7), (27, "A", 1)), *[batch((27, "A", 9))] * 3)
    found = cleared(tmp_path, file, balances({"A": 1}))
    assert moov(tmp_path / "in") == []
    wanted = {1: 5, 2: 7, 4: 9, 5: 9, 6: 9}
    assert moov(found.path) == [(f"12104288{n:07}", "R01", str(c)) for n, c in wanted.items()]


@pytest.mark.slow
def test_moov_reads_the_returns_of_its_own_test_files(tmp_path, moov, shared_data):
    returned = 0
    for path in sorted((shared_data / "clearing/nacha").iterdir()):
        if cause := REFUSED_BY_MOOV.get(path.name):
            with pytest.raises(BadFileError, match=cause):
                list(NachaFile(path).entries())
            continue
        entries = list(NachaFile(path).entries())
        log = balances({entry.account_id: -(10**10) for entry in entries})
        found = cleared(tmp_path, path.read_bytes(), log)
        wanted = [(e.reference, "R01", str(-e.amount_minor)) for e in entries if e.kind == "debit"]
        assert not wanted or moov(found.path) == wanted, path.name
        returned += len(wanted)
    assert returned >= 8


@pytest.mark.slow
def test_moov_reads_the_return_of_an_entry_in_another_script(tmp_path, moov, shared_data):
    text = (shared_data / "clearing/nacha/nonascii-utf8.ach").read_text(encoding="utf-8")
    mended = text.replace("900000100000100000001", "900000100000200000013")
    found = cleared(tmp_path, mended, balances({"12345678": 0}))
    assert moov(found.path) == [("111111110000001", "R01", "100000000")]


@pytest.mark.parametrize("cents", [0, 1000])
def test_the_schemas_hold_for_a_pacs_003_and_its_returns(tmp_path, shared_data, cents):
    file = pacs_003((IBAN, 5, "A &lt; B"), (IBAN, 7, "C"))
    found = cleared(tmp_path, file, balances({IBAN: cents}, "EUR"), EUROS)
    assert found.data.count(b"<TxInf>") == (0 if cents else 2)
    for name, path in {"003.001.08": tmp_path / "in", "004.001.10": found.path}.items():
        xmlschema.validate(path, shared_data / f"clearing/iso20022/pacs.{name}.xsd")
