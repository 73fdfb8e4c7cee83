"""A backup of the checkpoints: gzipped JSON Lines, with each account as it is stored."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.outputs import whole_file
from paynopay_engine.stream.store import Checkpoint, parse_checkpoint

BACKUP_FORMAT = 2
_ACCOUNTS_A_LINE = 500


class _Header(msgspec.Struct):
    paynopay_backup: int
    name: str = ""


class _Line(msgspec.Struct):
    partition: int
    checkpoint: msgspec.Raw
    accounts: dict[str, bytes]


WritePartition = Callable[[int, Checkpoint, Iterable[tuple[str, bytes]]], int]


@contextmanager
def writing_backup(path: Path, name: str) -> Iterator[WritePartition]:
    """Give a function that writes a partition and counts its accounts. An error leaves no file."""
    with whole_file(path, private=True) as file, gzip.open(file, "wb", compresslevel=1) as stream:

        def write(
            partition: int, checkpoint: Checkpoint, accounts: Iterable[tuple[str, bytes]]
        ) -> int:
            head, count, remaining = msgspec.Raw(msgspec.json.encode(checkpoint)), 0, iter(accounts)
            stream.write(msgspec.json.encode(_Line(partition, head, {})) + b"\n")
            while some := dict(islice(remaining, _ACCOUNTS_A_LINE)):
                stream.write(msgspec.json.encode(_Line(partition, head, some)) + b"\n")
                count += len(some)
            return count

        stream.write(msgspec.json.encode(_Header(BACKUP_FORMAT, name)) + b"\n")
        yield write


def read_backup(path: Path, name: str) -> Iterator[tuple[int, Checkpoint, dict[str, bytes]]]:
    """Yield each partition's checkpoint, again and again, with some of its accounts each time."""
    try:
        with gzip.open(path) as stream:
            header = msgspec.json.decode(stream.readline(), type=_Header)
            if header.paynopay_backup > BACKUP_FORMAT:
                raise PaynopayError(f"{path} is from a newer release: upgrade paynopay")
            if header.name != name:
                raise PaynopayError(f"{path} is a backup of {header.name}, not of {name}")
            for text in stream:
                line = msgspec.json.decode(text, type=_Line)
                yield line.partition, parse_checkpoint(bytes(line.checkpoint)), line.accounts
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
        raise PaynopayError(f"{path} is not a whole backup: {error}") from None
