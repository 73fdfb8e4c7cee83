"""How groups of customers fare, by an attribute that need be no input of the model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_engine.features.attributes import Attributes, Value
from paynopay_engine.model.scoring import Model
from paynopay_training.items.disparity import Disparity, widest_gap
from paynopay_training.items.labels import Label
from paynopay_training.items.proxies import Proxy, proxies_among
from paynopay_training.items.table import HAS_OUTCOME, Items
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.bootstrap import FEWEST_ACCOUNTS, account_resamples, interval

NOT_GIVEN = "(not given)"

_MOST_NUMBERS = 6  # a number with more values is cut into quarters


# Added up for each account and value.
_SUMS = "items", "returned", "good", "good_returned", "fees_minor", "tested", "predicted", "cured"
# Each rate is one sum over another. The last column counts the accounts.
_ACCOUNTS = len(_SUMS)
_RATES = {
    name: [[*_SUMS, "accounts"].index(term) for term in terms]
    for name, terms in {
        "return_rate": ("returned", "items"),
        "good_returned_rate": ("good_returned", "good"),
        "fees_per_account_minor": ("fees_minor", "accounts"),
        "predicted_cure": ("predicted", "tested"),
        "cure_rate": ("cured", "tested"),
    }.items()
}
_COMPARED = ("return_rate", "good_returned_rate", "fees_per_account_minor")


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]  # 95%, by bootstrap over accounts


@dataclass(frozen=True)
class Group:
    accounts: int
    items: int
    rates: dict[str, Estimate | None]  # with `calibration_gap`: cure seen less predicted
    ratios: dict[str, Estimate | None]  # to the reference group's rates


@dataclass(frozen=True)
class Fairness:
    is_input: bool
    reference: str | None  # the largest group
    groups: dict[str, Group]
    disparity: Disparity | None
    small_groups: int  # that are not shown
    proxies: list[Proxy]


class _Inputs(NamedTuple):
    attributes: Attributes
    model: tuple[str, ...]  # the names of its columns
    values: Matrix


@dataclass
class FairnessBook:
    """Adds up one strategy's items. The order of accounts never shows."""

    by: Sequence[str]
    # By attribute, account, the attribute's value and what decided.
    sums: dict[tuple[str, str, Value | None, str], Vector] = field(default_factory=dict)
    inputs: dict[str, _Inputs] = field(default_factory=dict)  # of each account's first item
    held: set[str] = field(default_factory=set)  # every attribute that was seen
    used: set[str] = field(default_factory=set)  # by a model

    def add(self, items: Items, choices: pl.DataFrame, model: Model | None) -> None:
        """Add uncovered items, with what was done with each and by which model.

        `good` is 1 if it was cured and 0 if it is not known to be, or else the chance of that.
        """
        if not self.by:
            return
        tested = pl.col("weight") * (HAS_OUTCOME & pl.col("probability").is_not_null())
        sums = choices.select(
            items=pl.lit(1),
            returned=~pl.col("paid"),
            good="good",
            good_returned=pl.col("good").cast(pl.Float64) * ~pl.col("paid"),
            fees_minor=pl.col("fees_minor") + pl.col("tax_minor"),
            tested=tested,
            predicted=tested * pl.col("probability").fill_null(0),
            cured=tested * (pl.col("label") == Label.CURED.value),
        ).cast(pl.Float64)
        rows = zip(items.requests, choices["decided_by"], sums.to_numpy(), strict=True)
        for request, decided_by, own in rows:
            self.held.update(request.attributes)
            for name in self.by:
                key = name, request.debit.account_id, request.attributes.get(name), decided_by
                self.sums[key] = self.sums.get(key, 0) + own
        if model:
            self._add_inputs(items[pl.col("account_id").is_first_distinct()], model)

    def _add_inputs(self, items: Items, model: Model) -> None:
        """Note what the model saw of each account, once."""
        self.used |= model.attributes
        for request, values in zip(items.requests, items.matrix(model.columns), strict=True):
            own = {name: request.attributes[name] for name in self.by if name in request.attributes}
            self.inputs.setdefault(
                request.debit.account_id, _Inputs(own, model.columns.selected, values)
            )

    def merge(self, other: Self) -> None:
        self.sums |= other.sums
        self.inputs |= other.inputs
        self.held |= other.held
        self.used |= other.used

    def findings(self) -> dict[str, Fairness]:
        check_attributes(self.by, self.held)
        return {name: self._fairness(name) for name in self.by}

    def _fairness(self, name: str) -> Fairness:
        own = sorted(
            ((key[1:], sums) for key, sums in self.sums.items() if key[0] == name),
            key=lambda one: repr(one[0]),
        )
        order, group_of = _grouping([value for (_, value, _), _ in own])
        merged: dict[tuple[str, str], Vector] = {}
        by_decider = defaultdict[str, dict[str, Vector]](dict)
        for (account_id, value, decided_by), sums in own:
            key = account_id, group_of(value)
            merged[key] = merged.get(key, 0) + sums
            by_decider[key[1]][decided_by] = by_decider[key[1]].get(decided_by, 0) + sums
        accounts, labels = np.array(list(merged)).T
        table = np.column_stack([list(merged.values()), np.ones(len(merged))])
        sizes = dict(zip(*np.unique(labels, return_counts=True), strict=True))
        shown = [label for label in order if sizes.get(label, 0) >= FEWEST_ACCOUNTS]
        reference = max(shown, key=lambda label: (label != NOT_GIVEN, sizes[label]), default=None)

        # The first row of each is the whole sample, and the rest are the bootstrap's.
        members = [labels == label for label in shown]
        draws = chain(
            [np.ones(len(table))], account_resamples(np.unique(accounts, return_inverse=True)[1])
        )
        totals = np.array(
            [[(drawn[rows, None] * table[rows]).sum(axis=0) for rows in members] for drawn in draws]
        )
        for place, rows in enumerate(members):
            # A figure that rests on few of a group's accounts is as small a group as any.
            few = np.count_nonzero(table[rows], axis=0) < FEWEST_ACCOUNTS
            totals[:, place, [whole for _, whole in _RATES.values() if few[whole]]] = np.nan
        by_group = {label: totals[:, place] for place, label in enumerate(shown)}
        return Fairness(
            is_input=name in self.used,
            reference=reference,
            groups={
                label: _group(sums, by_group[reference or label])
                for label, sums in by_group.items()
            },
            disparity=_disparity(by_group, by_decider),
            small_groups=len(sizes) - len(shown),
            proxies=self._proxies(name, group_of, [one for one in shown if one != NOT_GIVEN]),
        )

    def _proxies(
        self, name: str, group_of: Callable[[Value | None], str], groups: list[str]
    ) -> list[Proxy]:
        seen = [one for _, one in sorted(self.inputs.items()) if name in one.attributes]
        labels = np.array([group_of(one.attributes[name]) for one in seen])
        rows = [dict(zip(one.model, one.values.tolist(), strict=True)) for one in seen]
        own = f"attributes.{name}"
        columns = {column for row in rows for column in row if column.partition("=")[0] != own}
        return proxies_among(sorted(columns), rows, labels, groups)


