"""Keeps a copy of the workers' accounts from the topics alone, with no bundle and no store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from msgspec.structs import replace

from paynopay_contracts.decisions import NO_FEATURES, Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    DebitRequest,
    Erase,
    HoldReleased,
    Imported,
    ItemClosed,
    Posting,
)
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.events import Status
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, Batch
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.replay import Published, replay_batch, with_decisions
from paynopay_engine.core.state.layout import Outcome
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.policy.calendar import BusinessCalendar


class Mirror:
    """Replays some of one partition's records on `accounts`, which are stored bytes of any format.

    It follows balances, items and reservations, and leaves attributes out.
    """

    def __init__(
        self,
        accounts: dict[str, bytes],
        records: Sequence[LogRecord],
        published: Published,
        calendar: BusinessCalendar,
    ) -> None:
        # By offset, and without repeats. A posting names an item just when it settles one, and has
        # the balance after its whole instant if it came out of order.
        self.applied: dict[int, Posting | ItemClosed | HoldReleased] = {}
        # By decision id: what was reserved for other items, and so taken off its balance used.
        # It is left out if the two do not add up, as when earlier events have expired.
        self.reserved_minor: dict[str, int] = {}
        # By decision id, where the policy left them out. They are right if no event is missing.
        self.features: dict[str, dict[str, float | None]] = {}
        self.changed: dict[str, bytes] = {}  # an erased account is empty
        state = PartitionState()
        state.load(accounts.items())
        for _, run in groupby(_bearing_on_accounts(records, published), _is_operators):
            for some in in_batches(run, LARGEST_BATCH):
                taken, decisions = zip(*some, strict=True)
                if _is_operators(some[0]):
                    self.changed |= _erase_or_import(state, taken)
                    continue
                batch, _ = replay_batch(state, taken, Admission(calendar), decisions)
                self._note(batch, decisions)
                state.keep_batch()
        self.changed |= state.accounts.take_changes()

    def _note(self, batch: Batch, decisions: Sequence[Decision | None]) -> None:
        rows, asked = batch.rows, batch.rows_with(Status.TO_DECIDE)
        # A request that is older than the newest balance may have been decided on its own.
        newest, own = rows["latest_minor"], rows["latest_minor"].copy()
        own[asked] = batch.requests.table["balance_minor"]
        figures = rows["met_reserved_minor"].tolist(), newest.tolist(), own.tolist()
        for decision, reserved_minor, *balances in zip(decisions, *figures, strict=True):
            unposted_minor = (decision and decision.unposted_minor) or 0
            if (
                decision
                and decision.balance_used_minor + reserved_minor - unposted_minor in balances
            ):
                self.reserved_minor[decision.decision_id] = reserved_minor
        for at, decision in enumerate(map(decisions.__getitem__, asked)):
            if decision and decision.features == NO_FEATURES and decision.added_overdraft_minor:
                self.features[decision.decision_id] = batch.requests.named_features(at)
        settled, outcomes = batch.settled_items("settled_row"), rows["outcome"]
        reordered = batch.reordered_balances()
        for row in batch.rows_with(Status.APPLIED):
            record = batch.records[row]
            event = record.event
            assert isinstance(event, Posting | ItemClosed | HoldReleased)
            if isinstance(event, Posting):
                # It may name an item that has yet to be requested.
                named = (
                    event.item_id if outcomes[row] != Outcome.OPEN or rows["in_part"][row] else None
                )
                item_id, presentment = settled.get(row, (named, event.presentment or 1))
                event = replace(event, item_id=item_id, presentment=presentment)
                event.available_minor = reordered.get(row, event.available_minor + event.held_minor)
            self.applied[record.offset] = event


def _bearing_on_accounts(
    records: Sequence[LogRecord], published: Published
) -> Iterator[tuple[LogRecord, Decision | None]]:
    for record, decision in with_decisions(records, published):
        if decision or isinstance(
            record.event, (DebitRequest, Posting, ItemClosed, HoldReleased, Erase, Imported)
        ):
            yield record, decision


def _is_operators(step: tuple[LogRecord, Decision | None]) -> bool:
    return isinstance(step[0].event, (Erase, Imported))


def _erase_or_import(
    state: PartitionState, records: Sequence[LogRecord]
) -> Iterator[tuple[str, bytes]]:
    """Yield the imported accounts, which are changes though no event has changed them."""
    for event in (record.event for record in records):
        if isinstance(event, Erase):
            state.erase(event.account_id)
        elif isinstance(event, Imported) and (account_id := event.account_id) and event.account:
            with suppress(PaynopayError):  # no worker has judged these bytes
                state.load([] if account_id in state.accounts else [(account_id, event.account)])
                yield account_id, state.accounts[account_id]
