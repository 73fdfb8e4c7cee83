"""A starting mapping, from a table's header and all its values."""

import json
from collections import defaultdict
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import EXPONENTS
from paynopay_training.data.tables.asides import aside_among_dated_rows
from paynopay_training.data.tables.currencies import ANY_SIGN
from paynopay_training.data.tables.dates import date_survey, without_clock
from paynopay_training.data.tables.files import files_in, kind_of
from paynopay_training.data.tables.header import plain
from paynopay_training.data.tables.layout import TableLayout
from paynopay_training.data.tables.numbers import Marks, number_survey, plain_number
from paynopay_training.data.tables.reader import FAULT, open_table

# The likeliest name first. All are compared as `plain` leaves them.
_USUAL_NAMES = {
    "account_id": "accountid account accountnumber accountno acctno acct iban konto kontonummer"
    " compte conta cuenta",
    "date": "bookingdate booked postingdate posteddate posted date transactiondate txndate"
    " timestamp time buchungstag buchungsdatum datum fecha data valuedate",
    "amount": "amount transactionamount txnamount amt betrag montant importe montante valor",
    "debit": "debit debits debitamount paidout moneyout withdrawal withdrawals soll débit",
    "credit": "credit credits creditamount paidin moneyin deposit deposits haben crédit",
    "balance": "balance runningbalance balanceafter ledgerbalance closingbalance bal saldo solde",
    "opening_balance": "openingbalance startingbalance",
    "limit": "limit overdraftlimit arrangedlimit creditlimit odlimit",
    "posting_id": "postingid transactionid transid txnid entryid id",
    "currency": "currency ccy currencycode währung devise moneda moeda",
    "category": "category",
    "item_type": "itemtype",
}
_MONEY = ("amount", "debit", "credit", "balance", "opening_balance", "limit")
_CODES = {
    "direction": {
        "credit": {"c", "cr", "crdt", "credit", "deposit", "in", "h", "haben", "+"},
        "debit": {"d", "dr", "db", "dbit", "debit", "withdrawal", "out", "s", "soll", "-"},
    },
    "outcome": {
        "paid": {"paid", "posted", "booked"},
        "returned": {"returned", "unpaid", "bounced"},
        "cancelled": {"cancelled", "canceled"},
        "pending": {"pending"},
    },
}
_MOST_CODES = 20
_SIGNS = f"{ANY_SIGN}|[A-Z]{{3}}"
_HOW_SAVED = {"encoding", "separator", "header_line", "sheet"}


