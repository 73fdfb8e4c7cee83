"""Asks the Sentinels which server is the primary."""

from typing import Any

import redis
from pydantic import FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.diagnostics.mistakes import in_plain_words
from paynopay_engine.servers.connection import secret
from paynopay_engine.servers.redis.errors import translate
from paynopay_engine.servers.store import StoreError

_PREFIX = "PAYNOPAY_REDIS_SENTINEL_"
_TIMEOUT_SECONDS = 2  # for each Sentinel in turn

Address = tuple[str, int]


class _User(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None


class Sentinels:
    """The Sentinels of one service. `options` are those of each connection, less the user."""

    def __init__(self, addresses: list[Address], service: str, options: dict[str, Any]) -> None:
        try:
            user = _User()
        except ValidationError as error:
            (field, *_), words = in_plain_words(error, _User, secret=True)[0]
            raise PaynopayError(f"{_PREFIX}{str(field).upper()}: {words}") from None
        self.addresses, self.service = addresses, service
        self._options: dict[str, Any] = options | {
            "username": user.username,
            "password": secret(user.password, user.password_file),
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
        }

    def ask(self, address: Address) -> tuple[dict[str, Any], Address]:
        """Return what one Sentinel knows of the service, and the server that it calls primary."""
        host, port = address
        name = f"Sentinel {host}:{port}"
        pool = redis.ConnectionPool(host=host, port=port, **self._options)
        client: Any = redis.Redis.from_pool(pool)
        try:
            with client:
                primary = client.sentinel_get_master_addr_by_name(self.service)
                if primary:
                    return client.sentinel_master(self.service), (primary[0].decode(), primary[1])
        except redis.RedisError as error:
            if str(error).startswith("unknown command"):
                raise PaynopayError(f"{host}:{port} is no Sentinel: check the URL") from None
            raise translate(error, name, see="redis") from None
        raise PaynopayError(f"{name} watches no service called {self.service}: check the URL")

    def discover_master(self, _: str) -> Address:
        """Return the primary, for the client's pool. Called before each new connection.

        The client's own search believes the first Sentinel, which may have missed a failover, and
        cannot tell a refused password from an outage.
        """
        answers, failures = [], []
        for address in self.addresses:
            try:
                state, primary = self.ask(address)
                answers.append((state["config-epoch"], primary))
            except PaynopayError as failure:
                failures.append(failure)
        if answers:
            return max(answers)[1]
        if all(isinstance(failure, StoreError) for failure in failures):
            raise StoreError(f"no Sentinel answers. {failures[0]}")
        raise next(failure for failure in failures if not isinstance(failure, StoreError))
