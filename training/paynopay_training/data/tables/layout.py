"""How a table was saved. What is left unset is worked out from the file."""

from datetime import UTC, datetime
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class TableLayout(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
    header_line: int | None = Field(default=None, ge=0, description="0: there is no header.")
    sheet: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    thousands_mark: Literal[",", ".", " ", "'"] | None = None
    date_format: str | None = Field(default=None, description="strftime codes.")
    text_columns: list[str] = []

    @property
    def point(self) -> str | None:
        """The decimal mark, if either mark's setting says what it is."""
        return self.decimal_mark or {",": ".", ".": ","}.get(self.thousands_mark or "")

    @field_validator("encoding")
    @classmethod
    def _names_an_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("use an encoding such as utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _reads_its_own_dates(cls, date_format: str | None) -> str | None:
        if date_format is not None:
            sample = pl.Series([datetime(2024, 11, 23, 14, 35, tzinfo=UTC)])
            try:
                read = sample.dt.to_string(date_format).str.to_datetime(date_format)
                sound = read.dt.date().equals(sample.dt.date())
            except pl.exceptions.PolarsError:
                sound = False
            if not sound:
                raise ValueError('use strftime codes for a whole date, such as "%d/%m/%Y %H:%M"')
        return date_format

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.thousands_mark and self.thousands_mark == self.decimal_mark:
            raise ValueError("set decimal_mark and thousands_mark to different marks")
        return self
