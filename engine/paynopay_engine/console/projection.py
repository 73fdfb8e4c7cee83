"""Writes an event into the index, given what the worker made of it."""

import time
from contextlib import suppress
from hashlib import sha256
from sqlite3 import Connection
from typing import Literal

import msgspec

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_contracts.events import (
    DebitRequest,
    Erase,
    Event,
    HoldReleased,
    Id,
    ItemClosed,
    OfficerEvent,
    Ordinal,
    Posting,
    Recommendation,
)
from paynopay_engine.console.answers import Progress, note_answer
from paynopay_engine.console.index import Index
from paynopay_engine.console.items import ITEM, ItemKey, Status, folded, key_of, status_by
from paynopay_engine.core import Balance

_COUNT = """
INSERT INTO totals VALUES (?, ?, ?, ?, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    count = count + 1, amount_minor = amount_minor + excluded.amount_minor,
    overdraft_minor = overdraft_minor + excluded.overdraft_minor,
    fees_minor = fees_minor + excluded.fees_minor, taken_at = max(taken_at, excluded.taken_at)
"""
_MayNameAnItem = DebitRequest | Posting | ItemClosed | HoldReleased | OfficerEvent


class _InvalidRequest(msgspec.Struct):
    """The ids by which a request that is no valid event can still be found."""

    type: Literal["debit_request"]
    account_id: Id | int
    item_id: Id | int
    presentment: Ordinal | None = None


def record_decision(
    index: Index, taken_at: float, decision: Decision, reserved_minor: int | None, expired: bool
) -> None:
    """Record a decision. `expired` says that its event has gone from the topic."""
    db, key, review = index.db, key_of(decision), decision.review
    status, deadline = status_by(decision), review.deadline.timestamp() if review else None
    if expired and deadline and deadline < time.time():
        status = "unknown"  # the posting that ended it may have gone too
    elif decision.decided_by == "settled" and status == "returned":
        status = _closure_before(db, key) or status
    standing = _append(db, key, "decision", taken_at, decision)
    has_fees = decision.fees or decision.pending_fees
    db.execute(
        "UPDATE history SET reserved_minor = ?, fees_minor = ?, outcome = ? WHERE id = ?",
        (reserved_minor, decision.total_fees_minor if has_fees else None, status, standing),
    )
    if decision.increment and db.execute(f"SELECT 1 FROM decided WHERE {ITEM}", key).fetchone():
        return  # a hold stands as it was first decided
    if decision.revision == 1:  # those were about an earlier item under this id
        db.execute(f"DELETE FROM answers WHERE {ITEM} AND progress != ?", (*key, Progress.SENT))
    _list(db, key, standing, status, deadline, taken_at)


def count_decision(index: Index, taken_at: float, decision: Decision) -> None:
    group = index.day(decision.time), decision.currency, decision.action, decision.decided_by
    sums = decision.amount_minor, decision.added_overdraft_minor, decision.total_fees_minor
    index.db.execute(_COUNT, (*group, *sums, taken_at))


def record_charge(index: Index, taken_at: float, charge: Charge) -> None:
    row = charge.total_fees_minor, _append(index.db, key_of(charge), "charge", taken_at, charge)
    index.db.execute("UPDATE history SET fees_minor = ? WHERE id = ?", row)
    group = index.day(charge.time), charge.currency, "charge", charge.cause
    index.db.execute(_COUNT, (*group, 0, 0, charge.total_fees_minor, taken_at))


def record_reject(db: Connection, taken_at: float, event: Event | None, reject: Reject) -> None:
    """Record a reject under the item that it names. An event that is invalid is None."""
    if not (key := named_item(event, reject)):
        return
    # One that went to another partition may be read after its account's erasure.
    erased = "SELECT 1 FROM erased WHERE digest = ? AND taken_at > ?"
    if db.execute(erased, (_digest(key[0]), taken_at)).fetchone():
        return
    standing = _append(db, key, "rejected", taken_at, reject)
    if isinstance(event, OfficerEvent):
        note_answer(db, event, Progress.REJECTED, taken_at)
    elif event is None or isinstance(event, DebitRequest):
        _list(db, key, standing, "rejected", None, taken_at)


