"""A policy made ready to apply."""

from paynopay_contracts.policy import Policy
from paynopay_engine.core.calendar import BusinessCalendar
from paynopay_engine.core.rules import Rules


class Tariff:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.currencies = frozenset({policy.currency})
        self.calendar = BusinessCalendar(policy.calendar)
        self.mandatory_rules = Rules([rule for rule in policy.rule if rule.mandatory])
        self.other_rules = Rules([rule for rule in policy.rule if not rule.mandatory])
