"""Synthetic accounts with a year of history, the events that reach them, and a model."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

from sklearn.ensemble import RandomForestClassifier

from ops.bench.baselines import single_account
from paynopay_contracts.events import DebitRequest, Posting, encode_event
from paynopay_contracts.policy import Calendar
from paynopay_engine.bundle.files import load_bundle, write_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import (
    BatchResult,
    Engine,
    LogRecord,
    PartitionState,
    observe,
    read_record,
)
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_training.models.families import FAMILIES
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle

POLICY = Path(__file__).with_name("policy.toml")
NOW = datetime(2025, 6, 16, 9, tzinfo=UTC)
_LARGE_FOREST = replace(
    FAMILIES["forest"],
    name="forest-500",
    estimator=lambda _: RandomForestClassifier(500, n_jobs=-1, random_state=0),
)


def account_id(number: int) -> str:
    return f"SYN-{number:08}"


def train(folder: Path, family: str, *, drivers: bool = False) -> Path:
    """Train a bundle, on enough rows to give boosting 200 trees and a forest 100.

    The Quix peer names no drivers, so by default neither does the bundle.
    """
    log = folder / "synthetic-bank.jsonl"
    if not log.exists():
        SyntheticBank(accounts=1_500, days=540, seed=1).write(log)
    usual = _LARGE_FOREST if family == _LARGE_FOREST.name else FAMILIES[family]

    def scores_alone(estimator: object, _groups: object = None) -> bytes:
        return usual.export(estimator)

    with patch.dict(FAMILIES, {family: usual if drivers else replace(usual, export=scores_alone)}):
        output = folder / (f"{family}-with-drivers" if drivers else family)
        metrics = train_bundle(
            log,
            output,
            test_from=date(2025, 4, 1),
            family=family,
            policy=POLICY,
            raise_line=False,
        )
    if metrics.split.final.rows < 10_000:
        raise RuntimeError("too few training rows for models of the stated size")
    return output


def without_features(bundle: Path) -> Path:
    """Copy a bundle, with a policy that leaves the named features out of its decisions."""
    model, lean = load_bundle(bundle).model, bundle.with_name(f"{bundle.name}-lean")
    assert model
    lean.mkdir()
    policy = "publish_features = false\n" + (bundle / "policy.toml").read_text()
    write_bundle(lean, policy, (model.manifest, model.onnx))
    return lean


@dataclass(frozen=True)
class Workload:
    """Accounts that share 500 histories, each made by the real core, and each stored apart."""

    states: list[bytes]
    single_states: list[bytes]  # as the baselines that take events singly keep them
    balances_minor: list[int]

    @classmethod
    def make(cls, histories: int = 500) -> "Workload":
        rng, state, singles = random.Random(0), PartitionState(), []
        calendar = BusinessCalendar(Calendar())
        for number in range(histories):
            postings = list(_year_of_postings(account_id(number), rng))
            deque(
                observe(
                    (LogRecord(0, NOW.timestamp(), b"", one) for one in postings),
                    calendar,
                    ["EUR"],
                    state,
                ),
                0,
            )
            singles.append(account := single_account.Account())
            for posting in postings:
                if account.admits(posting, day := calendar.day(posting.time)):
                    account.post(posting, day)
        stored = list(map(single_account.store_account, singles))
        return cls(list(state.accounts.values()), stored, [one.available_minor for one in singles])

    def accounts(self, count: int) -> Iterator[tuple[str, bytes]]:
        return zip(map(account_id, range(count)), cycle(self.states))

    def single_accounts(self, count: int) -> Iterator[tuple[str, bytes]]:
        return zip(map(account_id, range(count)), cycle(self.single_states))

    def nudges(self, count: int) -> Iterator[tuple[str, bytes]]:
        """Postings of nothing, which reach every partition and give no decision."""
        rng = random.Random(2)
        for number in range(count):
            posting = _posting(account_id(number), NOW, 0, self._balance_minor(number), rng)
            yield posting.account_id, encode_event(posting)

    def events(
        self, count: int, accounts: int, postings_each: int = 0
    ) -> Iterator[tuple[str, bytes]]:
        """Requests that their balances do not cover, on accounts taken at random.

        Postings explain every later move of a balance, so the baselines need not doubt one.
        """
        rng, balances = random.Random(1), dict[int, int]()
        for number in range(count):
            account, time = rng.randrange(accounts), NOW + timedelta(milliseconds=number)
            owner, amount = account_id(account), rng.randrange(20_00, 400_00)
            available = balances.setdefault(account, min(self._balance_minor(account), 10_00))
            event: Posting | DebitRequest
            if number % (postings_each + 1):
                balances[account] -= (spent := amount // 100)
                event = _posting(owner, time, -spent, balances[account], rng)
            else:
                event = DebitRequest(
                    account_id=owner,
                    time=time,
                    item_id=_id(rng),
                    amount_minor=amount,
                    currency="EUR",
                    item_type=rng.choice(["direct_debit", "standing_order", "transfer", "cheque"]),
                    available_minor=available,
                )
            yield owner, encode_event(event)

    def decided(self, bundle: Path) -> BatchResult:
        """Decide 2,000 requests, with no server."""
        state, now = PartitionState(), datetime.now(UTC).timestamp()
        state.load(self.accounts(1_000))
        records = [read_record(0, now, event) for _, event in self.events(2_000, 1_000)]
        return Engine(state, load_bundle(bundle), BundleRegistry(None)).process(records)

    def _balance_minor(self, account: int) -> int:
        return self.balances_minor[account % len(self.balances_minor)]


def _id(rng: random.Random) -> str:
    return f"{rng.getrandbits(64):016x}"


def _posting(owner: str, time: datetime, amount: int, balance: int, rng: random.Random) -> Posting:
    return Posting(
        account_id=owner,
        time=time,
        posting_id=_id(rng),
        amount_minor=amount,
        currency="EUR",
        available_minor=balance,
    )


def _year_of_postings(owner: str, rng: random.Random) -> Iterator[Posting]:
    """Make thirty postings a month: a salary, and spending that about uses it up."""
    salary, payday = rng.randrange(1_000_00, 4_000_00), rng.randrange(30)
    balance = salary * (payday + rng.randrange(-3, 4)) // 30
    for number in range(360):
        amount = salary if number % 30 == payday else -round(salary / 29 * rng.uniform(0.2, 1.8))
        balance += amount
        yield _posting(
            owner, NOW - timedelta(days=(360 - number) * 365 / 360), amount, balance, rng
        )
