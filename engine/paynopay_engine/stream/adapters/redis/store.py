"""Redis as the worker's store.

A partition is one hash, which holds its checkpoint and its accounts. So a single command reads
both, and Redis can lose the whole of it but never a part.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.adapters.redis.client import Client, require_primary
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.store import (
    Checkpoint,
    Expected,
    UnexpectedCheckpointError,
    parse_checkpoint,
)

_CHECKPOINT, _OFFSET, _ACCOUNT = "checkpoint", "offset", "a:"
_COPY_SECONDS = 6 * 3600


def _check(partition: int, stored: bytes | None, expected: Expected) -> None:
    if (None if stored is None else int(stored)) != expected:
        raise UnexpectedCheckpointError(partition)


class RedisStore:
    def __init__(
        self, connection: Connection, timeout_seconds: float = 5, area: str = "state"
    ) -> None:
        """Workers use the area `state`. Commands build a partition in another, then move it in."""
        self._prefix = f"{connection.name}:{area}"
        self._client = Client(connection, timeout_seconds)

    def checkpoint(self, partition: int) -> Checkpoint | None:
        with self._client.use() as redis:
            # Checked at each recovery, as a Redis that comes back may be set up differently.
            memory = redis.info("memory")
            data = redis.hget(self._key(partition), _CHECKPOINT)
        if memory["maxmemory_policy"].startswith("allkeys"):
            raise PaynopayError(
                f"Redis may evict our state: its maxmemory-policy is {memory['maxmemory_policy']}."
                " Set it to noeviction."
            )
        return None if data is None else parse_checkpoint(data)

    def read(
        self, wanted: Mapping[int, tuple[Expected, Sequence[str]]]
    ) -> dict[int, list[bytes | None]]:
        with self._client.use() as redis, redis.pipeline(transaction=False) as pipeline:
            for partition, (_, ids) in wanted.items():
                fields = [_ACCOUNT + account_id for account_id in ids]
                pipeline.execute_command("HMGET", self._key(partition), _OFFSET, *fields)
            replies = dict(zip(wanted, pipeline.execute(), strict=True))
            if not any(ids for _, ids in wanted.values()):
                # A demoted primary still answers reads, and an idle worker writes nothing.
                require_primary(redis.info("replication"))
        for partition, reply in replies.items():
            _check(partition, reply.pop(0), wanted[partition][0])
        return replies

    def write(
        self,
        partition: int,
        expected: Expected,
        checkpoint: Checkpoint,
        accounts: Mapping[str, bytes],
    ) -> None:
        key = self._key(partition)
        fields = [
            _OFFSET,
            checkpoint.offsets["events"],
            _CHECKPOINT,
            msgspec.json.encode(checkpoint),
        ]
        for account_id, data in accounts.items():
            if data:
                fields += (_ACCOUNT + account_id, data)
        erased = [_ACCOUNT + account_id for account_id, data in accounts.items() if not data]
        with self._client.use() as redis, redis.pipeline() as pipeline:
            pipeline.watch(key)
            _check(partition, pipeline.hget(key, _OFFSET), expected)
            pipeline.multi()
            pipeline.execute_command("HSET", key, *fields)
            if erased:
                pipeline.hdel(key, *erased)
            pipeline.execute()

    def accounts(self, partition: int) -> Iterator[tuple[str, bytes]]:
        """Yield every account. They belong to one checkpoint only if nothing writes meanwhile."""
        with self._client.use() as redis:
            for field, data in redis.hscan_iter(self._key(partition), f"{_ACCOUNT}*", 1_000):
                yield field.decode().removeprefix(_ACCOUNT), data

    def copy_to(self, other: "RedisStore", partition: int) -> None:
        """Copy a partition in one step, so that it is one checkpoint. A forgotten copy expires."""
        with self._client.use() as redis, redis.pipeline() as pipeline:
            pipeline.copy(self._key(partition), other._key(partition), replace=True)
            pipeline.expire(other._key(partition), _COPY_SECONDS)
            pipeline.execute()

    def move_to(self, other: "RedisStore", partition: int) -> None:
        with self._client.use() as redis, redis.pipeline() as pipeline:
            pipeline.persist(self._key(partition))
            pipeline.rename(self._key(partition), other._key(partition))
            pipeline.execute()

    def delete(self, partition: int) -> None:
        with self._client.use() as redis:
            redis.unlink(self._key(partition))

    def _key(self, partition: int) -> str:
        return f"{self._prefix}:{partition}"
