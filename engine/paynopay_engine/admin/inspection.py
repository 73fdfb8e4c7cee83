"""One stored account, in words."""

from datetime import UTC, date, datetime, time
from typing import Any

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest
from paynopay_contracts.policy import Calendar
from paynopay_engine.core import (
    Account,
    RequestBatch,
    trial_request,
)
from paynopay_engine.policy.calendar import LAST_TIME, BusinessCalendar, date_of
from paynopay_engine.servers.log import partition_of
from paynopay_engine.servers.store import Store, read_accounts


def describe_account(
    store: Store, partitions: int, account_id: str, on: date | None, amount_minor: int
) -> dict[str, Any]:
    """Describe an account, with the features that a request for this amount would get that day."""
    found = read_accounts(store, partition_of(account_id, partitions), [account_id])
    if not found or not found[1].accounts:
        raise PaynopayError(f"no account {account_id!r} is stored. Ids are compared exactly.")
    checkpoint, state = found
    account = Account.read(state.accounts[account_id])
    calendar = BusinessCalendar(Calendar(time_zone=checkpoint.time_zone))
    facts = {
        "account_id": account_id,
        "currency": account.currency,
        "newest_event": account.newest_time if account.currency else None,
        "available_minor": account.available_minor,
        "reserved_minor": account.reserved_minor,
        "open_items": [item._asdict() for item in account.open_items()],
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
    if calendar.day(trial.time) < (last_day := account.newest_day):
        raise PaynopayError(f"--on cannot be before the account's last day, {date_of(last_day)}")
    request = trial_request(trial, calendar, state)
    return facts | {
        "attributes": request.attributes,
        "features_on": date_of(request.day),
        "features": RequestBatch.of([request]).named_features(0),
    }
