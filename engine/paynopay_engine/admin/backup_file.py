"""A backup of the checkpoints: gzipped JSON Lines, with each account as it is stored.

The lines after the header hold messages of the release topics, and the rest hold the partitions.
"""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.outputs import whole_file
from paynopay_engine.servers.log import TOPICS, ReleaseTopic
from paynopay_engine.servers.store import Checkpoint, DamagedCheckpointError, parse_checkpoint

BACKUP_FORMAT = 6
_ACCOUNTS_A_LINE = 500
# Past these a line is no backup's, and reading it could take gigabytes. The largest account fits.
_MOST_LINE_BYTES, _MOST_LINE_VALUES = 128 * 2**20, 2_000_000


class Header(msgspec.Struct):
    paynopay_backup: int
    name: str = ""
    final: bool = False  # an export: no event came after it
    release_messages: int = 0


class ReleaseMessage(msgspec.Struct):
    topic: ReleaseTopic
    message: bytes


class _Line(msgspec.Struct):
    partition: int
    checkpoint: msgspec.Raw
    accounts: dict[str, bytes]


WritePartition = Callable[[int, Checkpoint, Iterable[tuple[str, bytes]]], int]


@contextmanager
def writing_backup(
    path: Path, name: str, releases: Sequence[ReleaseMessage] = (), *, final: bool = False
) -> Iterator[WritePartition]:
    """Give a function that writes a partition and counts its accounts. An error leaves no file."""
    with whole_file(path, private=True) as file, gzip.open(file, "wb", compresslevel=1) as stream:

        def write(
            partition: int, checkpoint: Checkpoint, accounts: Iterable[tuple[str, bytes]]
        ) -> int:
            head, count, remaining = msgspec.Raw(msgspec.json.encode(checkpoint)), 0, iter(accounts)
            stream.write(msgspec.json.encode(_Line(partition, head, {})) + b"\n")
            while some := _a_line_of(remaining):
                stream.write(msgspec.json.encode(_Line(partition, head, some)) + b"\n")
                count += len(some)
            return count

        for line in (Header(BACKUP_FORMAT, name, final, len(releases)), *releases):
            stream.write(msgspec.json.encode(line) + b"\n")
        yield write


def _a_line_of(accounts: Iterator[tuple[str, bytes]]) -> dict[str, bytes]:
    some, size = {}, 0
    for account_id, data in islice(accounts, _ACCOUNTS_A_LINE):
        some[account_id], size = data, size + len(data)
        if size > _MOST_LINE_BYTES // 16:
            break
    return some


def read_header(path: Path) -> Header:
    with _reading(path) as stream:
        return _header(path, stream)


def read_release_messages(path: Path) -> list[ReleaseMessage]:
    with _reading(path) as stream:
        return _release_messages(stream, _header(path, stream))


def _release_messages(stream: gzip.GzipFile, header: Header) -> list[ReleaseMessage]:
    lines = (stream.readline(_MOST_LINE_BYTES) for _ in range(header.release_messages))
    return [msgspec.json.decode(line, type=ReleaseMessage) for line in lines]


def read_backup(path: Path, name: str) -> Iterator[tuple[int, Checkpoint, dict[str, bytes]]]:
    """Yield each partition's checkpoint, again and again, with some of its accounts each time."""
    with _reading(path) as stream:
        header = _header(path, stream)
        if (own := header.name) != name:
            raise PaynopayError(
                f"{path} is a backup of {own}, not of {name}. To move it, use `state import`."
            )
        _release_messages(stream, header)
        while text := stream.readline(_MOST_LINE_BYTES):
            if len(text) == _MOST_LINE_BYTES or text.count(b",") > _MOST_LINE_VALUES:
                raise msgspec.DecodeError("a line is larger than any that paynopay writes")
            line = msgspec.json.decode(text, type=_Line)
            checkpoint = parse_checkpoint(bytes(line.checkpoint))
            if not (
                0 <= line.partition < checkpoint.partitions
                and len(checkpoint.offsets) == len(TOPICS)
            ):
                raise msgspec.DecodeError(f"partition {line.partition} does not fit its checkpoint")
            yield line.partition, checkpoint, line.accounts


@contextmanager
def _reading(path: Path) -> Iterator[gzip.GzipFile]:
    try:
        with gzip.open(path) as stream:
            yield stream
    except RecursionError:
        raise PaynopayError(f"{path} is not a backup: it is nested too deeply") from None
    except (
        EOFError,
        gzip.BadGzipFile,
        zlib.error,
        UnicodeDecodeError,
        msgspec.DecodeError,
        DamagedCheckpointError,
    ) as error:
        raise PaynopayError(f"{path} is not a whole backup: {error}") from None


def _header(path: Path, stream: gzip.GzipFile) -> Header:
    header = msgspec.json.decode(stream.readline(4_096), type=Header)
    if header.paynopay_backup > BACKUP_FORMAT:
        raise PaynopayError(f"{path} is from a newer release: upgrade paynopay")
    return header
