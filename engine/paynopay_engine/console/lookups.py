"""What the pages ask of the index."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_engine.console.index import moment
from paynopay_engine.console.item_history import Rejected
from paynopay_engine.console.items import ItemKey, Status, is_the_banks_doing

PAGE_ROWS = 50

_ITEMS = """SELECT i.account_id, i.item_id, i.presentment, status, i.taken_at, message
    FROM items i JOIN history h ON h.id = i.standing"""


class Listed(NamedTuple):
    key: ItemKey
    status: Status
    standing: Decision | Rejected


class Charge(NamedTuple):
    """A decision that has fees, even if they were waived."""

    decision: Decision
    status: Status


class Charges(NamedTuple):
    latest: list[Charge]
    recent_minor: int  # leaving out the items with which the bank did otherwise


class Page(NamedTuple):
    rows: list[Listed]
    number: int
    more: bool


class PostingLine(NamedTuple):
    time: datetime
    amount_minor: int
    available_minor: int
    category: str | None


class Total(NamedTuple):
    currency: str
    action: str
    decided_by: str
    items: int
    amount_minor: int
    overdraft_minor: int
    fees_minor: int


@dataclass
class DayTotal:
    """One currency's decisions of one action."""

    items: int = 0
    amount_minor: int = 0
    overdraft_minor: int = 0
    fees_minor: int = 0


def open_reviews(db: Connection, page: int) -> Page:
    order = "deadline, i.account_id, i.item_id, i.presentment"
    return _page(db, f"WHERE status = 'waiting' ORDER BY {order}", {}, page)


def count_open_reviews(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM items WHERE status = 'waiting'").fetchone()[0])


def next_review(db: Connection, after: ItemKey) -> ItemKey | None:
    """Find the review after the place that this item has or had, going round to the first."""
    place = "deadline, account_id, item_id, presentment"
    item = "account_id = ?1 AND item_id = ?2 AND presentment = ?3"
    for condition in (f"({place}) > (SELECT {place} FROM decided WHERE {item})", f"NOT ({item})"):
        found: ItemKey | None = db.execute(
            f"""SELECT account_id, item_id, presentment FROM items
            WHERE status = 'waiting' AND {condition} ORDER BY {place} LIMIT 1""",
            after,
        ).fetchone()
        if found:
            return found
    return None


def newest_items(
    db: Connection, condition: str, values: dict[str, str], status: Status | None, page: int
) -> Page:
    wanted = f"({condition}) AND status = :status" if status else condition
    clauses = f"WHERE {wanted} ORDER BY i.taken_at DESC, standing DESC"
    return _page(db, clauses, values | {"status": status or ""}, page)


def charges(db: Connection, account_id: str, since: float) -> Charges:
    rows = db.execute(
        """SELECT message, outcome FROM history
        WHERE account_id = ? AND fees_minor IS NOT NULL ORDER BY id DESC""",
        (account_id,),
    )
    found, recent_minor = [], 0
    for message, status in rows:
        decision = parse_decision(message)
        found.append(Charge(decision, status))
        if decision.time.timestamp() >= since and not is_the_banks_doing(status, decision):
            recent_minor += decision.total_fees_minor
    return Charges(found[:PAGE_ROWS], recent_minor)


def posted_fees_minor(db: Connection, account_id: str, since: float) -> int:
    rows = db.execute(
        "SELECT amount_minor FROM postings WHERE account_id = ? AND time >= ? AND category = 'fee'",
        (account_id, since),
    )
    return -sum(minor for (minor,) in rows)


def closes(db: Connection, account_id: str, first_day: int, last_day: int) -> dict[int, int]:
    """The balance at the end of each day that had a posting, and of the first day."""
    rows = db.execute(
        """SELECT max(day, :first), available_minor FROM closes
        WHERE account_id = :account AND day <= :last AND day >= coalesce(
            (SELECT max(day) FROM closes WHERE account_id = :account AND day <= :first), 0)
        ORDER BY day""",
        {"account": account_id, "first": first_day, "last": last_day},
    )
    return dict(rows)


def latest_postings(db: Connection, account_id: str, most: int = 8) -> list[PostingLine]:
    rows = db.execute(
        """SELECT time, amount_minor, available_minor, category FROM postings
        WHERE account_id = ? ORDER BY time DESC, id DESC LIMIT ?""",
        (account_id, most),
    )
    return [PostingLine(moment(time), *rest) for time, *rest in rows]


def totals(db: Connection, day: int) -> list[Total]:
    # A sum that outgrows SQLite's integers comes back as a float.
    rows = db.execute(
        """SELECT currency, action, decided_by, count, amount_minor, overdraft_minor, fees_minor
        FROM totals WHERE day = ? ORDER BY currency, action, count DESC""",
        (day,),
    )
    return [Total(currency, action, by, *map(int, sums)) for currency, action, by, *sums in rows]


def by_currency(lines: list[Total]) -> dict[str, dict[str, DayTotal]]:
    sums: dict[str, dict[str, DayTotal]] = {}
    for line in lines:
        empty = {action: DayTotal() for action in ("pay", "return", "review")}
        total = sums.setdefault(line.currency, empty)[line.action]
        total.items += line.items
        total.amount_minor += line.amount_minor
        total.overdraft_minor += line.overdraft_minor
        total.fees_minor += line.fees_minor
    return sums


def _page(db: Connection, clauses: str, values: dict[str, str], page: int) -> Page:
    window = f"LIMIT {PAGE_ROWS + 1} OFFSET {(page - 1) * PAGE_ROWS}"
    rows = []
    for *key, status, taken_at, data in db.execute(f"{_ITEMS} {clauses} {window}", values):
        standing = Rejected.read(data, taken_at) if status == "rejected" else parse_decision(data)
        rows.append(Listed((key[0], key[1], key[2]), status, standing))
    return Page(rows[:PAGE_ROWS], page, len(rows) > PAGE_ROWS)
