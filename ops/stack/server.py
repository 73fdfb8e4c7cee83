"""The life of one server process: start, wait until ready, freeze, stop."""

import signal
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from pwd import struct_passwd
from typing import Self

from ops.stack.errors import ServerFailed
from ops.stack.freezing import freeze
from ops.stack.parent_death import start_with_parent_death
from ops.stack.ports import HOST, is_free, remembered_port

_START_SECONDS = 180
_STOP_SECONDS = 60
_LOG_LINES_SHOWN = 15


class Server(ABC):
    """A server with its settings, data and log in `folder`. A restart keeps its port and data."""

    _stop_signal = signal.SIGTERM
    _account: struct_passwd | None = None  # whom root runs it as

    def __init__(self, folder: Path | str) -> None:
        self.name = type(self).__name__
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / f"{self.name.lower()}.log"
        self.port = remembered_port(self.folder / f"{self.name.lower()}.port")
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Fetch the program, write its settings, and return its command line."""

    @abstractmethod
    def _is_ready(self) -> bool:
        """Say whether the server takes requests. An OSError means not yet."""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        return self._started().pid

    def start(self) -> Self:
        """Start the server, and return when it is ready for requests."""
        if not self.running:
            self.launch()
            self.wait_until_ready()
        return self

    def launch(self) -> None:
        """Start the process without waiting, for a server that needs its peers to get ready."""
        command = self._prepare()
        if not is_free(self.port):
            raise ServerFailed(
                f"{self.name} cannot start: {self.address} is in use. Stop what listens there."
            )
        self._process = start_with_parent_death(command, self.folder, self.log, self._account)

    def wait_until_ready(self) -> None:
        try:
            self._poll_until_ready()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly, even when frozen. Kill it if that takes over a minute."""
        if self._process is None:
            return
        try:
            self._process.send_signal(self._stop_signal)
            self.thaw()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        freeze(self._started())

    def thaw(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def check(self) -> None:
        """Raise ServerFailed, with the end of the log, if the process has ended."""
        code = self._started().poll()
        if code is not None:
            raise self._failure(
                f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
            )

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise ServerFailed(f"{self.name} has not been started. Call start() first.")
        return self._process

    def _poll_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check()
            with suppress(OSError):
                if self._is_ready():
                    return
            time.sleep(0.05)
        raise self._failure(f"was not ready after {_START_SECONDS} s")

    def _failure(self, what: str) -> ServerFailed:
        lines = self.log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        return ServerFailed("\n  ".join([f"{self.name} {what}. See {self.log}, ending:", *lines]))
