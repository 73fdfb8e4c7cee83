"""Replays a part's accounts, with the engine's features, model, rules and fees for each item."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import ArrayLike

from paynopay_engine.core import RequestBatch
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Floats, Integers
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.items.replay.books import debts_after, follow_history, opened, replay
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.ledger import NONE, Books, Rules
from paynopay_training.items.replay.outcome import lines_of, realised
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.timeline import Timeline, timeline_of
from paynopay_training.items.strategies import UNTOLD, Choices, Chooser, Strategy, as_frame
from paynopay_training.items.table import NO_SEGMENT, Items, segment_of
from paynopay_training.items.valuation import economics_of
from paynopay_training.models.arrays import BoolArray

NO_ITEM = "(no item)"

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
        timeline = timeline_of(
            entries, items.frame, period.start, setting, habits.clearing, habits.top_ups
        )
        wanted = None if asks_if_covered else _ever_short(timeline, period)
        start = follow_history(opened(timeline, setting.last_day, wanted), period.start)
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

    def after_the_period(self, books: Books, active: Integers, items: Integers) -> Integers:
        """Say what the bank would do with each item that comes after the period.

        It pays what it paid, unless the account is far deeper in debt than it really was. It pays
        what it returned, if that leaves no more debt than it was really putting up with.
        """
        own, ledgers = books.items[items], books.ledgers[active]
        paid = own["bank_paid"]
        allowed = np.where(paid, self.allowed(own["real_debt_minor"]), -ledgers["real_minor"])
        pays = (paid & own["force_pay"]) | (debts_after(ledgers, own) <= allowed)
        return np.where(own["day"] > self.rules.last_day, pays, UNTOLD)


def _ever_short(timeline: Timeline, period: range) -> BoolArray:
    """Mark the accounts that matter. No other ever meets a decision, or parts from history."""
    steps, accounts = timeline.steps, timeline.accounts
    owner = np.searchsorted(accounts["end"], np.arange(len(steps)), "right")
    stands_until = np.where(np.diff(owner, append=-1), period.stop, np.roll(steps["day"], -1))
    in_period = (stands_until >= period.start) & (steps["day"] < period.stop)
    short = timeline.about.filter(pl.col("real_debt_minor") > 0, pl.col("day") < period.stop)
    wanted = accounts["account"].is_in(short["account"].implode()).to_numpy(writable=True)
    wanted[owner[in_period & (steps["real_minor"] < 0)]] = True
    return wanted


def replayed(
    entries: pl.DataFrame,
    items: Items,
    setting: Setting,
    habits: Habits,
    period: range,
    strategies: Mapping[str, Strategy],
    judges: Mapping[str, CompiledPolicy] | None = None,
) -> tuple[pl.DataFrame, Integers]:
    """Give each strategy's lines, and the daily change in the overdraft that it has outstanding.

    `strategy` is a place in the mapping. For each of the other `judges`, `realised_minor by KEY` is
    a line's money by its assumptions.
    """
    chooser = Chooser(strategies)
    chooser.use_up_yearly_caps(items, period.start)
    stage = Stage.of(
        entries, items, setting, habits, period, asks_if_covered=chooser.may_return_covered_items
    )
    rates = [one.bundle.policy.definition.economics.interest_rate for one in strategies.values()]
    timeline, decide = stage.timeline, _Engine(stage, chooser)
    books, choices = replay(stage.start, rates, stage.rules, decide)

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
        ledgers, own = books.ledgers[active], books.items[items]
        _, firsts, rows = np.unique(ledgers["history"], return_index=True, return_inverse=True)
        told = self._stage.after_the_period(books, active, items)
        in_period = self._chooser.told(ledgers["strategy"], own["bank_paid"], own["cured"])
        choices = self._chooser.choose(
            self._requests(books, active[firsts], items[firsts]),
            rows,
            ledgers["strategy"],
            np.where(told == UNTOLD, in_period, told),
        )
        self._part_histories(books, active, choices)
        return choices

    def _requests(self, books: Books, active: Integers, items: Integers) -> RequestBatch:
        ledgers = books.ledgers[active]
        columns = (
            map(self._stage.timeline.request, items.tolist()),
            books.histories[ledgers["history"]].view(f"V{History.size}").tolist(),
            *(ledgers[name].tolist() for name in ("open_items_today", "open_today_minor")),
            (ledgers["real_minor"] + ledgers["gap_minor"]).tolist(),
        )
        requests = RequestBatch.of(
            [
                replace(
                    request,
                    history=history,
                    balance_minor=balance_minor,
                    open_items_today=open_items,
                    open_today_minor=open_minor,
                    others_open=True,
                )
                for request, history, open_items, open_minor, balance_minor in zip(
                    *columns, strict=True
                )
            ]
        )
        # Features see all the day's open requests. The balance is less only those that we paid.
        return requests.with_column("open_today_minor", ledgers["reserved_minor"])

    def _part_histories(self, books: Books, active: Integers, choices: Choices) -> None:
        """Give a history of their own to ledgers that now part from those that shared theirs."""
        shared = books.ledgers["history"][active].tolist()
        effects = choices[["paid", "fees_minor", "tax_minor", "interest_rate"]].tolist()
        kept, places, keepers = set[int](), dict[object, int](), list[bool]()
        for history, effect in zip(shared, effects, strict=True):
            keepers.append((history, effect) not in places)
            if keepers[-1] and history in kept:
                books.histories[self._histories] = books.histories[history]
                places[history, effect], self._histories = self._histories, self._histories + 1
            elif keepers[-1]:
                places[history, effect] = history
                kept.add(history)
        books.ledgers["history"][active] = [
            places[key] for key in zip(shared, effects, strict=True)
        ]
        books.ledgers["keeps_history"][active] = keepers
