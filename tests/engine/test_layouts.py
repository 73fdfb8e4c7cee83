import struct
from typing import Annotated

import pytest

from paynopay_engine.layouts import Int32, Row


class Inner(Row):
    code: Annotated[int, "u1"]
    flag: bool


class Outer(Row):
    amount_minor: int
    inner: Inner
    day: Int32
    time: float


def test_a_packer_puts_each_named_field_where_the_dtype_has_it_and_zeroes_the_rest():
    packed = Outer.packer("inner", "time").pack(b"\7\1", 0.5)
    assert packed == struct.pack("<qB?id", 0, 7, True, 0, 0.5)
    assert packed == Outer.pack(time=0.5, inner=(7, True))
    assert (Outer.unpack(packed).time, Outer.read(packed)[0].inner.code) == (0.5, 7)


def test_a_packer_refuses_fields_that_are_out_of_order():
    with pytest.raises(struct.error):
        Outer.packer("day", "amount_minor")
