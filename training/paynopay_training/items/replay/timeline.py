"""Lays a part's entries out as a ledger's steps, with the items that are to be decided again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import polars as pl
from msgspec import msgpack
from msgspec.structs import replace

from paynopay_contracts.events import DebitRequest
from paynopay_contracts.spellings import CATEGORIES
from paynopay_engine.core import PostingKind, Request
from paynopay_engine.features import attributes
from paynopay_engine.layouts import AnyRow, Table
from paynopay_training.items.entries import IS_POSTING, IS_UPDATE
from paynopay_training.items.replay.holds import with_holds
from paynopay_training.items.replay.ledger import NONE, Item, Move, Step
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.top_ups import TopUps, even_draw
from paynopay_training.items.table import UNCOVERED, decode_request

# The uncovered items that a replay decides again.
COMES_UNCOVERED = UNCOVERED & (
    pl.col("closed").ne_missing("cancelled") | pl.col("posted").is_not_null()
)

_KINDS = {name: PostingKind[name.upper()].value for name in CATEGORIES}
_CHARGES = ("fee", "interest", "reversal")  # which no customer chooses to pay
_FEE_LAG_DAYS = 3  # to the next business day
_AMOUNT, _DAY, _REAL = pl.col("amount_minor"), pl.col("day"), pl.col("real_minor")


@dataclass(frozen=True)
class Clearing:
    """How a bank's items show in its log."""

    item_types: Mapping[str, str] = field(default_factory=dict)  # by a posting's category, or ""
    names_fees: bool = True  # whether a fee names the item that it is for
    coming_back: Mapping[str, float] = field(default_factory=dict)  # of returns, by item type
    days_to_come_back: int = 0


@dataclass(frozen=True)
class Timeline:
    steps: Table[Step]
    items: Table[Item]
    about: pl.DataFrame  # a row for each of those items
    # Each has its steps from `step` to `end`, its `deepest_minor`, and any opening `history`.
    accounts: pl.DataFrame
    updates: pl.DataFrame
    _requests: dict[int, Request] = field(default_factory=dict)

    def request(self, item: int) -> Request:
        """Give an item's request, or make the one that the bank would have sent. No balance."""
        if item not in self._requests:
            stored = self._columns["request"][item]
            request = decode_request(stored) if stored else self._unsent(item)
            if self._columns["comes_again"][item]:
                time = datetime.fromtimestamp(self._columns["time"][item], UTC)
                debit = replace(request.debit, presentment=2, time=time)
                request = replace(request, debit=debit, day=self._columns["day"][item])
            self._requests[item] = request
        return self._requests[item]

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        return self.about.to_dict(as_series=False)

    @cached_property
    def _updates(self) -> dict[int, list[Any]]:
        return self.updates.rows_by_key("account")

    def _unsent(self, item: int) -> Request:
        row = {name: column[item] for name, column in self._columns.items()}
        held: attributes.Timeline = {}
        for entry, time, changes in self._updates.get(row["account"], ()):
            if entry < row["entry"]:
                held = attributes.changed(held, time, msgpack.decode(changes))
        names = "account_id", "item_id", "amount_minor", "currency", "item_type"
        time = datetime.fromtimestamp(row["time"], UTC)
        debit = DebitRequest(time=time, **{name: row[name] for name in names})
        return Request(debit, *attributes.at(held, row["time"], None), b"", 0, row["day"], 0)


def timeline_of(
    entries: pl.DataFrame,
    items: pl.DataFrame,
    first_day: int,
    setting: Setting,
    clearing: Clearing,
    top_ups: TopUps,
) -> Timeline:
    """Take the tables `as_it_was`. Only from the first day on are items decided again."""
    updates = entries.select("account", "entry", "time", "data", "kind").filter(IS_UPDATE)
    entries = top_ups.with_means(entries.filter(~IS_UPDATE))
    own = _items(entries.filter(pl.col("day") >= first_day), items, clearing)
    own = _with_second_presentments(own, entries, clearing)
    own = own.filter(pl.col("day") <= setting.last_day).with_row_index("item")
    own = own.with_columns(
        window_end=setting.window.ends(own["day"]),
        first_presentment=_first_presentment(),
        **_links_in_holds(),
    )

    steps = _steps(entries, own, clearing, top_ups.not_needed(entries, first_day))
    accounts = (
        steps.with_row_index("step")
        .group_by("account", maintain_order=True)
        .agg(pl.first("step"), end=pl.last("step") + 1, deepest_minor=-_REAL.min())
    )
    firsts = entries.filter(pl.col("account").is_first_distinct())
    accounts = accounts.hstack(firsts.select("account_id", history="data"))
    return Timeline(_table(Step, steps), _table(Item, own), own, accounts, updates.drop("kind"))


