"""What kind of entry a statement's codes say that it is."""

import re
from collections.abc import Mapping, Sequence

from paynopay_training.data.importing.mapping import Naming, StatementMapping
from paynopay_training.data.tables.cells import plain_codes

Fields = Mapping[str, str]

_DETAILS = "NtryDtls/TxDtls"
# ISO 20022's sub-families, and the SWIFT types with which many banks' own codes begin.
_CATEGORIES = {
    **dict.fromkeys(("CHRG", "FEES", "COMM", "NCHG", "FCHG", "NCOM"), "fee"),
    **dict.fromkeys(("INTR", "NINT"), "interest"),
    "SALA": "salary",
    # Unpaid direct debits, cheques, drafts and card payments.
    **dict.fromkeys(("UPDD", "UPCQ", "XPCQ", "UDFT", "UPCT"), "reversal"),
    # Payments returned or charged back.
    **dict.fromkeys(("RRTN", "ARET", "AREV", "PRDD", "RCDD", "RPCR", "CQRV", "NRTI"), "reversal"),
}
# By the sub-family, or else the family.
_ITEM_TYPES = {
    "STDO": "standing_order",
    "CWDL": "cash_withdrawal",
    "RDDT": "direct_debit",
    "ICHQ": "cheque",
    "ICDT": "transfer",
    "CCRD": "card",
}


class Codes:
    def __init__(self, fields: Fields, mapping: StatementMapping) -> None:
        def code(path: str) -> str:
            return fields.get(f"BkTxCd/{path}") or fields.get(f"{_DETAILS}/BkTxCd/{path}", "")

        self.own, self.family = code("Prtry/Cd"), code("Domn/Fmly/Cd")
        self._mapping, self._sub_family = mapping, code("Domn/Fmly/SubFmlyCd")
        self._parts = re.split(r"[+/ ]", self.own)  # as in NCHG+808+9300
        self._is_flagged = fields.get("RvslInd") in ("true", "1")
        self._is_return = any(field.startswith(f"{_DETAILS}/RtrInf") for field in fields)
        self._is_credit = fields.get("CdtDbtInd") == "CRDT"
        self._values = {
            "code": [self.own, *self._parts],
            "family": [self.family],
            "sub_family": [self._sub_family],
            "text": [fields.get("AddtlNtryInf", "")],
        }

    @property
    def category(self) -> str | None:
        if self._is_flagged:
            return "reversal"
        known = _CATEGORIES.get(self._sub_family) or _CATEGORIES.get(self._parts[0])
        # The fee for a return may carry the return's information too.
        by_return = "reversal" if self._is_return and (self._is_credit or not known) else None
        return self._named(self._mapping.category) or by_return or known

    @property
    def item_type(self) -> str:
        known = _ITEM_TYPES.get(self._sub_family) or _ITEM_TYPES.get(self.family)
        return self._named(self._mapping.item_type) or known or self._mapping.default_item_type

    @property
    def is_unknown(self) -> bool:
        """Whether only the bank's own code says what it is, and the mapping does not."""
        named = self.category or self._named(self._mapping.item_type)
        return bool(self.own and not named and self.family not in _ITEM_TYPES)

    def _named(self, namings: Sequence[Naming]) -> str | None:
        def holds(name: str, codes: list[str]) -> bool:
            return not set(plain_codes(codes)).isdisjoint(plain_codes(self._values[name]))

        return next(
            (one.name for one in namings if all(map(holds, one.when, one.when.values()))), None
        )
