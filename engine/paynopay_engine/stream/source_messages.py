"""A message on one of the bank's own topics."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Place = tuple[str, int]  # a topic and a partition


class SourceMessage(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    written_at: float
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()

    @property
    def size(self) -> int:
        in_headers = sum(len(name) + len(content or b"") + 10 for name, content in self.headers)
        return len(self.key or b"") + len(self.value or b"") + in_headers

    def framed(self, part: Literal["key", "value"]) -> bytes:
        """Give the key or value, with its schema's id in front if that came in a header."""
        content = (self.key if part == "key" else self.value) or b""
        for name, frame in self.headers:
            if name == f"__{part}_schema_id" and frame:
                return frame + content
        return content


class Passed(Struct, gc=False):
    """A partition has no more messages before this offset. Markers of transactions take some."""

    topic: str
    partition: int
    offset: int
