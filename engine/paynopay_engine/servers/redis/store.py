"""Redis as the worker's store.

A partition is one hash, which holds its checkpoint and its accounts. So a single command reads
both, and Redis can lose the whole of it but never a part.

Commands work in a spare area. Its keys expire, so that a killed command leaves no customer data
behind, and so a server that is short of memory may evict them. The store remembers what it put
there, and raises if that is gone.

A sharded database behind one address, as Redis Enterprise's is, refuses a command or a transaction
whose keys lie in several hash slots. Each partition shares a slot with its own copies only.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.batching import in_batches
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.redis.client import Client, require_primary
from paynopay_engine.servers.redis.errors import CrossSlotError
from paynopay_engine.servers.store import (
    Checkpoint,
    Expected,
    StoreError,
    UnexpectedCheckpointError,
    parse_checkpoint,
)

_CHECKPOINT, _OFFSET, _ACCOUNT = "checkpoint", "offset", "a:"
_WORKERS_AREA = "state"
_FIELDS_A_COMMAND = 64  # the client copies a command twice, and a long one leaves the cache
_SPARE_SECONDS = 6 * 3600
_COPIED_BYTES_A_SECOND = 50e6  # slow, and counted on all of its memory, not on one partition

_LOST = (
    "Redis lost this command's copy of partition {}, as it does when short of memory. Raise its"
    " maxmemory, and run the command again: `paynopay doctor` says how much room there is."
)
_REPLACED = "Redis restarted or failed over, and may have lost writes. Run the command again."


def key_of(name: str, area: str, partition: int) -> str:
    key = f"{name}:{_WORKERS_AREA}:{partition}"
    # A key with braces takes the slot of the text between them.
    return key if area == _WORKERS_AREA else f"{name}:{area}:{{{key}}}"


class RedisStore:
    def __init__(
        self, connection: Connection, timeout_seconds: float = 5, area: str = _WORKERS_AREA
    ) -> None:
        """Workers use the area `state`. Commands build a partition in another, then move it in."""
        self._connection, self._timeout_seconds = connection, timeout_seconds
        self._client = Client(connection, timeout_seconds)
        self._area, self._is_spare = area, area != _WORKERS_AREA
        self._held: dict[int, object] = {}  # a spare area's partitions, and the history of each

    def checkpoint(self, partition: int) -> Checkpoint | None:
        with self._client.use() as redis:
            # Checked at each recovery, as a Redis that comes back may be set up differently.
            policy = redis.info("memory").get("maxmemory_policy", "")  # some services give none
            data = redis.hget(self._key(partition), _CHECKPOINT)
        if policy.startswith("allkeys"):
            raise PaynopayError(
                f"Redis may evict our state: its maxmemory-policy is {policy}."
                " Set it to noeviction."
            )
        self._check_held(partition, data)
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
            self._check(partition, reply.pop(0), wanted[partition][0])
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
            self._check(partition, pipeline.hget(key, _OFFSET), expected)
            pipeline.multi()
            for some in in_batches(fields, 2 * _FIELDS_A_COMMAND):
                pipeline.execute_command("HSET", key, *some)
            if erased:
                pipeline.hdel(key, *erased)
            self._set_expiry(pipeline, partition)
            pipeline.execute()
        self._hold(partition, self._client.history)

    def accounts(self, partition: int) -> Iterator[tuple[str, bytes]]:
        """Yield every account. They belong to one checkpoint only if nothing writes meanwhile."""
        key = self._key(partition)
        with self._client.use() as redis:
            before, history = redis.hget(key, _OFFSET), self._client.history
            for field, data in redis.hscan_iter(key, f"{_ACCOUNT}*", 1_000):
                yield field.decode().removeprefix(_ACCOUNT), data
            after = redis.hget(key, _OFFSET)
        # A scan just ends if its key goes, and skips fields if another process takes it up.
        if history != self._client.history:
            raise StoreError(_REPLACED)
        self._check_held(partition, after)
        if before and not after:
            raise StoreError(f"Redis lost partition {partition} while it was being read")

    def copy_to(self, other: "RedisStore", partition: int) -> None:
        """Copy a partition, if there is one, to a spare area. The copy is of one checkpoint."""
        try:
            self._copy_in_one_step(other, partition)
        except CrossSlotError:  # the area is another name's: a shadow's
            nearby = RedisStore(self._connection, self._timeout_seconds, other._area)
            try:
                self._copy_in_one_step(nearby, partition)
                other.delete(partition)
                if checkpoint := nearby.checkpoint(partition):
                    other.write(partition, None, checkpoint, {})
                    for some in in_batches(nearby.accounts(partition)):
                        other.write(partition, checkpoint.offsets["events"], checkpoint, dict(some))
            finally:
                nearby.delete(partition)

    def move_to(self, other: "RedisStore", *partitions: int) -> None:
        """Move partitions. None moves if this area has lost any that it held.

        They move all or none, but in a sharded database, where each moves whole in its turn.
        """
        if not partitions:
            return
        needed = {*partitions, *self._held}
        try:
            self._move_in_one_step(other, partitions, needed)
        except CrossSlotError:
            with self._client.use() as redis:
                self._require(redis, needed)
            for partition in partitions:
                self._move_in_one_step(other, [partition], {partition})

    def delete(self, partition: int) -> None:
        self._held.pop(partition, None)
        with self._client.use() as redis:
            redis.unlink(self._key(partition))

    def _copy_in_one_step(self, other: "RedisStore", partition: int) -> None:
        # Redis is as silent while it copies as when it is frozen, so only this call waits long.
        with self._client.use() as redis:
            seconds = redis.info("memory")["used_memory"] / _COPIED_BYTES_A_SECOND
        patient = Client(other._connection, self._timeout_seconds + seconds)
        with patient.use() as redis, redis, redis.pipeline() as pipeline:
            pipeline.unlink(other._key(partition))
            pipeline.copy(self._key(partition), other._key(partition))
            other._set_expiry(pipeline, partition)
            copied = pipeline.execute()[1]
        if copied:
            other._hold(partition, patient.history)

    def _move_in_one_step(
        self, other: "RedisStore", partitions: Sequence[int], needed: set[int]
    ) -> None:
        with self._client.use() as redis, redis.pipeline() as pipeline:
            pipeline.watch(*map(self._key, needed))
            self._require(pipeline, needed)
            pipeline.multi()
            for partition in partitions:
                pipeline.unlink(other._key(partition))  # RENAME would block while it frees the old
                pipeline.persist(self._key(partition))
                pipeline.rename(self._key(partition), other._key(partition))
                other._set_expiry(pipeline, partition)
            pipeline.execute()
        for partition in partitions:
            self._held.pop(partition, None)
            other._hold(partition, self._client.history)

    def _require(self, redis: Any, partitions: set[int]) -> None:
        for partition in partitions:
            offset = redis.hget(self._key(partition), _OFFSET)
            self._check_held(partition, offset)
            if offset is None:
                raise StoreError(_LOST.format(partition))

    def _hold(self, partition: int, history: object) -> None:
        """Note a write to a spare area, all of which is kept while its command goes on writing."""
        if self._is_spare:
            self._held[partition] = history
            with self._client.use() as redis, redis.pipeline(transaction=False) as pipeline:
                for other in self._held.keys() - {partition}:
                    self._set_expiry(pipeline, other)
                pipeline.execute()

    def _set_expiry(self, pipeline: Any, partition: int) -> None:
        if self._is_spare:
            pipeline.expire(self._key(partition), _SPARE_SECONDS)

    def _check_held(self, partition: int, field: bytes | None) -> None:
        if partition in self._held:
            if self._held[partition] != self._client.history:
                raise StoreError(_REPLACED)
            if field is None:
                raise StoreError(_LOST.format(partition))

    def _check(self, partition: int, offset: bytes | None, expected: Expected) -> None:
        self._check_held(partition, offset)
        if (None if offset is None else int(offset)) != expected:
            raise UnexpectedCheckpointError(partition)

    def _key(self, partition: int) -> str:
        return key_of(self._connection.name, self._area, partition)
