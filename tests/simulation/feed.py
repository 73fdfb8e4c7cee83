"""A synthetic bank's feed, with the habits of real ones. It never hears our decisions."""

import random
from datetime import timedelta

from tests.bank import START, chance, closed, event, posting, request, update

ACCOUNTS, EVENTS = 5, 170
TYPES = ["cheque", "direct_debit", "direct_debit", "transfer"] * 4 + ["ach"]
FLAGS = [None, None, None, True, 1, "Y", "true", 0, "N", "false", "maybe"]


class Feed:
    """`sent` has each event with the day on which it reaches the broker. In a punctual feed that
    is the event's own, but for repeats and rubbish."""

    def __init__(self, seed, days, punctual):
        self.rng, self.punctual, self.sent = random.Random(seed), punctual, []
        self.balances, self.seqs = [100_00] * ACCOUNTS, [5_000] * ACCOUNTS
        self.asked, self.open, self.debits = [], [], []
        kinds = [
            self.ask,
            self.settle,
            self.move,
            self.reverse,
            self.tell,
            self.repeat,
            self.garble,
        ]
        for self.number in range(EVENTS):
            self.now = days * (self.number + 0.37) / EVENTS
            self.rng.choices(kinds, [36, 26, 15, 3, 8, 6, 4])[0]()
        for day, made in self.rng.sample(self.sent, EVENTS // 10):
            if made in self.asked:
                self.question(made, day + self.rng.choice([-0.01, 0.001, 0.5]))
        self.sent.sort(key=lambda pair: pair[0])

    def send(self, made, lag=0):
        self.sent.append((self.now + lag, made))

    def question(self, asked, day):
        inquiry = event("inquiry", day, asked["account_id"], item_id=asked["item_id"])
        self.sent.append((max(0, day), self.rng.choice([inquiry, asked | {"dry_run": True}])))

    def day(self):
        return self.now - (0 if self.punctual else self.rng.choice([0] * 20 + [0.5, 3, 30, 40]))

    def seq(self, account):
        return self.rng.choice([None, *[self.seqs[account]] * 5])

    def ask(self):
        rng, account = self.rng, self.rng.randrange(ACCOUNTS)
        item, amount, presentment = f"i{self.number}", rng.randrange(1, 200_00), 1
        roll = rng.random()
        if roll < 0.15:
            item, amount = "RENT", 80_00
        elif roll < 0.25:
            amount = 80_00
        elif roll < 0.35 and self.asked:
            again = rng.choice(self.asked[-5:])
            account, item, amount = (
                int(again["account_id"]),
                again["item_id"],
                again["amount_minor"],
            )
            presentment = 2
        attributes = chance(rng.choice([0.3, 0.7, 0.85, 0.85, 0.95, 0.99]))
        soon = (START + timedelta(days=self.now + rng.random())).isoformat()
        fields = {
            "account": str(account),
            "item_type": rng.choice(TYPES),
            "force_pay": rng.choice([None, False] * 15 + [True]),
            "presentment": rng.choice([presentment, None]) if presentment == 1 else presentment,
            "balance_seq": self.seq(account),
            "decide_by": rng.choice([None, None, soon, "0001-01-01T00:00:00Z"]),
            "attributes": attributes | {"suspect": "Y"} if rng.random() < 0.08 else attributes,
        }
        balance = None if len(self.asked) % 5 == 1 else self.balances[account]
        made = request(item, amount, balance, self.day(), **fields)
        self.send(made)
        self.asked.append(made)
        self.open.append(made)
        if rng.random() < 0.3:
            later = rng.choice([0.01, 0.2, 1.5])
            answer = {"revision": 1, "action": rng.choice(["pay", "return"]), "item_id": item}
            answer |= {"presentment": presentment, "officer": "officer-1"}
            self.send(event("override", self.now + later, str(account), **answer), later)
            if amount % 2:
                sooner = later / 2
                self.send(
                    event("recommendation", self.now + sooner, str(account), **answer), sooner
                )

    def post(self, account, amount, **fields):
        self.balances[account] += amount
        self.seqs[account] = 0 if self.rng.random() < 0.04 else self.seqs[account] + 1
        fields |= {"account": str(account), "balance_seq": self.seq(account)}
        name = "monthly" if self.rng.random() < 0.06 else f"p{self.number}"
        lag = 0 if self.punctual else self.rng.choice([0, 0, 0.3, 2])
        self.send(posting(name, amount, self.balances[account], self.day(), **fields), lag)

    def settle(self):
        if not self.open:
            return
        item, roll = self.open.pop(self.rng.randrange(len(self.open))), self.rng.random()
        account, names = item["account_id"], {key: item[key] for key in ("item_id", "presentment")}
        if roll < 0.25:
            self.send(
                closed(
                    item["item_id"], self.day(), account=account, presentment=item["presentment"]
                )
            )
        elif roll < 0.9:
            names = self.rng.choice([names, names, {"item_id": item["item_id"]}, {}])
            self.post(int(account), -item["amount_minor"], **names)
            self.debits.append((int(account), item["amount_minor"], names))

    def move(self):
        account, amount = self.rng.randrange(ACCOUNTS), self.rng.randrange(1, 200_00)
        if self.rng.random() < 0.7:
            self.post(account, amount + max(0, -self.balances[account]))
        else:
            early = self.rng.choice([None, None, "RENT"])
            self.post(account, -self.rng.choice([amount, 80_00]), item_id=early)

    def reverse(self):
        if self.debits:
            account, amount, names = self.debits.pop()
            self.post(account, amount, category="reversal", **names)

    def tell(self):
        news = self.rng.choice([{"blocked": self.rng.choice(FLAGS)}, {"score": 9}])
        self.send(update(self.now, str(self.rng.randrange(ACCOUNTS)), **news))

    def repeat(self):
        if arrived := [made for day, made in self.sent[-30:] if day < self.now]:
            self.send(self.rng.choice(arrived))

    def garble(self):
        rubbish = [
            b"{not json",
            request("dollars", 1, 1, self.now, account="0", currency="USD"),
            posting("future", 1, 1, "2099-01-01T00:00:00Z", account="0"),
            self.asked[-1] | {"amount_minor": 200_01} if self.asked else b"[]",
        ]
        self.send(self.rng.choice(rubbish))
