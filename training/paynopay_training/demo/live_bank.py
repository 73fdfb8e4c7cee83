"""The synthetic bank in real time."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from random import Random

from msgspec.structs import replace

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import BankEvent, DebitRequest, ItemClosed, Posting, encode_event
from paynopay_engine.console.index import moment
from paynopay_engine.servers.memory import MemoryLog
from paynopay_training.simulator.accounts import CURRENCY

_FEW_REVIEWS, _LULL_SECONDS = 6, 60  # with fewer open, or none new for this long, items come faster
_ITEM_SECONDS, _HURRIED_SECONDS, _SETTLING_SECONDS = 4.0, 0.5, 20.0


@dataclass
class _Account:
    balance_minor: int = 0
    postings: int = 0
    spent_minor: int = 0  # since the live stream began
    open_items: int = 0
    usual_items: list[DebitRequest] = field(default_factory=list)


class LiveBank:
    """Carries on from a history in real time, and posts or returns each item as it is told."""

    def __init__(self, history: Iterable[BankEvent], log: MemoryLog) -> None:
        self._log, self._random, self._numbers = log, Random(1), count(1)
        self._accounts: dict[str, _Account] = {}
        written_off = set()
        for event in history:
            account = self._accounts.setdefault(event.account_id, _Account())
            if isinstance(event, DebitRequest):
                account.usual_items = [*account.usual_items[-19:], event]
                continue
            self._send(event)
            if isinstance(event, Posting):
                account.balance_minor = event.available_minor
                account.postings = event.balance_seq or account.postings
                if event.category == "write_off":
                    written_off.add(event.account_id)
        self._active = [
            a for n, a in self._accounts.items() if a.usual_items and n not in written_off
        ]
        self._readers = [log.reader("decisions", n, 0) for n in range(log.partitions)]
        self._final: deque[tuple[float, Decision]] = deque()
        self._asked_at = self._reviewed_at = 0.0
        self._asked: set[tuple[str, str]] = set()
        self.reviews: set[str] = set()

    def step(self, now: float) -> None:
        self.hear(now)
        while self._final and self._final[0][0] <= now:
            self._settle(self._final.popleft()[1], moment(now))
        quiet = len(self.reviews) < _FEW_REVIEWS or now - self._reviewed_at > _LULL_SECONDS
        if now - self._asked_at >= (_HURRIED_SECONDS if quiet else _ITEM_SECONDS):
            self.ask(now)

    def hear(self, now: float) -> None:
        """A review is left alone until an officer or its deadline decides it."""
        for reader in self._readers:
            for _, _, data in reader.read(1_000):
                decision = parse_decision(data)
                if (decision.account_id, decision.item_id) not in self._asked:
                    continue  # it came through the API
                if decision.review:
                    self.reviews.add(decision.item_id)
                    self._reviewed_at = now
                else:
                    self.reviews.discard(decision.item_id)
                    self._asked.remove((decision.account_id, decision.item_id))
                    self._final.append((now + _SETTLING_SECONDS, decision))

    def ask(self, now: float) -> None:
        """Present an item like one that the account has had before."""
        self._asked_at, at = now, moment(now)
        account = self._random.choice([a for a in self._active if not a.open_items] or self._active)
        usual = self._random.choice(account.usual_items)
        if account.spent_minor:  # or else hours of this would drain every account
            self._post(usual.account_id, at, account.spent_minor, "transfer")
        account.open_items += 1
        request = replace(
            usual,
            time=at,
            item_id=f"L{next(self._numbers):05}",
            presentment=1,
            available_minor=account.balance_minor,
            balance_seq=account.postings,
            decide_by=at.replace(second=0, microsecond=0)
            + timedelta(minutes=self._random.randint(6, 45)),
        )
        self._asked.add((request.account_id, request.item_id))
        self._send(request)

    def _settle(self, decision: Decision, at: datetime) -> None:
        account_id, item_id = decision.account_id, decision.item_id
        self._accounts[account_id].open_items -= 1
        if decision.action == "pay":
            self._post(account_id, at, -decision.amount_minor, decision.item_type, item_id)
        else:
            self._send(
                ItemClosed(account_id=account_id, time=at, item_id=item_id, outcome="returned")
            )
        if decision.total_fees_minor:
            self._post(account_id, at, -decision.total_fees_minor, "fee", item_id)

    def _post(
        self,
        account_id: str,
        at: datetime,
        amount_minor: int,
        category: str,
        item: str | None = None,
    ) -> None:
        account = self._accounts[account_id]
        account.balance_minor += amount_minor
        account.spent_minor -= amount_minor
        account.postings += 1
        posting = Posting(
            account_id=account_id,
            time=at,
            posting_id=f"P{account.postings}",
            amount_minor=amount_minor,
            currency=CURRENCY,
            available_minor=account.balance_minor,
            item_id=item,
            balance_seq=account.postings,
            category=category,
        )
        self._send(posting)

    def _send(self, event: BankEvent) -> None:
        self._log.send(event.account_id, encode_event(event))
