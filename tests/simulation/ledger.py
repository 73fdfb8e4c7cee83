"""The auditor's own account of ids, balances and reservations."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import accumulate

WINDOW, RESERVED_FOR = timedelta(days=36), timedelta(days=6)
PAID = ("held", "in doubt", "taken as posted")


@dataclass(eq=False)
class Item:
    key: tuple
    seen: date
    request: dict | None = None
    amount: int | None = None
    outcome: str | None = None  # what the bank said
    ended: date | None = None
    closed: bool = False
    state: str | None = None  # what we hold for it
    must_return: bool = False  # at its review's deadline, as a mandatory rule asked for that
    reserved: int = 0
    until: date | None = None


def key_of(event):
    return event.get("item_id"), event.get("presentment", 1)


def is_newer(event, held):
    if held is None:
        return True
    later, posts = event["time"] - held["time"], event["type"] == "posting"
    if "balance_seq" not in event or "balance_seq" not in held:
        return later >= timedelta(0)
    low, high = sorted([event["balance_seq"], held["balance_seq"]])
    far = high - low >= 100 and high >= 2 * low
    follows = posts and held["available_minor"] + event["amount_minor"] == event["available_minor"]
    if event["balance_seq"] >= held["balance_seq"]:
        return later >= timedelta(0) or follows or not far
    if far or follows:
        return later > timedelta(0) or (far and follows and not later)
    return later >= timedelta(days=1) and not event.get("had before")


def taking_over(event, held):
    return event | {"time": max(event["time"], (held or event)["time"])}


def adding_up_to(fall, items):
    for count in range(1, len(items) + 1):
        first = items[:count]
        if fall in (sum(item.amount for item in first), sum(item.reserved for item in first)):
            return first
    return []


class Ledger:
    def __init__(self, seen):
        self.freed, self.counts_holds = 0, False
        self.seen = seen  # counts what was met, so that a test can require each kind
        self.items, self.postings, self.returns = [], [], []
        self.newest = self.posted = self.latest = None
        self.unexplained = 0

    def today(self, time):
        return max(time, self.newest or time).date()

    def last(self, key):
        return next((item for item in reversed(self.items) if item.key == key), None)

    def known(self, event):
        item = self.last(key_of(event))
        return item if item and self.today(event["time"]) - item.seen <= WINDOW else None

    def objection(self, event):
        """Why the bank's event is not applied, if it is not."""
        kind, day, item = event["type"], event["time"].date(), self.known(event)
        if kind == "posting":
            same = [p for p in self.postings if p["posting_id"] == event["posting_id"]]
            if same and self.today(event["time"]) - same[-1]["seen"] <= WINDOW:
                return (
                    "repeat"
                    if same[-1]["amount_minor"] == event["amount_minor"]
                    else "amount_changed"
                )
        elif kind == "item_closed" and item and item.closed:
            return "repeat"
        elif kind == "debit_request" and item:
            asked = item.request["time"].date() if item.request else date.min
            if day > (max(item.ended, asked) if item.outcome else asked + RESERVED_FOR):
                return "id_reused"
            if item.amount not in (None, event["amount_minor"]):
                return "amount_changed"
            if item.request:
                return "repeat"
        if self.newest and event["time"] < self.newest - timedelta(days=35):
            return "too_late"
        return None

    def touch(self, event):
        if not (item := self.known(event)):
            self.items.append(item := Item(key_of(event), date.min))
        item.seen = self.newest.date()
        return item

    def apply(self, event):
        """For a request, give its item."""
        self.newest = max(event["time"], self.newest or event["time"])
        item, before = None, self.last(key_of(event))
        if event["type"] == "posting":
            self.post(event)
        elif event["type"] == "item_closed":
            self.free(before)
            self.settle(self.touch(event), event, "return", event["outcome"] == "returned")
        else:
            item = self.touch(event)
            item.request, item.amount = event, event["amount_minor"]
            self.look_back(event)
            if "available_minor" in event:
                self.follow_balance(event, 0)
            if before and before is not item:
                self.seen["id used again"] += 1
                self.release(before)
        self.lapse(self.newest)
        return item

    def look_back(self, request):
        recent = [p for p in self.postings if self.newest.date() - p["seen"] <= WINDOW]
        bare = "available_minor" not in request
        if (
            self.posted
            and not bare
            and request.get("balance_seq", 9_999) < self.posted.get("balance_seq", 0)
        ):
            undone = accumulate(posting["amount_minor"] for posting in reversed(recent))
            request["had before"] = (
                self.posted["available_minor"] - request["available_minor"] in undone
            )
        request["may be posted"] = (bare or not is_newer(request, self.posted)) and any(
            p.get("unclaimed")
            and p["amount_minor"] == -request["amount_minor"]
            and p["time"].date() >= request["time"].date()
            for p in recent
        )

    def post(self, event):
        late = self.place_late(event)
        self.postings.append(event | {"seen": self.newest.date()})
        if late == "lacking":
            self.seen["backdated"] += 1
            moves_it = self.latest["time"] <= self.posted["time"]
            moves_it |= self.latest["available_minor"] == self.posted["available_minor"]
            moved = self.posted["available_minor"] + event["amount_minor"]
            self.posted = self.posted | {"available_minor": moved}
            later = [p for p in self.postings[:-1] if p["time"] >= event["time"]]
            for posting in later:
                posting["available_minor"] += event["amount_minor"]
            self.postings[-1]["available_minor"] = moved - sum(p["amount_minor"] for p in later)
        if is_newer(event, self.posted):
            seqs = event.get("balance_seq", 9_999), (self.posted or {}).get("balance_seq", 0)
            self.seen["counter restarted"] += seqs[0] < seqs[1]
            self.posted = taking_over(event, self.posted)
        reverses, named = event.get("category") == "reversal", "item_id" in event
        if event["amount_minor"] < 0 or (reverses and named):
            self.settle_by(event, reverses, named)
        if late == "included":
            event = event | {"available_minor": self.latest["available_minor"]}
        elif late == "lacking" and moves_it:
            balance = self.latest["available_minor"] + event["amount_minor"]
            event = event | {"available_minor": balance, "moves it": True}
        self.follow_balance(event, event["amount_minor"])

    def place_late(self, event):
        """Whether the newest posting's balance is shown to have one that is dated before it."""
        if is_newer(event, self.posted) or is_newer(event, self.latest):
            return None
        if "balance_seq" in event and "balance_seq" in self.posted:
            return None
        later = [p for p in self.postings if p["time"] >= event["time"]]
        earlier = [p for p in self.postings if p["time"] < event["time"]]
        earlier = [p for p in earlier if self.newest.date() - p["seen"] <= WINDOW]
        newest, before = (
            self.posted["available_minor"],
            event["available_minor"] - event["amount_minor"],
        )
        undone = newest - sum(p["amount_minor"] for p in later)
        last = [p["available_minor"] for p in sorted(earlier, key=lambda p: p["time"])[-1:]]
        froms = [p["available_minor"] - p["amount_minor"] for p in later]
        whole = sorted([*froms, newest]) == sorted([undone, *(p["available_minor"] for p in later)])
        if whole and (undone == before or (before == newest and undone in last)):
            return "lacking"
        if event["available_minor"] == undone and event.get("category") != "reversal":
            return "included"
        return "lacking" if before == newest else None

    def settle_by(self, event, reverses, named):
        alike = [i for i in self.items if i.request and i.amount == abs(event["amount_minor"])]
        alike = [i for i in alike if not named or i.key[0] == event["item_id"]]
        alike = [] if "presentment" in event else alike
        recent = [item for item in alike if self.newest.date() - item.seen <= WINDOW]
        earlier = [item for item in alike if item.request["time"].date() <= event["time"].date()]
        if named:
            fit = [i for i in recent if not i.outcome or (reverses and i.outcome == "pay")][-1:]
        else:
            fit = [item for item in earlier if item in recent and not item.outcome][:1]
        its_item = fit[0] if fit else named and self.known(event)
        if reverses and its_item and (its_item.amount or 0) > event["amount_minor"]:
            return
        found = its_item and not its_item.outcome
        self.postings[-1]["unclaimed"] = not (reverses or found or "presentment" in event)
        could_be = alike if named or is_newer(event, self.latest) else earlier
        paid = [item for item in could_be if item.state in PAID and not reverses]
        self.seen["settled by its amount"] += bool(paid) and not named
        self.seen["a later presentment posted"] += bool(paid) and named and paid[0].key[1] > 1
        freed = [*paid, *fit, self.last(key_of(event))][0] if paid or named else None
        event["clears"] = freed and freed.state in PAID and not reverses
        if reverses:
            event["undoes"] = freed.key if freed else key_of(event)
        self.free(freed)
        for item in fit or ([self.touch(event)] if named else []):
            item.seen = self.newest.date()
            item.amount = item.amount if item.request else abs(event["amount_minor"])
            self.seen["reversed"] += reverses
            self.settle(item, event, "return" if reverses else "pay", reverses)

    def settle(self, item, event, outcome, returned):
        if returned and not item.closed:
            self.returns.append(event["time"].date())
        item.outcome, item.ended = outcome, item.ended or event["time"].date()
        item.closed |= outcome == "return"

    def free(self, item):
        if item and item.state == "taken as posted":
            self.freed += item.amount
        self.release(item)

    def release(self, item):
        if item:
            item.state, item.reserved = None, 0

    def lapse(self, time):
        for item in self.holding(*PAID):
            if self.today(time) > item.until:
                self.seen["lapsed"] += 1
                self.release(item)

    def holding(self, *states):
        return [item for item in self.items if item.state in states]

    def holds_adding_up_to(self, fall):
        newest_first = self.holding("held", "in doubt")[::-1]
        return adding_up_to(fall, newest_first) if self.counts_holds else []

    def follow_balance(self, event, amount):
        moved = event["available_minor"] - (self.latest or event)["available_minor"]
        newer = is_newer(event, self.latest) or event.get("moves it", False)
        newer |= bool(amount) and moved == amount and "balance_seq" not in event
        gap = moved * newer - amount if self.latest else 0
        if gap and not self.unexplained:
            tie = event["time"] <= self.latest["time"]
            if "balance_seq" in event:
                tie = event["balance_seq"] == self.latest.get("balance_seq")
            gap *= newer and not (tie and not moved)
        self.latest = taking_over(event, self.latest) if newer else self.latest
        self.unexplained += gap
        event["stale"], unposted = not newer, self.holding("held", "in doubt")
        self.counts_holds |= bool(event.get("clears")) and newer and not moved
        fall, taken = self.freed - gap, self.holding("taken as posted")
        in_balance = adding_up_to(fall, unposted) or self.holds_adding_up_to(fall)
        if gap and amount and not self.unexplained:
            change = self.holding(*PAID), "held"
        elif gap and newer and (in_balance or not (fall or (taken and not self.unexplained))):
            change = in_balance, "taken as posted"
        elif gap and newer:
            change = unposted if self.unexplained else self.holding(*PAID), "in doubt"
        else:
            change = [], None
            if amount and newer and not self.holding("in doubt", "taken as posted"):
                self.unexplained = 0
        for item in change[0]:
            item.state = change[1]
            self.seen[item.state] += 1
        if (gap or self.freed) and self.unexplained < 0:
            rest = -self.unexplained - sum(item.amount for item in self.holding("taken as posted"))
            for item in self.holds_adding_up_to(rest):
                item.state = "taken as posted"
        if gap or event["type"] == "posting":
            self.freed = 0

    def newest_balance(self):
        return self.latest["available_minor"] if self.latest else 0

    def bank_balance(self, request):
        if "available_minor" not in request or (
            request["stale"] and self.holding("taken as posted")
        ):
            return self.newest_balance()
        return (request if is_newer(request, self.posted) else self.posted)["available_minor"]

    def features(self, request):
        days = [*self.returns, *(event["time"].date() for event in [*self.postings, request])]
        lately = [p for p in self.postings if (max(days) - p["time"].date()).days < 30]
        credits = [
            p["amount_minor"] for p in lately if p["amount_minor"] > 0 and "category" not in p
        ]
        return {"credits_30d_minor": sum(credits), "returns_12m": len(self.returns)}
