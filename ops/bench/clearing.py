"""`clear` and `limits` with no servers, on synthetic files of a million entries."""

import random
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from ops.bench.harness import Figures
from paynopay_engine.batching import in_batches
from paynopay_engine.policy.presets import preset_text

_ENTRIES_AN_ACCOUNT, _POSTINGS_AN_ACCOUNT, _BATCH = 2, 2, 1_000
_OURS, _THEIRS = "231380104", "121042882"
_PAYNOPAY = Path(sys.executable).with_name("paynopay")
_MEASURE = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    " print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)

_SEPA_START = """<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pacs.003.001.08"><FIToFICstmrDrctDbt>
<GrpHdr><MsgId>SYNTHETIC-1</MsgId><CreDtTm>2025-03-04T05:00:00</CreDtTm><NbOfTxs>{count}</NbOfTxs>
<TtlIntrBkSttlmAmt Ccy="EUR">{total}</TtlIntrBkSttlmAmt><IntrBkSttlmDt>2025-03-04</IntrBkSttlmDt>
<SttlmInf><SttlmMtd>CLRG</SttlmMtd></SttlmInf></GrpHdr>
"""
_SEPA_DEBIT = """<DrctDbtTxInf><PmtId><EndToEndId>E{number}</EndToEndId><TxId>T{number}</TxId>\
</PmtId><PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl><LclInstrm><Cd>CORE</Cd></LclInstrm><SeqTp>RCUR\
</SeqTp></PmtTpInf><IntrBkSttlmAmt Ccy="EUR">{amount}</IntrBkSttlmAmt><ChrgBr>SLEV</ChrgBr>\
<ReqdColltnDt>2025-03-04</ReqdColltnDt><DrctDbtTx><MndtRltdInf><MndtId>M{number}</MndtId>\
<DtOfSgntr>2024-01-01</DtOfSgntr></MndtRltdInf><CdtrSchmeId><Id><PrvtId><Othr>\
<Id>DE98ZZZ09999999999</Id></Othr></PrvtId></Id></CdtrSchmeId></DrctDbtTx><Cdtr><Nm>Water</Nm>\
</Cdtr><CdtrAcct><Id><IBAN>DE02120300000000202051</IBAN></Id></CdtrAcct><CdtrAgt><FinInstnId>\
<BICFI>AAAADEFFXXX</BICFI></FinInstnId></CdtrAgt><Dbtr><Nm>Customer</Nm></Dbtr><DbtrAcct><Id>\
<Othr><Id>{account}</Id></Othr></Id></DbtrAcct><DbtrAgt><FinInstnId><BICFI>BBBBDEFFXXX</BICFI>\
</FinInstnId></DbtrAgt><RmtInf><Ustrd>Bill {number}</Ustrd></RmtInf></DrctDbtTxInf>
"""

Debit = tuple[int, int]  # an account, and minor units


def clearing(folder: Path, scheme: str, entries: int) -> Figures:
    """Give the seconds and the peak memory of each command, in a process of its own."""
    draw, accounts = random.Random(entries), entries // _ENTRIES_AN_ACCOUNT
    debits = [(draw.randrange(accounts), draw.randrange(5_00, 400_00)) for _ in range(entries)]
    is_nacha = scheme == "nacha"
    file, log, policy = folder / "file", folder / "log.jsonl", folder / "policy.toml"
    policy.write_text(preset_text("us" if is_nacha else "starter"))
    with file.open("w") as out:
        out.writelines(_nacha(debits) if is_nacha else _sepa(debits))
    with log.open("w") as out:
        out.writelines(_postings(accounts, "USD" if is_nacha else "EUR", draw))
    figures = _run("clear", file, "-o", folder / "returns", "--log", log, "--policy", policy)
    if is_nacha:
        figures |= _run("limits", log, "-o", folder / "limits.csv", "--policy", policy)
    return figures


def _run(*arguments: object) -> Figures:
    # A child's peak memory starts at its parent's, so the measuring parent is a small one.
    command = [sys.executable, "-c", _MEASURE, str(_PAYNOPAY), *map(str, arguments)]
    began = time.perf_counter()
    peak_kb = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1]
    seconds = time.perf_counter() - began
    return {f"{arguments[0]}_seconds": seconds, f"{arguments[0]}_mb": int(peak_kb) / 1024}


def _postings(accounts: int, currency: str, draw: random.Random) -> Iterator[str]:
    for day in range(1, _POSTINGS_AN_ACCOUNT + 1):
        for account in range(accounts):
            yield (
                f'{{"type":"posting","account_id":"{account}","time":"2025-03-0{day}T12:00:00Z",'
                f'"posting_id":"{day}","amount_minor":1000,"currency":"{currency}",'
                f'"available_minor":{draw.randrange(-100_00, 3_000_00)}}}\n'
            )


def _nacha(debits: Sequence[Debit]) -> Iterator[str]:
    def totals(some: Sequence[Debit], width: int) -> str:
        routing, minor = int(_OURS[:8]) * len(some) % 10**10, sum(minor for _, minor in some)
        return f"{len(some):0{width}}{routing:010}{minor:012}{0:012}"

    yield f"101 {_OURS} {_THEIRS}2503040500A094101\n"
    batches = list(in_batches(debits, _BATCH))
    for number, some in enumerate(batches, 1):
        ending = f"{_THEIRS[:8]}{number:07}\n"
        yield f"5225{'WATER':36}1234567890PPD{'BILL':16}250304   1{ending}"
        for trace, (account, minor) in enumerate(some, number * _BATCH):
            yield f"627{_OURS}{account:<17}{minor:010}{'':39}0{_THEIRS[:8]}{trace:07}\n"
        yield f"8225{totals(some, 6)}{'1234567890':35}{ending}"
    blocks = -(-(len(debits) + 2 * len(batches) + 2) // 10)
    yield f"9{len(batches):06}{blocks:06}{totals(debits, 8)}\n"


def _sepa(debits: Sequence[Debit]) -> Iterator[str]:
    def major(minor: int) -> str:
        return f"{minor // 100}.{minor % 100:02}"

    start = _SEPA_START.format(count=len(debits), total=major(sum(minor for _, minor in debits)))
    body = (
        _SEPA_DEBIT.format(number=number, amount=major(minor), account=account)
        for number, (account, minor) in enumerate(debits)
    )
    return chain([start], body, ["</FIToFICstmrDrctDbt></Document>\n"])
