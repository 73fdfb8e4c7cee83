"""What an operator's event does to a partition's state, and when it is rejected."""

from datetime import date

from paynopay_contracts.events import (
    Activate,
    Approvers,
    Erase,
    OperatorEvent,
    ReleaseEvent,
    Started,
)
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.layout import NEW_ACCOUNT
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.governance.approval import release_refusal
from paynopay_engine.policy.calendar import BusinessCalendar, date_of

MOST_CLOCK_SKEW_SECONDS = 300
_ZONES_APART_DAYS = 2  # by which a rebuild in another zone may move a reservation's last day


def objection(
    record: LogRecord,
    state: PartitionState,
    calendar: BusinessCalendar,
    *,
    shadow: bool,
    again: bool = False,
) -> Rejection | None:
    """Say why the event must be rejected, whatever bundles there are.

    A replay asks `again`, as a reject may have been lost, and must not refuse what was accepted.
    """
    event = record.event
    if isinstance(event, (Activate, Approvers)):
        why = release_refusal(event, state.releases)
        return Rejection("unapproved", why) if why else None
    if not isinstance(event, (Started, Erase)):
        return None
    if is_dated_ahead(event, record.taken_at):
        return Rejection("future", "its time is ahead of the broker's: check the sender's clock")
    # A shadow has reservations of its own, which must not keep an account that is to go.
    if isinstance(event, Started) or shadow:
        return None
    today = date.min
    if record.is_timely:
        today = date_of(calendar.day(event.time) + again * _ZONES_APART_DAYS)
    account = Account.read(state.accounts.get(event.account_id, NEW_ACCOUNT))
    if held := len(account.items_held_on(today)):
        return Rejection("items_open", f"{held} of its items are in review or reserved")
    if pending := state.pending.get(event.account_id):
        return Rejection("items_open", f"{len(pending.quotes)} of its items have a fee pending")
    return None


def is_dated_ahead(event: Started | Erase, broker_time: float) -> bool:
    return event.time.timestamp() > broker_time + MOST_CLOCK_SKEW_SECONDS


def apply_operator_event(event: OperatorEvent, state: PartitionState) -> None:
    if isinstance(event, ReleaseEvent):
        state.releases = state.releases.after(event)
    elif isinstance(event, Erase):
        state.erase(event.account_id)
