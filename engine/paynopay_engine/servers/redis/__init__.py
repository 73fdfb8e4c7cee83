"""Redis as the worker's store."""

from paynopay_engine.servers.redis.store import RedisStore

__all__ = ["RedisStore"]
