"""Keeps a row that changes from being applied a second time, as another event."""

from typing import Any

from msgspec.structs import replace

from paynopay_contracts.events import AccountUpdate, BankEvent
from paynopay_engine.connect.columns import columns_in
from paynopay_engine.connect.debezium import UNSAID, UNSAID_KINDS, Change
from paynopay_engine.connect.expressions import Expression
from paynopay_engine.connect.shortcuts import Scope
from paynopay_engine.connect.sources import Source
from paynopay_engine.connect.values import shown

_ALLOW = 'give the source debezium = true, and list "rekey" in its `changes`'


class Repeats:
    """Each check raises ValueError, unless the source's `changes` accept the risk."""

    def __init__(self, source: Source) -> None:
        self._changes, self._time_moves = {*source.changes}, source.may_apply_twice
        self._takes_rekeys = "rekey" in self._changes
        self._moves_money = source.type in ("posting", "debit_request", "hold_released")
        own_id = {"posting": "posting_id", "hold_released": "release_id"}.get(
            source.type, "item_id"
        )
        names = () if source.type == "account" or self._takes_rekeys else ("account_id", own_id)
        self._ids: dict[str, Expression] = {name: source.fields[name] for name in names}
        self._id_columns = [columns_in([expression.source]) for expression in self._ids.values()]

    def check(self, change: Change) -> None:
        if change.kind == "rekey" and not self._takes_rekeys:
            raise ValueError(
                "its row's primary key changed, so it may be counted twice. If it cannot be,"
                f" {_ALLOW}"
            )
        if change.kind == "delete" and self._moves_money and "delete" not in self._changes:
            raise ValueError(
                "its row was deleted, and would be counted again. Pass it over with `when`, or give"
                ' the source debezium = true, and list "delete" in its `changes`'
            )
        if change.kind == UNSAID and not self._changes >= UNSAID_KINDS:
            raise ValueError(
                "it is a flattened row that does not say which of the source's `changes` it is:"
                " give ExtractNewRecordState add.fields=op"
            )
        if self._time_moves and change.kind in ("update", UNSAID):
            raise ValueError(
                "time: it moves when the row is updated, so an old row would be applied again as"
                " new. Use the time of booking, or give the source debezium = true and `changes`"
            )
        if change.key_columns and self._ids:
            of_account, own = self._id_columns
            if of_account & change.key_columns and not own <= change.key_columns:
                raise ValueError(
                    "it is a flattened update that is keyed by its account, so its id may have"
                    f" changed, and it may be counted twice. If ids never change, {_ALLOW}"
                )

    def check_ids(self, old: Scope, new: Scope) -> None:
        """Debezium marks a new id only if it is in the message's key. The old row shows any."""
        for name, expression in self._ids.items():
            # An old row that has only its key has nulls, zeros or empty text for the rest.
            if (was := _or_none(expression, old)) and was != (now := expression.evaluate(new)):
                raise ValueError(
                    f"{name}: an update changed it from {shown(was)} to {shown(now)}, so the row"
                    f" may be counted twice. If it cannot be, {_ALLOW}"
                )


def _or_none(expression: Expression, scope: Scope) -> Any:
    try:
        return expression.evaluate(scope)
    except ValueError:
        return None


def says_the_same(old: BankEvent, new: BankEvent) -> bool:
    """Attributes age, so a later time is news of them, though of nothing else."""
    return old == (new if isinstance(new, AccountUpdate) else replace(new, time=old.time))
