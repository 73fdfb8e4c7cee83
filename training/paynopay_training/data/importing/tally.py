"""What became of every row: the counts, and the rejects file."""

import csv
import shutil
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TextIO

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.outputs import as_text, whole_file
from paynopay_training.data.tables.numbers import Marks


@dataclass
class ImportSummary:
    currency: str = ""
    rows: int = 0
    imported_rows: int = 0
    bad_rows: int = 0
    # Rejected through no fault of theirs: given twice, no posting, or about an unknown account.
    spare_rows: int = 0
    accounts: int = 0
    postings: int = 0
    requests: int = 0
    closed_items: int = 0
    account_updates: int = 0
    unchained_rows: int = 0
    first_unchained: tuple[Path, int] | None = None
    rows_that_chain_reversed: int = 0
    largest_break_minor: int = 0
    checks_passed: int = 0  # totals and stated balances
    bounced_pairs: int = 0
    lone_reversals: int = 0
    unknown_codes: Counter[str] = field(default_factory=Counter)  # a bank's own, on its debits
    repeated_ids: int = 0
    first_day: date = date.max
    last_day: date = date.min

    @property
    def rejected_rows(self) -> int:
        return self.bad_rows + self.spare_rows


@dataclass
class Source:
    """One file that is read."""

    number: int
    path: Path
    rows: int = 0
    bad_rows: int = 0
    unknown_accounts: int = 0
    first_fault: str = ""
    newest_first: bool = False
    marks: Marks = field(default_factory=Marks)  # of its signed amounts


@dataclass
class Tally:
    """Rejects gather in `draft`, and reach their file only once they are all known."""

    draft: TextIO
    summary: ImportSummary = field(default_factory=ImportSummary)
    sources: list[Source] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._write = csv.writer(self.draft).writerow
        self._write(["file", "line", "cause", "row"])

    def source(self, path: Path) -> Source:
        self.sources.append(Source(len(self.sources), path))
        return self.sources[-1]

    def read(self, source: Source, rows: int) -> None:
        source.rows += rows
        self.summary.rows += rows

    def reject(self, source: Source, line: int, cause: str, row: str) -> None:
        source.bad_rows += 1
        self.summary.bad_rows += 1
        source.first_fault = source.first_fault or f"{source.path}, line {line}, {cause}"
        self._write(map(as_text, (str(source.path), line, cause, row)))

    def set_aside(self, source: Source, line: int, cause: str, row: str) -> None:
        self.summary.spare_rows += 1
        self._write(map(as_text, (str(source.path), line, cause, row)))

    def count_break(self, source: int, line: int, gap_minor: int) -> None:
        """Note a balance that does not follow from the rows before it."""
        summary, place = self.summary, (self.sources[source].path, line)
        summary.unchained_rows += 1
        summary.largest_break_minor = max(summary.largest_break_minor, abs(gap_minor))
        summary.first_unchained = min(summary.first_unchained or place, place)

    def enforce(self, max_percent: float, rejects: Path, *, why: str = "") -> None:
        """Each file is judged alone, so that a large one cannot hide a small one's faults."""
        for source in self.sources:
            if 100 * source.bad_rows > max_percent * source.rows:
                self.save(rejects)
                why = why or f"more than the {max_percent:g}% that --max-rejected allows"
                raise PaynopayError(
                    f"{source.first_fault}. Bad rows in this file: {source.bad_rows:,} of"
                    f" {source.rows:,}, {why}. No log was written; the rows are in {rejects}"
                )

    def save(self, rejects: Path) -> None:
        if self.summary.rejected_rows:
            self.draft.seek(0)
            with whole_file(rejects) as file:
                shutil.copyfileobj(self.draft.buffer, file)
        elif rejects.is_file():  # an earlier run's would pass for this one's
            rejects.unlink()
