"""The console's copy of the topics.

Reading them again restores all of it, but for the officers' answers that never reached them and
which warnings were dismissed.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_engine.console.database import connect, make_private, transaction
from paynopay_engine.console.items import folded
from paynopay_engine.servers.log import Topic

logger = logging.getLogger(__name__)

VERSION = 4  # raise it when the tables or their meaning change: the index is then built again
# However short the retention, an account stays while it can know a repeat.
_ACCOUNT_SECONDS = (REPEAT_WINDOW_DAYS + 1) * 86_400

# A `day` is an ordinal in the index's zone. `taken_at` is the broker's time, which retention uses.
# An id has up to two rows in `items`: its last decided request, and its last rejected one.
# An answer's `officer` is case-folded.
_SCHEMA = """
CREATE TABLE origin (description TEXT, as_of REAL);
CREATE TABLE offsets (topic TEXT, part INT, next INT, PRIMARY KEY (part, topic));
CREATE TABLE accounts (account_id TEXT PRIMARY KEY, folded_account TEXT, taken_at REAL, state BLOB);
CREATE INDEX accounts_by_folded_id ON accounts (folded_account);
CREATE TABLE items (
    account_id TEXT, item_id TEXT, presentment INT, rejected INT, folded_account TEXT,
    folded_item TEXT, standing INT, status TEXT, deadline REAL, taken_at REAL,
    PRIMARY KEY (account_id, item_id, presentment, rejected)) WITHOUT ROWID;
CREATE INDEX items_by_folded_account ON items (folded_account);
CREATE INDEX items_by_folded_item ON items (folded_item);
CREATE INDEX items_by_age ON items (taken_at, standing);
CREATE INDEX items_by_status ON items (status, taken_at, standing);
CREATE INDEX items_waiting ON items (deadline, standing) WHERE status = 'waiting';
CREATE VIEW decided AS SELECT * FROM items WHERE NOT rejected;
CREATE TABLE history (
    id INTEGER PRIMARY KEY, account_id TEXT, item_id TEXT, presentment INT, kind TEXT,
    taken_at REAL, message BLOB, reserved_minor INT, fees_minor INT, outcome TEXT);
CREATE INDEX history_by_item ON history (account_id, item_id, presentment);
CREATE INDEX history_by_age ON history (taken_at);
CREATE TABLE answers (
    account_id TEXT, item_id TEXT, presentment INT, event BLOB, officer TEXT, recommends INT,
    wanted_status TEXT, progress INT, why_not_sent TEXT, taken_at REAL, dismissed_status TEXT,
    PRIMARY KEY (account_id, item_id, presentment, event));
CREATE INDEX answers_by_officer ON answers (officer, taken_at);
CREATE TABLE postings (
    id INTEGER PRIMARY KEY, account_id TEXT, time REAL, amount_minor INT, available_minor INT,
    category TEXT, settles_item INT, taken_at REAL);
CREATE INDEX postings_by_account ON postings (account_id, time);
CREATE INDEX postings_by_age ON postings (taken_at);
CREATE TABLE closes (
    account_id TEXT, day INT, available_minor INT, time REAL, seq INT, taken_at REAL,
    PRIMARY KEY (account_id, day)) WITHOUT ROWID;
CREATE TABLE erased (digest BLOB PRIMARY KEY, taken_at REAL) WITHOUT ROWID;
CREATE TABLE totals (
    day INT, currency TEXT, action TEXT, decided_by TEXT, count INT, amount_minor INT,
    overdraft_minor INT, fees_minor INT, taken_at REAL,
    PRIMARY KEY (day, currency, action, decided_by)) WITHOUT ROWID
