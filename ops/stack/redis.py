"""One Redis server that evicts nothing, and saves only when asked or stopped cleanly."""

import socket
from collections.abc import Mapping
from pathlib import Path

from ops.stack.ports import HOST
from ops.stack.programs import REDIS
from ops.stack.server import Server

_SETTINGS = {
    "bind": HOST,
    "maxmemory-policy": "noeviction",
    "save": "",
    "appendonly": False,
    "shutdown-on-sigterm": "save",
}


class Redis(Server):
    """A server. `settings` are lines of redis.conf that override ours, read at each start.

    The snapshot is `folder / "dump.rdb"`.
    """

    def __init__(self, folder: Path | str, settings: Mapping[str, object] | None = None) -> None:
        super().__init__(folder)
        self.settings = dict(settings or {})

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    def _prepare(self) -> list[str]:
        settings = {**_SETTINGS, "port": self.port, **self.settings}
        file = self.folder / "redis.conf"
        file.write_text("".join(f"{key} {_argument(value)}\n" for key, value in settings.items()))
        return [str(REDIS.locate()), str(file)]

    def _is_ready(self) -> bool:
        with socket.create_connection((HOST, self.port), timeout=1) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))


def _argument(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) or '""'
