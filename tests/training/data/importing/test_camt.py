import gzip
import re

import pytest

from paynopay_contracts.errors import PaynopayError


def money(amount):
    way = "DBIT" if amount.startswith("-") else "CRDT"
    return f'<Amt Ccy="EUR">{amount.lstrip("-")}</Amt><CdtDbtInd>{way}</CdtDbtInd>'


def balance(code, amount, line=""):
    return f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{line}{money(amount)}</Bal>"


def entry(day, amount, family="RCDT", kind="OTHR", status="<Cd>BOOK</Cd>"):
    return (
        f"<Ntry>{money(amount)}<Sts>{status}</Sts><BookgDt><Dt>2024-01-{day:02}</Dt></BookgDt>"
        f"<AcctSvcrRef>r{day}</AcctSvcrRef><BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>{family}</Cd>"
        f"<SubFmlyCd>{kind}</SubFmlyCd></Fmly></Domn></BkTxCd>"
        f"<NtryDtls><TxDtls>{money('999')}</TxDtls></NtryDtls></Ntry>"
    )


def statement(*parts):
    return "\n".join(["<Stmt><Acct><Id><Othr><Id>007</Id></Othr></Id></Acct>", *parts, "</Stmt>"])


def document(*statements):
    return (
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt>'
        f"{''.join(statements)}</BkToCstmrStmt></Document>"
    )


OPENING, CLOSING = balance("OPBD", "10.00"), balance("CLBD", "-45.10")
ENTRIES = [entry(1, "100"), entry(2, "-150.10", "RDDT"), entry(3, "-5", "MDOP", "CHRG")]
WHOLE = statement(OPENING, CLOSING, *ENTRIES)


@pytest.fixture
def read(imported):
    return lambda xml, name="a.xml", **options: imported(xml, name=name, **options)


def test_a_statement_gives_postings_and_a_request_for_the_customers_overdrawing_debit(read):
    events = read(document(WHOLE)).events
    assert [(e.amount_minor, e.available_minor) for e in events] == [
        (100_00, 110_00),
        (150_10, 110_00),
        (-150_10, -40_10),
        (-5_00, -45_10),
    ]
    request = events[1]
    assert (request.account_id, request.item_id, request.item_type) == ("007", "r2", "direct_debit")
    assert events[3].category == "fee"


@pytest.mark.parametrize(
    "xml",
    [
        document(WHOLE).replace("<Cd>BOOK</Cd>", "BOOK"),
        re.sub("<(/?)", r"<\1c:", document(WHOLE)).replace("xmlns", "xmlns:c"),
        document(statement(CLOSING, *ENTRIES)),
        document(statement(OPENING, CLOSING, *ENTRIES[::-1])),
        document(statement(OPENING, CLOSING, *ENTRIES, entry(4, "-9", status="PDNG"))),
        document(
            statement(OPENING, balance("ITBD", "110"), ENTRIES[0]),
            statement(balance("ITBD", "110"), CLOSING, *ENTRIES[1:]),
        ),
        [document(WHOLE), document(statement(CLOSING, *ENTRIES[1:]))],
    ],
    ids=["version 2", "prefixes", "no opening", "newest first", "pending", "pages", "overlap"],
)
def test_a_statement_written_another_way_gives_the_same_events(read, xml):
    assert read(xml).events == read(document(WHOLE)).events


def test_a_packed_statement_is_read(read):
    assert read(gzip.compress(document(WHOLE).encode()), "a.xml.gz").summary.postings == 3


@pytest.mark.parametrize(("included", "stated"), [("false", "10"), ("true", "510")])
def test_a_credit_line_is_available_once(read, included, stated):
    line = f'<CdtLine><Incl>{included}</Incl><Amt Ccy="EUR">500</Amt></CdtLine>'
    [posting] = read(document(statement(balance("OPBD", stated, line), ENTRIES[0]))).events
    assert posting.available_minor == 610_00


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (document(statement(OPENING, CLOSING, *ENTRIES[:2])), "miss the closing.*EUR -5.00"),
        (document(WHOLE).replace("150.10", "150,10"), "line 5, Ntry/Amt: '150,10'"),
        (document(WHOLE).replace('EUR">5<', 'USD">5<'), "line 6.*'USD'"),
        (document(WHOLE).replace("01-02", "02-31"), "line 5.*not a date"),
        (document(statement(*ENTRIES)), "no booked balance"),
        (document(WHOLE)[:-30], "not whole XML"),
        ("account,date\n1,2", "A table needs --mapping"),
        ("<Document/>", "no camt.053 statement"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_statement_is_refused_with_its_cause(read, xml, message):
    with pytest.raises(PaynopayError, match=message):
        read(xml)


@pytest.mark.parametrize("entity", ['SYSTEM "{file}"', '"007"'])
def test_no_entity_is_fetched_or_expanded(read, tmp_path, entity):
    (file := tmp_path / "other.txt").write_text("007")
    doctype = f"<!DOCTYPE Document [<!ENTITY id {entity.format(file=file.as_uri())}>]>"
    with pytest.raises(PaynopayError, match="has a DOCTYPE"):
        read(doctype + document(WHOLE).replace(">007<", ">&id;<"))
