"""Writes an event into the index, given what the worker made of it."""

import time

from paynopay_contracts.decisions import Decision, Reject, encode_output, parse_decision
from paynopay_contracts.events import DebitRequest, Event, ItemClosed, Override, Posting
from paynopay_engine.console.index import REMEMBERED_DAYS, Index
from paynopay_engine.core import Balance

ItemKey = tuple[str, str, int]  # account, item, presentment

_ITEM = "account_id = ? AND item_id = ? AND presentment = ?"
_COUNT = """
INSERT INTO totals VALUES (?, ?, ?, ?, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    count = count + 1, amount_minor = amount_minor + excluded.amount_minor,
    overdraft_minor = overdraft_minor + excluded.overdraft_minor,
    fees_minor = fees_minor + excluded.fees_minor, taken_at = max(taken_at, excluded.taken_at)
"""


def record(
    index: Index, taken_at: float, event: Event | None, output: Decision | Reject | None
) -> None:
    """Write one step into the index. An event that is invalid or has expired is None."""
    if isinstance(output, Reject):
        _rejected(index, taken_at, event, output)
    elif output:
        _decided(index, taken_at, event, output)
    elif isinstance(event, Posting):
        _posted(index, taken_at, event)
    elif isinstance(event, ItemClosed):
        _closed(index, taken_at, event)


def _decided(index: Index, taken_at: float, event: Event | None, decision: Decision) -> None:
    key = decision.account_id, decision.item_id, decision.presentment
    kind = "settled" if decision.decided_by == "settled" else "decision"
    standing = _append(index, key, kind, taken_at, decision)
    deadline = decision.review.deadline.timestamp() if decision.review else None
    if event is None and deadline and deadline < time.time():
        deadline = None  # the posting that ended it may have gone from the topic too
    row = *key, standing, deadline, taken_at
    index.db.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?, NULL, ?)", row)
    group = index.day(decision.time), decision.currency, decision.action, decision.decided_by
    sums = decision.amount_minor, decision.added_overdraft_minor, decision.total_fees_minor
    index.db.execute(_COUNT, (*group, *sums, taken_at))
    if decision.revision == 1:
        _move_clock(index, decision.account_id, index.day(decision.time))


def _rejected(index: Index, taken_at: float, event: Event | None, reject: Reject) -> None:
    if not isinstance(event, (DebitRequest, Posting, ItemClosed, Override)):
        return
    if event.item_id and reject.cause != "wrong_partition":  # that has no place in the item's order
        key = event.account_id, event.item_id, event.presentment or 1
        officer = event.officer if isinstance(event, Override) else None
        _append(index, key, "rejected", taken_at, reject, officer)


def _posted(index: Index, taken_at: float, posting: Posting) -> None:
    db, account_id = index.db, posting.account_id
    day, seconds = index.day(posting.time), posting.time.timestamp()
    repeat = db.execute(
        """SELECT 1 FROM postings JOIN accounts USING (account_id)
        WHERE account_id = ? AND posting_id = ? AND seen_day + ? >= max(newest_day, ?)""",
        (account_id, posting.posting_id, REMEMBERED_DAYS, day),
    ).fetchone()
    if repeat:
        return
    seen_day = _move_clock(index, account_id, day)
    money = posting.amount_minor, posting.available_minor
    db.execute(
        "INSERT INTO postings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (account_id, posting.posting_id, seen_day, seconds, *money, posting.category, taken_at),
    )
    if _closes_its_day(index, posting, day):
        balance = posting.available_minor, seconds, posting.balance_seq
        db.execute(
            "REPLACE INTO closes VALUES (?, ?, ?, ?, ?, ?)", (account_id, day, *balance, taken_at)
        )
    if posting.item_id and posting.outcome:
        key = account_id, posting.item_id, posting.presentment or _presentment(index, posting)
        _append(index, key, "posted", taken_at, posting)
        _end_review(index, key, posting.outcome)


def _closes_its_day(index: Index, posting: Posting, day: int) -> bool:
    close = index.db.execute(
        """SELECT available_minor, time, seq FROM closes
        WHERE account_id = ? AND day = ?""",
        (posting.account_id, day),
    ).fetchone()
    return not close or Balance.after(posting).is_newer_than(Balance(*close))


def _presentment(index: Index, posting: Posting) -> int:
    """Choose a presentment for a posting that names none: the item's last of that amount."""
    rows = index.db.execute(
        """SELECT message FROM items i JOIN history h ON h.id = i.standing
        WHERE i.account_id = ? AND i.item_id = ? AND i.presentment > 1""",
        (posting.account_id, posting.item_id),
    )
    decisions = [parse_decision(message) for (message,) in rows]
    return max(
        (d.presentment for d in decisions if d.amount_minor == abs(posting.amount_minor)), default=1
    )


def _closed(index: Index, taken_at: float, closure: ItemClosed) -> None:
    key = closure.account_id, closure.item_id, closure.presentment
    last = index.db.execute(
        f"""SELECT kind FROM history WHERE {_ITEM} AND kind IN ('decision', 'closed')
        ORDER BY id DESC LIMIT 1""",
        key,
    ).fetchone()
    if last != ("closed",):  # else a repeat
        _move_clock(index, closure.account_id, index.day(closure.time))
        _append(index, key, "closed", taken_at, closure)
        _end_review(index, key, closure.outcome)


def _end_review(index: Index, key: ItemKey, how: str) -> None:
    index.db.execute(
        f"UPDATE items SET deadline = NULL, ended = ? WHERE {_ITEM} AND deadline IS NOT NULL",
        (how, *key),
    )


def _move_clock(index: Index, account_id: str, day: int) -> int:
    ((newest_day,),) = index.db.execute(
        """INSERT INTO accounts VALUES (?, ?) ON CONFLICT DO UPDATE
        SET newest_day = max(newest_day, excluded.newest_day) RETURNING newest_day""",
        (account_id, day),
    )
    return int(newest_day)


def _append(
    index: Index,
    key: ItemKey,
    kind: str,
    taken_at: float,
    message: Decision | Reject | Posting | ItemClosed,
    refused_officer: str | None = None,
) -> int | None:
    row = *key, kind, refused_officer, taken_at, encode_output(message)
    return index.db.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
