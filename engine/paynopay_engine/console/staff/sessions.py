"""Signing in with a password, and staying signed in."""

import math
import secrets
import time
from collections.abc import Callable
from hashlib import sha256

from paynopay_engine.console.staff.users import User, Users

LONGEST_SECONDS, IDLE_SECONDS = 10 * 3600, 3600
_KEPT_SECONDS = 24 * 3600  # past its end, to know whose answer was sent on it
THROTTLE_SECONDS = 15 * 60
TRIES_A_NAME, TRIES_AN_ADDRESS = 5, 50


class ThrottledError(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)


class Sessions:
    def __init__(self, users: Users, clock: Callable[[], float] = time.time) -> None:
        self.users, self._clock = users, clock

    def begin(self, name: str, password: str, address: str) -> str | None:
        """Return a new session's token, or None if the name or the password is wrong."""
        self._count_attempt(self.users.name_hash(name), address)
        name = user.name if (user := self.users.find(name)) else name
        hashed = self.users.proven_hash(name, password)
        if hashed is None:
            return None
        token, now = secrets.token_urlsafe(32), self._clock()
        with self.users.changing() as db:
            self.users.lift_lock_out(db, name)
            db.execute("DELETE FROM sessions WHERE began_at <= ?", (now - _KEPT_SECONDS,))
            # The password may have been changed while it was being checked.
            made = db.execute(
                """INSERT INTO sessions SELECT ?, name, ?, ? FROM users
                WHERE name = ? AND password_hash = ?""",
                (_digest(token), now, now, name, hashed),
            )
            return token if made.rowcount else None

    def user(self, token: str, *, active: bool) -> User | None:
        """Find a session's user. A page that refreshes itself is not `active`: it renews none."""
        now, digest = self._clock(), _digest(token)
        with self.users.changing() as db:
            row = db.execute(
                "SELECT name FROM sessions WHERE token_hash = ? AND began_at > ? AND used_at > ?",
                (digest, now - LONGEST_SECONDS, now - IDLE_SECONDS),
            ).fetchone()
            if row and active:
                db.execute("UPDATE sessions SET used_at = ? WHERE token_hash = ?", (now, digest))
        return self.users.find(row[0]) if row else None

    def owner(self, token: str) -> User | None:
        """Find whose a session is or was, though it may have timed out."""
        with self.users.changing() as db:
            query = "SELECT name FROM sessions WHERE token_hash = ?"
            row = db.execute(query, (_digest(token),)).fetchone()
        return self.users.find(row[0]) if row else None

    def end(self, token: str) -> None:
        with self.users.changing() as db:
            db.execute("DELETE FROM sessions WHERE token_hash = ?", (_digest(token),))

    def _count_attempt(self, name_hash: str, address: str) -> None:
        """Count an attempt before its password is checked, so that those made at once all count."""
        now = self._clock()
        with self.users.changing() as db:
            db.execute("DELETE FROM attempts WHERE at <= ?", (now - THROTTLE_SECONDS,))
            limits = ("name_hash", name_hash, TRIES_A_NAME), ("address", address, TRIES_AN_ADDRESS)
            for column, value, most in limits:
                query = f"SELECT count(*), min(at) FROM attempts WHERE {column} = ?"
                count, oldest = db.execute(query, (value,)).fetchone()
                if count >= most:
                    raise ThrottledError(oldest + THROTTLE_SECONDS - now)
            db.execute("INSERT INTO attempts VALUES (?, ?, ?)", (name_hash, address, now))


def _digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
