"""A starting mapping, from a table's header and all its values."""

import json
from collections import defaultdict
from pathlib import Path

import polars as pl

from paynopay_contracts.money import EXPONENTS
from paynopay_training.data.tables.dates import date_survey, without_clock
from paynopay_training.data.tables.header import plain
from paynopay_training.data.tables.layout import TableLayout
from paynopay_training.data.tables.numbers import number_survey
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
        "credit": {"c", "cr", "crdt", "credit", "in", "h", "+"},
        "debit": {"d", "dr", "db", "dbit", "debit", "out", "s", "-"},
    },
    "outcome": {
        "paid": {"paid", "posted", "booked"},
        "returned": {"returned", "unpaid", "bounced"},
        "cancelled": {"cancelled", "canceled"},
    },
}
_MOST_CODES = 20


def suggest_mapping(path: Path, layout: TableLayout) -> str:
    """TOML. What the file does not settle is left empty, so that `import` asks for it."""
    with open_table(path, layout) as table:
        names = [name for name in table.names if table.names.count(name) == 1]
        findings = _Findings(names)
        for batch in table.batches(names):
            findings.add(batch.filter(pl.col(FAULT).is_null()))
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
        self._negative: set[str] = set()
        self._amounts, self._dates = number_survey("[$€£¥]|[A-Z]{3}"), date_survey(past=True)

    def add(self, batch: pl.DataFrame) -> None:
        for name in self._names:
            if len(self._values[name]) <= _MOST_CODES:
                self._values[name].update(batch[name].unique().head(_MOST_CODES + 1))
        for role, name in self._roles.items():
            if role in _MONEY:
                self._amounts.add(batch, name)
                if batch[name].str.contains(r"[-−(].*\d|\d ?(?:-|D[Rr])").any():
                    self._negative.add(role)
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
        return lines + ["negative_debits = true"] * ("debit" in self._negative)

    def table(self, layout: TableLayout) -> list[str]:
        lines = [f"{k} = {_toml(v)}" for k, v in layout.model_dump(exclude_defaults=True).items()]
        if not layout.point and (cell := self._amounts.doubtful_cell):
            lines.append(f'decimal_mark = ""  # "." or ",": see {cell}')
        if not layout.date_format and (cell := self._dates.doubtful_cell):
            lines.append(f'date_format = ""  # such as "%d/%m/%Y" or "%m/%d/%Y": see {cell}')
        return ["[table]", *lines] if lines else []

    def columns(self) -> list[str]:
        roles = self._roles
        lines = ["[columns]", *(f"{role} = {_toml(name)}" for role, name in roles.items())]
        for needed in ("account_id", "date", "amount debit", "balance opening_balance"):
            if not roles.keys() & set(needed.split()):
                lines.append(f'{needed.split()[0]} = ""')
        if unused := [name for name in self._names if name not in roles.values()]:
            lines.append(f"# Other columns: {_toml(unused)}")
        return lines

    def coded(self, section: str) -> list[str]:
        unsigned = "amount" in self._roles and "amount" not in self._negative
        if section == "direction" and not unsigned:
            return []
        for name, codes in self._code_columns().items():
            sorted_out = {
                key: [code for code in codes if code.lower() in usual]
                for key, usual in _CODES[section].items()
            }
            if sum(map(len, sorted_out.values())) == len(codes) > 1:
                lists = (f"{key} = {_toml(found)}" for key, found in sorted_out.items())
                return [f"[{section}]", f"column = {_toml(name)}", *lists]
        if section == "outcome":
            return []
        empty = ['column = ""', "credit = []", "debit = []"]
        return ["[direction]  # no amount is negative, so a code must mark the debits", *empty]

    def charges(self) -> list[str]:
        codes = self._code_columns()
        return [
            "# Name the bank's own charges, or they will count as customers' debits:",
            "# [[category]]",
            '# name = "fee"',
            '# when = { COLUMN = ["CODE"] }',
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
