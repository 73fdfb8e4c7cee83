"""Takes some whole accounts through the engine's first pass, to their entries and their items."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
import polars as pl
from msgspec import msgpack

from paynopay_contracts.events import AccountUpdate, BankEvent, ItemClosed, Posting
from paynopay_engine.core import (
    NO_SEQ,
    Account,
    Bulk,
    LogRecord,
    Observed,
    PartitionState,
    Rejection,
    Request,
    RequestBatch,
    observe_in_bulk,
    read_records,
)
from paynopay_training.items.entries import ENTRY, Kind
from paynopay_training.items.erasures import Terms
from paynopay_training.items.table import ITEM, item_row
from paynopay_training.items.unread import OPENING, Rejects

_SAMPLED_BY = "currency", "category", "presentment", "sign"
_ANY_TIME = datetime.fromtimestamp(0, UTC)


def first_pass(
    events: pl.DataFrame, terms: Terms, covered_too: bool, rejects: Rejects
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Take `UNREAD` events, sorted by account and line. Both results are in that order."""
    state, is_opening = PartitionState(), pl.col("line") == OPENING
    state.load(events.filter(is_opening).select("account_id", "data").iter_rows())
    openings = _frame(_openings(state), ENTRY)
    entries = [openings.with_columns(day=terms.calendar.days_of(openings["time"].to_numpy()))]

    events = (
        events.filter(~is_opening)
        .with_row_index("row")
        .with_columns(sign=pl.col("amount_minor").sign())
    )
    plain = events.filter(pl.col("data").is_null())
    kinds = plain.select(_SAMPLED_BY).unique().with_row_index("sample")
    plain = plain.join(kinds, on=_SAMPLED_BY, nulls_equal=True, maintain_order="left")
    samples = [_sample(*kind) for kind in kinds.select(_SAMPLED_BY).iter_rows()]
    observed = observe_in_bulk(
        _bulk(events, plain, samples), terms.calendar, terms.currencies, state
    )

    applied, left_out = dict[int, Request | BankEvent](), list(observed.repeats)
    for row, seen in observed.seen.items():
        if isinstance(seen, Rejection):
            rejects.add(events["line"][row], seen)
            left_out.append(row)
        else:
            applied[row] = seen
    others = _frame(map(_entry, applied.values()), ENTRY).with_columns(
        row=pl.Series(list(applied), dtype=pl.UInt32)
    )
    postings = _plain_entries(plain.filter(~pl.col("row").is_in(left_out)), samples, observed)
    own = pl.concat([others, postings], how="diagonal").sort("row")
    entries.append(own.with_columns(day=observed.day[own["row"].to_numpy()]).drop("row"))
    requests = [seen for seen in applied.values() if isinstance(seen, Request)]
    whole = (
        pl.concat(entries).sort("account_id", maintain_order=True) if len(openings) else entries[1]
    )
    return whole, _items(requests, covered_too)


def _sample(currency: str, category: str | None, presentment: int | None, sign: int) -> Posting:
    return Posting(
        account_id="",
        posting_id="",
        currency=currency,
        time=_ANY_TIME,
        amount_minor=sign,
        available_minor=0,
        category=category,
        presentment=presentment,
    )


def _bulk(events: pl.DataFrame, plain: pl.DataFrame, samples: Sequence[Posting]) -> Bulk:
    others = events.filter(pl.col("data").is_not_null())
    record = np.empty(len(events), np.int64)
    record[plain["row"].to_numpy()] = plain["sample"].to_numpy()
    record[others["row"].to_numpy()] = len(samples) + np.arange(len(others))
    own_records = read_records(others.select("line", "taken_at", "data").rows())
    return Bulk(
        records=[*(LogRecord(0, 0, b"", sample) for sample in samples), *own_records],
        samples=len(samples),
        record=record,
        account_ids=events["account_id"].unique(maintain_order=True).to_list(),
        account=events["account_id"].rle_id().to_numpy(),
        offset=events["line"].to_numpy(),
        taken_at=events["taken_at"].to_numpy(),
        time=events["time"].to_numpy(),
        posting_ids=plain["posting_id"].cast(pl.Binary).to_list(),
        amount_minor=plain["amount_minor"].to_numpy(),
        available_minor=plain["available_minor"].to_numpy(),
        balance_seq=plain["balance_seq"].fill_null(NO_SEQ).to_numpy(),
    )


