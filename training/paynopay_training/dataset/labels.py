"""Did the account come back into credit? Each row's label, worked out as the log goes by."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache

from paynopay_contracts.decisions import item_key
from paynopay_contracts.events import REPEAT_WINDOW_DAYS, ItemClosed, Posting
from paynopay_contracts.manifest import HORIZON
from paynopay_engine.core import Balance, Request
from paynopay_engine.policy.calendar import BusinessCalendar, date_of, day_number
from paynopay_training.dataset.run_off import Entry, Falls, RunOff

# The core takes no event this many days before an account's newest, so such a day is final.
_FINAL_AFTER_DAYS = REPEAT_WINDOW_DAYS + 2


class Label(StrEnum):
    CURED = "cured"
    NOT_CURED = "not_cured"
    IMMATURE = "immature"  # the window passes the end of the data
    UNOBSERVED = "unobserved"  # the bank never posted the item, or reversed it


@dataclass(slots=True)
class Window:
    """The days in which one row can be cured."""

    first_day: int
    last_day: int
    row: int  # from 0, in the order of the requests
    item: tuple[str, str]  # its account and its key
    posted: tuple[int, Entry] | None = None  # the item's own posting, with its day
    run_off: RunOff | None = None  # from that posting on
    closed: str | None = None  # the outcome of its `item_closed`
    cured: bool = False
    judged: bool = False

    def label(self, last_day_of_data: int) -> Label:
        # An early cure waits too: keeping it while its open peers drop out would flatter the rate.
        if self.last_day > last_day_of_data:
            return Label.IMMATURE
        if self.posted is None:
            return Label.UNOBSERVED
        return Label.CURED if self.cured else Label.NOT_CURED


@dataclass(slots=True)
class _Account:
    """Only the days that an open window, or a late request's, may still need."""

    closes: dict[int, Entry] = field(default_factory=dict)  # each day's newest posting
    write_offs: list[tuple[int, Entry, int]] = field(default_factory=list)  # day, entry, amount
    windows: list[Window] = field(default_factory=list)
    overdrawn: list[Window] = field(default_factory=list)  # posted, and not run off yet
    falls: Falls = field(default_factory=Falls)
    tidied_day: int = 0

    def is_cured(self, window: Window) -> bool:
        if window.posted is None:
            return False
        posted_day, own = window.posted
        newest = own
        for day in range(window.first_day, window.last_day + 1):
            if (close := self.closes.get(day)) and close.follows(newest):
                newest = close
            # What the bank wrote off is not the customer's money: the balance must do without it.
            written_off = sum(
                amount_minor
                for _, entry, amount_minor in self.write_offs
                if entry.follows(own) and not entry.follows(newest)
            )
            if day >= posted_day and newest.balance.available_minor >= written_off:
                return True
        return False

    def judge(self, final_before: int) -> list[Window]:
        """Judge the windows that end before this day, and forget what no window needs.

        Returns those, and any that were judged earlier and have now run off.
        """
        run_off = self._run_off(final_before) if self.overdrawn or self.falls else []
        ended = [window for window in self.windows if window.last_day < final_before]
        for window in ended:
            window.cured, window.judged = self.is_cured(window), True
        self.windows = [window for window in self.windows if not window.judged]
        needed = min([final_before, *(window.first_day for window in self.windows)])
        self.closes = {day: close for day, close in self.closes.items() if day >= needed}
        self.write_offs = [entry for entry in self.write_offs if entry[0] >= needed]
        return ended + run_off

    def _run_off(self, final_before: int) -> list[Window]:
        posted = [(w, w.posted[1], w.run_off) for w in self.overdrawn if w.posted and w.run_off]
        self.falls.apply([(entry, run_off) for _, entry, run_off in posted], final_before)
        at_the_end = final_before == sys.maxsize
        self.overdrawn = [w for w, _, run_off in posted if not (run_off.has_ended or at_the_end)]
        return [w for w, _, run_off in posted if w.judged and (run_off.has_ended or at_the_end)]


class Labeller:
    """Takes the uncovered requests and the postings as `observe` gives them, in the log's order.

    With `on_judged`, each window is handed over once it is judged, and is not kept in `windows`.
    It is handed over again when it has run off, or if the bank posts or closes its item later.
    """

    def __init__(
        self,
        calendar: BusinessCalendar,
        horizon: int = HORIZON,
        on_judged: Callable[[Window], None] | None = None,
        *,
        run_off: bool = True,
    ) -> None:
        self._follows_run_off = run_off
        self.windows: list[Window] = []
        self.window_end = cache(
            lambda day: day_number(calendar.add_business_days(date_of(day), horizon))
        )
        self._on_judged = on_judged
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._unposted: dict[tuple[str, str], Window] = {}
        self._requests = self._postings = 0

    def request(self, request: Request) -> None:
        debit = request.debit
        item = debit.account_id, item_key(debit.item_id, debit.presentment)
        window = Window(request.day, self.window_end(request.day), self._requests, item)
        self._requests += 1
        if not self._on_judged:
            self.windows.append(window)
        self._accounts[debit.account_id].windows.append(window)
        self._unposted[item] = window

    def posting(self, posting: Posting, day: int) -> None:
        account = self._accounts[posting.account_id]
        self._postings += 1
        entry = Entry(self._postings, Balance.after(posting))
        if day not in account.closes or entry.follows(account.closes[day]):
            account.closes[day] = entry
        if posting.category == "write_off":
            account.write_offs.append((day, entry, posting.amount_minor))
        if self._follows_run_off:
            account.falls.note(posting, entry, day, any_open=bool(account.overdrawn))
        if posting.item_id:
            key = posting.account_id, item_key(posting.item_id, posting.presentment or 1)
            if posting.outcome == "returned":
                self._reverse(account, key)
            elif window := self._unposted.pop(key, None):
                window.posted, window.first_day = (day, entry), min(window.first_day, day)
                if self._follows_run_off:
                    window.run_off = RunOff.after(posting, day)
                    account.overdrawn.append(window)
                self._hand_over(window)
        self._tidy(account, day)

    def closure(self, closure: ItemClosed, day: int) -> None:
        """No label depends on closures. They let an item that was never posted be forgotten."""
        key = closure.account_id, item_key(closure.item_id, closure.presentment)
        if window := self._unposted.get(key):
            window.closed = closure.outcome
            self._hand_over(window)
            self._tidy(self._accounts[closure.account_id], day)

    def finish(self) -> None:
        """Judge every window, once the log has ended."""
        for account in self._accounts.values():
            self._judge(account, sys.maxsize)

    def labels(self, last_day_of_data: int) -> list[Label]:
        """One for each request, once the log has ended."""
        self.finish()
        return [window.label(last_day_of_data) for window in self.windows]

    def _reverse(self, account: _Account, item: tuple[str, str]) -> None:
        """The item was returned after all, so nobody saw whether it would have been repaid."""
        if window := next((w for w in reversed(account.windows) if w.item == item), None):
            window.posted, window.run_off, window.closed = None, None, "returned"
            self._unposted.pop(item, None)

    def _tidy(self, account: _Account, day: int) -> None:
        if day > account.tidied_day + _FINAL_AFTER_DAYS:
            account.tidied_day = day
            self._judge(account, day - _FINAL_AFTER_DAYS)

    def _judge(self, account: _Account, final_before: int) -> None:
        for window in account.judge(final_before):
            self._hand_over(window)

    def _hand_over(self, window: Window) -> None:
        if self._on_judged and window.judged:
            self._on_judged(window)
            if window.closed and self._unposted.get(window.item) is window:
                del self._unposted[window.item]
