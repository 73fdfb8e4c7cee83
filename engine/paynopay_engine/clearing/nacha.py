"""NACHA files: records of 94 characters, in batches that each end with their totals."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

from paynopay_engine.clearing.entries import (
    NACHA_OF_ISO,
    BadFileError,
    Entry,
    Heading,
    Kind,
    Returned,
)
from paynopay_engine.policy.calendar import day_number
from paynopay_engine.terminal import progress

_WIDTH, _RECORDS_A_BLOCK = 94, 10
_FILLER = "9" * _WIDTH
_SHORTEST = 55  # the file control, without its blanks
_MOST_ADDENDA = 9_999
# A transaction code is a kind of account, and then one of these. From 5 on they are debits.
_KINDS: dict[str, Kind] = {
    **dict.fromkeys("16", "return"),
    "2": "credit",
    **dict.fromkeys("38", "prenote"),
    **dict.fromkeys("49", "no_money"),
    "5": "reversal",
    "7": "debit",
}
_NAMES = {
    "1": "a file header",
    "5": "a batch header",
    "6": "an entry",
    "7": "an addenda record",
    "8": "a batch control",
    "9": "the file control",
}
_MAY_FOLLOW = {"": "1", "1": "59", "5": "6", "6": "678", "7": "678", "8": "59", "9": ""}
_TOTALS = "count of entries and addenda", "entry hash", "total of debits", "total of credits"
# Those that a receiving bank may send. The rest are the operator's, or for disputing a return.
_RETURN_CODE = re.compile("R(0[1-9]|1[0-7]|2[0-49]|3[137-9]|5[0-3]|8[23])")
_TRACES = 9_999_999
_IAT_ADDENDA = range(10, 17)  # the types that go back with an international entry


@dataclass
class _Totals:
    records: int = 0
    routing: int = 0
    debits: int = 0
    credits: int = 0

    def add(self, records: int, routing: int, debits: int, credits_: int) -> None:
        self.records += records
        self.routing = (self.routing + routing) % 10**10
        self.debits += debits
        self.credits += credits_

    def written(self, count_width: int) -> str:
        return f"{self.records:0{count_width}}{self.routing:010}{self.debits:012}{self.credits:012}"


class _Detail(NamedTuple):
    number: int
    batch: tuple[int, str]  # its header's place, and that record
    record: str
    addenda: list[str]


class NachaFile:
    item_type, unknown_account_code = "ach", "R03"
    heading: Heading

    def __init__(self, path: Path) -> None:
        self._path, self._header, self._place = path, "", 0
        self._sender = ""  # the first batch's bank

    def entries(self) -> Iterator[Entry]:
        settles = set[date]()
        for (_, batch), details in groupby(self._details("Checking"), lambda one: one.batch):
            settles.add(day := self._settlement_date(batch))
            self._sender = self._sender or batch[79:87]
            yield from map(partial(_entry, batch, day_number(day)), details)
        created = self._created()
        self.heading = Heading(self._header[3:34], created, min(settles, default=created))

    def code_for(self, return_code: str) -> str | None:
        return return_code if _RETURN_CODE.fullmatch(return_code) else NACHA_OF_ISO.get(return_code)

    def write_returns(
        self,
        file: BinaryIO,
        returns: Iterable[Returned],
        count: int,
        total_minor: int,
        at: datetime,
    ) -> None:
        written = 0
        for written, record in enumerate(self._return_records(returns, count, at), 1):  # noqa: B007
            file.write(f"{record:{_WIDTH}}\n".encode())
        file.write(f"{_FILLER}\n".encode() * (-written % _RECORDS_A_BLOCK))

    def _return_records(
        self, returns: Iterable[Returned], count: int, at: datetime
    ) -> Iterator[str]:
        header, whole, batches = self._header, _Totals(), 0
        # The returns of two files must not look like one sent twice, and no run knows of another.
        number = crc32(self.heading.file_id.encode()) % max(1, _TRACES - count)
        hour = f"{at:%H%M}" if at.hour or at.minute else header[29:33]
        ours, theirs = header[3:13], header[13:23]
        is_routing = re.fullmatch("[ 0][0-9]{9}", theirs) and _check_digit(theirs[1:9]) == theirs[9]
        if not is_routing and self._sender:  # an origin may be a tax id, but a destination may not
            theirs = f" {self._sender}{_check_digit(self._sender)}"
        names = header[63:86] + header[40:63]
        yield f"101{theirs}{ours}{at:%y%m%d}{hour}{header[33]}094101{names}"

        details = self._details("Writing returns")
        pairs = ((next(d for d in details if d.number == one.number), one.code) for one in returns)
        for ((_, batch), bank), own in groupby(pairs, lambda p: (p[0].batch, p[0].record[3:11])):
            totals, batches = _Totals(), batches + 1
            yield f"5225{batch[4:75]}   {batch[78]}{bank}{batches:07}"
            for detail, code in own:
                number += 1
                records = _returned(detail, code, f"{bank}{number:07}")
                totals.add(len(records), int(batch[79:87]), int(detail.record[29:39]), 0)
                yield from records
            yield f"8225{totals.written(6)}{batch[40:50]}{'':25}{bank}{batches:07}"
            whole.add(*astuple(totals))
        blocks = -(-(whole.records + 2 * batches + 2) // _RECORDS_A_BLOCK)
        yield f"9{batches:06}{blocks:06}{whole.written(8)}"

    def _details(self, task: str) -> Iterator[_Detail]:
        """Yield each entry with its addenda, checking the records' order and every total."""
        whole, totals, batches, number, last = _Totals(), _Totals(), 0, 0, ""
        batch, detail = (0, ""), None
        for record in self._records(task):
            if last == "9" and record == _FILLER:
                continue
            if (kind := record[0]) not in _MAY_FOLLOW[last] or record == _FILLER:
                raise self._bad(_out_of_place(record, last))
            last = kind
            if detail and kind != "7":
                yield detail
                detail = None
            if kind == "6":
                number += 1
                detail = _Detail(number, batch, record, [])
                totals.add(1, *self._checked_entry(record))
            elif detail:
                detail.addenda.append(record)
                totals.records += 1
                if len(detail.addenda) > _MOST_ADDENDA:
                    raise self._bad(f"an entry has more than {_MOST_ADDENDA:,} addenda")
            elif kind == "5":
                self._number(record[79:87], "originating bank")
                batch, totals, batches = (self._place, record), _Totals(), batches + 1
            elif kind == "8":
                self._compare("batch", totals, record[4:10], record[10:44])
                whole.add(*astuple(totals))
            elif kind == "9":
                self._compare("file", whole, record[13:21], record[21:55])
                if (stated := self._number(record[1:7], "count of batches")) != batches:
                    raise self._bad(f"the file control counts {stated} batches, of {batches}")
            else:
                self._header = record
                self._created()
        if last != "9":
            raise BadFileError(
                self._path, "", "it ends before its file control, so it is cut short"
            )

    def _records(self, task: str) -> Iterator[str]:
        """Records may have lost their trailing blanks, or have no line ends between them."""
        self._place = 0
        with (
            self._path.open(encoding="utf-8-sig") as file,
            progress(task, self._path.stat().st_size) as report,
        ):
            try:
                for line in iter(partial(file.readline, 1_000 * _WIDTH), ""):
                    line = line.replace("\N{NO-BREAK SPACE}", " ").rstrip("\n\x1a \t")
                    if _WIDTH < len(line) < _WIDTH + _SHORTEST:
                        self._place += 1
                        raise self._bad(f"it has {len(line)} characters, and a record has {_WIDTH}")
                    for start in range(0, len(line), _WIDTH):
                        self._place += 1
                        yield line[start : start + _WIDTH].ljust(_WIDTH)
                    if not self._place % 1_000:
                        report(self._place * _WIDTH)
            except UnicodeDecodeError:
                raise BadFileError(self._path, "", "it is not ASCII or UTF-8: save it so") from None

    def _checked_entry(self, record: str) -> tuple[int, int, int]:
        """Give what an entry adds to the hash, the debits and the credits."""
        if record[1] not in "2345" or record[2] not in _KINDS:
            raise self._bad(f"{record[1:3]!r} is not a transaction code")
        routing = self._number(record[3:11], "routing number")
        if record[11] != _check_digit(record[3:11]):
            raise self._bad(f"the routing number {record[3:12]!r} fails its check digit")
        self._number(record[79:94], "trace number")
        minor = self._number(record[29:39], "amount")
        return (routing, minor, 0) if record[2] >= "5" else (routing, 0, minor)

    def _compare(self, of: str, found: _Totals, count: str, rest: str) -> None:
        stated = count, rest[:10], rest[10:22], rest[22:]
        for name, text, number in zip(_TOTALS, stated, astuple(found), strict=True):
            if self._number(text, name) != number:
                raise self._bad(
                    f"the {of} control gives {int(text)} as the {name},"
                    f" and the entries give {number}"
                )

    def _created(self) -> date:
        if created := _date(self._header[23:29]):
            return created
        raise self._bad(f"the file's creation date is {self._header[23:29]!r}, and not YYMMDD")

    def _settlement_date(self, batch: str) -> date:
        """The operator adds a day of the year. Without it, an entry settles no sooner than sent."""
        created = self._created()
        for ahead in range(-7, 359) if batch[75:78].strip() else ():
            if f"{created + timedelta(ahead):%j}" == batch[75:78]:
                return created + timedelta(ahead)
        return max(created, _date(batch[69:75]) or created)

    def _number(self, text: str, name: str) -> int:
        if not (text.isascii() and text.isdigit()):
            raise self._bad(f"the {name} is {text!r}, and must be all digits")
        return int(text)

    def _bad(self, fault: str) -> BadFileError:
        return BadFileError(self._path, f"record {self._place:,}", fault)


