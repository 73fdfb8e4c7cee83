"""Redis, as a command that copies whole partitions needs it."""

import secrets

from paynopay_engine.stream.adapters.redis import RedisStore
from paynopay_engine.stream.connection import Connection

_PATIENT_SECONDS = 120  # copying a partition is one long command


def open_stores(connection: Connection) -> tuple[RedisStore, RedisStore]:
    """Give the workers' store, and a spare area of it for this command alone."""
    live = RedisStore(connection, _PATIENT_SECONDS)
    return live, RedisStore(connection, _PATIENT_SECONDS, f"spare:{secrets.token_hex(4)}")