def _plain_entries(
    plain: pl.DataFrame, samples: Sequence[Posting], observed: Observed
) -> pl.DataFrame:
    """Make each posting's row of `ENTRY` from its sample's, and from what is its own."""
    own = _frame(map(_entry, samples), ENTRY)[plain["sample"]]

    def by_row(changes: dict[int, object], name: str, unchanged: pl.Series) -> pl.Series:
        changed = plain["row"].replace_strict(changes, default=None, return_dtype=ENTRY[name])
        return changed.fill_null(unchanged).alias(name)

    item_ids, presentments = (
        {row: item[n] for row, item in observed.settled.items()} for n in (0, 1)
    )
    return own.with_columns(
        *plain.select("row", "account_id", "time", "amount_minor", "posting_id"),
        by_row({**item_ids}, "item_id", own["item_id"]),
        by_row({**presentments}, "presentment", own["presentment"]),
        by_row({**observed.reordered}, "balance_minor", plain["available_minor"]),
        seq=plain["balance_seq"].fill_null(NO_SEQ),
    )


def _items(requests: Sequence[Request], covered_too: bool) -> pl.DataFrame:
    wanted = [covered_too or request.uncovered for request in requests]
    batch = RequestBatch.of([one for one, wants in zip(requests, wanted, strict=True) if wants])
    rows = map(np.ndarray.tobytes, batch.features)
    features = pl.Series([next(rows) if wants else None for wants in wanted], dtype=pl.Binary)
    return _frame(map(item_row, requests), ITEM).with_columns(features=features)


def _entry(seen: Request | BankEvent) -> tuple[object, ...]:
    """Make a row of `ENTRY`."""
    if isinstance(seen, Posting):
        return (
            *(seen.account_id, _POSTING, seen.time.timestamp(), seen.currency, seen.amount_minor),
            *(seen.available_minor, NO_SEQ if seen.balance_seq is None else seen.balance_seq),
            *(
                seen.category,
                seen.outcome,
                seen.item_id,
                seen.presentment or 1,
                seen.posting_id,
                None,
            ),
        )
    if isinstance(seen, Request):
        debit, balance_minor = seen.debit, None if seen.balance_unknown else seen.balance_minor
        return (
            *(debit.account_id, _REQUEST, debit.time.timestamp(), debit.currency, 0, balance_minor),
            *(None, None, None, debit.item_id, debit.presentment, None, None),
        )
    who = seen.account_id, _CLOSURE if isinstance(seen, ItemClosed) else _UPDATE
    if isinstance(seen, ItemClosed):
        about = seen.outcome, seen.item_id, seen.presentment
        return *who, seen.time.timestamp(), None, 0, None, None, None, *about, None, None
    assert isinstance(seen, AccountUpdate)
    return *who, seen.time.timestamp(), *[None] * 9, msgpack.encode(seen.attributes)


# Looking a member up on its enum is slow, and these are needed for every event.
_POSTING, _REQUEST, _CLOSURE, _UPDATE, _OPENING = (kind.value for kind in Kind)


def _openings(state: PartitionState) -> Iterator[tuple[object, ...]]:
    for account_id, stored in state.accounts.items():
        account = Account.read(stored)
        own = account.newest_time.timestamp(), account.currency, 0, account.available_minor
        yield account_id, _OPENING, *own, *[None] * 6, account.history
        for name, values in state.attributes.get(account_id, {}).items():
            for time, value in values:
                yield account_id, _UPDATE, time, *[None] * 9, msgpack.encode({name: value})


def _frame(rows: Iterable[tuple[object, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
