"""How groups of customers fare, by an attribute that need be no input of the model."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_engine.core import Choice, Request
from paynopay_engine.features.attributes import Attributes, Value
from paynopay_engine.model.scoring import Model
from paynopay_training.dataset.past_items import KNOWN_OUTCOMES, ItemOutcome, PastItem
from paynopay_training.evaluation.proxies import Proxy, proxies_among
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.metrics import FEWEST_ACCOUNTS, account_resamples, interval

NOT_GIVEN = "(not given)"

_MOST_NUMBERS = 6  # a number with more values is cut into quarters


class Treatment(NamedTuple):
    """What was done with one uncovered item."""

    returned: bool
    good: float  # 1 if it was cured and 0 if it is not known to be, or else the chance of that
    fees_minor: int  # with tax
    probability: float | None
    outcome: ItemOutcome
    weight: float = 1


class _Sums(NamedTuple):
    """Added up for each account and value."""

    items: float
    returned: float
    good: float
    good_returned: float
    fees_minor: float
    tested: float
    predicted: float
    cured: float


# Each rate is one sum over another. The last column counts the accounts.
_ACCOUNTS = len(_Sums._fields)
_RATES = {
    name: [[*_Sums._fields, "accounts"].index(term) for term in terms]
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
    sums: dict[tuple[str, str, Value | None], Vector] = field(default_factory=dict)
    inputs: dict[str, _Inputs] = field(default_factory=dict)  # of each account's first item
    held: set[str] = field(default_factory=set)  # every attribute that was seen
    used: set[str] = field(default_factory=set)  # by a model

    def add(self, account_id: str, attributes: Attributes, item: Treatment) -> None:
        self.held.update(attributes)
        tested = item.weight * (item.probability is not None and item.outcome in KNOWN_OUTCOMES)
        sums = _Sums(
            *(1, item.returned, item.good, item.good * item.returned, item.fees_minor),
            *(tested, tested * (item.probability or 0), tested * (item.outcome == "cured")),
        )
        for name in self.by:
            key = name, account_id, attributes.get(name)
            self.sums[key] = self.sums.get(key, 0) + np.array(sums, np.float64)

    def add_inputs(self, request: Request, model: Model, features: Matrix) -> None:
        """Note what the model saw of an account, once. `features` is the item's row."""
        if request.debit.account_id not in self.inputs:
            self.used |= model.attributes
            row = model.columns.extend(
                features[None], [request.debit.item_type], [request.attributes]
            )
            own = {name: request.attributes[name] for name in self.by if name in request.attributes}
            values = model.columns.select(row)[0]
            self.inputs[request.debit.account_id] = _Inputs(own, model.columns.selected, values)

    def add_decided(
        self,
        items: Sequence[PastItem],
        features: Matrix,
        choices: Iterable[Choice],
        model: Model | None,
    ) -> None:
        """Add past items that were decided again."""
        for item, row, choice in zip(items, features, choices, strict=True) if self.by else ():
            if item.request.uncovered:
                fees_minor, cured = choice.fees_minor + choice.tax_minor, item.outcome == "cured"
                treatment = Treatment(
                    choice.action == "return", cured, fees_minor, choice.probability, item.outcome
                )
                self.add(item.request.debit.account_id, item.request.attributes, treatment)
                if model:
                    self.add_inputs(item.request, model, row)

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
        order, group_of = _grouping([value for (_, value), _ in own])
        merged: dict[tuple[str, str], Vector] = {}
        for (account_id, value), sums in own:
            key = account_id, group_of(value)
            merged[key] = merged.get(key, 0) + sums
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


def _estimate(values: Vector) -> Estimate | None:
    if not np.isfinite(values[0]):
        return None
    low, high = interval(values[1:][np.isfinite(values[1:])])
    return Estimate(round(float(values[0]), 6), (round(low, 6), round(high, 6)))
