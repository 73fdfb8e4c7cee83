"""What became of officers' answers to a review. It follows from the item's history alone."""

from hashlib import sha256
from heapq import merge
from operator import itemgetter
from sqlite3 import Connection
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import OfficerEvent, Override
from paynopay_contracts.money import format_money
from paynopay_engine.console import wording
from paynopay_engine.console.answers import Answer, Progress, items_in_question
from paynopay_engine.console.explanation import Step, steps_of, summary_of
from paynopay_engine.console.item_history import ItemHistory, Rejected, history_in_index, is_named
from paynopay_engine.console.items import STATUS_BY_ACTION, ItemKey, is_the_banks_doing

WARNING_SECONDS = 7 * 86_400  # long enough for an officer who left before the outcome was known

State = Literal["unconfirmed", "pending", "applied", "refused"]

# The heading and detail, in an item's history, of an answer that no worker has judged.
_UNJUDGED = {
    Progress.NOT_SENT: ("Not sent", ""),
    Progress.UNCONFIRMED: ("Not confirmed", "It is not known to have reached the decision engine."),
    Progress.SENT: ("Sent", "The decision engine has not taken it yet."),
}


class Receipt(NamedTuple):
    state: State
    text: str

    @property
    def digest(self) -> str:
        return sha256(self.text.encode()).hexdigest()


def receipt(history: ItemHistory, officer: str, zone: ZoneInfo) -> Receipt | None:
    """Tell this officer of their last answer, whichever console sent it, if they gave one."""
    if not history.decisions:
        return None
    standing, own = history.decisions[-1], history.answers_by(officer)
    if is_named(officer, standing.officer) or is_named(officer, standing.recommended_by or None):
        return _applied(history, officer, [answer.event for answer in own])
    if not own:
        return None
    last = own[-1]
    state, fate = _while_waiting(last, history) if history.waiting else _once_ended(last, history)
    kind = "decision" if isinstance(last.event, Override) else "recommendation"
    text = f"Your {kind} to {_deed(last.event.action, standing)} {fate}"
    return Receipt(state, text if history.waiting else f"{text} {summary_of(history, zone)}")


def warnings(db: Connection, officer: str, now: float, zone: ZoneInfo) -> dict[ItemKey, Receipt]:
    """Find the receipts that an officer must see on any page: those of answers gone astray."""
    receipts = {
        key: receipt(history_in_index(db, key), officer, zone)
        for key in items_in_question(db, officer, now - WARNING_SECONDS)
    }
    return {k: r for k, r in receipts.items() if r and r.state in ("refused", "unconfirmed")}


def steps_with_attempts(history: ItemHistory, zone: ZoneInfo) -> list[Step]:
    """Give an item's history, with the answers that no worker has judged each at its time."""
    judged = zip((one.time for one in history.happenings), steps_of(history, zone), strict=True)
    unjudged = [(a.event.time, _step(a, zone)) for a in history.answers if a.progress in _UNJUDGED]
    return [step for _, step in merge(judged, unjudged, key=itemgetter(0))]


def _while_waiting(answer: Answer, history: ItemHistory) -> tuple[State, str]:
    event, first = answer.event, history.override_on_its_way
    pending = "was sent, and is waiting for the decision engine."
    if first and history.is_decided_by(event.officer, event.action):
        return "pending", pending
    if answer.progress == Progress.NOT_SENT:
        return "refused", f"was not sent. {answer.why_not_sent}"
    if first and answer.progress != Progress.ACCEPTED:
        who = first.officer or "an officer"
        return "refused", f"came second: {who} had already sent a decision to {first.action} it."
    if history.is_overdue_at(event.time):
        return "refused", "came after the deadline, too late to be applied."
    if answer.progress == Progress.UNCONFIRMED:
        return "unconfirmed", "may not have arrived. It is safe to send again."
    if answer.progress == Progress.SENT:
        return "pending", pending
    for happening in history.happenings:
        if isinstance(happening, Rejected) and happening.event == event:
            return "refused", f"was not applied: {happening.reject.detail}."
    return "applied", "is waiting for another officer to approve it."


def _once_ended(answer: Answer, history: ItemHistory) -> tuple[State, str]:
    event = answer.event
    if answer.progress == Progress.NOT_SENT:
        return "refused", f"was not sent. {answer.why_not_sent}"
    if not isinstance(event, Override) and history.status == STATUS_BY_ACTION[event.action]:
        return "applied", "was not needed."
    if history.is_overdue_at(event.time):
        return "refused", "was not applied: it came after the deadline."
    if history.decisions[-1].halted and history.decisions[-1].decided_by == "halt":
        return "refused", "was not applied: payments into overdraft were halted."
    if answer.progress == Progress.UNCONFIRMED:
        return "refused", "was not applied: the console could not get it to the decision engine."
    if answer.progress == Progress.ACCEPTED and not isinstance(event, Override):
        return "refused", "was not approved."
    return "refused", "was not applied: the review ended before yours arrived."


def _applied(history: ItemHistory, officer: str, own: list[OfficerEvent]) -> Receipt:
    standing = history.decisions[-1]
    deed = _deed(standing.action, standing)
    if is_named(officer, standing.officer):
        text = f"Your decision to {deed} was applied."
    else:
        text = f"{standing.officer} approved your recommendation to {deed}."
    if is_the_banks_doing(history.status, standing):
        return Receipt("refused", f"{text} But the bank then {history.status} the item.")
    if own and own[-1].action != standing.action:
        return Receipt("refused", f"{text} Your later one, to {own[-1].action} it, was not.")
    return Receipt("applied", text)


def _deed(action: str, item: Decision) -> str:
    return f"{action} {format_money(item.amount_minor, item.currency)} on account {item.account_id}"


def _step(answer: Answer, zone: ZoneInfo) -> Step:
    event, (heading, detail) = answer.event, _UNJUDGED[answer.progress]
    did = "chose" if isinstance(event, Override) else "recommended"
    what = f"{heading}: {event.officer or 'an officer'} {did} to {event.action}"
    theirs = f" Their reason: {event.reason}" if event.reason else ""
    detail = (answer.why_not_sent or detail) + theirs
    return Step(wording.when(event.time, zone), what, detail, "rejected")
