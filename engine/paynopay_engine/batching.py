"""Cuts a stream into batches."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

BATCH_SIZE = 1_000

One = TypeVar("One")


def in_batches(stream: Iterable[One], size: int = BATCH_SIZE) -> Iterator[list[One]]:
    remaining = iter(stream)
    while batch := list(islice(remaining, size)):
        yield batch