def as_it_was(
    entries: pl.DataFrame, items: pl.DataFrame, setting: Setting, first_day: int = 0
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give both tables `with_holds`, and history's balance after each entry as `real_minor`.

    That counts no hold, and is as if no item were posted and then reversed.
    """
    # A late entry counts on the day that it came.
    entries = entries.with_columns(
        day=pl.when(IS_UPDATE).then(0).otherwise(_DAY).cum_max().over("account")
    )
    entries, items = with_holds(
        entries, items, setting.bundle.policy.max_reservation_days, first_day
    )
    change = _undoing_bounces(entries)
    balance = pl.when(pl.col("newest").fill_null(True)).then("balance_minor")
    entries = entries.with_columns(real_minor=balance + change.cum_sum()).with_columns(
        category=pl.col("category").fill_null(""),
        amount_minor=_AMOUNT + change,
        real_minor=_REAL.forward_fill().over("account").fill_null(0),
    )
    return entries, items


def _undoing_bounces(entries: pl.DataFrame) -> pl.Series:
    """Give what to add to each entry's amount, so that a posting and its reversal come to 0."""
    outcome, entry = pl.col("outcome"), pl.col("entry")
    named = (
        entries.select("entry", "request", "outcome", "amount_minor", "kind")
        .with_row_index("row")
        .filter(pl.col("request").is_not_null() & IS_POSTING)
    )
    returned = named.filter(outcome == "returned")["request"].implode()
    posted = pl.when(outcome == "posted").then(entry).min().over("request")
    undone = pl.when((outcome == "returned") & (entry > pl.col("posted"))).then(entry)
    is_posted, is_undone = (entry.eq_missing(pl.col(name)) for name in ("posted", "undone"))
    bounced_minor = (_AMOUNT * (is_posted & pl.col("undone").is_not_null())).sum().over("request")
    changes = (
        named.filter(pl.col("request").is_in(returned))
        .with_columns(posted=posted)
        .with_columns(undone=undone.min().over("request"))
        .select("row", change=bounced_minor * is_undone - bounced_minor * is_posted)
    )
    return pl.zeros(len(entries), pl.Int64, eager=True).scatter(changes["row"], changes["change"])


def _items(entries: pl.DataFrame, items: pl.DataFrame, clearing: Clearing) -> pl.DataFrame:
    """List the requests, and the debits that history covered and so never asked about."""
    # The log does not show why a covered item was returned, so it stays returned.
    covered = (pl.col("funds") == "covered") & pl.col("posted").is_not_null()
    # But an item that looks covered may have been short of an earlier day's hold.
    is_hold = pl.col("hold_entry").is_not_null()
    may_be_short = (pl.col("funds") == "covered") & pl.col("closed").eq_missing("returned")
    may_be_short &= pl.col("account").is_in(pl.col("account").filter(is_hold).implode())
    # An increment of a hold from before the first day goes with that.
    is_whole = ~is_hold | pl.col("hold_entry").is_in(entries["entry"].implode())
    asked = (
        items.filter(COMES_UNCOVERED | covered | is_hold | may_be_short, is_whole)
        .drop("day")
        .join(
            entries.select("entry", "day", "old_held_minor", real_held_minor="held_minor"),
            on="entry",
        )
        .select(
            *("account", "account_id", "item_id", "presentment", "currency", "item_type"),
            *("time", "day", "amount_minor", "force_pay", "request", "entry"),
            *("real_held_minor", "old_held_minor", "hold_entry", "lapse_day"),
            *("left_minor", "cleared_minor", "share_minor"),
            ended=pl.coalesce("hold_ended", "ended", "entry"),
            real_debt_minor=_AMOUNT - pl.col("balance_minor"),
            asked=True,
            bank_paid=pl.coalesce("authorised", pl.col("posted").is_not_null()),
            cured=~UNCOVERED | (pl.col("cured_day") <= pl.col("window_end")).fill_null(False),
        )
    )
    could_be_asked = IS_POSTING & (pl.col("outcome") == "posted") & (_AMOUNT < 0)
    could_be_asked &= pl.col("held_minor") <= _REAL
    unasked = (
        entries.filter(could_be_asked & pl.col("category").is_in(list(clearing.item_types)))
        .join(asked.select(entry="ended"), on="entry", how="anti")
        .select(
            *("account", "account_id", "currency", "time", "day", "entry"),
            item_id="posting_id",
            presentment=pl.lit(1, pl.Int64),
            item_type=pl.col("category").replace(dict(clearing.item_types)),
            amount_minor=-_AMOUNT,
            old_held_minor="old_held_minor",
            ended="entry",
            real_debt_minor=-_REAL,
            force_pay=False,
            asked=False,
            bank_paid=True,
            cured=True,
        )
    )
    return pl.concat([asked, unasked], how="diagonal").with_columns(comes_again=False)


def _with_second_presentments(
    items: pl.DataFrame, entries: pl.DataFrame, clearing: Clearing
) -> pl.DataFrame:
    """Add a second presentment to some items that the bank paid, in case the replay returns them.

    The log cannot show which, so it is the same share as came back of the bank's own returns.
    """
    share = pl.col("item_type").replace_strict(
        dict(clearing.coming_back), default=0, return_dtype=pl.Float64
    )
    days, draw = clearing.days_to_come_back, even_draw(_AMOUNT)
    again = (
        items.filter("bank_paid", pl.col("hold_entry").is_null(), draw < share, presentment=1)
        .with_columns(
            day=_DAY + days,
            time=pl.col("time") + days * 86_400,
            presentment=pl.lit(2, pl.Int64),
            asked=True,
            comes_again=True,
        )
        .sort("day")
        .join_asof(
            entries.select("account", "day", after="entry").sort("day", "after"),
            on="day",
            by="account",
            check_sortedness=False,
        )
        .filter(pl.col("after") >= pl.col("ended"))
        .with_columns(ended="after")
        .drop("after")
    )
    return pl.concat([items, again]).sort("entry", "comes_again")


def _first_presentment() -> pl.Expr:
    item, presentment = (
        pl.col(name).shift().over("account", "item_id") for name in ("item", "presentment")
    )
    return pl.when(presentment < pl.col("presentment")).then(item).otherwise(NONE)


def _links_in_holds() -> dict[str, pl.Expr]:
    item, is_hold = pl.col("item").cast(pl.Int64), pl.col("hold_entry").is_not_null()
    links = {"hold": item.first(), "next_part": item.shift(-1)}
    return {
        name: pl.when(is_hold).then(link.over("hold_entry")).fill_null(NONE)
        for name, link in links.items()
    }


def _steps(
    entries: pl.DataFrame, items: pl.DataFrame, clearing: Clearing, more_top_ups: pl.DataFrame
) -> pl.DataFrame:
    """An item is asked about before its entry, and settled by its last. `turn` orders those."""
    again = pl.col("comes_again")
    at = entries.select("entry", "real_minor")
    real = items.filter(~again)
    # A lapse has no entry of its own, nor has an increment that ends with its hold.
    is_increment = (pl.col("hold") != NONE) & (pl.col("hold") != pl.col("item"))
    with_its_hold = is_increment & (pl.col("ended") == pl.col("ended").first().over("hold"))
    is_apart = pl.col("lapse_day").is_not_null() | with_its_hold
    settled = entries.join(
        real.filter(~is_apart).select("item", entry="ended", short=pl.col("real_debt_minor") > 0),
        on="entry",
        how="left",
        maintain_order="left",
    )
    holds = real.filter(pl.col("hold") == pl.col("item")).select("hold", "ended", request="entry")
    settled = settled.join(holds, on="request", how="left", maintain_order="left")
    lowers = pl.col("outcome").eq_missing("in_part") | (pl.col("lowered_minor") > 0)
    settled = settled.with_columns(
        short_day=pl.when("short").then(_DAY).forward_fill().over("account")
    )
    is_fee, category = IS_POSTING & (pl.col("category") == "fee"), pl.col("category")
    for_an_item = pl.col("request").is_in(real.filter("asked")["entry"].implode())
    if not clearing.names_fees:
        for_an_item = (_AMOUNT < 0) & _follows_uncovered_items(is_fee)
    is_return = pl.col("outcome") == "returned"
    move = (
        pl.when(pl.col("item").is_not_null())
        .then(Move.SETTLE)
        .when(lowers & (pl.col("entry") <= pl.col("ended")))
        .then(Move.LOWER)
        .when(pl.col("means_minor").is_not_null())
        .then(Move.TOP_UP)
        .when(is_fee & for_an_item)
        .then(Move.BANKS_FEE)
        .when(is_return & (_AMOUNT == 0))
        .then(pl.when(for_an_item & IS_POSTING).then(Move.AS_IT_CAME).otherwise(Move.RETURN))
        .when((category == "write_off") & (_AMOUNT > 0) & (_REAL < _AMOUNT))
        .then(Move.WRITE_OFF)
        .when((_AMOUNT < 0) & (_REAL >= 0) & ~category.is_in(_CHARGES))
        .then(Move.SPENDING)
        .otherwise(Move.AS_IT_CAME)
    )
    kind = category.replace_strict(_KINDS, default=PostingKind.ORDINARY.value)
    own = settled.select(
        *("entry", "account", "day", "amount_minor", "real_minor", "means_minor", "lowered_minor"),
        item=pl.coalesce("item", "hold"),
        move=move,
        kind=kind,
        turn=1,
    )
    asks = real.join(at, on="entry").select(
        *("entry", "account", "day", "item"),
        real_minor=_REAL + _AMOUNT * ~pl.col("asked"),
        move=Move.ASK.value,
        turn=0,
    )
    lapses, before = pl.col("lapse_day").is_not_null(), _REAL - _AMOUNT
    ends = entries.select("real_minor", "amount_minor", "day", ended="entry")
    apart = (
        real.filter(is_apart).select("account", "item", "ended", "lapse_day").join(ends, on="ended")
    )
    apart = apart.select(
        *("account", "item"),
        entry="ended",
        day=pl.coalesce("lapse_day", "day"),
        real_minor=pl.when(lapses).then(_REAL).otherwise(before),
        move=Move.SETTLE.value,
        turn=2 * lapses.cast(pl.Int32),
    )
    returning = items.filter(again).drop("entry").join(at, left_on="ended", right_on="entry")
    later = (
        returning.select(
            *("account", "day", "item", "real_minor"),
            entry="ended",
            move=one.value,
            turn=2,
        )
        for one in (Move.ASK, Move.SETTLE)
    )
    top_ups = more_top_ups.select(
        *("entry", "account", "day", "real_minor", "means_minor"),
        move=Move.TOP_UP.value,
        turn=2,
    )
    steps = pl.concat([own, asks, apart, *later, top_ups], how="diagonal_relaxed")
    return steps.sort("entry", "turn", "day", "item", "move")


def _follows_uncovered_items(is_fee: pl.Expr) -> pl.Expr:
    """Take the first fees after a day's uncovered items for theirs, one for each."""
    fees, items = (
        flag.fill_null(False).cum_sum().over("account", "short_day")
        for flag in (is_fee, pl.col("short"))
    )
    return (fees <= items) & (_DAY - pl.col("short_day")).le(_FEE_LAG_DAYS)


def _table(row: type[AnyRow], frame: pl.DataFrame) -> Table[AnyRow]:
    table = row.zeros(len(frame))
    for name in row.dtype.names or ():
        table[name] = frame[name].fill_null(strategy="zero").to_numpy()
    return table
