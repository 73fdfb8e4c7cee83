"""Redis as the worker's store.

A partition is one hash, which holds its checkpoint and its accounts. So a single command reads
both, and Redis can lose the whole of it but never a part.
"""

import re
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.connection import Connection, secret
from paynopay_engine.stream.store import (
    Checkpoint,
    Expected,
    StoreError,
    UnexpectedCheckpointError,
    parse_checkpoint,
)

_CHECKPOINT, _OFFSET, _ACCOUNT = "checkpoint", "offset", "a:"
_COPY_SECONDS = 6 * 3600

# Strict, as the client is not: it takes part of a password that holds a / for the host and port,
# a missing host for this machine, and an option that turns the certificate's check off.
_URL = re.compile(r"rediss?://([^/?#\s]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?(/\d*)?")
_BAD_URL = (
    "the Redis URL is not like redis://HOST:PORT/DB or rediss://…, with no ?options. Percent-encode"
    " a password in it, or use PAYNOPAY_REDIS_PASSWORD_FILE."
)


class _TlsConnection(redis.SSLConnection):
    """A connection that reads at once, since only then does TLS 1.3 say why it refused us."""

    def _connect(self) -> ssl.SSLSocket:
        link: ssl.SSLSocket = super()._connect()  # type: ignore[no-untyped-call]
        try:
            with suppress(OSError):
                link.sendall(b"PING\r\n")
            link.recv(4096)
        except OSError:
            link.close()
            raise
        return link


def _client(connection: Connection, timeout_seconds: float) -> Any:
    if not connection.redis:
        raise PaynopayError("name the Redis server: --redis redis://HOST:PORT, or PAYNOPAY_REDIS")
    url = connection.redis.get_secret_value().strip()
    if not _URL.fullmatch(url):
        raise PaynopayError(_BAD_URL)
    options = {
        "username": connection.redis_username,
        "password": secret(connection.redis_password, connection.redis_password_file),
        "ssl_ca_certs": connection.redis_ca_file,
        "ssl_certfile": connection.redis_cert_file,
        "ssl_keyfile": connection.redis_key_file,
    }
    given: dict[str, Any] = {key: str(value) for key, value in options.items() if value}
    if url.startswith("rediss://"):
        given["connection_class"] = _TlsConnection
    elif any(key.startswith("ssl") for key in given):
        raise PaynopayError("Redis certificates are set, so its URL must begin with rediss://")
    try:
        (urlsplit(url).hostname or "").encode("idna")  # or the first connection fails on it
        return redis.Redis.from_url(
            url,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds,
            retry=Retry(NoBackoff(), 0),  # by default a write that timed out is sent again
            protocol=2,
            **given,
        )
    except ValueError:  # its message may quote the password
        raise PaynopayError(_BAD_URL) from None


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise _failure(error) from None


def _failure(error: redis.RedisError) -> PaynopayError:
    """Translate an error: a refused user or certificate stops us, and any other may pass."""
    # A command's arguments hold accounts, or a password. Redis quotes them after the cause when
    # it lacks the command, and a pipeline quotes them before it.
    cause = str(error).partition(", with args beginning")[0].rpartition("caused error: ")[2]
    if "EXEC without MULTI" in cause:  # the client drops the refusal that came before
        cause = "no permissions to run the 'multi' command"
    if isinstance(error, redis.AuthenticationError) or "no permissions" in cause.lower():
        return PaynopayError(f"Redis refused this user ({cause}): see docs/operations/security.md")
    beneath = error.__context__
    if isinstance(beneath, ssl.SSLCertVerificationError):
        return PaynopayError(
            f"Redis's certificate is refused ({beneath.verify_message}): check"
            " PAYNOPAY_REDIS_CA_FILE, and the host name in the URL"
        )
    if isinstance(beneath, ssl.SSLError) and re.search("CERTIFICATE|UNKNOWN_CA|PEM|KEY_", cause):
        return PaynopayError(
            f"TLS to Redis failed ({cause}): check PAYNOPAY_REDIS_CERT_FILE, _KEY_FILE and _CA_FILE"
        )
    return StoreError(f"Redis: {cause}")


def _check(partition: int, stored: bytes | None, expected: Expected) -> None:
    if (None if stored is None else int(stored)) != expected:
        raise UnexpectedCheckpointError(partition)


class RedisStore:
    def __init__(
        self, connection: Connection, timeout_seconds: float = 5, area: str = "state"
    ) -> None:
        """Workers use the area `state`. Commands build a partition in another, then move it in."""
        self._prefix = f"{connection.name}:{area}"
        self._redis = _client(connection, timeout_seconds)

    def checkpoint(self, partition: int) -> Checkpoint | None:
        with _translate_errors():
            # Checked at each recovery, as a Redis that comes back may be set up differently.
            memory = self._redis.info("memory")
            data = self._redis.hget(self._key(partition), _CHECKPOINT)
        if memory["maxmemory_policy"].startswith("allkeys"):
            raise PaynopayError(
                f"Redis may evict our state: its maxmemory-policy is {memory['maxmemory_policy']}."
                " Set it to noeviction."
            )
        return None if data is None else parse_checkpoint(data)

    def read(
        self, wanted: Mapping[int, tuple[Expected, Sequence[str]]]
    ) -> dict[int, list[bytes | None]]:
        with _translate_errors(), self._redis.pipeline(transaction=False) as pipeline:
            for partition, (_, ids) in wanted.items():
                fields = [_ACCOUNT + account_id for account_id in ids]
                pipeline.execute_command("HMGET", self._key(partition), _OFFSET, *fields)
            replies = dict(zip(wanted, pipeline.execute(), strict=True))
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
        with _translate_errors(), self._redis.pipeline() as pipeline:
            pipeline.watch(key)
            _check(partition, pipeline.hget(key, _OFFSET), expected)
            pipeline.multi()
            pipeline.execute_command("HSET", key, *fields)
            if erased:
                pipeline.hdel(key, *erased)
            pipeline.execute()

    def accounts(self, partition: int) -> Iterator[tuple[str, bytes]]:
        """Yield every account. They belong to one checkpoint only if nothing writes meanwhile."""
        with _translate_errors():
            for field, data in self._redis.hscan_iter(self._key(partition), f"{_ACCOUNT}*", 1_000):
                yield field.decode().removeprefix(_ACCOUNT), data

    def copy_to(self, other: "RedisStore", partition: int) -> None:
        """Copy a partition in one step, so that it is one checkpoint. A forgotten copy expires."""
        with _translate_errors(), self._redis.pipeline() as pipeline:
            pipeline.copy(self._key(partition), other._key(partition), replace=True)
            pipeline.expire(other._key(partition), _COPY_SECONDS)
            pipeline.execute()

    def move_to(self, other: "RedisStore", partition: int) -> None:
        with _translate_errors(), self._redis.pipeline() as pipeline:
            pipeline.persist(self._key(partition))
            pipeline.rename(self._key(partition), other._key(partition))
            pipeline.execute()

    def delete(self, partition: int) -> None:
        with _translate_errors():
            self._redis.unlink(self._key(partition))

    def _key(self, partition: int) -> str:
        return f"{self._prefix}:{partition}"
