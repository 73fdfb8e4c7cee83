"""A decision's fees as they now stand: those that it charged, and those that were left pending."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Fee, PendingFee, total_minor
from paynopay_contracts.money import format_money


class Bill(NamedTuple):
    decision: Decision
    ended: list[Fee]  # charged or waived
    pending: list[PendingFee]

    @classmethod
    def of(cls, decision: Decision, charges: Iterable[Charge]) -> Self:
        later = [f for one in charges if one.decision_id == decision.decision_id for f in one.fees]
        ids = {fee.id for fee in later}
        pending = [fee for fee in decision.pending_fees or () if fee.id not in ids]
        return cls(decision, [*decision.fees, *later], pending)

    @property
    def lines(self) -> list[Fee]:
        return [*self.ended, *self.pending]

    def total(self) -> str:
        """Word what is charged, and what may yet be."""
        charged, pending = (
            format_money(total_minor(fees), self.decision.currency)
            for fees in (self.ended, self.pending)
        )
        if not self.pending:
            return charged
        return (
            f"{charged}, and {pending} pending" if total_minor(self.ended) else f"{pending} pending"
        )
