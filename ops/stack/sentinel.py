"""A Redis primary and its replica, watched by three Sentinels."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import redis

from ops.stack.errors import ServerFailed
from ops.stack.ports import HOST
from ops.stack.programs import REDIS
from ops.stack.redis import Redis

SERVICE = "paynopay"
_WAIT_SECONDS = 120

_Found = TypeVar("_Found")


class Sentinel(Redis):
    """One Sentinel. It keeps what it learns in its settings file, so a restart remembers."""

    def __init__(self, folder: Path, primary: Redis, down_after_ms: int) -> None:
        super().__init__(folder)
        self._file = self.folder / "sentinel.conf"
        self._file.write_text(
            f"bind {HOST}\nport {self.port}\n"
            f"sentinel monitor {SERVICE} {HOST} {primary.port} 2\n"
            f"sentinel down-after-milliseconds {SERVICE} {down_after_ms}\n"
            f"sentinel failover-timeout {SERVICE} {5 * down_after_ms}\n"
        )

    def _prepare(self) -> list[str]:
        return [str(REDIS.locate()), str(self._file), "--sentinel"]


class RedisWithSentinels:
    """The five servers, with their data under `folder`. `settings` are both Redis servers'.

    Sentinel's own default is to wait 30 s before it calls a primary down.
    """

    def __init__(
        self,
        folder: Path | str,
        settings: Mapping[str, object] | None = None,
        down_after_ms: int = 2_000,
    ) -> None:
        settings = {"repl-diskless-sync-delay": 0, **(settings or {})}
        self.servers = [Redis(Path(folder, f"redis-{n}"), settings) for n in (1, 2)]
        self.sentinels = [
            Sentinel(Path(folder, f"sentinel-{n}"), self.servers[0], down_after_ms)
            for n in (1, 2, 3)
        ]

    @property
    def url(self) -> str:
        return f"redis+sentinel://{','.join(s.address for s in self.sentinels)}/{SERVICE}/0"

    def start(self) -> Self:
        """Start all five, and return when the Sentinels could fail over."""
        first, second = self.servers
        try:
            first.start()
            self._start_replica(second, first)  # now, or Sentinels would find it 10 s later
            for sentinel in self.sentinels:
                sentinel.start()
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def primary(self) -> Redis:
        """Return the server that the Sentinels call primary, once they agree on a running one."""

        def agreed() -> Redis | None:
            ports = {state["port"] for state in self._states("sentinel_master")}
            return next((s for s in self.servers if {s.port} == ports and s.running), None)

        return _wait("a primary", agreed)

    def replica(self) -> Redis:
        primary = self.primary()
        return next(server for server in self.servers if server is not primary)

    def kill_primary(self) -> Redis:
        """Kill the primary, and return it. `primary()` then waits for the failover."""
        primary = self.primary()
        primary.kill()
        return primary

    def restart_as_replica(self, server: Redis) -> None:
        """Start a killed server again, and return when the Sentinels could fail over to it."""
        self._start_replica(server, self.primary())
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            peers = [state["num-other-sentinels"] for state in self._states("sentinel_master")]
            return set(peers) == {len(self.sentinels) - 1} and all(
                any(replica["flags"] == "slave" for replica in replicas)
                for replicas in self._states("sentinel_slaves")
            )

        _wait("the Sentinels to find the replica and each other", ready)

    def kill(self) -> None:
        for server in (*self.sentinels, *self.servers):
            server.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _start_replica(self, server: Redis, primary: Redis) -> None:
        server.settings["replicaof"] = f"{HOST} {primary.port}"
        server.start()
        _wait(
            "the replica to catch up",
            lambda: _ask(server, "info", "replication").get("master_link_status") == "up",
        )

    def _states(self, command: str) -> list[Any]:
        return [_ask(s, command, SERVICE) for s in self.sentinels if s.running]


def _ask(server: Redis, command: str, argument: str) -> Any:
    with redis.Redis(HOST, server.port, socket_timeout=5, protocol=2) as client:
        return getattr(client, command)(argument)


def _wait(what: str, found: Callable[[], _Found | None]) -> _Found:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if result := found():
                return result
        time.sleep(0.05)
    raise ServerFailed(f"Waited {_WAIT_SECONDS} s for {what}. See the servers' logs.")
