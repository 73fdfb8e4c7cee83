"""The ids of an account's recent postings, kept exactly."""

from msgspec import Struct

# UTF-8 has neither byte, so no id can hold one.
_DAY, _END = b"\xfe", b"\xff"


class RecentIds(Struct, array_like=True, gc=False):
    """Past days are one string of bytes, which is far quicker to load and save than a dict.

    Each day there is _DAY, its number and _END, and then each of its ids and _END.
    """

    today: dict[str, bool] = {}
    earlier: bytes = b""
    count: int = 0

    def __contains__(self, key: str) -> bool:
        return key in self.today or _END + key.encode() + _END in self.earlier

    def add(self, key: str) -> None:
        self.today[key] = True
        self.count += 1

    def close_day(self, day: int, oldest_kept: int) -> None:
        packed = self.earlier
        if self.today:
            packed += _END.join([_DAY + b"%d" % day, *map(str.encode, self.today), b""])
            self.today = {}
        start = 0
        while (
            start < len(packed) and int(packed[start + 1 : packed.index(_END, start)]) < oldest_kept
        ):
            end = packed.find(_DAY, start + 1) % (len(packed) + 1)  # the last day runs to the end
            self.count -= packed.count(_END, start, end) - 1
            start = end
        self.earlier = packed[start:]