def _out_of_place(record: str, last: str) -> str:
    if not last:
        return "it is neither NACHA, which begins with a file header, nor XML"
    if last == "9":
        return "more follows the file control: clear one file at a time"
    found = "filler" if record == _FILLER else _NAMES.get(record[0], f"a line of {record[:8]!r}")
    return f"{found} cannot follow {_NAMES[last]}"


def _entry(batch: str, day: int, detail: _Detail) -> Entry:
    record, is_iat, purpose = detail.record, batch[50:53] == "IAT", batch[53:63].strip()
    kind, minor = _KINDS[record[2]], int(record[29:39])
    if kind in ("debit", "credit") and purpose.upper() == "REVERSAL":
        kind = "reversal"
    if not minor and kind != "prenote":
        kind = "no_money"
    names = (one[3:38] for one in detail.addenda if one[1:3] == "11")
    return Entry(
        detail.number,
        record[79:94],
        (record[39:74] if is_iat else record[12:29]).strip(),
        kind,
        -minor if record[2] >= "5" else minor,
        "USD",
        2 if purpose.upper() == "RETRY PYMT" else 1,
        batch[40:50].strip(),
        (next(names, "") if is_iat else batch[4:20]).strip(),
        purpose,
        day,
    )


def _returned(detail: _Detail, code: str, trace: str) -> list[str]:
    """Make an entry's return, which goes to the bank that sent it, with its addenda."""
    (_, batch), record = detail.batch, detail.record
    sender, body, kept, information = batch[79:87], record[12:78], list[str](), ""
    if batch[50:53] == "IAT":
        wanted = tuple(f"7{kind}" for kind in _IAT_ADDENDA)
        kept = [one[:87] + trace[8:] for one in detail.addenda if one.startswith(wanted)]
        body, information = f"{len(kept) + 1:04}{body[4:]}", record[29:39]
    elif batch[50:53] == "CTX":
        body = f"{body[:42]}0001{body[46:]}"  # its count of addenda
    return [
        f"6{record[1]}6{sender}{_check_digit(sender)}{body}1{trace}",
        *kept,
        f"799{code}{record[79:94]}{'':6}{record[3:11]}{information:44}{trace}",
    ]


@lru_cache(maxsize=1024)
def _check_digit(routing: str) -> str:
    weighted = (int(digit) * int(weight) for digit, weight in zip(routing, "37137137", strict=True))
    return str(-sum(weighted) % 10)


def _date(yymmdd: str) -> date | None:
    try:
        return date.fromisoformat(f"20{yymmdd}")
    except ValueError:
        return None
