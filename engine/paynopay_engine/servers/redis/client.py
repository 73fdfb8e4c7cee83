"""Connects to the primary that a URL names, directly or through Sentinels."""

import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool, SentinelManagedConnection

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection, secret
from paynopay_engine.servers.redis.errors import CLUSTER, SENTINEL, translate
from paynopay_engine.servers.redis.sentinel import Address, Sentinels
from paynopay_engine.servers.store import StoreError

# Strict, as the client is not: it takes part of a password that holds a / for the host and port,
# a missing host for this machine, and an option that turns the certificate's check off.
_HOST = r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?"
_URL = re.compile(
    r"redis(?P<tls>s)?(?P<sentinel>\+sentinel)?://((?P<user>[^/?#\s]*)@)?"
    rf"(?P<hosts>{_HOST}(?(sentinel)(,{_HOST})*))"
    r"(?(sentinel)/(?P<service>[\w.-]+))(/(?P<db>\d*))?"
)
_BAD_URL = (
    "the Redis URL is not like redis://HOST:PORT/DB or redis+sentinel://HOST:PORT,…/SERVICE/DB"
    " (rediss for TLS), with no ?options. Percent-encode a password in it, or use"
    " PAYNOPAY_REDIS_PASSWORD_FILE."
)
_PORT, _SENTINEL_PORT = 6379, 26379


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


class _TlsSentinelConnection(SentinelManagedConnection, _TlsConnection):
    pass


class Client:
    """Connections to the primary. Nothing is sent before the first use."""

    def __init__(self, connection: Connection, timeout_seconds: float) -> None:
        if not connection.redis:
            raise PaynopayError(
                "name the Redis server: --redis redis://HOST:PORT, or PAYNOPAY_REDIS"
            )
        if not (url := _URL.fullmatch(connection.redis.get_secret_value().strip())):
            raise PaynopayError(_BAD_URL)
        addresses = [
            _address(host, _SENTINEL_PORT if url["sentinel"] else _PORT)
            for host in url["hosts"].split(",")
        ]
        common = {
            "retry": Retry(NoBackoff(), 0),  # by default a write that timed out is sent again
            "protocol": 2,
            **_tls(connection, bool(url["tls"])),
        }
        username, _, password = map(unquote, (url["user"] or "").partition(":"))
        otherwise = secret(connection.redis_password, connection.redis_password_file)
        options: dict[str, Any] = common | {
            "db": int(url["db"] or 0),
            "username": username or connection.redis_username,
            "password": password or otherwise,
            "socket_timeout": timeout_seconds,
            "socket_connect_timeout": timeout_seconds,
            "redis_connect_func": self._greet,
        }
        self.sentinels = Sentinels(addresses, url["service"], common) if url["sentinel"] else None
        if self.sentinels:
            if url["tls"]:
                options["connection_class"] = _TlsSentinelConnection
            self._pool: Any = SentinelConnectionPool(url["service"], self.sentinels, **options)  # type: ignore[no-untyped-call]
        else:
            self._pool = redis.ConnectionPool(host=addresses[0][0], port=addresses[0][1], **options)
        self._redis = redis.Redis.from_pool(self._pool)
        # Changes when the server restarts or another takes over, either of which may lose writes.
        self.history: object = None

    @contextmanager
    def use(self) -> Iterator[Any]:
        """Lend redis-py's client, and translate its errors.

        A fault closes the connections, since the primary is looked up only for a new one.
        """
        try:
            yield self._redis
        except redis.RedisError as error:
            self._pool.disconnect(inuse_connections=False)
            raise translate(error) from None
        except NotPrimaryError:
            self._pool.disconnect(inuse_connections=False)
            raise

    def _greet(self, link: Any) -> None:
        link.on_connect()
        link.send_command("INFO")
        info = self._redis.response_callbacks["INFO"](link.read_response())
        if info.get("cluster_enabled"):
            raise PaynopayError(CLUSTER)
        if "sentinel_masters" in info:
            raise PaynopayError(SENTINEL)
        require_primary(info)
        self.history = info.get("run_id"), info.get("master_replid")


class NotPrimaryError(StoreError):
    """The server is a replica, as a primary is after a failover."""


def require_primary(info: Mapping[str, Any]) -> None:
    if info["role"] != "master":
        raise NotPrimaryError(
            "Redis is a replica. Unless a failover is under way, name the primary or the Sentinels"
            " in the URL"
        )


def _address(host: str, default_port: int) -> Address:
    try:
        parts = urlsplit(f"//{host}")
        name = parts.hostname or ""
        name.encode("idna")  # or the first connection fails on it
        return name, parts.port or default_port
    except ValueError:  # its message may quote a password
        raise PaynopayError(_BAD_URL) from None


def _tls(connection: Connection, wanted: bool) -> dict[str, Any]:
    files = {
        "ssl_ca_certs": connection.redis_ca_file,
        "ssl_certfile": connection.redis_cert_file,
        "ssl_keyfile": connection.redis_key_file,
    }
    given = {key: str(value) for key, value in files.items() if value}
    if given and not wanted:
        raise PaynopayError("Redis certificates are set, so its URL must begin with rediss://")
    return {"connection_class": _TlsConnection, **given} if wanted else {}
