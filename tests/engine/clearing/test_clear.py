"""`clear` with no servers."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.clearing.entries import BadFileError
from paynopay_engine.clearing.scratch import scratch_database
from paynopay_engine.clearing.worksheet import Worksheet
from tests.bank import paynopay, posting, request, update
from tests.engine.clearing.files import (
    DOLLARS,
    EUROS,
    FEE,
    balances,
    batch,
    cleared,
    nacha,
    outputs,
    pacs_003,
)

IBAN = "DE89370400440532013000"
MORNING = nacha(
    batch((27, "A", 400_00)),
    batch((27, "A", 700_00), company="HOMES", purpose="Rent"),
    batch((27, "A", 350_00), purpose="CURRENT"),
)
EURO_MORNING = pacs_003((IBAN, 400_00, "Shop"), (IBAN, 700_00, "Häuser &amp; Co"))
HAS_800, HAS_800_EUROS = balances({"A": 800_00}), balances({IBAN: 800_00}, "EUR")


@pytest.mark.parametrize(
    ("clearing", "outcomes"),
    [
        ("", "paid returned paid"),
        ('first = [["loan", "rent"]]', "returned paid returned"),
        ('first = ["1234567890", "rent"]', "paid returned paid"),
        ('first = ["homes"]\norder = "smallest_first"', "returned paid returned"),
    ],
)
def test_an_accounts_debits_are_decided_in_the_policys_order(tmp_path, clearing, outcomes):
    found = cleared(tmp_path, MORNING, HAS_800, f"{DOLLARS}[clearing]\n{clearing}")
    assert found.outcomes == outcomes.split()


def test_smallest_first_pays_the_most_items(tmp_path):
    policy = DOLLARS + 'clearing.order = "smallest_first"'
    found = cleared(tmp_path, MORNING, balances({"A": 700_00}), policy)
    assert found.outcomes == ["returned", "returned", "paid"]


def test_credits_count_before_debits_and_only_once(tmp_path):
    file = nacha(batch((27, "A", 60_00), (27, "A", 60_00), (27, "B", 5), (22, "A", 100_00)))
    found = cleared(tmp_path, file, balances({"A": 0, "B": 0}), DOLLARS + FEE)
    assert found.outcomes == ["paid", "returned", "returned", "credit"]
    assert [row["fees_minor"] for row in found.rows] == ["0", "1500", "1500", ""]
    assert "with USD 100.00 yet to be posted" in found.rows[0]["reason"]


def test_a_credit_that_the_file_reverses_covers_nothing(tmp_path):
    paid_in, taken_back = batch((22, "A", 9_00), (27, "A", 9_00)), [(27, "A", 9_00)]
    file = nacha(paid_in, batch(*taken_back, purpose="REVERSAL"))
    assert cleared(tmp_path, file, balances({"A": 0})).outcomes == [
        "credit",
        "returned",
        "reversal",
    ]


def test_a_reversal_comes_off_the_balance_first(tmp_path):
    file = nacha(batch((27, "A", 800_00)), batch((27, "A", 1), purpose="REVERSAL"))
    assert cleared(tmp_path, file, HAS_800).outcomes == ["returned", "reversal"]


def test_a_credit_counts_neither_before_its_day_nor_after_it_is_posted(tmp_path):
    file, empty = nacha(batch((27, "A", 70)), batch((22, "A", 60))), balances({"A": 10})
    assert cleared(tmp_path, file, empty).outcomes[0] == "paid"
    ahead = file.replace("250304   1121042880000002", "250306   1121042880000002")
    assert cleared(tmp_path, ahead, empty).outcomes[0] == "returned"
    posted = [*empty, posting("credit", 60, 60, 1, currency="USD")]
    assert cleared(tmp_path, file, posted).outcomes[0] == "returned"


def test_a_log_that_has_posted_the_file_is_refused_and_the_returns_stay(tmp_path):
    first = cleared(tmp_path, MORNING, HAS_800)
    paid = posting("d", -400_00, 400_00, 1, currency="USD", item_id=first.rows[0]["item_id"])
    with pytest.raises(PaynopayError, match="already settles"):
        cleared(tmp_path, MORNING, [*HAS_800, paid])
    assert outputs(first.path) == first


def test_the_returns_of_two_files_of_one_day_have_their_own_times_and_traces(tmp_path):
    files = MORNING, MORNING.replace("2503040500A", "2503032300A")
    one, other = (cleared(tmp_path, file, HAS_800).data.splitlines() for file in files)
    assert (one[0] != other[0], one[2][79:] != other[2][79:]) == (True, True)


def test_a_credit_to_an_unknown_account_is_reported_and_not_returned(tmp_path, capsys):
    found = cleared(tmp_path, nacha(batch((22, "B", 5))), HAS_800, return_unknown=True)
    assert (found.outcomes, found.rows[0]["return_code"]) == (["credit"], "")
    assert "1 other entries are for unknown accounts" in capsys.readouterr().err


def test_prenotes_returns_and_reversals_are_no_requests(tmp_path):
    others = batch((28, "A", 0), (26, "A", 5_00), (29, "A", 0), (55, "A", 5_00))
    file = nacha(others, batch((37, "A", 5_00), purpose="REVERSAL"))
    found = cleared(tmp_path, file, balances({"A": 0}))
    assert found.outcomes == ["prenote", "return", "no_money", "reversal", "reversal"]
    assert [line[0] for line in found.data.decode().splitlines()] == ["1", *"9" * 9]


def test_an_unknown_account_is_reported_and_returned_only_as_such(tmp_path, capsys):
    file, log = nacha(batch((27, "0A", 1), (27, "B", 1))), [*HAS_800, update(account="B", a=1)]
    found = cleared(tmp_path, file, log)
    assert found.outcomes == ["unknown_account"] * 2
    assert b"\n799" not in found.data
    assert "one is 0A" in capsys.readouterr().err
    found = cleared(tmp_path, file, log, return_unknown=True)
    assert re.findall(rb"\n799(...)", found.data) == [b"R03"] * 2


def test_what_earlier_items_have_reserved_counts(tmp_path):
    log = [*HAS_800, request("card", 500_00, 800_00, currency="USD")]
    assert cleared(tmp_path, MORNING, log).outcomes == ["returned"] * 3


def test_with_no_officers_a_review_takes_its_default(tmp_path):
    rule = '[[rule]]\nid = "r"\naction = "review"\ndefault = "pay"\n'
    rule += "when = 'attributes.originator_name == \"HOMES\"'"
    found = cleared(tmp_path, MORNING, HAS_800, DOLLARS + rule)
    assert [row["decided_by"] for row in found.rows] == ["funds", "no_review", "policy"]


def test_a_return_is_laid_out_as_nacha_asks(tmp_path):
    lines = cleared(tmp_path, MORNING, HAS_800).data.decode().splitlines()
    assert {len(line) for line in lines} == {94}
    assert re.fullmatch("23138010[0-9]{7}", trace := lines[2][79:])
    assert [line.split() for line in lines[:6]] == [
        ["101", "121042882", "2313801042503040500A094101THEIR", "BANK", "OUR", "BANK"],
        ["5225HOMES", "1234567890PPDRent", "250304", "1231380100000001"],
        ["626121042882A", "0000070000", "A", "CUSTOMER", f"1{trace}"],
        ["799R01121042880000002", "23138010", trace],
        ["822500000200121042880000000700000000000000001234567890", "231380100000001"],
        ["9000001000001000000020012104288000000070000000000000000"],
    ]


def test_a_pacs_004_names_and_repeats_the_debit(tmp_path):
    found = cleared(tmp_path, EURO_MORNING, HAS_800_EUROS, EUROS)
    root = ElementTree.fromstring(found.data)
    wanted = {
        "NbOfTxs": "1",
        "TtlRtrdIntrBkSttlmAmt": "700.00",
        "InstgAgt//{*}BICFI": "BBBBDEFFXXX",
        "OrgnlMsgId": "MORNING-1",
        "OrgnlTxId": "T2",
        "Rsn/{*}Cd": "AM04",
        "MndtId": "M2",
        "Cdtr//{*}Nm": "Häuser & Co",
    }
    assert {path: root.findtext(f".//{{*}}{path}") for path in wanted} == wanted


def test_an_undecided_debit_keeps_the_returns_from_being_written(tmp_path):
    file, log = nacha(batch((27, "A", 900_00), (27, "E", 1))), HAS_800 + balances({"E": 5}, "EUR")
    policy = (
        DOLLARS + '[[scope]]\nid = "e"\ncurrency = "EUR"\neconomics.wrong_return_cost_minor = 1'
    )
    assert b"799R01" in cleared(tmp_path, file, log, policy, set_aside=True).data
    with pytest.raises(PaynopayError, match=r"entry 2\. .* the account is in EUR"):
        cleared(tmp_path, file, log, policy)
    found = outputs(tmp_path / "returns.out")
    assert (found.data, found.outcomes) == (None, ["returned", "undecided"])


def test_a_code_that_nacha_lacks_is_not_sent_as_another(tmp_path):
    rule = '[[rule]]\nid = "r"\naction = "return"\nmandatory = true\nwhen = "true"\n'
    with pytest.raises(PaynopayError, match="MS03, and the scheme has no such code"):
        cleared(tmp_path, MORNING, HAS_800, DOLLARS + rule)
    with pytest.raises(PaynopayError, match="R99, and the scheme has no such code"):
        cleared(tmp_path, MORNING, HAS_800, f'{DOLLARS}{rule}return_code = "R99"')
    assert (
        b"799R02"
        in cleared(tmp_path, MORNING, HAS_800, f'{DOLLARS}{rule}return_code = "AC04"').data
    )


def test_a_name_is_no_formula_in_the_reconciliation(tmp_path):
    found = cleared(tmp_path, nacha(batch((27, "A", 1), company="=1+1")), HAS_800)
    assert (found.rows[0]["originator"], found.rows[0]["amount_minor"]) == ("'=1+1", "-1")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", ""),
        lambda text: text.replace("\n", "\n\n") + "\x1a",
        lambda text: re.sub(" +\n", "\n", text),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}", 1),
        lambda text: "\ufeff" + text.replace("9" * 94 + "\n", ""),
    ],
)
def test_nacha_saved_in_the_usual_ways_gives_the_same_files(tmp_path, saved):
    assert cleared(tmp_path, saved(MORNING), HAS_800) == cleared(tmp_path, MORNING, HAS_800)


def test_a_long_file_with_no_line_ends_is_read_whole(tmp_path):
    file = nacha(*[batch((27, "A", 2_00))] * 700)
    found = cleared(tmp_path, file.replace("\n", ""), HAS_800)
    assert found.outcomes == ["paid"] * 400 + ["returned"] * 300


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        lambda text: "\ufeff" + text.replace("><", ">\r\n  <"),
        lambda text: re.sub(r"<(/?)(?=\w)", r"<\1p:", text).replace("xmlns", "xmlns:p"),
        lambda text: text.replace("<Document", "<Envelope><Document") + "</Envelope>",
    ],
)
def test_xml_saved_in_the_usual_ways_gives_the_same_files(tmp_path, saved):
    files = saved(EURO_MORNING), EURO_MORNING
    found, wanted = (cleared(tmp_path, one, HAS_800_EUROS, EUROS) for one in files)
    assert found == wanted


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (
            MORNING.replace("0000070000 ", "0000007000 "),
            "record 7: .* 70000 as the total of debits",
        ),
        (MORNING.replace("9000003", "9000004"), "counts 4 batches, of 3"),
        (MORNING.replace("6272313801", "6272313802", 1), "record 3: .* fails its check digit"),
        (MORNING.replace("0000040000 ", "00000400.0 "), "amount is '00000400.0'"),
        (MORNING.replace("A CUSTOMER", "A  CUSTOMER", 1), "record 3: it has 95 characters"),
        (MORNING[: 95 * 7], "cut short"),
        (MORNING[: 95 * 4] + MORNING[95 * 7 :], "file control gives 3 as the count of entries"),
        (MORNING[: 95 * 3] + MORNING[95 * 4 :], "a batch header cannot follow an entry"),
        (MORNING * 2, "one file at a time"),
        (MORNING.encode("utf-16"), "not ASCII or UTF-8"),
        ("account,amount\nA,1", "neither NACHA"),
        ("", "cut short"),
        (EURO_MORNING.replace(">400.00", ">40.00"), "is 1100.00, and the debits give 740.00"),
        (EURO_MORNING.replace(">400.00", ">400,00"), "debit 1: '400,00' is not an amount"),
        (EURO_MORNING.replace("Txs>2", "Txs>3"), "NbOfTxs is '3', and the file has 2"),
        (EURO_MORNING.replace("003.001.08", "008.001.08"), "it is pacs.008.001.08"),
        (EURO_MORNING.replace("<Document", "<!DOCTYPE a><Document"), "DOCTYPE"),
        (EURO_MORNING.replace("Shop", "x" * 2_000_000), "longer than the limit"),
        (EURO_MORNING.replace("SttlmInf", "Other"), "no SttlmInf"),
        (EURO_MORNING[:-30], "not whole"),
    ],
    ids=lambda one: str(one)[:25],
)
def test_a_bad_file_decides_nothing(tmp_path, file, cause):
    with pytest.raises(BadFileError, match=cause):
        cleared(tmp_path, file, HAS_800)
    assert not list(tmp_path.glob("*returns*"))


def entries_in(path, data):
    path.write_bytes(data)
    with scratch_database() as db:
        sheet = Worksheet(db, path)
        return [entry.amount_minor for entry in sheet.file.entries()]


@pytest.mark.parametrize("file", [MORNING, EURO_MORNING], ids=["nacha", "sepa"])
@settings(max_examples=600)
@given(data=st.data())
def test_a_damaged_file_is_refused_or_keeps_its_amounts(tmp_path_factory, file, data):
    path, damaged = tmp_path_factory.getbasetemp() / "fuzzed", bytearray(file.encode())
    wanted, pieces = (
        entries_in(path, damaged),
        st.sampled_from([b"", b"0", b"9", b"\n", b"<", b" "]),
    )
    for _ in range(data.draw(st.integers(1, 2))):
        at, length = data.draw(st.integers(0, len(damaged))), data.draw(st.sampled_from([0, 1, 95]))
        damaged[at : at + length] = data.draw(pieces | st.binary(max_size=3))
    with suppress(BadFileError):
        assert entries_in(path, damaged) == wanted


@pytest.mark.slow
def test_the_guide_goes_from_an_extract_to_returns_and_limits(tmp_path):
    page = (Path(__file__).parents[3] / "docs/guides/files.md").read_text()
    page = page[: page.index("## What `clear` does")]
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    commands = re.findall(r"^paynopay (.*)", page, re.MULTILINE)
    said = "".join(paynopay(*command.split(), cwd=tmp_path).stdout for command in commands)
    shown = re.findall(r"```(?:console|csv)\n((?:account_id| ).*?)```", page, re.DOTALL)
    assert shown[0] in said
    limits = [line.split(",")[:5] for line in (tmp_path / "limits.csv").read_text().splitlines()]
    assert limits == [line.split(",")[:5] for line in shown[1].splitlines()]
