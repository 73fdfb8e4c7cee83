"""A debit that was booked and then reversed has bounced: it is a returned item."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_training.data.importing.entry import Entry

_WINDOW_US = REPEAT_WINDOW_DAYS * 86_400 * 10**6  # as the engine looks back for a reversal's debit


def find_bounces(postings: Sequence[Entry]) -> dict[int, int]:
    """Give the place of each customer's debit that was reversed, and that of its reversal."""
    debits, pairs = defaultdict[int, list[int]](list), {}
    for _, group in groupby(range(len(postings)), lambda place: postings[place].time_us):
        # Rows of one time may be in any order, so their debits come first.
        for place in sorted(group, key=lambda place: postings[place].amount_minor > 0):
            row = postings[place]
            if row.amount_minor < 0:
                debits[-row.amount_minor].append(place)
            elif row.category == "reversal" and (alike := debits[row.amount_minor]):
                recent = [at for at in alike if _may_undo(row, postings[at])]
                if recent:
                    alike.remove(debit := max(recent, key=lambda at: _merit(postings, at, place)))
                    pairs[debit] = place
    return {debit: place for debit, place in pairs.items() if postings[debit].is_customers_debit}


def _may_undo(reversal: Entry, debit: Entry) -> bool:
    """Cash that was handed over does not come back unpaid."""
    is_cash = debit.item_type == "cash_withdrawal" != reversal.item_type
    is_recent = reversal.time_us - debit.time_us <= _WINDOW_US
    return is_recent and (not is_cash or _share_an_id(reversal, debit))


def _share_an_id(reversal: Entry, debit: Entry) -> bool:
    return bool(reversal.reference) and debit.reference == reversal.reference


def _merit(postings: Sequence[Entry], debit: int, reversal: int) -> tuple[int, ...]:
    one, undoing = postings[debit], postings[reversal]
    overdrew, is_alike = one.balance_minor < 0, one.item_type == undoing.item_type
    return _share_an_id(undoing, one), overdrew, is_alike, debit < reversal, debit


def as_returned(postings: Sequence[Entry], pairs: dict[int, int]) -> list[Entry]:
    """Make each pair one returned item, and take its money out of the balances in between."""
    reversals = set(pairs.values())
    undone = [
        row.amount_minor * (at in pairs or at in reversals) for at, row in enumerate(postings)
    ]
    return [
        row._replace(
            balance_minor=row.balance_minor - before_minor,
            kind="returned" if place in pairs else row.kind,
        )
        for place, (row, before_minor) in enumerate(
            zip(postings, accumulate(undone, initial=0), strict=False)
        )
        if place not in reversals
    ]
