"""Entries as the events that the bank would have sent."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from zoneinfo import ZoneInfo

import orjson

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, ItemClosed, Posting
from paynopay_contracts.money import MAX_MINOR
from paynopay_training.data.importing.entry import Entry, to_time
from paynopay_training.data.importing.tally import Tally


def as_events(
    entries: Iterable[Entry], zone: ZoneInfo, floor_minor: int, tally: Tally
) -> Iterator[BankEvent]:
    summary = tally.summary
    for time_us, together in groupby(entries, attrgetter("time_us")):
        time = to_time(time_us).astimezone(zone)
        summary.first_day, summary.last_day = min(summary.first_day, time.date()), time.date()
        for entry in together:
            account_id, own_id, kind = entry.account_id, entry.posting_id, entry.kind
            if entry.attributes:
                summary.account_updates += 1
                attributes = orjson.loads(entry.attributes)
                yield AccountUpdate(account_id=account_id, time=time, attributes=attributes)
                continue
            assert own_id is not None
            after_minor = entry.balance_minor + (entry.limit_minor or 0) - floor_minor
            before_minor = after_minor - entry.amount_minor
            if abs(after_minor) > MAX_MINOR or abs(before_minor) > MAX_MINOR:
                raise PaynopayError(
                    f"{tally.sources[entry.source].path}, line {entry.line}: the balance is too"
                    " large once the amount, limit and floor are applied. Correct the row"
                )
            if requested := kind != "posting" or (after_minor < 0 and entry.is_customers_debit):
                summary.requests += 1
                yield DebitRequest(
                    account_id=account_id,
                    time=time,
                    item_id=own_id,
                    amount_minor=-entry.amount_minor,
                    currency=summary.currency,
                    item_type=entry.item_type,
                    available_minor=before_minor,
                    floor_minor=floor_minor,
                    time_zone=None if zone.key == "UTC" else zone.key,
                )
            if kind in ("returned", "cancelled"):
                summary.closed_items += 1
                yield ItemClosed(
                    account_id=account_id,
                    time=time,
                    item_id=own_id,
                    outcome="returned" if kind == "returned" else "cancelled",
                )
                continue
            summary.postings += 1
            yield Posting(
                account_id=account_id,
                time=time,
                posting_id=own_id,
                amount_minor=entry.amount_minor,
                currency=summary.currency,
                available_minor=after_minor,
                item_id=own_id if requested else None,
                category=entry.category,
            )
