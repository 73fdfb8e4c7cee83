"""What a GET says of an item, given its latest decision and what the bank has since done."""

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from paynopay_contracts.answers import Answer
from paynopay_contracts.api import ItemStatus, Standing
from paynopay_contracts.replies import ItemOutcome, Reply

_MATCHING_ACTION: dict[ItemOutcome, str] = {"posted": "pay", "returned": "return"}


def status_of(reply: Reply) -> ItemStatus | UnsetType:
    if reply.outcome:
        return "posted" if reply.outcome == "posted" else "closed"
    return "open" if reply.decided else UNSET


def standing_of(answer: Answer, reply: Reply) -> Standing:
    standing = Standing(**asdict(answer), status=status_of(reply) or "open")
    if reply.outcome and answer.action != _MATCHING_ACTION.get(reply.outcome):
        # The decision was not carried out, so its fees, code and wording are about nothing.
        standing.action = "pay" if reply.outcome == "posted" else "return"
        standing.fees, standing.total_fees_minor, standing.review = [], 0, UNSET
        standing.pending_fees = UNSET
        standing.sweep_minor = standing.sweep_minor and 0
        standing.return_code = standing.customer_message = None
    return standing
