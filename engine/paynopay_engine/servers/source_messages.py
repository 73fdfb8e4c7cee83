"""A message on one of the bank's own topics."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Place = tuple[str, int]  # a topic and a partition
NewestPosting = tuple[float, float]  # of a partition: its time, and when it was written

_SCHEMA_HEADERS = {"key": "__key_schema_id", "value": "__value_schema_id"}


class SourceMessage(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    written_at: float
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    headers_lost: bool = False  # the client gives none if the name of one is not UTF-8

    @property
    def size(self) -> int:
        in_headers = sum(len(name) + len(content or b"") + 10 for name, content in self.headers)
        return len(self.key or b"") + len(self.value or b"") + in_headers

    def framed(self, part: Literal["key", "value"]) -> bytes:
        """Give the key or value, with its schema's id in front if that came in a header.

        The last such header counts: a serialiser adds its own to those of a forwarded message.
        """
        content = (self.key if part == "key" else self.value) or b""
        for name, frame in reversed(self.headers):
            if name == _SCHEMA_HEADERS[part]:
                return (frame or b"") + content
        return content


class Passed(Struct, gc=False):
    """A partition has no more messages before this offset. Markers of transactions take some."""

    topic: str
    partition: int
    offset: int
