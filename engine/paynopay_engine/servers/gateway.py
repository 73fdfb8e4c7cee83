"""What the API needs of Kafka: to write the bank's events, and to hear the workers' answers."""

import threading
from collections.abc import Callable
from typing import Protocol

from paynopay_engine.servers.log import Log

Landed = Callable[[int | None], None]  # given the event's offset, or None if that is not known
Hear = Callable[[bytes], None]  # given an answer


class Gateway(Protocol):
    @property
    def log(self) -> Log: ...

    @property
    def problem(self) -> str | None:
        """Why no answer can come just now, if that is known."""

    def send(self, partition: int, account_id: str, event: bytes, landed: Landed) -> None:
        """Queue an event, and later call `landed` on any thread.

        Does not block. Raises LogError if it was not queued, and so cannot reach the log.
        """

    def run(self, hear: Hear, stop: threading.Event) -> None:
        """Pass on new answers until told to stop. Some may be missed during an outage.

        Called once, on a thread of its own. Raises PaynopayError if a permission is missing.
        """
