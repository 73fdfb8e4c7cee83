"""Takes some whole accounts through the engine's first pass, to their entries and their items."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress, starmap
from typing import cast

import numpy as np
import polars as pl
from msgspec import msgpack

from paynopay_contracts.events import (
    AccountUpdate,
    BankEvent,
    DebitRequest,
    HoldReleased,
    ItemClosed,
    Posting,
)
from paynopay_engine.core import (
    NO_SEQ,
    Account,
    Bulk,
    LogRecord,
    Observed,
    PartitionState,
    Request,
    observe_in_bulk,
    read_records,
)
from paynopay_engine.features.catalogue import COLUMN
from paynopay_training.items.entries import ENTRY, Kind
from paynopay_training.items.erasures import Terms
from paynopay_training.items.table import ITEM, UNCOVERED, item_row
from paynopay_training.items.unread import OPENING, Rejects

_SAMPLED_BY = "currency", "category", "presentment", "sign", "named", "final"
_ANY_TIME = datetime.fromtimestamp(0, UTC)


def first_pass(
    events: pl.DataFrame, terms: Terms, covered_too: bool, rejects: Rejects
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Take `UNREAD` events, sorted by account and line. Gives entries and items in that order."""
    state, is_opening = PartitionState(), pl.col("line") == OPENING
    state.load(events.filter(is_opening).select("account_id", "data").iter_rows())
    openings = _frame(_openings(state), ENTRY)
    openings = openings.with_columns(
        day=terms.calendar.days_of(openings["time"].to_numpy()), line=pl.lit(OPENING, pl.Int64)
    )

    events = events.filter(~is_opening).with_row_index("row")
    held = pl.col("held_minor").fill_null(0)
    postings = events.filter(pl.col("data").is_null()).with_columns(
        held, pl.col("available_minor") + held, pl.col("final").fill_null(True)
    )
    postings, samples = _with_samples(postings)
    others = events.filter(pl.col("data").is_not_null())
    records = read_records(others.select("line", "taken_at", "data").rows())
    bulk = _bulk(events, postings, samples, records)
    observed = observe_in_bulk(bulk, terms.calendar, terms.currencies, state)
    for row, rejection in observed.rejections.items():
        rejects.add(events["line"][row], rejection)

    requests = iter(observed.requests)
    applied = (one.event for one in compress(records, observed.applied[others["row"]].tolist()))
    seen = (next(requests) if type(event) is DebitRequest else event for event in applied)
    entries = pl.concat(
        [
            _posting_entries(postings, samples, observed),
            _frame(map(_entry, cast("Iterator[Request | BankEvent]", seen)), ENTRY),
        ]
    )
    # Each row's place in that table, in which every posting is, and of the others those applied.
    is_posting = bulk.record < bulk.samples
    place = np.where(is_posting, is_posting.cumsum(), (observed.applied & ~is_posting).cumsum())
    place += len(postings) * ~is_posting - 1
    entries = entries[place[observed.applied]].with_columns(
        day=observed.day[observed.applied], line=bulk.offset[observed.applied]
    )
    if len(openings):
        entries = pl.concat([openings, entries]).sort("account_id", maintain_order=True)
    return entries, _items(observed, covered_too)


def _with_samples(postings: pl.DataFrame) -> tuple[pl.DataFrame, list[Posting]]:
    """Make a sample of each kind of posting, and give each posting the number of its `sample`."""
    alike = postings.with_columns(
        sign=pl.col("amount_minor").sign(), named=pl.col("item_id").is_not_null()
    ).select(_SAMPLED_BY)
    kinds = alike.unique().with_row_index("sample")
    numbers = alike.join(kinds, on=_SAMPLED_BY, nulls_equal=True, maintain_order="left")["sample"]
    return postings.with_columns(numbers), list(starmap(_sample, kinds.drop("sample").rows()))


def _sample(
    currency: str,
    category: str | None,
    presentment: int | None,
    sign: int,
    named: bool,
    final: bool,
) -> Posting:
    return Posting(
        account_id="",
        posting_id="",
        item_id="any" if named else None,
        currency=currency,
        time=_ANY_TIME,
        amount_minor=sign,
        available_minor=0,
        category=category,
        presentment=presentment,
        final=final,
    )


def _bulk(
    events: pl.DataFrame,
    postings: pl.DataFrame,
    samples: Sequence[Posting],
    others: Sequence[LogRecord],
) -> Bulk:
    record = len(samples) - 1 + events["data"].is_not_null().to_numpy().cumsum()
    record[postings["row"].to_numpy()] = postings["sample"].to_numpy()
    accounts = events["account_id"].rle().struct.unnest()
    return Bulk(
        records=[*(LogRecord(0, 0, b"", sample) for sample in samples), *others],
        samples=len(samples),
        record=record,
        account_ids=accounts["value"].to_list(),
        account=np.arange(len(accounts)).repeat(accounts["len"]),
        offset=events["line"].to_numpy(),
        taken_at=events["taken_at"].to_numpy(),
        time=events["time"].to_numpy(),
        posting_ids=postings["posting_id"].cast(pl.Binary).to_list(),
        item_ids=postings["item_id"].to_list(),
        amount_minor=postings["amount_minor"].to_numpy(),
        available_minor=postings["available_minor"].to_numpy(),
        held_minor=postings["held_minor"].to_numpy(),
        balance_seq=postings["balance_seq"].fill_null(NO_SEQ).to_numpy(),
    )