"""

_ITEM_HAS_GONE = """NOT EXISTS (SELECT 1 FROM items i
    WHERE (i.account_id, i.item_id, i.presentment) = (t.account_id, t.item_id, t.presentment))"""
_FORGETTING = (
    "DELETE FROM items WHERE taken_at < :before AND status != 'waiting'",
    f"DELETE FROM history AS t WHERE taken_at < :before AND {_ITEM_HAS_GONE}",
    f"DELETE FROM answers AS t WHERE taken_at < :before AND {_ITEM_HAS_GONE}",
    f"""DELETE FROM accounts AS t WHERE taken_at < min(:before, :now - {_ACCOUNT_SECONDS})
        AND NOT EXISTS (SELECT 1 FROM items i WHERE i.account_id = t.account_id)""",
    "DELETE FROM postings WHERE taken_at < :before",
    "DELETE FROM closes WHERE taken_at < :before",
    "DELETE FROM erased WHERE taken_at < :before",
    "DELETE FROM totals WHERE taken_at < :before",
)


class Index:
    """The SQLite index, in memory if it has no path.

    One thread writes through `db`. Any may take a `snapshot`, or write through `changing`.
    """

    def __init__(self, path: Path | None, zone: ZoneInfo) -> None:
        self._path, self.zone = path, zone
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            if path is None or error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise
            logger.warning("%s is damaged (%s): building it again", path, error)
            self.db.close()
            for suffix in ("-wal", "-shm", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            self._open()

    def _open(self) -> None:
        if self._path:
            make_private(self._path)
        self.db = connect(self._path)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = NORMAL")  # what a power cut loses is read again
        self.db.execute("PRAGMA secure_delete = ON")
        if self.db.execute("PRAGMA user_version").fetchone() != (VERSION,):
            self.empty("")

    def empty(self, origin: str) -> None:
        with transaction(self.db) as db:
            held = "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view')"
            for kind, name in db.execute(held).fetchall():
                db.execute(f'DROP {kind} "{name}"')
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.execute("INSERT INTO origin VALUES (?, NULL)", (origin,))
            db.execute(f"PRAGMA user_version = {VERSION}")

    @property
    def origin(self) -> str:
        """The topics and time zone that the index was built from."""
        return str(self.db.execute("SELECT description FROM origin").fetchone()[0])

    @property
    def as_of(self) -> float | None:
        time: float | None = self.db.execute("SELECT as_of FROM origin").fetchone()[0]
        return time

    @as_of.setter
    def as_of(self, time: float) -> None:
        self.db.execute("UPDATE origin SET as_of = ?", (time,))

    def accounts(self, account_ids: Iterable[str]) -> dict[str, bytes]:
        """Load those of these accounts that are stored, as the core keeps them."""
        query = "SELECT account_id, state FROM accounts WHERE account_id = ?"
        return dict(row for one in account_ids for row in self.db.execute(query, (one,)))

    def keep_accounts(self, accounts: Mapping[str, bytes], taken_at: float) -> None:
        self.db.executemany(
            """INSERT INTO accounts VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET taken_at = excluded.taken_at, state = excluded.state""",
            [(one, folded(one), taken_at, state) for one, state in accounts.items() if state],
        )
        erased = [(one,) for one, state in accounts.items() if not state]
        self.db.executemany("DELETE FROM accounts WHERE account_id = ?", erased)

    def empty_journal(self) -> None:
        """Drop the earlier copies of pages, which may hold what has since been erased."""
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def offsets(self, partition: int) -> dict[Topic, int]:
        return dict(self.db.execute("SELECT topic, next FROM offsets WHERE part = ?", (partition,)))

    @contextmanager
    def advancing(self, partition: int, offsets: Mapping[Topic, int]) -> Iterator[None]:
        """What is written inside is saved with the offsets that follow it, or not at all."""
        with transaction(self.db) as db:
            yield
            rows = [(topic, partition, offset) for topic, offset in offsets.items()]
            db.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", rows)

    def forget(self, before: float, now: float) -> None:
        with transaction(self.db) as db:
            for statement in _FORGETTING:
                db.execute(statement, {"before": before, "now": now})

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        if self._path is None:
            yield self.db
            return
        with closing(connect(self._path)) as db, transaction(db, "DEFERRED"):
            yield db

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        assert self._path
        with closing(connect(self._path)) as db, transaction(db):
            yield db

    def day(self, time: datetime) -> int:
        return time.astimezone(self.zone).toordinal()

    def close(self) -> None:
        self.db.close()


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
