"""The processes of paynopay that the soak runs, and what their logs and endpoints say."""

import json
import re
import signal
import sys
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from ops.stack.freezing import freeze
from ops.stack.parent_death import start_with_parent_death

PAYNOPAY = Path(sys.executable).with_name("paynopay")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Process:
    def __init__(self, arguments: Sequence[str], log: Path) -> None:
        self.name, self.log = log.stem, log
        command = [str(PAYNOPAY), *arguments]
        self.process = start_with_parent_death(command, log.parent, log)

    def said(self, pattern: str) -> list[str]:
        return re.findall(pattern, self.log.read_text(errors="replace"))

    def freeze(self) -> None:
        freeze(self.process)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class ApiProcess(Process):
    def __init__(self, options: Sequence[str], log: Path) -> None:
        super().__init__(["api", "--port=0", *options], log)

    @property
    def url(self) -> str | None:
        return next(iter(self.said(r"is at (http://\S+)")), None)


class WorkerProcess(Process):
    def __init__(self, options: Sequence[str], log: Path) -> None:
        super().__init__(["serve", "--metrics-port=0", *options], log)

    @property
    def assignments(self) -> list[list[int]]:
        return [json.loads(found) for found in self.said(r"assigned partitions (\[.*\])")]

    @property
    def partitions(self) -> list[int]:
        return [[], *self.assignments][-1]

    def faults(self, pattern: str = "") -> int:
        return len(self.said(f"{pattern}.*; recovering"))

    def ready(self) -> bool:
        urls = self.said(r"(http://\S+)/metrics")
        if not urls:
            return False
        try:
            with _DIRECT.open(f"{urls[0]}/readyz", timeout=60):
                return True
        except OSError:  # a 503 among them
            return False
