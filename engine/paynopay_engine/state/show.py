"""One stored account, in words."""

from datetime import UTC, date, datetime, time
from typing import Any

import orjson

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Calendar
from paynopay_engine.core.account import split_item_key
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar, date_of
from paynopay_engine.core.features import FEATURE_NAMES, compute_features
from paynopay_engine.core.intake import Intake
from paynopay_engine.core.steps import Case
from paynopay_engine.stream.log import partition_of
from paynopay_engine.stream.store import Store, read_accounts


def describe_account(
    store: Store, partitions: int, account_id: str, on: date | None, amount_minor: int
) -> dict[str, Any]:
    """The features are those that a request for this amount would get on that day."""
    found = read_accounts(store, partition_of(account_id, partitions), [account_id])
    if not found or not found[1]:
        raise PaynopayError(f"no account {account_id!r} is stored. Ids are compared exactly.")
    account, calendar = (
        found[1][account_id],
        BusinessCalendar(Calendar(time_zone=found[0].time_zone)),
    )
    available_minor = account.balance.available_minor if account.balance else None
    facts = {
        "account_id": account_id,
        "currency": account.currency,
        "newest_event": datetime.fromtimestamp(account.newest_time, UTC)
        if account.currency
        else None,
        "available_minor": available_minor,
        "reserved_minor": account.reserved_minor,
        "open_items": [
            {
                "item_id": split_item_key(key)[0],
                "presentment": split_item_key(key)[1],
                "requested_on": date_of(item.request_day),
                "amount_minor": item.amount_minor,
                "reserved_minor": item.reserved_minor,
                "in_review": key in account.reviews,
            }
            for key, item in account.items.items()
            if item.outcome is None
        ],
    }
    trial = DebitRequest(
        account_id=account_id,
        time=datetime.combine(on, time.max, calendar.zone) if on else datetime.now(UTC),
        item_id="",  # no real item has it
        amount_minor=amount_minor,
        currency=account.currency or "",
        item_type="",
        available_minor=available_minor or 0,
    )
    if calendar.day(trial.time) < account.newest_day:
        raise PaynopayError(
            f"--on cannot be before the account's last day, {date_of(account.newest_day)}"
        )
    case = Intake(Book(accounts={account_id: account}), calendar, ()).apply(trial, 0)
    assert isinstance(case, Case)
    row = orjson.loads(orjson.dumps(compute_features([case])[0], option=orjson.OPT_SERIALIZE_NUMPY))
    return facts | {
        "attributes": case.attributes,
        "features_on": date_of(case.day),
        "features": dict(zip(FEATURE_NAMES, row, strict=True)),
    }
