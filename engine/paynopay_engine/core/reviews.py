"""How a review ends: with an officer's override, or with its default at the deadline."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from paynopay_contracts.decisions import Decision, Fee, decision_id, parse_decision
from paynopay_contracts.events import Clock, Override
from paynopay_contracts.money import format_money
from paynopay_engine.compiled import Table
from paynopay_engine.core import fees, reasons
from paynopay_engine.core.account import fee_name, split_item_key
from paynopay_engine.core.book import Deadlines
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.promises import restore
from paynopay_engine.core.run import Run
from paynopay_engine.core.schedule import Schedule
from paynopay_engine.core.sheet import own_tallies
from paynopay_engine.core.steps import Refusal


def settle(bundle: Bundle, run: Run, row: int) -> Decision | Refusal | None:
    """Make and keep the next revision. A clock that finds nothing due gives None."""
    entry, step, tariff = run.entries[row], run.steps[row], bundle.tariff
    event = entry.event
    assert isinstance(event, (Override, Clock))
    if not (waiting := run.book_of(row).waiting(event)):
        late = Refusal("no_open_review", "the item is not waiting for review, or no longer")
        return late if isinstance(event, Override) else None
    first = parse_decision(waiting.decision)
    review = first.review
    assert review is not None
    if isinstance(event, Override):
        if event.revision != first.revision:
            return Refusal("no_open_review", f"the open review is revision {first.revision}")
        action, why, officer = event.action, reasons.override(event), event.officer
    elif event.time >= review.deadline:
        local = review.deadline.astimezone(tariff.calendar.zone)
        action, why, officer = review.default, reasons.deadline(local, review.default), None
    else:
        return None

    day = int(run.sheet.items[step["item"]]["request_day"])
    terms = tariff.number(first.currency, first.item_type, waiting.attributes, day)
    quoted = review.fees_if_paid if action == "pay" else review.fees_if_returned
    tallies = run.sheet.tallies[own_tallies(run.sheet, step["slot"])]
    lines = _within_caps(tariff.schedule, terms, action, quoted, tallies, day)
    revision, code = first.revision + 1, review.return_code if action == "return" else None
    decision = replace(
        first,
        decision_id=decision_id(first.account_id, first.item_id, first.presentment, revision),
        revision=revision,
        time=event.time,
        action=action,
        decided_by="override" if isinstance(event, Override) else "deadline",
        fees=lines,
        total_fees_minor=fees.total_minor(lines),
        return_code=code,
        review=None,
        officer=officer,
        reasons=[why, *first.reasons],
        customer_message=reasons.for_customer(
            tariff.schedule.terms[terms],
            action,
            code,
            fees.total_minor(lines),
            overdraws=first.added_overdraft_minor > 0,
            amount=format_money(first.amount_minor, first.currency),
            deposit=format_money(first.deposit_to_cover_minor, first.currency),
        ),
        bundle_id=bundle.id,
        source_partition=int(step["partition"]),
        source_offset=entry.offset,
    )
    restore(run, range(row, row + 1), {row: decision})
    return decision


def _within_caps(
    schedule: Schedule, number: int, action: str, quoted: list[Fee], tallies: Table, day: int
) -> list[Fee]:
    terms = schedule.terms[number]
    once = [fee.id for fee in terms.fees if fee.on == action and fee.per == "month"]
    monthly = np.array([fee.id in once for fee in quoted], np.bool_)
    rows = [(fee_name(fee.id), fee.amount_minor, fees.IN_FULL, 0) for fee in quoted]
    lines = np.array(rows, fees.LINE)
    fees.cap_again(schedule.tables, number, tallies, day, lines, monthly)
    return [
        fees.itemised(terms, fee.id, fee.amount_minor + fee.waived_minor, fee.tax_rate, line)
        if line != row
        else fee
        for fee, row, line in zip(quoted, rows, lines.tolist(), strict=True)
    ]


def clocks_due(deadlines: Deadlines, now: float) -> Iterator[Clock]:
    """Each is dated at its deadline, so the decision is the same whenever it is sent."""
    for account_id, reviews in deadlines.items():
        for key, deadline in reviews.items():
            if deadline <= now:
                item_id, presentment = split_item_key(key)
                time = datetime.fromtimestamp(deadline, UTC)
                yield Clock(
                    account_id=account_id, time=time, item_id=item_id, presentment=presentment
                )