def suggest_mapping(path: Path, layout: TableLayout) -> str:
    """TOML. What the file does not settle is left empty, so that `import` asks for it."""
    if kind_of(path := files_in(path)[0]) == ".xml":
        raise PaynopayError(f"{path} is a statement: import it, which lists any codes to be mapped")
    with open_table(path, layout, " ".join(_USUAL_NAMES.values()).split()) as table:
        names = [name for name in table.names if table.names.count(name) == 1]
        findings = _Findings(names)
        for batch in table.batches(names):
            findings.add(batch.filter(pl.col(FAULT).is_null(), findings.aside.is_null()))
    sections = [
        findings.settings(),
        findings.table(layout),
        findings.columns(),
        *map(findings.coded, _CODES),
        findings.charges(),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


class _Findings:
    def __init__(self, names: list[str]) -> None:
        self._names, self._roles = names, _roles(names)
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._amounts, self._dates = number_survey(_SIGNS), date_survey(past=True)
        self._marks = defaultdict[str, Marks](Marks)
        self._first_rows: pl.DataFrame | None = None
        roles, self.aside = self._roles, pl.lit(None, pl.String)
        if "date" in roles and (amounts := [roles[role] for role in _MONEY[:3] if role in roles]):
            money = [roles[role] for role in _MONEY if role in roles]
            self.aside = aside_among_dated_rows(
                roles["date"],
                money,
                account=roles.get("account_id"),
                amounts=amounts,
                balance=roles.get("balance"),
            )

    def add(self, batch: pl.DataFrame) -> None:
        self._first_rows = batch if self._first_rows is None else self._first_rows
        for name in self._names:
            if len(self._values[name]) <= _MOST_CODES:
                self._values[name].update(batch[name].unique().head(_MOST_CODES + 1))
        for role, name in self._roles.items():
            if role in _MONEY:
                self._amounts.add(batch, name)
                self._marks[role].add(batch[name], _SIGNS)
            elif role == "date":
                self._dates.add(batch.with_columns(without_clock(pl.col(name))), name)

    def settings(self) -> list[str]:
        seen = {code.upper() for code in self._values[self._roles.get("currency", "")]}
        currencies = sorted(seen & set(EXPONENTS))
        lines = ["# A draft: check each line, and fill in the empty ones."]
        if len(currencies) == 1:
            lines.append(f"currency = {_toml(currencies[0])}")
        else:
            lines.append(f'currency = ""  # such as {" or ".join(currencies or ["EUR"])}')
        lines.append('time_zone = "UTC"  # the bank\'s own, such as Europe/Lisbon')
        if "account_id" not in self._roles:
            lines.append('account_id = ""  # of a file with one account; or else name its column')
        return lines + ["negative_debits = true"] * self._marks["debit"].negatives

    def table(self, layout: TableLayout) -> list[str]:
        given = layout.model_dump(exclude_defaults=True)
        lines = [f"{'# ' * (k in _HOW_SAVED)}{k} = {_toml(v)}" for k, v in given.items()]
        if given.keys() & _HOW_SAVED:
            lines.insert(
                0, "# Give these with --table, or if every file is saved so, uncomment them."
            )
        if not layout.point and (cell := self._amounts.doubtful_cell):
            lines.append(f'decimal_mark = ""  # "." or ",": see {cell}')
        if not layout.date_format and (cell := self._dates.doubtful_cell):
            lines.append(f'date_format = ""  # such as "%d/%m/%Y" or "%m/%d/%Y": see {cell}')
        return ["[table]", *lines] if lines else []

    def columns(self) -> list[str]:
        roles = self._roles
        lines = ["[columns]", *(f"{role} = {_toml(name)}" for role, name in roles.items())]
        for needed in ("date", "amount debit", "balance opening_balance"):
            if not roles.keys() & set(needed.split()):
                lines.append(f'{needed.split()[0]} = ""')
        if unused := [name for name in self._names if name not in roles.values()]:
            lines.append(f"# Other columns: {_toml(unused)}")
        return lines

    def coded(self, section: str) -> list[str]:
        unsigned = "amount" in self._roles and self._marks["amount"] == Marks(unmarked=True)
        if section == "direction" and not unsigned:
            return []
        for name, codes in self._code_columns().items():
            sorted_out = {
                key: [code for code in codes if code.lower() in usual]
                for key, usual in _CODES[section].items()
            }
            if section == "direction" and sum(map(len, sorted_out.values())) < len(codes):
                sorted_out = self._by_balances(name)
            if sum(map(len, sorted_out.values())) == len(codes) > 1:
                lists = (f"{key} = {_toml(found)}" for key, found in sorted_out.items())
                return [f"[{section}]", f"column = {_toml(name)}", *lists]
        if section == "outcome":
            return []
        empty = ['column = ""', "credit = []", "debit = []"]
        return ["[direction]  # no amount is negative, so a code must mark the debits", *empty]

    def _by_balances(self, column: str) -> dict[str, list[str]]:
        """Sort a column's codes by the way in which the balance moves on their rows."""
        roles, point = self._roles, self._amounts.leader
        if self._first_rows is None or "balance" not in roles:
            return {}
        amount, balance = (
            plain_number(pl.col(roles[role]), point, _SIGNS).cast(pl.Float64)
            for role in ("amount", "balance")
        )
        owner = pl.col(roles["account_id"]) if "account_id" in roles else pl.col(FAULT)
        for step in (1, -1):  # oldest first, or newest
            moved = balance - balance.shift(step).over(owner)
            rows = self._first_rows.select(code=column, up=moved > 0, gap=moved.abs() - amount)
            shares = rows.filter(pl.col("gap").abs() < 0.005).group_by("code").agg(pl.mean("up"))
            ways = {
                "credit": sorted(shares.filter(pl.col("up") > 0.98)["code"]),
                "debit": sorted(shares.filter(pl.col("up") < 0.02)["code"]),
            }
            if all(ways.values()):
                return ways
        return {}

    def charges(self) -> list[str]:
        codes = self._code_columns()
        return [
            "# Name the bank's own charges, or they will count as customers' debits:",
            "# [[category]]",
            '# name = "fee"',
            '# when = { COLUMN = ["CODE"] }',
            '# Name the reversals "reversal" in this way, or a bounce counts as paid.',
            *(f"# Codes in {_toml(name)}: {_toml(found)}" for name, found in codes.items()),
        ]

    def _code_columns(self) -> dict[str, list[str]]:
        taken = {
            name for role, name in self._roles.items() if role not in ("category", "item_type")
        }
        return {
            name: sorted(self._values[name])
            for name in self._names
            if name not in taken and len(self._values[name]) <= _MOST_CODES
        }


def _roles(names: list[str]) -> dict[str, str]:
    # A unit in brackets, as in "Amount (EUR)", is no part of the name.
    by_plain = {plain(name.partition("(")[0].replace(".", "")): name for name in reversed(names)}
    roles = {}
    for role, usual in _USUAL_NAMES.items():
        if found := [by_plain[name] for name in usual.split() if name in by_plain]:
            roles[role] = found[0]
    paired = {"debit", "credit"} <= roles.keys()
    spare = ["amount"] if paired else ["debit", "credit"]
    spare += ["opening_balance"] if "balance" in roles else []
    return {role: name for role, name in roles.items() if role not in spare}
