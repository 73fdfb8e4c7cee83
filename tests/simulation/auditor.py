"""The rules, stated again as plainly as possible. It shares no code with the engine.

The ledger beside it follows what the bank says. This says what each event must get.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import takewhile

from tests.simulation.ledger import RESERVED_FOR, Item, Ledger, key_of

LIMIT, FLOOR, CEILING = 400_00, 6_00, 10_00
DAY_CAP, MONTH_CAP, YEAR_CAP = 15_00, 32_00, 50_00
LATE = timedelta(hours=12)
POLICY = f"""
currency = "EUR"
fallback = "return"
reservation_days = {RESERVED_FOR.days}
late_posting_seconds = {LATE.seconds}

[attribute_max_age_days]
score = 2

[limits]
max_overdraft_minor = {LIMIT}

[review]
probability_from = 0.8
probability_below = 0.9
default = "pay"

[[cap]]
id = "day"
per = "day"
max_minor = {DAY_CAP}

[[cap]]
id = "month"
per = "month"
max_minor = {MONTH_CAP}

[[cap]]
id = "year"
per = "year"
max_minor = {YEAR_CAP}

[[fee]]
id = "paid-cheque"
item_type = "cheque"
on = "pay"
percentage = {{ rate = 0.1, of = "overdraft", min_minor = {FLOOR}, max_minor = {CEILING} }}
grace_business_days = 1

[[fee]]
id = "paid-item"
item_type = ["direct_debit", "transfer", "ach"]
on = "pay"
percentage = {{ rate = 0.1, of = "overdraft", min_minor = {FLOOR}, max_minor = {CEILING} }}

[[rule]]
id = "blocked"
when = "has(attributes.blocked) && attributes.blocked == true"
action = "return"
mandatory = true

[[rule]]
id = "suspect"
when = "has(attributes.suspect) && attributes.suspect"
action = "review"
default = "return"
mandatory = true

[[rule]]
id = "small-cheque"
when = 'item_type == "cheque" && amount_minor <= 5000'
action = "pay"
mandatory = true

[[rule]]
id = "no-transfers"
when = '{{"ach": false, item_type: item_type == "transfer"}}[item_type]'
action = "return"

