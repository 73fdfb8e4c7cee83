"""What the payment schemes' return codes mean. Only those that a decision on funds might give."""

from paynopay_engine.console.wording import capitalised

_ANYWHERE = {
    # ISO 20022, as in SEPA.
    "AC04": "account closed",
    "AC06": "account blocked",
    "AG01": "not allowed on this account",
    "AM02": "amount not allowed",
    "AM04": "insufficient funds",
    "MD01": "no mandate",
    "MD07": "customer deceased",
    "MS02": "refused by the customer",
    "MS03": "reason not given",
    "RR04": "regulatory reason",
    # Nacha.
    "R01": "insufficient funds",
    "R02": "account closed",
    "R08": "payment stopped",
    "R09": "uncollected funds",
    "R16": "account frozen, or returned on OFAC's instruction",
    "R20": "not a transaction account",
    # ISO 8583, for cards.
    "05": "do not honour",
    "51": "insufficient funds",
    "61": "over the withdrawal limit",
}
# A single sign means one thing on a US check and another in Bacs.
_BY_CURRENCY = {
    "USD": {"A": "insufficient funds", "S": "refer to maker"},
    "GBP": {"0": "refer to payer"},
}


def described(code: str, currency: str) -> str:
    meaning = (_ANYWHERE | _BY_CURRENCY.get(currency, {})).get(code)
    return f"{capitalised(meaning)} ({code})" if meaning else code
