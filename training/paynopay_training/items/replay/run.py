"""Replays a part's accounts, with the engine's features, model, rules and fees for each item."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from paynopay_engine.core import Choices, RequestBatch
from paynopay_engine.layouts import Floats, Integers, Table
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.items.replay.books import debts_after, follow_history, opened, replay
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.ledger import NONE, Books, Item, Ledger, Rules, part_histories
from paynopay_training.items.replay.outcome import lines_of, realised
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.timeline import (
    COMES_UNCOVERED,
    Timeline,
    as_it_was,
    timeline_of,
)
from paynopay_training.items.strategies import UNTOLD, Chooser, Strategy, as_frame
from paynopay_training.items.table import NO_SEGMENT, Items, segment_of
from paynopay_training.items.valuation import economics_of

NO_ITEM = "(no item)"

_EFFECTS = (
    "paid",
    "fees_minor",
    "tax_minor",
    "pending_waits",
    "interest_rate",
)  # of a choice, on a ledger
_LEEWAY = 1.25  # so that a few fees more or less do not turn one of the bank's own decisions


@dataclass(frozen=True)
class Stage:
    """A part's accounts at the start of a period, from which any strategies can be replayed."""

    timeline: Timeline
    start: Books
    rules: Rules
    habits: Habits

    @classmethod
    def of(
        cls,
        entries: pl.DataFrame,
        items: Items,
        setting: Setting,
        habits: Habits,
        period: range,
        *,
        asks_if_covered: bool = False,
    ) -> Self:
        entries, requests = as_it_was(entries, items.frame, setting, period.start)
        if not asks_if_covered:
            entries = entries.filter(_is_ever_short(items, period))
        timeline = timeline_of(
            entries, requests, period.start, setting, habits.clearing, habits.top_ups
        )
        start = follow_history(opened(timeline, setting), period.start)
        write_offs = habits.write_offs
        rules = Rules(
            *(setting.last_day + 1, period[-1], write_offs.days, write_offs.closes_account),
            asks_if_covered,
        )
        return cls(timeline, start, rules, habits)

    def allowed(self, real_debt_minor: ArrayLike) -> Floats:
        """Give the debt that the bank is known to allow an account which really owed so much."""
        return np.asarray(
            np.maximum(_LEEWAY * np.asarray(real_debt_minor), self.habits.usual_minor)
        )

    def after_the_period(self, ledgers: Table[Ledger], own: Table[Item]) -> Integers:
        """Say what the bank would do with each item that comes after the period.

        It pays what it paid, unless the account is far deeper in debt than it really was. It pays
        what it returned, if that leaves no more debt than it was really putting up with.
        """
        paid = own["bank_paid"]
        allowed = np.where(paid, self.allowed(own["real_debt_minor"]), -ledgers["real_minor"])
        pays = (paid & own["force_pay"]) | (debts_after(ledgers, own) <= allowed)
        return np.where(own["day"] > self.rules.last_day, pays, UNTOLD)


def _is_ever_short(items: Items, period: range) -> pl.Expr:
    """Mark the accounts that matter. No other ever meets a decision, or parts from history."""
    day, is_last = pl.col("day"), pl.col("account").ne_missing(pl.col("account").shift(-1))
    # An update has the day and the balance of the entry before it.
    stands_until = pl.when(is_last).then(period.stop).otherwise(day.shift(-1))
    is_overdrawn = (pl.col("real_minor") < 0) & (stands_until >= period.start)
    is_asked = pl.col("entry").is_in(
        items.frame.filter(COMES_UNCOVERED | pl.col("hold"))["entry"].implode()
    )
    is_short = (is_overdrawn | (is_asked & (day >= period.start))) & (day < period.stop)
    return pl.col("account").is_in(pl.col("account").filter(is_short).unique().implode())


def replayed(
    entries: pl.DataFrame,
    items: Items,
    setting: Setting,
    habits: Habits,
    period: range,
    strategies: Mapping[str, Strategy],
    judges: Mapping[str, CompiledPolicy] | None = None,
    *,
    nightly: bool = False,
) -> tuple[pl.DataFrame, Integers]:
    """Give each strategy's lines, and the daily change in the overdraft that it has outstanding.

    `strategy` is a place in the mapping. For each of the other `judges`, `realised_minor by KEY` is
    a line's money by its assumptions. With `nightly`, a lone strategy just sets nightly limits.
    """
    chooser = Chooser(strategies)
    chooser.count_earlier_fees(items, period.start)
    stage = Stage.of(
        entries, items, setting, habits, period, asks_if_covered=chooser.may_return_covered_items
    )
    rates = [one.bundle.policy.definition.economics.interest_rate for one in strategies.values()]
    timeline, core = stage.timeline, _Core(stage, chooser) if nightly else None
    decide = core or _Engine(stage, chooser)
    books, choices = replay(
        stage.start, rates, stage.rules, decide, core.note_night if core else None
    )

    decided = np.setdiff1d(books.lines["item"], NONE)
    requests = list(map(timeline.request, decided.tolist()))
    about = timeline.about[decided].select(
        *("item_id", "presentment", "day", "item_type", "amount_minor"),
        item=pl.Series(decided),
        entry=pl.when(~pl.col("comes_again")).then("entry"),
        segment=pl.Series([segment_of(one.attributes) for one in requests], dtype=pl.String),
    )
    lines = lines_of(books, choices, stage.start, habits)
    lines = lines.hstack(as_frame(choices).drop("paid", "fees_minor", "interest_rate"))
    owners = timeline.accounts[lines["account"]]
    lines = lines.with_columns(
        account_id=owners["account_id"],
        deep=pl.col("paid") & (pl.col("deepest_minor") > stage.allowed(owners["deepest_minor"])),
    )

    def valued(policy: CompiledPolicy) -> pl.DataFrame:
        terms = economics_of(policy, requests).with_columns(item=about["item"])
        own = lines.select("item").join(terms, on="item", how="left", maintain_order="left")
        funding_rate = own["funding_rate"].fill_null(policy.definition.economics.funding_rate)
        return realised(lines, funding_rate, own["wrong_return_cost_minor"].fill_null(0))

    lines = valued(setting.bundle.policy).with_columns(
        valued(policy)["realised_minor"].alias(f"realised_minor by {key}")
        for key, policy in (judges or {}).items()
    )
    is_empty = pl.all_horizontal(pl.col("minor_days", "written_off_minor", "overdraft_minor") == 0)
    lines = lines.filter((pl.col("item") != NONE) | ~is_empty)
    lines = lines.join(about, on="item", how="left", maintain_order="left").with_columns(
        pl.col("day").fill_null(period.start),
        pl.col("item_type").fill_null(NO_ITEM),
        pl.col("segment").fill_null(pl.col("segment").drop_nulls().first().over("account")),
    )
    return lines.with_columns(pl.col("segment").fill_null(NO_SEGMENT)), books.lent


