"""What a simulation came to: counts of its events, and the bank's own books."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from paynopay_contracts.events import BankEvent, DebitRequest, ItemClosed, Posting


@dataclass
class SimulationSummary:
    """The counts are of the whole log, and the amounts of the days from `books_from` on."""

    books_from: date
    events: int = 0
    requests: int = 0
    uncovered_requests: int = 0
    returned_items: int = 0
    write_offs: int = 0
    paid_item_fees_minor: int = 0
    returned_item_fees_minor: int = 0
    interest_minor: int = 0
    written_off_minor: int = 0
    _balances_minor: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _returned: set[tuple[object, ...]] = field(default_factory=set, init=False, repr=False)

    @property
    def overdrawn_minor(self) -> int:
        """What customers owe after the last event."""
        return -sum(balance for balance in self._balances_minor.values() if balance < 0)

    def add_day(self, events: Sequence[BankEvent]) -> None:
        self.events += len(events)
        in_books = bool(events) and events[0].time.date() >= self.books_from
        for event in events:
            if isinstance(event, Posting):
                self._balances_minor[event.account_id] = event.available_minor + event.held_minor
                self.write_offs += event.category == "write_off"
                if in_books:
                    self._book(event)
            elif isinstance(event, DebitRequest):
                self.requests += 1
                self.uncovered_requests += event.amount_minor > (event.available_minor or 0)
            elif isinstance(event, ItemClosed) and event.outcome == "returned":
                self.returned_items += 1
                self._returned.add((event.account_id, event.item_id, event.presentment))

    def _book(self, posting: Posting) -> None:
        if posting.category == "fee" and posting.item_id:
            if (posting.account_id, posting.item_id, posting.presentment) in self._returned:
                self.returned_item_fees_minor -= posting.amount_minor
            else:
                self.paid_item_fees_minor -= posting.amount_minor
        elif posting.category == "interest":
            self.interest_minor -= posting.amount_minor
        elif posting.category == "write_off":
            self.written_off_minor += posting.amount_minor
