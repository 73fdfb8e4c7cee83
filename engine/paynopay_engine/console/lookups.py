"""What the pages ask of the index."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple, Self

from paynopay_contracts.charges import Charge, parse_charge
from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_engine.console.answers import Progress
from paynopay_engine.console.bills import Bill
from paynopay_engine.console.index import moment
from paynopay_engine.console.item_history import Rejected
from paynopay_engine.console.items import ITEM, ItemKey, Status, is_the_banks_doing, key_of

PAGE_ROWS = 50

_AWAITS_APPROVAL = f"""EXISTS (SELECT 1 FROM answers a
    WHERE (a.account_id, a.item_id, a.presentment) = (i.account_id, i.item_id, i.presentment)
        AND recommends AND progress IN ({Progress.SENT}, {Progress.ACCEPTED}))"""


class Cursor(NamedTuple):
    """A row's place in its list. A page starts after one, whatever comes and goes before it."""

    time: float  # the deadline in the queue, and the broker's time in other lists
    standing: int

    def __str__(self) -> str:
        return f"{self.time!r}_{self.standing}"

    @classmethod
    def parse(cls, text: str) -> Self:
        time, _, standing = text.partition("_")
        return cls(float(time), int(standing))


class Listed(NamedTuple):
    key: ItemKey
    status: Status
    standing: Decision | Rejected
    bill: Bill | None  # of a decision


class Charges(NamedTuple):
    latest: list[tuple[Bill, Status]]  # of the decisions that have fees, even if they were waived
    recent_minor: int  # leaving out the items with which the bank did otherwise


class Page(NamedTuple):
    rows: list[Listed]
    earlier: int  # how many rows come before these
    previous: Cursor | None  # None where the page before is the first
    next: Cursor | None  # None on the last page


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


def open_reviews(db: Connection, after: Cursor | None, *, for_approval: bool = False) -> Page:
    return _page(db, _in_queue(for_approval), {}, "deadline", after, rising=True)


def count_open_reviews(db: Connection, *, for_approval: bool = False) -> int:
    (count,) = db.execute(
        f"SELECT count(*) FROM items i WHERE {_in_queue(for_approval)}"
    ).fetchone()
    return int(count)


def newest_items(
    db: Connection,
    condition: str,
    values: dict[str, str],
    status: Status | None,
    after: Cursor | None,
) -> Page:
    wanted = f"({condition}) AND status = :status" if status else condition
    return _page(db, wanted, values | {"status": status or ""}, "i.taken_at", after, rising=False)


def charges(db: Connection, account_id: str, since: float) -> Charges:
    rows = db.execute(
        """SELECT kind, message, outcome FROM history
        WHERE account_id = ? AND fees_minor IS NOT NULL ORDER BY id DESC""",
        (account_id,),
    )
    found, later, recent_minor = [], defaultdict[str, list[Charge]](list), 0
    for kind, message, status in rows:
        if kind == "charge":
            charge = parse_charge(message)
            later[charge.decision_id].insert(0, charge)
            recent_minor += charge.total_fees_minor * (charge.time.timestamp() >= since)
            continue
        decision = parse_decision(message)
        found.append((Bill.of(decision, later[decision.decision_id]), status))
        if decision.time.timestamp() >= since and not is_the_banks_doing(status, decision):
            recent_minor += decision.total_fees_minor
    return Charges(found[:PAGE_ROWS], recent_minor)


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
        empty = {action: DayTotal() for action in ("pay", "return", "review", "charge")}
        total = sums.setdefault(line.currency, empty)[line.action]
        total.items += line.items
        total.amount_minor += line.amount_minor
        total.overdraft_minor += line.overdraft_minor
        total.fees_minor += line.fees_minor
    return sums


def _bill(db: Connection, decision: Decision) -> Bill:
    query = f"SELECT message FROM history WHERE {ITEM} AND kind = 'charge' ORDER BY id"
    rows = db.execute(query, key_of(decision)) if decision.pending_fees else ()
    return Bill.of(decision, (parse_charge(message) for (message,) in rows))


def _in_queue(for_approval: bool) -> str:
    return "status = 'waiting'" + (f" AND {_AWAITS_APPROVAL}" if for_approval else "")


def _page(
    db: Connection,
    condition: str,
    values: dict[str, str],
    time: str,
    after: Cursor | None,
    *,
    rising: bool,
) -> Page:
    """List the items that meet a condition, in the order of the column `time`."""
    beyond, forwards, backwards = (">", "ASC", "DESC") if rising else ("<", "DESC", "ASC")
    is_later = f"({time}, standing) {beyond} (:time, :standing)" if after else "TRUE"
    bound = {**values, **(after._asdict() if after else {})}
    rows, cursors = [], []
    for *key, status, taken_at, data, place, number in db.execute(
        f"""SELECT i.account_id, i.item_id, i.presentment, status, i.taken_at, message,
            {time}, standing
        FROM items i JOIN history h ON h.id = i.standing WHERE ({condition}) AND {is_later}
        ORDER BY {time} {forwards}, standing {forwards} LIMIT {PAGE_ROWS + 1}""",
        bound,
    ):
        standing = Rejected.read(data, taken_at) if status == "rejected" else parse_decision(data)
        bill = _bill(db, standing) if isinstance(standing, Decision) else None
        rows.append(Listed((key[0], key[1], key[2]), status, standing, bill))
        cursors.append(Cursor(place, number))
    following = cursors[PAGE_ROWS - 1] if len(rows) > PAGE_ROWS else None
    if not after:
        return Page(rows[:PAGE_ROWS], 0, None, following)
    earlier = f"FROM items i WHERE ({condition}) AND NOT {is_later}"
    (count,) = db.execute(f"SELECT count(*) {earlier}", bound).fetchone()
    previous = db.execute(
        f"""SELECT {time}, standing {earlier}
        ORDER BY {time} {backwards}, standing {backwards} LIMIT 1 OFFSET {PAGE_ROWS}""",
        bound,
    ).fetchone()
    return Page(rows[:PAGE_ROWS], count, previous and Cursor(*previous), following)
