"""A bank that does what it is told, and knows what each customer really has."""

import random

from paynopay_engine.core import PartitionState
from tests.bank import POLICY, posting, request, rules_only, run

CHARGING = (
    POLICY
    + '[limits]\nmax_overdraft_minor = 300_00\n[[fee]]\nid = "f"\non = "pay"\namount_minor = 1\n'
)


class Bank:
    """It books paid items in any order and after any delay, and its postings lag the booking."""

    def __init__(self, rng):
        self.rng, self.state, self.bundle = rng, PartitionState(), rules_only(CHARGING)
        self.balance, self.seq, self.minute = 200_00, 9_000, 0
        self.unbooked, self.lagging = [], []
        self.counts, self.names = rng.random() < 0.5, rng.random() < 0.5
        # No two amounts or small sums of them are alike, so no match is by chance.
        self.amounts = iter(rng.sample(range(10_00, 150_00), 200))

    def stamp(self):
        self.minute += 1
        return {"day": self.minute / 1_440, "balance_seq": self.seq if self.counts else None}

    def post(self, amount, item=None):
        self.balance += amount
        self.seq = 0 if self.seq > 9_000 and self.rng.random() < 0.03 else self.seq + 1
        named = {"item_id": item if self.names else None}
        self.lagging.append(
            posting(f"p{self.minute}", amount, self.balance, **self.stamp() | named)
        )

    def step(self):
        """For a request, give its decision and what the customer had left for it."""
        roll = self.rng.random()
        if roll < 0.3:
            asked = request(f"i{self.minute}", next(self.amounts), self.balance, **self.stamp())
            (decision,) = run([asked], self.bundle, state=self.state).decisions
            left = self.balance - sum(paid.amount_minor for paid in self.unbooked)
            self.unbooked += [decision] * (decision.action == "pay")
            return decision, left
        if roll < 0.55 and self.unbooked:
            paid = self.unbooked.pop(self.rng.choice([0, 0, -1]))
            self.post(-paid.amount_minor, paid.item_id)
        elif roll < 0.7:
            self.post(next(self.amounts) * self.rng.choice([-1, 2, 3]))
        elif self.lagging:
            sent = [self.lagging.pop(0) for _ in range(self.rng.randint(1, len(self.lagging)))]
            run(sent, self.bundle, state=self.state)
        return None


def test_no_covered_item_is_charged_and_no_money_is_promised_twice():
    exact = doubted = charged = 0
    for seed in range(60):
        bank = Bank(random.Random(seed))
        for decision, left in filter(None, (bank.step() for _ in range(120))):
            in_doubt = any("may already be in it" in reason for reason in decision.reasons)
            fees_reserved = len(bank.unbooked) + len(bank.lagging)  # at most a cent for each
            assert decision.balance_used_minor <= left, seed
            if decision.added_overdraft_minor and not in_doubt:
                assert decision.balance_used_minor >= left - fees_reserved, seed
                exact += 1
            if decision.total_fees_minor:
                assert decision.amount_minor > left - fees_reserved, seed
                charged += 1
            doubted += in_doubt
    assert min(exact, doubted, charged) > 50
