"""A debit that was booked and then reversed has bounced: it is a returned item."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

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
            elif row.category == "reversal":
                amounts = {row.amount_minor, max(row.amount_minor, row.gross_minor or 0)}
                alike = (at for minor in amounts for at in debits[minor])
                if recent := [at for at in alike if _may_undo(row, postings[at])]:
                    debit = max(recent, key=lambda at: _merit(postings, at, place))
                    debits[-postings[debit].amount_minor].remove(debit)
                    pairs[debit] = place
    return {debit: place for debit, place in pairs.items() if _can_bounce(postings[debit])}


def _can_bounce(debit: Entry) -> bool:
    """A card payment that has cleared must be honoured, so its reversal is a refund."""
    return debit.is_customers_debit and debit.item_type != "card"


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
    """Make each pair one returned item, and take its money out of the balances in between.

    A reversal that gave back less than its debit took leaves the difference, as a fee.
    """
    debit_of = {reversal: postings[debit] for debit, reversal in pairs.items()}
    items, bounced_minor = [], 0  # the sum of the debits that are yet to be reversed
    for place, row in enumerate(postings):
        if debit := debit_of.get(place):
            bounced_minor += debit.amount_minor
            row = row._replace(amount_minor=row.amount_minor + debit.amount_minor, category="fee")
            if not row.amount_minor:
                continue
        row = row._replace(balance_minor=row.balance_minor + bounced_minor)
        if place in pairs:
            row = row._replace(kind="returned")
            bounced_minor -= row.amount_minor
        items.append(row)
    return items
