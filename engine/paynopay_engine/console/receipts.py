"""What became of an officer's answer to a review. It follows from the item's history alone."""

from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import OfficerEvent, Override
from paynopay_contracts.money import format_money
from paynopay_engine.console.answers import Progress
from paynopay_engine.console.explanation import summary_of
from paynopay_engine.console.item_history import ItemHistory, Rejected
from paynopay_engine.console.items import STATUS_BY_ACTION, is_the_banks_doing


class Receipt(NamedTuple):
    state: Literal["unconfirmed", "pending", "applied", "refused"]
    text: str


def receipt(history: ItemHistory, officer: str, zone: ZoneInfo) -> Receipt | None:
    """Tell this officer of their last answer, whichever console sent it, if they gave one."""
    standing = history.decisions[-1]
    own = [answer for answer in history.answers if answer.event.officer == officer]
    if officer in (standing.officer, standing.recommended_by):
        return _applied(history, officer, [event for event, _ in own])
    if not own:
        return None
    on_its_way = history.override_on_its_way
    event, progress = next((one for one in own if one.event == on_its_way), own[-1])
    decides = isinstance(event, Override)
    yours = f"Your {'decision' if decides else 'recommendation'} to {_deed(event.action, standing)}"
    if not history.waiting:
        ending = summary_of(history, zone)
        if decides:
            late = "was not applied: the review had already ended"
            return Receipt("refused", f"{yours} {late}. {ending}")
        if history.status == STATUS_BY_ACTION[event.action]:
            return Receipt("applied", f"{yours} was not needed. {ending}")
        return Receipt("refused", f"{yours} was not approved. {ending}")
    if progress == Progress.UNCONFIRMED:
        return Receipt("unconfirmed", f"{yours} may not have arrived. It is safe to send again.")
    if progress == Progress.SENT:
        return Receipt("pending", f"{yours} was sent, and is waiting for the decision engine.")
    for happening in history.happenings:
        if isinstance(happening, Rejected) and happening.event == event:
            return Receipt("refused", f"{yours} was not applied: {happening.reject.detail}.")
    return Receipt("applied", f"{yours} is waiting for another officer to approve it.")


def _applied(history: ItemHistory, officer: str, own: list[OfficerEvent]) -> Receipt:
    standing = history.decisions[-1]
    deed = _deed(standing.action, standing)
    if standing.officer == officer:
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
