"""What a quote of pending fees waits for, what each event does to it, and how it ends."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from paynopay_contracts.charges import ChargeCause
from paynopay_contracts.decisions import Decision, Wait
from paynopay_engine.core._kernels.pricing import added_overdraft_minor
from paynopay_engine.core.state.layout import StoredQuote
from paynopay_engine.features.attributes import Changes
from paynopay_engine.policy.calendar import BusinessCalendar

Quotes = tuple[StoredQuote, ...]  # of one item: a hold's increments are among them

_AT_ONCE = 0.0
_grace = attrgetter("grace_business_days")


class Settlement(NamedTuple):
    """What an event says that the bank has done with an item."""

    time: float
    increment: int  # that alone is closed, or 0
    posted_minor: int
    balance_minor: int  # after it, with no hold taken off
    bounced: bool
    final: bool  # or else it is a partial clearing, or a release of all that is held


def quotes_in(decision: Decision, day: int, own_attributes: Changes) -> Iterator[StoredQuote]:
    """Group a decision's pending fees by their grace, which is all that sets their waits apart."""
    short_minor = decision.deposit_to_cover_minor - decision.in_doubt_minor
    for _, group in groupby(sorted(decision.pending_fees or (), key=_grace), _grace):
        first, *others = group
        uncleared = "clearing" in first.waits_for
        amount_minor = 0 if uncleared else decision.amount_minor
        yield StoredQuote(
            fees=[first, *others],
            decision_id=decision.decision_id,
            increment=decision.increment or 0,
            item_type=decision.item_type,
            currency=decision.currency,
            paid=decision.action == "pay",
            time=decision.time.timestamp(),
            day=day,
            attributes={**own_attributes},
            traceparent=decision.traceparent or None,
            reference=decision.reference or None,
            until=first.until.timestamp(),
            due=_later(first.until.timestamp(), first.late_posting_seconds),
            short_minor=short_minor,
            uncleared=uncleared,
            amount_minor=amount_minor,
            overdraft_minor=min(amount_minor, short_minor),
            overdraft_after_minor=0 if uncleared else short_minor,
        )


def joined(earlier: Quotes, *new: StoredQuote) -> Quotes:
    """Add a decision's quotes to its item's. A hold stands for as long as its last increment."""
    last = max((one for one in new if one.uncleared), key=attrgetter("until"), default=None)
    return *(
        replace(one, until=last.until, due=last.due, closing_funds_minor=None)
        if last and one.uncleared and one.until < last.until
        else one
        for one in earlier
    ), *new


def grace_of(quote: StoredQuote) -> int:
    return quote.fees[0].grace_business_days


def has_grace_from_clearing(quote: StoredQuote) -> bool:
    """Say whether its wait rests on the calendar of the worker that saw the clearing."""
    return _waits_for(quote, "clearing") and bool(grace_of(quote) and quote.overdraft_minor)


def is_in_grace(quote: StoredQuote) -> bool:
    return quote.closing_funds_minor is None and grace_of(quote) > 0


def with_closing_funds(quote: StoredQuote, time: float, funds_minor: int) -> StoredQuote:
    """Keep the funds from before the first event that is dated after a grace."""
    is_over = is_in_grace(quote) and time >= quote.until
    return replace(quote, closing_funds_minor=funds_minor) if is_over else quote


def with_credit(quote: StoredQuote, time: float, credit_minor: int) -> StoredQuote:
    """Count a credit toward each moment that it is dated before, and came after.

    A late debit is never counted, since it may be one of the items that were reserved then.
    """
    if quote.closing_funds_minor is not None and time < quote.until:
        quote = replace(quote, closing_funds_minor=quote.closing_funds_minor + credit_minor)
    if time > quote.time or not _waits_for(quote, "late_postings"):
        return quote
    quote = replace(quote, short_minor=(short_minor := quote.short_minor - credit_minor))
    if _waits_for(quote, "clearing"):
        return quote
    overdraft_minor = min(quote.amount_minor, short_minor)
    return replace(quote, overdraft_minor=overdraft_minor, overdraft_after_minor=short_minor)


