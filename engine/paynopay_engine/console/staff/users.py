"""Users, with their roles, limits and hashed passwords."""

import hmac
import json
import re
import secrets
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.events import is_same_officer
from paynopay_engine.console.database import connect, make_private, transaction

Role = Literal["viewer", "officer"]

MIN_PASSWORD, MAX_PASSWORD = 12, 1_000
_VERSION = 1
_SCHEMA = """
CREATE TABLE users (name TEXT PRIMARY KEY, role TEXT, limits_minor TEXT, password_hash TEXT);
CREATE TABLE sessions (
    token_hash TEXT PRIMARY KEY, name TEXT REFERENCES users ON DELETE CASCADE,
    began_at REAL, used_at REAL);
CREATE TABLE attempts (name_hash TEXT, address TEXT, at REAL);
CREATE TABLE signing (key BLOB)
"""


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    limits_minor: Mapping[str, int] = field(default_factory=dict)  # by currency


class Users:
    """Capitals make no second user: a name is found however it is written.

    A file from before that rule may hold namesakes, such as "Junior" and "junior". To merge them
    would give one the other's limits, so each is kept, and found only by its exact spelling.
    """

    def __init__(self, path: Path, hasher: PasswordHasher | None = None) -> None:
        self._path, self._hasher = path, hasher or PasswordHasher()
        self._hashing = threading.Semaphore(2)  # each hash takes 64 MB
        make_private(path)
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            raise PaynopayError(f"{path} cannot be read ({error}): restore a backup") from None

    def _prepare(self) -> None:
        with self.changing() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise PaynopayError(f"{self._path} was written by a newer paynopay: upgrade")
            if not version:
                for statement in _SCHEMA.split(";"):
                    db.execute(statement)
                db.execute("INSERT INTO signing VALUES (?)", (secrets.token_bytes(32),))
                db.execute(f"PRAGMA user_version = {_VERSION}")
            self._signing_key: bytes = db.execute("SELECT key FROM signing").fetchone()[0]

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        with closing(connect(self._path)) as db, transaction(db):
            yield db

    def sign(self, text: str) -> str:
        return hmac.new(self._signing_key, text.encode(errors="replace"), sha256).hexdigest()

    def name_hash(self, name: str) -> str:
        """Stand for a name among the failed attempts: what was typed for one may be a password."""
        # Namesakes are counted apart, or one's sign-in would lift the lock-out of the other.
        return self.sign(f"name:{name if len(self._alike(name)) > 1 else name.casefold()}")

    def lift_lock_out(self, db: sqlite3.Connection, name: str) -> None:
        db.execute("DELETE FROM attempts WHERE name_hash = ?", (self.name_hash(name),))

    def everyone(self) -> list[User]:
        with closing(connect(self._path)) as db:
            rows = db.execute("SELECT name, role, limits_minor FROM users ORDER BY name")
            return [User(name, role, json.loads(limits)) for name, role, limits in rows]

    def namesakes(self) -> list[list[str]]:
        """List each set of users whose names differ only in capitals."""
        by_folded_name = defaultdict[str, list[str]](list)
        for user in self.everyone():
            by_folded_name[user.name.casefold()].append(user.name)
        return [names for names in by_folded_name.values() if len(names) > 1]

    def find(self, name: str) -> User | None:
        alike = self._alike(name)
        return next((user for user in alike if len(alike) == 1 or user.name == name), None)

    def named(self, name: str) -> User:
        if user := self.find(name):
            return user
        if alike := " or ".join(user.name for user in self._alike(name)):
            raise PaynopayError(f"{name!r} may be {alike}: write one of those exactly")
        hint = did_you_mean(name, [user.name for user in self.everyone()])
        raise PaynopayError(f"{self._path} has no user {name!r}.{hint}")

    def add(self, user: User, password: str | None) -> None:
        """Add a user. With no password, only a trusted proxy can sign them in."""
        _check(user)
        hashed = None if password is None else self._hash(password)
        row = user.name, user.role, json.dumps(dict(user.limits_minor)), hashed
        with self.changing() as db:
            if alike := self._alike(user.name):
                raise PaynopayError(f"{alike[0].name} exists already: use `console user set`")
            db.execute("INSERT INTO users VALUES (?, ?, ?, ?)", row)
            self.lift_lock_out(db, user.name)

    def change(self, user: User) -> None:
        _check(user)
        with self.changing() as db:
            row = user.role, json.dumps(dict(user.limits_minor)), self.named(user.name).name
            db.execute("UPDATE users SET role = ?, limits_minor = ? WHERE name = ?", row)

    def set_password(self, name: str, password: str) -> None:
        """Change a user's password, which ends their sessions and any lock-out."""
        name = self.named(name).name
        row = self._hash(password), name
        with self.changing() as db:
            db.execute("UPDATE users SET password_hash = ? WHERE name = ?", row)
            db.execute("DELETE FROM sessions WHERE name = ?", (name,))
            self.lift_lock_out(db, name)

    def remove(self, name: str) -> None:
        """Remove a user and their sessions."""
        name = self.named(name).name
        with self.changing() as db:
            db.execute("DELETE FROM users WHERE name = ?", (name,))

    def proven_hash(self, name: str, password: str) -> str | None:
        """The user's hash, if this is their password. An unknown name takes as long to refuse."""
        with closing(connect(self._path)) as db:
            row = db.execute("SELECT password_hash FROM users WHERE name = ?", (name,)).fetchone()
        hashed: str | None = row[0] if row else None
        try:
            with self._hashing:
                decoy = self._decoy
                self._hasher.verify(hashed or decoy, password)
        except (VerificationError, InvalidHashError):
            return None
        return hashed

    @cached_property
    def _decoy(self) -> str:
        return self._hasher.hash(secrets.token_hex())

    def _hash(self, password: str) -> str:
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise PaynopayError(f"a password needs {MIN_PASSWORD} to {MAX_PASSWORD:,} characters")
        return self._hasher.hash(password)

    def _alike(self, name: str) -> list[User]:
        # SQLite's own comparison knows the capitals of ASCII alone.
        return [user for user in self.everyone() if is_same_officer(user.name, name)]


def _check(user: User) -> None:
    if not (re.fullmatch(r"\S{1,128}", user.name) and user.name.isprintable()):
        raise PaynopayError(f"{user.name!r} is no user name: use 1 to 128 characters, no spaces")
    if user.role == "officer" and not user.limits_minor:
        raise PaynopayError("an officer needs a limit in each currency, such as --limit EUR=5000")
    if user.role == "viewer" and user.limits_minor:
        raise PaynopayError("a viewer decides nothing, so takes no --limit: add --role officer")
