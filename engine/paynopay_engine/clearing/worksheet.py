"""A clearing file's entries, with what has become of each so far."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct, json
from msgspec.structs import astuple

from paynopay_contracts.decisions import Action, Fee, total_minor
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.money import MAX_MINOR
from paynopay_contracts.policy import Clearing
from paynopay_engine.batching import in_batches
from paynopay_engine.clearing.entries import BadFileError, ClearingFile
from paynopay_engine.clearing.nacha import NachaFile
from paynopay_engine.clearing.sepa import SepaFile
from paynopay_engine.core import Account
from paynopay_engine.logfile import can_be_read_twice

# Of a debit. One that is `settled` had already been posted or closed by the bank.
Outcome = Literal["paid", "returned", "settled", "unknown_account", "in_review", "undecided"]

_TABLES = """
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, reference, account_id, kind, amount_minor, currency, presentment,
    originator_id, originator_name, description, day
);
CREATE TABLE outcomes (
    number INTEGER PRIMARY KEY, revision, outcome, return_code, fees_minor, pending_fees_minor,
    decided_by, decision_id, reason, time, deadline
);
"""
_NOTE_IF_LATER = """
REPLACE INTO outcomes SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11
WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE number = ?1 AND revision >= max(?2, 1))
"""
_DAYS_TO_POST = 4  # within which a posting of an entry's amount is taken to be that entry
_OUTCOMES: dict[Action, Outcome] = {"pay": "paid", "return": "returned", "review": "in_review"}


class _Review(Struct, gc=False):
    deadline: datetime


class _Decided(Struct, gc=False):
    """The part of a decision that matters here."""

    item_id: str
    revision: int
    action: Action
    return_code: str | None
    total_fees_minor: int
    decided_by: str
    decision_id: str
    reasons: list[str]
    time: datetime
    review: _Review | None
    pending_fees: list[Fee] = []


_parse_decided = json.Decoder(_Decided).decode


class Debits(NamedTuple):
    """An account's requests, in the order in which they are to be decided."""

    account_id: str
    requests: list[DebitRequest]
    days: list[int]  # on which each settles
    others: list[tuple[int, int]]  # the day and the amount of each entry that the bank must post

    def on(self, stored: bytes) -> list[DebitRequest]:
        """Give each request the other entries that are due by its day, and not yet posted."""
        if not (self.others and self.requests):
            return self.requests
        account, due = Account.read(stored), dict[int, int]()
        for day, own in groupby(sorted(self.others), itemgetter(0)):
            posted = account.amounts_posted(range(day, day + _DAYS_TO_POST))
            due[day] = sum((Counter(minor for _, minor in own) - Counter(posted)).elements())
        for request, day in zip(self.requests, self.days, strict=True):
            net_minor = sum(minor for own_day, minor in due.items() if own_day <= day)
            request.incoming_minor = min(max(-MAX_MINOR, net_minor), MAX_MINOR)
        return self.requests


