"""The fees that the bank posted to an account, less those that it gave back."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from paynopay_contracts.events import REPEAT_WINDOW_DAYS

_REACH_SECONDS = REPEAT_WINDOW_DAYS * 86_400  # how far back the engine lets a reversal reach


class PostedFees(NamedTuple):
    kept_minor: int
    refunded_minor: int


@dataclass
class _Debit:
    time: float
    amount_minor: int
    is_fee: bool
    refunded_minor: int = 0


def posted_fees(db: Connection, account_id: str, since: float) -> PostedFees:
    """Sum the fees posted since then. The refund of an earlier fee changes neither figure."""
    debits: list[_Debit] = []
    for time, amount_minor, category, settles_item in db.execute(
        """SELECT time, amount_minor, category, settles_item FROM postings
        WHERE account_id = ? AND time >= ? ORDER BY time, amount_minor > 0, id""",
        (account_id, since - _REACH_SECONDS),
    ):
        if amount_minor < 0:
            debits.append(_Debit(time, -amount_minor, category == "fee"))
        elif category in ("fee", "refund", "reversal"):
            in_reach = [debit for debit in reversed(debits) if time - debit.time <= _REACH_SECONDS]
            if category == "fee":
                _refund_fees([debit for debit in in_reach if debit.is_fee], amount_minor)
            else:
                _undo([d for d in in_reach if not (settles_item and d.is_fee)], amount_minor)
    fees = [debit for debit in debits if debit.is_fee and debit.time >= since]
    refunded_minor = sum(fee.refunded_minor for fee in fees)
    return PostedFees(sum(fee.amount_minor for fee in fees) - refunded_minor, refunded_minor)


def _undo(newest_first: list[_Debit], credit_minor: int) -> bool:
    """Give back the last debit of this amount that still stands. Say whether there was one."""
    for debit in newest_first:
        if debit.amount_minor - debit.refunded_minor == credit_minor:
            debit.refunded_minor += credit_minor
            return True
    return False


def _refund_fees(newest_first: list[_Debit], credit_minor: int) -> None:
    """Give back the fee of this amount, or else as much of the newest fees."""
    if _undo(newest_first, credit_minor):
        return
    for fee in newest_first:
        part_minor = min(credit_minor, fee.amount_minor - fee.refunded_minor)
        fee.refunded_minor += part_minor
        credit_minor -= part_minor
