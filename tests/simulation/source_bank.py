"""A synthetic bank that writes topics of its own, obeys our decisions, and knows the true balances.

Its requests carry no balance. Its postings lag, share instants, and are dated early and late.
"""

import json
from collections import Counter, deque
from datetime import UTC, datetime

from paynopay_engine.servers.source_messages import SourceMessage

ACCOUNTS, PARTITIONS, STEPS = 12, 3, 160
HOUR = 3_600
POLICY = """
currency = "EUR"
[limits]
max_overdraft_minor = 0
[[fee]]
id = "unpaid-item"
on = "return"
amount_minor = 20_00
"""
SOURCES = """
[[source]]
topic = "clearing"
type = "debit_request"
[source.fields]
account_id = "value.account"
time = "value.at"
item_id = "value.id"
amount_minor = "value.cents"
currency = "'EUR'"
item_type = "'direct_debit'"

[[source]]
topic = "ledger"
type = "posting"
[source.fields]
account_id = "value.account"
time = "value.at"
posting_id = "value.id"
item_id = "value.?item"
amount_minor = "value.cents"
available_minor = "value.balance"
currency = "'EUR'"
"""


class SourceBank:
    def __init__(self, rng, now):
        self.rng, self.seen, self.steps = rng, Counter(), 0
        self.topics = {(t, n): [] for t in ("clearing", "ledger") for n in range(PARTITIONS)}
        self.lag, self.by_row = rng.choice([0, 0.4, 3]), rng.random() < 0.7
        self.books = [[] for _ in range(ACCOUNTS)]  # each booking's date and amount
        self.asking = {}  # by account: its item's id and amount, and the balance that it truly had
        self.unwritten, self.rows, self.last_dated = deque(), 0, None
        for account in range(ACCOUNTS):
            self.book(account, rng.randrange(500_00), now - 5 * 24 * HOUR, now)
        self.book(0, 1, now, now)

    @property
    def finished(self):
        return self.steps >= STEPS and not (self.asking or self.unwritten)

    def balance(self, account):
        return sum(amount for _, amount in self.books[account])

    def step(self, now):
        rng, account = self.rng, self.rng.randrange(ACCOUNTS)
        # An account with an item pending is locked, so that the item has one true balance.
        if self.steps >= STEPS or account in self.asking:
            return
        self.steps += 1
        kind = rng.choices(["plain", "tie", "early", "late", "none"], [3, 3, 1, 2, 2])[0]
        self.seen[kind] += 1
        dated = now + {"early": HOUR, "late": -rng.uniform(60, 72 * HOUR)}.get(kind, 0)
        for _ in range({"tie": rng.randint(2, 5), "none": 0}.get(kind, 1)):
            self.book(account, rng.randrange(-200_00, 300_00), dated, now)
        if rng.random() < 0.5:
            item, amount = f"i{self.steps}", rng.randrange(1, 600_00)
            self.asking[account] = item, amount, self.balance(account)
            self.write(
                "clearing", account, account, now + 0.002, now + 0.003, id=item, cents=amount
            )

    def book(self, account, amount, dated, now, **more):
        self.books[account].append((dated, amount))
        self.rows += 1
        balance = self.balance(account)
        if dated < now and self.rng.random() < 0.5:  # some ledgers give it as of the posting's date
            balance = sum(cents for at, cents in self.books[account] if at <= dated)
        row = {"id": self.rows, "cents": amount, "balance": balance, **more}
        self.unwritten.append((now + self.lag * self.rng.uniform(0.8, 1.2), account, dated, row))

    def deliver(self, now):
        """The feed keeps the ledger's order, and takes its time."""
        while self.unwritten and self.unwritten[0][0] <= now:
            _, account, dated, row = self.unwritten.popleft()
            now += 1e-6 * (dated != self.last_dated)  # postings of one instant share a timestamp
            self.last_dated = dated
            key = self.rng.randrange(PARTITIONS) if self.by_row else account
            self.write("ledger", key, account, dated, now, **row)

    def write(self, topic, key, account, dated, written_at, **row):
        row |= {"account": f"A{account}", "at": datetime.fromtimestamp(dated, UTC).isoformat()}
        messages = self.topics[place := (topic, key % PARTITIONS)]
        messages.append(
            SourceMessage(*place, len(messages), written_at, None, json.dumps(row).encode())
        )

    def hear(self, decision, now):
        """Audit a decision against the true balance, and act on it."""
        account = int(decision["account_id"][1:])
        item, amount, balance = self.asking.pop(account)
        covered = amount <= balance
        found = [decision[key] for key in ("item_id", "balance_used_minor", "action")]
        assert found == [item, balance, "pay" if covered else "return"]
        pending = [fee["amount_minor"] for fee in decision.get("pending_fees", ())]
        assert decision["total_fees_minor"] + sum(pending) == (0 if covered else 20_00)
        self.seen[decision["action"]] += 1
        if covered:
            self.book(account, -amount, now, now, item=item)
