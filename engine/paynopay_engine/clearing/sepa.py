"""SEPA direct debits, as pacs.003, and their returns, as pacs.004."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from functools import cache, lru_cache, partial
from hashlib import sha256
from itertools import starmap
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.sax.saxutils import escape, quoteattr

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.clearing.entries import NACHA_OF_ISO, BadFileError, Entry, Heading, Returned
from paynopay_engine.terminal import progress

_ISO = "urn:iso:std:iso:20022:tech:xsd:"
_DEBITS, _RETURNS = "pacs.003.001.08", "pacs.004.001.10"
_IN = f"{{{_ISO}{_DEBITS}}}"
_CHUNK_BYTES, _LONGEST_PART = 1 << 16, 1 << 20
_AMOUNT = re.compile(r"[0-9]{1,16}(\.[0-9]{0,2}0*)?")
_ISO_OF_NACHA = {nacha: iso for iso, nacha in NACHA_OF_ISO.items()} | {"R09": "AM04"}
_UNSTATED_REASON = "MS03"

# What a return repeats of its debit, in the schema's order: where from, and where to.
_REPEATED = (
    ("IntrBkSttlmAmt", "IntrBkSttlmAmt"),
    ("IntrBkSttlmDt", "IntrBkSttlmDt"),
    ("ReqdColltnDt", "ReqdColltnDt"),
    ("DrctDbtTx/CdtrSchmeId", "CdtrSchmeId"),
    ("SttlmInf", "SttlmInf"),
    ("PmtTpInf", "PmtTpInf"),
    ("DrctDbtTx/MndtRltdInf", "MndtRltdInf/DrctDbtMndt"),
    ("RmtInf", "RmtInf"),
    ("UltmtDbtr", "UltmtDbtr/Pty"),
    ("Dbtr", "Dbtr/Pty"),
    ("DbtrAcct", "DbtrAcct"),
    ("DbtrAgt", "DbtrAgt"),
    ("CdtrAgt", "CdtrAgt"),
    ("Cdtr", "Cdtr/Pty"),
    ("CdtrAcct", "CdtrAcct"),
    ("UltmtCdtr", "UltmtCdtr/Pty"),
    ("Purp", "Purp"),
)


class _NoDoctype:
    """A DTD can define entities that grow without bound, and no payment has one."""

    def doctype(self, *_: object) -> None:
        raise ParseError("it has a DOCTYPE, which a payment message may not have")


class SepaFile:
    item_type, unknown_account_code = "direct_debit", "AC01"
    heading: Heading

    def __init__(self, path: Path) -> None:
        self._path, self._header = path, Element("")

    def entries(self) -> Iterator[Entry]:
        number, total_minor, days = 0, 0, set[str]()
        for number, debit in enumerate(self._debits("Checking"), 1):
            entry = self._entry(number, debit)
            total_minor -= entry.amount_minor
            days.add(_text(debit, "IntrBkSttlmDt"))
            yield entry
        header, place = self._header, "the group header"
        if (stated := _text(header, "NbOfTxs")).lstrip("0") != str(number).lstrip("0"):
            raise self._bad(place, f"NbOfTxs is {stated!r}, and the file has {number} debits")
        for name in ("CtrlSum", "TtlIntrBkSttlmAmt"):
            if (total := _text(header, name)) and self._minor(place, total) != total_minor:
                raise self._bad(
                    place, f"{name} is {total}, and the debits give {_major(total_minor)}"
                )
        if not (message_id := _text(header, "MsgId")):
            raise self._bad(place, "it has no MsgId")
        if not _text(header, "SttlmInf/SttlmMtd"):
            raise self._bad(place, "it has no SttlmInf, which a return must repeat")
        created = self._date(_text(header, "CreDtTm"))
        settles = map(self._date, filter(None, {*days, _text(header, "IntrBkSttlmDt")}))
        self.heading = Heading(message_id, created, min(settles, default=created))

    def code_for(self, return_code: str) -> str:
        is_iso = re.fullmatch("[A-Z]{2}[A-Z0-9]{2}", return_code)
        return return_code if is_iso else _ISO_OF_NACHA.get(return_code, _UNSTATED_REASON)

    def write_returns(
        self,
        file: BinaryIO,
        returns: Iterable[Returned],
        count: int,
        total_minor: int,
        at: datetime,
    ) -> None:
        original = f"{self.heading.file_id} {self.heading.created} {count} {total_minor}"
        message_id = f"RTR{sha256(original.encode()).hexdigest()[:20].upper()}"
        agents = ("SttlmInf", "SttlmInf"), ("InstdAgt", "InstgAgt"), ("InstgAgt", "InstdAgt")
        header = _tag(
            "GrpHdr",
            _tag("MsgId", message_id),
            _tag("CreDtTm", at.isoformat(timespec="seconds")),
            _tag("NbOfTxs", str(count)),
            _tag("TtlRtrdIntrBkSttlmAmt", _major(total_minor), currency="EUR"),
            _tag("IntrBkSttlmDt", max(at.date(), self.heading.settles).isoformat()),
            *(_copy(_find(self._header, name), into) for name, into in agents),
        )
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f'<Document xmlns="{_ISO}{_RETURNS}"><PmtRtr>\n{header}\n'.encode())
        debits = enumerate(self._debits("Writing returns"), 1)
        for number, code in returns:
            debit = next(debit for place, debit in debits if place == number)
            try:
                file.write(f"{self._returned(debit, code, f'{message_id}-{number}')}\n".encode())
            except RecursionError:
                raise PaynopayError(f"{self._path}: debit {number:,} is nested too deep") from None
        file.write(b"</PmtRtr></Document>\n")

    def _returned(self, debit: Element, code: str, return_id: str) -> str:
        def copy(path: str, into: str) -> str:
            own = _find(debit, path)
            return _copy(_find(self._header, path) if own is None else own, into)

        group = _tag("OrgnlMsgId", escape(self.heading.file_id)), _tag("OrgnlMsgNmId", _DEBITS)
        our_bank = copy("DbtrAgt/FinInstnId/BICFI", "Orgtr/Id/OrgId/AnyBIC")
        return _tag(
            "TxInf",
            _tag("RtrId", return_id),
            _tag("OrgnlGrpInf", *group),
            *(
                copy(f"PmtId/{id_}", f"Orgnl{id_}")
                for id_ in ("InstrId", "EndToEndId", "TxId", "UETR")
            ),
            copy("IntrBkSttlmAmt", "OrgnlIntrBkSttlmAmt"),
            copy("IntrBkSttlmAmt", "RtrdIntrBkSttlmAmt"),
            copy("ChrgBr", "ChrgBr"),
            _tag("RtrRsnInf", our_bank, _tag("Rsn/Cd", code)),
            _tag("OrgnlTxRef", *starmap(copy, _REPEATED)),
        )

    def _debits(self, task: str) -> Iterator[Element]:
        """Yield each transaction, and drop it from the tree. The message may be in an envelope."""
        builder, guard = TreeBuilder(), XMLParser(target=_NoDoctype())
        top, parser = builder.start("", {}), XMLParser(target=builder)
        message, unused_bytes = None, 0
        with self._path.open("rb") as file, progress(task, self._path.stat().st_size) as report:
            try:
                for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                    if message is None:  # the guard is slower, and a DOCTYPE can only come first
                        guard.feed(chunk)
                    parser.feed(chunk)
                    report(file.tell())
                    message = _message_in(top) if message is None else message
                    unused_bytes += len(chunk)
                    if message is not None and len(message) > 1:  # the last may not be whole
                        yield from self._take(message, len(message) - 1)
                        unused_bytes = 0
                    if unused_bytes > _LONGEST_PART:
                        break
                else:
                    parser.close()
            except (ParseError, ValueError, LookupError) as error:  # the last two of its encoding
                raise self._bad("", f"it is not whole, well-formed XML: {error}") from None
        if message is None:
            found = (re.search(r"xsd:([\w.]+)", one.tag) for one in top.iter())
            kind = next((one[1] for one in found if one), "XML of no ISO 20022 message")
            raise self._bad("", f"it is {kind}, and `clear` reads {_DEBITS} or NACHA")
        if unused_bytes > _LONGEST_PART:
            raise self._bad("", f"a part of it is longer than the limit of {_LONGEST_PART:,} bytes")
        if len(list(top.iter(message.tag))) > 1:
            raise self._bad("", "it holds more than one message: clear one at a time")
        yield from self._take(message, len(message))

    def _take(self, message: Element, count: int) -> Iterator[Element]:
        parts = message[:count]
        del message[:count]
        for part in parts:
            if part.tag == _IN + "DrctDbtTxInf":
                yield part
            elif part.tag == _IN + "GrpHdr":
                self._header = part

    def _entry(self, number: int, debit: Element) -> Entry:
        place, amount = f"debit {number:,}", _find(debit, "IntrBkSttlmAmt")
        account_id = _text(debit, "DbtrAcct/Id/IBAN") or _text(debit, "DbtrAcct/Id/Othr/Id")
        reference = _text(debit, "PmtId/TxId") or _text(debit, "PmtId/EndToEndId")
        if amount is None or amount.get("Ccy") != "EUR":
            raise self._bad(place, "it has no IntrBkSttlmAmt in EUR")
        if not (0 < len(account_id) <= 34 and 0 < len(reference) <= 35):
            raise self._bad(
                place, "it needs a DbtrAcct and a TxId, of at most 34 and 35 characters"
            )
        minor = self._minor(place, (amount.text or "").strip())
        purposes = _text(debit, "PmtTpInf/CtgyPurp/Cd"), _text(debit, "Purp/Cd")
        return Entry(
            number,
            reference,
            account_id,
            "debit" if minor else "no_money",
            -minor,
            "EUR",
            1,
            _text(debit, "DrctDbtTx/CdtrSchmeId/Id/PrvtId/Othr/Id")[:35],
            _text(debit, "Cdtr/Nm")[:140],
            " ".join(filter(None, (*purposes, _text(debit, "RmtInf/Ustrd"))))[:150],
        )

    def _minor(self, place: str, text: str) -> int:
        if not _AMOUNT.fullmatch(text) or (minor := int(Decimal(text) * 100)) > MAX_MINOR:
            raise self._bad(place, f"{text[:40]!r} is not an amount in euros and cents, like 12.50")
        return minor

    def _date(self, text: str) -> date:
        try:
            if 2000 <= (day := date.fromisoformat(text[:10])).year < 2200:
                return day
        except ValueError:
            pass
        raise self._bad("", f"{text[:40]!r} stands for CreDtTm or IntrBkSttlmDt, and is no date")

    def _bad(self, place: str, fault: str) -> BadFileError:
        return BadFileError(self._path, place, fault)


def _message_in(top: Element) -> Element | None:
    return next(top.iter(_IN + "FIToFICstmrDrctDbt"), None)


@cache
def _steps(path: str) -> list[str]:
    return [_IN + name for name in path.split("/")]


def _find(element: Element, path: str) -> Element | None:
    """Take one step at a time, which is far quicker than the library's own paths."""
    found: Element | None = element
    for step in _steps(path):
        if found is None:
            break
        found = found.find(step)
    return found


def _text(element: Element, path: str) -> str:
    found = _find(element, path)
    return "" if found is None else (found.text or "").strip()


def _tag(path: str, *contents: str, currency: str | None = None) -> str:
    """Put XML in nested tags. Writing a tree would take longer than deciding the file."""
    start, end = _tags(path, currency)
    return f"{start}{''.join(contents)}{end}"


@lru_cache(maxsize=1024)
def _tags(path: str, currency: str | None) -> tuple[str, str]:
    names = path.rpartition("}")[2].split("/")
    attribute = f" Ccy={quoteattr(currency)}" if currency else ""
    return f"<{'><'.join(names)}{attribute}>", f"</{'></'.join(reversed(names))}>"


def _copy(original: Element | None, path: str) -> str:
    """Write an element, if there is one, under another name and out of its namespace."""
    if original is None:
        return ""
    parts = [_copy(child, child.tag) for child in original] or [escape(original.text or "")]
    return _tag(path, *parts, currency=original.get("Ccy"))


def _major(minor: int) -> str:
    return str(Decimal(minor).scaleb(-2))
