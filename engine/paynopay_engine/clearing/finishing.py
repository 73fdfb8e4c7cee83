"""The end of a run: a reconciliation of every entry and, if that is complete, the returns."""

from collections.abc import Iterator
from datetime import datetime
from itertools import starmap
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money
from paynopay_engine.clearing.entries import Returned
from paynopay_engine.clearing.tables import write_csv
from paynopay_engine.clearing.worksheet import Worksheet
from paynopay_engine.outputs import whole_file
from paynopay_engine.terminal import escaped, note

_OUTCOME = "CASE kind WHEN 'debit' THEN coalesce(outcome, 'undecided') ELSE kind END"
_ALL = "FROM entries LEFT JOIN outcomes USING (number)"
_COLUMNS = {
    "entry": "number",
    "reference": "reference",
    "account_id": "account_id",
    "originator": "originator_name",
    "amount_minor": "amount_minor",
    "currency": "currency",
    "outcome": _OUTCOME,
    "return_code": "return_code",
    "fees_minor": "fees_minor",
    "pending_fees_minor": "pending_fees_minor",
    "decided_by": "decided_by",
    "item_id": "CASE kind WHEN 'debit' THEN reference || '/' || number || ? END",
    "decision_id": "decision_id",
    "reason": "reason",
}
_IN_WORDS = {
    "paid": "debits paid",
    "returned": "debits returned",
    "settled": "debits that the bank had settled",
    "unknown_account": "debits on unknown accounts",
    "in_review": "debits still in review",
    "undecided": "debits not decided",
    "credit": "credits",
    "return": "returns received",
    "reversal": "reversals",
    "prenote": "prenotes",
    "no_money": "entries with no amount",
}


def reconciliation_beside(returns: Path) -> Path:
    return returns.with_name(f"{returns.stem}.reconciliation.csv")


def finish(
    sheet: Worksheet, output: Path, at: datetime, *, return_unknown: bool, set_aside: bool
) -> Iterator[str]:
    """Write both files, and yield a summary. Raises PaynopayError if a debit is left open."""
    _use_scheme_codes(sheet, return_unknown)
    db, listing = sheet.db, reconciliation_beside(output)
    if output.is_file():  # or an earlier run's would stand beside this reconciliation
        output.unlink()
    rows = db.execute(f"SELECT {', '.join(_COLUMNS.values())} {_ALL} ORDER BY number", [sheet.mark])
    write_csv(listing, list(_COLUMNS), rows)

    sums = "count(*), sum(abs(amount_minor)), currency, sum(fees_minor), sum(pending_fees_minor)"
    found = {
        name: rest for name, *rest in db.execute(f"SELECT {_OUTCOME}, {sums} {_ALL} GROUP BY 1")
    }
    for name in filter(found.__contains__, _IN_WORDS):
        count, minor, currency, *fees = found[name]
        line = f"{count:>11,}  {_IN_WORDS[name]:<34}{format_money(minor, currency):>22}"
        for words, fee_minor in zip(("fees", "pending fees"), fees, strict=True):
            line += f"  {words} {format_money(fee_minor, currency)}" if fee_minor else ""
        yield line
    yield f"{sum(one[0] for one in found.values()):>11,}  entries in all, each listed in {listing}"

    if "unknown_account" in found and not return_unknown:
        query = f"SELECT account_id {_ALL} WHERE {_OUTCOME} = 'unknown_account'"
        note(
            "warning: the debits on unknown accounts are neither paid nor returned. Ids are"
            f" compared exactly, and one is {escaped(db.execute(query).fetchone()[0])}. If"
            " there are no such accounts, --return-unknown returns them with"
            f" {sheet.file.unknown_account_code}."
        )
    query = f"SELECT count(*) {_ALL} WHERE outcome = 'unknown_account' AND kind != 'debit'"
    if strays := db.execute(query).fetchone()[0]:
        note(
            f"warning: {strays:,} other entries are for unknown accounts. Each says so in {listing}"
        )
    if found.keys() & {"in_review", "undecided"} and not set_aside:
        query = f"SELECT number, reason {_ALL} WHERE {_OUTCOME} IN ('in_review', 'undecided')"
        number, reason = db.execute(query).fetchone()
        raise PaynopayError(
            f"some debits have no final decision, so {output} was not written. The first is entry"
            f" {number}. {escaped(reason or 'No decision came.')} Mend that and run this again,"
            " or give --set-aside and deal with them yourself"
        )
    returned = f"{_ALL} WHERE return_code IS NOT NULL"
    count, minor = db.execute(
        f"SELECT count(*), -coalesce(sum(amount_minor), 0) {returned}"
    ).fetchone()
    with whole_file(output) as file:
        returns = starmap(Returned, db.execute(f"SELECT number, return_code {returned} ORDER BY 1"))
        sheet.file.write_returns(file, returns, count, minor, at)
        sheet.check_unchanged()
    yield f"Wrote {count:,} return{'s' * (count != 1)} to {output}" + ": do not send it" * (
        not count
    )


def _use_scheme_codes(sheet: Worksheet, return_unknown: bool) -> None:
    db = sheet.db
    for (code,) in db.execute("SELECT DISTINCT return_code FROM outcomes").fetchall():
        if code and (own := sheet.file.code_for(code)) != code:
            db.execute("UPDATE outcomes SET return_code = ? WHERE return_code = ?", [own, code])
            db.execute(
                "UPDATE outcomes SET outcome = 'undecided', reason = ?"
                " WHERE outcome = 'returned' AND return_code IS NULL",
                [f"The policy returns it with {code}, and the scheme has no such code."],
            )
    if return_unknown:
        unknown = f"SELECT number {_ALL} WHERE {_OUTCOME} = 'unknown_account'"
        query = f"UPDATE outcomes SET return_code = ? WHERE number IN ({unknown})"
        db.execute(query, [sheet.file.unknown_account_code])
