"""The account of a decision, as both the console and `explain` give it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision, Fee, total_minor
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, ItemClosed, Override, Posting
from paynopay_contracts.money import format_money
from paynopay_engine.console import wording
from paynopay_engine.console.item_history import Happening, ItemHistory, Rejected

Fact = tuple[str, str]

_DONE = {"pay": "paid", "return": "returned", "review": "sent to review"}


class NoDecisionError(PaynopayError):
    """The item is unknown, or its request was rejected."""


class Choice(NamedTuple):
    action: str
    expected_value: str
    fees: str
    fee_lines: list[str]


class Step(NamedTuple):
    when: str
    what: str
    detail: str
    kind: str


@dataclass(frozen=True)
class Explanation:
    title: str
    status: str
    summary: str
    figures: list[Fact]
    reasons: list[str]
    choices: list[Choice]
    features: list[Fact]
    history: list[Step]
    record: list[Fact]


def explanation_of(history: ItemHistory, zone: ZoneInfo) -> Explanation:
    if not history.decisions:
        raise NoDecisionError(_why_none(history))
    first, standing = history.decisions[0], history.decisions[-1]
    currency = first.currency
    record = [("Customer's message", standing.customer_message)]
    if standing.return_code:
        record.append(("Return code", standing.return_code))
    elif standing.review and history.waiting:
        record.append(("Code if returned", standing.review.return_code))
    return Explanation(
        title=f"{wording.plain(first.item_type)} of {format_money(first.amount_minor, currency)}",
        status=wording.status(standing, history.waiting, history.ended),
        summary=summary_of(history, zone),
        figures=[
            ("Balance used", format_money(standing.balance_used_minor, currency)),
            ("Overdraft it adds", format_money(standing.added_overdraft_minor, currency)),
            ("Chance of cure", wording.chance(standing.probability)),
        ],
        reasons=standing.reasons,
        choices=[_choice("pay", first, standing), _choice("return", first, standing)],
        features=wording.main_features(first.feature_values() or {}, currency),
        history=[_step(happening, zone) for happening in history.happenings],
        record=[*record, ("Decision", standing.decision_id), ("Bundle", standing.bundle_id)],
    )


def summary_of(history: ItemHistory, zone: ZoneInfo) -> str:
    standing = history.decisions[-1]
    if not standing.review:
        by = wording.decider(standing.decided_by, standing.officer)
        return (
            f"{_DONE[standing.action].capitalize()} by {by} on {wording.when(standing.time, zone)}."
        )
    if history.waiting:
        deadline = wording.when(standing.review.deadline, zone)
        return f"It will be {_DONE[standing.review.default]} unless decided by {deadline}."
    if history.ended:
        return (
            f"The bank {history.ended} the item, which ended the review with no further decision."
        )
    return "The deadline has passed, and the topics no longer show how the review ended."


def _choice(action: Literal["pay", "return"], first: Decision, standing: Decision) -> Choice:
    currency, paying = first.currency, action == "pay"
    value = standing.expected_pay_minor if paying else standing.expected_return_minor
    worth = "not scored" if value is None else format_money(value, currency)
    if standing.action == action:
        fees = standing.fees  # they may have changed since the quote
    elif first.review:
        fees = first.review.fees_if_paid if paying else first.review.fees_if_returned
    else:
        return Choice(action, worth, "not quoted", [])
    total = format_money(total_minor(fees), currency) if fees else "none"
    return Choice(action, worth, total, [_fee_line(fee, currency) for fee in fees])


def _fee_line(fee: Fee, currency: str) -> str:
    line = f"{fee.id}: {format_money(fee.amount_minor, currency)}"
    if fee.tax_minor:
        line += f" and {format_money(fee.tax_minor, currency)} of tax"
    if fee.waived_minor:
        line += f"; {format_money(fee.waived_minor, currency)} waived ({fee.waiver})"
    return line


def _step(happening: Happening, zone: ZoneInfo) -> Step:
    if isinstance(happening, Rejected):
        event, reject = happening.event, happening.reject
        why = f"{wording.plain(reject.cause)}: {reject.detail}."
        if isinstance(event, Override):
            what = f"Not applied: {event.officer or 'an officer'} chose to {event.action}"
            why += f" Their reason: {event.reason}" if event.reason else ""
        else:
            names = {DebitRequest: "request", Posting: "posting"}
            what = f"A {names.get(type(event), 'closure')} was rejected"
        return Step(wording.when(event.time, zone), what, why, "rejected")
    at = wording.when(happening.time, zone)
    if isinstance(happening, ItemClosed):
        return Step(at, f"The bank {happening.outcome} the item", "", "bank")
    if isinstance(happening, Posting):
        left = format_money(happening.available_minor, happening.currency)
        did = "posted" if happening.outcome == "posted" else "booked a reversal on"
        return Step(at, f"The bank {did} the item", f"That left {left}.", "bank")
    by = wording.decider(happening.decided_by, happening.officer)
    what = f"Revision {happening.revision}: {_DONE[happening.action]} by {by}"
    return Step(at, what, "".join(happening.reasons[:1]), happening.action)


def _why_none(history: ItemHistory) -> str:
    account_id, item_id, presentment = history.key
    item = f"item {item_id!r} of account {account_id!r}, presentment {presentment}"
    for happening in reversed(history.happenings):
        if isinstance(happening, Rejected) and isinstance(happening.event, DebitRequest):
            detail = wording.visible(happening.reject.detail)
            return f"there is no decision on {item}: its request was rejected, as {detail}"
    return f"there is no decision on {item}: check the ids, which are compared exactly"


def as_text(history: ItemHistory, explanation: Explanation) -> str:
    """Render an explanation for a terminal, to which an event must not write control codes."""
    account_id, item_id, presentment = history.key
    choices = []
    for choice in explanation.choices:
        worth = f"expected value {choice.expected_value}, fees {choice.fees}"
        choices.append(f"{choice.action.capitalize():<8}{worth}")
        choices += (f"{'':<8}{line}" for line in choice.fee_lines)
    steps = []
    for step in explanation.history:
        steps.append(f"{step.when}  {step.what}")
        steps += [f"  {step.detail}"] if step.detail else []
    sections = {
        f"{explanation.title}: {explanation.status.lower()}": [
            f"Account {account_id}, item {item_id}, presentment {presentment}",
            explanation.summary,
        ],
        "Figures": _aligned(explanation.figures),
        "Why": explanation.reasons,
        "Both ways": choices,
        "The account at the time": _aligned(explanation.features),
        "History": steps,
        "For the record": _aligned(explanation.record),
    }
    return "\n\n".join(
        "\n  ".join(map(wording.visible, [heading, *lines]))
        for heading, lines in sections.items()
        if lines
    )


def _aligned(facts: list[Fact]) -> list[str]:
    width = max((len(label) for label, _ in facts), default=0)
    return [f"{label:<{width}}  {value}" for label, value in facts]
