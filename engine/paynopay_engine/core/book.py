"""One partition's state: its accounts, and the totals that must be known without loading them."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from paynopay_contracts.decisions import NO_FEATURES, Decision, encode_output
from paynopay_contracts.events import Activate
from paynopay_engine.core.account import Account, Item, Waiting, item_key
from paynopay_engine.core.attributes import Attributes
from paynopay_engine.core.fees import record_charges
from paynopay_engine.core.terms import SELECTING_ATTRIBUTES

# The number and sum of open reservations, by currency and by the day of their request.
Exposure = dict[str, dict[int, tuple[int, int]]]
# The deadline of each open review, by account and by item.
Deadlines = dict[str, dict[str, float]]

_ACTIVATIONS_KEPT = 20


@dataclass(slots=True)
class Book:
    partition: int = 0
    # An account that is not here is taken for new: whoever drives the core loads it first.
    accounts: dict[str, Account] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    exposure: Exposure = field(default_factory=dict)
    deadlines: Deadlines = field(default_factory=dict)
    activations: list[Activate] = field(default_factory=list)  # the last stands

    def activate(self, event: Activate) -> None:
        self.activations = [*self.activations[1 - _ACTIVATIONS_KEPT :], event]

    def keep(
        self, account: Account, item: Item, decision: Decision, attributes: Attributes
    ) -> None:
        """All that a decision does to state. Recovery comes here too, with published decisions."""
        if decision.decided_by == "settled":
            return
        if decision.revision > 1:
            self.release(
                decision.account_id, account, item, item_key(decision.item_id, decision.presentment)
            )
            self.changed.add(decision.account_id)
        if decision.review:
            key = item_key(decision.item_id, decision.presentment)
            selecting = {
                name: attributes[name] for name in SELECTING_ATTRIBUTES if name in attributes
            }
            brief = encode_output(
                replace(decision, features=NO_FEATURES, source_partition=0, source_offset=0)
            )
            account.reviews[key] = Waiting(brief, selecting)
            self.deadlines.setdefault(decision.account_id, {})[key] = (
                decision.review.deadline.timestamp()
            )
        if decision.action != "return":
            self._reserve(account, item, decision.amount_minor + decision.total_fees_minor)
        if decision.total_fees_minor:
            record_charges(account, item.request_day, decision.fees)

    def release(self, account_id: str, account: Account, item: Item, key: str) -> None:
        """Free an item's reservation, and end its review."""
        self._reserve(account, item, 0)
        if account.reviews.pop(key, None):
            del self.deadlines[account_id][key]
            if not account.reviews:
                del self.deadlines[account_id]

    def _reserve(self, account: Account, item: Item, amount_minor: int) -> None:
        change = amount_minor - item.reserved_minor
        if not change:
            return
        assert account.currency is not None
        days = self.exposure.setdefault(account.currency, {})
        count, total = days.pop(item.request_day, (0, 0))
        count += bool(amount_minor) - bool(item.reserved_minor)
        if count:
            days[item.request_day] = (count, total + change)
        account.reserved_minor += change
        item.reserved_minor = amount_minor