[[rule]]
id = "well-scored"
when = "has(attributes.score)"
action = "pay"
"""


def deadline_of(request):
    if (asked := datetime.fromisoformat(request.get("decide_by", "0001-01-01"))).year > 1:
        return min(max(asked, request["time"]), request["time"] + timedelta(days=35))
    deadline = datetime.combine(request["time"].date(), time(16), UTC)
    while deadline <= request["time"] or deadline.weekday() > 4:
        deadline += timedelta(days=1)
    return deadline


def end_of_grace(at):
    day = at.date() + timedelta(days=1)
    while day.weekday() > 4:
        day += timedelta(days=1)
    return datetime.combine(day + timedelta(days=1), time(), UTC)


def price_of(overdraft):
    return min(max((overdraft + 5) // 10, FLOOR), CEILING)


@dataclass(eq=False)
class Pending:
    item: Item
    at: datetime
    most: int
    short: int
    until: datetime
    takes_late_credits: bool
    funds_then: int | None = None

    @property
    def has_grace(self):
        return self.item.request["item_type"] == "cheque"


class Account:
    def __init__(self, seen):
        self.ledger, self.seen = Ledger(seen), seen
        self.attributes, self.decisions, self.charges = {}, [], []
        self.pending, self.ended, self.funds = [], [], 0

    def take(self, event, taken_at):
        """What becomes of the event: a repeat, applied, decided, or the cause of its reject."""
        kind, ledger, fate = event["type"], self.ledger, "applied"
        for item in sorted(ledger.holding("review"), key=lambda item: deadline_of(item.request)):
            if deadline_of(item.request) <= min(event["time"], taken_at):
                own = kind == "clock" and item.key == key_of(event)
                fate = "decided" if own else fate
                self.seen["ended by a later event"] += kind != "clock"
                self.end_fees(deadline_of(item.request), event)
                self.end(item, event, None)
        self.end_fees(
            min(event["time"], taken_at + timedelta(minutes=5 * (kind == "clock"))), event
        )
        if kind == "clock":
            return fate
        if kind in ("override", "recommendation"):
            item = ledger.last(key_of(event))
            if not item or item.state != "review":
                return "no_open_review"
            if kind == "recommendation":
                return "applied"
            self.end(item, event, event["action"])
            return "decided"
        if event.get("currency", "EUR") != "EUR":
            return "currency"
        if objection := ledger.objection(event):
            return objection
        if kind == "account":
            for name, value in event["attributes"].items():
                if self.attributes.get(name, [])[-1:] != [(event["time"], value)]:
                    self.note(name, value, event["time"])
        elif item := ledger.apply(event):
            self.decide(item)
            return "decided"
        else:
            self.follow_fees(event["time"], max(0, event.get("amount_minor", 0)))
            for one in [one for one in self.pending if self.is_undone(one.item, event)]:
                self.charge(one, event, "not_paid")
        return "applied"

    def is_undone(self, item, event):
        undone = event.get("undoes") or (event["type"] == "item_closed" and key_of(event))
        return undone == item.key

    def follow_fees(self, at, credit=0):
        for one in self.pending:
            if at >= one.until and one.funds_then is None:
                one.funds_then = self.funds
            elif at < one.until and one.funds_then is not None:
                one.funds_then += credit
            one.short -= credit * (one.takes_late_credits and at <= one.at)
        unposted = sum(item.amount for item in self.ledger.holding("held"))
        self.funds = self.ledger.newest_balance() - unposted

    def end_fees(self, moment, event):
        for one in sorted(self.pending, key=lambda one: one.until):
            if one.until + LATE <= moment:
                funds = self.funds if one.funds_then is None else one.funds_then
                cause = "back_in_credit" if one.has_grace and funds >= 0 else "overdrawn"
                self.charge(one, event, cause if one.short > 0 else "late_credit")

    def charge(self, one, event, cause):
        day, fee = one.item.request["time"].date(), 0
        if cause == "overdrawn":
            fee = min(one.most, price_of(min(one.item.amount, one.short)), self.room(day))
        self.pending.remove(one)
        self.charges.append((day, fee))
        self.ended.append((event["offset"], one.item.key[0], cause, fee))
        self.seen[cause] += 1

    def note(self, name, value, at):
        """Three values are kept, and a removal leaves only the flags."""
        values = sorted([*self.attributes.get(name, []), (at, value)], key=lambda one: one[0])
        if len(values) > 3:
            values = [(values[0][0], values[1][1]), *values[2:]]
        if values[-1][1] is None:
            values = [one for one in values if one[1] is True or one[1] is None]
        self.attributes[name] = values

    def attribute(self, name, at, max_days=999):
        held = [one for one in self.attributes.get(name, []) if one[0] <= at][-1:]
        return next((value for since, value in held if at - since <= timedelta(max_days)), None)

    def mandatory(self, request, at):
        if self.attribute("blocked", at) in (True, "Y", "true"):
            return "return", "blocked"
        if self.attribute("blocked", at) == "maybe":
            return "review", "blocked"
        if "suspect" in request["attributes"]:
            return "review", "suspect"
        return ("pay", "small-cheque") if self.is_small_cheque(request) else None

    def is_small_cheque(self, request):
        return request["item_type"] == "cheque" and request["amount_minor"] <= 5000

    def may_be_posted(self, item):
        return item.outcome == "pay" if item.state == "review" else item.request["may be posted"]

    def short(self, item, balance):
        balance += item.amount * self.may_be_posted(item)
        balance += sum(other.reserved for other in self.ledger.holding("in doubt"))
        return item.amount - balance

    def fee(self, item, balance):
        if (short := self.short(item, balance)) <= 0 or not self.ledger.latest:
            return 0
        return min(price_of(min(item.amount, short)), self.room(item.request["time"].date()))

    def room(self, day):
        today = sum(fee for on, fee in self.charges if on == day)
        month = sum(fee for on, fee in self.charges if (on.year, on.month) == (day.year, day.month))
        year = sum(fee for on, fee in self.charges if on.year == day.year)
        return min(DAY_CAP - today, MONTH_CAP - month, YEAR_CAP - year)

    def less_reserved(self, balance, item):
        reviews = takewhile(lambda other: other is not item, self.ledger.holding("review"))
        others = [*reviews, *self.ledger.holding("held", "in doubt")]
        return balance - sum(other.reserved for other in others)

    def decide(self, item):
        request, amount = item.request, item.amount
        at, balance = request["time"], self.less_reserved(self.ledger.bank_balance(request), item)
        overdraft = max(0, amount - balance) - max(0, -balance)
        chance = round(1 / (1 + math.exp(-request["attributes"]["odds"])), 6)
        gain = self.fee(item, balance) + overdraft * 0.15 * 10 / 365
        pay = chance * gain - (1 - chance) * 0.6 * overdraft
        if item.outcome:
            verdict = item.outcome, "settled"
        elif request.get("force_pay"):
            verdict = "pay", "force_pay"
        elif verdict := self.mandatory(request, at):
            alone = "suspect" not in request["attributes"] and not self.is_small_cheque(request)
            if verdict == ("review", "blocked") and alone and self.ledger.latest:
                verdict = ("return", "limit") if amount - balance > LIMIT else verdict
            item.must_return = verdict[0] == "review"
        elif not self.ledger.latest:
            verdict = "return", "fallback"
            self.seen["no balance"] += 1
        elif amount <= balance:
            verdict = "pay", "funds"
        elif amount - balance > LIMIT:
            verdict = "return", "limit"
        elif request["item_type"] == "transfer":
            verdict = "return", "no-transfers"
        elif request["item_type"] == "ach":
            verdict = "return", "fallback"
        elif self.attribute("score", at, max_days=2):
            verdict = "pay", "well-scored"
        elif 0.8 <= chance < 0.9:
            verdict = "review", "model"
        else:
            verdict = "pay" if pay >= -chance * 5_00 else "return", "model"
        self.keep(item, request, 1, verdict, balance, at)
        if verdict[1] not in ("funds", "settled"):
            self.decisions[-1]["features"] = self.ledger.features(request)

    def end(self, item, event, choice):
        at = event["time"] if choice else deadline_of(item.request)
        self.ledger.lapse(at)
        balance = self.less_reserved(self.ledger.newest_balance(), item)
        action, rule = self.mandatory(item.request, at) or (None, None)
        if choice:
            action = choice
        elif action == "review" or (item.must_return and not rule):
            action = "return"
        elif not rule:
            action = "pay" if item.amount - balance <= LIMIT else "return"
        self.seen[f"a deadline chose to {action}"] += not (choice or rule)
        self.keep(item, event, 2, (action, "override" if choice else "deadline"), balance, at)

    def keep(self, item, event, revision, verdict, balance, at):
        ours = verdict[1] != "settled"
        fee = self.fee(item, balance) if ours and verdict[0] == "pay" else 0
        bare = "available_minor" not in item.request
        graced, waiting = item.request["item_type"] == "cheque", []
        if fee and (bare or graced):
            until = end_of_grace(at) if graced else at
            waiting = [Pending(item, at, fee, self.short(item, balance), until, bare)]
            fee = 0
        self.charges.append((item.request["time"].date(), fee))
        if ours:
            held = "in doubt" if self.may_be_posted(item) else "held"
            item.state = {"pay": held, "review": "review", "return": None}[verdict[0]]
            item.reserved, item.until = item.amount + fee, self.ledger.today(at) + RESERVED_FOR
        self.follow_fees(at)
        self.pending += waiting
        overdraft = max(0, item.amount - balance) - max(0, -balance)
        self.decisions.append(
            {
                "item_id": item.key[0],
                "presentment": item.key[1],
                "revision": revision,
                "amount_minor": item.amount,
                "action": verdict[0],
                "decided_by": verdict[1],
                "balance_used_minor": balance,
                "added_overdraft_minor": overdraft if ours and self.ledger.latest else 0,
                "total_fees_minor": fee,
                "source_offset": event["offset"],
            }
        )


def audit(events):
    """From (partition, offset, taken_at, bytes): their fates, the accounts, and what was met."""
    fates, accounts, seen = {}, {}, Counter()
    for partition, offset, taken_at, data in events:
        try:
            event = {key: value for key, value in json.loads(data).items() if value is not None}
            event |= {"time": datetime.fromisoformat(event["time"]), "offset": offset}
        except (ValueError, AttributeError):
            fates[partition, offset] = "invalid"
            continue
        if event["type"] == "inquiry" or event.get("dry_run"):
            fates[partition, offset] = "question"
        elif event["time"].timestamp() > taken_at + 86_400:
            fates[partition, offset] = "future"
        else:
            account = accounts.setdefault(event["account_id"], Account(seen))
            fates[partition, offset] = account.take(event, datetime.fromtimestamp(taken_at, UTC))
    return fates, accounts, seen