class _Engine:
    """Decides the waiting ledgers' items. Ledgers with one history share its features and score."""

    def __init__(self, stage: Stage, chooser: Chooser) -> None:
        self._stage, self._chooser = stage, chooser
        self._histories = len(stage.start.ledgers)

    def __call__(self, books: Books, active: Integers, items: Integers) -> Choices:
        ledgers, own = books.ledgers.take(active), books.items.take(items)
        _, firsts, rows = np.unique(ledgers["history"], return_index=True, return_inverse=True)
        told = self._stage.after_the_period(ledgers, own)
        (rest,) = ((told == UNTOLD) & (ledgers["ended_wait"] == 0)).nonzero()
        told[rest] = self._told(books, active[rest], items[rest])
        was_paid = books.lines["paid"][ledgers["charged_line"]]
        choices = self._chooser.choose(
            self._requests(books, ledgers.take(firsts), items[firsts]),
            rows,
            ledgers["strategy"],
            np.where(ledgers["ended_wait"], was_paid, told),
            fees_wait=True,
        )
        effects = np.column_stack([choices[name] for name in _EFFECTS])
        shared = ledgers["history"].copy()
        self._histories = part_histories(books, active, shared, effects, self._histories)
        return choices

    def _told(self, books: Books, active: Integers, items: Integers) -> Integers:
        strategies, paid = books.ledgers["strategy"][active], books.items["bank_paid"][items]
        return self._chooser.told(strategies, paid, books.items["cured"][items])

    def _requests(self, books: Books, ledgers: Table[Ledger], items: Integers) -> RequestBatch:
        distinct, rows = np.unique(items, return_inverse=True)
        requests = RequestBatch.of(list(map(self._stage.timeline.request, distinct.tolist())))
        requests = requests.take(rows, books.histories.take(ledgers["history"]))
        table = requests.table
        table["balance_minor"] = ledgers["real_minor"] + ledgers["gap_minor"]
        table["open_items_today"], table["others_open"] = ledgers["open_items_today"], True
        table["open_today_minor"], table["without_balance"] = ledgers["open_today_minor"], False
        if (held_minor := ledgers["held_minor"].clip(0)).any():
            stated = held_minor * [debit.held_minor > 0 for debit in requests.debits]
            table["open_today_minor"] = table["open_today_minor"].clip(stated)
        # Features see all the day's open requests. The balance is less only those that we paid.
        requests = requests.with_column("open_today_minor", ledgers["reserved_minor"] + held_minor)
        if ledgers["ended_wait"].any():
            _as_charged(requests, books, ledgers, items)
        return requests


class _Core(_Engine):
    """A bank's core, which pays up to the limit that the engine gave each account last night."""

    def note_night(self, books: Books, day: int) -> None:
        histories = books.histories[: len(books.ledgers)]  # with one strategy, none is shared
        self._night = books._replace(ledgers=books.ledgers.copy(), histories=histories.copy())

    def _told(self, books: Books, active: Integers, items: Integers) -> Integers:
        if not len(active):
            return active
        then, own = self._night.ledgers.take(active), books.items.take(items)
        then["open_items_today"] = then["open_today_minor"] = 0
        requests = self._requests(self._night, then, items)
        for name in ("force_pay", "linked_minor", "incoming_minor"):  # no night can know these
            requests.table[name] = 0
        funds_minor = own["amount_minor"] - debts_after(then, own)
        requests.table["open_today_minor"] = 0
        limits_minor = self._chooser.nightly_limits(requests, funds_minor)
        debits = (self._stage.timeline.request(item).debit for item in items.tolist())
        limits_minor += [debit.linked_minor + debit.incoming_minor for debit in debits]
        within = debts_after(books.ledgers.take(active), own) <= limits_minor
        return np.asarray(within | own["force_pay"], np.int64)


def _as_charged(
    requests: RequestBatch, books: Books, ledgers: Table[Ledger], items: Integers
) -> None:
    """Where a fee's wait has ended, ask for its price on the item as that turned out."""
    (rows,), table = ledgers["ended_wait"].nonzero(), requests.table
    lines = books.lines.take(ledgers["charged_line"][rows])
    cleared_minor = books.items["cleared_minor"][items[rows]]
    amount_minor = np.where(
        lines["paid"] & (cleared_minor > 0), cleared_minor, table["amount_minor"][rows]
    )
    table["amount_minor"][rows], table["open_today_minor"][rows] = amount_minor, 0
    table["balance_minor"][rows] = amount_minor - lines["short_minor"]
    table["ended_waits"] = ledgers["ended_wait"]