class Worksheet:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        """Read the whole file. Raises BadFileError."""
        self.db, self._path, self._as_read, digest = db, path, _version(path), sha256()
        self.file = file = _open(path)
        db.executescript(_TABLES)
        for entries in in_batches(file.entries(), 1_000):
            rows = list(map(astuple, entries))
            db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            digest.update(json.encode([row[:6] for row in rows]))
        digest.update(f"{file.heading.file_id} {file.heading.created}".encode())
        # It ends each item's id, and is the same however the file was saved.
        self.mark = f"/{digest.hexdigest()[:12]}"
        db.execute("CREATE INDEX by_account ON entries (account_id)")

    def check_unchanged(self) -> None:
        """Returns are copied from the file, which must still be the one that was decided."""
        if _version(self._path) != self._as_read:
            raise PaynopayError(f"{self._path} changed while it was being cleared: run this again")

    def item_id(self, number: int, reference: str) -> str:
        return f"{reference}/{number}{self.mark}"

    def number_of(self, item_id: str) -> int | None:
        found = item_id.endswith(self.mark) and item_id.rsplit("/", 2)[-2]
        return int(found) if found and found.isascii() and found.isdigit() else None

    def count_debits(self) -> int:
        return int(
            self.db.execute("SELECT count(*) FROM entries WHERE kind = 'debit'").fetchone()[0]
        )

    def debits(self, clearing: Clearing, time: datetime, **fields: Any) -> Iterator[Debits]:
        """Make the requests for the debits, in order of account."""
        rank, item_type = _ranking(clearing), self.file.item_type
        rows = self.db.execute(
            "SELECT account_id, kind, amount_minor, number, reference, currency, presentment,"
            " originator_id, originator_name, description, day FROM entries INDEXED BY by_account"
            " ORDER BY account_id, number"
        )
        for account_id, group in groupby(rows, itemgetter(0)):
            entries = list(group)
            debits = [one for one in entries if one[1] == "debit"]
            if clearing.order == "smallest_first":
                debits.sort(key=itemgetter(2), reverse=True)  # they are negative
            if clearing.first:
                debits.sort(key=lambda one: rank(*one[7:10]))
            others = [(one[10], one[2]) for one in entries if one[1] not in ("debit", "prenote")]
            requests = [
                DebitRequest(
                    account_id=account_id,
                    time=time,
                    item_id=self.item_id(number, reference),
                    amount_minor=-minor,
                    currency=currency,
                    item_type=item_type,
                    presentment=nth,
                    attributes={"originator_id": by, "originator_name": name, "description": text},
                    **fields,
                )
                for _, _, minor, number, reference, currency, nth, by, name, text, _ in debits
            ]
            yield Debits(account_id, requests, [one[10] for one in debits], others)

    def without_outcome(self, numbers: Iterable[int]) -> list[int]:
        rows = self.db.execute(
            "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT number FROM outcomes)",
            [json.encode(list(numbers)).decode()],
        )
        return [number for (number,) in rows]

    def note_decisions(self, messages: Iterable[bytes]) -> None:
        """Take the decisions on this file's debits from among any others. The latest stands."""
        mark = self.mark.encode()
        decided = (_parse_decided(message) for message in messages if mark in message)
        rows = (_row(number, one) for one in decided if (number := self.number_of(one.item_id)))
        self.db.executemany(_NOTE_IF_LATER, rows)

    def note_unknown(self, account_id: str) -> None:
        rows = self.db.execute("SELECT number FROM entries WHERE account_id = ?", [account_id])
        for (number,) in rows.fetchall():
            self._note(number, "unknown_account", "No event gives this account's balance.")

    def note_rejected(self, item_id: str, detail: str) -> None:
        if number := self.number_of(item_id):
            self._note(number, "undecided", f"The request was rejected: {detail}.")

    def _note(self, number: int, outcome: Outcome, why: str) -> None:
        row = number, 0, outcome, None, 0, 0, None, None, why, None, None
        self.db.execute(_NOTE_IF_LATER, row)


def _open(path: Path) -> ClearingFile:
    if not can_be_read_twice(path) or path.is_dir():
        raise BadFileError(path, "", "it is read twice, so give a plain file")
    with path.open("rb") as file:
        is_xml = b"<" in file.read(64).lstrip()[:4]  # it may follow a byte order mark
    return SepaFile(path) if is_xml else NachaFile(path)


def _version(path: Path) -> tuple[int, int]:
    return (found := path.stat()).st_size, found.st_mtime_ns


def _row(number: int, one: _Decided) -> tuple[object, ...]:
    return (
        number,
        one.revision,
        "settled" if one.decided_by == "settled" else _OUTCOMES[one.action],
        one.return_code,
        one.total_fees_minor,
        total_minor(one.pending_fees) if one.pending_fees else 0,
        one.decided_by,
        one.decision_id,
        one.reasons[0],
        one.time.timestamp(),
        one.review and one.review.deadline.timestamp(),
    )


def _ranking(clearing: Clearing) -> Callable[[str, str, str], int]:
    """Phrases match whole words, whatever their capitals: "rent" is not in "current"."""
    patterns = [
        re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, phrases))})(?!\w)", re.IGNORECASE)
        for phrases in clearing.first
    ]

    @lru_cache(maxsize=4096)
    def rank(*texts: str) -> int:
        found = (at for at, one in enumerate(patterns) if any(map(one.search, texts)))
        return next(found, len(patterns))

    return rank
