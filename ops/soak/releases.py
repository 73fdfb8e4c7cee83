"""An operator who halts, tries challengers and rolls back during faults, by the real commands."""

import subprocess
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from ops.soak.process import PAYNOPAY
from paynopay_contracts.manifest import POLICY_FILE
from paynopay_engine.bundle.files import load_bundle, write_bundle

_PATIENCE_SECONDS = 300


class Operator:
    def __init__(self, bundle: Path, folder: Path, kafka: list[str], redis: str) -> None:
        """`kafka` are the options that name the brokers and the deployment."""
        self._bundle, self._folder, self._kafka, self._redis = bundle, folder, kafka, redis
        self._commands = self._in_turn()
        self._command: list[str] | None = None  # until it has surely reached the log
        self._running: subprocess.Popen[str] | None = None

    def begin_next(self) -> str:
        """Start a command beside a fault, which may well make it fail."""
        self._command = self._command or next(self._commands)
        self._running = self._start(self._command)
        return " ".join(word for word in self._command[:3] if not word.startswith(("/", "--redis")))

    def finish(self) -> str | None:
        """Once the fault is over, repeat a command that it kept out of the log. Give any error."""
        assert self._running
        said, _ = self._running.communicate(timeout=_PATIENCE_SECONDS)
        if self._command and self._running.returncode and "not confirmed" not in said:
            self._running = self._start(self._command)
            said, _ = self._running.communicate(timeout=_PATIENCE_SECONDS)
            if self._running.returncode and "no earlier bundle" not in said:
                return said
        self._command = None
        return None

    def resume(self) -> None:
        self._start(["resume"]).communicate(timeout=_PATIENCE_SECONDS)

    def close(self) -> None:
        if self._running:
            self._running.kill()
            self._running.communicate()

    def _start(self, command: list[str]) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [str(PAYNOPAY), *command, "--yes", *self._kafka],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _in_turn(self) -> Iterator[list[str]]:
        for number in count(1, 2):
            yield ["promote", "--share=30%", self._stricter(number), self._redis]
            yield ["halt"]
            yield ["promote", self._stricter(number + 1), self._redis]
            yield ["resume"]
            yield ["rollback", self._redis]

    def _stricter(self, number: int) -> str:
        """Write a bundle that no worker has been given."""
        first, folder = load_bundle(self._bundle), self._folder / f"release-{number}"
        rule = f'id = "release"\nwhen = "amount_minor > {190_00 - number}"\naction = "return"'
        folder.mkdir(exist_ok=True)
        model = (first.model.manifest, first.model.onnx) if first.model else None
        write_bundle(folder, f"{first.files[POLICY_FILE].decode()}\n[[rule]]\n{rule}\n", model)
        return str(folder)
