"""The bundles topic, by which a bundle reaches every worker. Each is cut into parts that fit it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal
from uuid import uuid4

from msgspec import DecodeError, Struct, msgpack

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import POLICY_FILE
from paynopay_engine.bundle.files import bundle_of, id_of
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Bundle, BundleUnusableError
from paynopay_engine.servers.log import Log, read_span

_PART_BYTES = 512 * 1024


class BundleLoadError(PaynopayError):
    """A bundle is in the log, and fails to load here. Another worker may well load it."""


class _Contents(Struct):
    files: dict[str, bytes]
    trained_metrics: bytes


class _Part(Struct):
    format_version: Literal[1]
    copy: str  # two writers may send one bundle at once, and either may stop half-way
    is_last: bool
    data: bytes


def messages_for(bundle: Bundle) -> Iterator[bytes]:
    whole, copy = msgpack.encode(_Contents({**bundle.files}, bundle.trained_metrics)), uuid4().hex
    for start in range(0, len(whole), _PART_BYTES):
        end = start + _PART_BYTES
        yield msgpack.encode(_Part(1, copy, end >= len(whole), whole[start:end]))


class LoggedBundles:
    """Finds a bundle among those at hand, or else in the topic. Any call may raise LogError.

    An id is a hash of the contents, so a message that is damaged or forged stands for no bundle.
    """

    def __init__(self, log: Log, at_hand: BundleRegistry) -> None:
        self._log, self._at_hand = log, at_hand
        self._places: dict[str, tuple[str, range]] = {}  # by id: its first whole copy, and where
        self._read_to = 0

    def __call__(self, bundle_id: str) -> Bundle:
        try:
            return self._at_hand(bundle_id)
        except BundleUnusableError as lacking:
            if not self.holds(bundle_id):
                raise BundleUnusableError(f"{lacking}. It is not in the bundles topic") from None
        copy, span = self._places[bundle_id]
        contents = _contents([part for _, part in self._parts(span) if part.copy == copy])
        try:
            bundle = bundle_of(
                contents.files, contents.trained_metrics, Path(f"bundle {bundle_id}")
            )
        except PaynopayError as error:
            raise BundleLoadError(str(error)) from None
        self._at_hand.keep(bundle)
        return bundle

    def put(self, bundle: Bundle) -> None:
        if not self.holds(bundle.id):
            self._log.write("bundles", messages_for(bundle))
        self._at_hand.keep(bundle)

    def find_and_share(self, bundle_id: str) -> Bundle:
        """Find a bundle for a worker, which must not follow one that the others cannot find."""
        self.put(bundle := self(bundle_id))
        return bundle

    def holds(self, bundle_id: str) -> bool:
        if bundle_id not in self._places:
            self._read_on()
        return bundle_id in self._places

    def _read_on(self) -> None:
        span, begun = self._log.span("bundles", 0), defaultdict[str, dict[int, _Part]](dict)
        for offset, part in self._parts(range(max(span.start, self._read_to), span.stop)):
            begun[part.copy][offset] = part
            if part.is_last:
                parts = begun.pop(part.copy)
                with suppress(DecodeError):
                    if POLICY_FILE in (files := _contents(list(parts.values())).files):
                        place = part.copy, range(min(parts), offset + 1)
                        self._places.setdefault(id_of(files), place)
        self._read_to = min(map(min, begun.values()), default=span.stop)

    def _parts(self, span: range) -> Iterator[tuple[int, _Part]]:
        with closing(read_span(self._log, "bundles", 0, span)) as messages:
            for offset, _, data in messages:
                with suppress(DecodeError):
                    yield offset, msgpack.decode(data, type=_Part)


def _contents(parts: list[_Part]) -> _Contents:
    return msgpack.decode(b"".join(part.data for part in parts), type=_Contents)
