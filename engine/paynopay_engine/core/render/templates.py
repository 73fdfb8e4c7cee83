"""A decision with blanks for its figures. It is worded once for all who share its verdict."""

import struct
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, Literal, NamedTuple, get_args

from msgspec import UNSET, Raw, Struct

from paynopay_contracts import decisions as published
from paynopay_contracts.answers import answer_to_item
from paynopay_contracts.decisions import (
    NO_FEATURES,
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
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core._kernels.render import Blank
from paynopay_engine.core._kernels.work import (
    Cause,
    Decider,
    Doubt,
    FeeLine,
    FeeWaiver,
    Figures,
    Verdict,
)
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.decide import Decided
from paynopay_engine.core.render import reasons
from paynopay_engine.core.render.blanks import TextWithBlanks, blank, split_at_blanks
from paynopay_engine.core.render.fee_lines import fee_line
from paynopay_engine.features.catalogue import FEATURE_NAMES
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_engine.policy.matrix import CompiledMatrix

# The texts that a template may have blanks for. They come as JSON.
TEXTS = (
    *("account_id", "item_id", "time", "item_type"),
    *("decision_id", "probability", "deadline", "notes"),
)
_FIGURES, _LINE = Figures.dtype.names or (), FeeLine.dtype.names or ()
_VERDICT = struct.Struct(f"{Verdict.size}s")

_ACTIONS: dict[int, published.Action] = {
    Action.PAY: "pay",
    Action.RETURN: "return",
    Action.REVIEW: "review",
}
_CAUSES: dict[int, FallbackCause] = {Cause[name.upper()]: name for name in get_args(FallbackCause)}


class Labels(Struct, frozen=True, cache_hash=True, gc=False):
    """What metrics count a decision by."""

    action: published.Action
    decided_by: str
    fallback_cause: FallbackCause | None
    currency: str
    overdraws: bool
    in_doubt: bool
    rule_fault: bool
    has_pending_fees: bool = False
    hold: bool = False


class Template(NamedTuple):
    policy: EffectivePolicy
    decision: Decision  # with its blanks
    labels: Labels
    text: TextWithBlanks  # of the decision, and then of its answer
    shows_features: bool
    has_notes: bool
    pending_lines: list[int]  # which the text leaves out


def templates_of(bundle: Bundle, decided: Decided) -> list[Template]:
    """Word each item's verdict, with the waivers of its fees."""
    lines_each = len(decided.lines) // len(decided.verdicts)
    waivers = _waivers(lines_each).iter_unpack(decided.lines.tobytes())
    shapes = _VERDICT.iter_unpack(decided.verdicts.tobytes())
    return list(map(_template_of, repeat(bundle), shapes, waivers))


@cache
def _waivers(lines: int) -> struct.Struct:
    return struct.Struct("<" + FeeLine.packer("waiver").format.removeprefix("<") * lines)


@lru_cache(maxsize=4096)
def _template_of(bundle: Bundle, shape: tuple[bytes], waivers: tuple[bytes, ...]) -> Template:
    verdict = Verdict.unpack(*shape)
    policy = bundle.policy.effective[verdict.policy]
    quotes: dict[str, list[Fee]] = {"pay": [], "return": [], "review": []}
    pending_lines = []
    for number, fee in enumerate(policy.fees if verdict.overdraws else ()):
        waiver = FeeWaiver.unpack(waivers[number])
        if waiver.pending and fee.on == _ACTIONS[verdict.action]:
            pending_lines.append(number)
        else:
            blanks = (
                _figure(name, number) for name in ("amount_minor", "tax_minor", "waived_minor")
            )
            quotes[fee.on].append(fee_line(policy, fee, waiver, *blanks))
    decision = _decision(bundle, policy, verdict, quotes)
    labels = Labels(
        decision.action,
        decision.decided_by,
        decision.fallback_cause,
        decision.currency,
        verdict.overdraws,
        verdict.in_doubt,
        verdict.rule_fault,
        verdict.has_pending_fees,
        verdict.hold,
    )
    text = split_at_blanks(encode_output(decision), encode_output(answer_to_item(decision)))
    shows_features = decision.features != NO_FEATURES
    return Template(policy, decision, labels, text, shows_features, verdict.noted, pending_lines)


def _decision(
    bundle: Bundle, policy: EffectivePolicy, verdict: Verdict, quotes: dict[str, list[Fee]]
) -> Decision:
    action = _ACTIONS[verdict.action]
    default: Literal["pay", "return"] = "pay" if verdict.default == Action.PAY else "return"
    rule = policy.rules[verdict.rule].rule if verdict.decider == Decider.RULE else None
    (code, for_funds), fees = _return_code(policy, verdict, rule), quotes[action]
    ours, days = verdict.decider != Decider.SETTLED, policy.reservation_days
    is_judged = ours and verdict.decider != Decider.FUNDS and not verdict.ends_review
    with_features = is_judged and bundle.policy.definition.publish_features
    has_drivers = verdict.scored and bundle.model and bundle.model.drivers
    is_adverse = has_drivers and (verdict.decider, action) == (Decider.MODEL, "return")
    review = OpenReview(_text("deadline"), default, quotes["pay"], quotes["return"], code)
    return Decision(
        decision_id=_text("decision_id"),
        account_id=_text("account_id"),
        item_id=_text("item_id"),
        presentment=_figure("presentment"),
        time=_text("time"),
        item_type=_text("item_type"),
        amount_minor=_figure("amount_minor"),
        currency=policy.currency,
        action=action,
        decided_by=rule.id if rule else Decider(verdict.decider).name.lower(),
        fallback_cause=_CAUSES.get(verdict.cause),
        balance_used_minor=_figure("balance_used_minor"),
        balance_unknown=bool(verdict.balance_unknown) or UNSET,
        unposted_minor=_figure("unposted_minor")
        if verdict.has_savings or verdict.has_incoming
        else UNSET,
        in_doubt_minor=_figure("in_doubt_minor"),
        added_overdraft_minor=_figure("added_overdraft_minor"),
        limit_cell=_cell_id(policy, verdict) or UNSET,
        probability=_text("probability") if verdict.scored else None,
        expected_pay_minor=_figure("expected_pay_minor") if verdict.scored else None,
        expected_return_minor=_figure("expected_return_minor") if verdict.scored else None,
        drivers=[_raw(Blank.DRIVERS)] if has_drivers else UNSET,
        explore_chance=policy.explore.share if verdict.may_explore else UNSET,
        fees=fees,
        total_fees_minor=_figure("total_fees_minor"),
        return_code=code if ours and action == "return" else None,
        reservation_days=days if ours and action == "pay" else None,
        review=review if action == "review" else None,
        reasons=_reasons(bundle, policy, verdict, rule),
        customer_message=reasons.for_customer(
            policy,
            action,
            charged=verdict.charged,
            for_funds=for_funds,
            overdraws=verdict.overdraws,
            amount=_money(policy, "amount_minor"),
            deposit=_money(policy, "overdraft_after_minor"),
            fees=_money(policy, "total_fees_minor"),
            pending_fees=_money(policy, "pending_fees_minor") if verdict.has_pending_fees else None,
        )
        + (blank(Blank.ADVERSE_ACTION) if is_adverse else ""),
        deposit_to_cover_minor=_figure("overdraft_after_minor"),
        bundle_id=bundle.id,
        arm=bundle.arm or UNSET,
        trial=bundle.trial or UNSET,
        halted=bundle.halted or UNSET,
        engine_version=VERSION,
        source_partition=_figure("source_partition"),
        source_offset=_figure("source_offset"),
        features=_features(bundle) if with_features else NO_FEATURES,
    )


def _reasons(
    bundle: Bundle, policy: EffectivePolicy, verdict: Verdict, rule: Rule | None
) -> list[str]:
    if verdict.decider == Decider.SETTLED:
        return [reasons.SETTLED[_ACTIONS[verdict.action]]]
    because = []
    if rule and verdict.action == Action.REVIEW:
        because = [reasons.review_by(rule, verdict.unreadable)]
    elif rule:
        because = [reasons.rule(rule)]
    elif verdict.decider == Decider.FORCE_PAY:
        because = [reasons.FORCE_PAY]
    elif verdict.decider == Decider.HALT:
        because = [reasons.HALT]
    elif verdict.decider == Decider.LIMIT:
        because = [reasons.limit(_money(policy, "limit_minor"))]
    elif cause := _CAUSES.get(verdict.cause):
        because = [reasons.fallback(cause, policy.fallback)]
    elif verdict.decider == Decider.POLICY:
        because = [reasons.otherwise(policy.otherwise)]
    elif verdict.decider == Decider.MODEL:
        because = _by_model(bundle, policy, verdict)
    elif verdict.decider == Decider.EXPLORE:
        because = [*_by_model(bundle, policy, verdict), reasons.explored(policy.explore.share)]
    if verdict.review_skipped:
        because = [*_why_review(bundle, policy, verdict), reasons.NO_REVIEW, *because]
    reserved = _money(policy, "reserved_minor") if verdict.reserving else None
    short = _money(policy, "overdraft_after_minor") if verdict.overdraws else None
    savings = _money(policy, "linked_minor") if verdict.has_savings else None
    incoming = _money(policy, "incoming_minor") if verdict.has_incoming else None
    funds = reasons.funds(_money(policy, "balance_used_minor"), reserved, short, savings, incoming)
    if cell_id := _cell_id(policy, verdict):
        because.append(reasons.in_cell(cell_id, _money(policy, "limit_minor")))
    because.append(reasons.NO_BALANCE if verdict.balance_unknown else funds)
    if verdict.in_doubt:
        because.append(reasons.in_doubt(_money(policy, "in_doubt_minor")))
    return [*because, _text("notes")] if verdict.noted else because


def _cell_id(policy: EffectivePolicy, verdict: Verdict) -> str | None:
    if verdict.cell and isinstance(policy.limit, CompiledMatrix):
        return policy.limit.cell_ids[verdict.cell - 1]
    return None


def _why_review(bundle: Bundle, policy: EffectivePolicy, verdict: Verdict) -> list[str]:
    if verdict.doubt != Doubt.NONE:
        return _by_model(bundle, policy, verdict)
    return [reasons.review_by(policy.rules[verdict.review_rule].rule, verdict.unreadable)]


def _by_model(bundle: Bundle, policy: EffectivePolicy, verdict: Verdict) -> list[str]:
    horizon = bundle.model.manifest.horizon_business_days if bundle.model else HORIZON
    percent = blank(Blank.FIGURE, _FIGURES.index("percent_hundredths"), 2) + "%"
    if policy.economics.method == "cutoff":
        why = reasons.cutoff(percent, horizon, policy.economics.cutoff)
    else:
        values = _money(policy, "expected_pay_minor"), _money(policy, "expected_return_minor")
        why = reasons.model(percent, horizon, *values)
    if verdict.doubt == Doubt.IN_BAND:
        return [why, reasons.in_band(policy.review)]
    if verdict.doubt == Doubt.TOO_CLOSE:
        return [why, reasons.too_close(policy.review.values_within_minor or 0, policy.currency)]
    return [why]


def _return_code(policy: EffectivePolicy, verdict: Verdict, rule: Rule | None) -> tuple[str, bool]:
    """Give the code, and whether it is for want of funds: a scheme may have one for both kinds."""
    codes = policy.return_codes
    if verdict.decider == Decider.NO_REVIEW and verdict.doubt == Doubt.NONE:
        asking = policy.rules[verdict.review_rule].rule
        rule = asking if asking.return_code else None
    if rule and rule.return_code:
        return rule.return_code, rule.return_code == codes.insufficient_funds
    mandatory = rule.mandatory if rule else verdict.mandatory_review
    for_funds = verdict.overdraws and (verdict.decider == Decider.LIMIT or not mandatory)
    return codes.insufficient_funds if for_funds else codes.other, for_funds


def _features(bundle: Bundle) -> Raw:
    names = bundle.model.columns.names if bundle.model else FEATURE_NAMES
    return Raw(encode_output(dict.fromkeys(names, _raw(Blank.FEATURE))))


def _raw(kind: Blank, column: int = 0) -> Any:
    """Make a blank that stands in a field of any type."""
    return Raw(blank(kind, column))


def _figure(name: str, line: int | None = None) -> Any:
    if line is None:
        return _raw(Blank.FIGURE, _FIGURES.index(name))
    return _raw(Blank.FEE, line * len(_LINE) + _LINE.index(name))


def _text(name: str) -> Any:
    return _raw(Blank.TEXT, TEXTS.index(name))


def _money(policy: EffectivePolicy, name: str) -> str:
    decimals = EXPONENTS[policy.currency]
    return f"{policy.currency} {blank(Blank.MONEY, _FIGURES.index(name), decimals)}"
