"""Money is a whole number of a currency's minor units."""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from iso4217 import Currency

from paynopay_contracts.errors import PaynopayError

# Far above any real payment, and exact as a double, so that every JSON reader gets the same number.
MAX_MINOR = 10**15
_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)

EXPONENTS: dict[str, int] = {c.code: c.exponent for c in Currency if c.exponent is not None}


def exponent(currency: str) -> int:
    """The number of decimals in the currency: 2 for EUR, 0 for JPY, 3 for KWD."""
    if currency not in EXPONENTS:
        raise PaynopayError(f"{currency!r} is not an ISO 4217 currency code, such as EUR or USD")
    return EXPONENTS[currency]


def to_minor(major: Decimal, currency: str) -> int:
    """Convert exactly, or refuse: money is never rounded on its way in."""
    minor = major.scaleb(exponent(currency), _UNROUNDED)
    if not minor.is_finite() or minor.copy_abs() > MAX_MINOR:
        raise PaynopayError(f"{major} is not an amount of money that paynopay can hold")
    if minor != minor.to_integral_value():
        raise PaynopayError(f"{major} has more decimals than {currency}'s {exponent(currency)}")
    return int(minor)


def format_money(minor: int, currency: str) -> str:
    """For people to read: `EUR -1,234.50`."""
    decimals = EXPONENTS[currency]
    if decimals == 2 and -100_000 < minor < 100_000:  # the usual case, by the quickest route
        return f"{currency} {minor / 100:.2f}"
    return f"{currency} {Decimal(minor).scaleb(-decimals):,f}"
