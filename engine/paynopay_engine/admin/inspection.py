"""One stored account, in words."""

from datetime import UTC, date, datetime, time
from typing import Any

import orjson

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Calendar
from paynopay_engine.compiled import Record
from paynopay_engine.core import (
    DECIDED,
    FEATURE_NAMES,
    HELD,
    IN_DOUBT,
    IN_REVIEW,
    TAKEN_AS_POSTED,
    Account,
    Intake,
    LogRecord,
    compute_features,
)
from paynopay_engine.policy.calendar import LAST_TIME, BusinessCalendar, date_of
from paynopay_engine.stream.log import partition_of
from paynopay_engine.stream.store import Store, read_accounts


def _describe_item(item_id: str, item: Record) -> dict[str, Any]:
    reservation = int(item["reservation"])
    return {
        "item_id": item_id,
        "presentment": int(item["presentment"]),
        "requested_on": date_of(int(item["request_day"])),
        "amount_minor": int(item["amount_minor"]),
        "reserved_minor": 0 if reservation == TAKEN_AS_POSTED else int(item["reserved_minor"]),
        "reserved_until": date_of(int(item["reserved_until"])) if reservation >= HELD else None,
        "in_review": reservation == IN_REVIEW,
        "in_doubt": reservation == IN_DOUBT,
        "taken_as_posted": reservation == TAKEN_AS_POSTED,
    }


def describe_account(
    store: Store, partitions: int, account_id: str, on: date | None, amount_minor: int
) -> dict[str, Any]:
    """The features are those that a request for this amount would get on that day."""
    found = read_accounts(store, partition_of(account_id, partitions), [account_id])
    if not found or not found[1].accounts:
        raise PaynopayError(f"no account {account_id!r} is stored. Ids are compared exactly.")
    checkpoint, book = found
    account = Account.read(book.accounts[account_id])
    calendar = BusinessCalendar(Calendar(time_zone=checkpoint.time_zone))
    newest = datetime.fromtimestamp(account.head.newest_time, UTC)
    facts = {
        "account_id": account_id,
        "currency": account.currency,
        "newest_event": newest if account.currency else None,
        "available_minor": account.available_minor,
        "reserved_minor": account.head.reserved_minor,
        "open_items": [_describe_item(item_id, item) for item_id, item in account.open_items()],
    }
    trial = DebitRequest(
        account_id=account_id,
        time=datetime.combine(on, time.max, calendar.zone) if on else datetime.now(UTC),
        item_id="",  # no real item has it
        amount_minor=amount_minor,
        currency=account.currency or "",
        item_type="",
        available_minor=account.available_minor or 0,
    )
    if trial.time.timestamp() > LAST_TIME:
        raise PaynopayError(f"--on cannot be after {datetime.fromtimestamp(LAST_TIME, UTC).date()}")
    if calendar.day(trial.time) < (last_day := account.head.newest_day):
        raise PaynopayError(f"--on cannot be before the account's last day, {date_of(last_day)}")
    cases = (
        Intake(book, calendar, ()).take([LogRecord(0, 0, b"", trial)], published=[DECIDED]).cases
    )
    (case,) = cases
    row = orjson.loads(orjson.dumps(compute_features(cases)[0], option=orjson.OPT_SERIALIZE_NUMPY))
    return facts | {
        "attributes": case.attributes,
        "features_on": date_of(case.day),
        "features": dict(zip(FEATURE_NAMES, row, strict=True)),
    }
