"""What an item that the balance does not cover costs the customer, line by line."""

from collections.abc import Container, Iterable, Sequence
from decimal import ROUND_HALF_UP, Decimal

from paynopay_contracts import policy
from paynopay_contracts.decisions import Fee
from paynopay_engine.core.account import Account, Charges
from paynopay_engine.core.calendar import date_of
from paynopay_engine.core.rules import Facts
from paynopay_engine.core.terms import Terms

ONCE_A_MONTH = "It is charged once a month, and already has been."
_DAYS_KEPT = 70  # the month of the latest request that can still come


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
    lines = []
    for fee in terms.fees[action]:
        waiver = _exemption(fee, facts, waivers)
        minor = 0 if waiver else fee.amount_minor
        lines.append(_line(fee.id, fee.amount_minor, fee.tax_rate, minor, waiver))
    return within_caps(terms, action, lines, charges, facts.case.day)


def within_caps(
    terms: Terms, action: str, lines: list[Fee], charges: Charges, day: int
) -> list[Fee]:
    """Fees take what room is left in the order of the policy."""
    monthly = [fee.id for fee in terms.fees[action] if fee.per == "month"]
    if not (terms.caps or monthly):
        return lines
    first = day - date_of(day).day + 1
    after = first + 31 - date_of(first + 31).day + 1
    today = [(name, *use) for name, use in charges.get(day, {}).items()]
    month = [
        (name, *use)
        for on, uses in charges.items()
        if first <= on < after
        for name, use in uses.items()
    ]
    capped = []
    for line in lines:
        minor, waiver = line.amount_minor, line.waiver
        if minor and line.id in monthly and _used(month, [line.id])[0]:
            minor, waiver = 0, ONCE_A_MONTH
        for cap in terms.caps:
            if minor and (cap.fees is None or line.id in cap.fees):
                room = _room(cap, *_used(today if cap.per == "day" else month, cap.fees), minor)
                if room < minor:
                    minor, waiver = room, f"The cap {cap.id} is reached for the {cap.per}."
        if minor:
            today.append((line.id, 1, minor))
            month.append((line.id, 1, minor))
        full_minor = line.amount_minor + line.waived_minor
        same = minor == line.amount_minor
        capped.append(line if same else _line(line.id, full_minor, line.tax_rate, minor, waiver))
    return capped


def _used(uses: list[tuple[str, int, int]], names: Container[str] | None) -> tuple[int, int]:
    count = total = 0
    for name, times, minor in uses:
        if names is None or name in names:
            count, total = count + times, total + minor
    return count, total


def _room(cap: policy.Cap, count: int, total_minor: int, wanted_minor: int) -> int:
    if cap.max_count is not None and count >= cap.max_count:
        return 0
    return wanted_minor if cap.max_minor is None else max(0, cap.max_minor - total_minor)


def total_minor(lines: Iterable[Fee]) -> int:
    return sum([line.amount_minor + line.tax_minor for line in lines])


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
