"""The console's copy of the topics. It holds nothing that reading them again would not restore."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_engine.console.database import connect, make_private, transaction
from paynopay_engine.stream.log import Topic

logger = logging.getLogger(__name__)

VERSION = 1  # raise it when the tables or their meaning change: the index is then built again
# The engine forgets a posting's id this many days behind the account's newest.
REMEMBERED_DAYS = REPEAT_WINDOW_DAYS + 1

# A `day` is an ordinal in the index's zone. `taken_at` is the broker's time, which retention uses.
_SCHEMA = """
CREATE TABLE origin (description TEXT);
CREATE TABLE offsets (topic TEXT, part INT, next INT, PRIMARY KEY (part, topic));
CREATE TABLE accounts (account_id TEXT PRIMARY KEY, newest_day INT) WITHOUT ROWID;
CREATE TABLE items (
    account_id TEXT, item_id TEXT, presentment INT, standing INT, deadline REAL, ended TEXT,
    taken_at REAL, PRIMARY KEY (account_id, item_id, presentment)) WITHOUT ROWID;
CREATE INDEX items_by_id ON items (item_id);
CREATE INDEX items_by_age ON items (taken_at, standing);
CREATE INDEX items_waiting ON items (deadline) WHERE deadline IS NOT NULL;
CREATE TABLE history (
    id INTEGER PRIMARY KEY, account_id TEXT, item_id TEXT, presentment INT, kind TEXT,
    refused_officer TEXT, taken_at REAL, message BLOB);
CREATE INDEX history_by_item ON history (account_id, item_id, presentment);
CREATE INDEX history_by_age ON history (taken_at);
CREATE INDEX history_refused ON history (refused_officer, taken_at)
    WHERE refused_officer IS NOT NULL;
CREATE TABLE postings (
    id INTEGER PRIMARY KEY, account_id TEXT, posting_id TEXT, seen_day INT, time REAL,
    amount_minor INT, available_minor INT, category TEXT, taken_at REAL);
CREATE INDEX postings_by_id ON postings (account_id, posting_id);
CREATE INDEX postings_by_age ON postings (taken_at);
CREATE TABLE closes (
    account_id TEXT, day INT, available_minor INT, time REAL, seq INT, taken_at REAL,
    PRIMARY KEY (account_id, day)) WITHOUT ROWID;
CREATE TABLE totals (
    day INT, currency TEXT, action TEXT, decided_by TEXT, count INT, amount_minor INT,
    overdraft_minor INT, fees_minor INT, taken_at REAL,
    PRIMARY KEY (day, currency, action, decided_by)) WITHOUT ROWID
"""

# An item goes whole. A posting stays for as long as the engine would take its id for a repeat.
_FORGETTING = (
    "DELETE FROM items WHERE taken_at < ? AND deadline IS NULL",
    """DELETE FROM history AS h WHERE taken_at < ? AND NOT EXISTS (
        SELECT 1 FROM items i WHERE (i.account_id, i.item_id, i.presentment)
            = (h.account_id, h.item_id, h.presentment))""",
    f"""DELETE FROM postings AS p WHERE taken_at < ? AND seen_day + {REMEMBERED_DAYS} < (
        SELECT newest_day FROM accounts a WHERE a.account_id = p.account_id)""",
    "DELETE FROM closes WHERE taken_at < ?",
    "DELETE FROM totals WHERE taken_at < ?",
)


class Index:
    """The SQLite index, in memory if it has no path.

    One thread writes through `db`, and any may take a `snapshot`.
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
            remove_index(path)
            self._open()

    def _open(self) -> None:
        if self._path:
            make_private(self._path)
        self.db = connect(self._path)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = NORMAL")  # what a power cut loses is read again
        if self.db.execute("PRAGMA user_version").fetchone() != (VERSION,):
            self.empty("")

    def empty(self, origin: str) -> None:
        with transaction(self.db) as db:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for (table,) in tables:
                db.execute(f'DROP TABLE "{table}"')
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.execute("INSERT INTO origin VALUES (?)", (origin,))
            db.execute(f"PRAGMA user_version = {VERSION}")

    @property
    def origin(self) -> str:
        """The topics and time zone that the index was built from."""
        return str(self.db.execute("SELECT description FROM origin").fetchone()[0])

    def offsets(self, partition: int) -> dict[Topic, int]:
        return dict(self.db.execute("SELECT topic, next FROM offsets WHERE part = ?", (partition,)))

    @contextmanager
    def advancing(self, partition: int, offsets: Mapping[Topic, int]) -> Iterator[None]:
        """What is written inside is saved with the offsets that follow it, or not at all."""
        with transaction(self.db) as db:
            yield
            rows = [(topic, partition, offset) for topic, offset in offsets.items()]
            db.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", rows)

    def forget(self, before: float) -> None:
        with transaction(self.db) as db:
            for statement in _FORGETTING:
                db.execute(statement, (before,))

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        if self._path is None:
            yield self.db
            return
        with closing(connect(self._path)) as db, transaction(db, "DEFERRED"):
            yield db

    def day(self, time: datetime) -> int:
        return time.astimezone(self.zone).toordinal()

    def close(self) -> None:
        self.db.close()


def remove_index(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
