"""What the API needs of Kafka: to write the bank's events, and to hear from the workers."""

import threading
from collections.abc import Callable
from typing import Protocol

from paynopay_engine.servers.log import Log, Message, Topic

Landed = Callable[[int | None], None]  # given the event's offset, or None if that is not known
Hear = Callable[[Topic, bytes], None]  # given an answer or a reply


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

    def fetch(self, topic: Topic, partition: int, span: range, deadline: float) -> list[Message]:
        """Read the committed messages at a few offsets, all of which the topic must have reached.

        Called on any thread. Blocks; raises LogError, or TimeoutError at the monotonic deadline.
        """

    def run(self, hear: Hear, stop: threading.Event) -> None:
        """Pass on all that the workers have written since the gateway was made, until stopped.

        Called once, on a thread of its own. Raises PaynopayError if a permission is missing.
        """


def workers_write_to(log: Log) -> list[tuple[Topic, int]]:
    """List the partitions that a gateway listens to."""
    answers: list[tuple[Topic, int]] = [("answers", number) for number in range(log.partitions)]
    return [*answers, ("replies", 0)]
