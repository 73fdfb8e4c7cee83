"""One partition's state: its accounts, and the totals that must be known without loading them."""

from dataclasses import dataclass, field

from paynopay_engine.core.account import Account, Item

# The number and sum of open reservations, by currency and by the day of their request.
Exposure = dict[str, dict[int, tuple[int, int]]]


@dataclass(slots=True)
class Book:
    partition: int = 0
    # An account that is not here is taken for new: whoever drives the core loads it first.
    accounts: dict[str, Account] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    exposure: Exposure = field(default_factory=dict)
    activated_bundle_id: str | None = None

    def reserve(self, account: Account, item: Item, amount_minor: int) -> None:
        """Set what is reserved for an item. Zero releases it."""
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