def _posting_entries(
    postings: pl.DataFrame, samples: Sequence[Posting], observed: Observed
) -> pl.DataFrame:
    """Make each posting's row of `ENTRY` from its sample's, and from what is its own."""
    own = _frame(map(_entry, samples), ENTRY)[postings["sample"]]
    rows = postings["row"].to_numpy()

    def changed(column: pl.Series, at: Iterable[int], values: Iterable[object]) -> pl.Series:
        places = np.searchsorted(rows, list(at))
        return column.clone().scatter(places, pl.Series(list(values), dtype=column.dtype))

    settled, nothing = observed.settled, own["item_id"].clear(len(own))
    settled_id = changed(nothing, settled, (item_id for item_id, _ in settled.values()))
    # As in `observe`, a posting that is no fee names an item just when it settles one.
    names_item = settled_id.is_not_null() | own["category"].eq_missing("fee")
    is_unnamed = postings["item_id"].is_not_null() & ~names_item
    presentments = changed(own["presentment"], settled, (number for _, number in settled.values()))
    return own.with_columns(
        *postings.select("account_id", "time", "amount_minor", "posting_id"),
        item_id=pl.when(names_item).then(postings["item_id"].fill_null(settled_id)),
        presentment=pl.when(is_unnamed).then(1).otherwise(presentments),
        balance_minor=changed(
            postings["available_minor"], observed.reordered, observed.reordered.values()
        ),
        seq=postings["balance_seq"].fill_null(NO_SEQ),
    )


def _items(observed: Observed, covered_too: bool) -> pl.DataFrame:
    rows = observed.features.view(f"V{observed.features.itemsize * len(COLUMN)}").ravel()
    features = pl.lit(pl.Series(rows.tolist(), dtype=pl.Binary))
    return _frame(map(item_row, observed.requests), ITEM).with_columns(
        features=pl.when(UNCOVERED | covered_too).then(features)
    )


def _entry(seen: Request | BankEvent) -> tuple[object, ...]:
    """Make a row of `ENTRY`."""
    if isinstance(seen, Posting):
        seq = NO_SEQ if seen.balance_seq is None else seen.balance_seq
        outcome = "in_part" if seen.outcome == "posted" and not seen.final else seen.outcome
        return (
            *(seen.account_id, _POSTING, seen.time.timestamp(), seen.currency, seen.amount_minor),
            *(seen.available_minor + seen.held_minor, seq, seen.category, outcome),
            *(seen.item_id, seen.presentment or 1, 0, seen.posting_id, None),
        )
    if isinstance(seen, Request):
        debit, balance_minor = seen.debit, None if seen.balance_unknown else seen.balance_minor
        return (
            *(debit.account_id, _REQUEST, debit.time.timestamp(), debit.currency, 0, balance_minor),
            *(None, None, None, debit.item_id, debit.presentment, debit.increment, None, None),
        )
    account_id, time = seen.account_id, seen.time.timestamp()
    if isinstance(seen, ItemClosed):
        about = seen.outcome, seen.item_id, seen.presentment, seen.increment
        return account_id, _CLOSURE, time, None, 0, None, None, None, *about, None, None
    if isinstance(seen, HoldReleased):
        named = None, seen.item_id, seen.presentment, 0
        return (
            account_id,
            _RELEASE,
            time,
            None,
            seen.amount_minor,
            None,
            None,
            None,
            *named,
            None,
            None,
        )
    assert isinstance(seen, AccountUpdate)
    return account_id, _UPDATE, time, *[None] * 10, msgpack.encode(seen.attributes)


# Looking a member up on its enum is slow, and these are needed for every event.
_POSTING, _REQUEST, _CLOSURE, _RELEASE, _UPDATE, _OPENING = (kind.value for kind in Kind)


def _openings(state: PartitionState) -> Iterator[tuple[object, ...]]:
    for account_id, stored in state.accounts.items():
        account = Account.read(stored)
        own = account.newest_time.timestamp(), account.currency, 0, account.available_minor
        yield account_id, _OPENING, *own, *[None] * 7, account.history
        for name, values in state.attributes.get(account_id, {}).items():
            for time, value in values:
                yield account_id, _UPDATE, time, *[None] * 10, msgpack.encode({name: value})


def _frame(rows: Iterable[tuple[object, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
