"""The second pass: one item's decision, given what is already reserved on its account."""

from dataclasses import dataclass

from paynopay_contracts.decisions import NO_FEATURES, Action, Decision, FallbackCause, decision_id
from paynopay_engine.core import reasons
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.pricing import added_overdraft_minor, expected_values, fees_on
from paynopay_engine.core.rules import Facts
from paynopay_engine.core.steps import Case
from paynopay_engine.core.tariff import Tariff
from paynopay_engine.scoring import Model

INSUFFICIENT_FUNDS = "AM04"


@dataclass(frozen=True, slots=True)
class Bundle:
    id: str
    tariff: Tariff
    model: Model | None


Verdict = tuple[Action, str, str | None, FallbackCause | None]  # action, decided by, why, cause


def decide(bundle: Bundle, case: Case, evidence: Evidence, row: int, partition: int) -> Decision:
    request, policy = case.request, bundle.tariff.policy
    reserved = case.account.reserved_minor
    balance = case.balance_minor - reserved
    overdraft = 0 if case.settled else added_overdraft_minor(request.amount_minor, balance)
    chance = evidence.chances[row]
    values = None
    if overdraft and isinstance(chance, float):
        fees = sum(fee.amount_minor for fee in fees_on(policy, "pay"))
        values = expected_values(policy.economics, chance, overdraft, fees)
    facts = Facts(case, evidence.features[row], balance, overdraft)
    faults: list[str] = []
    action, decided_by, why, cause = _rank(bundle.tariff, facts, chance, values, faults)

    because = [why] if why else []
    if not case.settled:
        because.append(reasons.funds(request.amount_minor, balance, reserved, request.currency))
    decision = Decision(
        decision_id=decision_id(request.account_id, request.item_id, request.presentment, 1),
        account_id=request.account_id,
        item_id=request.item_id,
        presentment=request.presentment,
        time=request.time,
        item_type=request.item_type,
        amount_minor=request.amount_minor,
        currency=request.currency,
        action=action,
        decided_by=decided_by,
        fallback_cause=cause,
        balance_used_minor=balance,
        added_overdraft_minor=overdraft,
        reasons=because + faults,
        bundle_id=bundle.id,
        source_partition=partition,
        source_offset=case.offset,
        features=NO_FEATURES if decided_by in ("settled", "funds") else evidence.features_json(row),
    )
    if overdraft:
        decision.fees = fees_on(policy, action)
    if values and isinstance(chance, float):
        decision.probability = chance
        decision.expected_pay_minor, decision.expected_return_minor = map(round, values)
    if action == "return" and not case.settled:
        decision.return_code = INSUFFICIENT_FUNDS
    return decision


def _rank(
    tariff: Tariff,
    facts: Facts,
    chance: float | FallbackCause,
    values: tuple[float, float] | None,
    faults: list[str],
) -> Verdict:
    """The first to speak decides."""
    request, policy = facts.case.request, tariff.policy
    if facts.case.settled:
        return facts.case.settled, "settled", reasons.SETTLED[facts.case.settled], None
    if request.force_pay:
        return "pay", "force_pay", reasons.FORCE_PAY, None
    if rule := tariff.mandatory_rules.first_match(facts, faults):
        return rule.action, rule.id, reasons.rule(rule), None
    if not facts.added_overdraft_minor:
        return "pay", "funds", None, None
    limit = policy.limits.max_overdraft_minor
    if limit is not None and request.amount_minor - facts.balance_used_minor > limit:
        return "return", "limit", reasons.limit(limit, request.currency), None
    rule = tariff.other_rules.first_match(facts, faults)
    if faults:
        chance = "rule_fault"
    elif rule:
        return rule.action, rule.id, reasons.rule(rule), None
    if isinstance(chance, str):
        return policy.fallback, "fallback", reasons.fallback(chance, policy.fallback), chance
    assert values is not None
    why = reasons.model(chance, round(values[0]), round(values[1]), request.currency)
    return "pay" if values[0] >= values[1] else "return", "model", why, None
