"""A decision with blanks for its figures. It is worded once for all who share its verdict."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw, Struct

from paynopay_contracts.decisions import (
    NO_FEATURES,
    Action,
    Decision,
    FallbackCause,
    Fee,
    OpenReview,
    encode_output,
)
from paynopay_contracts.manifest import HORIZON
from paynopay_contracts.money import EXPONENTS
from paynopay_contracts.policy import Rule
from paynopay_engine import VERSION
from paynopay_engine.compiled import Record
from paynopay_engine.core import printing, reasons
from paynopay_engine.core.account import ACTIONS
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.evidence import CAUSES
from paynopay_engine.core.features import FEATURE_NAMES
from paynopay_engine.core.fees import LINE, itemised, total_minor
from paynopay_engine.core.printing import Template, blank
from paynopay_engine.core.terms import Terms
from paynopay_engine.core.verdicts import (
    DECIDERS,
    FIGURES,
    FORCE_PAY,
    FUNDS,
    IN_BAND,
    LIMIT,
    MODEL,
    RULE,
    SETTLED,
    TOO_CLOSE,
    VERDICT,
)

# The texts that a form may have blanks for. They come as JSON.
TEXTS = (
    *("decision_id", "account_id", "item_id", "time", "item_type"),
    *("probability", "deadline", "notes"),
)


class Kind(Struct, frozen=True, cache_hash=True, gc=False):
    """What decisions are counted by."""

    action: Action
    decided_by: str
    fallback_cause: FallbackCause | None
    currency: str
    fees_minor: int
    overdraws: bool
    in_doubt: bool
    rule_fault: bool


class Form(NamedTuple):
    terms: Terms
    decision: Decision  # with its blanks
    kind: Kind
    template: Template


@lru_cache(maxsize=4096)
def form_of(bundle: Bundle, shape: bytes) -> Form:
    """A shape is a verdict, then its lines of fees."""
    verdict = np.frombuffer(shape, (np.record, VERDICT), 1)[0]
    terms = bundle.tariff.schedule.terms[verdict.terms]
    lines = np.frombuffer(shape, LINE, offset=VERDICT.itemsize).tolist()
    quotes: dict[str | None, list[Fee]] = {"pay": [], "return": [], "review": []}
    for fee, line in zip(terms.fees if verdict.overdraws else (), lines, strict=False):
        quotes[fee.on].append(itemised(terms, fee.id, fee.amount_minor, fee.tax_rate, line))
    decision = _decision(bundle, terms, verdict, quotes)
    kind = Kind(
        decision.action,
        decision.decided_by,
        decision.fallback_cause,
        decision.currency,
        decision.total_fees_minor,
        bool(verdict.overdraws),
        bool(verdict.in_doubt),
        bool(verdict.rule_fault),
    )
    return Form(terms, decision, kind, printing.template(encode_output(decision)))


def _decision(
    bundle: Bundle, terms: Terms, verdict: Record, quotes: dict[str | None, list[Fee]]
) -> Decision:
    action: Any = ACTIONS[verdict.action]
    default: Any = ACTIONS[verdict.default]
    rule = terms.checks[verdict.check].rule if verdict.decider == RULE else None
    (code, for_funds), fees = _return_code(terms, verdict, rule), quotes[action]
    ours, days = verdict.decider != SETTLED, bundle.tariff.policy.reservation_days
    review = OpenReview(_text("deadline"), default, quotes["pay"], quotes["return"], code)
    return Decision(
        decision_id=_text("decision_id"),
        account_id=_text("account_id"),
        item_id=_text("item_id"),
        presentment=_figure("presentment"),
        time=_text("time"),
        item_type=_text("item_type"),
        amount_minor=_figure("amount_minor"),
        currency=terms.currency,
        action=action,
        decided_by=rule.id if rule else DECIDERS[verdict.decider],
        fallback_cause=CAUSES[verdict.cause],
        balance_used_minor=_figure("balance_used_minor"),
        in_doubt_minor=_figure("in_doubt_minor"),
        added_overdraft_minor=_figure("added_overdraft_minor"),
        probability=_text("probability") if verdict.scored else None,
        expected_pay_minor=_figure("expected_pay_minor") if verdict.scored else None,
        expected_return_minor=_figure("expected_return_minor") if verdict.scored else None,
        fees=fees,
        total_fees_minor=total_minor(fees),
        return_code=code if ours and action == "return" else None,
        reservation_days=days if ours and action == "pay" else None,
        review=review if action == "review" else None,
        reasons=_reasons(bundle, terms, verdict, rule),
        customer_message=reasons.for_customer(
            terms,
            action,
            total_minor(fees),
            for_funds=for_funds,
            overdraws=verdict.overdraws,
            amount=_money(terms, "amount_minor"),
            deposit=_money(terms, "overdraft_after_minor"),
        ),
        deposit_to_cover_minor=_figure("overdraft_after_minor"),
        bundle_id=bundle.id,
        engine_version=VERSION,
        source_partition=_figure("source_partition"),
        source_offset=_figure("source_offset"),
        features=_features(bundle) if shows_features(verdict) else NO_FEATURES,
    )


def shows_features(verdicts: Any) -> Any:
    """Of one verdict, or of each of many."""
    deciders = verdicts["decider"]
    return (deciders != SETTLED) & (deciders != FUNDS) & ~verdicts["ends_review"]


def _reasons(bundle: Bundle, terms: Terms, verdict: Record, rule: Rule | None) -> list[str]:
    if verdict.decider == SETTLED:
        return [reasons.SETTLED[str(ACTIONS[verdict.action])]]
    because = []
    if rule:
        because = [reasons.rule(rule)]
    elif verdict.decider == FORCE_PAY:
        because = [reasons.FORCE_PAY]
    elif verdict.decider == LIMIT:
        because = [reasons.limit(_money(terms, "limit_minor"))]
    elif cause := CAUSES[verdict.cause]:
        because = [reasons.fallback(cause, terms.fallback)]
    elif verdict.decider == MODEL:
        because = _by_model(bundle, terms, verdict)
    reserved = _money(terms, "reserved_minor") if verdict.reserving else None
    short = _money(terms, "overdraft_after_minor") if verdict.overdraws else None
    because.append(reasons.funds(_money(terms, "balance_used_minor"), reserved, short))
    if verdict.in_doubt:
        because.append(reasons.in_doubt(_money(terms, "in_doubt_minor")))
    return [*because, _text("notes")] if verdict.noted else because


def _by_model(bundle: Bundle, terms: Terms, verdict: Record) -> list[str]:
    horizon = bundle.model.manifest.horizon_business_days if bundle.model else HORIZON
    chance = blank(printing.FIGURE, FIGURES.index("chance_hundredths"), 2) + "%"
    if terms.economics.method == "cutoff":
        why = reasons.cutoff(chance, horizon, terms.economics.cutoff)
    else:
        values = _money(terms, "expected_pay_minor"), _money(terms, "expected_return_minor")
        why = reasons.model(chance, horizon, *values)
    if verdict.doubt == IN_BAND:
        return [why, reasons.in_band(terms.review)]
    if verdict.doubt == TOO_CLOSE:
        return [why, reasons.too_close(terms.review.values_within_minor or 0, terms.currency)]
    return [why]


def _return_code(terms: Terms, verdict: Record, rule: Rule | None) -> tuple[str, bool]:
    """And whether it is for want of funds, since a scheme may have one code for both kinds."""
    codes = terms.return_codes
    if rule and rule.return_code:
        return rule.return_code, rule.return_code == codes.insufficient_funds
    mandatory = rule.mandatory if rule else verdict.mandatory_review
    for_funds = verdict.decider == LIMIT or bool(verdict.overdraws and not mandatory)
    return codes.insufficient_funds if for_funds else codes.other, for_funds


def _features(bundle: Bundle) -> Raw:
    names = bundle.model.columns.names if bundle.model else FEATURE_NAMES
    return Raw(encode_output(dict.fromkeys(names, Raw(blank(printing.FEATURE)))))


def _figure(name: str) -> Any:
    return Raw(blank(printing.FIGURE, FIGURES.index(name)))


def _text(name: str) -> Any:
    return Raw(blank(printing.TEXT, TEXTS.index(name)))


def _money(terms: Terms, name: str) -> str:
    decimals = EXPONENTS[terms.currency]
    return f"{terms.currency} {blank(printing.MONEY, FIGURES.index(name), decimals)}"
