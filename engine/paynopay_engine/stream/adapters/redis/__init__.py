"""Redis as the worker's store."""

from paynopay_engine.stream.adapters.redis.store import RedisStore

__all__ = ["RedisStore"]
