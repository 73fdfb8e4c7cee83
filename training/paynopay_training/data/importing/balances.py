"""Works out the balances of postings that a file gives only now and then, as at each day's end."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from paynopay_training.data.importing.entry import NO_BALANCE, Entry


def with_balances(rows: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Take one account's postings, oldest first. Give those that are booked, and the others.

    Rows with no balance are not booked if none follows, or if the next one leaves them out.
    """
    sums = list(accumulate(row.amount_minor for row in rows))
    known = _known(rows, sums)
    booked, unbooked = list[Entry](), list[Entry]()
    for (last, before), (place, balance) in pairwise([(-1, NO_BALANCE), *known]):
        between = rows[last + 1 : place]
        moved = sum(row.amount_minor for row in between)
        left_out = moved and before == balance - rows[place].amount_minor
        unbooked += between if left_out else ()
        booked += (
            rows[at]._replace(balance_minor=balance - sums[place] + sums[at])
            for at in range(place if left_out else last + 1, place + 1)
        )
    return booked, [*unbooked, *rows[known[-1][0] + 1 if known else 0 :]]


def _known(rows: Sequence[Entry], sums: list[int]) -> list[tuple[int, int]]:
    """Give each balance with the place of the row that it follows.

    A day's lone balance may be printed on its first row. That shows in its neighbours: balances
    that follow from each other all have the same opening, which is the balance less the sum so far.
    """
    choices = []
    for _, group in groupby(range(len(rows)), lambda place: rows[place].time_us):
        places = list(group)
        given = [place for place in places if rows[place].balance_minor != NO_BALANCE]
        for place in given:
            choices.append(
                (rows[place].balance_minor, place, places[-1] if len(given) == 1 else place)
            )
    known = []
    for at, (balance, own, last) in enumerate(choices):
        near = [*choices[max(at - 1, 0) : at], *choices[at + 1 : at + 2]]
        openings = {other - sums[place] for other, *places in near for place in places}
        is_close = balance - sums[own] not in openings and balance - sums[last] in openings
        known.append((last if is_close else own, balance))
    return known
