"""The halts topic, and what it says now."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import DecodeError

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Approvers
from paynopay_contracts.halts import Halt, HaltsMessage, Resume, parse_halts_message
from paynopay_engine.governance.approval import next_number, refusal, release_refusal
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers.log import Log, LogError, read_span

logger = logging.getLogger(__name__)

MAX_AGE_SECONDS = 1.0  # no batch is decided on an older reading of the topic
LOST = (
    "the halts topic was deleted, or has lost messages, and a halt may have been among them. Stop"
    " the workers, delete the topic if it is there, run `paynopay state repair --new-topics`, and"
    " then `paynopay halt` if one stood"
)
_READ_EVERY_SECONDS = 0.4
_TRIES = 3


class Halts:
    """Reads the topic in order, and passes over what lacks its signatures."""

    def __init__(self, log: Log, clock: Callable[[], float] = time.monotonic) -> None:
        self._log, self._clock, self._reading = log, clock, threading.Lock()
        self._read_at: float | None = None
        self._read_to = 0
        self.accepted: list[HaltsMessage] = []
        self.last_switch: Halt | Resume | None = None
        self.approvers: Approvers | None = None

    @property
    def next_number(self) -> int:
        """That of the next halt or resume."""
        return next_number(self.approvers, [self.last_switch])

    def is_halted(self) -> bool:
        """Raises LogError if the topic cannot be read: a halt may be on it."""
        for _ in range(_TRIES):
            if self._read_at is not None and abs(self._clock() - self._read_at) <= MAX_AGE_SECONDS:
                return isinstance(self.last_switch, Halt)
            self.read()
        raise LogError("Kafka: the halts topic is too slow to read")

    def read(self) -> "Halts":
        """Catch up with the topic's end."""
        with self._reading:
            began, span = self._clock(), self._log.span("halts", 0)
            if not span.start <= self._read_to <= span.stop:
                raise PaynopayError(LOST)
            for offset, _, data in read_span(
                self._log, "halts", 0, range(self._read_to, span.stop)
            ):
                self._take(offset, data)
                self._read_to = offset + 1
            self._read_to, self._read_at = span.stop, began
        return self

    def keep_reading(self, stop: threading.Event) -> None:
        """Run this on a thread, so that `is_halted` need not wait. That reports any fault."""
        while not stop.wait(_READ_EVERY_SECONDS):
            with suppress(PaynopayError):
                self.read()

    def _refusal(self, message: HaltsMessage) -> str | None:
        if isinstance(message, Approvers):
            return release_refusal(message, Releases(approvers=self.approvers))
        return refusal(message, self.approvers, self.next_number, needed=1)

    def _take(self, offset: int, data: bytes) -> None:
        try:
            why = self._refusal(message := parse_halts_message(data))
        except (DecodeError, UnicodeDecodeError, RecursionError):
            why = "it is no halt, resume or list of approvers"
        if why:
            logger.warning("offset %d of the halts topic changes nothing: %s", offset, why)
            return
        self.accepted.append(message)
        if isinstance(message, Approvers):
            self.approvers = message
        else:
            self.last_switch = message
