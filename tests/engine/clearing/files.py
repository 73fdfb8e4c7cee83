"""Small synthetic clearing files, laid out by hand from the schemes' own tables."""

import csv
from types import SimpleNamespace
from unittest import mock

from paynopay_engine.cli.clear import clear
from tests.bank import posting, write_events

STRICT = 'currency = "{}"\notherwise = "return"\n'
DOLLARS, EUROS = STRICT.format("USD"), STRICT.format("EUR")
FEE = '[[fee]]\nid = "nsf"\non = "return"\namount_minor = 15_00\n'


def batch(*entries, company="SHOP", purpose="PURCHASE"):
    """Each entry is a transaction code, an account and cents."""
    return company, purpose, entries


def nacha(*batches, day="250304"):
    def control(entries, width):
        debits = sum(cents for code, _, cents in entries if code % 10 >= 5)
        credits_ = sum(cents for code, _, cents in entries if code % 10 < 5)
        routing = 23138010 * len(entries) % 10**10
        return f"{len(entries):0{width}}{routing:010}{debits:012}{credits_:012}"

    lines, everything = [f"101 231380104 121042882{day}0500A094101{'OUR BANK':23}THEIR BANK"], []
    for number, (company, purpose, entries) in enumerate(batches, 1):
        ending = f"12104288{number:07}"
        lines.append(f"5200{company:36}1234567890PPD{purpose:16}{day}   1{ending}")
        for code, account, cents in entries:
            everything.append((code, account, cents))
            names = f"{'':15}{'A CUSTOMER':24}"
            lines.append(
                f"6{code}231380104{account:17}{cents:010}{names}012104288{len(everything):07}"
            )
        lines.append(f"8200{control(entries, 6)}{'1234567890':35}{ending}")
    lines.append(f"9{len(batches):06}{len(lines) // 10 + 1:06}{control(everything, 8)}")
    lines += ["9" * 94] * (-len(lines) % 10)
    return "".join(f"{line:94}\n" for line in lines)


def pacs_003(*debits, day="2025-03-04"):
    """Each debit is an account, cents and the creditor's name."""
    agent = "<{0}><FinInstnId><BICFI>{1}</BICFI></FinInstnId></{0}>".format
    total = sum(cents for _, cents, _ in debits)
    parts = [
        f"""<DrctDbtTxInf>
<PmtId><EndToEndId>E{n}</EndToEndId><TxId>T{n}</TxId></PmtId>
<PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl><SeqTp>RCUR</SeqTp></PmtTpInf>
<IntrBkSttlmAmt Ccy="EUR">{cents / 100:.2f}</IntrBkSttlmAmt><ChrgBr>SLEV</ChrgBr>
<ReqdColltnDt>{day}</ReqdColltnDt>
<DrctDbtTx><MndtRltdInf><MndtId>M{n}</MndtId><DtOfSgntr>2024-01-01</DtOfSgntr></MndtRltdInf>
<CdtrSchmeId><Id><PrvtId><Othr><Id>DE98ZZZ0999</Id></Othr></PrvtId></Id></CdtrSchmeId></DrctDbtTx>
<Cdtr><Nm>{name}</Nm></Cdtr><CdtrAcct><Id><IBAN>DE02120300000000202051</IBAN></Id></CdtrAcct>
{agent("CdtrAgt", "AAAADEFFXXX")}<Dbtr><Nm>Zoë</Nm></Dbtr>
<DbtrAcct><Id><IBAN>{account}</IBAN></Id></DbtrAcct>{agent("DbtrAgt", "BBBBDEFFXXX")}
<RmtInf><Ustrd>Bill {n}</Ustrd></RmtInf></DrctDbtTxInf>"""
        for n, (account, cents, name) in enumerate(debits, 1)
    ]
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pacs.003.001.08"><FIToFICstmrDrctDbt>
<GrpHdr><MsgId>MORNING-1</MsgId><CreDtTm>{day}T05:00:00</CreDtTm><NbOfTxs>{len(debits)}</NbOfTxs>
<TtlIntrBkSttlmAmt Ccy="EUR">{total / 100:.2f}</TtlIntrBkSttlmAmt>
<IntrBkSttlmDt>{day}</IntrBkSttlmDt><SttlmInf><SttlmMtd>CLRG</SttlmMtd></SttlmInf>
{agent("InstgAgt", "AAAADEFFXXX")}{agent("InstdAgt", "BBBBDEFFXXX")}</GrpHdr>
{"".join(parts)}
</FIToFICstmrDrctDbt></Document>
"""


def balances(by_account, currency="USD"):
    return [
        posting("p", 1, cents, account=one, currency=currency) for one, cents in by_account.items()
    ]


def outputs(returns):
    with returns.with_name("returns.reconciliation.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    data = returns.read_bytes() if returns.exists() else None
    outcomes = [row["outcome"] for row in rows]
    return SimpleNamespace(path=returns, data=data, rows=rows, outcomes=outcomes)


def cleared(folder, file, events, policy=DOLLARS, **options):
    (folder / "in").write_bytes(file if isinstance(file, bytes) else file.encode())
    (folder / "policy.toml").write_text(policy)
    log, returns = write_events(folder / "log.jsonl", events), folder / "returns.out"
    with mock.patch("gc.freeze"):  # which is for a process of its own
        clear(folder / "in", returns, log=log, policy=folder / "policy.toml", **options)
    return outputs(returns)
