"""What the pages ask of the index."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_engine.console.index import moment
from paynopay_engine.console.item_history import Ending
from paynopay_engine.console.projection import ItemKey

PAGE_ROWS = 50

_ITEMS = "SELECT message, deadline, ended FROM items i JOIN history h ON h.id = i.standing"
_NEWEST = "i.taken_at DESC, standing DESC"


class Listed(NamedTuple):
    decision: Decision  # the one that stands
    waiting: bool
    ended: Ending | None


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
    return _page(db, "WHERE deadline IS NOT NULL ORDER BY deadline", {}, page)


def count_open_reviews(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM items WHERE deadline IS NOT NULL").fetchone()[0])


def next_review(db: Connection, after: ItemKey) -> ItemKey | None:
    """Find the next review by deadline, going round to the first."""
    place = "deadline, account_id, item_id, presentment"
    item = "account_id = ?1 AND item_id = ?2 AND presentment = ?3"
    for condition in (f"({place}) > (SELECT {place} FROM items WHERE {item})", f"NOT ({item})"):
        found: ItemKey | None = db.execute(
            f"""SELECT account_id, item_id, presentment FROM items
            WHERE deadline IS NOT NULL AND {condition} ORDER BY {place} LIMIT 1""",
            after,
        ).fetchone()
        if found:
            return found
    return None


def search(db: Connection, text: str, page: int) -> Page:
    """The items with this account or item id. If there are none, those whose id begins so."""
    exact = "i.account_id = :text OR i.item_id = :text"
    if db.execute(f"SELECT 1 FROM items i WHERE {exact}", {"text": text}).fetchone():
        return _page(db, f"WHERE {exact} ORDER BY {_NEWEST}", {"text": text}, page)
    if not (start := text.strip()):
        return _page(db, f"ORDER BY {_NEWEST}", {}, page)
    begins = "i.account_id BETWEEN :start AND :end OR i.item_id BETWEEN :start AND :end"
    bounds = {"start": start, "end": start + "\U0010ffff"}
    return _page(db, f"WHERE {begins} ORDER BY {_NEWEST}", bounds, page)


def refused_overrides(db: Connection, officer: str, since: float) -> list[ItemKey]:
    return db.execute(
        """SELECT DISTINCT account_id, item_id, presentment FROM history
        WHERE refused_officer = ? AND taken_at >= ? ORDER BY taken_at DESC LIMIT 10""",
        (officer, since),
    ).fetchall()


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


def latest_postings(db: Connection, account_id: str) -> list[PostingLine]:
    rows = db.execute(
        """SELECT time, amount_minor, available_minor, category FROM postings
        WHERE account_id = ? ORDER BY time DESC, id DESC LIMIT 8""",
        (account_id,),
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
    found = db.execute(f"{_ITEMS} {clauses} {window}", values).fetchall()
    rows = [Listed(parse_decision(data), due is not None, ended) for data, due, ended in found]
    return Page(rows[:PAGE_ROWS], page, len(rows) > PAGE_ROWS)
