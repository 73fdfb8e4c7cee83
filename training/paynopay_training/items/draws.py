"""A number for each account that follows from its id, by which accounts are shared out and sampled.

polars has a hash, but that may differ between its releases and between machines.
"""

import numpy as np
import polars as pl

from paynopay_engine.core import kernel
from paynopay_engine.layouts import Bytes, Integers
from paynopay_training.models.arrays import IntArray

DRAWS = range(2**32)


def draws_of(account_ids: pl.Series) -> IntArray:
    draws = np.empty(len(account_ids), np.int64)
    text = np.frombuffer(bytearray(account_ids.str.join().item().encode()), np.uint8)
    _hash(text, account_ids.str.len_bytes().to_numpy().astype(np.int64), draws)
    return draws


def within(table: pl.DataFrame, draws: range) -> pl.DataFrame:
    own = draws_of(table["account_id"])
    return table.filter((own >= draws.start) & (own < draws.stop))


def piece_of(draws: range, number: int, pieces: int) -> range:
    """Cut a range evenly, so that `draw * pieces // 2**32` numbers a piece of the whole."""
    return draws[-(-len(draws) * number // pieces) : -(-len(draws) * (number + 1) // pieces)]


@kernel
def _hash(text: Bytes, lengths: Integers, draws: Integers) -> None:
    """FNV-1a, and then stirred so that the high bits tell apart ids that differ at the end."""
    start = 0
    for row, length in enumerate(lengths):
        draw = 0x811C9DC5
        for byte in text[start : start + length]:
            draw = (draw ^ byte) * 0x01000193 & 0xFFFFFFFF
        for _ in range(2):
            draw = (draw ^ draw >> 16) * 0x045D9F3B & 0xFFFFFFFF
        draws[row], start = draw ^ draw >> 16, start + length
