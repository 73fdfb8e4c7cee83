"""An endless, seeded feed with all that a real one brings: repeats, lateness, rubbish, ids
that come again, counters that wrap, reversals, dry runs, card holds, requests with no balance,
and postings that name no item."""

import json
import random
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

Fields = dict[str, Any]

_START = datetime(2000, 1, 3, tzinfo=UTC)
_REVERSAL = {"category": "reversal"}
_DAYS_LATE = [0.0] * 46 + [0.5, 3, 30, 45]


def traffic(seed: int, accounts: int) -> Iterator[bytes]:
    """Yield about one event a day for each account, so that windows fill and ids expire."""
    bank = _Bank(random.Random(seed), accounts)
    for number in count():
        yield bank.next_line(number)


class _Bank:
    def __init__(self, rng: random.Random, accounts: int) -> None:
        self._rng = rng
        self._balances, self._seqs = [100_00] * accounts, [0] * accounts
        # Items stay open for a day or so, which makes later decisions depend on earlier ones.
        self._open: list[tuple[int, Fields]] = []
        self._recent: deque[bytes] = deque([b"[]"], maxlen=5 * accounts)

    def next_line(self, number: int) -> bytes:
        rng = self._rng
        roll, account = rng.random(), rng.randrange(len(self._balances))
        if roll < 0.04:
            return rng.choice(self._recent)
        if roll < 0.045:
            return rng.choice(
                [b"{not json", b"\xff\xfe", self._recent[-1] + b"," + self._recent[0]]
            )
        if roll < 0.055:
            fields = self._refusable(number, account)
        elif roll < 0.057:
            fields = self._request(number, account) | {"dry_run": True}
        elif roll < 0.08:
            fields = {"type": "account", "attributes": {"risk": rng.choice([None, 1, 5, 9])}}
        elif roll < 0.085 and self._open:
            account, item = rng.choice(self._open)
            fields = {
                "type": "override",
                "item_id": item["item_id"],
                "revision": 1,
                "action": "pay",
            }
        elif roll < 0.1 and self._open:
            account, item = rng.choice(self._open)
            fields = self._change_of_hold(number, account, item)
        elif roll < 0.25:
            owed = max(0, -self._balances[account])
            change = rng.randrange(1, 300_00) + owed if roll < 0.2 else -rng.randrange(1, 100_00)
            fields = self._posting(number, account, change)
        elif roll < 0.64 and len(self._open) > len(self._balances) // 2:
            account, item = self._open.pop(rng.randrange(len(self._open)))
            fields = self._settlement(number, account, item)
        else:
            fields = self._request(number, account)
            self._open.append((account, fields))
        time = _START + timedelta(days=number / len(self._balances) - rng.choice(_DAYS_LATE))
        line = json.dumps({"account_id": f"účet-{account}", "time": time.isoformat()} | fields)
        self._recent.append(line.encode())
        return self._recent[-1]

    def _request(self, number: int, account: int) -> Fields:
        item_type = self._rng.choice(["cheque", "direct_debit", "transfer", "card"])
        return {
            "type": "debit_request",
            "item_id": "RENT" if self._rng.random() < 0.03 else f"i{number}",
            "amount_minor": self._rng.randrange(1, 200_00),
            "currency": "EUR",
            "item_type": item_type,
            "hold": item_type == "card",
            "available_minor": None if self._rng.random() < 0.1 else self._balances[account],
            "balance_seq": self._seqs[account],
            "force_pay": self._rng.random() < 0.01 or None,
        }

    def _change_of_hold(self, number: int, account: int, item: Fields) -> Fields:
        named, part_minor = {"item_id": item["item_id"]}, 1 + item["amount_minor"] // 3
        match self._rng.randrange(3):
            case 0:
                return self._request(number, account) | named | {"increment": 1 + number % 3}
            case 1:
                release = {"release_id": f"r{number}", "amount_minor": part_minor}
                return named | release | {"type": "hold_released"}
        return named | self._posting(number, account, -part_minor) | {"final": False}

    def _posting(self, number: int, account: int, amount_minor: int) -> Fields:
        self._balances[account] += amount_minor
        self._seqs[account] = (self._seqs[account] + 1) % 128
        return {
            "type": "posting",
            "posting_id": f"p{number}",
            "amount_minor": amount_minor,
            "currency": "EUR",
            "available_minor": self._balances[account],
            "balance_seq": self._seqs[account],
        }

    def _settlement(self, number: int, account: int, item: Fields) -> Fields:
        named = {"item_id": item["item_id"]}
        if item["amount_minor"] > self._balances[account] and self._rng.random() < 0.15:
            return named | {"type": "item_closed", "outcome": "returned"}
        roll = self._rng.random()
        if roll < 0.02:
            return named | self._posting(number, account, item["amount_minor"]) | _REVERSAL
        return (named if roll < 0.8 else {}) | self._posting(number, account, -item["amount_minor"])

    def _refusable(self, number: int, account: int) -> Fields:
        """Events that parse, so that recovery can only know to skip them from their rejects."""
        flaws: list[Fields] = [{"currency": "USD"}, {"time": "2099-01-01T00:00:00Z"}]
        return self._request(number, account) | self._rng.choice(flaws)
