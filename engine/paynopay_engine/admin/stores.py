"""Redis, as a command that copies whole partitions needs it."""

import secrets

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.redis import RedisStore


def open_stores(connection: Connection) -> tuple[RedisStore, RedisStore]:
    """Give the workers' store, and a spare area of it for this command alone."""
    return RedisStore(connection), RedisStore(connection, area=f"spare:{secrets.token_hex(4)}")
