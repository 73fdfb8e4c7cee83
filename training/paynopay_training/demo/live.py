"""A synthetic bank that keeps streaming through the worker, with its console, API and metrics."""

import secrets
import threading
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from paynopay_contracts.events import BankEvent
from paynopay_engine.api import API_PORT
from paynopay_engine.api.app import Api
from paynopay_engine.api.callers import Callers
from paynopay_engine.api.exchange import Exchange
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.console import CONSOLE_PORT
from paynopay_engine.console.follower import Follower
from paynopay_engine.console.index import Index
from paynopay_engine.console.staff.sessions import Sessions
from paynopay_engine.console.staff.users import User, Users
from paynopay_engine.console.topics import MemoryTopics
from paynopay_engine.console.web.app import build_app
from paynopay_engine.console.web.auth import Auth, Proxy
from paynopay_engine.console.web.site import Site
from paynopay_engine.core import Bundle
from paynopay_engine.http_server import Server
from paynopay_engine.logfile import write_log
from paynopay_engine.servers.memory import MemoryGateway
from paynopay_engine.terminal import note
from paynopay_engine.worker.embedded import Embedded
from paynopay_engine.worker.endpoint import Endpoint
from paynopay_training.demo.live_bank import LiveBank
from paynopay_training.simulator.accounts import CURRENCY
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle

_ACCOUNTS, _DAYS, _TEST_DAYS = 300, 480, 120
_OFFICER = User("officer-1", "officer", {CURRENCY: 1_200_00})
_APPROVER = User("officer-2", "officer", {CURRENCY: 1_000_000_00})
_LONGEST_HOURS = 12  # the log is in memory, and only grows
_OPENING_REVIEWS = 10
_API_RATE = 100
_REVIEWS = """
[review]
values_within_minor = 21_00
probability_from = 0.4
probability_below = 0.85
default = "model"

[[rule]]
id = "large-overdraft"
when = "added_overdraft_minor > 120000"
action = "review"
reason = "An officer decides any item that adds over EUR 1,200 of overdraft."
"""


def run_live_demo(port: int | None, metrics_port: int | None, api_port: int | None) -> None:
    server, api_server = _server(port, CONSOLE_PORT), _server(api_port, API_PORT)
    with ExitStack() as held:
        folder = Path(held.enter_context(TemporaryDirectory(prefix="paynopay-live-")))
        history, bundle = _history_and_bundle(folder)
        note("3/3 Streaming the history through the worker")
        embedded = Embedded(bundle)
        endpoint = Endpoint("127.0.0.1", metrics_port, embedded.metrics.registry)
        held.enter_context(closing(endpoint)).worker = embedded.worker
        bank = LiveBank(history, embedded.log)
        del history
        index = held.enter_context(closing(Index(folder / "index.sqlite", ZoneInfo("UTC"))))
        follower = Follower(MemoryTopics(embedded.log), index)
        _open_the_day(bank, embedded, follower)

        users, password = Users(folder / "users.sqlite"), secrets.token_hex(8)
        for user in (_OFFICER, _APPROVER):
            users.add(user, password)
        gateway, token = MemoryGateway(embedded.log), secrets.token_hex(16)
        exchange = Exchange(gateway)
        api = Api(exchange, Callers([token], _API_RATE), api_server.is_stopping)
        held.enter_context(api_server.running(api.app, partial(gateway.run, exchange.hear)))
        print(
            "\nA synthetic bank is streaming. No real person, account or payment is in it.\n\n"
            f"  Console   {server.url}\n"
            f"  Name      {_OFFICER.name}   (or {_APPROVER.name}, who approves the largest items)\n"
            f"  Password  {password}   (for this run only)\n"
            f"  API       {api_server.url}\n"
            f"  Token     {token}   (for this run only)\n"
            f"  Metrics   {endpoint.url}/metrics\n\n"
            f"Ctrl-C stops it. It stops by itself after {_LONGEST_HOURS} hours, and keeps nothing.",
            flush=True,
        )

        def stream(stop: threading.Event) -> None:
            ends_at = time.monotonic() + _LONGEST_HOURS * 3600
            while not stop.wait(0.02) and time.monotonic() < ends_at:
                bank.step(time.time())
                embedded.drain()
                follower.step()

        site = Site("demo", follower, Auth(Sessions(users), Proxy()), synthetic=True)
        server.run(build_app(site), stream)
    note("Stopped.")


def _server(port: int | None, usual: int) -> Server:
    return Server("127.0.0.1", *((usual, 0) if port is None else (port,)))


def _history_and_bundle(folder: Path) -> tuple[list[BankEvent], Bundle]:
    note(f"1/3 Simulating {_ACCOUNTS} synthetic accounts for the {_DAYS} days up to yesterday")
    today = datetime.now(UTC).date()
    bank = SyntheticBank(accounts=_ACCOUNTS, days=_DAYS, seed=1, start=today - timedelta(_DAYS))
    history, log, policy = list(bank.events()), folder / "history.jsonl", folder / "policy.toml"
    write_log(log, history)
    note("2/3 Training")
    policy.write_text((files(__package__) / "policy.toml").read_text() + _REVIEWS)
    test_from = today - timedelta(_TEST_DAYS)
    train_bundle(log, folder / "bundle", test_from=test_from, family="forest", policy=policy)
    return history, load_bundle(folder / "bundle")


def _open_the_day(bank: LiveBank, embedded: Embedded, follower: Follower) -> None:
    """So that reviews are waiting when the officer arrives."""
    embedded.drain()
    for _ in range(2_000):
        bank.ask(time.time())
        embedded.drain()
        bank.hear(time.time())
        if len(bank.reviews) >= _OPENING_REVIEWS:
            break
    while follower.step():
        pass