def settled(quotes: Quotes, settlement: Settlement, calendar: BusinessCalendar) -> Quotes:
    """Apply what the bank did with an item to the quotes of all its decisions."""
    # A hold is one item however often it was raised, so one quote of each grace gets its clearings:
    # that which has had some, or else the deepest.
    ranked = sorted(quotes, key=attrgetter("amount_minor", "short_minor"))
    bearers = {grace_of(one): one for one in ranked if one.uncleared}

    def applied(quote: StoredQuote) -> StoredQuote:
        if settlement.increment not in (0, quote.increment):
            return quote
        if not _waits_for(quote, "clearing"):
            return _unless_overruled(quote, settlement)
        if not quote.uncleared:
            return quote
        if settlement.posted_minor and quote is not bearers[grace_of(quote)]:
            return _waived(quote, "same_hold", settlement.time)
        return _cleared(quote, settlement, calendar)

    return tuple(map(applied, quotes))


def cause_of(quote: StoredQuote, funds_minor: int) -> ChargeCause:
    """Say why a quote whose wait is over is charged or waived, given the account's funds now."""
    if quote.closing_funds_minor is not None:
        funds_minor = quote.closing_funds_minor
    if quote.cause:
        return quote.cause
    if quote.short_minor <= 0:
        return "late_credit"
    if not quote.overdraft_minor:
        return "cleared_in_credit" if quote.amount_minor else "not_cleared"
    # A return leaves the account as it was, so there the funds must cover the item.
    if grace_of(quote) and funds_minor >= (0 if quote.paid else quote.amount_minor):
        return "back_in_credit"
    return "overdrawn"


def _unless_overruled(quote: StoredQuote, settlement: Settlement) -> StoredQuote:
    """Waive the fees for an action that the bank did not take."""
    if quote.paid and settlement.final and not settlement.posted_minor:
        return _waived(quote, "not_paid", settlement.time)
    if quote.paid or not (settlement.final or settlement.posted_minor):
        return quote
    if settlement.bounced:
        return replace(quote, bounced=True)
    # Once the bank has declined an increment, what it does with the rest of the hold is no matter.
    if quote.bounced and settlement.increment != quote.increment:
        return quote
    return _waived(quote, "not_returned", settlement.time)


def _cleared(quote: StoredQuote, settlement: Settlement, calendar: BusinessCalendar) -> StoredQuote:
    """Add a hold's clearing, or end the hold, and begin any grace."""
    time, _, posted_minor, balance_minor, _, final = settlement
    # A hold that is emptied can be raised again, so a fee that it has earned waits for the lapse.
    final = final or not (posted_minor or quote.overdraft_minor)
    added_minor = added_overdraft_minor(posted_minor, balance_minor + posted_minor)
    quote = replace(
        quote,
        uncleared=not final,
        amount_minor=quote.amount_minor + posted_minor,
        overdraft_minor=quote.overdraft_minor + added_minor,
        overdraft_after_minor=max(quote.overdraft_after_minor, -balance_minor * (added_minor > 0)),
    )
    seconds = quote.fees[0].late_posting_seconds
    if has_grace_from_clearing(quote) and (final or posted_minor):
        moment = datetime.fromtimestamp(time, UTC)
        until = calendar.end_of_day(moment, business_days=grace_of(quote)).timestamp()
        until = until if final else max(until, quote.until)
        return replace(quote, until=until, due=_later(until, seconds), closing_funds_minor=None)
    if not final:
        return quote
    may_be_covered = quote.overdraft_minor and _waits_for(quote, "late_postings")
    return replace(
        quote, until=time, due=_later(quote.time, seconds) if may_be_covered else _AT_ONCE
    )


def _waived(quote: StoredQuote, cause: ChargeCause, time: float) -> StoredQuote:
    return replace(quote, cause=cause, until=time, due=_AT_ONCE)


def _waits_for(quote: StoredQuote, wait: Wait) -> bool:
    return wait in quote.fees[0].waits_for


def _later(time: float, seconds: int) -> float:
    """Add as dates do, so that a clock which is dated at the result is not a hair early."""
    return (datetime.fromtimestamp(time, UTC) + timedelta(seconds=seconds)).timestamp()
