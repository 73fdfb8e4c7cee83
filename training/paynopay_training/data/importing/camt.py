"""ISO 20022 camt.053 statements as entries, each statement checked against its own balances."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from operator import attrgetter
from zoneinfo import ZoneInfo

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money, to_minor
from paynopay_training.data.importing.camt_codes import Codes
from paynopay_training.data.importing.camt_parts import Part, credit_lines, statement_parts
from paynopay_training.data.importing.entry import Entry, to_microseconds
from paynopay_training.data.importing.mapping import StatementMapping
from paynopay_training.data.importing.tally import Source, Tally
from paynopay_training.data.tables.cells import MAX_TEXT

_NO_REFERENCE = ("", "NONREF", "NOTPROVIDED")
_REFERENCES = "AcctSvcrRef", "NtryDtls/TxDtls/Refs/EndToEndId"
_NEEDED = re.compile(r"(?!NtryDtls)|NtryDtls/TxDtls/(RtrInf|BkTxCd|Refs/EndToEndId)")
_MIDNIGHT = re.compile(r"$|.*T00:00(:00(\.0*)?)?(Z|[+-].*)?$")


def read_statements(source: Source, mapping: StatementMapping, tally: Tally) -> Iterator[Entry]:
    """One statement is in memory at a time."""
    statement = _Statement(source, mapping, tally)
    for part in statement_parts(source.path):
        if part.name == "Stmt":
            yield from statement.entries()
            statement = _Statement(source, mapping, tally)
        else:
            statement.add(part)


class _Statement:
    def __init__(self, source: Source, mapping: StatementMapping, tally: Tally) -> None:
        self._source, self._mapping, self._tally = source, mapping, tally
        self._account_id = ""
        self._balances: list[Part] = []
        self._booked: list[Part] = []

    def add(self, part: Part) -> None:
        fields = part.fields
        if part.name == "Acct":
            self._account_id = fields.get("Id/IBAN") or fields.get("Id/Othr/Id", "")
        elif part.name == "Bal":
            self._balances.append(part)
        elif part.name == "Ntry":
            self._tally.read(self._source, 1)
            summary = self._tally.summary
            summary.currency = summary.currency or fields.get("Amt/@Ccy", "")
            status = fields.get("Sts/Cd") or fields.get("Sts")
            if status in ("PDNG", "INFO", "FUTR"):
                cause = f"is not booked: its status is {status}"
                self._tally.set_aside(self._source, part.line, cause, self._account_id)
            else:
                kept = {k: v for k, v in fields.items() if _NEEDED.match(k)}
                self._booked.append(part._replace(fields=kept))

    def entries(self) -> list[Entry]:
        """All or none, since each balance rests on the entries before it."""
        entries, line = [], 0
        timed = not all(_MIDNIGHT.match(one.fields.get("BookgDt/DtTm", "")) for one in self._booked)
        try:
            for part in self._booked:
                line = part.line
                entries.append(self._entry(part, timed=timed))
            line = 0
            return self._with_balances(entries) if entries else []
        except PaynopayError as error:
            for part in sorted(self._booked, key=lambda part: part.line != line):
                cause = f"its statement has a bad entry on line {line}"
                cause = str(error) if line in (0, part.line) else cause
                self._tally.reject(self._source, part.line, cause, self._account_id)
            return []

    def _entry(self, part: Part, *, timed: bool) -> Entry:
        fields, codes = part.fields, Codes(part.fields, self._mapping)
        own, shared = (_reference(fields, field) for field in _REFERENCES)
        entry = Entry(
            line=part.line,
            account_id=self._account_id,
            time_us=to_microseconds(_booking_time(fields, self._mapping.time_zone, timed=timed)),
            amount_minor=self._signed_minor(part),
            balance_minor=0,
            posting_id=own,
            category=codes.category,
            item_type=codes.item_type,
            source=self._source.number,
            reference=shared or own,
        )
        if entry.amount_minor < 0 and codes.is_unknown:
            self._tally.summary.unknown_codes[codes.own[:40]] += 1
        return entry

    def _with_balances(self, entries: list[Entry]) -> list[Entry]:
        if not 0 < len(self._account_id) <= MAX_TEXT:
            raise PaynopayError("its statement has no usable Acct/Id/IBAN or Acct/Id/Othr/Id")
        opening, closing = self._ends()
        moved_minor = sum(entry.amount_minor for entry in entries)
        if opening:
            balance = self._booked_minor(opening)
        elif closing:
            balance = self._booked_minor(closing) - moved_minor
        else:
            raise PaynopayError("its statement has no booked balance (OPBD, PRCD or CLBD)")
        if closing and (missing_minor := self._booked_minor(closing) - balance - moved_minor):
            gap = format_money(missing_minor, self._tally.summary.currency)
            raise PaynopayError(
                f"its statement's entries miss the closing balance on line {closing.line} by"
                f" {gap}. Ask for the whole statement"
            )
        limit_minor = max(map(self._limit_minor, self._balances))
        if entries[0].time_us > entries[-1].time_us:
            entries.reverse()
        return [
            e._replace(balance_minor=(balance := balance + e.amount_minor), limit_minor=limit_minor)
            for e in sorted(entries, key=attrgetter("time_us"))
        ]

    def _ends(self) -> tuple[Part | None, Part | None]:
        """The pages of a long statement meet at interim balances."""

        def of_type(*codes: str) -> list[Part]:
            return [b for b in self._balances if b.fields.get("Tp/CdOrPrtry/Cd") in codes]

        openings, interim, closings = of_type("OPBD", "PRCD"), of_type("ITBD"), of_type("CLBD")
        if not openings and len(interim) + len(closings) > 1:
            openings, interim = interim[:1], interim[1:]
        return next(iter(openings), None), next(reversed(closings or interim), None)

    def _booked_minor(self, balance: Part) -> int:
        return self._signed_minor(balance) - self._limit_minor(balance, only_included=True)

    def _limit_minor(self, balance: Part, *, only_included: bool = False) -> int:
        fields = balance.fields
        return sum(
            self._minor(balance, f"{line}/Amt")
            for line in credit_lines(balance)
            if f"{line}/Amt" in fields
            and (fields.get(f"{line}/Incl") in ("true", "1") or not only_included)
        )

    def _signed_minor(self, part: Part) -> int:
        direction = part.fields.get("CdtDbtInd", "")
        if direction not in ("CRDT", "DBIT"):
            raise PaynopayError(f"{part.name}/CdtDbtInd: {direction[:80]!r} is not CRDT or DBIT")
        return self._minor(part, "Amt") * (1 if direction == "CRDT" else -1)

    def _minor(self, part: Part, field: str) -> int:
        digits, currency = part.fields.get(field, ""), part.fields.get(f"{field}/@Ccy", "")
        where, first = f"{part.name}/{field}", self._tally.summary.currency
        if not re.fullmatch(r"\+?(?:[0-9]{1,18}(?:\.[0-9]{0,8})?|\.[0-9]{1,8})", digits):
            raise PaynopayError(f"{where}: {digits[:80]!r} is not an amount such as 1234.50")
        if currency != first:
            raise PaynopayError(
                f"{where}: {currency[:80]!r} is not the import's currency, {first}."
                " Import each currency apart"
            )
        return to_minor(Decimal(digits), currency)


def _reference(fields: dict[str, str], name: str) -> str | None:
    return None if (found := fields.get(name, "")[:MAX_TEXT]) in _NO_REFERENCE else found


def _booking_time(fields: dict[str, str], zone: str, *, timed: bool) -> datetime:
    """A date alone gets noon, as do all of a statement whose every time is midnight."""
    day, moment = fields.get("BookgDt/Dt", ""), fields.get("BookgDt/DtTm", "")
    try:
        if moment and timed:
            booked = datetime.fromisoformat(moment)
        else:
            booked = datetime.combine(date.fromisoformat((moment or day)[:10]), time(12))
    except ValueError:
        found = (moment or day)[:80]
        raise PaynopayError(f"Ntry/BookgDt: {found!r} is not a date such as 2025-03-31") from None
    local = booked.replace(tzinfo=ZoneInfo(zone))
    if booked.utcoffset() == timedelta(0) and booked.time() == time(0):
        booked = max(booked, local)  # a booking date, which stays that day west of Greenwich
    booked = booked if booked.tzinfo else local
    if booked.year < 1900 or booked > datetime.now(UTC) + timedelta(days=1):
        raise PaynopayError(f"Ntry/BookgDt: {moment or day!r} is in the future or before 1900")
    return booked
