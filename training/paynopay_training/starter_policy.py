"""The policy that a bundle gets when none is given: cautious, and spelled out for editing."""

import numpy as np

from paynopay_contracts.policy import Economics
from paynopay_training.rows import Rows

_SHARE_WITHIN_LIMIT = 0.9


def starter_policy(currency: str, training: Rows) -> str:
    shortfalls = training.shortfall_minor[training.cured]
    limit = int(np.quantile(shortfalls, _SHARE_WITHIN_LIMIT))
    limit -= limit % 10 ** max(0, len(str(limit)) - 2)
    defaults = Economics().model_dump(exclude={"method", "cutoff", "uncollected_fee_cost"})
    economics = "\n".join(f"{name} = {value}" for name, value in defaults.items())
    return f"""\
# A starter policy. Copy it, put in the bank's own figures, and run `paynopay policy apply`.
currency = "{currency}"
fallback = "return"

[limits]
# About {_SHARE_WITHIN_LIMIT:.0%} of the cured training items were within this.
max_overdraft_minor = {limit}

[economics]
{economics}
"""
