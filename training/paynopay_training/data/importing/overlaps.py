"""Rows that were given twice, in one file or in extracts that overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from paynopay_training.data.importing.entry import NO_BALANCE, Entry
from paynopay_training.data.importing.tally import Tally


def once_each(rows: Sequence[Entry], tally: Tally) -> Iterator[Entry]:
    """Take one account's rows by time, and give them oldest first, without the copies."""
    for _, group in groupby(rows, attrgetter("time_us")):
        together = list(group)
        yield from together if len(together) == 1 else _merged(together, tally)


def _merged(together: list[Entry], tally: Tally) -> Iterator[Entry]:
    """Equal rows in one file are two payments, so a row is kept as often as any file has it."""
    files = [list(rows) for _, rows in groupby(together, attrgetter("source"))]
    kept: defaultdict[object, list[Entry]] = defaultdict(list)
    # Where a day's last row alone has a balance, each file may end the day on another row.
    gaps = [sum(row.balance_minor == NO_BALANCE for row in rows) for rows in files]
    # The fullest file goes first: it has the best view of the order.
    for rows, _ in sorted(zip(files, gaps, strict=True), key=lambda one: (-len(one[0]), one[1])):
        source = tally.sources[rows[0].source]
        met: defaultdict[object, int] = defaultdict(int)
        identified: dict[object, Entry] = {}
        for entry in reversed(rows) if source.newest_first else rows:
            balance_minor = None if any(gaps) else entry.balance_minor
            key = (entry.kind, entry.amount_minor, entry.posting_id or balance_minor)
            original = entry
            if entry.posting_id:
                original = identified.setdefault((key, entry.balance_minor), entry)
            if original is entry:
                if met[key] == len(kept[key]):
                    kept[key].append(entry)
                original = kept[key][met[key]]
                met[key] += 1
            if original is entry:
                yield entry
            else:
                cause = f"repeats {tally.sources[original.source].path}, line {original.line}"
                tally.set_aside(source, entry.line, cause, entry.account_id)
