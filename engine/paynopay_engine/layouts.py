"""Rows of fixed size, each declared once as an annotated class.

The class gives the type checker its fields, numpy its dtype and `struct` its packer. A row is an
element of a `Table`, in Python and in compiled code alike.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numpy as np
from numpy.typing import NDArray

Int32 = Annotated[int, "<i4"]
UInt8 = Annotated[int, "u1"]
UInt16 = Annotated[int, "<u2"]
UInt32 = Annotated[int, "<u4"]
Float32 = Annotated[float, "<f4"]

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

AnyRow = TypeVar("AnyRow", bound="Row")

# By numpy's kind and size. Any other field is packed from bytes.
_STRUCT_CODES = {"b1": "?", "u1": "B", "u2": "H", "u4": "I", "i4": "i", "i8": "q", "f8": "d"}

if TYPE_CHECKING:

    class Table(np.ndarray[tuple[int], np.dtype[np.void]], Generic[AnyRow]):
        @overload  # type: ignore[override, no-overload-impl]
        def __getitem__(self, row: int, /) -> AnyRow: ...
        @overload
        def __getitem__(self, column: str, /) -> NDArray[Any]: ...
        @overload
        def __getitem__(self, rows: slice | list[int] | NDArray[Any], /) -> Self: ...
        def __iter__(self) -> Iterator[AnyRow]: ...  # type: ignore[override]
        # These copy whole rows, many times faster than an index does field by field.
        def take(self, rows: NDArray[Any], /) -> Self: ...  # type: ignore[override]
        def repeat(self, times: int, /) -> Self: ...  # type: ignore[override]

else:

    class Table(Generic[AnyRow]):
        """A numpy array of rows. The class exists only for annotations."""


class Row:
    """A plain `int`, `float` or enum takes 64 bits. `Annotated` names any other dtype."""

    dtype: ClassVar[np.dtype[np.void]]
    size: ClassVar[int]

    def __init_subclass__(cls, *, align: bool = False) -> None:
        hints = get_type_hints(cls, include_extras=True).items()
        fields = [(name, _dtype(hint)) for name, hint in hints if get_origin(hint) is not ClassVar]
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=align)))
        cls.size = cls.dtype.itemsize

    @classmethod
    def zeros(cls, count: int) -> Table[Self]:
        # For a few rows, this takes a fifth of the time of `np.zeros`.
        return np.frombuffer(bytearray(count * cls.size), cls.dtype)  # type: ignore[return-value]

    @classmethod
    def empty(cls, count: int) -> Table[Self]:
        return np.empty(count, cls.dtype)  # type: ignore[return-value]

    @classmethod
    def read(cls, data: bytes | bytearray, count: int = -1, offset: int = 0) -> Table[Self]:
        return np.frombuffer(data, cls.dtype, count, offset)  # type: ignore[return-value]

    @classmethod
    def join(cls, packed: Iterable[bytes]) -> Table[Self]:
        return cls.read(bytearray().join(packed))

    @classmethod
    def pack(cls, **values: object) -> bytes:
        """Make one row from its named fields, with the others zero."""
        row = cls.zeros(1)
        for name, value in values.items():
            row[name] = value
        return row.tobytes()

    @classmethod
    def unpack(cls, data: bytes, offset: int = 0) -> Self:
        """Copy one row into plain Python values, which are far quicker to read than numpy's."""
        row = cls()
        vars(row).update(zip(cls.dtype.names or (), cls.read(data, 1, offset).item(), strict=True))
        return row

    @classmethod
    def packer(cls, *names: str) -> struct.Struct:
        """Make a fast `pack` for these fields, which must be named in the class's own order."""
        assert cls.dtype.fields
        layout, end = "<", 0
        for name in names:
            kind, offset = cls.dtype[name], cls.dtype.fields[name][1]
            code = _STRUCT_CODES.get(f"{kind.kind}{kind.itemsize}", f"{kind.itemsize}s")
            layout, end = f"{layout}{offset - end}x{code}", offset + kind.itemsize
        return struct.Struct(f"{layout}{cls.size - end}x")


def _dtype(hint: type) -> np.dtype[np.generic]:
    if get_origin(hint) is Annotated:
        named: np.dtype[np.generic] = np.dtype(get_args(hint)[1])
        return named
    if issubclass(hint, Row):
        return hint.dtype
    return np.dtype("?" if hint is bool else "<f8" if hint is float else "<i8")


def join_bytes(parts: Iterable[bytes]) -> Bytes:
    return np.frombuffer(bytearray().join(parts), np.uint8)


def split_bytes(data: Bytes, ends: list[int]) -> Iterator[bytes]:
    return map(memoryview.tobytes, map(data.data.__getitem__, map(slice, [0, *ends], ends)))