def check_attributes(by: Sequence[str], held: set[str]) -> None:
    if unknown := [name for name in by if name not in held]:
        advice = (
            did_you_mean(unknown[0], held) or f" They have: {', '.join(sorted(held)) or 'none'}."
        )
        raise PaynopayError(f"--by {unknown[0]}: none of the items has this attribute.{advice}")


def _grouping(values: list[Value | None]) -> tuple[list[str], Callable[[Value | None], str]]:
    """List the groups in order, and make a function from a value to its group."""

    def plain(value: Value | None) -> str:
        if value is None or isinstance(value, str):
            return NOT_GIVEN if value is None else value
        return str(value).lower().removesuffix(".0")

    numbers = [value for value in values if value is not None and not isinstance(value, str)]
    if len(set(numbers)) <= _MOST_NUMBERS:
        return sorted(set(map(plain, values))), plain
    edges = np.unique(np.quantile(numbers, (0.25, 0.5, 0.75), method="lower")).tolist()
    bands = [
        f"up to {plain(edges[0])}",
        *(f"over {plain(low)}, up to {plain(high)}" for low, high in pairwise(edges)),
        f"over {plain(edges[-1])}",
    ]

    def banded(value: Value | None) -> str:
        return (
            plain(value)
            if value is None or isinstance(value, str)
            else bands[bisect_left(edges, value)]
        )

    return [*bands, *sorted(set(map(banded, values)) - set(bands))], banded


def _group(sums: Vector, reference: Vector) -> Group:
    with np.errstate(divide="ignore", invalid="ignore"):
        rates, usual = (
            {name: one[:, part] / one[:, whole] for name, (part, whole) in _RATES.items()}
            for one in (sums, reference)
        )
        ratios = {name: rates[name] / usual[name] for name in _COMPARED}
    rates["calibration_gap"] = rates["cure_rate"] - rates["predicted_cure"]
    return Group(
        accounts=round(sums[0, _ACCOUNTS]),
        items=round(sums[0, 0]),
        rates={name: _estimate(values) for name, values in rates.items()},
        ratios={name: _estimate(values) for name, values in ratios.items()},
    )


def _disparity(
    by_group: dict[str, Vector], by_decider: dict[str, dict[str, Vector]]
) -> Disparity | None:
    for name in ("good_returned_rate", "return_rate"):
        part, whole = _RATES[name]
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = {label: sums[:, part] / sums[:, whole] for label, sums in by_group.items()}
        known = {label: rate for label, rate in rates.items() if np.isfinite(rate[0])}
        if len(known) > 1:
            returns = {
                label: {decider: float(sums[part]) for decider, sums in by_decider[label].items()}
                for label in known
            }
            return widest_gap(known, returns, of_good_items=name == "good_returned_rate")
    return None


def _estimate(values: Vector) -> Estimate | None:
    if not np.isfinite(values[0]):
        return None
    low, high = interval(values[1:][np.isfinite(values[1:])])
    return Estimate(round(float(values[0]), 6), (round(low, 6), round(high, 6)))
