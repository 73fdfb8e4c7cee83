"""The rules, stated again as plainly as possible. It shares no code with the engine.

It keeps every event, and works each answer out from the whole list.
"""

import json
import math
from datetime import UTC, datetime, time, timedelta

LIMIT, FEE, DAY_CAP, MONTH_CAP = 400_00, 10_00, 15_00, 32_00
POLICY = f"""
currency = "EUR"
fallback = "return"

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

[[fee]]
id = "paid-item"
on = "pay"
amount_minor = {FEE}

[[rule]]
id = "small-cheque"
when = 'item_type == "cheque" && amount_minor <= 5000'
action = "pay"
mandatory = true

[[rule]]
id = "no-transfers"
when = 'item_type == "transfer"'
action = "return"
"""


def item_of(event):
    return event.get("item_id"), event.get("presentment", 1)


def settles(event):
    pays = event["type"] == "posting" and event["amount_minor"] < 0
    return event["type"] == "item_closed" or (pays and event.get("category") != "fee")


def deadline_of(request):
    deadline = datetime.combine(request["time"].date(), time(16), UTC)
    while deadline <= request["time"] or deadline.weekday() > 4:
        deadline += timedelta(days=1)
    return deadline


class Account:
    def __init__(self):
        self.events, self.decisions = [], []

    def of(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]

    def remembers(self, event):
        """Within 36 days of the account's own time. Open items are never forgotten."""
        newest = max(e["time"] for e in self.of("debit_request", "posting", "item_closed"))
        return (newest.date() - event["seen"]).days <= 36

    def about(self, event):
        same = [e for e in self.events if item_of(e) == item_of(event)]
        same = [e for e in same if e["type"] == "debit_request" or settles(e)]
        forgotten = any(map(settles, same)) and not self.remembers(same[-1])
        return [] if forgotten else same

    def take(self, event):
        """What becomes of the event: rejected, repeat, applied or decided."""
        if event["type"] in ("override", "clock"):
            return self.answer(event)
        kind, clock = event["type"], self.of("debit_request", "posting", "item_closed")
        if kind == "posting":
            known = [e for e in self.of(kind) if e["posting_id"] == event["posting_id"]]
            if known and self.remembers(known[-1]):
                return "repeat"
        elif kind != "account" and (first := [e for e in self.about(event) if e["type"] == kind]):
            same = first[0].get("amount_minor") == event.get("amount_minor")
            return "repeat" if same else "rejected"
        times = [e["time"] for e in clock]
        if times and event["time"] < max(times) - timedelta(days=35):
            return "rejected"
        event["seen"] = max([event["time"], *times]).date()
        if kind == "debit_request":
            # The request's own time can take an earlier posting of its item out of the window.
            for earlier in self.about(event):
                if (event["seen"] - earlier["seen"]).days > 36:
                    earlier["item_id"] = None
            self.decide(event)
        self.events.append(event)
        return "decided" if kind == "debit_request" else "applied"

    def balance(self, request):
        newest = None
        for event in [*self.of("posting"), request]:
            both = newest and None not in (event.get("balance_seq"), newest.get("balance_seq"))
            by = "balance_seq" if both else "time"
            if newest is None or event[by] >= newest[by]:
                newest = event
        reserved = sum(
            decision["amount_minor"] + decision["total_fees_minor"]
            for decision in self.standing().values()
            if decision["action"] != "return"
        )
        return newest["available_minor"] - reserved

    def standing(self):
        """The last decision on each item that the bank has not yet posted or closed."""
        settled = {item_of(event) for event in self.events if settles(event)}
        return {item_of(d): d for d in self.decisions if item_of(d) not in settled}

    def request_of(self, decision):
        return next(e for e in self.of("debit_request") if item_of(e) == item_of(decision))

    def fee(self, request):
        day = request["time"].date()
        charges = [
            (self.request_of(d)["time"].date(), d["total_fees_minor"]) for d in self.decisions
        ]
        today = sum(fee for on, fee in charges if on == day)
        month = sum(fee for on, fee in charges if (on.year, on.month) == (day.year, day.month))
        return min(FEE, DAY_CAP - today, MONTH_CAP - month)

    def answer(self, event):
        review = self.standing().get(item_of(event))
        if not review or review["action"] != "review" or event.get("revision", 1) != 1:
            return "rejected" if event["type"] == "override" else "applied"
        request = self.request_of(review)
        if event["type"] == "clock" and event["time"] < deadline_of(request):
            return "applied"
        action = event.get("action", "pay")
        self.decisions.append(
            review
            | {
                "revision": 2,
                "action": action,
                "decided_by": "override" if event["type"] == "override" else "deadline",
                "total_fees_minor": self.fee(request) if action == "pay" else 0,
                "source_offset": event["offset"],
            }
        )
        return "decided"

    def decide(self, request):
        amount, balance = request["amount_minor"], self.balance(request)
        overdraft = max(0, -(balance - amount)) - max(0, -balance)
        chance = round(1 / (1 + math.exp(-request["attributes"]["odds"])), 6)
        pay = (
            chance * (self.fee(request) + overdraft * 0.15 * 10 / 365)
            - (1 - chance) * 0.6 * overdraft
        )
        if before := self.about(request):
            verdict, overdraft = (
                ("pay" if before[-1]["type"] == "posting" else "return", "settled"),
                0,
            )
        elif request.get("force_pay"):
            verdict = "pay", "force_pay"
        elif request["item_type"] == "cheque" and amount <= 5000:
            verdict = "pay", "small-cheque"
        elif amount <= balance:
            verdict = "pay", "funds"
        elif amount - balance > LIMIT:
            verdict = "return", "limit"
        elif request["item_type"] == "transfer":
            verdict = "return", "no-transfers"
        elif 0.8 <= chance < 0.9:
            verdict = "review", "model"
        else:
            verdict = "pay" if pay >= -chance * 5_00 else "return", "model"
        charged = overdraft and verdict[0] == "pay"
        self.decisions.append(
            {
                "item_id": request["item_id"],
                "presentment": request.get("presentment", 1),
                "revision": 1,
                "amount_minor": amount,
                "action": verdict[0],
                "decided_by": verdict[1],
                "balance_used_minor": balance,
                "added_overdraft_minor": overdraft,
                "total_fees_minor": self.fee(request) if charged else 0,
                "source_offset": request["offset"],
            }
        )


def audit(events):
    """From (partition, offset, taken_at, bytes): each one's fate, and each account's decisions."""
    fates, accounts = {}, {}
    for partition, offset, taken_at, data in events:
        try:
            event = json.loads(data)
            event |= {"time": datetime.fromisoformat(event["time"]), "offset": offset}
        except (ValueError, TypeError):
            fates[partition, offset] = "rejected"
            continue
        if event["time"].timestamp() > taken_at + 86_400 or event.get("currency", "EUR") != "EUR":
            fates[partition, offset] = "rejected"
        else:
            fates[partition, offset] = accounts.setdefault(event["account_id"], Account()).take(
                event
            )
    return fates, accounts
