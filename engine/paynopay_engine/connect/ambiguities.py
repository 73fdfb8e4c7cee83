"""Refuses values that could mean two things, because their schema is missing or says too little."""

import re
from collections.abc import Iterable
from typing import Any

from paynopay_engine.connect.columns import at, columns_in, paths_in
from paynopay_engine.connect.fields import MONEY, TIMES
from paynopay_engine.connect.formats.decoded import Described, NullReadsAs, Path
from paynopay_engine.connect.shortcuts import Scope
from paynopay_engine.connect.sources import Source
from paynopay_engine.connect.values import shown

_MAY_BE_BASE64 = re.compile(r"(?:[0-9+eE]{4})+")
# The times that flattening adds to a row are always instants.
_ADDED_TIME = re.compile(r"x?__(source_)?ts_[mun]s")


class Ambiguities:
    """Each check raises ValueError, with what the source must say to settle the matter."""

    def __init__(self, source: Source) -> None:
        codes = {name: expression.source for name, expression in source.expressions.items()}
        money = [code for name, code in codes.items() if name in MONEY]
        self._money = columns_in(re.sub(r"\bdecimal\([^)]*\)", "0", code) for code in money)
        times = [source.fields[name] for name in TIMES if name in codes]
        columns = columns_in(time.source for time in times if not source.time_format)
        self._epochs = [column for column in columns if not _ADDED_TIME.fullmatch(column)]
        is_local = source.time_zone and source.time_zone.key not in ("UTC", "Etc/UTC")
        has_pattern = "%" in (source.time_format or "")
        self._maybe_local = [
            (time, column)
            for time in (times if is_local and not has_pattern else ())
            for column in columns_in([time.source])
        ]
        self._money_paths = self._row_paths = _nullable(money, source)
        self._mend = "It is the column's default, which Connect's converters put in place of NULL"
        if source.format == "protobuf":  # there no one chose the 0, so it is no score or count
            figures = [codes[name] for name in codes if re.match("attributes|balance_seq", name)]
            self._row_paths = _nullable([*money, *figures], source)
            self._mend = "Make the field `optional`, as with optional.for.nullables=true"

    def check_row(self, row: dict[str, Any], scope: Scope, described: Described) -> None:
        """Check a row that Debezium sent."""
        if not described.decimals:
            self._check_decimals(row)
        if not described.times:
            self._check_times(row, scope)
        if described.null_reads_as:
            self._check_nulls(row, self._row_paths, described.null_reads_as)

    def check_message(self, value: Any, null_reads_as: NullReadsAs) -> None:
        """Check any other message whose format may hide a NULL."""
        self._check_nulls(value, self._money_paths, null_reads_as)

    def _check_nulls(self, row: Any, paths: list[Path], null_reads_as: NullReadsAs) -> None:
        for path in paths:
            if (stand_in := null_reads_as(path)) is not None and at(row, path) == stand_in:
                name = ".".join(path)
                raise ValueError(
                    f"value.{name} is {shown(stand_in)}, which its producer also writes for NULL."
                    f" {self._mend}. If this never stands for NULL, give the source"
                    f' not_null = ["{name}"]'
                )

    def _check_decimals(self, row: dict[str, Any]) -> None:
        for column in self._money:
            if may_be_base64(text := row.get(column)):
                raise ValueError(
                    f"with no schema, {text!r} may be digits or Base64: write"
                    f" decimal(value.{column}) for digits, or decimal(value.{column}, SCALE)"
                )

    def _check_times(self, row: dict[str, Any], scope: Scope) -> None:
        for column in self._epochs:
            if isinstance(row.get(column), int):
                raise ValueError(
                    f"no schema says whether value.{column} is an instant or a local time: give the"
                    ' source time_format = "epoch", or "local_epoch" for a column with no zone'
                )
        for time, column in self._maybe_local:
            if has_z(row.get(column)) and has_z(time.evaluate(scope)):
                raise ValueError(
                    f"no schema says whether the Z of value.{column} is true, as Debezium may put"
                    " one on a local time. For a column with no zone, write"
                    f" value.{column}.replace('Z', ''). For one with a zone, write"
                    f" value.{column}.replace('Z', '+00:00'), or remove `time_zone`"
                )


def may_be_base64(number: object) -> bool:
    return isinstance(number, str) and bool(_MAY_BE_BASE64.fullmatch(number))


def has_z(time: object) -> bool:
    return isinstance(time, str) and time.endswith("Z")


def _nullable(codes: Iterable[str], source: Source) -> list[Path]:
    paths = {path for code in codes for path in paths_in(code) if path}
    return sorted(path for path in paths if ".".join(path) not in source.not_null)
