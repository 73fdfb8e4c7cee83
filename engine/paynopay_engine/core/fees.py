"""What an item that the balance does not cover costs the customer, line by line."""

from collections.abc import Container, Iterable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from paynopay_contracts import policy
from paynopay_contracts.decisions import Fee
from paynopay_engine.core.account import Account, Charges
from paynopay_engine.core.rules import Facts
from paynopay_engine.core.terms import Terms

ONCE_A_MONTH = "It is charged once a month, and already has been."
_DAYS_KEPT = 70  # the month of the latest request that can still come


@lru_cache(maxsize=4096)
def _line(name: str, full_minor: int, tax_rate: float, minor: int, waiver: str | None) -> Fee:
    tax_minor = 0
    if tax_rate and minor:
        tax_minor = int((minor * Decimal(repr(tax_rate))).to_integral_value(ROUND_HALF_UP))
    return Fee(name, minor, tax_rate, tax_minor, full_minor - minor, waiver)


def _exemption(fee: policy.Fee, facts: Facts, waivers: Iterable[policy.Rule]) -> str | None:
    if fee.needs_opt_in and facts.case.attributes.get(fee.needs_opt_in) is not True:
        return f"The customer has not opted in ({fee.needs_opt_in})."
    if fee.first_presentment_only and facts.case.request.presentment > 1:
        return "The item was presented before."
    if facts.overdraft_after_minor <= fee.de_minimis_minor:
        return "The overdraft is too small to charge for."
    for rule in waivers:
        if rule.fees is None or fee.id in rule.fees:
            return f"Waived by rule {rule.id}: {rule.reason or rule.when}"
    return None


def quote(
    terms: Terms, action: str, facts: Facts, charges: Charges, waivers: Sequence[policy.Rule]
) -> list[Fee]:
    lines: list[Fee] = []
    for fee in terms.fees[action]:
        waiver = _exemption(fee, facts, waivers)
        minor = 0 if waiver else fee.amount_minor
        line = _line(fee.id, fee.amount_minor, fee.tax_rate, minor, waiver)
        if minor and (terms.caps or fee.per == "month"):
            line = _capped(terms, line, fee.per == "month", lines, charges, facts.case.day)
        lines.append(line)
    return lines


def within_caps(
    terms: Terms, action: str, quoted: list[Fee], charges: Charges, day: int
) -> list[Fee]:
    """A review's quoted fees, less what the caps no longer have room for."""
    monthly = [fee.id for fee in terms.fees[action] if fee.per == "month"]
    lines: list[Fee] = []
    for line in quoted:
        lines.append(_capped(terms, line, line.id in monthly, lines, charges, day))
    return lines


def _capped(
    terms: Terms, line: Fee, monthly: bool, earlier: list[Fee], charges: Charges, day: int
) -> Fee:
    """An item's fees take what room is left in the order of the policy."""
    minor, waiver = line.amount_minor, line.waiver
    if monthly and _used(charges, terms.month, [line.id], earlier)[0]:
        minor, waiver = 0, ONCE_A_MONTH
    for cap in terms.caps:
        if cap.fees is None or line.id in cap.fees:
            count, total = _used(
                charges, (day,) if cap.per == "day" else terms.month, cap.fees, earlier
            )
            room = minor if cap.max_minor is None else max(0, cap.max_minor - total)
            if cap.max_count is not None and count >= cap.max_count:
                room = 0
            if room < minor:
                minor, waiver = room, f"The cap {cap.id} is reached for the {cap.per}."
    if minor == line.amount_minor:
        return line
    return _line(line.id, line.amount_minor + line.waived_minor, line.tax_rate, minor, waiver)


def _used(
    charges: Charges, days: Container[int], names: Container[str] | None, earlier: list[Fee]
) -> tuple[int, int]:
    """The number and sum of these fees on these days, and on the item in hand."""
    count = total = 0
    for day, uses in charges.items():
        if day in days:
            for name, (times, minor) in uses.items():
                if names is None or name in names:
                    count, total = count + times, total + minor
    for line in earlier:
        if line.amount_minor and (names is None or line.id in names):
            count, total = count + 1, total + line.amount_minor
    return count, total


def total_minor(lines: Iterable[Fee]) -> int:
    total = 0
    for line in lines:
        total += line.amount_minor + line.tax_minor
    return total


def record_charges(account: Account, day: int, lines: Iterable[Fee]) -> None:
    # An open review may yet be charged on an old day, and must find that day's caps.
    if day not in account.charges and not account.reviews:
        account.charges = {
            on: uses for on, uses in account.charges.items() if on > day - _DAYS_KEPT
        }
    uses = account.charges.setdefault(day, {})
    for line in lines:
        if line.amount_minor:
            count, total = uses.get(line.id, (0, 0))
            uses[line.id] = (count + 1, total + line.amount_minor)
