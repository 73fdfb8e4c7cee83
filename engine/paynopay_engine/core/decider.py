"""The second pass: an item's first decision, given what is reserved and charged on its account."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta
from math import floor, isfinite
from typing import Literal

from msgspec import Struct

from paynopay_contracts.decisions import (
    NO_FEATURES,
    Action,
    Decision,
    FallbackCause,
    Fee,
    OpenReview,
    decision_id,
)
from paynopay_contracts.policy import Rule
from paynopay_engine.core import reasons
from paynopay_engine.core.account import REPEAT_WINDOW_DAYS, Charges
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.fees import quote, total_minor
from paynopay_engine.core.pricing import added_overdraft_minor, value_item
from paynopay_engine.core.rules import Expression, Facts, Fault, first_match
from paynopay_engine.core.steps import Case
from paynopay_engine.core.tariff import Tariff
from paynopay_engine.core.terms import Terms
from paynopay_engine.scoring import Model

_LATEST_DEADLINE = timedelta(days=REPEAT_WINDOW_DAYS)


@dataclass(frozen=True, slots=True)
class Bundle:
    id: str
    tariff: Tariff
    model: Model | None
    files: Mapping[str, bytes] = field(default_factory=dict)  # what its id is a hash of


class Prices(Struct, gc=False):
    """An item priced both ways, before anything is chosen."""

    if_paid: list[Fee] = []
    if_returned: list[Fee] = []
    values: tuple[float, float] | None = None  # of paying and of returning, if it was scored


class Verdict(Struct, gc=False):
    action: Action
    decided_by: str
    because: list[str]
    rule: Rule | None = None
    fallback_cause: FallbackCause | None = None


def decide(
    bundle: Bundle, case: Case, evidence: Evidence, row: int, reserved_minor: int, charges: Charges
) -> Decision:
    """This changes no state: `Book.keep` does that."""
    request = case.request
    terms = bundle.tariff.terms(request.currency, request.item_type, case.attributes, case.day)
    balance = case.balance_minor - reserved_minor
    overdraft = 0 if case.settled else added_overdraft_minor(request.amount_minor, balance)
    short = request.amount_minor - balance if overdraft else 0
    facts = Facts(case, evidence.features, row, balance, overdraft, short)
    chance = evidence.chances[row]
    notes: list[str] = []
    prices = _price(terms, facts, chance, charges, notes) if overdraft else Prices()
    verdict = _rank(terms, facts, prices, chance, evidence.horizon, notes)

    action, because = verdict.action, verdict.because
    if not case.settled:
        because.append(
            reasons.funds(request.amount_minor, balance, reserved_minor, request.currency)
        )
    fees = prices.if_paid if action == "pay" else prices.if_returned if action == "return" else []
    plain = verdict.decided_by in ("settled", "funds")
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
        decided_by=verdict.decided_by,
        fallback_cause=verdict.fallback_cause,
        balance_used_minor=balance,
        added_overdraft_minor=overdraft,
        probability=facts.probability,
        expected_pay_minor=facts.expected_pay_minor,
        expected_return_minor=facts.expected_return_minor,
        fees=fees,
        total_fees_minor=total_minor(fees),
        reasons=because + notes,
        customer_message="",
        deposit_to_cover_minor=short,
        bundle_id=bundle.id,
        source_partition=0,
        source_offset=case.offset,
        features=NO_FEATURES if plain else evidence.features_json(row),
    )
    if action == "review":
        decision.review = _open_review(bundle.tariff, terms, facts, prices, verdict.rule)
    elif action == "return" and not case.settled:
        decision.return_code = _return_code(terms, verdict.rule)
    decision.customer_message = reasons.for_customer(terms, decision)
    return decision


def _price(
    terms: Terms, facts: Facts, chance: float | FallbackCause, charges: Charges, notes: list[str]
) -> Prices:
    """Waivers see the values without waivers; all other rules see them with."""
    prices = _price_with(terms, facts, chance, charges, [])
    if terms.waivers and (waived := [w.rule for w in terms.waivers if w.matches(facts, notes)]):
        return _price_with(terms, facts, chance, charges, waived)
    return prices


def _price_with(
    terms: Terms, facts: Facts, chance: float | FallbackCause, charges: Charges, waived: list[Rule]
) -> Prices:
    if_paid = quote(terms, "pay", facts, charges, waived)
    if_returned = quote(terms, "return", facts, charges, waived)
    if isinstance(chance, str):
        return Prices(if_paid, if_returned)
    values = value_item(terms, chance, facts.added_overdraft_minor, if_paid, if_returned)
    facts.probability = chance
    facts.expected_pay_minor, facts.expected_return_minor = round(values[0]), round(values[1])
    return Prices(if_paid, if_returned, values)


def _rank(
    terms: Terms,
    facts: Facts,
    prices: Prices,
    chance: float | FallbackCause,
    horizon: int,
    notes: list[str],
) -> Verdict:
    """The first to speak decides."""
    request, known_notes = facts.case.request, len(notes)
    if settled := facts.case.settled:
        return Verdict(settled, "settled", [reasons.SETTLED[settled]])
    if request.force_pay:
        return Verdict("pay", "force_pay", [reasons.FORCE_PAY])
    if rule := first_match(terms.mandatory_rules, facts, notes):
        return _by_rule(rule)
    if not facts.added_overdraft_minor:
        return Verdict("pay", "funds", [])
    faults = notes[known_notes:]
    limit = _limit(terms, facts, notes)
    if limit is not None and facts.overdraft_after_minor > limit:
        return Verdict("return", "limit", [reasons.limit(limit, request.currency)])
    if not faults:
        rule = first_match(terms.other_rules, facts, faults)
        notes += faults
    if faults:
        chance = "rule_fault"
    elif rule:
        return _by_rule(rule)
    if isinstance(chance, str):
        why = reasons.fallback(chance, terms.fallback)
        return Verdict(terms.fallback, "fallback", [why], fallback_cause=chance)
    return _by_model(terms, prices, chance, horizon, request.currency)


def _by_rule(rule: Rule) -> Verdict:
    assert rule.action != "waive"
    return Verdict(rule.action, rule.id, [reasons.rule(rule)], rule)


def _by_model(terms: Terms, prices: Prices, chance: float, horizon: int, currency: str) -> Verdict:
    assert prices.values is not None
    (pay, give_back), review = prices.values, terms.review
    if terms.economics.method == "cutoff":
        why = reasons.cutoff(chance, horizon, terms.economics.cutoff)
    else:
        why = reasons.model(chance, horizon, round(pay), round(give_back), currency)
    if (review.probability_from or 0) <= chance < (review.probability_below or 0):
        return Verdict("review", "model", [why, reasons.in_band(review)])
    within = review.values_within_minor
    if within is not None and abs(pay - give_back) <= within:
        return Verdict("review", "model", [why, reasons.too_close(within, currency)])
    return Verdict(_lean(terms, prices, chance), "model", [why])


def _lean(terms: Terms, prices: Prices, chance: float | None) -> Literal["pay", "return"]:
    """The model's own choice. Equal values pay."""
    if chance is None or prices.values is None:
        return terms.fallback
    if terms.economics.method == "cutoff":
        return "pay" if chance >= terms.economics.cutoff else "return"
    return "pay" if prices.values[0] >= prices.values[1] else "return"


