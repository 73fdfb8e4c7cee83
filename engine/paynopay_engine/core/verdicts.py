"""The tables that the second pass fills: what each decision says, and its figures."""

from typing import NamedTuple

import numpy as np

from paynopay_engine.compiled import Table

DECIDERS = ("settled", "funds", "force_pay", "rule", "limit", "fallback", "model", "deadline")
SETTLED, FUNDS, FORCE_PAY, RULE, LIMIT, FALLBACK, MODEL, CHOICE = range(len(DECIDERS))
IN_BAND, TOO_CLOSE = 1, 2  # why the model asks for a review
# Whose reservations and fees an item meets. In a look back at history it meets the day's open
# requests, and the fees of reviews that end in their default, or those of paying every item.
LIVE, LOOKING_BACK, LOOKING_BACK_ALL_PAID = range(3)

# What a decision says, with its figures left out: many decisions share one.
VERDICT = np.dtype(
    [
        ("terms", "i4"),
        ("check", "i4"),  # the rule that decided, among the terms' checks
        *((name, "u1") for name in ("action", "decider", "cause", "doubt", "default")),
        *((name, "?") for name in ("overdraws", "reserving", "scored", "noted")),
        *((name, "?") for name in ("in_doubt", "rule_fault", "ends_review", "mandatory_review")),
        *((name, "?") for name in ("waiting", "behind")),  # neither, once it is reached
    ]
)
FIGURES = (
    *("source_partition", "source_offset", "amount_minor", "presentment", "reserved_minor"),
    *("balance_used_minor", "added_overdraft_minor", "overdraft_after_minor", "limit_minor"),
    *("chance_hundredths", "expected_pay_minor", "expected_return_minor", "value_minor"),
    "in_doubt_minor",
)


class Work(NamedTuple):
    """A row for each case."""

    cases: Table
    chances: Table
    causes: Table
    answers: Table
    verdicts: Table
    figures: Table
    lines: Table  # of its fees, in the order of its terms
    values: Table  # of paying and of returning, unrounded
    reservation_days: int
