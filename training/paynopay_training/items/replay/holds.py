"""What the bank really held for card authorisations, and when each hold ended."""

import polars as pl

from paynopay_training.items.entries import IS_POSTING, IS_REQUEST, Kind

# What `with_holds` adds to each item. An increment is a part of its hold, and so is the first ask.
HOLD = pl.Schema(
    {
        "hold_entry": pl.Int64,  # of its hold's first request
        "authorised": pl.Boolean,
        "hold_ended": pl.Int64,  # the entry that ended it or, if it lapsed, the last before that
        "lapse_day": pl.Int64,
        "left_minor": pl.Int64,  # held at its end. Releases all come off the first part
        "cleared_minor": pl.Int64,  # of the whole hold
        "share_minor": pl.Int64,  # of that, after the earlier parts have had theirs
    }
)

_AMOUNT, _ENTRY, _HOLD_ENTRY = pl.col("amount_minor"), pl.col("entry"), pl.col("hold_entry")
_IS_RELEASE = pl.col("kind") == Kind.RELEASE
_IS_CLEARING = IS_POSTING & pl.col("outcome").is_in(["posted", "in_part"])


def with_holds(
    entries: pl.DataFrame, items: pl.DataFrame, reservation_days: int, first_day: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add `HOLD` to the items, and to each entry what it `lowered_minor` and what is `held_minor`.

    That is before a request, and after any other entry. `old_held_minor` is the part for holds from
    before the first day. Where an account's balances count its
    holds without saying so, they get them back.
    """
    parts = items.filter("hold", pl.col("funds").is_in(["covered", "uncovered"]))
    if len(parts):
        parts = _parts(entries, parts, reservation_days)
        entries, parts = _followed(entries, parts, first_day)
    else:
        entries = entries.with_columns(lowered_minor=0, held_minor=0, old_held_minor=0)
        parts = pl.DataFrame(schema={"entry": pl.Int64, **HOLD})
    items = items.join(parts.select("entry", *HOLD), on="entry", how="left", maintain_order="left")
    return entries.with_columns(amount_minor=_AMOUNT * ~_IS_RELEASE), items


def _parts(entries: pl.DataFrame, requests: pl.DataFrame, reservation_days: int) -> pl.DataFrame:
    first = pl.when(pl.col("increment") == 0).then(_ENTRY)
    ends = entries.select("account", lapse_day="day", before_lapse="entry").drop_nulls()
    # For its label a hold ends with its last clearing, but the rest of it stands until it is ended.
    finals = entries.filter(pl.col("outcome").is_in(["posted", "returned", "cancelled"]))
    finals = finals.group_by("request").agg(ended=_ENTRY.min())
    ended = pl.coalesce("ended", pl.col("ended").first().over(_HOLD_ENTRY))
    return (
        requests.drop("day", "ended")
        .join(finals, left_on="entry", right_on="request", how="left", maintain_order="left")
        .join(entries.select("entry", "day"), on="entry", maintain_order="left")
        .with_columns(
            hold_entry=first.forward_fill()
            .over("account", "item_id", "presentment")
            .fill_null(_ENTRY),
            authorised=pl.col("posted").is_not_null() | pl.col("closed").ne_missing("returned"),
        )
        .with_columns(lapse_day=pl.col("day").first().over(_HOLD_ENTRY) + reservation_days + 1)
        .with_columns(ended=ended)
        .sort("lapse_day")
        .join_asof(
            ends.sort("lapse_day", "before_lapse"),
            on="lapse_day",
            by="account",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .with_columns(
            hold_ended=pl.coalesce(
                "ended", pl.max_horizontal("before_lapse", _ENTRY.max().over(_HOLD_ENTRY))
            ),
            lapse_day=pl.when(pl.col("ended").is_null()).then("lapse_day"),
        )
    )


def _followed(
    entries: pl.DataFrame, parts: pl.DataFrame, first_day: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    firsts = parts.filter(_ENTRY == _HOLD_ENTRY).select("hold_entry", "hold_ended")
    named = entries.join(firsts, left_on="request", right_on="hold_entry").filter(
        pl.col("hold_ended") >= _ENTRY
    )
    named = named.with_columns(hold_entry="request")
    cleared = named.group_by(_HOLD_ENTRY).agg(cleared_minor=-(_AMOUNT * _IS_CLEARING).sum())

    # A hold cannot be lowered below nothing, though it may then be raised again.
    lowering = named.filter(_IS_RELEASE | (pl.col("outcome") == "in_part"))
    asked = parts.filter("authorised").select("entry", "hold_entry", change=_AMOUNT)
    unfloored = pl.col("change").cum_sum()
    moves = (
        pl.concat([asked, lowering.select("entry", "hold_entry", change=-_AMOUNT.abs())])
        .sort("entry")
        .with_columns(open=(unfloored - unfloored.cum_min().clip(None, 0)).over(_HOLD_ENTRY))
        .with_columns(fall=pl.col("open").shift(fill_value=0).over(_HOLD_ENTRY) - pl.col("open"))
        .filter(pl.col("change") < 0)
    )
    lowered = moves.group_by(entry=_HOLD_ENTRY).agg(lowered=pl.sum("fall"))
    earlier_minor = (_AMOUNT * pl.col("authorised")).cum_sum().over(_HOLD_ENTRY) - _AMOUNT
    parts = (
        parts.join(lowered, on="entry", how="left")
        .join(cleared, on="hold_entry", how="left")
        .with_columns(left_minor=_AMOUNT - pl.col("lowered").fill_null(0))
        .sort("entry")
        .with_columns(share_minor=(pl.col("cleared_minor") - earlier_minor).clip(0, _AMOUNT))
    )
    old = parts.filter(_ENTRY == _HOLD_ENTRY, pl.col("day") < first_day)["entry"]
    is_old = _HOLD_ENTRY.is_in(old.implode())
    entries = entries.with_columns(
        lowered_minor=_on_entries(entries, moves, "entry", "fall"),
        held_minor=_held(entries, parts, moves),
        old_held_minor=_held(entries, parts.filter(is_old), moves.filter(is_old)),
    )
    return _with_holds_added_back(entries), parts


def _held(entries: pl.DataFrame, parts: pl.DataFrame, moves: pl.DataFrame) -> pl.Series:
    held, lapses = parts.filter("authorised"), pl.col("lapse_day").is_not_null()
    # A new hold and a lapse show only from the next entry on.
    later = _on_entries(entries, held, "entry", "amount_minor")
    later -= _on_entries(entries, held.filter(lapses), "hold_ended", "left_minor")
    freed = _on_entries(entries, held.filter(~lapses), "hold_ended", "left_minor")
    change = later - freed - _on_entries(entries, moves, "entry", "fall")
    changes = entries.select("account", change=change)
    return changes.select(pl.col("change").cum_sum().over("account")).to_series() - later


def _on_entries(entries: pl.DataFrame, some: pl.DataFrame, entry: str, minor: str) -> pl.Series:
    sums = some.group_by(entry=entry).agg(minor=pl.sum(minor))
    found = entries.select("entry").join(sums, on="entry", how="left", maintain_order="left")
    return found["minor"].fill_null(0)


def _with_holds_added_back(entries: pl.DataFrame) -> pl.DataFrame:
    """A ledger counts its holds if its postings explain its balances more often that way."""
    balance, posted = pl.col("balance_minor"), (_AMOUNT * IS_POSTING).fill_null(0).cum_sum()

    def explained(minor: pl.Expr) -> pl.Expr:
        return ((minor - posted).drop_nulls().diff() == 0).sum().over("account")

    counts_holds = explained(balance + pl.col("held_minor")) > explained(balance)
    # Of requests that carry one balance, none but the first shows the holds before it.
    is_repeated = IS_REQUEST & IS_REQUEST.shift() & (balance == balance.shift())
    unheld = pl.when(~is_repeated.over("account").fill_null(False)).then(
        balance + pl.col("held_minor")
    )
    return entries.with_columns(balance_minor=pl.when(counts_holds).then(unheld).otherwise(balance))