def _limit(terms: Terms, facts: Facts, notes: list[str]) -> int | None:
    if not isinstance(terms.limit, Expression):
        return terms.limit
    value = terms.limit.evaluate(facts)
    if isinstance(value, (int, float)) and not isinstance(value, bool) and isfinite(value):
        # Rounded first, so that 0.29 × 100 is 29 and not 28.
        return max(0, floor(round(value, 6)))
    cause = value.cause if isinstance(value, Fault) else "it is not an amount"
    limit = terms.limit_if_unknown_minor
    notes.append(reasons.unknown_limit(cause, limit, facts.case.request.currency))
    return limit


def _return_code(terms: Terms, rule: Rule | None) -> str:
    if rule and rule.return_code:
        return rule.return_code
    codes = terms.return_codes
    return codes.other if rule and rule.mandatory else codes.insufficient_funds


def _open_review(
    tariff: Tariff, terms: Terms, facts: Facts, prices: Prices, rule: Rule | None
) -> OpenReview:
    request, review = facts.case.request, terms.review
    deadline = request.decide_by or tariff.calendar.next_cut_off(
        request.time, review.cut_off, review.extra_business_days
    )
    deadline = min(max(deadline, request.time), request.time + _LATEST_DEADLINE)
    default = rule.default if rule and rule.default else review.default
    if default == "model":
        default = _lean(terms, prices, facts.probability) if facts.added_overdraft_minor else "pay"
    code = _return_code(terms, rule)
    return OpenReview(deadline.astimezone(UTC), default, prices.if_paid, prices.if_returned, code)
