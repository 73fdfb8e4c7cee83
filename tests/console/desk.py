"""A console on the real worker and a log in memory, each stepped by the test."""

import html
import json
import re
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from argon2 import PasswordHasher
from fastapi.testclient import TestClient

from paynopay_contracts.decisions import parse_decision
from paynopay_engine.console.follower import Follower
from paynopay_engine.console.index import Index
from paynopay_engine.console.staff.sessions import Sessions
from paynopay_engine.console.staff.users import User, Users
from paynopay_engine.console.topics import MemoryTopics
from paynopay_engine.console.web.app import build_app
from paynopay_engine.console.web.auth import Auth, Proxy
from paynopay_engine.console.web.site import Site, item_url
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.publishing import publish_lines
from tests.bank import line, request

PASSWORD = "correct horse battery"
POLICY = """
currency = "EUR"
fallback = "return"
[[scope]]
id = "yen"
currency = "JPY"
economics.wrong_return_cost_minor = 500
[[fee]]
id = "paid-item"
on = "pay"
amount_minor = 10_00
tax_rate = 0.04
[[fee]]
id = "returned-item"
on = "return"
amount_minor = 3_00
[[rule]]
id = "cheques"
when = 'item_type == "cheque"'
action = "review"
"""
STAFF = (
    User("officer-1", "officer", {"EUR": 500_00}),
    User("officer-2", "officer", {"EUR": 9_000_00}),
    User("viewer-1", "viewer"),
)
QUICK_HASH = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)


def soon(minutes=0, days=0):
    return (datetime.now(UTC) + timedelta(days, minutes=minutes)).isoformat()


def cheque(item, amount=300_00, minutes=30, **fields):
    """A request that goes to review, with a deadline so many minutes on."""
    own = {"item_type": "cheque", "decide_by": soon(minutes), "day": soon()}
    return request(item, amount, 100_00, **own | fields)


def words(response):
    shown = re.sub(r'<p id="offline".*?</p>', "", response.text)  # hidden until a refresh fails
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", shown)).split())


def listed(response):
    return [html.unescape(i) for i in re.findall(r'· <span class="id">(.*?)</span>', response.text)]


def form_token(response):
    return re.search(r'name="token" value="(\w+)"', response.text)[1]


def hidden_fields(response):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def add_staff(folder):
    users = Users(folder / "users.sqlite", QUICK_HASH)
    for user in () if users.everyone() else STAFF:
        users.add(user, PASSWORD)
    return users


def add_namesake(users, original, name):
    """Copy a user under a name that `add` now refuses, as an earlier release stored it."""
    with users.changing() as db:
        copy = "SELECT ?, role, limits_minor, password_hash FROM users WHERE name = ?"
        db.execute(f"INSERT INTO users {copy}", (name, original))


class Browser(TestClient):
    def sign_in(self, name, password=PASSWORD, **more):
        fields = {"name": name, "password": password, "token": form_token(self.get("/login"))}
        return self.post("/login", data=fields | more)

    def item(self, item, account="A", presentment=1):
        return self.get(item_url((account, item, presentment)))

    def decide(self, item, action="pay", account="A", presentment=1, headers=None, **changes):
        url = item_url((account, item, presentment))
        fields = hidden_fields(self.get(url)) | {"action": action, "reason": "Salary is due"}
        return self.post(url, data=fields | changes, headers=headers)

    def queue(self):
        return listed(self.get("/"))


class Desk:
    def __init__(self, folder, embedded, topics=None, zone="UTC", proxy=None, **following):
        self.folder, self.embedded, self.seconds_on = folder, embedded, 0
        self.users = add_staff(folder)
        self.topics = topics or MemoryTopics(embedded.log)
        self.index = Index(folder / "index.sqlite", ZoneInfo(zone))
        self.follower = Follower(self.topics, self.index, clock=self.clock, **following)
        auth = Auth(Sessions(self.users, self.clock), proxy or Proxy())
        self.app = build_app(Site("paynopay", self.follower, auth, clock=self.clock))
        self.follow()

    def clock(self):
        return time.time() + self.seconds_on

    def send(self, *events):
        publish_lines(map(line, events), self.embedded.log)

    def follow(self):
        while self.follower.step():
            pass

    def happen(self, *events):
        self.send(*events)
        self.embedded.drain()
        self.follow()

    def browser(self, name=None, address="192.0.2.7", **options):
        browser = Browser(self.app, client=(address, 50_000), **options)
        if name:
            assert browser.sign_in(name).url.path == "/"
        return browser

    def published(self, topic):
        return [value for _, (_, _, value) in messages_of(self.embedded.log, topic)]

    def decisions(self):
        return [parse_decision(value) for value in self.published("decisions")]

    def answers(self):
        """The overrides and recommendations that were sent."""
        return [json.loads(value) for value in self.published("events") if b'"revision"' in value]
