"""The account of a decision, as both the console and `explain` give it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import HoldReleased, ItemClosed, Override, Posting, Recommendation
from paynopay_contracts.money import format_money
from paynopay_engine.console import return_codes, wording
from paynopay_engine.console.account_view import Funds
from paynopay_engine.console.bills import Bill
from paynopay_engine.console.item_history import Happening, ItemHistory, Rejected
from paynopay_engine.console.items import is_the_banks_doing
from paynopay_engine.core import added_overdraft_minor

Fact = tuple[str, str]

_DONE = {"pay": "paid", "return": "returned", "review": "sent to review"}


class NoDecisionError(PaynopayError):
    """The item is unknown, or its request was rejected."""


class Option(NamedTuple):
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
    funds: list[Fact]
    chance: str
    reasons: list[str]
    drivers: list[str]
    options: list[Option]
    features: list[Fact]
    history: list[Step]
    record: list[Fact]


def explanation_of(history: ItemHistory, zone: ZoneInfo) -> Explanation:
    if not history.decisions:
        raise NoDecisionError(why_none(history))
    first, standing = history.decisions[0], history.decisions[-1]
    currency, kind = first.currency, wording.plain(first.item_type) + " hold" * bool(first.hold)
    return Explanation(
        title=f"{kind} of {format_money(first.amount_minor, currency)}",
        status=wording.status(history.status, standing),
        summary=summary_of(history, zone),
        funds=funds_facts(funds_at(history, standing), standing),
        chance=wording.chance(standing.probability),
        reasons=standing.reasons,
        drivers=list(map(wording.driver, first.drivers or ())),
        options=[_option("pay", history), _option("return", history)],
        features=wording.main_features(first.feature_values() or {}, currency),
        history=steps_of(history, zone),
        record=_record(history),
    )


def summary_of(history: ItemHistory, zone: ZoneInfo) -> str:
    standing = history.decisions[-1]
    by_bank = is_the_banks_doing(history.status, standing)
    if standing.decided_by == "settled":
        return f"The bank {history.status} it. It had acted before it asked us to decide."
    if not standing.review:
        by = f"by {_decider(standing)} on {wording.when(standing.time, zone)}"
        if by_bank:
            return f"The bank {history.status} it, after a decision to {standing.action} it {by}."
        return f"{_DONE[standing.action].capitalize()} {by}."
    if history.waiting:
        deadline, default = wording.when(standing.review.deadline, zone), standing.review.default
        unless = "funds then cover it" if default == "return" else "that passes the overdraft limit"
        return (
            f"If nobody decides by {deadline}, it will be {_DONE[default]}, unless {unless} or a"
            " rule says otherwise."
        )
    if by_bank:
        return f"The bank {history.status} the item, which ended the review with no decision."
    return "The deadline has passed, and how the review ended is no longer on record."


def funds_at(history: ItemHistory, decision: Decision) -> Funds:
    left, reserved = decision.balance_used_minor, history.reserved_minor.get(decision.decision_id)
    if decision.balance_unknown:
        return Funds(None, None, reserved)
    unposted = decision.unposted_minor or 0
    return Funds(left, None if reserved is None else left + reserved - unposted, reserved, unposted)


def funds_facts(funds: Funds, item: Decision) -> list[Fact]:
    left = funds.left_minor
    overdraft = None if left is None else added_overdraft_minor(item.amount_minor, left)
    figures = {
        "Balance at the bank": funds.balance_minor,
        "Reserved for other items": funds.reserved_minor,
        **(
            {"Savings and entries not yet posted": funds.unposted_minor}
            if item.unposted_minor
            else {}
        ),
        "Left for this item": left,
        "Overdraft that paying adds": overdraft,
    }
    return [
        (label, "not known" if minor is None else format_money(minor, item.currency))
        for label, minor in figures.items()
    ]


def steps_of(history: ItemHistory, zone: ZoneInfo) -> list[Step]:
    return [Step(wording.when(one.time, zone), *_step(one, history)) for one in history.happenings]


def why_none(history: ItemHistory) -> str:
    account_id, item_id, presentment = history.key
    item = f"item {item_id!r} of account {account_id!r}, presentment {presentment}"
    if rejected := history.rejected_request:
        detail = wording.visible(rejected.reject.detail)
        return f"there is no decision on {item}: its request was rejected, as {detail}"
    return f"there is no decision on {item}: check the ids, which are compared exactly"


def _decider(decision: Decision) -> str:
    by = wording.decider(decision.decided_by, decision.officer)
    return (
        f"{by}, on the recommendation of {decision.recommended_by}"
        if decision.recommended_by
        else by
    )


def _record(history: ItemHistory) -> list[Fact]:
    standing, record = history.decisions[-1], []
    # Neither holds once the bank has done otherwise.
    if not is_the_banks_doing(history.status, standing):
        record.append(("Message for the customer", standing.customer_message))
        code = standing.review.return_code if standing.review else standing.return_code
        if code:
            label = "Reason given if returned" if standing.review else "Reason given for the return"
            record.append((label, return_codes.described(code, standing.currency)))
    return [
        *record,
        ("Decision's reference", standing.decision_id),
        ("Version of the model and policy", standing.bundle_id),
    ]


def _option(action: Literal["pay", "return"], history: ItemHistory) -> Option:
    first, standing = history.decisions[0], history.decisions[-1]
    currency, paying = first.currency, action == "pay"
    value = standing.expected_pay_minor if paying else standing.expected_return_minor
    worth = "not scored" if value is None else format_money(value, currency)
    if standing.action == action:
        bill = Bill.of(standing, history.charges)  # they may have changed since the quote
    elif first.review:
        quoted = first.review.fees_if_paid if paying else first.review.fees_if_returned
        bill = Bill(first, quoted, [])
    else:
        return Option(action, worth, "not quoted", [])
    lines = [wording.fee_line(fee, currency) for fee in bill.lines]
    return Option(action, worth, bill.total() if lines else "none", lines)


def _step(happening: Happening, history: ItemHistory) -> tuple[str, str, str]:
    """Say what happened, with its detail and its kind."""
    if isinstance(happening, Rejected):
        return *_rejection(happening, history), "rejected"
    if isinstance(happening, Recommendation):
        what = f"{happening.officer} recommended to {happening.action} it"
        return what, happening.reason or "", "review"
    if isinstance(happening, Charge):
        total = format_money(happening.total_fees_minor, happening.currency)
        fees = "The pending fees" + f" of increment {happening.increment}" * bool(
            happening.increment
        )
        if happening.total_fees_minor:
            return f"{fees} were charged: {total}", happening.reason, "plain"
        return f"{fees} were waived", happening.fees[0].waiver or "", "plain"
    if isinstance(happening, ItemClosed):
        closed = f"increment {happening.increment}" if happening.increment else "the item"
        return f"The bank {happening.outcome} {closed}", "", "bank"
    if isinstance(happening, HoldReleased):
        by = [format_money(happening.amount_minor, one.currency) for one in history.decisions[:1]]
        return " by ".join(["The bank lowered the hold", *by]), "", "bank"
    if isinstance(happening, Posting):
        left = f"That left {format_money(happening.available_minor, happening.currency)}."
        if not happening.item_id:
            return "The bank posted a debit of this amount", f"It named no item. {left}", "bank"
        did = "posted" if happening.outcome == "posted" else "booked a reversal on"
        if happening.outcome == "posted" and not happening.final:
            did = f"cleared {format_money(-happening.amount_minor, happening.currency)} of"
        return f"The bank {did} the item", left, "bank"
    what = f"{_DONE[happening.action].capitalize()} by {_decider(happening)}"
    if happening.increment:
        amount = format_money(happening.amount_minor, happening.currency)
        what = f"Increment {happening.increment}, of {amount}: {what[0].lower()}{what[1:]}"
    return what, "".join(happening.reasons[:1]), happening.action


def _rejection(rejected: Rejected, history: ItemHistory) -> tuple[str, str]:
    event, detail = rejected.event, rejected.reject.detail
    why = f"{wording.capitalised(detail)}."
    if not isinstance(event, (Override, Recommendation)):
        name = "posting" if isinstance(event, Posting) else "closure"
        name = "release" if isinstance(event, HoldReleased) else name
        return f"A {'request' if rejected.is_request else name} was rejected", why
    who, stands = event.officer or "an officer", history.decisions[-1:]
    if event.officer and [(event.officer, event.action)] == [(d.officer, d.action) for d in stands]:
        return f"{who} sent the same decision again", "That changed nothing."
    did = "chose" if isinstance(event, Override) else "recommended"
    theirs = f" Their reason: {event.reason}" if event.reason else ""
    return f"Not applied: {who} {did} to {event.action}", why + theirs


def as_text(history: ItemHistory, explanation: Explanation) -> str:
    """Render an explanation for a terminal, to which an event must not write control codes."""
    account_id, item_id, presentment = history.key
    options = []
    for option in explanation.options:
        worth = f"expected value to the bank {option.expected_value}, fees {option.fees}"
        options.append(f"{option.action.capitalize():<8}{worth}")
        options += (f"{'':<8}{line}" for line in option.fee_lines)
    steps = []
    for step in explanation.history:
        steps.append(f"{step.when}  {step.what}")
        steps += [f"  {step.detail}"] if step.detail else []
    sections = {
        f"{explanation.title}: {explanation.status.lower()}": [
            f"Account {account_id}, item {item_id}, presentment {presentment}",
            explanation.summary,
        ],
        "Figures then": _aligned([*explanation.funds, ("Chance of cure", explanation.chance)]),
        "Why": explanation.reasons,
        "What moved the chance of cure most": explanation.drivers,
        "Both ways": options,
        "The account at the request": _aligned(explanation.features),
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