def named_item(event: Event | None, reject: Reject) -> ItemKey | None:
    if isinstance(event, _MayNameAnItem) and event.item_id:
        return event.account_id, event.item_id, event.presentment or 1
    if event is None:
        with suppress(msgspec.DecodeError, RecursionError):
            found = msgspec.json.decode(reject.event or "", type=_InvalidRequest)
            return str(found.account_id), str(found.item_id), found.presentment or 1
    return None


def record_answer(db: Connection, taken_at: float, event: OfficerEvent) -> None:
    note_answer(db, event, Progress.ACCEPTED, taken_at)
    if isinstance(event, Recommendation):  # an override shows as its decision
        _append(db, key_of(event), "recommended", taken_at, event)


def record_posting(index: Index, taken_at: float, posting: Posting, settled: Posting) -> None:
    """Record a posting. `settled` is the same, with the engine's item and balance for it."""
    db, account_id = index.db, posting.account_id
    day, seconds = index.day(posting.time), posting.time.timestamp()
    money = posting.amount_minor, posting.available_minor
    row = account_id, seconds, *money, posting.category, bool(settled.item_id), taken_at
    db.execute("INSERT INTO postings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
    close = db.execute(
        "SELECT available_minor, time, seq FROM closes WHERE account_id = ? AND day = ?",
        (account_id, day),
    ).fetchone()
    if not close or Balance.after(posting).is_newer_than(Balance(*close)):
        balance = settled.available_minor, seconds, posting.balance_seq
        db.execute(
            "REPLACE INTO closes VALUES (?, ?, ?, ?, ?, ?)", (account_id, day, *balance, taken_at)
        )
    if settled.item_id:
        key = account_id, settled.item_id, settled.presentment or 1
        _append(db, key, "posted", taken_at, posting)
        _settle(db, key, "paid" if posting.outcome == "posted" else "returned")


def record_closure(db: Connection, taken_at: float, closure: ItemClosed) -> None:
    _append(db, key_of(closure), "closed", taken_at, closure)
    if not closure.increment:
        _settle(db, key_of(closure), closure.outcome)


def record_release(db: Connection, taken_at: float, release: HoldReleased) -> None:
    _append(db, key_of(release), "released", taken_at, release)


def record_erasure(db: Connection, taken_at: float, erasure: Erase) -> None:
    """Drop all that names the account. The days' totals name none."""
    for table in ("items", "history", "answers", "postings", "closes"):
        db.execute(f"DELETE FROM {table} WHERE account_id = ?", (erasure.account_id,))
    db.execute("REPLACE INTO erased VALUES (?, ?)", (_digest(erasure.account_id), taken_at))


def record_imported_review(index: Index, taken_at: float, review: str) -> None:
    """List a review that was opened in the deployment from which the accounts came."""
    with suppress(msgspec.DecodeError, RecursionError):
        decision = parse_decision(review)
        known = index.db.execute(f"SELECT 1 FROM decided WHERE {ITEM}", key_of(decision)).fetchone()
        if decision.review and not known:
            record_decision(index, taken_at, decision, None, expired=False)


def _digest(account_id: str) -> bytes:
    return sha256(account_id.encode()).digest()


def _settle(db: Connection, key: ItemKey, status: Status) -> None:
    """Give an item the status that the bank gave it, whatever we decided."""
    db.execute(f"UPDATE items SET status = ? WHERE {ITEM} AND NOT rejected", (status, *key))
    # Its decision keeps that status after the id has gone to a later item.
    standing = f"SELECT standing FROM decided WHERE {ITEM}"
    db.execute(f"UPDATE history SET outcome = ? WHERE id = ({standing})", (status, *key))


def _closure_before(db: Connection, key: ItemKey) -> Status | None:
    last = f"SELECT kind, message FROM history WHERE {ITEM} ORDER BY id DESC LIMIT 1"
    kind, message = db.execute(last, key).fetchone() or ("", b"")
    return msgspec.json.decode(message, type=ItemClosed).outcome if kind == "closed" else None


def _list(
    db: Connection, key: ItemKey, standing: int, status: Status, deadline: float | None, at: float
) -> None:
    row = *key, status == "rejected", folded(key[0]), folded(key[1]), standing, status, deadline, at
    db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _append(db: Connection, key: ItemKey, kind: str, taken_at: float, message: object) -> int:
    row = *key, kind, taken_at, encode_output(message)
    added = db.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", row)
    return added.lastrowid or 0
