"""Accounts whose decisions after a move show, each by itself, what the move has carried."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ops.soak.harness import SoakFailed
from paynopay_contracts.charges import parse_charge
from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.events import DebitRequest, ItemClosed, Override, encode_event
from paynopay_engine.servers.log import Log, messages_of

ACCOUNTS = [f"witness-{number}" for number in range(100)]
_AMOUNT_MINOR = 20_00
_CHEQUES = 5  # their fees reach the month's cap


class Witnesses:
    def __init__(self) -> None:
        # The traffic is dated long ago, so its reviews end at once. These stay open.
        self._now = datetime.now(UTC)

    def before(self) -> Iterator[bytes]:
        for account in ACCOUNTS:
            yield self._request(account, "hold", "cheque", hold=True)
            yield from (self._request(account, f"cheque-{n}", "cheque") for n in range(_CHEQUES))
            yield self._request(account, "answered", "to_review")
            yield self._request(account, "left-open", "to_review")

    def after(self) -> Iterator[bytes]:
        for account in ACCOUNTS:
            yield self._request(account, "cheque-0", "cheque")
            yield self._request(account, "new", "cheque")
            yield encode_event(
                Override(
                    account_id=account, time=self._now, item_id="answered", revision=1, action="pay"
                )
            )

            yield encode_event(
                ItemClosed(account_id=account, time=self._now, item_id="hold", outcome="cancelled")
            )

    def _request(self, account: str, item_id: str, item_type: str, hold: bool = False) -> bytes:
        return encode_event(
            DebitRequest(
                account_id=account,
                time=self._now,
                item_id=item_id,
                amount_minor=_AMOUNT_MINOR,
                currency="EUR",
                item_type=item_type,
                available_minor=0,
                hold=hold,
                decide_by=self._now + timedelta(days=30),
            )
        )


def check_witnesses(log: Log) -> None:
    """Raise unless the decisions on the log that they moved to show all five things carried."""
    decisions = defaultdict[str, dict[str, Decision]](dict)
    for _, (_, _, data) in messages_of(log, "decisions"):
        if b'"witness-' in data:
            decision = parse_decision(data)
            decisions[decision.account_id][decision.item_id] = decision
    charged = {parse_charge(data).account_id for _, (_, _, data) in messages_of(log, "charges")}
    for account in ACCOUNTS:
        if lost := _lost(decisions[account], account in charged):
            raise SoakFailed(f"{account} lost its {', '.join(lost)} in the move")


def _lost(by_item: dict[str, Decision], has_charge: bool) -> list[str]:
    new, reserved_minor = by_item.get("new"), (_CHEQUES + 3) * _AMOUNT_MINOR
    carried = {
        "repeat ids": "cheque-0" not in by_item,
        "reviews": "answered" in by_item and by_item["answered"].decided_by == "override",
        "reservations": new and new.balance_used_minor <= -reserved_minor,
        "fee counts": new and new.fees and not new.total_fees_minor,
        "pending fees": has_charge,
    }
    return [what for what, shown in carried.items() if not shown]
