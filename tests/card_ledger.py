"""A synthetic bank's true card ledger. It shares no rule with the engine."""

import random
from collections import Counter

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, read_record
from tests.bank import NOW, closed, event, line, posting, request, rules_only

LIMIT_MINOR = 100_00
POLICY = f"""
currency = "EUR"
fallback = "pay"
reservation_days = 365
limits.max_overdraft_minor = {LIMIT_MINOR}

[[fee]]
id = "card"
item_type = "card"
needs_opt_in = "is_hold"
on = "pay"
percentage = {{ rate = 1, of = "item" }}
"""

# What its balances say of holds.
LEFT_OUT, STATED, COUNTED = KINDS = "left out", "stated", "counted"


class CardLedger:
    """One account. `decide` takes an event, and gives the decision if there is one."""

    def __init__(self, seed, kind, decide, *, marks_holds=True, debits=True):
        self._random, self._kind, self._decide = random.Random(seed), kind, decide
        self._marks_holds, self._debits = marks_holds, debits
        self._account, self._day, self._posted_minor = f"A{seed}", 0, 0
        self._holds, self._unposted, self._increments = {}, {}, Counter()
        self.events, self.wrong, self.seen = [], [], Counter()
        # Of the open holds: those that were authorised into overdraft, and what has cleared since.
        self._cleared, self._overdrew = {}, set()
        self.fees = {}  # by hold, once it has ended

    def live(self, steps):
        self._post(400_00, category="salary")
        for _ in range(steps):
            self._day += self._random.uniform(0.001, 0.4)
            steps = [self._authorise] * 5 + [self._authorise_two, self._credit, self._force]
            if self._holds:
                steps += [self._clear] * 5 + [self._cancel]
                steps += [self._increment, self._release, self._clear_part] * self._marks_holds
            steps += [self._debit] * self._debits + [self._post_debit] * 2 * bool(self._unposted)
            self._random.choice(steps)()
        while self._holds:
            self._clear()
        return self

    def _balance(self):
        held = sum(self._holds.values())
        shown = {"available": self._posted_minor - (0 if self._kind == LEFT_OUT else held)}
        return shown | ({"held_minor": held} if self._kind == STATED else {})

    def _send(self, one, copies=1):
        one |= {"account_id": self._account}
        self.events += [one] * copies
        first, *_ = map(self._decide, [one] * copies)
        return first

    def _ask(self, item, balance=None, **fields):
        """Give the amount if it is paid. One that is declined is closed, as the manual asks."""
        amount = self._random.randint(1_00, 150_00)
        owed = sum(self._holds.values()) + sum(self._unposted.values())
        must = "pay" if amount <= self._posted_minor - owed + LIMIT_MINOR else "return"
        fields["attributes"] = {"is_hold": self._marks_holds}  # so that no fee is charged at once
        asked = request(item, amount, day=self._day, **balance or self._balance(), **fields)
        action = self._send(asked, self._random.choice([1, 1, 1, 2])).action
        self.seen[action] += 1
        is_hold = fields.get("hold") or fields.get("increment")
        if action == "pay" and is_hold and amount > self._posted_minor - owed:
            self._cleared.setdefault(item, 0)
        if action != must:
            self.wrong.append((len(self.events), action))
        if action == "return":
            self._send(closed(item, self._day, increment=fields.get("increment")))
        return amount if action == "pay" else 0

    def _post(self, amount, **fields):
        self._posted_minor += amount
        self._send(
            posting(f"p{len(self.events)}", amount, day=self._day, **self._balance(), **fields)
        )

    def _clear_some(self, item, amount, final):
        self._post(-amount, item_id=item, final=final)
        if item in self._cleared:
            self._cleared[item] += amount
            self._overdrew |= {item} if self._posted_minor < 0 else set()

    def _end(self, item):
        if item in self._cleared:
            fee = self._cleared.pop(item) * (item in self._overdrew)
            self.fees[item] = self.fees.get(item, 0) + fee
            self._overdrew.discard(item)

    def _any_hold(self):
        return self._random.choice(list(self._holds))

    def _authorise(self, balance=None):
        item = f"card{len(self.events)}"
        if amount := self._ask(item, balance, item_type="card", hold=self._marks_holds):
            self._holds[item] = amount

    def _authorise_two(self):
        """The second is asked before the first one's hold is placed."""
        balance = self._balance()
        self._authorise(balance)
        self._authorise(balance)

    def _increment(self):
        self._increments[item := self._any_hold()] += 1
        self._holds[item] += self._ask(item, item_type="card", increment=self._increments[item])

    def _release(self):
        item = self._any_hold()
        if amount := self._random.randint(0, self._holds[item]):
            self._holds[item] -= amount
            lowered = {
                "item_id": item,
                "release_id": f"r{len(self.events)}",
                "amount_minor": amount,
            }
            self._send(event("hold_released", self._day, **lowered), self._random.choice([1, 2]))
            if not self._holds[item] and item not in self._overdrew:
                self._end(item)

    def _clear_part(self):
        item, amount = self._any_hold(), self._random.randint(1, 60_00)
        self._holds[item] = max(0, self._holds[item] - amount)
        self._clear_some(item, amount, final=False)

    def _clear(self):
        held = self._holds.pop(item := self._any_hold())
        self._clear_some(item, max(1, int(held * self._random.choice([1, 1, 1, 1.15, 0.3]))), True)
        self._end(item)

    def _cancel(self):
        del self._holds[item := self._any_hold()]
        self._send(closed(item, self._day, "cancelled"))
        self._end(item)

    def _force(self):
        self._post(-self._random.randint(1_00, 20_00), item_id=f"forced{len(self.events)}")

    def _credit(self):
        category = self._random.choice(["salary", "salary", "refund"])
        self._post(self._random.randint(10_00, 600_00), category=category)

    def _debit(self):
        if amount := self._ask(item := f"debit{len(self.events)}"):
            self._unposted[item] = amount

    def _post_debit(self):
        item = next(iter(self._unposted))
        self._post(-self._unposted.pop(item), item_id=item)


def lived(seed, kind, steps=400, **options):
    """Give a ledger that the engine has decided for, with its `charges`, and the engine's state."""
    charges = []
    bundle = rules_only(POLICY)
    engine, offsets = (
        Engine(PartitionState(), bundle, BundleRegistry(None, bundle)),
        iter(range(9_999)),
    )

    def decide(one):
        result = engine.process([read_record(next(offsets), NOW, line(one))])
        assert not result.rejects
        charges.extend(result.charges)
        return next(iter(result.decisions), None)

    ledger = CardLedger(seed, kind, decide, **options).live(steps)
    ledger.charges = charges
    return ledger, engine.state
