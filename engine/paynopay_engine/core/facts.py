"""What rules and limits can see of items, read for many at once. None is unknown."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from paynopay_engine.compiled import Table
from paynopay_engine.core.cases import Cases
from paynopay_engine.core.features import COLUMN, Matrix


class Facts(NamedTuple):
    cases: Cases
    features: Matrix
    chances: Table
    # These depend on the account's earlier decisions, so they are known only in an item's turn.
    figures: Table
    scored: Table


Reader = Callable[[Facts, Table], list[Any]]  # given the rows that are wanted

TEXTS = ("account_id", "item_type", "currency")
REQUESTED = ("amount_minor", "presentment")
BALANCES = ("balance_used_minor", "added_overdraft_minor", "overdraft_after_minor")
VALUES = ("expected_pay_minor", "expected_return_minor")
IN_TURN = frozenset({*BALANCES, *VALUES, "scored", "probability"})


def variable(name: str, source: str) -> Reader:
    """`source` is the expression that will see it."""
    if name in TEXTS:
        return lambda facts, rows: [getattr(facts.cases.requests[r], name) for r in rows.tolist()]
    if name == "scored":
        return lambda facts, rows: facts.scored[rows].tolist()
    coarsen = _coarsener(source, name, whole=name != "probability")

    def read(facts: Facts, rows: Table) -> list[Any]:
        table = facts.cases.table if name in REQUESTED else facts.figures
        values = coarsen((facts.chances if name == "probability" else table[name])[rows])
        if name in REQUESTED or name in BALANCES:
            return list(values.tolist())
        return _unless(~facts.scored[rows], values)

    return read


def feature(name: str, source: str) -> Reader:
    coarsen = _coarsener(source, name, whole=False, within="features.")

    def read(facts: Facts, rows: Table) -> list[Any]:
        values = facts.features[rows, COLUMN[name]]
        return _unless(np.isnan(values), coarsen(values))

    return read


def attribute(name: str) -> Reader:
    return lambda facts, rows: [facts.cases.attributes[row].get(name) for row in rows.tolist()]


def all_attributes(facts: Facts, rows: Table) -> list[Any]:
    return [tuple(facts.cases.attributes[row].items()) for row in rows.tolist()]


def _unless(unknown: Table, values: Table) -> list[Any]:
    if unknown.any():
        values = values.astype(object)
        values[unknown] = None
    return list(values.tolist())


def _coarsener(
    source: str, name: str, *, whole: bool, within: str = ""
) -> Callable[[Table], Table]:
    """Where a number is only ever compared with constants, as in `amount_minor <= 5000`, all its
    values between two of them give one result. One stands in for the rest, so CEL runs once."""
    constant = r"-?\d{1,15}" if whole else r"-?\d{1,15}\.\d+"
    before, after = r"(?:^|\(|&&|\|\|)\s*", r"(?=\s*(?:$|\)|&&|\|\|))"
    comparison = rf"{before}{re.escape(within + name)}\s*(?:[<>]=?|[=!]=)\s*({constant}){after}"
    constants = re.findall(comparison, source)
    if not constants or "//" in source or len(constants) != len(re.findall(rf"\b{name}\b", source)):
        return lambda values: values
    cuts = np.unique([int(text) if whole else float(text) for text in constants])
    above = cuts + 1 if whole else np.nextafter(cuts, np.inf)
    stand_ins = np.array([cuts[0] - 1, *np.column_stack([cuts, above]).flat])
    return lambda values: stand_ins[cuts.searchsorted(values) + cuts.searchsorted(values, "right")]
