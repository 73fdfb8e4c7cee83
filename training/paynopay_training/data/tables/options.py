"""`--table KEY=VALUE`, for any command that takes a table. Importing this loads no polars."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError

if TYPE_CHECKING:
    from paynopay_training.data.tables.layout import TableLayout

TableOption = Annotated[
    list[str] | None,
    typer.Option(
        "--table",
        metavar="KEY=VALUE",
        help="How the table was saved, where the file does not settle it: encoding, separator,"
        " header_line, sheet, decimal_mark, thousands_mark, date_format or text_columns."
        " Repeat it for more.",
    ),
]

_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}


def table_layout(
    settings: Sequence[str] | None, base: "TableLayout | None" = None
) -> "TableLayout":
    """The layout that a `TableOption` gives, on top of `base`."""
    from pydantic import ValidationError

    from paynopay_engine.diagnostics.mistakes import in_plain_words, stated
    from paynopay_training.data.tables.layout import TableLayout

    fields = base.model_dump() if base else {}
    for setting in settings or ():
        key, equals, value = setting.removeprefix("table.").partition("=")
        if not equals or key not in TableLayout.model_fields:
            keys = ", ".join(TableLayout.model_fields)
            raise PaynopayError(f"--table {setting!r} is not KEY=VALUE with a key among {keys}")
        if key == "text_columns":
            fields[key] = [*fields.get(key, []), *value.split(",")]
        else:
            fields[key] = value if key == "sheet" else _SPELLED_OUT.get(value, value)
    try:
        return TableLayout.model_validate(fields, strict=False)
    except ValidationError as error:
        raise PaynopayError(f"--table {stated(in_plain_words(error, TableLayout)[0])}") from None
